"""`np.polynomial`, for all six bases.

Its evaluation and calculus are short loops in Python, which are interpreted like the user's own. They then fuse, and
have NumPy's bits. Fitting and arithmetic are library calls.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from polyjit.capture.syntax import precomputed
from polyjit.capture.syntax.functions import Function
from polyjit.capture.values.protocol import Value
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core import registry
from polyjit.ops.core.conversion import as_array, as_shape
from polyjit.ops.core.operands import Whole
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy.delegation import FROM_DATA, delegate

_BASES = "(?:poly|cheb|leg|herm|herme|lag)"
_INTERPRETED = (
    f"{_BASES}(?:(?:val|grid|vander)(?:[23n]d)?|der|int)"
    "|__call__|mapdomain|mapparms|_as_int|_valnd|_gridnd|_vander_nd(?:_flat)?|_nth_slice"
)


def stand_in(value: Any, source: Source | Constant) -> Value | None:
    is_wrapped = type(value) is type(np.sum)  # for `__array_function__`
    if not (is_wrapped or type(value) is FunctionType) or not str(value.__module__).startswith("numpy.polynomial."):
        return None
    if re.fullmatch(_INTERPRETED, value.__name__):
        return Function(value.__wrapped__, source.attribute("__wrapped__")) if is_wrapped else Function(value, source)
    if (found := re.fullmatch(f"{_BASES}(fit|add|sub|mul)", value.__name__)) is None:
        return None
    tracer().guard("is", source, value)
    return partial(_library_call, value, _fit if found[1] == "fit" else _arithmetic)


def _library_call(function: FunctionType, definition: Callable[..., Value], /, *args: Value, **kwargs: Value) -> Value:
    known = precomputed.call_pure(function, args, kwargs)
    return (
        registry.invoke(function.__name__, partial(definition, function), *args, **kwargs) if known is None else known
    )


def _fit(
    function: Callable[..., object], /, x: Value, y: Value, deg: Whole, rcond: Value = None, *, w: Value = None
) -> Value:
    shape = (*as_shape(deg + 1), *as_array(y).sizes[1:])
    return delegate(function, [shape], as_array(x), as_array(y), deg, rcond, w=None if w is None else as_array(w))


def _arithmetic(function: Callable[..., object], /, c1: Value, c2: Value) -> Value:
    """The result loses its trailing zeros."""
    return delegate(function, [(FROM_DATA,)], as_array(c1), as_array(c2))
