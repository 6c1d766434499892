"""Why one step ends where the next begins: what the driver does between them, or the reason that a pass left."""

from __future__ import annotations

from polyjit.ir import tree
from polyjit.ir.tree import Call, Let
from polyjit.report.overview import Overview
from polyjit.report.steps import Step


def why_apart(overview: Overview, step: Step, following: Step) -> str | None:
    """Completes "It is apart from the next because"."""
    first, second = step.statement, following.statement
    if isinstance(first, Call):
        return None
    if isinstance(second, Call):
        return "a library call needs its operands whole"
    if not (first.computes and second.computes):
        return "indices and values are checked in full before anything relies on them"
    if step.only_initialises:
        return "the reduction runs along the outermost loop there"
    if overview.variant.opt == 0:
        return "opt=0 fuses nothing"
    if step.parents != following.parents or any(tree.blocks(statement) for statement in following.preceded_by):
        return "a branch of the function lies between them"
    if sizes := [s.symbol for s in following.preceded_by if isinstance(s, Let) and s.value.buffers]:
        return f"{overview.name(sizes[0])} is taken from the data between them"
    return overview.reason(tree.loops(second.plain)[0].remarks.apart)
