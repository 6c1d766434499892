"""What the compiler did, in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polyjit.ir import tree
from polyjit.ir.tree import Call
from polyjit.report import conditions
from polyjit.report.boundaries import why_apart
from polyjit.report.loops import describe_loops
from polyjit.report.overview import Overview, source_lines
from polyjit.report.steps import Step
from polyjit.report.temporaries import describe_temporaries
from polyjit.text import words

MAX_SOURCE_LINES = 12  # quoted for one step


def explain(overview: Overview) -> str:
    sections = [[f"{overview.variant.graph.name}: {overview.headline}", *caveats(overview)]]
    sections += [_section(title(step), [*_quoted(step), *about_step(overview, step)]) for step in overview.steps]
    sections += [
        _section("Temporaries", describe_temporaries(overview)),
        _section("Specialised on", conditions.specialised_on(overview.variant.interface)),
        _section("Compile time", compile_time(overview)),
    ]
    return "\n\n".join(map("\n".join, sections))


def _section(heading: str, lines: Iterable[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines)]


def caveats(overview: Overview) -> Iterator[str]:
    if overview.variant.opt < 2:
        yield "Vectors, tiles and threads come with opt=2."
    if overview.variant.captured_by == "proxies":
        yield "The source of some function was not available, so it was traced, which may specialise more."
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
        yield f"It is apart from {following.name} because {reason}."


def compile_time(overview: Overview) -> Iterator[str]:
    seconds = overview.variant.seconds
    rows = [[stage, words.duration(spent)] for stage, spent in (*seconds.items(), ("total", sum(seconds.values())))]
    yield from words.table(rows, right=[1])
    if overview.variant.from_disk:
        yield "The machine code came from the disk cache."
