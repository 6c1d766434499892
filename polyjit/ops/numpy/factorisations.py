"""The factorisations of `np.linalg`. Most are one generalised ufunc around LAPACK, whose loop C calls."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import COMPLEX128, FLOAT64, INT32, INT64
from polyjit.ir.origin import Failure
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import forks, installed, layout, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_shape
from polyjit.ops.core.operands import Flag, Operand, Whole
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy.delegation import FROM_DATA, ArrayOrTuple, Shapes, delegate, delegate_one, trial
from polyjit.ops.routines import loops
from polyjit.ops.routines.native import Result

# Our threads take matrices with fewer rows than this, as for larger ones LAPACK may start its own.
LARGE_MATRIX = 96
# OpenBLAS takes one global lock in each LU or Cholesky factorisation. On fewer rows, two threads are slower than one.
WORTH_A_LOCK = 24

# By the start of a gufunc's name: what its failure means, its cost in cubes of the side, and the least side to thread.
_GUFUNCS = {
    "solve": ("Singular matrix", 1, WORTH_A_LOCK),
    "inv": ("Singular matrix", 2, WORTH_A_LOCK),
    "cholesky": ("Matrix is not positive definite", 1, WORTH_A_LOCK),
    "det": ("", 1, WORTH_A_LOCK),
    "slogdet": ("", 1, WORTH_A_LOCK),
    "eig": ("Eigenvalues did not converge", 20, 1),
    "qr": ("Incorrect argument found while performing QR factorization", 3, 3),
    "svd": ("SVD did not converge", 20, 3),
}


def work_of(side: Size, cubes: int = 1, least: int = WORTH_A_LOCK) -> Size:
    """In additions, or 0 for a matrix that must be kept from our threads."""
    suits_threads = sizes.minimum(sizes.maximum(sizes.minimum(LARGE_MATRIX - side, side - least + 1), 0), 1)
    return suits_threads * cubes * (side * side * side + 100)


def _lapack(
    function: Callable[..., object], gufunc: str, shapes: Sequence[Shape], /, *args: object, **kwargs: object
) -> ArrayOrTuple:
    """`function(*args, **kwargs)`, which runs this gufunc in double precision on its arrays, and rounds the results."""
    sample = trial(function, *args, **kwargs)
    parts = sample if isinstance(sample, tuple) else (sample,)
    operands = [arg for arg in args if isinstance(arg, Array)]
    found = _in_double(function, gufunc, operands, shapes, [part.dtype.kind == "c" for part in parts])
    if found is None:
        return delegate(function, shapes, *args, **kwargs)
    return _like(sample, [cast(array, part.dtype) for array, part in zip(found, parts, strict=True)])


def _gufunc(name: str) -> Any:
    return getattr(sys.modules.get("numpy.linalg._umath_linalg"), name, None)


def _in_double(
    function: Callable[..., object],
    gufunc: str,
    operands: Sequence[Array],
    shapes: Sequence[Shape],
    are_complex: Sequence[bool],
) -> list[Array] | None:
    """None if C cannot call the gufunc."""
    wide = COMPLEX128 if any(operand.dtype.kind == "c" for operand in operands) else FLOAT64
    results = [Result(shape, COMPLEX128 if flag else FLOAT64) for shape, flag in zip(shapes, are_complex, strict=True)]
    ufunc = _gufunc(gufunc)
    if (loop := loops.address(ufunc, [*[wide] * len(operands), *(result.dtype for result in results)])) is None:
        return None
    message, *cost = next(row for name, row in _GUFUNCS.items() if gufunc.startswith(name))
    work, failure = work_of(sizes.maximum(*operands[0].sizes[-2:]), *cost), Failure(LinAlgError, message)
    name, widened = f"linalg.{function.__name__}", [cast(operand, wide) for operand in operands]
    return loops.call(
        name,
        ufunc,
        loop,
        widened,
        results,
        work=work,
        failure=failure if message else None,
        overwrites=gufunc == "qr_r_raw",
    )


def _like(sample: object, arrays: Sequence[Array]) -> ArrayOrTuple:
    """One result, or a named tuple of several."""
    values = [array if array.ndim else primitives.as_scalar(array) for array in arrays]
    return tuple.__new__(type(sample), values) if isinstance(sample, tuple) else values[0]


def _matrices(a: Operand) -> tuple[Array, Shape, Size, Size]:
    """A stack of matrices, the shape of the stack, and the numbers of rows and columns."""
    array = as_array(a)
    if array.ndim < 2:
        raise LinAlgError(f"{array.ndim}-dimensional array given. Array must be at least two-dimensional")
    *stack, rows, columns = array.sizes
    return array, tuple(stack), rows, columns


def _square(a: Operand) -> tuple[Array, Shape, Size]:
    array, stack, rows, columns = _matrices(a)
    layout.require_equal(rows, columns, "Last 2 dimensions of the array must be square", LinAlgError)
    return array, stack, rows


@defines(np.linalg.solve)
def solve(a: Operand, b: Operand) -> Array:
    (matrix, stack, n), right = _square(a), as_array(b)
    shape = (*stack, n) if right.ndim == 1 else (*layout.broadcast_shapes(stack, right.sizes[:-2]), *right.sizes[-2:])
    layout.require_equal(right.sizes[-min(right.ndim, 2)], n, "the right side does not match the matrix")
    return as_array(_lapack(np.linalg.solve, "solve1" if right.ndim == 1 else "solve", [shape], matrix, right))


@defines(np.linalg.inv)
def inv(a: Operand) -> ArrayOrTuple:
    matrix, _, _ = _square(a)
    return _lapack(np.linalg.inv, "inv", [matrix.sizes], matrix)


@defines(np.linalg.cholesky)
def cholesky(a: Operand, /, *, upper: Flag = False) -> ArrayOrTuple:
    matrix, _, _ = _square(a)
    return _lapack(
        np.linalg.cholesky, "cholesky_up" if upper else "cholesky_lo", [matrix.sizes], matrix, upper=bool(upper)
    )


@defines(np.linalg.det)
def det(a: Operand) -> ArrayOrTuple:
    matrix, stack, _ = _square(a)
    return _lapack(np.linalg.det, "det", [stack], matrix)


@defines(np.linalg.slogdet)
def slogdet(a: Operand) -> ArrayOrTuple:
    matrix, stack, _ = _square(a)
    return _lapack(np.linalg.slogdet, "slogdet", [stack, stack], matrix)


@defines(np.linalg.eigh)
def eigh(a: Operand, UPLO: str = "L") -> ArrayOrTuple:
    matrix, stack, n = _square(a)
    return _lapack(
        np.linalg.eigh, "eigh_lo" if UPLO.upper() == "L" else "eigh_up", [(*stack, n), matrix.sizes], matrix, UPLO
    )


@defines(np.linalg.eigvalsh)
def eigvalsh(a: Operand, UPLO: str = "L") -> ArrayOrTuple:
    matrix, stack, n = _square(a)
    return _lapack(
        np.linalg.eigvalsh, "eigvalsh_lo" if UPLO.upper() == "L" else "eigvalsh_up", [(*stack, n)], matrix, UPLO
    )


@defines(np.linalg.eig)
def eig(a: Operand) -> ArrayOrTuple:
    return _general_eigenproblem(np.linalg.eig, a)


@defines(np.linalg.eigvals)
def eigvals(a: Operand) -> ArrayOrTuple:
    return _general_eigenproblem(np.linalg.eigvals, a)


def _general_eigenproblem(function: Callable[..., object], a: Operand) -> ArrayOrTuple:
    matrix, stack, n = _square(a)
    sample = trial(function, matrix)
    dtype = np.result_type(sample[0].dtype, np.complex64)
    # The interpreter repeats this call in both sides of a branch on the dtype, and they share the one computation.
    question = (function, tracer().where)
    found: list[Array] | None = tracer().recall(question) if forks.is_decided(question) else None
    if found is None:
        layout.check(xp.isfinite(matrix).read(), LinAlgError, "Array must not contain infs or NaNs")
        shapes = [(*stack, n), matrix.sizes][: 1 + (function is np.linalg.eig)]
        if (found := _in_double(function, function.__name__, [matrix], shapes, [True] * len(shapes))) is None:
            raise Unsupported(f"this NumPy does not give away the loop of `np.linalg.{function.__name__}`")
        tracer().remember(question, found)
    may_be_real = matrix.dtype.kind != "c" and installed.eigenvalues_may_be_real()
    if may_be_real and forks.decide(PyBool(xp.all(xp.imag(found[0]) == 0)), question):
        found, dtype = [xp.real(array) for array in found], dtypes.part_of(dtype)
    return _like(sample, [primitives.copy(cast(array, dtype)) for array in found])


@defines(np.linalg.svd)
def svd(a: Operand, full_matrices: Flag = True, compute_uv: Flag = True, hermitian: Flag = False) -> ArrayOrTuple:
    matrix, stack, m, n = _matrices(a)
    k = layout.smaller(m, n)
    factors = [(*stack, m, m if full_matrices else k), (*stack, k), (*stack, n if full_matrices else k, n)]
    shapes = factors if compute_uv else factors[1:2]
    if hermitian:
        return delegate(np.linalg.svd, shapes, matrix, bool(full_matrices), bool(compute_uv), True)
    gufunc = "svd" if not compute_uv else "svd_f" if full_matrices else "svd_s"
    return _lapack(np.linalg.svd, gufunc, shapes, matrix, bool(full_matrices), bool(compute_uv))


@defines(np.linalg.svdvals)
def svdvals(x: Operand, /) -> Array:
    return as_array(svd(x, compute_uv=False))


@defines(np.linalg.qr)
def qr(a: Operand, mode: str = "reduced") -> ArrayOrTuple:
    registry.only("mode", mode, "reduced", "complete", "r")
    matrix, stack, m, n = _matrices(a)
    k = m if mode == "complete" else layout.smaller(m, n)
    sample, are_complex = trial(np.linalg.qr, matrix, mode), [matrix.dtype.kind == "c"]
    dtype = sample[0].dtype
    raw = _in_double(np.linalg.qr, "qr_r_raw", [matrix], [(*stack, layout.smaller(m, n))], are_complex)
    if raw is None:
        shapes = [(*stack, k, n)] if mode == "r" else [(*stack, m, k), (*stack, k, n)]
        return delegate(np.linalg.qr, shapes, matrix, mode)
    r = cast(xp.triu(raw[0][..., : scalars.python_int(k), :]), dtype)
    if mode == "r":
        return r
    gufunc = "qr_complete" if mode == "complete" and not facts().always_at_least(n, m) else "qr_reduced"
    if gufunc == "qr_complete" and not facts().always_at_least(m, n):
        raise Unsupported("data decides whether the matrix of a complete `np.linalg.qr` is tall; use another mode")
    q = _in_double(np.linalg.qr, gufunc, raw, [(*stack, m, k)], are_complex)
    assert q
    return _like(sample, [cast(q[0], dtype), r])


def _has_elements(rows: Size, columns: Size) -> bool:
    """Empty matrices have rules of their own, which are left to NumPy."""
    return facts().always_at_least(rows, 1) and facts().always_at_least(columns, 1)


@defines(np.linalg.pinv)
def pinv(a: Operand, rcond: Operand | None = None, hermitian: Flag = False) -> Array:
    matrix, stack, m, n = _matrices(a)
    return delegate_one(np.linalg.pinv, (*stack, n, m), matrix, rcond, bool(hermitian))


@defines(np.linalg.matrix_rank)
def matrix_rank(A: Operand, tol: Operand | None = None) -> Array:
    if as_array(A).ndim < 2:
        raise Unsupported("`np.linalg.matrix_rank` of a vector is not supported")
    matrix, _, m, n = _matrices(A)
    values = svdvals(matrix)
    if tol is not None:
        return xp.count_nonzero(values > as_array(tol)[..., None], axis=-1)
    relative = xp.multiply(scalars.python_int(sizes.maximum(m, n)), np.finfo(values.dtype).eps)
    return xp.count_nonzero(values > xp.max(values, axis=-1, keepdims=True, initial=0) * relative, axis=-1)


@defines(np.linalg.cond)
def cond(x: Operand, p: Operand | None = None) -> ArrayOrTuple:
    (matrix, stack, m, n), p = _matrices(x), scalars.fixed(p)
    if p not in (None, 2, -2) or not _has_elements(m, n):
        return delegate(np.linalg.cond, [stack], matrix, p)
    values = svdvals(matrix)
    ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    is_singular = xp.isnan(ratio) & ~xp.any(xp.isnan(matrix), axis=(-2, -1))
    return _like(0, [xp.where(is_singular, np.inf, ratio)])


@defines(np.linalg.lstsq)
def lstsq(a: Operand, b: Operand, rcond: Operand | None = None) -> ArrayOrTuple:
    (matrix, _, m, n), right = _matrices(a), as_array(b)
    sample, k = trial(np.linalg.lstsq, matrix, right, rcond), layout.smaller(m, n)
    columns = right if right.ndim == 2 else right[:, None]
    layout.require_equal(columns.sizes[0], m, "Incompatible dimensions", LinAlgError)
    count, wide = columns.sizes[1], COMPLEX128 if sample[0].dtype.kind == "c" else FLOAT64
    results = [Result((n, count), wide), Result((count,), FLOAT64), Result((), FLOAT64), Result((k,), FLOAT64)]
    loop = loops.address(ufunc := _gufunc("lstsq"), [wide, wide, FLOAT64, wide, FLOAT64, INT32, FLOAT64], [FLOAT64])
    if loop is None or not _has_elements(m, count):
        shapes: Shapes = [(n, *right.sizes[1:]), (FROM_DATA,), (), (k,)]
        return delegate(np.linalg.lstsq, shapes, matrix, right, rcond)
    side = sizes.maximum(m, n)
    cutoff = as_array(xp.multiply(scalars.python_int(side), np.finfo(FLOAT64).eps) if rcond is None else rcond)
    operands = [cast(matrix, wide), cast(columns, wide), cast(cutoff, FLOAT64)]
    failure = Failure(LinAlgError, "SVD did not converge in Linear Least Squares")
    x, residuals, slot, values = loops.call("linalg.lstsq", ufunc, loop, operands, results, work=0, failure=failure)
    rank = cast(primitives.apply("bitcast", slot, dtype=INT64), INT32)  # the loop wrote the low half
    has_residuals = (rank == scalars.python_int(n)) & (rank < scalars.python_int(m))
    kept = layout.bind_count((cast(has_residuals, INT64) * scalars.python_int(count)).read(), count)
    found = [x if right.ndim == 2 else x[:, 0], layout.view(residuals, sizes.identity_map(1), (kept,)), rank, values]
    return _like(sample, [primitives.copy(cast(array, part.dtype)) for array, part in zip(found, sample, strict=True)])


@defines(np.polyfit)
def polyfit(x: Operand, y: Operand, deg: Whole, *, w: Operand | None = None) -> Array:
    (terms,) = as_shape(deg + 1)
    shape = (terms, *as_array(y).sizes[1:])
    weights = None if w is None else as_array(w)
    return delegate_one(np.polyfit, shape, as_array(x), as_array(y), as_array(deg), w=weights)
