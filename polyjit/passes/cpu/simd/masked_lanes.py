"""A loop around a `while` or a `break` runs with an iteration in each lane, if it may have enough of them.

for i:                                 for strip:
    while abs(x[i]) > 1:         =>        while any(active):
        x[i] = f(x[i])                         x[strip] = where(active, f(x[strip]), x[strip])
"""

from __future__ import annotations

from functools import partial

from polyjit import schedule
from polyjit.ir import sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.cpu.simd.lanes import lanes_for
from polyjit.passes.visiting import inside_out


def mask_lanes(block: Block, machine: Machine) -> Block:
    return inside_out(block, partial(_in_lanes, machine))


def _in_lanes(machine: Machine, loop: For) -> Block | None:
    inner = tree.loops(loop.body)
    if loop.kind == "sequential" or loop.mode != "plain" or not any(tree.breaks(each.body) for each in inner):
        return None
    is_short = sizes.nonnegative(machine.fewest_masked - 1 - loop.trips)
    if is_short or any(each.mode != "plain" or each.is_blocked for each in inner):
        return None
    reason = "its iterations end at different times"
    return schedule.mask_lanes(loop, partial(lanes_for, target=machine), machine.masked_vectors, reason)
