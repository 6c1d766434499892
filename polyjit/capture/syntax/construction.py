"""Calls that create an object of a plain class, and the functions of `dataclasses`."""

from __future__ import annotations

import abc
import ast
import dataclasses
import inspect
import types
from functools import lru_cache
from typing import Any

from polyjit.capture.containers import objects
from polyjit.capture.flow import recursion
from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.borrowed import BorrowedDict
from polyjit.capture.values.classes import additions, is_generated, is_method, is_named_tuple
from polyjit.capture.values.containers import SealedDict, keep_as_it_is, take_apart
from polyjit.capture.values.foreign import Foreign, Object, class_of
from polyjit.capture.values.instances import Instance, is_frozen
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.errors import Unsupported
from polyjit.ops.core import primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer


def construct(kind: type, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    """`kind(*args, **kwargs)`."""
    if is_named_tuple(kind):
        current().note(has_tuple_methods=bool(additions(kind)))
        return kind(*args, **kwargs)
    if kind is types.SimpleNamespace and not args:
        return Instance(kind, kwargs)
    classes = admission().classes
    is_plain = not any(classes.overrides(kind, name) for name in ("__getattribute__", "__new__", "__del__"))
    if not is_plain or type(kind) not in (type, abc.ABCMeta) or inspect.isabstract(kind):
        raise Unsupported(f"an object of the class `{kind.__name__}` is created; create it outside, and pass it in")
    pool = objects.made_in_pool(kind)

    def make(given: dict[str, Value]) -> Value:
        positional, named = tuple(given[str(k)] for k in range(len(args))), {name: given[name] for name in kwargs}
        if pool:
            return pool.make(lambda made: _initialise(made, positional, named))
        with (instance := Instance(kind, {}))._initialising():
            _initialise(instance, positional, named)
        return instance

    # Where an initialiser makes more of its class, what recurs is the whole of this, and not `__init__` alone.
    arguments = {str(k): arg for k, arg in enumerate(args)} | kwargs
    definition = _as_definition(kind, tuple(arguments))
    if pool and pool.unfinished:
        recursion.stop_inlining(definition)
    return recursion.call(definition, current().frames[0], arguments, make)


@lru_cache(maxsize=256)
def _as_definition(kind: Any, parameters: tuple[str, ...]) -> ast.AST:
    return ast.Pass()


def _initialise(instance: Object, args: tuple[Value, ...], kwargs: dict[str, Value]) -> None:
    kind, found = instance._type, admission().classes.find(instance._type, "__init__")
    initialiser = found and found.value
    if dataclasses.is_dataclass(kind) and is_generated(initialiser):
        _fill_dataclass(instance, initialiser, args, kwargs)
    elif is_method(initialiser):
        instance._special("__init__", *args, **kwargs)
    elif args or kwargs:
        raise TypeError(f"{kind.__name__}() takes no arguments")


def _fill_dataclass(
    instance: Object, initialiser: types.FunctionType, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> None:
    kind: Any = instance._type
    root = admission().root(kind, kind.__name__)
    tracer().guard("is", root.attribute("__init__"), initialiser)
    _, *given = inspect.signature(initialiser).bind(instance, *args, **kwargs).arguments.items()
    values, assign = dict(given), instance._assign if is_frozen(kind) else instance.__setattr__
    for field in dataclasses.fields(kind):
        path = root.attribute("__dataclass_fields__").item(field.name, field.name)
        if field.name in values:
            assign(field.name, values.pop(field.name))
        elif field.default is not dataclasses.MISSING:
            assign(field.name, admission().admit(field.default, path.attribute("default"), literal=True))
        elif field.default_factory is not dataclasses.MISSING:
            factory = admission().admit(field.default_factory, path.attribute("default_factory"))
            assign(field.name, library.call(factory))
    if "__post_init__" in initialiser.__code__.co_names:
        if len(kind.__dataclass_fields__) > len(dataclasses.fields(kind)):
            raise Unsupported(f"`{kind.__name__}` has `__post_init__` and an `InitVar` or a `ClassVar`")
        instance._special("__post_init__")


@library.defines(dataclasses.replace)
def _replace(instance: object, /, **changes: Value) -> Value:
    if not isinstance(instance, Object):
        raise TypeError("replace() should be called on dataclass instances")
    kept = [field.name for field in dataclasses.fields(instance._type) if field.init and field.name not in changes]
    return class_of(instance)(**{name: instance.__getattr__(name) for name in kept}, **changes)


@library.defines(vars)
def attributes(instance: object, /) -> dict[str, Value] | SealedDict | BorrowedDict:
    if isinstance(instance, Instance) and instance._type.__dictoffset__:
        if not instance._sealed and not any("__slots__" in vars(base) for base in instance._type.__mro__):
            return instance._fields
        keep_as_it_is(instance)
        return SealedDict(instance._fields)
    if isinstance(instance, objects.PooledObject):
        instance._pool.refuse("are given to `vars`; use their attributes by name")
    if not isinstance(instance, Foreign) or type(getattr(instance._value, "__dict__", None)) is not dict:
        raise Unsupported("`vars` and `__dict__` are supported only for an object that keeps its attributes in a dict")
    if isinstance(instance._value, types.ModuleType):
        return BorrowedDict(vars(instance._value), admission().root(vars(instance._value), "the globals"))
    return BorrowedDict(instance._value, instance._source, "vars")


@library.defines(dataclasses.fields)
def _fields(instance: object, /) -> tuple[Value, ...]:
    if not isinstance(instance, Object):
        raise TypeError("must be called with a dataclass type or instance")
    is_class = isinstance(instance, Foreign) and isinstance(instance._value, type)
    kind = instance._value if isinstance(instance, Foreign) and is_class else instance._type
    path = admission().root(kind, kind.__name__).attribute("__dataclass_fields__")
    return tuple(admission().admit(field, path.item(field.name)) for field in dataclasses.fields(kind))


@library.defines(dataclasses.asdict)
def _as_dict(value: Value, /) -> Value:
    if isinstance(value, Object) and dataclasses.is_dataclass(value._type):
        return {field.name: _as_dict(value.__getattr__(field.name)) for field in dataclasses.fields(value._type)}
    if isinstance(value, Array):
        return value if value.scalar else primitives.replica(value)
    if (parts := take_apart(value)) is not None and not isinstance(value, Object):
        return parts[0].build(map(_as_dict, parts[1]))
    if isinstance(value, Borrowed | Object):
        raise Unsupported("`dataclasses.asdict` would copy an object that is no dataclass, container or array")
    return value
