"""Python's operators on symbolic Python numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from polyjit.errors import NeedsPython, SafeToRerun, Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, COMPLEX128, FLOAT64, INT64
from polyjit.ir.sizes import Size, SizeLike
from polyjit.ops.core import layout, mixed, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.limbs import Wide
from polyjit.ops.core.mixed import Number
from polyjit.ops.core.operands import Scalar
from polyjit.ops.core.primitives import apply, cast, constant, join
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import (
    Int,
    PyBool,
    PyComplex,
    PyFloat,
    PyNumber,
    PyScalar,
    PyWide,
    int_size,
    kind_of,
    python_int,
    require,
    to_array,
)
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy.elementwise import power
from polyjit.ops.python import wide_ints

_FUNCTIONS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "power", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip
# Below these, a constant exponent or shift is part of a formula.
_LIMITS = {"pow": 63, "rshift": 63, "lshift": wide_ints.MAX_BITS}


@defines(operators="python")
def _operator(name: str, value: object, *other: object) -> object:
    return _unary(name, value) if isinstance(value, PyScalar) and not other else _binary(name, value, *other)


def _binary(name: str, a: object, b: object) -> object:
    python = getattr(operator, f"__{name}__")
    if not (scalars.is_number(a) and scalars.is_number(b)):
        if isinstance(a, np.generic) or isinstance(b, np.generic):
            return python(*(as_array(side) if isinstance(side, np.generic) else side for side in (a, b)))
        return NotImplemented
    if scalars.is_int(a) and scalars.is_int(b):
        return _of_two_ints(name, python, a, b)
    if not (_is_real(a) and _is_real(b)):
        return _complex_operation(name, python, a, b)
    if name in _COMPARISONS:
        entry = scalars.evaluate_on_entry(python, a, b)
        return scalars.entry_scalar(entry) if entry else wide_ints.compare_with_float(_COMPARISONS[name], a, b)
    return NotImplemented if name in ("and", "or", "xor", "lshift", "rshift") else _float_operation(name, python, a, b)


def _is_real(number: scalars.Number) -> TypeGuard[Int | float | PyFloat]:
    return kind_of(number) is not complex


def _of_two_ints(name: str, python: Callable[..., SizeLike], a: Int, b: Int) -> Number:
    if name in _COMPARISONS:
        return _compare_ints(name, python, a, b)
    if name in ("and", "or", "xor") and kind_of(a) is kind_of(b) is bool:
        return PyBool(apply(_FUNCTIONS[name], to_array(a, BOOL), to_array(b, BOOL)))
    if name == "truediv" and wide_ints.rounds_twice(a, b):
        return wide_ints.ratio(a, b)
    if name == "truediv" or (name == "pow" and _is_negative(b)):
        return _float_operation(name, python, a, b)
    return _int_operation(name, python, a, b)


def _is_negative(value: object) -> bool:
    return facts().known(int_size(value)) and not facts().at_least(int_size(value), 0)


def _compare_ints(name: str, python: Callable[..., object], a: Int, b: Int) -> Int:
    if wide_ints.needs_limbs_to_compare(a, b):
        if (entry := scalars.evaluate_on_entry(python, a, b)) is not None:
            return scalars.entry_scalar(entry)
        return wide_ints.compare(_COMPARISONS[name], a, b)
    gap = int_size(a) - int_size(b)
    claim = {"ge": gap, "gt": gap - 1, "le": -gap, "lt": -gap - 1}.get(name)
    if facts().known(gap):
        return facts().equal(gap, 0) == (name == "eq") if claim is None else facts().at_least(claim, 0)
    if claim is not None and (sizes.nonnegative(claim) or sizes.nonnegative(-claim - 1)):
        return sizes.nonnegative(claim)
    return PyBool(apply(_COMPARISONS[name], wide_ints.as_word(a), wide_ints.as_word(b)), claim)


def _int_operation(name: str, python: Callable[..., SizeLike], a: Int, b: Int) -> Number:
    if wide_ints.applies(name, a, b):
        return wide_ints.operate(name, a, b)
    left, right = int_size(a), int_size(b)
    if name in ("floordiv", "mod"):
        _require_divisor(right)
    # Under a predicate, the division runs even where the test of its divisor does not count. NumPy's cannot trap.
    may_trap = name in ("floordiv", "mod") and tracer().predicate and not facts().always_at_least(right, 1)
    if name in ("add", "sub", "mul", "floordiv", "mod") and not may_trap:
        return python_int(python(left, right))
    if name in ("pow", "lshift", "rshift") and right.constant is not None and 0 <= right.constant < _LIMITS[name]:
        if name == "pow":
            return python_int(sizes.product([left] * right.constant))
        return python_int(left * 2**right.constant if name == "lshift" else left // 2**right.constant)
    if (entry := scalars.evaluate_on_entry(python, a, b)) is not None:
        return scalars.entry_scalar(entry)
    x, y = wide_ints.as_word(a), wide_ints.as_word(b)
    if name in ("lshift", "rshift"):
        layout.require_at_least(right, 0, ValueError, "negative shift count")
    if name == "pow" and not facts().always_at_least(right, 0):
        return _power_of_either_sign(a, right)
    result = apply(_FUNCTIONS[name], x, y)
    if name == "pow":
        require(abs(cast(x, FLOAT64) ** cast(y, FLOAT64)) < float(scalars.INT_LIMIT), NeedsPython, scalars.OUTGROWN)
    if name == "lshift":
        kept = apply("equal", apply("right_shift", result, y), x)
        require(kept, NeedsPython, scalars.OUTGROWN)
    if name in ("and", "or", "xor", "rshift"):
        return scalars.from_wide(Wide((result,), *wide_ints.range_after(name, a, b)))
    return scalars.from_array(result)


def _power_of_either_sign(base: Int, exponent: Size) -> Number:
    """`base ** exponent` for two ints, which is a float where the exponent is negative."""
    is_negative = to_array(python_int(exponent), INT64) < 0
    with mixed.only_where(is_negative):
        real = _float_operation("pow", operator.pow, base, python_int(exponent))
    with mixed.only_where(~is_negative):
        count = python_int(scalars.bounded(xp.maximum(to_array(python_int(exponent), INT64), 0), 0, None))
        whole = _int_operation("pow", operator.pow, base, count)
    return mixed.select(is_negative, real, whole)


def _require_divisor(divisor: Size) -> None:
    message = "integer division or modulo by zero"
    if facts().known(divisor):
        if facts().equal(divisor, 0):
            raise ZeroDivisionError(message)
    elif not facts().always_at_least(divisor, 1):
        layout.check(layout.compare_sizes("not_equal", divisor, sizes.ZERO), ZeroDivisionError, message)


def _float_operation(name: str, python: Callable[..., object], a: scalars.Number, b: scalars.Number) -> Number:
    x, y = to_array(a, FLOAT64), to_array(b, FLOAT64)
    result = power(x, y) if name == "pow" else apply(_FUNCTIONS[name], x, y)
    entry = scalars.evaluate_on_entry(python, a, b)
    if entry is not None and not isinstance(entry.value, float):
        raise Unsupported("a power of Python floats turns out to be complex")
    if entry is None and name in ("truediv", "floordiv", "mod") and not _is_nonzero(b):
        require(apply("not_equal", y, constant(0, FLOAT64)), ZeroDivisionError, "division by zero")
    if entry is None and name == "pow":
        require((x != 0) | (y >= 0), ZeroDivisionError, "zero to a negative power")
        _require_finite_power(result, x, y)
        if kind_of(b) is float and not (type(b) is float and b.is_integer()):
            return _fractional_power(x, y, result)
    return PyFloat(result, entry)


def _require_finite_power(result: Array, x: Array, y: Array) -> None:
    require((abs(result) != np.inf) | (abs(x) == np.inf) | (abs(y) == np.inf), OverflowError, "math range error")


def _fractional_power(x: Array, y: Array, real: Array) -> Number:
    """Python's is complex for a negative base. Compiled code holds that only where it has to."""
    history = tracer().history
    if history.is_never_negative(x.read()):
        return PyFloat(real)
    is_real = (real == real) | (x != x) | (y != y)
    if history.can_rerun():
        require(is_real, SafeToRerun, "a negative float to a fractional power is complex")
        return PyFloat(real)
    magnitude = power(abs(x), y)
    _require_finite_power(magnitude, x, y)
    turned = join(magnitude * xp.cos(np.pi * y), magnitude * xp.sin(np.pi * y))
    return mixed.select(is_real, PyFloat(real), PyComplex(turned))


def _complex_operation(name: str, python: Callable[..., Array], a: scalars.Number, b: scalars.Number) -> object:
    if name not in ("add", "sub", "mul", "truediv", "pow", "eq", "ne"):
        return NotImplemented
    x, y = to_array(a, COMPLEX128), to_array(b, COMPLEX128)
    entry = scalars.evaluate_on_entry(python, a, b)
    if name in _COMPARISONS:
        return PyBool(python(x, y)) if entry is None else scalars.entry_scalar(entry)
    result = python(x, y)
    if entry is None and name == "truediv":
        require(y != 0, ZeroDivisionError, "complex division by zero")
    if entry is None and name == "pow":
        require((x != 0) | ((y.real >= 0) & (y.imag == 0)), ZeroDivisionError, "zero to a negative or complex power")
        require(~xp.isinf(result), OverflowError, "complex exponentiation")
    return PyComplex(result, entry)


def _is_nonzero(divisor: Scalar) -> bool:
    if scalars.evaluate_on_entry(_inverse, divisor):
        return True
    return kind_of(divisor) is int and facts().evident(int_size(divisor) - 1)


def _inverse(value: float) -> float:
    return 1 / value


def require_in_range(result: Array, *args: Array, infinite: type[Exception] | None = OverflowError) -> None:
    """Python's rule for real functions: a NaN or an infinity that was not passed in is an error."""
    real, finite = result == result, abs(result) != np.inf
    for arg in args:
        real, finite = real | (arg != arg), finite | (abs(arg) == np.inf)
    require(real, ValueError, "math domain error")
    if infinite:
        require(finite, infinite, "math range error" if infinite is OverflowError else "math domain error")


def _unary(name: str, value: PyScalar) -> PyNumber:
    if isinstance(value, PyWide):
        return wide_ints.unary(name, value)
    if isinstance(value, PyFloat | PyComplex):
        python = getattr(operator, name)
        result, entry = python(value.value), scalars.evaluate_on_entry(python, value)
        return PyComplex(result, entry) if result.dtype.kind == "c" else PyFloat(result, entry)
    whole = int_size(value)
    return python_int({"neg": -whole, "pos": whole, "abs": sizes.maximum(whole, -whole), "invert": -whole - 1}[name])
