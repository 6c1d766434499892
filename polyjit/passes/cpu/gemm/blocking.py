"""Decides where contractions are tiled.

One that shares its loop over rows with other work, as in attention, is given a strip of rows at a time. With only a
row or two there is nothing to reuse, and the loops run as they were.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ONE, Size, Symbol, minimum, size
from polyjit.ir.target import Target
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, If, Let, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction, recognise
from polyjit.passes.cpu.gemm.tiles import Tiling, tile_height
from polyjit.passes.cpu.gemm.windows import as_one_loop
from polyjit.passes.cpu.threads.sharing import in_parts

FEW_ROWS = 2
PARTS_PER_THREAD = 16  # so that a quicker core can take more of them
STRIP_ROWS = 132  # a multiple of every tile's height


def tile_contractions(block: Block, target: Target) -> Block:
    unknown = tree.defined_symbols(block)

    def visit(statements: Block, may_share: bool) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, For) and (tiled := _tiled(statement, target, unknown if may_share else None)):
                yield from tiled
            else:
                is_shared = isinstance(statement, For) and statement.kind != "sequential"
                yield tree.map_blocks(statement, partial(visit, may_share=may_share and not is_shared))

    return tuple(visit(block, True))


def _tiled(loop: For, target: Target, unknown: frozenset[Symbol] | None) -> Block | None:
    """Without `unknown`, the symbols that have no value on entry, the threads belong to a loop further out."""
    if tree.depth([loop]) < 3:
        return None
    speedup = target.vector_bytes // 4  # of a tile, over the plain loops that `work` is a measure for
    work, nest = cost.work((loop,)) // speedup, tree.perfect_nest(loop)
    count = tree.let("workers", cost.workers(work), 1, THREADS)
    workers = ONE if unknown is None else size(count.symbol)
    if found := recognise(loop):
        rows, (lets, blocks) = found.height, Tiling(found, target, found.height).build(workers)
        blocks = standing_for(blocks, tree.loops([loop]), "tiled")
    elif loop.kind == "parallel" and (strips := _in_strips(nest, workers, target)):
        rows, (lets, blocks) = nest[-1].trips, strips
    else:
        return None
    tiled: Block = (*lets, blocks)
    if unknown is not None and tree.has_bounded_temporaries(tiled, unknown | tree.defined_symbols(tiled)):
        most = size(THREADS) * PARTS_PER_THREAD
        parts = tree.let("parts", expr.runtime("parts", work // cost.PART_WORK, minimum(blocks.stop, most)), 1, most)
        tiled = (*lets, parts, in_parts([blocks], size(parts.symbol)))
    return _unless_few(rows, tiled if unknown is None else (count, *tiled), loop)


def _unless_few(rows: Size, tiled: Block, plain: For) -> Block:
    if sizes.nonnegative(rows - FEW_ROWS - 1):
        return tiled
    return (If(expr.less(FEW_ROWS, rows), tiled, tree.substitute((plain,), {})),)


def _in_strips(nest: list[For], workers: Size, target: Target) -> tuple[list[Let], For] | None:
    *batch, rows = nest
    private = [statement.buffer for statement in rows.body if isinstance(statement, Declare)]
    if not all(isinstance(statement, Assign | Declare | For) for statement in rows.body):
        return None
    if tree.depth(rows.body) < 2 or any(rows.var in sizes.symbols_of(buffer.shape) for buffer in private):
        return None
    # The right operands are packed anew for each strip. That costs more once they have left the cache.
    packed = sizes.bound_over(cost.footprint(rows.body), tree.defined_symbols(nest[:1]).__contains__, largest=True)
    most = STRIP_ROWS * minimum(sizes.maximum((packed or ONE) // (4 * cost.CACHE_BYTES), 1), 4)
    longest = tree.let("longest", most, STRIP_ROWS, most)
    strip_rows = minimum(sizes.maximum(rows.trips, 0), longest.symbol)
    first, count = Symbol(f"{rows.var.name}0", rows.start), Symbol("strip_rows", 0, strip_rows)
    wide = {buffer: buffer.reshaped((strip_rows, *buffer.shape)) for buffer in private}

    def over_strip(statements: Block) -> For:
        def body(row: Size) -> Block:
            def widen(access: Expr) -> Expr | None:
                is_wide = access.buffer in wide
                return expr.load(wide[access.buffer], (row, *access.index), access.args) if is_wide else None

            return tree.replace_accesses(tree.substitute(statements, {rows.var: row + first}), widen)

        return tree.loop(rows.var.name, count, body)

    found: dict[Statement, Contraction] = {
        s: it for s in rows.body if isinstance(s, For) and (it := recognise(over_strip((s,))))
    }
    if not found:
        return None

    def stages() -> Iterator[Statement]:
        runs = [tuple(run) for _, run in groupby(rows.body, key=found.get)]
        for run in runs:
            elsewhere = tree.used_buffers(s for other in runs if other is not run for s in other)
            escaping = [s for s in run if isinstance(s, Declare) and s.buffer in elsewhere]
            yield from (Declare(wide[declare.buffer]) for declare in escaping)
            if run[0] in found:
                lets, blocks = Tiling(found[run[0]], target, rows.trips).build(ONE)
                yield from lets
                yield standing_for(blocks, tree.loops(run), "tiled")
            elif tree.assignments(run):
                yield over_strip(tuple(statement for statement in run if statement not in escaping))

    ways = expr.runtime("ways_left", sizes.product(loop.trips for loop in batch), workers)
    strips = tree.let("strips", expr.runtime("blocks", rows.trips, longest.symbol, ways), 0)
    height = tree.let("strip_height", expr.runtime("strip_width", rows.trips, strips.symbol, tile_height(target)), 0)

    def strip(number: Size) -> Iterator[Statement]:
        yield Let(first, expr.integer(rows.start + number * height.symbol))
        yield Let(count, expr.integer(sizes.maximum(minimum(height.symbol, rows.stop - first), 0)))
        yield from stages()

    each = as_one_loop("task" if batch else "strip", [*batch, tree.loop("strip", strips.symbol, strip)])
    each = replace(each, origin=rows.origin, note="a strip of rows at a time")
    return [longest, strips, height], standing_for(each, nest)
