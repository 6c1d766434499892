"""Loops that look for something skip, in vectors, the blocks that do not have it, and stop at the first that does.

    for i:                                           for block:
        at = min(at, i if x[i] == top else LAST) =>      if any(x[i] == top for i in block): break
                                                     for i in that block: at = min(at, ...)

That serves `argmax`, `any` and `all`. Positions in a block are counted in the data's own width, so narrow types keep
their lanes. An extreme of bytes stops once it meets the end of their range. A loop of checks runs only if one of them
is going to fail.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from polyjit import schedule
from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, Check, For
from polyjit.passes.cpu.simd.lanes import Lanes
from polyjit.passes.visiting import inside_out, outside_in
from polyjit.schedule import searching
from polyjit.schedule.searching import as_search

_REASON = "a search can stop early"


def search_in_rounds(block: Block, machine: Machine) -> Block:
    """Threads would each search all of their own part. So they get rounds of doubling length, after a start on one."""

    def rule(loop: For) -> Block | None:
        if apart := _one_for_each(loop):
            return outside_in(apart, rule)
        if (search := as_search(loop)) is None:
            return None if loop.kind == "sequential" else (loop,)  # whose threads are not for the loops inside
        if any(buffer.role != "input" for buffer in search.hit.buffers if buffer.shape):
            return (loop,)  # computing that array took longer than any search of it
        head = 16 * machine.part_work // max(cost.operations(loop.body), 1) // _widest(loop)
        if sizes.nonnegative(head - loop.trips) or head <= machine.search_block:
            return (loop,)
        start, rest = searching.in_rounds(loop, head, _REASON)
        return *(_stopping(start, machine) or (start,)), *rest

    return outside_in(block, rule)


def _one_for_each(loop: For) -> Block:
    """Searches of an array of booleans that were fused, each in a loop that can stop by itself."""
    reads = expr.loads(*(root for statement in loop.body for root in tree.reads(statement)))
    if loop.kind != "reduction" or len(loop.body) < 2 or any(read.dtype != BOOL for read in reads):
        return ()
    if not all(as_search(replace(loop, body=(statement,))) for statement in loop.body):
        return ()
    return schedule.distribute(loop, [(statement,) for statement in loop.body], _REASON)


def stop_searches(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or loop.step != 1 or loop.kind == "sequential" or loop.is_blocked:
            return None
        is_short = sizes.nonnegative(machine.search_block - loop.trips)
        return _stopping(loop, machine) or (None if is_short else _saturating(loop, machine) or _checks(loop))

    return inside_out(block, rule)


def _widest(loop: For) -> int:
    """The bytes of the widest value in the loop's test, which decide how many lanes it has."""
    search = as_search(loop)
    assert search
    return max(value.dtype.itemsize for value in Lanes(searching.anywhere(loop, search.hit)[1]).in_registers)


def _stopping(loop: For, machine: Machine) -> Block | None:
    if (search := as_search(loop)) is None:
        return None
    itemsize = _widest(loop)
    width = min(machine.search_block, machine.search_vectors * machine.vector_bytes // itemsize)
    if search.position is None and sizes.nonnegative(width - loop.trips):
        return None
    return searching.stop_at_match(loop, width, itemsize, _REASON)


def _saturating(loop: For, machine: Machine) -> Block | None:
    update = searching.only_update(loop)
    if update is None or update.target.dtype.itemsize > 1:
        return None
    return (searching.stop_at_limit(loop, machine.saturation_blocks * machine.search_block, _REASON),)


def _checks(loop: For) -> Block | None:
    checks = [statement for statement in loop.body if isinstance(statement, Check)]
    if not checks or len(checks) < len(loop.body):
        return None
    holds = reduce(partial(expr.call, "bitwise_and"), (check.condition for check in checks))
    loads = expr.loads(holds)
    if not loads or any(load.stride(loop.var) not in (0, 1) for load in loads):
        return None
    if any(part.op in functions.TRANSCENDENTAL for part in expr.walk(holds)):
        return None  # those have other bits in vectors
    return searching.if_any_fails(loop, holds)
