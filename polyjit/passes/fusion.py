"""Fuses loops that were scheduled apart: those that the user wrote, and those on either side of a contraction.

    for i: y[i] = 2 * x[i]       =>    for i:
    for i: s += y[i]                       y[i] = 2 * x[i]; s += y[i]

The loops must share an array and a range, and the fused loop must still have no dependence between its iterations.
A loop that stays apart is given the reason, for `explain`.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import remarked
from polyjit.ir.tree import Block, Check, Declare, For, Reason, Statement
from polyjit.passes.visiting import is_directed
from polyjit.polyhedral import legality
from polyjit.polyhedral.statement import is_contraction, masks_row_ends


def fuse_loops(block: Block, machine: Machine, *, in_loop: bool = False) -> Block:
    def inside(item: Statement) -> Statement:
        if isinstance(item, For) and item.directive:
            return item
        return tree.map_blocks(item, partial(fuse_loops, machine=machine, in_loop=in_loop or isinstance(item, For)))

    return tuple(map(inside, _fuse_neighbours(_fuse_rows(block, machine), machine, in_loop)))


def _contracts(statement: Statement) -> bool:
    counters = frozenset(loop.var for loop in tree.loops([statement]))
    return any(
        is_contraction(expr.loads(update.value), counters & update.target.symbols, counters - update.target.symbols)
        for update in tree.assignments([statement])
        if update.combine
    )


def _fuse_neighbours(block: Block, machine: Machine, in_loop: bool) -> list[Statement]:
    result: list[Statement] = []
    latest: For | None = None
    for statement in block:
        if isinstance(statement, For):
            if latest:
                between = tuple(result[result.index(latest) + 1 :])
                if isinstance(outcome := _fused_with(latest, between, statement, machine, in_loop), For):
                    result.remove(latest)
                    statement = outcome
                elif not (in_loop or statement.remarks.apart):
                    statement = remarked(statement, apart=outcome)
            latest = statement
        result.append(statement)
    return result


def _fused_with(a: For, between: Block, b: For, machine: Machine, in_loop: bool) -> For | Reason:
    """The two as one loop, or why they stay apart."""
    if a.kind == "reduction" and (total := _total_read(a, (*between, b))):
        return "that needs ", total, ", which only the whole of this loop gives"
    if reason := _never_fused([a, b]):
        return (reason,)
    if not any(buffer.shape for buffer in tree.used_buffers([a]) & tree.used_buffers([b])):
        return ("they share no array, so fusing them would save nothing",)
    if (a.start, a.stop) != (b.start, b.stop):
        return "their outer loops have different ranges (", *_range(a), " and ", *_range(b), ")"
    if _contracts(a) or _contracts(b):
        return ("a contraction keeps loops of its own, to be tiled",)
    if _most_accesses(a, b) > machine.fused_accesses:
        return ("together they touch one array in too many places to analyse",)
    is_wanted = _is_new_to_isl(a, b, in_loop)
    if not is_wanted and (in_loop or b.remarks.apart):
        return ()  # nobody will ask why
    if not legality.commute(between, a):
        return ("the code between them depends on this loop",)
    try:
        fused = schedule.fuse([a, b], "they share an array", keep_parallel=True)
    except schedule.Illegal as refusal:
        return "in one loop ", refusal.with_traceback(None)
    return fused if is_wanted else ("ISL's scheduler chose so, though no dependence forbids fusing them",)


def _most_accesses(a: For, b: For) -> int:
    """To one array that is written. The dependence tests grow with its square, and are repeated for each loop."""
    counts = Counter(access.buffer for access in tree.accesses([a, b]))
    return max((counts[buffer] for buffer in tree.lasting_writes([a, b])), default=0)


def _total_read(loop: For, later: Block) -> Buffer | None:
    """An accumulator of a reduction that the later statements read."""
    read = frozenset().union(*(root.buffers for statement in tree.walk(later) for root in tree.reads(statement)))
    updates = (assign.target for assign in tree.assignments(loop.body) if assign.combine)
    return next((target.buffer for target in updates if target.buffer in read and loop.var not in target.symbols), None)


def _range(loop: For) -> Reason:
    return (loop.stop,) if loop.start == 0 else (loop.start, ":", loop.stop)


def _never_fused(loops: list[For]) -> str:
    if tree.holds(loops, Check):
        return "a loop that checks an index or a value is not fused"
    if any(loop.kind == "sequential" for loop in loops):
        return "one of their outer loops is sequential"
    return "the plan has shaped one of them" if any(map(is_directed, loops)) else ""


def _is_new_to_isl(a: For, b: For, in_loop: bool) -> bool:
    """ISL has already had its say on two nests of array operations, but not on their innermost reductions."""
    both_reduce = in_loop and a.kind == b.kind == "reduction" and tree.depth([a, b]) == 1
    has_steps = any(loop.origin for loop in tree.loops(b.body))  # such as a filter's taps, which add to what `a` starts
    starts = has_steps and not tree.lasting_writes([a]).isdisjoint(tree.lasting_writes([b]))
    take_turns = not _interleaved(a).isdisjoint(_interleaved(b))
    return bool(a.origin or b.origin or both_reduce or starts or take_turns)


def _interleaved(loop: For) -> set[Buffer]:
    """The arrays of which it writes one part of each pair, as of a complex number, and so shares cache lines."""
    targets = (assign.target for assign in tree.assignments(loop.body) if assign.target.index)
    return {target.buffer for target in targets if target.buffer.shape[-1] == 2 and not target.index[-1].symbols}


def _fuse_rows(block: Block, machine: Machine) -> Block:
    """A matrix of products that is only reduced or masked along its rows, as in attention, is made a row at a time."""
    items = list(block)
    temporaries = {s.buffer for s in block if isinstance(s, Declare) and s.buffer.role == "temporary"}
    used = [tree.used_buffers([item]) for item in items]
    start = 0
    while start < len(items):
        if isinstance(items[start], For) and _contracts(items[start]):
            wide, stop = _lifetime(items, used, start, temporaries)
            if wide and (fused := _by_rows(tuple(items[start:stop]), wide, machine)):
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


def _by_rows(span: Block, wide: set[Buffer], machine: Machine) -> Block | None:
    nests = [statement for statement in span if isinstance(statement, For)]
    others = tuple(statement for statement in span if not isinstance(statement, For))
    plain = [nest for nest in nests if not _contracts(nest)]
    if len(nests) > machine.row_nests or len(nests) - len(plain) > machine.row_contractions:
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
    if _never_fused(nests):
        return None
    try:
        fused = schedule.fuse(nests, "the matrix between them is then needed a row at a time", keep_parallel=True)
    except schedule.Illegal:
        return None
    if fused.kind != "parallel":
        return None
    if depth == 1:
        return fused
    inner = _fused_to_depth([loop for loop in fused.body if isinstance(loop, For)], depth - 1)
    return inner and replace(fused, body=(inner,))
