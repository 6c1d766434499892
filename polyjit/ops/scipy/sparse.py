"""A sparse matrix times a dense vector or matrix, as loops.

SciPy trusts a matrix's indices. Here they are clamped, so that no access leaves an array and no check stands between
these loops and their neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64, UINT64
from polyjit.ir.sizes import ZERO, Size
from polyjit.ops.core import control, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.primitives import apply, cast
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts


@dataclass(frozen=True)
class Matrix:
    """In CSR, `rows` has where each row starts among the `values`, and in CSC `columns` has that. COO lists both."""

    format: str
    shape: tuple[Size, Size]
    values: Array
    rows: Array
    columns: Array

    @property
    def transposed(self) -> Matrix:
        other = {"csr": "csc", "csc": "csr", "coo": "coo"}[self.format]
        return replace(self, format=other, shape=self.shape[::-1], rows=self.columns, columns=self.rows)


def _clamped(index: Array, last: Size) -> Array:
    """A negative one is huge without its sign."""
    most = cast(primitives.positions((), last), UINT64)
    return cast(apply("capped", cast(cast(index, INT64), UINT64), most), INT64)


def _position(index: Array, name: str, last: Size) -> Size:
    return layout.bind(primitives.as_scalar(_clamped(index, last)).read(), name, 0, last)


def times(matrix: Matrix, other: object) -> Array:
    dense = as_array(other)
    dtype = np.result_type(matrix.values.dtype, dense.dtype)
    if dense.ndim not in (1, 2) or dtype.kind == "b" or dense.dtype == np.float16:
        raise Unsupported("a sparse product takes a vector or a matrix, of a dtype other than bool and float16")
    (height, width), values, dense = matrix.shape, matrix.values, cast(dense, dtype)
    layout.require_equal(dense.sizes[0], width, "matmul: dimension mismatch")
    if dense.ndim == 2 and dense.strides[1] != 1:
        dense = _in_rows(dense)
    for indices, is_pointer, extent in [(matrix.rows, "csr", height), (matrix.columns, "csc", width)]:
        needed = extent + 1 if matrix.format == is_pointer else values.sizes[0]
        layout.require_at_least(indices.sizes[0], needed, ValueError, "the sparse matrix has too few indices")
    count = values.sizes[0] if facts().at_least(sizes.minimum(height, width), 1) else ZERO  # or a clamp has no target
    shape = (python_int(height), *dense.shape[1:])
    if matrix.format == "coo":
        return _scattered(matrix, cast(values, dtype), dense, count, xp.zeros(shape, dtype))
    by_rows = matrix.format == "csr"
    result = xp.empty(shape, dtype) if by_rows else xp.zeros(shape, dtype)
    starts, indices = (matrix.rows, matrix.columns) if by_rows else (matrix.columns, matrix.rows)
    with control.loop(height if by_rows else width) as line:
        first, last = (
            _position(control.row(starts, line + k), name, count) for k, name in enumerate(("first", "last"))
        )
        total = xp.zeros(dense.shape[1:], dtype)
        with control.loop(last, first) as k:
            value = cast(control.row(values, k), dtype)
            across = _position(control.row(indices, k), "at", (width if by_rows else height) - 1)
            target = total if by_rows else control.row(result, across)
            target += value * control.row(dense, across if by_rows else line)
        if by_rows:
            primitives.assign(control.row(result, line), total)
    return result


def _in_rows(dense: Array) -> Array:
    """A copy in C order, as each row is read many times. The branch keeps it from being fused away."""
    copy: Array = xp.empty(dense.shape, dense.dtype)
    with control.when(control.is_positive(dense.sizes[0])):
        primitives.assign(copy, dense)
    return copy


def _scattered(matrix: Matrix, values: Array, dense: Array, count: Size, result: Array) -> Array:
    height, width = matrix.shape
    with control.loop(count) as k:
        target = control.row(result, _position(control.row(matrix.rows, k), "row", height - 1))
        column = _position(control.row(matrix.columns, k), "column", width - 1)
        target += control.row(values, k) * control.row(dense, column)
    return result
