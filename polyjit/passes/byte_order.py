"""Swaps the bytes of the caller's big-endian arrays at each load and store, so that none of them is ever copied.

    x[i] += y[i]      =>      x[i] = byteswap(byteswap(x[i]) + y[i])

It runs after the passes that look for updates and copies. A swap keeps a lane's width, so vectors stay as they are.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from polyjit.ir import expr, masked, tree
from polyjit.ir.expr import Expr
from polyjit.ir.tree import Assign, Block, Prefetch, Statement


def swap_bytes(block: Block) -> Block:
    if not any(buffer.encoding.swapped for buffer in tree.used_buffers(block)):
        return block

    @cache
    def decoded(value: Expr) -> Expr:
        return _swapped(place(value)) if _is_swapped(value) else place(value)

    def place(value: Expr) -> Expr:
        """With its operands decoded, but not itself."""
        return expr.with_args(value, tuple(map(decoded, value.args)))

    def rule(statement: Statement) -> Block | None:
        if isinstance(statement, Prefetch):
            return (replace(statement, start=place(statement.start)),)
        if not (isinstance(statement, Assign) and _is_swapped(statement.target)):
            return (tree.with_expressions(statement, decoded),)
        target, (mask, value) = statement.target, masked.parts(statement)
        if statement.combine:
            value = expr.call(statement.combine, target, expr.cast(value, target.dtype))
        value = _swapped(decoded(value))
        value = masked.selection(decoded(mask), value, place(target)) if mask else value
        return (replace(statement, target=place(target), value=value, combine=""),)

    return tree.rewrite(block, rule)


def _is_swapped(part: Expr) -> bool:
    return part.op == "load" and part.buffer.encoding.swapped


def _swapped(value: Expr) -> Expr:
    return expr.call("byteswap", value)
