"""The wrappers of `scipy.linalg.lapack` and `scipy.linalg.blas`. Each takes the letter for its dtype first.

They have SciPy's signatures, and give Fortran's routine the arguments that SciPy would.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import INT32
from polyjit.ir.sizes import ONE, Size, SizeLike
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.numpy.factorisations import work_of
from polyjit.ops.routines import fortran
from polyjit.ops.routines.fortran import INFO, PREFIXES, Integers, Updated, leading


@dataclass(frozen=True)
class Precision:
    prefix: str
    label: str = ""  # what reports call the routine, if not by its own name

    def array(self, value: Any, *ranks: int) -> Array:
        array = as_array(value)
        if array.ndim not in ranks:
            raise Unsupported(f"a LAPACK or BLAS routine gets an array of {array.ndim} axes; give it {ranks[-1]}")
        return primitives.cast(array, PREFIXES[self.prefix])

    def square(self, value: object) -> tuple[Array, Size]:
        matrix = self.array(value, 2)
        layout.require_equal(matrix.sizes[0], matrix.sizes[1], "expected square matrix")
        return matrix, matrix.sizes[0]

    def shaped(self, value: object, *shape: Size) -> Array:
        array = self.array(value, len(shape))
        for have, want in zip(array.sizes, shape, strict=True):
            layout.require_equal(have, want, "the shapes of the operands are incompatible")
        return array

    def sides(self, value: object, n: Size) -> tuple[Array, Size]:
        """The right-hand sides of a system, and how many they are."""
        right = self.array(value, 1, 2)
        layout.require_equal(right.sizes[0], n, "the right side does not match the matrix")
        return right, right.sizes[1] if right.ndim == 2 else ONE

    def run(
        self, name: str, work: SizeLike, *arguments: fortran.Argument, into: Sequence[tuple[Any, Any]] = ()
    ) -> tuple[Any, ...]:
        """`into` has the user's argument and its `overwrite_` flag, for each of those that are `Updated`."""
        name, targets = self.prefix + name, iter(into)
        found = iter(fortran.call(name, self.label or f"scipy.linalg.{name}", *arguments, work=work))
        results: list[Any] = []
        for argument in arguments:
            if isinstance(argument, Updated):
                results.append(_overwritten(next(found), *next(targets)))
            elif isinstance(argument, Integers):  # pivots count from 0 in SciPy
                results.append(next(found) - 1 if argument.shape else scalars.from_array(next(found)))
        return tuple(results)


def _overwritten(result: Array, given: object, may_overwrite: Any) -> Array:
    """SciPy works in the user's array if it may, and Fortran can use that as it is."""
    if may_overwrite and isinstance(given, Array) and given.dtype == result.dtype and not given.swapped:
        if not given.writeable:
            raise Unsupported("a LAPACK or BLAS routine may overwrite a read-only array; pass a copy")
        if given.flags.f_contiguous:
            primitives.assign(given, result)
            return given
    return result


def _letter(letters: str, choice: Any) -> str:
    if (number := int(scalars.fixed(choice))) not in range(len(letters)):
        raise Unsupported(f"an option of a LAPACK or BLAS routine is {number}; use 0 to {len(letters) - 1}")
    return letters[number]


def gesv(p: Precision, /, a: Operand, b: Operand, overwrite_a: Flag = 0, overwrite_b: Flag = 0) -> Any:
    matrix, n = p.square(a)
    (right, count), lead = p.sides(b, n), leading(matrix)
    arguments = n, count, Updated(matrix), lead, Integers((n,)), Updated(right), lead, INFO
    return p.run("gesv", work_of(n), *arguments, into=[(a, overwrite_a), (b, overwrite_b)])


def getrf(p: Precision, /, a: Operand, overwrite_a: Flag = 0) -> Any:
    m, n = (matrix := p.array(a, 2)).sizes
    arguments = m, n, Updated(matrix), leading(matrix), Integers((layout.smaller(m, n),)), INFO
    return p.run("getrf", work_of(sizes.maximum(m, n)), *arguments, into=[(a, overwrite_a)])


def getrs(p: Precision, /, lu: Operand, piv: Operand, b: Operand, trans: Any = 0, overwrite_b: Flag = 0) -> Any:
    matrix, n = p.square(lu)
    (right, count), lead, pivots = p.sides(b, n), leading(matrix), primitives.cast(as_array(piv), INT32)
    layout.require_equal(sizes.product(pivots.sizes), n, "the pivots do not match the matrix")
    layout.check(((pivots >= 0) & (pivots < scalars.python_int(n))).read(), ValueError, "a pivot is out of range")
    arguments = _letter("NTC", trans), n, count, matrix, lead, pivots + 1, Updated(right), lead, INFO
    return p.run("getrs", work_of(n), *arguments, into=[(b, overwrite_b)])


def posv(p: Precision, /, a: Operand, b: Operand, lower: Flag = 0, overwrite_a: Flag = 0, overwrite_b: Flag = 0) -> Any:
    matrix, n = p.square(a)
    (right, count), lead = p.sides(b, n), leading(matrix)
    arguments = _letter("UL", lower), n, count, Updated(matrix), lead, Updated(right), lead, INFO
    return p.run("posv", work_of(n), *arguments, into=[(a, overwrite_a), (b, overwrite_b)])


def potrf(p: Precision, /, a: Operand, lower: Flag = 0, clean: Flag = 1, overwrite_a: Flag = 0) -> Any:
    (matrix, n), side = p.square(a), _letter("UL", lower)
    if clean:  # the routine leaves the other triangle alone
        matrix = xp.tril(matrix) if side == "L" else xp.triu(matrix)
    return p.run("potrf", work_of(n), side, n, Updated(matrix), leading(matrix), INFO, into=[(a, overwrite_a)])


def potrs(p: Precision, /, c: Operand, b: Operand, lower: Flag = 0, overwrite_b: Flag = 0) -> Any:
    matrix, n = p.square(c)
    (right, count), lead = p.sides(b, n), leading(matrix)
    arguments = _letter("UL", lower), n, count, matrix, lead, Updated(right), lead, INFO
    return p.run("potrs", work_of(n), *arguments, into=[(b, overwrite_b)])


def trtrs(
    p: Precision,
    /,
    a: Operand,
    b: Operand,
    lower: Flag = 0,
    trans: Any = 0,
    unitdiag: Flag = 0,
    *,
    overwrite_b: Flag = 0,
) -> Any:
    matrix, n = p.square(a)
    (right, count), lead = p.sides(b, n), leading(matrix)
    options = _letter("UL", lower), _letter("NTC", trans), _letter("NU", unitdiag)
    return p.run(
        "trtrs", work_of(n), *options, n, count, matrix, lead, Updated(right), lead, INFO, into=[(b, overwrite_b)]
    )


def gtsv(
    p: Precision,
    /,
    dl: Operand,
    d: Any,
    du: Operand,
    b: Operand,
    overwrite_dl: Flag | None = 0,
    overwrite_d: Flag = 0,
    overwrite_du: Flag = 0,
    overwrite_b: Flag = 0,
) -> Any:
    (n,) = (middle := p.array(d, 1)).sizes
    (right, count), bands = p.sides(b, n), map(Updated, (p.shaped(dl, n - 1), middle, p.shaped(du, n - 1)))
    into = [(dl, overwrite_dl), (d, overwrite_d), (du, overwrite_du), (b, overwrite_b)]
    return p.run("gtsv", 40 * n * count, n, count, *bands, Updated(right), leading(right), INFO, into=into)


def ptsv(
    p: Precision, /, d: Any, e: Any, b: Operand, overwrite_d: Flag = 0, overwrite_e: Any = 0, overwrite_b: Flag = 0
) -> Any:
    (n,) = (middle := xp.real(p.array(d, 1))).sizes
    right, count = p.sides(b, n)
    arguments = n, count, Updated(middle), Updated(p.shaped(e, n - 1)), Updated(right), leading(right), INFO
    return p.run("ptsv", 30 * n * count, *arguments, into=[(d, overwrite_d), (e, overwrite_e), (b, overwrite_b)])


def gbsv(
    p: Precision, /, kl: Integer, ku: Integer, ab: Operand, b: Operand, overwrite_ab: Flag = 0, overwrite_b: Flag = 0
) -> Any:
    (rows, n), below, above = (bands := p.array(ab, 2)).sizes, as_size(kl), as_size(ku)
    layout.require_at_least(sizes.minimum(below, above), 0, ValueError, "a number of diagonals is negative")
    layout.require_equal(rows, 2 * below + above + 1, "the bands do not match the numbers of diagonals")
    right, count = p.sides(b, n)
    arguments = n, below, above, count, Updated(bands), rows, Integers((n,)), Updated(right), leading(right), INFO
    return p.run("gbsv", 20 * n * rows, *arguments, into=[(ab, overwrite_ab), (b, overwrite_b)])


def pbsv(
    p: Precision, /, ab: Operand, b: Operand, lower: Flag = 0, *, overwrite_ab: Flag = 0, overwrite_b: Flag = 0
) -> Any:
    rows, n = (bands := _bands(p, ab)).sizes
    right, count = p.sides(b, n)
    arguments = _letter("UL", lower), n, rows - 1, count, Updated(bands), rows, Updated(right), leading(right), INFO
    return p.run("pbsv", 20 * n * rows, *arguments, into=[(ab, overwrite_ab), (b, overwrite_b)])


def pbtrf(p: Precision, /, ab: Operand, lower: Flag = 0, *, overwrite_ab: Flag = 0) -> Any:
    rows, n = (bands := _bands(p, ab)).sizes
    arguments = _letter("UL", lower), n, rows - 1, Updated(bands), rows, INFO
    return p.run("pbtrf", 20 * n * rows, *arguments, into=[(ab, overwrite_ab)])


def pbtrs(p: Precision, /, ab: Operand, b: Operand, lower: Flag = 0, *, overwrite_b: Flag = 0) -> Any:
    rows, n = (bands := _bands(p, ab)).sizes
    right, count = p.sides(b, n)
    arguments = _letter("UL", lower), n, rows - 1, count, bands, rows, Updated(right), leading(right), INFO
    return p.run("pbtrs", 10 * n * rows, *arguments, into=[(b, overwrite_b)])


def _bands(p: Precision, ab: Operand) -> Array:
    bands = p.array(ab, 2)
    layout.require_at_least(bands.sizes[0], 1, ValueError, "a banded matrix has no diagonal")
    return bands


def _operated(matrix: Array, letter: str) -> tuple[Size, ...]:
    return matrix.sizes if letter == "N" else matrix.sizes[::-1]


def _start(p: Precision, given: object, *shape: Size) -> Updated:
    """What a product is added to."""
    zeros = tuple(map(scalars.python_int, shape))
    return Updated(xp.zeros(zeros, PREFIXES[p.prefix]) if given is None else p.shaped(given, *shape))


def gemm(
    p: Precision,
    /,
    alpha: Operand,
    a: Operand,
    b: Operand,
    beta: Operand = 0.0,
    c: Operand | None = None,
    trans_a: Any = 0,
    trans_b: Any = 0,
    overwrite_c: Flag = 0,
) -> Any:
    left, right, letters = p.array(a, 2), p.array(b, 2), (_letter("NTC", trans_a), _letter("NTC", trans_b))
    (m, k), (depth, n) = map(_operated, (left, right), letters)
    layout.require_equal(k, depth, "the shapes of the operands are incompatible")
    factors = p.array(alpha, 0), left, leading(left), right, leading(right), p.array(beta, 0)
    work = work_of(sizes.maximum(sizes.maximum(m, n), k))
    total = _start(p, c, m, n), sizes.maximum(m, 1)
    return p.run("gemm", work, *letters, m, n, k, *factors, *total, into=[(c, overwrite_c)])[0]


def gemv(
    p: Precision,
    /,
    alpha: Operand,
    a: Operand,
    x: Operand,
    beta: Operand = 0.0,
    y: Operand | None = None,
    *,
    trans: Any = 0,
    overwrite_y: Flag = 0,
) -> Any:
    matrix, letter = p.array(a, 2), _letter("NTC", trans)
    m, n = _operated(matrix, letter)
    factors = p.array(alpha, 0), matrix, leading(matrix), p.shaped(x, n), 1, p.array(beta, 0)
    return p.run("gemv", 0, letter, *matrix.sizes, *factors, _start(p, y, m), 1, into=[(y, overwrite_y)])[0]


def syrk(
    p: Precision,
    /,
    alpha: Operand,
    a: Operand,
    beta: Operand = 0.0,
    c: Operand | None = None,
    trans: Any = 0,
    lower: Flag = 0,
    overwrite_c: Flag = 0,
) -> Any:
    matrix, letter = p.array(a, 2), _letter("NT", trans)
    n, k = _operated(matrix, letter)
    factors = p.array(alpha, 0), matrix, leading(matrix), p.array(beta, 0)
    arguments = _letter("UL", lower), letter, n, k, *factors, _start(p, c, n, n), sizes.maximum(n, 1)
    return p.run("syrk", work_of(sizes.maximum(n, k)), *arguments, into=[(c, overwrite_c)])[0]


def trsm(
    p: Precision,
    /,
    alpha: Operand,
    a: Operand,
    b: Operand,
    side: Any = 0,
    lower: Flag = 0,
    trans_a: Any = 0,
    diag: Any = 0,
    overwrite_b: Flag = 0,
) -> Any:
    (matrix, n), right = p.square(a), p.array(b, 2)
    options = _letter("LR", side), _letter("UL", lower), _letter("NTC", trans_a), _letter("NU", diag)
    rows, columns = right.sizes
    layout.require_equal(rows if options[0] == "L" else columns, n, "the right side does not match the matrix")
    arguments = rows, columns, p.array(alpha, 0), matrix, leading(matrix), Updated(right), leading(right)
    return p.run("trsm", work_of(sizes.maximum(rows, columns)), *options, *arguments, into=[(b, overwrite_b)])[0]


def trsv(
    p: Precision, /, a: Operand, x: Operand, *, lower: Flag = 0, trans: Any = 0, diag: Any = 0, overwrite_x: Flag = 0
) -> Any:
    (matrix, n), options = p.square(a), (_letter("UL", lower), _letter("NTC", trans), _letter("NU", diag))
    arguments = n, matrix, leading(matrix), Updated(p.shaped(x, n)), 1
    return p.run("trsv", n * n, *options, *arguments, into=[(x, overwrite_x)])[0]


def axpy(p: Precision, /, x: Operand, y: Operand, *, a: Operand = 1.0) -> Any:
    (n,) = (vector := p.array(x, 1)).sizes
    return p.run("axpy", 0, n, p.array(a, 0), vector, 1, Updated(p.shaped(y, n)), 1, into=[(y, True)])[0]


def scal(p: Precision, /, a: Operand, x: Operand) -> Any:
    vector = p.array(x, 1)
    return p.run("scal", 0, *vector.sizes, p.array(a, 0), Updated(vector), 1, into=[(x, True)])[0]


def _real_function(p: Precision, name: str, *vectors: Any) -> Any:
    (n,) = p.array(vectors[0], 1).sizes
    arguments = [part for vector in vectors for part in (p.shaped(vector, n), 1)]
    name = p.prefix + name
    (found,) = fortran.call(name, f"scipy.linalg.{name}", n, *arguments, work=0, is_function=True)
    return scalars.from_array(found)


def dot(p: Precision, /, x: Operand, y: Operand) -> Any:
    return _real_function(p, "dot", x, y)


def nrm2(p: Precision, /, x: Operand) -> Any:
    return _real_function(p, "nrm2", x)


def asum(p: Precision, /, x: Operand) -> Any:
    return _real_function(p, "asum", x)


ROUTINES: dict[str, Definition] = {
    routine.__name__: routine
    for routine in (
        *(gesv, getrf, getrs, posv, potrf, potrs, trtrs, gtsv, ptsv, gbsv, pbsv, pbtrf, pbtrs),
        *(gemm, gemv, syrk, trsm, trsv, axpy, scal, dot, nrm2, asum),
    )
}
