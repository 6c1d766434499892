"""Rolls a tiny last axis (RGB, xyz) back into the loop around it, where every channel is treated alike.

    for i in range(n):                       for k in range(3 * n):
        y[i, 0] = 2 * x[i, 0]          =>        y[0, k] = 2 * x[0, k]
        y[i, 1] = 2 * x[i, 1]
        y[i, 2] = 2 * x[i, 2]

Lowering unrolls such an axis, which suits code that mixes the channels. Other code is faster with unit strides. No
channel may read what another writes.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import ZERO, Symbol, size
from polyjit.ir.tree import Assign, Block, For


def with_channels_joined(loop: For) -> Block | None:
    if loop.kind == "sequential" or loop.mode != "plain" or loop.step != 1 or not tree.is_straight(loop.body):
        return None
    moving = (access for access in tree.accesses(loop.body) if loop.var in access.symbols)
    counts = {access.buffer.shape[-1].constant for access in moving}
    if len(counts) != 1 or (count := counts.pop()) is None or count < 2:
        return None
    body = tree.without_variables(loop.body)
    assigns = tree.assignments(body)
    if len(assigns) < len(body) or _rereads(loop, assigns):
        return None
    var = tree.counter(loop.var.name, size(count))
    channels: dict[int | None, list[Assign]] = {}
    for assign in assigns:
        channel = _channel(assign, loop.var, count)
        channels.setdefault(channel, []).append(assign if channel is None else _along(assign, loop.var, var))
    forms = {tuple((assign.target, assign.value, assign.combine) for assign in each) for each in channels.values()}
    if set(channels) != set(range(count)) or len(forms) > 1:
        return None
    rolled = replace(loop, var=var, start=ZERO, stop=size(count), body=tuple(channels[0]))
    return (schedule.coalesce([loop, rolled], "every channel is treated alike"),)


def _rereads(loop: For, assigns: list[Assign]) -> bool:
    """Whether one channel may see what another has written."""
    written = tree.written_buffers(assigns)
    reads = expr.loads(*(root for assign in assigns for root in tree.reads(assign)))
    return any(read.buffer in written and loop.var not in read.symbols for read in reads)


def _channel(assign: Assign, var: Symbol, count: int) -> int | None:
    """The one channel that it touches, if the pixels lie side by side and `var` is used for nothing else."""
    found = set()
    for part in expr.walk(*tree.expressions(assign)):
        if var not in sizes.symbols_of(part.index):
            continue
        if part.op != "load" or part.args or part.buffer.strides[-2:] != (size(count), sizes.ONE):
            return None
        *rows, pixel, channel = part.index
        if var in sizes.symbols_of(rows) or pixel.slope(var) != 1:
            return None
        found.add(channel.constant)
    return found.pop() if len(found) == 1 else None


def _along(assign: Assign, pixel: Symbol, channel: Symbol) -> Assign:
    """With the index of its channel replaced by a loop's."""

    def moved(access: Expr) -> Expr | None:
        return (
            expr.load(access.buffer, (*access.index[:-1], channel)) if pixel in sizes.symbols_of(access.index) else None
        )

    (result,) = tree.assignments(tree.replace_accesses((assign,), moved))
    return result
