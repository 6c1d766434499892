"""Turns a running maximum or minimum in Python's sense into a reduction, where that changes no result.

    for i:                                       most = -inf
        change = max(change, abs(d[i]))    =>    for i: most = maximum(most, abs(d[i]) if it is a number else -inf)
                                                 change = max(change, most)

Python's `max` keeps the earlier of two equal values, and passes over a NaN that comes later. So the order of the terms
shows only in the sign of a zero. An absolute value or a square is never -0.0, and such terms may come in any order.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyjit.ir import expr, functions, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.passes.visiting import outside_in
from polyjit.polyhedral.reassociation import as_selection, selected


def reduce_extrema(block: Block) -> Block:
    return outside_in(block, _reduced)


def select_in_scalar_loops(block: Block) -> Block:
    """Where such a reduction got no vectors it is a selection again, which is one instruction."""

    def selection(statement: Statement) -> Statement:
        match statement:
            case Assign(target, Expr(op="where", args=(_, term, worst)) as value, combine="maximum" | "minimum"):
                is_ours = value is _number(statement.combine, term) and worst.dtype == target.dtype
                if is_ours and target.dtype.kind == "f":
                    return Assign(target, selected(statement.combine, target, term), statement.origin)
        return statement

    def rule(loop: Statement) -> Block | None:
        is_scalar = isinstance(loop, For) and loop.mode in ("plain", "scalar")
        return (tree.map_blocks(loop, lambda body: map(selection, body)),) if is_scalar else None

    return tree.rewrite(block, rule)


def _number(combine: str, term: Expr) -> Expr:
    """The term, or for a NaN a value that changes no maximum or minimum."""
    return selected(combine, expr.const(functions.identity(combine, term.dtype), term.dtype), term)


def _reduced(loop: For) -> Block | None:
    for best in dict.fromkeys(assign.target for assign in tree.assignments([loop]) if assign.value.op == "where"):
        is_lasting = best.buffer.is_variable and best.buffer not in tree.declared_buffers(loop.body)
        if is_lasting and best.dtype.kind == "f" and (found := _without(loop, best)):
            return reduce_extrema(found)
    return None


def _without(loop: For, best: Expr) -> Block | None:
    """The loop with another accumulator, if all that it does with `best` is to select and to note that it did."""
    homes = [inner for inner in tree.loops([loop]) if any(_sets(statement, best) for statement in inner.body)]
    if len(homes) != 1 or (body := _resolved(homes[0].body, best.buffer)) is None:
        return None
    users = [s for s in body if best.buffer in tree.used_buffers([s])]
    updates = [s for s in users if isinstance(s, Assign) and _sets(s, best)]
    if len(updates) != 1 or users[-1] is not updates[0] or not (update := as_selection(updates[0])):
        return None
    term, test = update.value, updates[0].value.args[0]
    notes = [s for s in users if isinstance(s, Assign) and (s.combine, s.value) == ("bitwise_or", test)]
    if len(notes) + 1 != len(users) or best.buffer in term.buffers or not _is_never_minus_zero(term, body):
        return None
    most = expr.load(Buffer(f"{best.buffer.name}_{update.combine}", best.dtype, ()))
    worst = expr.const(functions.identity(update.combine, best.dtype), best.dtype)
    step = replace(update, target=most, value=_number(update.combine, term))
    body = tuple(step if statement is updates[0] else statement for statement in body if statement not in notes)
    changed = tree.rewrite((loop,), lambda s: [replace(homes[0], body=body)] if s is homes[0] else None)
    finished = {best.buffer, *(note.target.buffer for note in notes)}
    if not all(buffer.is_variable for buffer in finished) or not finished <= tree.lasting_writes([loop]):
        return None
    if not finished.isdisjoint(tree.used_buffers(changed)):
        return None
    last = tree.map_expressions((*notes, updates[0]), partial(expr.replace_parts, parts={term: most}))
    return Declare(most.buffer), Assign(most, worst), *changed, *last


def _sets(statement: Statement, variable: Expr) -> bool:
    return isinstance(statement, Assign) and statement.target is variable


def _resolved(body: Block, best: Buffer) -> Block | None:
    """With their values in the place of the variables that come from `best`. None if a value changes meanwhile."""
    private = {s.buffer for s in body if isinstance(s, Declare) and s.buffer.is_variable}
    counts = [assign.target.buffer for assign in tree.assignments(body)]
    values: dict[Expr, Expr] = {}
    stale: set[Buffer] = set()
    kept: list[Statement] = []
    for statement in body:
        if not stale.isdisjoint(tree.used_buffers([statement])):
            return None
        (statement,) = tree.replace_accesses((statement,), values.get)
        match statement:
            case Assign(target, value, combine="") if best in value.buffers and target.buffer in private:
                if counts.count(target.buffer) > 1:
                    return None
                values[target] = value
            case _:
                written = tree.written_buffers([statement])
                stale |= {variable.buffer for variable, value in values.items() if value.buffers & written}
                kept.append(statement)
    gone = {variable.buffer for variable in values}
    return tuple(s for s in kept if not (isinstance(s, Declare) and s.buffer in gone))


def _is_never_minus_zero(value: Expr, body: Block) -> bool:
    if value.op == "load" and value.buffer in tree.declared_buffers(body) and value.buffer.is_variable:
        assigns = [assign for assign in tree.assignments(body) if assign.target is value]
        rest = tuple(s for s in body if not (isinstance(s, Declare) and s.buffer is value.buffer))
        return all(a.combine in ("", "add") and _is_never_minus_zero(a.value, rest) for a in assigns)
    if value.op in ("absolute", "hypot", "exp") or (value.op == "multiply" and value.args[0] is value.args[1]):
        return True
    if value.op == "const":
        return str(float(value.value))[0] != "-"
    # None of these makes a negative number, or a -0.0, of others.
    is_kept = value.op in ("add", "multiply", "divide", "sqrt") or (
        value.op == "cast" and value.args[0].dtype.kind == "f"
    )
    return is_kept and all(_is_never_minus_zero(arg, body) for arg in value.args)
