"""Objects that the captured code creates, from dataclasses and other plain classes."""

from __future__ import annotations

import dataclasses
import types
from functools import partial
from typing import Any

from polyjit.capture.values.containers import Record
from polyjit.capture.values.foreign import (
    MISSING,
    NoAttribute,
    Object,
    class_attribute,
    member,
)
from polyjit.capture.values.protocol import Form, Parts
from polyjit.errors import Unsupported


class Instance(Object, Record):
    def __init__(self, kind: type, fields: dict[str, Any], sealed: bool = False) -> None:
        vars(self).update(_type=kind, _label=kind.__name__, _fields=fields, _sealed=sealed)

    def _take_apart(self) -> Parts:
        kind, names = self._type, tuple(self._fields)
        form = Form(kind, names, partial(Instance, kind, sealed=True), partial(create, kind, names))
        return form, list(self._fields.values())

    def __getattr__(self, name: str) -> Any:
        if name in self._fields:
            return self._fields[name]
        if (found := member(self, name, self._type.__mro__)) is MISSING:
            raise NoAttribute(f"`{self._label}` has no attribute `{name}`")
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        if self._fields.get(name, MISSING) is value and not is_frozen(self._type):
            return
        slot = class_attribute(self._type, name)
        special = hasattr(type(slot), "__set__") and not isinstance(slot, types.MemberDescriptorType)
        if self._sealed or special or is_frozen(self._type):
            raise Unsupported(f"assigning `{self._label}.{name}` is not supported here")
        self._fields[name] = value


def is_frozen(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and bool(class_attribute(kind, "__dataclass_params__").frozen)


def create(kind: Any, names: tuple[Any, ...], *values: Any) -> Any:
    """The real object, after the call. Its initialiser has run already, as part of the compiled code."""
    instance: Any = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(instance, name, value)
    return instance
