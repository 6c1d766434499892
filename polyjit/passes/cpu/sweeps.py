"""Steps that sweep over whole arrays, and never mix their rows, all run on one block of rows before the next.

    for t:                                   for block:  # on threads
        for i: x[i] += v[i] * dt       =>        for t:
                                                     for i in block: x[i] += v[i] * dt

The block then stays in the cache, and threads share out the blocks once instead of every sweep. Examples are a
convolution written as a loop over its taps, particles that do not interact, and a cumulative sum down columns.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyjit import schedule
from polyjit.ir import cost, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size, size
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import outside_in
from polyjit.polyhedral import legality


def block_sweeps(block: Block, machine: Machine) -> Block:
    def rule(steps: For) -> Block | None:
        if steps.kind != "sequential" or (tree.loops(steps.body) and legality.only_row_touched(steps)):
            return (steps,)  # it can be shared out as it is, however short the rows are
        sweeps = list(_sweeps(steps))
        if not sweeps or any(loop.mode != "plain" for loop in tree.loops([steps])):
            return None
        inside = set(tree.loops(sweeps))
        if any(loop not in inside and inside.isdisjoint(tree.loops(loop.body)) for loop in tree.loops(steps.body)):
            return None  # each block would run that loop again
        rows = _rows_per_block(steps, sweeps, machine)
        if not rows.symbols.isdisjoint(tree.defined_symbols([steps])) or sizes.nonnegative(rows - sweeps[0].trips):
            return None
        named = [tree.let("rows", rows, 1)] if rows.constant is None else []
        width = named[0].symbol.size if named else rows
        note = "every step on one block of the arrays, and then on the next"
        return *named, schedule.split_outside(steps, sweeps, width, "a block then stays in the cache", note=note)

    return outside_in(block, rule)


def _sweeps(steps: For) -> Iterator[For]:
    """The outermost parallel loops inside."""
    for statement in steps.body:
        if isinstance(statement, For):
            yield from [statement] if statement.kind == "parallel" else _sweeps(statement)


def _rows_per_block(steps: For, sweeps: list[For], machine: Machine) -> Size:
    if all(tree.is_straight(sweep.body) for sweep in sweeps):
        moves = any(steps.var in assign.target.symbols for assign in tree.assignments(sweeps))
        return size(machine.stream_block if moves else machine.sweep_block)
    row_bytes = cost.footprint(tuple(statement for sweep in sweeps for statement in sweep.body), machine)
    return sizes.maximum(size(machine.l1_bytes // 2) // sizes.maximum(row_bytes, 1), 1)
