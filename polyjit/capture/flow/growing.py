"""Lists that a compiled loop or branch appends to, such as a history of residuals.

The items are copied into the rows of one array. The length is a field that the region replaces, so `flow` carries it
like any other integer, and the room for the rows follows from the bounds of the loops once all are captured. A use
that this cannot serve starts capture again with a plain list, around which loops unroll.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import cells, conditions, kinds, views
from polyjit.capture.flow.deferred import Split
from polyjit.capture.flow.kinds import ArrayType
from polyjit.capture.state import Restart, current
from polyjit.capture.values.protocol import Results
from polyjit.capture.values.series import AnyLength, Series
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, DType
from polyjit.ir.graph import Node, walk
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, size
from polyjit.ops.core import control, forks, mixed, number_types, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.number_types import MixedType, NumberType, ScalarType
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import PyBool, int_size, python_int
from polyjit.ops.core.tracer import Storage, facts, tracer
from polyjit.ops.python.number_lists import real_numbers, vector_of

MAX_SPARE_BYTES = 2**30  # of room for a list that may stay far shorter

Bound = Callable[[Size], Size | None]


def new_list(items: list[Any], display: Hashable) -> Any:
    state = current()
    if state.choices.grows(display):
        return GrowingList(items, display)
    state.lists.append((items, display))
    return items


def joined(start: Any, more: Any, site: Hashable) -> Any:
    """`start + more`, also where the length of a list is symbolic and data gives the new items."""
    if isinstance(start, AnyLength) and start._type is list and type(more) is list:
        from_data = isinstance(start, GrowingList) or not all(map(scalars.known, more))
        if from_data and site not in current().choices.careful:
            return GrowingList(start, site).__iadd__(more)
    return start + more


def from_vector(vector: Array, site: Hashable, *, python: bool) -> GrowingList:
    """`vector.tolist()` if the items are to be Python's numbers, and otherwise `list(vector)`."""
    numbers = primitives.cast(vector, np.dtype(type(vector.dtype.type().item()))) if python else vector
    items = GrowingList([], site)
    items._copy([numbers], ScalarType(numbers.dtype, python))
    return items


class GrowingList(AnyLength):
    _type = list

    def __init__(self, start: list[Any] | AnyLength, site: Hashable) -> None:
        self._site, self._fields = site, {"length": 0}
        self._first = start if isinstance(start, list | Series) else []  # these are returned as themselves
        self._copied: Size | None = None  # how many numbers it took from another list
        self._starts_filled = bool(start) if isinstance(start, list | Series) else False
        self._repeats = False  # one array may be among the items twice
        self._home, self._depth = tracer().scopes[-1], len(tracer().scopes)
        self._block = self._home.nodes
        self._capacity = Symbol("room", 0)
        self._earlier = len(tracer().scopes[0].nodes)  # what these nodes compute can decide the room
        self._rows: list[Array] = []  # one for each leaf of the items
        self._stores: set[Node] = set()
        # A twin of each array among the items, so that a write to one of them makes it stale.
        self._witness = primitives.empty((), BOOL)
        current().guesses.add(site)
        current().last_checks.append(self._finish)
        current().choices.growing.setdefault(site, None)
        if isinstance(start, list):
            self._extend(start)
        elif isinstance(start, GrowingList):
            self._copy(start._columns(), start._item_type)
        else:
            numbers, are_python = start._numbers()
            self._copy([numbers], ScalarType(numbers.dtype, are_python))

    def _held(self) -> list[Any]:
        return [self._fields, self._witness]

    @property
    def _length(self) -> Size:
        return facts().normal(int_size(self._fields["length"]))

    def __getattr__(self, name: str) -> Any:
        return {"append": self._append, "extend": self._extend}.get(name) or super().__getattr__(name)

    def __iadd__(self, items: Any) -> GrowingList:
        self._extend(items)
        return self

    def _extend(self, items: Any, /) -> None:
        for item in items:
            self._append(item)

    def _memory(self, rows: list[ArrayType]) -> list[Array]:
        for row in rows[len(self._rows) :]:
            kind = ArrayType(row.dtype, (size(self._capacity), *row.shape), (0, *(axis + 1 for axis in row.order)))
            with tracer().inside(self._home):
                self._rows.append(cells.ArrayCell(kind, "items").memory)
        return self._rows

    def _copy(self, columns: list[Array], kind: NumberType) -> None:
        (self._copied,) = columns[0].sizes
        memory = self._memory(self._number_type(kind))
        if kind != self._item_type and isinstance(self._item_type, MixedType):
            with control.loop(self._copied) as k:
                number = mixed.from_leaves(kind, [primitives.as_scalar(control.row(c, k)) for c in columns])
                for rows, leaf in zip(memory, mixed.leaves(number, self._item_type), strict=True):
                    primitives.assign(control.row(rows, k), leaf)
        else:
            for rows, column in zip(memory, columns, strict=True):
                primitives.assign(views.corner(rows, column.sizes), column)
        self._fields["length"] = python_int(self._copied)

    def _append(self, item: Any, /) -> None:
        kind = kinds.type_of(item)
        memory = self._memory(self._number_type(kind) if isinstance(kind, NumberType) else [self._array_type(kind)])
        leaves = mixed.leaves(item, self._item_type) if isinstance(kind, NumberType) else [item]
        for rows, leaf in zip(memory, leaves, strict=True):
            primitives.assign(control.row(rows, self._length), leaf)
        self._stores.add(tracer().version(memory[0].storage))
        self._fields["length"] = python_int(self._length + 1)
        if kinds.is_array(item):
            if current().is_carried(item.storage):
                self._give_up()  # the witness would not learn which arrays the loop puts there
            self._repeats |= not self._is_new(item.storage)
            self._witness.storage.stand_for(item.storage, self._site)

    @property
    def _item_type(self) -> NumberType:
        kind: NumberType | None = current().choices.growing[self._site]
        return self._give_up() if kind is None or (self._rows and self._rows[0].ndim > 1) else kind

    def _number_type(self, kind: NumberType) -> list[ArrayType]:
        types = current().choices.growing
        old = types[self._site] or kind
        both = number_types.join(old, kind)
        types[self._site] = both = (
            replace(both, limits=None, small=False, nonnegative=False) if isinstance(both, ScalarType) else both
        )
        if isinstance(both, MixedType) and both != old:
            raise Restart
        return [ArrayType(dtype, (), ()) for dtype in number_types.leaf_dtypes(self._item_type)]

    def _array_type(self, kind: kinds.Type) -> ArrayType:
        if not (isinstance(kind, ArrayType) and kind.shape and all(map(facts().known, kind.shape))):
            self._give_up()
        like_the_others = not self._rows or kinds.common(kind, kinds.type_of(control.row(self._rows[0], ZERO)))
        return kind if like_the_others else self._give_up()

    def _is_new(self, storage: Storage) -> bool:
        """Whether an array is surely none of those that are among the items already."""
        if self._witness.storage in storage.twins:
            return False
        loops = [loop for loop in current().loops if loop.depth >= self._depth]
        scopes = tracer().scopes[loops[-1].depth :] if loops else []
        return not loops or any(storage in scope.versions and storage not in scope.params for scope in scopes)

    def _columns(self) -> list[Array]:
        return [views.corner(rows, (self._length, *rows.sizes[1:])) for rows in self._rows] or self._give_up()

    def _filled(self) -> Array:
        """The items, if they all have one dtype."""
        columns = self._columns()
        if len(columns) > 1 and (
            len({option.dtype for option in self._item_type.options}) > 1 or not self._item_type.payloads
        ):
            self._give_up()
        return columns[-1]

    @property
    def _holds_numbers(self) -> bool:
        return self._columns()[0].ndim == 1

    def _holds_python_numbers(self) -> bool:
        return self._holds_numbers and all(option.python for option in self._item_type.options)

    def _numbers(self) -> tuple[Array, bool]:
        return (self._filled(), self._holds_python_numbers()) if self._holds_numbers else self._give_up()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._slice(key)
        if scalars.kind_of(key) is not int:
            self._give_up()
        if self._holds_numbers:
            return mixed.from_leaves(self._item_type, [column[key] for column in self._columns()])
        item = primitives.copy(self._filled()[key])
        item.storage.stand_for(self._witness.storage, self._site)
        return item

    def _slice(self, key: slice) -> GrowingList:
        part = GrowingList([], self._site)
        part._copy([column[key] for column in self._columns()], self._item_type)
        is_tail = key.stop is None and key.step is None and (key.start is None or (key.start < 0) is True)
        part._starts_filled = is_tail and self._has_items() is True
        return part

    def _walk(self) -> Callable[[Size], Any]:
        length = self._length

        def item(position: Size) -> Any:
            # Python's loop would go on to the items that its own body appends.
            return self[python_int(position)] if facts().same(self._length, length) else self._give_up()

        return item if length.constant is None else self._give_up()

    def __bool__(self) -> bool:
        return has_items if isinstance(has_items := self._has_items(), bool) else self._give_up()

    def _has_items(self) -> conditions.Truth:
        surely = self._starts_filled or facts().always_at_least(self._length, 1)
        return surely if surely or facts().known(self._length) else conditions.nonnegative(self._length - 1)

    def _is_like_empty(self) -> bool:
        """Whether no rows at all are what NumPy makes of an empty list."""
        return self._holds_numbers and all(option.dtype == FLOAT64 for option in self._item_type.options)

    def _stacked(self, dtype: DType | None = None) -> Array:
        if self._holds_numbers and isinstance(self._item_type, MixedType):
            return vector_of(self._item_type, self._columns(), dtype)
        rows = as_array(self._filled(), dtype)
        if rows.ndim == 1 and rows.dtype != self._filled().dtype and rows.dtype.kind != "f":
            return vector_of(self._item_type, self._columns(), dtype)
        return primitives.copy(rows, range(rows.ndim))

    def _as_array(self, dtype: DType | None) -> Array:
        return self._stacked(dtype) if self._is_like_empty() or self._has_items() is True else self._give_up()

    def _returned_items(self) -> list[Any]:
        return [self._first]

    def _result(self, results: Results) -> Term:
        others = self._witness.storage.twins.keys() - {item.storage for item in cells.arrays_in(self._first)}
        if self._repeats or any(twin.external or results.is_returned(twin) for twin in others):
            self._give_up()
        columns = tuple(results.term(primitives.copy(column)) for column in self._columns())
        kind = self._item_type if self._holds_numbers else None
        return Apply(as_list, (results.term(self._first), Constant(kind), *columns))

    def _finish(self) -> None:
        if self._witness.storage.stale:
            self._give_up()
        capacity = self._room()
        if capacity is not None:
            current().capacities[self._capacity] = capacity
        elif self._home.versions[self._witness.storage] in walk(tracer().scopes[0].nodes):
            self._give_up()  # or else it was made in a capture of a loop's body that was thrown away

    def _room(self) -> Size | None:
        """For how many items. None if that has no bound, or if the loop has unrolled and a plain list would do."""
        if not self._rows or (self._copied is None and self._stores.issubset(self._block)):
            return None
        settled = {node.symbol for node in tracer().scopes[0].nodes[: self._earlier] if node.op == "bind"}
        is_exact = all(symbol in settled or facts().known(symbol) for symbol in self._length.symbols)
        bound = partial(_most, settled if is_exact else set())
        appended, copied = self._most_appends(self._block, bound), bound(self._copied or ZERO)
        if appended is None or copied is None:
            return None
        spare = (appended + copied) * sizes.product(self._rows[0].sizes[1:]) * sum(r.dtype.itemsize for r in self._rows)
        return appended + copied if is_exact or facts().at_least(MAX_SPARE_BYTES, spare) else None

    def _most_appends(self, nodes: Iterable[Node], bound: Bound) -> Size | None:
        """None if a loop that appends has no bound."""
        total = ZERO
        for node in nodes:
            total += node in self._stores
            for region in node.regions:
                inside = self._most_appends(region.nodes, bound)
                runs = _most_runs(node, bound) if inside != 0 else ZERO
                if inside is None or runs is None:
                    return None
                total += inside * runs
        return total


def _most_runs(owner: Node, bound: Bound) -> Size | None:
    if owner.op != "loop":
        return ONE
    return bound(owner.index[1] - owner.index[0]) if len(owner.index) == 2 else None


def _most(settled: set[Symbol | None], count: Size) -> Size | None:
    """A bound in terms of these sizes from data, and of what is known on entry."""
    most = facts().most(count, lambda symbol: not (symbol in settled or facts().known(symbol)))
    return None if most is None else sizes.maximum(most, 0)


def converted(function: Any, items: GrowingList, /, *args: Any, **kwargs: Any) -> Any:
    """One of the `CONVERSIONS`. The result may be deferred, as an empty list has another dtype and rank."""
    if function in _JOINS:
        return registry.invoke(f"np.{function.__name__}", _JOINS[function], items, *args, **kwargs)
    convert = partial(registry.invoke, f"np.{function.__name__}", registry.FUNCTIONS[function])
    has_items = items._is_like_empty() or items._has_items()
    if not isinstance(has_items, PyBool):
        return convert(items if has_items else [], *args, **kwargs)
    if args or kwargs:
        items._give_up()
    if items._holds_numbers and len({option.dtype for option in items._item_type.options}) > 1:
        return items._stacked() if forks.decide(has_items, items._length) else convert([])
    return Split(has_items, items._stacked(), convert([]))


def _stack(items: GrowingList, /, axis: Any = 0) -> Array:
    return _ordered_by(np.stack, _side_by_side(items, axis), items, axis)


def _ordered_by(join: Callable[..., Any], result: Array, items: GrowingList, axis: Any) -> Array:
    along = as_axis(axis, result.ndim)
    return orders.as_from(result, lambda item: join([item, item], along), control.row(items._columns()[-1], ZERO))


def _side_by_side(items: GrowingList, axis: Any) -> Array:
    has_items, message = items._has_items(), "need at least one array to stack"
    if has_items is False:
        raise ValueError(message)
    if isinstance(has_items, PyBool):
        scalars.require(has_items.value, ValueError, message)
    rows = items._stacked()
    return primitives.copy(xp.moveaxis(rows, 0, as_axis(axis, rows.ndim)), range(rows.ndim))


def _concatenate(items: GrowingList, /, axis: Any = 0) -> Array:
    shape = items._columns()[-1].shape[1:]
    along = as_axis(axis, len(shape)) if shape and axis is not None else items._give_up()
    joined_shape = (*shape[:along], python_int(items._length) * shape[along], *shape[along + 1 :])
    return _ordered_by(np.concatenate, xp.reshape(_side_by_side(items, along), joined_shape), items, along)


def _vstack(items: GrowingList, /) -> Array:
    ndim = items._columns()[-1].ndim
    return _concatenate(items) if ndim > 2 else _stack(items) if ndim == 2 else _stack(items)[:, None]


def _hstack(items: GrowingList, /) -> Array:
    ndim = items._columns()[-1].ndim
    return _stack(items) if ndim == 1 else _concatenate(items, int(ndim > 2))


_JOINS: dict[Any, Callable[..., Array]] = {
    np.stack: _stack, np.concatenate: _concatenate, np.vstack: _vstack, np.hstack: _hstack,
}  # fmt: skip
CONVERSIONS = (np.array, np.asarray, *_JOINS)


def as_list(first: list[Any], kind: NumberType | None, *columns: np.ndarray[Any, Any]) -> list[Any]:
    """The real list, after the call."""
    rest = [column[len(first) :] for column in columns]
    return [*first, *(rest[0] if kind is None else real_numbers(kind, rest))]
