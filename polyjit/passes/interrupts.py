"""Marks where Ctrl-C can stop the user's loops. An operation on whole arrays runs to its end, as in NumPy."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.tree import Block, For, Poll, Statement


def add_polls(block: Block, *, polled: bool = False) -> Block:
    """Polls go in the outermost loops, and in those that no array's length bounds."""

    def visit(statement: Statement) -> Statement:
        if not isinstance(statement, For) or statement.origin is None or statement.mode != "plain":
            return tree.map_blocks(statement, lambda inner: add_polls(inner, polled=polled))
        body = add_polls(statement.body, polled=True)
        has_loops = any(loop.mode in ("plain", "simd") for loop in tree.loops(body))
        if _is_unbounded(statement) or (has_loops and not polled):
            body = (Poll(expr.integer(sizes.maximum(cost.work(statement.body), 1))), *body)
        return replace(statement, body=body)

    return tuple(map(visit, block))


def _is_unbounded(loop: For) -> bool:
    if loop.stop == tree.FOREVER:
        return True
    strides = (access.stride(loop.var) for access in tree.accesses(loop.body))
    return not sizes.nonnegative(1024 - loop.trips) and all(stride is None or stride == 0 for stride in strides)
