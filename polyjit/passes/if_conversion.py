"""If-conversion: short branches inside loops become selections, which vectorise and are never mispredicted.

    for i:                                 for i:
        if x[i] > 0: s += x[i]       =>        s += where(x[i] > 0, x[i], 0)

Both sides then run. That is safe where capture cannot have relied on the condition to prove an index in range.
A store to the caller's array becomes a masked store, unless both sides write that element.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, functions, masked, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, Declare, For, If, Statement


def select_branches(block: Block, machine: Machine, *, in_loop: bool = False) -> Block:
    result: list[Statement] = []
    conditions: dict[Buffer, bool] = {}  # for each boolean variable, whether it comes from data alone
    for statement in block:
        inside = partial(select_branches, machine=machine, in_loop=in_loop or isinstance(statement, For))
        statement = tree.map_blocks(statement, inside)
        parts: Block = (statement,)
        if in_loop and isinstance(statement, If) and _may_run_both(statement, conditions, machine):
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


def _may_run_both(branch: If, conditions: dict[Buffer, bool], machine: Machine) -> bool:
    sides = branch.body + branch.otherwise
    if not tree.is_straight(sides) or cost.operations(sides) > machine.branch_cost:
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
                return *first, *second, _either(branch.condition, a, b)
    then, otherwise = (
        {a.target for a in tree.assignments(side) if not a.target.args and not masked.is_masked(a)}
        for side in tree.blocks(branch)
    )

    def only_if(condition: Expr, assign: Assign) -> Assign:
        selected = masked.only_if(condition, assign)
        return masked.blended(selected) if assign.target in then & otherwise else selected

    taken = expr.load(Buffer("taken", BOOL, ()))
    result: list[Statement] = [Declare(taken.buffer), Assign(taken, branch.condition)]
    for side, condition in ((branch.body, taken), (branch.otherwise, expr.call("invert", taken))):
        result += [only_if(condition, s) if isinstance(s, Assign) and is_effect(s) else s for s in side]
    return tuple(result)


def _either(condition: Expr, a: Assign, b: Assign) -> Assign:
    """One assignment for two that have the same target."""
    (mask_a, value_a), (mask_b, value_b) = masked.parts(a), masked.parts(b)
    joined = replace(a, value=expr.call("where", condition, value_a, value_b))
    if not (mask_a or mask_b):
        return joined
    always = expr.const(True, BOOL)
    return masked.only_if(expr.call("where", condition, mask_a or always, mask_b or always), joined)
