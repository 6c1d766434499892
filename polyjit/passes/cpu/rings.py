"""Runs stencils in series through a sliding window, so that the arrays between them never leave the cache.

    for i, j: t[i, j] = f(a, i, j)                 for band:  # on threads
    for i, j: y[i, j] = t[i, j] + t[i + 1, j]  =>      for i in band:
                                                           for j: t[(i + 1) % 2, j] = f(a, i + 1, j)
                                                           for j: y[i, j] = t[i % 2, j] + t[(i + 1) % 2, j]

The loops must be parallel, and each temporary be read at constant offsets of rows, and by nothing else.
"""

from __future__ import annotations

from functools import partial

from polyjit.ir import cost, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import THREADS, Block, Check, Declare, For, Let, Statement
from polyjit.passes.visiting import is_directed
from polyjit.schedule import Illegal
from polyjit.schedule.sliding import Pipeline, Stage


def ring_buffers(block: Block, machine: Machine) -> Block:
    unknown = tree.defined_symbols(block)

    def in_bands(pipeline: Pipeline, may_share: bool) -> Block:
        reason = "each stencil needs only a few rows of the one before"
        if not may_share or not tree.has_bounded_temporaries((*map(Declare, pipeline.rings), *pipeline.loops), unknown):
            return pipeline.fused(None, reason)
        work = sizes.minimum(cost.work(pipeline.loops), pipeline.loops[-1].trips * machine.part_work)
        bands = tree.let("bands", cost.workers(work, machine), 1, THREADS)
        return bands, *pipeline.fused(bands.symbol.size, reason)

    def visit(statements: Block, may_share: bool) -> Block:
        items, end = list(statements), len(statements)
        while end > 0:
            start, pipeline = _pipeline(items, end, machine)
            if pipeline:
                others = [s for s in items[start:end] if isinstance(s, Declare) and s.buffer not in pipeline.rings]
                items[start:end] = [*others, *in_bands(pipeline, may_share)]
            elif not _is_time_loop(items[start]):
                is_shared = isinstance(last := items[start], For) and last.kind != "sequential"
                items[start] = tree.map_blocks(last, partial(visit, may_share=may_share and not is_shared))
            end = start
        return tuple(items)

    return visit(block, True)


def _is_time_loop(statement: Statement) -> bool:
    """Its steps are better tiled together."""
    return isinstance(statement, For) and statement.kind == "sequential" and statement.stop != tree.FOREVER


def _is_stencil(nest: For) -> bool:
    """Not a long reduction, which has more to gain from tiles."""
    loops = tree.loops([nest])
    is_parallel = len(loops) > 1 and all(loop.kind == "parallel" or loop.trips.constant for loop in loops)
    return is_parallel and nest.kind == "parallel" and not tree.holds([nest], Check, Let) and not is_directed(nest)


def _pipeline(items: list[Statement], end: int, machine: Machine) -> tuple[int, Pipeline | None]:
    """The longest that ends in this item, and where it starts."""
    last, start = items[end - 1], end - 1
    if not isinstance(last, For) or not _is_stencil(last):
        return start, None
    found = Pipeline((Stage(last),))
    declared = frozenset(s.buffer for s in items[:end] if isinstance(s, Declare) and s.buffer.role == "temporary")
    dead_after = declared - tree.used_buffers(items[end:])
    for k in reversed(range(end - 1)):
        item = items[k]
        if isinstance(item, Declare):
            start = k if item.buffer in found.rings else start
            continue
        if not isinstance(item, For) or not _is_stencil(item) or len(found.stages) == machine.ring_stages:
            break
        try:
            longer = found.fed_by(item, dead_after - tree.used_buffers(items[:k]))
        except Illegal:
            break
        if longer.reach > machine.ring_reach:
            break
        found, start = longer, k
    is_whole = set(found.rings) <= {s.buffer for s in items[start:end] if isinstance(s, Declare)}
    return (start, found) if found.rings and is_whole else (end - 1, None)
