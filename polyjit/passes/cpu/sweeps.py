"""Steps that sweep over whole arrays, and never mix their rows, all run on one block of rows before the next.

The block then stays in the cache, and threads share out the blocks once instead of every sweep. Examples are a
convolution written as a loop over its taps, particles that do not interact, and a cumulative sum down columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import cost, sizes, tree
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.passes.cpu.threads.scatters import scattered_row

BLOCK_BYTES = 1 << 14
# Where a sweep is a single loop: the elements in a block, and the same if each step moves on to other memory.
BLOCK_ELEMENTS = 512
STREAM_ELEMENTS = 4096


def block_sweeps(block: Block) -> Block:
    return tuple(result for statement in block for result in _visit(statement))


def _visit(statement: Statement) -> Block:
    if isinstance(statement, For) and statement.kind != "sequential":
        return (statement,)  # it can be shared out as it is
    if isinstance(statement, For) and scattered_row(statement) is not None:
        return (statement,)  # and so can this, however short the rows are
    if isinstance(statement, For) and (sweeps := _independent_sweeps(statement)):
        rows = _rows_per_block(statement, sweeps)
        if rows.symbols.isdisjoint(tree.defined_symbols([statement])) and not sizes.nonnegative(rows - sweeps[0].trips):
            return _in_blocks(statement, sweeps, rows)
    return (tree.map_blocks(statement, block_sweeps),)


def _outside_sweeps(block: Block) -> Iterator[Statement]:
    """The outermost parallel loops, and every statement that is in none."""
    for statement in block:
        yield statement
        if isinstance(statement, For) and statement.kind != "parallel":
            yield from _outside_sweeps(statement.body)


def _independent_sweeps(steps: For) -> list[For]:
    """The parallel loops inside, if they have one range and each iteration keeps to its own part of what is written."""
    inside = tree.walk([steps])
    if not all(isinstance(s, Assign | Declare) or (isinstance(s, For) and s.mode == "plain") for s in inside):
        return []
    outside = list(_outside_sweeps((steps,)))
    sweeps = [s for s in outside if isinstance(s, For) and s.kind == "parallel"]
    scalar_code = [s for s in outside if not isinstance(s, For)]
    varying = tree.defined_symbols([steps]).union(sizes.OPERANDS)
    ranges = {(sweep.start, sweep.stop, sweep.step) for sweep in sweeps}
    if len(ranges) != 1 or sweeps[0].step != 1 or not varying.isdisjoint(sizes.symbols_of(*ranges)):
        return []

    # Every block runs the scalar code again, so that must have no effect, and see none of the sweeps'.
    written = tree.lasting_writes(sweeps)
    variables = tree.declared_buffers(scalar_code)
    if not all(buffer.is_variable for buffer in variables) or not tree.written_buffers(scalar_code) <= set(variables):
        return []
    if not written.isdisjoint(tree.used_buffers(scalar_code)):
        return []
    for buffer in written:
        accesses = [(a, sweep.var) for sweep in sweeps for a in tree.accesses(sweep.body) if a.buffer is buffer]
        offsets = ({access.index[axis] - var for access, var in accesses} for axis in range(len(buffer.shape)))
        if not any(len(found) == 1 and sizes.symbols_of(found).isdisjoint(varying) for found in offsets):
            return []
    return sweeps


def _rows_per_block(steps: For, sweeps: list[For]) -> Size:
    if all(tree.is_straight(sweep.body) for sweep in sweeps):
        moves = any(steps.var in assign.target.symbols for assign in tree.assignments(sweeps))
        return size(STREAM_ELEMENTS if moves else BLOCK_ELEMENTS)
    row_bytes = cost.footprint(tuple(statement for sweep in sweeps for statement in sweep.body))
    return sizes.maximum(size(BLOCK_BYTES) // sizes.maximum(row_bytes, 1), 1)


def _in_blocks(steps: For, sweeps: list[For], rows_per_block: Size) -> Block:
    name, start, stop = sweeps[0].var.name, sweeps[0].start, sweeps[0].stop
    rows = tree.let("rows", rows_per_block, 1)
    most = size(rows.symbol) if rows_per_block.constant is None else rows_per_block
    count = tree.let("blocks", sizes.ceil_div(sweeps[0].trips, most))
    block = tree.counter("block", size(count.symbol))
    first = tree.let(f"{name}0", start + size(block) * most, start, stop)
    here = tree.let(f"{name}_count", sizes.minimum(stop - first.symbol, most), 0, most)

    def limited(statement: Statement) -> Statement:
        if not isinstance(statement, For) or statement not in sweeps:
            return tree.map_blocks(statement, lambda inner: map(limited, inner))
        var = tree.counter(statement.var.name, size(here.symbol))
        body = tree.substitute(statement.body, {statement.var: size(first.symbol) + var})
        return replace(statement, var=var, start=ZERO, stop=size(here.symbol), body=body)

    note = "every step on one block of the arrays, and then on the next"
    blocks = For(block, ZERO, size(count.symbol), (first, here, limited(steps)), kind="parallel", note=note)
    return rows, count, standing_for(blocks, sweeps)
