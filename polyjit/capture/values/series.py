"""The caller's strings and lists of numbers, and what is made of them on entry, while their items stay symbolic.

So a list of tokens that grows from call to call is one variant. Each call converts the items to a vector, which is an
input that nothing writes. These stand-ins only read it: any other use of one starts capture again, with the list in a
growable buffer or taken item by item, or the string by its value.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from polyjit.capture.state import PROMOTED, Restart, current
from polyjit.capture.values import strings
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.borrowed import APPENDED
from polyjit.capture.values.limited import Limited
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.strings import Snippet
from polyjit.ir import dtypes
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ir.sizes import Size, size
from polyjit.ops.core import layout, mixed, primitives, scalars
from polyjit.ops.core.array import MAX_UNROLLED, Array
from polyjit.ops.core.conversion import Convertible, as_array, as_size
from polyjit.ops.core.number_types import MixedType, ScalarType
from polyjit.ops.core.scalars import Known, PyInt, PyScalar, kind_of, python_int
from polyjit.ops.core.tracer import TooLong, facts, tracer

SHORT_LOOP = 8  # a constant number of iterations up to this unrolls, so that they fuse
# The methods of a string that Python applies on entry.
_TO_TEXT = ("casefold", "lower", "lstrip", "removeprefix", "removesuffix", "replace", "rstrip", "strip", "upper")
_TO_NUMBER = ("find", "rfind", "startswith", "endswith")


def is_list_of_numbers(value: object) -> bool:
    return type(value) is list and _dtype_of(_item_types(value)) is not None


def _item_types(items: list[object]) -> set[type]:
    return set(map(type, items))


def _dtype_of(kinds: set[type]) -> DType | None:
    """That of an array of numbers of these classes, if they have one kind.

    Python's and NumPy's may be mixed, as when the tokens that `argmax` chose are appended to a prompt's plain ints.
    """
    if kinds and (kinds <= {int, np.int64} or kinds <= {float, np.float64}):
        return dtypes.INT64 if kinds <= {int, np.int64} else dtypes.FLOAT64
    only = next(iter(kinds)) if len(kinds) == 1 else object
    return np.dtype(only) if only in (np.int32, np.float32) else None


def _dtype_name(kinds: set[type]) -> str:
    return getattr(_dtype_of(kinds), "char", "")


def codes(text: str | bytes) -> np.ndarray:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8).copy()
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32)


def prefer_symbolic(value: object) -> None:
    """Start again with a string of the caller's as data, as for `len(text)` or `for c in text`.

    At first a string is guarded by its value, because most are options such as `mode="same"`.
    """
    state = current()
    if isinstance(value, str | bytes) and id(value) in state.strings and id(value) not in state.choices.texts:
        state.choices.texts.add(id(value))
        raise Restart


class AnyLength(Limited, Convertible):
    """A sequence whose length is symbolic."""

    @property
    def _length(self) -> Size:
        raise NotImplementedError

    def _walk(self) -> Callable[[Size], Value] | None:
        """What gives the item at a position, if a loop over the items had better stay a loop."""
        raise NotImplementedError

    def _numbers(self) -> tuple[Array, bool | None]:
        """The items of a list of numbers, and whether they are Python's. That is None if only some are."""
        raise NotImplementedError


class Series(Borrowed, AnyLength):
    def __init__(self, entry: Known, name: str, site: Hashable, made_at: Hashable = None) -> None:
        """`made_at` is the site that made this list, if it is not the caller's own."""
        self._entry, self._name, self._site, self._made_at = entry, name, site, made_at
        self._source, self._type = entry.term, type(entry.value)
        self._count = facts().define("n", len(entry.value), Apply(len, (entry.term,)), lower=0)
        self._kinds = Apply(_item_types, (entry.term,))  # one term, so that a call looks at the items' classes once
        self._are_numpy: Array | None = None
        self._arrays: dict[DType | None, Array] = {}
        current().speculated.add(site)

    @property
    def _length(self) -> Size:
        return self._count

    def _elements(self, dtype: DType | None = None) -> Array:
        """An input of the graph, which each call converts anew."""
        if dtype not in self._arrays:
            value, term = self._entry.value, self._entry.term
            if isinstance(value, list):
                if (own := _dtype_of(_item_types(value))) is None:
                    self._give_up()
                tracer().guard("equals", Apply(_dtype_name, (self._kinds,)), own.char)
                kind = own if dtype is None else dtype
                convert: Callable[..., np.ndarray] = np.fromiter if kind == own else np.array  # the first is quicker
                try:
                    converted = Known(convert(value, kind), Apply(convert, (term, Constant(kind))))
                except (OverflowError, ValueError):
                    self._give_up()  # item by item, the error comes with the guards that predict it
            else:
                converted = Known(codes(value), Apply(codes, (term,)))
            self._arrays[dtype] = admission().arrays.converted(converted, self._name, self._length)
        return self._arrays[dtype]

    def _as_array(self, dtype: DType | None) -> Array:
        return primitives.copy(self._elements(dtype)) if self._type is list else self._give_up()

    def _walk(self) -> Callable[[Size], Value] | None:
        # A few coefficients are better unrolled, so that their terms fuse. Integers are more often tokens.
        holds_floats = self._type is list and _dtype_of(_item_types(self._entry.value)) == dtypes.FLOAT64
        if holds_floats and not facts().at_least(self._length, SHORT_LOOP + 1):
            return None
        return lambda position: self[python_int(position)]

    def _derived(self, function: Callable[..., object], *args: object) -> Value:
        site = current().here()
        derived = Series(self._on_entry(function, *args), self._name, self._site, site)
        if current().choices.is_promoted(site):
            return admission().in_buffers(derived, site)
        if derived._type is list:
            current().containers[id(derived)] = derived, site
        return derived

    def _give_up(self, *args: Value, **kwargs: Value) -> NoReturn:
        if self._type is list and self._made_at:
            current().choices.backtrack([(self._made_at, PROMOTED)])
        super()._give_up()

    def _grow(self, *args: Value) -> NoReturn:
        if self._type is list and not self._made_at and isinstance(self._source, Source | Constant):
            current().choices.backtrack([(id(self._entry.value), APPENDED)])
        self._give_up()

    __iadd__ = _grow

    def _on_entry(self, function: Callable[..., object], *args: Value) -> Known:
        parts = list(map(self._known, args))
        try:
            value = function(*(part.value for part in parts))
        except (TypeError, ValueError):
            self._give_up()  # item by item, the error comes with the guards that predict it
        entry = Known(value, Apply(function, tuple(part.term for part in parts)))
        tracer().guard("type", entry.term, type(value))  # so that an error in a later call counts as a miss
        return entry

    def _known(self, value: object) -> Known:
        if isinstance(value, Series | Known):
            return value._entry if isinstance(value, Series) else value
        if type(value) is list:
            return self._on_entry(list, self._on_entry(layout.pack, *value))
        is_plain = value is None or kind_of(value) or isinstance(value, Array | np.number | str | bytes)
        return (is_plain and scalars.known(value)) or self._give_up()

    def __getitem__(self, key: object) -> Value:
        if isinstance(key, slice) and self._type is str and (width := _short_width(key)) is not None:
            return strings.window(self._elements()[key], width, self._site)
        if isinstance(key, slice):
            return self._derived(_slice, self, key.start, key.stop, key.step)
        if not facts().known(index := as_size(key)):
            return self._varying_item(index)
        if not (facts().at_least(index + self._length, 0) and facts().at_least(self._length - 1, index)):
            raise IndexError("index out of range")
        value, term = self._entry.value[facts().value(index)], Apply(operator.getitem, (self._entry.term, index))
        if self._type is str:
            return self._varying_item(index)
        return admission().number(value, term, self._name)

    def _as_snippet(self) -> Snippet:
        if self._type is not str or len(self._entry.value) > strings.MAX_WIDTH:
            self._give_up()
        return strings.window(self._elements(), len(self), self._site)

    def _compare(self, test: Callable[[Value, Value], Value], other: object) -> Value:
        if isinstance(other, Snippet):
            return test(other, self)
        return scalars.entry_scalar(self._on_entry(test, self, other)) if self._type is str else self._give_up()

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(operator.ne, other)

    __hash__ = Limited._give_up

    def _varying_item(self, index: Size) -> Value:
        if self._type is not list:
            current().effort.items[self._source] = self._length // 128  # characters are copied in bulk
            return item_of(self._type, self._elements()[PyInt(index)], self._site)
        numbers, are_python = self._numbers()
        number = numbers[PyInt(index)]
        if are_python is not None:
            return scalars.from_array(number) if are_python else number
        if self._are_numpy is None:
            flags = Known(_which_are_numpy(self._entry.value), Apply(_which_are_numpy, (self._entry.term,)))
            self._are_numpy = admission().arrays.converted(flags, f"{self._name}_class", self._length)
        kind = MixedType((ScalarType(number.dtype, python=True), ScalarType(number.dtype, python=False)))
        return mixed.from_leaves(kind, [self._are_numpy[PyInt(index)], number])

    def _numbers(self) -> tuple[Array, bool | None]:
        if self._type is not list:
            self._give_up()
        are_python = _are_python(_item_types(self._entry.value))
        tracer().guard("is", Apply(_are_python, (self._kinds,)), are_python)
        current().effort.items[self._source] = self._length
        return self._elements(), are_python

    def __add__(self, other: object) -> Value:
        return self._derived(operator.add, self, other)

    def __radd__(self, other: object) -> Value:
        return self._derived(operator.add, other, self)

    def __getattr__(self, name: str) -> Value:
        if name in ("append", "extend"):
            return self._grow
        if name in _TO_TEXT and self._type is str:
            return partial(self._derived, getattr(str, name), self)
        if name in ("count", "index") or (name in _TO_NUMBER and self._type is str):
            return lambda *args: scalars.entry_scalar(self._on_entry(getattr(self._type, name), self, *args))
        if name == "copy" and self._type is list:
            return partial(self._derived, list, self)
        return super().__getattr__(name)

    def __contains__(self, item: object) -> bool:
        return bool(scalars.entry_scalar(self._on_entry(operator.contains, self, item)))

    def __len__(self) -> int:
        return facts().specialise(self._length)

    def __bool__(self) -> bool:
        return facts().at_least(self._length, 1)

    def __iter__(self) -> Iterator[Value]:
        if self._type is str:
            self._give_up()
        if len(self) > MAX_UNROLLED:
            raise TooLong(f"this would unroll over {len(self)} items; the limit is {MAX_UNROLLED}")
        return (self[k] for k in range(len(self)))


Sequence.register(Series)


def _short_width(key: slice) -> int | None:
    """The constant width of a slice such as `[i : i + 3]`."""
    if key.start is None or key.stop is None or key.step is not None:
        return None
    width = _added(key.start, key.stop)
    width = facts().normal(as_size(key.stop) - as_size(key.start) if width is None else width)
    if not facts().known(width) or not 0 < facts().value(width) <= strings.MAX_WIDTH:
        return None
    return facts().specialise(width)


def _added(start: Value, stop: Value) -> Size | None:
    """The 3 of `[i : i + 3]` where `i` is a NumPy integer. That is a node and no `Size`, so this reads the graph."""
    if not all(mixed.is_number(end) and kind_of(end) is None for end in (start, stop)):
        return None
    first, total = (as_array(end, dtypes.INT64).read() for end in (start, stop))
    if total.function != "add" or total.args[0] is not first or total.args[1].op not in ("const", "index"):
        return None
    return total.args[1].index[0] if total.args[1].op == "index" else size(int(total.args[1].value))


def _are_python(kinds: set[type]) -> bool | None:
    return True if kinds <= {int, float} else False if kinds.isdisjoint((int, float)) else None


def _which_are_numpy(items: list[object]) -> np.ndarray:
    return np.fromiter(map(isinstance, items, itertools.repeat(np.generic)), bool, len(items))


def _slice(items: Sequence[object], start: int | None, stop: int | None, step: int | None) -> Sequence[object]:
    return items[start:stop:step]


def item_of(kind: type, element: Array, site: Hashable) -> Snippet | int | PyScalar:
    return Snippet([primitives.cast(element, dtypes.INT32)], site) if kind is str else scalars.from_array(element)
