"""Runs a pipeline of stencils row by row. Each temporary between them shrinks to a ring of the few rows in use.

A thread takes a band of the last stage's rows. The earlier stages run ahead of it by as far as their readers reach,
and compute the rows at the band's edges again instead of waiting for a neighbour.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ONE, Size, Symbol, size
from polyjit.ir.tree import THREADS, Block, Check, Declare, For, If, Let, Statement

MAX_REACH = 16  # rows
MAX_STAGES = 12


@dataclass(eq=False)
class _Stage:
    loop: For
    lead: int = 0  # the row that it computes while the last stage is at row 0
    lag: int = 0  # the first row that is needed for a band that starts at 0


def ring_buffers(block: Block) -> Block:
    unknown = tree.defined_symbols(block)

    def visit(statements: Block, may_share: bool) -> Block:
        items, end = list(statements), len(statements)
        while end > 0:
            start, stages, rings = _pipeline(items, end)
            if rings:
                declares = (s for s in items[start:end] if isinstance(s, Declare))
                others = [declare for declare in declares if declare.buffer not in rings]
                rows = tuple(Declare(buffer) for buffer in rings)
                shares = may_share and tree.has_bounded_temporaries((*rows, *(s.loop for s in stages)), unknown)
                items[start:end] = [*others, *_in_bands(stages, rings, shares)]
            elif not _is_time_loop(items[start]):
                is_shared = isinstance(last := items[start], For) and last.kind != "sequential"
                items[start] = tree.map_blocks(last, partial(visit, may_share=may_share and not is_shared))
            end = start
        return tuple(items)

    return visit(block, True)


def _is_time_loop(statement: Statement) -> bool:
    """Its steps are better tiled together."""
    return isinstance(statement, For) and statement.kind == "sequential" and statement.stop != tree.FOREVER


def _is_stencil(statement: Statement) -> bool:
    """Not a long reduction, which has more to gain from tiles."""
    loops = tree.loops([statement])
    is_parallel = len(loops) > 1 and all(loop.kind == "parallel" or loop.trips.constant for loop in loops)
    return is_parallel and loops[0].kind == "parallel" and not tree.holds([statement], Check, Let)


def _pipeline(items: list[Statement], end: int) -> tuple[int, list[_Stage], dict[Buffer, int]]:
    """The stages that end in this item, where they start, and how many rows of each temporary they keep."""
    last, start = items[end - 1], end - 1
    if not isinstance(last, For) or not _is_stencil(last):
        return start, [], {}
    stages, rings = [_Stage(last)], dict[Buffer, int]()
    declared = {s.buffer for s in items[:end] if isinstance(s, Declare) and s.buffer.role == "temporary"}
    results, afterwards = tree.written_buffers([last]), tree.used_buffers(items[end:])
    for k in reversed(range(end - 1)):
        item = items[k]
        if isinstance(item, Declare):
            start = k if item.buffer in rings else start
            continue
        if not isinstance(item, For) or not _is_stencil(item) or len(stages) == MAX_STAGES:
            break
        made = tree.lasting_writes([item])
        elsewhere = afterwards | tree.used_buffers(items[:k]) | tree.written_buffers(stage.loop for stage in stages)
        if not made <= declared - elsewhere or not results.isdisjoint(tree.used_buffers([item])):
            break
        if (found := _feeds(item, made, stages)) is None:
            break
        stages.insert(0, found[0])
        rings, start = found[1] | rings, k
    is_whole = set(rings) <= {s.buffer for s in items[start:end] if isinstance(s, Declare)}
    return (start, stages, rings) if is_whole else (end - 1, [], {})


def _offsets(loop: For, buffer: Buffer) -> list[int | None]:
    return [(access.index[0] - loop.var).constant for access in tree.accesses([loop]) if access.buffer is buffer]


def _feeds(loop: For, made: frozenset[Buffer], readers: list[_Stage]) -> tuple[_Stage, dict[Buffer, int]] | None:
    if not made or any(len(buffer.shape) < 2 or set(_offsets(loop, buffer)) != {0} for buffer in made):
        return None
    uses = [(buffer, stage, offset) for buffer in made for stage in readers for offset in _offsets(stage.loop, buffer)]
    known = [(buffer, stage, offset) for buffer, stage, offset in uses if offset is not None]
    if not uses or len(known) < len(uses):
        return None
    lead = max(stage.lead + offset for _, stage, offset in known)
    lag = min(stage.lag + offset for _, stage, offset in known)
    rings = {}
    for buffer in (access.buffer for access in tree.accesses([loop]) if access.buffer in made):
        oldest = min((stage.lead + offset for read, stage, offset in known if read is buffer), default=lead)
        rings[buffer] = lead - oldest + 1
    return (_Stage(loop, lead, lag), rings) if lead - lag <= MAX_REACH else None


def _in_bands(stages: list[_Stage], rings: dict[Buffer, int], shares: bool) -> Block:
    last = stages[-1].loop
    small = {buffer: buffer.reshaped((size(rows), *buffer.shape[1:])) for buffer, rows in rings.items()}

    def in_ring(access: Expr) -> Expr | None:
        if access.buffer not in small:
            return None
        return expr.load(small[access.buffer], (access.index[0] % rings[access.buffer], *access.index[1:]), access.args)

    def band(count: Size, number: Size) -> Iterator[Statement]:
        edges = (expr.runtime("boundary", last.trips, edge, count, 1) for edge in (number, number + 1))
        begin, end = (tree.let(name, edge) for name, edge in zip(("begin", "end"), edges, strict=True))
        first, row = last.start + begin.symbol, Symbol(last.var.name)
        body: list[Statement] = []
        for stage in stages:
            at, loop = size(row) + stage.lead, stage.loop
            is_needed = expr.less(sizes.maximum(first + stage.lag, loop.start) - 1, at)
            position = tree.let("row", at, loop.start, loop.stop - 1)
            work = tree.replace_accesses(tree.substitute(loop.body, {loop.var: size(position.symbol)}), in_ring)
            body.append(If(expr.call("bitwise_and", is_needed, expr.less(at, loop.stop)), (position, *work)))
        warm_up = max(stage.lead - stage.lag for stage in stages)
        note = f"{len(stages)} stencils, a row at a time through ring buffers"
        yield from (begin, end)
        yield from map(Declare, small.values())
        yield For(row, first - warm_up, last.start + end.symbol, tuple(body), note=note)

    if not shares:
        return tuple(band(ONE, sizes.ZERO))
    work = cost.work(tuple(stage.loop for stage in stages))
    bands = tree.let("bands", cost.workers(sizes.minimum(work, last.trips * cost.PART_WORK)), 1, THREADS)
    return bands, tree.loop("band", bands.symbol, partial(band, size(bands.symbol)), "threads")
