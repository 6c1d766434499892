"""A long list or tuple of the caller's arrays, all of one dtype and rank, while its length stays symbolic.

The arrays are read where they are. Compiled code gets the address of the first, and a table that each call fills with
the distance of every other from it and with their shapes. So `parts[k]` is a view like any other, `for p in parts` is
a loop, and one variant serves any number of arrays. Any use that this cannot serve, such as a write, starts capture
again with each array as an argument of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from polyjit.capture.state import current
from polyjit.capture.values import headers, maps
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.headers import Table
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.series import AnyLength
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import ONE, Size, Symbol
from polyjit.ops.core import control, layout, primitives, scalars
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_size
from polyjit.ops.core.pieces import HasPieces, Pieces, Spans
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import Known
from polyjit.ops.core.tracer import Storage, facts, tracer

MAX_SEPARATE = 32  # up to this many arrays are more likely layers or heads, which unroll to better code

# These begin with `np.asarray` of their first argument. Others may give a list another meaning, as `np.block` does.
STACKING = (np.array, np.asarray, np.sum, np.mean, np.std, np.var, np.max, np.min, np.prod, np.median, np.average)

Items = Sequence[NDArray[np.generic]]


def is_list_of_arrays(value: Sequence[object]) -> bool:
    if type(value) not in (list, tuple) or len(value) <= MAX_SEPARATE or type(first := value[0]) is not np.ndarray:
        return False
    is_plain = first.ndim > 0 and first.dtype.isnative and dtypes.supported(first.dtype)
    return is_plain and headers.are_readable() and headers.table_of(value, first.dtype, first.ndim) is not None


class ArrayList(Borrowed, AnyLength, HasPieces):
    def __init__(self, items: Items, source: Term, name: str, site: Hashable) -> None:
        self._source, self._type, self._name, self._site = source, type(items), name, site
        self._items = Known(tuple(items), Apply(tuple, (source,)))  # which keeps them alive, whatever other threads do
        dtype, ndim = items[0].dtype, items[0].ndim
        self._table = self._on_entry(headers.table_of, self._items, dtype, ndim)
        self._count = facts().define("n", len(items), Apply(len, (self._items.term,)), lower=1)
        self._memory = self._vector(self._on_entry(_first_elements, self._items), name, ONE).storage
        self._memory.link(Storage(dtype, (), external=True), frozenset([site]))  # so a write backtracks to the site
        self._offsets = self._column(0, "offsets")
        self._extents = [self._extent(axis) for axis in range(ndim)]
        current().speculated.add(site)
        current().last_checks.append(self._check_overlaps)

    def _on_entry(self, function: Callable[..., object], *args: object) -> Known:
        parts = [arg if isinstance(arg, Known) else Known(arg, Constant(arg)) for arg in args]
        entry = Known(function(*(part.value for part in parts)), Apply(function, tuple(part.term for part in parts)))
        tracer().guard("type", entry.term, type(entry.value))
        return entry

    def _vector(self, entry: Known, name: str, length: Size) -> Array:
        return admission().arrays.converted(entry, name, length)

    def _column(self, row: int, name: str) -> Array:
        return self._vector(self._on_entry(operator.getitem, self._table, row), f"{self._name}_{name}", self._count)

    def _extent(self, axis: int) -> Size | Array:
        """A size where all the arrays agree in it, and else a vector of their sizes."""
        common = Apply(_common_extent, (self._table.term, Constant(axis)))
        if (value := facts().evaluate(common)) < 0:
            return self._column(1 + axis, f"n{axis}")
        tracer().guard("is", Apply(operator.ge, (common, Constant(0))), True)
        return facts().define("m", value, common, lower=0, typical=value + 16)

    @property
    def _length(self) -> Size:
        return self._count

    def _item(self, number: Size) -> Array:
        """The array at a position that is known to be in range."""
        shape = tuple(extent if isinstance(extent, Size) else _read(extent, number, "m", 0) for extent in self._extents)
        if not current().loops:  # a loop over them all costs Python more
            current().effort.items[self._source] = 3 * self._count
        tracer().remember((Spans, number), partial(self._spans, shape))
        strides = sizes.contiguous_strides(shape)
        index = sum(map(operator.mul, sizes.identity_map(len(shape)), strides), _read(self._offsets, number, "at"))
        return Array(self._memory, (index,), shape, strides, self._items.term, (Step(operator.getitem, (number,)),))

    def _spans(self, shape: sizes.Shape, length: Size, count: Size) -> Spans | None:
        """Of a piece for each of the first `count` arrays, whose length is a polynomial in that array's `shape`."""
        axes = {extent.symbol: axis for axis, extent in enumerate(shape) if not facts().known(extent)}
        others = sizes.in_order(length.symbols - axes.keys())
        if not facts().known(count) or any(length.compounds()) or not all(map(facts().known, others)):
            return None
        values = (Known(facts().value(symbol), symbol.size) for symbol in others)
        starts = self._on_entry(partial(_starts, length, axes, others), self._table, *values)
        last = Apply(np.ndarray.item, (starts.term, count))
        total = facts().define("n", facts().evaluate(last), last, lower=0)
        vector = self._vector(starts, "starts", self._count + 1)
        return Spans(lambda number: _read(vector, number, "start", 0), total)

    def _walk(self) -> Callable[[Size], Value]:
        return self._item

    def _pieces(self) -> Pieces:
        return Pieces(self._count, self._item, give_up=self._give_up)

    def _stacked(self) -> Array:
        return xp.stack(self)

    def _as_array(self, dtype: DType | None) -> NoReturn:
        self._give_up()

    def _numbers(self) -> NoReturn:
        self._give_up()

    def __getitem__(self, key: Value) -> Value:
        if isinstance(key, slice):
            return self._slice(key)
        number = as_size(key)
        if facts().known(number):
            if not (facts().at_least(number + self._count, 0) and facts().at_least(self._count - 1, number)):
                raise IndexError(f"{self._type.__name__} index out of range")
            return self._item(number if facts().at_least(number, 0) else number + self._count)
        if not (facts().always_at_least(number, 0) and facts().always_at_least(self._count - 1, number)):
            numbers = primitives.positions((self._count,), sizes.AXES[0].size)
            number = layout.bind(numbers[key].read(), "k", 0, self._count - 1)  # which checks it, and wraps it around
        return self._item(number)

    def _slice(self, key: slice) -> ArrayList:
        ends = [scalars.known(end) or self._give_up() for end in (key.start, key.stop, key.step)]
        part = self._on_entry(_slice, Known(self._type(self._items.value), self._source), *ends)
        if not part.value or headers.table_of(part.value, part.value[0].dtype, part.value[0].ndim) is None:
            self._give_up()
        return ArrayList(part.value, part.term, self._name, self._site)

    def __bool__(self) -> bool:
        return True

    def _check_overlaps(self) -> None:
        """The compiled code compares only the first array with those that it writes."""
        if targets := admission().arrays.written():
            overlap = self._on_entry(_overlap, self._items, self._table, *targets)
            if overlap.value:
                self._give_up()
            tracer().guard("is", overlap.term, False)


Sequence.register(ArrayList)


def _read(vector: Array, number: Size, name: str, lower: int | None = None) -> Size:
    return layout.bind(primitives.as_scalar(control.row(vector, number)).read(), name, lower)


def _first_elements(items: Items) -> NDArray[np.generic]:
    return items[0].ravel()


def _common_extent(table: Table, axis: int) -> int:
    """-1 if the arrays differ in it."""
    extents = table[1 + axis]
    return -1 if np.count_nonzero(extents != extents[0]) else int(extents[0])


def _starts(length: Size, axes: dict[Symbol | None, int], others: list[Symbol], table: Table, *values: int) -> Table:
    """The running sum of a length, from zero up to the total."""
    known: dict[Symbol, Any] = {symbol: table[1 + axis] for symbol, axis in axes.items() if symbol} | dict(
        zip(others, values, strict=True)
    )
    starts = np.zeros(table.shape[1] + 1, np.int64)
    np.add.accumulate(length.evaluate(known), out=starts[1:])
    return starts


def _slice(items: Items, start: int | None, stop: int | None, step: int | None) -> Items:
    return items[start:stop:step]


def _overlap(items: Items, table: Table, *targets: NDArray[np.generic]) -> bool:
    starts = items[0].ctypes.data + table[0] * items[0].itemsize
    stops = starts + table[1:].prod(axis=0) * items[0].itemsize
    bounds = map(byte_bounds, targets)
    return any(map(maps.is_mapped, targets)) or any(((starts < high) & (low < stops)).any() for low, high in bounds)
