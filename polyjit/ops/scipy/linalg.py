"""`scipy.linalg`. Every definition here takes SciPy's own function first.

The functions that are a thin layer over LAPACK call that from C. The rest are left to SciPy, and need only a rule for
the shapes of their results.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.sizes import Size
from polyjit.ops.core import control, layout, registry, scalars
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import DTypeOption, Flag, Operand
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.delegation import Shapes, delegate
from polyjit.ops.routines.fortran import PREFIXES
from polyjit.ops.scipy import lapack
from polyjit.ops.scipy.lapack import Precision

FUNCTIONS: dict[str, Definition] = {}


def _defined(definition: Definition) -> Definition:
    FUNCTIONS[definition.__name__] = definition
    return definition


def wrapper(name: str) -> Definition | None:
    """For one of `scipy.linalg.lapack` or `scipy.linalg.blas`, such as "dgesv"."""
    prefix, routine = name[:1], lapack.ROUTINES.get(name[1:])
    is_real = routine in (lapack.dot, lapack.nrm2, lapack.asum)
    return partial(routine, Precision(prefix)) if routine and prefix in ("sd" if is_real else PREFIXES) else None


def _prefix(arrays: Any, dtype: DTypeOption = None) -> str:
    samples = [np.empty(1, as_array(array).dtype) for array in arrays]
    found: str = sys.modules["scipy.linalg.blas"].find_best_blas_type(samples, dtype)[0]
    return found


def _get_functions(function: object, /, names: Any, arrays: Any = (), dtype: DTypeOption = None) -> Any:
    def get(name: str) -> Definition:
        if (definition := wrapper(full := _prefix(arrays, dtype) + name)) is None:
            raise Unsupported(f"the LAPACK or BLAS routine `{full}` is not supported")
        return partial(registry.invoke, full, definition)

    return get(names) if isinstance(names, str) else list(map(get, names))


FUNCTIONS["get_lapack_funcs"] = FUNCTIONS["get_blas_funcs"] = _get_functions


def _precision(function: Any, check_finite: Flag, *operands: Operand) -> Precision:
    for operand in operands if check_finite else ():
        xp.asarray_chkfinite(operand)
    return Precision(_prefix(operands), f"scipy.linalg.{function.__name__}")


def _checked(results: tuple[Any, ...], message: str) -> Any:
    """The last result before LAPACK's `info`, which must be 0."""
    scalars.require(scalars.to_array(results[-1] == 0, BOOL), LinAlgError, message)
    return results[-2]


_NOT_DEFINITE = "a leading minor of the array is not positive definite"


@_defined
def solve_triangular(
    function: object,
    /,
    a: Operand,
    b: Operand,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Flag = False,
    overwrite_b: Flag = False,
    check_finite: Flag = True,
) -> Any:
    p, matrix = _precision(function, check_finite, a, b), as_array(a)
    trans = "NTC".index(trans) if isinstance(trans, str) else scalars.fixed(trans)
    if trans in (0, 1) and layout.memory_order(matrix) != [1, 0]:  # as SciPy does, to spare a copy
        matrix, lower, trans = matrix.T, not lower, 1 - trans
    return _checked(lapack.trtrs(p, matrix, b, lower, trans, unit_diagonal, overwrite_b=overwrite_b), "singular matrix")


def _factor(p: Precision, a: Operand, lower: Flag, clean: Flag, overwrite: Flag) -> Any:
    # A SciPy that factors whole stacks in C++ also overwrites arrays in C order, and with other roundings.
    if overwrite and hasattr(sys.modules.get("scipy.linalg._batched_linalg"), "_cholesky"):
        raise Unsupported("`overwrite_a` of a Cholesky factorisation is not supported with this SciPy; leave it out")
    return _checked(lapack.potrf(p, a, lower, clean, overwrite), _NOT_DEFINITE)


@_defined
def cholesky(
    function: object, /, a: Any, lower: Flag = False, overwrite_a: Flag = False, check_finite: Flag = True
) -> Any:
    return _factor(_precision(function, check_finite, a), a, lower, True, overwrite_a)


@_defined
def cho_factor(
    function: Any, /, a: Any, lower: Flag | None = False, overwrite_a: Flag = False, check_finite: Flag = True
) -> Any:
    p = _precision(function, check_finite, a)
    _, flag = function(np.eye(1), lower := scalars.fixed(lower))
    clean = not function(np.eye(2) + 1, lower)[0].all()  # which depends on SciPy's version
    return _factor(p, a, lower, clean, overwrite_a), flag


@_defined
def cho_solve(
    function: object, /, c_and_lower: Any, b: Operand, overwrite_b: Flag = False, check_finite: Flag = True
) -> Any:
    c, lower = c_and_lower
    return lapack.potrs(_precision(function, check_finite, c, b), c, b, lower, overwrite_b)[0]


@_defined
def lu_factor(function: object, /, a: Operand, overwrite_a: Flag = False, check_finite: Flag = True) -> Any:
    matrix = xp.array(a)
    factors, pivots, info = lapack.getrf(_precision(function, check_finite, a), a, overwrite_a)
    with control.when(scalars.to_array(info > 0, BOOL)):  # SciPy warns of a singular matrix
        delegate(function, [factors.sizes, pivots.sizes], matrix, check_finite=False)
    return factors, pivots


@_defined
def lu_solve(
    function: object,
    /,
    lu_and_piv: Any,
    b: Operand,
    trans: Any = 0,
    overwrite_b: Flag = False,
    check_finite: Flag = True,
) -> Any:
    factors, pivots = lu_and_piv
    _precision(function, check_finite, b)
    return lapack.getrs(_precision(function, False, factors, b), factors, pivots, b, trans, overwrite_b)[0]


@_defined
def solve_banded(
    function: object,
    /,
    l_and_u: Any,
    ab: Operand,
    b: Any,
    overwrite_ab: Flag = False,
    overwrite_b: Flag = False,
    check_finite: Flag = True,
) -> Any:
    p, (below, above) = _precision(function, check_finite, ab, b), map(scalars.fixed, l_and_u)
    rows, n = (bands := p.array(ab, 2)).sizes
    layout.require_equal(rows, as_size(below + above + 1), "invalid values for the number of diagonals")
    if not facts().always_at_least(n, 2):
        raise Unsupported("`solve_banded` may get fewer than two equations, for which SciPy has other rules")
    if below == above == 1:
        flags = overwrite_ab, overwrite_ab, overwrite_ab, overwrite_b
        return _checked(lapack.gtsv(p, bands[2, :-1], bands[1], bands[0, 1:], b, *flags), "singular matrix")
    padded = xp.concatenate([xp.zeros((below, bands.shape[1]), bands.dtype), bands])
    return _checked(lapack.gbsv(p, below, above, padded, b, False, overwrite_b), "singular matrix")


@_defined
def solveh_banded(
    function: object,
    /,
    ab: Operand,
    b: Operand,
    *,
    overwrite_b: Any = False,
    lower: Flag = False,
    check_finite: Flag = True,
) -> Any:
    p = _precision(function, check_finite, ab, b)
    bands = p.array(ab, 2)
    if bands.shape[0] == 2:
        diagonals = (bands[0], bands[1, :-1]) if lower else (bands[1], xp.conjugate(bands[0, 1:]))
        return _checked(lapack.ptsv(p, *diagonals, b, overwrite_b=overwrite_b), _NOT_DEFINITE)
    return _checked(lapack.pbsv(p, ab, b, lower, overwrite_b=overwrite_b), _NOT_DEFINITE)


@_defined
def cholesky_banded(
    function: object, /, ab: Operand, overwrite_ab: Flag = False, lower: Any = False, check_finite: Flag = True
) -> Any:
    p = _precision(function, check_finite, ab)
    return _checked(lapack.pbtrf(p, ab, lower, overwrite_ab=overwrite_ab), _NOT_DEFINITE)


@_defined
def cho_solve_banded(
    function: object, /, cb_and_lower: Any, b: Operand, overwrite_b: Flag = False, check_finite: Flag = True
) -> Any:
    bands, lower = cb_and_lower
    return lapack.pbtrs(_precision(function, check_finite, bands, b), bands, b, lower, overwrite_b=overwrite_b)[0]


def _left_to_scipy(rule: Callable[..., Shapes]) -> Definition:
    """`rule` has the function's signature, less the arguments that we refuse."""

    @wraps(rule)
    def definition(function: object, /, *args: Any, **kwargs: Any) -> Any:
        options = {
            key: scalars.fixed(value) if scalars.kind_of(value) is int else value for key, value in kwargs.items()
        }
        return delegate(function, rule(function, *args, **options), *args, **options)

    return definition


def _matrix(a: Operand) -> tuple[Size, Size, Size]:
    """Its rows, its columns, and the lesser of those."""
    if as_array(a).ndim != 2:
        raise Unsupported("this function of `scipy.linalg` is supported for one matrix; loop over a stack")
    rows, columns = as_array(a).sizes
    return rows, columns, layout.smaller(rows, columns)


def _square(a: Operand) -> Size:
    rows, columns, _ = _matrix(a)
    layout.require_equal(rows, columns, "expected square matrix")
    return rows


def _solution(a: Operand, b: Operand) -> Shapes:
    if as_array(b).ndim not in (1, 2):
        raise Unsupported("the right side of `scipy.linalg.solve` is supported with one or two axes")
    layout.require_equal(as_array(b).sizes[0], _square(a), "the right side does not match the matrix")
    return [as_array(b).sizes]


def _eigh(
    f: Operand,
    /,
    a: Operand,
    b: Operand | None = None,
    *,
    lower: Flag = True,
    eigvals_only: Flag = False,
    check_finite: Flag = True,
) -> Shapes:
    n = _square(a)
    return [(n,), (n, n)][: 1 if eigvals_only else 2]


def _svd(
    f: Operand, /, a: Operand, full_matrices: Flag = True, compute_uv: Flag = True, *, check_finite: Flag = True
) -> Shapes:
    m, n, k = _matrix(a)
    return [(m, m if full_matrices else k), (k,), (n if full_matrices else k, n)] if compute_uv else [(k,)]


def _qr(f: Operand, /, a: Operand, *, mode: str = "full", pivoting: Flag = False, check_finite: Flag = True) -> Shapes:
    registry.only("mode", mode, "full", "economic", "r")
    m, n, k = _matrix(a)
    k = k if mode == "economic" else m
    return [*[(m, k)] * (mode != "r"), (k, n), *[(n,)] * bool(pivoting)]


def _lu(f: Operand, /, a: Operand, permute_l: Flag = False, *, check_finite: Flag = True) -> Shapes:
    m, n, k = _matrix(a)
    return [*[(m, m)] * (not permute_l), (m, k), (k, n)]


_SHAPE_RULES: dict[str, Callable[..., Shapes]] = {
    "solve": lambda f, /, a, b, lower=False, *, check_finite=True, assume_a=None, transposed=False: _solution(a, b),
    "inv": lambda f, /, a, *, check_finite=True: [(_square(a),) * 2],
    "det": lambda f, /, a, *, check_finite=True: [_matrix(a)[:0]],
    "pinv": lambda f, /, a, *, atol=None, rtol=None, check_finite=True: [_matrix(a)[1::-1]],
    "expm": lambda f, /, A: [as_array(A).sizes],
    "eigh": _eigh,
    "eigvalsh": lambda f, /, a, b=None, *, lower=True, check_finite=True: [(_square(a),)],
    "eigvals": lambda f, /, a, b=None, *, check_finite=True: [(_square(a),)],
    "svd": _svd,
    "svdvals": lambda f, /, a, *, check_finite=True: [_matrix(a)[2:]],
    "qr": _qr,
    "lu": _lu,
    "solve_sylvester": lambda f, /, a, b, q: [(_square(a), _square(b))],
    "solve_continuous_lyapunov": lambda f, /, a, q: [(_square(a),) * 2],
    "solve_continuous_are": lambda f, /, a, b, q, r: [(_square(a),) * 2],
    "solve_discrete_are": lambda f, /, a, b, q, r: [(_square(a),) * 2],
}
FUNCTIONS |= {name: _left_to_scipy(rule) for name, rule in _SHAPE_RULES.items()}
