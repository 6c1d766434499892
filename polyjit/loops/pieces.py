"""Splits a loop where a condition on its index changes, so that no branch is left inside.

This is what makes `concatenate`, `roll`, `pad` and triangular masks free. The order of iterations does not change.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For, Statement

MAX_COPIES = 64  # of one statement


def split_pieces(block: Block, budget: int = MAX_COPIES) -> Block:
    result: list[Statement] = []
    for statement in block:
        pieces = list(_pieces(statement, budget)) if isinstance(statement, For) else [statement]
        share = budget // max(len(pieces), 1)
        result += [tree.map_blocks(piece, lambda inner, share=share: split_pieces(inner, share)) for piece in pieces]  # type: ignore[misc]
    return tuple(result)


def _cut(part: Expr, loop: For, inner: frozenset[sizes.Symbol]) -> tuple[Size, bool] | None:
    """The index from which on a condition has another value, and that value."""
    claim = expr.claim(part)
    slope = claim and claim.slope(loop.var)
    if claim is None or slope is None or not slope.constant or not inner.isdisjoint(claim.symbols):
        return None
    rest = claim.split(loop.var)[1]
    return (sizes.ceil_div(-rest, slope), True) if slope.constant > 0 else (rest // -slope + 1, False)


def _pieces(loop: For, budget: int) -> Iterator[For]:
    inner = tree.defined_symbols(loop.body)
    found = (_cut(part, loop, inner) for part in expr.walk(*tree.all_expressions(loop.body)))
    # The order is a guess where the sizes do not prove it. Then some conditions simply stay in short pieces.
    cuts = sorted(
        dict.fromkeys(cut[0] for cut in found if cut),
        key=lambda c: c.evaluate(dict.fromkeys(c.symbols, 1000)),
    )
    if not cuts or len(cuts) >= budget or loop.origin is not None:
        yield loop
        return
    start = loop.start
    for k, cut in enumerate([*cuts, None]):
        stop = loop.stop if cut is None else sizes.minimum(cut, loop.stop)

        def decide(part: Expr, passed: list[Size] = cuts[:k], ahead: Size | None = cut) -> Expr | None:
            if (change := _cut(part, loop, inner)) is None:
                return None
            if change[0] in passed:
                return expr.decided(part, change[1])
            return expr.decided(part, not change[1]) if ahead and sizes.nonnegative(change[0] - ahead) else None

        if not sizes.nonnegative(start - stop):
            rewrite = expr.rewriter(decide)
            body = tree.rewrite(loop.body, lambda statement, change=rewrite: [tree.with_expressions(statement, change)])  # type: ignore[misc]
            yield tree.with_range(replace(loop, body=body), start, stop)
        start = sizes.maximum(start, cut or start)
