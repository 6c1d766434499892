"""A search for the first position where something holds, as in `argmax`, stops there and skips what has no match.

Testing a block takes vectors of the data's own width, where the least position takes 64-bit integers.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import Symbol, size
from polyjit.ir.tree import Assign, Block, Break, Declare, For, If, Statement

SEARCH_BLOCK = 128


def stop_searches(block: Block) -> Block:
    return tree.rewrite(block, _search)


def _search(loop: Statement) -> Block | None:
    if not isinstance(loop, For) or (condition := _sought(loop)) is None:
        return None
    first = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)
    end = tree.let(f"{loop.var.name}1", sizes.minimum(size(first) + SEARCH_BLOCK, loop.stop), first, loop.stop)
    found = expr.load(Buffer("found", BOOL, ()))
    test = replace(loop, body=(Assign(found, condition, combine="bitwise_or"),))
    test, find = (tree.with_range(each, size(first), size(end.symbol)) for each in (test, loop))
    body = (end, Declare(found.buffer), Assign(found, expr.const(False, BOOL)), test, If(found, (find, Break())))
    blocks = For(first, loop.start, loop.stop, body, size(SEARCH_BLOCK), note="a search, which ends at the first match")
    return (standing_for(blocks, [loop]),)


def _sought(loop: For) -> Expr | None:
    """The condition, if the loop only takes the least of the positions where one holds, and they grow."""
    if loop.kind != "reduction" or loop.mode != "plain" or loop.step != 1:
        return None
    if sizes.nonnegative(SEARCH_BLOCK - loop.trips):
        return None
    match loop.body:
        case (Assign(target, Expr(op="where", args=(condition, position, otherwise)), combine="minimum"),):
            index = expr.as_size(position)
            slope = index and index.slope(loop.var)
            is_idle = otherwise is expr.const(functions.identity("minimum", otherwise.dtype), otherwise.dtype)
            if is_idle and slope and sizes.nonnegative(slope) and loop.var not in target.symbols:
                return condition
    return None
