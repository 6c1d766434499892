"""`copy.copy` and `copy.deepcopy` of arrays, containers and plain objects."""

from __future__ import annotations

import copy
import enum
import types
from functools import partial
from typing import TypeGuard

from polyjit.capture.containers.base import Collection, on_each_path
from polyjit.capture.containers.objects import PooledObject, made_in_pool
from polyjit.capture.flow.deferred import Callee, transform
from polyjit.capture.flow.heap import aliases
from polyjit.capture.syntax import construction, library
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import HEAP_TYPE
from polyjit.capture.values.containers import take_apart
from polyjit.capture.values.foreign import Foreign, Object
from polyjit.capture.values.instances import Instance
from polyjit.capture.values.protocol import Value, as_function
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply
from polyjit.ops.core import mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import Known
from polyjit.ops.core.tracer import tracer

_HOOKS = ("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")


class _Copier:
    def __init__(self, *, deep: bool) -> None:
        self._inner = self.copy if deep else lambda item: item
        self._made: dict[int, tuple[Value, Value]] = {}  # an object that is held twice is copied once
        self.met: list[Known] = []  # those of the caller's

    def copy(self, value: Value) -> Value:
        if mixed.is_number(value) or isinstance(value, str | bytes | type | Callee | enum.Enum | None):
            return value
        origins = admission().origins(value)[:1]
        self.met += origins
        key = id(origins[0].value if origins else value)
        if isinstance(value, PooledObject) and self._made:
            raise Unsupported("a deep copy reaches objects that data picks; copy each of them by itself")
        if key not in self._made and _is_plain_object(value):
            self._object(key, value)
        elif key not in self._made:
            self._made[key] = value, primitives.replica(value) if isinstance(value, Array) else self._container(value)
        return self._made[key][1]

    def _object(self, key: int, value: Instance | Foreign | PooledObject) -> None:
        def initialise(made: Object) -> None:
            self._made[key] = value, made  # first, as it may hold itself
            held = value._attributes if isinstance(value, PooledObject) else construction.attributes(value)
            for name, item in held.items():
                on_each_path(transform(item, self._inner), partial(made._store, str(name)))

        if pool := made_in_pool(value._type):
            pool.make(initialise)
        else:
            initialise(Instance(value._type, {}))

    def _container(self, value: Value) -> Value:
        parts = take_apart(value)
        if parts is None or parts[0].create or not (parts[0].kind in (list, dict) or isinstance(value, tuple)):
            kind = getattr(value, "_type", type(value))
            raise Unsupported(f"a `{kind.__name__}` is copied; copy the arrays inside with `.copy()`")
        form, items = parts[0], list(map(self._inner, parts[1]))
        if form.kind is dict:
            return dict(zip(form.keys, items, strict=True))
        return items if form.kind is list else form.build(items)


def _is_plain_object(value: Value) -> TypeGuard[Instance | Foreign | PooledObject]:
    """Whether all of its state is in its `__dict__`, and is copied as it is."""
    if not isinstance(value, Instance | Foreign | PooledObject):
        return False
    is_python = all(base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in value._type.__mro__[:-1])
    return value._type is types.SimpleNamespace or (is_python and not any(map(value._has_special, _HOOKS)))


@library.defines(copy.copy)
def shallow_copy(x: Value) -> Value:
    if isinstance(x, Collection) and x._type in (list, dict, set):
        return as_function(x.copy)()
    return _Copier(deep=False).copy(x)


@library.defines(copy.deepcopy)
def deep_copy(x: Value) -> Value:
    made = (copier := _Copier(deep=True)).copy(x)
    if len(copier.met) > 1:
        pattern = aliases(*(origin.value for origin in copier.met))
        tracer().guard("equals", Apply(aliases, tuple(origin.term for origin in copier.met)), pattern)
    return made
