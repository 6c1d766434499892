"""Attributes and types, as the plain function would see them and not as our stand-ins have them."""

from __future__ import annotations

import enum
import itertools
import operator
from functools import partial, reduce
from types import FunctionType
from typing import Any

from polyjit.capture.flow import tables, text
from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.deferred import Callee
from polyjit.capture.syntax import construction, library
from polyjit.capture.syntax.neighbours import Holder
from polyjit.capture.values import overlays, sequences
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import additions
from polyjit.capture.values.containers import Sealed, SealedDict
from polyjit.capture.values.foreign import (
    MISSING,
    AttributeOfNone,
    Foreign,
    NoAttribute,
    Object,
    Super,
    bound,
    class_of,
)
from polyjit.capture.values.limited import Limited
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.records import Records
from polyjit.capture.values.series import prefer_symbolic
from polyjit.capture.values.wrappers import Wrapper
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core import mixed, registry
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.scalars import truth
from polyjit.ops.numpy import byte_order
from polyjit.ops.python import builtin

MAX_OPTION = 32  # a longer string of the caller's is taken to be data
_DATA = (int, float, complex, str, tuple, list, dict, type(None))


def type_of(value: Value, /) -> type:
    if isinstance(value, Borrowed | Sealed | Object | Limited | Computed | sequences.Streamed):
        return value._type
    if isinstance(value, library.Builtin):
        return type(value.function)
    if _is_function(value) and (origins := admission().origins(value)):
        return type(origins[0].value)
    if (callable(value) and not isinstance(value, type)) or isinstance(value, sequences.Indexed):
        raise Unsupported("the type of a function or an iterator is asked for")
    return builtin.python_type(value)


@library.defines(type)
def _type(value: Value, /) -> Value:
    if isinstance(value, Object) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return class_of(value)
    if not library.is_builtin_type(kind := type_of(value)):
        raise Unsupported(f"`type` is called on a `{kind.__name__}`; `isinstance` is supported")
    return kind


@library.defines(isinstance)
def is_instance(value: Value, classes: Any, /) -> Value:
    if isinstance(value, Mixed):
        return truth(mixed.each(is_instance, value, classes))
    if isinstance(classes, tuple):
        return any(is_instance(value, kind) for kind in classes)
    return admission().classes.is_subclass(type_of(value), classes._value if isinstance(classes, Foreign) else classes)


@library.defines(callable)
def _callable(value: Value, /) -> bool:
    if isinstance(value, Borrowed | Object):
        return admission().classes.find(value._type, "__call__") is not None
    return callable(value)


def attribute(value: Value, name: str) -> Value:
    """`value.name`, short of the private names that lead behind our stand-ins."""
    name = text.fixed(name)
    if type(value) is str and len(value) > MAX_OPTION:
        prefer_symbolic(value)
    if type(value) is str and name in ("find", "index"):
        return partial(tables.find, name, value)
    if isinstance(value, dict) and name == "get":
        return partial(tables.get, value)
    if value is dict and name == "fromkeys":
        return library.wrap(dict.fromkeys)
    if type(value) is str and name == "join":
        return partial(_join, value)
    if type(value) is str and name in text.METHODS:
        return partial(text.method, name, value)
    if isinstance(value, type) and name in ("__name__", "__qualname__", "__module__"):
        return getattr(value, name)
    if isinstance(value, Mixed):
        return mixed.each(attribute, value, name) if name in ("real", "imag") else attribute(value.decided(), name)
    if isinstance(value, Super):
        return value.attribute(name)
    if isinstance(value, Object) and name == "__class__":
        return class_of(value)
    if isinstance(value, Object) and name == "__dict__":
        return construction.attributes(value)
    if isinstance(value, tuple) and hasattr(value, "_fields") and name in additions(type(value)):
        found = admission().classes.find(type(value), name)
        return found and bound(found, value)
    if isinstance(value, Limited | Object):
        return value.__getattr__(name)
    if _is_function(value):
        return _function_attribute(value, name)
    if value is object and name == "__setattr__":
        return _assign_plainly
    if isinstance(value, Symbolic) and not isinstance(value, Borrowed | Object):
        if not hasattr(builtin.python_type(value), name):
            raise NoAttribute(f"a `{builtin.python_type(value).__name__}` has no attribute `{name}`")
        if isinstance(value, Array) and name in ("astype", "view"):
            method = byte_order.attribute(value, name)
            return partial(registry.invoke, name, overlays.with_overlays, name, value, method)
        if isinstance(value, Array) and name != "ndim":
            return byte_order.attribute(value, name)
        if name not in ("dtype", "ndim", "start", "stop", "step"):
            return value.__getattr__(name)  # type: ignore[attr-defined]
    elif not _is_plain(value, name):
        raise Unsupported(f"the attribute `{name}` is not supported")
    elif isinstance(value, _DATA) and not hasattr(type_of(value), name):
        error = AttributeOfNone if value is None else NoAttribute
        raise error(f"a `{type_of(value).__name__}` has no attribute `{name}`")
    return getattr(value, name)


def _join(separator: str, items: Value, /) -> Value:
    return text.method("join", separator, library.call(list, items) if isinstance(items, sequences.Streamed) else items)


def _is_function(value: Value) -> bool:
    """A function or method of the user's, a partial, or one of our own callables."""
    return isinstance(value, Callee | partial | FunctionType) and not isinstance(value, library.Builtin)


def _function_attribute(function: object, name: str) -> Value:
    """The stand-in of a function has none of its attributes, so they are read from the real one."""
    if name == "__call__":
        return function
    if (real := _as_object(function, name)) is not None:
        return real.__getattr__(name)
    if isinstance(function, partial) and function.func is library.call and not name.startswith("_"):
        parts = {"func": function.args[0], "args": function.args[1:], "keywords": SealedDict(function.keywords)}
        if name not in parts:
            raise NoAttribute(f"a partial has no attribute `{name}`")
        return parts[name]
    raise Unsupported(f"`{name}` is read from a function or method that is made during the call")


@library.defines(setattr)
def set_attribute(owner: object, name: str, value: Value, /) -> None:
    name = text.fixed(name)
    if _is_function(owner):
        owner = _as_object(owner, name)
    if isinstance(owner, Records) and owner._has_attribute(name):
        owner[name] = value
        return
    if owner is None:
        raise NoAttribute(f"`None` has no attribute `{name}`")
    if not isinstance(owner, Object) or name.endswith("__"):
        raise Unsupported(f"the attribute `{name}` is assigned, which is supported only for the user's own objects")
    setattr(owner, name, value)


@library.defines(delattr)
def delete_attribute(owner: object, name: str, /) -> None:
    if not isinstance(owner, Object):
        raise Unsupported(f"the attribute `{name}` is deleted, which is supported only for the user's own objects")
    delattr(owner, text.fixed(name))


def _as_object(function: object, name: str) -> Foreign | None:
    """A function or method of the caller's, as the object that has this attribute if any does."""
    for origin in admission().origins(function):
        assert isinstance(origin.term, Source | Constant)
        if not isinstance(origin.value, Wrapper) or (hasattr(type(origin.value), name) and name != "__doc__"):
            return Foreign(origin.value, origin.term)
    return None


def _assign_plainly(owner: object, name: str, value: Value, /) -> None:
    """`object.__setattr__`, as the `__post_init__` of a frozen dataclass uses it."""
    if not isinstance(owner, Object):
        raise Unsupported("`object.__setattr__` is supported only for instances of classes that are written in Python")
    owner._assign(name, value)


def _is_plain(value: Value, name: str) -> bool:
    """Whether reading an attribute of a real object, and calling it, has no effect and shows no stand-in."""
    if isinstance(value, enum.Enum):
        return name == "name" or (name == "value" and isinstance(value.value, str | int | float))
    if isinstance(value, library.Builtin):
        return name != "function" and (name == "__name__" or not name.startswith("_"))
    if name.startswith("_"):
        return isinstance(value, tuple) and not name.startswith("__")
    if isinstance(value, type):
        return value is str or (value, name) == (itertools.chain, "from_iterable")
    return name not in ("tofile", "dump")


@library.defines(getattr)
def _getattr(value: Value, name: str, /, *default: Value) -> Value:
    try:
        return attribute(value, name)
    except AttributeError:
        if default:
            return default[0]
        raise


@library.defines(operator.attrgetter)
def _attribute_getter(name: str, /) -> Value:
    return partial(reduce, attribute, name.split("."))


@library.defines(hasattr)
def has_attribute(value: Value, name: str, /) -> bool:
    name = text.fixed(name)
    if isinstance(value, Object) or _is_function(value):
        return _getattr(value, name, MISSING) is not MISSING
    if isinstance(value, Holder):
        return value._has(name)
    if isinstance(value, type | enum.Enum):
        return hasattr(value, name)
    return hasattr(type_of(value), name)
