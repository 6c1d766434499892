"""Python's built-in functions and the `math` module, on symbolic values."""

from __future__ import annotations

import math
import operator
import typing
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, COMPLEX128, FLOAT64
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.conversion import Range, as_array, as_size, is_symbolic
from polyjit.ops.core.mixed import Mixed, Number
from polyjit.ops.core.number_types import MixedType, ScalarType
from polyjit.ops.core.operands import Integer, Operand, Real, Scalar
from polyjit.ops.core.primitives import apply, constant, join
from polyjit.ops.core.registry import FUNCTIONS, defines, xp
from polyjit.ops.core.scalars import (
    PyBool,
    PyComplex,
    PyFloat,
    PyInt,
    PyNumber,
    PyScalar,
    PyWide,
    SeveralTypes,
    int_size,
    kind_of,
    python_int,
    to_array,
    truth,
)
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.elementwise import isfinite, isinf, isnan, where
from polyjit.ops.python import wide_ints
from polyjit.ops.python.arithmetic import require_in_range
from polyjit.ops.python.mixed_arithmetic import extreme

Halved = TypeVar("Halved", float, Array)

MAX_EXACT_POWER_OF_TEN = 22  # in a float64

defines(bool)(lambda value=False, /: truth(value))


def python_type(value: object) -> type:
    """The type that a value has when the plain function runs."""
    value = mixed.decided(value)
    if isinstance(value, Array):
        kind: type = value.dtype.type if value.scalar else np.ndarray
        return kind
    return value.kind if isinstance(value, PyScalar) else range if isinstance(value, Range) else type(value)


def _real_number(value: Any) -> float | PyScalar | SeveralTypes:
    if isinstance(value, Mixed) and (imaginary := ScalarType(COMPLEX128, python=True)) in value.type.options:
        with mixed.only_where(value.has(imaginary)):
            scalars.require(constant(False, BOOL), TypeError, "a complex number is used where Python needs a real one")
        others = tuple(option for option in value.type.options if option != imaginary)
        value = mixed.narrowed(value, MixedType(others) if len(others) > 1 else others[0])
    number: float | PyScalar | SeveralTypes = scalars.as_python(value)
    if kind_of(number) is complex or (isinstance(number, Mixed) and number.type.options[-1].dtype.kind == "c"):
        raise Unsupported("a complex number is used where Python needs a real one")
    return number


@defines(len)
def length(value: Any, /) -> int | PyInt:
    if isinstance(value, Range):
        return python_int(sizes.maximum(value.length, 0))
    return python_int(value.sizes[0]) if isinstance(value, Array) and value.ndim else len(value)


@defines(range)
def make_range(*args: Integer) -> range | Range:
    if not 1 <= len(args) <= 3 or not is_symbolic(args):
        return range(*args)
    bounds = [facts().normal(as_size(arg)) for arg in args]
    start, stop = (sizes.ZERO, bounds[0]) if len(bounds) == 1 else bounds[:2]
    step = facts().specialise(bounds[2]) if len(bounds) == 3 else 1
    if step == 0:
        raise ValueError("range() arg 3 must not be zero")
    return Range(start, stop, step)


def _round_to_int(rounding: Callable[[float], int], value: object) -> PyNumber:
    number = _real_number(value)
    if isinstance(number, SeveralTypes):
        return mixed.each(partial(_round_to_int, rounding), number)
    if isinstance(number, PyFloat):
        return scalars.to_int(number, rounding)
    if isinstance(number, PyWide):
        return number
    return python_int(int_size(number)) if isinstance(number, PyScalar) else rounding(number)


for _rounding in (math.floor, math.ceil, math.trunc):
    defines(_rounding)(partial(_round_to_int, _rounding))


@defines(int)
def to_int(value: Any = 0, /, *base: Operand) -> PyNumber:
    return _round_to_int(math.trunc, value) if isinstance(value, Symbolic) else int(value, *base)


@defines(round)
def round_(number: Real, ndigits: Integer | None = None) -> Scalar:
    if isinstance(number, Mixed) and (ndigits is not None or any(o.dtype.kind == "b" for o in number.type.options)):
        return mixed.each(round_, number, ndigits)
    if isinstance(number, Array) and not number.scalar:
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    if isinstance(number, Array) and number.dtype.kind == "b":
        raise TypeError("type numpy.bool doesn't define __round__ method")
    if isinstance(number, Array) and ndigits is not None:
        return xp.round(number, ndigits)
    if ndigits is None:
        return _round_to_int(round, number)
    digits = scalars.fixed(ndigits)
    if isinstance(number, PyFloat) and 0 <= operator.index(digits) <= MAX_EXACT_POWER_OF_TEN:
        rounded = _round_exactly(number.value, float(10 ** int(digits)))
        return PyFloat(rounded, scalars.evaluate_on_entry(round, number, digits))
    result: float = round(scalars.fixed(number), digits)
    return result


def _round_exactly(x: Array, scale: float) -> Array:
    """Unlike NumPy, Python rounds the exact product. That matters where the computed one looks like a tie."""
    scaled, (x_high, x_low), (high, low) = x * scale, _halves(x), _halves(scale)
    error = x_high * high - scaled + x_high * low + x_low * high + x_low * low
    nearest = xp.rint(scaled)
    whole = where((abs(scaled - nearest) == 0.5) & (error != 0), scaled + xp.copysign(0.5, error), nearest)
    return where(abs(scaled) < 2.0**53, xp.copysign(whole / scale, x), x)


def _halves(x: Halved) -> tuple[Halved, Halved]:
    """Two parts of a float64, so short that their products are exact."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


@defines(float)
def to_float(value: Real = 0.0, /) -> float | PyFloat:
    number = _real_number(value)
    if isinstance(number, PyFloat):
        return number
    if isinstance(number, PyScalar | Mixed):
        return PyFloat(to_array(number, FLOAT64), scalars.evaluate_on_entry(float, number))
    return float(number)


@defines(complex)
def to_complex(real: Scalar = 0, imag: Scalar | None = None) -> Scalar:
    if isinstance(real, Mixed) or isinstance(imag, Mixed):
        return mixed.each(to_complex, real, imag)
    numbers = [scalars.as_python(part) for part in (real, imag) if part is not None]
    if not is_symbolic(numbers):
        return complex(*typing.cast(list[complex], numbers))
    if imag is None:
        value = as_array(numbers[0], COMPLEX128)
    else:
        if complex in map(kind_of, numbers):
            raise Unsupported("`complex` of two numbers takes real ones only")
        value = join(*(as_array(number, FLOAT64) for number in numbers))
    return PyComplex(value, scalars.evaluate_on_entry(complex, *numbers))


@defines(pow)
def power(base: Any, exp: Any, mod: Any = None) -> object:
    operands = (base, exp, mod)
    if mod is None or not is_symbolic(operands):
        return base**exp if mod is None else pow(*operands)
    if any(isinstance(operand, Mixed) for operand in operands):
        return mixed.each(power, *operands)
    if not all(kind_of(operand) in (bool, int) for operand in operands):
        raise TypeError("pow() 3rd argument not allowed unless all arguments are integers")
    return wide_ints.power_modulo(*operands)


@defines(divmod)
def divide_with_remainder(a: Any, b: Scalar, /) -> tuple[Operand, Operand]:
    return a // b, a % b


def _fits_formula(value: object) -> bool:
    return isinstance(value, PyInt) or (type(value) is int and abs(value) < scalars.INT_LIMIT)


def pick_extreme(largest: bool, numbers: list[Number]) -> Number:
    """Python's `max` or `min`, which keep the first of equals and do not propagate NaN."""
    best, *rest = numbers
    for number in rest:
        if all(map(_fits_formula, (best, number))):
            best = python_int((sizes.maximum if largest else sizes.minimum)(int_size(best), int_size(number)))
        else:
            best = extreme(largest, best, number)
    return best


def _real_function(python: Callable[..., float], compute: Callable[..., Array], /, *args: Real) -> Scalar:
    numbers = [_real_number(arg) for arg in args]
    if not is_symbolic(numbers):
        return python(*numbers)
    python(*[1.5 if python is math.acosh else 0.5] * len(numbers))  # raises for the wrong number of arguments
    operands = [to_array(number, FLOAT64) for number in numbers]
    entry, result = scalars.evaluate_on_entry(python, *numbers), compute(*operands)
    if result.dtype == BOOL:
        return PyBool(result) if entry is None else scalars.entry_scalar(entry)
    if entry is None and python is math.pow:
        scalars.require((operands[0] != 0) | ~(operands[1] < 0), ValueError, "math domain error")
    if entry is None and python.__name__ not in _TOTAL:
        infinite = None if python.__name__ in _BOUNDED else ValueError if python.__name__ in _POLES else OverflowError
        require_in_range(result, *operands, infinite=infinite)
    return PyFloat(result, entry)


def _log(x: Array, base: Array | None = None) -> Array:
    return apply("log", x) if base is None else apply("divide", apply("log", x), apply("log", base))


_BOUNDED = {"sqrt", "sin", "cos", "asin", "acos", "acosh"}  # finite wherever their argument is
_POLES = {"log", "log2", "log10", "log1p", "atanh"}
_TOTAL = {"fabs", "tanh", "atan", "atan2", "asinh", "erf", "erfc", "cbrt", "copysign", "hypot", "radians", "degrees"}
_RENAMED = {"fabs": "absolute", "pow": "power", "atan2": "arctan2"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
_SAME = [
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("erf", "erfc", "copysign", "fmod"),
]
_COMPUTE: dict[str, Callable[..., Array]] = {
    **{name: partial(apply, _RENAMED.get(name, name)) for name in [*_SAME, *_RENAMED]},
    **{"log": _log, "hypot": lambda first, *rest: reduce(xp.hypot, rest, abs(first))},
    **{"isnan": isnan, "isinf": isinf, "isfinite": isfinite},
    **{"radians": FUNCTIONS[np.radians], "degrees": FUNCTIONS[np.degrees]},
}
for _name, _compute in _COMPUTE.items():
    defines(getattr(math, _name))(partial(_real_function, getattr(math, _name), _compute))


@defines(math.dist)
def distance(p: Iterable[Real], q: Iterable[Real], /) -> Scalar:
    return _real_function(
        math.hypot, _COMPUTE["hypot"], *(to_float(a) - to_float(b) for a, b in zip(p, q, strict=True))
    )


@defines(math.isclose)
def is_close(a: Real, b: Real, *, rel_tol: Real = 1e-09, abs_tol: Real = 0.0) -> Scalar:
    def python(x: float, y: float, relative: float, absolute: float) -> bool:
        return math.isclose(x, y, rel_tol=relative, abs_tol=absolute)

    numbers = [_real_number(value) for value in (a, b, rel_tol, abs_tol)]
    if not is_symbolic(numbers) or not all(map(mixed.is_number, numbers)):
        return python(*typing.cast(list[float], numbers))
    if (entry := scalars.evaluate_on_entry(python, *numbers)) is not None:
        return scalars.entry_scalar(entry)
    x, y, relative, absolute = (to_array(number, FLOAT64) for number in numbers)
    if scalars.evaluate_on_entry(python, 0.0, 0.0, *numbers[2:]) is None:  # or else that has checked them
        scalars.require(~((relative < 0) | (absolute < 0)), ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    near = (gap <= abs(relative * x)) | (gap <= abs(relative * y)) | (gap <= absolute)
    return PyBool((x == y) | (near & isfinite(x) & isfinite(y)))


@defines(math.prod)
def product(iterable: Iterable[Real], /, *, start: Real = 1) -> Real:
    for item in iterable:
        start = start * item
    return start
