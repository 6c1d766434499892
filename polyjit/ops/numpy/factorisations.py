"""The factorisations of `np.linalg`. Most are one generalised ufunc around LAPACK, whose loop C calls."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import COMPLEX128, FLOAT64
from polyjit.ir.origin import Failure
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import forks, installed, layout, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_shape
from polyjit.ops.core.operands import Flag, Operand
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy.delegation import FROM_DATA, Shapes, delegate, trial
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
    "svd": ("SVD did not converge", 20, 3),
}


def work_of(side: Size, cubes: int = 1, least: int = WORTH_A_LOCK) -> Size:
    """In additions, or 0 for a matrix that must be kept from our threads."""
    suits_threads = sizes.minimum(sizes.maximum(sizes.minimum(LARGE_MATRIX - side, side - least + 1), 0), 1)
    return suits_threads * cubes * (side * side * side + 100)


def _lapack(function: object, gufunc: str, shapes: Sequence[Shape], /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, which runs this gufunc in double precision on its arrays, and rounds the results."""
    sample = trial(function, *args, **kwargs)
    parts = sample if isinstance(sample, tuple) else (sample,)
    operands = [arg for arg in args if isinstance(arg, Array)]
    found = _in_double(function, gufunc, operands, shapes, [part.dtype.kind == "c" for part in parts])
    if found is None:
        return delegate(function, shapes, *args, **kwargs)
    return _like(sample, [cast(array, part.dtype) for array, part in zip(found, parts, strict=True)])


def _in_double(
    function: Any, gufunc: str, operands: Sequence[Array], shapes: Sequence[Shape], are_complex: Sequence[bool]
) -> list[Array] | None:
    """None if C cannot call the gufunc."""
    wide = COMPLEX128 if any(operand.dtype.kind == "c" for operand in operands) else FLOAT64
    results = [Result(shape, COMPLEX128 if flag else FLOAT64) for shape, flag in zip(shapes, are_complex, strict=True)]
    ufunc: Any = getattr(sys.modules.get("numpy.linalg._umath_linalg"), gufunc, None)
    if (loop := loops.address(ufunc, [*[wide] * len(operands), *(result.dtype for result in results)])) is None:
        return None
    message, *cost = next(row for name, row in _GUFUNCS.items() if gufunc.startswith(name))
    work, failure = work_of(sizes.maximum(*operands[0].sizes[-2:]), *cost), Failure(LinAlgError, message)
    name, widened = f"linalg.{function.__name__}", [cast(operand, wide) for operand in operands]
    return loops.call(name, ufunc, loop, widened, results, work=work, failure=failure if message else None)


def _like(sample: Operand, arrays: Sequence[Array]) -> Any:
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
def solve(a: Operand, b: Operand) -> Any:
    (matrix, stack, n), right = _square(a), as_array(b)
    shape = (*stack, n) if right.ndim == 1 else (*layout.broadcast_shapes(stack, right.sizes[:-2]), *right.sizes[-2:])
    layout.require_equal(right.sizes[-min(right.ndim, 2)], n, "the right side does not match the matrix")
    return _lapack(np.linalg.solve, "solve1" if right.ndim == 1 else "solve", [shape], matrix, right)


@defines(np.linalg.inv)
def inv(a: Operand) -> Any:
    matrix, _, _ = _square(a)
    return _lapack(np.linalg.inv, "inv", [matrix.sizes], matrix)


@defines(np.linalg.cholesky)
def cholesky(a: Operand, /, *, upper: Any = False) -> Any:
    matrix, _, _ = _square(a)
    return _lapack(
        np.linalg.cholesky, "cholesky_up" if upper else "cholesky_lo", [matrix.sizes], matrix, upper=bool(upper)
    )


@defines(np.linalg.det)
def det(a: Operand) -> Any:
    matrix, stack, _ = _square(a)
    return _lapack(np.linalg.det, "det", [stack], matrix)


@defines(np.linalg.slogdet)
def slogdet(a: Operand) -> Any:
    matrix, stack, _ = _square(a)
    return _lapack(np.linalg.slogdet, "slogdet", [stack, stack], matrix)


@defines(np.linalg.eigh)
def eigh(a: Operand, UPLO: str = "L") -> Any:
    matrix, stack, n = _square(a)
    return _lapack(
        np.linalg.eigh, "eigh_lo" if UPLO.upper() == "L" else "eigh_up", [(*stack, n), matrix.sizes], matrix, UPLO
    )


@defines(np.linalg.eigvalsh)
def eigvalsh(a: Operand, UPLO: str = "L") -> Any:
    matrix, stack, n = _square(a)
    return _lapack(
        np.linalg.eigvalsh, "eigvalsh_lo" if UPLO.upper() == "L" else "eigvalsh_up", [(*stack, n)], matrix, UPLO
    )


@defines(np.linalg.eig)
def eig(a: Operand) -> Any:
    return _general_eigenproblem(np.linalg.eig, a)


@defines(np.linalg.eigvals)
def eigvals(a: Operand) -> Any:
    return _general_eigenproblem(np.linalg.eigvals, a)


def _general_eigenproblem(function: Any, a: Operand) -> Any:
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
def svd(a: Operand, full_matrices: Flag = True, compute_uv: Flag = True, hermitian: Flag = False) -> Any:
    matrix, stack, m, n = _matrices(a)
    k = layout.smaller(m, n)
    factors = [(*stack, m, m if full_matrices else k), (*stack, k), (*stack, n if full_matrices else k, n)]
    shapes = factors if compute_uv else factors[1:2]
    if hermitian:
        return delegate(np.linalg.svd, shapes, matrix, bool(full_matrices), bool(compute_uv), True)
    gufunc = "svd" if not compute_uv else "svd_f" if full_matrices else "svd_s"
    return _lapack(np.linalg.svd, gufunc, shapes, matrix, bool(full_matrices), bool(compute_uv))


@defines(np.linalg.svdvals)
def svdvals(x: Operand, /) -> Any:
    return svd(x, compute_uv=False)


@defines(np.linalg.qr)
def qr(a: Operand, mode: str = "reduced") -> Any:
    registry.only("mode", mode, "reduced", "complete", "r")
    matrix, stack, m, n = _matrices(a)
    k = m if mode == "complete" else layout.smaller(m, n)
    q, r = (*stack, m, k), (*stack, k, n)
    return delegate(np.linalg.qr, [r] if mode == "r" else [q, r], matrix, mode)


@defines(np.linalg.pinv)
def pinv(a: Operand, rcond: Operand | None = None, hermitian: Flag = False) -> Any:
    matrix, stack, m, n = _matrices(a)
    return delegate(np.linalg.pinv, [(*stack, n, m)], matrix, rcond, bool(hermitian))


@defines(np.linalg.matrix_rank)
def matrix_rank(A: Operand, tol: Operand | None = None) -> Any:
    if as_array(A).ndim < 2:
        raise Unsupported("`np.linalg.matrix_rank` of a vector is not supported")
    matrix, stack, _, _ = _matrices(A)
    return delegate(np.linalg.matrix_rank, [stack], matrix, tol)


@defines(np.linalg.cond)
def cond(x: Operand, p: Operand | None = None) -> Any:
    matrix, stack, _, _ = _matrices(x)
    return delegate(np.linalg.cond, [stack], matrix, scalars.fixed(p))


@defines(np.linalg.lstsq)
def lstsq(a: Operand, b: Operand, rcond: Operand | None = None) -> Any:
    (matrix, _, m, n), right = _matrices(a), as_array(b)
    shapes: Shapes = [(n, *right.sizes[1:]), (FROM_DATA,), (), (layout.smaller(m, n),)]
    return delegate(np.linalg.lstsq, shapes, matrix, right, rcond)


@defines(np.polyfit)
def polyfit(x: Operand, y: Operand, deg: Any, *, w: Operand | None = None) -> Any:
    (terms,) = as_shape(deg + 1)
    shape = (terms, *as_array(y).sizes[1:])
    return delegate(np.polyfit, [shape], as_array(x), as_array(y), as_array(deg), w=None if w is None else as_array(w))
