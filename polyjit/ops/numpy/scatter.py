"""The functions that gather and scatter: `take`, `put_along_axis`, `ufunc.at`, `bincount` and their kin."""

from __future__ import annotations

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT16, FLOAT64, INT64, DType
from polyjit.ir.sizes import AXES, OPERANDS, size
from polyjit.ops.core import control, layout, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis, as_indices, as_shape, promoted, require_cast
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.operands import Casting, Integer, Operand
from polyjit.ops.core.primitives import apply, cast, constant, positions
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import indexing, ufuncs
from polyjit.ops.numpy.reshape import reshape


@defines(np.take, method="take")
def take(
    a: Operand, indices: Operand, axis: Integer | None = None, out: Array | None = None, mode: str = "raise"
) -> Array:
    array = reshape(a, -1) if axis is None or not as_array(a).ndim else as_array(a)
    along = 0 if axis is None else as_axis(axis, array.ndim)
    listed = as_array(indices, INT64) if isinstance(indices, list | tuple) else indices  # NumPy truncates its floats
    index, before = as_indices(listed), sizes.product(array.sizes[:along])
    if facts().known(before) and not facts().at_least(before, 1):  # NumPy then looks at no index
        shape = (*array.sizes[:along], *index.sizes, *array.sizes[along + 1 :])
        return ufuncs.deliver(primitives.copy(layout.broadcast(constant(0, array.dtype), shape)), out)
    index = indexing.brought_in_range(index, array.shape[along], mode)
    result = array[(*[slice(None)] * along, primitives.copy(index))]
    return ufuncs.deliver(orders.as_c(result), out)


def _along_axis(array: Array, indices: Operand, axis: Integer | None) -> tuple[Array, ...]:
    index, along = as_array(indices), as_axis(axis, array.ndim)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")

    def counting(k: int) -> Array:
        return positions(tuple(n if j == k else sizes.ONE for j, n in enumerate(array.sizes)), size(AXES[k]))

    return tuple(index if k == along else counting(k) for k in range(array.ndim))


@defines(np.take_along_axis)
def take_along_axis(arr: Operand, indices: Operand, axis: Integer = -1) -> Array:
    array = reshape(arr, -1) if axis is None else as_array(arr)
    return array[_along_axis(array, indices, 0 if axis is None else axis)]


@defines(np.put_along_axis)
def put_along_axis(arr: Array, indices: Operand, values: Operand, axis: Integer | None) -> None:
    if axis is None:
        raise Unsupported("the argument `axis=None` of `np.put_along_axis` is not supported; flatten the arrays first")
    arr[_along_axis(arr, indices, axis)] = values


def at(ufunc: np.ufunc, a: Operand, indices: Operand, b: Operand | None = None, /) -> None:
    """`ufunc.at`: every index applies its update, duplicates included."""
    if not isinstance(a, Array) or a.scalar:
        raise TypeError("first operand must be array")
    if (b is None) != (ufunc.nin == 1):
        raise ValueError("the number of operands does not match the ufunc")
    if not a.writeable:  # NumPy raises for some indices, and for others writes all the same
        raise Unsupported(f"`{ufunc.__name__}.at` is given a read-only array; pass a copy")
    picked = indexing.subscript(a, indices)
    operands = [a] if b is None else [a, as_array(b)]
    types = ufunc.resolve_dtypes((*(operand.dtype for operand in operands), None))
    function = None if a.lenses else _as_primitive(ufunc, types, a.dtype)
    if function is None:
        _apply_in_turn(ufunc, picked, operands[1:])
        return
    update = layout.broadcast(cast(operands[1], types[1]), picked.shape)
    primitives.scatter(picked.array, picked.position, update, picked.operands, function)


def _as_primitive(ufunc: np.ufunc, types: tuple[DType, ...], target: DType) -> str | None:
    """The one function of the graph by which a store can do this update, if there is one."""
    if ufunc.nin != 2 or target == FLOAT16 or (types[0].kind == "c" and target != types[0]):
        return None
    return ufuncs.primitive_of(ufunc, types)


def _apply_in_turn(ufunc: np.ufunc, picked: indexing.Access, operands: list[Array]) -> None:
    """The general form of `ufunc.at`: a loop over the picked elements."""
    flat = [reshape(layout.broadcast(array, picked.shape), -1) for array in (*picked.operands, *operands)]
    flat = [primitives.copy(array) for array in flat]
    strides = sizes.contiguous_strides(picked.shape)
    with control.loop(sizes.product(picked.shape)) as k:
        point = [k // stride % extent for stride, extent in zip(strides, picked.shape, strict=True)]
        values = [primitives.as_scalar(control.row(array, k)) for array in flat]
        places = [layout.bind(value.read(), "at", lower=0) for value in values[: len(picked.operands)]]
        element = layout.view(picked.array, sizes.apply_map(picked.position, point, places), ())
        primitives.assign(element, ufuncs.call(ufunc, element, *values[len(places) :]))


@defines(np.bincount)
def bincount(x: Operand, /, weights: Operand | None = None, minlength: Integer = 0) -> Array:
    index = as_indices(x)
    if index.ndim != 1:
        raise ValueError("`bincount` takes a one-dimensional array")
    update = constant(1, INT64)
    if weights is not None:
        require_cast(as_array(weights).dtype, FLOAT64, "safe")
        update = as_array(weights, FLOAT64)
        if update.ndim != 1:
            raise ValueError("the weights must be one-dimensional")
        layout.require_equal(update.sizes[0], index.sizes[0], "the weights and the list do not have the same length")
        if facts().known(index.sizes[0]) and not facts().at_least(index.sizes[0], 1):
            update = constant(1, INT64)  # NumPy gives integers when there is nothing to count
    (shortest,) = as_shape(minlength)
    signs, most = (primitives.reduce(function, index, [0]) for function in ("bitwise_or", "maximum"))
    # One check, so that the two reductions share their pass.
    scalars.require((signs >= 0) & (most < 2**60), ValueError, "an index is negative, or too large")
    length = apply("maximum", apply("add", most, constant(1, INT64)), positions((), shortest))
    bins = primitives.copy(layout.broadcast(constant(0, update.dtype), (layout.bind(length.read(), "bins", 0),)))
    primitives.scatter(bins, (size(OPERANDS[0]),), layout.broadcast(update, index.sizes), [index], "add")
    return bins


@defines(np.copyto)
def copyto(dst: Array, src: Operand, casting: Casting = "same_kind", where: Operand = True) -> None:
    registry.only("casting", casting, "same_kind", "unsafe")
    value = as_array(src, promoted(dst, src) if scalars.kind_of(src) or isinstance(src, Mixed) else None)
    require_cast(value.dtype, dst.dtype, casting)
    if where is True or dst.scalar:
        dst[...] = value
    else:
        primitives.assign(dst, layout.fit(value, dst.sizes), as_array(where, BOOL))


@defines(method="fill")
def fill(array: Array, value: Operand) -> None:
    if as_array(value).ndim:
        raise ValueError("setting an array element with a sequence")
    (primitives.copy(array) if array.scalar else array)[...] = value  # a scalar's method fills a temporary
