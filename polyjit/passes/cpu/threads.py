"""Shares out the outermost loops that can be, if there is enough work.

    for i in range(n): S(i)    =>    for part in range(parts):  # on threads
                                         for i in range(begin(part), end(part)): S(i)

A nest is cut into parts along as many of its loops as it takes. A reduction is cut by its size alone and its
parts are combined in order, so the bits of a result never depend on the number of threads. Where a nest has too few
iterations to go round, the loops inside it get the threads instead. A sequential loop is shared out only if it is a
scatter of rows.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import ONE, ZERO, Monomial, Size, size
from polyjit.ir.tree import THREADS, Block, Call, Check, For, Let, Statement
from polyjit.polyhedral import legality
from polyjit.schedule.storage import accumulators
from polyjit.schedule.transposition import jumps


def share_out(block: Block, machine: Machine) -> Block:
    return _Sharing(block, machine).block(block, ONE)


class _Sharing:
    def __init__(self, whole: Block, machine: Machine) -> None:
        self._defined, self._machine = tree.defined_symbols(whole), machine
        self._from_data = frozenset(s.symbol for s in tree.walk(whole) if isinstance(s, Let) and s.value.buffers)
        self._work_of_sweep: dict[For, Size] = {}

    def block(self, block: Block, allowed: Size, least_depth: int = 1) -> Block:
        """`allowed` is 0 when the code around has already taken the threads, and otherwise 1."""
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, For):
                result += self._loop(statement, allowed, least_depth)
            else:
                result.append(tree.map_blocks(statement, lambda inner: self.block(inner, allowed, least_depth)))
        return tuple(result)

    def _loop(self, loop: For, allowed: Size, least_depth: int) -> Block:
        def only_inside(reason: str, shallowest: int = 1) -> Block:
            return (replace(remarked(loop, no_threads=reason), body=self.block(loop.body, allowed, shallowest)),)

        is_requested, machine = loop.directive == "threads", self._machine
        if loop.mode == "threads":
            return (loop,)
        if not is_requested and any(inner.directive == "threads" for inner in tree.loops(loop.body)):
            return only_inside("the plan gives them to a loop inside it")
        is_small = sizes.nonnegative(2 * machine.part_work - 1 - cost.work((loop,))) and loop.stop != tree.FOREVER
        if not is_requested and (is_small or tree.depth([loop]) < least_depth):
            return (remarked(loop, no_threads="it has too little work"),)
        if not tree.has_bounded_temporaries(loop.body, self._defined):
            return only_inside("the size of a temporary in it is not known on entry")
        if loop.kind != "sequential" and accumulators(loop) is not None:
            return self._nest([loop] if is_requested else _divisible_nest(loop), allowed)
        if tree.holds(loop.body, Call) and (shared := self._around_calls(loop, allowed)):
            return shared
        if tree.loops(loop.body):
            with suppress(schedule.Illegal):
                parts = tree.let("parts", cost.workers(cost.work((loop,)) * allowed, machine), 1, THREADS)
                reason = "different rows are independent"
                return parts, schedule.parallelise_by_owner(loop, parts.symbol.size, machine.owner_batch, reason)
        self._work_of_sweep |= _shared_work(loop.body)
        # Beside a sweep over a grid, the loops along its edges are not worth a parallel region.
        reason = "" if loop.kind == "sequential" else "its accumulators do not form a box that each thread could copy"
        # Nor are the rows that the entries of a sparse matrix pick, each of which would pay for the test.
        return only_inside(reason, 2 if cost.as_segment(loop, self._from_data) else min(tree.depth(loop.body), 2))

    def _around_calls(self, loop: For, allowed: Size) -> Block | None:
        """Such as a loop of small solves. What each thread runs of it stays sequential for the later passes."""

        def sequential(statement: Statement) -> Block | None:
            is_share = isinstance(statement, For) and statement.var is loop.var
            return (replace(statement, kind="sequential"),) if isinstance(statement, For) and is_share else None

        kind = legality.kind_for_threads(loop)
        free = replace(remarked(loop, kind_for_threads=kind), kind=kind)
        if free.kind == "sequential" or accumulators(free) is None:
            return None
        inner = tree.defined_symbols([loop])
        for work in dict.fromkeys(s.numbers[0] for s in tree.walk(loop.body) if isinstance(s, Call)):
            if work.symbols.isdisjoint(inner):  # a routine that must be kept from our threads says 0
                allowed = sizes.minimum(allowed, work)
        return tree.rewrite(self._nest([free], allowed), sequential)

    def _nest(self, nest: list[For], allowed: Size) -> Block:
        outer, body, machine = nest[0], nest[-1].body, self._machine
        trips, updates = sizes.product(loop.trips for loop in nest), accumulators(outer)
        if not updates:
            most = sizes.minimum(size(THREADS) * (machine.uneven_parts if _is_uneven(nest) else 1), trips)
        elif any(ranges for _, ranges in updates.values()):
            most = sizes.minimum(machine.reduction_parts, trips // machine.rows_per_accumulator)
        else:
            most = sizes.minimum(machine.reduction_parts, trips)
        is_requested = outer.directive == "threads"
        work = self._work_of_sweep.get(outer) or cost.work((outer,))
        worthwhile = most * allowed if is_requested else work * allowed // machine.part_work
        count = expr.runtime("reduction_parts" if updates else "parts", worthwhile, most)
        if outer.kind == "parallel" and outer.origin is None and allowed == 1 and not outer.directive:
            body, is_better_inside = self._inner(nest, trips)
            count = expr.call("where", is_better_inside, expr.integer(1), count)
        parts = tree.let("parts", count, 1, sizes.maximum(most, 1))
        return parts, *schedule.parallelise(
            [*nest[:-1], replace(nest[-1], body=body)],
            parts.symbol,
            "the plan asks for it" if is_requested else "it may have enough work",
            grains=() if tree.loops(body) else _grains(nest, machine),
            most_parts=machine.reduction_parts,
        )

    def _inner(self, nest: list[For], rows: Size) -> tuple[Block, Expr]:
        """The nest's body with its large loops cut up if there are few `rows`, and when those should get the threads.

        They are cut whoever gets the threads, as a sum's parts must not depend on that. If the rows have taken them, a
        parallel region inside has only the one thread that meets it.
        """
        body, indices, never = nest[-1].body, {loop.var for loop in nest}, expr.const(False, BOOL)
        machine = self._machine
        is_small = sizes.nonnegative(machine.small_nest - cost.work(body))
        if is_small or any(loop.mode != "plain" for loop in tree.loops(body)):
            return body, never
        loops = [statement for statement in body if isinstance(statement, For)]
        large = [loop for loop in loops if _is_large(loop, machine)]
        # The number of strips depends on the threads, except when it is one. Checks in two regions would race.
        may_nest = rows.symbols.isdisjoint(self._defined) and not tree.holds(body, Check)
        are_few = sizes.minimum(sizes.maximum((machine.few_rows if may_nest else 2) - rows, 0), 1)
        if not large or are_few == 0:
            return body, never
        cut: dict[Statement, Block] = {loop: self.block((loop,), are_few) for loop in large}
        shared = tuple(part for statement in body for part in cut.get(statement, (statement,)))
        # Their partial results are temporaries of the threads around.
        if not tree.has_bounded_temporaries(shared, self._defined | tree.defined_symbols(shared)):
            return body, never
        is_light = cost.operations(large) <= machine.jam_cost // 2 and not any(loop.is_blocked for loop in nest)
        if is_light and all(loop.kind == "reduction" for loop in tree.loops(large)):
            shared = schedule.specialise(expr.less(0, are_few), shared, body, "a short row has no time to be cut up")
        threaded = [loop for loop in large if any(isinstance(s, For) and s.mode == "threads" for s in cut[loop])]
        if not may_nest or threaded != large or any(loop.kind == "sequential" for loop in loops):
            return shared, never
        # Dealing out the rows takes this many rounds. Each gets faster by as many threads as its loops can use.
        rounds = sizes.ceil_div(rows, THREADS)
        row_work = cost.work(tuple(large), tree.defined_symbols(body) | indices) * are_few
        ways = sizes.minimum(row_work // (len(large) * machine.part_work), THREADS)
        return shared, expr.less(8 * rows, 7 * ways * rounds)


def _shared_work(step: Block) -> dict[For, Size]:
    """The work by which each sweep of a time step is judged: the mean of those over grids of its size.

    They then all get threads or none does. One that did without would fetch half of the grid from another core's cache
    in every step, and hand it back. So do the loops along a grid's edges, for less of it, and they halve the worth.
    """
    loops = [statement for statement in step if isinstance(statement, For)]
    sweeps: dict[frozenset[Monomial], dict[For, Size]] = defaultdict(dict)
    late = tree.defined_symbols(step[step.index(loops[0]) :] if loops else ())  # not known to the first sweep
    for loop in loops:
        work = ZERO if loop.kind == "sequential" else cost.work((loop,))
        if work.constant is None and late.isdisjoint(work.symbols):
            sweeps[frozenset(monomial for monomial, factor in work.terms if factor > 0)][loop] = work
    has_edges = {tree.depth([loop]) for loop in loops} > {1}
    means = ((alike, sum(alike.values(), ZERO) // (len(alike) * (2 if has_edges else 1))) for alike in sweeps.values())
    return {loop: mean for alike, mean in means for loop in alike}


def _grains(nest: list[For], machine: Machine) -> list[int]:
    """For a nest around straight code. Vectors run along its last loop, and in a transpose along another one too.

    If parts hold whole vectors, the same elements are left to scalar code on any number of threads.
    """
    *outer, last = nest
    crosswise = [access for access in tree.accesses(last.body) if jumps(access, last.var)]
    are_along = (any(access.stride(loop.var) in (1, -1) for access in crosswise) for loop in outer)
    return [*(machine.vector_bytes // 4 if is_along else 1 for is_along in are_along), machine.vector_grain]


def _is_large(loop: For, machine: Machine) -> bool:
    """Whether cutting it up is likely worth the code, and the time that it adds to each run."""
    is_deep = loop.kind != "sequential" and tree.depth([loop]) > 1
    return is_deep or any(sizes.nonnegative(each.trips - machine.long_row) for each in tree.loops([loop]))


def _divisible_nest(outer: For) -> list[For]:
    """Only the outermost loop's accumulators get partial results, so a loop that has others must stay whole."""
    nest = tree.perfect_nest(outer)
    if outer.kind == "parallel":
        return nest
    own = set(accumulators(outer) or ())
    return list(takewhile(lambda loop: (found := accumulators(loop)) is not None and own.issuperset(found), nest))


def _is_uneven(nest: list[For]) -> bool:
    if any(loop.mode != "plain" for loop in tree.loops(nest[-1].body)):
        return False
    indices = {loop.var for loop in nest}
    if nest[0].origin is not None:
        indices |= {statement.symbol for statement in tree.walk(nest[-1].body) if isinstance(statement, Let)}
    return any(loop.trips.symbols & indices or loop.stop == tree.FOREVER for loop in tree.loops(nest[-1].body))
