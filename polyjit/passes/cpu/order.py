"""Makes the loop that best fills the vectors the innermost. ISL orders loops without seeing strides or lengths.

Within a perfect nest of parallel loops, or of reductions, that is an interchange, in blocks if it is a transpose.
A loop around other loops is cut into strips and moved inside them.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ZERO, Symbol, size
from polyjit.ir.tree import Block, For, If, Statement
from polyjit.passes.cpu.jam import shared_reduction
from polyjit.passes.cpu.strips import can_sink, in_strips, with_private_rows

STRIP = 1024  # elements: long enough to stream, and short enough for a few rows of accumulators to stay in L1
NARROW_STRIP = 128  # where whole rows must stay in L1, or the strips are all that threads can share
# Up to this many elements and bytes, starting and folding a row's vectors takes longer than the row.
SHORT_ROW = 20
SHORT_ROW_BYTES = 96
FEWEST_WINDOWS = 16  # with fewer, vectors along each window are fuller
BLOCK = (128, 256)  # of a transpose, along its outer and its inner loop


def unit_stride_innermost(block: Block) -> Block:
    return _reordered(block, tree.defined_symbols(block))


def _reordered(block: Block, unknown: frozenset[Symbol]) -> Block:
    return tuple(result for statement in block for result in _reorder(statement, unknown))


def _reorder(statement: Statement, unknown: frozenset[Symbol]) -> Block:
    if not isinstance(statement, For) or statement.kind == "sequential":
        return (tree.map_blocks(statement, partial(_reordered, unknown=unknown)),)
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

    def sunk(loop: For, longest: int, note: str) -> Block:
        before, strips = in_strips(loop, longest, note)
        return *before, *tree.nested(others, (strips,))

    loop = replace(best, body=body)
    # Each private array would get room for the widest strip, however few iterations the data gives the loop.
    is_wasteful = tree.room_for(loop.trips, unknown) is None and any(b.shape for b in tree.declared_buffers(body))
    if tree.loops(body) and can_sink(loop) and not is_wasteful and (statement.kind == "parallel" or not others):
        longest = STRIP if statement.kind == "parallel" else 2 * NARROW_STRIP
        if _has_better_strides(loop):
            return sunk(loop, longest, "strips of columns")
        if _slides(loop):
            windows = sunk(loop, longest, "strips of windows, side by side")
            if _are_short(tree.loops(body)):
                return windows
            many = expr.less(FEWEST_WINDOWS - 1, loop.trips)
            plain = tree.substitute(tree.nested(nest, _reordered(body, unknown)), {})
            return (If(many, windows, plain),) if many.op != "const" else windows if many.value else plain
        if _has_short_rows(loop):
            return sunk(with_private_rows(loop), NARROW_STRIP, "strips of short rows, side by side")
    return tree.nested(nest, _reordered(body, unknown))


def _axis(loop: For, body: Block) -> int:
    """Which axis of the largest array the loop runs along."""
    largest = max(tree.accesses(body), key=lambda access: len(access.index), default=None)
    return max((k for k, entry in enumerate(largest.index if largest else ()) if loop.var in entry.symbols), default=0)


def _innermost(block: Block) -> list[For]:
    return [loop for loop in tree.loops(block) if not tree.loops(loop.body)]


def _has_better_strides(loop: For) -> bool:
    private = set(tree.declared_buffers(loop.body))

    def hidden(access: Expr) -> Expr | None:
        """A private temporary will be laid out to suit either choice."""
        return expr.load(Buffer("", access.dtype, ())) if access.buffer in private else None

    body = tree.replace_accesses(loop.body, hidden)
    now = sunk = 0
    for inner in _innermost(body):
        serial = inner.kind == "sequential" or (inner.trips.constant or STRIP) < 8
        own = cost.stride_cost(inner.var, inner.body) + (2 * cost.operations(inner.body) if serial else 0)
        # A parallel loop in between can be sunk by itself, with far less to widen.
        nearer = (n for n in tree.loops(body) if n.kind == "parallel" and inner in tree.loops(n.body))
        now += min([own, *(cost.stride_cost(n.var, inner.body) for n in nearer if not n.trips.constant)])
        sunk += cost.stride_cost(loop.var, inner.body)
    return sunk < now


def _slides(loop: For) -> bool:
    """Whether it reduces windows that each start one element later, and so has unit strides too."""
    strides = {access.stride(loop.var) for access in tree.accesses(loop.body) if loop.var in access.symbols}
    if not strides <= {sizes.ONE, -sizes.ONE}:
        return False
    reductions = (inner for inner in _innermost(loop.body) if inner.kind == "reduction")
    return any({loop.var, inner.var} <= access.symbols for inner in reductions for access in tree.accesses(inner.body))


def _has_short_rows(loop: For) -> bool:
    inner = tree.loops(loop.body)
    if tree.depth(loop.body) > 1 or sizes.nonnegative(2 * SHORT_ROW - loop.trips):
        return False
    if any(access.args for access in tree.accesses(inner)):
        return False  # rows that are gathered are better read whole
    if shared_reduction(loop):
        return False  # `jam` takes several of these rows at once, and needs no transpose
    for row in inner:
        widths = (access.dtype.itemsize for access in tree.accesses(row.body) if row.var in access.symbols)
        if not sizes.nonnegative(SHORT_ROW_BYTES - row.trips * max(widths, default=1)):
            return False
    return _are_short(inner) and any(row.kind != "parallel" for row in inner)


def _are_short(loops: list[For]) -> bool:
    return all(sizes.nonnegative(SHORT_ROW - loop.trips) for loop in loops)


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
