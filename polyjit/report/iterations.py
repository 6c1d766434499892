"""Pictures of a two-dimensional iteration space.

A picture comes from running the loops at small sizes and noting which point last wrote each element that is read.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from polyjit import building
from polyjit.ir import expr, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Block, Break, For, If, Kernel, Let
from polyjit.report.loops import fates
from polyjit.report.markup import Markup, hue, if_styled, svg, tag
from polyjit.report.overview import Overview

ROWS, COLUMNS = 6, 8  # the most iterations that are drawn of an outer and of an inner loop
STEPS = 4  # of a loop that is tiled in time
TILE_ROWS, TILE_STEPS, TILE_COLUMNS = 3, 2, 4
MAX_LOOPS = 14
PITCH, TOP = 28, 44  # in pixels
_LEGEND = (
    "Drawn at small sizes. The outer loop runs downwards, and a line parts nests that run one after the other. "
    "The arrows show what one point of each inner loop depends on."
)


@dataclass(eq=False)
class _Point:
    x: int
    y: int
    sources: dict[_Point, None] = field(default_factory=dict)


@dataclass(eq=False)
class _Group:
    """The points of one innermost loop."""

    label: str
    points: list[_Point] = field(default_factory=list)


class _Picture:
    def __init__(self, values: Mapping[Symbol, int]) -> None:
        self._values = {symbol: min(value, COLUMNS) for symbol, value in values.items()}
        self._writers: dict[tuple[Buffer, tuple[int, ...]], _Point] = {}
        self._groups: list[_Group] = []
        self._tiles: list[tuple[int, int, int, int]] = []  # x, y, width and height
        self._starts: list[int] = []  # of each nest
        self._left = self._height = 0

    def _iterations(self, loop: For, most: int) -> Iterator[int]:
        ends = (value.evaluate(self._values) for value in (loop.start, loop.stop, loop.step))
        for self._values[loop.var] in itertools.islice(range(*ends), most):
            yield self._values[loop.var]

    def _visit(self, statement: tree.Statement, group: _Group, point: _Point) -> None:
        def element(access: Expr) -> tuple[Buffer, tuple[int, ...]]:
            return access.buffer, () if access.args else tuple(e.evaluate(self._values) for e in access.index)

        if group.label:
            group.points.append(point)
        for assign in tree.assignments([statement]):
            for access in (*expr.loads(assign.value), *[assign.target] * bool(assign.combine)):
                if (source := self._writers.get(element(access))) and source is not point:
                    point.sources[source] = None
            if assign.origin:
                self._writers[element(assign.target)] = point
            else:  # the start of a reduction
                self._writers.pop(element(assign.target), None)

    def add(self, outer: For, fronts: Mapping[tree.Statement, Size], *, tiled: bool) -> None:
        if fronts:
            self._sweeps(outer, fronts, tiled)
        else:
            self._nest(outer, tiled)

    def _nest(self, outer: For, tiled: bool) -> None:
        """A row for each iteration, in which the inner loops lie side by side."""
        groups = {part: _Group(_label(part)) for part in outer.body if tree.assignments([part])}
        for y, _ in enumerate(self._iterations(outer, ROWS)):
            for part, group in groups.items():
                for x in self._inner(part):
                    self._visit(part, group, _Point(x, y))
        self._starts.append(start := self._left)
        for group in groups.values():
            self._place([group])
        if tiled:
            self._tiles += [(start, y, self._left - start - 1, TILE_ROWS) for y in range(0, self._height, TILE_ROWS)]

    def _sweeps(self, outer: For, fronts: Mapping[tree.Statement, Size], tiled: bool) -> None:
        """A row for each inner loop of each step, with its points at these positions."""
        groups = {part: _Group(_label(part)) for part in fronts}
        for step, _ in enumerate(self._iterations(outer, STEPS)):
            for y, (part, group) in enumerate(groups.items(), step * len(groups)):
                for _ in self._inner(part):
                    self._visit(part, group, _Point(fronts[part].evaluate(self._values), y))
        self._starts.append(start := self._left)
        self._place(list(groups.values()))
        if tiled:
            rows = TILE_STEPS * len(groups)
            cells = {((p.x - start) // TILE_COLUMNS, p.y // rows) for group in groups.values() for p in group.points}
            self._tiles += [(start + i * TILE_COLUMNS, j * rows, TILE_COLUMNS, rows) for i, j in sorted(cells)]

    def _inner(self, part: tree.Statement) -> Iterable[int]:
        return self._iterations(part, COLUMNS) if isinstance(part, For) else [0]

    def _place(self, groups: list[_Group]) -> None:
        """Moves them, together, to the right of all that is drawn."""
        if points := [point for group in groups for point in group.points]:
            shift = self._left - min(point.x for point in points)
            for point in points:
                point.x += shift
            self._left = max(point.x for point in points) + 2
            self._height = max(self._height, *(point.y + 1 for point in points))
            self._groups += [group for group in groups if group.points]

    def draw(self, label: str, colours: dict[str, int]) -> Markup:
        def at(x: float, y: float) -> tuple[float, float]:
            return PITCH * (x + 1), TOP + PITCH * y

        parts = [tag("path", d=f"M{PITCH * x:.0f} 0v{TOP + PITCH * self._height}") for x in self._starts[1:]]
        for x, y, width, height in self._tiles:
            left, top = at(x - 0.5, y - 0.5)
            size = {"width": PITCH * width - 2, "height": PITCH * height - 2}
            parts.append(tag("rect", x=left + 1, y=top + 1, rx=4, class_="tile", style="--c:#888", **size))
        for number, group in enumerate(self._groups):
            style = hue(colours.setdefault(group.label, len(colours)))
            dots = (tag("circle", cx=at(p.x, p.y)[0], cy=at(p.x, p.y)[1], r=3.5) for p in group.points)
            left = at(min(point.x for point in group.points), 0)[0] - 4
            name = tag("text", group.label[:22], x=left, y=11 + 13 * (number % 2), class_="label")
            parts.append(tag("g", name, *dots, style=style))
            row = [point for point in group.points if point.y == group.points[len(group.points) // 2].y]
            sink = row[len(row) // 2]
            parts += (_arrow(at(source.x, source.y), at(sink.x, sink.y)) for source in sink.sources)
        return svg(PITCH * (self._left + 3), TOP + PITCH * self._height, label, parts)


def _label(statement: tree.Statement) -> str:
    names = (a.origin.name or a.target.buffer.name for a in tree.assignments([statement]) if a.origin)
    return ", ".join(dict.fromkeys(names))


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> Markup:
    a, b = complex(*start), complex(*end)
    bend = (a + b) / 2 - 1j * min(abs(b - a) / 3, PITCH) * (a.imag == b.imag)
    heading = (b - bend) / (abs(b - bend) or 1)
    tip = b - 5 * heading
    points = (a, bend, tip, tip - heading * (5 + 3j), tip, tip - heading * (5 - 3j))
    return tag(
        "path", d="M{} Q{} {} M{} L{} {}".format(*(f"{p.real:.1f},{p.imag:.1f}" for p in points)), class_="arrow"
    )


def pictures(overview: Overview) -> Iterator[Markup]:
    """Nothing, unless the program is a few plain loops, two deep."""
    kernels = [step.statement for step in overview.steps if isinstance(step.statement, Kernel)]
    kernels = [kernel for kernel in kernels if kernel.computes]
    scheduled = tuple(statement for kernel in kernels for statement in kernel.plain)
    if any(step.parents for step in overview.steps) or not _is_drawable(scheduled):
        return
    from polyjit.lowering.lower import lower
    from polyjit.polyhedral.legality import classify_loops

    variant = overview.variant
    before, after = _Picture(overview.values), _Picture(overview.values)
    with building.passes:
        lowered = lower(variant.graph, opt=variant.opt, use_isl=False)
        written = classify_loops(lowered.procedure.body)
        if not _is_drawable(written):
            return
        for loop in _outermost(written):
            before.add(loop, _unskewed(loop), tiled=False)
        for kernel in kernels:
            threaded = any(loop.mode == "threads" for loop in tree.loops(kernel.body))
            for loop in _outermost(kernel.plain):
                fronts, is_shared = _skewed(loop, kernel), threaded and loop.kind != "sequential"
                after.add(loop, fronts or _unskewed(loop), tiled=bool(fronts) or is_shared)
    colours: dict[str, int] = {}
    yield if_styled(tag("p", _LEGEND))
    for label, picture in (("In source order", before), ("As scheduled; a box is a tile or a thread's share", after)):
        yield from (if_styled(tag("p", tag("strong", label))), picture.draw(label, colours))


def _is_drawable(block: Block) -> bool:
    return tree.depth(block) == 2 and len(tree.loops(block)) <= MAX_LOOPS and not tree.holds(block, If, Let, Break)


def _outermost(block: Block) -> list[For]:
    return [statement for statement in block if isinstance(statement, For)]


def _unskewed(loop: For) -> dict[tree.Statement, Size]:
    """The index of each inner loop, if the loop is a sequence of sweeps."""
    parts = [part for part in loop.body if tree.assignments([part])]
    indices: dict[tree.Statement, Size] = {part: part.var.size for part in parts if isinstance(part, For)}
    return indices if loop.kind == "sequential" and len(indices) == len(parts) else {}


def _skewed(loop: For, kernel: Kernel) -> dict[tree.Statement, Size]:
    """Where skewing put each statement of the body, if the loop was tiled in time."""
    from polyjit.polyhedral import skew

    if loop.kind != "sequential" or "tiled" not in fates(kernel)[loop].changes:
        return {}
    found = skew.find(loop.var, tuple(part for part in loop.body if tree.assignments([part])))
    return {part.statement: part.position for part in found.slices} if found else {}
