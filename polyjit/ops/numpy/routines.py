"""The closed list of steps that are left to NumPy, between compiled kernels. Each says what shapes it gives."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_shape, as_size, as_sizes
from polyjit.ops.core.registry import D, Definition, defines, xp
from polyjit.ops.numpy.delegation import FROM_DATA, FromData, Shapes, delegate
from polyjit.ops.numpy.ufuncs import deliver

ROUTINES: dict[Any, Definition] = {}


def routine(function: Any, method: str = "") -> Callable[[D], D]:
    def register(definition: D) -> D:
        ROUTINES[function] = definition
        return defines(function, method=method)(definition)

    return register


def _along(array: Array, axis: Any) -> Shape:
    return array.sizes if axis is not None else (sizes.product(array.sizes),)


def _sort(function: Any, /, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    array = as_array(a) if function is np.sort else xp.atleast_1d(a)
    axis = None if axis is None else as_axis(axis, array.ndim)
    return delegate(function, [_along(array, axis)], array, axis, kind, stable=stable)


def _partition(function: Any, /, a: Any, kth: Any, axis: Any = -1) -> Any:
    array = as_array(a)
    axis = None if axis is None else as_axis(axis, array.ndim)
    return delegate(function, [_along(array, axis)], array, as_array(kth), axis)


routine(np.sort)(partial(_sort, np.sort))
routine(np.partition)(partial(_partition, np.partition))
routine(np.argsort, method="argsort")(partial(_sort, np.argsort))
routine(np.argpartition, method="argpartition")(partial(_partition, np.argpartition))


@defines(method="sort")
def _sort_in_place(array: Array, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    array[...] = _sort(np.sort, array, operator.index(axis), kind, stable=stable)


@defines(method="partition")
def _partition_in_place(array: Array, kth: Any, axis: Any = -1) -> None:
    array[...] = _partition(np.partition, array, kth, operator.index(axis))


@routine(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    columns = tuple(map(as_array, keys))
    if not columns[0].ndim:
        raise Unsupported("the keys of `np.lexsort` are single numbers; pass a sequence of arrays")
    return delegate(np.lexsort, [columns[0].sizes], columns, as_axis(axis, columns[0].ndim))


def _reduced(array: Array, axis: Any, keepdims: Any) -> tuple[Any, Shape]:
    """The axes as constants, and the shape that is left without them."""
    axes = as_axes(axis, array.ndim)
    shape = (sizes.ONE if k in axes else n for k, n in enumerate(array.sizes) if keepdims or k not in axes)
    return None if axis is None else axes, tuple(shape)


def _median(function: Any, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
    array = as_array(a)
    axis, shape = _reduced(array, axis, keepdims)
    return deliver(delegate(function, [shape], array, axis, keepdims=bool(keepdims)), out)


def _quantile(
    function: Any,
    /,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    *,
    method: str = "linear",
    keepdims: Any = False,
) -> Array:
    array = as_array(a)
    axis, shape = _reduced(array, axis, keepdims)
    shapes = [(*as_array(q).sizes, *shape)]
    return deliver(delegate(function, shapes, array, q, axis, method=method, keepdims=bool(keepdims)), out)


for _function in (np.median, np.nanmedian):
    routine(_function)(partial(_median, _function))
for _name in ("percentile", "quantile", "nanpercentile", "nanquantile"):
    routine(getattr(np, _name))(partial(_quantile, getattr(np, _name)))


def _optional(value: Any) -> Array | None:
    return None if value is None else as_array(value)


@routine(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    shapes: Shapes = [(FROM_DATA,), (FROM_DATA,)]
    if not isinstance(bins, str):
        edges = as_array(bins).sizes[0] if as_array(bins).ndim else as_size(bins) + 1
        layout.require_at_least(edges, 1, ValueError, "`bins` must be positive")
        shapes = [(edges - 1,), (edges,)]
    counts, found = delegate(np.histogram, shapes, as_array(a), bins, range, bool(density), _optional(weights))
    return counts, _edges(bins, found)


def _edges(bins: Any, found: Array) -> Array:
    """NumPy hands back the very array of edges that it was given."""
    return bins if isinstance(bins, Array) and bins.ndim == 1 else found


@routine(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None) -> Any:
    return _edges(bins, delegate(np.histogram_bin_edges, [(FROM_DATA,)], as_array(a), bins, range))


@routine(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, Array) and bins.ndim:
        # Spelled out, because the trial's array has two elements, which NumPy takes for two counts.
        bins = list(bins) if bins.ndim > 1 or bins.shape[0] <= 2 else [bins, bins]
    shapes = [(FROM_DATA, FROM_DATA), (FROM_DATA,), (FROM_DATA,)]
    options = bins, range, bool(density), _optional(weights)
    counts, *edges = delegate(np.histogram2d, shapes, as_array(x), as_array(y), *options)
    return counts, *(map(_edges, bins, edges) if isinstance(bins, list | tuple) and len(bins) == 2 else edges)


def _distinct(array: Array, axis: int | None = None) -> FromData:
    return FromData(sizes.product(array.sizes) if axis is None else array.sizes[axis])


@routine(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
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


@routine(np.unique_counts)
def unique_counts(x: Any) -> Any:
    array = as_array(x)
    return delegate(np.unique_counts, [(_distinct(array),)] * 2, array)


@routine(np.unique_inverse)
def unique_inverse(x: Any) -> Any:
    array = as_array(x)
    return delegate(np.unique_inverse, [(_distinct(array),), array.sizes], array)


def _among(function: Any, a: Array, b: Array, *args: Any) -> Any:
    """Some of the elements of two arrays."""
    most = sizes.product(a.sizes) + (0 if function is np.setdiff1d else sizes.product(b.sizes))
    return delegate(function, [(FromData(most),)], a, b, *args)


def _of_two_sets(function: Any, /, ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    return _among(function, as_array(ar1), as_array(ar2), bool(assume_unique))


@routine(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return _among(np.union1d, as_array(ar1), as_array(ar2))


for _name in ("intersect1d", "setdiff1d", "setxor1d"):
    routine(getattr(np, _name))(partial(_of_two_sets, getattr(np, _name)))


@routine(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    array = as_array(element)
    return delegate(np.isin, [array.sizes], array, as_array(test_elements), bool(assume_unique), bool(invert))


@routine(np.i0)
def i0(x: Any) -> Any:
    return delegate(np.i0, [as_array(x).sizes], as_array(x))


def _matrices(a: Any) -> tuple[Array, Shape, Size, Size]:
    """A stack of matrices, the shape of the stack, and the numbers of rows and columns."""
    array = as_array(a)
    *stack, rows, columns = array.sizes
    return array, tuple(stack), rows, columns


def _square(a: Any) -> tuple[Array, Shape, Size]:
    array, stack, rows, columns = _matrices(a)
    layout.require_equal(rows, columns, "Last 2 dimensions of the array must be square", np.linalg.LinAlgError)
    return array, stack, rows


@routine(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    (matrix, stack, n), right = _square(a), as_array(b)
    shape = (*stack, n) if right.ndim == 1 else (*layout.broadcast_shapes(stack, right.sizes[:-2]), *right.sizes[-2:])
    layout.require_equal(right.sizes[-min(right.ndim, 2)], n, "the right side does not match the matrix")
    return delegate(np.linalg.solve, [shape], matrix, right)


@routine(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix, _, _ = _square(a)
    return delegate(np.linalg.inv, [matrix.sizes], matrix)


@routine(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    matrix, _, _ = _square(a)
    return delegate(np.linalg.cholesky, [matrix.sizes], matrix, upper=bool(upper))


@routine(np.linalg.det)
def det(a: Any) -> Any:
    matrix, stack, _ = _square(a)
    return delegate(np.linalg.det, [stack], matrix)


@routine(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    matrix, stack, _ = _square(a)
    return delegate(np.linalg.slogdet, [stack, stack], matrix)


@routine(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    matrix, stack, n = _square(a)
    return delegate(np.linalg.eigh, [(*stack, n), matrix.sizes], matrix, UPLO)


@routine(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    matrix, stack, n = _square(a)
    return delegate(np.linalg.eigvalsh, [(*stack, n)], matrix, UPLO)


@routine(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    matrix, stack, m, n = _matrices(a)
    k = layout.smaller(m, n)
    factors = [(*stack, m, m if full_matrices else k), (*stack, k), (*stack, n if full_matrices else k, n)]
    shapes = factors if compute_uv else factors[1:2]
    return delegate(np.linalg.svd, shapes, matrix, bool(full_matrices), bool(compute_uv), bool(hermitian))


@routine(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@routine(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    registry.only("mode", mode, "reduced", "complete", "r")
    matrix, stack, m, n = _matrices(a)
    k = m if mode == "complete" else layout.smaller(m, n)
    q, r = (*stack, m, k), (*stack, k, n)
    return delegate(np.linalg.qr, [r] if mode == "r" else [q, r], matrix, mode)


@routine(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False) -> Any:
    matrix, stack, m, n = _matrices(a)
    return delegate(np.linalg.pinv, [(*stack, n, m)], matrix, rcond, bool(hermitian))


@routine(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None) -> Any:
    if as_array(A).ndim < 2:
        raise Unsupported("`np.linalg.matrix_rank` of a vector is not supported")
    matrix, stack, _, _ = _matrices(A)
    return delegate(np.linalg.matrix_rank, [stack], matrix, tol)


@routine(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    matrix, stack, _, _ = _matrices(x)
    return delegate(np.linalg.cond, [stack], matrix, scalars.fixed(p))


@routine(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    (matrix, _, m, n), right = _matrices(a), as_array(b)
    shapes: Shapes = [(n, *right.sizes[1:]), (FROM_DATA,), (), (layout.smaller(m, n),)]
    return delegate(np.linalg.lstsq, shapes, matrix, right, rcond)


@routine(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Any:
    (terms,) = as_shape(deg + 1)
    shape = (terms, *as_array(y).sizes[1:])
    return delegate(np.polyfit, [shape], as_array(x), as_array(y), as_array(deg), w=_optional(w))


def _transform(function: Any, array: Array, lengths: Any, axes: list[int], *args: Any) -> Any:
    """A Fourier transform. A real one keeps half of its last axis."""
    shape, name, last = list(array.sizes), function.__name__, axes[-1]
    if name.startswith("irfft"):
        shape[last] = 2 * (shape[last] - 1)
    for axis, length in zip(axes, () if lengths is None else as_sizes(lengths), strict=lengths is not None):
        if length == -1:
            raise Unsupported("a length of -1 for a Fourier transform is not supported")
        shape[axis] = length
    for axis in axes:
        layout.require_at_least(shape[axis], 1, ValueError, "invalid number of FFT data points")
    if name.startswith("rfft"):
        shape[last] = shape[last] // 2 + 1
    return delegate(function, [shape], array, *args)


def _fft(function: Any, /, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    array = as_array(a)
    along = as_axis(axis, array.ndim)
    return _transform(function, array, n, [along], n, along, norm)


def _fftn(function: Any, default: Any, /, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    array, axes = as_array(a), default if axes is None else axes
    along = list(as_axes(range(-len(s), 0) if axes is None and s is not None else axes, array.ndim))
    return _transform(function, array, s, along, s, along, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _one, _two, _many = (getattr(np.fft, _name + suffix) for suffix in ("", "2", "n"))
    routine(_one)(partial(_fft, _one))
    routine(_two)(partial(_fftn, _two, (-2, -1)))
    routine(_many)(partial(_fftn, _many, None))
