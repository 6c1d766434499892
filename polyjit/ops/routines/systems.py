"""`scipy.linalg.solve` and `inv` without Python; `pj_solve.h` has their C."""

from __future__ import annotations

from polyjit.ir import abi
from polyjit.ir.origin import Native
from polyjit.ir.sizes import ONE, ZERO, SizeLike
from polyjit.ops.core.array import Array
from polyjit.ops.routines import fortran, native
from polyjit.ops.routines.native import Result

_HEADER = "pj_solve.h"
_SOLVE = Native(_HEADER, "pj_solve", is_pure=True, calls_library=True)
# LAPACK's letters for the structures, in the order of `pj_solve_call`, and the routines that each has.
_METHODS = {
    "ge": ("trf", "con", "trs", "tri"),
    "gt": ("trf", "con", "trs", ""),
    "tr": ("", "con", "trs", "tri"),
    "po": ("trf", "con", "trs", "tri"),
    "sy": ("trf", "con", "trs", "tri"),
    "he": ("trf", "con", "trs", "tri"),
}
_STRUCTURES = {
    None: "UNKNOWN", "gen": "GENERAL", "general": "GENERAL", "diagonal": "DIAGONAL", "tridiagonal": "TRIDIAGONAL",
    "upper triangular": "UPPER", "lower triangular": "LOWER", "pos": "DEFINITE", "positive definite": "DEFINITE",
    "sym": "SYMMETRIC", "symmetric": "SYMMETRIC", "her": "HERMITIAN", "hermitian": "HERMITIAN",
}  # fmt: skip


def can_solve(assume_a: str | None) -> bool:
    return assume_a in _STRUCTURES and fortran.knows_scipys_choices()


def solve(
    label: str, matrix: Array, right: Array | None, assume_a: str | None, *, lower: bool, transposed: bool
) -> tuple[Array, Array]:
    """The solution, or without a right side the inverse. Both operands have one of LAPACK's dtypes.

    The second result is somewhat less than the reciprocal of the condition number, or -1 for a singular matrix.
    """
    (n, _), dtype = matrix.sizes, matrix.dtype
    prefix, real = {kind: letter for letter, kind in fortran.PREFIXES.items()}[dtype], Result((), dtype).real_dtype
    sides = ZERO if right is None else right.sizes[1] if right.ndim == 2 else ONE
    structure = abi.constant(f"PJ_STRUCTURE_{_STRUCTURES[assume_a]}", _HEADER)
    numbers: list[SizeLike] = [n, sides, int(right is None), structure, int(lower), int(transposed)]
    numbers += [real.itemsize, dtype.itemsize]
    for letters, routines in _METHODS.items():
        start = prefix + ("sy" if letters == "he" and dtype == real else letters)
        numbers += [fortran.address(start + routine) if routine else 0 for routine in routines]
    operands = [operand.T for operand in (matrix, right) if operand is not None]
    scratch = Result((n * abi.constant("PJ_SOLVE_SCRATCH", _HEADER),), dtype)
    results = [scratch, *(Result(operand.sizes, dtype) for operand in operands), Result((), real)]
    *_, solution, rcond = native.call(label, _SOLVE, operands, results, work=0, numbers=numbers)
    return solution.T, rcond
