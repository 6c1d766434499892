"""Arrays whose length changes from one iteration to the next, as in `x = x[keep]`.

The array is the leading part of its cell, as in `cell[:length]`. The cell is a growable buffer, unless the length has a
bound that no iteration outgrows, as that of a selection has. Then the cell has that size, for two reasons: a buffer
grows along one axis only, and `a = a[keep][:, keep]` varies in two; and a loop around a buffer cannot have threads.

Axes that are always equally long, as those of two arrays filtered by one mask, share the cell of their length, so the
body sees one size for both.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import reduce

from polyjit.capture.flow import cells, deferred, kinds, views
from polyjit.capture.flow.carried import Plan
from polyjit.capture.flow.cells import COUNT, ArrayCell, Copy, ScalarCell
from polyjit.capture.flow.deferred import Packed, resolve
from polyjit.capture.flow.kinds import ArrayType, VaryingType
from polyjit.capture.flow.merging import Ending, varying_room
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir import growth, sizes, tree
from polyjit.ir.sizes import Size
from polyjit.ops.core import layout, orders
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.scalars import int_size, python_int
from polyjit.ops.core.tracer import facts

Lengths = dict[Hashable, ScalarCell]


class VaryingCell(ArrayCell):
    def __init__(self, kind: VaryingType, name: str, shared: Lengths) -> None:
        super().__init__(kind.room, name)
        self._kind, self._loaded = kind, self.memory
        self._lengths: dict[int, ScalarCell] = {}
        for axis, key in kind.lengths.items():
            if key not in shared:
                most = None if growth.is_growable(kind.room.shape[axis:]) else kind.room.shape[axis]
                shared[key] = ScalarCell(COUNT, f"{name}_length", most, is_extent=True)
            self._lengths[axis] = shared[key]

    def load(self) -> Array:
        lengths = {axis: int_size(cell.read()) for axis, cell in self._lengths.items()}
        self._loaded = views.corner(self.memory, tuple(lengths.get(k, n) for k, n in enumerate(self.memory.sizes)))
        return self._loaded

    @property
    def loaded(self) -> Array:
        return self._loaded

    def spare(self, name: str) -> VaryingCell:
        return VaryingCell(self._kind, name, {})

    def _put(self, value: Value) -> None:
        if value is self._loaded:
            return
        self.put_in_corner(array := as_array(resolve(value)))
        for axis, cell in self._lengths.items():
            cell.put(python_int(array.sizes[axis]))

    def _copies(self, value: Value) -> list[Copy]:
        return [(self.memory.storage, array.storage) for array in cells.arrays_in(value)]


def types_on_entry(initial: dict[str, Value]) -> dict[str, VaryingType]:
    """The types with which variables enter a loop, where an earlier branch has decided their length."""
    found = {name: _arrays_of(v) for name, v in initial.items() if any(map(_is_view, deferred.alternatives(v)))}
    types = {name: _holding(name, None, arrays, []) for name, arrays in found.items() if arrays}
    return _with_shared_lengths({n: kind for n, kind in types.items() if kind and kind.lengths}, {}, initial, initial)


def _is_view(value: Value) -> bool:
    return isinstance(value, Packed) and value.form.kind is Array


def types_of(plan: Plan, final: dict[str, Value], endings: list[Ending], *, any_change: bool) -> dict[str, VaryingType]:
    """For those of the variables that end an iteration as arrays whose length is decided inside the loop.

    With `any_change`, also for those whose lengths are known and differ. Unrolling gives those better code.
    """
    before = {name: kind for name, kind in plan.types.items() if isinstance(kind, VaryingType)}
    firsts = {name: [value] for name, value in plan.initial.items() if name not in before}
    # Reading a length adds to the scope, so all are read before the endings are asked about it.
    found = {name: _arrays_of(*firsts.get(name, ()), value) for name, value in final.items()}
    types = {}
    for name, arrays in found.items():
        from_data = not all(end.can_allocate(kinds.type_of(array)) for array in arrays for end in endings)
        if name in before or from_data or (any_change and len({kinds.type_of(array) for array in arrays}) > 1):
            if not arrays or (name in before and not _are_alike(before[name].room, arrays)):
                raise Unsupported(
                    f"the dtype or the number of axes of `{name}` changes from one iteration to the next; "
                    "give it its final dtype and axes before the loop"
                )
            if not (kind := _holding(name, before.get(name), arrays, endings)):
                raise Unsupported(
                    f"`{name}` grows along more than one axis in a loop; append to a list, and join that after the loop"
                )
            types[name] = kind
    return _with_shared_lengths(types, before, plan.initial, final)


def _arrays_of(*values: Value) -> list[Array]:
    """Each array that these values may be, if they are all arrays of one dtype and rank."""
    options = [option for value in values for option in deferred.alternatives(value)]
    if not all(kinds.is_array(option) or _is_view(option) for option in options):
        return []
    arrays = [as_array(resolve(option)) for option in options]
    return arrays if len({(array.dtype, array.swapped, array.ndim) for array in arrays}) == 1 else []


def _are_alike(room: ArrayType, arrays: list[Array]) -> bool:
    return all((a.dtype, a.swapped, a.ndim) == (room.dtype, room.swapped, len(room.shape)) for a in arrays)


def _holding(name: str, old: VaryingType | None, arrays: list[Array], endings: list[Ending]) -> VaryingType | None:
    """A type with room for these arrays too. None if more than one axis has no bound outside the loop."""
    first = arrays[0]
    room = old.room if old else kinds.array_type(first)
    lengths, shape = dict(old.lengths) if old else {}, list[Size | None]()
    if not all(orders.can_stand_for(room.order, layout.memory_order(array)) for array in arrays):
        raise Unsupported(
            f"the order of `{name}` in memory changes in a loop, and a reshape could show that; "
            "make it contiguous with `np.ascontiguousarray`"
        )
    room = replace(room, has_gaps=room.has_gaps or any(map(orders.has_gaps, arrays)))
    for axis, had in enumerate(room.shape):
        extents = [facts().normal(array.sizes[axis]) for array in arrays]
        if not all(facts().same(n, had) for n in extents) or not _is_decided_before(had, endings):
            lengths.setdefault(axis, (name, axis))
        if axis in lengths and not growth.is_growable((had,)):
            bound = _largest([_outside(extent, endings) for extent in (had, *extents)])
            shape.append(bound if old is None or bound == had else None)  # one that a capture has outgrown is none
        else:
            shape.append(had)
    if None not in shape:
        return VaryingType(replace(room, shape=tuple(bound for bound in shape if bound is not None)), lengths)
    grown = varying_room(room, [None if bound is None or growth.is_growable((bound,)) else bound for bound in shape])
    return VaryingType(grown, lengths) if grown else None


def _is_decided_before(extent: Size, endings: list[Ending]) -> bool:
    return all(ending.outlives(python_int(extent)) for ending in endings)


def _outside(extent: Size, endings: list[Ending]) -> Size | None:
    """A bound that is known on entry, which lets the memory be planned ahead, or else one from before the loop."""
    bound = facts().most(extent, lambda symbol: not facts().known(symbol))
    if bound is not None and not tree.is_loose(bound):
        return bound
    bound = extent
    for ending in reversed(endings):
        bound = None if bound is None else ending.largest(bound)
    return bound


def _largest(bounds: list[Size | None]) -> Size | None:
    """Their maximum, without the loop's own assumptions: the cell gets its first value even if no iteration runs."""
    found = [bound for bound in bounds if bound is not None]
    with facts().assuming_nothing():
        return reduce(layout.larger, [*found, sizes.ZERO]) if len(found) == len(bounds) else None


def _with_shared_lengths(
    types: dict[str, VaryingType], before: dict[str, VaryingType], initial: dict[str, Value], final: dict[str, Value]
) -> dict[str, VaryingType]:
    """Give one key to the axes that start equally long, and have been so after every path through the body so far."""
    carried = [name for name in types if name in initial]
    paths = [
        {name: as_array(resolve(value)) for name, value in zip(carried, path, strict=True)}
        for values in (initial, final)
        for path in deferred.paths([values[name] for name in carried])
    ]
    firsts: dict[Hashable, Hashable] = {}

    def key(name: str, axis: int) -> Hashable:
        if name not in carried:
            return name, axis
        history = before[name].lengths.get(axis) if name in before else None
        return firsts.setdefault((history, *(facts().normal(path[name].sizes[axis]) for path in paths)), (name, axis))

    return {name: replace(kind, lengths={a: key(name, a) for a in kind.lengths}) for name, kind in types.items()}
