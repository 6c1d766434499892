"""Gathers and scatters of single elements; `schedule.scatters` has an example of each step.

Their checks are fused with them, a histogram gets threads, and what a scatter computes gets vectors.
"""

from __future__ import annotations

from contextlib import suppress

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Statement
from polyjit.passes.visiting import inside_out, is_directed, outside_in
from polyjit.schedule import scatters

_COPIES = 4  # of a histogram that is small enough, in each part
_TERMS_PER_BIN = 16  # keeps the private histograms far smaller than the data
_WORTH_VECTORS = 8  # additions for the operands of a scatter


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
                statement = scatters.fuse_checks(checks, statement, machine.strip // 4, "they read the same indices")
                result[start:] = [each for each in result[start:] if each not in checks]
        result.append(statement)
    return tuple(result)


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
        is_small = expr.less(8 * _COPIES * bins, machine.l1_bytes // 2)
        copies = tree.let("copies", expr.call("where", is_small, expr.integer(_COPIES), expr.integer(1)), 1, _COPIES)
        terms = cost.work((loop,)) // max(cost.operations(loop.body), 1)
        most = sizes.minimum(terms // (_TERMS_PER_BIN * bins * copies.symbol), machine.reduction_parts)
        count = expr.runtime("reduction_parts", cost.work((loop,)) // machine.part_work, most)
        parts = tree.let("parts", count, 1)
        shared = scatters.privatise_histograms(loop, parts.symbol, copies.symbol, "it only fills histograms")
        return copies, parts, If(expr.less(1, parts.symbol), shared, tree.substitute((loop,), {}))

    return outside_in(block, rule)


def stage_scatters(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or sizes.nonnegative(machine.search_block - loop.trips) or tree.loops(loop.body):
            return None
        stores = [
            a
            for a in tree.assignments(loop.body)
            if any(loop.var in arg.symbols or arg.buffers for arg in a.target.args)
        ]
        if not stores or cost.operations(loop.body) < _WORTH_VECTORS + 4 * len(stores) + 2 * len(
            tree.accesses(loop.body)
        ):
            return None
        return (scatters.stage_operands(loop, machine.strip // 4, "what it computes can have vectors"),)

    return inside_out(block, rule)
