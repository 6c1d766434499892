"""The values that Python compares field by field: tuples, and the objects of an ordered dataclass."""

from __future__ import annotations

import dataclasses

from polyjit.capture.flow import deferred
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import is_generated
from polyjit.capture.values.instances import Instance
from polyjit.capture.values.protocol import Value


def fields_of(value: Value) -> list[Value] | None:
    """Those of a tuple, or of an object outside any pool that compares as the tuple of them."""
    if isinstance(value, Instance):
        return list(map(value.__getattr__, compared_names(value._type))) if has_generated_order(value._type) else None
    parts = deferred.unpack(value)
    return parts[1] if parts and issubclass(parts[0].kind, tuple) else None


def compared_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.compare]


def has_generated_order(kind: type) -> bool:
    return has_generated(kind, "eq", "lt", "le", "gt", "ge")


def has_generated(kind: type, *comparisons: str) -> bool:
    """Whether these are the ones that `@dataclass` has written for this very class."""
    members = [admission().classes.find(kind, f"__{name}__") for name in comparisons]
    return all(member and member.owner is kind and is_generated(member.value) for member in members)
