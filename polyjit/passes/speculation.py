"""Guards for the accesses that leave a loop, where `legality.may_speculate` does not let them run unconditionally."""

from __future__ import annotations

import numpy as np

from polyjit.ir import expr, functions
from polyjit.ir.expr import Expr
from polyjit.ir.tree import Assign, For, If, Statement
from polyjit.polyhedral import legality


def write_back(target: Expr, total: Expr, combine: str, loop: For) -> Statement:
    """Combines a private total, which started from the neutral element, into the accumulator of `loop`.

    If the total is no longer neutral then the loop has updated the accumulator, so the element may be written. If it
    still is, there is nothing to write.
    """
    update = Assign(target, total, combine=combine)
    if legality.may_speculate(target, (loop,), writes=True):
        return update
    sides = total, expr.const(functions.neutral(combine, total.dtype), total.dtype)
    if total.dtype.kind == "f":  # as bits, which tell 0.0 from -0.0
        bits = np.dtype(f"i{total.dtype.itemsize}")
        neutral = np.array(sides[1].value, total.dtype).view(bits).item()
        sides = expr.make("bitcast", bits, (total,)), expr.const(neutral, bits)
    return If(expr.call("not_equal", *sides), (update,))


def hoisted(value: Expr, loop: For) -> Expr:
    """For ahead of a loop whose body always computes `value`. It is 0 if the loop has no iterations."""
    if legality.may_speculate(value, (loop,)):
        return value
    return expr.choose(loop.stop - loop.start - 1, value, expr.const(0, value.dtype))
