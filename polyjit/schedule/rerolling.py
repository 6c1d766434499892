"""Rerolling, which undoes the unrolling of a tiny last axis."""

from __future__ import annotations

from dataclasses import replace

from polyjit.ir import expr, trace, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import ZERO, Symbol, size
from polyjit.ir.tree import Assign, For
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal


def reroll(loop: For, reason: str) -> list[For]:
    """Makes a loop of the statements that differ only in a constant last index, their channel. Gives the nest.

        for i:                                   for i:
            y[i, 0] = w[0] * x[i]          =>        for c in range(2):
            y[i, 1] = w[1] * x[i]                        y[i, c] = w[c] * x[i]

    The channels may have been interleaved, so the new loop must carry no dependence but those of a reduction.
    """
    if not all(isinstance(statement, Assign) for statement in loop.body):
        raise Illegal(f"`{loop.var.name}` does more than assign")
    channels: dict[int | None, list[Assign]] = {}
    for assign in tree.assignments(loop.body):
        moving = (access for access in (assign.target, *expr.loads(assign.value)) if loop.var in access.symbols)
        channels.setdefault(next((access.index[-1].constant for access in moving), None), []).append(assign)
    count = len(channels)
    if count < 2 or set(channels) != set(range(count)) or len(set(map(len, channels.values()))) > 1:
        raise Illegal(f"`{loop.var.name}` does not go through the channels of its arrays")
    var = tree.counter("channel", size(count))
    alike = _Generaliser(var)
    body = tuple(map(alike.statement, zip(*(channels[k] for k in range(count)), strict=True)))
    inner = legality.classified(replace(loop, var=var, start=ZERO, stop=size(count), body=body, note=""))
    legality.require_independent(inner)
    return [trace.record(replace(loop, body=(inner,)), "reroll", [loop], reason), inner]


class _Generaliser:
    """Anti-unification: finds the one form that gives each channel's when the index `var` is that channel."""

    def __init__(self, var: Symbol) -> None:
        self._var = var
        self._found: dict[tuple[Expr, ...], Expr] = {}

    def statement(self, each: tuple[Assign, ...]) -> Assign:
        if len({assign.combine for assign in each}) > 1:
            raise Illegal("the channels are updated in different ways")
        target, value = self._value(tuple(a.target for a in each)), self._value(tuple(a.value for a in each))
        return replace(each[0], target=target, value=value)

    def _value(self, each: tuple[Expr, ...]) -> Expr:
        if each not in self._found:
            self._found[each] = each[0] if len(set(each)) == 1 else self._differing(each)
        return self._found[each]

    def _differing(self, each: tuple[Expr, ...]) -> Expr:
        first = each[0]
        if len({(part.op, part.dtype, part.value, part.index[:-1], len(part.args)) for part in each}) == 1:
            if first.args and not first.index:
                return expr.with_args(first, tuple(map(self._value, zip(*(part.args for part in each), strict=True))))
            if first.op == "load" and all(not e.args and e.index[-1:] == (size(k),) for k, e in enumerate(each)):
                return expr.load(first.buffer, (*first.index[:-1], self._var))
        raise Illegal("the channels are treated differently")
