"""Transposes in registers.

    for i:                                 for i, j in steps of 4:
        for j: y[i, j] = x[j, i]     =>        for r in range(4): square[r] = x[j + r, i : i + 4]
                                               for c in range(4): y[i + c, j : j + 4] = square[:, c]

Where a nest of two parallel loops stores along its inner loop and loads along its outer one, it takes a square of
iterations at a time. What comes from those loads is computed along the outer loop into a square of vectors, which is
then read by columns.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import permutations

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Block, For, Statement
from polyjit.passes.cpu.simd.lanes import Lanes, lanes_for
from polyjit.passes.visiting import inside_out
from polyjit.schedule.transposition import jumps


def transpose_in_registers(block: Block, machine: Machine) -> Block:
    def rule(outer: For) -> Block | None:
        nest = tree.perfect_nest(outer) if outer.kind == "parallel" else []
        for across, along in permutations(nest) if len(nest) == 2 else ():
            if squares := in_squares(across, along, nest[-1].body, _narrowed(machine, outer), prefetch=True):
                return squares
        return None

    return inside_out(block, rule)


def _narrowed(machine: Machine, loop: Statement) -> Machine:
    """Sixteen rows of 64 bytes take too many registers, and leave wide edges to scalar code."""
    is_32_bits = max((access.dtype.itemsize for access in tree.accesses([loop])), default=0) == 4
    return replace(machine, vector_bytes=min(machine.vector_bytes, 32)) if is_32_bits else machine


def in_squares(across: For, along: For, body: Block, machine: Machine, *, prefetch: bool = False) -> Block | None:
    """Two parallel loops around `body`, if it stores with unit stride `along` and loads with unit stride `across`."""
    if not tree.is_straight(body) or cost.operations(body) > machine.transpose_cost:
        return None
    if any(loop.mode != "plain" or loop.step != 1 for loop in (across, along)):
        return None
    views = [Lanes(replace(loop, body=body)) for loop in (across, along)]
    # The edges are scalar code, and must give the same bits.
    if any(view.irregular or view.updates or view.is_transcendental for view in views):
        return None
    if any(store.index and (store.args or store.stride(along.var) != 1) for store in views[1].stores):
        return None
    side = _side([across, along], lanes_for((value for view in views for value in view.in_registers), machine), machine)
    parts = _crosswise(body, across.var, along.var)
    if not parts or not side:
        return None
    # The processor does not follow that many rows by itself.
    is_long = not (_is_short(across, machine) or _is_short(along, machine))
    ahead = 2 * machine.line_bytes if prefetch and is_long else 0
    reason = "the loads and the stores run along different loops"
    return schedule.transpose(across, along, body, parts, side, reason, ahead_bytes=ahead)


def _side(loops: list[For], lanes: int, machine: Machine) -> int | None:
    """How many iterations of each loop a square takes, or None if one is too short."""
    for loop in loops:
        if loop.trips % lanes != 0 and _is_short(loop, machine):
            lanes = min(lanes, 4)
    return None if any(sizes.nonnegative(lanes - 1 - loop.trips) for loop in loops) else lanes


def _is_short(loop: For, machine: Machine) -> bool:
    return sizes.nonnegative(machine.short_transpose - loop.trips)


def _crosswise(body: Block, across: Symbol, along: Symbol) -> list[Expr]:
    """The largest values whose loads all suit `across`, and of which some load does not suit `along`."""
    written = tree.written_buffers(body)
    found: dict[Expr, None] = {}

    def visit(value: Expr) -> None:
        loads = expr.loads(value)
        if not any(jumps(load, along) for load in loads) or value.op == "choose":
            return  # the side that a choice does not take may be out of range
        if value.buffers.isdisjoint(written) and all(load.stride(across) in (0, 1, -1) for load in loads):
            if across in value.symbols:
                found[value] = None
        elif value.op != "load":
            for operand in value.args:
                visit(operand)

    for assign in tree.assignments(body):
        visit(assign.value)
    return list(found)
