"""Runs a nest as one long loop when, in this call, its rows lie end to end. Short rows then still fill vectors."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.remarks import remarked, standing_for
from polyjit.ir.sizes import Size, size
from polyjit.ir.tree import Assign, Block, Declare, For, Let, Statement
from polyjit.passes.cpu.channels import with_channels_joined


def flatten(block: Block) -> Block:
    return _flatten_block(tree.rewrite(block, lambda s: (with_channels_joined(s),) if isinstance(s, For) else None))


def _flatten_block(block: Block) -> Block:
    result: list[Statement] = []
    for statement in block:
        lets, statement = _flatten(statement)
        result += [*lets, statement]
    return tuple(result)


def _flatten(statement: Statement) -> tuple[list[Let], Statement]:
    """The statement, and what must go before it. That goes as far out as it can, where work is estimated."""
    if not isinstance(statement, For):
        return [], tree.map_blocks(statement, _flatten_block)
    nest = tree.perfect_nest(statement) if statement.kind != "sequential" else []
    if len(nest) > 1 and (needed := _needed_strides(nest)) is not None:
        return _joined_if(nest, needed) if needed else ([], _joined(nest))
    varying = tree.defined_symbols([statement])
    before: list[Let] = []
    body: list[Statement] = []
    for lets, inner in map(_flatten, statement.body):
        is_fixed = all(varying.isdisjoint(let.value.symbols) for let in lets)
        (before if is_fixed else body).extend(lets)
        body.append(inner)
    return before, tree.map_blocks(statement, lambda _: body)


def _needed_strides(nest: list[For]) -> list[tuple[Size, Size]] | None:
    """What the arguments' strides must be for every access to run through memory without a jump; None if it cannot."""
    body, indices = nest[-1].body, {loop.var for loop in nest}
    if any(loop.start != 0 or loop.mode != "plain" or not sizes.nonnegative(loop.stop) for loop in nest):
        return None
    if not all(isinstance(statement, Assign | Declare) for statement in body):
        return None
    steps = sizes.contiguous_strides(tuple(loop.stop for loop in nest))
    needed = []
    for part in expr.walk(*tree.all_expressions(body)):
        if sizes.symbols_of(part.index).isdisjoint(indices):
            continue
        if part.op != "load" or any(entry.symbol is None for entry in part.index if entry.symbols & indices):
            return None
        free = sizes.symbols_of(part.buffer.given_strides or ())
        for loop, step in zip(nest, steps, strict=True):
            if (stride := part.stride(loop.var)) == step:
                continue
            if stride is None or stride.symbol not in free or step == 1:
                return None
            needed.append((stride, step))
    return list(dict.fromkeys(needed))


def _joined(nest: list[For]) -> For:
    *outer, last = nest
    body = tree.substitute(last.body, {loop.var: sizes.ZERO for loop in outer})
    joined = tree.with_range(replace(last, body=body), sizes.ZERO, sizes.product(loop.stop for loop in nest))
    return standing_for(joined, nest, "joined into one loop")


def _joined_if(nest: list[For], needed: list[tuple[Size, Size]]) -> tuple[list[Let], Statement]:
    """The same loops serve both cases: if the strides fit, the innermost takes all the iterations."""
    tests = (expr.call("equal", expr.integer(stride), expr.integer(step)) for stride, step in needed)
    flat = tree.let("flat", expr.cast(reduce(partial(expr.call, "bitwise_and"), tests), INT64), 0, 1)
    is_flat = expr.call("not_equal", expr.integer(flat.symbol), expr.const(0, INT64))
    total = sizes.product(loop.stop for loop in nest)
    counts: list[Let] = []
    body = nest[-1].body
    for loop in reversed(nest):
        count = expr.call("where", is_flat, expr.integer(total if loop is nest[-1] else 1), expr.integer(loop.stop))
        counts.insert(0, tree.let(f"{loop.var.name}_count", count, 0))
        joined = tree.with_range(replace(loop, body=body), sizes.ZERO, size(counts[0].symbol))
        body = (remarked(joined, became="joined into one loop if the rows lie end to end"),)
    return [flat, *counts], body[0]
