"""What the compiler did, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polyjit.ir import graph, tree, words
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Call, Check, For, Kernel
from polyjit.report import conditions
from polyjit.report.loops import describe_loops
from polyjit.report.overview import Overview, source_lines
from polyjit.report.steps import Step

MAX_SOURCE_LINES = 12  # quoted for one step


def explain(overview: Overview) -> str:
    steps, seen = overview.steps, set()
    sections = [[f"{overview.variant.graph.name}: {overview.headline}", *origins(overview)]]
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        lines = (
            ["The same code as above."] if step.name in seen and isinstance(step.statement, Kernel) else _quoted(step)
        )
        lines += about_step(overview, step, following, with_loops=step.name not in seen)
        sections.append(_section(title(step), lines))
        seen.add(step.name)
    sections += [
        _section("Temporaries", temporaries(overview)),
        _section("Specialised on", conditions.specialised_on(overview.variant.interface)),
        _section("Compile time", compile_time(overview)),
    ]
    return "\n\n".join(map("\n".join, sections))


def _section(heading: str, lines: Iterable[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)]


def origins(overview: Overview) -> Iterator[str]:
    if overview.variant.captured_by == "proxies":
        yield "The source of some function was not available, so it was traced, which may specialise more."
    schedules = overview.compiled.schedules
    if overview.variant.opt and (unscheduled := sum(record.by != "isl" for record in schedules)):
        yield f"Of {words.count(len(schedules), 'cluster')} of statements, ISL left {unscheduled} in source order."


def title(step: Step) -> str:
    kind = "Library call" if isinstance(step.statement, Call) else "Kernel" if step.statement.computes else "Check"
    return f"{kind} {step.name}" + f", from {words.places(step.lines)}" * bool(step.lines)


def _quoted(step: Step) -> list[str]:
    lines = [f"{number:4} | {text}" for (_, number), text in source_lines(step.lines)]
    return [*lines[:MAX_SOURCE_LINES], *["     | ..."] * (len(lines) > MAX_SOURCE_LINES)]


def about_step(overview: Overview, step: Step, following: Step | None, *, with_loops: bool = True) -> Iterator[str]:
    if flow := overview.flow(step):
        yield f"It {flow}."
    if isinstance(step.statement, Call):
        yield "It is left to NumPy, so its operands and its result are whole arrays in memory."
    elif not step.nodes and all(assign.value.op == "const" for assign in tree.assignments(step.statement.plain)):
        yield "It only sets the starting values of a reduction."
    elif step.statement.is_repeated:
        yield "It runs the same code as the first step of that name."
    elif with_loops:
        yield from describe_loops(step.statement, overview)
    if following and (reason := _boundary(overview, step, following)):
        yield f"It is apart from {following.name} because {reason}."


def _boundary(overview: Overview, step: Step, following: Step) -> str | None:
    first, second = step.statement, following.statement
    if isinstance(first, Call):
        return None
    if isinstance(second, Call):
        return "a library call needs its operands whole"
    if not (first.computes and second.computes):
        return "indices and values are checked in full before anything relies on them"
    if overview.variant.opt == 0:
        return "opt=0 fuses nothing"
    if step.parents != following.parents:
        return "a branch or a loop of the function lies between them"
    a, b = (tree.loops(kernel.plain)[0] for kernel in (first, second))
    shared = step.writes & following.reads
    if needed := [buffer for buffer in shared if not _in_step(buffer, a, b)]:
        return f"that needs more of {overview.names(needed)} than one iteration here computes"
    if overwritten := [x for x in following.writes & (step.reads | step.writes) if not _in_step(x, a, b)]:
        return f"that overwrites {overview.names(overwritten)}, which later iterations here may still use"
    if (a.start, a.stop) != (b.start, b.stop):
        return f"their outer loops have different ranges ({overview.size(a.trips)} and {overview.size(b.trips)})"
    if "sequential" in (a.kind, b.kind):
        return "one of their outer loops is sequential"
    if (step.reads | step.writes).isdisjoint(following.reads | following.writes):
        return "they share no data"
    if tree.holds(first.plain + second.plain, Check):
        return "a loop that checks an index or a value is not fused"
    if any(tree.depth(k.plain) > 2 and any(loop.note for loop in tree.loops(k.body)) for k in (first, second)):
        return "tiled loops fuse only with the work that fits into their tiles"
    return "they were not scheduled together: ISL is given a few statements at a time"


def _in_step(buffer: Buffer, a: For, b: For) -> bool:
    """Whether along some axis both loops touch the buffer only at their own index."""
    uses = [(loop, access) for loop in (a, b) for access in tree.accesses(loop.body) if access.buffer is buffer]
    axes = range(len(buffer.shape))
    return any(all(access.index[axis].symbol is loop.var for loop, access in uses) for axis in axes)


def temporaries(overview: Overview) -> Iterator[str]:
    rows = []
    for t in overview.temporaries:
        first, last = overview.steps[t.first].name, overview.steps[t.last].name
        rows.append(
            [t.name, t.kind, t.amount, t.home, f"within {first}" if t.first == t.last else f"{first} to {last}"]
        )
    lines = words.table(rows)
    for host in (*overview.procedure.outputs, *tree.declared_buffers(overview.procedure.body)):
        if host.guests:
            lines.append(f"Kept in {overview.name(host)} until that is overwritten: {words.listed(host.guests)}.")
    for fate, names in _without_memory(overview).items():
        unnamed = [words.count(names.count(None), "unnamed array")] * (None in names)
        if names:
            lines.append(f"{fate}: {words.listed([*filter(None, names), *unnamed], most=20)}.")
    yield from lines or ["None."]


def _without_memory(overview: Overview) -> dict[str, list[str | None]]:
    targets = overview.stored
    arrays = [node for node in graph.walk(overview.variant.graph.nodes) if node.shape]
    stored = [targets[node.origin] for node in arrays if node.origin in targets]
    first_contents = {arg for node in arrays if node.op == "mutable" for arg in node.args}
    inlined = [node for node in arrays if node.origin not in targets and node not in first_contents]
    return {
        "Shrunk to scalars": [buffer.name for buffer in stored if buffer.is_variable],
        "Computed where used": [node.origin.name for node in inlined if node.op in ("map", "choose", "index")],
        "Read in place, as views": [node.origin.name for node in inlined if node.op == "view" and node.origin.name],
    }


def compile_time(overview: Overview) -> Iterator[str]:
    seconds = overview.variant.seconds
    rows = [[stage, words.duration(spent)] for stage, spent in (*seconds.items(), ("total", sum(seconds.values())))]
    yield from words.table(rows, right=[1])
    if overview.variant.from_disk:
        yield "The machine code came from the disk cache."
