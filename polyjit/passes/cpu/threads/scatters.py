"""Shares out a scatter of rows, whose iterations may meet, by giving each row to one thread."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import OPERANDS, Size, Symbol, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, Let
from polyjit.polyhedral import legality

OWNER_BATCH = 128


def scattered_row(loop: For) -> Expr | None:
    """The index from data, if there is one, that picks the only row that an iteration writes or reads back."""
    if not tree.loops(loop.body) or not all(isinstance(s, Assign | Declare | For) for s in tree.walk(loop.body)):
        return None
    written = tree.written_buffers(loop.body)
    shared = tree.lasting_writes(loop.body)
    accesses = [access for access in tree.accesses(loop.body) if access.buffer in shared]
    if not accesses or any(access.index[:1] != (size(OPERANDS[0]),) for access in accesses):
        return None
    row = accesses[0].args[0]
    is_fixed = row.buffers.isdisjoint(written) and row.symbols.isdisjoint(tree.defined_symbols(loop.body))
    if not is_fixed or any(access.args[0] is not row for access in accesses):
        return None
    return row if legality.may_speculate(row, loop.body) else None


def by_owner(loop: For, row: Expr, allowed: Size) -> Block:
    """Every thread goes through all the indices and updates only the rows that it owns, so each row's order is kept.

    It lists its own for a batch first. That takes no branch, and shows which rows to prefetch.
    """
    parts = tree.let("parts", cost.workers(cost.work((loop,)) * allowed), 1, THREADS)
    mine, count = Buffer("mine", INT64, (size(OWNER_BATCH),)), expr.load(Buffer("count", INT64, ()))
    first = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)
    owned = tree.let("owned", count, 0, OWNER_BATCH)

    def update(k: Size) -> Block:
        return tree.substitute((Let(loop.var, expr.load(mine, (k,))), *loop.body), {})

    def share(part: Size) -> Block:
        is_mine = expr.call("equal", expr.runtime("owner", row, parts.symbol), expr.integer(part))
        listing = (
            Assign(expr.load(mine, OPERANDS[:1], (count,)), expr.integer(loop.var)),
            Assign(count, expr.cast(is_mine, INT64), combine="add"),
        )
        batch = (
            *(Declare(mine), Declare(count.buffer), Assign(count, expr.const(0, INT64))),
            For(loop.var, size(first), sizes.minimum(size(first) + OWNER_BATCH, loop.stop), listing),
            owned,
            replace(tree.loop("k", owned.symbol, update), kind="sequential"),
        )
        note = "a scatter, in which each thread owns some of the rows"
        batches = For(first, loop.start, loop.stop, batch, size(OWNER_BATCH), origin=loop.origin, note=note)
        return (standing_for(batches, [loop]),)

    return parts, tree.loop("part", parts.symbol, share, "threads")
