"""Sets apart the one iteration that writes what all the others read, as the pivot's row does in a sweep over rows.

    for j in range(n):                           for j in range(k): ...          # parallel
        d[j] = min(d[j], d[k] + w[j])      =>    d[k] = min(d[k], d[k] + w[k])
                                                 for j in range(k + 1, n): ...   # parallel

This is index-set splitting, and keeps the order of the iterations. Both sides must lose their dependences by it.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Block, For, If
from polyjit.passes.visiting import outside_in
from polyjit.polyhedral import legality


def split_at_pivots(block: Block, machine: Machine) -> Block:
    return outside_in(block, lambda loop: _split(loop, machine))


def _split(loop: For, machine: Machine) -> Block | None:
    if loop.is_blocked or loop.mode != "plain":
        return (loop,)
    if loop.kind != "sequential" or loop.origin is None or tree.depth([loop]) > 2 or len(points := _pivots(loop)) != 1:
        return None
    (point,) = points
    if point.constant is not None or sizes.nonnegative(machine.short_loop - loop.trips):
        return None
    first, _, last = schedule.cut(loop, [point, point + 1], "only that iteration writes what the others read")
    sides = [legality.classified(tree.with_range(side, side.start, side.stop)) for side in (first, last)]
    if any(side.kind == "sequential" for side in sides):
        return None
    before, after = (replace(side, body=split_at_pivots(legality.classify_loops(side.body), machine)) for side in sides)
    is_reached = expr.call("bitwise_and", expr.less(loop.start - 1, point), expr.less(point, loop.stop))
    pivot = split_at_pivots(tree.substitute(loop.body, {loop.var: point}), machine)
    return before, If(is_reached, pivot), after


def _pivots(loop: For) -> set[Size]:
    """The iterations in which a write that moves along an axis meets a read that stays still on it."""
    moving, found = tree.defined_symbols([loop]).union(sizes.OPERANDS), set()
    reads = expr.loads(*(root for statement in tree.walk(loop.body) for root in tree.reads(statement)))
    for target in {assign.target for assign in tree.assignments(loop.body)}:
        for read in (read for read in reads if read.buffer is target.buffer):
            for written, wanted in zip(target.index, read.index, strict=True):
                if moving.isdisjoint(wanted.symbols) and moving.isdisjoint((written - loop.var).symbols):
                    found.add(wanted - (written - loop.var))
    return found
