"""Stand-ins for the caller's objects, classes and modules."""

from __future__ import annotations

import inspect
import operator
import types
from collections.abc import Callable
from functools import cached_property, partial, singledispatchmethod
from typing import Any, NoReturn

from polyjit.capture.values.admitter import admission, interpreted
from polyjit.capture.values.classes import PLAIN_DESCRIPTORS, Member, class_attribute, is_data_descriptor, is_method
from polyjit.capture.values.places import ABSENT, Place, holds
from polyjit.capture.values.protocol import Borrowed, Movable, StandIn, Value, as_function
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.core import scalars
from polyjit.ops.core.conversion import Convertible, as_dtype
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer

_BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "lshift", "rshift"]
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_OTHERS = [
    "neg", "pos", "abs", "invert", "call", "getitem", "setitem", "delitem", "iter", "len",
    "contains", "index", "int", "float", "complex", "repr", "str", "format",
]  # fmt: skip
PROTOCOL = [f"__{name}__" for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_MIRRORED, *_OTHERS)]
IN_PLACE = [f"__i{name}__" for name in _BINARY]

MISSING: object = object()
_PLAIN_OWNERS = (object, type, types.ModuleType, types.SimpleNamespace, partial)  # their `__setattr__` only stores
_BUFFERS = ("__array_interface__", "__array_struct__", "__buffer__")  # NumPy prefers these to `__array__`
_NAMES = ("__name__", "__qualname__", "__doc__", "__module__")  # of a function or a class, which C code gives


class NoAttribute(AttributeError):
    """The real value lacks it. Any other `AttributeError` may come from code that does not know our stand-ins."""


class AttributeOfNone(NoAttribute):
    """Usual on a path that is never taken, such as the one after a test for the end of a chain."""


class Refused(Borrowed, Convertible):
    """A value that we cannot work with. It may be passed along, or ignored."""

    _reason: str

    def __init__(self, value: object, source: Source | Constant, reason: str) -> None:
        vars(self).update(_source=source, _type=type(value), _reason=reason)

    def _refuse(self, *args: Value, **kwargs: Value) -> NoReturn:
        raise Unsupported(self._reason)

    def __getattr__(self, name: str) -> Value:
        self._refuse()

    def _special(self, name: str) -> Value:
        self._refuse()

    __setattr__ = __setitem__ = __bool__ = __eq__ = __ne__ = __hash__ = __array__ = _as_array = _refuse


class Object(StandIn, Convertible):
    """An object of a class that is written in Python, whose methods are interpreted.

    It follows Python's rules for attributes and operators. A subclass says where the object's own attributes are.
    """

    _label: str

    def _look_up(self, name: str) -> Value:
        """`object.__getattribute__`."""
        raise NotImplementedError

    def _store(self, name: str, value: Value) -> None:
        """Set one of the object's own attributes."""
        raise NotImplementedError

    def _has_special(self, name: str) -> bool:
        return admission().classes.overrides(self._type, name)

    def __getattr__(self, name: str) -> Value:
        try:
            return self._look_up(name)
        except NoAttribute:
            if isinstance(vars(self).get("_value"), types.ModuleType) or not self._has_special("__getattr__"):
                raise
        return self._special("__getattr__", name)

    def __setattr__(self, name: str, value: Value) -> None:
        hook = admission().classes.find(self._type, "__setattr__")
        if hook is None or hook.owner in _PLAIN_OWNERS:
            self._assign(name, value)
        elif getattr(vars(hook.owner).get("__dataclass_params__"), "frozen", False):
            raise Unsupported(f"`{self._label}.{name}` is assigned, and `{self._type.__name__}` is frozen")
        else:
            self._special("__setattr__", name, value)

    def _assign(self, name: str, value: Value) -> None:
        """`object.__setattr__`."""
        found = admission().classes.find(self._type, name)
        if found is None or not is_data_descriptor(found.value) or isinstance(found.value, types.MemberDescriptorType):
            is_slot = found is not None and isinstance(found.value, types.MemberDescriptorType)
            if not (is_slot or self._type.__dictoffset__):
                raise NoAttribute(f"`{self._label}` has no attribute `{name}`, and its `__slots__` allow no more")
            self._store(name, value)
        elif not isinstance(found.value, property):
            _descriptor(found, "__set__")._special("__set__", self, value)
        elif (setter := _part(found, "fset")) is None:
            raise NoAttribute(f"the property `{found.path.label}` has no setter")
        else:
            as_function(setter)(self, value)

    def __delattr__(self, name: str) -> None:
        found = admission().classes.find(self._type, name)
        is_computed = found and is_data_descriptor(found.value) and not isinstance(found.value, PLAIN_DESCRIPTORS)
        if is_computed or self._has_special("__delattr__"):
            raise Unsupported(f"deleting `{self._label}.{name}` runs code that cannot be followed")
        self._look_up(name)
        self._store(name, ABSENT)

    def _special(self, name: str, /, *args: Value, **kwargs: Value) -> Value:
        found = admission().classes.find(self._type, name)
        if found is None or not is_method(found.value):
            verb = "called" if name == "__call__" else f"used with `{name}`"
            raise Unsupported(f"`{self._label}` is {verb}, which is not supported")
        return as_function(bound(found, self))(*args, **kwargs)

    def _operate(self, name: str, other: Value) -> Value:
        return self._special(name, other) if self._has_special(name) else NotImplemented

    def _binary(self, name: str, other: Value) -> Value:
        """A subclass on the right goes first, if it has its own reflected method."""
        forward, reflected = (partial(self._operate, f"__{name}__", other), f"__r{name}__")
        if not isinstance(other, Object):
            return forward()
        classes, steps = admission().classes, [forward]
        if other._type is not self._type:
            ours, theirs = (classes.find(side._type, reflected) for side in (self, other))
            goes_first = (
                self._type in classes.order(other._type) and theirs and (not ours or ours.owner != theirs.owner)
            )
            steps.insert(0 if goes_first else 1, partial(other._operate, reflected, self))
        if (result := _first_result(steps)) is NotImplemented:
            raise TypeError(f"`{name}` is not defined for `{self._type.__name__}` and `{other._type.__name__}`")
        return result

    def _compare(self, name: str, other: Value) -> Value:
        """A subclass on the right always goes first."""
        if not isinstance(other, Object):
            return self._relate(name, other)
        steps = [partial(self._relate, name, other), partial(other._relate, _MIRRORED.get(name, name), self)]
        is_subclass = self._type in admission().classes.order(other._type)[1:]
        if (result := _first_result(steps[::-1] if is_subclass else steps)) is not NotImplemented:
            return result
        if name in _MIRRORED:
            raise TypeError(f"`{self._type.__name__}` and `{other._type.__name__}` have no order")
        same = other._is(self) if isinstance(other, Movable) else self._is(other)
        return same if name == "eq" else scalars.negate(same)

    def _is(self, other: Value) -> bool | PyBool:
        return identical(self, other)

    def _relate(self, name: str, other: Value) -> Value:
        if name != "ne" or self._has_special("__ne__"):
            return self._operate(f"__{name}__", other)
        equal = self._operate("__eq__", other)
        return equal if equal is NotImplemented else scalars.negate(scalars.truth(equal))

    def _as_array(self, dtype: DType | None) -> NoReturn:
        raise Unsupported(
            f"`{self._label}` is a `{self._type.__name__}`, and is used as an array; convert it with `np.asarray` first"
        )

    def _as_ndarray(self, dtype: Value, copy: Value) -> Value:
        found = admission().classes.find(self._type, "__array__")
        if found is None or not isinstance(found.value, types.FunctionType) or any(map(self._has_special, _BUFFERS)):
            return self
        code = found.value.__code__
        takes_copy = "copy" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        options = {"copy": copy} if takes_copy and copy is not None else {}
        return self._special("__array__", *([] if dtype is None else [as_dtype(dtype)]), **options)

    def __bool__(self) -> bool:
        return next((bool(self._special(name)) for name in ("__bool__", "__len__") if self._has_special(name)), True)

    def __eq__(self, other: object) -> Any:
        return self._compare("eq", other)

    def __ne__(self, other: object) -> Any:
        return self._compare("ne", other)

    def __hash__(self) -> int:
        if self._has_special("__hash__"):
            raise Unsupported(f"`{self._label}` is used as a key, and has a hash of its own")
        return id(self)


def _first_result(steps: list[partial[Value]]) -> Value:
    return next((result for step in steps if (result := step()) is not NotImplemented), NotImplemented)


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

    def __init__(self, value: object, source: Source | Constant, constants: bool = False) -> None:
        vars(self).update(_value=value, _source=source, _type=type(value), _label=source.label, _constants=constants)

    def _look_up(self, name: str) -> Value:
        value, path = self._value, self._source.attribute(name)
        is_module = isinstance(value, types.ModuleType)
        if not is_module and (found := self._computed(name)) is not None:
            return bound(found, self) if found.owner in self._type.__mro__ else bound(found, None, self)
        if (stored := self._stored(name)) is not MISSING:
            return stored
        if is_module:
            self._require_attribute(name)
        elif not holds(value, name):
            tracer().guard("is", Apply(holds, (self._source, Constant(name))), False)
            raise NoAttribute(f"`{self._source.label}` has no attribute `{name}`")
        held = getattr(value, name)
        if isinstance(held, types.MethodType) and held.__self__ is value:
            tracer().guard("is", Apply(_bound_to, (path, self._source)), True)
            function = admission().admit(held.__func__, path.attribute("__func__", path.label))
            return admission().adopt(partial(as_function(function), self), held, path)
        return admission().admit(held, path, literal=self._constants)

    def _computed(self, name: str) -> Member | None:
        """The descriptor whose code gives this attribute, if it is not simply held."""
        value, classes = self._value, admission().classes
        if isinstance(class_attribute(self._type, "__getattribute__"), types.FunctionType):
            raise Unsupported(f"reading `{self._label}.{name}` runs a `__getattribute__`, which is not supported")
        if isinstance(class_attribute(self._type, name), cached_property):
            return classes.find(self._type, name)  # also where the value is cached, as in a later call it may not be
        found = inspect.getattr_static(value, name, MISSING)
        plain = (staticmethod, classmethod, types.BuiltinFunctionType, *PLAIN_DESCRIPTORS)
        if not hasattr(type(found), "__get__") or isinstance(found, plain) or is_method(found):
            return None
        if isinstance(value, type) and found is class_attribute(value, name):
            return classes.find(value, name)
        is_inherited = found is class_attribute(self._type, name) and name not in _NAMES
        is_hidden = not is_data_descriptor(found) and admission().heap.is_stored(self._place(name))
        return classes.find(self._type, name) if is_inherited and not is_hidden else None

    def _place(self, name: str) -> Place:
        if isinstance(self._value, types.ModuleType):
            return Place(vars(self._value), admission().root(vars(self._value), "the globals"), name, "item")
        return Place(self._value, self._source, name, "attribute")

    def _stored(self, name: str) -> Value:
        """What the program has assigned to this attribute, on the object or on a class that it takes it from."""
        value, heap, place = self._value, admission().heap, self._place(name)
        if heap.is_stored(place):
            if (found := heap.load(place)) is ABSENT:
                raise NoAttribute(f"`{self._label}` has no attribute `{name}`")
            return found
        kind = value if isinstance(value, type) else self._type
        owner = next((base for base in kind.__mro__ if name in vars(base)), None)
        if owner is None or not heap.is_stored(place := _class_place(owner, name)):
            return MISSING
        admission().classes.find(kind, name)
        if kind is not value and hasattr(value, "__dict__"):
            is_own, own = name in vars(value), self._source.attribute("__dict__")
            tracer().guard("is", Apply(operator.contains, (own, Constant(name))), is_own)
            if is_own:
                return MISSING
        return heap.load(place)

    def _store(self, name: str, value: Value) -> None:
        heap, place = admission().heap, self._place(name)
        if isinstance(self._value, type):
            found = admission().classes.find(self._value, name)
            is_data = found and found.owner is self._value and not hasattr(type(found.value), "__get__")
            if not is_data or callable(value) or value is ABSENT:
                raise Unsupported(f"`{self._label}.{name}` is assigned; only data that the class itself defines can be")
        elif value is ABSENT and admission().classes.find(self._type, name) and self._type.__dictoffset__:
            raise Unsupported(f"`{self._label}.{name}` is deleted, which would uncover an attribute of its class")
        heap.store(place, value)

    def _special(self, name: str, /, *args: Value, **kwargs: Value) -> Value:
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

    def __init__(self, kind: Value, instance: Value) -> None:
        if (
            not (isinstance(kind, Foreign) and isinstance(instance, Object))
            or kind._value not in instance._type.__mro__
        ):
            raise Unsupported("`super` is supported only in the methods of an instance")
        self._instance, self._after = instance, kind._value

    def attribute(self, name: str) -> Value:
        found = admission().classes.find(self._instance._type, name, self._after)
        if found is None:
            raise NoAttribute(f"`super()` has no attribute `{name}`")
        if found.owner is object and name in ("__init__", "__setattr__"):
            return (lambda: None) if name == "__init__" else self._instance._assign
        return bound(found, self._instance)


def bound(found: Member, instance: Value, kind: Value = None) -> Value:
    """What a member of a class gives to an `Object` or a named tuple, or with no instance to the class `kind`."""
    value = found.value
    if isinstance(value, staticmethod):
        return _part(found, "__func__")
    if isinstance(value, classmethod):
        return partial(as_function(_part(found, "__func__")), class_of(instance) if kind is None else kind)
    if isinstance(value, property) and kind is None:
        return as_function(_part(found, "fget"))(instance)
    if isinstance(value, cached_property) and kind is None:
        if isinstance(instance, Foreign):
            return interpreted(_cached)(instance, value.attrname, _part(found, "func"))
        if not isinstance(instance, Object) or value.attrname is None:
            raise TypeError(f"`{found.path.label}` has nowhere to cache its value")
        instance._store(value.attrname, result := as_function(_part(found, "func"))(instance))
        return result
    if is_method(value) or not hasattr(type(value), "__get__"):
        if admission().heap.is_stored(place := _class_place(found.owner, found.path.key)):
            return admission().heap.load(place)
        plain = admission().admit(value, found.path)
        return partial(as_function(plain), instance) if is_method(value) and kind is None else plain
    if isinstance(value, singledispatchmethod) and kind is None and is_method(value.func):
        return partial(as_function(admission().admit(value, found.path)), instance)
    return _descriptor(found, "__get__")._special("__get__", instance, class_of(instance) if kind is None else kind)


def _cached(instance: object, name: str, compute: Callable[[object], object]) -> object:
    if name not in vars(instance):
        vars(instance)[name] = compute(instance)
    return vars(instance)[name]


def _class_place(kind: type, name: str) -> Place:
    return Place(kind, admission().root(kind, kind.__name__), name, "attribute")


def _part(found: Member, name: str) -> Value:
    return admission().admit(getattr(found.value, name), found.path.attribute(name, found.path.label))


def _descriptor(found: Member, method: str) -> Object:
    """The stand-in for a descriptor, whose class must define this method in Python."""
    is_python = is_method(class_attribute(type(found.value), method))
    if is_python and isinstance(descriptor := admission().admit(found.value, found.path), Object):
        return descriptor
    raise Unsupported(f"using `{found.path.label}` runs code that cannot be followed")


def _type_of(instance: object) -> type:
    return instance._type if isinstance(instance, Object) else type(instance)


def class_of(instance: object) -> Callable[..., Value]:
    kind = _type_of(instance)
    return as_function(admission().admit(kind, admission().root(kind, kind.__name__)))


def identical(a: object, b: object) -> bool:
    """`a is b`, where either may stand for an object of the caller's."""
    if not (isinstance(a, Borrowed) and isinstance(b, Borrowed)) or a._type is not b._type or a is b:
        return a is b
    if isinstance(a, Outsider) and isinstance(b, Outsider):
        tracer().guard("is", Apply(operator.is_, (a._source, b._source)), a._value is b._value)
        return a._value is b._value
    raise Unsupported("`is` compares two objects of the caller's")


def _bound_to(method: types.MethodType, owner: object) -> bool:
    return method.__self__ is owner


def _delegate(method: str, name: str) -> Callable[..., Value]:
    return lambda self, /, *args, **kwargs: getattr(type(self), method)(self, name, *args, **kwargs)


for _name in PROTOCOL:
    setattr(Refused, _name, Refused._refuse)
for _name in _OTHERS:
    setattr(Object, f"__{_name}__", _delegate("_special", f"__{_name}__"))
for _name in _MIRRORED:
    setattr(Object, f"__{_name}__", _delegate("_compare", _name))
for _name in _BINARY:
    setattr(Object, f"__{_name}__", _delegate("_binary", _name))
    setattr(Object, f"__r{_name}__", _delegate("_operate", f"__r{_name}__"))
    setattr(Object, f"__i{_name}__", _delegate("_operate", f"__i{_name}__"))
