"""Privatisation of the sums in a loop over pairs that updates both partners, which can then have threads and vectors.

    for i:                                   for j: x[j] = position[j, 0]
        for j in range(i):                   for part:  # on threads
            f = g(position[j, 0])     =>         for i in range(part, n, parts):
            force[i, 0] += f                         for j in range(i):
            force[j, 0] -= f                             f = g(x[j]); force[i, 0] += f; sums[part, j] -= f
                                             for j: force[j, 0] += sum(sums[:, j])

The nest may only add to what it writes, and the first partner's sums are collected apart too. Columns that the inner
loop reads with a stride are copied first. A failing check is only noted: the sums are then dropped, and the loops run
as they were written, which raises the error. The number of parts, and so the result, depends on no thread count.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polyjit.ir import expr, functions, masked, sizes, trace, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ONE, ZERO, size
from polyjit.ir.symbols import as_variables
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule import storage
from polyjit.schedule.modes import parallelise


def privatise_partners(outer: For, parts: Let, most: int, reason: str, *, then: Callable[[Block], Block]) -> Block:
    """Deals the rows of a nest of two loops to up to `most` parts. `then` transforms the body of a row further."""
    (inner,) = tree.loops(outer.body)
    for loop in (outer, inner):
        legality.require_counted(loop)
    legality.require_no_effects(outer)
    return _Pairs(outer, _totals(outer, inner), parts, most).build(reason, then)


def _totals(outer: For, inner: For) -> dict[Expr, str]:
    """All that the nest writes, and how it is updated."""
    lasting = tree.lasting_writes(outer.body)
    updates = [assign for assign in tree.assignments(outer.body) if assign.target.buffer in lasting]
    if any(check.failure.error is IndexError or not check.condition.buffers for check in _checks(outer)):
        raise Illegal("it checks an index or a size")
    firsts, seconds = ({a.target.buffer for a in updates if _follows(a.target, loop)} for loop in (outer, inner))
    if firsts.isdisjoint(seconds) or tree.holds(as_variables(outer.body), Let):
        raise Illegal("it does not update both partners of a pair")
    if not all(not a.target.index or _follows(a.target, outer) or _follows(a.target, inner) for a in updates):
        raise Illegal("it updates the row of neither partner")
    if not all(legality.is_only_summed(outer, buffer) for buffer in lasting):
        raise Illegal("it reads its own sums, or they must stay in order")
    for buffer in lasting:
        legality.require_known_extent(buffer)
    return {update.target: update.combine for update in updates}


def _checks(loop: For) -> list[Check]:
    return [statement for statement in tree.walk(loop.body) if isinstance(statement, Check)]


def _follows(access: Expr, loop: For) -> bool:
    """Whether its index along one axis is the loop's, and along any other a constant that is in range."""
    others = [(k, n) for k, n in zip(access.index, access.buffer.shape, strict=True) if k != loop.var.size]
    is_inside = (k.constant is not None and k.constant >= 0 and sizes.nonnegative(n - 1 - k) for k, n in others)
    return len(others) == len(access.index) - 1 and all(is_inside)


class _Pairs:
    def __init__(self, outer: For, totals: dict[Expr, str], parts: Let, most: int) -> None:
        self._outer, self._totals, self._parts, self._most = outer, totals, parts, most
        (self._inner,) = tree.loops(outer.body)
        self._part = tree.counter("part", size(self._parts.symbol))
        self._places: dict[Expr, Expr] = {}
        self._before: list[Statement] = []
        self._start: list[Statement] = []  # of each part
        self._after: list[Statement] = []

    def build(self, reason: str, then: Callable[[Block], Block]) -> Block:
        outer, part, parts = self._outer, self._part, self._parts.symbol
        for target, combine in self._totals.items():
            self._privatise(target, combine)
        for read in tree.accesses(self._inner.body):
            if read not in self._totals and _follows(read, self._inner) and read.stride(self._inner.var) != 1:
                self._copy(read)
        failed = expr.load(Buffer("failed", BOOL, ()))

        def rule(statement: Statement) -> Block | None:
            if isinstance(statement, Check):
                return (Assign(failed, expr.call("invert", statement.condition), statement.origin, "bitwise_or"),)
            return (masked.blended(statement),) if isinstance(statement, Assign) else None

        body = tree.replace_accesses(tree.rewrite(as_variables(outer.body), rule), self._places.get)
        body = then(body)
        turns = sizes.ceil_div(outer.trips - part, parts)
        turn = tree.counter(f"{outer.var.name}_turn", turns)  # parts take rows in turn, which evens out a triangle
        body = tree.substitute(legality.classify_loops(body), {outer.var: outer.start + part + turn.size * parts})
        note = "each part has its own sums for the second partner"
        rows = replace(outer, var=turn, start=ZERO, stop=turns, body=body, is_blocked=True, note=note)
        rows = trace.record(rows, "privatise", [outer], reason)
        has_totals = any(not buffer.shape for buffer in tree.lasting_writes(body))
        each: Block = (
            For(part, ZERO, size(parts), (*self._start, rows), kind="reduction" if has_totals else "parallel"),
        )
        if self._most > 1:
            apart = "the parts share no element that they write"
            each = parallelise(tree.loops(each)[:1], parts, apart, most_parts=self._most)
        if not _checks(outer):
            return self._parts, *self._before, *each, *self._after
        again = tree.rewrite(tree.substitute((outer,), {}), _as_written)
        first = Declare(failed.buffer), Assign(failed, expr.const(False, BOOL))
        return self._parts, *first, *self._before, *each, If(failed, again, tuple(self._after))

    def _privatise(self, target: Expr, combine: str) -> None:
        name, dtype = f"{target.buffer.name}_sums", target.dtype
        neutral, total = expr.const(functions.neutral(combine, dtype), dtype), expr.load(Buffer(name, dtype, ()))
        nothing = replace(self._outer, body=())  # so that an element is written only if it has had a term
        if not target.index:
            self._places[target] = total
            self._before += Declare(total.buffer), Assign(total, neutral)
            self._after.append(storage.write_back(target, total, combine, nothing))
            return
        loop = self._inner if _follows(target, self._inner) else self._outer
        j, element = _along(target, loop)
        copies, own = (self._parts.symbol.size, self._part.size) if loop is self._inner else (ONE, ZERO)
        sums = Buffer(name, dtype, (size(self._most) if loop is self._inner else ONE, j.stop + 16))  # no line is shared
        self._places[target] = expr.load(sums, (own, loop.var))
        self._before.append(Declare(sums))
        clear = replace(j, body=(Assign(expr.load(sums, (own, j.var)), neutral),))
        (self._start if loop is self._inner else self._before).extend(tree.substitute((clear,), {}))
        add = tree.loop("part", copies, lambda k: (Assign(total, expr.load(sums, (k, j.var)), combine=combine),))
        last = storage.write_back(element, total, combine, nothing)
        body = Declare(total.buffer), Assign(total, neutral), add, last
        self._after += tree.rewrite((replace(j, body=body),), _as_written)

    def _copy(self, read: Expr) -> None:
        j, element = _along(read, self._inner)
        column = Buffer(f"{read.buffer.name}_column", read.dtype, (j.stop,))
        self._places[read] = expr.load(column, (self._inner.var,))
        self._before += Declare(column), replace(j, body=(Assign(expr.load(column, (j.var,)), element),))


def _along(access: Expr, loop: For) -> tuple[For, Expr]:
    """A loop over the whole axis that the access follows this one along, and the element there."""
    j = tree.loop("j", access.buffer.shape[access.index.index(loop.var.size)], lambda _: ())
    return j, expr.substituter({loop.var: j.var.size})(access)


def _as_written(statement: Statement) -> Block | None:
    """Not worth the code for threads or vectors."""
    if not isinstance(statement, For):
        return None
    return (replace(statement, kind="sequential", mode="scalar", is_blocked=True),)
