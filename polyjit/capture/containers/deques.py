"""`collections.deque`, as a list whose first row can slide."""

from __future__ import annotations

import collections
from collections.abc import Callable

from polyjit.capture.containers import in_python
from polyjit.capture.containers.columns import Positions, Reader
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.pools import Pool
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.rolling import Course
from polyjit.capture.state import current
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Results, Value
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import ONE, ZERO, Size
from polyjit.ops.core import control, layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_size
from polyjit.ops.core.scalars import PyInt, python_int


class Deque(Sequence):
    _type = collections.deque

    @property
    def maxlen(self) -> int | PyInt | None:
        return None

    @staticmethod
    def _fill(real: collections.deque[object], readers: tuple[Reader | None, ...], positions: Positions) -> None:
        real.clear()
        real.extend(readers[0](positions) if readers[0] else [])

    def _live_course(self, iteration: Callable[[Value], Truth]) -> Course:
        self._refuse("a deque may change while a loop walks it; walk a `list` of it")

    def appendleft(self, value: Value, /) -> None:
        row, span = self._encoded("items", value), self._rearranging()
        span.open_first()
        span.write(ZERO, row)

    def extendleft(self, items: Value, /) -> None:
        interpreted(in_python.extend_left)(self, List._of(items, current().here("copy")) if items is self else items)

    def pop(self) -> Value:
        return self._pop_last()

    def popleft(self) -> Value:
        return self._pop_first()

    def rotate(self, steps: Value = 1, /) -> None:
        interpreted(in_python.rotate)(self, python_int(as_size(steps)))

    def insert(self, index: Value, value: Value, /) -> None:
        self._insert(index, value)

    def copy(self) -> Deque:
        return new_deque(self, self.maxlen)


class BoundedDeque(Deque):
    """One with a `maxlen`. An item that does not fit pushes one out at the other end."""

    _COUNTERS = ("limit",)

    @property
    def maxlen(self) -> int | PyInt:
        return python_int(self._pool.counter("limit", self._handle).get())

    def _is_over(self) -> Array:
        return control.is_positive(self._length - as_size(self.maxlen))

    def append(self, value: Value, /) -> None:
        self._push(value)
        with control.when(self._is_over()):
            self._rearranging().drop_first()

    def appendleft(self, value: Value, /) -> None:
        super().appendleft(value)
        with control.when(self._is_over()):
            self._rearranging().grow(-ONE)

    def extend(self, items: Value, /) -> None:
        interpreted(in_python.extend)(self, List._of(items, current().here("copy")) if items is self else items)

    def insert(self, index: Value, value: Value, /) -> None:
        layout.require_at_least(as_size(self.maxlen), self._length + 1, IndexError, "deque already at its maximum size")
        self._insert(index, value)

    def _result(self, results: Results) -> Term:
        if self._handle is not None:
            self._give_up()  # one that is returned twice would become two
        if self._pool.originals and results.is_final:
            return super()._result(results)
        return Apply(collections.deque, (super()._result(results), results.term(self.maxlen)))

    def _handle_in(self, pool: Pool) -> Size:
        self._refuse("a deque with a `maxlen` is stored in another container")


def new_deque(iterable: Value = (), maxlen: Value = None) -> Deque:
    if maxlen is None:
        return Deque._of(iterable, current().here())
    queue, limit = BoundedDeque._new(current().here()), as_size(maxlen)
    layout.require_at_least(limit, 0, ValueError, "maxlen must be non-negative")
    queue._pool.counter("limit", queue._handle).set(limit)
    queue.extend(iterable)
    return queue
