"""A list of the caller's that the program appends to, such as `self.history`.

It is the *head*, which the caller passed, and a *tail*, a list of the program's own that Python adds to it afterwards.
Only the items of the head that the program reads are looked at. So a call costs the same however long the list has
become, and one variant serves every length. Any other use starts capture again with the list taken item by item.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyjit.capture.containers import lists
from polyjit.capture.flow import conditions
from polyjit.capture.flow.heap import heap
from polyjit.capture.values import series
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.borrowed import REARRANGED
from polyjit.capture.values.protocol import Borrowed, Value, as_function
from polyjit.capture.values.series import AnyLength, Series
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ir.sizes import Size, size
from polyjit.ops.core import forks, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import Known, int_size, python_int
from polyjit.ops.core.tracer import facts


class AppendedList(AnyLength, Borrowed):
    _source: Source | Constant

    def __init__(self, real: list[object], source: Source | Constant) -> None:
        self._real, self._source, self._type, self._site = real, source, type(real), (id(real), REARRANGED)
        tail = heap().tails[id(real)]
        assert isinstance(tail, list | lists.List)
        self._tail: list[Value] | lists.List = tail
        self._given: Series | None = None
        self._count = facts().define("n", len(real), Apply(len, (source,)), lower=0)
        heap().lists.setdefault(id(real), source)

    @property
    def _appended(self) -> Size:
        return self._tail._length if isinstance(self._tail, AnyLength) else size(len(self._tail))

    @property
    def _length(self) -> Size:
        return self._count + self._appended

    def __getattr__(self, name: str) -> Value:
        if name not in ("append", "extend"):
            return super().__getattr__(name)
        heap().note_change(self._real, self._source)
        return getattr(self._tail, name)

    def __iadd__(self, items: Value) -> Value:
        if isinstance(items, Array):
            return NotImplemented  # Python asks NumPy first, which adds the elements
        as_function(self.extend)(items)
        return self

    def __bool__(self) -> bool:
        return _holds(self._appended - 1) or facts().at_least(self._count, 1)

    def __getitem__(self, key: Any) -> Value:
        if isinstance(key, slice):
            return self._slice(key)
        if scalars.kind_of(key) is not int or not facts().known(int_size(key)):
            self._give_up()
        if key >= 0:
            is_given = facts().at_least(self._count - 1, int_size(key))
            return self._from_head(int(key)) if is_given else self._tail[key - python_int(self._count)]
        back = -int(key)
        if _holds(self._appended - back):
            return self._tail[-back]
        back -= next((count for count in range(back - 1, 0, -1) if _holds(self._appended - count)), 0)
        if not facts().at_least(self._count, back):
            raise IndexError("list index out of range")
        return self._from_head(-back)

    def _from_head(self, index: int) -> Value:
        return admission().admit(self._real[index], self._source.item(index))

    def _head(self) -> Series | None:
        """None if it is empty."""
        if not facts().at_least(self._count, 1):
            return None
        if not series.is_list_of_numbers(self._real):
            self._give_up()
        self._given = self._given or Series(Known(self._real, self._source), "items", self._site)
        return self._given

    def _slice(self, key: slice) -> Value:
        """The last few items, as in `history[-10:]`, cost nothing for the others."""
        if (head := self._head()) is None:
            return self._tail[key]
        is_end = key.stop is None and key.step is None and key.start is not None and (key.start < 0) is True
        numbers, are_python = self._joined(head[key], self._tail[key]) if is_end else self._numbers()
        if are_python is None:
            self._give_up()
        return lists.from_vector(numbers[key], (self._site, "<slice>"), python=are_python)

    def _joined(self, head: Value, tail: Value) -> tuple[Array, bool | None]:
        """The numbers of both, which must have one dtype."""
        parts = [head._numbers()] if isinstance(head, AnyLength) else []
        if isinstance(tail, AnyLength):
            parts.append(tail._numbers())
        elif isinstance(tail, list):
            parts += [(as_array([item]), scalars.kind_of(item) is not None) for item in tail]
        if len({(numbers.dtype, numbers.ndim) for numbers, _ in parts}) != 1 or parts[0][0].ndim > 1:
            self._give_up()
        are_python, *others = {are_python for _, are_python in parts}
        return xp.concatenate([numbers for numbers, _ in parts]), None if others else are_python

    def _numbers(self) -> tuple[Array, bool | None]:
        return self._joined(self._head(), self._tail)

    def _as_array(self, dtype: DType | None) -> Array:
        if self._head() is None:
            return as_array(self._tail, dtype)
        numbers, _ = self._numbers()
        return as_array(numbers, dtype) if dtype is None or np.can_cast(numbers.dtype, dtype) else self._give_up()

    def _walk(self) -> Callable[[Size], Value] | None:
        numbers, are_python = self._numbers()
        if are_python is None:
            self._give_up()
        length = self._length

        def item(position: Size) -> Value:
            if not facts().same(self._length, length):
                self._give_up()  # Python's loop would go on to the items that its own body appends
            number = numbers[python_int(position)]
            return scalars.from_array(number) if are_python else number

        return item


def _holds(nonnegative: Size) -> bool:
    return forks.decide(conditions.nonnegative(nonnegative))
