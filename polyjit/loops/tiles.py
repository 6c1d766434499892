"""Cache blocks, packing and a register tile for one contraction.

For each block of columns and each chunk of the summed axis, the right operand is packed into a block that stays in L2.
A few rows of the left one, packed to stay in L1, then meet each of its panels in a tile of registers.
Whatever computes an operand is done while packing it, and the epilogue runs as soon as those rows' sums are complete.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Size, Symbol, ceil_div, maximum, minimum, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Prefetch, Statement
from polyjit.loops import vectorise
from polyjit.loops.contractions import Contraction

BLOCK_ROWS = 528  # rows that share one packing; a multiple of every tile's height
BLOCK_BYTES = 1024  # of one row of a block
TILES_AT_ONCE = 8
ROWS_AHEAD = 4


def tile_height(target: Target) -> int:
    """With two vectors across, or four where there are 32 registers, this leaves a few for the operands."""
    return 6 if target.fma else 4


class Tiling:
    def __init__(self, contraction: Contraction, target: Target) -> None:
        self._it, self._target = contraction, target
        it, value = contraction, contraction.update.value
        mixed = [part for part in expr.walk(value) if any(operand in expr.walk(part) for operand in it.right)]
        self._lanes = vectorise.lanes_for([*mixed, *it.left], target)
        self._vectors, self._height = target.registers // 8, tile_height(target)
        self._width = self._vectors * self._lanes  # of a panel
        self._most_columns = max(BLOCK_BYTES // (self._vectors * target.vector_bytes), 1) * self._width
        first, *others = it.depth
        column_bytes = self._most_columns * sum(part.dtype.itemsize for part in it.right)
        inner = sizes.product(loop.stop for loop in others)
        self._chunk = maximum(size(cost.CACHE_BYTES // column_bytes) // inner, 1)

        self._row0, self._column0 = Symbol("row0", 0), Symbol("column0", 0)
        self._rows = Symbol("rows", None, minimum(it.height, BLOCK_ROWS))
        self._columns = Symbol("columns", 1, minimum(it.width, self._most_columns))
        self._start, self._steps = (
            Symbol(f"{first.var.name}0", 0),
            Symbol("steps", None, minimum(first.stop, self._chunk)),
        )
        self._depth = [
            replace(loop, kind="sequential", origin=None)
            for loop in (replace(first, var=tree.counter("k", size(self._steps)), stop=size(self._steps)), *others)
        ]
        self._position = tuple(size(loop.var) for loop in self._depth)
        self._shift = {first.var: self._position[0] + self._start}
        # The sums of a whole block are kept only if it takes several chunks to finish them.
        longest, is_deep = minimum(first.stop, self._chunk), minimum(maximum(first.stop - self._chunk, 0), 1)
        self._lets = tree.let("chunk", longest, 0, longest), tree.let("keeps_sums", is_deep, 0, is_deep)
        self._extents = (size(self._lets[0].symbol), *(loop.stop for loop in others))
        self._is_deep = size(self._lets[1].symbol)
        kept_rows = minimum(it.height, BLOCK_ROWS) * self._is_deep + self._height
        self._sums = Buffer("sums", value.dtype, (kept_rows, size(self._most_columns)))
        # Panel by panel where the columns are one run, and otherwise row by row. Padding spreads it over the cache.
        panels = ceil_div(minimum(it.width, self._most_columns), self._width)
        shape = (panels, self._extents[0] + 1, *self._extents[1:], size(self._width))
        shape = shape if len(it.columns) == 1 else (*self._extents, size(self._most_columns + self._width))
        self._packed = {part: Buffer("packed", part.dtype, shape) for part in it.right}
        # Rows that lie side by side are copied for several tiles at once, which uses up their cache lines.
        self._is_transposed = len(it.rows) == 1 and self._runs_along(it.left, it.rows[0].var)
        height = size(self._height)
        shape = (size(TILES_AT_ONCE), *self._extents, height) if self._is_transposed else (height, *self._extents)
        self._strips = {part: Buffer("strip", part.dtype, shape) for part in it.left}

    def build(self, workers: Size) -> Block:
        it = self._it
        batch = sizes.product(loop.stop for loop in it.batch)
        ways = expr.runtime("ways_left", batch, workers)
        across = tree.let("column_blocks", expr.runtime("strips", it.width, self._most_columns, ways), 0)
        ways = expr.runtime("ways_left", batch * across.symbol, workers)
        down = tree.let("row_blocks", expr.runtime("blocks", it.height, BLOCK_ROWS, ways), 0)
        width = tree.let("block_width", expr.runtime("strip_width", it.width, across.symbol, self._width), 0)
        height = tree.let("block_height", expr.runtime("strip_width", it.height, down.symbol, self._height), 0)

        def block(column_block: Size, row_block: Size) -> Iterator[Statement]:
            yield Let(self._column0, expr.integer(column_block * width.symbol))
            yield Let(self._row0, expr.integer(row_block * height.symbol))
            yield Let(self._rows, expr.integer(minimum(height.symbol, it.height - self._row0)))
            columns = Let(self._columns, expr.integer(minimum(width.symbol, it.width - self._column0)))
            yield If(expr.less(self._column0, it.width), (columns, *self._block()))

        blocks = tree.loop(
            "column_block", across.symbol, lambda c: [tree.loop("row_block", down.symbol, partial(block, c))]
        )
        note = f"a contraction, in register tiles of {self._height} x {self._width}"
        batches = (replace(loop, kind="parallel") for loop in it.batch)
        return *self._lets, across, down, width, height, *tree.nested(batches, (replace(blocks, note=note),))

    def _block(self) -> Iterator[Statement]:
        stop = self._it.depth[0].stop
        yield from map(Declare, [self._sums, *self._packed.values(), *self._strips.values()])
        top = tree.counter("i", size(self._rows))
        count = tree.let("count", minimum(size(self._rows) - top, self._height), 1, self._height)
        rows = (
            count,
            *self._pack_rows(size(top)),
            tree.loop("panel", self._panel_count, partial(self._tile, size(top))),
            If(expr.less(stop - 1, self._chunk + self._start), (self._epilogue(size(top), size(count.symbol)),)),
        )
        chunk = (
            Let(self._steps, expr.integer(minimum(self._chunk, stop - self._start))),
            *self._pack_columns(),
            For(top, ZERO, size(self._rows), rows, size(self._height)),
        )
        yield For(self._start, ZERO, maximum(stop, 1), chunk, self._chunk)  # an empty sum has an epilogue too

    @property
    def _panel_count(self) -> Size:
        return ceil_div(size(self._columns), self._width)

    def _at(self, loops: list[For], position: Size) -> tuple[list[Let], dict[Symbol, Size]]:
        """Several loops may make up the rows or the columns, as when a batch of matrices meets one of weights."""
        lets, values = [], {}
        for loop in reversed(loops[1:]):
            lets.append(tree.let(loop.var.name, position % loop.stop, 0))
            values[loop.var], position = size(lets[-1].symbol), position // loop.stop
        if lets:
            lets.append(tree.let(loops[0].var.name, position, 0))
        return lets, values | {loops[0].var: size(lets[-1].symbol) if lets else position}

    def _across(self, body: Callable[[Size, dict[Symbol, Size]], Iterable[Statement]]) -> For:
        """Over the block's columns, in runs along the last loop. `body` gets a column and the loops' values there."""
        *outer, last = self._it.columns
        first, end = size(self._column0), size(self._column0) + self._columns
        if not outer:
            return tree.loop("j", self._columns, lambda j: body(j, {last.var: first + j}))
        run = Symbol("run", 0)
        lets, values = self._at(outer, size(run))
        start = last.stop * run
        begin, stop = tree.let("begin", maximum(first - start, 0), 0), tree.let("end", minimum(end - start, last.stop))
        j = Symbol("j", 0)
        inside = tuple(body(start + j - first, values | {last.var: size(j)}))
        along = For(j, size(begin.symbol), size(stop.symbol), inside, kind="parallel")
        return For(run, first // last.stop, ceil_div(end, last.stop), (*lets, begin, stop, along))

    def _over_depth(self, body: Block) -> Block:
        return tree.substitute(tree.nested(self._depth, body), {})

    def _cell(self, packed: Buffer, panel: Size, j: Size) -> Expr:
        is_by_panel = len(self._it.columns) == 1
        index = (panel, *self._position, j) if is_by_panel else (*self._position, panel * self._width + j)
        return expr.load(packed, index)

    def _pack_columns(self) -> Iterator[Statement]:
        last = self._it.columns[-1]

        def copy(panel: Size, j: Size, values: dict[Symbol, Size]) -> Block:
            at = expr.substituter(self._shift | values)
            return tuple(Assign(self._cell(packed, panel, j), at(part)) for part, packed in self._packed.items())

        def across(wrap: Callable[[Block], Block]) -> For:
            def each(panel: Size) -> Block:
                first, count = panel * self._width + self._column0, size(self._columns) - panel * self._width
                width = minimum(count, self._width)
                return (tree.loop("j", width, lambda j: wrap(copy(panel, j, {last.var: first + j}))),)

            if len(self._it.columns) == 1:
                return tree.loop("panel", self._panel_count, each)
            return self._across(lambda j, values: wrap(copy(ZERO, j, values)))

        def clear(j: Size) -> Block:
            cells = (self._cell(packed, self._panel_count - 1, self._width - 1 - j) for packed in self._packed.values())
            return self._over_depth(tuple(Assign(cell, expr.const(0, cell.dtype)) for cell in cells))

        is_along = self._runs_along(self._it.right, last.var)
        ahead = self._hints(self._it.right, {last.var: size(self._column0)}, last.var, size(self._columns), ROWS_AHEAD)
        yield from self._over_depth((*ahead, across(tuple))) if is_along else (across(self._over_depth),)
        # What lies past the edge is computed and never used. Zeros keep that from being slow.
        yield tree.loop("j", self._panel_count * self._width - self._columns, clear)

    def _runs_along(self, parts: list[Expr], var: Symbol) -> bool:
        """Whether these are better read along that index than along the summed one."""
        reads = [Let(var, part) for part in parts]
        return cost.stride_cost(var, reads) <= (cost.stride_cost(self._it.depth[-1].var, reads) or 99)

    def _row(self, position: Size) -> Size:
        """Rows past the end repeat the last one."""
        return minimum(position + self._row0, self._it.height - 1)

    def _strip_cell(self, strip: Buffer, tile: Size, row: Size) -> Expr:
        return expr.load(strip, (tile, *self._position, row) if self._is_transposed else (row, *self._position))

    def _pack_rows(self, top: Size) -> Block:
        def copy(tile: Size, row: Size) -> tuple[list[Let], Block]:
            lets, values = self._at(self._it.rows, self._row(top + tile * self._height + row))
            at = expr.substituter(self._shift | values)
            return lets, tuple(Assign(self._strip_cell(to, tile, row), at(part)) for part, to in self._strips.items())

        def whole_row(row: Size) -> Block:
            lets, body = copy(ZERO, row)
            return *lets, *tree.substitute(tree.nested((replace(k, kind="parallel") for k in self._depth), body), {})

        if not self._is_transposed:
            return (tree.loop("r", self._height, whole_row),)
        count = minimum(ceil_div(size(self._rows) - top, self._height), TILES_AT_ONCE)
        tiles = tree.loop("t", count, lambda t: [tree.loop("r", self._height, lambda r: copy(t, r)[1], "unrolled")])
        return (If(expr.less(top % (TILES_AT_ONCE * self._height), 1), self._over_depth((tiles,))),)

    def _hints(self, parts: list[Expr], at: dict[Symbol, Size], var: Symbol, count: Size, ahead: int) -> Block:
        """Prefetches the runs along `var` that packing these will read, some steps on along the summed axis."""
        if (len(self._it.rows), len(self._it.columns), len(self._depth)) != (1, 1, 1):
            return ()
        step = minimum(self._position[0] + ahead + self._start, self._it.depth[0].stop - 1) if ahead else self._start
        start = expr.substituter(at | {self._it.depth[0].var: size(step)})
        reads = (read for read in expr.loads(*parts) if not read.args and read.stride(var) == 1)
        return tuple(Prefetch(start(read), expr.integer(count)) for read in reads)

    def _prefetch(self, top: Size, panel: Size) -> Iterator[Statement]:
        """With each of the first panels, one of the next tile's rows."""
        at = {self._it.rows[0].var: self._row(top + self._height + panel)}
        if hints := self._hints(self._it.left, at, self._it.depth[0].var, size(self._steps), 0):
            yield If(expr.less(panel, self._height), hints)

    def _sum(self, top: Size, row: Size, column: Size) -> Expr:
        return expr.load(self._sums, (top * self._is_deep + row, column))

    def _tile(self, top: Size, panel: Size) -> Block:
        update, dtype = self._it.update, self._sums.dtype
        tile = Buffer("tile", dtype, tuple(map(size, (self._height, self._vectors, self._lanes))), "vector")

        def each(statement: Callable[[Expr, Size, Size], Statement]) -> For:
            def vector(r: Size, v: Size) -> Block:
                def lane(k: Size) -> Block:
                    return (statement(expr.load(tile, (r, v, k)), r, v * self._lanes + k),)

                return (replace(tree.loop("lane", self._lanes, lane, "vector"), lanes=self._lanes),)

            return tree.loop(
                "r", self._height, lambda r: [tree.loop("v", self._vectors, partial(vector, r), "unrolled")], "unrolled"
            )

        def step(element: Expr, r: Size, j: Size) -> Statement:
            parts = {p: self._cell(packed, panel, j) for p, packed in self._packed.items()}
            which = top // self._height % TILES_AT_ONCE
            parts |= {part: self._strip_cell(strip, which, r) for part, strip in self._strips.items()}
            value = expr.substituter(self._shift)(expr.replace_parts(update.value, parts))
            return vectorise.fused(replace(update, target=element, value=value), self._target)

        def earlier(element: Expr, r: Size, j: Size) -> Statement:
            return Assign(element, self._sum(top, r, panel * self._width + j), combine=update.combine)

        return (
            *self._prefetch(top, panel),
            Declare(tile, fill=expr.const(functions.identity(update.combine, dtype), dtype)),
            *self._over_depth((each(step),)),
            If(expr.less(0, self._start), (each(earlier),)),
            each(lambda element, r, j: Assign(self._sum(top, r, panel * self._width + j), element)),
        )

    def _epilogue(self, top: Size, count: Size) -> For:
        def row(r: Size) -> Block:
            lets, at = self._at(self._it.rows, top + self._row0 + r)
            finish = self._across(
                lambda j, values: tree.substitute(self._it.epilogue(self._sum(top, r, j)), at | values)
            )
            return *lets, finish

        return tree.loop("r", count, row)
