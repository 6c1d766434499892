"""The decompositions of `scipy.linalg` for one real matrix that is finite and not empty, by the routines it would call.

Each gives its results in a list, or None for a call that is left to SciPy.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence

from numpy.linalg import LinAlgError

from polyjit.ir.dtypes import BOOL, FLOAT64
from polyjit.ir.sizes import ONE, Shape
from polyjit.ops.core import layout, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.operands import Flag, Operand
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import PyInt
from polyjit.ops.core.tracer import facts
from polyjit.ops.scipy.lapack import Precision

Results = Sequence[Array] | None


def _zeros(like: Array, shape: Shape) -> Array:
    return xp.zeros(tuple(map(scalars.python_int, shape)), like.dtype)


def _require_convergence(info: PyInt) -> None:
    scalars.require(scalars.to_array(info == 0, BOOL), LinAlgError, "the algorithm did not converge")


def det(p: Precision, a: Array) -> Results:
    layout.require_equal(a.sizes[0], a.sizes[1], "expected square matrix")
    if a.dtype != FLOAT64 or not facts().always_at_least(a.sizes[0], 2):
        return None
    is_transposed = sys.modules["scipy"].__version__.startswith("1.17.")
    factors, pivots, info = p.call("getrf", a.T if is_transposed else a)
    product, swaps = xp.prod(xp.diagonal(factors)), xp.count_nonzero(pivots != xp.arange(pivots.size), axis=0)
    return [xp.where(info > 0, 0.0, xp.where(swaps & 1, -product, product))]


def eigh(
    p: Precision, a: Array, b: Operand | None = None, *, lower: Flag = True, eigvals_only: Flag = False
) -> Results:
    if b is not None:
        return None
    _, values, vectors, info = p.call("syevr", a, lower=int(bool(lower)), vectors=int(not eigvals_only))
    _require_convergence(info)
    return [values] if eigvals_only else [values, vectors]


def eigvalsh(p: Precision, a: Array, b: Operand | None = None, *, lower: Flag = True) -> Results:
    return eigh(p, a, b, lower=lower, eigvals_only=True)


def svd(p: Precision, a: Array, full_matrices: Flag = True, compute_uv: Flag = True) -> Results:
    m, n = a.sizes
    k = layout.smaller(m, n)
    job = 0 if not compute_uv else 2 if full_matrices else 1
    left, right = [((ONE, ONE), (ONE, ONE)), ((m, k), (k, n)), ((m, m), (n, n))][job]
    _, values, u, vt, info = p.call("gesdd", a, _zeros(a, (k,)), _zeros(a, left), _zeros(a, right), job)
    _require_convergence(info)
    return [u, values, vt] if compute_uv else [values]


def svdvals(p: Precision, a: Array) -> Results:
    return svd(p, a, compute_uv=False)


def qr(p: Precision, a: Array, *, mode: str = "full", pivoting: Flag = False) -> Results:
    m, n = a.sizes
    is_tall = facts().always_at_least(m, n)
    if pivoting or not (is_tall or facts().always_at_least(n, m)):
        return None
    raw, scales, _ = p.call("geqrf", a, _zeros(a, (n if is_tall else m,)))
    r = xp.triu(raw[: scales.size] if mode == "economic" else raw)
    if mode == "r":
        return [r]
    reflectors = raw[:, : scales.size]
    if mode == "full" and is_tall:
        reflectors = xp.concatenate([raw, _zeros(a, (m, m - n))], axis=1)
    return [p.call("orgqr", reflectors, scales)[0], r]
