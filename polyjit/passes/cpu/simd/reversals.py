"""A loop that reads pixels backwards first reverses all their bytes, and then reads forwards.

    for i:                                      for strip:
        y[i, c] = x[n - 1 - i, c]  for c  =>        for j in range(3 * width): t[j] = x.flat[top - j]
                                                    for i in strip: y[i, c] = t[3 * i + 2 - c]  for c

Vectors can reverse single elements, and can take channels apart, but neither compiler does both in one loop. The
processor does not foresee a jump from the start of one row to the end of the next, so a strip asks for the one below.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Assign, Block, Declare, For, Prefetch, Statement
from polyjit.passes.visiting import inside_out

_CHANNELS = (2, 3, 4)


def stage_reversals(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or loop.kind != "parallel" or not tree.is_straight(loop.body):
            return None
        if sizes.nonnegative(machine.search_block - loop.trips) or not _pixels(loop):
            return None
        width = machine.strip // 4
        strips = schedule.split(loop, width, "it reads pixels backwards", note="reversed, then taken apart")
        strip = strips.within(loop)
        before: list[Statement] = []
        staged: dict[Expr, Expr] = {}
        for channels in _pixels(strip):
            before += _reversed(strip, channels, width, staged)
        return (strips.around((*before, replace(strip, body=tree.replace_accesses(strip.body, staged.get)))),)

    return inside_out(block, rule)


def _pixels(loop: For) -> list[list[Expr]]:
    """The loads of each array of which the loop reads every channel, a pixel further back each time, by channel."""
    written, groups = tree.written_buffers(loop.body), dict[tuple[Buffer, tuple[Size, ...]], list[Expr]]()
    if any(part.op == "choose" for part in expr.walk(*tree.all_expressions(loop.body))):
        return []  # whose loads may be out of range
    for access in tree.accesses(loop.body):
        if access.index and not access.args and access.buffer not in written and access.dtype.itemsize < 4:
            groups.setdefault((access.buffer, access.index[:-1]), []).append(access)
    return [
        sorted(group, key=lambda access: access.index[-1].constant or 0)
        for (buffer, _), group in groups.items()
        if len(group) in _CHANNELS
        and {access.index[-1].constant for access in group} == set(range(len(group)))
        and buffer.strides[-1] == 1
        and group[0].stride(loop.var) == -len(group)
        and buffer.encoding.is_plain
    ]


def _reversed(strip: For, channels: list[Expr], width: int, staged: dict[Expr, Expr]) -> Block:
    """Fills a buffer, and adds to `staged` where each channel is in it. The last index runs on through other pixels."""
    count = len(channels)
    top = expr.substituter({strip.var: sizes.ZERO})(channels[-1])
    buffer = Buffer("reversed", top.dtype, (sizes.size(count * width),))
    for k, channel in enumerate(reversed(channels)):
        staged[channel] = expr.load(buffer, (count * strip.var.size + k,))

    def copy(j: Size) -> Block:
        return (Assign(expr.load(buffer, (j,)), expr.load(top.buffer, (*top.index[:-1], top.index[-1] - j))),)

    hints: Block = ()
    if len(top.index) > 2:
        *planes, row, pixel, _ = top.index
        below = expr.load(top.buffer, (*planes, row + 1, pixel + 1 - strip.trips, sizes.ZERO))
        hints = (Prefetch(below, expr.integer(count * strip.trips)),)
    return Declare(buffer), tree.loop("j", count * strip.trips, copy), *hints
