"""Arrays that other libraries hold: pandas and xarray objects, subclasses of `ndarray`, and thin wrappers.

Their arithmetic has its own rules, and is not compiled. Picking a part of one and taking its array is: Python does
that on entry, and `frame["price"].to_numpy()` is then an input like any other.
"""

from __future__ import annotations

import enum
import operator
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.state import current
from polyjit.capture.syntax import precomputed
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.classes import class_attribute
from polyjit.capture.values.foreign import NoAttribute, Refused
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import Known
from polyjit.ops.core.tracer import facts, tracer

Step = tuple[Callable[..., object], tuple[Known, ...]]  # a function of the object so far, and its further arguments

_LIBRARIES = ("pandas", "xarray")
_LAYOUT = ("shape", "ndim", "size", "dtype")
_PARTS = ("values", "data", "index", "columns", "coords", "iloc", "loc", "T")
_LABELS = ("name", "dims", "sizes", "attrs", "empty")
_METHODS = ("to_numpy", "astype", "isel", "sel", "transpose", "squeeze")


def _is_from_library(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in _LIBRARIES


def _holds_arrays(value: object) -> bool:
    """Not a wrapper whose `__array__` is Python, as that can be followed."""
    kind = type(value)
    if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic | np.dtype | enum.Enum):
        return False
    is_opaque = hasattr(kind, "__array__") and not isinstance(class_attribute(kind, "__array__"), types.FunctionType)
    return is_opaque or (_is_from_library(value) and not isinstance(value, tuple))


def stand_in(value: object, source: Source | Constant) -> Value | None:
    if not _holds_arrays(value):
        return None
    tracer().guard("type", source, type(value))
    return Holder(value, source, source, ())


class Holder(Refused):
    """An object that holds arrays. `steps` lead to it from the caller's object at `root`."""

    _value: Any
    _source: Source | Constant
    _root: Source | Constant
    _steps: tuple[Step, ...]

    def __init__(
        self, value: object, source: Source | Constant, root: Source | Constant, steps: tuple[Step, ...]
    ) -> None:
        reason = (
            f"`{source.label}` is a `{type(value).__name__}`, which has its own rules; "
            "compute on its array, which `np.asarray` gives"
        )
        super().__init__(value, source, reason)
        vars(self).update(_value=value, _root=root, _steps=steps)

    def __getattr__(self, name: str) -> Value:
        label, is_labelled = f"{self._source.label}.{name}", _is_from_library(self._value)
        if name in (_METHODS if is_labelled else ["view"]):
            return partial(self._call, name)
        is_own = not name.startswith("_") and not hasattr(self._type, name)  # a column, a coordinate or a label
        if is_own and not self._has(name):
            raise NoAttribute(f"`{self._source.label}` has no attribute `{name}`")
        if name in _LAYOUT or is_own or (is_labelled and name in _PARTS + _LABELS):
            return self._take(label, getattr, name)
        return self._refuse()

    def __getitem__(self, key: Value) -> Value:
        if not _is_from_library(self._value):
            self._refuse()
        return self._take(key if isinstance(key, str) else f"{self._source.label}[...]", operator.getitem, key)

    def __contains__(self, key: Value) -> bool:
        if not isinstance(key, str) or not _is_from_library(self._value):
            self._refuse()
        return bool(self._take("in", operator.contains, key))

    def _special(self, name: str) -> Value:
        return self._take("length", len) if name == "__len__" else self._refuse()

    def _has(self, name: str) -> bool:
        return bool(self._take("hasattr", hasattr, name))

    def _as_ndarray(self, dtype: Value, copy: Value) -> Value:
        """The object knows best how to get the dtype, as a column with missing values does."""
        return self._take(self._source.label, np.asarray, *([] if dtype is None else [dtype]))

    def _call(self, name: str, /, *args: Value, **kwargs: Value) -> Value:
        if name == "view" and args == (np.ndarray,) and issubclass(self._type, np.ndarray):
            return self._take(self._source.label, np.ndarray.view, np.ndarray)
        if name == "view":
            self._refuse()
        label = f"{self._source.label}.{name}()"
        return self._take(label, partial(_call_method, name, tuple(kwargs)), *args, *kwargs.values())

    def _take(self, label: str, function: Callable[..., object], *args: Value) -> Value:
        entries = tuple(entry for entry in map(precomputed.known, args) if entry)
        if len(entries) < len(args):
            raise Unsupported(
                f"data or a loop index picks from the `{self._type.__name__}` `{self._source.label}`; "
                "take its array first, and index that"
            )
        steps = (*self._steps, (function, entries))
        try:
            result = function(self._value, *(entry.value for entry in entries))
        except Exception as error:
            raise Unsupported(f"`{label}` raises {error!r}") from None
        source = Source("result", Apply(function, (self._source, *(entry.term for entry in entries))), label=label)
        if _holds_arrays(result):
            tracer().guard("type", source, type(result))
            return Holder(result, source, self._root, steps)
        value = admission().admit(result, source)
        if isinstance(result, np.ndarray | np.generic):
            _check_timing(value, label, self._root, steps)
        return value


def _call_method(method: str, names: tuple[str, ...], owner: object, *values: object) -> object:
    count = len(values) - len(names)
    return getattr(owner, method)(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _has_written() -> bool:
    return any(storage.external and storage.written for storage in tracer().scopes[0].versions)


def _check_timing(taken: Value, label: str, root: Source | Constant, steps: tuple[Step, ...]) -> None:
    """A copy that is made on entry is out of date if the program writes to the caller's memory before its line."""
    is_late, is_repeated, where = _has_written(), bool(current().loops), tracer().where

    def again() -> Term:
        term: Term = root
        for function, entries in steps:
            term = Apply(function, (term, *(entry.term for entry in entries)))
        return term

    def check() -> None:
        if not (is_late or (is_repeated and _has_written())):
            return
        is_view = Apply(_are_one, (again(), again()))
        tracer().guard("is", is_view, holds := facts().evaluate(is_view))
        if not (holds and isinstance(taken, Array)):
            error = Unsupported(f"`{label}` makes a copy after an argument is written; take it before that")
            error.where = where
            raise error

    current().last_checks.append(check)


def _are_one(a: object, b: np.ndarray) -> bool:
    return isinstance(a, np.ndarray) and (not a.size or a.ctypes.data == b.ctypes.data)
