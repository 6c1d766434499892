"""Loops that look for something skip, in vectors, the blocks that do not have it, and stop at the first that does.

    for i:                                           for block:
        at = min(at, i if x[i] == top else LAST) =>      if any(x[i] == top for i in block): break
                                                     for i in that block: at = min(at, ...)

That serves `argmax`, `any` and `all`. Positions in a block are counted in the data's own width, so narrow types keep
their lanes. An extreme of bytes stops once it meets the end of their range. A loop of checks runs only if one of them
is going to fail.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from polyjit import schedule
from polyjit.ir import cost, dtypes, expr, functions, sizes, trace, tree
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Break, Check, Declare, For, If
from polyjit.passes.cpu.simd.lanes import Lanes
from polyjit.passes.visiting import inside_out, outside_in
from polyjit.polyhedral import legality

_REASON = "a search can stop early"


@dataclass(frozen=True)
class _Search:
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


def _only_update(loop: For) -> Assign | None:
    if loop.mode != "plain" or loop.step != 1 or loop.kind != "reduction" or not tree.is_straight(loop.body):
        return None
    match tree.without_variables(loop.body):
        case (Assign() as update,) if update.combine and loop.var not in update.target.symbols:
            return update
    return None


def _as_search(loop: For) -> _Search | None:
    match update := _only_update(loop):
        case Assign(_, value, combine="bitwise_or" | "bitwise_and") if value.dtype == BOOL:
            return _Search(update, value if update.combine == "bitwise_or" else expr.call("invert", value))
        case Assign(_, Expr(op="where", args=(hit, position, otherwise)), combine="minimum"):
            index = expr.as_size(position)
            slope = index and index.slope(loop.var)
            if otherwise is _identity(update) and slope and sizes.nonnegative(slope):
                return _Search(update, hit, index)
    return None


def search_in_rounds(block: Block, machine: Machine) -> Block:
    """Threads would each search all of their own part. So they get rounds of doubling length, after a start on one.

    for i in range(n): S(i)    =>    for i in range(head): S(i)
                                     while not over:
                                         for i in range(done, 2 * done): S(i)
    """

    def rule(loop: For) -> Block | None:
        if apart := _one_for_each(loop):
            return outside_in(apart, rule)
        if (search := _as_search(loop)) is None:
            return None if loop.kind == "sequential" else (loop,)  # whose threads are not for the loops inside
        if any(buffer.role != "input" for buffer in search.hit.buffers if buffer.shape):
            return (loop,)  # computing that array took longer than any search of it
        head = 16 * machine.part_work // max(cost.operations(loop.body), 1) // _widest(loop)
        if sizes.nonnegative(head - loop.trips) or head <= machine.search_block:
            return (loop,)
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
        start = _stopping(tree.with_range(loop, loop.start, middle), machine)
        assert start
        return *start, Declare(done.buffer), Assign(done, expr.integer(middle)), rounds

    return outside_in(block, rule)


def _one_for_each(loop: For) -> Block:
    """Searches of an array of booleans that were fused, each in a loop that can stop by itself."""
    reads = expr.loads(*(root for statement in loop.body for root in tree.reads(statement)))
    if loop.kind != "reduction" or len(loop.body) < 2 or any(read.dtype != BOOL for read in reads):
        return ()
    if not all(_as_search(replace(loop, body=(statement,))) for statement in loop.body):
        return ()
    return schedule.distribute(loop, [(statement,) for statement in loop.body], _REASON)


def stop_searches(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.mode != "plain" or loop.step != 1 or loop.kind == "sequential" or loop.is_blocked:
            return None
        is_short = sizes.nonnegative(machine.search_block - loop.trips)
        return _stopping(loop, machine) or (None if is_short else _saturating(loop, machine) or _checks(loop))

    return inside_out(block, rule)


def _widest(loop: For) -> int:
    """The bytes of the widest value in the loop's test, which decide how many lanes it has."""
    search = _as_search(loop)
    assert search
    return max(value.dtype.itemsize for value in Lanes(_anywhere(loop, search.hit)[1]).in_registers)


def _anywhere(loop: For, condition: Expr) -> tuple[Expr, For]:
    found = expr.load(Buffer("found", BOOL, ()))
    body = (Assign(found, condition, combine="bitwise_or"),)
    return found, replace(loop, body=body, kind="reduction", origin=None, is_blocked=True)


def _if_anywhere(loop: For, condition: Expr, then: Block) -> Block:
    found, test = _anywhere(loop, condition)
    start = Declare(found.buffer), Assign(found, expr.const(False, BOOL))
    return *start, tree.with_range(test, loop.start, loop.stop), If(found, then)


def _stopping(loop: For, machine: Machine) -> Block | None:
    if (search := _as_search(loop)) is None:
        return None
    itemsize = _widest(loop)
    width = min(machine.search_block, machine.search_vectors * machine.vector_bytes // itemsize)

    def block_at(first: Size, count: Size) -> tuple[For, _Search]:
        var = tree.counter(loop.var.name, count)
        at = {loop.var: first + var}
        (update,) = tree.assignments(tree.substitute((search.update,), at))
        moved = _Search(update, expr.substituter(at)(search.hit), search.position and search.position.substitute(at))
        return replace(loop, var=var, start=ZERO, stop=count, body=(update,), origin=None, is_blocked=True), moved

    if sizes.nonnegative(width - loop.trips):
        return _located(*block_at(loop.start, loop.trips), itemsize) if search.position is not None else None
    skipped = expr.load(Buffer("skipped", INT64, ()))
    number = tree.counter("block", (loop.trips - 1) // width)
    whole, there = block_at(loop.start + width * number.size, size(width))
    test = (*_if_anywhere(whole, there.hit, (Break(),)), Assign(skipped, expr.integer(width), combine="add"))
    note = "a search, which ends at the first match"
    blocks = replace(loop, var=number, start=ZERO, stop=(loop.trips - 1) // width, body=test, kind="sequential")
    blocks = trace.record(replace(blocks, note=note), "split", [loop], _REASON, f"into strips of {width}")
    first = tree.let(f"{loop.var.name}0", expr.call("add", expr.integer(loop.start), skipped), loop.start)
    count = tree.let(f"{loop.var.name}_count", sizes.minimum(loop.stop - first.symbol, width), None, width)
    last = _located(*block_at(first.symbol.size, count.symbol.size), itemsize)
    return Declare(skipped.buffer), Assign(skipped, expr.integer(0)), blocks, first, count, *last


def _located(block: For, search: _Search, itemsize: int) -> Block:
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


def _saturating(loop: For, machine: Machine) -> Block | None:
    update = _only_update(loop)
    if update is None or update.combine not in ("maximum", "minimum") or update.target.dtype.itemsize > 1:
        return None
    limit = expr.const(dtypes.limits(update.target.dtype)[update.combine == "maximum"], update.target.dtype)
    width = machine.saturation_blocks * machine.search_block
    strips = schedule.split(loop, width, _REASON, note="ends at the limit of a byte")
    body = replace(strips.within(loop), is_blocked=True), If(expr.call("equal", update.target, limit), (Break(),))
    return (replace(strips.around(body), kind="sequential"),)


def _checks(loop: For) -> Block | None:
    checks = [statement for statement in loop.body if isinstance(statement, Check)]
    if not checks or len(checks) < len(loop.body):
        return None
    holds = reduce(partial(expr.call, "bitwise_and"), (check.condition for check in checks))
    loads = expr.loads(holds)
    if not loads or any(load.stride(loop.var) not in (0, 1) for load in loads):
        return None
    if any(part.op in functions.TRANSCENDENTAL for part in expr.walk(holds)):
        return None  # those have other bits in vectors
    if not legality.may_speculate(holds, loop.body) or any(functions.Custom.parse(e.op) for e in expr.walk(holds)):
        return None  # it would be evaluated past a check that has failed
    return _if_anywhere(loop, expr.call("invert", holds), (loop,))
