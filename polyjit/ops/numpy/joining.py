"""Joining, splitting and rolling, as piecewise accesses that fuse with their neighbours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import AXES, ZERO, Size, size
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis, as_size, as_sizes, optional_dtype, promoted, require_cast
from polyjit.ops.core.operands import Casting, Integer, Integers, Operand
from polyjit.ops.core.pieces import HasPieces, Pieces
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyInt, python_int
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import ufuncs
from polyjit.ops.numpy.reshape import reshape

MAX_PIECES = 16  # beyond this, a loop for each piece in every consumer costs more than a copy

Operands = Sequence[Operand] | Array | HasPieces


def _offset(array: Array, axis: int, offset: Size) -> list[Size]:
    """The index map that moves along one axis."""
    return [entry + offset if k == axis else entry for k, entry in enumerate(sizes.identity_map(array.ndim))]


def end_to_end(pieces: Sequence[Array], axis: int, order: list[int]) -> Array:
    """Pieces of one dtype, whose other axes agree, end to end. The result has its axes in this order in memory."""
    return layout.unpermute(_in_c_order([layout.permute(piece, order) for piece in pieces], order.index(axis)), order)


def _in_c_order(pieces: Sequence[Array], axis: int) -> Array:
    lengths = [piece.sizes[axis] for piece in pieces]
    shape = (*pieces[0].sizes[:axis], facts().normal(sizes.total(lengths)), *pieces[0].sizes[axis + 1 :])
    if len(pieces) > MAX_PIECES:
        result, start = (
            primitives.empty((*shape[:axis], _short(shape[axis]), *shape[axis + 1 :]), pieces[0].dtype),
            ZERO,
        )
        for piece, length in zip(pieces, lengths, strict=True):
            _place(piece, result, axis, start)
            start = _short(start + length)
        return result
    starts, along = list(accumulate(lengths, initial=ZERO)), size(AXES[axis])
    pieces = [primitives.copy(piece) if piece.lenses else piece for piece in pieces]  # only a view may be out of range
    placed = [layout.view(piece, _offset(piece, axis, -at), shape) for piece, at in zip(pieces, starts, strict=False)]
    result = placed.pop()
    if not placed:
        return primitives.copy(result)
    for piece, end in zip(reversed(placed), reversed(starts[1:-1]), strict=True):
        result = primitives.choose(end - 1 - along, piece, result)
    return result


def _short(length: Size) -> Size:
    """One symbol for a long sum. Written out, the places of n ragged pieces would have n**2 / 2 terms."""
    if len(length.terms) <= MAX_PIECES // 4:
        return length
    if facts().known(length):
        return facts().define("n", facts().value(length), length, lower=0)
    return layout.bind(primitives.apply("copy", primitives.positions((), length)).read(), "n", 0)


def _each(function: Callable[[Array], Array], arrays: Operands) -> list[Array] | Pieces:
    """What a function makes of each of the arrays to join."""
    if isinstance(arrays, Array) and arrays.ndim and _has_many_rows(arrays):
        arrays = Pieces(arrays.sizes[0], partial(_row, arrays))
    if isinstance(arrays, HasPieces):
        return arrays._pieces().mapped(function)
    if not isinstance(arrays, list | tuple | Array):
        raise TypeError("the arrays to join must be passed as a sequence")
    return [function(as_array(piece)) for piece in arrays]


def _has_many_rows(array: Array) -> bool:
    count = array.sizes[0]
    return facts().known(count) and facts().value(count) > MAX_PIECES and facts().at_least(count, 1)


def _row(array: Array, number: Size) -> Array:
    return array[python_int(number)]


def _joined(
    arrays: Operands,
    prepare: Callable[[Array], Array],
    axis_of: Callable[[Array], Integer],
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    """`prepare` gives each array its final rank, and `axis_of` tells from the first which axis they are joined on."""
    pieces = _each(prepare, arrays)
    if isinstance(pieces, Pieces):
        first, spans = pieces.measure(partial(_checked_axis, axis_of))
        samples = [first]
    elif not pieces or len({piece.ndim for piece in pieces}) > 1:
        raise ValueError("need at least one array, and the same number of dimensions in each")
    else:
        first, samples = pieces[0], pieces
    along, wanted = _checked_axis(axis_of, first), optional_dtype(dtype)
    if wanted is None:
        wanted = promoted(*samples) if out is None else out.dtype
    for piece in samples:
        require_cast(piece.dtype, wanted, casting)
        for k, (have, want) in enumerate(zip(piece.sizes, first.sizes, strict=True)):
            if k != along:
                layout.require_equal(have, want, "the dimensions must match, except along the joined axis")
    order = layout.joined_order(samples)
    if not isinstance(pieces, Pieces):
        return ufuncs.deliver(end_to_end([primitives.cast(piece, wanted) for piece in pieces], along, order), out)
    shape = (*first.sizes[:along], spans.total, *first.sizes[along + 1 :])
    result = layout.unpermute(primitives.empty(tuple(shape[axis] for axis in order), wanted), order)
    pieces.repeat(pieces.count, lambda number: _place(pieces.item(number), result, along, spans.start(number)))
    return ufuncs.deliver(result, out)


def _checked_axis(axis_of: Callable[[Array], Integer], piece: Array) -> int:
    if not piece.ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return as_axis(axis_of(piece), piece.ndim)


def _place(piece: Array, result: Array, axis: int, start: Size) -> None:
    primitives.assign(layout.view(result, _offset(result, axis, start), piece.sizes), piece)


@defines(np.concatenate)
def concatenate(
    arrays: Operands,
    /,
    axis: Integer | None = 0,
    out: Array | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> Array:
    if axis is None:
        return _joined(arrays, lambda piece: reshape(piece, -1), lambda _: 0, out, dtype, casting)
    return _joined(arrays, lambda piece: piece, lambda _: axis, out, dtype, casting)


@defines(np.stack)
def stack(arrays: Operands, axis: Integer = 0, out: Array | None = None, *, dtype: DTypeLike | None = None) -> Array:
    def with_axis(piece: Array) -> Array:
        return layout.insert_axes(piece, [as_axis(axis, piece.ndim + 1)])

    return _joined(arrays, with_axis, lambda _: axis, out, dtype)


@defines(np.vstack)
def vstack(tup: Operands, *, dtype: DTypeLike | None = None) -> Array:
    return _joined(tup, xp.atleast_2d, lambda _: 0, dtype=dtype)


@defines(np.hstack)
def hstack(tup: Operands, *, dtype: DTypeLike | None = None) -> Array:
    return _joined(tup, xp.atleast_1d, lambda piece: int(piece.ndim > 1), dtype=dtype)


@defines(np.column_stack)
def column_stack(tup: Operands) -> Array:
    return _joined(tup, lambda piece: piece if piece.ndim > 1 else reshape(piece, (-1, 1)), lambda _: 1)


@defines(np.dstack)
def dstack(tup: Operands) -> Array:
    return _joined(tup, xp.atleast_3d, lambda _: 2)


JOINS = (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack, np.dstack)


@defines(np.block)
def block(arrays: Operand) -> Array:
    def leaves(item: Operand, depth: int) -> list[tuple[int, int]]:
        if isinstance(item, tuple):
            raise TypeError("only lists can arrange blocks")
        if isinstance(item, list):
            return [leaf for inner in item for leaf in leaves(inner, depth + 1)]
        return [(depth, as_array(item).ndim)]

    depths, ranks = zip(*leaves(arrays, 0), strict=True)
    if len(set(depths)) > 1:
        raise ValueError("list depths are mismatched")

    def assemble(item: Any, axis: int) -> Array:
        if not axis:
            return xp.array(item, ndmin=max(depths + ranks))
        return concatenate([assemble(inner, axis + 1) for inner in item], axis)

    return assemble(arrays, -depths[0])


@defines(np.append)
def append(arr: Operand, values: Operand, axis: Integer | None = None) -> Array:
    return concatenate([as_array(arr), as_array(values)], axis)


def piece(array: Array, axis: int, start: Size, length: Size) -> Array:
    """A part along one axis that is known to lie inside it."""
    return layout.view(array, _offset(array, axis, start), (*array.sizes[:axis], length, *array.sizes[axis + 1 :]))


def part(array: Array, axis: int, start: Integer | Size | None, stop: Integer | Size | None) -> Array:
    """A slice along one axis."""
    start, stop = (python_int(bound) if isinstance(bound, Size) else bound for bound in (start, stop))
    return array[(*[slice(None)] * axis, slice(start, stop))]


@defines(np.array_split)
def array_split(ary: Operand, indices_or_sections: Operand, axis: Integer = 0) -> list[Array]:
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
    return [part(array, along, start, stop) for start, stop in pairwise([None, *cuts, None])]


@defines(np.split)
def split(ary: Operand, indices_or_sections: Operand, axis: Integer = 0) -> list[Array]:
    array = as_array(ary)
    if not as_array(indices_or_sections).ndim:
        count, extent = facts().specialise(as_size(indices_or_sections)), array.sizes[as_axis(axis, array.ndim)]
        if count == 0:
            raise ZeroDivisionError("integer modulo by zero")
        layout.require_equal(extent, extent // count * count, "array split does not result in an equal division")
    return array_split(array, indices_or_sections, axis)


def _split_along(axis: int, /, ary: Operand, indices_or_sections: Operand) -> list[Array]:
    rank = as_array(ary).ndim
    if axis == 0 and rank < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0 if axis == rank == 1 else axis)


for _axis, _function in enumerate((np.vsplit, np.hsplit, np.dsplit)):
    defines(_function)(partial(_split_along, _axis))


@defines(np.unstack)
def unstack(x: Operand, /, *, axis: Integer = 0) -> tuple[Array, ...]:
    if not isinstance(x, Array):
        raise Unsupported("`np.unstack` takes an array")
    return tuple(xp.moveaxis(x, axis, 0))


@defines(np.roll)
def roll(a: Operand, shift: Operand, axis: Integers | None = None) -> Array:
    array = as_array(a)
    if axis is None:
        return reshape(roll(reshape(array, -1), shift, 0), array.shape)
    shifts, axes = as_sizes(shift), [as_axis(python_int(k), array.ndim) for k in as_sizes(axis)]
    for s, k in np.broadcast(range(len(shifts)), range(len(axes))):
        array = _roll(array, shifts[s], axes[k])
    return primitives.copy(array)


def _roll(array: Array, shift: Size, axis: int) -> Array:
    extent = array.sizes[axis]
    if shift.constant is not None and facts().always_at_least(extent, abs(shift.constant)):
        moved = shift if shift.constant >= 0 else extent + shift
    else:
        moved = shift % extent
        if facts().known(moved) and scalars.beyond_int64(PyInt(shift)):  # so Python must take the remainder
            moved = facts().define("shift", facts().value(moved), moved, lower=0)
    pieces = [piece(array, axis, extent - moved, moved), piece(array, axis, ZERO, extent - moved)]
    return end_to_end(pieces, axis, layout.memory_order(array))
