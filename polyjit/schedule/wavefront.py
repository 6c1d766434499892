"""Time tiling: skews a sequential loop together with the loops inside it, tiles both, and runs a wavefront.

Each thread takes a few steps, and follows the thread that has the steps before them across the grid, one wave
behind. A tile is the body as it was, with the bounds of its loops clipped, so every element gets the same operations
in the same order. `polyhedral/skew.py` finds the skew that makes this legal.

Where one row or plane of the grid is too large for the cache, the wavefront goes over one skewed strip of the next axis
at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import Size, Symbol, maximum, minimum, size
from polyjit.ir.tree import THREADS, Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality, skew
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.skew import Slice
from polyjit.schedule.distribution import distribute


@dataclass(frozen=True)
class TileSizes:
    workers: Size
    steps: Size  # that each worker takes
    wave_width: Size  # positions that the workers advance between two barriers
    width: Size  # positions of one tile
    strip: Size | None = None  # positions along the next axis, if that is tiled too


class Wavefront:
    """A loop that can be tiled in time, with up to `most_steps` in a tile. Its `body` is what one step runs."""

    def __init__(self, loop: For, most_steps: int) -> None:
        legality.require_counted(loop)
        legality.require_no_effects(loop)
        if any(buffer.is_variable for buffer in tree.lasting_writes(loop.body)):
            raise Illegal(f"a variable passes from one step of `{loop.var.name}` to the next")
        self._loop = loop = tree.with_range(loop, loop.start, loop.stop)
        self._first = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)  # of the steps in one sweep
        self._shared: list[Buffer] = []
        self._conditions: list[Expr | None] = []  # for each slice
        self.body = self._without_private_arrays(tuple(self._without_branches(loop.body, None)), most_steps)
        varies = any(loop.var in extent.symbols for buffer in self._shared for extent in buffer.shape)
        if varies or not all(isinstance(statement, Assign | For) for statement in self.body):
            raise Illegal(f"the steps of `{loop.var.name}` have branches or sizes of their own")
        if any(tree.holds([statement], Check) and not tree.lasting_writes([statement]) for statement in self.body):
            raise Illegal("no dependence would keep a loop of checks ahead of the accesses that it protects")
        if (found := skew.find(loop.var, self.body)) is None:
            raise Illegal(f"no skew lets `{loop.var.name}` be tiled")
        self.skew = found

    @cached_property
    def across(self) -> skew.Skew | None:
        """The skew along the next axis of the grid."""
        return skew.find_across(self._loop.var, self.skew)

    def over_steps(self, value: Size) -> Size:
        """The most that a size of `body` is in any step."""
        return _bounded(sizes.bound_over(value, lambda symbol: symbol is self._loop.var, largest=True))

    def tiled(self, tile: TileSizes, reason: str) -> Block:
        loop, workers = self._loop, tile.workers
        last = Symbol(f"{loop.var.name}1", size(self._first) + 1, loop.stop)
        low, high = (
            tree.let(name, end) for name, end in zip(("low", "high"), self._ends(self.skew, last), strict=True)
        )
        left = Symbol("strip_front")
        strip = None if tile.strip is None else (left.size, left.size + tile.strip)
        waves = sizes.ceil_div(size(high.symbol) - low.symbol, tile.wave_width) + workers - 1

        def wave(number: Size) -> Block:
            def share(worker: Size) -> Block:
                begin = tree.let("begin", (number - worker) * tile.wave_width + low.symbol)
                end = tree.let("end", minimum(tile.wave_width + begin.symbol, high.symbol))
                first = tree.let("first", worker * tile.steps + self._first)
                steps = size(first.symbol), minimum(tile.steps + first.symbol, last)
                return begin, end, first, self._tiles(tile.width, size(begin.symbol), size(end.symbol), *steps, strip)

            return (tree.loop("worker", workers, share, "threads"),)

        span = workers * tile.steps
        passes = replace(tree.loop("wave", waves, wave), kind="sequential")
        if self.across and tile.strip is not None:
            passes = For(left, *self._ends(self.across, last), (passes,), tile.strip)
        sweep = Let(last, expr.integer(minimum(span + self._first, loop.stop))), low, high, passes
        note = f"a wavefront of tiles in time and space, skewed by {self.skew.slope}"
        sweeps = For(self._first, loop.start, loop.stop, sweep, span, origin=loop.origin, is_blocked=True, note=note)
        split = (part.statement for part in self.skew.slices if part.is_split)
        subjects = [loop, *(inner for inner in split if isinstance(inner, For))]
        sweeps = standing_for(sweeps, subjects, "tiled")
        fronts = (sizes.python_text(part.position, lambda s: s.name) for part in self.skew.slices if part.is_split)
        band = " and ".join(dict.fromkeys(f"({loop.var.name}, {front})" for front in fronts))
        sweeps = trace.record(sweeps, "wavefront", subjects, reason, f"over the permutable band {band}")
        return *map(Declare, self._shared), sweeps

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

    def _without_private_arrays(self, body: Block, most_steps: int) -> Block:
        """Several steps are under way at once. They take turns with an array, and each has its own scalars."""
        own = {}
        for buffer in (statement.buffer for statement in body if isinstance(statement, Declare)):
            self._shared.append(buffer if buffer.shape else buffer.reshaped((size(THREADS) * most_steps,)))
            if not buffer.shape:
                own[expr.load(buffer)] = expr.load(self._shared[-1], (size(self._loop.var) - self._first,))
        return tree.replace_accesses(tuple(s for s in body if not isinstance(s, Declare)), own.get)

    def _ends(self, found: skew.Skew, last: Symbol) -> tuple[Size, Size]:
        """Of the front, in one sweep."""
        step = tree.counter("step", size(last), size(self._first))
        lows, highs = [], []
        for part in found.slices:
            low = high = part.position
            if part.is_split and isinstance(inner := part.statement, For):
                low, high = (part.position.substitute({inner.var: end}) for end in (inner.start, inner.stop - 1))
            low, high = (end.substitute({self._loop.var: size(step)}) for end in (low, high))
            lows.append(_bounded(sizes.extreme(low, step, largest=False)))
            highs.append(_bounded(sizes.extreme(high, step, largest=True)) + 1)
        return reduce(minimum, lows), reduce(maximum, highs)

    def _tiles(
        self, width: Size, begin: Size, end: Size, first_step: Size, stop_step: Size, strip: tuple[Size, Size] | None
    ) -> For:
        front = Symbol("front")
        after = tree.let("after", minimum(width + front, end))
        body: list[Statement] = []
        inner = iter(self.across.slices if strip and self.across else ())
        for part, condition in zip(self.skew.slices, self._conditions, strict=True):
            lets: list[Statement] = []
            if strip:
                narrow = [each for _ in skew.parts_of(part) for each in _clipped(next(inner), *strip)]
                lets, rest = (
                    [s for s in narrow if isinstance(s, Let)],
                    tuple(s for s in narrow if not isinstance(s, Let)),
                )
                rows = part.statement
                part = replace(
                    part, statement=replace(rows, body=rest) if part.is_split and isinstance(rows, For) else rest[0]
                )
            clipped = (*lets, *_clipped(part, size(front), size(after.symbol)))
            body += [If(condition, clipped)] if condition else clipped
        return For(front, begin, end, (after, For(self._loop.var, first_step, stop_step, tuple(body))), width)


def _bounded(bound: Size | None) -> Size:
    if bound is None:
        raise Illegal("the grid has no bound that holds for every step")
    return bound


def _edges_apart(statement: Statement) -> Block:
    """One loop may write the first row and the last. Those lie at different positions, so each gets its own."""
    if not isinstance(statement, For) or statement.kind != "parallel":
        return (statement,)
    nest = tree.perfect_nest(statement)
    body, counters = nest[-1].body, {loop.var for loop in nest}
    rows = [s.target.index[0] for s in body if isinstance(s, Assign) and len(s.target.index) > 1]
    if len(rows) < len(body) or len(set(rows)) < 2 or not counters.isdisjoint(sizes.symbols_of(rows)):
        return (statement,)
    for loop in reversed(nest):
        body = distribute(
            replace(loop, body=body), [(part,) for part in body], "its statements are far apart in the grid"
        )
    return body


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
