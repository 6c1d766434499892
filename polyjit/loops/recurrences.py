"""Keeps the element that a recurrence has just written in a variable, so the next step need not wait for memory."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Assign, Block, Declare, For, If, Statement


def carry_recurrences(block: Block) -> Block:
    return tree.rewrite(block, _carry)


def _carry(loop: Statement) -> Block | None:
    if not isinstance(loop, For) or loop.kind != "sequential" or loop.step != 1 or not tree.is_straight(loop.body):
        return None
    parts = set(expr.walk(*tree.all_expressions(loop.body)))
    if any(part.op == "choose" for part in parts):
        return None  # what it does not choose may be out of range
    earlier = expr.substituter({loop.var: sizes.size(loop.var) - 1})
    first = expr.substituter({loop.var: loop.start})
    writes = Counter(assign.target.buffer for assign in tree.assignments(loop.body))
    before: list[Statement] = []
    body = loop.body
    for target in (assign.target for assign in tree.assignments(loop.body)):
        moves = any(entry.slope(loop.var) in (1, -1) for entry in target.index)
        if moves and not target.args and writes[target.buffer] == 1 and earlier(target) in parts:
            last = expr.load(Buffer(f"last_{target.buffer.name}", target.dtype, ()))
            before += [Declare(last.buffer), Assign(last, first(earlier(target)))]
            body = (*tree.replace_accesses(body, {earlier(target): last}.get), Assign(last, target))
    return (If(expr.less(loop.start, loop.stop), (*before, replace(loop, body=body))),) if before else None
