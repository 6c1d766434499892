"""A program as self-contained HTML, with no scripts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from polyjit.ir import words
from polyjit.ir.graph_text import graph_text
from polyjit.ir.tree import Kernel
from polyjit.ir.words import Line
from polyjit.report import charts, conditions, explain, markup, polyhedra
from polyjit.report.markup import Markup, highlight, hue, join, tag
from polyjit.report.overview import Overview, source_lines
from polyjit.report.steps import Step
from polyjit.report.temporaries import describe_temporaries

OPEN_STEPS = 3  # with more, each starts folded
LINKED_LINES = 40  # in one step, that light up together under the pointer

_PLACE = re.compile(r"/\* (.*):(\d+) \*/$")
_BOOKKEEPING = re.compile(r"\s*(for|if|return|int64_t) |.* = (\{.*|-?[\d.]+f?|.*INFINITY);$")


def page(overview: Overview) -> str:
    steps, variant = overview.steps, overview.variant
    lines = {line: k for k, line in enumerate(sorted({line for step in steps for line in step.lines}))}
    few = len(steps) <= OPEN_STEPS
    sections = {
        "Python and C": [_fold(explain.title(s), _step(overview, s, lines), few) for s in steps],
        "Graph, by kernel": [
            *(_fold(s.name, [charts.graph_chart(s, overview, lambda line: lines.get(line, 0))], few) for s in steps),
            _fold("As text", [_listing(graph_text(variant.graph).splitlines())]),
        ],
        "Iteration space": list(polyhedra.pictures(overview)),
        "Domains, accesses and schedule trees": list(_schedules(overview)),
        "Temporaries": [charts.lifetime_chart(overview), _listing(describe_temporaries(overview))],
        "Specialised on": [_listing(conditions.specialised_on(variant.interface))],
        "Compile time": [_listing(explain.compile_time(overview))],
        "The rest of the C": [_listing(_around_kernels(overview).splitlines(), markup.C)],
    }
    document = tag(
        "div",
        tag("style", Markup(_style())),
        tag("p", tag("strong", variant.graph.name), f": {overview.headline}"),
        *(tag("p", sentence) for sentence in explain.caveats(overview)),
        *(_fold(name, parts, k == 0 and len(steps) < 30) for k, (name, parts) in enumerate(sections.items()) if parts),
        class_="polyjit",
    )
    return document.encode("ascii", "xmlcharrefreplace").decode()  # so that a saved page needs no charset


def _style() -> str:
    linked = ",".join(f".polyjit .pair:has(.l{k}:hover) .l{k}" for k in range(LINKED_LINES))
    lit = "{ background: color-mix(in srgb, var(--c) 38%, transparent); }"
    return Path(__file__).with_name("page.css").read_text(encoding="utf-8") + linked + lit


def _fold(heading: str, parts: Iterable[str], is_open: bool = False) -> Markup:
    return tag("details", tag("summary", heading), *parts, open="" if is_open else None)


def _listing(lines: Iterable[str], language: re.Pattern[str] | None = None) -> Markup:
    return tag("pre", *(tag("span", highlight(line, language) if language else line) for line in lines))


def _step(overview: Overview, step: Step, colours: dict[Line, int]) -> Iterator[Markup]:
    marks = {
        (os.path.basename(file), number): {"class_": f"l{k}", "style": hue(colours[file, number])}
        for k, (file, number) in enumerate(step.lines)
    }
    python = (
        tag(
            "span",
            tag("small", f"{number:<3} "),
            highlight(text, markup.PYTHON),
            **marks[os.path.basename(file), number],
        )
        for (file, number), text in source_lines(step.lines)
    )
    facts = (tag("span", line) for line in explain.about_step(overview, step))
    left = tag("div", tag("pre", *python, class_="wrap"), tag("pre", *facts, class_="wrap"))
    if not isinstance(step.statement, Kernel):
        yield left
    elif step is not next(other for other in overview.steps if other.name == step.name):
        yield from (left, tag("p", "Its C is shown with its first use."))
    else:
        code = next(function.c for function in overview.compiled.code.functions if function.name == step.name)
        c = (tag("span", highlight(line, markup.C), **marks.get(place, {})) for line, place in _placed(code))
        yield tag("div", left, tag("pre", *c), class_="pair")


def _placed(code: str) -> Iterator[tuple[str, Line]]:
    """Each line of C and where it comes from. The C says so only where that changes."""
    nowhere = current = ("", 0)
    for line in code.splitlines():
        if comment := _PLACE.search(line):
            current = (comment[1], int(comment[2]))
        elif not line.startswith(" "):
            current = nowhere
        yield line, current if comment or (line.endswith(";") and not _BOOKKEEPING.match(line)) else nowhere


def _schedules(overview: Overview) -> Iterator[Markup]:
    records = overview.compiled.schedules
    for number, record in enumerate(records):
        relations = _listing(polyhedra.relations(record.statements, overview))
        heading = f"Cluster {number}: {words.count(len(record.statements), 'statement')}, scheduled by {record.by}"
        yield _fold(heading, [join([relations, _listing(record.text.splitlines())])], len(records) <= OPEN_STEPS)


def _around_kernels(overview: Overview) -> str:
    code = overview.compiled.code
    return "\n".join([code.prelude, "/* The kernels go here. */\n", code.driver, code.entry.c])
