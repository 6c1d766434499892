"""Outer-loop vectorisation: a loop around a `while` or a `break` runs with an iteration in each lane.

    for i:                                 for strip:
        x = c[i]                               x = c[strip]; active = all lanes
        while abs(x) > 1: x = f(x)     =>      while any(active):
        out[i] = x                                 x = where(active, f(x), x); active &= abs(x) > 1
                                               out[strip] = x

What comes before the first inner loop and after the last stays in plain loops over the strip. The part between runs in
registers: what it reads for each lane is copied in ahead, and what it writes is copied out at the end. A lane whose
check fails stops, and the strip is then run as it was written, which raises the error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from polyjit.ir import expr, functions, masked, sizes, trace, tree
from polyjit.ir.dtypes import BOOL, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import remarked
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ir.symbols import as_variables
from polyjit.ir.tree import Assign, Block, Break, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.distribution import distribute
from polyjit.schedule.splitting import specialise, split

_LANE_BY_LANE = {"floor_divide", "remainder", "fmod", "gcd"}


def mask_lanes(loop: For, lanes_for: Callable[[Iterable[Expr]], int], vectors: int, reason: str) -> Block:
    """Runs the iterations of a loop that carries no dependence in this many `vectors` side by side.

    `lanes_for` says how many lanes a vector has, given the values that will be in registers. An idle lane still makes
    every read, so there is a plain version for the sizes at which one might be out of range.
    """
    legality.require_independent(loop)
    legality.require_no_effects(loop)
    body = tree.map_expressions(as_variables(loop.body), expr.rewriter(_by_bits))
    holders = [k for k, statement in enumerate(body) if tree.loops([statement])]
    first, stop = holders[0], holders[-1] + 1
    checking = sum(tree.holds(part, Check) for part in (body[:first], body[first:stop], body[stop:]))
    if checking > 1 and tree.has_several_errors(body):
        raise Illegal("the parts of a strip run one after the other, and could raise another error")
    lanes = lanes_for(expr.walk(*tree.all_expressions(body[first:stop])))
    margins = []
    for access in tree.accesses(body[first:stop]):
        if not legality.may_speculate(access, body):
            if (found := legality.margins(access, loop)) is None:
                return (remarked(loop, no_vectors=f"an idle lane might read outside `{access.buffer.name}`"),)
            margins += found

    width = lanes * vectors
    strips = split(loop, width, reason, note=f"{width} iterations at a time, in masked lanes")
    strip = strips.within(replace(loop, body=body))
    groups = [group for group in (strip.body[:first], strip.body[first:stop], strip.body[stop:]) if group]
    parts: list[Statement] = []
    for part in distribute(strip, groups, reason, room=size(width)):
        is_middle = isinstance(part, For) and tree.loops(part.body)
        parts += _Lanes(part, lanes, vectors).build() if isinstance(part, For) and is_middle else [part]
    in_lanes = trace.record(strips.around(parts), "mask lanes of", [loop], reason)
    is_inside = _all([expr.const(True, BOOL), *(expr.less(-1, margin) for margin in dict.fromkeys(margins))])
    return specialise(is_inside, (in_lanes,), (loop,), "an idle lane must not read outside an array")


class _Lanes:
    """Each variable, each element that belongs to a lane, and each mask is a few vector registers."""

    def __init__(self, strip: For, lanes: int, vectors: int) -> None:
        self._strip, self._lanes, self._vectors = strip, lanes, vectors
        self._which, self._lane = tree.counter("u", size(vectors)), tree.counter("lane", size(lanes))
        self._registers: dict[Expr, Expr] = {}
        self._homes: dict[Expr, list[Expr]] = {}  # for a variable, the masks under which it was declared
        self._was_written: dict[Expr, Expr] = {}  # for an element that not every lane need write
        self._live = self._register("live", BOOL)
        self._loops = [self._live]  # the masks of the loops that are open
        self._failed = self._register("failed", BOOL) if tree.holds(strip.body, Check) else None

    def build(self) -> Block:
        strip = self._strip
        targets = {assign.target: assign for assign in tree.assignments(strip.body)}
        results = [target for target in targets if target.buffer in tree.lasting_writes(strip.body)]
        totals = {t: targets[t].combine for t in results if strip.var not in t.symbols}
        inputs = list(dict.fromkeys([*self._own_values(), *results]))
        legality.require_distinct(results, strip.body)

        in_memory = {part: Buffer("lanes", part.dtype, (size(self._lanes * self._vectors),)) for part in inputs}
        self._registers |= {
            part: self._register(part.buffer.name if part.op == "load" else "index", part.dtype) for part in inputs
        }
        self._was_written = {
            t: self._register("written", BOOL) for t in results if t.buffer.role == "input" or t in totals
        }
        marks = {
            mask: Buffer("marks", BOOL, (size(self._lanes * self._vectors),)) for mask in self._was_written.values()
        }
        position = self._which.size * self._lanes + self._lane

        def start(part: Expr) -> Expr:
            return expr.const(functions.neutral(totals[part], part.dtype), part.dtype) if part in totals else part

        def copy_in(k: Size) -> Block:
            """Idle lanes repeat the last iteration."""
            there = expr.substituter({strip.var: sizes.minimum(k, strip.stop - 1)})
            return tuple(Assign(expr.load(array, (k,)), there(start(part))) for part, array in in_memory.items())

        def copy_out(target: Expr) -> Assign:
            store = Assign(target, expr.load(in_memory[target], (strip.var,)), combine=totals.get(target, ""))
            mask = self._was_written.get(target)
            return masked.only_if(expr.load(marks[mask], (strip.var,)), store) if mask else store

        registers = [self._live, *filter(None, [self._failed]), *self._registers.values(), *marks]
        loads = [Assign(self._registers[part], expr.load(array, (position,))) for part, array in in_memory.items()]
        saved = {**{self._registers[target]: in_memory[target] for target in results}, **marks}
        commit: Block = (
            self._step([Assign(expr.load(array, (position,)), register) for register, array in saved.items()]),
            *tree.substitute((replace(strip, body=tuple(map(copy_out, results)), mode="scalar"),), {}),
        )
        narrow = (expr.cast(expr.integer(n), np.dtype(np.int32)) for n in (position, strip.stop))
        middle = tuple(self._block(strip.body, [self._live]))
        if self._failed:
            lets, has_failed = self._any(self._failed)
            commit = (*lets, If(has_failed, tree.substitute((replace(strip, mode="scalar"),), {}), commit))
        return (
            *map(Declare, [*in_memory.values(), *marks.values()]),
            tree.loop("k", self._lanes * self._vectors, copy_in, "unrolled"),
            *map(_declared, registers),
            self._step([Assign(self._live, expr.call("less", *narrow)), *loads]),
            *middle,
            *commit,
        )

    def _own_values(self) -> Iterator[Expr]:
        """The elements and indices that differ between lanes. They must stay the same throughout."""
        strip, private = self._strip, set(tree.declared_buffers(self._strip.body))
        moving, written = tree.defined_symbols(strip.body), tree.written_buffers(strip.body)
        if any(not buffer.is_variable for buffer in private) or tree.holds(strip.body, Let):
            raise Illegal("each iteration has arrays or indices of its own")
        if any(strip.var in sizes.symbols_of([each.start, each.stop]) for each in tree.loops(strip.body)):
            raise Illegal("the range of an inner loop differs between lanes")
        for part in expr.walk(*tree.all_expressions(strip.body)):
            varies = strip.var in part.symbols or not written.isdisjoint(part.buffers)
            if (not varies and not functions.Custom.parse(part.op)) or (part.op == "load" and part.buffer in private):
                continue
            if part.op in ("load", "index"):
                if not moving.isdisjoint(part.symbols) or any(arg.buffers & written for arg in part.args):
                    raise Illegal("lanes would have to gather in each step")
                yield part
            elif part.op not in functions.FUNCTIONS or (part.op in _LANE_BY_LANE and not _has_multiplier(part)):
                raise Illegal(f"`{part.op}` has no quick form in vectors")

    def _register(self, name: str, dtype: DType) -> Expr:
        buffer = Buffer(name, dtype, (size(self._vectors), size(self._lanes)), "vector")
        return expr.load(buffer, (self._which, self._lane))

    def _step(self, assigns: list[Assign]) -> For:
        remarks = self._strip.remarks
        lanes = For(
            self._lane,
            ZERO,
            size(self._lanes),
            tuple(assigns),
            kind="parallel",
            mode="vector",
            lanes=self._lanes,
            remarks=remarks,
        )
        each = For(self._which, ZERO, size(self._vectors), (lanes,), kind="parallel", mode="unrolled")
        return tree.loops(tree.substitute((each,), {}))[0]

    def _any(self, mask: Expr) -> tuple[Block, Expr]:
        merged = Buffer("any", BOOL, (size(self._lanes),), "vector")

        def merge(lane: Size) -> Block:
            masks = (expr.load(mask.buffer, (u, lane)) for u in range(self._vectors))
            return (Assign(expr.load(merged, (lane,)), reduce(partial(expr.call, "bitwise_or"), masks)),)

        step = replace(tree.loop("lane", self._lanes, merge, "vector"), lanes=self._lanes)
        first = expr.load(merged, (0,))
        return (_declared(first), step), expr.make("fold", BOOL, (first,), value="bitwise_or")

    def _block(self, block: Block, masks: list[Expr]) -> Iterator[Statement]:
        """A lane runs the block if all of the `masks` hold, the first of which is that of the innermost loop."""
        pending: list[Assign] = []
        for statement in block:
            if isinstance(statement, Declare):
                variable = expr.load(statement.buffer)
                self._registers[variable] = self._register(statement.buffer.name, variable.dtype)
                self._homes[variable] = masks
                yield _declared(self._registers[variable])
            elif isinstance(statement, Assign | Check | Break):
                pending += self._simple(statement, masks)
            elif isinstance(statement, For | If):
                yield from [self._step(pending)] if pending else []
                yield from (
                    self._loop(statement, masks) if isinstance(statement, For) else self._branch(statement, masks)
                )
                pending = []
            else:
                raise Illegal("it holds more than assignments, branches and loops")
        yield from [self._step(pending)] if pending else []

    def _in_registers(self, value: Expr) -> Expr:
        return expr.replace_parts(value, self._registers)

    def _simple(self, statement: Assign | Check | Break, masks: list[Expr]) -> Iterator[Assign]:
        runs = _all(masks)
        if isinstance(statement, Break):
            yield Assign(masks[0], _all([masks[0], _not(_all(masks[1:]))]) if masks[1:] else expr.const(False, BOOL))
        elif isinstance(statement, Check):
            assert self._failed is not None
            fails = _all([runs, _not(self._in_registers(statement.condition))])
            yield Assign(self._failed, expr.call("bitwise_or", self._failed, fails))
            yield from (Assign(mask, _all([mask, _not(self._failed)])) for mask in self._loops)
        else:
            target, (mask, value) = statement.target, masked.parts(statement)
            register, value = self._registers[target], self._in_registers(value)
            if statement.combine:
                value = expr.call(statement.combine, register, expr.cast(value, target.dtype))
            if mask:
                runs = _all([runs, self._in_registers(mask)])
            if written := self._was_written.get(target):
                yield Assign(written, expr.call("bitwise_or", written, runs))
            # An idle lane will not read a variable that was declared while it was idle.
            is_free = self._homes.get(target) is masks and not mask
            yield Assign(register, value if is_free else expr.call("where", runs, value, register), statement.origin)

    def _branch(self, branch: If, masks: list[Expr]) -> Iterator[Statement]:
        taken = self._register("taken", BOOL)
        yield from (_declared(taken), self._step([Assign(taken, self._in_registers(branch.condition))]))
        for side, mask in ((branch.body, taken), (branch.otherwise, _not(taken))):
            yield from self._block(side, [*masks, mask])

    def _loop(self, loop: For, masks: list[Expr]) -> Iterator[Statement]:
        active = self._register("active", BOOL)
        yield from (_declared(active), self._step([Assign(active, _all(masks))]))
        self._loops.append(active)
        body = tuple(self._block(loop.body, [active]))
        self._loops.pop()
        lets, goes_on = self._any(active)
        yield replace(loop, body=(*body, *lets, If(_not(goes_on), (Break(),))), kind="sequential", is_blocked=True)


def _by_bits(part: Expr) -> Expr | None:
    """Python rounds down, so a division by a power of two is a shift whatever the sign."""
    if part.op not in ("floor_divide", "remainder") or part.dtype.kind not in "iu" or part.args[1].op != "const":
        return None
    if (divisor := int(part.args[1].value)) < 1 or divisor.bit_count() != 1:
        return None
    if part.op == "remainder":
        return expr.call("bitwise_and", part.args[0], expr.const(divisor - 1, part.dtype))
    return expr.call("right_shift", part.args[0], expr.const(divisor.bit_length() - 1, part.dtype))


def _has_multiplier(division: Expr) -> bool:
    """The C compiler multiplies in place of dividing by a constant, but not in lanes of 64 bits."""
    return division.dtype.kind in "iu" and division.dtype.itemsize < 8 and division.args[-1].op == "const"


def _declared(register: Expr) -> Declare:
    return Declare(register.buffer, fill=expr.const(0, register.dtype))


def _all(masks: list[Expr]) -> Expr:
    return reduce(partial(expr.call, "bitwise_and"), masks)


def _not(mask: Expr) -> Expr:
    return expr.call("invert", mask)
