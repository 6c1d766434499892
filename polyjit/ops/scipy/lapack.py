"""The wrappers of `scipy.linalg.lapack` and `scipy.linalg.blas`. Each is a row of a table, in this notation:

    SciPy's parameters
    a[m,n]        an array. A letter is one extent wherever it stands, and `r?` is an axis that may be missing.
    a[m,k]^trans  it has this shape once it is transposed, if that option asks for it
    c[m,n]=None   an array of zeros, unless it is given
    lower:UL      an option, which is 0 by default and picks one of Fortran's letters
    kl            an int
    *             the rest are keywords

    Fortran's arguments
    b!            is overwritten, and so a result. The wrapper has a flag `overwrite_b`; with `b!!` that is always set.
    ld            the leading dimension of the array before it
    a.shape       its two extents
    pivots[n]     ints that the routine gives, as is `info`
    ints[n]       ints for its own use
    work, iwork   a work array of reals or of ints, and its length
    'A'           a letter

A row without results is a function that returns a real number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import INT32, INT64
from polyjit.ir.sizes import ONE, Size, SizeLike
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import Flag, Operand
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.numpy.factorisations import work_of
from polyjit.ops.routines import fortran
from polyjit.ops.routines.fortran import INFO, PREFIXES, Integers, Scratch, Updated, Work

Extents = dict[str, Size]
Arrays = dict[str, Array]

_PARAMETER = re.compile(r"(\w+)(?:\[(.*)\])?(?:\^(\w+))?(?::(\w+))?(?:=(\w+))?")
_DERIVED: dict[str, Callable[[Extents], Size]] = {
    "1": lambda _: ONE,
    "2n": lambda s: 2 * s["n"],
    "8k": lambda s: 8 * s["k"],
    "n-1": lambda s: s["n"] - 1,
    "w-1": lambda s: s["w"] - 1,
    "2kl+ku+1": lambda s: 2 * s["kl"] + s["ku"] + 1,
    "min(m,n)": lambda s: layout.smaller(s["m"], s["n"]),
}
_MISMATCH = "the shapes of the operands are incompatible"


def _dense(s: Extents) -> SizeLike:
    return work_of(sizes.maximum(sizes.maximum(s.get("m", 0), s["n"]), s.get("k", 0)))


def _banded(s: Extents) -> SizeLike:
    return 20 * s["n"] * (s.get("w", 2) + 2 * s.get("kl", 0) + s.get("ku", 0))


def _unthreaded(_: Extents) -> SizeLike:
    """BLAS may start its own threads."""
    return 0


def _clear_other_triangle(arrays: Arrays, _: Extents, given: dict[str, Any]) -> None:
    """The routine leaves that alone."""
    if given["clean"]:
        arrays["a"] = xp.tril(arrays["a"]) if scalars.fixed(given["lower"]) else xp.triu(arrays["a"])


def _count_pivots_from_one(arrays: Arrays, extents: Extents, given: dict[str, Any]) -> None:
    pivots = primitives.cast(as_array(given["piv"]), INT32)
    is_valid = (pivots >= 0) & (pivots < scalars.python_int(extents["n"]))
    layout.check(is_valid.read(), ValueError, "a pivot is out of range")
    arrays["piv"] = pivots + 1


def _make_diagonal_real(arrays: Arrays, *_: object) -> None:
    arrays["d"] = xp.real(arrays["d"])


@dataclass(frozen=True)
class _Parameter:
    name: str
    axes: str | None
    transposed_by: str | None
    letters: str | None
    default: str | None


@dataclass(frozen=True)
class Row:
    scipys: str
    fortrans: str
    work: Callable[[Extents], SizeLike] = _dense
    prepare: Callable[[Arrays, Extents, dict[str, Any]], None] | None = None

    @cached_property
    def parameters(self) -> list[_Parameter]:
        return [_Parameter(*found.groups()) for found in map(_PARAMETER.fullmatch, self.scipys.split()) if found]

    @cached_property
    def signature(self) -> Signature:
        flags = [f"overwrite_{name}" for name in re.findall(r"(\w+)!(?!!)", self.fortrans)]
        defaults = {p.name: 0 if p.letters else _DEFAULTS[p.default] for p in self.parameters} | dict.fromkeys(flags, 0)
        positional = len(self.scipys.partition("*")[0].split()) if "*" in self.scipys else len(defaults)
        kinds = [Parameter.POSITIONAL_OR_KEYWORD] * positional + [Parameter.KEYWORD_ONLY] * (len(defaults) - positional)
        return Signature(
            [Parameter(name, kind, default=defaults[name]) for name, kind in zip(defaults, kinds, strict=True)]
        )

    @property
    def is_function(self) -> bool:
        return "!" not in self.fortrans


_DEFAULTS = {None: Parameter.empty, "None": None, "0": 0, "1": 1}

# fmt: off
ROUTINES = {
    "gesv":  Row("a[n,n] b[n,r?]", "n r a! ld pivots[n] b! ld info"),
    "getrf": Row("a[m,n]", "m n a! ld pivots[min(m,n)] info"),
    "getrs": Row("lu[n,n] piv[n] b[n,r?] trans:NTC", "trans n r lu ld piv b! ld info", prepare=_count_pivots_from_one),
    "posv":  Row("a[n,n] b[n,r?] lower:UL", "lower n r a! ld b! ld info"),
    "potrf": Row("a[n,n] lower:UL clean=1", "lower n a! ld info", prepare=_clear_other_triangle),
    "potri": Row("c[n,n] lower:UL", "lower n c! ld info"),
    "potrs": Row("c[n,n] b[n,r?] lower:UL", "lower n r c ld b! ld info"),
    "trtri": Row("c[n,n] lower:UL unitdiag:NU", "lower unitdiag n c! ld info"),
    "trtrs": Row("a[n,n] b[n,r?] lower:UL trans:NTC unitdiag:NU *", "lower trans unitdiag n r a ld b! ld info"),
    "gtsv":  Row("dl[n-1] d[n] du[n-1] b[n,r?]", "n r dl! d! du! b! ld info", _banded),
    "ptsv":  Row("d[n] e[n-1] b[n,r?]", "n r d! e! b! ld info", _banded, _make_diagonal_real),
    "gbsv":  Row("kl ku ab[2kl+ku+1,n] b[n,r?]", "n kl ku r ab! ld pivots[n] b! ld info", _banded),
    "pbsv":  Row("ab[w,n] b[n,r?] lower:UL *", "lower n w-1 r ab! ld b! ld info", _banded),
    "pbtrf": Row("ab[w,n] lower:UL *", "lower n w-1 ab! ld info", _banded),
    "pbtrs": Row("ab[w,n] b[n,r?] lower:UL *", "lower n w-1 r ab ld b! ld info", _banded),
    "gemm":  Row("alpha[] a[m,k]^trans_a b[k,n]^trans_b beta[]=0 c[m,n]=None trans_a:NTC trans_b:NTC",
                 "trans_a trans_b m n k alpha a ld b ld beta c! ld"),
    "syrk":  Row("alpha[] a[n,k]^trans beta[]=0 c[n,n]=None trans:NT lower:UL",
                 "lower trans n k alpha a ld beta c! ld"),
    "trsm":  Row("alpha[] a[n,n] b[n,k]^side side:LR lower:UL trans_a:NTC diag:NU",
                 "side lower trans_a diag b.shape alpha a ld b! ld"),
    "gemv":  Row("alpha[] a[m,n]^trans x[n] beta[]=0 y[m]=None * trans:NTC",
                 "trans a.shape alpha a ld x 1 beta y! 1", _unthreaded),
    "trsv":  Row("a[n,n] x[n] * lower:UL trans:NTC diag:NU", "lower trans diag n a ld x! 1", lambda s: s["n"] * s["n"]),
    "axpy":  Row("x[n] y[n] * a[]=1", "n a x 1 y!! 1", _unthreaded),
    "scal":  Row("a[] x[n]", "n a x!! 1", _unthreaded),
    "dot":   Row("x[n] y[n]", "n x 1 y 1", _unthreaded),
    "nrm2":  Row("x[n]", "n x 1", _unthreaded),
    "asum":  Row("x[n]", "n x 1", _unthreaded),
}
# For `decompositions`, and real numbers only. SciPy's own wrappers of these have other parameters.
_DECOMPOSITIONS = {
    "syevr": Row("a[n,n] w[n]=None z[n,n]=None zero[]=0 lower:UL vectors:NV",
                 "vectors 'A' lower n a! ld zero zero 1 n zero ints[1] w! z! ld ints[2n] work iwork info"),
    "gesdd": Row("a[m,n] s[k] u[g,h] vt[i,j] job:NSA", "job m n a! ld s! u! ld vt! ld work ints[8k] info"),
    "geqrf": Row("a[m,n] tau[k]", "m n a! ld tau! work info"),
    "orgqr": Row("a[m,n] tau[k]", "m n k a! ld tau work info"),
}
# fmt: on


@dataclass(frozen=True)
class Precision:
    """The routines for one dtype."""

    prefix: str
    label: str = ""  # what reports call the routine, if not by its own name

    def array(self, value: Operand, *ranks: int) -> Array:
        array = as_array(value)
        if array.ndim not in ranks:
            raise Unsupported(f"a LAPACK or BLAS routine gets an array of {array.ndim} axes; give it {ranks[-1]}")
        return primitives.cast(array, PREFIXES[self.prefix])

    def wrapper(self, name: str) -> Definition | None:
        if (row := ROUTINES.get(name)) is None or self.prefix not in ("sd" if row.is_function else "sdcz"):
            return None

        def definition(*args: Any, **kwargs: Any) -> Any:
            return self.call(name, *args, **kwargs)

        vars(definition).update(__signature__=row.signature)
        return definition

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """What SciPy's wrapper gives for these arguments."""
        row, name = ROUTINES.get(name) or _DECOMPOSITIONS[name], self.prefix + name
        (bound := row.signature.bind(*args, **kwargs)).apply_defaults()
        given = bound.arguments
        arrays, extents = self._operands(row, given)
        if row.prepare:
            row.prepare(arrays, extents, given)
        options = {p.name: _letter(p.letters, given[p.name]) for p in row.parameters if p.letters}
        arguments = list(_arguments(row, arrays, extents, options))
        label, work = self.label or f"scipy.linalg.{name}", row.work(extents)
        found = fortran.call(name, label, *arguments, work=work, is_function=row.is_function)
        words = re.findall(r"\w+(?=!)|pivots|info", row.fortrans) or ["value"]
        results = tuple(_result(word, array, given) for word, array in zip(words, found, strict=True))
        return results if len(results) > 1 else results[0]

    def _operands(self, row: Row, given: dict[str, Any]) -> tuple[Arrays, Extents]:
        """Checks their shapes against each other."""
        arrays: Arrays = {}
        extents = {p.name: as_size(given[p.name]) for p in row.parameters if p == _Parameter(p.name, *[None] * 4)}
        seen: list[tuple[str, Size]] = []
        for p in row.parameters:
            if p.axes is None:
                continue
            axes = p.axes.rstrip("?").split(",") if p.axes else []
            if given[p.name] is None and p.default == "None":
                shape = tuple(scalars.python_int(extents[axis]) for axis in axes)
                arrays[p.name] = xp.zeros(shape, PREFIXES[self.prefix])
                continue
            array = arrays[p.name] = self.array(given[p.name], len(axes) - p.axes.endswith("?"), len(axes))
            is_transposed = p.transposed_by and scalars.fixed(given[p.transposed_by])
            for axis, extent in zip(axes, (*array.sizes[:: -1 if is_transposed else 1], ONE), strict=False):
                extents.setdefault(axis, extent)
                seen.append((axis, extent))
        for axis, extent in seen:
            layout.require_equal(extent, _extent(axis, extents), _MISMATCH)
        return arrays, extents


def _extent(word: str, extents: Extents) -> Size:
    return _DERIVED[word](extents) if word in _DERIVED else extents[word]


def _letter(letters: str, choice: Any) -> str | Size:
    if isinstance(choice, Array) and choice.dtype.kind == "b" and not choice.ndim:  # as `cho_factor` may give its flag
        first, second = map(ord, letters[:2])
        return first + (second - first) * layout.bind(primitives.cast(choice, INT64).read(), "option", 0, 1)
    if (number := int(scalars.fixed(choice))) not in range(len(letters)):
        raise Unsupported(f"an option of a LAPACK or BLAS routine is {number}; use 0 to {len(letters) - 1}")
    return letters[number]


def _arguments(
    row: Row, arrays: Arrays, extents: Extents, options: dict[str, str | Size]
) -> Iterator[fortran.Argument]:
    words = row.fortrans.split()
    for before, word in zip(["", *words], words, strict=False):
        if word.rstrip("!") in arrays:
            yield Updated(arrays[word.rstrip("!")]) if word.endswith("!") else arrays[word]
        elif word in options:
            yield options[word]
        elif word == "ld":
            yield sizes.maximum(arrays[before.rstrip("!")].sizes[0], 1)
        elif word.endswith(".shape"):
            yield from arrays[word.removesuffix(".shape")].sizes
        elif word == "info":
            yield INFO
        elif word.startswith("'"):
            yield word[1]
        elif word in ("work", "iwork"):
            yield from (Work(is_real=word == "work"), -1)
        elif ints := re.fullmatch(r"(pivots|ints)\[(.*)\]", word):
            length = _extent(ints[2], extents)
            yield Integers((length,)) if ints[1] == "pivots" else Scratch(length)
        else:
            layout.require_at_least(
                number := _extent(word, extents), 0, ValueError, "a number of diagonals is negative"
            )
            yield number


def _result(name: str, found: Array, given: dict[str, Any]) -> Any:
    if name == "pivots":
        return found - 1  # SciPy counts them from 0
    if name not in given:
        return scalars.from_array(found)
    return _overwritten(found, given[name], given.get(f"overwrite_{name}", True))


def _overwritten(result: Array, given: object, may_overwrite: Flag) -> Array:
    """SciPy works in the user's array if it may, and Fortran can use that as it is."""
    if may_overwrite and isinstance(given, Array) and given.dtype == result.dtype and not given.swapped:
        if not given.writeable:
            raise Unsupported("a LAPACK or BLAS routine may overwrite a read-only array; pass a copy")
        if given.flags.f_contiguous:
            primitives.assign(given, result)
            return given
    return result
