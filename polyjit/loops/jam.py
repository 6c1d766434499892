"""Unroll and jam: a reduction into a row of accumulators takes several terms for each visit to that row."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.loops.vectorise import fused

TERMS = 4
MAX_COST = 20  # beyond this, the visits to the accumulators are not what takes the time


def jam_reductions(block: Block, target: Target) -> Block:
    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, For) or loop.kind != "reduction" or loop.step != 1:
            return None
        match tree.without_variables(loop.body):
            case (For(kind="parallel") as row,) if (
                tree.is_straight(row.body)
                and cost.operations(row.body) <= MAX_COST
                and loop.var not in row.start.symbols | row.stop.symbols
            ):
                return _jam(loop, row, target)
        return None

    return tree.rewrite(block, rule)


def _jam(loop: For, row: For, target: Target) -> Block:
    private = tree.declared_buffers(row.body)
    shared = (assign for assign in tree.assignments(row.body) if assign.target.buffer not in private)
    updates = [assign for assign in shared if loop.var not in assign.target.symbols]
    body: list[Statement] = []
    totals: dict[Assign, Expr] = {}
    for k in range(TERMS):
        copy: list[Statement] = []
        for statement in row.body:
            if not isinstance(statement, Assign) or statement not in updates:
                copy.append(statement)
                continue
            if k == 0:
                totals[statement] = expr.load(
                    Buffer(f"{statement.target.buffer.name}_terms", statement.value.dtype, ())
                )
                body.append(Declare(totals[statement].buffer))
            term = replace(statement, target=totals[statement])
            copy.append(fused(term, target) if k else replace(term, combine=""))
        body += tree.substitute(tuple(copy), {loop.var: sizes.size(loop.var) + k})
    body += [replace(update, value=total) for update, total in totals.items()]
    rest = tree.let(f"{loop.var.name}_rest", expr.runtime("rest", loop.start, loop.stop, TERMS), loop.start)
    jammed = replace(loop, stop=sizes.size(rest.symbol), step=sizes.size(TERMS), body=(replace(row, body=tuple(body)),))
    return rest, jammed, tree.with_range(loop, sizes.size(rest.symbol), loop.stop)
