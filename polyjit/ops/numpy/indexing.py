"""Subscripts: views for basic indices, and direct gathers and scatters for index arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import EllipsisType

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import AXES, ONE, OPERANDS, ZERO, Shape, Size, Symbol, size
from polyjit.ops.core import layout, orders, primitives, registry
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import Convertible, Range, as_array, as_element, as_index_array, as_size, is_integer
from polyjit.ops.core.layout import larger, smaller
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.primitives import apply, cast, constant, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyInt, kind_of, only_element
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import masks


@dataclass(frozen=True, eq=False)
class Found:
    """One of the axes of a mask, whose positions are known to be in range."""

    positions: Array  # in C order, and the same for all its axes
    along: Callable[[Size], Size]  # the place on this axis of such a position


Entry = Size | Array | Found | slice | EllipsisType | None  # one part of a subscript


@dataclass(frozen=True, eq=False)
class Access:
    """The elements that a subscript picks: `array[position]` for each point of `shape`."""

    array: Array
    position: Shape
    shape: Shape
    operands: list[Array]


@defines(method="__getitem__")
def getitem(array: Array, key: object) -> Array:
    entries = _entries(key)
    if not any(isinstance(entry, Array) for entry in entries):
        result = _basic(array, _expand(array, entries))
        return result if result.ndim or ... in _markers(entries) else primitives.as_scalar(result)
    picked = access(array, entries)
    result = primitives.gather(picked.array, picked.position, picked.shape, picked.operands)
    if (mask := _lone_mask(entries)) is not None and mask.ndim == array.ndim:
        masks.remember(result, mask, array)
    result = orders.where_it_shows(result, lambda: _order_of_gather(array, entries))
    result.storage.swapped = array.swapped and not result.scalar
    return result


def _order_of_gather(array: Array, entries: list[Entry]) -> list[int]:
    """As NumPy has it for small arrays that are laid out alike."""

    def like(entry: Entry) -> np.ndarray | int | slice | EllipsisType | None:
        assert not isinstance(entry, Found)  # masks are not expanded yet
        if isinstance(entry, Array):
            return orders.sample(entry, entry.dtype)
        return 0 if isinstance(entry, Size) else slice(None) if isinstance(entry, slice) else entry

    return orders.order_of(orders.sample(array)[tuple(map(like, entries))])


@defines(method="__setitem__")
def setitem(array: Array, key: object, value: object) -> None:
    if array.scalar:
        raise TypeError("a NumPy scalar does not support item assignment")
    entries = _entries(key)
    if not any(isinstance(entry, Array) for entry in entries):
        target = _basic(array, _expand(array, entries))
        if not (isinstance(value, Array) and _same_view(target, value)):  # as `x[1:] += y` ends
            value = as_element(value, array.dtype)
            if value.ndim and not target.ndim and ... not in _markers(entries):
                value = only_element(value, ValueError)
            primitives.assign(target, layout.fit(value, target.sizes))
    elif (mask := _lone_mask(entries)) is None or not _assign_where(array, mask, value):
        picked = access(array, entries)
        value = as_array(value, array.dtype)
        if mask is not None and mask.ndim == array.ndim and value.ndim > 1:
            raise TypeError("assignment through a boolean mask requires a 0 or 1-dimensional input")
        primitives.scatter(picked.array, picked.position, layout.fit(value, picked.shape), picked.operands)


def _same_view(a: Array, b: Array) -> bool:
    same_place = a.storage is b.storage and (a.index, a.sizes, a.lenses) == (b.index, b.sizes, b.lenses)
    return same_place and a.writeable and (a.storage.written or not a.storage.external)


def _lone_mask(entries: list[Entry]) -> Array | None:
    """The mask, if it covers the leading axes and everything else is taken whole."""
    first, *rest = entries
    whole = all(e is ... or (isinstance(e, slice) and e.start is e.stop is e.step is None) for e in rest)
    return first if isinstance(first, Array) and first.dtype == BOOL and whole and len(rest) < 2 else None


def _assign_where(array: Array, mask: Array, value: object) -> bool:
    """Assign without finding the positions, if the value does not depend on their order."""
    selection = masks.selection(value, mask) if mask.ndim == array.ndim else None
    value = as_array(selection.values if selection else value, array.dtype)
    if mask.ndim > array.ndim or (not selection and value.ndim > array.ndim - mask.ndim):
        return False
    _check_mask(mask, array.sizes)
    mask = layout.insert_axes(mask, range(mask.ndim, array.ndim))
    primitives.assign(array, layout.broadcast(value, array.sizes), mask)
    return True


def _check_mask(mask: Array, shape: Shape) -> None:
    for have, want in zip(mask.sizes, shape, strict=False):
        layout.require_equal(have, want, "boolean index did not match indexed array", IndexError)


def _entries(key: object) -> list[Entry]:
    """Each part of a subscript as None, Ellipsis, a slice, a size, or an array."""

    def entry(part: object) -> Entry:
        if part is None or part is ... or isinstance(part, slice):
            return part
        if is_integer(part):
            return as_size(part)
        if isinstance(part, Mixed):
            return entry(part.decided())
        if not isinstance(part, Array | list | tuple | range | Range | Convertible) and kind_of(part) is not bool:
            raise IndexError("only integers, slices, ellipsis, None and integer or boolean arrays are valid indices")
        array = as_index_array(part)
        if array.dtype.kind in "fc":
            raise IndexError("arrays used as indices must be of integer or boolean type")
        if array.dtype == BOOL and not array.ndim:
            raise Unsupported("a single boolean is used as an index; use `if`, or `np.where`")
        return as_size(array) if array.scalar else array

    return [entry(part) for part in (key if isinstance(key, tuple) else (key,))]


def _markers(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry is ...]


def _width(entry: object) -> int:
    """How many axes an entry uses up."""
    if isinstance(entry, Array) and entry.dtype == BOOL:
        return entry.ndim
    return 0 if entry is None or entry is ... else 1


def _expand(array: Array, entries: list[Entry]) -> list[Entry]:
    """One entry for each axis, besides the Nones. Masks become index arrays."""
    spare = array.ndim - sum(map(_width, entries))
    if spare < 0 or len(_markers(entries)) > 1:
        raise IndexError("too many indices for array")
    expanded: list[Entry] = []
    for entry in entries if _markers(entries) else [*entries, ...]:
        if entry is ...:
            expanded += [slice(None)] * spare
        elif isinstance(entry, Array) and entry.dtype == BOOL:
            _check_mask(entry, array.sizes[sum(e is not None for e in expanded) :])
            if entry.ndim > 1:
                masks.join_rows(array)
            found = masks.flat_positions(entry)
            expanded += [Found(found, partial(_digit, entry.sizes, axis)) for axis in range(entry.ndim)]
        else:
            expanded.append(entry)
    return expanded


def _digit(shape: Shape, axis: int, position: Size) -> Size:
    for extent in reversed(shape[axis + 1 :]):
        position //= facts().normal(extent)
    return position % facts().normal(shape[axis]) if axis else position


def _basic(array: Array, entries: list[Entry]) -> Array:
    """The view for expanded entries. The axes of index arrays are kept whole."""
    position: list[Size] = []
    shape: list[Size] = []
    terms: list[Term] = []
    for entry in entries:
        if entry is None:
            shape.append(ONE)
            terms.append(Constant(None))
        elif isinstance(entry, Size):
            position.append(wrap_scalar(entry, array.sizes[len(position)], len(position)))
            terms.append(position[-1])
        else:
            part = entry if isinstance(entry, slice) else slice(None)
            first, last = (None if bound is None else as_size(bound) for bound in (part.start, part.stop))
            step = 1 if part.step is None else facts().specialise(as_size(part.step))
            start, length = _slice(first, last, step, array.sizes[len(position)])
            position.append(start + size(AXES[len(shape)]) * step)
            shape.append(facts().normal(length))
            terms.append(Apply(slice, tuple(Constant(None) if b is None else b for b in (first, last, size(step)))))
    step_back = Step(operator.getitem, (layout.tuple_term([*terms, Constant(...)]),))
    return layout.view(array, position, tuple(shape), step_back)


def _slice(first: Size | None, last: Size | None, step: int, extent: Size) -> tuple[Size, Size]:
    """The start and the length, with Python's clamping."""
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (ZERO, extent) if step > 0 else (size(-1), extent - 1)

    def clamp(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        if facts().always_at_least(bound, 0):
            return smaller(bound, high)
        if facts().always_at_least(-1, bound):
            return larger(bound + extent, low)
        return sizes.maximum(sizes.minimum(_from_end(bound, extent), high), low)

    if first is None and last is None and abs(step) == 1:
        return (low if step > 0 else high), extent
    start, stop = (clamp(first, low), clamp(last, high)) if step > 0 else (clamp(first, high), clamp(last, low))
    span = stop - start if step > 0 else start - stop
    length = sizes.ceil_div(larger(span, ZERO), abs(step))
    return layout.abbreviate(start, "start", low, high), layout.abbreviate(length, "length", ZERO, extent)


def _from_end(index: Size, extent: Size) -> Size:
    """`index + extent` if the index is negative, else the index."""
    return index - extent * sizes.maximum(sizes.minimum(index, 0), -1)


def wrap_scalar(index: Size, extent: Size, axis: int) -> Size:
    known = facts()
    if known.always_at_least(index, 0):
        if known.always_at_least(extent - 1, index):
            return index
    elif known.always_at_least(-1, index) and known.always_at_least(index + extent, 0):
        return index + extent
    if known.known(index) and known.known(extent):
        raise IndexError("index is out of bounds")
    wrapped = wrap(as_array(PyInt(index), INT64), extent, axis)
    return index if known.always_at_least(index, 0) else layout.bind(wrapped.read(), "at", lower=0)


def wrap(index: Array, extent: Size, axis: int) -> Array:
    """Indices from data, checked, with the negative ones counted from the end."""
    wide, limit = cast(index, INT64), positions((), extent)
    if index.ndim and index.dtype.itemsize < 8:
        valid = _is_valid_narrow(index, extent)
    else:
        valid = apply("bitwise_and", apply("less", wide, limit), apply("greater_equal", wide, positions((), -extent)))
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    layout.check(valid.read(), IndexError, message, wide.read(), limit.read())
    if index.dtype.kind == "u" and index.dtype.itemsize < 8:
        return wide
    return apply("where", apply("less", wide, constant(0, INT64)), apply("add", wide, limit), wide)


def _is_valid_narrow(index: Array, extent: Size) -> Array:
    """In the index's own type, which has more lanes."""
    low, high = map(int, dtypes.limits(index.dtype))

    def bound(value: Size) -> Array:
        return cast(positions((), value), index.dtype)

    valid = apply("less_equal", index, bound(sizes.minimum(sizes.maximum(extent - 1, 0), high)))
    if low:
        valid = apply("bitwise_and", valid, apply("greater_equal", index, bound(sizes.maximum(-extent, low))))
    return apply("bitwise_and", valid, apply("greater", positions((), extent), constant(0, INT64)))


def brought_in_range(index: Array, extent: int | PyInt, mode: str) -> Array:
    """What `mode=` does to an int64 index. For "raise" that is nothing, and the caller checks it."""
    registry.only("mode", mode, "raise", "wrap", "clip")
    return index if mode == "raise" else index % extent if mode == "wrap" else xp.clip(index, 0, extent - 1)


def _affine(index: Array, extent: Size) -> Size | None:
    """An index array such as `arange(n)` as a function of `AXES`, if it is sure to be in range."""
    node = index.scalar or tracer().version(index.storage)
    if node.op != "index" or index.lenses:
        return None
    (value,) = sizes.apply_map(node.index, index.index)
    (probe,) = sizes.apply_map((value,), [size(Symbol("i", 0, n - 1)) for n in index.sizes])
    return value if facts().always_at_least(probe, 0) and facts().always_at_least(extent - 1, probe) else None


def access(array: Array, entries: list[Entry]) -> Access:
    """NumPy's advanced indexing: the index arrays broadcast together, and their axes replace those they index."""
    advanced = [k for k, entry in enumerate(entries) if isinstance(entry, Array | Size)]
    adjacent = advanced == list(range(advanced[0], advanced[-1] + 1))
    entries = _expand(array, entries)
    base = _basic(array, entries)
    kept = [entry for entry in entries if not isinstance(entry, Size)]
    indices = {axis: entry for axis, entry in enumerate(kept) if isinstance(entry, Array | Found)}
    try:
        common = layout.broadcast_shapes(
            *((e.positions if isinstance(e, Found) else e).sizes for e in indices.values())
        )
    except ValueError:
        raise IndexError("shape mismatch: indexing arrays could not be broadcast together") from None
    first = next(k for k, entry in enumerate(entries) if isinstance(entry, Array | Found | Size))
    place = first if adjacent else 0
    others = [axis for axis in range(base.ndim) if axis not in indices]
    shape = (*(base.sizes[a] for a in others[:place]), *common, *(base.sizes[a] for a in others[place:]))
    position = {axis: size(AXES[k if k < place else k + len(common)]) for k, axis in enumerate(others)}
    along = [size(axis) for axis in AXES[place : place + len(common)]]
    source_axes = [k for k, entry in enumerate(e for e in entries if e is not None) if isinstance(entry, Array | Found)]
    operands: list[Array] = []
    sources: list[Array] = []  # of the operands; the axes of one mask share theirs
    for (axis, entry), source_axis in zip(indices.items(), source_axes, strict=True):
        index = entry.positions if isinstance(entry, Found) else entry
        if (value := _affine(layout.broadcast(index, common, IndexError), base.sizes[axis])) is not None:
            (position[axis],) = sizes.apply_map((value,), along)
            continue
        if not isinstance(entry, Found) and not masks.is_in_range(index, base.sizes[axis]):
            # NumPy checks only the indices that survive broadcasting.
            empty = any(facts().known(n) and n not in index.sizes and not facts().at_least(n, 1) for n in common)
            index = cast(index, INT64) if empty else wrap(index, base.sizes[axis], source_axis)
        if not any(index is earlier for earlier in sources):
            sources.append(index)
            operands.append(layout.view(layout.broadcast(index, common, IndexError), along, shape))
        operand = size(OPERANDS[next(k for k, earlier in enumerate(sources) if earlier is index)])
        position[axis] = entry.along(operand) if isinstance(entry, Found) else operand
    return Access(base, tuple(position[axis] for axis in range(base.ndim)), shape, operands)


def subscript(array: Array, key: object) -> Access:
    entries = _entries(key)
    if any(isinstance(entry, Array) for entry in entries):
        return access(array, entries)
    target = _basic(array, _expand(array, entries))
    return Access(target, sizes.identity_map(target.ndim), target.sizes, [])
