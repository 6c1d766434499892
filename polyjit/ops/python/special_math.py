"""The functions of `math` that are no function of the graph, on numbers that come from data."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

from polyjit.errors import NeedsPython
from polyjit.ir.dtypes import FLOAT64, INT64
from polyjit.ir.origin import Native
from polyjit.ops.core import primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_size, is_symbolic
from polyjit.ops.core.operands import Integer, Real, Scalar
from polyjit.ops.core.registry import FUNCTIONS, defines, xp
from polyjit.ops.core.scalars import PyFloat, PyInt, PyNumber, from_array, python_int, require, to_array
from polyjit.ops.core.tracer import tracer
from polyjit.ops.python.arithmetic import require_in_range
from polyjit.ops.routines import native
from polyjit.ops.routines.native import Result

WORK = 64  # additions


def _in_c(name: str, function: str, first: Array, second: Array) -> Array:
    caller = "pj_of_reals" if first.dtype == FLOAT64 else "pj_of_integers"
    routine = Native("pj_math.h", caller, (function,), is_pure=True)
    (found,) = native.call(f"math.{name}", routine, [first, second], [Result((), first.dtype)], work=WORK)
    return primitives.as_scalar(found)


def _real(value: object) -> Array:
    if isinstance(value, str):
        raise TypeError("must be real number, not str")
    return to_array(FUNCTIONS[float](value), FLOAT64)


def _whole(value: object) -> Array:
    return to_array(python_int(as_size(value)), INT64)


def _real_function(name: str, function: str, /, *args: Real) -> PyFloat:
    operands = list(map(_real, args))
    require_in_range(result := _in_c(name, function, operands[0], operands[-1]), *operands)
    return PyFloat(result)


def _count(name: str, function: str, /, n: Integer, k: Integer | None = None) -> PyNumber:
    first, second = _whole(n), _whole(n if k is None else k)
    require((first >= 0) & (second >= 0), ValueError, f"`{name}` is not defined for negative values")
    require((result := _in_c(name, function, first, second)) >= 0, NeedsPython, scalars.OUTGROWN)
    return from_array(result)


def _gcd(*args: Integer) -> PyNumber:
    result = reduce(xp.gcd, map(_whole, args), primitives.constant(0, INT64))
    require(result >= 0, NeedsPython, scalars.OUTGROWN)  # of the least int64 and 0
    return from_array(result)


def _lcm(*args: Integer) -> PyNumber:
    def pair(a: PyNumber, b: PyNumber) -> PyNumber:
        return abs(a // from_array(xp.maximum(_whole(_gcd(a, b)), 1)) * b)

    numbers: list[PyNumber] = [1, *(python_int(as_size(arg)) for arg in args)]
    return reduce(pair, numbers)


_ON_DATA: dict[Callable[..., Scalar], Callable[..., Scalar]] = {
    math.gamma: partial(_real_function, "gamma", "pj_gamma"),
    math.lgamma: partial(_real_function, "lgamma", "pj_log_gamma"),
    math.remainder: partial(_real_function, "remainder", "remainder"),
    math.isqrt: partial(_count, "isqrt", "pj_integer_root"),
    math.factorial: partial(_count, "factorial", "pj_permutations"),
    math.perm: partial(_count, "perm", "pj_permutations"),
    math.comb: partial(_count, "comb", "pj_combinations"),
    math.gcd: _gcd,
    math.lcm: _lcm,
}
ON_ENTRY = tuple(_ON_DATA)  # where it can, Python computes these before the call, on ints of any size
_GROW_FAST = (math.factorial, math.perm, math.comb, math.lcm)


def compute(function: Callable[..., Scalar], /, *args: Scalar) -> Scalar:
    """One of `ON_ENTRY`. A count that depends only on a loop's index unrolls the loop, and so may pass 64 bits."""
    if not is_symbolic(args) or (function in _GROW_FAST and not any(map(_is_data, args))):
        return function(*args)
    function(*[1] * len(args))  # raises for the wrong number of arguments
    return _ON_DATA[function](*args)


def _is_data(value: object) -> bool:
    if isinstance(value, PyInt):
        return any(tracer().recall(("from data", symbol)) for symbol in value.value.symbols)
    return is_symbolic(value)


@defines(math.frexp)
def frexp(x: Real, /) -> tuple[Scalar, ...]:
    return tuple(map(from_array, xp.frexp(_real(x)))) if is_symbolic(x) else math.frexp(x)


@defines(math.modf)
def modf(x: Real, /) -> tuple[Scalar, ...]:
    return tuple(map(from_array, xp.modf(_real(x)))) if is_symbolic(x) else math.modf(x)


@defines(math.ldexp)
def ldexp(x: Real, i: Integer, /) -> Scalar:
    if scalars.kind_of(i) not in (int, bool):
        raise TypeError("Expected an int as second argument to ldexp.")
    if not is_symbolic((x, i)):
        return math.ldexp(x, operator.index(i))
    require_in_range(result := xp.ldexp(real := _real(x), _whole(i)), real)
    return PyFloat(result)


@defines(math.nextafter)
def nextafter(x: Real, y: Real, /) -> Scalar:
    return PyFloat(xp.nextafter(_real(x), _real(y))) if is_symbolic((x, y)) else math.nextafter(x, y)
