"""Symbolic integers: shapes, strides, indices and Python ints.

A `Size` is a polynomial in canonical form, so equal values usually compare equal. Its variables are
symbols and the few operations that a polynomial cannot express. A symbol carries its own range, which
lets `(i * m + j) // m` become `i` wherever it is built.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from polyjit.ir.lazy import lazy

_serials = itertools.count()

Key = tuple[Any, ...]  # orders atoms and sizes in the same way in every process


class Symbol:
    """An unknown integer, with inclusive bounds where they are known. The name is only a suggestion."""

    def __init__(self, name: str, lower: SizeLike | None = None, upper: SizeLike | None = None) -> None:
        self.name = name
        self.lower = None if lower is None else size(lower)
        self.upper = None if upper is None else size(upper)
        self.serial = next(_serials)
        self.key: Key = (self.serial, "")
        self.symbols = frozenset([self])
        self.size: Size = _sorted((((self,), 1),))

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Compound:
    """An operation that is not a polynomial. Division and remainder round down, as in Python."""

    kind: Literal["div", "mod", "min", "max"]
    left: Size
    right: Size

    def __hash__(self) -> int:
        return self._hash

    @lazy
    def _hash(self) -> int:
        return hash((self.kind, self.left, self.right))

    @lazy
    def size(self) -> Size:
        return _sorted((((self,), 1),))

    @lazy
    def symbols(self) -> frozenset[Symbol]:
        return self.left.symbols | self.right.symbols

    @lazy
    def key(self) -> Key:
        # Sorts after everything that it contains.
        newest = max((symbol.serial for symbol in self.symbols), default=-1)
        inner = (atom for side in (self.left, self.right) for atom in side.atoms if isinstance(atom, Compound))
        depth = 1 + max((atom.key[2] for atom in inner), default=0)
        return (newest, "compound", depth, self.kind, self.left.key, self.right.key)


Atom = Symbol | Compound
Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


class Size:
    """A sum of integer multiples of products of atoms."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self._set(_canonical(terms))

    def _set(self, terms: tuple[Term, ...]) -> Size:
        self.terms, self._hash = terms, hash(terms)
        self.constant = 0 if not terms else None if terms[0][0] else terms[0][1]  # a constant sorts last
        return self

    @lazy
    def key(self) -> Key:
        return tuple((_term_key(term), term[1]) for term in self.terms)

    @lazy
    def atoms(self) -> tuple[Atom, ...]:
        """The outermost atoms, oldest first."""
        if len(self.terms) == 1 and len(self.terms[0][0]) < 2:
            return self.terms[0][0]
        return tuple(sorted({atom for monomial, _ in self.terms for atom in monomial}, key=_atom_key))

    @lazy
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.atoms)

    @lazy
    def weight(self) -> int:
        """How many atoms it has when it is written out."""
        atoms = (atom for monomial, _ in self.terms for atom in monomial)
        return sum(1 + atom.left.weight + atom.right.weight if isinstance(atom, Compound) else 1 for atom in atoms)

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if this is nothing more than one."""
        match self.terms:
            case (((Symbol() as symbol,), 1),):
                return symbol
        return None

    def compounds(self) -> Iterator[Compound]:
        """Every compound atom, inner ones first."""
        for atom in self.atoms:
            if isinstance(atom, Compound):
                yield from atom.left.compounds()
                yield from atom.right.compounds()
                yield atom

    def split(self, atom: Atom) -> tuple[Size, Size]:
        """`(a, b)` such that this is `a * atom + b`, with `a` as large as it can be."""
        slope, rest = [], []
        for monomial, factor in self.terms:
            if atom in monomial:
                at = monomial.index(atom)
                slope.append((monomial[:at] + monomial[at + 1 :], factor))
            else:
                rest.append((monomial, factor))
        return (_sorted(tuple(slope)), _sorted(tuple(rest))) if slope else (ZERO, self)

    def slope(self, symbol: Symbol) -> Size | None:
        """How much this grows with each step of `symbol`, or None if that varies with `symbol`."""
        if symbol not in self.symbols:
            return ZERO
        slope, rest = self.split(symbol)
        return None if symbol in slope.symbols or symbol in rest.symbols else slope

    def substitute(self, values: Mapping[Any, Size]) -> Size:
        """Replace atoms, all at once."""
        if self.constant is not None:
            return self
        new = [values.get(atom) if type(atom) is Symbol else _substitute(atom, values) for atom in self.atoms]
        return _with_atoms(self, *new) if any(new) else self

    def evaluate(self, values: Mapping[Symbol, int]) -> int:
        def value(atom: Atom) -> int:
            if isinstance(atom, Symbol):
                return values[atom]
            return _EVALUATE[atom.kind](atom.left.evaluate(values), atom.right.evaluate(values))

        return sum(factor * math.prod(map(value, monomial)) for monomial, factor in self.terms)

    def __add__(self, other: SizeLike) -> Size:
        other = other if type(other) is Size else size(other)
        return other if not self.terms else self if not other.terms else _sum(self, other)

    def __mul__(self, other: SizeLike) -> Size:
        other = other if type(other) is Size else size(other)
        return other if self.constant == 1 else self if other.constant == 1 else _product(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return _product(self, _MINUS_ONE)

    def __sub__(self, other: SizeLike) -> Size:
        other = other if type(other) is Size else size(other)
        return _sum(self, other, -1) if other.terms else self

    def __rsub__(self, other: SizeLike) -> Size:
        return -self + other

    def __floordiv__(self, other: SizeLike) -> Size:
        return _divmod(self, size(other))[0]

    def __mod__(self, other: SizeLike) -> Size:
        return _divmod(self, size(other))[1]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return python_text(self, repr)


SizeLike = Size | Atom | int
Shape = tuple[Size, ...]


def size(value: SizeLike) -> Size:
    if isinstance(value, Size):
        return value
    return _constant(value) if isinstance(value, int) else value.size


def _canonical(terms: Mapping[Monomial, int]) -> tuple[Term, ...]:
    nonzero = [term for term in terms.items() if term[1]]
    if len(nonzero) > 1:
        nonzero.sort(key=_term_key)
    return tuple(nonzero)


# A compile computes the same few strides and bounds tens of thousands of times.
_remembered = lru_cache(maxsize=1 << 15)


@_remembered
def _sorted(terms: tuple[Term, ...]) -> Size:
    """From canonical terms. Equal sizes are then mostly one object, which works out its atoms and its key once."""
    return object.__new__(Size)._set(terms)


@lru_cache(maxsize=4096)
def _constant(value: int) -> Size:
    return _sorted((((), int(value)),) if value else ())


@_remembered
def _sum(a: Size, b: Size, sign: int = 1) -> Size:
    terms = dict(a.terms)
    for monomial, factor in b.terms:
        terms[monomial] = terms.get(monomial, 0) + sign * factor
    return _sorted(_canonical(terms))


@_remembered
def _product(a: Size, b: Size) -> Size:
    terms: dict[Monomial, int] = {}
    for (left, x), (right, y) in itertools.product(a.terms, b.terms):
        monomial = tuple(sorted(left + right, key=_atom_key)) if left and right else left + right
        terms[monomial] = terms.get(monomial, 0) + x * y
    return _sorted(_canonical(terms) if min(len(a.terms), len(b.terms)) > 1 else tuple(terms.items()))


_atom_key = operator.attrgetter("key")


def _term_key(term: Term) -> tuple[int, list[Key]]:
    """Higher degrees come first. Multiplying all terms by one monomial, or dividing them, keeps their order."""
    return -len(term[0]), list(map(_atom_key, term[0]))


ZERO, ONE, _MINUS_ONE = size(0), size(1), size(-1)


def total(parts: Iterable[Size]) -> Size:
    """Their sum, which adding them one by one would sort anew each time."""
    terms: dict[Monomial, int] = {}
    for part in parts:
        for monomial, factor in part.terms:
            terms[monomial] = terms.get(monomial, 0) + factor
    return _sorted(_canonical(terms))


def product(factors: Iterable[SizeLike]) -> Size:
    return math.prod(map(size, factors), start=ONE)


def ceil_div(a: Size, b: SizeLike) -> Size:
    return (a + b - 1) // b


def minimum(a: SizeLike, b: SizeLike) -> Size:
    return _select("min", size(a), size(b))


def maximum(a: SizeLike, b: SizeLike) -> Size:
    return _select("max", size(a), size(b))


@_remembered
def _select(kind: Literal["min", "max"], a: Size, b: Size) -> Size:
    a, b = (b, a) if b.key < a.key else (a, b)
    if nonnegative(b - a):
        return a if kind == "min" else b
    return (b if kind == "min" else a) if nonnegative(a - b) else Compound(kind, a, b).size


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    """Oldest first. Sets of symbols have no stable order, and the generated C must."""
    return sorted(symbols, key=_atom_key)


def symbols_of(sizes: Iterable[Size | Atom]) -> frozenset[Symbol]:
    return frozenset().union(*[s.symbols for s in sizes])


_BUILD: dict[str, Callable[[Size, Size], Size]] = {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": minimum,
    "max": maximum,
}
# Dividing by a size of zero happens only for empty arrays, where the result is never used.
_EVALUATE: dict[str, Callable[[int, int], int]] = {
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


def _substitute(atom: Atom, values: Mapping[Any, Size]) -> Size | None:
    if atom in values or isinstance(atom, Symbol):
        return values.get(atom)
    left, right = atom.left.substitute(values), atom.right.substitute(values)
    if left is atom.left and right is atom.right:
        return None
    new = _BUILD[atom.kind](left, right)
    if any(map(values.__contains__, new.compounds())):
        return new.substitute({k: v for k, v in values.items() if type(k) is Compound})
    return new


@_remembered
def _with_atoms(value: Size, *new: Size | None) -> Size:
    """With these in the place of its atoms, in their order. None keeps one."""
    factors = {atom: given or atom.size for atom, given in zip(value.atoms, new, strict=True)}
    parts = [math.prod(map(factors.__getitem__, monomial), start=_constant(n)) for monomial, n in value.terms]
    return total(parts) if len(parts) > 1 else parts[0]


@_remembered
def _divmod(a: Size, b: Size) -> tuple[Size, Size]:
    if b == 0:
        return ZERO, ZERO
    if b.terms[0][1] < 0:
        quotient, remainder = _divmod(-a, -b)
        return quotient, -remainder
    if a.constant is not None and b.constant is not None:
        return size(a.constant // b.constant), size(a.constant % b.constant)
    quotient, rest = _long_division(a, b)
    if rest == 0 or (nonnegative(rest) and nonnegative(b - 1 - rest)):
        return quotient, rest
    if len(b.terms) > 1:
        quotient, rest = ZERO, a
    return quotient + Compound("div", rest, b), size(Compound("mod", rest, b))


def _long_division(a: Size, b: Size) -> tuple[Size, Size]:
    """`(q, r)` with `a == q * b + r`, where no term of `r` is a multiple of the leading term of `b`."""
    lead, lead_factor = b.terms[0]
    quotient = ZERO
    while True:
        for monomial, factor in a.terms:
            others = list(monomial)
            if factor % lead_factor == 0 and all(monomial.count(atom) >= lead.count(atom) for atom in lead):
                for atom in lead:
                    others.remove(atom)
                step = Size({tuple(others): factor // lead_factor})
                quotient, a = quotient + step, a - step * b
                break
        else:
            return quotient, a


def nonnegative(value: Size) -> bool:
    """Whether the ranges of the symbols prove that `value >= 0`. False means only "not proved"."""
    return _nonnegative(value, 12)


@_remembered
def _nonnegative(value: Size, budget: int) -> bool:
    """Eliminate the newest atom by putting in its worst bound, which mentions only older ones."""
    if value.constant is not None:
        return value.constant >= 0
    if budget == 0:
        return False

    def holds(claim: Size) -> bool:
        return _nonnegative(claim, budget - 1)

    atom = value.atoms[-1]
    slope, rest = value.split(atom)
    rising = holds(slope)
    if not rising and not holds(-slope):
        return False
    if isinstance(atom, Symbol):
        bound = atom.lower if rising else atom.upper
        return bound is not None and holds(slope * bound + rest)
    a, b = atom.left, atom.right
    if atom.kind in ("min", "max"):
        combine = all if (atom.kind == "min") == rising else any
        return combine(holds(slope * side + rest) for side in (a, b))
    if not holds(b):
        return False
    if atom.kind == "mod":
        bounds = [ZERO] if rising else [b - 1, a] if holds(a) else [b - 1]
        return any(holds(slope * bound + rest) for bound in bounds)
    if holds(a) and holds(rest if rising else slope * a + rest):
        return True
    # b * (a // b) lies in [a - b + 1, a]. The value is an integer, so it is enough that it exceeds -1.
    return holds(b - 1) and holds(slope * (a - b + 1 if rising else a) + rest * b + b - 1)


def forget() -> None:
    """Empty the caches, which keep alive the symbols of programs that are finished."""
    for function in (_sorted, _sum, _product, _select, _with_atoms, _divmod, _nonnegative, _apply_map):
        function.cache_clear()


def extreme(value: Size, symbol: Symbol, *, largest: bool) -> Size | None:
    """A bound of `value` over the range of `symbol` that is free of it, or None if we find none."""
    total = ZERO
    linear = Size({m: f for m, f in value.terms if all(a is symbol or symbol not in a.symbols for a in m)})
    for monomial, factor in (value - linear).terms:
        bound = _extreme_product(monomial, symbol, largest == (factor > 0))
        if bound is None:
            return None
        total += bound * factor
    slope, rest = linear.split(symbol)
    if slope == 0:
        return total + rest
    rising = nonnegative(slope)
    end = symbol.upper if rising == largest else symbol.lower
    if end is None or not (rising or nonnegative(-slope)):
        return None
    if symbol in slope.symbols and not nonnegative(size(symbol)):
        return None
    bound = extreme(slope * end + rest, symbol, largest=largest)
    return None if bound is None else total + bound


def _extreme_product(monomial: Monomial, symbol: Symbol, largest: bool) -> Size | None:
    if len(monomial) > 1 and not all(nonnegative(size(atom)) for atom in monomial):
        return None
    bounds = [_extreme_atom(atom, symbol, largest) for atom in monomial]
    known = [bound for bound in bounds if bound is not None]
    if len(known) < len(bounds) or (len(known) > 1 and not largest and not all(map(nonnegative, known))):
        return None
    return product(known)


def _extreme_atom(atom: Atom, symbol: Symbol, largest: bool) -> Size | None:
    if symbol not in atom.symbols:
        return size(atom)
    if isinstance(atom, Symbol):
        return atom.upper if largest else atom.lower
    left, right = (extreme(side, symbol, largest=largest) for side in (atom.left, atom.right))
    if atom.kind in ("div", "mod"):
        if symbol in atom.right.symbols or not nonnegative(atom.right):
            return None
        if atom.kind == "mod":
            return atom.right - 1 if largest else ZERO
    elif (left is None or right is None) and (atom.kind == "min") == largest:
        return right if left is None else left
    return None if left is None or right is None else _BUILD[atom.kind](left, right)


def bound_over(value: Size, varies: Callable[[Symbol], bool], *, largest: bool) -> Size | None:
    """A bound of `value` that is free of every symbol that `varies`."""
    while symbols := in_order(filter(varies, value.symbols)):
        bound = extreme(value, symbols[-1], largest=largest)
        if bound is None:
            return None
        value = bound
    return value


def text(value: Size, atom_text: Callable[[Atom], str]) -> str:
    """The polynomial as an infix expression, with the newest symbols, which are loop indices, first."""

    def order(term: tuple[Monomial, int]) -> tuple[bool, bool, int]:
        monomial, factor = term
        return (factor < 0, not monomial, -len(monomial))

    result = ""
    for monomial, factor in sorted(value.terms, key=order):
        parts = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
        parts += [atom_text(atom) for atom in reversed(monomial)]
        sign = (" - " if factor < 0 else " + ") if result else "-" if factor < 0 else ""
        result += sign + " * ".join(parts)
    return result or "0"


def python_text(
    value: Size, name: Callable[[Symbol], str], *, safe: bool = False, shorten: Callable[[str], str] = str
) -> str:
    """A `safe` one gives zero for a division by zero, as `evaluate` does. `shorten` may replace a compound's text."""

    def operand(side: Size) -> str:
        simple = side.symbol is not None or (side.constant is not None and side.constant >= 0)
        return text(side, atom_text) if simple else f"({text(side, atom_text)})"

    def atom_text(atom: Atom) -> str:
        if isinstance(atom, Symbol):
            return name(atom)
        if atom.kind in ("min", "max"):
            return shorten(f"{atom.kind}({text(atom.left, atom_text)}, {text(atom.right, atom_text)})")
        guard = f"{operand(atom.right)} and " if safe and atom.right.constant is None else ""
        return shorten(f"({guard}{operand(atom.left)} {'//' if atom.kind == 'div' else '%'} {operand(atom.right)})")

    return text(value, atom_text)


# An index map is a tuple of sizes over these placeholders: the position along each axis of the result,
# and the values of the operands that supply indices from data. NumPy allows 64 axes.
AXES = tuple(Symbol(f"@{k}", 0) for k in range(128))
OPERANDS = tuple(Symbol(f"${k}") for k in range(64))
_IDENTITY = tuple(axis.size for axis in AXES)


def identity_map(rank: int) -> Shape:
    return _IDENTITY[:rank]


def apply_map(index: Shape, position: Iterable[Size], operands: Iterable[Size] = ()) -> Shape:
    return _apply_map(index, tuple(position), tuple(operands))


@_remembered
def _apply_map(index: Shape, position: Shape, operands: Shape) -> Shape:
    values = dict(zip(AXES, position, strict=False)) | dict(zip(OPERANDS, operands, strict=False))
    return tuple(entry.substitute(values) for entry in index)


def contiguous_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
