"""Moves a loop inside the loops that it holds, a strip at a time. What was private to an iteration gets an axis.

That suits a sum down columns, a sliding window, and rows that are too short to fill vectors by themselves. A strip
can also stay outside those loops, and go through them in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from polyjit.ir import expr, masked, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, Statement

STRIP_STEP = 16
FIXED_WIDTH = 128  # temporaries up to this wide waste little if the loop is shorter, and have constant strides


def can_sink(loop: For) -> bool:
    for statement in tree.walk(loop.body):
        if isinstance(statement, For):
            if loop.var in statement.start.symbols | statement.stop.symbols:
                return False
        elif not isinstance(statement, Assign | Declare):
            return False
    return all(loop.var not in sizes.symbols_of(buffer.shape) for buffer in tree.declared_buffers(loop.body))


def in_strips(loop: For, longest: int, note: str) -> tuple[Block, For]:
    """What must go first, and the loop over the strips."""
    length = loop.trips
    most = size(longest) if longest <= FIXED_WIDTH else sizes.minimum(length, longest)
    ways = size(THREADS) if loop.kind == "parallel" else ONE  # a sum's order must not depend on the threads
    count = tree.let("strips", expr.runtime("strips", length, longest, ways), 0, sizes.maximum(length, 0))
    step = tree.let("strip_width", expr.runtime("strip_width", length, count.symbol, STRIP_STEP), 0, longest)
    strip = tree.counter("strip", size(count.symbol))
    first = tree.let(f"{loop.var.name}0", loop.start + size(strip) * step.symbol, loop.start)
    width = tree.let("width", sizes.minimum(step.symbol, loop.stop - first.symbol), None, most)
    body = (first, width, *_Strip(loop, size(first.symbol), size(width.symbol), most).inside(loop.body))
    strips = For(strip, ZERO, size(count.symbol), body, kind=loop.kind, origin=loop.origin, note=note)
    return (count, step), standing_for(strips, [loop])


def in_stages(loop: For, stages: list[Block], step: Size, most: int) -> For:
    """`step` iterations at a time, which all finish one part of the body before any begins the next."""
    first = tree.counter(f"{loop.var.name}0", loop.stop, loop.start)
    count = tree.let("rows", sizes.minimum(loop.stop - first, step), 1, most)
    strip = _Strip(loop, size(first), size(count.symbol), size(most))
    body = (count, *(statement for stage in stages for statement in strip.stage(stage, stages)))
    return replace(loop, var=first, step=step, body=body, note="a few rows at a time, in stages")


class _Strip:
    def __init__(self, loop: For, first: Size, width: Size, most: Size) -> None:
        self._loop, self._first, self._width = loop, first, width
        self._wide = {buffer: buffer.reshaped((*buffer.shape, most)) for buffer in tree.declared_buffers(loop.body)}

    def inside(self, block: Block) -> Iterator[Statement]:
        runs = [tuple(run) for _, run in groupby(block, key=lambda statement: isinstance(statement, For))]
        for run in runs:
            if isinstance(run[0], For):
                yield from (tree.map_blocks(nested, self.inside) for nested in run)
            else:
                yield from self.stage(run, runs)

    def stage(self, run: Block, runs: list[Block]) -> Iterator[Statement]:
        # A variable that one run has to itself stays a scalar inside that run's loop.
        elsewhere = tree.used_buffers(s for other in runs if other is not run for s in other)
        escaping = [s for s in run if isinstance(s, Declare) and (s.buffer in elsewhere or s.buffer.shape)]
        yield from (Declare(self._wide[declare.buffer]) for declare in escaping)
        if tree.assignments(run):
            yield self._across(tuple(statement for statement in run if statement not in escaping))

    def _across(self, run: Block) -> For:
        var = self._loop.var

        def body(lane: Size) -> Block:
            def widen(access: Expr) -> Expr | None:
                wide = self._wide.get(access.buffer)
                return expr.load(wide, (*access.index, lane), access.args) if wide else None

            return tree.replace_accesses(tree.substitute(run, {var: self._first + lane}), widen)

        targets = (assign.target for assign in tree.assignments(run))
        accumulates = any(target.buffer not in self._wide and var not in target.symbols for target in targets)
        across = replace(tree.loop(var.name, self._width, body), kind="reduction" if accumulates else "parallel")
        return standing_for(across, [self._loop])


def with_private_rows(loop: For) -> For:
    """Each iteration works on copies of its rows. In a strip, copying is a transpose and the rest has unit stride."""
    body, private = loop.body, tree.declared_buffers(loop.body)
    if any(part.op == "choose" for part in expr.walk(*tree.all_expressions(body))):
        return loop  # what it does not choose may be out of range
    inner = {nested.var: nested for nested in body if isinstance(nested, For) and nested.start == 0}
    column = Symbol("column")
    rows: dict[tuple[Expr, Size], dict[Expr, Symbol]] = {}  # for each row and its length, who goes along it
    for access in tree.accesses(body):
        along = [var for var in inner if var in access.symbols]
        if len(along) == 1 and access.buffer not in private and _is_own_row(access, loop.var, along[0]):
            row = expr.substituter({along[0]: size(column)})(access)
            rows.setdefault((row, inner[along[0]].stop), {})[access] = along[0]
    for (row, length), accesses in rows.items():
        body = _with_copy(body, row, column, length, accesses)
    return replace(loop, body=body)


def _is_own_row(access: Expr, var: Symbol, along: Symbol) -> bool:
    stride = access.stride(var)
    return not access.args and access.stride(along) == 1 and stride is not None and stride.constant not in (-1, 0, 1)


def _with_copy(body: Block, row: Expr, column: Symbol, length: Size, accesses: dict[Expr, Symbol]) -> Block:
    array, is_written = row.buffer, row.buffer in tree.written_buffers(body)
    if not row.symbols.isdisjoint(tree.defined_symbols(body)):
        return body
    if is_written and any(access.buffer is array and access not in accesses for access in tree.accesses(body)):
        return body
    if any(masked.is_masked(assign) for assign in tree.assignments(body) if assign.target.buffer is array):
        return body  # the whole row would be copied back
    copy = Buffer(f"{array.name}_row", array.dtype, (length,))

    def copying(*, inwards: bool) -> For:
        def assign(k: Size) -> Block:
            own, given = expr.load(copy, (k,)), expr.substituter({column: k})(row)
            return (Assign(own, given) if inwards else Assign(given, own),)

        return tree.loop("j", length, assign)

    first = next(statement for statement in body if array in tree.used_buffers([statement]))
    before = () if _overwrites(first, array) else (copying(inwards=True),)
    after = (copying(inwards=False),) if is_written else ()
    inside = tree.replace_accesses(body, {access: expr.load(copy, (var,)) for access, var in accesses.items()}.get)
    return Declare(copy), *before, *inside, *after


def _overwrites(statement: Statement, array: Buffer) -> bool:
    """Whether a loop along a row assigns each element before anything reads it."""
    (body,) = tree.blocks(statement) or [()]
    first = next((inner for inner in body if array in tree.used_buffers([inner])), None)
    if not isinstance(first, Assign) or first.target.buffer is not array or first.combine:
        return False
    return all(array not in read.buffers for read in tree.reads(first))
