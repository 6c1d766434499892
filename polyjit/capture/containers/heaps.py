"""`heapq`. The steps are those of CPython, so that ties and the list itself end in the same order."""

from __future__ import annotations

from polyjit.capture.containers import distinct
from polyjit.capture.containers.columns import Column, Row
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.ordering import as_array, as_count, both, named, precedes
from polyjit.capture.containers.pools import Span
from polyjit.capture.values.protocol import Value
from polyjit.ir import sizes
from polyjit.ir.sizes import ONE, ZERO, Size, size
from polyjit.ops.core import control, layout, mixed
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.mixed import Flag

MAX_HEIGHT = size(64)  # which tells the later passes that a step takes no time worth a poll for Ctrl-C


class _Heap:
    def __init__(self, span: Span, column: Column) -> None:
        self._span, self._column = span, column

    def less(self, a: Row, b: Row) -> Flag:
        return precedes(self._column.decode(a), self._column.decode(b), has_nan=False)

    def rise(self, row: Row, start: Size, root: Size = ZERO) -> None:
        """Put a row at a position, or as far above it as it belongs."""
        span, hole = self._span, Counter("hole", start)

        def parent() -> Size:
            return named(sizes.maximum(hole.get() - 1, 0) // 2, "parent")

        def rises() -> Array:
            with mixed.only_where(has_parent := control.is_positive(hole.get() - root)):
                return as_array(both(has_parent, self.less(row, span.read(parent()))))

        with control.repeat(rises, MAX_HEIGHT):
            span.write(hole.get(), span.read(above := parent()))
            hole.set(above)
        span.write(hole.get(), row)

    def sink(self, row: Row, root: Size) -> None:
        """Put a row in place of the one at a position: the smaller children move up, and it rises from a leaf."""
        span, hole, length = self._span, Counter("hole", root), self._span.length

        def move_up(child: Size) -> None:
            span.write(hole.get(), span.read(child))
            hole.set(child)

        with control.repeat(lambda: control.is_positive(length - 2 * hole.get() - 2), MAX_HEIGHT):
            left = 2 * hole.get() + 1
            move_up(left + 1 - as_count(self.less(span.read(left), span.read(left + 1))))
        with control.when(control.is_positive(length - 2 * hole.get() - 1)):
            move_up(2 * hole.get() + 1)
        self.rise(row, hole.get(), root)


def _heap(items: List) -> _Heap:
    items._schema.require(distinct.DISTINCT)
    return _Heap(items._rearranging(), items._column("items"))


def push(items: List, value: Value) -> None:
    items._schema.require(distinct.DISTINCT)
    items._push(value)
    last = items._length - 1
    _heap(items).rise(items._rows.read(last), last)


def pop(items: List) -> Value:
    span = items._require_items("index out of range")
    top, last = items._at(ZERO), span.read(span.length - 1)
    span.grow(-ONE)
    with control.when(control.is_positive(span.length)):
        _heap(items).sink(last, ZERO)
    distinct.note_removal(items._pool, top)
    return top


def _as_row(items: List, value: Value) -> Row:
    """A value as the list would hold it. It is written to the spare row past the last, and read back."""
    row, span = items._encoded("items", value), items._rearranging()
    span.reserve(span.length + 1)
    span.write(span.length, row)
    return span.read(span.length)


def replace(items: List, value: Value) -> Value:
    layout.require_at_least(items._length, 1, IndexError, "index out of range")
    top = items._at(ZERO)
    row = _as_row(items, value)
    _heap(items).sink(row, ZERO)
    return top


def push_pop(items: List, value: Value) -> Value:
    row = _as_row(items, value)
    heap, span = _heap(items), items._rows
    with control.when(control.is_positive(span.length)):
        top = span.read(ZERO)
        with control.when(as_array(heap.less(top, row))):
            heap.sink(row, ZERO)
            span.write(span.length, top)
    return items._at(span.length)


def heapify(items: List) -> None:
    if items._length != 0:
        parents = items._length // 2
        with control.loop(parents) as k:
            _heap(items).sink(items._rows.read(parents - 1 - k), parents - 1 - k)
