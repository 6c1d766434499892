"""Ranges of numbers, and coordinate grids."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT64
from polyjit.ir.sizes import AXES, size
from polyjit.ops.core import layout, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_dtype, as_operand, as_shape, promoted
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand, Real, Whole
from polyjit.ops.core.primitives import cast, positions
from polyjit.ops.core.registry import FUNCTIONS, defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy.elementwise import where


@defines(np.linspace)
def linspace(
    start: Operand,
    stop: Operand,
    num: Integer = 50,
    endpoint: Flag = True,
    retstep: Flag = False,
    dtype: DTypeOption = None,
    axis: Integer = 0,
) -> Array | tuple[Array, Array | float]:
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
    start: Operand,
    stop: Operand,
    num: Integer = 50,
    endpoint: Flag = True,
    base: Operand = 10.0,
    dtype: DTypeOption = None,
    axis: Integer = 0,
) -> Array:
    if as_array(base).ndim:
        raise Unsupported("an array as the `base` of `np.logspace` is not supported")
    return xp.asarray(xp.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@defines(np.geomspace)
def geomspace(
    start: Operand, stop: Operand, num: Whole = 50, endpoint: Flag = True, dtype: DTypeOption = None, axis: Integer = 0
) -> Array:
    if dtype is not None and as_dtype(dtype).kind != "f":  # the last bit of a power would decide the integer
        raise Unsupported(f"`np.geomspace` with `dtype={as_dtype(dtype)}` is not supported")
    natural = promoted(as_array(start), as_array(stop), as_array(0.0))
    first, last = as_array(start, natural), as_array(stop, natural)
    scalars.require((first != 0) & (last != 0), ValueError, "Geometric sequence cannot include zero")
    sign = xp.sign(first)
    result = logspace(xp.log10(first / sign), xp.log10(last / sign), num, endpoint) * sign
    index = layout.along(xp.arange(num), 0, result.ndim)
    if endpoint:
        result = where(index == num - 1, last, result)
    return xp.asarray(xp.moveaxis(where(index == 0, first, result), 0, axis), dtype)


@defines(np.meshgrid)
def meshgrid(*xi: Operand, copy: Flag = True, sparse: Flag = False, indexing: str = "xy") -> tuple[Array, ...]:
    registry.only("indexing", indexing, "xy", "ij")
    if sparse and not copy:  # NumPy's versions differ on whether that gives a list
        raise Unsupported("`np.meshgrid` with both `sparse=True` and `copy=False` is not supported")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    grids = [layout.along(xp.reshape(x, -1), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    if not sparse:
        grids = list(FUNCTIONS[np.broadcast_arrays](*grids))
    return tuple(xp.copy(grid, "C") if copy else grid for grid in grids)


def _coordinates(shape: Integers, dtype: DTypeOption, sparse: Flag = False) -> tuple[Array, ...]:
    return meshgrid(*(xp.arange(python_int(n), dtype=dtype) for n in as_shape(shape)), sparse=sparse, indexing="ij")


@defines(np.indices)
def indices(dimensions: Integers, dtype: DTypeOption = int, sparse: Flag = False) -> Array | tuple[Array, ...]:
    grids = _coordinates(dimensions, dtype, sparse)
    return grids if sparse else xp.stack(grids)


@defines(np.fromfunction)
def fromfunction(function: Callable[..., Operand], shape: Integers, *, dtype: DTypeOption = float) -> Operand:
    return function(*_coordinates(shape, dtype))


def _counts_points(span: slice) -> bool:
    """An imaginary step stands for a number of points, with both ends among them."""
    return span.step is not None and bool(xp.iscomplexobj(span.step))


def _points(span: slice) -> tuple[Real, Real, Whole]:
    """The start, the step and the number of points."""
    start, step = 0 if span.start is None else span.start, 1 if span.step is None else span.step
    if _counts_points(span):
        count = FUNCTIONS[int](abs(step))
        return start, (span.stop - start) / python_int(sizes.maximum(scalars.int_size(count) - 1, 1)), count
    if all(as_array(bound).dtype.kind == "i" for bound in (start, span.stop, step)):
        return start, step, -((start - span.stop) // step)
    return start, step, FUNCTIONS[math.ceil]((span.stop - start) / step)


@defines(type(np.mgrid).__getitem__)
def _grid(grid: Any, key: slice | tuple[slice, ...]) -> Array | Sequence[Array]:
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
def _concatenator(joiner: Any, key: object) -> Array:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        raise Unsupported("a directive in `np.r_` or `np.c_` is not supported; use `np.concatenate`")
    pieces = [_range_of(item) if isinstance(item, slice) else as_operand(item) for item in items]
    arrays = [xp.atleast_1d(as_array(piece, promoted(*pieces))) for piece in pieces]
    if joiner.axis == 0:
        return xp.concatenate(arrays)
    return xp.concatenate([array if array.ndim > 1 else array[:, None] for array in arrays], -1)


def _range_of(span: slice) -> Array:
    start = 0 if span.start is None else span.start
    if _counts_points(span):
        return xp.linspace(start, span.stop, FUNCTIONS[int](abs(span.step)))
    return xp.arange(start, span.stop, span.step)


defines(type(np.s_).__getitem__)(lambda maker, key: (key,) if maker.maketuple and not isinstance(key, tuple) else key)
