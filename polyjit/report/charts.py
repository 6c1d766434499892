"""Inline SVG of a step's graph, and of the temporaries' lifetimes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from polyjit.ir.graph import Graph, Node, walk
from polyjit.report.markup import Markup, hue, join, svg, tag
from polyjit.report.overview import Overview
from polyjit.report.steps import Step
from polyjit.report.temporaries import Temporary, in_memory
from polyjit.text.words import Line

MAX_NODES = 120
CHARACTER = 7.3  # the width of one, in pixels
ROW, BOX, GAP = 32, 22, 26


def _box(x: float, y: float, width: float, label: str, tip: str, style: str | None) -> Markup:
    shown = label if len(label) * CHARACTER < width else label[: max(int(width / CHARACTER) - 2, 0)] + "…"
    return tag(
        "g",
        tag("title", tip),
        tag("rect", x=x, y=y, width=width, height=BOX, rx=5),
        tag("text", shown, x=x + width / 2, y=y + 15, text_anchor="middle"),
        class_="box" if style else "box outside",
        style=style,
    )


def _aliases(program: Graph) -> dict[Node, Node]:
    """The nodes that only hand a version into a region or out of it, and where each has it from."""
    found: dict[Node, Node] = {}
    for node in walk(program.nodes):
        for region in node.regions:
            found.update(zip(region.params, node.consumed, strict=True))
        if node.op == "result":
            (owner,), position = node.args, int(node.value)
            found[node] = owner.regions[0].yields[position] if owner.regions else owner.args[position]
    return found


def _operands(node: Node, aliases: dict[Node, Node]) -> Iterator[Node]:
    """Looking through views, which compute nothing."""
    for arg in node.args:
        while arg in aliases:
            arg = aliases[arg]
        if arg.op == "view":
            yield from _operands(arg, aliases)
        elif arg.op != "const":
            yield arg


def _label(node: Node, inside: bool, overview: Overview) -> str:
    operation = node.function if node.op == "map" else f"{node.op} {node.function}".strip()
    operation = node.routine.name if node.routine else operation
    name = node.origin.name
    if not name and (buffer := overview.stored.get(node.origin)) and not buffer.is_variable:
        name = overview.name(buffer)
    return (f"{name} = {operation}" if name and inside else name or operation)[:28]


def graph_chart(overview: Overview, step: Step, colours: Mapping[Line, int]) -> Markup:
    """Left to right, in the colours of the source lines. What comes from outside the step is dashed."""
    own = [node for node in step.nodes if node.op not in ("const", "view") and not node.regions]
    if len(own) > MAX_NODES:
        return tag("p", f"{len(own)} operations, too many to draw. The whole graph is below, as text.")
    aliases = _aliases(overview.variant.graph)
    column: dict[Node, int] = {}
    for node in own:
        column[node] = 1 + max((column.get(arg, 0) for arg in _operands(node, aliases)), default=0)
    edges = list(dict.fromkeys((arg, node) for node in own for arg in _operands(node, aliases)))
    column = {arg: 0 for arg, _ in edges if arg not in column} | column
    labels = {node: _label(node, at > 0, overview) for node, at in column.items()}
    widths = [
        CHARACTER * max((len(labels[node]) for node in column if column[node] == at), default=0) + 16
        for at in range(max(column.values(), default=0) + 1)
    ]
    filled: Counter[int] = Counter()
    corner: dict[Node, tuple[float, float]] = {}
    for node, at in column.items():
        corner[node] = (1 + sum(widths[:at]) + GAP * at, 2 + ROW * filled[at])
        filled[at] += 1

    parts = []
    for source, sink in edges:
        (x0, y0), (x1, y1) = corner[source], corner[sink]
        x0, y0, y1 = x0 + widths[column[source]], y0 + BOX / 2, y1 + BOX / 2
        dip = ROW * 0.8 * (column[sink] - column[source] > 1)  # under the boxes in between
        parts.append(tag("path", d=f"M{x0:.0f} {y0}C{x0 + 20:.0f} {y0 + dip} {x1 - 20:.0f} {y1 + dip} {x1:.0f} {y1}"))
    for node, at in column.items():
        tip = f"{node.dtype} ({', '.join(map(overview.size, node.shape))}), line {node.origin.line}"
        style = hue(colours[node.origin.place]) if at else None
        parts.append(_box(*corner[node], widths[at], labels[node], tip, style))
    height = ROW * max(filled.values(), default=0) + 6
    return svg(sum(widths) + GAP * len(widths), height, f"The graph of {step.name}", parts)


def lifetime_chart(overview: Overview) -> Markup:
    """A row for each slot and a column for each step."""
    rows: list[tuple[str, list[Temporary]]] = []
    for temporary in sorted(in_memory(overview), key=lambda t: (len(t.home), t.home, t.first)):
        # The stack, or the slot of one kernel, may hold several at once.
        free = (own for home, own in rows if home == temporary.home and own[-1].last < temporary.first)
        if (row := next(free, None)) is None:
            rows.append((temporary.home, row := []))
        row.append(temporary)
    if not rows:
        return join([])
    steps = overview.steps
    left, width = CHARACTER * max(len(home) for home, _ in rows) + 12, min(max(760 / len(steps), 56), 170)
    parts = []
    for k, step in enumerate(steps):
        name = step.name.removeprefix(f"{overview.procedure.name}_")[: int(width / CHARACTER)]
        parts.append(tag("text", name, x=left + width * (k + 0.5), y=14, text_anchor="middle"))
        parts.append(tag("path", d=f"M{left + width * k:.0f} 20v{ROW * len(rows)}", class_="faint"))
    for k, (home, occupants) in enumerate(rows):
        y = 25 + ROW * k
        parts.append(tag("text", home, x=0, y=y + 15))
        for t in occupants:
            x, span = left + width * t.first + 3, width * (t.last - t.first + 1) - 6
            label = f"{t.name}, {t.amount}"
            label = label if len(label) * CHARACTER < span else t.name
            parts.append(_box(x, y, span, label, f"{t.name}: {t.kind}, {t.amount}", hue(k)))
    return svg(left + width * len(steps) + 2, 24 + ROW * len(rows), "The lifetimes of the temporaries", parts)
