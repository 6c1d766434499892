"""NumPy's functions that call one of the user's for each row or element.

Their loops are Python that is interpreted like the user's own, so they stay loops under the same conditions.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.syntax import library
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import DType
from polyjit.ops.core import layout, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis, as_dtype
from polyjit.ops.core.forks import Undecided
from polyjit.ops.core.operands import DTypeOption, Flag
from polyjit.ops.core.registry import xp


def _first_result(name: str, function: object, /, *args: Value, **kwargs: Value) -> Value:
    """NumPy takes the dtype of the whole from this, so `0 if x < 0 else x` gives integers or floats by the data."""
    result = library.call(function, *args, **kwargs)
    try:
        return tuple(map(as_array, result)) if isinstance(result, tuple) else as_array(result)
    except Undecided:
        message = f"the dtype that `np.{name}` gives may depend on data; make every path give the same one"
        raise Unsupported(message) from None


@library.defines(np.apply_along_axis)
def apply_along_axis(func1d: Value, axis: Value, arr: Value, *args: Value, **kwargs: Value) -> Array:
    along = as_axis(axis, as_array(arr).ndim)
    rows = xp.moveaxis(arr, along, -1)
    message = "Cannot apply_along_axis when any iteration dimensions are 0"
    layout.require_at_least(sizes.product(rows.sizes[:-1]), 1, ValueError, message)
    origin = (*[0] * (rows.ndim - 1), ...)
    first = as_array(_first_result("apply_along_axis", func1d, rows[origin], *args, **kwargs))
    results = xp.empty(rows.shape[:-1] + first.shape, first.dtype)
    results[origin] = first
    interpreted(_other_rows)(func1d, rows, results, args, kwargs)
    return xp.moveaxis(results, range(rows.ndim - 1, results.ndim), range(along, along + first.ndim))


def _other_rows(
    function: Callable[..., Value],
    rows: np.ndarray,
    results: np.ndarray,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> None:
    for k in range(1, math.prod(rows.shape[:-1])):
        index = _unravelled(k, rows.shape[:-1])
        results[index] = np.asarray(function(rows[index], *args, **kwargs))


def _unravelled(k: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*_unravelled(k // shape[-1], shape[:-1]), k % shape[-1]) if len(shape) > 1 else (k,)


@library.defines(np.vectorize)
def vectorize(
    pyfunc: Value = None,
    otypes: Iterable[DTypeOption] | None = None,
    *,
    cache: Flag = False,
    signature: str | None = None,
) -> Value:
    registry.only("signature", signature, None)
    registry.only("cache", cache, False)
    if pyfunc is None:  # as a decorator with arguments
        return partial(vectorize, otypes=otypes)
    return partial(_call_vectorized, pyfunc, None if otypes is None else tuple(map(as_dtype, otypes)))


def vectorized(part: Callable[[str], Any]) -> Value:
    """The stand-in for an instance of `np.vectorize` that was made outside. `part` admits one of its attributes."""
    registry.only("excluded", len(part("excluded")), 0)
    return vectorize(part("pyfunc"), part("otypes"), cache=part("cache"), signature=part("signature"))


def _call_vectorized(function: object, otypes: Sequence[DType] | None, /, *args: Value, **kwargs: Value) -> Value:
    if not args and not kwargs:
        return library.call(function)
    operands = registry.FUNCTIONS[np.broadcast_arrays](*args, *kwargs.values())
    names, count = tuple(kwargs), len(args)
    if otypes is None:
        message = "cannot call `vectorize` on size 0 inputs unless `otypes` is set"
        layout.require_at_least(sizes.product(operands[0].sizes), 1, ValueError, message)
        firsts = [operand[(0,) * operand.ndim] for operand in operands]
        first = _first_result("vectorize", function, *firsts[:count], **dict(zip(names, firsts[count:], strict=True)))
        parts = [as_array(part) for part in (first if isinstance(first, tuple) else [first])]
        if any(part.ndim for part in parts):
            raise Unsupported("`np.vectorize` is supported only for a function that gives numbers")
        otypes = [part.dtype for part in parts]
    results = [xp.empty(operands[0].size, dtype) for dtype in otypes]
    order = layout.memory_order(*operands)  # of NumPy's calls, which shows if the function draws or prints
    operands = [xp.transpose(operand, order) for operand in operands]
    interpreted(_each_element)(function, [operand.flatten() for operand in operands], count, names, results)
    shaped = tuple(layout.unpermute(xp.reshape(result, operands[0].shape), order) for result in results)
    return shaped if len(shaped) > 1 else shaped[0]


def _each_element(
    function: Callable[..., Any],
    operands: list[np.ndarray],
    count: int,
    names: tuple[str, ...],
    results: list[np.ndarray],
) -> None:
    for k in range(len(results[0])):
        values = [operand[k].item() for operand in operands]  # NumPy passes Python's numbers
        outcome = function(*values[:count], **dict(zip(names, values[count:], strict=True)))
        for result, value in zip(results, outcome if len(results) > 1 else [outcome], strict=True):
            result[k] = value
