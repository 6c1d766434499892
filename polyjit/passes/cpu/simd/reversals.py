"""A loop that reads pixels backwards first reverses all their bytes, and then reads forwards.

    for i:                                      for strip:
        y[i, c] = x[n - 1 - i, c]  for c  =>        for j in range(3 * width): t[j] = x.flat[top - j]
                                                    for i in strip: y[i, c] = t[3 * i + 2 - c]  for c

Vectors can reverse single elements, and can take channels apart, but neither compiler does both in one loop. The
processor does not foresee a jump from the start of one row to the end of the next, so a strip asks for the one below.
"""

from __future__ import annotations

from polyjit import schedule
from polyjit.ir import sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import inside_out

_CHANNELS = (2, 3, 4)


def stage_reversals(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or loop.kind != "parallel" or not tree.is_straight(loop.body):
            return None
        if sizes.nonnegative(machine.search_block - loop.trips) or not _pixels(loop):
            return None
        return (schedule.copy_reversed(loop, _pixels, machine.strip // 4, "it reads pixels backwards"),)

    return inside_out(block, rule)


def _pixels(loop: For) -> list[list[Expr]]:
    """The loads of each array of which the loop reads every channel, a pixel further back each time, by channel."""
    written, groups = tree.written_buffers(loop.body), dict[tuple[Buffer, tuple[Size, ...]], list[Expr]]()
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
