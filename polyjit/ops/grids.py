"""Ranges of numbers, coordinate grids, and arrays of indices."""

from __future__ import annotations

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT64, INT64
from polyjit.ir.sizes import AXES, size
from polyjit.ops import layout, primitives, registry, scalars
from polyjit.ops.array import Array
from polyjit.ops.conversion import as_array, as_dtype, as_operand, as_shape, promoted
from polyjit.ops.elementwise import where
from polyjit.ops.primitives import cast, positions
from polyjit.ops.registry import FUNCTIONS, defines, xp
from polyjit.ops.scalars import python_int


@defines(np.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    (count,) = as_shape(num)
    natural = promoted(as_operand(start), as_operand(stop))
    natural = natural if natural.kind in "fc" else FLOAT64
    first, last = as_array(start, natural), as_array(stop, natural)
    span, steps = last - first, count - int(bool(endpoint))
    index = layout.along(positions((count,), size(AXES[0])), 0, span.ndim + 1)
    divisor = python_int(sizes.maximum(steps, 1))
    step, ramp = span / divisor, cast(index, natural)
    # A step that underflows is applied in two parts.
    underflows = xp.any(step == 0)
    result = where(underflows, ramp / divisor * span, ramp * step) + first
    if endpoint:
        result = where(index == divisor, last, result)
    if dtype is not None:
        result = cast(xp.floor(result) if as_dtype(dtype).kind in "iu" else result, as_dtype(dtype))
    result = xp.moveaxis(result, 0, axis)
    return (result, step if python_int(steps) > 0 else np.nan) if retstep else result


@defines(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Array:
    if as_array(base).ndim:
        raise Unsupported("an array as the `base` of `np.logspace` is not supported")
    return xp.asarray(xp.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@defines(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, axis: Any = 0) -> Array:
    dtype = np.result_type(as_array(start).dtype, as_array(stop).dtype, FLOAT64)
    first, last = as_array(start, dtype), as_array(stop, dtype)
    scalars.require((first != 0) & (last != 0), ValueError, "Geometric sequence cannot include zero")
    sign = xp.sign(first)
    result = logspace(xp.log10(first / sign), xp.log10(last / sign), num, endpoint) * sign
    index = layout.along(xp.arange(num), 0, result.ndim)
    if endpoint:
        result = where(index == num - 1, last, result)
    return xp.moveaxis(where(index == 0, first, result), 0, axis)


@defines(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> tuple[Array, ...]:
    registry.only("indexing", indexing, "xy", "ij")
    registry.only("copy", bool(copy), True)
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [layout.along(xp.reshape(x, -1), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    shape = layout.broadcast_shapes(*(grid.sizes for grid in grids))
    return tuple(xp.copy(grid if sparse else layout.broadcast(grid, shape), "C") for grid in grids)


@defines(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    grids = meshgrid(
        *(xp.arange(python_int(n), dtype=dtype) for n in as_shape(dimensions)), sparse=sparse, indexing="ij"
    )
    return grids if sparse else xp.stack(grids)


@defines(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*meshgrid(*(xp.arange(python_int(n), dtype=dtype) for n in as_shape(shape)), indexing="ij"))


def _counts_points(span: slice) -> Any:
    """An imaginary step stands for a number of points, with both ends among them."""
    return span.step is not None and xp.iscomplexobj(span.step)


def _points(span: slice) -> tuple[Any, Any, Any]:
    """The start, the step and the number of points."""
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if _counts_points(span):
        count = FUNCTIONS[int](abs(step))
        return start, (span.stop - start) / python_int(sizes.maximum(scalars.int_size(count) - 1, 1)), count
    if all(as_array(bound).dtype.kind == "i" for bound in (start, span.stop, step)):
        return start, step, -((start - span.stop) // step)
    return start, step, FUNCTIONS[math.ceil]((span.stop - start) / step)


@defines(type(np.mgrid).__getitem__)
def _grid(grid: Any, key: Any) -> Any:
    """`np.mgrid[...]` and `np.ogrid[...]`."""
    if isinstance(key, slice) and not _counts_points(key):
        return _range_of(key)
    spans = [key] if isinstance(key, slice) else key
    bounds = [bound for span in spans for bound in (span.start, span.stop, span.step) if bound is not None]
    dtype = promoted(0, *(as_operand(abs(bound)) for bound in bounds))
    points = list(map(_points, spans))
    if not grid.sparse:
        as_shape(tuple(count for _, _, count in points))  # only the dense form refuses a negative count
    lines = [cast(xp.arange(count, dtype=dtype) * step + start, dtype) for start, step, count in points]
    if isinstance(key, slice):
        return lines[0]
    grids = meshgrid(*lines, sparse=grid.sparse, indexing="ij")
    return grids if grid.sparse else xp.stack(grids)


@defines(type(np.r_).__getitem__)
def _concatenator(joiner: Any, key: Any) -> Array:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise Unsupported("a directive in `np.r_` or `np.c_` is not supported")
    pieces = [_range_of(item) if isinstance(item, slice) else as_operand(item) for item in items]
    arrays = [xp.atleast_1d(as_array(piece, promoted(*pieces))) for piece in pieces]
    if joiner.axis == 0:
        return xp.concatenate(arrays)
    return xp.concatenate([array if array.ndim > 1 else array[:, None] for array in arrays], -1)


def _range_of(span: slice) -> Any:
    start = 0 if span.start is None else span.start
    if _counts_points(span):
        return linspace(start, span.stop, FUNCTIONS[int](abs(span.step)))
    return xp.arange(start, span.stop, span.step)


defines(type(np.s_).__getitem__)(lambda maker, key: (key,) if maker.maketuple and not isinstance(key, tuple) else key)


@defines(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    vectors = [as_array(arg, INT64 if isinstance(arg, list | tuple) and not arg else None) for arg in args]
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("cross index must be 1 dimensional")
    return tuple(
        layout.along(xp.flatnonzero(v) if v.dtype.kind == "b" else v, k, len(args)) for k, v in enumerate(vectors)
    )


@defines(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (xp.arange(n),) * operator.index(ndim)


@defines(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    for extent in (arr.sizes[1], *arr.sizes[2:]):
        layout.require_equal(extent, arr.sizes[0], "all dimensions of input must be of equal length")
    return diag_indices(arr.shape[0], arr.ndim)


def _triangle_indices(lower: bool, /, n: Any, k: Any = 0, m: Any = None) -> Any:
    return xp.nonzero(xp.tri(n, m, k, bool) if lower else ~xp.tri(n, m, k - 1, bool))


def _triangle_indices_from(lower: bool, /, arr: Array, k: Any = 0) -> Any:
    n, m = arr.shape
    return _triangle_indices(lower, n, k, m)


for _lower, _name in ((True, "tril_indices"), (False, "triu_indices")):
    defines(getattr(np, _name))(partial(_triangle_indices, _lower))
    defines(getattr(np, f"{_name}_from"))(partial(_triangle_indices_from, _lower))


def _as_indices(value: Any) -> Array:
    array = as_array(value)
    if array.dtype.kind not in "biu":
        raise TypeError("only int indices permitted")
    return cast(array, INT64)


@defines(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Array, ...]:
    flat, extents = _as_indices(indices), as_shape(shape)
    scalars.require((flat >= 0) & (flat < python_int(sizes.product(extents))), ValueError, "an index is out of bounds")
    steps = sizes.contiguous_strides(extents)
    return tuple(flat // python_int(step) % python_int(n) for step, n in zip(steps, extents, strict=True))


@defines(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Array:
    flat = primitives.constant(0, INT64)
    for index, extent in zip(map(_as_indices, multi_index), map(python_int, as_shape(dims)), strict=True):
        scalars.require((index >= 0) & (index < extent), ValueError, "invalid entry in coordinates array")
        flat = flat * extent + index
    return flat


@defines(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Array:
    index = xp.arange(python_int(as_shape(n)[0]))
    return xp.multiply(where(index < (n + 1) // 2, index, index - n), 1.0 / (n * d))


@defines(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Array:
    return xp.multiply(xp.arange(python_int(as_shape(n)[0] // 2 + 1)), 1.0 / (n * d))


def _window(weights: tuple[float, ...], /, M: Any) -> Array:
    """A sum of cosines."""
    index = xp.arange(1 - M, M, 2, FLOAT64)
    waves = [weight * xp.cos(k * np.pi * index / (M - 1)) for k, weight in enumerate(weights[1:], 1)]
    return where(M == 1, 1, reduce(operator.add, waves, weights[0]))


defines(np.hanning)(partial(_window, (0.5, 0.5)))
defines(np.hamming)(partial(_window, (0.54, 0.46)))
defines(np.blackman)(partial(_window, (0.42, 0.5, 0.08)))
