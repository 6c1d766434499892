"""Leaves a large `np.zeros` untouched, as NumPy does, so that one which is barely written takes no time or memory.

    for i: t[i] = 0      =>      if not zero_pages(t): for i: t[i] = 0

It takes the fills that nothing was fused with, outside any loop, and that cover a whole array of our own.
"""

from __future__ import annotations

from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, For, If, Statement


def leave_zeros_untouched(block: Block, machine: Machine) -> Block:
    return tuple(_guarded(statement, machine) for statement in block)


def _guarded(statement: Statement, machine: Machine) -> Statement:
    if isinstance(statement, If):
        return tree.map_blocks(statement, lambda block: leave_zeros_untouched(block, machine))
    array = _zeroed(statement) if isinstance(statement, For) else None
    if array is None or sizes.nonnegative(machine.untouched_zeros - 1 - array.bytes):
        return statement
    start = expr.make("address", INT64, (expr.load(array, [0] * len(array.shape)),))
    is_done = expr.runtime("zero_pages", start, array.bytes, machine.untouched_zeros)
    return If(expr.call("equal", is_done, expr.integer(0)), (statement,))


def _zeroed(outer: For) -> Buffer | None:
    nest = tree.perfect_nest(outer)
    extents = {loop.var.size: loop.stop for loop in nest if loop.start == 0 and loop.step == 1 and not loop.origin}
    match nest[-1].body:
        case (Assign(target, Expr(op="const", value=value), combine=""),) if repr(float(value)) == "0.0":
            moving = [entry for entry in target.index if entry != 0]
            covered = tuple(extents.get(entry, 1 if entry == 0 else None) for entry in target.index)
            if target.buffer.role in ("output", "temporary") and len(set(moving)) == len(moving) == len(nest):
                return target.buffer if covered == target.buffer.shape else None
    return None
