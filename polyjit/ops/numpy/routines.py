"""The closed list of steps that are left to NumPy, between compiled kernels. Each says what shapes it gives."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_size
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.numpy.delegation import FROM_DATA, FromData, Shapes, delegate
from polyjit.ops.numpy.ufuncs import deliver


def _along(array: Array, axis: Integer | None) -> Shape:
    return array.sizes if axis is not None else (sizes.product(array.sizes),)


def _sort(function: Any, /, a: Operand, axis: Integer = -1, kind: Any = None, *, stable: Flag | None = None) -> Any:
    array = as_array(a) if function is np.sort else xp.atleast_1d(a)
    axis = None if axis is None else as_axis(axis, array.ndim)
    return delegate(function, [_along(array, axis)], array, axis, kind, stable=stable)


def _partition(function: Any, /, a: Operand, kth: Operand, axis: Integer = -1) -> Any:
    array = as_array(a)
    axis = None if axis is None else as_axis(axis, array.ndim)
    return delegate(function, [_along(array, axis)], array, as_array(kth), axis)


defines(np.sort)(partial(_sort, np.sort))
defines(np.partition)(partial(_partition, np.partition))
defines(np.argsort, method="argsort")(partial(_sort, np.argsort))
defines(np.argpartition, method="argpartition")(partial(_partition, np.argpartition))


@defines(method="sort")
def _sort_in_place(array: Array, axis: Any = -1, kind: Any = None, *, stable: Flag | None = None) -> None:
    array[...] = _sort(np.sort, array, operator.index(axis), kind, stable=stable)


@defines(method="partition")
def _partition_in_place(array: Array, kth: Operand, axis: Any = -1) -> None:
    array[...] = _partition(np.partition, array, kth, operator.index(axis))


@defines(np.lexsort)
def lexsort(keys: Any, axis: Integer = -1) -> Any:
    columns = tuple(map(as_array, keys))
    if not columns[0].ndim:
        raise Unsupported("the keys of `np.lexsort` are single numbers; pass a sequence of arrays")
    return delegate(np.lexsort, [columns[0].sizes], columns, as_axis(axis, columns[0].ndim))


def _reduced(array: Array, axis: Integer | None, keepdims: Flag) -> tuple[Any, Shape]:
    """The axes as constants, and the shape that is left without them."""
    axes = as_axes(axis, array.ndim)
    shape = (sizes.ONE if k in axes else n for k, n in enumerate(array.sizes) if keepdims or k not in axes)
    return None if axis is None else axes, tuple(shape)


def _median(
    function: Any, /, a: Operand, axis: Integer | None = None, out: Any = None, *, keepdims: Flag = False
) -> Array:
    array = as_array(a)
    axis, shape = _reduced(array, axis, keepdims)
    return deliver(delegate(function, [shape], array, axis, keepdims=bool(keepdims)), out)


def _quantile(
    function: Any,
    /,
    a: Operand,
    q: Operand,
    axis: Integer | None = None,
    out: Any = None,
    *,
    method: str = "linear",
    keepdims: Flag = False,
) -> Array:
    array = as_array(a)
    axis, shape = _reduced(array, axis, keepdims)
    shapes = [(*as_array(q).sizes, *shape)]
    return deliver(delegate(function, shapes, array, q, axis, method=method, keepdims=bool(keepdims)), out)


for _function in (np.median, np.nanmedian):
    defines(_function)(partial(_median, _function))
for _name in ("percentile", "quantile", "nanpercentile", "nanquantile"):
    defines(getattr(np, _name))(partial(_quantile, getattr(np, _name)))


def _optional(value: Any) -> Array | None:
    return None if value is None else as_array(value)


@defines(np.histogram)
def histogram(
    a: Operand, bins: Operand = 10, range: Any = None, density: Flag | None = None, weights: Operand | None = None
) -> Any:
    shapes: Shapes = [(FROM_DATA,), (FROM_DATA,)]
    if not isinstance(bins, str):
        edges = as_array(bins).sizes[0] if as_array(bins).ndim else as_size(bins) + 1
        layout.require_at_least(edges, 1, ValueError, "`bins` must be positive")
        shapes = [(edges - 1,), (edges,)]
    counts, found = delegate(np.histogram, shapes, as_array(a), bins, range, bool(density), _optional(weights))
    return counts, _edges(bins, found)


def _edges(bins: Operand, found: Array) -> Array:
    """NumPy hands back the very array of edges that it was given."""
    return bins if isinstance(bins, Array) and bins.ndim == 1 else found


@defines(np.histogram_bin_edges)
def histogram_bin_edges(a: Operand, bins: Operand = 10, range: Any = None) -> Array:
    return _edges(bins, delegate(np.histogram_bin_edges, [(FROM_DATA,)], as_array(a), bins, range))


@defines(np.histogram2d)
def histogram2d(
    x: Operand,
    y: Operand,
    bins: Operand = 10,
    range: Any = None,
    density: Flag | None = None,
    weights: Operand | None = None,
) -> Any:
    if isinstance(bins, Array) and bins.ndim:
        # Spelled out, because the trial's array has two elements, which NumPy takes for two counts.
        bins = list(bins) if bins.ndim > 1 or bins.shape[0] <= 2 else [bins, bins]
    shapes = [(FROM_DATA, FROM_DATA), (FROM_DATA,), (FROM_DATA,)]
    options = bins, range, bool(density), _optional(weights)
    counts, *edges = delegate(np.histogram2d, shapes, as_array(x), as_array(y), *options)
    return counts, *(map(_edges, bins, edges) if isinstance(bins, list | tuple) and len(bins) == 2 else edges)


def _distinct(array: Array, axis: int | None = None) -> FromData:
    return FromData(sizes.product(array.sizes) if axis is None else array.sizes[axis])


@defines(np.unique)
def unique(
    ar: Operand,
    return_index: Flag = False,
    return_inverse: Flag = False,
    return_counts: Flag = False,
    axis: Integer | None = None,
    *,
    equal_nan: Flag = True,
) -> Any:
    array, wanted = as_array(ar), tuple(map(bool, (return_index, return_inverse, return_counts)))
    axis = None if axis is None else as_axis(axis, array.ndim)
    count = _distinct(array, axis)
    values: Sequence[Size | FromData] = (
        (count,) if axis is None else (*array.sizes[:axis], count, *array.sizes[axis + 1 :])
    )
    extras: Shapes = [(count,), array.sizes if axis is None else (array.sizes[axis],), (count,)]
    shapes = [values, *(shape for shape, flag in zip(extras, wanted, strict=True) if flag)]
    return delegate(np.unique, shapes, array, *wanted, axis, equal_nan=bool(equal_nan))


@defines(np.unique_counts)
def unique_counts(x: Operand) -> Any:
    array = as_array(x)
    return delegate(np.unique_counts, [(_distinct(array),)] * 2, array)


@defines(np.unique_inverse)
def unique_inverse(x: Operand) -> Any:
    array = as_array(x)
    return delegate(np.unique_inverse, [(_distinct(array),), array.sizes], array)


def _among(function: Any, a: Array, b: Array, *args: Any) -> Any:
    """Some of the elements of two arrays."""
    most = sizes.product(a.sizes) + (0 if function is np.setdiff1d else sizes.product(b.sizes))
    return delegate(function, [(FromData(most),)], a, b, *args)


def _of_two_sets(function: Any, /, ar1: Operand, ar2: Operand, assume_unique: Flag = False) -> Any:
    return _among(function, as_array(ar1), as_array(ar2), bool(assume_unique))


@defines(np.union1d)
def union1d(ar1: Operand, ar2: Operand) -> Any:
    return _among(np.union1d, as_array(ar1), as_array(ar2))


for _name in ("intersect1d", "setdiff1d", "setxor1d"):
    defines(getattr(np, _name))(partial(_of_two_sets, getattr(np, _name)))


@defines(np.isin)
def isin(element: Operand, test_elements: Operand, assume_unique: Flag = False, invert: Flag = False) -> Any:
    array = as_array(element)
    return delegate(np.isin, [array.sizes], array, as_array(test_elements), bool(assume_unique), bool(invert))


@defines(np.i0)
def i0(x: Operand) -> Any:
    return delegate(np.i0, [as_array(x).sizes], as_array(x))
