"""Tiles the user's time loops, so that several steps run on a part of the grid while that is in the cache.

    for t:                                   for t0 in steps of 16:
        for i: b[i] = f(a[i - 1 : i + 2])        for front in steps of 64:
        for i: a[i] = b[i]             =>            for t in range(t0, t0 + 16):
                                                         for i in front - 2 t + [0, 64): b[i] = ...
                                                         for i in front - 2 t - 1 + [0, 64): a[i] = ...

Every dependence must reach only a bounded distance along the grid. The sizes of the tiles are chosen in each call,
and a small problem runs in source order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size, maximum, minimum, size
from polyjit.ir.tree import THREADS, Block, Check, Declare, For, Let, Statement
from polyjit.passes.visiting import attempt
from polyjit.polyhedral import legality
from polyjit.schedule.wavefront import TileSizes, Wavefront

WHOLE = 1 << 60  # the width of a strip that holds every position


def tile_in_time(block: Block, machine: Machine) -> Block:
    defined = tree.defined_symbols(block)
    from_data = frozenset(s.symbol for s in tree.walk(block) if isinstance(s, tree.Let) and s.value.buffers)

    def visit(statement: Statement) -> Block:
        if isinstance(statement, For) and statement.is_blocked:
            return (statement,)
        plain = tree.map_blocks(statement, lambda inner: (part for each in inner for part in visit(each)))
        if not isinstance(statement, For) or not _is_time_loop(statement) or cost.as_segment(statement, from_data):
            return (plain,)
        may_share = tree.has_bounded_temporaries(statement.body, defined)
        return (may_share and attempt(lambda loop: _tiled(loop, plain, machine), statement)) or (plain,)

    return tuple(part for statement in block for part in visit(statement))


def _is_time_loop(loop: For) -> bool:
    if loop.kind != "sequential" or loop.origin is None or tree.has_several_errors(loop.body):
        return False
    return {inner.mode for inner in tree.loops(loop.body)} == {"plain"}


def _tiled(loop: For, plain: Statement, machine: Machine) -> Block:
    sweeps, around = _without_residuals(loop, machine)
    front = Wavefront(sweeps, machine.most_steps)
    split = tree.loops(part.statement for part in front.skew.slices if part.is_split)
    main = max(split, key=lambda inner: tree.depth([inner]))
    estimates = main.trips, cost.footprint(front.body, machine), cost.work(front.body)
    extent, footprint, work = map(front.over_steps, estimates)
    whole = tree.let("step_bytes", maximum(footprint, 1), 1)
    narrow, strip, strips = _strips(front, whole.symbol.size // maximum(extent, 1), machine)
    lets, tile = _sizes(
        loop.trips, front.skew.slope, extent, whole.symbol.size // strips, work // strips, machine=machine
    )
    lets, tile = [whole, *narrow, *lets], replace(tile, strip=strip)
    tiles = around(front.tiled(tile, "several steps can then reuse a part of the grid while it is in the cache"))
    if any(not let.value.symbols.isdisjoint(tree.defined_symbols(tiles)) for let in lets):
        raise schedule.Illegal("the size of the grid changes from step to step")
    pays = _pays(loop.trips, tree.loops(loop.body), size(lets[0].symbol), tile.workers, machine)
    return *lets, *schedule.specialise(pays, tiles, (plain,), "a small grid is in the cache anyway")


def _without_residuals(loop: For, machine: Machine) -> tuple[For, Callable[[Block], Block]]:
    """The sweeps alone, and what puts the statements that start and use their reductions around them.

        for t:                             for t: change[t] = 0
            change = 0              =>     for t: sweep, and update change[t]
            sweep, and update change       for t: history[t] = change[t]
            history[t] = change

    That is loop distribution, on strips of steps so that the expanded variables stay small.
    """
    swept = [statement for statement in loop.body if tree.loops([statement])]
    if all(buffer.shape for buffer in tree.lasting_writes(swept)):
        return loop, lambda tiles: tiles
    grids = {buffer for buffer in tree.lasting_writes(swept) if buffer.shape}
    reason = "the sweeps can then be tiled in time"
    strips = schedule.split(loop, 16 * machine.most_steps, reason)
    strip = strips.within(loop)
    before, middle, after = groups = list[Statement](), list[Statement](), list[Statement]()
    for statement in strip.body:
        if isinstance(statement, Declare):
            (middle if statement.buffer.shape else before).append(statement)
        elif tree.loops([statement]) or not grids.isdisjoint(tree.used_buffers([statement])):
            if not legality.are_independent([statement], after):
                raise schedule.Illegal("a sweep needs the result of a reduction")
            middle.append(statement)
        else:
            (before if legality.are_independent([statement], middle + after) else after).append(statement)
    if tree.holds(before + after, Let, Check):
        raise schedule.Illegal("the steps have checks or sizes of their own")
    ordered = replace(strip, body=(*before, *middle, *after))
    parts = schedule.distribute(ordered, [tuple(g) for g in groups if g], reason, room=size(16 * machine.most_steps))
    (sweeps,) = (part for part in parts if isinstance(part, For) and tree.loops(part.body))

    def in_order(statement: Statement) -> Statement:
        """A float sum that the edges of tiles cut up must be added in one order, whatever the number of threads."""
        if isinstance(statement, For) and statement.kind == "reduction" and tree.loops(statement.body):
            return replace(statement, kind="sequential")
        return statement

    def around(tiles: Block) -> Block:
        return (strips.around(each for part in parts for each in (tiles if part is sweeps else (part,))),)

    return replace(sweeps, body=tuple(map(in_order, sweeps.body)), origin=loop.origin), around


def _strips(front: Wavefront, row_bytes: Size, machine: Machine) -> tuple[list[Let], Size | None, Size]:
    """The width of a strip along the next axis, and about how many there are. Rows that fit the cache stay whole."""
    largest = machine.spill * machine.resident_bytes // 4
    if sizes.nonnegative(largest - row_bytes) or tree.depth(front.body) < 2 or not front.across:
        return [], None, sizes.ONE
    split = tree.loops(part.statement for part in front.across.slices if part.is_split)
    length = maximum(front.over_steps(max(split, key=lambda inner: tree.depth([inner])).trips), 1)
    fewest = machine.fewest_steps * 8  # thinner strips would leave behind what the next step needs
    wanted = maximum(minimum(row_bytes // (machine.resident_bytes // 16), length // fewest), 1)
    is_wide = expr.less(largest, row_bytes)
    count = tree.let("strips", expr.call("where", is_wide, expr.integer(wanted), expr.integer(1)), 1)
    even = expr.integer(sizes.ceil_div(length, count.symbol))
    width = tree.let("strip_width", expr.call("where", expr.less(1, count.symbol), even, expr.integer(WHOLE)), 1)
    return [count, width], width.symbol.size, count.symbol.size


def _sizes(trips: Size, slope: int, *step: Size, machine: Machine) -> tuple[list[Let], TileSizes]:
    """The cost rule, from the positions, bytes and operations of one step."""
    lets: list[Let] = []

    def named(name: str, value: Size | Expr, lower: int, upper: sizes.SizeLike | None = None) -> Size:
        lets.append(tree.let(name, value, lower, upper))
        return size(lets[-1].symbol)

    extent, footprint, work = step
    step_bytes = named("strip_bytes", maximum(footprint, 1), 1)
    length = named("positions", maximum(extent, 1), 1)
    half = named("resident", length * machine.resident_bytes // step_bytes, 0) // 2
    # Each wave is a parallel region, which a tile must pay for.
    most_work = work * minimum(trips // 2, machine.most_steps) // machine.waves_per_thread
    workers = named("workers", cost.workers(minimum(most_work, trips * machine.part_work), machine), 1, THREADS)
    waves = workers * machine.waves_per_thread
    steps = minimum(machine.spill * half // slope, length // (waves * slope)) if slope else size(machine.most_steps)
    steps = minimum(maximum(steps, machine.fewest_steps), machine.most_steps)
    # As many sweeps as that takes, with the steps spread evenly over them.
    shares = expr.runtime("blocks", trips, steps, workers)
    steps = named("steps", expr.runtime("strip_width", trips, shares, 1), 1, machine.most_steps)
    wave_width = named("wave_width", sizes.ceil_div(length, waves), 1)
    width = named("width", maximum(half // machine.jam_rows, 1) * machine.jam_rows, 1)
    return lets, TileSizes(workers, steps, wave_width, width)


def _pays(trips: Size, loops: list[For], step_bytes: Size, workers: Size, machine: Machine) -> Expr:
    is_large = expr.less(machine.large_step * machine.resident_bytes, step_bytes)
    # In source order threads may share a reduction. So that its bits do not change, they have no say here.
    reduces = any(loop.kind == "reduction" for loop in loops)
    is_long = expr.less(size(machine.fewest_steps) if reduces else 2 * size(THREADS), trips + 1)
    if not reduces and any(loop.kind == "sequential" for loop in loops):
        is_large = expr.call("bitwise_or", is_large, expr.less(1, workers))
    return expr.call("bitwise_and", is_long, is_large)
