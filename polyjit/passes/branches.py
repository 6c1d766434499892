"""Turns short branches inside loops into selections, which vectorise and are never mispredicted.

Both sides then run. That is safe where capture cannot have relied on the condition to prove an index in range.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, functions, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, Declare, For, If, Statement

MAX_COST = 48  # of both sides together


def select_branches(block: Block, *, in_loop: bool = False) -> Block:
    result: list[Statement] = []
    conditions: dict[Buffer, bool] = {}  # for each boolean variable, whether it comes from data alone
    for statement in block:
        statement = tree.map_blocks(statement, partial(select_branches, in_loop=in_loop or isinstance(statement, For)))
        parts: Block = (statement,)
        if in_loop and isinstance(statement, If) and _may_run_both(statement, conditions):
            parts = _selections(statement)
        for part in parts:
            on_data = isinstance(part, Assign) and not part.combine and _is_on_data(part.value, conditions)
            conditions |= dict.fromkeys(tree.written_buffers([part]), on_data)
            result.append(part)
    # A condition on indices goes to where it is used, so that the loop can be split at it.
    return tree.without_variables(tuple(result), lambda value: in_loop and value.dtype == BOOL and not value.buffers)


def _is_on_data(condition: Expr, conditions: dict[Buffer, bool]) -> bool:
    if condition.dtype != BOOL:
        return False
    if condition.op == "load":
        return bool(condition.index) or conditions.get(condition.buffer, False)
    if condition.op in functions.COMPARISONS or condition.op == "cast":
        return any(part.dtype.kind == "f" or (part.op == "load" and part.index) for part in condition.args)
    return all(_is_on_data(part, conditions) for part in condition.args)


def _may_run_both(branch: If, conditions: dict[Buffer, bool]) -> bool:
    sides = branch.body + branch.otherwise
    if not tree.is_straight(sides) or cost.operations(sides) > MAX_COST:
        return False
    if any(functions.Custom.parse(part.op) for part in expr.walk(*tree.all_expressions(sides))):
        return False  # the condition may be what keeps the user's C from trapping
    return _is_on_data(branch.condition, conditions) or not any(access.index for access in tree.accesses(sides))


def _selections(branch: If) -> Block:
    private = tree.declared_buffers([branch])

    def is_effect(statement: Statement) -> bool:
        return isinstance(statement, Assign) and statement.target.buffer not in private

    match branch.body, branch.otherwise:
        case (*first, Assign() as a), (*second, Assign() as b):
            if a.target is b.target and a.combine == b.combine and not any(map(is_effect, first + second)):
                return *first, *second, replace(a, value=expr.call("where", branch.condition, a.value, b.value))
    taken = expr.load(Buffer("taken", BOOL, ()))
    result: list[Statement] = [Declare(taken.buffer), Assign(taken, branch.condition)]
    for side, condition in ((branch.body, taken), (branch.otherwise, expr.call("invert", taken))):
        result += [_only_if(condition, s) if isinstance(s, Assign) and is_effect(s) else s for s in side]
    return tuple(result)


def _only_if(condition: Expr, assign: Assign) -> Assign:
    """An update stays one, so that a loop around it can still be a reduction."""
    dtype, idle = assign.value.dtype, assign.target
    if assign.combine:
        idle = expr.const(functions.neutral(assign.combine, dtype), dtype)
    return replace(assign, value=expr.call("where", condition, assign.value, idle))
