"""Stand-ins for the caller's objects, classes and modules. They can be read and called, and never changed."""

from __future__ import annotations

import inspect
import operator
import types
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn

from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Borrowed, StandIn
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.core.conversion import Convertible
from polyjit.ops.core.tracer import tracer

_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]
_OTHERS = [
    "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "call", "getitem", "setitem", "delitem", "iter", "len",
    "contains", "index", "int", "float", "complex", "repr", "str", "format",
]  # fmt: skip
PROTOCOL = [f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS)]
IN_PLACE = [f"__i{name}__" for name in _BINARY]

RANDOM_HINT = "; `polyjit.random` has random numbers that compile"
MISSING: Any = object()


class _SAMPLE(NamedTuple):
    field: int


_FIELD = type(vars(_SAMPLE)["field"])


class NoAttribute(AttributeError):
    """The real value lacks it. Any other `AttributeError` may come from code that does not know our stand-ins."""


class Refused(Borrowed, Convertible):
    """A value that we cannot work with. It may be passed along, or ignored."""

    _reason: str

    def __init__(self, value: Any, source: Source | Constant, reason: str) -> None:
        vars(self).update(_source=source, _type=type(value), _reason=reason)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(self._reason)

    __getattr__ = __setattr__ = __bool__ = __eq__ = __ne__ = __hash__ = __array__ = _as_array = _refuse


class Object(StandIn, Convertible):
    """An object of a class that is written in Python, whose methods are interpreted."""

    _label: str

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError

    def _special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if not is_method(class_attribute(self._type, name)):
            verb = "called" if name == "__call__" else f"used with `{name}`"
            hint = RANDOM_HINT if "random" in self._label else ""
            raise Unsupported(f"`{self._label}` is {verb}, which is not supported{hint}")
        return member(self, name, self._type.__mro__)(*args, **kwargs)

    def _in_place(self, name: str, other: Any) -> Any:
        return self._special(name, other) if hasattr(self._type, name) else NotImplemented

    def _as_array(self, dtype: DType | None) -> NoReturn:
        raise Unsupported(f"`{self._label}` is a `{self._type.__name__}`, and is used as an array")

    def __bool__(self) -> bool:
        for name in ("__bool__", "__len__"):
            if hasattr(self._type, name):
                return bool(self._special(name))
        return True

    def __eq__(self, other: object) -> Any:
        if class_attribute(self._type, "__eq__") is not object.__eq__:
            return self._special("__eq__", other)
        return identical(self, other)

    def __ne__(self, other: object) -> Any:
        if class_attribute(self._type, "__ne__") is not object.__ne__:
            return self._special("__ne__", other)
        return not self.__eq__(other)

    def __hash__(self) -> int:
        if class_attribute(self._type, "__hash__") is not object.__hash__:
            raise Unsupported(f"`{self._label}` is used as a key, and has a hash of its own")
        return id(self)


class Outsider(Borrowed):
    """A stand-in that knows the very object of the caller's that it stands for in this call."""

    _value: Any
    _source: Source | Constant

    def _require_attribute(self, name: str) -> None:
        if not hasattr(self._value, name):
            tracer().guard("is", Apply(hasattr, (self._source, Constant(name))), False)
            raise NoAttribute(f"`{self._source.label}` has no attribute `{name}`")

    def _identity(self) -> int:
        tracer().guard("is", self._source, self._value)
        return id(self._value)


class Foreign(Outsider, Object):
    """An object, class or module of the caller's. Its attributes are admitted as they are read."""

    _constants: bool  # its numbers, such as `np.pi`, are not expected to change

    def __init__(self, value: Any, source: Source | Constant, constants: bool = False) -> None:
        vars(self).update(_value=value, _source=source, _type=type(value), _label=source.label, _constants=constants)

    def __getattr__(self, name: str) -> Any:
        value, path = self._value, self._source.attribute(name)
        if not isinstance(value, types.ModuleType):
            if isinstance(class_attribute(self._type, name), property):
                return member(self, name, self._type.__mro__)
            if _runs_code(value, name):
                raise Unsupported(f"reading `{path.label}` runs code that cannot be followed")
        self._require_attribute(name)
        found = getattr(value, name)
        if isinstance(found, types.MethodType) and found.__self__ is value:
            tracer().guard("is", Apply(_bound_to, (path, self._source)), True)
            return partial(admission().admit(found.__func__, path.attribute("__func__", path.label)), self)
        return admission().admit(found, path, literal=self._constants)

    def __setattr__(self, name: str, value: Any) -> None:
        # `self.w -= step` updates the array, and then puts the same array back.
        hooked = is_method(class_attribute(self._type, "__setattr__"))
        if hooked or isinstance(class_attribute(self._type, name), property) or not self._has(name, value):
            raise Unsupported(f"`{self._label}.{name}` is assigned, which would change the caller's object")

    def _has(self, name: str, value: Any) -> bool:
        try:
            return self.__getattr__(name) is value
        except AttributeError:
            return False

    def _special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__" and isinstance(self._value, type):
            return admission().construct(self._value, args, kwargs)
        if isinstance(self._value, tuple) and class_attribute(self._type, name) is vars(tuple).get(name, MISSING):
            tracer().guard("length", self._source, len(self._value))
            items = tuple(admission().admit(item, self._source.item(k)) for k, item in enumerate(self._value))
            return getattr(items, name)(*args)
        return super()._special(name, *args, **kwargs)

    def __hash__(self) -> int:
        if not isinstance(self._value, type):
            super().__hash__()  # refuses a class with a hash of its own
        return self._identity()


class Super:
    """`super()`."""

    def __init__(self, kind: Foreign, instance: Any) -> None:
        if not isinstance(instance, Object) or kind._value not in instance._type.__mro__:
            raise Unsupported("`super` is supported only in the methods of an instance")
        order = instance._type.__mro__
        self._instance, self._classes = instance, order[order.index(kind._value) + 1 :]

    def attribute(self, name: str) -> Any:
        if name == "__init__" and not any(name in vars(kind) for kind in self._classes[:-1]):
            return lambda: None
        if (found := member(self._instance, name, self._classes)) is MISSING:
            raise NoAttribute(f"`super()` has no attribute `{name}`")
        return found


def member(instance: Any, name: str, classes: tuple[type, ...]) -> Any:
    """The attribute that the first of these classes to have it gives to an `Object` or a named tuple."""
    owner = next((kind for kind in classes if name in vars(kind)), None)
    if owner is None:
        return MISSING
    found = vars(owner)[name]
    binds = hasattr(type(found), "__get__") and not isinstance(found, staticmethod)
    if binds and not is_method(found) and not isinstance(found, property | classmethod):
        raise Unsupported(f"reading `{owner.__name__}.{name}` runs code that cannot be followed")
    # From the class that the search starts at, so that an override that is added later is seen.
    start = classes[0] if classes[0] is _type_of(instance) else owner
    admit, path = admission().admit, admission().root(start, start.__name__).attribute(name)
    if isinstance(found, property):
        return admit(found.fget, path.attribute("fget", path.label))(instance)
    if isinstance(found, classmethod):
        return partial(admit(found.__func__, path.attribute("__func__", path.label)), class_of(instance))
    value = admit(getattr(start, name), path)
    return partial(value, instance) if binds else value


def _type_of(instance: Any) -> type:
    return instance._type if isinstance(instance, Object) else type(instance)


def class_of(instance: Any) -> Any:
    kind = _type_of(instance)
    return admission().admit(kind, admission().root(kind, kind.__name__))


def identical(a: Any, b: Any) -> bool:
    """`a is b`, where either may stand for an object of the caller's."""
    if not (isinstance(a, Borrowed) and isinstance(b, Borrowed)) or a._type is not b._type or a is b:
        return a is b
    if isinstance(a, Outsider) and isinstance(b, Outsider):
        tracer().guard("is", Apply(operator.is_, (a._source, b._source)), a._value is b._value)
        return a._value is b._value
    raise Unsupported("`is` compares two objects of the caller's")


def _bound_to(method: types.MethodType, owner: Any) -> bool:
    return method.__self__ is owner


def is_named_tuple(kind: type) -> bool:
    """A named tuple that changes none of a tuple's operators, so that its instances are plain data."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    return not any(name.startswith("__") for name in additions(kind))


def additions(kind: Any) -> list[str]:
    """The names of the methods and attributes that a named tuple has besides its fields."""
    added = (name for name in vars(kind) if name not in vars(_SAMPLE) and name not in kind._fields)
    return [name for name in added if not name.startswith("__") or callable(vars(kind)[name])]


def class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def is_method(value: Any) -> bool:
    return isinstance(value, types.FunctionType) or hasattr(value, "__wrapped__")


def _runs_code(value: Any, name: str) -> bool:
    """Whether getting this attribute may do more than look it up."""
    if isinstance(class_attribute(type(value), "__getattribute__"), types.FunctionType):
        return True
    found = inspect.getattr_static(value, name, MISSING)
    if found is MISSING:
        return hasattr(type(value), "__getattr__")
    plain = (staticmethod, classmethod, types.MemberDescriptorType, types.BuiltinFunctionType, _FIELD)
    inherited = found is class_attribute(value if isinstance(value, type) else type(value), name)
    return inherited and hasattr(type(found), "__get__") and not isinstance(found, plain) and not is_method(found)


def _delegate(method: str, name: str) -> Callable[..., Any]:
    return lambda self, /, *args, **kwargs: getattr(type(self), method)(self, name, *args, **kwargs)


for _name in PROTOCOL:
    setattr(Object, _name, _delegate("_special", _name))
    setattr(Refused, _name, Refused._refuse)
for _name in IN_PLACE:
    setattr(Object, _name, _delegate("_in_place", _name))
