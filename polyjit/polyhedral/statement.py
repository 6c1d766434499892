"""An array statement, such as `e[i, j] = exp(x[i, j])`: the unit in which ISL schedules array code."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Set
from dataclasses import replace
from functools import cached_property

from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, Block
from polyjit.polyhedral import conflicts

TINY_EXTENT = 4
MAX_UNROLLED = 16


@record
class ArrayStatement:
    """Scalar code for each point of a box. Instances that touch one element run in C order, or reduce in any."""

    iterators: tuple[Symbol, ...]
    body: Block
    reduced: frozenset[Symbol] = frozenset()

    @cached_property
    def writes(self) -> list[Expr]:
        return list(dict.fromkeys(assign.target for assign in tree.assignments(self.body)))

    @cached_property
    def reads(self) -> list[Expr]:
        """Without the accumulators, which count as written."""
        return expr.loads(*(root for statement in self.body for root in tree.reads(statement)))

    @cached_property
    def written(self) -> frozenset[Buffer]:
        return tree.written_buffers(self.body)

    @cached_property
    def touched(self) -> frozenset[Buffer]:
        return tree.used_buffers(self.body)

    @cached_property
    def meetings(self) -> list[tuple[Expr, Expr]]:
        """The accesses through which its instances depend on each other. A reduction's updates do not count."""
        pairs = itertools.product([] if self.reduced else self.writes, self.writes + self.reads)
        return [(a, b) for a, b in pairs if a.buffer is b.buffer and any(conflicts.meetings(self.iterators, a, b))]

    @property
    def kept(self) -> tuple[Symbol, ...]:
        return tuple(iterator for iterator in self.iterators if iterator not in self.reduced)

    def initialisation(self) -> ArrayStatement:
        """The statement that gives a reduction's accumulators their identity."""
        updates = {assign.target: assign for assign in tree.assignments(self.body)}.values()
        body = (
            Assign(a.target, expr.const(functions.identity(a.combine, a.target.dtype), a.target.dtype)) for a in updates
        )
        return ArrayStatement(self.kept, tuple(body))

    @cached_property
    def is_contraction(self) -> bool:
        return is_contraction(self.reads, frozenset(self.kept), self.reduced)


def is_contraction(reads: list[Expr], kept: frozenset[Symbol], reduced: frozenset[Symbol]) -> bool:
    """Whether a reduction has two operands that are each reused along an axis of the other, as in `a @ b`."""
    spans = [read.symbols & kept for read in reads if read.symbols & reduced]
    return any(a - b and b - a for a, b in itertools.combinations(spans, 2))


def masks_row_ends(values: Iterable[Expr], matrices: Set[Buffer], row: Symbol, column: Symbol) -> bool:
    """Whether they read these matrices only up to a column that depends on the row, as `np.tril` does."""

    def drops_ends(part: Expr) -> bool:
        claim = expr.claim(part.args[0] if part.op == "where" else part) if part.op in ("where", "choose") else None
        slope = claim.slope(column) if claim is not None and row in claim.symbols else None
        if slope is None or not slope.constant:
            return False
        before, beyond = part.args[1:] if slope.constant < 0 else part.args[:0:-1]
        return not before.buffers.isdisjoint(matrices) and beyond.buffers.isdisjoint(matrices)

    return any(map(drops_ends, expr.walk(*values)))


def extent(iterator: Symbol) -> Size:
    assert iterator.upper is not None
    return iterator.upper + 1


def without_tiny_axes(statement: ArrayStatement) -> ArrayStatement:
    """Unroll the axes of constant, tiny extent (xyz, RGB), so that the loops that remain are worth vectorising.

    Where the instances must stay in order, only trailing axes can go. A contraction keeps them all, for its tiles.
    """
    tiny: dict[Symbol, int] = {}
    for iterator in reversed(statement.iterators):
        count = extent(iterator).constant
        if count and count <= TINY_EXTENT and count * math.prod(tiny.values()) <= MAX_UNROLLED:
            tiny = {iterator: count} | tiny
        elif statement.meetings:
            break
    kept, reduced = frozenset(statement.kept).difference(tiny), statement.reduced.difference(tiny)
    if not tiny or is_contraction(statement.reads, kept, reduced):
        return statement
    points = itertools.product(*map(range, tiny.values()))
    copies = (tree.substitute(statement.body, dict(zip(tiny, map(sizes.size, point), strict=True))) for point in points)
    iterators = tuple(iterator for iterator in statement.iterators if iterator not in tiny)
    return ArrayStatement(iterators, tuple(itertools.chain(*copies)), reduced)


def with_own_start(statement: ArrayStatement) -> ArrayStatement:
    """A reduction with no loop left to reduce over: the first update of each accumulator becomes its start."""
    started: set[Expr] = set()
    body = []
    for assign in tree.assignments(statement.body):
        if assign.target not in started:
            started.add(assign.target)
            value = expr.cast(assign.value, assign.target.dtype)
            if assign.combine == "add" and value.dtype.kind == "f":
                value = expr.call("add", expr.const(0.0, value.dtype), value)  # a sum is never -0.0
            assign = replace(assign, value=value, combine="")
        body.append(assign)
    return replace(statement, body=tuple(body))
