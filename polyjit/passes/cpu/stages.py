"""Takes a few rows through each of the loops along them before the next of those loops begins.

    for i:                                     for strip:
        for j: s += x[i, j]                        for i in strip: for j: s[i] += x[i, j]
        r = log(s)                       =>        for i in strip: r[i] = log(s[i])
        for j: y[i, j] = x[i, j] - r               for i in strip: for j: y[i, j] = x[i, j] - r[i]

Within one row, each loop waits for the result of the last. Side by side those waits overlap, a slow function of each
row's result fills vectors, and `jam` finds the simple nests that it knows, as in `a.T @ f(a @ v)`. This is
strip-mining and distribution, of a loop that is not sequential.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.functions import TRANSCENDENTAL
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size, size
from polyjit.ir.tree import Block, For, Prefetch
from polyjit.passes.cpu.jam import is_light_row, shared_reduction
from polyjit.passes.visiting import inside_out
from polyjit.schedule.distribution import can_sink


def stage_rows(block: Block, machine: Machine) -> Block:
    return inside_out(block, lambda loop: _staged(loop, machine) if _has_passes(loop) else None)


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


def _staged(loop: For, machine: Machine) -> Block | None:
    first, *_, last = tree.loops(loop.body)
    most = size(machine.stage_rows)
    adds_up_rows = any(a.combine and loop.var not in a.target.symbols for a in tree.assignments(last.body))
    if adds_up_rows and is_light_row(last, machine) and shared_reduction(replace(loop, body=(first,)), machine):
        # With any length of row, `jam` gains more than is lost by leaving L1.
        return (_in_stages(loop, most, most, last_alone=True),)
    rows = sizes.minimum(size(machine.l1_bytes // 16) // sizes.maximum(first.trips, 1), most)  # of doubles, half of L1
    if sizes.nonnegative(1 - sizes.minimum(rows, loop.trips)):
        return None
    together = tree.let("together", sizes.maximum(rows, 1), 1, most)
    return together, _in_stages(_prefetching(loop, together.symbol.size), together.symbol.size, most, last_alone=False)


def _in_stages(loop: For, rows: Size, most: Size, *, last_alone: bool) -> For:
    note = "a few rows at a time, in stages"
    strips = schedule.split(loop, rows, "that many rows stay in the cache", most=most, note=note)
    strip = strips.within(loop)
    stages = list(_stages(strip.body, tree.loops(strip.body)[-1] if last_alone else None))
    return strips.around(schedule.distribute(strip, stages, "one row's loops wait for each other", room=most))


def _stages(body: Block, alone: For | None) -> Iterator[Block]:
    """Each loop with what leads up to it, unless that is slow enough to want vectors of its own."""
    begin = 0
    for at, loop in enumerate(body):
        if isinstance(loop, For):
            is_slow = any(part.op in TRANSCENDENTAL for part in expr.walk(*tree.all_expressions(body[begin:at])))
            cut = at if is_slow or loop is alone else begin
            yield from (body[begin:cut], body[cut : at + 1])
            begin = at + 1
    yield body[begin:]


def _prefetching(loop: For, ahead: Size) -> For:
    """Only the first loop along a row waits for memory. The slowest of the others asks for the rows to come."""
    first, *others = tree.loops(loop.body)
    slowest = max(others, key=lambda each: cost.operations(each.body))
    if (first.start, first.stop) != (slowest.start, slowest.stop):
        return loop
    reads = expr.loads(*(assign.value for assign in tree.assignments(first.body)))
    rows = (read for read in reads if loop.var in read.symbols and read.stride(first.var) == 1)
    later = expr.substituter({loop.var: ahead + loop.var, first.var: size(slowest.var)})
    hinted = replace(slowest, body=(*(Prefetch(later(row), expr.integer(1)) for row in rows), *slowest.body))
    return replace(loop, body=tuple(hinted if each is slowest else each for each in loop.body))
