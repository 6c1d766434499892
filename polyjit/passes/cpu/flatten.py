"""Runs a nest as one long loop when, in this call, its rows lie end to end. Short rows then still fill vectors.

    for i in range(n):                               for k in range(n * m):
        for j in range(m): y[i, j] = x[i, j]   =>        y[0, k] = x[0, k]

This is coalescing, of a nest that is not sequential and goes through every array element by element.
"""

from __future__ import annotations

from contextlib import suppress

from polyjit import schedule
from polyjit.ir import tree
from polyjit.ir.tree import Block, For, Let, Statement
from polyjit.passes.cpu.channels import join_channels
from polyjit.passes.visiting import is_directed


def flatten(block: Block) -> Block:
    return _flatten_block(join_channels(block))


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
    if len(nest) > 1 and all(loop.mode == "plain" for loop in nest) and not is_directed(statement):
        with suppress(schedule.Illegal):
            return schedule.coalesce_if_dense(nest, "short rows then still fill vectors")
    varying = tree.defined_symbols([statement])
    before: list[Let] = []
    body: list[Statement] = []
    for lets, inner in map(_flatten, statement.body):
        is_fixed = all(varying.isdisjoint(let.value.symbols) for let in lets)
        (before if is_fixed else body).extend(lets)
        body.append(inner)
    return before, tree.map_blocks(statement, lambda _: body)
