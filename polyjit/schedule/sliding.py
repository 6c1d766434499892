"""The sliding window: loops that feed each other run row by row, and the arrays between them fold into rings.

    for i: t[i] = f(i)                     for i in range(-1, n):
    for i: y[i] = t[i] + t[i + 1]    =>        t[(i + 1) % 2] = f(i + 1)
                                               if i >= 0: y[i] = t[i % 2] + t[(i + 1) % 2]

This is fusion with a shift. Each producer runs ahead of the last loop by as far as its readers reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from functools import partial

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, size
from polyjit.ir.tree import Block, Declare, For, If, Statement
from polyjit.polyhedral.legality import Illegal


@record
class Stage:
    loop: For
    lead: int = 0  # the row that it computes while the last stage is at row 0
    lag: int = 0  # the first row that is needed for a band that starts at 0


@record
class Pipeline:
    """Parallel loops in series, and how many rows each temporary between them keeps."""

    stages: tuple[Stage, ...]
    rings: dict[Buffer, int] = field(default_factory=dict)

    @property
    def loops(self) -> tuple[For, ...]:
        return tuple(stage.loop for stage in self.stages)

    @property
    def reach(self) -> int:
        """How many rows it takes to start up."""
        return max(stage.lead - stage.lag for stage in self.stages)

    def fed_by(self, loop: For, unshared: frozenset[Buffer]) -> Pipeline:
        """With one more stage in front, which may write only temporaries that nothing outside the pipeline uses.

        It must write them a row for each iteration, and the others read those at constant offsets from their own.
        """
        made, written = tree.lasting_writes([loop]), tree.written_buffers(self.loops)
        if loop.kind != "parallel" or not made <= unshared or not written.isdisjoint(tree.used_buffers([loop])):
            raise Illegal(f"what `{loop.var.name}` computes is needed whole")
        uses = [(buffer, stage, at) for buffer in made for stage in self.stages for at in _offsets(stage.loop, buffer)]
        if not uses or any(set(_offsets(loop, buffer)) != {0} for buffer in made):
            raise Illegal(f"`{loop.var.name}` does not pass rows to the loops after it")
        lead = max(stage.lead + offset for _, stage, offset in uses)
        lag = min(stage.lag + offset for _, stage, offset in uses)
        rings = {}
        for buffer in (access.buffer for access in tree.accesses([loop]) if access.buffer in made):
            oldest = min((stage.lead + offset for read, stage, offset in uses if read is buffer), default=lead)
            rings[buffer] = lead - oldest + 1
        return Pipeline((Stage(loop, lead, lag), *self.stages), rings | self.rings)

    def fused(self, bands: Size | None, reason: str) -> Block:
        """In that many `bands` of rows on threads, each of which computes the rows at its edges again."""
        if bands is None:
            return tuple(self._band(ONE, reason, ZERO))
        return (tree.loop("band", bands, partial(self._band, bands, reason), "threads"),)

    def _band(self, count: Size, reason: str, number: Size) -> Iterator[Statement]:
        last = self.loops[-1]
        small = {buffer: buffer.reshaped((size(rows), *buffer.shape[1:])) for buffer, rows in self.rings.items()}

        def in_ring(access: Expr) -> Expr | None:
            if (ring := small.get(access.buffer)) is None:
                return None
            return expr.load(ring, (access.index[0] % ring.shape[0], *access.index[1:]), access.args)

        edges = (expr.runtime("boundary", last.trips, edge, count, 1) for edge in (number, number + 1))
        begin, end = (tree.let(name, edge) for name, edge in zip(("begin", "end"), edges, strict=True))
        first, row = last.start + begin.symbol, Symbol(last.var.name)
        body: list[Statement] = []
        for stage in self.stages:
            at, loop = size(row) + stage.lead, stage.loop
            is_needed = expr.less(sizes.maximum(first + stage.lag, loop.start) - 1, at)
            position = tree.let("row", at, loop.start, loop.stop - 1)
            work = tree.replace_accesses(tree.substitute(loop.body, {loop.var: size(position.symbol)}), in_ring)
            body.append(If(expr.call("bitwise_and", is_needed, expr.less(at, loop.stop)), (position, *work)))
        note = f"{len(self.stages)} stencils, a row at a time through ring buffers"
        rows = For(row, first - self.reach, last.start + end.symbol, tuple(body), is_blocked=True, note=note)
        yield from (begin, end)
        yield from map(Declare, small.values())
        yield trace.record(rows, "slide", self.loops, reason, f"through rings of {', '.join(b.name for b in small)}")


def _offsets(loop: For, buffer: Buffer) -> Iterator[int]:
    """How far each of the loop's accesses is from the row of its own index."""
    for access in tree.accesses([loop]):
        if access.buffer is buffer:
            if len(buffer.shape) < 2 or (offset := (access.index[0] - loop.var).constant) is None:
                raise Illegal(f"`{loop.var.name}` does not go through `{buffer.name}` row by row")
            yield offset
