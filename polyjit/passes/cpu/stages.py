"""Takes a few rows through each of the loops along them before the next of those loops begins.

Within one row, each loop waits for the result of the last. Side by side those waits overlap, a slow function of each
row's result fills vectors, and `jam` finds the simple nests that it knows, as in `a.T @ f(a @ v)`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.functions import TRANSCENDENTAL
from polyjit.ir.sizes import Size, size
from polyjit.ir.tree import Block, For, Prefetch
from polyjit.passes.cpu.jam import is_light_row, shared_reduction
from polyjit.passes.cpu.strips import can_sink, in_stages

MOST_ROWS = 16
ELEMENTS = 2048  # in all the rows together, so that they stay in L1


def stage_rows(block: Block) -> Block:
    return tree.rewrite(block, lambda loop: _staged(loop) if isinstance(loop, For) and _has_passes(loop) else None)


def _staged(loop: For) -> Block | None:
    first, *_, last = tree.loops(loop.body)
    adds_up_rows = any(a.combine and loop.var not in a.target.symbols for a in tree.assignments(last.body))
    if adds_up_rows and is_light_row(last, loop) and shared_reduction(replace(loop, body=(first,))):
        # With any length of row, `jam` gains more than is lost by leaving L1.
        return (in_stages(loop, list(_stages(loop.body, alone=last)), size(MOST_ROWS), MOST_ROWS),)
    rows = sizes.minimum(size(ELEMENTS) // sizes.maximum(first.trips, 1), MOST_ROWS)
    if sizes.nonnegative(1 - sizes.minimum(rows, loop.trips)):
        return None
    together = tree.let("together", sizes.maximum(rows, 1), 1, MOST_ROWS)
    stages = _stages(_prefetching(loop, size(together.symbol)))
    return together, in_stages(loop, list(stages), size(together.symbol), MOST_ROWS)


def _has_passes(loop: For) -> bool:
    """Whether it has several plain loops along each row, one of them a reduction."""
    inner = tree.loops(loop.body)
    if len(inner) < 2 or tree.depth(loop.body) > 1 or not any(each.kind == "reduction" for each in inner):
        return False
    if any(each.kind == "sequential" or each.mode != "plain" or each.step != 1 for each in (loop, *inner)):
        return False
    if any(access.args for access in tree.accesses(inner)):
        return False  # rows that are gathered are prefetched one by one
    return can_sink(loop) and not any(buffer.shape for buffer in tree.declared_buffers(loop.body))


def _stages(body: Block, alone: For | None = None) -> Iterator[Block]:
    """Each loop with what leads up to it, unless that is slow enough to want vectors of its own."""
    begin = 0
    for at, loop in enumerate(body):
        if isinstance(loop, For):
            is_slow = any(part.op in TRANSCENDENTAL for part in expr.walk(*tree.all_expressions(body[begin:at])))
            cut = at if is_slow or loop is alone else begin
            yield from (body[begin:cut], body[cut : at + 1])
            begin = at + 1
    yield body[begin:]


def _prefetching(loop: For, ahead: Size) -> Block:
    """Only the first loop along a row waits for memory. The slowest of the others asks for the rows to come."""
    first, *others = tree.loops(loop.body)
    slowest = max(others, key=lambda each: cost.operations(each.body))
    if (first.start, first.stop) != (slowest.start, slowest.stop):
        return loop.body
    reads = expr.loads(*(assign.value for assign in tree.assignments(first.body)))
    rows = (read for read in reads if loop.var in read.symbols and read.stride(first.var) == 1)
    later = expr.substituter({loop.var: ahead + loop.var, first.var: size(slowest.var)})
    hints = (Prefetch(later(row), expr.integer(1)) for row in rows)
    return tuple(replace(slowest, body=(*hints, *slowest.body)) if each is slowest else each for each in loop.body)
