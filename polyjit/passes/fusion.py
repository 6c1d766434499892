"""Fuses loops that were scheduled apart: those that the user wrote, and those on either side of a contraction.

    for i: y[i] = 2 * x[i]       =>    for i:
    for i: s += y[i]                       y[i] = 2 * x[i]; s += y[i]

The loops must share an array and a range, and the fused loop must still have no dependence between its iterations.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.tree import Block, Check, Declare, For, Statement
from polyjit.passes.visiting import is_directed
from polyjit.polyhedral import legality
from polyjit.polyhedral.statement import is_contraction, masks_row_ends

MAX_ROW_NESTS = 6
MAX_ROW_CONTRACTIONS = 2


def fuse_loops(block: Block, *, in_loop: bool = False) -> Block:
    def inside(item: Statement) -> Statement:
        if isinstance(item, For) and item.directive:
            return item
        return tree.map_blocks(item, partial(fuse_loops, in_loop=in_loop or isinstance(item, For)))

    return tuple(map(inside, _fuse_neighbours(_fuse_rows(block), in_loop)))


def _fused(loops: list[For], reason: str) -> For | None:
    if not tree.holds(loops, Check) and not any(loop.kind == "sequential" or is_directed(loop) for loop in loops):
        with suppress(schedule.Illegal):
            return schedule.fuse(loops, reason, keep_parallel=True)
    return None


def _contracts(statement: Statement) -> bool:
    counters = frozenset(loop.var for loop in tree.loops([statement]))
    return any(
        is_contraction(expr.loads(update.value), counters & update.target.symbols, counters - update.target.symbols)
        for update in tree.assignments([statement])
        if update.combine
    )


def _fuse_neighbours(block: Block, in_loop: bool) -> list[Statement]:
    result: list[Statement] = []
    latest: For | None = None
    for statement in block:
        if isinstance(statement, For):
            if latest and _pays(latest, statement, in_loop):
                between = tuple(result[result.index(latest) + 1 :])
                if legality.commute(between, latest) and (fused := _fused([latest, statement], "they share an array")):
                    result.remove(latest)
                    statement = fused
            latest = statement
        result.append(statement)
    return result


def _pays(a: For, b: For, in_loop: bool) -> bool:
    """ISL has already had its say on two nests of array operations, but not on their innermost reductions."""
    if (a.start, a.stop) != (b.start, b.stop) or _contracts(a) or _contracts(b):
        return False
    both_reduce = in_loop and a.kind == b.kind == "reduction" and tree.depth([a, b]) == 1
    common = tree.used_buffers([a]) & tree.used_buffers([b])
    has_steps = any(loop.origin for loop in tree.loops(b.body))  # such as a filter's taps, which add to what `a` starts
    starts = has_steps and not tree.lasting_writes([a]).isdisjoint(tree.lasting_writes([b]))
    take_turns = not _interleaved(a).isdisjoint(_interleaved(b))
    return bool(a.origin or b.origin or both_reduce or starts or take_turns) and any(buffer.shape for buffer in common)


def _interleaved(loop: For) -> set[Buffer]:
    """The arrays of which it writes one part of each pair, as of a complex number, and so shares cache lines."""
    targets = (assign.target for assign in tree.assignments(loop.body) if assign.target.index)
    return {target.buffer for target in targets if target.buffer.shape[-1] == 2 and not target.index[-1].symbols}


def _fuse_rows(block: Block) -> Block:
    """A matrix of products that is only reduced or masked along its rows, as in attention, is made a row at a time."""
    items = list(block)
    temporaries = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.role == "temporary"}
    used = [tree.used_buffers([item]) for item in items]
    start = 0
    while start < len(items):
        if isinstance(items[start], For) and _contracts(items[start]):
            wide, stop = _lifetime(items, used, start, temporaries)
            if wide and (fused := _by_rows(tuple(items[start:stop]), wide)):
                items[start:stop], used[start:stop] = fused, [tree.used_buffers([item]) for item in fused]
                start += len(fused) - 1
        start += 1
    return tuple(items)


def _lifetime(
    items: list[Statement], used: list[frozenset[Buffer]], start: int, temporaries: set[Buffer]
) -> tuple[set[Buffer], int]:
    """A contraction's result with the temporaries of its shape that come from it, and where the last of them dies."""
    later = frozenset().union(*used[start + 1 :])
    wide = {buffer for buffer in tree.written_buffers([items[start]]) & later if len(buffer.shape) > 1}
    shapes = {buffer.shape for buffer in wide}
    if len(shapes) != 1 or not wide <= temporaries:
        return set(), start
    stop = start + 1
    for k in range(start + 1, len(items)):
        if not wide.isdisjoint(used[k]):
            wide |= {buffer for buffer in tree.written_buffers([items[k]]) & temporaries if buffer.shape in shapes}
            stop = k + 1
    return wide, stop


def _by_rows(span: Block, wide: set[Buffer]) -> Block | None:
    nests = [statement for statement in span if isinstance(statement, For)]
    others = tuple(statement for statement in span if not isinstance(statement, For))
    plain = [nest for nest in nests if not _contracts(nest)]
    if len(nests) > MAX_ROW_NESTS or len(nests) - len(plain) > MAX_ROW_CONTRACTIONS:
        return None
    if not any(loop.kind == "reduction" or _is_triangular(loop, wide) for loop in tree.loops(plain)):
        return None
    if not all(legality.commute(tuple(s for s in span[span.index(nest) :] if s in others), nest) for nest in nests):
        return None
    ordered = [_rows_outermost(nest, wide) for nest in nests]
    ranks = {rank for _, rank in ordered}
    fused = _fused_to_depth([nest for nest, _ in ordered], min(ranks)) if len(ranks) == 1 and 0 not in ranks else None
    return None if fused is None else (*others, fused)


def _is_triangular(rows: For, wide: set[Buffer]) -> bool:
    values = list(tree.all_expressions(rows.body))
    return any(masks_row_ends(values, wide, rows.var, columns.var) for columns in tree.loops(rows.body))


def _rows_outermost(outer: For, wide: set[Buffer]) -> tuple[For, int]:
    """The nest with the loops that pick a row outermost, in the order of the axes, and how many those are."""
    nest = tree.perfect_nest(outer)
    rows = {access.index[:-1] for access in tree.accesses([outer]) if access.buffer in wide}
    by_index = {sizes.size(loop.var): loop for loop in nest}
    index = [entry for row in rows for entry in row if entry != 0]
    if outer.kind != "parallel" or len(rows) != 1 or len(set(index)) < len(index) or not by_index.keys() >= set(index):
        return outer, 0
    leading = [by_index[entry] for entry in index]
    order = [*leading, *(loop for loop in nest if loop not in leading)]
    return schedule.reorder(nest, order, "the loops over rows are to be fused"), len(leading)


def _fused_to_depth(nests: list[For], depth: int) -> For | None:
    fused = _fused(nests, "the matrix between them is then needed a row at a time")
    if fused is None or fused.kind != "parallel":
        return None
    if depth == 1:
        return fused
    inner = _fused_to_depth([loop for loop in fused.body if isinstance(loop, For)], depth - 1)
    return inner and replace(fused, body=(inner,))
