"""Masked stores: assignments to the caller's arrays that must leave memory alone where a condition is false.

Writing back the value that was there is not good enough. Another thread may own the element, or its page may be a
hole in a file. Such a store is an ordinary selection that carries a mark,

    x[i] = masked(c, v, x[i])           out[i] += masked(c, v, 0)

so that dependences, costs and vectors need no case for it. A pass owes it one thing: the first form stays the whole
right side of an assignment to that very element. `passes/masked_stores.py` checks this.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, functions
from polyjit.ir.expr import Expr
from polyjit.ir.tree import Assign, Block, assignments, declared_buffers

STORE, UPDATE = "masked store", "masked update"


def selection(mask: Expr, value: Expr, idle: Expr, mark: str = STORE) -> Expr:
    return expr.make("where", value.dtype, (mask, value, idle), value=mark)


def is_marked(value: Expr, mark: str = STORE) -> bool:
    return value.op == "where" and value.value == mark


def is_masked(assign: Assign) -> bool:
    return is_marked(assign.value, UPDATE if assign.combine else STORE)


def parts(assign: Assign) -> tuple[Expr | None, Expr]:
    """The mask, if there is one, and what is stored or combined where it holds."""
    return (assign.value.args[0], assign.value.args[1]) if is_masked(assign) else (None, assign.value)


def common_mask(body: Block) -> Expr | None:
    """A condition without which a straight body changes nothing that outlives it, if its statements share one."""
    private, masks = declared_buffers(body), set[Expr | None]()
    for assign in (assign for assign in assignments(body) if assign.target.buffer not in private):
        masks.add(assign.value.args[0] if assign.value.op == "where" and _is_idle(assign) else None)
    mask = masks.pop() if len(masks) == 1 else None
    return mask if mask and mask.buffers.isdisjoint(private) else None


def _is_idle(assign: Assign) -> bool:
    """Whether the other side of its selection has no effect. An array's sum starts from 0.0, so 0.0 has none on it."""
    other, dtype = assign.value.args[2], assign.value.dtype
    if not assign.combine:
        return other is assign.target
    idle = functions.identity if assign.of_reduction and not is_masked(assign) else functions.neutral
    return other is expr.const(idle(assign.combine, dtype), dtype)


def blended(assign: Assign) -> Assign:
    """The same values, by a store that always happens."""
    return replace(assign, value=expr.call("where", *assign.value.args)) if is_masked(assign) else assign


def only_if(condition: Expr, assign: Assign) -> Assign:
    """An update stays one, so that a loop around it can still be a reduction. Our own memory is blended."""
    dtype, idle = assign.value.dtype, assign.target
    if assign.combine:
        idle = expr.const(functions.neutral(assign.combine, dtype), dtype)
    if assign.target.buffer.role != "input":
        return replace(assign, value=expr.call("where", condition, assign.value, idle))
    mask, value = parts(assign)
    mask = condition if mask is None else expr.call("bitwise_and", condition, mask)
    return replace(assign, value=selection(mask, value, idle, UPDATE if assign.combine else STORE))
