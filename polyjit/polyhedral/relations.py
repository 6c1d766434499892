"""Sizes and accesses as ISL sets and maps.

Accesses are in logical index space, where they are affine. A product or quotient of sizes is a parameter of its
own, and an index that is not affine, such as one from data, may be anything along its axis.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import islpy as isl

from polyjit.ir import expr, sizes
from polyjit.ir.expr import Expr
from polyjit.ir.names import Names
from polyjit.ir.sizes import OPERANDS, Atom, Compound, Monomial, Size, Symbol

# Options belong to a context, and contexts are not thread-safe. Compiles hold a lock.
CONTEXT = isl.Context()
CONTEXT.set_schedule_whole_component(0)
CONTEXT.set_schedule_treat_coalescing(0)

_KEYWORDS = "min max floor ceil floord ceild mod and or not implies exists true false rat nan infty infinity"

_WORD = re.compile(r"\b[a-z]\w*\b(?!:)")  # that may be a parameter, which a key in the text of a schedule is not

_CONNECTIVES = {"bitwise_and": "(({}) and ({}))", "bitwise_or": "(({}) or ({}))", "invert": "(not ({}))"}
_RELATIONS = {"equal": "=", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}

# Repeated blocks give the same text, and parsing it takes longer than the operations that follow.
_set = lru_cache(1024)(lambda text: isl.Set(text, CONTEXT))
_map = lru_cache(1024)(lambda text: isl.Map(text, CONTEXT))
_band = lru_cache(1024)(lambda text: isl.MultiUnionPwAff(text, CONTEXT))


class OverBudget(Exception):
    """ISL was stopped. Its work is counted in operations, so this does not depend on how busy the machine is."""


@contextlib.contextmanager
def budget(operations: int) -> Iterator[None]:
    CONTEXT.reset_operations()
    CONTEXT.set_max_operations(operations)
    try:
        yield
    except isl.Error as error:
        raise OverBudget(str(error)) from None
    finally:
        CONTEXT.set_max_operations(0)


@dataclass(frozen=True)
class Instances:
    """The points at which some code runs, with the symbols whose values in it are unknown."""

    name: str
    iterators: tuple[Symbol, ...]
    unknown: frozenset[Symbol] = frozenset()
    facts: tuple[Size, ...] = ()  # that are nonnegative there, besides what the ranges of the iterators say


class NotAffine(Exception):
    """A size or a condition has no exact form in ISL."""


class Notation:
    """Builds sets and maps that share their parameters. With `piecewise`, a minimum or maximum counts as affine."""

    def __init__(self, *, piecewise: bool = False) -> None:
        self._piecewise = piecewise
        self._names = Names(_KEYWORDS.split())
        self._parameters: dict[Size, str] = {}

    @property
    def parameters(self) -> dict[str, Size]:
        return {name: value for value, name in self._parameters.items()}

    def parameter(self, value: Size) -> str:
        if value not in self._parameters:
            name = value.symbol.name if value.symbol else ""
            plain = re.fullmatch("[a-z][a-z_0-9]*", name) and not re.fullmatch(r"[ijc]\d+", name)
            self._parameters[value] = self._names.get(value, name if plain else "size")
        return self._parameters[value]

    def _affine(self, value: Size, space: Instances, letter: str) -> str | None:
        varying = space.unknown.union(space.iterators, OPERANDS)

        def atom_text(atom: Atom) -> str | None:
            if isinstance(atom, Symbol):
                return f"{letter}{space.iterators.index(atom)}" if atom in space.iterators else None
            return compound_text(atom)

        def compound_text(atom: Compound) -> str | None:
            left, divisor = self._affine(atom.left, space, letter), atom.right.constant
            if atom.kind in ("min", "max"):
                right = self._affine(atom.right, space, letter) if self._piecewise else None
                return left and right and f"({atom.kind}({left}, {right}))"
            if left is None or divisor is None:
                return None
            return f"floor(({left})/{divisor})" if atom.kind == "div" else f"(({left}) mod {divisor})"

        def term_text(monomial: Monomial) -> str | None:
            if varying.isdisjoint(symbol for atom in monomial for symbol in atom.symbols):
                return self.parameter(sizes.product(monomial))
            return atom_text(monomial[0]) if len(monomial) == 1 else None

        terms = []
        for monomial, factor in value.terms:
            if monomial and (text := term_text(monomial)) is None:
                return None
            terms.append(f"{factor}*{text}" if monomial else str(factor))
        return " + ".join(terms) or "0"

    def _bounds(
        self, symbols: Iterable[Symbol], space: Instances, letter: str, facts: Iterable[Size] = ()
    ) -> list[str]:
        gaps = [gap for fact in facts for gap in inequalities(fact)]
        for symbol in symbols:
            gaps += [] if symbol.lower is None else inequalities(sizes.size(symbol) - symbol.lower)
            gaps += [] if symbol.upper is None else inequalities(symbol.upper - symbol)
        return [f"{text} >= 0" for gap in gaps if (text := self._affine(gap, space, letter)) is not None]

    def _parse(self, tuples: str, constraints: Iterable[str]) -> str:
        body = f"{{ {tuples} : {' and '.join(constraints) or 'true'} }}"
        used = filter(set(_WORD.findall(body)).__contains__, self._parameters.values())
        return f"[{', '.join(used)}] -> {body}"

    def universe(self, space: Instances) -> isl.Set:
        return _set(self._parse(_tuple(space, "i"), []))

    def _exact(self, value: Size, space: Instances) -> str:
        if (text := self._affine(value, space, "i")) is None:
            raise NotAffine(str(value))
        return text

    def _formula(self, condition: Expr, space: Instances) -> str:
        if condition.op == "const":
            return "0 = 0" if condition.value else "0 = 1"
        if condition.op in _CONNECTIVES:
            return _CONNECTIVES[condition.op].format(*(self._formula(part, space) for part in condition.args))
        sides = [side for side in map(expr.as_size, condition.args) if side is not None]
        if condition.op not in _RELATIONS or len(sides) != 2:
            raise NotAffine(condition.op)
        return f"{self._exact(sides[0], space)} {_RELATIONS[condition.op]} {self._exact(sides[1], space)}"

    def where(self, space: Instances, conditions: Iterable[Expr]) -> isl.Set:
        """Exactly the instances at which all of these hold."""
        return _set(self._parse(_tuple(space, "i"), [f"({self._formula(part, space)})" for part in conditions]))

    def function(self, space: Instances, values: Iterable[Size], name: str = "") -> isl.Map:
        """From each instance to exactly these values."""
        image = ", ".join(f"({self._exact(value, space)})" for value in values)
        return _map(self._parse(f"{_tuple(space, 'i')} -> {name}[{image}]", []))

    def box(self, space: Instances, extents: Sequence[Size]) -> isl.Set:
        """The instances, with each extent that is not a constant as a parameter of its own."""
        limits = [self.parameter(extent) if extent.constant is None else extent.constant for extent in extents]
        return _set(self._parse(_tuple(space, "i"), (f"0 <= i{k} < {n}" for k, n in enumerate(limits))))

    def positive_parameters(self) -> isl.Set:
        return _set(self._parse("", [f"{name} > 0" for name in self._parameters.values()]))

    def same_element(self, a: Instances, first: Expr, b: Instances, second: Expr, *, bounded: bool) -> isl.Map:
        """The pairs of instances at which two accesses of one buffer may meet."""
        constraints = []
        for left, right in zip(first.index, second.index, strict=True):
            sides = self._affine(left, a, "i"), self._affine(right, b, "j")
            if None not in sides:
                constraints.append(f"{sides[0]} = {sides[1]}")
        if bounded:
            fixed = (first.symbols | second.symbols).difference(a.iterators, b.iterators, a.unknown, b.unknown)
            constraints += self._bounds(a.iterators, a, "i", a.facts) + self._bounds(b.iterators, b, "j", b.facts)
            constraints += self._bounds(sizes.in_order(fixed), a, "i")
        return self._relation(a, b, constraints)

    def aligned(self, a: Instances, b: Instances, dimensions: Iterable[tuple[int, int]]) -> isl.Map:
        """The pairs of instances that agree in these pairs of dimensions."""
        return self._relation(a, b, [f"i{left} = j{right}" for left, right in dimensions])

    def step(self, space: Instances, dimension: int) -> isl.Map:
        """From each instance to the next along one dimension."""
        return self._relation(
            space, space, [f"j{k} = i{k} + {int(k == dimension)}" for k in range(len(space.iterators))]
        )

    def _relation(self, a: Instances, b: Instances, constraints: list[str]) -> isl.Map:
        tuples = (_tuple(space, letter).removeprefix(space.name) for space, letter in ((a, "i"), (b, "j")))
        text, names = self.anonymous(self._parse(" -> ".join(tuples), constraints))
        pairs = _map(text)
        for position, name in enumerate(names):
            pairs = pairs.set_dim_name(isl.dim_type.param, position, name)
        return pairs.set_tuple_name(isl.dim_type.in_, a.name).set_tuple_name(isl.dim_type.out, b.name)

    def anonymous(self, text: str) -> tuple[str, list[str]]:
        """With P0, P1 and so on for the parameters, and their names. Like questions then have the same text."""
        own, numbers = set(self._parameters.values()), dict[str, int]()

        def numbered(word: re.Match[str]) -> str:
            return f"P{numbers.setdefault(word[0], len(numbers))}" if word[0] in own else word[0]

        return _WORD.sub(numbered, text), list(numbers)

    def band(self, members: Iterable[tuple[Instances, int]]) -> isl.MultiUnionPwAff:
        pieces = "; ".join(f"{_tuple(space, 'i')} -> [(i{dimension})]" for space, dimension in members)
        return _band(f"[{{ {pieces} }}]")


def _tuple(space: Instances, letter: str) -> str:
    return f"{space.name}[{', '.join(f'{letter}{k}' for k in range(len(space.iterators)))}]"


def inequalities(gap: Size) -> list[Size]:
    """What follows from `gap >= 0`. A bound that is a minimum or maximum is one bound for each side."""
    for atom in gap.atoms:
        slope, rest = gap.split(atom)
        if isinstance(atom, Compound) and (atom.kind, slope.constant) in (("min", 1), ("max", -1)):
            return [part for side in (atom.left, atom.right) for part in inequalities(slope * side + rest)]
    return [gap]


def earlier_to_later(pairs: isl.Map) -> isl.Map:
    """The pairs of instances of one statement in which the first comes before the second in C order."""
    return pairs.intersect(isl.Map.lex_lt(pairs.get_space().domain()))


def union(maps: Iterable[isl.Map]) -> isl.UnionMap:
    total = isl.UnionMap("{}", CONTEXT)
    for part in maps:
        total = total.union(isl.UnionMap.from_map(part))
    return total
