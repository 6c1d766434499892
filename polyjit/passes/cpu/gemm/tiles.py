"""Cache blocks and a micro-kernel, or register tile, for one contraction.

For each block of the result and each chunk of the summed axis, the right operand is packed into panels. A few rows of
the left one then meet each panel in a tile of registers. The epilogue runs as soon as those rows' sums are complete.
Of a symmetric result only the upper triangle is summed, and the epilogue runs for each element's mirror image too.
A product of plain matrices that has only a few rows goes through the same blocks, with the kernels of `thin.py`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Size, SizeLike, Symbol, ceil_div, maximum, minimum, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Statement
from polyjit.passes.cpu.gemm import microkernel, packing
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.cpu.gemm.microkernel import SHORT_HEIGHT, Cells
from polyjit.passes.cpu.gemm.thin import MOST_SLICES, Thin
from polyjit.passes.cpu.gemm.windows import Values, Window
from polyjit.passes.cpu.simd.lanes import lanes_for
from polyjit.schedule.interchange import unravel

RUNS = 4  # into which a block's row is cut for prefetching


def tile_height(machine: Machine) -> int:
    """With two vectors across, or four where there are 32 registers, this leaves a few for the operands."""
    return 6 if machine.fma else 4


def _at_least(value: Size, least: SizeLike) -> Size:
    """1 or 0."""
    return minimum(maximum(value - least + 1, 0), 1)


def _noted(block: Block, note: str) -> Block:
    """With a note on its first loop, which is part of a block that has its size already."""
    if not tree.loops(block):
        return block
    first = tree.loops(block)[0]

    def mark(statement: Statement) -> Block | None:
        if isinstance(statement, For) and statement.var is first.var:
            return (replace(statement, is_blocked=True, note=note),)
        return None

    return tree.rewrite(block, mark)


class Tiling:
    def __init__(
        self, it: Contraction, machine: Machine, all_rows: Size, *, is_one_block: bool = False, thin: Thin | None = None
    ) -> None:
        """The contraction may be a strip of `all_rows`. The order of a sum must not depend on how those are cut."""
        summed = {loop.var for loop in it.depth}
        scalars = [part for part in it.shared if summed.isdisjoint(part.symbols)]
        self._scalars = {part: expr.load(Buffer("factor", part.dtype, ())) for part in scalars}
        it = replace(it, left=[*it.left, *(part for part in it.shared if part not in scalars)])
        self._it, self._machine, self._thin = it, machine, thin
        self._lets: list[Let] = []
        self._is_thin = thin.holds if thin else ZERO
        mixed = [part for part in expr.walk(*it.values) if any(operand in expr.walk(part) for operand in it.right)]
        self._lanes = lanes_for([*mixed, *it.left], machine)
        self._vectors, self._height = max(machine.registers // 8 // len(it.updates), 1), tile_height(machine)
        self._width = self._vectors * self._lanes  # of a panel
        most_columns = max(machine.block_row_bytes // (self._vectors * machine.vector_bytes), 1) * self._width
        # A few rows times a wide matrix waits for memory, which short chunks of long rows read the fastest.
        is_flat = _at_least(minimum(machine.flat_rows - all_rows, it.width - most_columns), 0)
        is_unpacked = bool(thin and thin.is_across)
        streams = not is_one_block and not is_unpacked and it.runs_along(it.right, it.columns[-1].var)
        self._is_flat = self._named("is_flat", is_flat, 0, 1) if streams else ZERO
        self._most_columns = most_columns * (1 + is_flat) if streams else size(most_columns)
        self._widest = most_columns * (1 + streams)
        if thin and thin.is_across and thin.on_entry != 0:  # it packs nothing, so only its sums limit a block
            self._widest = 2 * machine.strip_stretch * most_columns
            few = most_columns * (1 + _at_least(machine.flat_rows - it.height, 0))
            self._most_columns = maximum(few, self._widest * thin.on_entry)
        rows, columns = minimum(it.height, machine.block_rows), minimum(it.width, self._most_columns)
        if is_one_block:
            rows, columns = it.height, it.width

        depth, inner = it.depth[0].stop, sizes.product(loop.stop for loop in it.depth[1:])
        longest = maximum(size(machine.chunk // len(it.right)) // inner, 1)
        shortened = longest * 7 // 8 * self._is_flat
        self._chunk = self._named("chunk", minimum(depth, longest - shortened), 0, minimum(depth, longest))
        # A thin product takes all its terms at once. Long runs of a row are read the fastest, so threads share the
        # sum if the columns fit one block and are not many more than its terms.
        self._advance, self._slices, self._is_sliced = self._chunk, ONE, ZERO
        if thin:
            self._advance = self._named("advance", maximum(self._chunk, self._is_thin * depth), 0)
        if thin and thin.is_across:
            is_narrow = _at_least(minimum(self._widest, machine.strip_stretch * depth) - it.width, 0)
            self._is_sliced = self._named("is_sliced", thin.is_vector * is_narrow, 0, 1)
            self._slices = self._named("slices", thin.slices(self._is_sliced, machine), 1, MOST_SLICES)
        # The sums of a whole block are kept only if it takes several chunks to finish them.
        self._is_deep = self._named("is_deep", _at_least(depth - self._advance, 1), 0, 1)
        # Unpacked tiles keep them twice over, and their padding fits the rows that one tile has anyway.
        most_thin = max(machine.flat_rows * (1 + is_unpacked), MOST_SLICES if thin else 0)
        kept = rows * (self._is_deep + 2 * thin.has_tiles if thin else self._is_deep) + self._slices - 1
        kept_rows = self._named("kept_rows", kept, 0, rows * _at_least(depth - longest, 1) + most_thin)
        is_mirrored = _at_least(depth * inner, machine.mirror_depth) if it.is_symmetric else ZERO
        self._is_mirrored = self._named("is_mirrored", is_mirrored, 0, 1)
        # Padding spreads the rows over the sets of the cache.
        padded = (ceil_div(columns, self._width) + 1) * self._width
        pitch = self._named("pitch", padded, 0, columns + 2 * self._width)

        self._window = Window(it, machine, rows, columns, self._chunk)
        self._right = packing.Right(self._window, self._width, pitch, self._chunk * inner)
        self._left = packing.Left(self._window, self._height, self._chunk * inner, longest)
        self._tall = size(self._height)  # the rows that a tile takes
        if self._left.is_in_place and self._height > SHORT_HEIGHT and not is_one_block:
            # Eight rows fill two short tiles.
            is_two_short = _at_least(minimum(it.height - self._height - 1, 2 * SHORT_HEIGHT - it.height), 0)
            saved = (self._height - SHORT_HEIGHT) * is_two_short
            self._tall = self._named("tile_rows", self._height - saved, SHORT_HEIGHT, self._height)
        if is_unpacked:  # all the rows share one reading of the matrix
            tall = maximum(self._tall, self._is_thin * machine.flat_rows)
            self._tall = self._named("rows_at_once", tall, SHORT_HEIGHT, max(self._height, machine.flat_rows))
        self._sums = Buffer("sums", it.values[0].dtype, (kept_rows + self._height, size(len(it.updates)), pitch))

    @classmethod
    def in_one_block(cls, it: Contraction, machine: Machine) -> Block:
        """For a contraction that has at least one row and one column, and few enough of each for the cache."""
        tiling = cls(it, machine, it.height, is_one_block=True)
        return *tiling._lets, *tiling._block(ZERO, it.height, ZERO, it.width)

    def _named(self, name: str, value: Size | Expr, lower: int, upper: SizeLike | None = None) -> Size:
        """A value that is worked out once, ahead of the blocks. Memory is set aside by `upper`, which is simpler."""
        if isinstance(value, Size) and value.constant is not None:
            return value
        self._lets.append(tree.let(name, value, lower, upper))
        return size(self._lets[-1].symbol)

    def build(self, workers: Size) -> tuple[list[Let], For]:
        """What is worked out ahead, and the loop over blocks, whose number the workers can share evenly."""
        it, batch = self._it, sizes.product(loop.stop for loop in self._it.batch)

        def ways(shared: Size) -> Expr:
            return expr.integer(1) if workers == 1 else expr.runtime("ways_left", shared, workers)

        workers = maximum(workers * (1 - self._is_sliced), 1)
        limits = it.height, self._machine.block_rows, it.width, self._most_columns
        across = self._named("column_blocks", expr.runtime("column_blocks", *limits, ways(batch)), 0)
        row_ways = ways(batch * across)
        if self._is_mirrored != 0:  # the blocks of a triangle differ in work, so there must be several for each worker
            row_ways = expr.call("maximum", row_ways, expr.integer(self._is_mirrored * (3 * workers - 2)))
        down = self._named("row_blocks", expr.runtime("blocks", it.height, self._machine.block_rows, row_ways), 0)
        width = self._named("block_width", expr.runtime("strip_width", it.width, across, self._width), 0)
        height = self._named("block_height", expr.runtime("strip_width", it.height, down, self._height), 0)

        def column(c: Size) -> Block:
            return (tree.loop("row_block", down, lambda r: self._block(r * height, height, c * width, width)),)

        grid = tree.loop("column_block", across, column)
        nest = [*(replace(loop, kind="parallel") for loop in it.batch), *tree.perfect_nest(grid)]
        blocks = schedule.coalesce(nest, "threads can then share the blocks in any number of parts", name="block")
        note = f"a {'symmetric ' * it.is_symmetric}contraction, in register tiles of {self._height} x {self._width}"
        return self._lets, replace(blocks, is_blocked=True, note=note)

    def _block(self, top: Size, height: Size, left: Size, width: Size) -> Iterator[Statement]:
        it, window, depth = self._it, self._window, self._it.depth[0].stop
        # A mirrored block loses the panels and the rows that lie below the diagonal.
        diagonal = self._is_mirrored * (size(window.row0) // self._width * self._width)
        right = tree.let("column1", minimum(left + width, it.width))
        last_row = it.height - self._is_mirrored * (it.height - right.symbol)
        bottom = tree.let("row1", minimum(height + window.row0, last_row))
        yield from (Let(window.row0, expr.integer(top)), Let(window.column0, expr.integer(maximum(left, diagonal))))
        yield from (right, bottom)

        row = tree.counter("i", size(window.rows))
        pack = _noted(self._right.pack(), "pack this chunk of the right operand")
        chunk = (
            Let(window.steps, expr.integer(minimum(self._chunk, depth - window.step0))),
            *self._shared_factors(),
            *([If(expr.less(self._is_thin, 1), pack)] if self._thin else pack),
            For(row, ZERO, size(window.rows), tuple(self._rows(size(row))), self._tall),
        )
        rows, columns = size(bottom.symbol) - window.row0, size(right.symbol) - window.column0
        body: Block = (
            Let(window.rows, expr.integer(rows)),
            Let(window.columns, expr.integer(columns)),
            *map(Declare, [self._sums, *self._right.buffers.values(), *self._left.buffers.values()]),
            # An empty sum has an epilogue too.
            For(window.step0, ZERO, maximum(depth, 1), chunk, maximum(self._advance, 1)),
        )
        least = minimum(rows, columns)
        if it.may_skip and not it.before + it.after:
            least = minimum(least, it.terms)
        yield If(expr.less(0, least), body)

    def _shared_factors(self) -> Iterator[Statement]:
        """An empty sum does not read them."""
        for part, variable in self._scalars.items():
            yield Declare(variable.buffer)
            yield Assign(
                variable, expr.choose(self._window.inner * self._window.steps - 1, part, expr.const(0, part.dtype))
            )

    def _rows(self, top: Size) -> Iterator[Statement]:
        """One tile's rows, across the block."""
        tiles = tuple(self._tiles(top))
        if self._thin:
            rows = minimum(size(self._window.rows) - top, self._tall)
            alone = self._thin.invoke(self._window, self._cells(top, ZERO), top, rows, self._widest, self._slices)
            tiles = (If(expr.less(self._is_thin, 1), tiles, (alone,)),)
        yield from tiles
        yield If(self._is_last_chunk, _noted(tuple(self._epilogue(top)), "these rows' sums are complete"))

    def _tiles(self, top: Size) -> Iterator[Statement]:
        window, first = self._window, ZERO
        yield from _noted(self._left.pack(top), "pack these rows of the left operand")
        if self._is_mirrored != 0:
            yield (diagonal := tree.let("diagonal", self._on_diagonal(top) // self._width, 0))
            first = size(diagonal.symbol)
        spare = self._vectors // 2 * self._lanes
        yield (wide := tree.let("panels", ceil_div(size(window.columns) - spare, self._width), 0))
        panels = size(wide.symbol)
        panel = tree.counter("panel", panels)
        body = (*self._prefetch(top, size(panel) - first), *self._tile(top, size(panel), ZERO, self._vectors))
        yield For(panel, first, panels, body, mode="scalar", is_blocked=True, note="a register tile for each panel")
        if spare:
            vectors = ceil_div(size(window.columns) - panels * self._width, self._lanes)
            narrow = tree.loop("vector", vectors, lambda v: self._tile(top, panels, v * self._lanes, 1), "scalar")
            note = "narrow tiles, for a last panel that is at most half full"
            yield replace(narrow, kind="sequential", is_blocked=True, note=note)

    def _on_diagonal(self, row: Size) -> Size:
        """The first of the block's columns that this row needs."""
        return self._is_mirrored * maximum(row + self._window.row0 - self._window.column0, 0)

    @property
    def _is_last_chunk(self) -> Expr:
        return expr.less(self._it.depth[0].stop - 1, self._advance + self._window.step0)

    def _prefetch(self, top: Size, row: Size) -> Iterator[Statement]:
        """Each of the first tiles asks for one row of the next strip, and for one row of what the epilogue touches."""
        it, window = self._it, self._window
        hints = self._left.prefetch(top + self._height + row)
        if len(it.rows) == len(it.columns) == 1:
            down, across = it.rows[0].var, it.columns[0].var
            touched = [a for a in tree.accesses(it.epilogue(self._totals(ZERO, ZERO, ZERO))) if down in a.symbols]
            at = {down: top + window.row0 + row, across: size(window.column0)}
            if results := packing.prefetches(touched, at, across, window.columns):
                hints += (If(self._is_last_chunk, results),)
        if hints:
            yield If(expr.less(row, self._height), hints)
        if self._is_flat != 0 and len(it.columns) == len(it.depth) == 1:
            yield from self._prefetch_chunk(top, row)

    def _prefetch_chunk(self, top: Size, panel: Size) -> Iterator[Statement]:
        """With few rows, the tiles share out the next chunk of the right operand, which then arrives as they work."""
        it, window, across = self._it, self._window, self._it.columns[0].var
        panels, length = ceil_div(size(window.columns), self._width), ceil_div(size(window.columns), RUNS)
        run, tiles = Symbol("run", 0), panels * ceil_div(size(window.rows), self._tall)
        at = {
            it.depth[0].var: run.size // RUNS + window.step0 + window.steps,
            across: run.size % RUNS * length + window.column0,
        }
        if hints := packing.prefetches(it.right, at, across, length):
            first, stop = top // self._tall * panels + panel, size(window.steps) * RUNS
            yield If(
                expr.less(0, self._is_flat), (For(run, first, stop, hints, tiles, mode="scalar", is_blocked=True),)
            )

    def _totals(self, top: Size, row: Size, column: Size) -> list[Expr]:
        return [expr.load(self._sums, (top * self._is_deep + row, k, column)) for k in range(len(self._it.updates))]

    def _cells(self, top: Size, column: Size) -> Cells:
        return Cells(self._totals(top, ZERO, column)[0], self._sums.shape[-1], ONE)

    def _tile(self, top: Size, panel: Size, left: Size, vectors: int) -> Block:
        """For that many vectors of the panel's columns, from `left` on."""
        window, shape = self._window, microkernel.Shape(self._height, vectors, self._lanes)
        operands: dict[Expr, Cells | Expr] = {
            **self._left.cells(top),
            **self._right.cells(panel, left),
            **self._scalars,
        }
        sums = self._cells(top, panel * self._width + left)
        counts = size(window.steps) * window.inner, minimum(size(window.rows) - top, self._tall), size(window.step0)
        return (microkernel.invoke(self._it, shape, self._machine, operands, sums, counts),)

    def _epilogue(self, top: Size) -> Iterator[Statement]:
        it, window = self._it, self._window
        first, count = top + window.row0, minimum(size(window.rows) - top, self._tall)

        def finish(r: Size, j: Size, at: Values) -> Block:
            return tree.substitute(it.epilogue(self._totals(top, r, j)), at)

        def row(r: Size) -> Block:
            lets, at = unravel(it.rows, first + r)
            along = window.over_columns(lambda j, values: finish(r, j, at | values))
            if self._is_mirrored != 0:
                along = tree.with_range(along, self._on_diagonal(top + r), along.stop)
            return *lets, along

        def mirror_images(j: Size) -> Block:
            down, across, column = it.rows[0].var, it.columns[0].var, j + window.column0
            above = minimum(count, column - first)
            return (tree.loop("r", above, lambda r: finish(r, j, {down: column, across: first + r})),)

        yield tree.loop("r", count, row)
        if self._is_mirrored != 0:
            images = replace(
                tree.loop("j", window.columns, mirror_images, "scalar"), is_blocked=True, note="mirror images"
            )
            yield If(expr.less(0, self._is_mirrored), (images,))
