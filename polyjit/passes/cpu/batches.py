"""Selections by a mask and binary searches run a batch at a time.

    for j:                                    for strip:
        y[j] = exp(x[select(j)])        =>        for j in strip: batch[j] = x[select(j)]  # one call
                                                  for j in strip: y[j] = exp(batch[j])     # in vectors

One `select` must search for its place in the mask, and one search waits for each of its loads. A batch of them walks
along the mask in vectors, or overlaps its loads and uses the order of its keys. The loop must leave a lookup's tables
alone, and its key must be known when the iteration starts.
"""

from __future__ import annotations

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import inside_out


def batch_lookups(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        roots = (root for statement in loop.body for root in tree.expressions(statement))
        if loop.mode != "plain" or all(part.op != "lookup" for part in expr.walk(*roots)):
            return None
        if sizes.nonnegative(machine.tiny_axis - loop.trips):
            return None
        return schedule.batch_lookups(loop, machine.lookup_batch, "lookups are quicker many at a time")

    return inside_out(block, rule, restructures=False)
