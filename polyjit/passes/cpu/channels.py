"""Rolls a tiny last axis (RGB, xyz) back into a loop, where every channel is treated alike.

    for i in range(n):                       for k in range(3 * n):
        y[i, 0] = 2 * x[i, 0]          =>        y[0, k] = 2 * x[0, k]
        y[i, 1] = 2 * x[i, 1]
        y[i, 2] = 2 * x[i, 2]

Lowering unrolls such an axis, which suits code that mixes the channels. Other code is faster with unit strides. Where
the loops cannot be joined, as in a product of 4 x 4 matrices, the channels may still fill a vector by themselves. No
channel may read what another writes.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.cpu.simd.lanes import Lanes
from polyjit.passes.visiting import inside_out
from polyjit.schedule.interchange import is_linear


def join_channels(block: Block, *, only_reductions: bool = False) -> Block:
    """Reductions are joined ahead of interchange, which would take their strides for a reason to go down columns."""

    def rule(loop: For) -> Block | None:
        nest = None if only_reductions and loop.kind != "reduction" else _rerolled(loop)
        if not nest or not is_linear(nest, nest[-1].body):
            return None
        return (schedule.coalesce(nest, "their elements lie end to end", name=loop.var.name),)

    return inside_out(block, rule)


def channels_in_lanes(block: Block, machine: Machine) -> Block:
    """Vectors along the rows would spend their time in gathering each channel and in interleaving the results."""

    def rule(loop: For) -> Block | None:
        if loop.kind != "parallel" or not (nest := _rerolled(loop)):
            return None
        channels = nest[-1]
        lanes = Lanes(channels)
        shared = (part for part in expr.walk(*tree.all_expressions(channels.body)) if not lanes.varies(part))
        if any(part.args and loop.var in part.symbols for part in shared):
            return None  # each row would compute that by itself, without vectors
        fits = machine.tiny_axis == channels.trips == lanes.count(machine) and lanes.strides <= {0, 1}
        return (nest[0],) if fits and channels.kind == "parallel" else None

    return inside_out(block, rule)


def _rerolled(loop: For) -> list[For]:
    if loop.kind == "sequential" or loop.mode != "plain" or loop.step != 1 or not tree.is_straight(loop.body):
        return []
    if not any(access.index and access.index[-1] == 1 for access in tree.accesses(loop.body)):
        return []
    return schedule.reroll(replace(loop, body=tree.without_variables(loop.body)), "every channel is treated alike")
