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

from contextlib import suppress
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, trace, tree
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ir.tree import Assign, Block, Declare, For
from polyjit.passes.cpu.simd.lanes import Lanes
from polyjit.passes.visiting import inside_out, is_directed
from polyjit.schedule import temporaries
from polyjit.schedule.interchange import is_linear


def join_channels(block: Block, *, only_reductions: bool = False) -> Block:
    """Reductions are joined ahead of interchange, which would take their strides for a reason to go down columns."""

    def rule(loop: For) -> Block | None:
        nest = None if only_reductions and loop.kind != "reduction" else _rerolled(loop)
        if not nest or not is_linear(nest, nest[-1].body):
            return None
        return (schedule.coalesce(nest, "their elements lie end to end", name=loop.var.name),)

    return inside_out(block, rule)


def interleave_sums(block: Block) -> Block:
    """Where each channel of an array is summed into a row of its own, those rows become channels too.

    for i: re[i] += w * z[j, i, 0]     =>     for i: sums[i, 0] += w * z[j, i, 0]
           im[i] += w * z[j, i, 1]                   sums[i, 1] += w * z[j, i, 1]

    The loop can then be joined with its channels, as for a vector times a complex matrix.
    """

    block = tuple(tree.map_blocks(statement, interleave_sums) for statement in block)
    if not any(isinstance(each, Declare) and len(each.buffer.shape) == 1 for each in block):
        return block
    for loop in tree.loops(block):
        if not is_directed(loop) and (groups := _sums_by_channel(loop)):
            with suppress(schedule.Illegal):
                block = _interleaved(block, loop, groups)
    return block


def _interleaved(block: Block, loop: For, groups: list[list[Assign]]) -> Block:
    """The updates are put in the order of their groups, in which each channel has the same sequence."""
    grouped = replace(loop, body=tuple(update for group in groups for update in group))
    grouped = trace.record(grouped, "interleave", [loop], "its sums are of the channels of one array")
    block = tree.rewrite(block, lambda each: (grouped,) if isinstance(each, For) and each.var is loop.var else None)
    for group in groups:
        block = temporaries.interleave([update.target.buffer for update in group], block)
    return block


def _sums_by_channel(loop: For) -> list[list[Assign]]:
    """If the body is nothing but updates that come in groups with one for each channel, those groups."""
    updates = [each for each in loop.body if isinstance(each, Assign) and each.combine and len(each.target.index) == 1]
    sums = {update.target.buffer for update in updates}
    if loop.kind != "parallel" or len(sums) != len(loop.body) or any(sums & u.value.buffers for u in updates):
        return []
    groups: dict[tuple[object, ...], dict[Size, Assign]] = {}
    for update in updates:
        moving = {read for read in expr.loads(update.value) if loop.var in read.symbols}
        if len(moving) != 1 or (read := moving.pop()).args or read.index[-1].constant is None:
            return []
        in_first = expr.rewriter({read: expr.load(read.buffer, (*read.index[:-1], ZERO))}.get)(update.value)
        groups.setdefault((update.combine, in_first, read.buffer.shape[-1]), {})[read.index[-1]] = update
    is_complete = all(key[-1] == len(group) > 1 for key, group in groups.items())
    if not is_complete or sum(map(len, groups.values())) < len(updates):
        return []
    return [[group[size(k)] for k in range(len(group))] for group in groups.values()]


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
