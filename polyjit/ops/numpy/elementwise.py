"""What each ufunc computes, and the other elementwise functions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.ir import dtypes
from polyjit.ir.dtypes import BOOL, FLOAT32, FLOAT64, UINT64
from polyjit.ir.functions import COMPARISONS, TRANSCENDENTAL
from polyjit.ops.core import installed, mixed, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.conversion import as_array, as_dtype, as_operand, promoted, require_cast
from polyjit.ops.core.operands import Casting, DTypeOption, Flag, Integer, Operand
from polyjit.ops.core.primitives import apply, cast, constant
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import kind_of
from polyjit.ops.numpy import ufuncs
from polyjit.ops.numpy.ufuncs import Kernel, define_ufunc

INT8 = np.dtype(np.int8)

# What arithmetic means for booleans.
ON_BOOLEANS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}


def kernel(*targets: np.ufunc, float16: bool = False) -> Callable[[Kernel], Kernel]:
    def register(definition: Kernel) -> Kernel:
        for ufunc in targets:
            define_ufunc(ufunc, definition, float16=float16)
        return definition

    return register


def _primitive(function: str, *operands: Array) -> Array:
    return apply(ON_BOOLEANS.get(function, function) if operands[0].dtype == BOOL else function, *operands)


def _only_for(kinds: str, function: str, x: Array) -> Array:
    return apply(function if x.dtype.kind in kinds else "copy", x)


def _compare(function: str, a: Array, b: Array) -> Array:
    if a.dtype == BOOL:
        return apply(function, cast(a, INT8), cast(b, INT8))
    if a.dtype == b.dtype:
        return apply(function, a, b)
    # int64 against uint64: a negative value decides, and otherwise both fit uint64.
    signed = a if a.dtype.kind == "i" else b
    if_negative = getattr(np, function)(*((0, 1) if signed is a else (1, 0)))
    return where(apply("less", signed, like(0, signed)), if_negative, apply(function, cast(a, UINT64), cast(b, UINT64)))


def _logical(function: str, *operands: Array) -> Array:
    return apply(function, *(cast(operand, BOOL) for operand in operands))


def _scaled(factor: Callable[[Any], complex], x: Array) -> Array:
    return apply("multiply", x, like(factor(x.dtype.type), x))


def like(value: object, array: Array) -> Array:
    return constant(value, array.dtype)


for _name in [
    *("add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "sqrt", "copysign"),
    *("floor_divide", "remainder", "fmod", "gcd", "rint"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    *(TRANSCENDENTAL - {"power", "erf", "erfc"}),
]:
    define_ufunc(getattr(np, _name), partial(_primitive, _name))
for _name in COMPARISONS:
    define_ufunc(getattr(np, _name), partial(_compare, _name))
for _name in ("floor", "ceil", "trunc"):
    define_ufunc(getattr(np, _name), partial(_only_for, "f", _name))
for _name in ("and", "or", "xor"):
    define_ufunc(getattr(np, f"logical_{_name}"), partial(_logical, f"bitwise_{_name}"))
define_ufunc(np.logical_not, partial(_logical, "invert"))
kernel(np.absolute, np.fabs)(partial(_only_for, "fi", "absolute"))
kernel(np.positive, np.conjugate)(partial(apply, "copy"))
kernel(np.deg2rad, np.radians)(partial(_scaled, lambda real: real(np.pi) / real(180)))
kernel(np.rad2deg, np.degrees)(partial(_scaled, lambda real: real(180) / real(np.pi)))


@kernel(np.square)
def square(x: Array) -> Array:
    return apply("multiply", x, x)


@kernel(np.reciprocal)
def reciprocal(x: Array) -> Array:
    if x.dtype.kind == "f":
        return apply("divide", like(1, x), x)
    with np.errstate(all="ignore"):
        of_zero = np.reciprocal(x.dtype.type(0)).item()  # an infinity, as NumPy's compiler happened to cast it
    return where(x == 0, like(of_zero, x), where(abs(x) == 1, x, like(0, x)))


@kernel(np.sign)
def sign(x: Array) -> Array:
    below = where(x < 0, like(-1, x), where(x == 0, like(0, x), x)) if x.dtype.kind != "u" else x
    return where(x > 0, like(1, x), below)


@kernel(np.isnan)
def isnan(x: Array) -> Array:
    return _compare("not_equal", x, x)


@kernel(np.isinf)
def isinf(x: Array) -> Array:
    return xp.equal(abs(x), np.inf) if x.dtype.kind == "f" else isnan(x)


@kernel(np.isfinite)
def isfinite(x: Array) -> Array:
    return abs(x) < np.inf if x.dtype.kind == "f" else _compare("equal", x, x)


@kernel(np.signbit)
def signbit(x: Array) -> Array:
    return apply("bitcast", x, dtype=np.dtype(f"i{x.dtype.itemsize}")) < 0


@kernel(np.heaviside)
def heaviside(x: Array, at_zero: Array) -> Array:
    return where(x == 0, at_zero, where(x > 0, like(1, x), where(x < 0, like(0, x), x)))


@kernel(np.fmax)
def fmax(a: Array, b: Array) -> Array:
    return where(isnan(a), b, where(isnan(b), a, _primitive("maximum", a, b)))


@kernel(np.fmin)
def fmin(a: Array, b: Array) -> Array:
    return where(isnan(a), b, where(isnan(b), a, _primitive("minimum", a, b)))


@kernel(np.lcm)
def lcm(a: Array, b: Array) -> Array:
    unsigned = np.dtype(f"u{a.dtype.itemsize}")  # whose division need not round down
    size, divisor = cast(abs(a), unsigned), cast(apply("gcd", a, b), unsigned)
    return cast(size // divisor, a.dtype) * abs(b)


@kernel(np.divmod)
def _divmod(a: Array, b: Array) -> tuple[Array, Array]:
    return a // b, a % b


@kernel(np.modf)
def _modf(x: Array) -> tuple[Array, Array]:
    whole = apply("trunc", x)
    return apply("copysign", where(isinf(x), 0, x - whole), x), whole


def _larger_and_gap(a: Array, b: Array) -> tuple[Array, Array]:
    """The gap is not positive. Both pick the same side of a tie, so that derivatives are right there too."""
    first = a > b
    larger, smaller = where(first, a, b), where(first, b, a)
    return larger, where((a == b) & isinf(a), 0, smaller - larger)


@kernel(np.logaddexp)
def logaddexp(a: Array, b: Array) -> Array:
    larger, gap = _larger_and_gap(a, b)
    return larger + apply("log1p", apply("exp", gap))


@kernel(np.logaddexp2)
def logaddexp2(a: Array, b: Array) -> Array:
    larger, gap = _larger_and_gap(a, b)
    return larger + apply("log1p", apply("exp2", gap)) * math.log2(math.e)


@kernel(np.power, np.float_power)
def power(x: Array, p: Array) -> Array:
    exponent = primitives.constant_value(p)
    if x.dtype.kind == "f":
        cheap = None if exponent is None else _constant_power(x, exponent.real)
        return apply("power", x, p) if cheap is None else cheap
    if isinstance(exponent, int) and 0 <= exponent <= 64:
        return repeated_product(x, exponent)
    if x.dtype.kind == "i":
        scalars.require(p >= 0, ValueError, "Integers to negative integer powers are not allowed.")
    return apply("power", x, p)


def repeated_product(x: Array, count: int) -> Array:
    if count < 2:
        return apply("copy", x) if count else xp.ones_like(x)
    half = repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _constant_power(x: Array, p: float) -> Array | None:
    """A power by a few multiplications, where that keeps to 4 ULP and to `pow`'s special values."""
    if p in (0, 1, 2, 3, 4):
        return repeated_product(x, int(p))
    if p in (-1, -2):
        return repeated_product(reciprocal(x), int(-p))
    if p == -3:
        return 1 / (x * x) / x
    if x.dtype == FLOAT32 and float(p).is_integer() and abs(p) <= 64:
        wide = cast(x, FLOAT64)
        return cast(repeated_product(wide if p > 0 else reciprocal(wide), int(abs(p))), FLOAT32)
    if p == 0.5 and not x.scalar:
        return apply("sqrt", x)  # as NumPy does for arrays
    if p in (0.5, -0.5, 1.5, -1.5):
        x = where(x == -np.inf, np.inf, x + 0.0)  # `pow` takes -inf and -0.0 for their absolute values
        root = apply("sqrt", where(x == 0, 0, x) if p == 1.5 else x)  # keeps 0 / 0 out of the gradient
        if p < 0:
            return 1 / root if p == -0.5 else 1 / x / root
        return root if p == 0.5 else x * root
    return None


@defines(np.power)
def _call_power(x: Operand, p: Operand, /, *rest: object, **options: object) -> object:
    """An exponent that is passed in, and has a cheap form, is worth a variant."""
    cheap = scalars.evaluate_on_entry(_CHEAP_EXPONENTS.__contains__, p) if isinstance(p, Symbolic) else None
    if cheap is not None and scalars.entry_scalar(cheap):
        p = scalars.fixed(p)
    return registry.invoke("np.power", partial(ufuncs.call, np.power), x, p, *rest, **options)


_CHEAP_EXPONENTS = frozenset([-2, -1, -0.5, 0.5, 2, 3, 4])


@defines(np.where)
def _where(condition: Operand, *choices: Operand) -> Array | tuple[Array, ...]:
    if not choices:
        return xp.nonzero(condition)
    if not installed.where_wraps_python_ints():
        dtype = promoted(*map(as_operand, choices))
        choices = tuple(as_array(choice, dtype) for choice in choices)
    result = where(condition, *choices)
    return primitives.copy(result) if result.scalar else result


def where(condition: Operand, a: Operand, b: Operand) -> Array:
    operands = [as_operand(a), as_operand(b)]
    dtype = promoted(*operands)
    # A Python int that does not fit wraps around.
    a, b = (mixed.each(lambda x: cast(as_array(x, None if dtype.kind in "iu" else dtype), dtype), o) for o in operands)
    return apply("where", as_array(condition, BOOL), a, b)


_ABSENT: Any = object()


@defines(np.clip)
def clip(
    a: Operand,
    a_min: Operand | None = _ABSENT,
    a_max: Operand = _ABSENT,
    out: Array | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Array:
    x = as_array(a)
    bounds = {"maximum": min if a_min is _ABSENT else a_min, "minimum": max if a_max is _ABSENT else a_max}
    if x.dtype.kind in "iu":  # a Python int beyond the dtype's range is no bound
        low, high = dtypes.limits(x.dtype)
        for name, limit, sign in (("maximum", low, -1), ("minimum", high, 1)):
            bound = bounds[name]
            if scalars.is_int(bound) and kind_of(bound) is int and scalars.known(bound) and sign * bound > sign * limit:
                bounds[name] = None
    operands = {name: as_operand(bound) for name, bound in bounds.items() if bound is not None}
    if not operands:
        return xp.positive(x, out=out)
    dtype = promoted(x, *operands.values())
    result = apply("cast", x, dtype=dtype)
    for name, bound in operands.items():
        result = getattr(xp, name)(result, as_array(bound, dtype))
    if out is None:
        return result
    return xp.logical_or(result, False, out=out) if dtype == BOOL else xp.positive(result, out=out)


defines(method="clip")(lambda a, min=None, max=None, out=None: clip(a, min, max, out))


@defines(np.astype)
def _astype(x: Operand, dtype: DTypeOption, /, *, copy: bool = True) -> Array:
    return astype(x, dtype, copy=copy)


@defines(method="astype")
def astype(
    x: Operand,
    /,
    dtype: DTypeOption,
    order: str = "K",
    casting: Casting = "unsafe",
    subok: Flag = True,
    copy: bool = True,
) -> Array:
    array, target = as_array(x), as_dtype(dtype)
    require_cast(array.dtype, target, casting)
    if order != "K" and array.ndim:
        return (xp.array if copy else xp.asarray)(array, target, order=order)
    if array.dtype == target and not copy:
        return array
    result = primitives.copy(array) if (converted := cast(array, target)) is array else converted
    if array.ndim:
        return orders.as_copy_of(result, array)
    return primitives.as_scalar(result) if array.scalar else primitives.copy(result)


def _scalar_type(dtype: type, value: Operand = 0, /) -> Array:
    array = as_array(value, as_dtype(dtype))
    if not array.ndim:
        return primitives.as_scalar(array)
    return primitives.copy(array) if array.swapped else array


for _code in "?bBhHiIlLqQefdFD":
    registry.FUNCTIONS[np.dtype(_code).type] = partial(_scalar_type, np.dtype(_code).type)


@defines(np.round, np.around, method="round")
def round_(a: Operand, decimals: Integer = 0, out: Array | None = None) -> Array:
    x, decimals = as_array(a), operator.index(decimals)
    if x.dtype.kind == "c":
        result = primitives.join(*(round_(part, decimals) for part in primitives.parts(x)))
    elif x.dtype.kind in "iu" and decimals >= 0:
        result = apply("copy", x)
    elif decimals == 0:
        result = xp.rint(x)
    elif x.dtype == BOOL:
        raise TypeError("booleans cannot be rounded to decimals")
    else:
        scale = math.prod([10.0] * abs(decimals))  # as NumPy multiplies it up
        result = cast(xp.rint(x * scale) / scale if decimals > 0 else xp.rint(x / scale) * scale, x.dtype)
        result = orders.as_c_or_fortran(result, x)
    return ufuncs.deliver(result, out)
