"""What lists and deques share."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial, partialmethod
from typing import Any, NoReturn, Self

import numpy as np

from polyjit.capture.containers import distinct, in_python, joins, ordering
from polyjit.capture.containers.array_columns import Arrays
from polyjit.capture.containers.base import Collection, Container, on_each_path
from polyjit.capture.containers.columns import Column, Numbers, Row
from polyjit.capture.containers.pools import Span
from polyjit.capture.containers.schemas import Schema
from polyjit.capture.flow import branches, conditions
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.rolling import Course
from polyjit.capture.state import current
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import Series
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import AXES, ONE, ZERO, Size, Symbol, size
from polyjit.ops.core import control, layout, mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.conversion import as_size, is_symbolic
from polyjit.ops.core.number_types import ScalarType
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import Scope, facts, tracer
from polyjit.ops.numpy import indexing

SHRINKS = "<shrinks>"
MAX_APPENDS = 8  # more constants than this are copied from a table


class Sequence(Container):
    _TABLES = {"items": ("items",)}  # noqa: RUF012

    _starts_filled = False

    @classmethod
    def _of(cls, items: Value, site: Hashable) -> Self:
        sequence = cls._new(site)
        sequence.extend(items)
        sequence._starts_filled = facts().evident(sequence._rows.resizing() - 1)
        return sequence

    @property
    def _rows(self) -> Span:
        return self._span("items")

    @property
    def _length(self) -> Size:
        return self._rows.length

    def _truth(self) -> Truth:
        return (self._starts_filled and not self._schema.has(SHRINKS)) or super()._truth()

    def _rearranging(self) -> Span:
        """Its rows, for any change but an `append`."""
        self._schema.require(SHRINKS)
        return self._changing("items")

    def _encoded(self, part: str, value: Value) -> Row:
        row = super()._encoded(part, value)
        distinct.admit(self._pool, value)
        return row

    def _at(self, position: Size) -> Value:
        column = self._pool.part("items")
        return column.decode(self._rows.read(position)) if column else _no_item()

    def _position(self, index: Value) -> Size:
        length = self._length
        return indexing.wrap_scalar(facts().normal(as_size(index)), length, 0) if length != 0 else _no_item()

    def __getitem__(self, index: Value) -> Value:
        return self._at(self._position(index))

    def __setitem__(self, index: Value, value: Value) -> None:
        position, row = self._position(index), self._encoded("items", value)
        self._note_replacement()
        self._changing("items").write(position, row)

    def _note_replacement(self) -> None:
        if not self._column("items").is_flat:
            self._schema.require(SHRINKS)

    def __delitem__(self, index: Value) -> None:
        self._delete(self._position(index), ONE)

    def _delete(self, first: Size, count: Size) -> None:
        span = self._rearranging()
        span.shift(first + count, span.resizing(), count, upwards=False)
        span.grow(-count)

    def _live_course(self, iteration: Callable[[Value], Truth]) -> Course:
        """As in Python, the loop has a position, and ends when that reaches the length."""
        position, frame = Counter("position", ZERO), current().frames[-1]

        def step(_: Size) -> Truth:
            at = position.get()
            position.add(ONE)
            return branches.both(frame, iteration(self._at(at)), lambda: conditions.nonnegative(self._length - at - 2))

        return Course(step, entered=self._truth())

    def _push(self, value: Value) -> None:
        row, span = self._encoded("items", value), self._changing("items")
        length = span.resizing()
        span.reserve(length + 1)
        span.write(length, row)
        span.grow(ONE)

    def append(self, value: Value, /) -> None:
        self._push(value)

    def extend(self, items: Value, /) -> None:
        if isinstance(items, Sequence):
            self._append_part(items, size(AXES[0]), items._length)
        elif (vector := _as_vector(items)) is not None:
            self._append_vector(*vector)
        elif type(items) is list or type(items) is tuple:
            for item in items:
                self._push(item)
        else:
            interpreted(in_python.extend)(self, items)

    def __iadd__(self, items: Value) -> Value:
        if isinstance(items, Array):
            return NotImplemented  # Python asks NumPy first, which adds the elements
        self.extend(items)
        return self

    def _append_each(self, count: Size, item: Callable[[Size], Value], source: Schema | None = None) -> None:
        """Append `item(k)`, which may be deferred, for each `k` below a count that is not negative.

        `source` is the schema of the list that they come from, each of them once.
        """
        if count == 0:
            return
        with tracer().inside(Scope()):  # only to learn the type
            on_each_path(item(size(Symbol("k", 0, count - 1))), lambda value: self._schema.admit(items=value))
        column, span = self._column("items"), self._changing("items")
        length = span.resizing()
        span.reserve(length + count)
        is_copy = length == 0 and source is not None and not isinstance(column, Numbers)
        if is_copy and source and self._schema.has(distinct.DISTINCT):
            source.require(distinct.DISTINCT)

        def write(position: Size, value: Value) -> None:
            span.write(position, column.encode(value))
            if not is_copy:
                distinct.admit(self._pool, value)

        with control.loop(count) as k:
            on_each_path(item(k), partial(write, length + k))
        span.grow(count)

    def _append_part(self, other: Sequence, position: Size, count: Size) -> None:
        """Append the items of another at a position that is a function of the first axis."""
        self._append_each(count, lambda k: other._at(position.substitute({AXES[0]: k})), other._schema)

    def _append_vector(self, vector: Array, kind: ScalarType) -> None:
        numbers = primitives.cast(vector, kind.dtype)
        self._append_each(
            vector.sizes[0], lambda k: mixed.from_leaves(kind, [primitives.as_scalar(control.row(numbers, k))])
        )

    def _repeat(self, times: Size) -> None:
        """`*=`. It copies rows, so an item that is a container stays one container."""
        if (column := self._pool.part("items")) is None:
            return
        span, times = self._changing("items"), layout.larger(times, ZERO)
        length = span.resizing()
        span.reserve(length * times)
        if not isinstance(column, Numbers) and self._schema.has(distinct.DISTINCT):
            with control.loop(length) as k:
                distinct.admit(self._pool, self._at(k))
        if length == 1:
            row = span.read(ZERO)
            for buffer, element in zip(span.memory, row, strict=True):
                primitives.assign(span.whole(buffer, times), element)
        else:
            with control.loop(times, ONE) as turn, control.loop(length) as k:
                span.write(turn * length + k, span.read(k))
        span.set_length(length * times)
        self._starts_filled &= facts().evident(times - 1)
        for part in array_columns(column):
            part.note_repeats()

    def _insert(self, index: Value, value: Value) -> None:
        row, span = self._encoded("items", value), self._rearranging()
        length = span.resizing()
        position = slice_of(slice(index), length)[1]
        span.reserve(length + 1)
        span.shift(position, length, ONE, upwards=True)
        span.write(position, row)
        span.grow(ONE)

    def _require_items(self, message: str) -> Span:
        """It fails before any change, so that a handler can catch that."""
        self._schema.require(SHRINKS)
        self._rows.resizing()
        layout.require_at_least(self._length, 1, IndexError, message)
        return self._rearranging()

    def _pop_last(self) -> Value:
        span = self._require_items(f"pop from an empty {self._type.__name__}")
        item = self._at(span.length - 1)
        span.grow(-ONE)
        return item

    def _pop_first(self) -> Value:
        span = self._require_items(f"pop from an empty {self._type.__name__}")
        item = self._at(ZERO)
        span.drop_first()
        return item

    def _find(self, value: Value) -> Size:
        column = self._pool.part("items")
        return ordering.find(self._rows, column, value) if column else size(-1)

    def _contains(self, value: Value) -> Truth:
        return conditions.nonnegative(self._find(value))

    def _require(self, value: Value) -> Size:
        layout.require_at_least(
            position := self._find(value), 0, ValueError, f"a value is not in the {self._type.__name__}"
        )
        return position

    def index(self, value: Value, /) -> Value:
        return python_int(self._require(value))

    def remove(self, value: Value, /) -> None:
        self._delete(self._require(value), ONE)

    def count(self, value: Value, /) -> Value:
        total = Counter("count", ZERO)
        if self._length != 0:
            with control.loop(self._length) as k, control.when(ordering.as_array(ordering.equal(self._at(k), value))):
                total.add(ONE)
        return python_int(total.get())

    def clear(self) -> None:
        self._rearranging().set_length(ZERO)

    def reverse(self) -> None:
        span = self._rearranging()
        last = span.length - 1
        with control.loop(span.length // 2) as k:
            low, high = span.read(k), span.read(last - k)
            span.write(k, high)
            span.write(last - k, low)

    def _compare(self, compare: ordering.Comparison, other: Value) -> Value:
        is_equality = compare is operator.eq
        if getattr(other, "_type", type(other)) is not self._type:
            return False if is_equality and not isinstance(other, Array) else NotImplemented
        other = other if isinstance(other, Sequence) else type(self)._of(other, current().here("operand"))
        return mixed.as_truth(ordering.equal(self, other)) if is_equality else ordering.ordered(self, other, compare)

    def __eq__(self, other: object) -> Any:
        return self._compare(operator.eq, other)

    __lt__, __le__ = partialmethod(_compare, operator.lt), partialmethod(_compare, operator.le)
    __gt__, __ge__ = partialmethod(_compare, operator.gt), partialmethod(_compare, operator.ge)

    def __ne__(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Array) else conditions.negated(self == other)

    __hash__ = Collection._give_up

    def _as_array(self, dtype: DType | None) -> Array:
        return joins.as_array_of(self, dtype)

    def _as_indices(self) -> Array:
        return joins.stacked(self, None) if joins.holds_integers(self) else self._as_array(None)

    def _numbers(self) -> tuple[Array, bool | None]:
        column = self._pool.part("items")
        if not isinstance(column, Numbers) or len({option.dtype for option in column.type.options}) > 1:
            self._give_up()
        are_python, *others = {option.python for option in column.type.options}
        return joins.stacked(self, None), None if others else are_python


def _as_vector(items: Value) -> tuple[Array, ScalarType] | None:
    if isinstance(items, Array) and items.ndim == 1:
        return items, ScalarType(items.dtype, python=False)
    if isinstance(items, Series) and items._type is list:
        numbers, are_python = items._numbers()
        return None if are_python is None else (numbers, ScalarType(numbers.dtype, are_python))
    if not (type(items) is list or type(items) is tuple) or len(items) <= MAX_APPENDS or is_symbolic(items):
        return None
    if len(set(map(type, items))) == 1 and type(items[0]) in (bool, int, float):
        numbers = primitives.constant(items, np.dtype(type(items[0])))
        return numbers, ScalarType(numbers.dtype, python=True)
    return None


def slice_of(key: slice, length: Size) -> tuple[Size, Size]:
    """The position of each item, as a function of the first axis, and how many there are."""
    part = primitives.positions((length,), size(AXES[0]))[key]
    return part.index[0], part.sizes[0]


def array_columns(column: Column) -> list[Arrays]:
    return (
        [column] if isinstance(column, Arrays) else [found for part in column.parts() for found in array_columns(part)]
    )


def _no_item() -> NoReturn:
    raise IndexError("index out of range")
