"""The dependences among a cluster of statements."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import reduce

import islpy as isl

from polyjit.ir import expr
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size
from polyjit.polyhedral import relations
from polyjit.polyhedral.relations import Instances, Notation
from polyjit.polyhedral.statement import ArrayStatement

Pair = tuple[int, int]


class Dependences:
    """Statements are known by their place in the source, and every dependence points forwards.

    `real` holds them on the real domains. `unbounded` holds the same ones with no bounds on the loops, which is
    what ISL schedules: it then cannot fuse loops by shifting one past the end of another. Between two statements it
    also leaves out constant offsets. We keep no shifted fusion, and the best shifts for stencils in series can take
    ISL minutes to find.
    """

    def __init__(self, statements: list[ArrayStatement]) -> None:
        self.statements = statements
        self.notation = Notation()
        self.spaces = instances(statements)
        self.real: dict[Pair, isl.Map] = {}
        self.unbounded: dict[Pair, isl.Map] = {}
        for a, b in itertools.combinations_with_replacement(range(len(statements)), 2):
            self._add(a, b)

    def _add(self, a: int, b: int) -> None:
        first, second = self.statements[a], self.statements[b]
        if first.written.isdisjoint(second.touched) and second.written.isdisjoint(first.touched):
            return
        pairs = [
            *_same_buffer(first.writes, second.writes + second.reads),
            *_same_buffer(first.reads, second.writes),
        ]
        if a == b:
            pairs = [*first.meetings, *((other, write) for write, other in first.meetings)]

        def relation(pair: tuple[Expr, Expr], bounded: bool) -> isl.Map:
            meets = self.notation.same_element(self.spaces[a], pair[0], self.spaces[b], pair[1], bounded=bounded)
            return relations.earlier_to_later(meets) if a == b else meets

        real = {pair: meets for pair in pairs if not (meets := relation(pair, True)).is_empty()}
        if real:
            loose = real if a == b else dict.fromkeys((_unshifted(left), _unshifted(right)) for left, right in real)
            self.real[a, b] = reduce(isl.Map.union, real.values()).coalesce()
            self.unbounded[a, b] = reduce(isl.Map.union, (relation(pair, False) for pair in loose)).coalesce()

    def reduction_steps(self) -> Iterator[isl.Map]:
        """What tells ISL that a reduced dimension is not parallel, and leaves it free to permute them."""
        for statement, space in zip(self.statements, self.spaces, strict=True):
            for dimension, iterator in enumerate(statement.iterators):
                if iterator in statement.reduced:
                    yield self.notation.step(space, dimension)

    def shared_reads(self) -> Iterator[isl.Map]:
        """Links statements that go over the same array, so that independent ones may still share a pass."""
        for a, b in itertools.combinations(range(len(self.statements)), 2):
            first, second = self.statements[a], self.statements[b]
            for left, right in () if (a, b) in self.real else _same_buffer(first.reads, second.reads):
                dimensions = {
                    (first.iterators.index(i.symbol), second.iterators.index(j.symbol))
                    for i, j in zip(left.index, right.index, strict=True)
                    if i.symbol in first.iterators and j.symbol in second.iterators and i.symbol and j.symbol
                }
                if len(first.iterators) == len(second.iterators) == len(dimensions) > 0:
                    yield self.notation.aligned(self.spaces[a], self.spaces[b], sorted(dimensions))
                    break

    def stays_within(self, a: int, b: int, outer: Iterable[Pair], dimensions: Pair) -> bool:
        """Whether, where the `outer` pairs of dimensions agree, every dependence agrees in one more pair."""
        if (a, b) not in self.real:
            return True
        pairs = reduce(_equate, outer, self.real[a, b])
        return bool(pairs.is_subset(_equate(pairs, dimensions)))


def instances(statements: list[ArrayStatement]) -> list[Instances]:
    return [Instances(f"S{k}", statement.iterators) for k, statement in enumerate(statements)]


def _unshifted(access: Expr) -> Expr:
    index = (Size({monomial: factor for monomial, factor in entry.terms if monomial}) for entry in access.index)
    return expr.load(access.buffer, index, access.args)


def _equate(pairs: isl.Map, dimensions: Pair) -> isl.Map:
    return pairs.equate(isl.dim_type.in_, dimensions[0], isl.dim_type.out, dimensions[1])


def _same_buffer(firsts: list[Expr], seconds: list[Expr]) -> Iterator[tuple[Expr, Expr]]:
    return ((a, b) for a in firsts for b in seconds if a.buffer is b.buffer)
