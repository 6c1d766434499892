"""Reductions and running totals."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, functions, sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType
from polyjit.ir.sizes import AXES, Size, size
from polyjit.ops import layout, masks, primitives, registry
from polyjit.ops.array import Array
from polyjit.ops.conversion import as_array, as_axes, as_axis, optional_dtype
from polyjit.ops.elementwise import ON_BOOLEANS, isnan, square, where
from polyjit.ops.primitives import apply, cast, constant
from polyjit.ops.registry import defines
from polyjit.ops.reshape import reshape
from polyjit.ops.scalars import python_int
from polyjit.ops.ufuncs import deliver


def _reducer(ufunc: np.ufunc, array: Array, dtype: Any) -> tuple[str, DType]:
    """The graph's function for a ufunc, and the type that NumPy reduces in."""
    result = ufunc.reduce(np.zeros(1, array.dtype), dtype=optional_dtype(dtype)).dtype
    name = ufunc.__name__.replace("logical_", "bitwise_")
    if name not in functions.REDUCERS:
        raise Unsupported(f"reducing with `np.{ufunc.__name__}` is not supported")
    return (ON_BOOLEANS.get(name, name) if result == BOOL else name), result


def _axes(axis: Any, array: Array) -> tuple[int, ...]:
    if not array.ndim and type(axis) is int and axis in (0, -1):
        return ()
    if isinstance(axis, list):
        raise TypeError("several axes must be given as a tuple")
    return as_axes(axis, array.ndim)


def _count(array: Array, axes: tuple[int, ...]) -> Size:
    return sizes.product(array.sizes[axis] for axis in axes)


def _finish(result: Array, axes: tuple[int, ...], keepdims: Any, out: Any) -> Array:
    return deliver(layout.insert_axes(result, axes) if keepdims else result, out)


def reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    operand = as_array(array)
    axes = _axes(axis, operand)
    function, result_type = _reducer(ufunc, operand, dtype)
    if ufunc.identity is None and initial is None:
        if where is not True:
            raise ValueError("a reduction without an identity needs `initial` to use `where`")
        for k in axes:
            message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
            layout.require_at_least(operand.sizes[k], 1, ValueError, message)
    over = axes
    if where is True and axes and (selection := masks.selection(operand)):
        operand, where, over = selection.values, selection.mask, tuple(range(selection.mask.ndim))
    operand = cast(operand, result_type)
    if where is not True:
        if as_array(where).dtype != BOOL:
            raise TypeError("`where` must be boolean")
        neutral = constant(functions.identity(function, result_type), result_type)
        operand = apply("where", layout.broadcast(as_array(where), operand.sizes), operand, neutral)
    result = primitives.reduce(function, operand, over)
    if not over and function == "add":
        result = result + 0  # a sum starts from 0.0, which absorbs -0.0
    if initial is not None:
        result = apply(function, as_array(initial, result_type), result)
    return _finish(result, axes, keepdims, out)


def _with_dtype(
    ufunc: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _logical(
    ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Array:
    return reduce(ufunc, a, axis, None, out, keepdims, None, where)


total = defines(np.sum, method="sum")(partial(_with_dtype, np.add))
defines(np.prod, method="prod")(partial(_with_dtype, np.multiply))
defines(np.max, np.amax, method="max")(partial(_extreme, np.maximum))
defines(np.min, np.amin, method="min")(partial(_extreme, np.minimum))
defines(np.any, method="any")(partial(_logical, np.logical_or))
defines(np.all, method="all")(partial(_logical, np.logical_and))


def _real_dtype(array: Array, dtype: Any) -> DType:
    wanted = optional_dtype(dtype)
    if wanted is not None and wanted.kind != "f":
        raise Unsupported(f"the argument `dtype={wanted}` is not supported here")
    return wanted if wanted is not None else array.dtype if array.dtype.kind == "f" else FLOAT64


@defines(np.mean, method="mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Array:
    array = as_array(a)
    axes = as_axes(axis, array.ndim)
    sums: Any = total(array, axes, _real_dtype(array, dtype))
    return _finish(sums / python_int(_count(array, axes)), axes, keepdims, out)


@defines(np.var, method="var")
def var(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Array:
    array: Any = as_array(a)
    axes = as_axes(axis, array.ndim)
    # Two passes, as NumPy makes: the mean of squares less the square of the mean cancels badly.
    deviation = array - mean(array, axes, dtype, keepdims=len(axes) < array.ndim)
    sums: Any = total(deviation * deviation, axes, _real_dtype(array, dtype))
    freedom = python_int(_count(array, axes)) - ddof
    if type(ddof) is not int or ddof > 0:
        freedom = cast(registry.FUNCTIONS[np.maximum](freedom, 0), sums.dtype)
    return _finish(sums / freedom, axes, keepdims, out)


@defines(np.std, method="std")
def std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Array:
    return deliver(apply("sqrt", var(a, axis, dtype, None, ddof, keepdims)), out)


def _position_of(ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
    """The extreme, and then the least position that holds it. Both passes are plain reductions."""
    array: Any = as_array(a)
    axes = _axes(axis, array) if axis is None or not array.ndim else (as_axis(axis, array.ndim),)
    found = array == reduce(ufunc, array, axes, keepdims=True)
    if array.dtype.kind == "f":
        found = found | isnan(array)
    steps = sizes.contiguous_strides(tuple(array.sizes[k] for k in axes))
    flat = sum((size(AXES[k]) * step for k, step in zip(axes, steps, strict=True)), sizes.ZERO)
    order = layout.memory_order(found)
    in_memory = sizes.apply_map((flat,), [size(AXES[order.index(k)]) for k in range(array.ndim)])[0]
    places = layout.unpermute(primitives.positions(tuple(array.sizes[k] for k in order), in_memory), order)
    result = primitives.reduce("minimum", where(found, places, dtypes.limits(INT64)[1]), axes)
    return _finish(result, axes, keepdims, out)


defines(np.argmax, method="argmax")(partial(_position_of, np.maximum))
defines(np.argmin, method="argmin")(partial(_position_of, np.minimum))


@defines(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Array:
    high, low = (reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return deliver(registry.FUNCTIONS[np.subtract](high, low), out)


@defines(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Array:
    registry.only("ord", ord, None)
    array = as_array(x)
    if axis is not None and len(as_axes(axis, array.ndim)) > 2:
        raise ValueError("improper number of dimensions to norm")
    return apply("sqrt", total(square(cast(array, _real_dtype(array, None))), axis, keepdims=keepdims))


def accumulate(ufunc: np.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    operand = as_array(array)
    function, result_type = _reducer(ufunc, operand, dtype)
    return deliver(primitives.scan(function, cast(operand, result_type), as_axis(axis, operand.ndim)), out)


def _running(ufunc: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    flat = axis is None or not as_array(a).ndim
    return accumulate(ufunc, reshape(a, -1) if flat else a, 0 if axis is None else axis, dtype, out)


defines(np.cumsum, method="cumsum")(partial(_running, np.add))
defines(np.cumprod, method="cumprod")(partial(_running, np.multiply))
