"""A loop that takes a product along each row of a matrix, and also adds up multiples of the rows, is a reduction.

    for i:  # sequential                         for i:  # a reduction
        for j: t += a[i, j] * x[j]         =>        for j: t += a[i, j] * x[j]
        for j: y[j] += a[i, j] * t                   for j: y[j] += a[i, j] * t

It then gets the threads and the unroll-and-jam of `(a @ x) @ a`. Elsewhere the user's updates of a whole row keep their
order, and threads take blocks of columns, which the first product rules out here. Each update must be a term of a
vector times a matrix, and nothing else may order the iterations.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import outside_in


def regroup_row_sums(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.is_blocked or loop.mode != "plain":
            return (loop,)
        if loop.kind != "sequential" or loop.origin is None or tree.depth([loop]) != 2:
            return None
        rows = tree.loops(loop.body)
        if not any(row.kind == "reduction" for row in rows):
            return None
        if any(sizes.nonnegative(row.trips - machine.long_row) for row in rows):
            return None  # the threads can share each row
        loop = replace(loop, body=tuple(tree.map_blocks(each, tree.without_variables) for each in loop.body))
        regrouped = schedule.regroup(loop, "it adds up the rows of a matrix, each times a number")
        many = expr.less(machine.stage_rows, loop.trips)
        return schedule.specialise(many, (regrouped,), (loop,), "a few rows do not pay for a private row of sums")

    return outside_in(block, rule)
