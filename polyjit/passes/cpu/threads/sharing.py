"""Shares out the outermost loops that can be, if there is enough work.

A nest is cut into parts along as many of its loops as it takes. A reduction is cut by its size alone and its
parts are combined in order, so the bits of a result never depend on the number of threads. Where a nest has too few
iterations to go round, the loops inside it get the threads instead.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Expr
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, size
from polyjit.ir.tree import THREADS, Block, Check, For, Let, Statement
from polyjit.passes.cpu.threads.partials import (
    MAX_REDUCTION_PARTS,
    accumulators,
    has_simple_accumulators,
    ranges_of,
    with_partial_results,
)
from polyjit.passes.cpu.threads.scatters import by_owner, scattered_row

ROWS_PER_ACCUMULATOR = 64  # keeps a reduction's arrays of partial results far smaller than its input
UNEVEN_PARTS = 8  # per thread, dealt in turn, where iterations differ in cost
SMALL_NEST = 1 << 21  # additions; a block that can never have more is left to one thread
FEW_ROWS = 64  # fewer may not go round the threads
LONG_ROW = 1 << 15  # a single loop that is known to be this long is worth threads of its own
VECTOR_GRAIN = 64  # parts of a vector loop start at a multiple of this, so its remainder is the same for all


def share_out(block: Block) -> Block:
    return _Sharing(tree.defined_symbols(block)).block(block, ONE)


class _Sharing:
    def __init__(self, defined: frozenset[Symbol]) -> None:
        self._defined = defined

    def block(self, block: Block, allowed: Size, least_depth: int = 1) -> Block:
        """`allowed` is 0 when the code around has already taken the threads, and otherwise 1."""
        result: list[Statement] = []
        for statement in block:
            if not isinstance(statement, For):
                result.append(tree.map_blocks(statement, lambda inner: self.block(inner, allowed, least_depth)))
            elif statement.mode == "threads":
                result.append(statement)
            elif tree.depth([statement]) < least_depth or not self._is_worth_it(statement):
                result.append(remarked(statement, no_threads="it has too little work"))
            elif not tree.has_bounded_temporaries(statement.body, self._defined):
                alone = remarked(statement, no_threads="the size of a temporary in it is not known on entry")
                result.append(replace(alone, body=self.block(statement.body, allowed)))
            elif statement.kind != "sequential" and has_simple_accumulators(statement):
                result += self._nest(_divisible_nest(statement), allowed)
            elif (row := scattered_row(statement)) is not None:
                result += by_owner(statement, row, allowed)
            else:
                # Beside a sweep over a grid, the loops along its edges are not worth a parallel region.
                shallowest = min(tree.depth(statement.body), 2)
                alone = remarked(statement, no_threads="its accumulators do not form a box that each thread could copy")
                alone = statement if statement.kind == "sequential" else alone
                result.append(replace(alone, body=self.block(statement.body, allowed, shallowest)))
        return tuple(result)

    def _is_worth_it(self, loop: For) -> bool:
        return not sizes.nonnegative(2 * cost.PART_WORK - 1 - cost.work((loop,))) or loop.stop == tree.FOREVER

    def _nest(self, nest: list[For], allowed: Size) -> Block:
        outer, body = nest[0], nest[-1].body
        trips, work = sizes.product(loop.trips for loop in nest), cost.work((outer,)) * allowed
        updates = accumulators(outer)
        if not updates:
            most = sizes.minimum(size(THREADS) * (UNEVEN_PARTS if _is_uneven(nest) else 1), trips)
        elif any(ranges_of(target, outer) for target in updates):
            most = sizes.minimum(MAX_REDUCTION_PARTS, trips // ROWS_PER_ACCUMULATOR)
        else:
            most = sizes.minimum(MAX_REDUCTION_PARTS, trips)
        count = expr.runtime("reduction_parts" if updates else "parts", work // cost.PART_WORK, most)
        if outer.kind == "parallel" and outer.origin is None and allowed == 1:
            body, is_better_inside = self._inner(nest, trips)
            count = expr.call("where", is_better_inside, expr.integer(1), count)
        parts = tree.let("parts", count, 1, sizes.maximum(most, 1))
        part = tree.counter("part", size(parts.symbol))
        lets, loops = _cut(nest, body, size(part), size(parts.symbol))
        before, inside, after = with_partial_results(loops, outer, part, parts.symbol)
        threaded = For(part, ZERO, size(parts.symbol), (*lets, *inside), kind="parallel", mode="threads")
        return parts, *before, threaded, *after

    def _inner(self, nest: list[For], rows: Size) -> tuple[Block, Expr]:
        """The nest's body with its large loops cut up if there are few `rows`, and when those should get the threads.

        They are cut whoever gets the threads, as a sum's parts must not depend on that. If the rows have taken them, a
        parallel region inside has only the one thread that meets it.
        """
        body, indices, never = nest[-1].body, {loop.var for loop in nest}, expr.const(False, BOOL)
        if any(loop.mode != "plain" for loop in tree.loops(body)) or sizes.nonnegative(SMALL_NEST - cost.work(body)):
            return body, never
        loops = [statement for statement in body if isinstance(statement, For)]
        large = [loop for loop in loops if _is_large(loop)]
        # The number of strips depends on the threads, except when it is one. Checks in two regions would race.
        may_nest = rows.symbols.isdisjoint(self._defined) and not tree.holds(body, Check)
        are_few = sizes.minimum(sizes.maximum((FEW_ROWS if may_nest else 2) - rows, 0), 1)
        if not large or are_few == 0:
            return body, never
        cut: dict[Statement, Block] = {loop: self.block((loop,), are_few) for loop in large}
        shared = tuple(part for statement in body for part in cut.get(statement, (statement,)))
        # Their partial results are temporaries of the threads around.
        if not tree.has_bounded_temporaries(shared, self._defined | tree.defined_symbols(shared)):
            return body, never
        threaded = [loop for loop in large if any(isinstance(s, For) and s.mode == "threads" for s in cut[loop])]
        if not may_nest or threaded != large or any(loop.kind == "sequential" for loop in loops):
            return shared, never
        # Dealing out the rows takes this many rounds. Each gets faster by as many threads as its loops can use.
        rounds = sizes.ceil_div(rows, THREADS)
        row_work = cost.work(tuple(large), tree.defined_symbols(body) | indices) * are_few
        ways = sizes.minimum(row_work // (len(large) * cost.PART_WORK), THREADS)
        return shared, expr.less(8 * rows, 7 * ways * rounds)


def _is_large(loop: For) -> bool:
    """Whether cutting it up is likely worth the code, and the time that it adds to each run."""
    is_deep = loop.kind != "sequential" and tree.depth([loop]) > 1
    return is_deep or any(sizes.nonnegative(each.trips - LONG_ROW) for each in tree.loops([loop]))


def _divisible_nest(outer: For) -> list[For]:
    """Only the outermost loop's accumulators get partial results, so a loop that has others must stay whole."""
    nest = tree.perfect_nest(outer)
    if outer.kind == "parallel":
        return nest
    return list(takewhile(lambda loop: accumulators(loop).keys() <= accumulators(outer).keys(), nest))


def _is_uneven(nest: list[For]) -> bool:
    if any(loop.mode != "plain" for loop in tree.loops(nest[-1].body)):
        return False
    indices = {loop.var for loop in nest}
    if nest[0].origin is not None:
        indices |= {statement.symbol for statement in tree.walk(nest[-1].body) if isinstance(statement, Let)}
    return any(loop.trips.symbols & indices or loop.stop == tree.FOREVER for loop in tree.loops(nest[-1].body))


def in_parts(nest: list[For], parts: Size) -> For:
    """Parallel loops around other loops, shared out in a number of parts that the caller has chosen."""

    def share(part: Size) -> Block:
        lets, loops = _cut(nest, nest[-1].body, part, parts)
        return *lets, *loops

    return tree.loop("part", parts, share, "threads")


def _cut(nest: list[For], body: Block, part: Size, parts: Size) -> tuple[list[Let], Block]:
    """One part of the nest. Each loop takes as many of the parts as it can share evenly, and passes on the rest."""
    lets, ranges = [], []
    for loop in nest:
        name, ways, mine = loop.var.name, parts, part
        if loop is not nest[-1]:
            lets.append(tree.let(f"{name}_parts", expr.runtime("even_parts", loop.trips, parts), 1))
            lets.append(tree.let("inner_parts", parts // lets[-1].symbol, 1))
            ways, parts = (size(let.symbol) for let in lets[-2:])
            mine, part = part // parts, part % parts
        grain = VECTOR_GRAIN if loop is nest[-1] and not tree.loops(body) else 1
        begin, end = (Symbol(f"{name}_{side}", loop.start, loop.stop) for side in ("begin", "end"))
        for symbol, edge in ((begin, mine), (end, mine + 1)):
            value = expr.runtime("boundary", loop.trips, edge, ways, grain)
            lets.append(Let(symbol, value if loop.start == 0 else expr.call("add", expr.integer(loop.start), value)))
        ranges.append(replace(loop, start=size(begin), stop=size(end)))
    return lets, tree.nested(ranges, body)
