"""Gathers and scatters of single elements. `schedule.scatters` has the conditions, and an example of the first two.

Their checks are fused with them, and a histogram gets threads. What a scatter computes gets vectors, if it does not
depend on what the loop writes:

    for i:                              for strip:
        h[bin(x[i])] += 1         =>        for i in strip: k[i] = bin(x[i])
                                            for i in strip: h[k[i]] += 1
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Statement
from polyjit.passes.cpu.simd.vector_choice import why_scalar
from polyjit.passes.visiting import inside_out, is_directed, outside_in
from polyjit.polyhedral import legality
from polyjit.schedule import scatters


def fuse_checks(block: Block, machine: Machine) -> Block:
    """Only outside loops, since a short gather has its indices in the cache anyway."""
    result: list[Statement] = []
    for statement in block:
        start = len(result)
        while start and (_only_checks(result[start - 1]) or _is_independent(result[start - 1])):
            start -= 1
        checks = [each for each in result[start:] if isinstance(each, For)]
        if checks and isinstance(statement, For) and not _only_checks(statement) and _is_long(statement, machine):
            with suppress(schedule.Illegal):
                statement = _with_checks(checks, statement, machine)
                result[start:] = [each for each in result[start:] if each not in checks]
        result.append(statement)
    return tuple(result)


def _with_checks(checks: list[For], loop: For, machine: Machine) -> For:
    reason = "they read the same indices"
    if loop.kind == "parallel" and why_scalar(loop, machine):
        with suppress(schedule.Illegal):
            return scatters.inline_checks(checks, loop, reason)
    return scatters.fuse_checks(checks, loop, machine.strip // 4, reason)


def _only_checks(statement: Statement) -> bool:
    return isinstance(statement, For) and all(isinstance(inner, Check) for inner in statement.body)


def _is_independent(statement: Statement) -> bool:
    """Whether a check may wait until after it."""
    if isinstance(statement, Assign):
        return statement.value.op == "const" and not statement.target.index and statement.target.buffer.role != "input"
    return isinstance(statement, Declare)


def _is_long(loop: For, machine: Machine) -> bool:
    return loop.origin is None and not is_directed(loop) and not sizes.nonnegative(machine.strip - loop.trips)


def share_histograms(block: Block, machine: Machine) -> Block:
    defined = tree.defined_symbols(block)

    def rule(loop: For) -> Block | None:
        if loop.kind != "sequential" or loop.mode != "plain":
            return (loop,)  # whose threads are not for the loops inside
        if not any(a.combine and a.target.index for a in tree.assignments(loop.body)):
            return (loop,)
        if sizes.nonnegative(2 * machine.part_work - cost.work((loop,))):
            return (loop,)
        if not tree.has_bounded_temporaries(loop.body, defined):
            return None
        histograms = scatters.histograms(loop)
        bins = sum((sizes.product(buffer.shape) for buffer in histograms), sizes.ONE)
        several = machine.histogram_copies
        is_small = expr.less(8 * several * bins, machine.l1_bytes // 2)
        copies = tree.let("copies", expr.call("where", is_small, expr.integer(several), expr.integer(1)), 1, several)
        terms = cost.work((loop,)) // max(cost.operations(loop.body), 1)
        most = sizes.minimum(terms // (machine.terms_per_bin * bins * copies.symbol), machine.reduction_parts)
        count = expr.runtime("reduction_parts", cost.work((loop,)) // machine.part_work, most)
        parts = tree.let("parts", count, 1)
        shared = scatters.privatise_histograms(loop, parts.symbol, copies.symbol, "it only fills histograms")
        return copies, parts, If(expr.less(1, parts.symbol), shared, tree.substitute((loop,), {}))

    return outside_in(block, rule)


def stage_scatters(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        is_short = sizes.nonnegative(machine.search_block - loop.trips)
        if loop.mode != "plain" or is_short or not tree.is_straight(loop.body):
            return None
        targets = (assign.target for assign in tree.assignments(loop.body))
        scattered = sum(any(loop.var in arg.symbols or arg.buffers for arg in target.args) for target in targets)
        moving = 4 * scattered + 2 * len(tree.accesses(loop.body))
        if not scattered or cost.operations(loop.body) < machine.scatter_cost + moving:
            return None
        loop = replace(loop, body=tree.without_variables(loop.body))
        if tree.holds(loop.body, Declare):
            return None
        operands = (_narrowest(root) for statement in loop.body for root in tree.reads(statement))
        computed = (e for e in operands if e.op not in ("load", "index") and loop.var in e.symbols and e.buffers)
        values = [value for value in computed if legality.may_precompute(value, loop)]
        reason, note = "what it computes can have vectors", "the operands of a scatter, and then its stores"
        return (schedule.precompute(loop, values, machine.strip // 4, reason, note=note),)

    return inside_out(block, rule)


def _narrowest(value: Expr) -> Expr:
    """Without a widening cast, which would take lanes away."""
    return value.args[0] if value.op == "cast" and value.args[0].dtype.itemsize < value.dtype.itemsize else value
