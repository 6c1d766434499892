"""Brings values out of the scopes of a branch or loop, and makes one value of those from the two sides of a branch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from polyjit.capture.flow import cells, conditions, deferred, kinds, reachable, views
from polyjit.capture.flow.cells import Cell, Copy, ScalarCell
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import Split, Stored, Unusable, resolve
from polyjit.capture.flow.identities import identities
from polyjit.capture.flow.kinds import ArrayType, MovableType, Type
from polyjit.capture.state import NOTHING, Choices, Frame
from polyjit.capture.values import lineage
from polyjit.capture.values.containers import keep_as_it_is
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.growth import Capacity
from polyjit.ir.sizes import Shape, Size, Symbol
from polyjit.ops.core import layout, orders, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.number_types import NumberType, ScalarType
from polyjit.ops.core.scalars import PyBool, PyInt, PyScalar, PyWide, int_size, python_int
from polyjit.ops.core.tracer import Scope, Storage, facts, tracer

MAX_ALTERNATIVES = 4  # more arrays than this are copied into one
NO_BOUND = 2**31 - 1  # a bound with a term this large is the range of an integer type
_IMMUTABLE = (tuple, str, np.datetime64, np.timedelta64)  # merged item by item, as their identity does not matter
MAX_PATHS = (
    32  # alternatives of a value that no cell can hold; each is another capture of every statement that reads it
)


class Ending:
    """A scope that has been captured, and whose region has yet to be emitted."""

    def __init__(
        self, frame: Frame, scope: Scope, assumed: Shape = (), index: Symbol | None = None, only_if: Truth = True
    ) -> None:
        self._frames = [frame, *frame.state.frames]  # a closure sees their variables as they are after the region
        self.scope, self._assumed, self._index, self._only_if = scope, assumed, index, only_if

    @cached_property
    def _nodes(self) -> set[Node]:
        return set(self.scope.nodes)

    @cached_property
    def _symbols(self) -> set[Symbol | None]:
        return {self._index, *(node.symbol for node in self.scope.nodes)}

    def made(self, storage: Storage) -> bool:
        return storage in self.scope.versions and storage not in self.scope.params

    def outlives(self, value: Value) -> bool:
        """Whether a value can be used after the region as it is."""
        return all(map(self._outlives, reachable.objects(value, opaque=self._frames)))

    def _outlives(self, value: Value) -> bool:
        if isinstance(value, Stored):
            return not value.own and not self.made(value.cell.memory.storage)
        if isinstance(value, PyInt):
            return self._symbols.isdisjoint(value.value.symbols)
        if isinstance(value, PyWide):
            return all(map(self._outlives, value.value.limbs))
        if isinstance(value, PyScalar):
            value = vars(value)["value"]
        if not isinstance(value, Array):
            return not isinstance(value, Iterator) or isinstance(value, Borrowed)
        if value.scalar:
            return value.scalar not in self._nodes
        return not self.made(value.storage) and not self.inner_symbols(value)

    def inner_symbols(self, view: Array) -> list[Symbol]:
        return [symbol for symbol in sizes.in_order(views.symbols_of(view)) if symbol in self._symbols]

    def largest(self, extent: Size) -> Size | None:
        """A bound on a size that has a meaning before the region."""
        bound = facts().most(extent, self._symbols.__contains__)
        return None if bound is None or any(factor >= NO_BOUND for _, factor in bound.terms) else bound

    def can_allocate(self, kind: Type) -> bool:
        """Whether a cell of this type can be made before the region."""
        shapes = [part.shape for part in kinds.parts(kind) if isinstance(part, ArrayType)]
        extents = [extent for shape in shapes for extent in shape]
        outside = self._symbols.isdisjoint(sizes.symbols_of(extents))
        return outside and all(facts().known(n) or facts().always_at_least(n, 0) for n in extents)

    def type_of(self, value: Value) -> Type:
        with tracer().inside(self.scope, self._assumed):
            return kinds.type_of(value)

    def emit(self, body: Callable[[], object]) -> None:
        with tracer().inside(self.scope, self._assumed):
            conditions.emit_if(self._only_if, body)

    def put(self, cell: Cell, value: Value) -> None:
        self.emit(partial(cell.put, value))


class Merger:
    def __init__(self, choices: Choices, site: Hashable) -> None:
        self._choices, self._site = choices, site
        self._copies: list[Copy] = []
        self._done: dict[tuple[int, ...], tuple[Value, ...]] = {}  # one object under two names stays one

    def finish(self) -> None:
        """To be called once the region has been emitted."""
        for copy, original in self._copies:
            copy.stand_for(original, self._site)

    def _once(self, key: tuple[Value, ...], compute: Callable[[], Value]) -> Value:
        identities = tuple(map(id, key))
        if identities not in self._done:
            self._done[identities] = (compute(), key)
        return self._done[identities][0]

    def _fill(self, kind: Type, name: str, *sides: tuple[Ending, Value]) -> Cell:
        cell = cells.cell_for(kind, name)
        for side, value in sides:
            side.put(cell, value)
            self._copies += cell.copies(value)
        return cell

    def export(self, side: Ending, value: Value, name: str) -> Value:
        """A value for use after the region, on the paths that went through this scope."""
        if side.outlives(value):
            return value
        return self._once((side, value), partial(self._export, side, value, name))

    def _export(self, side: Ending, value: Value, name: str) -> Value:
        if (parts := deferred.unpack(value)) is not None:
            return deferred.copied(parts[0], [self.export(side, item, name) for item in parts[1]], [value])
        if isinstance(value, Stored) and isinstance(value.cell, ScalarCell) and value.cell.is_extent:
            return self._export_size(side, value, value.cell.most, name)
        kind = side.type_of(value)
        if isinstance(kind, NumberType | MovableType) or (isinstance(kind, ArrayType) and self._is_copied(side, value)):
            return self._fill(kind, name, (side, value)).load()
        if isinstance(value, Array):
            view = self._in_a_corner(side, value, name) if side.made(value.storage) else value
            return views.by_symbols(view, {s: self._export_symbol(side, s, name) for s in side.inner_symbols(view)})
        if not isinstance(value, Split):
            raise Unsupported(
                "it is made inside a loop or branch, and has no form in compiled code; "
                "make it before that, or keep its numbers and arrays instead"
            )
        test, then, otherwise = (self.export(side, part, name) for part in (value.test, value.then, value.otherwise))
        return replace(either(self._choices, self._site, deferred.as_test(test), then, otherwise), onward=value.onward)

    def _export_symbol(self, side: Ending, symbol: Symbol, name: str) -> Value:
        """Once for all the arrays that have it, so that they still agree."""
        value = sizes.size(symbol)
        return self._once((side, symbol), partial(self._export_size, side, python_int(value), value, name))

    def _export_size(self, side: Ending, value: Value, most: Size | None, name: str) -> Stored:
        """An integer that places a view or gives its length, with its bound."""
        kind = side.type_of(value)
        assert isinstance(kind, ScalarType)
        cell = ScalarCell(kind, name, most and side.largest(most), is_extent=True)
        side.put(cell, value)
        return cell.load()

    def _is_copied(self, side: Ending, value: Value) -> bool:
        """Whether arrays leave a scope as copies in a cell.

        For a view of older memory, such as `x[i]`, that is a speculation, which fails if either is written later.
        """
        arrays = deferred.alternatives(value)
        if any(map(side.outlives, arrays)) or not side.can_allocate(side.type_of(value)):
            return False
        return self._site not in self._choices.conservative or all(side.made(as_array(a).storage) for a in arrays)

    def _in_a_corner(self, side: Ending, array: Array, name: str) -> Array:
        """Copy an array into one that is as large as it can be, or into a growable buffer if that has no bound."""
        kind = varying_room(kinds.array_type(array), list(map(side.largest, array.sizes)))
        if kind is None:
            raise Unsupported(
                "its shape is decided inside a loop or branch that runs in compiled code; "
                "allocate it before that, and fill it"
            )
        memory = (cell := cells.ArrayCell(kind, name)).memory
        corner = views.corner(memory, array.sizes)
        side.emit(partial(cell.put_in_corner, array))
        self._copies.append((memory.storage, array.storage))
        return corner

    def merge(self, test: PyBool, sides: list[Ending], values: list[Value], name: str, onward: bool | None) -> Value:
        """The value after a branch."""
        a, b = values
        if a is b:
            return a
        if a is NOTHING or b is NOTHING:
            return self.export(sides[a is NOTHING], values[a is NOTHING], name)
        if unusable := [value for value in values if isinstance(value, Unusable)]:
            return unusable[0]
        if isinstance(a, bool) and isinstance(b, bool):
            return test if a else self._once((test,), partial(conditions.negated, test))
        return self._once((a, b), partial(self._merge, test, sides, values, name, onward))

    def _merge(self, test: PyBool, sides: list[Ending], values: list[Value], name: str, onward: bool | None) -> Value:
        first, second = map(deferred.unpack, values)
        both_old = all(map(Ending.outlives, sides, values))
        stay_apart = both_old or any(map(lineage.is_never_copied, values))
        if first and second and first[0] == second[0] and (issubclass(first[0].kind, _IMMUTABLE) or not stay_apart):
            for value in values:
                keep_as_it_is(value)
            pairs = zip(first[1], second[1], strict=True)
            items = [self.merge(test, sides, list(pair), name, onward) for pair in pairs]
            return deferred.copied(first[0], items, values)
        kind = kinds.common(*map(Ending.type_of, sides, values))
        if isinstance(kind, NumberType | kinds.Fixed) or (isinstance(kind, ArrayType) and self._copy(sides, values)):
            return self._fill(kind, name, *zip(sides, values, strict=True)).load()
        if isinstance(kind, MovableType) and not any(map(_holds_older, sides, values)):
            return self._fill(kind, name, *zip(sides, values, strict=True)).load()
        if (union := _few_types(sides, values)) is not None:
            return self._fill(union, name, *zip(sides, values, strict=True)).load()
        then, otherwise = (self.export(side, value, name) for side, value in zip(sides, values, strict=True))
        return replace(either(self._choices, self._site, test, then, otherwise), onward=onward)

    def _copy(self, sides: list[Ending], values: list[Value]) -> bool:
        """Whether the arrays on the two sides should meet in one cell."""
        many = sum(len(deferred.alternatives(value)) for value in values) > MAX_ALTERNATIVES
        if many and self._site not in self._choices.conservative:
            return all(side.can_allocate(side.type_of(value)) for side, value in zip(sides, values, strict=True))
        return all(map(self._is_copied, sides, values))

    def merge_number(self, sides: list[Ending], values: list[Value], before: Value, name: str) -> Stored | None:
        """A variable that is a number on both sides gets a cell of its own, or keeps the one that it has."""
        live = [(side, value) for side, value in zip(sides, values, strict=True) if value is not NOTHING]
        if not live or values[0] is values[1] or (len(live) == 1 and live[0][0].outlives(live[0][1])):
            return None
        types = [side.type_of(value) for side, value in live]
        kind = kinds.common(types[0], types[-1]) if all(isinstance(t, NumberType) for t in types) else None
        if not isinstance(kind, NumberType):
            return None
        own = cells.own_cell(before, kind)
        cell = own or cells.number_cell(kind, name)
        for side, value in live:
            side.emit(partial(cell.update if own else cell.put, value))
        return Stored(cell, own=True, like=kind)


def _holds_older(side: Ending, value: Value) -> bool:
    return any(map(side.outlives, deferred.alternatives(value)))


def _few_types(sides: list[Ending], values: list[Value]) -> Type | None:
    """The type of many numbers and constants, such as a best candidate that is None at first.

    Each branch would otherwise add an alternative, and one cell for each type holds them all.
    """
    alternatives = [
        (side, one) for side, value in zip(sides, values, strict=True) for one in deferred.alternatives(value)
    ]
    if len(alternatives) <= MAX_ALTERNATIVES:
        return None
    union = kinds.join(*map(Ending.type_of, sides, values))
    are_plain = all(
        isinstance(kind := side.type_of(one), NumberType) or (isinstance(kind, kinds.Fixed) and side.outlives(one))
        for side, one in alternatives
    )
    return union if are_plain and len(kinds.options(union)) < len(alternatives) else None


def either(choices: Choices, site: Hashable, test: PyBool | Stored, then: Value, otherwise: Value) -> Split:
    """`then if test else otherwise`, for two values that both outlive the branch."""
    split = Split(test, then, otherwise)
    alternatives = deferred.alternatives(split)
    if len(alternatives) > MAX_PATHS:
        raise Unsupported(
            f"it may be any of more than {MAX_PATHS} values, as data decides; give it one type on every path"
        )
    plain = all(map(kinds.is_array, alternatives))
    if plain and site not in choices.conservative and isinstance(kinds.type_of(split), ArrayType):
        return replace(split, blend=partial(_blend_arrays, site))
    return split


def _blend_arrays(site: Hashable, split: Split) -> Array:
    """A choice for each element, which fuses with whatever reads it."""
    arrays = as_array(resolve(split.then)), as_array(resolve(split.otherwise))
    order = layout.memory_order(arrays[0])
    chosen = primitives.choose(selector(split), *(layout.permute(array, order) for array in arrays))
    blend = primitives.copy(layout.unpermute(chosen, order))
    if numbering := identities():
        number = primitives.apply("where", split.condition.value, *map(numbering.number, arrays))
        numbering.note_copy(blend, lambda: number)
    return cells.stand_in(blend, list(arrays), site)


def selector(split: Split) -> Size:
    """A size that is nonnegative where a split's test holds."""
    condition = split.condition
    return int_size(condition) - 1 if condition.nonnegative is None else condition.nonnegative


def varying_room(kind: ArrayType, bounds: list[Size | None]) -> ArrayType | None:
    """Memory for arrays whose extents have these bounds. One axis may have none: it goes outermost, and can grow."""
    unbounded = [axis for axis, bound in enumerate(bounds) if bound is None]
    order = (*unbounded, *(axis for axis in kind.order if axis not in unbounded))
    if len(unbounded) > 1 or not orders.can_stand_for(order, kind.order):
        return None
    shape = tuple(sizes.size(Capacity()) if bound is None else sizes.maximum(bound, 0) for bound in bounds)
    return replace(kind, shape=shape, order=order)
