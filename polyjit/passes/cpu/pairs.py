"""Loops over pairs that update both partners get threads and vectors, where most rows have many partners.

for i:                                   for part:  # on threads
    for j in range(i):                       for i in range(part, n, parts):
        force[i] += f(i, j)       =>             for j in range(i): force[i] += f(i, j); sums[part, j] -= f(i, j)
        force[j] -= f(i, j)              for j: force[j] += sum(sums[:, j])
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Block, For, Statement
from polyjit.passes.if_conversion import select_branches
from polyjit.passes.visiting import attempt


def privatise_pairs(block: Block, machine: Machine) -> Block:
    unknown = tree.defined_symbols(block)

    def visit(statements: Block, may_share: bool) -> Block:
        result: list[Statement] = []
        for statement in statements:
            is_shared = isinstance(statement, For) and statement.kind != "sequential"
            found = attempt(partial(_privatised, machine, unknown, may_share), statement)
            result += found or [tree.map_blocks(statement, partial(visit, may_share=may_share and not is_shared))]
        return tuple(result)

    return visit(block, True)


def _privatised(machine: Machine, unknown: frozenset[Symbol], may_share: bool, outer: For) -> Block | None:
    loops = tree.loops(outer.body)
    if outer.kind != "sequential" or outer.origin is None or len(loops) != 1:
        return None
    if sizes.nonnegative(machine.fewest_partners - outer.trips) or not _is_triangle_or_square(outer, loops[0]):
        return None
    most = machine.pair_parts if may_share else 1
    work = cost.work((outer,)) // (2 * machine.part_work)
    parts = tree.let("parts", expr.runtime("reduction_parts", work, most), 1, most)
    # Lanes share the cost of a branch that few pairs take.
    select = partial(select_branches, machine=replace(machine, branch_cost=4 * machine.branch_cost))
    special = schedule.privatise_partners(outer, parts, most, "both partners of a pair are updated", then=select)
    if not tree.has_bounded_temporaries(special, unknown | tree.defined_symbols(special)):
        return None
    many = expr.less(machine.fewest_partners, outer.trips)
    return schedule.specialise(many, special, (outer,), "a few partners do not fill a vector")


def _is_triangle_or_square(outer: For, inner: For) -> bool:
    """Whether the longest row has about as many pairs as there are rows. Otherwise the copies would not pay."""
    longest = sizes.extreme(inner.trips, outer.var, largest=True)
    return longest is not None and (longest - outer.trips).constant is not None
