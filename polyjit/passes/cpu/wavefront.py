"""Tiles a sequential loop together with the loops inside it, and runs the tiles as a wavefront.

Each thread takes a few steps, and follows the thread that has the steps before them across the grid, one wave
behind. A tile is the body as it was, with the bounds of its loops clipped, so every element gets the same operations
in the same order. The sizes of the tiles are chosen in each call, and a small problem runs in source order.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import Size, Symbol, maximum, minimum, size
from polyjit.ir.tree import THREADS, Assign, Block, Break, Call, Check, Declare, For, If, Let, Statement
from polyjit.passes.cpu.interleave import ROWS
from polyjit.polyhedral import skew
from polyjit.polyhedral.skew import Skew, Slice

FEWEST_STEPS, MOST_STEPS = 4, 64  # of a tile
WAVES_PER_THREAD = 8  # so that little of a sweep goes to filling and draining the pipeline
SPILL = 8  # how far a tile may overflow a core's cache into the shared one, to save a trip to memory
LARGE = 6  # times `CACHE_BYTES`: a parallel step that fills less is better shared out as it is


def tile_in_time(block: Block) -> Block:
    defined = tree.defined_symbols(block)

    def visit(statements: Block) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, For) and statement.note:  # another pass has blocked it already
                yield statement
                continue
            plain = tree.map_blocks(statement, visit)
            if isinstance(statement, For) and _is_candidate(statement, defined):
                copy = tree.with_range(statement, statement.start, statement.stop)
                yield from _Wavefront(copy).beside(plain) or [plain]
            else:
                yield plain

    return tuple(visit(block))


def _is_candidate(loop: For, defined: frozenset[Symbol]) -> bool:
    if loop.kind != "sequential" or loop.origin is None or loop.stop == tree.FOREVER:
        return False
    outer = tree.lasting_writes(loop.body)
    if any(buffer.is_variable for buffer in outer) or tree.has_several_errors(loop.body):
        return False  # a variable cannot pass between threads
    modes = {inner.mode for inner in tree.loops(loop.body)}
    return (
        modes == {"plain"}
        and not tree.holds(loop.body, Call, Break)
        and tree.has_bounded_temporaries(loop.body, defined)
    )


def _only_checks(statement: Statement) -> bool:
    block = (statement,)
    return tree.holds(block, Check) and not tree.lasting_writes(block)


def _edges_apart(statement: Statement) -> Block:
    """One loop may write the first row and the last. Those lie at different positions, so each gets its own."""
    if not isinstance(statement, For) or statement.kind != "parallel":
        return (statement,)
    nest = tree.perfect_nest(statement)
    body, counters = nest[-1].body, {loop.var for loop in nest}
    rows = [s.target.index[0] for s in body if isinstance(s, Assign) and len(s.target.index) > 1]
    if len(rows) < len(body) or len(set(rows)) < 2 or not counters.isdisjoint(sizes.symbols_of(rows)):
        return (statement,)
    return tuple(loop for assign in body for loop in tree.substitute(tree.nested(nest, (assign,)), {}))


class _Wavefront:
    def __init__(self, loop: For) -> None:
        self._loop = loop
        self._first = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)  # of the steps in one sweep
        self._shared: list[Buffer] = []
        self._conditions: list[Expr | None] = []  # for each slice
        self._body = self._without_private_arrays(tuple(self._without_branches(loop.body, None)))

    def _without_branches(self, body: Block, condition: Expr | None) -> Iterator[Statement]:
        """A branch on the step alone goes with each of its statements. The analysis takes it that they all run."""
        for statement in tree.without_variables(body):
            if isinstance(statement, If) and not statement.condition.buffers and not statement.otherwise:
                both = expr.call("bitwise_and", condition, statement.condition) if condition else statement.condition
                yield from self._without_branches(statement.body, both)
            elif isinstance(statement, Declare):
                yield statement
            else:
                for part in _edges_apart(statement):
                    self._conditions.append(condition)
                    yield part

    def _without_private_arrays(self, body: Block) -> Block:
        """Several steps are under way at once. They take turns with an array, and each has its own scalars."""
        own = {}
        for buffer in (statement.buffer for statement in body if isinstance(statement, Declare)):
            self._shared.append(buffer if buffer.shape else buffer.reshaped((size(THREADS) * MOST_STEPS,)))
            if not buffer.shape:
                own[expr.load(buffer)] = expr.load(self._shared[-1], (size(self._loop.var) - self._first,))
        return tree.replace_accesses(tuple(s for s in body if not isinstance(s, Declare)), own.get)

    def beside(self, plain: Statement) -> Block | None:
        """The tiles where they pay, and otherwise the plain loop."""
        loop, body = self._loop, self._body
        varies = any(loop.var in extent.symbols for buffer in self._shared for extent in buffer.shape)
        if varies or not all(isinstance(statement, Assign | For) for statement in body):
            return None
        if any(map(_only_checks, body)):
            return None  # no dependence would keep it ahead of the accesses that it protects
        found = skew.find(loop.var, body)
        if found is None:
            return None
        main = max((part.statement for part in found.slices if part.is_split), key=lambda s: tree.depth([s]))
        assert isinstance(main, For)
        estimates = [self._over_steps(value) for value in (main.trips, cost.footprint(body), cost.work(body))]
        last = Symbol(f"{loop.var.name}1", size(self._first) + 1, loop.stop)
        ends = self._ends(found, last)
        match estimates:
            case [Size() as extent, Size() as footprint, Size() as work] if ends is not None:
                tile = _Sizes(loop, found.slope, extent, footprint, work)
                tiled: Block = (*map(Declare, self._shared), self._sweeps(found, tile, last, ends))
                return *tile.lets, If(tile.pays(found), tiled, (plain,))
        return None

    def _over_steps(self, value: Size) -> Size | None:
        return sizes.bound_over(value, lambda symbol: symbol is self._loop.var, largest=True)

    def _ends(self, found: Skew, last: Symbol) -> tuple[Size, Size] | None:
        """Of the front, in one sweep."""
        step = tree.counter("step", size(last), size(self._first))
        lows, highs = [], []
        for part in found.slices:
            low = high = part.position
            if part.is_split and isinstance(inner := part.statement, For):
                low, high = (part.position.substitute({inner.var: end}) for end in (inner.start, inner.stop - 1))
            low, high = (end.substitute({self._loop.var: size(step)}) for end in (low, high))
            least, most = sizes.extreme(low, step, largest=False), sizes.extreme(high, step, largest=True)
            if least is None or most is None:
                return None
            lows.append(least)
            highs.append(most + 1)
        return reduce(minimum, lows), reduce(maximum, highs)

    def _sweeps(self, found: Skew, tile: _Sizes, last: Symbol, ends: tuple[Size, Size]) -> For:
        loop, workers = self._loop, size(tile.workers.symbol)
        low, high = tree.let("low", ends[0]), tree.let("high", ends[1])
        width = size(tile.wave_width.symbol)
        waves = sizes.ceil_div(size(high.symbol) - low.symbol, width) + workers - 1

        def wave(number: Size) -> Block:
            def share(worker: Size) -> Block:
                begin = tree.let("begin", (number - worker) * width + low.symbol)
                end = tree.let("end", minimum(width + begin.symbol, high.symbol))
                first = tree.let("first", worker * tile.steps.symbol + self._first)
                stop = minimum(size(first.symbol) + tile.steps.symbol, last)
                return begin, end, first, self._tiles(found, tile, size(begin.symbol), size(end.symbol), first, stop)

            return (tree.loop("worker", workers, share, "threads"),)

        span = workers * tile.steps.symbol
        sweep = (
            Let(last, expr.integer(minimum(span + self._first, loop.stop))),
            low,
            high,
            replace(tree.loop("wave", waves, wave), kind="sequential"),
        )
        note = f"a wavefront of tiles in time and space, skewed by {found.slope}"
        sweeps = For(self._first, loop.start, loop.stop, sweep, span, origin=loop.origin, note=note)
        split = (part.statement for part in found.slices if part.is_split)
        return standing_for(sweeps, [loop, *(inner for inner in split if isinstance(inner, For))], "tiled")

    def _tiles(self, found: Skew, tile: _Sizes, begin: Size, end: Size, first: Let, stop: Size) -> For:
        front = Symbol("front")
        after = tree.let("after", minimum(size(front) + tile.width.symbol, end))
        body: list[Statement] = []
        for part, condition in zip(found.slices, self._conditions, strict=True):
            clipped = tuple(_clipped(part, size(front), size(after.symbol)))
            body += [If(condition, clipped)] if condition else clipped
        steps = For(self._loop.var, size(first.symbol), stop, tuple(body))
        return For(front, begin, end, (after, steps), size(tile.width.symbol))


def _clipped(part: Slice, low: Size, high: Size) -> Iterator[Statement]:
    """The instances whose front is in this range."""
    inner = part.statement
    if part.is_split and isinstance(inner, For):
        shift = part.position - inner.var
        begin = tree.let(f"{inner.var.name}_begin", maximum(inner.start, low - shift))
        end = tree.let(f"{inner.var.name}_end", minimum(inner.stop, high - shift))
        yield from (begin, end, replace(inner, start=size(begin.symbol), stop=size(end.symbol), origin=None))
    else:
        is_inside = expr.call("bitwise_and", expr.less(low - 1, part.position), expr.less(part.position, high))
        yield If(is_inside, (inner,))


class _Sizes:
    """The cost rule, from the positions, bytes and operations of one step."""

    def __init__(self, loop: For, slope: int, extent: Size, footprint: Size, work: Size) -> None:
        self._loop = loop
        self._footprint = tree.let("step_bytes", maximum(footprint, 1), 1)
        positions = tree.let("positions", maximum(extent, 1), 1)
        length = size(positions.symbol)
        resident = tree.let("resident", length * cost.CACHE_BYTES // self._footprint.symbol, 0)
        half = size(resident.symbol) // 2
        # Each wave is a parallel region, which a tile must pay for.
        most_work = work * minimum(loop.trips // 2, MOST_STEPS) // WAVES_PER_THREAD
        self.workers = tree.let("workers", cost.workers(minimum(most_work, loop.trips * cost.PART_WORK)), 1, THREADS)
        waves = size(self.workers.symbol) * WAVES_PER_THREAD
        steps = minimum(SPILL * half // slope, length // (waves * slope)) if slope else size(MOST_STEPS)
        steps = minimum(maximum(steps, FEWEST_STEPS), MOST_STEPS)
        # As many sweeps as that takes, with the steps spread evenly over them.
        shares = expr.runtime("blocks", loop.trips, steps, self.workers.symbol)
        self.steps = tree.let("steps", expr.runtime("strip_width", loop.trips, shares, 1), 1, MOST_STEPS)
        self.wave_width = tree.let("wave_width", sizes.ceil_div(length, waves), 1)
        self.width = tree.let("width", maximum(half // ROWS, 1) * ROWS, 1)
        self.lets = (self._footprint, positions, resident, self.workers, self.steps, self.wave_width, self.width)

    def pays(self, found: Skew) -> Expr:
        is_large = expr.less(LARGE * cost.CACHE_BYTES, self._footprint.symbol)
        loops = tree.loops(part.statement for part in found.slices)
        # In source order threads may share a reduction. So that its bits do not change, they have no say here.
        reduces = any(loop.kind == "reduction" for loop in loops)
        is_long = expr.less(size(FEWEST_STEPS) if reduces else 2 * size(THREADS), self._loop.trips + 1)
        if not reduces and any(loop.kind == "sequential" for loop in loops):
            is_large = expr.call("bitwise_or", is_large, expr.less(1, self.workers.symbol))
        return expr.call("bitwise_and", is_long, is_large)
