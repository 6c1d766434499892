"""The loop tree after each pass, and a view that steps through them with each change marked."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, field

from polyjit import building, pipeline
from polyjit.building import Variant
from polyjit.ir.tree import Procedure
from polyjit.ir.tree.text import tree_text
from polyjit.report import markup
from polyjit.report.markup import Markup, tag
from polyjit.text import words
from polyjit.text.words import Text

CONTEXT = 12  # unchanged lines that the view shows on each side of a change
MAX_SHOWN = 300  # lines for one pass
_MARKS = {"+": "46,160,67", "-": "229,83,75"}


@dataclass(frozen=True)
class Pass:
    """One step of the pipeline."""

    name: str
    tree: str  # the loops after it
    _before: str = field(default="", repr=False)

    @property
    def changed(self) -> bool:
        return self.tree != self._before

    @property
    def diff(self) -> str:
        """The lines that it removed and added, with some around them."""
        return Text("\n".join(f"{mark} {line}" for mark, line in self._marked()))

    def _marked(self) -> Iterator[tuple[str, str]]:
        """A line that has only moved deeper or out again counts as unchanged."""
        old, new = self._before.splitlines(), self.tree.splitlines()
        matcher = difflib.SequenceMatcher(None, list(map(str.strip, old)), list(map(str.strip, new)))
        shown = 0
        for group in matcher.get_grouped_opcodes(CONTEXT):
            yield from [(" ", "...")] * (group[0][3] > shown)
            for kind, a, b, c, shown in group:
                yield from (("-", line) for line in old[a:b] if kind != "equal")
                yield from ((" " if kind == "equal" or not old else "+", line) for line in new[c:shown])
        yield from [(" ", "...")] * (0 < shown < len(new))

    def _summary(self) -> str:
        marks = [mark for mark, _ in self._marked()]
        return f"+{marks.count('+')} -{marks.count('-')}" if self._before else words.count(len(marks), "line")

    def __repr__(self) -> str:
        return f"# after {self.name}\n{self.tree}"


class Passes(tuple[Pass, ...]):
    """The steps of a program's pipeline, in order."""

    @staticmethod
    def of(variant: Variant) -> Passes:
        """Runs the passes again, since a variant keeps only their last result."""
        steps: list[Pass] = []
        latest: Procedure | None = None

        def watch(name: str, procedure: Procedure) -> None:
            nonlocal latest
            before = steps[-1].tree if steps else ""
            steps.append(
                Pass(name, before if latest and latest.body == procedure.body else Text(tree_text(procedure)), before)
            )
            latest = procedure

        with building.passes:
            target = variant.machine
            pipeline.compile_graph(variant.graph, variant.interface, variant.opt, target, variant.directives, watch)
        return Passes(steps)

    def __repr__(self) -> str:
        rows = [[str(k), each.name, each._summary() if each.changed else ""] for k, each in enumerate(self)]
        return "\n".join(words.table(rows, right=[0]))

    def _repr_html_(self) -> str:
        return markup.document(view(self))


def view(passes: Passes) -> Markup:
    """A radio button for each pass, which shows the pane that follows it. The arrow keys then step through them."""
    parts = []
    for number, each in enumerate(passes):
        if not each.changed:
            parts.append(tag("small", each.name))
            continue
        button = markup.void("input", type="radio", name="pass", checked=None if number else "")
        parts.append(tag("label", button, f" {each.name} ", tag("small", each._summary())))
        parts.append(tag("div", markup.listing(_lines(each)), class_="pane"))
    return tag("form", *parts, class_="passes", style=f"--rows:{len(passes)}")


def _lines(each: Pass) -> Iterator[Markup]:
    marked = list(each._marked())
    for mark, line in marked[:MAX_SHOWN]:
        colour = _MARKS.get(mark)
        style = colour and f"--c:rgb({colour});background-color:rgba({colour},0.15)"
        yield markup.line(tag("small", f"{mark} "), markup.highlight(line, markup.PYTHON), style=style)
    if len(marked) > MAX_SHOWN:
        yield markup.line(tag("i", f"and {len(marked) - MAX_SHOWN} more lines, which `.diff` has"))
