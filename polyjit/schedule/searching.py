"""Early exits from reductions that the first iteration of some kind settles, such as `any` and `argmax`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from polyjit.ir import dtypes, expr, functions, sizes, trace, tree
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Break, Declare, For, If
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.splitting import split


@dataclass(frozen=True)
class Search:
    """A loop whose one update is settled by the first iteration in which `hit` holds."""

    update: Assign
    hit: Expr
    position: Size | None = None  # that the update takes the least of, if it is not `any` or `all`

    def is_over(self, var: Symbol, start: Size) -> Expr:
        """Whether the iterations from `start` on can change nothing."""
        target = self.update.target
        if self.position is not None:
            return expr.call("less_equal", target, expr.integer(self.position.substitute({var: start})))
        return target if self.update.combine == "bitwise_or" else expr.call("invert", target)


def _identity(update: Assign) -> Expr:
    return expr.const(functions.identity(update.combine, update.target.dtype), update.target.dtype)


def only_update(loop: For) -> Assign | None:
    """The one statement of a plain reduction, with the values of its variables put in."""
    if loop.mode != "plain" or loop.step != 1 or loop.kind != "reduction" or not tree.is_straight(loop.body):
        return None
    match tree.without_variables(loop.body):
        case (Assign() as update,) if update.combine and loop.var not in update.target.symbols:
            return update
    return None


def as_search(loop: For) -> Search | None:
    match update := only_update(loop):
        case Assign(_, value, combine="bitwise_or" | "bitwise_and") if value.dtype == BOOL:
            return Search(update, value if update.combine == "bitwise_or" else expr.call("invert", value))
        case Assign(_, Expr(op="where", args=(hit, position, otherwise)), combine="minimum"):
            index = expr.as_size(position)
            slope = index and index.slope(loop.var)
            if otherwise is _identity(update) and slope and sizes.nonnegative(slope):
                return Search(update, hit, index)
    return None


def _require_search(loop: For) -> Search:
    if (search := as_search(loop)) is None:
        raise Illegal(f"no one iteration settles the result of `{loop.var.name}`")
    return search


def in_rounds(loop: For, head: int, reason: str) -> tuple[For, Block]:
    """A search's first `head` iterations, and the rest in rounds of doubling length, between which it can stop.

    for i in range(n): S(i)    =>    for i in range(head): S(i)
                                     while not over:
                                         for i in range(done, 2 * done): S(i)
    """
    search = _require_search(loop)
    middle = sizes.minimum(loop.start + head, loop.stop)
    done = expr.load(Buffer("done", INT64, ()))
    begin = tree.let("begin", done, loop.start)
    end = tree.let("end", sizes.minimum(2 * begin.symbol.size - loop.start, loop.stop), begin.symbol, loop.stop)
    stop = If(
        expr.less(begin.symbol, loop.stop),
        (If(search.is_over(loop.var, begin.symbol.size), (Break(),)),),
        (Break(),),
    )
    rest = tree.with_range(loop, begin.symbol.size, end.symbol.size)
    body = begin, stop, end, rest, Assign(done, expr.integer(end.symbol))
    rounds = For(Symbol("round", 0), ZERO, tree.FOREVER, body, note="a search, in rounds of doubling length")
    rounds = trace.record(rounds, "cut", [loop], reason, "into rounds of doubling length")
    rest_of_it = Declare(done.buffer), Assign(done, expr.integer(middle)), rounds
    return tree.with_range(loop, loop.start, middle), rest_of_it


def anywhere(loop: For, condition: Expr) -> tuple[Expr, For]:
    """A variable, and a loop over the same range that sets it if the condition ever holds."""
    found = expr.load(Buffer("found", BOOL, ()))
    body = (Assign(found, condition, combine="bitwise_or"),)
    return found, replace(loop, body=body, kind="reduction", origin=None, is_blocked=True)


def _if_anywhere(loop: For, condition: Expr, then: Block) -> Block:
    found, test = anywhere(loop, condition)
    start = Declare(found.buffer), Assign(found, expr.const(False, BOOL))
    return *start, tree.with_range(test, loop.start, loop.stop), If(found, then)


def stop_at_match(loop: For, width: int, itemsize: int, reason: str) -> Block:
    """Skips the blocks of a search that have no match, and ends with the first that has.

        for i:                                           for block:
            at = min(at, i if x[i] == top else LAST) =>      if any(x[i] == top for i in block): break
                                                         for i in that block: at = min(at, ...)

    Positions in a block are counted in integers of `itemsize` bytes.
    """
    search = _require_search(loop)

    def block_at(first: Size, count: Size) -> tuple[For, Search]:
        var = tree.counter(loop.var.name, count)
        at = {loop.var: first + var}
        (update,) = tree.assignments(tree.substitute((search.update,), at))
        moved = Search(update, expr.substituter(at)(search.hit), search.position and search.position.substitute(at))
        return replace(loop, var=var, start=ZERO, stop=count, body=(update,), origin=None, is_blocked=True), moved

    if sizes.nonnegative(width - loop.trips):
        return _located(*block_at(loop.start, loop.trips), itemsize)
    skipped = expr.load(Buffer("skipped", INT64, ()))
    number = tree.counter("block", (loop.trips - 1) // width)
    whole, there = block_at(loop.start + width * number.size, size(width))
    test = (*_if_anywhere(whole, there.hit, (Break(),)), Assign(skipped, expr.integer(width), combine="add"))
    note = "a search, which ends at the first match"
    blocks = replace(loop, var=number, start=ZERO, stop=(loop.trips - 1) // width, body=test, kind="sequential")
    blocks = trace.record(replace(blocks, note=note), "split", [loop], reason, f"into strips of {width}")
    first = tree.let(f"{loop.var.name}0", expr.call("add", expr.integer(loop.start), skipped), loop.start)
    count = tree.let(f"{loop.var.name}_count", sizes.minimum(loop.stop - first.symbol, width), None, width)
    last = _located(*block_at(first.symbol.size, count.symbol.size), itemsize)
    return Declare(skipped.buffer), Assign(skipped, expr.integer(0)), blocks, first, count, *last


def _located(block: For, search: Search, itemsize: int) -> Block:
    """The loop over one block, which starts at 0. It looks for the least offset first, in a narrow type."""
    if search.position is None:
        return (block,)
    dtype = np.dtype("i4" if itemsize > 2 else f"u{itemsize}")
    offset, none = expr.load(Buffer("offset", dtype, ())), expr.const(dtypes.limits(dtype)[1], dtype)
    candidate = expr.call("where", search.hit, expr.cast(expr.integer(block.var), dtype), none)
    least = replace(block, body=(Assign(offset, candidate, search.update.origin, "minimum", of_reduction=True),))
    found = tree.let("first", expr.cast(offset, INT64), 0)
    update = replace(search.update, value=expr.integer(search.position.substitute({block.var: found.symbol.size})))
    return Declare(offset.buffer), Assign(offset, none), least, If(expr.call("less", offset, none), (found, update))


def stop_at_limit(loop: For, width: int, reason: str) -> For:
    """Strip-mines an extreme of integers, and ends it after a strip in which that has met the end of their range."""
    update = only_update(loop)
    if update is None or update.combine not in ("maximum", "minimum") or update.target.dtype.kind == "f":
        raise Illegal(f"`{loop.var.name}` is not an extreme of integers")
    limit = expr.const(dtypes.limits(update.target.dtype)[update.combine == "maximum"], update.target.dtype)
    strips = split(loop, width, reason, note="ends at the limit of its type")
    body = replace(strips.within(loop), is_blocked=True), If(expr.call("equal", update.target, limit), (Break(),))
    return replace(strips.around(body), kind="sequential")


def if_any_fails(loop: For, holds: Expr) -> Block:
    """Runs a loop of checks only if the conjunction of their conditions is false in some iteration."""
    if not legality.may_speculate(holds, loop.body) or any(functions.Custom.parse(e.op) for e in expr.walk(holds)):
        raise Illegal("a condition would be evaluated past a check that has failed")
    return _if_anywhere(loop, expr.call("invert", holds), (loop,))
