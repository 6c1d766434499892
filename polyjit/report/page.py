"""A program as self-contained HTML, with no scripts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from polyjit.codegen.comments import comment
from polyjit.ir.graph_text import graph_text
from polyjit.ir.tree import Assign, Check, Kernel
from polyjit.report import accesses, charts, explain, iterations, markup
from polyjit.report.markup import Markup, highlight, join, tag
from polyjit.report.overview import Overview, source_lines
from polyjit.report.passes import Passes, view
from polyjit.report.steps import Step
from polyjit.report.temporaries import describe_temporaries
from polyjit.text import words
from polyjit.text.words import Line

OPEN_STEPS = 3  # with more, each starts folded
LISTED_STEPS = 30  # with more, so does their list
LINKED_LINES = 40  # in one step, that light up together under the pointer

_STATEMENT = re.compile(r"((?:.*(?:,| [-+*/&|^?:]+)(?<!\*/)\n)*.*)\n")  # with the lines that it is folded over
_PLACE = re.compile(r"/\* .*:\d+ \*/$")
_BOOKKEEPING = re.compile(r"(?s)\s*((for|if|return|int64_t) |\*|\w+ \*\w+ =)|.* = (\{.*|-?[\d.]+f?|.*INFINITY);$")
_UNTRUSTED = "Jupyter leaves out the charts and the styles until this notebook is trusted, or this cell is run."


def page(overview: Overview, passes: Passes) -> str:
    steps, variant = overview.steps, overview.variant
    colours = {line: k for k, line in enumerate(sorted({line for step in steps for line in step.lines}))}
    few = len(steps) <= OPEN_STEPS

    def by_step(contents: Callable[[Overview, Step, Mapping[Line, int]], Markup]) -> list[Markup]:
        return [_fold(explain.title(step), [contents(overview, step, colours)], few) for step in steps]

    graph_as_text = _fold("As text", [_listing(graph_text(variant.graph).splitlines())])
    sections = {
        "Python and C": by_step(_step),
        "Graph, by kernel": [*by_step(charts.graph_chart), graph_as_text],
        "Iteration space": list(iterations.pictures(overview)),
        "Domains, accesses and schedule trees": list(_schedules(overview)),
        "Pass by pass": [view(passes)],
        "Temporaries": [charts.lifetime_chart(overview), _listing(describe_temporaries(overview))],
        "Specialised on": [_listing(explain.specialised_on(overview))],
        "Compile time": [_listing(explain.compile_time(overview))],
        "The rest of the C": list(_around_kernels(overview)),
    }
    folds = (
        _fold(tag("b", name), parts, k == 0 and len(steps) <= LISTED_STEPS)
        for k, (name, parts) in enumerate(sections.items())
        if parts
    )
    return markup.document(
        tag("p", tag("strong", variant.graph.name), f": {overview.headline}"),
        *(tag("p", sentence) for sentence in explain.caveats(overview)),
        tag("p", tag("i", _UNTRUSTED), class_="untrusted"),
        *folds,
        style=_linked_lines(),
    )


def _linked_lines() -> str:
    linked = ",".join(f".polyjit .pair:has(.l{k}:hover) .l{k}" for k in range(LINKED_LINES))
    return linked + "{ background: color-mix(in srgb, var(--c) 38%, transparent) !important; }"


def _fold(heading: str, parts: Iterable[str], is_open: bool = False) -> Markup:
    contents = tag("div", *parts, style="margin-left:1em")
    return tag("details", tag("summary", heading), contents, open="" if is_open else None)


def _listing(lines: Iterable[str], language: re.Pattern[str] | None = None, *, wrap: bool = False) -> Markup:
    return markup.listing((markup.line(highlight(text, language) if language else text) for text in lines), wrap=wrap)


def _step(overview: Overview, step: Step, colours: Mapping[Line, int]) -> Markup:
    marks = {
        _as_in_c(line): {"class_": f"l{k}", "style": markup.tint(colours[line])} for k, line in enumerate(step.lines)
    }
    python = [
        markup.line(tag("small", f"{line[1]:<3} "), highlight(text, markup.PYTHON), **marks[_as_in_c(line)])
        for line, text in source_lines(step.lines)
    ]
    facts = _listing(explain.about_step(overview, step), wrap=True)
    left = join([markup.listing(python, wrap=True), facts]) if python else facts
    if not isinstance(step.statement, Kernel) or step.is_repeated:
        return left
    code = next(function.c for function in overview.compiled.code.functions if function.name == step.name)
    c = (markup.line(highlight(text, markup.C), **marks.get(place, {})) for text, place in _placed(code))
    return markup.side_by_side(left, markup.listing(c))


def _as_in_c(line: Line) -> str:
    return comment(words.places([line]))


def _placed(code: str) -> Iterator[tuple[str, str]]:
    """Each line of C, and the comment that says where it comes from. The C has one only where that changes."""
    current = ""
    for statement in _STATEMENT.findall(code):
        if found := _PLACE.search(statement):
            current = found.group()
        elif not statement.startswith(" "):
            current = ""
        computes = found or (statement.endswith(";") and not _BOOKKEEPING.match(statement))
        yield from ((text, current if computes else "") for text in statement.split("\n"))


def _schedules(overview: Overview) -> Iterator[Markup]:
    records = overview.compiled.schedules
    for number, record in enumerate(records):
        relations = _listing(accesses.relations(record.statements, overview), wrap=True)
        schedule = _listing(record.text.splitlines(), wrap=True)
        origins = (s.origin for each in record.statements for s in each.body if isinstance(s, Assign | Check))
        lines = words.places(origin.place for origin in origins if origin)
        heading = f"Cluster {number}, from {lines}, scheduled by {record.by}"
        if record.statements:
            yield _fold(heading, [markup.side_by_side(relations, schedule)], len(records) <= OPEN_STEPS)
        else:
            yield _fold(f"A nest of your loops, scheduled by {record.by}", [schedule], len(records) <= OPEN_STEPS)


def _around_kernels(overview: Overview) -> Iterator[Markup]:
    code = overview.compiled.code
    arrays, _, includes = code.prelude.partition("\n\n")
    yield _listing(arrays.splitlines())
    rest = [includes, "/* The kernels go here. */\n", code.driver, code.entry.c]
    yield _listing("\n".join(rest).splitlines(), markup.C)
