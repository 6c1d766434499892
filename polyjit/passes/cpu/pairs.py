"""Loops over pairs that update both partners get threads and vectors, by privatising the second partner's sums.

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

from dataclasses import replace
from functools import partial

from polyjit import schedule
from polyjit.ir import cost, expr, functions, masked, sizes, trace, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Symbol, size
from polyjit.ir.symbols import as_variables
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.passes.if_conversion import select_branches
from polyjit.passes.visiting import attempt
from polyjit.polyhedral import legality
from polyjit.schedule import storage


def privatise_pairs(block: Block, machine: Machine) -> Block:
    unknown = tree.defined_symbols(block)

    def visit(statements: Block, may_share: bool) -> Block:
        result: list[Statement] = []
        for statement in statements:
            is_shared = isinstance(statement, For) and statement.kind != "sequential"
            found = attempt(partial(_privatised, machine, unknown, may_share), statement)
            result += found or [tree.map_blocks(statement, partial(visit, may_share=may_share and not is_shared))]
        return tuple(result)

    return visit(block, True)


def _privatised(machine: Machine, unknown: frozenset[Symbol], may_share: bool, outer: For) -> Block | None:
    loops = tree.loops(outer.body)
    if outer.kind != "sequential" or outer.origin is None or len(loops) != 1:
        return None
    if sizes.nonnegative(machine.fewest_partners - outer.trips) or not _is_triangle_or_square(outer, loops[0]):
        return None
    for loop in (outer, *loops):
        legality.require_counted(loop)
    legality.require_no_effects(outer)
    if not (totals := _totals(outer, loops[0])):
        return None
    special = _Pairs(outer, totals, machine, may_share).build()
    if not tree.has_bounded_temporaries(special, unknown | tree.defined_symbols(special)):
        return None
    many = expr.less(machine.fewest_partners, outer.trips)
    return schedule.specialise(many, special, (outer,), "a few partners do not fill a vector")


def _is_triangle_or_square(outer: For, inner: For) -> bool:
    """Whether the longest row has about as many pairs as there are rows. Otherwise the copies would not pay."""
    longest = sizes.extreme(inner.trips, outer.var, largest=True)
    return longest is not None and (longest - outer.trips).constant is not None


def _totals(outer: For, inner: For) -> dict[Expr, str] | None:
    """All that the nest writes, and how it is updated, if it only adds to variables and to the rows of partners."""
    lasting = tree.lasting_writes(outer.body)
    updates = [assign for assign in tree.assignments(outer.body) if assign.target.buffer in lasting]
    if any(check.failure.error is IndexError or not check.condition.buffers for check in _checks(outer)):
        return None
    firsts, seconds = ({a.target.buffer for a in updates if _follows(a.target, loop)} for loop in (outer, inner))
    if firsts.isdisjoint(seconds) or tree.holds(as_variables(outer.body), Let):
        return None
    if not all(not a.target.index or _follows(a.target, outer) or _follows(a.target, inner) for a in updates):
        return None
    if not all(legality.is_only_summed(outer, buffer) for buffer in lasting):
        return None
    return {update.target: update.combine for update in updates}


def _checks(loop: For) -> list[Check]:
    return [statement for statement in tree.walk(loop.body) if isinstance(statement, Check)]


def _follows(access: Expr, loop: For) -> bool:
    """Whether its index along one axis is the loop's, and along any other a constant that is in range."""
    others = [(k, n) for k, n in zip(access.index, access.buffer.shape, strict=True) if k != loop.var.size]
    is_inside = (k.constant is not None and k.constant >= 0 and sizes.nonnegative(n - 1 - k) for k, n in others)
    return len(others) == len(access.index) - 1 and all(is_inside)


class _Pairs:
    def __init__(self, outer: For, totals: dict[Expr, str], machine: Machine, may_share: bool) -> None:
        self._outer, self._totals, self._machine, self._may_share = outer, totals, machine, may_share
        (self._inner,) = tree.loops(outer.body)
        self._most = machine.pair_parts if may_share else 1
        work = cost.work((outer,)) // (2 * machine.part_work)
        self._parts = tree.let("parts", expr.runtime("reduction_parts", work, self._most), 1, self._most)
        self._part = tree.counter("part", size(self._parts.symbol))
        self._places: dict[Expr, Expr] = {}
        self._before: list[Statement] = []
        self._start: list[Statement] = []  # of each part
        self._after: list[Statement] = []

    def build(self) -> Block:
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
        # Lanes share the cost of a branch that few pairs take.
        body = select_branches(body, replace(self._machine, branch_cost=4 * self._machine.branch_cost))
        turns = sizes.ceil_div(outer.trips - part, parts)
        turn = tree.counter(f"{outer.var.name}_turn", turns)  # parts take rows in turn, which evens out a triangle
        body = tree.substitute(legality.classify_loops(body), {outer.var: outer.start + part + turn.size * parts})
        note = "each part has its own sums for the second partner"
        rows = replace(outer, var=turn, start=ZERO, stop=turns, body=body, is_blocked=True, note=note)
        rows = trace.record(rows, "privatise", [outer], "both partners of a pair are updated")
        has_totals = any(not buffer.shape for buffer in tree.lasting_writes(body))
        each: Block = (
            For(part, ZERO, size(parts), (*self._start, rows), kind="reduction" if has_totals else "parallel"),
        )
        if self._may_share:
            reason = "the parts share no element that they write"
            each = schedule.parallelise(tree.loops(each)[:1], parts, reason, most_parts=self._most)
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
