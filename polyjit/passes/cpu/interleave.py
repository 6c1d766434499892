"""Runs the recurrences of several rows side by side, so that each step need not wait for the one before it.

    for i:                                 for i in steps of 2:
        for j:                       =>        for j:
            y[i, j] += y[i, j - 1]                 y[i, j] += y[i, j - 1]
                                                   y[i + 1, j] += y[i + 1, j - 1]

This is unroll-and-jam of a loop around a sequential one. No dependence may point back along the inner loop.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For, Let, Statement
from polyjit.passes.visiting import inside_out


def interleave_rows(block: Block, machine: Machine) -> Block:
    def rule(outer: For) -> Block | None:
        if outer.mode != "plain" or outer.kind == "reduction" or not outer.body:
            return None
        *lets, inner = outer.body
        if not isinstance(inner, For) or not _waits(inner) or cost.operations(inner.body) > machine.recurrence_cost:
            return None
        if not all(_is_invariant(let, outer) for let in lets):
            return None
        rows, reason = machine.jam_rows, "each step of one row waits for the step before it"
        note = f"{rows} rows side by side"
        return *lets, *schedule.unroll_and_jam(replace(outer, body=(inner,)), rows, reason, note=note)

    return inside_out(block, rule)


def _waits(loop: For) -> bool:
    """Whether it is a straight loop in which an iteration may need an earlier one's result."""
    if loop.kind != "sequential" or loop.step != 1 or not tree.is_straight(loop.body):
        return False
    assigns, written = tree.assignments(loop.body), tree.written_buffers(loop.body)
    return any(assign.combine or any(read.buffers & written for read in tree.reads(assign)) for assign in assigns)


def _is_invariant(statement: Statement, loop: For) -> bool:
    return isinstance(statement, Let) and loop.var not in statement.value.symbols and not statement.value.buffers
