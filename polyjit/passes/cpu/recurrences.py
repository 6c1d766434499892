"""Keeps the element that a recurrence has just written in a variable, so the next step need not wait for memory.

    for i:                             last = y[0]
        y[i] = y[i - 1] + x[i]   =>    for i:
                                           y[i] = last = last + x[i]

No other store in the loop may change that element. One that every step adds to stays in a variable too.
"""

from __future__ import annotations

from polyjit.ir import tree
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import attempt, inside_out
from polyjit.schedule import registers

_REASON = "the next step then need not wait for memory"


def carry_recurrences(block: Block) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.kind != "sequential" or not tree.is_straight(loop.body):
            return None
        return registers.promote_totals(loop, _REASON, carried)

    def carried(loop: For) -> Block:
        return attempt(lambda each: registers.promote_recurrences(each, _REASON), loop, restructures=False) or (loop,)

    return inside_out(block, rule, restructures=False)
