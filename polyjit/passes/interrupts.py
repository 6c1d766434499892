"""Marks where Ctrl-C can stop the user's loops. An operation on whole arrays runs to its end, as in NumPy.

    for t:                          for t: poll
      for i:                =>        for i: poll
        for j: ...                      for j: ...

A poll only counts work, and looks at the clock once that adds up. What runs between two polls is then at most one
innermost loop along an array, or a few rows of a sparse matrix.
"""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.tree import Block, For, If, Kernel, Poll, Statement

SMALL_WORK = 1 << 12  # additions; an iteration that is known to take no more leaves polling to the loops around it
GUESSED_WORK = 1 << 16  # counted for an inner iteration whose bound is too loose to tell, as from a dtype's range
MOST_WORK = 1 << 48  # a larger estimate comes from the range of int64, and may not fit one
LONGEST_ESTIMATE = 256  # atoms; a longer one is slow to compile, and beside so many loops the clock costs nothing
MANY_TILES = 12  # calls of subroutines, as in three products of matrices; the same holds beside more
SAMPLED_ROWS = 64  # of a sparse matrix, of which one counts for all; a row may take no longer than counting it
TILE_DEPTH = 3  # the innermost loops that the passes make work on one tile, which is short


def add_polls(block: Block, *, polled: bool = False, is_nest: bool = False) -> Block:
    """`is_nest`: the kernel is a nest of the user's own loops, whatever tiles the passes have made of them."""

    def visit(statement: Statement) -> Statement:
        if isinstance(statement, Kernel):
            written = [loop for loop in tree.loops(statement.plain) if loop.origin]
            nests = any(inner.origin for loop in written for inner in tree.loops(loop.body))
            return tree.map_blocks(statement, lambda inner: add_polls(inner, polled=polled, is_nest=nests))
        if isinstance(statement, For) and statement.is_blocked and statement.mode == "scalar":
            return statement  # it stays inside one tile
        if not isinstance(statement, For) or not _may_poll(statement, is_nest):
            return tree.map_blocks(statement, lambda inner: add_polls(inner, polled=polled, is_nest=is_nest))
        body = add_polls(statement.body, polled=True, is_nest=is_nest)
        is_unbounded = _is_unbounded(statement) and statement.origin is not None
        if is_unbounded or _depth(statement) > 1:
            start, segment = _first_segment(body)
            is_long = sum(isinstance(each, tree.Invoke) for each in tree.walk(body)) > MANY_TILES
            counted = (segment, *body[start + 1 :]) if segment else statement.body
            work = sizes.size(MOST_WORK) if is_long else _manageable(cost.work(counted))
            # Proofs about the work of register tiles would take longer than all the other passes, and fail.
            is_tiled = work.constant is None and tree.holds(body, tree.Invoke)
            work = sizes.Compound("max", work, sizes.ONE).size if is_tiled else sizes.maximum(work, 1)
            if is_unbounded or is_tiled or not (polled and sizes.nonnegative(SMALL_WORK - work)):
                work = sizes.size(GUESSED_WORK) if polled and tree.is_loose(work) else work
                is_sampled = segment and _is_light(counted) and _manageable(SAMPLED_ROWS * work) != MOST_WORK
                poll = _sampled(statement, work) if is_sampled and statement.step == 1 else Poll(expr.integer(work))
                body = (*body[:start], poll, *body[start:])
        return replace(statement, body=body)

    return tuple(map(visit, block))


def _manageable(work: sizes.Size) -> sizes.Size:
    if work.weight > LONGEST_ESTIMATE:
        return sizes.size(MOST_WORK)
    parts = [work, *(side for atom in work.compounds() for side in (atom.left, atom.right))]
    return sizes.size(MOST_WORK) if any(factor > MOST_WORK for part in parts for _, factor in part.terms) else work


def _first_segment(body: Block) -> tuple[int, For | None]:
    """Where the poll goes: before the first loop if data bounds that, as in a row of a sparse matrix, and else first.

    Its length is known by then. Counting the longest that it could be would read the clock in every iteration.
    """
    k, first = next(((k, s) for k, s in enumerate(body) if tree.loops([s])), (0, None))
    segment = first and cost.as_segment(first, tree.defined_symbols(body[:k]))
    return (k, segment) if segment else (0, None)


def _is_light(block: Block) -> bool:
    """Whether its loops do little for each element."""
    return all(sizes.nonnegative(SMALL_WORK - cost.work(row.body)) for row in tree.loops(block))


def _sampled(loop: For, work: sizes.Size) -> If:
    """The rows that are counted may all be empty, so each counts for something."""
    counted = sizes.maximum(SAMPLED_ROWS * work, GUESSED_WORK)
    place = expr.call("bitwise_and", expr.integer(loop.var), expr.integer(SAMPLED_ROWS - 1))
    return If(expr.call("equal", place, expr.integer(0)), (Poll(expr.integer(counted)),))


def _may_poll(loop: For, is_nest: bool) -> bool:
    return loop.mode == "plain" and (loop.origin is not None or (is_nest and _depth(loop) > TILE_DEPTH))


def _depth(statement: Statement) -> int:
    """Of the loops that remain loops in the machine code."""
    if isinstance(statement, tree.Invoke):
        return 1
    inner = max((_depth(part) for block in tree.blocks(statement) for part in block), default=0)
    return inner + (isinstance(statement, For) and (statement.mode in ("plain", "simd") or statement.is_blocked))


def _is_unbounded(loop: For) -> bool:
    if loop.stop == tree.FOREVER:
        return True
    strides = (access.stride(loop.var) for access in tree.accesses(loop.body))
    return not sizes.nonnegative(1024 - loop.trips) and all(stride is None or stride == 0 for stride in strides)
