"""Elementwise functions that test values, or choose between them."""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ops.core import control, layout, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_operand, inexact, promoted, require_cast
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Operand, Real
from polyjit.ops.core.primitives import cast, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import indexing
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.ufuncs import as_mask, deliver


@defines(np.select)
def select(condlist: Iterable[Operand], choicelist: Iterable[Operand], default: Operand = 0) -> Array:
    cases = [(as_mask(condition), as_operand(choice)) for condition, choice in zip(condlist, choicelist, strict=True)]
    if not cases:
        raise ValueError("select with an empty condition list is not possible")
    dtype = promoted(*(choice for _, choice in cases), as_operand(default))
    result = cast(as_array(default), dtype)
    for condition, choice in reversed(cases):
        result = where(condition, as_array(choice, dtype), result)
    return orders.as_c(xp.asarray(result))


@defines(np.piecewise)
def piecewise(
    x: Operand, condlist: Sequence[Operand], funclist: Sequence[Operand | Callable[[Array], Operand]]
) -> Array:
    array = as_array(x)
    single = isinstance(condlist, Array) and condlist.ndim == array.ndim
    conditions = [as_array(condition, BOOL) for condition in ([condlist] if single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~xp.any(xp.stack(conditions), 0))
    result = xp.zeros_like(array)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
            continue
        # NumPy does not call a function that has no elements, and so does not see it fail.
        with control.loop(layout.bind(cast(xp.any(condition), INT64).read(), "is_used", 0, 1)):
            try:
                result[condition] = piece(array[condition])
            except (TypeError, ValueError) as error:
                raise Unsupported(f"a function of `np.piecewise` fails if it has any elements ({error})") from None
    return result


@defines(np.choose, method="choose")
def choose(a: Operand, choices: Iterable[Operand], out: Array | None = None, mode: str = "raise") -> Array:
    options = [as_operand(choice) for choice in choices]
    require_cast(as_array(a).dtype, INT64, "safe")
    index, dtype = indexing.brought_in_range(as_array(a, INT64), len(options), mode), promoted(*options)
    if mode == "raise":
        scalars.require((index >= 0) & (index < len(options)), ValueError, "invalid entry in choice array")
    result = as_array(options[0], dtype)
    for k, option in enumerate(options):
        result = where(index == k, as_array(option, dtype), result)
    return deliver(orders.as_c(result), out)


@defines(np.isclose)
def isclose(a: Operand, b: Operand, rtol: Real = 1e-05, atol: Real = 1e-08, equal_nan: Flag = False) -> Array:
    x, y = (typing.cast(Real, as_operand(side)) for side in (a, b))  # complex numbers have these operators too
    y = inexact(y) if isinstance(y, Array) else y * 1.0
    close = xp.less_equal(abs(x - y), atol + rtol * abs(y)) & xp.isfinite(y) | xp.equal(x, y)
    return close | (xp.isnan(x) & xp.isnan(y)) if equal_nan else close


@defines(np.allclose)
def allclose(a: Operand, b: Operand, rtol: Real = 1e-05, atol: Real = 1e-08, equal_nan: Flag = False) -> bool | PyBool:
    return scalars.truth(xp.all(isclose(a, b, rtol, atol, equal_nan)))


@defines(np.array_equal)
def array_equal(a1: Operand, a2: Operand, equal_nan: Flag = False) -> bool | PyBool:
    a, b = as_array(a1), as_array(a2)
    if a.ndim != b.ndim:
        return False
    gaps = [m - n for m, n in zip(a.sizes, b.sizes, strict=True)]
    if any(facts().known(gap) and not facts().equal(gap, 0) for gap in gaps):
        return False
    # Lengths from data may differ too, so only what both have is read.
    common = tuple(map(layout.smaller, a.sizes, b.sizes))
    a, b = (layout.view(side, sizes.identity_map(side.ndim), common) for side in (a, b))
    equal = xp.all((a == b) | (xp.isnan(a) & xp.isnan(b)) if equal_nan else a == b)
    for gap in gaps:
        equal = equal if facts().known(gap) else equal & (positions((), gap) == 0)
    return scalars.truth(equal)


@defines(np.asarray_chkfinite)
def asarray_chkfinite(a: Operand, dtype: DTypeOption = None, order: str | None = None) -> Array:
    array = xp.asarray(a, dtype, order)
    scalars.require(xp.isfinite(array), ValueError, "array must not contain infs or NaNs")
    return array


@defines(np.nan_to_num)
def nan_to_num(
    x: Operand, copy: Flag = True, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Array:
    result = xp.array(x, copy=bool(copy))
    if result.dtype.kind in "fc":
        limits = np.finfo(result.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for part in (result.real, result.imag) if result.dtype.kind == "c" else (result,):
            cases = (xp.isnan(part), part == np.inf, part == -np.inf)
            finite = select(cases, [as_array(value, part.dtype) for value in (nan, high, low)], part)
            primitives.assign(part, finite, ~xp.isfinite(part))
    return result if result.ndim else result[()]


def _is_infinite(infinity: float, /, x: Operand, out: Array | None = None) -> Array:
    if as_array(x).dtype.kind == "c":
        raise TypeError("the sign of a complex infinity is ambiguous")
    return xp.equal(as_array(x), infinity, out=out)


defines(np.isposinf)(partial(_is_infinite, np.inf))
defines(np.isneginf)(partial(_is_infinite, -np.inf))
defines(np.isreal)(lambda x: xp.imag(x) == 0)
defines(np.fix)(lambda x, out=None: xp.trunc(x, out=out))


@defines(np.iscomplex)
def iscomplex(x: Operand) -> Array:
    result: Array = xp.imag(as_array(x)) != 0
    return result if as_array(x).dtype.kind == "c" else orders.as_c(result)


@defines(np.angle)
def angle(z: Operand, deg: Integer = False) -> Array:
    array = as_array(z)
    result = xp.arctan2(array.imag if array.dtype.kind == "c" else 0, array.real)
    return result * (180 / np.pi) if deg else result


@defines(np.sinc)
def sinc(x: Operand) -> Array:
    turn = np.pi * as_array(x)
    safe = where(turn == 0, 1, turn)  # keeps 0 / 0 out of the gradient
    return where(turn == 0, 1, xp.sin(safe) / safe)
