"""Unroll-and-jam, for the two ways in which a matrix meets a vector.

A reduction into a row of accumulators takes several terms for each visit to that row:

    for i:                                 for i in steps of 2:
        for j: y[j] += a[i, j]       =>        for j: y[j] += a[i, j] + a[i + 1, j]

Reductions along rows that share an operand run side by side, which reads it once for all of them:

    for i:                                 for i in range(n / 2):
        for j: s += a[i, j] * x[j]   =>        for j: s += a[i, j] * x[j]; t += a[i + n / 2, j] * x[j]

The outer loop must be parallel in the second case. If it is no reduction in the first, the terms keep their order.
A loop that does both, as for `a @ p` and `r @ a`, is treated as the first.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.cpu.simd.vectorise import fused
from polyjit.passes.visiting import inside_out
from polyjit.schedule import registers


def jam_reductions(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or tree.depth(loop.body) != 1:
            return None
        if loop.kind == "parallel":
            along = shared_reduction(loop, machine)
            return _side_by_side(loop, along, machine) if along else None
        if loop.kind == "reduction" and _reduces_both_ways(loop, machine):
            return _several_terms(loop, machine.jam_rows, machine)
        match tree.without_variables(loop.body):
            case (For() as row,) if is_light_row(row, machine) and loop.kind == "sequential":
                return _terms_in_order(replace(loop, body=(row,)), row, machine.jam_terms // 2)
            case (For() as row,) if is_light_row(row, machine):
                return _several_terms(replace(loop, body=(row,)), _terms(loop, row, machine), machine)
        return None

    return inside_out(block, rule)


def is_light_row(row: For, machine: Machine) -> bool:
    """Whether its visits to the accumulators show in its time. There is one for each, so several may cost more."""
    most = machine.jam_cost * max(sum(bool(assign.combine) for assign in tree.assignments(row.body)), 2) // 2
    return row.kind == "parallel" and tree.is_straight(row.body) and cost.operations(row.body) <= most


def _terms(loop: For, row: For, machine: Machine) -> int:
    """A short loop, or a window that slides along the row, has few terms in all. They must not all be left over."""
    slides = any(access.stride(loop.var) in (1, -1) for access in tree.accesses(row.body) if row.var in access.symbols)
    has_few = slides or sizes.nonnegative(4 * machine.jam_terms - loop.trips)
    # A visit to a wider accumulator converts the terms, which takes longer than many of them do.
    widens = any(update.value.dtype != update.target.dtype for update in tree.assignments(row.body))
    is_heavy = cost.operations(row.body) > machine.jam_cost // 2 and not widens
    return machine.jam_terms // (2 if has_few or is_heavy else 1)


def _several_terms(loop: For, terms: int, machine: Machine) -> Block:
    def one_visit(jammed: For) -> For:
        (row,) = tree.loops(jammed.body)
        combined = registers.combine_terms(jammed, row, lambda term: fused(term, machine))
        return replace(jammed, body=tuple(combined if statement is row else statement for statement in jammed.body))

    note = f"{terms} terms for each visit to the accumulators"
    reason, spread = "loading and storing them takes the time", _streams_rows(loop, machine)
    return schedule.unroll_and_jam(loop, terms, reason, note=note, spread=spread, then=one_visit)


def _streams_rows(loop: For, machine: Machine) -> bool:
    """Whether each term is a row that no other reads. Terms that are far apart then each continue one long stream."""
    (row,) = tree.loops(loop.body)
    terms = [access for access in tree.accesses(row.body) if {loop.var, row.var} <= access.symbols]
    is_long = not sizes.nonnegative(4 * machine.jam_terms - loop.trips)
    are_rows = all(loop.var.size in term.index and term.stride(row.var) in (1, 2) and not term.args for term in terms)
    return is_long and bool(terms) and are_rows


def only_accumulates(steps: For, body: Block) -> bool:
    """Whether a straight body updates the same elements in each of these steps, and reads no others of their arrays."""
    written = tree.lasting_writes(body)
    own = [access for access in tree.accesses(body) if access.buffer in written]
    is_fixed = all(steps.var not in access.symbols and not access.args for access in own)
    return tree.is_straight(body) and is_fixed and {assign.target for assign in tree.assignments(body)} >= set(own)


def _terms_in_order(loop: For, row: For, terms: int) -> Block | None:
    """The C compiler keeps an accumulator in a register from one copy of the body to the next."""
    takes_terms = any(loop.var in access.symbols and row.var in access.symbols for access in tree.accesses(row.body))
    if loop.origin is None or not takes_terms or not only_accumulates(loop, row.body):
        return None
    note = f"{terms} terms for each visit to the accumulators, in their order"
    return schedule.unroll_and_jam(loop, terms, "loading and storing them takes the time", note=note)


def _row_reduction(rows: For) -> For | None:
    """The only loop in each row, if it is a straight reduction of one length for all rows."""
    inner = [statement for statement in rows.body if not tree.is_straight([statement])]
    if len(inner) != 1 or not isinstance(along := inner[0], For) or along.kind != "reduction":
        return None
    return along if tree.is_straight(along.body) and rows.var not in along.start.symbols | along.stop.symbols else None


def _reduces_both_ways(rows: For, machine: Machine) -> bool:
    """Whether one light loop along each row both reduces it and adds it to a row of accumulators."""
    if not (along := _row_reduction(rows)) or cost.operations(along.body) > machine.jam_cost:
        return False
    targets = (assign.target for assign in tree.assignments(along.body) if assign.combine)
    is_dense = all(access.stride(along.var) in (0, 1) for access in tree.accesses(along.body))
    return is_dense and any(along.var in target.symbols and rows.var not in target.symbols for target in targets)


def shared_reduction(rows: For, machine: Machine) -> For | None:
    """The only loop in each row, if it is a light reduction of that row with an operand that all rows share."""
    if not (along := _row_reduction(rows)):
        return None
    totals = {assign.target for assign in tree.assignments(along.body) if along.var not in assign.target.symbols}
    streams = [access for access in tree.accesses(along.body) if access.index and access not in totals]
    is_dense = all(access.stride(along.var) == 1 and not access.args for access in streams)
    is_mixed = len({rows.var in access.symbols for access in streams}) == 2
    return along if is_dense and is_mixed and cost.operations(along.body) <= machine.jam_cost // 2 else None


def _side_by_side(rows: For, along: For, machine: Machine) -> Block:
    """The rows are far apart, so that each of them continues a long stream, which the processor can follow.

    Past the end the last row is summed again, so that a row's bits do not depend on where a thread's share ends.
    """

    def jammed(loop: For) -> Block:
        for total in dict.fromkeys(assign.target for assign in tree.assignments(along.body) if assign.combine):
            if rows.var in total.symbols and along.var not in total.symbols:
                loop = registers.promote(loop, total, "a row that is summed twice must be stored once")
        note = f"{machine.jam_rows} rows side by side"
        return schedule.unroll_and_jam(loop, machine.jam_rows, "they share an operand", note=note, spread=True)

    if all(a.of_reduction or a.target.buffer.is_variable for a in tree.assignments(along.body)):
        return jammed(rows)
    # The user's own `y[i] += ...` may be kept in a variable only if the loop around it runs at all.
    running = replace(along, stop=sizes.maximum(along.stop, along.start + 1))
    special = jammed(replace(rows, body=tuple(running if statement is along else statement for statement in rows.body)))
    rest = replace(rows, body=tuple(statement for statement in rows.body if statement is not along))
    general = (rest,) if tree.assignments(rest.body) else ()
    return schedule.specialise(expr.less(along.start, along.stop), special, general, "an empty sum touches nothing")
