"""Register tiles for contractions: reductions in which each operand is reused along an axis of the other.

    for i, j: acc = start; for k: acc += f(A(i, k), B(k, j)); epilogue

becomes, for each block of rows and each panel of columns: pack B's panel, then hold a few rows by a few vectors of
accumulators in registers while k runs. `f` and the reduction can be anything, so distances tile as `@` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from polyjit.ir import expr, functions, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Size, Symbol, ceil_div, minimum, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, Let, Statement
from polyjit.loops import cost, vectorise

BLOCK_ROWS = 528  # rows that share one packing of a panel; a multiple of every tile's height
PANEL_BYTES = 65_536  # a panel stays in L2


@dataclass(frozen=True, eq=False)
class _Contraction:
    batch: list[For]
    rows: For
    columns: For
    depth: list[For]
    update: Assign
    packed: list[Expr]  # the largest parts of the value that vary along the columns, and not along the rows
    epilogue: Block


def tile_contractions(block: Block, target: Target) -> Block:
    result: list[Statement] = []
    for statement in block:
        found = _recognise(statement) if isinstance(statement, For) and statement.kind == "parallel" else None
        if found:
            result += _Tiling(found, target).build()
        else:
            result.append(tree.map_blocks(statement, lambda inner: tile_contractions(inner, target)))
    return tuple(result)


def _recognise(outer: For) -> _Contraction | None:
    nest = tree.perfect_nest(outer)
    body = nest[-1].body
    steps = [statement for statement in body if not isinstance(statement, Declare)]
    match steps:
        case [Assign() as start, For(kind="reduction") as reduction, *rest] if all(isinstance(s, Assign) for s in rest):
            depth = tree.perfect_nest(reduction)
        case _:
            return None
    match depth[-1].body:
        case (Assign() as update,) if update.target is start.target and start.value.op == "const" and not start.combine:
            pass
        case _:
            return None
    indices = {loop.var for loop in nest}
    if (
        any(loop.start != 0 or loop.stop.symbols & indices for loop in nest + depth)
        or update.target.buffer in update.value.buffers
    ):
        return None
    if any(part.op in functions.TRANSCENDENTAL for part in expr.walk(update.value)):
        return None  # the arithmetic outweighs the loads that a tile saves
    epilogue = tuple(statement for statement in body if statement is not reduction)
    by_stride = sorted(nest, key=lambda loop: cost.stride_cost(loop.var, [start, *rest]))
    for columns in by_stride:
        for rows in (loop for loop in by_stride if loop is not columns):
            packed = _packed(update.value, rows.var, columns.var)
            if packed and any(rows.var in read.symbols for read in expr.loads(update.value)):
                batch = [loop for loop in nest if loop not in (rows, columns)]
                return _Contraction(batch, rows, columns, depth, update, packed, epilogue)
    return None


def _packed(value: Expr, row: Symbol, column: Symbol) -> list[Expr] | None:
    if column not in value.symbols:
        return []
    if row not in value.symbols:
        return [value]
    if value.op not in functions.FUNCTIONS:
        return None
    parts = [_packed(arg, row, column) for arg in value.args]
    return None if None in parts else list(dict.fromkeys(part for found in parts for part in found or ()))


class _Tiling:
    def __init__(self, contraction: _Contraction, target: Target) -> None:
        self._it, self._target = contraction, target
        update = contraction.update
        varying = [p for p in expr.walk(update.value) if {contraction.rows.var, contraction.columns.var} <= p.symbols]
        self._lanes = vectorise.lanes_for([*varying, *(arg for part in varying for arg in part.args)], target)
        self._vectors = target.registers // 8
        self._height = 6 if target.fma else 4
        self._panel_width = self._vectors * self._lanes
        inner = sizes.product(loop.stop for loop in contraction.depth[1:])
        limit = PANEL_BYTES // (self._vectors * target.vector_bytes)
        self._panel_depth = sizes.maximum(size(limit) // inner, 1)

        self._row0, self._column0 = Symbol("row0", 0), Symbol("column0", 0)
        self._rows = Symbol("rows", None, minimum(contraction.rows.stop, BLOCK_ROWS))
        self._columns = Symbol("columns", 1, self._panel_width)
        padded = minimum(contraction.rows.stop + self._height, BLOCK_ROWS)
        self._sums = Buffer("block", update.value.dtype, (padded, size(self._panel_width)))
        extents = (
            minimum(contraction.depth[0].stop, self._panel_depth),
            *(d.stop for d in contraction.depth[1:]),
        )
        self._panels = {
            part: Buffer("panel", part.dtype, (*extents, size(self._panel_width))) for part in contraction.packed
        }

    def build(self) -> Block:
        it = self._it
        count, height = Symbol("row_blocks", 0, it.rows.stop), Symbol("block_rows", 0, BLOCK_ROWS)
        before = (
            Let(count, expr.integer(ceil_div(it.rows.stop, BLOCK_ROWS))),
            Let(height, expr.runtime("strip_width", it.rows.stop, count, self._height)),
        )

        def block(row_block: Size, panel: Size) -> Iterator[Statement]:
            yield Let(self._row0, expr.integer(row_block * height))
            yield Let(self._rows, expr.integer(minimum(height, it.rows.stop - self._row0)))
            yield Let(self._column0, expr.integer(panel * self._panel_width))
            yield Let(self._columns, expr.integer(minimum(self._panel_width, it.columns.stop - self._column0)))
            yield from map(Declare, [self._sums, *self._panels.values()])
            yield self._start()
            yield self._accumulate()
            yield self._finish()

        panels = ceil_div(it.columns.stop, self._panel_width)
        blocks = tree.loop("row_block", count, lambda r: [tree.loop("panel_index", panels, lambda p: block(r, p))])
        return *before, *tree.nested(it.batch, (blocks,))

    def _identity(self) -> Expr:
        dtype = self._sums.dtype
        return expr.const(functions.identity(self._it.update.combine, dtype), dtype)

    def _start(self) -> For:
        def row(i: Size) -> Block:
            return (
                tree.loop(
                    "j",
                    self._panel_width,
                    lambda j: [Assign(expr.load(self._sums, (i, j)), self._identity())],
                ),
            )

        return tree.loop("i", ceil_div(size(self._rows), self._height) * self._height, row)

    def _accumulate(self) -> For:
        first = self._it.depth[0]
        start = tree.counter(f"{first.var.name}0", first.stop)
        steps = tree.counter(first.var.name, minimum(self._panel_depth, first.stop - start))
        depth = [
            replace(first, var=steps, stop=minimum(self._panel_depth, first.stop - start)),
            *self._it.depth[1:],
        ]
        depth = [replace(loop, kind="sequential") for loop in depth]
        shift = {first.var: size(start) + steps}
        position = [size(loop.var) for loop in depth]

        def pack(j: Size) -> Iterator[Statement]:
            at = expr.substituter(shift | {self._it.columns.var: j + self._column0})
            return (Assign(expr.load(panel, (*position, j)), at(part)) for part, panel in self._panels.items())

        def pad(j: Size) -> Iterator[Statement]:
            return (
                Assign(expr.load(p, (*position, j + self._columns)), expr.const(0, p.dtype))
                for p in self._panels.values()
            )

        packing = (
            tree.loop("j", self._columns, pack),
            tree.loop("j", self._panel_width - size(self._columns), pad),
        )
        tile_row = tree.counter("i", size(self._rows))
        tiles = For(tile_row, ZERO, size(self._rows), self._tile(size(tile_row), depth, shift), size(self._height))
        body = (*tree.substitute(tree.nested(depth, packing), {}), tiles)
        return For(start, ZERO, first.stop, body, self._panel_depth)

    def _tile(self, top: Size, depth: list[For], shift: dict[Symbol, Size]) -> Block:
        it, update = self._it, self._it.update
        tile = Buffer("tile", self._sums.dtype, tuple(map(size, (self._height, self._vectors, self._lanes))), "vector")

        def each(statement: Callable[[Expr, Size, Size], Statement]) -> For:
            def vector(r: Size, v: Size) -> Block:
                lanes = tree.loop(
                    "lane",
                    self._lanes,
                    lambda k: [statement(expr.load(tile, (r, v, k)), r, v * self._lanes + k)],
                    "vector",
                )
                return (replace(lanes, lanes=self._lanes),)

            return tree.loop(
                "r",
                self._height,
                lambda r: [tree.loop("v", self._vectors, lambda v: vector(r, v), "unrolled")],
                "unrolled",
            )

        def step(element: Expr, r: Size, j: Size) -> Statement:
            position = [size(loop.var) for loop in depth]
            value = expr.replace_parts(
                update.value, {part: expr.load(panel, (*position, j)) for part, panel in self._panels.items()}
            )
            # Rows past the end repeat the last one, and their sums are never read.
            row = minimum(top + self._row0 + r, it.rows.stop - 1)
            return vectorise.accumulate(
                element, expr.substituter(shift | {it.rows.var: row})(value), update, self._target
            )

        return (
            Declare(tile, fill=self._identity()),
            *tree.nested(depth, (each(step),)),
            each(lambda element, r, j: Assign(expr.load(self._sums, (top + r, j)), element, combine=update.combine)),
        )

    def _finish(self) -> For:
        it = self._it
        accumulator = it.update.target
        start = tree.assignments(it.epilogue)[0]

        def element(i: Size, j: Size) -> Block:
            total = expr.cast(expr.load(self._sums, (i, j)), accumulator.dtype)
            if start.value is not self._identity_as(accumulator):
                total = expr.call(it.update.combine, start.value, total)
            body = tuple(replace(s, value=total) if s is start else s for s in it.epilogue)
            later = [assign.target for assign in tree.assignments(body)[1:]]
            if accumulator.buffer in tree.declared_buffers(body) and accumulator not in later:
                # Read from the block directly, so that a float32 sum does not pass through a double.
                rest = [
                    s
                    for s in it.epilogue
                    if s is not start and not (isinstance(s, Declare) and s.buffer is accumulator.buffer)
                ]
                body = tree.replace_accesses(tuple(rest), {accumulator: total}.get)
            return tree.substitute(body, {it.rows.var: i + self._row0, it.columns.var: j + self._column0})

        return tree.loop("i", self._rows, lambda i: [tree.loop("j", self._columns, lambda j: element(i, j))])

    def _identity_as(self, accumulator: Expr) -> Expr:
        return expr.cast(self._identity(), accumulator.dtype)
