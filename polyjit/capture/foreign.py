"""Read-only stand-ins for the caller's objects, classes and modules."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from polyjit.capture.state import Borrowed
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.array import Symbolic
from polyjit.ops.tracer import tracer

if TYPE_CHECKING:
    from polyjit.capture.admission import Admission

_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]
_OTHERS = [
    "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "call", "getitem", "setitem", "iter", "len", "contains",
    "index", "int", "float", "repr", "format",
]  # fmt: skip
_PROTOCOL = [*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS]


class Refused(Borrowed, Symbolic):
    """A value that we cannot work with. It may be passed along, or ignored."""

    _reason: str

    def __init__(self, value: Any, source: Source | Constant, reason: str) -> None:
        vars(self).update(_source=source, _type=type(value), _reason=reason)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(self._reason)

    __getattr__ = __setattr__ = __bool__ = __eq__ = __ne__ = __hash__ = __array__ = _refuse


class Foreign(Borrowed, Symbolic):
    """An object, class or module. Its attributes are admitted as they are read, and its methods interpreted."""

    _admission: Admission
    _value: Any
    _source: Source | Constant
    _constants: bool  # its numbers, such as `np.pi`, are not expected to change

    def __init__(self, admission: Admission, value: Any, source: Source | Constant, constants: bool = False) -> None:
        vars(self).update(_admission=admission, _value=value, _source=source, _type=type(value), _constants=constants)

    def __getattr__(self, name: str) -> Any:
        value, path = self._value, self._source.attribute(name)
        if not isinstance(value, types.ModuleType):
            found = _class_attribute(self._type, name)
            if isinstance(found, property):
                owner = self._admission.root(self._type, self._type.__name__)
                return self._admission.admit(found.fget, owner.attribute(name).attribute("fget", path.label))(self)
            if _runs_code(value, name):
                raise Unsupported(f"reading `{path.label}` runs code that cannot be followed")
        if not hasattr(value, name):
            tracer().guard("is", Apply(hasattr, (self._source, Constant(name))), False)
            raise AttributeError(name)
        found = getattr(value, name)
        if isinstance(found, types.MethodType) and found.__self__ is value:
            tracer().guard("is", Apply(_bound_to, (path, self._source)), True)
            return partial(self._admission.admit(found.__func__, path.attribute("__func__", path.label)), self)
        return self._admission.admit(found, path, literal=self._constants)

    def __setattr__(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not value or value is None:
            raise Unsupported(f"`{self._source.label}.{name}` is assigned, which would change the caller's object")

    def _special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__" and isinstance(self._value, type):
            return _construct(self._value, *args, **kwargs)
        method = _class_attribute(self._type, name)
        if not isinstance(method, types.FunctionType) and not hasattr(method, "__wrapped__"):
            verb = "called" if name == "__call__" else f"used with `{name}`"
            hint = "; `polyjit.random` has random numbers that compile" if "random" in self._source.label else ""
            raise Unsupported(f"`{self._source.label}` is {verb}, which is not supported{hint}")
        owner = self._admission.root(self._type, self._type.__name__)
        return self._admission.admit(method, owner.attribute(name))(self, *args, **kwargs)

    def __bool__(self) -> bool:
        for name in ("__bool__", "__len__"):
            if hasattr(self._type, name):
                return bool(self._special(name))
        return True

    def __eq__(self, other: object) -> Any:
        if _class_attribute(self._type, "__eq__") is not object.__eq__:
            return self._special("__eq__", other)
        return identical(self, other)

    def __hash__(self) -> int:
        tracer().guard("is", self._source, self._value)
        return id(self._value)


def identical(a: Any, b: Any) -> bool:
    """`a is b`, where either may stand for an object of the caller's."""
    if not (isinstance(a, Borrowed) and isinstance(b, Borrowed)) or a._type is not b._type or a is b:
        return a is b
    if isinstance(a, Foreign) and isinstance(b, Foreign):
        tracer().guard("is", Apply(lambda x, y: x is y, (a._source, b._source)), a._value is b._value)
        return a._value is b._value
    raise Unsupported("`is` compares two objects of the caller's")


def _bound_to(method: types.MethodType, owner: Any) -> bool:
    return method.__self__ is owner


def is_named_tuple(kind: type) -> bool:
    """A named tuple with no code of its own, so that its instances are plain data."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    generated = {"__new__", "__repr__", "__getnewargs__", "__replace__", "_make", "_replace", "_asdict"}
    behaviour = (types.FunctionType, property, classmethod, staticmethod)
    return not any(isinstance(member, behaviour) for name, member in vars(kind).items() if name not in generated)


def _construct(kind: type, /, *args: Any, **kwargs: Any) -> Any:
    if not is_named_tuple(kind):
        raise Unsupported(f"an object of the class `{kind.__name__}` is created")
    return kind(*args, **kwargs)


def _class_attribute(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def _runs_code(value: Any, name: str) -> bool:
    """Whether getting this attribute may do more than look it up."""
    if isinstance(_class_attribute(type(value), "__getattribute__"), types.FunctionType):
        return True
    missing = object()
    found = inspect.getattr_static(value, name, missing)
    if found is missing:
        return hasattr(type(value), "__getattr__")
    plain = (
        types.FunctionType,
        staticmethod,
        classmethod,
        types.MemberDescriptorType,
        types.BuiltinFunctionType,
    )
    inherited = found is _class_attribute(value if isinstance(value, type) else type(value), name)
    return (
        inherited
        and hasattr(type(found), "__get__")
        and not isinstance(found, plain)
        and not hasattr(found, "__wrapped__")
    )


def _delegate(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._special(name, *args, **kwargs)


for _name in _PROTOCOL:
    setattr(Foreign, f"__{_name}__", _delegate(f"__{_name}__"))
    setattr(Refused, f"__{_name}__", Refused._refuse)
