"""Makes the loop with unit strides the innermost. ISL orders loops without seeing strides.

Within a perfect nest of parallel loops, or of reductions, that is an interchange. A parallel loop around other loops,
as in a sum down columns, is cut into strips and moved inside them, and what was private to an iteration gets an axis.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, Let, Statement

STRIP = 1024  # elements: long enough to stream, and short enough for a few rows of accumulators to stay in L1
STRIP_STEP = 16
BLOCK = (128, 256)  # of a transpose, along its outer and its inner loop


def unit_stride_innermost(block: Block) -> Block:
    return tuple(result for statement in block for result in _reorder(statement))


def _reorder(statement: Statement) -> Block:
    if not isinstance(statement, For) or statement.kind == "sequential":
        return (tree.map_blocks(statement, unit_stride_innermost),)
    nest = tree.perfect_nest(statement)
    body = nest[-1].body
    if any(loop.mode != "plain" for loop in tree.loops(body)):
        return (statement,)  # a register tile has chosen its own order
    nest.sort(key=lambda loop: _axis(loop, body))
    best = min(reversed(nest), key=lambda loop: cost.stride_cost(loop.var, _innermost(body) or body))
    others = [loop for loop in nest if loop is not best]
    if tree.is_straight(body):
        across = _transposed(others, best, body) if statement.kind == "parallel" else None
        if across is None:
            return tree.nested([*others, best], body)
        return tree.nested((loop for loop in others if loop is not across), (_in_blocks(across, best, body),))
    if statement.kind == "parallel" and tree.loops(body) and _can_sink(best, body) and _should_sink(best, body):
        before, strips = _sink(replace(best, body=body))
        return *before, *tree.nested(others, (strips,))
    return tree.nested(nest, unit_stride_innermost(body))


def _transposed(outer: list[For], inner: For, body: Block) -> For | None:
    """An outer loop with unit stride in an access that the innermost one jumps through."""
    for access in tree.accesses(body):
        stride = access.stride(inner.var)
        if stride is not None and stride.constant is None and inner.trips.constant is None:
            for loop in outer:
                if access.stride(loop.var) in (1, -1) and loop.trips.constant is None:
                    return loop
    return None


def _in_blocks(outer: For, inner: For, body: Block) -> For:
    """Blocks that use up every cache line on both sides of a transpose."""
    counts, lets, points, positions = [], [], [], {}
    for loop, side in zip((outer, inner), BLOCK, strict=True):
        name, blocks = loop.var.name, sizes.ceil_div(loop.trips, side)
        counts.append(For(tree.counter(f"{name}_block", blocks), ZERO, blocks, (), kind="parallel"))
        first = tree.let(f"{name}0", loop.start + size(counts[-1].var) * side, loop.start, loop.stop)
        count = tree.let(f"{name}_count", sizes.minimum(loop.stop - first.symbol, side), 0, side)
        lets += [first, count]
        points.append(For(tree.counter(name, size(count.symbol)), ZERO, size(count.symbol), (), kind="parallel"))
        positions[loop.var] = size(first.symbol) + points[-1].var
    (blocked,) = tree.nested(counts[1:], (*lets, *tree.nested(points, tree.substitute(body, positions))))
    whole = replace(counts[0], body=(blocked,), origin=outer.origin, note="a transpose, in blocks")
    return standing_for(whole, [outer, inner], "tiled")


def _axis(loop: For, body: Block) -> int:
    """Which axis of the largest array the loop runs along."""
    largest = max(tree.accesses(body), key=lambda access: len(access.index), default=None)
    return max((k for k, entry in enumerate(largest.index if largest else ()) if loop.var in entry.symbols), default=0)


def _innermost(block: Block) -> list[For]:
    return [loop for loop in tree.loops(block) if not tree.loops(loop.body)]


def _can_sink(loop: For, body: Block) -> bool:
    for statement in tree.walk(body):
        if isinstance(statement, For):
            if loop.var in statement.start.symbols | statement.stop.symbols:
                return False
        elif not isinstance(statement, Assign | Declare):
            return False
    return all(loop.var not in sizes.symbols_of(buffer.shape) for buffer in tree.declared_buffers(body))


def _should_sink(loop: For, body: Block) -> bool:
    private = set(tree.declared_buffers(body))
    # Private temporaries will be laid out to suit either choice.
    body = tree.replace_accesses(body, lambda a: expr.load(Buffer("", a.dtype, ())) if a.buffer in private else None)
    now = sunk = 0
    for inner in _innermost(body):
        serial = inner.kind == "sequential" or (inner.trips.constant or STRIP) < 8
        own = cost.stride_cost(inner.var, inner.body) + (2 * cost.operations(inner.body) if serial else 0)
        # A parallel loop in between can be sunk by itself, with far less to widen.
        nearer = (n for n in tree.loops(body) if n.kind == "parallel" and inner in tree.loops(n.body))
        now += min([own, *(cost.stride_cost(n.var, inner.body) for n in nearer if not n.trips.constant)])
        sunk += cost.stride_cost(loop.var, inner.body)
    return sunk < now


def _sink(loop: For) -> tuple[Block, For]:
    length = loop.trips
    longest = sizes.minimum(length, STRIP)
    count, width = Symbol("strips", 0, sizes.maximum(length, 0)), Symbol("strip_width", 0, STRIP)
    before = (
        Let(count, expr.runtime("strips", length, STRIP, THREADS)),
        Let(width, expr.runtime("strip_width", length, count, STRIP_STEP)),
    )
    strip = tree.counter("strip", size(count))
    first, here = Symbol(f"{loop.var.name}0", loop.start), Symbol("width", None, longest)
    wide = {buffer: buffer.reshaped((*buffer.shape, longest)) for buffer in tree.declared_buffers(loop.body)}

    def across(statements: Block) -> For:
        def body(lane: Size) -> Block:
            def widen(access: Expr) -> Expr | None:
                return (
                    expr.load(wide[access.buffer], (*access.index, lane), access.args)
                    if access.buffer in wide
                    else None
                )

            return tree.replace_accesses(tree.substitute(statements, {loop.var: first + lane}), widen)

        return standing_for(tree.loop(loop.var.name, here, body), [loop])

    def inside(block: Block) -> Iterator[Statement]:
        # A variable that one run of assignments has to itself stays a scalar inside that run's loop.
        runs = [tuple(run) for _, run in groupby(block, key=lambda statement: isinstance(statement, For))]
        for run in runs:
            if isinstance(run[0], For):
                yield from (tree.map_blocks(nested, inside) for nested in run)
                continue
            elsewhere = tree.used_buffers(s for other in runs if other is not run for s in other)
            escaping = [s for s in run if isinstance(s, Declare) and (s.buffer in elsewhere or s.buffer.shape)]
            yield from (Declare(wide[declare.buffer]) for declare in escaping)
            if tree.assignments(run):
                yield across(tuple(statement for statement in run if statement not in escaping))

    body = (
        Let(first, expr.integer(loop.start + size(strip) * width)),
        Let(here, expr.integer(sizes.minimum(width, loop.stop - first))),
        *inside(loop.body),
    )
    strips = For(strip, ZERO, size(count), body, kind="parallel", origin=loop.origin, note="strips of columns")
    return before, standing_for(strips, [loop])
