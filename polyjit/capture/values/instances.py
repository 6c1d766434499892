"""Objects that the captured code creates, from dataclasses and other plain classes."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from polyjit.capture.state import PROMOTED, current
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import class_attribute, is_data_descriptor
from polyjit.capture.values.containers import Record
from polyjit.capture.values.foreign import MISSING, NoAttribute, Object, bound
from polyjit.capture.values.places import ABSENT
from polyjit.capture.values.protocol import Form, Parts, Value
from polyjit.errors import Unsupported
from polyjit.ops.core.tracer import tracer


class Instance(Object, Record):
    _is_made_once: bool  # outside any loop or branch

    def __init__(self, kind: type, fields: dict[str, Value], sealed: bool = False) -> None:
        vars(self).update(_type=kind, _label=kind.__name__, _fields=fields, _sealed=sealed)
        vars(self)["_is_made_once"] = len(tracer().scopes) == 1 and not sealed
        if kind is not types.SimpleNamespace:
            current().containers[id(self)] = self, site_of(kind)

    @contextmanager
    def _initialising(self) -> Iterator[None]:
        """An attribute that a branch of `__init__` adds needs a pool. One that a later loop adds has it peeled."""
        current().containers[id(self._fields)] = self._fields, site_of(self._type)
        yield
        del current().containers[id(self._fields)]

    def _prefer_pool(self) -> None:
        """Start again with the objects of its class in a pool, where each has an identity, unless that has failed."""
        current().prefer_promoted(self)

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
        return look_up(self, name, partial(self._fields.get, name) if name in self._fields else None)

    def _store(self, name: str, value: Value) -> None:
        if self._sealed and self._fields.get(name, MISSING) is not value:
            current().promote(self)
            raise Unsupported(f"`{self._label}.{name}` is assigned, and data decides which object that is")
        held = value if isinstance(value, list | tuple) else [value]
        if len(tracer().scopes) > 1 and any(isinstance(x, Instance) and x._type is self._type for x in held):
            self._prefer_pool()  # it is a node of a list or a tree, which data shapes
        self._fields[name] = value
        if value is ABSENT:
            del self._fields[name]


def site_of(kind: type) -> Hashable:
    """The site to promote, so that the objects of a class lie in a pool."""
    return _ClassSite(kind)


class _ClassSite(NamedTuple):
    kind: type


def pooled_classes() -> frozenset[type]:
    choices = current().choices
    sites = (site[0] for site in choices.conservative if type(site) is tuple and site[1:] == (PROMOTED,))
    return frozenset(site.kind for site in sites if isinstance(site, _ClassSite) and choices.is_promoted(site))


def look_up(instance: Object, name: str, own: Callable[[], Value] | None) -> Value:
    """`object.__getattribute__`, for an object that has an attribute of this name if `own` is there to give it."""
    found = admission().classes.find(instance._type, name)
    is_slot = found is not None and isinstance(found.value, types.MemberDescriptorType)
    if own and (found is None or is_slot or not is_data_descriptor(found.value)):
        return own()
    if found is None or is_slot:
        raise NoAttribute(f"`{instance._label}` has no attribute `{name}`")
    return bound(found, instance)


def is_frozen(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) and bool(class_attribute(kind, "__dataclass_params__").frozen)


def create(kind: type[object], names: tuple[str, ...], *values: object) -> object:
    """The real object, after the call. Its initialiser has run already, as part of the compiled code."""
    instance = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        setter(kind, name)(instance, name, value)
    return instance


def setter(kind: type, name: str) -> Callable[[object, str, object], None]:
    """One that runs no code of the class, and avoids `vars`, after which Python reads the attributes slower."""
    member = class_attribute(kind, name)
    is_hidden = is_data_descriptor(member) and not isinstance(member, types.MemberDescriptorType)
    return _set_variable if is_hidden else object.__setattr__


def _set_variable(instance: object, name: str, value: object) -> None:
    vars(instance)[name] = value
