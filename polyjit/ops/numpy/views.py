"""Functions that return a view, or the array itself."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.interface import Constant
from polyjit.ir.sizes import AXES, ZERO, size
from polyjit.ops.core import layout, primitives, registry
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_shape, as_size, as_sizes, optional_dtype
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.reshape import contiguous


@defines(np.transpose, np.permute_dims, attribute="T")
def transpose(a: Operand, axes: Integers | None = None) -> Array:
    array = as_array(a)
    order = as_axes(axes, array.ndim)[:: -1 if axes is None else 1]
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return layout.permute(array, order)


@defines(method="transpose")
def _transpose_method(array: Array, *axes: Integer) -> Array:
    return transpose(array, axes[0] if len(axes) == 1 else axes or None)


@defines(np.swapaxes, method="swapaxes")
def swapaxes(a: Operand, axis1: Integer, axis2: Integer) -> Array:
    array = as_array(a)
    first, second = as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    return layout.permute(array, [{first: second, second: first}.get(axis, axis) for axis in range(array.ndim)])


@defines(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Operand, /) -> Array:
    return swapaxes(x, -1, -2)


@defines(np.moveaxis)
def moveaxis(a: Operand, source: object, destination: Integers) -> Array:
    array = as_array(a)
    moved = dict(zip(as_axes(destination, array.ndim), as_axes(source, array.ndim), strict=True))
    rest = iter(axis for axis in range(array.ndim) if axis not in moved.values())
    return layout.permute(array, [moved[axis] if axis in moved else next(rest) for axis in range(array.ndim)])


@defines(np.rollaxis)
def rollaxis(a: Operand, axis: Integer | None, start: Operand = 0) -> Array:
    array = as_array(a)
    along, before = as_axis(axis, array.ndim), array.ndim if start == array.ndim else as_axis(start, array.ndim)
    return moveaxis(array, along, before - (along < before))


@defines(np.expand_dims)
def expand_dims(a: Operand, axis: Integers | None) -> Array:
    array = as_array(a)
    return layout.insert_axes(array, as_axes(axis, array.ndim + len(as_sizes(axis))))


@defines(np.squeeze, method="squeeze")
def squeeze(a: Operand, axis: Integers | None = None) -> Array:
    array = as_array(a)
    candidates = as_axes(axis, array.ndim)
    dropped = tuple(k for k in candidates if facts().equal(array.sizes[k], 1))
    if axis is not None and dropped != candidates:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    kept = [k for k in range(array.ndim) if k not in dropped]
    position = [size(AXES[kept.index(k)]) if k in kept else ZERO for k in range(array.ndim)]
    step = Step(np.squeeze, (Constant(dropped),))
    return layout.view(array, position, tuple(array.sizes[k] for k in kept), step) if dropped else array


@defines(np.flip)
def flip(m: Operand, axis: Integers | None = None) -> Array:
    array = as_array(m)
    flipped = as_axes(axis, array.ndim)
    return array[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(array.ndim))]


defines(np.flipud)(lambda m: flip(m, 0))
defines(np.fliplr)(lambda m: flip(m, 1))


@defines(np.broadcast_to)
def broadcast_to(array: Operand, shape: Integers, subok: Flag = False) -> Array:
    extents = as_shape(shape)
    result = layout.broadcast(asarray(array), extents)
    return replace(result, steps=(*result.steps, Step(np.broadcast_to, (layout.tuple_term(extents),))), writeable=False)


@defines(np.diagonal, method="diagonal")
def diagonal(a: Operand, offset: Integer = 0, axis1: Integer = 0, axis2: Integer = 1) -> Array:
    array, shift = moveaxis(a, (axis1, axis2), (-2, -1)), as_size(offset)
    row, column = layout.larger(-shift, ZERO), layout.larger(shift, ZERO)
    length = layout.larger(sizes.minimum(array.sizes[-2] - row, array.sizes[-1] - column), ZERO)
    *outer, along = sizes.identity_map(array.ndim - 1)
    step = Step(np.diagonal, (shift, Constant(-2), Constant(-1)))
    result = layout.view(array, [*outer, along + row, along + column], (*array.sizes[:-2], length), step)
    return replace(result, writeable=False)


@defines(sliding_window_view)
def windows(x: Operand, window_shape: Integers, axis: Integer | None = None, *, writeable: Flag = False) -> Array:
    registry.only("writeable", writeable, False)
    array, widths = as_array(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else [as_axis(python_int(k), array.ndim) for k in as_sizes(axis)]
    position, shape = list(sizes.identity_map(array.ndim)), [*array.sizes, *widths]
    for k, (along, width) in enumerate(zip(axes, widths, strict=True), array.ndim):
        layout.require_at_least(shape[along], width, ValueError, "window shape cannot be larger than input array shape")
        position[along] += AXES[k]
        shape[along] -= width - 1
    step = Step(sliding_window_view, (layout.tuple_term(widths), Constant(tuple(axes))))
    return replace(layout.view(array, position, tuple(shape), step), writeable=False)


@defines(np.broadcast_arrays)
def broadcast_arrays(*args: Operand, subok: Flag = False) -> tuple[Array, ...]:
    arrays = [asarray(arg) for arg in args]
    shape = layout.broadcast_shapes(*(array.sizes for array in arrays))
    step = Step(_broadcast_writeable, (layout.tuple_term(shape),))
    spread = [layout.broadcast(array, shape) for array in arrays]
    return tuple(a if b is a else replace(b, steps=(*b.steps, step)) for a, b in zip(arrays, spread, strict=True))


def _broadcast_writeable(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_arrays(array, np.broadcast_to(0, shape))[0]


@defines(np.asarray, np.asanyarray)
def asarray(a: Operand, dtype: DTypeOption = None, order: str | None = None, *, copy: Flag | None = None) -> Array:
    registry.only("order", order, None, "K", "C", "F")
    if copy:
        return xp.array(a, dtype, order=order or "K")
    array = as_array(a, optional_dtype(dtype))
    if copy is not None and (array is not a or array.scalar or order in ("C", "F")):
        raise Unsupported("the argument `copy=False` is not supported where a copy may be needed; leave it out")
    if array.scalar:
        return primitives.copy(array)
    return contiguous(array) if order == "C" else transpose(contiguous(array.T)) if order == "F" else array


defines(np.ascontiguousarray)(lambda a, dtype=None: xp.atleast_1d(asarray(a, dtype, "C")))
defines(np.asfortranarray)(lambda a, dtype=None: xp.atleast_1d(asarray(a, dtype, "F")))


def _at_least(rank: int, /, *arys: Operand) -> Array | tuple[Array, ...]:
    # Three axes are made as for an image: a row, and a last axis for the channels.
    added = [(0, 1, 2), (0, 2), (2,)] if rank == 3 else [range(rank - ndim) for ndim in range(rank)]
    results = [layout.insert_axes(a, added[a.ndim]) if a.ndim < rank else a for a in map(asarray, arys)]
    return results[0] if len(results) == 1 else tuple(results)


for _rank in (1, 2, 3):
    defines(getattr(np, f"atleast_{_rank}d"))(partial(_at_least, _rank))
