"""Decides where contractions are tiled.

    for i, j:                              for block:  # on threads
        for k:                       =>        for chunk of k:
            c[i, j] += a[i, k] * b[k, j]           pack b
                                                   for 6 rows, for each panel: micro-kernel

`contractions.py` has the condition. One that shares its loop over rows with other work, as in attention, is given a
strip of rows at a time. With few rows there is little to reuse. Plain matrices then take the kernels of `thin.py`,
and any other loops over a row or two run as they were.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, trace, tree
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import ONE, Size, Symbol, minimum, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, Let, Statement
from polyjit.passes.cpu.gemm import masks, slices
from polyjit.passes.cpu.gemm.contractions import Contraction, recognise
from polyjit.passes.cpu.gemm.nests import tile_nest
from polyjit.passes.cpu.gemm.thin import Thin, turned
from polyjit.passes.cpu.gemm.tiles import Tiling, tile_height
from polyjit.passes.visiting import attempt
from polyjit.schedule.distribution import statement_groups


def tile_contractions(block: Block, machine: Machine) -> Block:
    unknown = tree.defined_symbols(block)

    def visit(statements: Block, may_share: bool) -> Iterator[Statement]:
        for statement in statements:
            tiled = attempt(partial(_tiled, machine, unknown if may_share else None), statement)
            if tiled := tiled or attempt(partial(tile_nest, machine=machine, may_share=may_share), statement):
                yield from tiled
            else:
                is_shared = isinstance(statement, For) and statement.kind != "sequential"
                yield tree.map_blocks(statement, partial(visit, may_share=may_share and not is_shared))

    return tuple(visit(block, True))


def _tiled(machine: Machine, unknown: frozenset[Symbol] | None, loop: For) -> Block | None:
    """Without `unknown`, the symbols that have no value on entry, the threads belong to a loop further out."""
    if tree.depth([loop]) < 3:
        return None
    speedup = machine.vector_bytes // 4  # of a tile, over the plain loops that `work` is a measure for
    work, nest, found = cost.work((loop,)) // speedup, tree.perfect_nest(loop), recognise(loop)
    found = found and turned(found, machine)
    first: Block = ()
    last: Block = ()
    if found and unknown is not None and slices.is_tall(found, machine):
        first, found, last = slices.in_slices(found, machine)
    thin = Thin.of(found, machine, unknown) if found and unknown is not None else None
    ahead, each_thread = list[Let](), size(machine.blocks_per_thread)
    if thin:  # its time goes into reading the matrix, of which a thread's share may still be in its cache
        ahead = [thin.test, tree.let("work", sizes.maximum(work, thin.holds * thin.work(machine)), 0)]
        work, each_thread = ahead[-1].symbol.size, sizes.maximum(each_thread * (1 - thin.holds), 1)
    count = tree.let("workers", cost.workers(work, machine), 1, THREADS)
    workers = ONE if unknown is None else size(count.symbol)
    if found:
        rows, (lets, blocks) = found.height, _blocks(found, tree.loops([loop]), found.height, workers, machine, thin)
    elif loop.kind == "parallel" and (strips := _in_strips(nest, workers, machine)):
        rows, (lets, blocks) = nest[-1].trips, strips
    else:
        return None
    tiled: Block = (*lets, blocks)
    whole = (*first, *ahead, *tiled)
    if unknown is not None and tree.has_bounded_temporaries(whole, unknown | tree.defined_symbols(whole)):
        wanted = expr.runtime("parts", work // machine.part_work, minimum(blocks.stop, each_thread * THREADS))
        parts = tree.let("parts", wanted, 1, size(THREADS) * machine.blocks_per_thread)
        tiled = (*lets, parts, *schedule.parallelise([blocks], parts.symbol, "it may have enough work"))
    tiled = tiled if unknown is None else (*first, *ahead, count, *tiled, *last)
    if thin:
        return tiled
    return schedule.specialise(
        expr.less(machine.plain_rows, rows), tiled, (loop,), "a row or two have nothing to reuse"
    )


def _blocks(
    it: Contraction, loops: list[For], rows: Size, workers: Size, machine: Machine, thin: Thin | None = None
) -> tuple[list[Let], For]:
    lets, blocks = Tiling(it, machine, rows, thin=thin).build(workers)
    reason = "each operand is reused along an axis of the other"
    return lets, trace.record(standing_for(blocks, loops, "tiled"), "micro-kernel", loops, reason)


def _in_strips(nest: list[For], workers: Size, machine: Machine) -> tuple[list[Let], For] | None:
    """Strip-mines the loop over rows, and distributes it so that each contraction in it has a strip to itself."""
    *batch, rows = nest
    if tree.depth(rows.body) < 2 or not all(isinstance(statement, Assign | Declare | For) for statement in rows.body):
        return None
    # The right operands are packed anew for each strip. That costs more once they have left the cache.
    varying = tree.defined_symbols(nest[:1]).__contains__
    packed = sizes.bound_over(cost.footprint(rows.body, machine), varying, largest=True)
    most = machine.strip_rows * minimum(sizes.maximum((packed or ONE) // (4 * machine.resident_bytes), 1), 4)
    longest = tree.let("longest", most, machine.strip_rows, most)
    room = minimum(sizes.maximum(rows.trips, 0), longest.symbol)
    ways = expr.runtime("ways_left", sizes.product(loop.trips for loop in batch), workers)
    count = tree.let("strips", expr.runtime("blocks", rows.trips, longest.symbol, ways), 0)
    height = tree.let("strip_height", expr.runtime("strip_width", rows.trips, count.symbol, tile_height(machine)), 0)

    reason = "a contraction in it needs several rows at once"
    strips = schedule.split(rows, height.symbol, reason, most=room, strips=count.symbol.size)
    limits, strip = masks.without_unread_columns(strips.within(rows))
    distributed = partial(schedule.distribute, strip, reason=reason, room=room, leading=True)
    alone = (part for part in distributed(statement_groups(strip.body)) if tree.depth([part]) > 1)
    inner = (statement for statement in strip.body if isinstance(statement, For))
    found: set[Statement] = {loop for loop, part in zip(inner, alone, strict=True) if _contraction(part)}
    if not found:
        return None
    stages: list[Statement] = [*limits]
    for part in distributed([tuple(run) for _, run in groupby(strip.body, key=lambda s: s in found and s)]):
        if it := _contraction(part):
            if masks.may_end_in_zeros(it, tuple(stages)):
                search, it = masks.without_trailing_zeros(it, machine)
                stages += search
            lets, part = _blocks(it, tree.loops([part])[1:], rows.trips, ONE, machine)
            stages += lets
        stages.append(part)
    name, reason = "task" if batch else "strip", "threads can then share the strips in any number of parts"
    each = schedule.coalesce([*batch, strips.around(stages)], reason, name=name)
    return [longest, count, height], standing_for(replace(each, note="a strip of rows at a time"), nest)


def _contraction(part: Statement) -> Contraction | None:
    return recognise(part) if isinstance(part, For) and len(part.body) == 1 else None
