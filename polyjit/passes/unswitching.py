"""Loop unswitching: a branch that goes the same way in every iteration moves out, and each side gets vectors.

    for i:                                 if t % 2:
        if t % 2: y[i] += x[i]       =>        for i: y[i] += x[i]
        else: x[i] -= y[i]                 else:
                                               for i: x[i] -= y[i]

The condition must come from sizes and outer indices alone. Only a loop with one branch is copied: an innermost one,
or one over rows that may be cut up for threads, whose calls would otherwise cost short rows their registers.

A mask that is the same along a whole row, as in `x[rows] = 0`, becomes a branch around that row.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, masked, sizes, tree
from polyjit.ir.tree import Assign, Block, For, If, Statement
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality

SHORT_ROW = 32  # elements; blending that many costs less than a mispredicted branch


def unswitch_loops(block: Block) -> Block:
    return inside_out(block, lambda loop: _unswitched(loop) or _unmasked(loop), restructures=False)


def _unmasked(loop: For) -> Block | None:
    if loop.mode != "plain" or not tree.is_straight(loop.body) or sizes.nonnegative(SHORT_ROW - loop.trips):
        return None
    if any(assign.of_reduction for assign in tree.assignments(loop.body)):
        return None  # a sum of rows gains more by taking several of them at once
    mask = masked.common_mask(loop.body)
    if not mask or loop.var in mask.symbols or not mask.buffers.isdisjoint(tree.written_buffers(loop.body)):
        return None
    if not legality.may_speculate(mask, loop.body):
        return None

    def chosen(statement: Statement) -> Statement:
        if isinstance(statement, Assign) and statement.value.op == "where" and statement.value.args[0] is mask:
            return replace(statement, value=statement.value.args[1])
        return statement

    plain = replace(loop, body=tuple(map(chosen, loop.body)))
    return schedule.specialise(expr.less(loop.start, loop.stop), (If(mask, (plain,)),), (), "an empty row has no mask")


def _are_versions(loop: For, branch: If) -> bool:
    """Whether the branch is the whole body, and chooses between loops with threads of their own and plain ones."""
    return loop.body == (branch,) and any(inner.mode == "threads" for inner in tree.loops(branch.body))


def _unswitched(loop: For) -> Block | None:
    others = [statement for statement in loop.body if not tree.is_straight([statement])]
    if loop.kind == "sequential" or loop.mode != "plain" or len(others) != 1 or not isinstance(branch := others[0], If):
        return None
    is_invariant = loop.var not in branch.condition.symbols and legality.may_speculate(branch.condition)
    if not is_invariant or not (tree.is_straight(branch.body + branch.otherwise) or _are_versions(loop, branch)):
        return None
    at = loop.body.index(branch)
    bodies = ((*loop.body[:at], *side, *loop.body[at + 1 :]) for side in tree.blocks(branch))
    copies = (replace(loop, body=body) for body in bodies)
    taken, skipped = (
        (copy if tree.loops(copy.body) else legality.classified(copy),) if copy.body else () for copy in copies
    )
    return schedule.specialise(branch.condition, taken, skipped, "its branch goes the same way in every iteration")
