"""Running a loop's iterations side by side: on threads, or in the lanes of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Buffer
from polyjit.ir.sizes import OPERANDS, ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Let
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule import storage
from polyjit.schedule.splitting import split


def request(loop: For, directive: Literal["threads", "vectors"], reason: str) -> For:
    """Marks a loop, so that the pass which gives out threads or vectors takes it whatever the cost.

    It must carry no dependence but those of a reduction. Only an innermost loop gets vectors, so `sink` another first.
    """
    legality.require_independent(loop)
    if directive == "threads" and storage.accumulators(loop) is None:
        raise Illegal(f"the accumulators of `{loop.var.name}` do not form a box that each thread could copy")
    if directive == "vectors" and tree.loops(loop.body):
        raise Illegal(f"`{loop.var.name}` holds other loops")
    return trace.record(replace(loop, directive=directive), "request", [loop], reason, directive)


def regroup(loop: For, reason: str) -> For:
    """Makes a reduction of a loop that adds up multiples of a matrix's rows, whose terms may then take any order."""
    legality.require_row_sums(loop)
    return trace.record(replace(loop, kind="reduction"), "regroup", [loop], reason)


def parallelise(
    nest: Sequence[For], parts: Symbol, reason: str, *, grains: Sequence[int] = (), most_parts: int = 1
) -> Block:
    """Cuts a perfect nest over a box into `parts`, which threads take. A reduction's accumulators are privatised.

        for i in range(n):           for part in range(parts):  # on threads
            s += x[i]          =>        s_parts[part] = sum of x[begin(part) : end(part)]
                                     for part in range(parts): s += s_parts[part]

    Each loop takes as many of the parts as it can share evenly, and passes on the rest. They start at multiples of
    its entry in `grains`, if there are any. A reduction may have up to `most_parts`.
    """
    for loop in nest:
        legality.require_independent(loop)
    number = tree.counter("part", size(parts))
    lets: list[Let] = []
    ranges: list[For] = []
    part, left = number.size, parts.size
    for loop, grain in zip(nest, grains or [1] * len(nest), strict=True):
        name, ways, mine = loop.var.name, left, part
        if loop is not nest[-1]:
            even = expr.runtime("even_parts", sizes.ceil_div(loop.trips, grain), left)
            lets.append(tree.let(f"{name}_parts", even, 1))
            lets.append(tree.let("inner_parts", left // lets[-1].symbol, 1))
            ways, left = (size(let.symbol) for let in lets[-2:])
            mine, part = part // left, part % left
        sides = ("begin", mine), ("end", mine + 1)
        ends = [_boundary(loop, side, edge, ways, grain) for side, edge in sides]
        lets += ends
        ranges.append(replace(loop, start=ends[0].symbol.size, stop=ends[1].symbol.size))
    share = tree.nested(ranges, nest[-1].body)
    before, inside, after = storage.privatise(nest[0], share, number, parts, most_parts)
    threaded = For(number, ZERO, size(parts), (*lets, *inside), kind="parallel", mode="threads")
    return *before, trace.record(threaded, "parallelise", nest, reason), *after


def _boundary(loop: For, side: str, part: Size, parts: Size, grain: int) -> Let:
    offset = expr.runtime("boundary", loop.trips, part, parts, grain)
    if loop.step != 1:
        offset = expr.call("multiply", offset, expr.integer(loop.step))
    value = offset if loop.start == 0 else expr.call("add", expr.integer(loop.start), offset)
    return tree.let(f"{loop.var.name}_{side}", value, loop.start, loop.stop + loop.step - 1)


def parallelise_by_owner(loop: For, parts: Size, batch: int, reason: str) -> For:
    """Shares out a scatter of rows, whose iterations may meet, by giving each row to one thread.

        for i:                                     for part in range(parts):  # on threads
            for j: y[rows[i], j] += x[i, j]  =>        for i with owner(rows[i]) == part:
                                                           for j: y[rows[i], j] += x[i, j]

    Each row's updates keep their order. A thread lists its own iterations for a `batch` first, which takes no branch,
    and shows which rows to prefetch.
    """
    row = legality.only_row_touched(loop)
    if row is None or not legality.may_speculate(row, loop.body):
        raise Illegal(f"no one index tells which row an iteration of `{loop.var.name}` touches")
    mine, count = Buffer("mine", INT64, (size(batch),)), expr.load(Buffer("count", INT64, ()))
    owned = tree.let("owned", count, 0, batch)

    def update(k: Size) -> Block:
        return tree.substitute((Let(loop.var, expr.load(mine, (k,))), *loop.body), {})

    def share(part: Size) -> Block:
        is_mine = expr.call("equal", expr.runtime("owner", row, parts), expr.integer(part))
        listing = (
            Assign(expr.load(mine, OPERANDS[:1], (count,)), expr.integer(loop.var)),
            Assign(count, expr.cast(is_mine, INT64), combine="add"),
        )
        batches = split(loop, batch, reason, note="a scatter, in which each thread owns some of the rows")
        start = Declare(mine), Declare(count.buffer), Assign(count, expr.const(0, INT64))
        listed = batches.within(For(loop.var, loop.start, loop.stop, listing))
        updates = replace(tree.loop("k", owned.symbol, update), kind="sequential")
        return (batches.around((*start, listed, owned, updates)),)

    return trace.record(tree.loop("part", parts, share, "threads"), "parallelise", [loop], reason, "by owner")
