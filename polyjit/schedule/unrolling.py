"""Unroll-and-jam."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.tree import Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.distribution import statement_groups
from polyjit.schedule.splitting import whole_steps


def unroll_and_jam(
    loop: For,
    factor: int,
    reason: str,
    *,
    note: str = "",
    spread: bool = False,
    then: Callable[[For], For] = lambda jammed: jammed,
) -> Block:
    """Runs `factor` iterations at a time, and fuses their copies of each inner loop. With none, this only unrolls.

        for i in range(n):                 for i in range(0, n - n % 2, 2):
            for j in range(m):       =>        for j in range(m):
                S(i, j)                            S(i, j); S(i + 1, j)
                                           for i in range(n - n % 2, n): ...

    It is legal where the loop could be moved inside the others. `then` transforms the unrolled loop further.

    With `spread`, the copies are a `factor`th of the range apart. Unless the loop is a reduction there is then no
    remainder: a copy past the end repeats the last iteration. Only the last statements of the body, which that copy
    skips, may have effects.
    """
    legality.require_counted(loop)
    groups = statement_groups(loop.body)
    repeats = spread and loop.kind != "reduction"
    _require_jammable(loop, groups, repeats=repeats)
    marked = trace.record(replace(loop, note=note, is_blocked=True), "unroll", [loop], reason, f"by {factor}")
    if not repeats:
        lets, end = whole_steps(loop.var.name, loop.start, loop.stop, factor)
        rest = (tree.with_range(loop, end, loop.stop),) if lets else ()
        gap, steps = sizes.ONE, replace(marked, stop=end, step=sizes.size(factor))
        if spread:
            lets += (tree.let("apart", (end - loop.start) // factor, 0),)
            gap = lets[-1].symbol.size
            steps = replace(marked, stop=loop.start + gap)
        copies = [tree.substitute(loop.body, {loop.var: loop.var.size + k * gap}) for k in range(factor)]
        body = tuple(_jammed(loop, [statement_groups(copy) for copy in copies]))
        return *lets, then(replace(steps, body=body)), *rest
    apart = tree.let("apart", sizes.ceil_div(sizes.maximum(loop.trips, 0), factor), 0)
    parts = [statement_groups(tree.substitute(loop.body, {}))]
    for k in range(1, factor):
        index = loop.var.size + k * apart.symbol.size
        *before, last = statement_groups(tree.substitute(loop.body, {loop.var: sizes.minimum(index, loop.stop - 1)}))
        parts.append([*before, last if tree.loops(last) else (If(expr.less(index, loop.stop), last),)])
    return apart, then(replace(marked, stop=loop.start + apart.symbol, body=tuple(_jammed(loop, parts))))


def _require_jammable(loop: For, groups: list[Block], *, repeats: bool) -> None:
    inner = [statement for statement in loop.body if isinstance(statement, For)]
    varying = {loop.var, *(statement.symbol for statement in loop.body if isinstance(statement, Let))}
    for each in inner:
        legality.require_counted(replace(each, step=sizes.ONE))
        if not varying.isdisjoint(sizes.symbols_of([each.start, each.stop, each.step])):
            raise Illegal(f"the range of `{each.var.name}` differs from one iteration of `{loop.var.name}` to the next")
    if repeats:
        legality.require_independent(loop)
        repeated = loop.body if not groups or tree.loops(groups[-1]) else sum(groups[:-1], ())
        if loop.kind != "parallel" or tree.lasting_writes(repeated) or tree.holds(repeated, Check):
            raise Illegal(f"an iteration of `{loop.var.name}` cannot be repeated without effect")
    elif inner:
        legality.require_distributable(loop, groups)
        for each in inner:
            private = (statement for statement in loop.body if isinstance(statement, Declare | Let))
            inside = replace(each, body=(*private, *each.body))
            nest = [replace(loop, body=(inside,)), inside]
            legality.require_order(nest, nest[::-1], exact=loop.kind == "sequential")


def _jammed(outer: For, copies: list[list[Block]]) -> Iterator[Statement]:
    for same in zip(*copies, strict=True):
        loops = [group[0] for group in same if isinstance(group[0], For)]
        if not loops:
            yield from sum(same, ())
            continue
        first = loops[0]
        body = sum((tree.substitute(loop.body, {loop.var: first.var.size}) for loop in loops[1:]), first.body)
        jammed = replace(first, body=body)
        # What the outer loop carried from one copy to the next, this one may carry now.
        yield legality.classified(jammed) if outer.kind == "sequential" and first.kind != "sequential" else jammed
