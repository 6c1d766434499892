"""Turns innermost loops into steps of SIMD, unless an iteration needs what an earlier one wrote.

    for i in range(n):                     for i in steps of 8: lanes += x[i : i + 8]
        s += x[i]                    =>    lanes += the rest of x, under a mask
                                           s += fold(lanes)

The remainder is one more step with fewer lanes, so an element gets the same bits wherever it lies. A reduction
keeps several vectors of accumulators, and a sum empties them into its total after every block: floats for accuracy,
and narrow integers before they can overflow.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyjit.ir import cost, dtypes, expr, functions, masked, sizes, trace, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import ZERO, Size, SizeLike, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Prefetch, Statement
from polyjit.passes.cpu.simd.lanes import MOST_LANES, Lanes
from polyjit.passes.cpu.simd.paired_lanes import in_paired_lanes
from polyjit.passes.cpu.simd.vector_choice import suits_the_c_compiler, why_scalar
from polyjit.polyhedral import legality
from polyjit.schedule.splitting import whole_steps
from polyjit.schedule.storage import write_back


def vectorise(block: Block, machine: Machine) -> Block:
    inner_loops = (tree.loops(outer.body) for outer in tree.loops(block) if outer.mode != "threads")
    whole_rows = {inner[0].var for inner in inner_loops if len(inner) == 1 and inner[0].start == 0}

    def rule(loop: Statement) -> Block | None:
        if not isinstance(loop, For) or loop.mode != "plain" or loop.step != 1:
            return None
        if loop.kind == "sequential" and not legality.only_reads_ahead(loop):
            return None
        if tree.loops(loop.body) or all(isinstance(statement, Prefetch) for statement in loop.body):
            return None
        # Hints are given once for each step, and only a step of our own is worth them.
        hints = tuple(statement for statement in loop.body if isinstance(statement, Prefetch))
        loop = replace(loop, body=tuple(statement for statement in loop.body if statement not in hints))
        if reason := why_scalar(loop, machine):
            return (remarked(loop, no_vectors=reason),)
        reason = "the plan asks for it" if loop.directive == "vectors" else "it is innermost"
        if paired := in_paired_lanes(loop):
            loop, hints = paired, ()
        elif loop.kind != "sequential" and suits_the_c_compiler(loop, machine):
            return (trace.record(replace(loop, mode="simd"), "vectorise", [loop], reason, "by the C compiler"),)
        loop = _with_narrow_sums(loop, machine)
        loop = trace.record(loop, "vectorise", [loop], reason, f"in {Lanes(loop).count(machine)} lanes")
        return _Loop(loop, machine, hints).build(is_whole_row=loop.var in whole_rows)

    return tree.rewrite(block, rule)


def fused(update: Assign, machine: Machine) -> Assign:
    """A sum of products may round once for each term."""
    is_subtracted = update.value.op == "negative"
    term = update.value.args[0] if is_subtracted else update.value
    if not machine.fma or (update.combine, term.op, term.dtype.kind) != ("add", "multiply", "f"):
        return update
    left, right = term.args
    right = expr.call("negative", right) if is_subtracted else right
    return Assign(update.target, expr.call("fma", left, right, update.target), update.origin)


def _with_narrow_sums(loop: For, machine: Machine) -> For:
    """Counts, and sums of small integers, take 64 bits. A block's terms fit in fewer, which gives more lanes."""
    totals = Lanes(loop).updates
    updates = Counter(assign.target for assign in tree.assignments(loop.body) if assign.target in totals)

    def narrowed(statement: Statement, dtype: DType) -> Statement:
        match statement:
            case Assign(target, Expr(op="cast", args=(term,)), combine="add") if target in totals:
                if target.dtype.kind not in "iu" or target.dtype.itemsize <= dtype.itemsize or term.dtype.kind == "f":
                    return statement
                terms = machine.terms_per_lane * machine.chains * MOST_LANES * updates[target]
                fits = terms * max(map(abs, dtypes.limits(term.dtype))) <= dtypes.limits(dtype)[1]
                return replace(statement, value=expr.cast(term, dtype)) if fits else statement
        return statement

    for dtype in map(np.dtype, (np.int16, np.int32)) if totals else ():
        narrow = replace(loop, body=tuple(narrowed(statement, dtype) for statement in loop.body))
        if all(value.dtype.itemsize <= dtype.itemsize for value in Lanes(narrow).in_registers):
            return narrow
    return loop


class _Loop:
    def __init__(self, loop: For, machine: Machine, hints: Block) -> None:
        self._loop, self._machine, self._hints = loop, machine, hints
        self._parts = Lanes(loop)
        self._updates, self._irregular = self._parts.updates, self._parts.irregular
        self._lanes = self._parts.count(machine)
        # A step that no lane wants is skipped if it is slow, as NumPy computes none of `np.tan(x[mask])` but those.
        is_slow = self._parts.is_transcendental or sum(v.op in functions.DIVISIONS for v in self._parts.values) > 1
        self._wanted = masked.common_mask(loop.body) if is_slow and not self._irregular else None

    def build(self, *, is_whole_row: bool) -> Block:
        """`is_whole_row` holds if the loop around it has no other."""
        if self._updates:
            return self._reduction(is_whole_row)
        if self._parts.stays_narrow() and self._may_repeat() and self._loop.trips % self._lanes != 0:
            return self._overlapping()
        return self._steps(self._loop.start, self._loop.stop, {}, 2 if self._does_little() else 1)

    def _does_little(self) -> bool:
        """Whether a step only stores four booleans, beside which the counting of the loop shows."""
        is_flags = self._lanes == 4 and {store.dtype for store in self._parts.stores if store.index} == {dtypes.BOOL}
        return is_flags and not self._irregular and cost.operations(self._loop.body) <= self._machine.jam_cost // 2

    def _may_repeat(self) -> bool:
        """Whether running an iteration twice does no harm."""
        body = self._loop.body
        stored = tree.lasting_writes(body)
        updated = (assign.target for assign in tree.assignments(body) if assign.combine)
        return all(stored.isdisjoint(read.buffers) for read in (*updated, *(r for s in body for r in tree.reads(s))))

    def _overlapping(self) -> Block:
        """The last step moves back to end with the loop, because narrow integers have no masked loads."""
        start, stop, lanes = self._loop.start, self._loop.stop, self._lanes
        var = Symbol(f"{self._loop.var.name}_step", start, stop - 1)
        first = tree.let(self._loop.var.name, sizes.minimum(var, stop - lanes), start, stop - lanes)
        body = (first, *self._step(size(first.symbol), size(lanes), {}, ZERO))
        whole = For(var, start, stop, body, size(lanes), origin=self._loop.origin)
        short = (self._counted(start, stop, {}),)
        is_long = expr.less(lanes - 1, stop - start)
        return (If(is_long, (whole,), short),) if is_long.op != "const" else (whole,) if is_long.value else short

    def _steps(self, start: Size, stop: Size, vectors: dict[Expr, Buffer], unroll: int) -> Block:
        lanes, name, span = self._lanes, self._loop.var.name, self._lanes * unroll
        var = Symbol(name, start, stop - 1)
        if unroll == 1 and self._is_heavy():
            return (self._counted(start, stop, vectors),)
        if unroll == 1:
            body = self._step(size(var), size(lanes), vectors, ZERO)
        else:
            body = (tree.loop("u", unroll, lambda u: self._step(u * lanes + var, size(lanes), vectors, u), "unrolled"),)
        whole = For(var, start, stop, body, size(span), origin=self._loop.origin)
        rest, first = whole_steps(name, start, stop, span)
        if not rest:
            return (replace(whole, mode="unrolled") if self._is_brief() and whole.trips.constant else whole,)
        if unroll > 1:
            return *rest, replace(whole, stop=first), self._counted(first, stop, vectors)
        count = tree.let("count", stop - first, 1, lanes)
        last = (count, *self._step(first, size(count.symbol), vectors, ZERO))
        return *rest, replace(whole, stop=first), If(expr.less(first, stop), last)

    def _is_brief(self) -> bool:
        """Whether it is a block of a few steps at most, as in a search."""
        return self._loop.is_blocked and sizes.nonnegative(2 * self._machine.chains * self._lanes - self._loop.trips)

    def _is_heavy(self) -> bool:
        """Whether counting lanes in every step costs nothing beside the body, which then needs no second copy."""
        is_slow = self._parts.is_transcendental
        accesses = sum(bool(access.index) for access in tree.accesses(self._loop.body))
        is_long = cost.operations(self._loop.body) >= self._machine.heavy_cost * max(accesses, 4) // 4
        return (is_slow or not self._updates) and not self._irregular and is_long

    def _counted(self, start: Size, stop: Size, vectors: dict[Expr, Buffer]) -> For:
        var = Symbol(self._loop.var.name, start, stop - 1)
        count = tree.let("count", sizes.minimum(stop - var, self._lanes), 1, self._lanes)
        body = (count, *self._step(size(var), size(count.symbol), vectors, ZERO))
        return For(var, start, stop, body, size(self._lanes), origin=self._loop.origin)

    def _step(self, first: Size, count: Size, vectors: dict[Expr, Buffer], which: Size) -> Block:
        lane = tree.counter("lane", count)
        at = {self._loop.var: first + lane}
        gathered = {part: Buffer("lanes", part.dtype, (size(self._lanes),), "vector") for part in self._irregular}
        from_lanes = {part: expr.load(buffer, (lane,)) for part, buffer in gathered.items()}

        def convert(statement: Statement) -> Statement:
            if not isinstance(statement, Assign):
                return statement
            statement = replace(statement, value=expr.replace_parts(statement.value, from_lanes))
            if statement.target not in vectors:
                return statement
            vector = vectors[statement.target]
            element = expr.load(vector, (which, lane)[2 - len(vector.shape) :])
            if count.constant is None:  # the idle lanes must add nothing, which an FMA cannot promise
                return replace(statement, target=element)
            return fused(replace(statement, target=element), self._machine)

        body = tree.substitute(tuple(map(convert, self._loop.body)), at)
        step = For(
            lane, ZERO, count, body, kind="parallel", mode="vector", lanes=self._lanes, remarks=self._loop.remarks
        )
        if self._wanted:
            wanted = Buffer("wanted", dtypes.BOOL, (size(self._lanes),), "vector")
            test = Assign(expr.load(wanted, (lane,)), expr.substituter(at)(self._wanted), combine="bitwise_or")
            is_wanted = expr.make("fold", dtypes.BOOL, (expr.load(wanted, (ZERO,)),), value="bitwise_or")
            declared = Declare(wanted, fill=expr.const(False, dtypes.BOOL))
            return declared, *tree.substitute((replace(step, body=(test,)),), {}), If(is_wanted, (step,))
        if not gathered:
            return *tree.substitute(self._hints, {self._loop.var: first}), step

        def fill(k: Size) -> Iterator[Statement]:
            # Spare lanes repeat the last element, so that no branch depends on the count.
            one = expr.substituter({self._loop.var: first + sizes.minimum(k, count - 1)})
            return (Assign(expr.load(buffer, (k,)), one(part)) for part, buffer in gathered.items())

        filling = tree.loop("lane", self._lanes, fill, "unrolled")
        return (
            *(Declare(buffer, fill=expr.const(0, buffer.dtype)) for buffer in gathered.values()),
            filling,
            step,
        )

    def _reduction(self, is_whole_row: bool) -> Block:
        loop = self._loop
        # Enough chains to hide the latency of an addition, unless the body is long enough to hide it anyway.
        weight = cost.operations(loop.body) + 4 * len(self._updates)
        has_no_latency = self._is_brief() or all(update.value.dtype == dtypes.BOOL for update in self._updates.values())
        unroll = 1 if self._irregular or has_no_latency or weight > 24 else 2 if weight > 14 else self._machine.chains
        few = 2 * self._machine.chains * self._lanes
        if unroll < self._machine.chains or not is_whole_row or sizes.nonnegative(loop.trips - few):
            return self._in_chains(unroll)
        # Of a short row, the chains and the blocks would take most of the time. Its neighbours hide the latency.
        short = _Loop(replace(loop, stop=sizes.minimum(loop.stop, few - 1)), self._machine, self._hints)._in_chains(1)
        if sizes.nonnegative(few - 1 - loop.trips):
            return short
        return (If(expr.less(loop.trips, few), short, self._in_chains(unroll)),)

    def _in_chains(self, unroll: int) -> Block:
        loop, lanes = self._loop, self._lanes
        shape = (size(unroll), size(lanes))[unroll == 1 :]
        vectors = {
            t: Buffer(f"{t.buffer.name}_lanes", u.value.dtype, shape, "vector") for t, u in self._updates.items()
        }

        def element(target: Expr, which: SizeLike, lane: Size) -> Expr:
            return expr.load(vectors[target], (which, lane)[unroll == 1 :])

        def merged(target: Expr, function: str) -> For:
            def body(k: Size) -> Block:
                chains = [element(target, u, k) for u in range(unroll)]
                return (Assign(chains[0], _tree_of(function, chains)),)

            return replace(tree.loop("lane", lanes, body, "vector"), lanes=lanes)

        def reduce_range(start: Size, stop: Size) -> Iterator[Statement]:
            for target, update in self._updates.items():
                neutral = expr.const(functions.neutral(update.combine, update.value.dtype), update.value.dtype)
                yield Declare(vectors[target], fill=neutral)
            yield from self._steps(start, stop, vectors, unroll)
            for target, update in self._updates.items():
                if unroll > 1:
                    yield merged(target, update.combine)
                total = expr.make("fold", update.value.dtype, (element(target, 0, ZERO),), value=update.combine)
                yield write_back(target, total, update.combine, loop)

        block_size = self._machine.terms_per_lane * unroll * lanes
        sums = [update for update in self._updates.values() if update.combine == "add"]
        needs_blocks = any(s.value.dtype.kind == "f" or s.value.dtype != s.target.dtype for s in sums)
        if not needs_blocks or sizes.nonnegative(block_size - loop.trips):
            return tuple(reduce_range(loop.start, loop.stop))
        begin = Symbol(f"{loop.var.name}0", loop.start, loop.stop - 1)
        end = Symbol(f"{loop.var.name}1", begin, loop.stop)
        body = (
            Let(end, expr.integer(sizes.minimum(size(begin) + block_size, loop.stop))),
            *reduce_range(size(begin), size(end)),
        )
        return (For(begin, loop.start, loop.stop, body, size(block_size)),)


def _tree_of(function: str, values: list[Expr]) -> Expr:
    half = len(values) // 2
    return (
        expr.call(function, _tree_of(function, values[:half]), _tree_of(function, values[half:])) if half else values[0]
    )
