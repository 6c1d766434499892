"""Cells: the memory through which a Python value leaves a branch, or passes from one iteration to the next."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial

from polyjit.capture.flow import conditions, deferred, kinds
from polyjit.capture.flow.deferred import NumberCell, Split, Stored, resolve
from polyjit.capture.flow.identities import identities
from polyjit.capture.flow.kinds import ArrayType, ContainerType, Fixed, MovableType, Type, UnionType
from polyjit.capture.values.containers import keep_as_it_is
from polyjit.capture.values.protocol import Movable, Value
from polyjit.ir import growth
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops.core import buffers, layout, mixed, number_types, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.number_types import SMALL, MixedType, NumberType, ScalarType
from polyjit.ops.core.scalars import PyInt, python_int
from polyjit.ops.core.tracer import Storage, facts, tracer

FLAG = ScalarType(BOOL, python=True)
COUNT = ScalarType(INT64, python=True, small=True, nonnegative=True)
SHORT = 2**24  # float32 holds every integer up to this

Copy = tuple[Storage, Storage]  # a cell's memory, and that of an array which is copied into it


class Cell:
    type: Type

    def load(self) -> Value:
        """The value to give a variable that lives in this cell. For a number it is a `Stored`, read when it is used."""
        raise NotImplementedError

    def put(self, value: Value) -> None:
        if isinstance(value, Split):
            conditions.emit_if(value.condition, lambda: self.put(value.then), lambda: self.put(value.otherwise))
        else:
            self._put(value)

    def update(self, value: Value) -> None:
        """`put`, into a cell that holds a value already."""
        self.put(value)

    def _put(self, value: Value) -> None:
        """A cell with no memory has nothing to do."""

    def copies(self, value: Value) -> list[Copy]:
        """The arrays that `put` copies, on any path."""
        return [copy for alternative in deferred.alternatives(value) for copy in self._copies(alternative)]

    def _copies(self, value: Value) -> list[Copy]:
        return []

    def storages(self) -> list[Storage]:
        """The memory that it has for arrays."""
        return []

    def spare(self, name: str) -> Cell:
        """Another cell that can hold the same."""
        return cell_for(self.type, name)


def arrays_in(value: Value) -> list[Array]:
    """Every array in a value. A `Movable` counts as its token."""
    parts = (part._token if isinstance(part, Movable) else part for part in deferred.contents(value))
    return list(filter(kinds.is_array, parts))


def cell_for(kind: Type, name: str) -> Cell:
    match kind:
        case ScalarType() | MixedType():
            return number_cell(kind, name)
        case ArrayType():
            return ArrayCell(kind, name)
        case ContainerType():
            return _ContainerCell(kind, name)
        case MovableType():
            return _MovableCell(kind, name)
        case UnionType():
            return _UnionCell(kind, name)
    assert isinstance(kind, Fixed)
    return _FixedCell(kind)


class ScalarCell(Cell):
    type: ScalarType

    def __init__(self, kind: ScalarType, name: str, most: Size | None = None, *, is_extent: bool = False) -> None:
        """`is_extent`: it places a view or gives its length, so it is read even on paths with no use for it."""
        self.type, self._name, self.most, self.is_extent = kind, name, most, is_extent
        self.memory = _scalar(kind.dtype, name)
        self._reads: dict[Symbol, Array] = {}
        if is_extent:
            self.put(0)

    def load(self) -> Stored:
        return Stored(self)

    def read(self) -> mixed.Number:
        kind, value = self.type, primitives.as_scalar(self.memory)
        if not kind.python:
            return value
        if kind.dtype != INT64:
            return scalars.from_array(value)
        # Wider than its limits, so that the first capture of a loop's body goes the way that later iterations do.
        limit = SHORT if kind.limits and max(map(abs, kind.limits)) <= SHORT else SMALL
        low, high = (-limit, limit) if kind.small else (None, None)
        whole = layout.bind(value.read(), self._name, 0 if kind.nonnegative else low, high)
        self._reads.update(dict.fromkeys(whole.symbols, value))
        facts().limit(whole, self.most)
        number_types.note_limits(whole, kind)
        return python_int(whole)

    def _put(self, value: Value) -> None:
        if not _is_own(value, self):
            primitives.scatter(self.memory, (), self._as_scalar(resolve(value)), ())

    def _as_scalar(self, value: Value) -> Array:
        if isinstance(value, PyInt) and self.type.small:
            # As an addition to the cell, `count += 1` is a reduction like any other.
            for symbol in value.value.symbols & self._reads.keys():
                if value.value.slope(symbol) == 1 and len(value.value.symbols & self._reads.keys()) == 1:
                    return primitives.apply("add", self._reads[symbol], primitives.positions((), value.value - symbol))
        return as_array(value, self.type.dtype)


class MixedCell(Cell):
    """For a number whose class depends on the path taken: a scalar for each of its flags and payloads."""

    type: MixedType
    most: Size | None = None

    def __init__(self, kind: MixedType, name: str) -> None:
        self.type = kind
        self._flags = [_scalar(BOOL, f"{name}_is_{_class_name(option)}") for option in kind.options[1:]]
        self._payloads = {dtype: _scalar(dtype, name) for dtype in kind.payloads}
        self._leaves = [*self._flags, *self._payloads.values()]
        self.memory = self._leaves[0]

    def load(self) -> Stored:
        return Stored(self)

    def read(self) -> mixed.Number:
        return mixed.from_leaves(self.type, list(map(primitives.as_scalar, self._leaves)))

    def _put(self, value: Value) -> None:
        if not _is_own(value, self):
            for memory, leaf in zip(
                self._leaves, mixed.leaves(mixed.as_number(resolve(value)), self.type), strict=True
            ):
                primitives.scatter(memory, (), leaf, ())

    def update(self, value: Value) -> None:
        """Writes no more than it must, and sets a flag by an OR, so that an accumulator stays a reduction."""
        if isinstance(value, Split):
            conditions.emit_if(value.condition, lambda: self.update(value.then), lambda: self.update(value.otherwise))
        elif not _is_own(value, self):
            number = mixed.as_number(resolve(value))
            payloads = [mixed.payload(number, self.type, dtype) for dtype in self._payloads]
            for memory, leaf in zip(self._leaves, [*mixed.flags(number, self.type), *payloads], strict=True):
                if isinstance(leaf, bool):
                    primitives.scatter(memory, (), primitives.constant(leaf, BOOL), (), "bitwise_or" if leaf else "")
                elif leaf is not None and leaf.read() is not primitives.snapshot(memory):
                    primitives.scatter(memory, (), leaf, ())


def _scalar(dtype: DType, name: str) -> Array:
    memory = primitives.empty((), dtype)
    memory.read().origin.name = name
    return memory


def _class_name(kind: ScalarType) -> str:
    return type(kind.dtype.type().item()).__name__ if kind.python else kind.dtype.name


def _is_own(value: Value, cell: NumberCell) -> bool:
    return isinstance(value, Stored) and value.own and value.cell is cell


def number_cell(kind: NumberType, name: str) -> ScalarCell | MixedCell:
    return ScalarCell(kind, name) if isinstance(kind, ScalarType) else MixedCell(kind, name)


def own_cell(value: Value, kind: Type) -> ScalarCell | MixedCell | None:
    """The cell that a variable with this value has to itself, if that can hold a new value of this type."""
    if not (isinstance(value, Stored) and value.own and isinstance(value.cell, ScalarCell | MixedCell)):
        return None
    return value.cell if kinds.common(value.cell.type, kind) == value.cell.type else None


class ArrayCell(Cell):
    type: ArrayType

    def __init__(self, kind: ArrayType, name: str) -> None:
        self.type = kind
        self._in_order = primitives.empty(tuple(kind.shape[axis] for axis in kind.order), kind.dtype)
        self._in_order.read().origin.name = name
        self.memory = layout.unpermute(self._in_order, kind.order)
        self.memory.storage.hides_gaps, self.memory.storage.swapped = kind.has_gaps, kind.swapped
        self._number = _scalar(INT64, f"{name}_number") if (numbering := identities()) else None
        if numbering and self._number is not None:
            primitives.scatter(self._number, (), primitives.constant(0, INT64), ())
            numbering.note_copy(self.memory, partial(primitives.as_scalar, self._number))

    def load(self) -> Array:
        return self.memory

    @property
    def loaded(self) -> Array:
        """The array that `load` returned most recently."""
        return self.memory

    def _put(self, value: Value) -> None:
        if value is not self.memory and growth.is_growable(self._in_order.sizes):
            self._put_number(as_array(value))
            source = buffers.contents(as_array(value).storage)
            buffers.copy_rows(self._in_order, source, source.sizes[0])
        elif value is not self.memory:
            self.put_in_corner(as_array(value))

    def _put_number(self, array: Array) -> None:
        if (numbering := identities()) and self._number is not None:
            primitives.scatter(self._number, (), numbering.number(array), ())

    def put_in_corner(self, array: Array) -> None:
        """Copy an array into the leading part of the cell, as in `cell[:n, :m] = array`."""
        self._put_number(array)
        in_order = layout.permute(array, self.type.order)
        if growth.is_growable(self._in_order.sizes):
            buffers.reserve(self._in_order, in_order.sizes[0])
        primitives.scatter(self._in_order, self._in_order.index, in_order, ())

    def _copies(self, value: Value) -> list[Copy]:
        return [(self.memory.storage, as_array(value).storage)]

    def storages(self) -> list[Storage]:
        return [self.memory.storage]


class _MovableCell(Cell):
    def __init__(self, kind: MovableType, name: str) -> None:
        self.type, self._value = kind, kind.sample._blank(name)

    def load(self) -> Movable:
        return self._value

    def _put(self, value: Value) -> None:
        if value is not self._value:
            assert isinstance(value, Movable)
            self._value._take_over(value)

    def _copies(self, value: Value) -> list[Copy]:
        return [(own.storage, token.storage) for own in arrays_in(self._value) for token in arrays_in(value)]

    def storages(self) -> list[Storage]:
        return [token.storage for token in arrays_in(self._value)]


class _FixedCell(Cell):
    type: Fixed

    def __init__(self, kind: Fixed) -> None:
        self.type = kind

    def load(self) -> Value:
        return self.type.value


class _ContainerCell(Cell):
    type: ContainerType

    def __init__(self, kind: ContainerType, name: str) -> None:
        self.type = kind
        names = (key if isinstance(key, str) else name for key in kind.form.keys)
        self._items = list(map(cell_for, kind.items, names))
        self._sources: list[Value] = []

    def load(self) -> Value:
        return deferred.copied(self.type.form, [item.load() for item in self._items], self._sources)

    def _pairs(self, value: Value) -> Iterator[tuple[Cell, Value]]:
        parts = deferred.unpack(value)
        assert parts is not None
        return zip(self._items, parts[1], strict=True)

    def _put(self, value: Value) -> None:
        keep_as_it_is(value)
        self._sources.append(value)
        for cell, item in self._pairs(value):
            cell.put(item)

    def _copies(self, value: Value) -> list[Copy]:
        return [copy for cell, item in self._pairs(value) for copy in cell.copies(item)]

    def storages(self) -> list[Storage]:
        return [storage for cell in self._items for storage in cell.storages()]


class _UnionCell(Cell):
    """A cell for each option, and a flag for each but the last."""

    type: UnionType

    def __init__(self, kind: UnionType, name: str) -> None:
        self.type = kind
        self._options = [cell_for(option, name) for option in kind.options]
        self._flags = [ScalarCell(FLAG, f"{name}_kind") for _ in kind.options[1:]]

    def load(self) -> Value:
        value = self._options[-1].load()
        for flag, option in reversed(list(zip(self._flags, self._options, strict=False))):
            value = Split(flag.load(), option.load(), value)
        return value

    def _option(self, value: Value) -> Cell:
        invariant = [
            part.value for part in kinds.parts(self.type) if isinstance(part, Fixed) and kinds.is_array(part.value)
        ]
        kind = kinds.type_of(value, invariant)
        return next(cell for cell in self._options if kinds.common(cell.type, kind) is not None)

    def _put(self, value: Value) -> None:
        chosen = self._option(value)
        chosen.put(value)
        for flag, option in zip(self._flags, self._options, strict=False):
            flag.put(option is chosen)

    def _copies(self, value: Value) -> list[Copy]:
        return self._option(value).copies(value)

    def storages(self) -> list[Storage]:
        return [storage for cell in self._options for storage in cell.storages()]


def release(storage: Storage) -> None:
    """Forget the aliases of a cell that is about to be filled with another array."""
    for alias in storage.aliases:
        del alias.aliases[storage]
    storage.aliases.clear()
    storage.sharing.clear()
    storage.stale = frozenset()


def stand_in(array: Array, originals: list[Array], site: Hashable) -> Array:
    """Mark a new array as holding the elements of whichever of these Python would have."""
    for original in originals:
        tracer().version(original.storage)  # it must not be stale
        array.storage.stand_for(original.storage, site)
        array.storage.hides_gaps |= orders.has_gaps(original)
        array.storage.swapped = original.swapped
    return array
