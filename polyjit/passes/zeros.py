"""Leaves a large `np.zeros` untouched, as NumPy does, so that one which is barely written takes no time or memory.

    for i:                           if zero_pages(t): for i: t[i, k[i]] = 1
        for j: t[i, j] = 0     =>    else: the nest as it was
        t[i, k[i]] = 1

It takes the fills, outside any loop, that cover a whole array of our own. One that was fused with other loops stays,
since its rows are used while they are in the cache.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Statement
from polyjit.passes.index_sets import turning_point
from polyjit.passes.visiting import attempt


def leave_zeros_untouched(block: Block, machine: Machine) -> Block:
    return tuple(_guarded(statement, machine) for statement in block)


def _guarded(statement: Statement, machine: Machine) -> Statement:
    if isinstance(statement, If):
        return tree.map_blocks(statement, lambda block: leave_zeros_untouched(block, machine))
    fill, *rest = attempt(_fill_first, statement) or attempt(_diagonal_last, statement) or (statement,)
    array = _zeroed(fill) if isinstance(fill, For) else None
    if array is None or sizes.nonnegative(machine.untouched_zeros - 1 - array.bytes):
        return statement
    start = expr.make("address", INT64, (expr.load(array, [0] * len(array.shape)),))
    is_done = expr.runtime("zero_pages", start, array.bytes, machine.untouched_zeros)
    return If(expr.call("equal", is_done, expr.integer(0)), (statement,), tree.substitute(tuple(rest), {}))


def _fill_first(loop: For) -> Block | None:
    """Distributes a loop that zeroes each row and then sets a few of its elements."""
    first, others = loop.body[:1], loop.body[1:]
    fill = replace(loop, body=first, origin=None)
    if not others or not all(isinstance(each, Assign | Declare | Let) for each in others) or not _zeroed(fill):
        return None
    return fill, *schedule.distribute(loop, [first, others], "the zeros need no filling")[1:]


def _diagonal_last(loop: For) -> Block | None:
    """A nest that stores zero but at one place in each row, as a fill and a loop over those places."""
    *outer, inner = tree.perfect_nest(loop)
    match inner.body:
        case (Assign(value=Expr(op="choose", args=(_, Expr(op="choose") as nested, zero)) as choice) as store,):
            turns = [turning_point(each, inner.var, frozenset()) for each in (choice, nested)]
            ends = {holds: point for point, holds in filter(None, turns)}
            if not outer or len(ends) < 2 or ends[False] - ends[True] != 1 or nested.args[2] != zero:
                return None
            if store.combine or store.target.buffer in choice.buffers:
                return None
            place = replace(inner, body=(replace(store, value=nested.args[1]),))
            place = tree.with_range(place, sizes.maximum(ends[True], 0), sizes.minimum(ends[False], inner.stop))
            return *tree.nested([*outer, inner], (replace(store, value=zero),)), *tree.nested(outer, (place,))
    return None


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
