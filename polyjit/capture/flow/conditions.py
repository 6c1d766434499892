"""Conditions that are decided when the compiled code runs, and what they imply about sizes."""

from __future__ import annotations

from collections.abc import Callable

from polyjit.ir.sizes import ZERO, Shape, Size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.scalars import PyBool, negate
from polyjit.ops.core.tracer import Scope, facts, tracer

Truth = bool | PyBool


class Condition(PyBool):
    """A condition with the sizes that are nonnegative where it holds, and where it does not."""

    def __init__(self, value: Array, if_true: Shape, if_false: Shape) -> None:
        super().__init__(value)
        self.if_true, self.if_false = if_true, if_false


def claims(condition: Truth, holds: bool) -> Shape:
    if isinstance(condition, Condition):
        return condition.if_true if holds else condition.if_false
    if isinstance(condition, bool) or condition.nonnegative is None:
        return ()
    return (condition.nonnegative if holds else -condition.nonnegative - 1,)


def negated(condition: Truth) -> Truth:
    opposite = negate(condition)
    if isinstance(condition, Condition) and isinstance(opposite, PyBool):
        return Condition(opposite.value, condition.if_false, condition.if_true)
    return opposite


def nonnegative(claim: Size) -> Truth:
    """`claim >= 0`, with no guard."""
    if facts().evident(claim) or facts().evident(-claim - 1):
        return facts().evident(claim)
    return PyBool(from_node(layout.compare_sizes("greater_equal", claim, ZERO)), claim)


def equality(result: PyBool, gap: Size, equal: bool) -> Condition:
    """`gap == 0` or its opposite. Where two sizes differ at one end of a range, as for `i != 0`, the range shrinks."""
    same, apart = (gap, -gap), tuple(side - 1 for side in (gap, -gap) if facts().evident(side))
    return Condition(result.value, same, apart) if equal else Condition(result.value, apart, same)


def emit_if(condition: Truth, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None) -> None:
    """A branch whose sides only write to memory."""
    if isinstance(condition, bool):
        (then if condition else otherwise)()
        return
    scopes = Scope(runs_once=True), Scope(runs_once=True)
    for scope, holds, body in zip(scopes, (True, False), (then, otherwise), strict=True):
        with tracer().inside(scope, claims(condition, holds)):
            body()
    tracer().emit_branch(condition.value.read(), *scopes)
