"""Lists that a compiled loop or branch appends to, such as a history of residuals.

The items are copied into the rows of one array. The length is a field that the region replaces, so `flow` carries it
like any other integer, and the room for the rows follows from the bounds of the loops once all are captured. A use
that this cannot serve starts capture again with a plain list, around which loops unroll.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import cells, conditions, kinds, views
from polyjit.capture.flow.deferred import Split
from polyjit.capture.flow.kinds import ArrayType, ScalarType
from polyjit.capture.flow.reachable import Holder
from polyjit.capture.series import AnyLength
from polyjit.capture.state import Restart, current
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, size
from polyjit.ops import control, primitives, registry, scalars
from polyjit.ops.array import Array
from polyjit.ops.conversion import as_array, as_axis
from polyjit.ops.registry import xp
from polyjit.ops.scalars import PyBool, int_size, python_int
from polyjit.ops.tracer import Storage, facts, tracer

CONVERSIONS = (np.array, np.asarray, np.stack)
MAX_SPARE_BYTES = 2**30  # of room for a list that may stay far shorter


def new_list(items: list[Any], display: ast.List) -> Any:
    state = current()
    if display in state.choices.growing and display not in state.choices.careful:
        return GrowingList(items, display)
    state.lists.append((items, display))
    return items


class GrowingList(AnyLength, Holder):
    _type = list
    _site: ast.List

    def __init__(self, items: list[Any], site: ast.List) -> None:
        self._site, self._first, self._fields = site, items, {"length": 0}
        self._home, self._depth = tracer().scopes[-1], len(tracer().scopes)
        self._capacity = Symbol("room", 0)
        self._rows: Array | None = None
        self._stores: set[Node] = set()
        # A twin of each array among the items, so that a write to one of them makes it stale.
        self._witness = primitives.empty((), BOOL)
        current().guesses.add(site)
        current().last_checks.append(self._finish)
        for item in items:
            self._append(item)

    def _held(self) -> list[Any]:
        return [self._fields, self._witness]

    @property
    def _length(self) -> Size:
        return facts().normal(int_size(self._fields["length"]))

    def __getattr__(self, name: str) -> Any:
        return self._append if name == "append" else super().__getattr__(name)

    def _append(self, item: Any, /) -> None:
        kind = self._row_type(item)
        if self._rows is None:
            order = (0, *(axis + 1 for axis in kind.order))
            with tracer().inside(self._home):
                self._rows = cells.ArrayCell(
                    ArrayType(kind.dtype, (size(self._capacity), *kind.shape), order), "items"
                ).memory
        row = control.row(self._rows, self._length)
        primitives.assign(row, as_array(item, kind.dtype))
        self._stores.add(tracer().version(row.storage))
        self._fields["length"] = python_int(self._length + 1)
        if kinds.is_array(item):
            cells.entangle(self._witness.storage, item.storage, self._site)

    def _row_type(self, item: Any) -> ArrayType:
        kind, types = kinds.type_of(item), current().choices.growing
        if isinstance(kind, ScalarType) and (self._rows is None or self._rows.ndim == 1):
            old = types[self._site] or kind
            if not isinstance(both := kinds.common(old, kind), ScalarType):
                self._give_up()
            types[self._site] = both
            if not kinds.same_representation(old, both):
                raise Restart
            return ArrayType(both.dtype, (), ())
        if not (isinstance(kind, ArrayType) and kind.shape and all(map(facts().known, kind.shape))):
            self._give_up()
        like_the_others = self._rows is None or kinds.common(kind, kinds.type_of(control.row(self._rows, ZERO)))
        return kind if like_the_others and self._is_new(item.storage) else self._give_up()

    def _is_new(self, storage: Storage) -> bool:
        """Whether an array is none of those that are among the items already."""
        loops = [loop for loop in current().loops if loop.depth >= self._depth]
        if self._witness.storage in storage.twins or current().is_carried(storage):
            return False
        scopes = tracer().scopes[loops[-1].depth :] if loops else []
        return not loops or any(storage in scope.versions and storage not in scope.params for scope in scopes)

    def _filled(self) -> Array:
        if self._rows is None:
            self._give_up()
        return views.corner(self._rows, (self._length, *self._rows.sizes[1:]))

    def _holds_python_numbers(self) -> bool:
        kind = current().choices.growing[self._site]
        return self._filled().ndim == 1 and kind is not None and kind.python

    def __getitem__(self, key: Any) -> Any:
        if scalars.kind_of(key) is not int:
            self._give_up()
        item = self._filled()[key]
        if item.scalar:
            return scalars.from_array(item) if self._holds_python_numbers() else item
        item = primitives.copy(item)
        cells.entangle(item.storage, self._witness.storage, self._site)
        return item

    def _walk(self) -> Callable[[Size], Any]:
        length = self._length

        def item(position: Size) -> Any:
            # Python's loop would go on to the items that its own body appends.
            return self[python_int(position)] if facts().same(self._length, length) else self._give_up()

        return item if length.constant is None else self._give_up()

    def __bool__(self) -> bool:
        return facts().at_least(self._length, 1) if facts().known(self._length) else self._give_up()

    def _has_items(self) -> conditions.Truth:
        return bool(self) if facts().known(self._length) else conditions.nonnegative(self._length - 1)

    def _is_like_empty(self) -> bool:
        """Whether no rows at all are what NumPy makes of an empty list."""
        return self._filled().ndim == 1 and self._filled().dtype == FLOAT64

    def _stacked(self, dtype: DType | None = None) -> Array:
        if dtype is not None and self._holds_python_numbers() and dtype.kind != "f":
            self._give_up()  # Python's numbers must fit, where an array's wrap
        return primitives.copy(as_array(self._filled(), dtype), range(self._filled().ndim))

    def _as_array(self, dtype: DType | None) -> Array:
        return self._stacked(dtype) if self._is_like_empty() or self._has_items() is True else self._give_up()

    def _as_result(self, is_returned: Callable[[Storage], bool]) -> tuple[list[Any], Array, bool]:
        """The first items, the rows of the others, and whether those are Python's numbers."""
        first = {item.storage for item in self._first if kinds.is_array(item)}
        if any(twin.external or is_returned(twin) for twin in self._witness.storage.twins.keys() - first):
            self._give_up()
        return self._first, primitives.copy(self._filled()), self._holds_python_numbers()

    def _finish(self) -> None:
        count = self._most_appends(self._home.nodes)
        if count is None or self._witness.storage.stale or self._stores.issubset(self._home.nodes):
            self._give_up()
        assert self._rows is not None
        room = count * sizes.product(self._rows.sizes[1:]) * self._rows.dtype.itemsize
        if not facts().known(self._length) and not facts().at_least(MAX_SPARE_BYTES, room):
            self._give_up()
        current().capacities[self._capacity] = count

    def _most_appends(self, nodes: Iterable[Node]) -> Size | None:
        """None if a loop that appends has no bound that is known on entry."""
        total = ZERO
        for node in nodes:
            total += node in self._stores
            for region in node.regions:
                inside = self._most_appends(region.nodes)
                runs = _most_runs(node) if inside != 0 else ZERO
                if inside is None or runs is None:
                    return None
                total += inside * runs
        return total


def _most_runs(owner: Node) -> Size | None:
    if owner.op != "loop":
        return ONE
    if len(owner.index) < 2:
        return None
    trips = facts().normal(owner.index[1] - owner.index[0])
    most = sizes.bound_over(trips, lambda symbol: not facts().known(symbol), largest=True)
    return None if most is None else sizes.maximum(most, 0)


def converted(function: Any, items: GrowingList, /, *args: Any, **kwargs: Any) -> Any:
    """One of the `CONVERSIONS`. The result may be deferred, as an empty list has another dtype and rank."""
    if function is np.stack:
        return registry.invoke("np.stack", _stack, items, *args, **kwargs)
    convert = partial(registry.invoke, f"np.{function.__name__}", registry.FUNCTIONS[function])
    has_items = items._is_like_empty() or items._has_items()
    if not isinstance(has_items, PyBool):
        return convert(items if has_items else [], *args, **kwargs)
    if args or kwargs:
        items._give_up()
    return Split(has_items, items._stacked(), convert([]))


def _stack(items: GrowingList, /, axis: Any = 0) -> Array:
    has_items, message = items._has_items(), "need at least one array to stack"
    if has_items is False:
        raise ValueError(message)
    if isinstance(has_items, PyBool):
        scalars.require(has_items.value, ValueError, message)
    rows = items._stacked()
    return primitives.copy(xp.moveaxis(rows, 0, as_axis(axis, rows.ndim)), range(rows.ndim))


def as_list(first: list[Any], rows: np.ndarray[Any, Any], are_python: bool) -> list[Any]:
    """The real list, after the call."""
    rest = rows[len(first) :]
    return [*first, *(rest.tolist() if are_python else rest)]
