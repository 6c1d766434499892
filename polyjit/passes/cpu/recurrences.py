"""Keeps the element that a recurrence has just written in a variable, so the next step need not wait for memory."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Symbol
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
    targets = [assign.target for assign in tree.assignments(loop.body)]
    before: list[Statement] = []
    body = loop.body
    for k, target in enumerate(targets):
        moves = any(entry.slope(loop.var) in (1, -1) for entry in target.index)
        is_alone = all(_never_meet(target, other, loop.var) for other in targets[:k] + targets[k + 1 :])
        if moves and not target.args and is_alone and earlier(target) in parts:
            last = expr.load(Buffer(f"last_{target.buffer.name}", target.dtype, ()))
            before += [Declare(last.buffer), Assign(last, first(earlier(target)))]
            body = _carried(body, target, earlier(target), last)
    return (If(expr.less(loop.start, loop.stop), (*before, replace(loop, body=body))),) if before else None


def _never_meet(a: Expr, b: Expr, var: Symbol) -> bool:
    """Whether two elements are in different arrays, or in different rows that the loop does not move along."""
    rows = ((i, j) for i, j in zip(a.index, b.index, strict=False) if var not in i.symbols and not a.args + b.args)
    return a.buffer is not b.buffer or any((i - j).constant for i, j in rows)


def _carried(body: Block, target: Expr, previous: Expr, last: Expr) -> Block:
    """The new element is taken at once, and takes the old one's place when nothing needs that any more."""
    new = expr.load(Buffer(f"new_{target.buffer.name}", target.dtype, ()))
    at = next(k for k, s in enumerate(body) if isinstance(s, Assign) and s.target is target) + 1
    after = tree.replace_accesses(body[at:], {target: new, previous: last}.get)
    until = tree.replace_accesses(body[:at], {previous: last}.get)
    return *until, Declare(new.buffer), Assign(new, target), *after, Assign(last, new)
