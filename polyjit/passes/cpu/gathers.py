"""Rows that are picked by an index from data: the index is read once for the row, and the next rows are prefetched.

    for i:                                     for i:
        for j: y[i, j] = a[rows[i], j]   =>        prefetch(a[rows[i + 2]])
                                                   row = rows[i]
                                                   for j: y[i, j] = a[row, j]

The loop must not write the indices. Reading a later iteration's index needs a loop that is certain to get there.

The entries of a sparse matrix's columns that update a vector too large for the cache prefetch its elements likewise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Assign, Block, For, Let, Prefetch
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality
from polyjit.schedule import registers


def hoist_indices(block: Block) -> Block:
    return inside_out(
        block, lambda loop: registers.hoist_indices(loop, "the whole row has one index"), restructures=False
    )


def prefetch_rows(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        return _prefetch(loop, machine.prefetch_rows) or _prefetch_updates(loop, machine)

    return inside_out(block, rule, restructures=False)


def _prefetch_updates(columns: For, machine: Machine) -> Block | None:
    """A column is short, so this looks past its end, as far as the array of indices goes."""
    match columns.body:
        case (*bounds, For(body=(Let(symbol, value) as index, Assign(target, combine="add"))) as entries):
            reads, own = expr.loads(value), tree.defined_symbols([columns])
        case _:
            return None
    if columns.mode != "plain" or not cost.as_segment(entries, tree.defined_symbols(bounds)):
        return None
    if len(reads) != 1 or reads[0].index != (entries.var.size,) or target.symbols & own != {symbol} or target.args:
        return None
    if (indices := reads[0].buffer).role != "input" or not own.isdisjoint(target.buffer.bytes.symbols):
        return None
    legality.require_invariant(indices, columns)
    legality.require_known_extent(indices)
    later = sizes.minimum(entries.var.size + machine.prefetch_keys, indices.shape[0] - 1)
    ahead = tree.substitute((index, Prefetch(target, expr.integer(1))), {entries.var: later})
    hinted = replace(columns, body=(*bounds, replace(entries, body=(*ahead, *entries.body))))
    is_large = expr.less(2 * machine.l2_bytes, target.buffer.bytes)
    return schedule.specialise(is_large, (hinted,), (columns,), "a small vector is in the cache anyway")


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
