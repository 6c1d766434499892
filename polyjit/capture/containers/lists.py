"""`list`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Self

import numpy as np

from polyjit.capture.containers import in_python, sorts
from polyjit.capture.containers.base import on_each_path
from polyjit.capture.containers.columns import Positions, Reader
from polyjit.capture.containers.sequence import SHRINKS, Sequence, array_columns, slice_of
from polyjit.capture.flow import cells
from polyjit.capture.state import current
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Results, Value
from polyjit.capture.values.series import AnyLength
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import AXES, ONE, ZERO, size
from polyjit.ops.core import control, layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_size
from polyjit.ops.core.number_types import ScalarType
from polyjit.ops.core.operands import Flag, Integer


class List(Sequence):
    _type = list

    _first: tuple[Value, ...] = ()  # the items that it was made with, if some are arrays. They return as themselves.

    @classmethod
    def _of(cls, items: Value, site: Hashable) -> Self:
        result = super()._of(items, site)
        if type(items) is list and (arrays := cells.arrays_in(items)) and result._handle is None:
            result._first = tuple(items) if all(array.ndim for array in arrays) else ()
        return result

    @staticmethod
    def _fill(real: list[object], readers: tuple[Reader | None, ...], positions: Positions) -> None:
        real[:] = readers[0](positions) if readers[0] else []

    def _returned_items(self) -> list[Value]:
        if not self._first or self._schema.has(SHRINKS):
            return []
        return [] if any(part.type.is_owned for part in array_columns(self._column("items"))) else list(self._first)

    def _result(self, results: Results) -> Term:
        if not (first := self._returned_items()):
            return super()._result(results)
        for column in array_columns(self._column("items")):
            column.returned = {array.storage for array in cells.arrays_in(first)}
        return Apply(_starting_with, (super()._result(results), *map(results.term, first)))

    def __getitem__(self, key: object) -> Value:
        if not isinstance(key, slice):
            return super().__getitem__(key)
        part = List._new(current().here("slice"))
        part._append_part(self, *slice_of(key, self._length))
        is_tail = key.stop is None and key.step is None and (key.start is None or (key.start < 0) is True)
        part._starts_filled = is_tail and self._starts_filled and not self._schema.has(SHRINKS)
        return part

    def __setitem__(self, key: object, value: Value) -> None:
        if not isinstance(key, slice):
            return super().__setitem__(key, value)
        new = List._of(value, current().here("assigned"))
        position, count = slice_of(key, self._length)
        if position.slope(AXES[0]) != 1:
            layout.require_equal(new._length, count, "a sequence of another size is assigned to an extended slice")
        else:
            first, more = position - AXES[0], new._length - count
            self._append_part(new, size(AXES[0]), layout.larger(more, ZERO))  # makes room, and widens the type
            span = self._rearranging()
            span.shift(first + count, span.length - layout.larger(more, ZERO), layout.larger(more, ZERO), upwards=True)
            self._delete(first + new._length, layout.larger(-more, ZERO))
        if new._length != 0:
            span = self._rearranging()
            with control.loop(new._length) as k:
                at = position.substitute({AXES[0]: k})
                on_each_path(new._at(k), lambda item: span.write(at, self._encoded("items", item)))
        return None

    def __delitem__(self, key: object) -> None:
        if not isinstance(key, slice):
            return super().__delitem__(key)
        position, count = slice_of(key, self._length)
        return self._delete(position - AXES[0], count) if position.slope(AXES[0]) == 1 else self._give_up()

    def _around(self, star: int, count: int) -> list[Value]:
        """For `first, *rest = items`, with `count` targets."""
        layout.require_at_least(self._length, count - 1, ValueError, "not enough values to unpack")
        rest = self[star : star + 1 - count or None]
        return [*map(self.__getitem__, range(star)), rest, *map(self.__getitem__, range(star + 1 - count, 0))]

    def pop(self, index: Integer = -1, /) -> Value:
        if type(index) is int and index in (0, -1):
            return self._pop_last() if index else self._pop_first()
        item = self._at(position := self._position(index))
        self._delete(position, ONE)
        return item

    def insert(self, index: Value, value: Value, /) -> None:
        self._insert(index, value)

    def copy(self) -> List:
        return List._of(self, current().here("copy"))

    def sort(self, *, key: Value = None, reverse: Flag = False) -> None:
        keys = self
        if key is not None:
            interpreted(in_python.append_keys)(keys := List._new(current().here("keys")), self, key)
        if column := keys._pool.part("items"):
            items = self._rearranging()
            sorts.sort(keys._rows, column, None if keys is self else items, reverse=bool(reverse))

    def __add__(self, other: Value) -> Value:
        return joined(self, other) if is_list(other) else NotImplemented

    def __radd__(self, other: Value) -> Value:
        return joined(other, self) if is_list(other) else NotImplemented

    def __mul__(self, times: Value) -> Value:
        return NotImplemented if isinstance(times, Array) and times.ndim else repeated(self, times)

    __rmul__ = __mul__

    def __imul__(self, times: Value) -> Self:
        self._schema.require(SHRINKS)
        self._repeat(as_size(times))
        return self


def is_list(value: Value) -> bool:
    return isinstance(value, list) or (isinstance(value, AnyLength) and value._type is list)


def joined(first: Value, second: Value) -> List:
    result = List._of(first, current().here())
    result.extend(second)
    return result


def repeated(items: Value, times: Value) -> List:
    result = List._of(items, current().here())
    result._first = ()
    result._repeat(as_size(times))
    return result


def from_vector(vector: Array, site: Hashable, *, python: bool) -> List:
    """`vector.tolist()` if the items are to be Python's numbers, and otherwise `list(vector)`."""
    items = List._new(site)
    items._append_vector(
        vector, ScalarType(np.dtype(type(vector.dtype.type().item())) if python else vector.dtype, python)
    )
    return items


def _starting_with(items: list[Value], *first: Value) -> list[Value]:
    items[: len(first)] = first
    return items
