"""Columns of arrays. Those of one shape are the rows of a buffer. Ragged ones lie end to end in a buffer of their own.

A column holds copies, where Python holds the arrays themselves. Its *witness* is an alias of each (see
`tracer.Storage`), so that a write to any of them, or to an item that was read back, shows that the copy will not do.

Then the column *owns* its arrays instead. Each moves to the end of the buffer, and an item is a view of that, which can
be written. That needs each array to be new, and not to be used under its own name after a write.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from polyjit.capture.containers.columns import Column, Owner, Positions, Reader, Row, bound, new_buffer
from polyjit.capture.containers.schemas import SHARED, Rows
from polyjit.capture.flow import identities, views
from polyjit.capture.state import Aliases, Restart, current
from polyjit.capture.values.protocol import Results, Value
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, size
from polyjit.ops.core import buffers, layout, orders, primitives
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.control import Counter
from polyjit.ops.core.tracer import Scope, Storage, tracer


class Arrays(Column):
    def __init__(self, owner: Owner, kind: Rows, name: str) -> None:
        self.type, self._owner = kind, owner
        self.returned: set[Storage] = set()  # the arrays that the result holds as themselves, and not as rows
        self._repeats = False  # one array may be an item twice, or an item of another container too
        self._has_gaps = False
        self._stores: dict[Storage, list[list[Scope]]] = {}  # for each array, the scopes around each store of it
        self._views: list[tuple[Array, Row]] = []  # in a column that owns its arrays, the items that have been read
        self._data = new_buffer(owner, kind.shape, kind.dtype, name)
        self.buffers = [self._data]
        with owner.at_home():
            self._witness = primitives.empty((), BOOL).storage
            if kind.is_indirect:
                self._used = Counter(f"{name}_used", ZERO)
                names = [f"{name}_start", *[f"{name}_length"] * kind.ragged]
                self.buffers = [buffers.growable((), INT64, label) for label in names]
            self._numbering = None if kind.is_owned else identities.identities()
            if self._numbering:  # the last buffer has the number of each array
                self.buffers = [*self.buffers, buffers.growable((), INT64, f"{name}_number")]
        current().notes.setdefault(Arrays, set()).update([self._witness, self._data.storage])
        # What is written once its container is gone does not matter.
        (tracer().scopes[owner.depth].at_end if owner.depth else current().last_checks).append(self._check_writes)

    @property
    def is_flat(self) -> bool:
        return False

    def encode(self, value: Value) -> Row:
        if (row := next((row for view, row in self._views if view is value), None)) is not None:
            return row
        assert isinstance(value, Array)
        storage, array, data = value.storage, layout.permute(value, self.type.order), self._data.storage
        is_unique = self._is_unique(storage)
        for memory in (storage, *storage.aliases):
            self._stores.setdefault(memory, []).append(list(tracer().scopes))
        self._has_gaps |= orders.has_gaps(value)
        if not self.type.is_owned:
            self._repeats |= not is_unique
            number = [self._numbering.number(value)] if self._numbering else []
            self._watch(storage)
            return [*(self._appended(array) if self.type.ragged else [array]), *number]
        if not is_unique or storage.external or storage is data or storage.sharing or self._has_gaps:
            self._refuse_write()
        for memory in (storage, *storage.aliases):
            data.aliases.pop(memory, None)  # from the other side of a branch
        row = self._appended(array)
        for memory in (storage, *storage.aliases):
            data.link(memory, frozenset(self._owner.schema.sites[:1]))
        return row

    def _is_unique(self, storage: Storage) -> bool:
        """Whether an array is surely no item of any container yet."""
        others = set(storage.aliases)
        if storage in self._stores:
            others -= {self._witness, self._data.storage}
        is_item = not others.isdisjoint(current().notes[Arrays])
        return not is_item and all(
            self._is_new(memory) and not self._is_stored(memory) for memory in (storage, *others)
        )

    def _is_stored(self, storage: Storage) -> bool:
        """Whether this path has stored the array before.

        A scope that is closed and not emitted is not on it: that is the other side of a branch, or was thrown away.
        """
        earlier = self._stores.get(storage, ())
        return any(all(scope.is_emitted or scope in tracer().scopes for scope in scopes) for scopes in earlier)

    def _appended(self, array: Array) -> Row:
        start, extents = self._used.get(), array.sizes[: self.type.ragged]
        buffers.reserve(self._data, start + sizes.product(extents))
        primitives.assign(self._piece(start, extents), array)
        self._used.add(sizes.product(extents))
        return [primitives.positions((), number) for number in (start, *extents)]

    def view(self, row: Row) -> Array:
        """The elements of an item, only to be read at once."""
        if not self.type.is_indirect:
            return layout.unpermute(row[0], self.type.order)
        start, *extents = (layout.bind(element.read(), "n", 0) for element in row[: 1 + self.type.ragged])
        return layout.unpermute(self._piece(start, tuple(extents)), self.type.order)

    def decode(self, row: Row) -> Value:
        if self.type.is_owned:
            self._views.append((self.view(row), row))
            return self._views[-1][0]
        item = primitives.copy(self.view(row), self.type.order)
        item.storage.stand_for(self._witness, self._owner.schema.sites[0])
        if self._numbering:
            self._numbering.note_copy(item, lambda: row[-1])
        item.storage.swapped, item.storage.hides_gaps = self.type.swapped, self._has_gaps
        return item

    def _piece(self, start: Size, extents: Shape) -> Array:
        steps = zip(AXES, sizes.contiguous_strides(extents), strict=False)
        shape = (*extents, *self._data.sizes[1:])
        first = sum((size(axis) * step for axis, step in steps), start)
        step = Step(_piece_of, (start, *extents))
        return layout.view(self._data, [first, *map(size, AXES[len(extents) : len(shape)])], shape, step)

    def _is_new(self, storage: Storage) -> bool:
        """Whether each iteration of the loops that fill the column makes this array anew."""
        scopes = tracer().scopes
        loop = max((k for k, scope in enumerate(scopes) if k > self._owner.depth and not scope.runs_once), default=0)
        return not any(storage in scope.versions for scope in scopes[:loop])

    def _watch(self, storage: Storage) -> None:
        """A write to an array that outlasts an iteration counts wherever it is in the loop's body."""
        lasting = [memory for memory in (storage, *storage.aliases) if not self._is_new(memory)]
        self._witness.stand_for(storage, self._owner.schema.sites[0])
        if lasting and current().loops and current().loops[-1].depth > self._owner.depth:
            current().loops[-1].ends.append(partial(self._after_loop, lasting))

    def _after_loop(self, lasting: list[Storage], aliases: Aliases) -> None:
        for storage in lasting:
            for alias, is_written in aliases(storage).items():
                if is_written:
                    self._refuse_write()
                self._watch(alias)

    def _check_writes(self) -> None:
        if self._witness.stale:
            self._refuse_write()

    def _refuse_write(self) -> NoReturn:
        if not (self.type.is_owned or self.type.swapped):
            self.type.is_owned = True
            raise Restart
        self._owner.schema.give_up(
            "an array is written while it is an item of a container that data steers, and has another name; "
            "store a `.copy()` of it"
        )

    def take_over(self, other: Self) -> None:
        if self.type.is_owned:
            self._owner.schema.require(SHARED)
            self._refuse_write()
        self._repeats |= other._repeats
        self._has_gaps |= other._has_gaps
        self._watch(other._witness)
        if self.type.ragged:
            buffers.copy_rows(self._data, other._data, used := other._used.get())
            self._used.set(used)

    def note_repeats(self) -> None:
        self._repeats = not self.type.is_owned

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        self._check_writes()
        others = {*self._witness.aliases.keys() - self.returned, self._data.storage, *self._data.storage.aliases}
        may_be_another = self._repeats or any(alias.external or results.is_returned(alias) for alias in others)
        if may_be_another and not self._numbering:
            current().choices.backtrack([identities.NUMBERED] * (not self.type.is_owned))
            self._owner.schema.give_up(
                "an array is returned in a container that data steers, and may be another array too; "
                "store a `.copy()` of it"
            )
        leaves = list(itertools.islice(outputs, len(self.buffers)))
        numbers = leaves.pop() if self._numbering else None
        if self.type.is_indirect:
            used = views.corner(self._data, (self._used.get(), *self._data.sizes[1:]))
            leaves.insert(0, results.term(primitives.copy(used)))
        read = bound(_read_arrays, Constant(self.type.order), Constant(self.type.swapped), Apply(dict, ()), *leaves)
        if self._numbering and numbers and results.is_final:
            return bound(_read_numbered, self._numbering.table, numbers, read)
        return read


def _read_numbered(given: tuple[dict[int, np.ndarray], np.ndarray, Reader], positions: Positions) -> list[np.ndarray]:
    table, numbers, read = given
    return list(map(partial(identities.the_one, table), numbers[positions].tolist(), read(positions)))


def _read_arrays(given: tuple[Any, ...], positions: Positions) -> list[np.ndarray]:
    order, swapped, made, data, *places = given
    back = np.argsort(order).tolist()

    def as_item(array: np.ndarray) -> np.ndarray:
        array = array.astype(array.dtype.newbyteorder()) if swapped else array
        return array if back == sorted(back) else array.transpose(back)

    if not places:
        return list(map(as_item, data[positions]))
    rows = list(zip(*(place[positions].tolist() for place in places), strict=True))
    items = [as_item(_piece_of(data, *row)) for row in rows]
    # An array that is an item twice stays one. Empty ones may have the same place without being one.
    return [made.setdefault(row, item) if item.size else item for row, item in zip(rows, items, strict=True)]


def _piece_of(data: np.ndarray, start: int, *extents: int) -> np.ndarray:
    return data[start : start + math.prod(extents)].reshape(*extents, *data.shape[1:])
