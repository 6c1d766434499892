"""Every value from outside the function reaches the interpreter through here.

Each is guarded, or becomes an input, or is wrapped so that changes to it are only recorded. The interpreter can
therefore call whatever it holds: nothing within its reach has an effect or goes stale.
"""

from __future__ import annotations

import builtins
import enum
import functools
import math
import sys
import types
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from polyjit.capture.containers import borrowing, promotion
from polyjit.capture.containers.appended import AppendedList
from polyjit.capture.flow import text
from polyjit.capture.flow.heap import Heap
from polyjit.capture.state import State
from polyjit.capture.syntax import (
    construction,
    contexts,
    draws,
    library,
    mapping,
    neighbours,
    numba_code,
    output,
    polynomials,
    precomputed,
    progress,
    scipy_objects,
)
from polyjit.capture.syntax.dispatching import Dispatcher, is_dispatcher
from polyjit.capture.syntax.functions import Function, Intrinsic
from polyjit.capture.values import array_lists, overlays, records, series, times
from polyjit.capture.values.arrays import Arrays, variable_name
from polyjit.capture.values.borrowed import APPENDED, ASSIGNED, REARRANGED, BorrowedDict, BorrowedList
from polyjit.capture.values.classes import Classes, additions, is_named_tuple
from polyjit.capture.values.containers import borrow_set
from polyjit.capture.values.foreign import Foreign, Refused
from polyjit.capture.values.keys import guard_keys, is_key
from polyjit.capture.values.places import ABSENT, Place
from polyjit.capture.values.protocol import Value, as_function
from polyjit.capture.values.wrappers import Wrapper
from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import Known, PyComplex, PyFloat
from polyjit.ops.core.tracer import tracer

Path = Source | Constant

MAX_ITEMS = 4096
_BY_IDENTITY = (bool, types.NoneType, types.EllipsisType, types.NotImplementedType, enum.Enum, np.finfo, np.iinfo)
_NUMPY_CLASSES = (np.ndarray, np.recarray, np.datetime64, np.timedelta64, np.void, np.record)
_DATA = (int, float, complex, str, bytes, range, slice, list, tuple, dict, set, frozenset, np.generic, np.dtype)


class Admission:
    def __init__(self, state: State, arrays: Arrays) -> None:
        self.state, self.arrays = state, arrays
        self._admitted: dict[Path, Value] = {}
        self._origins: dict[int, list[Known]] = {}
        self.classes, self.heap = Classes(), Heap()
        self._roots: dict[int, Constant] = {}
        self._unshadowed: set[Source] = set()  # the built-ins that are guarded to be no globals
        self._open: set[int] = set()

    def start(self) -> None:
        """The lists that take what is appended to the caller's must exist before any loop."""
        for site in self.state.choices.conservative:
            if isinstance(site, tuple) and site[1:] == (APPENDED,):
                self.heap.tails[site[0]] = promotion.made([], (*site, "<tail>"))

    def root(self, value: object, label: str) -> Constant:
        """The path to an object whose identity is guarded."""
        return self._roots.setdefault(id(value), Constant(value, label))

    def admit(self, value: object, source: Path, *, literal: bool = False) -> Value:
        """A `literal` number is part of the program's text, such as a default, and so becomes a constant."""
        if source in self._admitted:
            return self._admitted[source]
        is_constant = literal and type(value) in (int, float)
        return self.adopt(self._same(value, source) if is_constant else self._admit(value, source), value, source)

    def adopt(self, stand_in: object, value: object, source: Path) -> Value:
        if source not in self._admitted:
            self._admitted[source] = stand_in
            # A wrapper shares the stand-in of what it wraps, and goes first as the one that the program holds.
            self._origins.setdefault(id(stand_in), []).insert(0, Known(value, source))
        return self._admitted[source]

    def knows(self, source: Path) -> bool:
        return source in self._admitted

    def origins(self, stand_in: object) -> list[Known]:
        return self._origins.get(id(stand_in), [])

    def stand_ins(self) -> list[Value]:
        return list({id(stand_in): stand_in for stand_in in self._admitted.values()}.values())

    def lookup(self, namespace: dict[str, object], name: str) -> Value:
        """A global or a built-in."""
        root = self.root(namespace, "the globals")
        if self.heap.is_stored(place := Place(namespace, root, name, "item")):
            if (value := self.heap.load(place)) is not ABSENT:
                return value
            raise Unsupported(f"the global `{name}` is read where it may not exist")
        if name in namespace:
            return self.admit(namespace[name], root.item(name))
        if not hasattr(builtins, name):
            raise NameError(name)
        if root.item(name) not in self._unshadowed:
            tracer().guard("lacks", root, name)
            self._unshadowed.add(root.item(name))
        return self.lookup(vars(builtins), name)

    def module(self, name: str, *members: str) -> Value:
        """Import a module now, as the function would, along with those of these members that are modules."""
        try:
            builtins.__import__(name, fromlist=members)
        except ImportError as error:
            raise Unsupported(f"`{name}` cannot be imported") from error
        return self.admit(sys.modules[name], self.root(sys.modules, "the modules").item(name))

    def construct(self, kind: type, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
        made = draws.construct(kind, args, kwargs)
        return construction.construct(kind, args, kwargs) if made is None else made

    def call(self, function: object) -> Value:
        return library.call(function)

    def characters(self, value: object) -> Value:
        return text.fixed(value)

    def in_buffers(self, items: Iterable[Value], site: Hashable) -> Value:
        return promotion.make(list, site, items)

    def number(self, value: Any, term: Term, name: str) -> Value:
        """A Python or NumPy number, which stays symbolic."""
        kind, entry = type(value), Known(value, term)
        tracer().guard("type", term, kind)
        is_data = self.state.choices.floats_are_data and isinstance(value, float | np.floating)
        if _is_numpy_number(value):
            scalar = self.arrays.scalar(value.dtype, term, name)
            return scalar if is_data else replace(scalar, base=term, entry_value=value)
        if is_data and kind is float:
            return PyFloat(self.arrays.scalar(dtypes.FLOAT64, term, name))
        if kind is int:
            return scalars.entry_scalar(entry, name)
        if kind not in (float, complex):
            raise Unsupported(f"`{name}` holds a `{kind.__name__}` among numbers; make the list an array first")
        return (PyFloat if kind is float else PyComplex)(self.arrays.scalar(np.dtype(kind), term, name), entry)

    def _same(self, value: object, source: Path) -> Value:
        tracer().guard("is", source, value)
        return value

    def _admit(self, value: Any, source: Path) -> Value:
        kind = type(value)
        if kind in _NUMPY_CLASSES and (overlay := overlays.kind_of_dtype(value.dtype)) and value.dtype.isnative:
            return times.admit(value, source) if overlay is times.Times else records.admit(value, source)
        if kind in (np.ndarray, np.memmap):
            return self._array(value, source)
        if kind in (int, float, complex) or _is_numpy_number(value):
            return self.number(value, source, variable_name(source))
        if isinstance(value, _BY_IDENTITY) or (isinstance(value, type) and library.is_builtin_type(value)):
            return self._same(value, source)
        for package in (draws, polynomials, scipy_objects, neighbours, numba_code):
            if (stand_in := package.stand_in(value, source)) is not None:
                return stand_in
        if progress.is_tqdm(value):
            return progress.Maker(as_function(self._same(value, source)))
        if output.is_stream(value):
            return output.Stream(value, source)
        if isinstance(value, type | types.ModuleType):
            return Foreign(self._same(value, source), self.root(value, source.label), constants=value in (np, math))
        if kind is np.vectorize:
            tracer().guard("type", source, kind)
            return mapping.vectorized(functools.partial(self._part, value, source))
        if library.provides(value) and not isinstance(value, Wrapper | Intrinsic):  # those take on a `__module__`
            # `np.add.reduce` is made anew each time.
            tracer().guard("equals" if isinstance(value, types.BuiltinMethodType) else "is", source, value)
            return library.wrap(value)
        if is_dispatcher(value):
            return Dispatcher(value.dispatch, source.attribute("dispatch", source.label))
        if kind is types.FunctionType:
            function = Function(value, source)
            return contexts.unwrapped(value, function._outside) if contexts.is_wrapper(value) else function
        if kind is precomputed.MEMOISED:
            return precomputed.memoised(value, source)
        if not isinstance(source, Constant):
            tracer().guard("type", source, kind)
        if (container := borrowing.stand_in(value, source)) is not None:
            return container
        stand_in = self._data(value, source) if isinstance(value, _DATA) else self._object(value, source)
        borrowing.allow_promotion(stand_in, value)
        return stand_in

    def _data(self, value: Any, source: Path) -> Value:
        kind, choices = type(value), self.state.choices
        if kind is list:
            self.heap.note_use(value, source)
            if (id(value), APPENDED) in choices.conservative and (id(value), REARRANGED) not in choices.conservative:
                return AppendedList(value, source)
            if (id(value), REARRANGED) in choices.conservative:
                return self._container(value, source)
        if id(value) not in choices.conservative and kind in (list, tuple) and array_lists.is_list_of_arrays(value):
            return array_lists.ArrayList(value, source, variable_name(source), id(value))
        is_text = kind in (str, bytes) and id(value) in choices.texts
        if (is_text or series.is_list_of_numbers(value)) and id(value) not in choices.conservative:
            return series.Series(Known(value, source), variable_name(source), id(value))
        if kind in (str, bytes):
            self.state.strings.add(id(value))
        if kind is range:  # equal ranges may have other bounds
            tracer().guard("equals", Apply(repr, (source,)), repr(value))
            return value
        if kind in (str, bytes) or isinstance(value, np.dtype):
            tracer().guard("equals", source, value)
            return value
        if kind is slice:
            return slice(*(self._part(value, source, name) for name in ("start", "stop", "step")))
        if kind in (set, frozenset) and all(map(is_key, value)):
            guard_keys(value, source)
            return borrow_set(value, source)
        if kind in (tuple, list, dict, OrderedDict, defaultdict, Counter) or is_named_tuple(kind):
            self.state.note(has_tuple_methods=is_named_tuple(kind) and bool(additions(kind)))
            return self._container(value, source)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return Foreign(value, source)
        return _refused(value, source)

    def _object(self, value: object, source: Path) -> Value:
        if isinstance(value, Wrapper):
            return self._part(value, source, "__wrapped__")
        if isinstance(value, Intrinsic):
            return value.stand_in(functools.partial(self._part, value, source))
        if type(value) is types.MethodType:
            return functools.partial(
                as_function(self._part(value, source, "__func__")), self._part(value, source, "__self__")
            )
        if type(value) is functools.singledispatchmethod:
            path = source.attribute("dispatcher").attribute("dispatch", source.label)
            return Dispatcher(value.dispatcher.dispatch, path, position=1)
        if type(value) is functools.partial:
            function, args, keywords = (self._part(value, source, name) for name in ("func", "args", "keywords"))
            if not (isinstance(args, tuple) and isinstance(keywords, dict)):
                return _refused(value, source)
            return functools.partial(library.call, function, *args, **keywords)
        return Foreign(value, source)

    def _part(self, value: object, source: Path, name: str) -> Value:
        return self.admit(getattr(value, name), source.attribute(name, source.label))

    def _array(self, value: np.ndarray, source: Path) -> Array | Refused:
        tracer().guard("array", source, (type(value), value.dtype, value.ndim))
        if value.dtype.kind not in "biufc" or not dtypes.supported(value.dtype.newbyteorder("=")):
            return Refused(value, source, f"`{source.label}` has the dtype {value.dtype}, which is not supported")
        return self.arrays.array(value, source)

    def _container(self, value: Any, source: Path) -> Value:
        conservative = self.state.choices.conservative
        if isinstance(value, dict) and (id(value), ASSIGNED) in conservative:
            return BorrowedDict(value, source)
        if len(value) > MAX_ITEMS or id(value) in self._open:
            if isinstance(value, dict):
                return BorrowedDict(value, source)
            if type(value) is list and len(value) > MAX_ITEMS:
                self.state.choices.backtrack([(id(value), APPENDED)])
            tracer().guard("is", Apply(lambda items: len(items) > MAX_ITEMS, (source,)), len(value) > MAX_ITEMS)
            return Refused(value, source, f"`{source.label}` holds itself or more than {MAX_ITEMS} items")
        # The items are admitted at once, which puts the inputs in the order of the arguments.
        self._open.add(id(value))
        try:
            if isinstance(value, dict):
                for key in (items := BorrowedDict(value, source)):
                    if key in value:
                        self.admit(value[key], source.item(key))
                return items
            tracer().guard("length", source, len(value))
            parts = [self.admit(item, source.item(k)) for k, item in enumerate(value)]
        finally:
            self._open.remove(id(value))
        return BorrowedList(value, source) if isinstance(value, list) else tuple.__new__(type(value), parts)


def _is_numpy_number(value: object) -> bool:
    return isinstance(value, np.generic) and dtypes.supported(value.dtype)


def _refused(value: object, source: Path) -> Refused:
    return Refused(value, source, f"`{source.label}` is a `{type(value).__name__}`, which is not supported")
