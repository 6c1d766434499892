"""Records for the nodes of the IR, of which a compile makes millions."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, dataclass_transform

__all__ = ["record", "replace"]

T = TypeVar("T")

_values_of: dict[type, Callable[[object], tuple[object, ...]]] = {}


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that compares by identity. Only the type checker holds it frozen, which is four times as quick.

    It has no `repr`, which would take exponential time where parts are shared. The IR has printers of its own.
    """
    dataclasses.dataclass(eq=False, repr=False)(cls)
    if len(names := vars(cls)["__match_args__"]) > 1:
        _values_of[cls] = operator.attrgetter(*names)
    return cls


if TYPE_CHECKING:  # which checks the fields of that function alone
    from dataclasses import replace
else:

    def replace(old, /, **changes):
        """`dataclasses.replace`, in a third of its time for a record."""
        if (values := _values_of.get(type(old))) is None:
            return dataclasses.replace(old, **changes)
        new = type(old)(*values(old))
        for name, value in changes.items():
            setattr(new, name, value)
        return new
