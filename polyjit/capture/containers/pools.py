"""The memory of containers.

A container that only variables refer to has a pool to itself: its counters are scalars, and its rows start each buffer.
Containers that are items of another lie together in one pool, and each is known by a *handle*:

    graph = [[1, 2], [0]]       graph            0  1           handles
                                start            0  4           by handle
                                length           2  1
                                capacity         4  4
                                items            1  2  .  .  0  .  .  .

One that outgrows its capacity moves to the end with twice as much, so at most half of the rows are left behind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from polyjit.capture.containers import columns
from polyjit.capture.containers.array_columns import Arrays
from polyjit.capture.containers.columns import Column, Positions, Reader, Row, bound, read_row, write_row
from polyjit.capture.containers.schemas import SHARED, Choice, ItemType, Labels, Record, Reference, Rows, Schema, Typed
from polyjit.capture.flow import recursion, views
from polyjit.capture.state import current
from polyjit.capture.values.protocol import Results, StandIn, Value
from polyjit.ir import growth, sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import ONE, ZERO, Size
from polyjit.ops.core import buffers, control, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.tracer import facts, tracer

SLIDES = "<slides>"  # the trait of lists whose first row need not be the first of the buffer
CHANGED = "<changed>"  # the trait of containers that change once they have been filled from the caller's
MIN_SLACK = 64  # rows before the first, below which moving the others down does not pay


class Pooled(Typed):
    """What this module needs of a container."""

    _TABLES: ClassVar[dict[str, tuple[str, ...]]]  # the parts that have a row for each entry. The first has the items.
    _COUNTERS: ClassVar[tuple[str, ...]] = ()
    _POOL: ClassVar[type[Pool] | None] = None  # if it needs a subclass

    def __init__(self, pool: Pool, handle: Size | None) -> None:
        self._pool, self._handle, self._schema = pool, handle, pool.schema

    def _handle_in(self, pool: Pool) -> Size:
        """Its handle, once it has moved to this pool."""
        raise NotImplementedError

    @classmethod
    def _recipe(cls, pool: Pool, results: Results) -> tuple[Term, str]:
        """For the real containers of a pool: a function that makes one, and the table that it is then filled from."""
        return Apply(cls._maker, (results.term(pool.setting),)), next(iter(cls._TABLES))

    @classmethod
    def _maker(cls, setting: Value) -> Callable[[], object]:
        """What makes an empty real one."""
        return cls._type if setting is None else partial(cls._type, setting)

    @staticmethod
    def _fill(real: Any, readers: tuple[Reader | None, ...], positions: Positions) -> None:
        """Give a real container its items after the call, from a reader for each part of that table."""
        raise NotImplementedError


class Pool(StandIn):
    def __init__(self, schema: Schema, name: str, *, is_single: bool, holder: Pool | None = None) -> None:
        """The pool of the items of another belongs to that one, the `holder`."""
        self.schema, self.name, self.is_single = schema, name, is_single
        self.kind: type[Pooled] = schema.kind
        self.setting = schema.setting  # a single container may have its own
        self.depth = len(tracer().scopes) - 1
        self._scope = tracer().scopes[-1]
        # Every change writes this, so that `flow` can tell when a copy of the pool no longer stands for it.
        self.token: Array = holder.token if holder else primitives.empty((), BOOL)
        # How many changes of a length have been captured, and how many moves of rows that the program cannot see.
        self.resizes = self.moves = 0
        self.originals: list[tuple[Size, Term]] = []  # runs of the caller's containers, each with its first handle
        self.blank: Node | None = None  # the version of a list's length that stands until a cell is filled
        self._columns: dict[str, Column] = {}
        self._counters: dict[str, Array] = {}
        self._used = {table: Counter(f"{name}_used", ZERO) for table in self.kind._TABLES if not is_single}
        self._count = None if is_single else Counter(f"{name}_count", ZERO)
        fields = ("start", "length") if is_single else ("start", "length", "capacity")
        for field in (*(f"{t}_{f}" for t in self.kind._TABLES for f in fields), *self.kind._COUNTERS):
            label = f"{name}_{field.removeprefix('items_')}"
            self._counters[field] = Counter(label).memory if is_single else buffers.growable((), INT64, label)
            recursion.when_a_call_may_write(self._counters[field].storage, partial(self._note_call, field))

    def _note_call(self, field: str) -> None:
        self.resizes += 1
        if self.is_single and isinstance(length := self.counter(field, None), _Length):
            length.note_change()

    def _held(self) -> list[Value]:
        return [self.token]

    @property
    def is_open(self) -> bool:
        """Whether the current statement is inside the scope that made it."""
        return self._scope in tracer().scopes

    def at_home(self) -> AbstractContextManager[None]:
        return tracer().outside(self.depth)

    def column(self, kind: ItemType, name: str) -> Column:
        match kind:
            case Rows():
                return Arrays(self, kind, name)
            case Labels():
                return columns.Constants(self, kind, name)
            case Record():
                return columns.Records(self, kind, name)
            case Choice():
                return columns.Choices(self, kind, name)
            case Reference():
                return Handles(self, kind.schema.root, name)
        return columns.Numbers(self, kind, name)

    def part(self, name: str) -> Column | None:
        """The column of its items, keys or values. None if nothing is ever stored there."""
        if name not in self._columns and (kind := self.schema.type_of(name)) is not None:
            self._columns[name] = self.column(kind, self.name if name == "items" else f"{self.name}_{name}")
        return self._columns.get(name)

    def memory(self, table: str) -> list[Array]:
        parts = filter(None, map(self.part, self.kind._TABLES[table]))
        return [buffer for part in parts for buffer in part.buffers]

    def counter(self, field: str, handle: Size | None) -> Counter:
        memory, name = self._counters[field], field.rpartition("_")[2]
        if handle is not None:
            return Counter(name, memory=control.row(memory, handle))
        return _Length(memory, self) if field == "items_length" else Counter(name, memory=memory)

    @property
    def count(self) -> Size:
        """How many containers it has."""
        return self._count.get() if self._count else ONE

    def allocate(self) -> Size | None:
        """The handle of a new, empty container."""
        handle = None
        if self._count:
            handle = self._count.get()
            for memory in self._counters.values():
                buffers.reserve(memory, handle + 1)
            self._count.add(ONE)
        for field in self._counters:
            self.counter(field, handle).set(ZERO)
        return handle

    def await_contents(self) -> None:
        """Make it the cell of a variable, whose length is unknown until the loop or branch has filled it."""
        self.allocate()
        if (length := self._counters.get("items_length")) is not None:
            self.blank = tracer().version(length.storage)

    def claim(self, table: str, rows: Size) -> Size:
        """The first of this many rows at the end of a table."""
        first = self._used[table].get()
        for buffer in self.memory(table):
            buffers.reserve(buffer, first + rows)
        self._used[table].add(rows)
        return first

    def _rows(self, table: str) -> Size:
        """How many rows of a table are in use, by all its containers."""
        return Span(self, table, None).end if self.is_single else self._used[table].get()

    def take_over(self, other: Pool) -> None:
        """Become a copy of a pool with the same schema."""
        self.resizes += 1
        for table, parts in self.kind._TABLES.items():
            rows = other._rows(table)
            for part, source in zip(map(self.part, parts), map(other.part, parts), strict=True):
                if part and source:
                    part.take_over(source)
                    for pair in zip(part.buffers, source.buffers, strict=True):
                        buffers.copy_rows(*pair, rows)
            if not self.is_single:
                self._used[table].set(rows)
        if self._count and other._count:
            self._count.set(count := other._count.get())
            for field, memory in self._counters.items():
                buffers.copy_rows(memory, other._counters[field], count)
        else:
            for field in self._counters:
                self.counter(field, None).set(other.counter(field, None).get())

    def _readers(self, results: Results, table: str) -> Term:
        rows, parts = self._rows(table), self.kind._TABLES[table]
        outputs = (column_output(results, buffer, rows) for buffer in self.memory(table))
        found = [part.reader(results, outputs) if part else Constant(None) for part in map(self.part, parts)]
        return layout.tuple_term(found)

    def _result(self, results: Results) -> Term:
        """A function from a handle to its real container. Making that also fills those of the caller's anew."""
        is_as_passed = results.is_final or self.kind._type is set  # which holds no other container
        if self.originals and self.is_single and not self.schema.has(CHANGED) and is_as_passed:
            return Apply(getattr, (self.originals[0][1], Constant("__getitem__")))
        originals, (maker, table) = self.originals if results.is_final else [], self.kind._recipe(self, results)
        if self.is_single:
            span = Span(self, table, None)
            places = [layout.tuple_term([bound]) for bound in (span.start, span.length)]
        else:
            places = [
                column_output(results, self._counters[f"{table}_{field}"], self.count) for field in ("start", "length")
            ]
        return Apply(
            _by_handle,
            (
                maker,
                Constant(self.kind._fill),
                self._readers(results, table),
                *places,
                layout.tuple_term(map(layout.tuple_term, originals)),
                Constant(self.schema.has(CHANGED) if originals else False),
            ),
        )


def shared_pool(schema: Schema, name: str) -> Pool:
    notes, key = current().notes, (Pool, schema.root)
    if key not in notes:
        with tracer().outside(0):
            notes[key] = (schema.kind._POOL or Pool)(schema.root, name, is_single=False)
    pool: Pool = notes[key]
    return pool


def column_output(results: Results, buffer: Array, rows: Size) -> Term:
    return results.term(primitives.copy(views.corner(buffer, (rows, *buffer.sizes[1:]))))


def _by_handle(
    make: Callable[[], object],
    fill: Callable[[object, tuple[Reader, ...], Positions], None],
    readers: tuple[Reader, ...],
    starts: np.ndarray,
    lengths: np.ndarray,
    originals: tuple[tuple[int, list[object]], ...],
    are_changed: bool,
) -> Callable[[int], object]:
    firsts, stops = np.asarray(starts).tolist(), np.add(starts, lengths).tolist()
    made = {handle: real for first, objects in originals for handle, real in enumerate(objects, first)}

    def rows(handle: int) -> slice:
        return slice(firsts[handle], stops[handle])

    def filled(real: object, handle: int) -> Value:
        fill(real, readers, rows(handle))
        return real

    for handle, real in made.items() if are_changed else ():
        filled(real, handle)

    def find(handle: int) -> Value:
        """A handle that is returned on one path only may be anything on the others."""
        if handle not in made and 0 <= handle < len(firsts):
            is_as_read = make is list and readers[0] is not None  # which saves a copy of the items
            made[handle] = readers[0](rows(handle)) if is_as_read else filled(make(), handle)
        return made.get(handle)

    return find


class Handles(Column):
    def __init__(self, holder: Pool, schema: Schema, name: str) -> None:
        self.buffers, self._is_shared = [columns.new_buffer(holder, (), INT64, name)], schema.has(SHARED)
        with holder.at_home():
            inner = f"{name}_item"
            self.pool = (
                shared_pool(schema, inner) if self._is_shared else Pool(schema, inner, is_single=False, holder=holder)
            )

    @property
    def is_flat(self) -> bool:
        return self._is_shared

    def encode(self, value: Value) -> Row:
        assert isinstance(value, Pooled)
        return [primitives.positions((), value._handle_in(self.pool))]

    def decode(self, row: Row) -> Value:
        return self.pool.kind(self.pool, layout.bind(row[0].read(), "handle", 0))

    def take_over(self, other: Self) -> None:
        if not self._is_shared:
            self.pool.take_over(other.pool)

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        return bound(_read_containers, results.term(self.pool), next(outputs))


def _read_containers(given: tuple[Callable[[int], object], np.ndarray], positions: Positions) -> list[Value]:
    return list(map(given[0], given[1][positions].tolist()))


class _Length(Counter):
    """The length of a list, in closed form where the graph shows one, so that indices can be proved in range.

    A loop is assumed to leave the length alone. If it then changes it, that becomes a trait of the schema.
    """

    def __init__(self, memory: Array, pool: Pool) -> None:
        super().__init__("length", memory=memory)
        self._pool, self._schema = pool, pool.schema

    def get(self) -> Size:
        storage, scopes, ahead = self.memory.storage, tracer().scopes, ZERO
        loops = {loop.depth: loop.node for loop in current().loops}
        home = next(k for k, scope in enumerate(scopes) if storage in scope.versions)
        is_set = scopes[home].versions[storage] is not self._pool.blank
        for depth in reversed(range(home, len(scopes))):
            version = scopes[depth].versions.get(storage)
            if version is not None:
                version, more = growth.offset(version)
                ahead += more
                if version.op == "store" and not version.function and version.args[1].op == "index":
                    return _nonnegative(version.args[1].index[0] + ahead)
                if version.op != "param":
                    break
            if not (scopes[depth].runs_once or (depth in loops and is_set and not self._schema.has(loops[depth]))):
                break
        with tracer().outside(depth):
            version = version or tracer().version(storage)
            start = layout.bind(tracer().emit("map", (version,), INT64, (), function="copy"), self.name, 0)
        return _nonnegative(start + ahead)

    def note_change(self) -> None:
        home = next(k for k, scope in enumerate(tracer().scopes) if self.memory.storage in scope.versions)
        for loop in current().loops:
            if loop.depth > home:
                self._schema.require(loop.node)

    def set(self, value: Size) -> None:
        self.note_change()
        super().set(value)

    def add(self, amount: Size) -> None:
        self.note_change()
        super().add(amount)


def _nonnegative(length: Size) -> Size:
    """A loop that pops too often fails, but the sizes of the results are computed before it runs."""
    length = facts().normal(length)
    return sizes.maximum(length, 0) if facts().known(length) else length


class Span:
    """The rows that one container has in a table of its pool. Positions count from its first row."""

    def __init__(self, pool: Pool, table: str, handle: Size | None) -> None:
        self.pool, self._table, self._handle = pool, table, handle

    def _counter(self, field: str) -> Counter:
        return self.pool.counter(f"{self._table}_{field}", self._handle)

    @property
    def memory(self) -> list[Array]:
        return self.pool.memory(self._table)

    @property
    def start(self) -> Size:
        return self._counter("start").get() if self._handle is not None or self.pool.schema.has(SLIDES) else ZERO

    @property
    def length(self) -> Size:
        return self._counter("length").get() if self.memory else ZERO

    @property
    def end(self) -> Size:
        return self.start + self.length

    def resizing(self) -> Size:
        """The length, for code that is about to change it."""
        self.pool.resizes += 1
        length = self._counter("length")
        if isinstance(length, _Length):
            length.note_change()
        return length.get()

    def grow(self, amount: Size) -> None:
        """Count rows that have been reserved and written, or drop the last ones."""
        self._counter("length").add(amount)

    def set_length(self, length: Size) -> None:
        self.pool.resizes += 1
        self._counter("length").set(length)

    def reserve(self, rows: Size) -> None:
        if self._handle is None:
            for buffer in self.memory:
                buffers.reserve(buffer, self.start + rows)
            return
        capacity = self._counter("capacity").get()
        with control.when(control.is_positive(rows - capacity)):
            self._move_to_end(sizes.maximum(sizes.maximum(rows, 2 * capacity), 2))

    def _move_to_end(self, capacity: Size) -> None:
        old, first = self.start, self.pool.claim(self._table, capacity)
        with control.loop(self.length) as k:
            write_row(self.memory, first + k, read_row(self.memory, old + k))
        self._counter("start").set(first)
        self._counter("capacity").set(capacity)

    def read(self, position: Size, part: Column | None = None) -> Row:
        return read_row(part.buffers if part else self.memory, self.start + position)

    def write(self, position: Size, row: Row, part: Column | None = None) -> None:
        write_row(part.buffers if part else self.memory, self.start + position, row)

    def whole(self, buffer: Array, length: Size | None = None, first: Size = ZERO) -> Array:
        """Its rows of one buffer, or `length` of them from a position, as a view."""
        shape = (self.length if length is None else length, *buffer.sizes[1:])
        row, *others = sizes.identity_map(buffer.ndim)
        return layout.view(buffer, [row + self.start + first, *others], shape)

    def shift(self, first: Size, stop: Size, by: Size, *, upwards: bool) -> None:
        """Move the rows from `first` to `stop` by a number of positions, which is not negative."""
        with control.loop(stop - first) as k:
            source = stop - 1 - k if upwards else first + k
            self.write(source + by if upwards else source - by, self.read(source))

    def drop_first(self) -> None:
        """In amortised constant time: the start slides up, and back once most of the buffer lies before it."""
        self.pool.schema.require(SLIDES)
        self.resizing()
        self._counter("start").add(ONE)
        self.grow(-ONE)
        if self._handle is not None:
            self._counter("capacity").add(-ONE)
            return
        with control.when(control.is_positive(self.start - 2 * self.length - MIN_SLACK)):
            self.shift(ZERO, self.length, self.start, upwards=False)
            self._counter("start").set(ZERO)

    def open_first(self) -> None:
        """Add a row before the first. Amortised constant time, unless the pool is shared with others."""
        length = self.resizing()
        self.pool.schema.require(SLIDES)
        if self._handle is not None:
            self.reserve(length + 1)
            self.shift(ZERO, length, ONE, upwards=True)
        else:
            with control.when(control.is_positive(1 - self.start)):
                self.reserve(2 * length + MIN_SLACK // 2)
                self.shift(ZERO, length, length + MIN_SLACK // 2, upwards=True)
                self._counter("start").set(length + MIN_SLACK // 2)
            self._counter("start").add(-ONE)
        self.grow(ONE)
