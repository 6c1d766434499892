"""Whether different iterations can touch one element. Most cases are settled by the indices' form, without ISL."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import islpy as isl

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.ir.tree import Assign, Block, Call, For, Kind
from polyjit.polyhedral import legality
from polyjit.polyhedral.relations import Instances, Notation, earlier_to_later


def _apart(a: Size, b: Size, var: Symbol, varies: Callable[[Symbol], bool]) -> bool:
    """Whether one step of `var` outweighs all that the symbols inside can add, as in `i * m + j`."""
    slope = a.slope(var)
    if slope is None or slope == 0 or slope != b.slope(var) or any(map(varies, slope.symbols)):
        return False
    step = slope if sizes.nonnegative(slope) else -slope

    def stays_below(lower: Size, upper: Size) -> bool:
        high = sizes.bound_over(lower.split(var)[1], varies, largest=True)
        low = sizes.bound_over(upper.split(var)[1], varies, largest=False)
        if high is None or low is None or var in high.symbols | low.symbols:
            return False
        return sizes.nonnegative(low + step - high - 1)

    return stays_below(a, b) and (a == b or stays_below(b, a))


def evidently_apart(a: Expr, b: Expr, var: Symbol, inner: frozenset[Symbol]) -> bool:
    """Whether two accesses differ whenever `var` does, whatever values the `inner` symbols take."""
    varies = inner.union(OPERANDS).__contains__
    return any(_apart(left, right, var, varies) for left, right in zip(a.index, b.index, strict=True))


def meetings(iterators: tuple[Symbol, ...], write: Expr, other: Expr) -> tuple[bool, bool]:
    """Whether `other` may touch an element that an earlier instance wrote, and one that a later instance will."""
    if all(evidently_apart(write, other, var, frozenset(iterators[k + 1 :])) for k, var in enumerate(iterators)):
        return False, False
    space = Instances("S", iterators)
    pairs = Notation().same_element(space, write, space, other, bounded=True)
    return not earlier_to_later(pairs).is_empty(), not earlier_to_later(pairs.reverse()).is_empty()


def classify_loops(block: Block) -> Block:
    return tree.rewrite(block, lambda loop: [replace(loop, kind=kind_of(loop))] if isinstance(loop, For) else None)


def kind_of(loop: For) -> Kind:
    if tree.breaks(loop.body) or tree.holds(loop.body, Call, tree.Grow):
        return "sequential"
    inner = tree.defined_symbols(loop.body)
    assigns, accesses = tree.assignments(loop.body), tree.accesses(loop.body)
    kind: Kind = "parallel"
    for buffer in tree.lasting_writes(loop.body):
        updates = [assign for assign in assigns if assign.target.buffer is buffer]
        writes = dict.fromkeys(assign.target for assign in updates)
        others = [access for access in accesses if access.buffer is buffer]
        if all(_independent(loop, inner, write, other) for write in writes for other in others):
            continue
        if not _accumulates(loop, inner, buffer, updates):
            return "sequential"
        kind = "reduction"
    return kind


def _independent(loop: For, inner: frozenset[Symbol], write: Expr, other: Expr) -> bool:
    if evidently_apart(write, other, loop.var, inner):
        return True
    counters = {nested.var for nested in tree.loops(loop.body)}
    if loop.var not in with_bounds(write.symbols, {loop.var, *counters}):
        return False  # even with one trip: to later passes, a write that stands still is an accumulator

    def space(access: Expr) -> Instances:
        iterators = (loop.var, *sizes.in_order(with_bounds(access.symbols, counters)))
        return Instances("S", iterators, inner.difference(iterators))

    pairs = Notation().same_element(space(write), write, space(other), other, bounded=True)
    return bool(pairs.is_subset(pairs.equate(isl.dim_type.in_, 0, isl.dim_type.out, 0)))


def with_bounds(symbols: Iterable[Symbol], counters: set[Symbol]) -> set[Symbol]:
    """The counters among these symbols, and those that their ranges depend on."""
    found = counters.intersection(symbols)
    bounds = sizes.symbols_of(bound for symbol in found for bound in (symbol.lower, symbol.upper) if bound)
    return found | with_bounds(bounds, counters) if found else found


def _accumulates(loop: For, inner: frozenset[Symbol], buffer: Buffer, updates: list[Assign]) -> bool:
    """Whether the loop only ever combines values into elements of the buffer that do not depend on its index."""
    if not legality.may_reassociate(updates, loop):
        return False
    # The user's own `y += ...` on whole arrays keeps its order: that is elementwise arithmetic, which is exact.
    moving = {loop.var} if all(assign.of_reduction for assign in updates) else inner | {loop.var}
    if any(assign.target.args or not assign.target.symbols.isdisjoint(moving) for assign in updates):
        return False
    roots = (root for statement in tree.walk(loop.body) for root in tree.reads(statement))
    sources = [read for read in expr.loads(*roots) if read.buffer is buffer]
    return all(_never_meet(loop, inner, assign.target, read) for assign in updates for read in sources)


def _never_meet(loop: For, inner: frozenset[Symbol], write: Expr, read: Expr) -> bool:
    space = Instances("S", (loop.var,), inner)
    return bool(write.index) and bool(Notation().same_element(space, write, space, read, bounded=True).is_empty())
