"""Makes the loop that best fills the vectors the innermost. ISL orders loops without seeing strides or lengths.

    for j:                                 for strip:
        s = 0                                  for j in strip: s[j] = 0
        for i: s += a[i, j]          =>        for i:
        y[j] = s                                   for j in strip: s[j] += a[i, j]
                                               for j in strip: y[j] = s[j]

Within a perfect nest of parallel loops, or of reductions, that is an interchange, in tiles if it is a transpose. A loop
around other loops is strip-mined and sunk into them, as above. That suits a sum down columns, a sliding window, and
rows that are too short to fill vectors by themselves. The loop that moves must not be sequential.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Symbol, size
from polyjit.ir.tree import THREADS, Block, For
from polyjit.passes.cpu.jam import shared_reduction
from polyjit.passes.visiting import outside_in
from polyjit.polyhedral import legality
from polyjit.schedule import registers
from polyjit.schedule.distribution import can_sink
from polyjit.schedule.transposition import jumps


def unit_stride_innermost(block: Block, machine: Machine) -> Block:
    return _reordered(block, tree.defined_symbols(block), machine)


def follow_rows(block: Block, machine: Machine) -> Block:
    """Interchanges a recurrence that walks down columns. This comes ahead of time tiling, which keeps the order."""

    def rule(outer: For) -> Block | None:
        nest = schedule.band(outer)
        body = nest[-1].body
        if outer.kind != "sequential" or outer.origin is None or len(nest) < 2 or not tree.is_straight(body):
            return None
        stores = [assign.target for assign in tree.assignments(body) if assign.target.index]
        along = [loop for loop in nest if stores and all(store.stride(loop.var) in (1, -1) for store in stores)]
        if len(along) != 1 or 2 * cost.stride_cost(along[0].var, body) > cost.stride_cost(nest[-1].var, body):
            return None
        if any(sizes.nonnegative(machine.short_loop - loop.trips) for loop in (along[0], nest[-1])):
            return None
        order = [*(loop for loop in nest if loop is not along[0]), along[0]]
        legality.require_order(nest, order, exact=True)
        return (schedule.reorder(nest, order, "the innermost loop then has unit stride"),)

    return outside_in(block, rule)


def _reordered(block: Block, unknown: frozenset[Symbol], machine: Machine) -> Block:
    return outside_in(block, lambda loop: None if loop.kind == "sequential" else _reorder(loop, unknown, machine))


def _reorder(outer: For, unknown: frozenset[Symbol], machine: Machine) -> Block:
    nest = tree.perfect_nest(outer)
    body = nest[-1].body
    if any(loop.mode != "plain" for loop in tree.loops(body)):
        return (outer,)  # a register tile has chosen its own order
    by_axis = sorted(nest, key=lambda loop: _axis(loop, body))
    best = min(reversed(by_axis), key=lambda loop: cost.stride_cost(loop.var, _innermost(body) or body))
    others = [loop for loop in by_axis if loop is not best]

    def ordered(order: list[For]) -> list[For]:
        return schedule.band(schedule.reorder(nest, order, "the inner loops then have the shorter strides"), len(nest))

    if tree.is_straight(body):
        across = _transposed(others, best, body) if outer.kind == "parallel" else None
        if across is None:
            return (ordered([*others, best])[0],)
        loops = ordered([*(loop for loop in others if loop is not across), across, best])
        reason, note = "a tile uses up the cache lines on both sides", "a transpose, in blocks"
        return tree.nested(loops[:-2], (schedule.tile(loops[-2:], machine.transpose_block, reason, note=note),))

    def sunk(longest: int, what: str, reason: str, *, copies: bool = False, stretch: int = 1) -> Block:
        *around, loop = ordered([*others, best])
        if copies:
            loop = registers.copy_rows(loop, "copying is then a transpose, and the rest has unit strides")
        *lets, strips = _in_strips(loop, longest, reason, f"strips of {what}", machine, stretch)
        return *lets, *tree.nested(around, (strips,))

    def plain() -> Block:
        return tree.nested(ordered(by_axis), _reordered(body, unknown, machine))

    loop = replace(best, body=body)
    # Each private array would get room for the widest strip, however few iterations the data gives the loop.
    is_wasteful = tree.room_for(loop.trips, unknown) is None and any(b.shape for b in tree.declared_buffers(body))
    if tree.loops(body) and can_sink(loop) and not is_wasteful and (outer.kind == "parallel" or not others):
        longest = machine.strip if outer.kind == "parallel" else 2 * machine.narrow_strip
        if _has_better_strides(loop, machine):
            stretch = machine.strip_stretch if outer.kind == "parallel" and _only_streams(body, machine) else 1
            return sunk(longest, "columns", "it has shorter strides than the loops inside it", stretch=stretch)
        if _slides(loop):
            windows = sunk(longest, "windows, side by side", "neighbouring windows fill a vector")
            if _are_short(tree.loops(body), machine):
                return windows
            many = expr.less(machine.fewest_windows - 1, loop.trips)
            return schedule.specialise(many, windows, plain(), "with few windows, vectors along each are fuller")
        if _has_short_rows(loop, machine):
            return sunk(machine.narrow_strip, "short rows, side by side", "one row does not fill a vector", copies=True)
    return plain()


def _in_strips(loop: For, longest: int, reason: str, note: str, machine: Machine, stretch: int) -> Block:
    """Strips of even width, in a number that the threads can share. Of several, each may `stretch` by that factor."""
    length, widest = loop.trips, stretch * longest
    most = size(longest) if longest <= machine.narrow_strip else sizes.minimum(length, widest)
    limit = sizes.minimum(sizes.maximum(sizes.ceil_div(length, 2), longest), widest) if stretch > 1 else longest
    ways = size(THREADS) if loop.kind == "parallel" else sizes.ONE  # a sum's order must not depend on the threads
    count = tree.let("strips", expr.runtime("strips", length, limit, ways), 0, sizes.maximum(length, 0))
    width = tree.let("strip_width", expr.runtime("strip_width", length, count.symbol, machine.strip_step), 0, widest)
    strips = schedule.split(loop, width.symbol, reason, most=most, strips=count.symbol.size, note=note)
    return count, width, strips.around(schedule.sink(strips.within(loop), reason, room=most))


def _only_streams(body: Block, machine: Machine) -> bool:
    """Whether it is one light reduction. Each row then costs little but its fetch, which starts slowly."""
    match tree.loops(body):
        case [For(kind="reduction") as terms]:
            return len(tree.assignments(terms.body)) == 1 and cost.operations(terms.body) <= machine.jam_cost // 2
    return False


def _axis(loop: For, body: Block) -> int:
    """Which axis of the largest array the loop runs along."""
    largest = max(tree.accesses(body), key=lambda access: len(access.index), default=None)
    return max((k for k, entry in enumerate(largest.index if largest else ()) if loop.var in entry.symbols), default=0)


def _innermost(block: Block) -> list[For]:
    return [loop for loop in tree.loops(block) if not tree.loops(loop.body)]


def _has_better_strides(loop: For, machine: Machine) -> bool:
    private, written = set(tree.declared_buffers(loop.body)), tree.written_buffers(loop.body)
    has_long_rows = any(jumps(access, loop.var) for access in tree.accesses(loop.body))

    def hidden(access: Expr) -> Expr | None:
        """A private temporary will be laid out to suit either choice, and so will points that all rows meet."""
        is_point = len(access.index) > 1 and 2 <= (access.buffer.shape[-1].constant or 0) <= machine.tiny_axis
        is_shared = loop.var not in access.symbols and not access.args and access.buffer not in written
        is_free = access.buffer in private or (has_long_rows and is_point and is_shared)
        return expr.load(Buffer("", access.dtype, ())) if is_free else None

    body = tree.replace_accesses(loop.body, hidden)
    now = sunk = 0
    for inner in _innermost(body):
        serial = inner.kind == "sequential" or (inner.trips.constant or 8) < 8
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


def _has_short_rows(loop: For, machine: Machine) -> bool:
    inner = tree.loops(loop.body)
    if tree.depth(loop.body) > 1 or sizes.nonnegative(2 * machine.short_row - loop.trips):
        return False
    if any(access.args for access in tree.accesses(inner)):
        return False  # rows that are gathered are better read whole
    if shared_reduction(loop, machine):
        return False  # `jam` takes several of these rows at once, and needs no transpose
    for row in inner:
        widths = (access.dtype.itemsize for access in tree.accesses(row.body) if row.var in access.symbols)
        if not sizes.nonnegative(machine.short_row_bytes - row.trips * max(widths, default=1)):
            return False
    return _are_short(inner, machine) and any(row.kind != "parallel" for row in inner)


def _are_short(loops: list[For], machine: Machine) -> bool:
    return all(sizes.nonnegative(machine.short_row - loop.trips) for loop in loops)


def _transposed(outer: list[For], inner: For, body: Block) -> For | None:
    """An outer loop with unit stride in an access that the innermost one jumps through."""
    for access in tree.accesses(body):
        stride = access.stride(inner.var)
        if stride is not None and stride.constant is None and inner.trips.constant is None:
            for loop in outer:
                if access.stride(loop.var) in (1, -1) and loop.trips.constant is None:
                    return loop
    return None
