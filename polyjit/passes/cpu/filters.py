"""Moves the loop over a filter's taps inside the loops over its rows.

    for i, j: y[i, j] = 0                            for i:
    for k:                                   =>          for j: y[i, j] = 0
        for i, j: y[i, j] += w[k] * x[i + k, j]          for k:
                                                             for j: y[i, j] += w[k] * x[i + k, j]

Each element takes its terms in the order that it did. This runs before fusion, which can then join the rows to the loop
that starts them, as above, and `jam` later takes several taps for each visit to a row.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.tree import Block, For
from polyjit.passes.cpu.jam import only_accumulates
from polyjit.passes.visiting import outside_in
from polyjit.polyhedral.statement import is_contraction


def sink_taps(block: Block) -> Block:
    def rule(outer: For) -> Block | None:
        nest = _nest(outer) if outer.kind == "sequential" else []
        taps, points = ([loop for loop in nest if loop.kind == kind] for kind in ("sequential", "parallel"))
        if len(points) < 2 or nest != taps + points or not _is_filter(taps, points):
            return None
        taps = [replace(loop, is_blocked=True) for loop in taps]  # a row is their block
        order = [*points[:-1], *taps, points[-1]]
        return (schedule.reorder(taps + points, order, "a row of the result then stays in the cache for all the taps"),)

    return outside_in(block, rule)


def _nest(outer: For) -> list[For]:
    """The loops that are all there is inside each other, once variables are replaced by their values."""
    match tree.without_variables(outer.body):
        case (For() as inner,):
            rest = _nest(inner)
            return [replace(outer, body=(rest[0],)), *rest]
    return [outer]


def _is_filter(taps: list[For], points: list[For]) -> bool:
    """Whether each tap adds a shifted array to the result. A product of matrices has more to gain from tiles."""
    body, shifts, places = points[-1].body, frozenset(n.var for n in taps), frozenset(n.var for n in points)
    if not all(only_accumulates(loop, body) for loop in taps):
        return False
    if any(shifts & sizes.symbols_of([loop.start, loop.stop]) for loop in points):
        return False
    reads = expr.loads(*tree.all_expressions(body))
    slides = any(entry.symbols & shifts and entry.symbols & places for read in reads for entry in read.index)
    return slides and not is_contraction(reads, places, shifts)
