"""Rows that are picked by an index from data: the index is read once for the row, and the next rows are prefetched."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import OPERANDS, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Let, Prefetch, Statement
from polyjit.passes.speculation import hoisted

AHEAD = 2  # rows


def hoist_indices(block: Block) -> Block:
    return tree.rewrite(block, _hoist)


def _hoist(loop: Statement) -> Block | None:
    if not isinstance(loop, For) or not tree.is_straight(loop.body):
        return None
    if any(part.op == "choose" for part in expr.walk(*tree.all_expressions(loop.body))):
        return None  # the index of what it does not choose may be out of range itself
    written, rows = {*tree.written_buffers(loop.body), *tree.declared_buffers(loop.body)}, dict[Expr, Symbol]()

    def fixed(access: Expr) -> Expr | None:
        if not access.args or any(loop.var in arg.symbols or arg.buffers & written for arg in access.args):
            return None
        symbols = (size(rows.setdefault(arg, Symbol("row"))) for arg in access.args)
        values = dict(zip(OPERANDS, symbols, strict=False))
        return expr.load(access.buffer, (entry.substitute(values) for entry in access.index))

    body = tree.replace_accesses(loop.body, fixed)
    return (
        (*(Let(row, hoisted(value, loop)) for value, row in rows.items()), replace(loop, body=body)) if rows else None
    )


def prefetch_rows(block: Block) -> Block:
    return tree.rewrite(block, _prefetch)


def _prefetch(loop: Statement) -> Block | None:
    # Without a check or a branch, whatever this iteration may read, a later one may read now.
    if not isinstance(loop, For) or loop.step != 1 or loop.stop == tree.FOREVER:
        return None
    if not all(isinstance(statement, Assign | Declare | Let | For) for statement in tree.walk(loop.body)):
        return None
    written = tree.written_buffers(loop.body)
    lets = [statement for statement in loop.body if isinstance(statement, Let)]
    if not any(let.value.buffers for let in lets) or any(let.value.buffers & written for let in lets):
        return None
    if not (hints := list(_hints(loop, {let.symbol for let in lets}))):
        return None
    ahead = tree.substitute((*lets, *hints), {loop.var: sizes.minimum(size(loop.var) + AHEAD, loop.stop - 1)})
    return (replace(loop, body=(*ahead, *loop.body)),)


def _hints(loop: For, picked: set[Symbol]) -> Iterator[Prefetch]:
    private = tree.defined_symbols(loop.body) - picked
    seen: set[Buffer] = set(tree.declared_buffers(loop.body))
    for inner in (statement for statement in loop.body if isinstance(statement, For)):
        first = expr.substituter({inner.var: inner.start})
        for access in tree.accesses(inner.body):
            is_row = access.stride(inner.var) == 1 and not picked.isdisjoint(access.symbols) and not access.args
            if is_row and access.buffer not in seen and private.isdisjoint(first(access).symbols | inner.trips.symbols):
                seen.add(access.buffer)
                yield Prefetch(first(access), expr.integer(inner.trips))
