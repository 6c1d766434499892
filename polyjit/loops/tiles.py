"""Cache blocks, packing and a register tile for one contraction.

For each block of columns and each chunk of the summed axis, the right operand is packed into panels that stay in L2.
A few rows of the left one, which stay in L1, then meet each panel in a tile of registers. Whatever computes an
operand is done while packing it, and the epilogue runs on those few rows as soon as their sums are complete.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Shape, Size, Symbol, ceil_div, maximum, minimum, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Statement
from polyjit.loops import vectorise
from polyjit.loops.contractions import Contraction

BLOCK_ROWS = 1056  # rows that share one packing; a multiple of every tile's height
BLOCK_COLUMNS = 128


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
        self._most_columns = BLOCK_COLUMNS + -BLOCK_COLUMNS % self._width
        first, *others = it.depth
        column_bytes = self._most_columns * sum(part.dtype.itemsize for part in it.right)
        inner = sizes.product(loop.stop for loop in others)
        self._chunk = maximum(size(cost.CACHE_BYTES // column_bytes) // inner, 1)

        self._row0, self._column0 = Symbol("row0", 0), Symbol("column0", 0)
        self._rows = Symbol("rows", None, minimum(it.height, BLOCK_ROWS))
        self._columns = Symbol("columns", 1, minimum(it.columns.stop, self._most_columns))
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
        panels = ceil_div(minimum(it.columns.stop, self._most_columns), self._width)
        self._panels = {p: Buffer("panels", p.dtype, (panels, *self._extents, size(self._width))) for p in it.right}
        self._strips = {p: Buffer("strip", p.dtype, self._strip_index(p, None)) for p in it.left if self._is_copied(p)}

    def build(self, workers: Size) -> Block:
        it = self._it
        batch = sizes.product(loop.stop for loop in it.batch)
        ways = expr.runtime("ways_left", batch, workers)
        across = tree.let("column_blocks", expr.runtime("strips", it.columns.stop, self._most_columns, ways), 0)
        ways = expr.runtime("ways_left", batch * across.symbol, workers)
        down = tree.let("row_blocks", expr.runtime("blocks", it.height, BLOCK_ROWS, ways), 0)
        width = tree.let("block_width", expr.runtime("strip_width", it.columns.stop, across.symbol, self._width), 0)
        height = tree.let("block_height", expr.runtime("strip_width", it.height, down.symbol, self._height), 0)

        def block(column_block: Size, row_block: Size) -> Iterator[Statement]:
            yield Let(self._column0, expr.integer(column_block * width.symbol))
            yield Let(self._row0, expr.integer(row_block * height.symbol))
            yield Let(self._rows, expr.integer(minimum(height.symbol, it.height - self._row0)))
            columns = Let(self._columns, expr.integer(minimum(width.symbol, it.columns.stop - self._column0)))
            yield If(expr.less(self._column0, it.columns.stop), (columns, *self._block()))

        blocks = tree.loop(
            "column_block", across.symbol, lambda c: [tree.loop("row_block", down.symbol, partial(block, c))]
        )
        note = f"a contraction, in register tiles of {self._height} x {self._width}"
        batches = (replace(loop, kind="parallel") for loop in it.batch)
        return *self._lets, across, down, width, height, *tree.nested(batches, (replace(blocks, note=note),))

    def _block(self) -> Iterator[Statement]:
        stop = self._it.depth[0].stop
        yield from map(Declare, [self._sums, *self._panels.values(), *self._strips.values()])
        yield from self._padding()
        top = tree.counter("i", size(self._rows))
        count = tree.let("count", minimum(size(self._rows) - top, self._height), 1, self._height)
        rows = (
            count,
            *self._pack_rows(size(top), size(count.symbol)),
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

    def _at_row(self, row: Size) -> dict[Symbol, Size]:
        """Several loops may make up the rows, as when a batch of matrices meets one matrix of weights."""
        values = {}
        for loop in reversed(self._it.rows[1:]):
            values[loop.var], row = row % loop.stop, row // loop.stop
        return values | {self._it.rows[0].var: row}

    def _over_depth(self, body: Block) -> Block:
        return tree.substitute(tree.nested(self._depth, body), {})

    def _padding(self) -> Iterator[Statement]:
        """What lies past the edge is computed and never used. Zeros keep that from being slow."""
        cells = sizes.product(self._extents)
        for panels in self._panels.values():
            last = (self._panel_count - 1, *[ZERO] * len(self._extents))
            yield If(expr.less(0, size(self._columns) % self._width), (_zeros(panels, last, cells * self._width),))
        for strip in self._strips.values():
            yield _zeros(strip, (ZERO,) * (len(strip.shape) - 1), cells * self._height)

    def _pack_columns(self) -> Block:
        it = self._it

        def copy(panel: Size, j: Size) -> Iterator[Statement]:
            at = expr.substituter(self._shift | {it.columns.var: panel * self._width + j + self._column0})
            return (Assign(expr.load(to, (panel, *self._position, j)), at(part)) for part, to in self._panels.items())

        def across(panel: Size, body: Callable[[Size], Iterable[Statement]]) -> For:
            return tree.loop("j", minimum(size(self._columns) - panel * self._width, self._width), body)

        if self._runs_along(it.right, it.columns.var):
            row = tree.loop("panel", self._panel_count, lambda p: [across(p, partial(copy, p))])
            return self._over_depth((row,))
        return (
            tree.loop("panel", self._panel_count, lambda p: [across(p, lambda j: self._over_depth((*copy(p, j),)))]),
        )

    def _runs_along(self, parts: list[Expr], var: Symbol) -> bool:
        """Whether these are better read along that index than along the summed one."""
        reads = [Let(var, part) for part in parts]
        return cost.stride_cost(var, reads) <= (cost.stride_cost(self._it.depth[-1].var, reads) or 99)

    def _is_copied(self, part: Expr) -> bool:
        """Rows that lie in memory as a tile reads them are used where they are."""
        return part.op != "load" or len(self._it.rows) > 1 or part.stride(self._it.depth[-1].var) not in (0, 1)

    def _strip_index(self, part: Expr, row: Size | None) -> Shape:
        """Without a row, the shape."""
        depth, row = (self._extents, size(self._height)) if row is None else (self._position, row)
        is_transposed = len(self._it.rows) == 1 and self._runs_along([part], self._it.rows[0].var)
        return (*depth, row) if is_transposed else (row, *depth)

    def _pack_rows(self, top: Size, count: Size) -> Iterator[Statement]:
        for part, strip in self._strips.items():
            row = tree.counter("r", count)
            index = self._strip_index(part, size(row))
            value = expr.substituter(self._shift | self._at_row(top + self._row0 + row))(part)
            loops = [replace(loop, kind="parallel") for loop in (For(row, ZERO, count, ()), *self._depth)]
            loops.sort(key=lambda loop: index.index(size(loop.var)))
            yield from tree.substitute(tree.nested(loops, (Assign(expr.load(strip, index), value),)), {})

    def _sum(self, top: Size, row: Size, column: Size) -> Expr:
        return expr.load(self._sums, (top * self._is_deep + row, column))

    def _tile(self, top: Size, panel: Size) -> Block:
        it, update, dtype = self._it, self._it.update, self._sums.dtype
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
            parts = {part: expr.load(panels, (panel, *self._position, j)) for part, panels in self._panels.items()}
            parts |= {part: expr.load(strip, self._strip_index(part, r)) for part, strip in self._strips.items()}
            row = minimum(top + self._row0 + r, it.height - 1)  # rows past the end repeat the last one
            value = expr.substituter(self._shift | self._at_row(row))(expr.replace_parts(update.value, parts))
            return vectorise.fused(replace(update, target=element, value=value), self._target)

        def earlier(element: Expr, r: Size, j: Size) -> Statement:
            return Assign(element, self._sum(top, r, panel * self._width + j), combine=update.combine)

        return (
            Declare(tile, fill=expr.const(functions.identity(update.combine, dtype), dtype)),
            *self._over_depth((each(step),)),
            If(expr.less(0, self._start), (each(earlier),)),
            each(lambda element, r, j: Assign(self._sum(top, r, panel * self._width + j), element)),
        )

    def _epilogue(self, top: Size, count: Size) -> For:
        def element(r: Size, j: Size) -> Block:
            at = self._at_row(top + self._row0 + r) | {self._it.columns.var: j + self._column0}
            return tree.substitute(self._it.epilogue(self._sum(top, r, j)), at)

        return tree.loop("r", count, lambda r: [tree.loop("j", self._columns, partial(element, r))])


def _zeros(buffer: Buffer, start: Shape, count: Size) -> For:
    """Clears elements that lie end to end."""
    return tree.loop(
        "k", count, lambda k: [Assign(expr.load(buffer, (*start, k)), expr.const(0, buffer.dtype))], "simd"
    )
