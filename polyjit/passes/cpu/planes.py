"""Array of structures to structure of arrays, for a small array of points or pixels that a nest reads many times.

    for i:                                        for j: plane[0, j], plane[1, j] = p[j, 0], p[j, 1]
        for j: f(i, p[j, 0], p[j, 1])     =>      for i:
                                                      for j: f(i, plane[0, j], plane[1, j])

A vector of every second or third element takes shuffles, or a load for each lane. The copy pays for those only once.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyjit import schedule
from polyjit.ir import sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import outside_in


def split_into_planes(block: Block, machine: Machine) -> Block:
    def rule(outer: For) -> Block | None:
        if outer.kind == "sequential":
            return None
        changing = {*tree.written_buffers([outer]), *tree.declared_buffers([outer])}
        reads = (
            read for nest in _nests([outer]) for read in tree.accesses(nest[-1].body) if _pays(read, nest, machine)
        )
        before: Block = ()
        for array in dict.fromkeys(read.buffer for read in reads if read.buffer not in changing):
            copy, outer = schedule.copy_planes(outer, array, _REASON)
            before += copy
        return *before, outer

    return outside_in(block, rule)


_REASON = "it reads the array many times, and its vectors then have unit strides"


def _nests(around: list[For]) -> Iterator[list[For]]:
    """Each innermost loop that will have vectors, after the loops around it."""
    inner = [statement for statement in around[-1].body if isinstance(statement, For)]
    if tree.is_straight(around[-1].body) and around[-1].kind != "sequential" and around[-1].mode == "plain":
        yield around
    for loop in inner:
        yield from _nests([*around, loop])


def _pays(read: Expr, nest: list[For], machine: Machine) -> bool:
    """Whether the nest goes through every point of the array, and does so again in each round of some other loop."""
    if len(read.index) < 2 or read.args or read.buffer.role not in ("input", "temporary", "output"):
        return False
    *extents, width = read.buffer.shape
    if not 2 <= (width.constant or 0) <= machine.tiny_axis or read.stride(nest[-1].var) != width:
        return False
    ranges = {(loop.var.size, loop.stop) for loop in nest if loop.start == 0 and loop.step == 1}
    covers = all(pair in ranges or pair[1] == 1 for pair in zip(read.index, extents, strict=False))
    repeats = (loop.trips for loop in nest if loop.var not in read.symbols)
    return covers and not sizes.nonnegative(machine.tiny_axis - sizes.product(repeats))
