"""Unroll and jam, for the two ways in which a matrix meets a vector.

A reduction into a row of accumulators takes several terms for each visit to that row. Reductions along rows that
share an operand run side by side, which reads it once for all of them and keeps more of memory busy.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, masked, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, If, Statement
from polyjit.passes.cpu.simd.vectorise import fused

ROWS = 4
MOST_TERMS = 8
MAX_COST = 20  # beyond this, the visits to the accumulators are not what takes the time


def jam_reductions(block: Block, target: Target) -> Block:
    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, For) or loop.kind == "sequential" or loop.step != 1 or loop.mode != "plain":
            return None
        if loop.kind == "parallel":
            return _side_by_side(_in_variables(loop)) if tree.depth(loop.body) == 1 else None
        match tree.without_variables(loop.body):
            case (For() as row,) if is_light_row(row, loop):
                return _jam(loop, row, target)
        return None

    return tree.rewrite(block, rule)


def is_light_row(row: For, loop: For) -> bool:
    is_even = loop.var not in row.start.symbols | row.stop.symbols
    return row.kind == "parallel" and is_even and tree.is_straight(row.body) and cost.operations(row.body) <= MAX_COST


def _jam(loop: For, row: For, target: Target) -> Block:
    private = tree.declared_buffers(row.body)
    shared = (assign for assign in tree.assignments(row.body) if assign.target.buffer not in private)
    updates = [assign for assign in shared if loop.var not in assign.target.symbols]
    terms = _terms(loop, row)
    body: list[Statement] = []
    totals: dict[Assign, Expr] = {}
    for k in range(terms):
        copy: list[Statement] = []
        for statement in row.body:
            if not isinstance(statement, Assign) or statement not in updates:
                copy.append(statement)
                continue
            if k == 0:
                name = f"{statement.target.buffer.name}_terms"
                totals[statement] = expr.load(Buffer(name, statement.value.dtype, ()))
                body.append(Declare(totals[statement].buffer))
            term = replace(statement, target=totals[statement])
            copy.append(fused(term, target) if k else replace(term, combine=""))
        body += tree.substitute(tuple(copy), {loop.var: sizes.size(loop.var) + k})
    body += [replace(update, value=total) for update, total in totals.items()]
    rest = tree.let(f"{loop.var.name}_rest", expr.runtime("rest", loop.start, loop.stop, terms), loop.start)
    jammed = replace(loop, stop=sizes.size(rest.symbol), step=sizes.size(terms), body=(replace(row, body=tuple(body)),))
    jammed = replace(jammed, note=f"{terms} terms for each visit to the accumulators")
    return rest, jammed, tree.with_range(loop, sizes.size(rest.symbol), loop.stop)


def _terms(loop: For, row: For) -> int:
    """A short loop, or a window that slides along the row, has few terms in all. They must not all be left over."""
    slides = any(access.stride(loop.var) in (1, -1) for access in tree.accesses(row.body) if row.var in access.symbols)
    has_few = slides or sizes.nonnegative(4 * MOST_TERMS - loop.trips)
    return MOST_TERMS // 2 if has_few or cost.operations(row.body) > MAX_COST // 2 else MOST_TERMS


def _in_variables(rows: For) -> For:
    """An element of an array that is all that a row touches of it accumulates in a variable, and is stored last."""
    body, inner = rows.body, tree.defined_symbols(rows.body)
    for target in dict.fromkeys(assign.target for assign in tree.assignments(tree.loops(body)) if assign.combine):
        is_alone = [access for access in tree.accesses(body) if access.buffer is target.buffer] == [target]
        if any(masked.is_masked(assign) for assign in tree.assignments(body) if assign.target is target):
            continue  # the last store would happen where none did
        if rows.var in target.symbols and inner.isdisjoint(target.symbols) and not target.args and is_alone:
            total = expr.load(Buffer("total", target.dtype, ()))
            inside = tree.replace_accesses(body, {target: total}.get)
            body = (Declare(total.buffer), Assign(total, target), *inside, Assign(target, total))
    return replace(rows, body=body)


def shared_reduction(rows: For) -> For | None:
    """The only loop in each row, if it is a light reduction of that row with an operand that all rows share."""
    inner = [statement for statement in rows.body if not tree.is_straight([statement])]
    if len(inner) != 1 or not isinstance(along := inner[0], For) or along.kind != "reduction":
        return None
    if not tree.is_straight(along.body) or rows.var in along.start.symbols | along.stop.symbols:
        return None
    totals = {assign.target for assign in tree.assignments(along.body) if along.var not in assign.target.symbols}
    streams = [access for access in tree.accesses(along.body) if access.index and access not in totals]
    is_dense = all(access.stride(along.var) == 1 and not access.args for access in streams)
    is_mixed = len({rows.var in access.symbols for access in streams}) == 2
    return along if is_dense and is_mixed and cost.operations(along.body) <= MAX_COST // 2 else None


def _side_by_side(rows: For) -> Block | None:
    """The rows are far apart, so that each of them continues a long stream, which the processor can follow.

    Past the end the last row is summed again, so that a row's bits do not depend on where a thread's share ends.
    """
    if (along := shared_reduction(rows)) is None:
        return None
    at = rows.body.index(along)
    if tree.lasting_writes(rows.body[: at + 1]):
        return None
    before: list[Statement] = []
    together: list[Statement] = []
    after: list[Statement] = []
    apart = tree.let("apart", sizes.ceil_div(sizes.maximum(rows.trips, 0), ROWS), 0)
    for k in range(ROWS):
        row = rows.var.size + k * apart.symbol.size
        copy = tree.substitute(rows.body, {rows.var: sizes.minimum(row, rows.stop - 1) if k else row})
        own = copy[at]
        assert isinstance(own, For)
        before += copy[:at]
        together += tree.substitute(own.body, {own.var: along.var.size})
        after += [If(expr.less(row, rows.stop), copy[at + 1 :])] if k else copy[at + 1 :]
    body = (*before, replace(along, body=tuple(together)), *after)
    return apart, replace(rows, stop=rows.start + apart.symbol, body=body, note=f"{ROWS} rows side by side")
