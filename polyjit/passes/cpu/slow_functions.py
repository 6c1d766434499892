"""Takes `exp`, `log` and the like out of a sequential loop, so that they run in vectors.

    for i:                                   for strip:
        s = 0.9 * s + exp(x[i])        =>        for i in strip: t[i] = exp(x[i])
        y[i] = s                                 for i in strip: s = 0.9 * s + t[i]; y[i] = s

Their operands must not depend on what the loop writes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.functions import TRANSCENDENTAL
from polyjit.ir.machine import Machine
from polyjit.ir.tree import Block, For
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality


def precompute_slow_functions(block: Block, machine: Machine) -> Block:
    def rule(loop: For) -> Block | None:
        if loop.kind != "sequential" or loop.mode != "plain" or tree.loops(loop.body):
            return None
        if sizes.nonnegative(machine.tiny_axis - loop.trips) or not _is_slow(*tree.all_expressions(loop.body)):
            return None
        loop = replace(loop, body=tree.without_variables(loop.body))
        ready = list(_largest_ready((root for s in loop.body for root in tree.reads(s)), loop, set()))
        values = [value for value in ready if not _follows_quickly(value, ready)]
        if 8 * machine.narrow_strip * len(values) > machine.l1_bytes // 2:
            return None
        reason, note = "its slow functions can then have vectors", "slow functions a strip ahead"
        return (schedule.precompute(loop, values, machine.narrow_strip, reason, note=note),)

    return inside_out(block, rule)


def _is_slow(*roots: Expr) -> bool:
    return any(part.op in TRANSCENDENTAL for part in expr.walk(*roots))


def _follows_quickly(value: Expr, ready: list[Expr]) -> bool:
    """Whether all that is slow in it lies within the others, as with `abs(exp(x))` beside `exp(x)`."""
    known = {other: expr.load(Buffer("", other.dtype, ())) for other in ready if other is not value}
    return not _is_slow(expr.replace_parts(value, known))


def _largest_ready(parts: Iterable[Expr], loop: For, seen: set[Expr]) -> Iterator[Expr]:
    """The largest floats among these and their parts that hold a slow function, and that no iteration waits for."""
    for part in parts:
        if part not in seen and loop.var in part.symbols and _is_slow(part):
            seen.add(part)
            is_ready = part.dtype.kind == "f" and legality.may_precompute(part, loop)
            yield from [part] if is_ready else _largest_ready(part.args, loop, seen)
