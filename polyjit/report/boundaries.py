"""Why one step ends where the next begins.

Where statements were kept from the scheduler, the pass that did so has left its reason. ISL gives none, so for its
choices the two loops are put to the test that the compiler applies to any fusion.
"""

from __future__ import annotations

from polyjit.ir import tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Call, Check, For, Kernel, Let
from polyjit.report.dependences import crossing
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
    a, b = tree.loops(first.plain)[0], tree.loops(second.plain)[0]
    dependence = _dependence(overview, step, following, a, b)
    if b.remarks.apart:
        return f"{b.remarks.apart}. Besides, {dependence}" if dependence else b.remarks.apart
    return dependence or _mismatch(overview, step, following, a, b)


def _dependence(overview: Overview, step: Step, following: Step, a: For, b: For) -> str | None:
    passed = step.writes & following.reads
    if a.kind != "sequential" and (late := [buffer for buffer in passed if not _is_written_in_step(buffer, a)]):
        return f"{following.name} needs {overview.names(late)}, which only the whole of this loop gives"
    if (a.start, a.stop) != (b.start, b.stop) or "sequential" in (a.kind, b.kind):
        return None
    blamed = crossing(a, b)
    if needed := passed.intersection(blamed):
        return f"an iteration of {following.name} needs more of {overview.names(needed)} than one here computes"
    if blamed:
        return f"{following.name} overwrites {overview.names(blamed)}, which later iterations here may still use"
    return None


def _is_written_in_step(buffer: Buffer, loop: For) -> bool:
    """Whether each iteration writes a part of its own."""
    moving = tree.defined_symbols([loop]) if loop.kind == "parallel" else {loop.var}
    targets = (assign.target for assign in tree.assignments(loop.body) if assign.target.buffer is buffer)
    return any(not target.symbols.isdisjoint(moving) for target in targets)


def _mismatch(overview: Overview, step: Step, following: Step, a: For, b: For) -> str:
    for each, loop in ((step, a), (following, b)):
        if loop.kind == "sequential":
            return f"the outer loop of {each.name} is sequential"
        if loop.mode == "threads":
            return f"{each.name} runs in bands of its own"
    if not any(buffer.shape for buffer in (step.reads | step.writes) & (following.reads | following.writes)):
        return "they share no array, so fusing them would save nothing"
    if (a.start, a.stop) != (b.start, b.stop):
        return f"their outer loops have different ranges ({_range(overview, a)} and {_range(overview, b)})"
    if tree.holds([a, b], Check):
        return "a loop that checks an index or a value is not fused"
    if _is_tiled(step) or _is_tiled(following):
        return "a contraction keeps loops of its own, to be tiled"
    return "the scheduler chose so, though no dependence between these two loops forbids fusing them"


def _range(overview: Overview, loop: For) -> str:
    return f"{overview.size(loop.start)}:{overview.size(loop.stop)}".removeprefix("0:")


def _is_tiled(step: Step) -> bool:
    assert isinstance(step.statement, Kernel)
    return any(loop.remarks.became == "tiled" and tree.depth([loop]) > 2 for loop in tree.loops(step.statement.body))
