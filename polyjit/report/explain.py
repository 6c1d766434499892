"""What the compiler did, in plain words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from polyjit.ir import trace, tree
from polyjit.ir.tree import Call, Kernel
from polyjit.report import conditions
from polyjit.report.boundaries import why_apart
from polyjit.report.folding import grouped, likeness, more
from polyjit.report.loops import applied, describe_loops
from polyjit.report.overview import Overview, source_lines
from polyjit.report.steps import Step
from polyjit.report.temporaries import describe_temporaries
from polyjit.text import words

MAX_SOURCE_LINES = 12  # quoted for one step
MAX_NAMES = 8
_POSITION = re.compile(r"(?<!shape)(?<!strides)\[\d+\]")


def explain(overview: Overview) -> str:
    sections = [[f"{overview.variant.graph.name}: {overview.headline}", *caveats(overview)]]
    for step, *others in _alike(overview.steps):
        sections.append(_section(title(step), [*_quoted(step), *about_step(overview, step), *_others(step, others)]))
    sections += [
        _section("Temporaries", describe_temporaries(overview)),
        _section("Specialised on", specialised_on(overview)),
        _section("Compile time", compile_time(overview)),
    ]
    return "\n\n".join(map("\n".join, sections))


def _alike(steps: list[Step]) -> list[list[Step]]:
    """Those that have the same lines and loops, and went through the same primitives."""

    def key(step: Step) -> Hashable:
        if isinstance(step.statement, Call):
            return step.name, tuple(step.lines)
        kernel = firsts[step.name].statement
        assert isinstance(kernel, Kernel)
        return likeness(step.statement.plain), tuple(done.primitive for done in trace.steps(kernel.body))

    firsts = {step.name: step for step in reversed(steps)}
    return grouped(steps, key)


def _others(step: Step, others: list[Step]) -> Iterator[str]:
    if again := sum(other.name == step.name for other in others):
        yield f"It runs {words.count(again, 'more time')}, on other arrays."
    if names := Counter(other.name for other in others if other.name != step.name):
        runs = (name + f" ({count} times)" * (count > 1) for name, count in names.items())
        yield f"With the same lines and loops: {words.listed(runs, most=MAX_NAMES)}."


def specialised_on(overview: Overview) -> list[str]:
    """Conditions that differ only in which item of a list they are about are given once."""
    groups = grouped(conditions.specialised_on(overview.variant.interface), lambda text: _POSITION.sub("[]", text))
    return [group[0] + more(group) for group in groups]


def _section(heading: str, lines: Iterable[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)]


def caveats(overview: Overview) -> Iterator[str]:
    if overview.variant.opt < 2:
        yield "Vectors, tiles and threads come with opt=2."
    if overview.variant.captured_by == "proxies":
        yield "The source of some function was not available, so it was traced, which may specialise more."
    for steps, count in overview.layers:
        if count > 1:
            names = words.listed(dict.fromkeys(step.name for step in steps), most=MAX_NAMES)
            yield f"A layer of {words.count(len(steps), 'step')} ({names}) is compiled once, and runs {count} times."
    schedules = overview.compiled.schedules
    if overview.variant.opt and (unscheduled := sum(record.by != "isl" for record in schedules)):
        yield f"Of {words.count(len(schedules), 'cluster')} of statements, ISL left {unscheduled} in source order."


def title(step: Step) -> str:
    kind = "Library call" if isinstance(step.statement, Call) else "Kernel" if step.statement.computes else "Check"
    head = f"{kind} {step.name} again" if step.is_repeated else f"{kind} {step.name}"
    return f"{head}, from {words.places(step.lines)}" if step.lines else head


def _quoted(step: Step) -> list[str]:
    if step.is_repeated:
        return []
    lines = [f"{number:4} | {text}" for (_, number), text in source_lines(step.lines)]
    return [*lines[:MAX_SOURCE_LINES], *["     | ..."] * (len(lines) > MAX_SOURCE_LINES)]


def about_step(overview: Overview, step: Step) -> Iterator[str]:
    if flow := overview.flow(step):
        yield f"It {flow}."
    if isinstance(step.statement, Call):
        how = "a function in C" if step.statement.routine.native else "left to NumPy"
        yield f"It is {how}, so its operands and its result are whole arrays in memory."
    elif step.is_repeated:
        yield "It runs the same code as the first step of that name."
    elif step.only_initialises:
        yield "It only sets the starting values of a reduction."
    else:
        yield from describe_loops(step.statement, overview)
        routines = [s.routine for s in tree.walk(step.statement.plain) if isinstance(s, Call)]
        if calls := [routine.name for routine in routines if routine.native]:
            yield f"Inside, it calls {words.listed(list(dict.fromkeys(calls)))} in C."
        if calls := [routine.name for routine in routines if not routine.native]:
            yield f"Inside, it leaves {words.listed(calls)} to NumPy."
    if (following := overview.following.get(step)) and (reason := why_apart(overview, step, following)):
        other = "its next run" if following.name == step.name else following.name
        yield f"It is apart from {other} because {reason}."


def schedule(overview: Overview) -> str:
    """ISL's trees, and then what was done to each kernel that they do not show."""
    parts = [f"# scheduled by {record.by}\n{record.text}" for record in overview.compiled.schedules]
    for step, *_ in _alike(overview.steps):
        if isinstance(kernel := step.statement, Kernel) and not kernel.is_repeated:
            lines = [f"# - {done}" for done in applied(kernel)]
            own = [overview.labels[loop] for loop in tree.loops(kernel.plain) if loop.origin]
            if own and all(done.primitive != "schedule" for done in trace.steps(kernel.body)):
                lines.insert(0, f"# ISL's scheduler did not order {words.listed(own, most=MAX_NAMES)}.")
            parts += ["\n".join([f"# in {step.name}", *lines])] if lines else []
    return "\n\n".join(parts)


def compile_time(overview: Overview) -> Iterator[str]:
    seconds = overview.variant.seconds
    rows = [[stage, words.duration(spent)] for stage, spent in (*seconds.items(), ("total", sum(seconds.values())))]
    yield from words.table(rows, right=[1])
    if overview.variant.from_disk:
        yield "The machine code came from the disk cache."
