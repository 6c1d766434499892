"""`scipy.linalg`. Every definition here takes SciPy's own function first.

The solvers, `inv` and the usual decompositions call LAPACK from C. The rest are left to SciPy, and need only a rule for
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
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import control, layout, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import DTypeOption, Flag, Integers, Operand
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy.delegation import Shapes, delegate, like_trial, plain, repeat_for_warnings, trial
from polyjit.ops.routines import systems
from polyjit.ops.routines.fortran import PREFIXES, knows_scipys_choices
from polyjit.ops.scipy import decompositions
from polyjit.ops.scipy.decompositions import Results
from polyjit.ops.scipy.lapack import Precision

FUNCTIONS: dict[str, Definition] = {}


def _defined(definition: Definition) -> Definition:
    FUNCTIONS[definition.__name__] = definition
    return definition


def wrapper(name: str) -> Definition | None:
    """For one of `scipy.linalg.lapack` or `scipy.linalg.blas`, such as "dgesv"."""
    return Precision(name[:1]).wrapper(name[1:])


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


def _warning() -> type[Warning]:
    category: type[Warning] = sys.modules["scipy.linalg"].LinAlgWarning
    return category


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
    return _checked(p.call("trtrs", matrix, b, lower, trans, unit_diagonal, overwrite_b=overwrite_b), "singular matrix")


def _overwrites_rows() -> bool:
    """From SciPy 1.18, a matrix in C order is factored in place too, as its transpose, and a copy has one triangle."""
    matrix = np.eye(2)
    return np.shares_memory(sys.modules["scipy.linalg"].cholesky(matrix, overwrite_a=True), matrix)


def _factor(p: Precision, a: Operand, lower: Flag, clean: Flag, overwrite: Flag) -> Any:
    """`clean` says whether the other triangle becomes zero even where SciPy works in place."""
    if (matrix := as_array(a)).dtype != PREFIXES[p.prefix] or matrix.swapped:  # its converted copy may be overwritten
        matrix, overwrite = primitives.copy(p.array(matrix, 2)), True
    if _overwrites_rows():
        if overwrite and not matrix.flags.f_contiguous and matrix.flags.c_contiguous:
            return _factor(p, matrix.T, not lower, clean, overwrite).T
        clean = clean or not (overwrite and matrix.flags.f_contiguous)
    return _checked(p.call("potrf", matrix, lower, clean, overwrite), _NOT_DEFINITE)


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
    return _factor(p, a, lower, False, overwrite_a), xp.array(flag.item()) if isinstance(flag, np.ndarray) else flag


@_defined
def cho_solve(
    function: object, /, c_and_lower: Any, b: Operand, overwrite_b: Flag = False, check_finite: Flag = True
) -> Any:
    c, lower = c_and_lower
    return _precision(function, check_finite, c, b).call("potrs", c, b, lower, overwrite_b)[0]


@_defined
def lu_factor(function: object, /, a: Operand, overwrite_a: Flag = False, check_finite: Flag = True) -> Any:
    matrix = xp.array(a)
    factors, pivots, info = _precision(function, check_finite, a).call("getrf", a, overwrite_a)
    with control.when(scalars.to_array(info > 0, BOOL)):  # SciPy warns of a singular matrix
        repeat_for_warnings(_warning(), factors, function, matrix, check_finite=False)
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
    return _precision(function, False, factors, b).call("getrs", factors, pivots, b, trans, overwrite_b)[0]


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
        return _checked(p.call("gtsv", bands[2, :-1], bands[1], bands[0, 1:], b, *flags), "singular matrix")
    padded = xp.concatenate([xp.zeros((below, bands.shape[1]), bands.dtype), bands])
    return _checked(p.call("gbsv", below, above, padded, b, False, overwrite_b), "singular matrix")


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
        return _checked(p.call("ptsv", *diagonals, b, overwrite_b=overwrite_b), _NOT_DEFINITE)
    return _checked(p.call("pbsv", ab, b, lower, overwrite_b=overwrite_b), _NOT_DEFINITE)


@_defined
def cholesky_banded(
    function: object, /, ab: Operand, overwrite_ab: Flag = False, lower: Any = False, check_finite: Flag = True
) -> Any:
    p = _precision(function, check_finite, ab)
    return _checked(p.call("pbtrf", ab, lower, overwrite_ab=overwrite_ab), _NOT_DEFINITE)


@_defined
def cho_solve_banded(
    function: object, /, cb_and_lower: Any, b: Operand, overwrite_b: Flag = False, check_finite: Flag = True
) -> Any:
    bands, lower = cb_and_lower
    return _precision(function, check_finite, bands, b).call("pbtrs", bands, b, lower, overwrite_b=overwrite_b)[0]


def _from_row(rule: Callable[..., Shapes], in_c: Callable[..., Results] | None) -> Definition:
    """`rule` has the function's signature, less the arguments that we refuse. What `in_c` declines is left to SciPy."""

    @wraps(rule)
    def definition(function: object, /, *args: Any, **kwargs: Any) -> Any:
        options = {
            key: scalars.fixed(value) if scalars.kind_of(value) is int else value for key, value in kwargs.items()
        }
        shapes = rule(function, *args, **options)
        found = _without_python(function, in_c, *args, **options) if in_c and args else None
        return delegate(function, shapes, *args, **options) if found is None else found

    return definition


def _without_python(function: object, in_c: Callable[..., Results], a: Operand, /, *args: Any, **options: Any) -> Any:
    matrix, is_checked = as_array(a), options.pop("check_finite", True)
    if not (is_checked and matrix.dtype in (FLOAT32, FLOAT64) and knows_scipys_choices()):
        return None
    if not all(facts().always_at_least(extent, 1) for extent in matrix.sizes):
        return None
    if (found := in_c(_precision(function, True, matrix), matrix, *args, **options)) is None:
        return None
    sample = trial(function, matrix, *args, **options)
    return tuple(map(like_trial, found, sample)) if isinstance(sample, tuple) else like_trial(found[0], sample)


def _matrix(a: Operand) -> tuple[Size, Size, Size]:
    """Its rows, its columns, and the lesser of those."""
    if as_array(a).ndim != 2:
        raise Unsupported("this function of `scipy.linalg` is supported for one matrix; loop over a stack")
    if as_array(a).swapped or as_array(a).storage.unaligned:
        raise Unsupported("SciPy may misread a matrix that is unaligned or big-endian; pass `a.astype(float)`")
    rows, columns = as_array(a).sizes
    return rows, columns, layout.smaller(rows, columns)


def _square(a: Operand) -> Size:
    rows, columns, _ = _matrix(a)
    layout.require_equal(rows, columns, "expected square matrix")
    return rows


def _sides(b: Operand) -> Shape:
    if as_array(b).ndim not in (1, 2):
        raise Unsupported("the right side of a system is supported with one or two axes; loop over a stack")
    return as_array(b).sizes


def _system(function: Any, a: Array, b: Array | None, check_finite: Flag, **options: Any) -> Any:
    """`solve`, or without a right side `inv`. Options at their defaults are left out, as an older SciPy lacks some."""
    operands = [a] if b is None else [a, b]
    options = {name: value for name, given in options.items() if (value := scalars.fixed(given))}
    options["check_finite"], assumed = bool(check_finite), options.get("assume_a")
    is_deprecated = any(operand.dtype in (BOOL, FLOAT16) for operand in operands)
    # A handler for the warning, which a filter can make an error, could not be reached from the branch below.
    is_watched = (catcher := tracer().catcher) is not None and catcher.catches(_warning())
    if is_deprecated or is_watched or not systems.can_solve(assumed):
        return delegate(function, [operands[-1].sizes], *operands, **options)
    dtype, label = trial(function, *operands, **options).dtype, _precision(function, check_finite, *operands).label
    matrix, right = primitives.cast(a, dtype), None if b is None else primitives.cast(b, dtype)
    solution, rcond = systems.solve(
        label, matrix, right, assumed, lower="lower" in options, transposed="transposed" in options
    )
    layout.check((rcond != -1).read(), LinAlgError, "a singular matrix was detected")
    solution = primitives.copy(solution, range(solution.ndim))
    with control.when(~(rcond >= 2 * np.finfo(dtype).eps)):  # SciPy may warn that it is ill-conditioned
        repeat_for_warnings(_warning(), solution, function, *operands, **options)
    return solution


@_defined
def solve(
    function: object,
    /,
    a: Operand,
    b: Operand,
    lower: Flag = False,
    *,
    check_finite: Flag = True,
    assume_a: str | None = None,
    transposed: Flag = False,
) -> Any:
    layout.require_equal(_sides(b)[0], _square(a), "the right side does not match the matrix")
    return _system(
        function, as_array(a), as_array(b), check_finite, assume_a=assume_a, lower=lower, transposed=transposed
    )


@_defined
def inv(
    function: object, /, a: Operand, *, check_finite: Flag = True, assume_a: str | None = None, lower: Flag = False
) -> Any:
    _square(a)
    return _system(function, as_array(a), None, check_finite, assume_a=assume_a, lower=lower)


@_defined
def norm(
    function: object,
    /,
    a: Operand,
    ord: Any = None,
    axis: Integers | None = None,
    keepdims: Flag = False,
    check_finite: Flag = True,
) -> Any:
    """NumPy's, except where SciPy has a routine of BLAS or LAPACK, which gives a Python float."""
    p, array, ord = _precision(function, check_finite, a), as_array(a), scalars.fixed(ord)
    has_routine = array.dtype.char in "fdFD" and axis is None and not keepdims
    is_euclidean = has_routine and array.ndim == 1 and ord in (None, 2)
    is_of_lines = has_routine and array.ndim == 2 and ord in (1, np.inf)
    if (is_euclidean or is_of_lines) and not facts().always_at_least(sizes.product(array.sizes), 1):
        raise Unsupported("`scipy.linalg.norm` may get an empty array, for which it has another type; use NumPy's")
    if is_euclidean:
        parts = xp.ravel(plain(array))
        return Precision(_prefix([parts]), p.label).call("nrm2", parts)
    found = registry.FUNCTIONS[np.linalg.norm](array, ord, axis, keepdims)
    is_float = is_of_lines and bool(array.flags.c_contiguous) != bool(array.flags.f_contiguous)
    return scalars.from_array(found) if is_float else found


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
_IN_C: dict[str, Callable[..., Results]] = {
    name: getattr(decompositions, name) for name in ("det", "eigh", "eigvalsh", "svd", "svdvals", "qr")
}
FUNCTIONS |= {name: _from_row(rule, _IN_C.get(name)) for name, rule in _SHAPE_RULES.items()}
