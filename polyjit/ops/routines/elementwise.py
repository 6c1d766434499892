"""Ufuncs that we have no formula for, such as most of `scipy.special`. Their own loops compute them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy.delegation import delegate
from polyjit.ops.routines import loops
from polyjit.ops.routines.native import Result

WORK = 64  # additions that a special function is taken to cost
# These private ufuncs behind `scipy.stats` set Python's exception on overflow, which only Python would notice.
_MAY_RAISE = ("_ppf", "_isf", "_beta_pdf")


def name_of(ufunc: np.ufunc) -> str:
    name, special = ufunc.__name__, sys.modules.get("scipy.special._ufuncs")
    return f"scipy.special.{name}" if getattr(special, name, None) is ufunc else name


def kernel(ufunc: np.ufunc, types: Sequence[DType]) -> Callable[..., Array | Sequence[Array]]:
    """For operands that have the types of this loop."""

    def compute(*operands: Array) -> Array | Sequence[Array]:
        name = name_of(ufunc)
        if name.startswith("scipy."):
            _require_quiet_scipy()
        shape = layout.broadcast_shapes(*(operand.sizes for operand in operands))
        if name.endswith(_MAY_RAISE) or (loop := loops.address(ufunc, types)) is None:
            called: Array | Sequence[Array] = delegate(ufunc, [shape] * ufunc.nout, *operands)
            return called
        # The loop runs through the operands' own order in memory, which the results get too.
        spread = [layout.broadcast(operand, shape) if operand.ndim else operand for operand in operands]
        order = layout.memory_order(*(operand for operand in spread if operand.ndim)) if shape else []
        spread = [layout.permute(operand, order) if operand.ndim else operand for operand in spread]
        results = [Result(tuple(shape[axis] for axis in order), dtype) for dtype in types[ufunc.nin :]]
        found = [layout.unpermute(part, order) for part in loops.call(name, ufunc, loop, spread, results, work=WORK)]
        return found if ufunc.nout > 1 else found[0]

    return compute


def _require_quiet_scipy() -> None:
    if not tracer().recall(_is_scipy_quiet):
        tracer().guard("is", Apply(_is_scipy_quiet, ()), quiet := _is_scipy_quiet())
        if not quiet:
            raise Unsupported("`scipy.special.seterr` asks for warnings or errors, which compiled code does not give")
        tracer().remember(_is_scipy_quiet, True)


def _is_scipy_quiet() -> bool:
    actions = sys.modules["scipy.special"].geterr()
    actions.pop("memory", None)
    return set(actions.values()) == {"ignore"}
