"""Objects that the captured code creates, from dataclasses and other plain classes."""

from __future__ import annotations

import dataclasses
import types
from functools import partial

from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import class_attribute, is_data_descriptor
from polyjit.capture.values.containers import Record
from polyjit.capture.values.foreign import MISSING, NoAttribute, Object, bound
from polyjit.capture.values.places import ABSENT
from polyjit.capture.values.protocol import Form, Parts, Value
from polyjit.errors import Unsupported


class Instance(Object, Record):
    def __init__(self, kind: type, fields: dict[str, Value], sealed: bool = False) -> None:
        vars(self).update(_type=kind, _label=kind.__name__, _fields=fields, _sealed=sealed)

    def _take_apart(self) -> Parts:
        kind, names = self._type, tuple(self._fields)
        form = Form(
            kind,
            names,
            lambda items: Instance(kind, {name: items[name] for name in names}, sealed=True),
            partial(create, kind, names),
        )
        return form, list(self._fields.values())

    def _look_up(self, name: str) -> Value:
        found = admission().classes.find(self._type, name)
        is_slot = found is not None and isinstance(found.value, types.MemberDescriptorType)
        if name in self._fields and (found is None or is_slot or not is_data_descriptor(found.value)):
            return self._fields[name]
        if found is None or is_slot:
            raise NoAttribute(f"`{self._label}` has no attribute `{name}`")
        return bound(found, self)

    def _store(self, name: str, value: Value) -> None:
        if self._sealed and self._fields.get(name, MISSING) is not value:
            raise Unsupported(f"`{self._label}.{name}` is assigned, and data decides which object that is")
        self._fields[name] = value
        if value is ABSENT:
            del self._fields[name]


def is_frozen(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and bool(class_attribute(kind, "__dataclass_params__").frozen)


def create(kind: type[object], names: tuple[str, ...], *values: object) -> object:
    """The real object, after the call. Its initialiser has run already, as part of the compiled code."""
    instance = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        set_attribute(instance, name, value)
    return instance


def set_attribute(instance: object, name: str, value: object) -> None:
    """Without running any code of its class. Once `vars` has been asked for, Python reads its attributes slower."""
    member = class_attribute(type(instance), name)
    if is_data_descriptor(member) and not isinstance(member, types.MemberDescriptorType):
        vars(instance)[name] = value
    else:
        object.__setattr__(instance, name, value)
