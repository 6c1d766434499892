"""The result of `regions`: which lines of a function run as compiled code, which in Python, and for how long."""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from dataclasses import dataclass

from polyjit.building import Variant
from polyjit.regions import Part
from polyjit.report import markup
from polyjit.report.markup import Markup, tag
from polyjit.report.program import Program
from polyjit.text import words

MAX_QUOTED = 12  # lines of one part, in a notebook
_COMPILED, _PYTHON = "#2a9d5c", "#e07000"


@dataclass(frozen=True, repr=False)
class Region:
    lines: tuple[tuple[str, int], ...]  # files and line numbers
    program: Program | None  # None if it runs in Python
    reason: str | None  # why it does
    calls: int
    seconds: float  # of all the calls, without the parts that they led to, and without compiling

    @property
    def _how(self) -> str:
        return (
            f"compiled, {words.count(len(self.program.kernels), 'kernel')}"
            if self.program
            else f"Python: {self.reason}"
        )

    def __repr__(self) -> str:
        facts = words.places(self.lines), words.count(self.calls, "call"), words.duration(self.seconds), self._how
        return f"<{', '.join(facts)}>"


class Regions(tuple[Region, ...]):
    @classmethod
    def of(cls, parts: Iterable[Part]) -> Regions:
        return cls(map(_region, parts))

    def _shares(self) -> list[float]:
        total = sum(region.seconds for region in self)
        return [region.seconds / total if total else 0.0 for region in self]

    def __repr__(self) -> str:
        rows = [
            [words.places(r.lines), str(r.calls), words.duration(r.seconds), f"{share:.0%}", r._how]
            for r, share in zip(self, self._shares(), strict=True)
        ]
        table = words.table([["lines", "calls", "time", "share", "runs as"], *rows], right={1, 2, 3})
        return "\n".join(table) if rows else "It has not been called yet."

    def _repr_html_(self) -> str:
        head = tag("tr", *(_cell("th", title) for title in ("lines", "calls", "time", "runs as")))
        rows = (_row(region, share) for region, share in zip(self, self._shares(), strict=True))
        return markup.document(
            tag("table", head, *rows, style="border-collapse:collapse") if self else tag("p", repr(self))
        )


def _region(part: Part) -> Region:
    program = Program(part.variant, part.sizes) if isinstance(part.variant, Variant) else None
    return Region(tuple((part.file, line) for line in part.lines), program, part.reason, part.calls, part.seconds)


def _cell(name: str, *parts: str) -> Markup:
    return tag(name, *parts, style="text-align:left;vertical-align:top;padding:.2em .6em;background:none")


def _row(region: Region, share: float) -> Markup:
    colour = _COMPILED if region.program else _PYTHON
    texts = [linecache.getline(*line).rstrip() for line in region.lines[:MAX_QUOTED]]
    texts += ["..."] * (len(region.lines) > MAX_QUOTED)
    source = markup.listing(markup.line(markup.highlight(text, markup.PYTHON), style=f"--c:{colour}") for text in texts)
    bar = tag("div", style=f"height:.5em;width:{max(share * 8, 0.1):.2f}em;background:{colour}")
    facts = (words.places(region.lines), str(region.calls), words.duration(region.seconds))
    place, calls, time = (tag("span", fact, style="white-space:nowrap") for fact in facts)
    how = tag("small", region._how)
    return tag("tr", _cell("td", place), _cell("td", calls), _cell("td", time, bar), _cell("td", how, source))
