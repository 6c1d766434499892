"""Loop unswitching: a branch that goes the same way in every iteration moves out, and each side gets vectors.

    for i:                                 if t % 2:
        if t % 2: y[i] += x[i]       =>        for i: y[i] += x[i]
        else: x[i] -= y[i]                 else:
                                               for i: x[i] -= y[i]

The condition must come from sizes and outer indices alone. Only a loop with one branch is copied.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import tree
from polyjit.ir.tree import Block, For, If
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality


def unswitch_loops(block: Block) -> Block:
    return inside_out(block, _unswitched, restructures=False)


def _unswitched(loop: For) -> Block | None:
    others = [statement for statement in loop.body if not tree.is_straight([statement])]
    if loop.kind == "sequential" or loop.mode != "plain" or len(others) != 1 or not isinstance(branch := others[0], If):
        return None
    is_invariant = loop.var not in branch.condition.symbols and legality.may_speculate(branch.condition)
    if not is_invariant or not tree.is_straight(branch.body + branch.otherwise):
        return None
    at = loop.body.index(branch)
    bodies = ((*loop.body[:at], *side, *loop.body[at + 1 :]) for side in tree.blocks(branch))
    taken, skipped = ((legality.classified(replace(loop, body=body)),) if body else () for body in bodies)
    return schedule.specialise(branch.condition, taken, skipped, "its branch goes the same way in every iteration")
