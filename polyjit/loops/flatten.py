"""Runs a nest as one long loop when, in this call, its rows lie end to end. Short rows then still fill vectors."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.remarks import remarked, standing_for
from polyjit.ir.sizes import Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Let, Statement


def flatten(block: Block) -> Block:
    return tuple(result for statement in block for result in _flatten(statement))


def _flatten(statement: Statement) -> Block:
    if isinstance(statement, For) and statement.kind != "sequential":
        nest = tree.perfect_nest(statement)
        if len(nest) > 1 and (gaps := _gaps(nest)) is not None:
            return _joined(nest, gaps)
    return (tree.map_blocks(statement, flatten),)


def _gaps(nest: list[For]) -> list[Size] | None:
    """The sizes that are all zero when every access runs through memory without a jump; None if they never are."""
    body, indices = nest[-1].body, {loop.var for loop in nest}
    if any(loop.start != 0 or loop.mode != "plain" or not sizes.nonnegative(loop.stop) for loop in nest):
        return None
    if not all(isinstance(statement, Assign | Declare) for statement in body):
        return None
    gaps = []
    for part in expr.walk(*tree.all_expressions(body)):
        if sizes.symbols_of(part.index).isdisjoint(indices):
            continue
        if part.op != "load" or any(entry.symbol is None for entry in part.index if entry.symbols & indices):
            return None
        steps = sizes.contiguous_strides(tuple(loop.stop for loop in nest))
        for loop, step in zip(nest, steps, strict=True):
            stride = part.stride(loop.var)
            if stride is None or (stride != step and (stride.symbol not in _free_strides(part) or step == 1)):
                return None
            gaps += [] if stride == step else [stride - step]
    return list(dict.fromkeys(gaps))


def _free_strides(access: expr.Expr) -> frozenset[Symbol]:
    return sizes.symbols_of(access.buffer.given_strides or ())


def _joined(nest: list[For], gaps: list[Size]) -> Block:
    *outer, last = nest
    total = sizes.product(loop.stop for loop in nest)
    if not gaps:
        body = tree.substitute(last.body, {loop.var: sizes.ZERO for loop in outer})
        joined = tree.with_range(replace(last, body=body), sizes.ZERO, total)
        return (standing_for(joined, nest, "joined into one loop"),)
    tests = (
        expr.call("equal", expr.integer(stride), expr.integer(stride - gap))
        for gap in gaps
        for stride in [_stride(gap)]
    )
    flat = Symbol("flat", 0, 1)
    lets = [Let(flat, expr.cast(reduce(lambda a, b: expr.call("bitwise_and", a, b), tests), INT64))]
    is_flat = expr.call("not_equal", expr.integer(flat), expr.const(0, INT64))
    result = last.body
    for loop in reversed(nest):
        stop = Symbol(f"{loop.var.name}_count", 0)
        lets.insert(
            1,
            Let(
                stop,
                expr.call("where", is_flat, expr.integer(total if loop is last else 1), expr.integer(loop.stop)),
            ),
        )
        joined = tree.with_range(replace(loop, body=result), sizes.ZERO, size(stop))
        result = (remarked(joined, became="joined into one loop if the rows lie end to end"),)
    return *lets, *result


def _stride(gap: Size) -> Size:
    return Size({monomial: factor for monomial, factor in gap.terms if factor > 0})
