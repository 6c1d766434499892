"""Rows that are picked by an index from data: the index is read once for the row, and the next rows are prefetched.

    for i:                                     for i:
        for j: y[i, j] = a[rows[i], j]   =>        prefetch(a[rows[i + 2]])
                                                   row = rows[i]
                                                   for j: y[i, j] = a[row, j]

The loop must not write the indices. Reading a later iteration's index needs a loop that is certain to get there.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Block, For, Let, Prefetch
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality
from polyjit.schedule import registers


def hoist_indices(block: Block) -> Block:
    return inside_out(
        block, lambda loop: registers.hoist_indices(loop, "the whole row has one index"), restructures=False
    )


def prefetch_rows(block: Block, machine: Machine) -> Block:
    return inside_out(block, lambda loop: _prefetch(loop, machine.prefetch_rows), restructures=False)


def _prefetch(loop: For, rows: int) -> Block | None:
    lets = [statement for statement in loop.body if isinstance(statement, Let)]
    if loop.step != 1 or not any(let.value.buffers for let in lets) or not legality.may_read_ahead(lets, loop):
        return None
    if not (hints := list(_hints(loop, {let.symbol for let in lets}))):
        return None
    ahead = tree.substitute((*lets, *hints), {loop.var: sizes.minimum(loop.var.size + rows, loop.stop - 1)})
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
