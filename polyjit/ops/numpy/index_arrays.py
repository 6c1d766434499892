"""Functions that make or convert arrays of indices."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_index_array, as_indices, as_shape
from polyjit.ops.core.operands import Integer, Integers, Operand, Whole
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy import indexing


@defines(np.ix_)
def ix_(*args: Operand) -> tuple[Array, ...]:
    vectors = list(map(as_index_array, args))
    if any(vector.ndim != 1 for vector in vectors):
        raise ValueError("cross index must be 1 dimensional")
    return tuple(
        layout.along(xp.flatnonzero(v) if v.dtype.kind == "b" else v, k, len(args)) for k, v in enumerate(vectors)
    )


@defines(np.diag_indices)
def diag_indices(n: Integer, ndim: Integer = 2) -> tuple[Array, ...]:
    return (xp.arange(n),) * operator.index(ndim)


@defines(np.diag_indices_from)
def diag_indices_from(arr: Array) -> tuple[Array, ...]:
    for extent in (arr.sizes[1], *arr.sizes[2:]):
        layout.require_equal(extent, arr.sizes[0], "all dimensions of input must be of equal length")
    return diag_indices(arr.shape[0], arr.ndim)


def _triangle_indices(lower: bool, /, n: Integer, k: Whole = 0, m: Integer | None = None) -> Array:
    return xp.nonzero(xp.tri(n, m, k, bool) if lower else ~xp.tri(n, m, k - 1, bool))


def _triangle_indices_from(lower: bool, /, arr: Array, k: Whole = 0) -> Array:
    n, m = arr.shape
    return _triangle_indices(lower, n, k, m)


for _lower, _name in ((True, "tril_indices"), (False, "triu_indices")):
    defines(getattr(np, _name))(partial(_triangle_indices, _lower))
    defines(getattr(np, f"{_name}_from"))(partial(_triangle_indices_from, _lower))


@defines(np.unravel_index)
def unravel_index(indices: Operand, shape: Integers) -> tuple[Array, ...]:
    flat, extents = as_indices(indices), as_shape(shape)
    scalars.require((flat >= 0) & (flat < python_int(sizes.product(extents))), ValueError, "an index is out of bounds")
    steps = sizes.contiguous_strides(extents)
    return tuple(flat // python_int(step) % python_int(n) for step, n in zip(steps, extents, strict=True))


@defines(np.ravel_multi_index)
def ravel_multi_index(multi_index: Iterable[Operand], dims: Integers, mode: str = "raise") -> Array:
    flat = primitives.constant(0, INT64)
    for given, extent in zip(multi_index, map(python_int, as_shape(dims)), strict=True):
        index = indexing.brought_in_range(as_indices(given), extent, mode)
        scalars.require((index >= 0) & (index < extent), ValueError, "invalid entry in coordinates array")
        flat = flat * extent + index
    return flat
