"""Columns of arrays. Those of one shape are the rows of a buffer. Ragged ones lie end to end in a buffer of their own.

A column holds copies, where Python holds the arrays themselves. Its *witness* is an alias of each (see
`tracer.Storage`), so that a write to any of them, or to an item that was read back, shows that the copy will not do.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from polyjit.capture.containers.columns import Column, NDArray, Owner, Positions, Row, bound, new_buffer
from polyjit.capture.containers.schemas import Rows
from polyjit.capture.flow import views
from polyjit.capture.state import Aliases, current
from polyjit.capture.values.protocol import Results, Value
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.interface import Constant, Term
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, size
from polyjit.ops.core import buffers, layout, orders, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.tracer import Storage, tracer


class Arrays(Column):
    def __init__(self, owner: Owner, kind: Rows, name: str) -> None:
        self.type, self._owner = kind, owner
        self.returned: set[Storage] = set()  # the arrays that the result holds as themselves, and not as rows
        self._repeats = False  # one array may be an item twice, or an item of another container too
        self._has_gaps = False
        self._data = new_buffer(owner, kind.shape, kind.dtype, name)
        self.buffers = [self._data]
        with owner.at_home():
            self._witness = primitives.empty((), BOOL).storage
            if kind.ragged:
                self._used = Counter(f"{name}_used", ZERO)
                names = [f"{name}_start", *[f"{name}_length"] * kind.ragged]
                self.buffers = [buffers.growable((), INT64, label) for label in names]
        current().last_checks.append(lambda: self._refuse_write() if self._witness.stale else None)

    @property
    def is_flat(self) -> bool:
        return False

    def encode(self, value: Value) -> Row:
        self._repeats |= bool(value.storage.aliases) or not self._is_new(value.storage)
        self._has_gaps |= orders.has_gaps(value)
        self._watch(value.storage)
        array = layout.permute(value, self.type.order)
        if not self.type.ragged:
            return [array]
        start, extents = self._used.get(), array.sizes[: self.type.ragged]
        buffers.reserve(self._data, start + sizes.product(extents))
        primitives.assign(self._piece(start, extents), array)
        self._used.add(sizes.product(extents))
        return [primitives.positions((), number) for number in (start, *extents)]

    def view(self, row: Row) -> Array:
        """The elements of an item, only to be read at once."""
        if not self.type.ragged:
            return layout.unpermute(row[0], self.type.order)
        start, *extents = (layout.bind(element.read(), "n", 0) for element in row)
        return layout.unpermute(self._piece(start, tuple(extents)), self.type.order)

    def decode(self, row: Row) -> Value:
        item = primitives.copy(self.view(row), self.type.order)
        item.storage.stand_for(self._witness, self._owner.schema.sites[0])
        item.storage.swapped, item.storage.hides_gaps = self.type.swapped, self._has_gaps
        return item

    def _piece(self, start: Size, extents: Shape) -> Array:
        steps = zip(AXES, sizes.contiguous_strides(extents), strict=False)
        shape = (*extents, *self._data.sizes[1:])
        first = sum((axis * step for axis, step in ((size(a), s) for a, s in steps)), start)
        return layout.view(self._data, [first, *map(size, AXES[len(extents) : len(shape)])], shape)

    def _is_new(self, storage: Storage) -> bool:
        """Whether each iteration of the loops that fill the column makes this array anew."""
        loops = [loop for loop in current().loops if loop.depth > self._owner.depth]
        scopes = tracer().scopes[loops[-1].depth :] if loops else []
        return not loops or any(storage in scope.versions and storage not in scope.params for scope in scopes)

    def _watch(self, storage: Storage) -> None:
        """A write to an array that outlasts an iteration counts wherever it is in the loop's body."""
        lasting = [memory for memory in (storage, *storage.aliases) if not self._is_new(memory)]
        self._witness.stand_for(storage, self._owner.schema.sites[0])
        if lasting:
            current().loops[-1].ends.append(partial(self._after_loop, lasting))

    def _after_loop(self, lasting: list[Storage], aliases: Aliases) -> None:
        for storage in lasting:
            for alias, is_written in aliases(storage).items():
                if is_written:
                    self._refuse_write()
                self._watch(alias)

    def _refuse_write(self) -> NoReturn:
        self._owner.schema.give_up(
            "an array is written while it is an item of a container that data steers; "
            "store a `.copy()` of it, and replace an item instead of writing to it"
        )

    def take_over(self, other: Self) -> None:
        self._repeats |= other._repeats
        self._has_gaps |= other._has_gaps
        self._watch(other._witness)
        if self.type.ragged:
            buffers.copy_rows(self._data, other._data, used := other._used.get())
            self._used.set(used)

    def note_repeats(self) -> None:
        self._repeats = True

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        others = self._witness.aliases.keys() - self.returned
        if self._repeats or any(alias.external or results.is_returned(alias) for alias in others):
            self._owner.schema.give_up(
                "an array is returned in a container that data steers, and may be another array too; "
                "store a `.copy()` of it"
            )
        leaves = list(itertools.islice(outputs, len(self.buffers)))
        if self.type.ragged:
            used = views.corner(self._data, (self._used.get(), *self._data.sizes[1:]))
            leaves.insert(0, results.term(primitives.copy(used)))
        return bound(_read_arrays, Constant(self.type.order), Constant(self.type.swapped), *leaves)


def _read_arrays(given: tuple[Any, ...], positions: Positions) -> list[NDArray]:
    order, swapped, data, *places = given
    if places:
        rows = zip(*(place[positions].tolist() for place in places), strict=True)
        items = [data[start : start + np.prod(shape)].reshape(*shape, *data.shape[1:]) for start, *shape in rows]
    else:
        items = list(data[positions])
    if swapped:
        items = [item.astype(item.dtype.newbyteorder()) for item in items]
    back = np.argsort(order).tolist()
    return items if back == sorted(back) else [item.transpose(back) for item in items]
