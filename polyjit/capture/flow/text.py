"""Strings that are formatted from values which exist only when the compiled code runs."""

from __future__ import annotations

import itertools
import operator
import re
import string
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial, partialmethod
from typing import overload

import numpy as np

from polyjit.capture.flow import deferred, performing
from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.deferred import Split
from polyjit.capture.state import current
from polyjit.capture.values.classes import class_attribute, is_method
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.foreign import Object
from polyjit.capture.values.protocol import Form, StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.conversion import Range
from polyjit.ops.core.scalars import PyScalar
from polyjit.ops.core.tracer import facts, tracer

# The methods of `str` that give a string.
METHODS = frozenset([
    "capitalize", "casefold", "center", "expandtabs", "format", "format_map", "join", "ljust", "lower", "lstrip",
    "removeprefix", "removesuffix", "replace", "rjust", "rstrip", "strip", "swapcase", "title", "translate", "upper",
    "zfill",
])  # fmt: skip
CONVERSIONS: dict[str, Callable[[object], str]] = {"r": repr, "s": str, "a": ascii}
_SPECIFIER = re.compile(r"%[-+ #0-9.]*(.)")  # gives its letter


class Text(Computed):
    """It can be put into other text, printed, raised, stored and returned.

    Any other use, such as a key, needs its characters. It is then fixed by a guard, if no data enters it.
    """

    def _fixed(self) -> str:
        if self._leaves:
            raise Unsupported(
                "the characters of a string that is formatted from data or from a loop index are needed; "
                "such a string can be printed, raised, stored and returned"
            )
        value: str = facts().evaluate(self._term)
        tracer().guard("equals", self._term, value)
        return value

    def _on_characters(self, function: Callable[..., object], *args: Value) -> Value:
        return function(self._fixed(), *map(fixed, args))

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(name)
        return partial(method, name, self) if name in METHODS else partial(self._on_characters, getattr(str, name))

    def __add__(self, other: Value) -> Value:
        return formatted(operator.add, self, other)

    def __radd__(self, other: Value) -> Value:
        return formatted(operator.add, other, self)

    def __mul__(self, count: Value) -> Value:
        return formatted(operator.mul, self, count)

    def __mod__(self, values: Value) -> Value:
        return percent(self, values)

    __rmul__ = __mul__


for _function in (hash, len, iter, bool, int, float, str, repr, format):
    setattr(Text, f"__{_function.__name__}__", partialmethod(Text._on_characters, _function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "contains", "getitem"):
    setattr(Text, f"__{_name}__", partialmethod(Text._on_characters, getattr(operator, _name)))


@overload
def fixed(value: str | Text) -> str: ...
@overload
def fixed(value: Value) -> Value: ...
def fixed(value: Value) -> Value:
    """With real strings in the place of text, for code that needs their characters."""
    if isinstance(value, Text):
        return value._fixed()
    if current().has_text and (type(value) is tuple or type(value) is list):
        return type(value)(map(fixed, value)) if any(map(_is_text, deferred.contents(value))) else value
    return value


def _is_text(value: Value) -> bool:
    return isinstance(value, Text)


def formatted(function: Callable[..., str], /, *args: Value, **kwargs: Value) -> Value:
    """`function(*args, **kwargs)`, which gives a string and has no effect."""
    if _is_constant((args, kwargs)):
        return function(*args, **kwargs)
    current().has_text = True
    try:
        text = Text.call(str, function, *args, **kwargs)
    except Unsupported:
        with suppress(Unsupported, TypeError):
            return function(*args, **kwargs)  # an object's own `__str__` may give a constant
        raise
    if _may_fail(function, args, kwargs):
        performing.perform("format", lambda kept, _: None, [text])  # so that it fails here, even if it is never used
    return text


def _is_constant(value: Value) -> bool:
    if isinstance(value, StandIn | Symbolic | Range | deferred.Deferred):
        return False
    if isinstance(value, dict):
        return _is_constant(list(value.items()))
    return all(map(_is_constant, value)) if isinstance(value, tuple | list | set | frozenset) else True


class _NoSample(Exception):
    """Formatting this value would run the user's code."""


def _may_fail(function: Callable[..., str], args: tuple[Value, ...], kwargs: dict[str, Value]) -> bool:
    """Tries values of the same types. NaN is among them, because `"%d" % nan` is an error."""
    try:
        for paths in deferred.paths(list(args)):
            for number in (1.0, np.nan):
                with warnings.catch_warnings(action="error"):
                    function(
                        *(_sample(arg, number) for arg in paths), **{k: _sample(v, number) for k, v in kwargs.items()}
                    )
    except _NoSample:
        return False
    except Exception:
        return True
    return False


def _sample(value: Value, number: float) -> object:
    if isinstance(value, Text):
        return "1"
    if isinstance(value, PyScalar):
        return value.kind(number if value.kind in (float, complex) else 1)
    if isinstance(value, Array):
        array = np.full((2,) * value.ndim, number if value.dtype.kind in "fc" else 1, value.dtype)
        return array[()] if value.scalar else array
    if _is_constant(value):
        return value
    if (parts := deferred.unpack(value)) is None or parts[0].kind not in (tuple, list, dict):
        raise _NoSample
    return _container(parts[0], [_sample(item, number) for item in parts[1]])


def _container(form: Form, items: list[object]) -> object:
    return dict(zip(form.keys, items, strict=True)) if form.kind is dict else form.kind(items)


def converted(function: Callable[[Value], str], value: Value) -> Value:
    """`str`, `repr` or `ascii` of a value. The user's own methods for that are interpreted."""
    names = ("__str__", "__repr__") if function is str else ("__repr__",)
    if isinstance(value, Object) and (name := _own_method(value, names)):
        where, value = tracer().where, value._special(name)
        tracer().where = where  # a log record has this line
        return formatted(_escaped, value) if function is ascii else value
    return value if function is str and isinstance(value, Text) else formatted(function, value)


def _escaped(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()


def _own_method(value: Object, names: tuple[str, ...]) -> str | None:
    """The first of these that its class overrides, if that is the user's code and not a library's or a dataclass's."""
    for name in names:
        if value._has_special(name):
            found = class_attribute(value._type, name)
            is_generated = getattr(getattr(found, "__wrapped__", None), "__qualname__", "").startswith("__create_fn__")
            is_library = getattr(found, "__module__", "").partition(".")[0] in sys.stdlib_module_names
            return name if is_method(found) and not is_generated and not is_library else None
    return None


def with_spec(value: Value, spec: Value = "", /) -> Value:
    """`format`."""
    if isinstance(value, Object) and _own_method(value, ("__format__",)):
        return value._special("__format__", spec)
    is_plain = isinstance(value, Text) or (isinstance(value, Object) and _own_method(value, ("__str__", "__repr__")))
    return converted(str, value) if is_plain and isinstance(spec, str) and not spec else formatted(format, value, spec)


def percent(template: Value, values: Value) -> Value:
    """`template % values`."""
    if type(values) is tuple:
        return formatted(operator.mod, template, for_template(template, values))
    return formatted(operator.mod, template, *for_template(template, (values,)))


def for_template(template: Value, values: tuple[Value, ...]) -> tuple[Value, ...]:
    """The arguments of a `%` template, with their text in the place of objects that have their own method for it."""
    found = _SPECIFIER.findall(template) if isinstance(template, str) else []
    letters = [letter for letter in found if letter != "%"]
    if len(letters) != len(values):
        return values
    return tuple(
        formatted(_Verbatim, converted(CONVERSIONS[letter], value))
        if letter in CONVERSIONS and has_own_text(value)
        else value
        for letter, value in zip(letters, values, strict=True)
    )


class _Verbatim(str):
    """Text that has been converted already, which `%r` leaves as it is."""

    __repr__ = str.__str__


def has_own_text(value: Value) -> bool:
    return isinstance(value, Object) and any(_own_method(value, (f"__{name}__",)) for name in ("str", "repr", "format"))


def _format_fields(template: str, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
    """`template.format(...)` as the f-string that it stands for. None if a field is more than a name or a position."""
    fields, positions, parts = list(string.Formatter().parse(template)), itertools.count(), list[Value]()
    if not all(re.fullmatch(r"\w*", name or "") and "{" not in (spec or "") for _, name, spec, _ in fields):
        return None
    for literal, name, spec, letter in fields:
        parts.append(literal)
        if name is not None:
            value = kwargs[name] if name.isidentifier() else args[int(name) if name else next(positions)]
            parts.append(with_spec(converted(CONVERSIONS[letter], value) if letter else value, spec))
    return joined(parts)


def joined(parts: list[Value]) -> Value:
    """The parts of an f-string."""
    return parts[0] if len(parts) == 1 else formatted(_concatenate, *parts)


def _concatenate(*parts: str) -> str:
    return "".join(parts)


def method(name: str, owner: Value, /, *args: Value, **kwargs: Value) -> Value:
    """One of `METHODS`."""
    has_objects = name == "format" and any(map(has_own_text, (*args, *kwargs.values())))
    if has_objects and isinstance(owner, str) and (result := _format_fields(owner, args, kwargs)) is not None:
        return result
    if name == "join" and len(args) == 1 and not isinstance(args[0], StandIn | Split):
        args = (list(as_iterable(args[0])),)
    return formatted(getattr(str, name), owner, *args, **kwargs)
