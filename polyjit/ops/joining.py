"""Joining, splitting, rolling and padding, as piecewise accesses that fuse with their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import AXES, ZERO, Size, size
from polyjit.ops import layout, primitives, registry, ufuncs
from polyjit.ops.array import Array
from polyjit.ops.conversion import as_array, as_axis, as_size, as_sizes, optional_dtype, promoted
from polyjit.ops.registry import defines
from polyjit.ops.reshape import reshape
from polyjit.ops.scalars import python_int
from polyjit.ops.tracer import facts
from polyjit.ops.views import atleast_1d, atleast_2d

MAX_PIECES = 16  # beyond this, a loop for each piece in every consumer costs more than a copy


def _join(pieces: Sequence[Array], axis: int) -> Array:
    """Pieces of one dtype, whose other axes agree, end to end."""
    starts = list(accumulate((piece.sizes[axis] for piece in pieces), initial=ZERO))
    shape = (*pieces[0].sizes[:axis], facts().normal(starts[-1]), *pieces[0].sizes[axis + 1 :])
    along = size(AXES[axis])

    def shifted(offset: Size) -> list[Size]:
        return [entry + offset if k == axis else entry for k, entry in enumerate(sizes.identity_map(len(shape)))]

    if len(pieces) > MAX_PIECES:
        result = primitives.empty(shape, pieces[0].dtype)
        for piece, start in zip(pieces, starts, strict=False):
            primitives.assign(layout.view(result, shifted(start), piece.sizes), piece)
        return result
    placed = [layout.view(piece, shifted(-start), shape) for piece, start in zip(pieces, starts, strict=False)]
    result = placed.pop()
    if not placed:
        return primitives.copy(result)
    for piece, end in zip(reversed(placed), reversed(starts[1:-1]), strict=True):
        result = primitives.choose(end - 1 - along, piece, result)
    return result


@defines(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Array:
    if not isinstance(arrays, list | tuple | Array):
        raise TypeError("the arrays to join must be passed as a sequence")
    pieces = [as_array(piece) if axis is not None else reshape(as_array(piece), -1) for piece in arrays]
    if not pieces or len({piece.ndim for piece in pieces}) > 1 or not pieces[0].ndim:
        raise ValueError("need at least one array, and the same number of dimensions in each")
    along = 0 if axis is None else as_axis(axis, pieces[0].ndim)
    wanted = optional_dtype(dtype)
    if wanted is None:
        wanted = promoted(*pieces)
    for piece in pieces:
        if not np.can_cast(piece.dtype, wanted, "same_kind"):
            raise TypeError("cannot cast a piece according to the rule 'same_kind'")
        for k, (have, want) in enumerate(zip(piece.sizes, pieces[0].sizes, strict=True)):
            if k != along:
                layout.require_equal(have, want, "the dimensions must match, except along the joined axis")
    return ufuncs.deliver(_join([primitives.cast(piece, wanted) for piece in pieces], along), out)


def _listed(arrays: Any) -> list[Array]:
    if not isinstance(arrays, list | tuple | Array):
        raise TypeError("the arrays to stack must be passed as a sequence")
    return [as_array(piece) for piece in arrays]


@defines(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None) -> Array:
    pieces = [layout.insert_axes(piece, [as_axis(axis, piece.ndim + 1)]) for piece in _listed(arrays)]
    return concatenate(pieces, axis, out, dtype=dtype)


@defines(np.vstack)
def vstack(tup: Any, *, dtype: Any = None) -> Array:
    return concatenate([atleast_2d(piece) for piece in _listed(tup)], dtype=dtype)


@defines(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Array:
    pieces = [atleast_1d(piece) for piece in _listed(tup)]
    return concatenate(pieces, 1 if pieces and pieces[0].ndim > 1 else 0, dtype=dtype)


@defines(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate([piece if piece.ndim > 1 else reshape(piece, (-1, 1)) for piece in _listed(tup)], 1)


@defines(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Array:
    return concatenate([as_array(arr), as_array(values)], axis)


def _part(array: Array, axis: int, start: Any, stop: Any, step: int = 1) -> Array:
    start, stop = (python_int(bound) if isinstance(bound, Size) else bound for bound in (start, stop))
    part: Array = array[(*[slice(None)] * axis, slice(start, stop, step))]
    return part


@defines(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    array = as_array(ary)
    along = as_axis(axis, array.ndim)
    extent = facts().normal(array.sizes[along])
    if as_array(indices_or_sections).ndim:
        cuts = list(as_sizes(indices_or_sections))
    else:
        count = facts().specialise(as_size(indices_or_sections))
        if count <= 0:
            raise ValueError("number sections must be larger than 0")
        cuts = [extent // count * k + sizes.minimum(extent % count, k) for k in range(1, count)]
    return [_part(array, along, start, stop) for start, stop in pairwise([None, *cuts, None])]


@defines(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    array = as_array(ary)
    if not as_array(indices_or_sections).ndim:
        count, extent = (
            facts().specialise(as_size(indices_or_sections)),
            array.sizes[as_axis(axis, array.ndim)],
        )
        if count == 0:
            raise ZeroDivisionError("integer modulo by zero")
        layout.require_equal(extent, extent // count * count, "array split does not result in an equal division")
    return array_split(array, indices_or_sections, axis)


@defines(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    array = as_array(a)
    if axis is None:
        return reshape(roll(reshape(array, -1), shift, 0), array.shape)
    shifts, axes = as_sizes(shift), [as_axis(python_int(k), array.ndim) for k in as_sizes(axis)]
    for s, k in np.broadcast(range(len(shifts)), range(len(axes))):
        array = _roll(array, shifts[s], axes[k])
    return primitives.copy(array)


def _roll(array: Array, shift: Size, axis: int) -> Array:
    extent = array.sizes[axis]
    small = shift.constant is not None and facts().always_at_least(extent, abs(shift.constant))
    moved = shift % extent if not small else shift if sizes.nonnegative(shift) else extent + shift
    whole = list(sizes.identity_map(array.ndim))

    def piece(start: Size, length: Size) -> Array:
        position = [entry + start if k == axis else entry for k, entry in enumerate(whole)]
        return layout.view(array, position, (*array.sizes[:axis], length, *array.sizes[axis + 1 :]))

    return _join([piece(extent - moved, moved), piece(ZERO, extent - moved)], axis)


def _per_side(value: Any, ndim: int) -> list[tuple[Any, Any]]:
    """A (before, after) pair for each axis, from the short forms that `np.pad` takes."""

    def spread(items: Any, count: int) -> list[Any]:
        listed = list(items) if as_array(items).ndim else [items]
        if len(listed) not in (1, count):
            raise ValueError("could not broadcast the widths or values of the padding")
        return listed * (count // len(listed))

    if isinstance(value, dict):
        raise Unsupported("a dict as the argument of `np.pad` is not supported")
    rows = spread(value, ndim) if as_array(value).ndim == 2 else [value] * ndim
    return [(pair[0], pair[1]) for pair in (spread(row, 2) for row in rows)]


@defines(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Array:
    registry.only("mode", mode, "constant", "edge", "wrap", "reflect", "symmetric")
    if constant_values is not None and mode != "constant":
        raise ValueError("`constant_values` goes with mode 'constant'")
    result = as_array(array)
    values = _per_side(0 if constant_values is None else constant_values, result.ndim)
    for axis, widths in enumerate(_per_side(pad_width, result.ndim)):
        margins = []
        for side, width in enumerate(map(as_size, widths)):
            layout.require_at_least(width, 0, ValueError, "index can't contain negative values")
            margins.append([] if width == 0 else [_margin(result, axis, side, width, mode, values[axis][side])])
        result = _join([*margins[0], result, *margins[1]], axis)
    return primitives.copy(result)


def _margin(array: Array, axis: int, side: int, width: Size, mode: str, value: Any) -> Array:
    shape = (*array.sizes[:axis], width, *array.sizes[axis + 1 :])
    if mode == "constant":
        return layout.broadcast(primitives.cast(as_array(value), array.dtype), shape)
    n, k = array.sizes[axis], size(AXES[axis])
    if not facts().always_at_least(0, width):
        layout.require_at_least(n, 1, ValueError, "can't extend an empty axis except with a constant")
    outside = k + n if side else k - width
    skipped = int(mode == "reflect")  # the edge itself is not repeated
    if mode == "edge":
        source = (n - 1) * side
    elif facts().always_at_least(n - skipped, width):
        mirrored = 2 * n - 1 - skipped - outside if side else skipped - 1 - outside
        source = (outside - n if side else outside + n) if mode == "wrap" else mirrored
    elif mode == "wrap":
        source = outside % n
    else:
        period = sizes.maximum(2 * (n - skipped), 1)
        source = sizes.minimum(outside % period, period - 1 + skipped - outside % period)
    position = [source if j == axis else entry for j, entry in enumerate(sizes.identity_map(array.ndim))]
    return layout.view(array, position, shape)


@defines(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Array:
    array = as_array(a)
    along, count = as_axis(axis, array.ndim), int(n)
    if count < 0:
        raise ValueError("order must be non-negative")
    ufunc = np.not_equal if array.dtype.kind == "b" else np.subtract
    for _ in range(count):
        array = ufuncs.call(ufunc, _part(array, along, 1, None), _part(array, along, None, -1))
    return array
