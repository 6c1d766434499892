"""Operators and functions on numbers whose class depends on the path taken."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial

from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType
from polyjit.ops.core import mixed, number_types, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.mixed import Mixed, Number
from polyjit.ops.core.number_types import Single
from polyjit.ops.core.operands import Scalar
from polyjit.ops.core.registry import defines
from polyjit.ops.core.scalars import INT_LIMIT, PyBool, PyScalar, PyWide, kind_of, to_array, truth

COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
# Apart from errors, Python and NumPy agree on these.
_AGREEING = ["add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "neg", "pos", "abs", "invert"]


def _operate(name: str, *operands: Single) -> Number:
    """An operator, on one class of each operand.

    Python's result gets the same nodes as NumPy's wherever the values agree. The two then merge, and the result does
    not depend on the flags. This is what keeps `count += 1` a reduction where `count` may be `int` or `np.int64`.
    """
    python: Callable[..., Number] = getattr(operator, f"__{name}__")
    if not all(map(kind_of, operands)):
        return python(*operands)
    if any(map(_is_wide, operands)):
        return python(*operands)
    held = [dtype for operand in operands if isinstance(operand, PyScalar) for dtype in operand.converted]
    kinds = set(map(kind_of, operands))
    exact = INT64 if kinds == {int} else FLOAT64 if kinds <= {int, float} else BOOL

    def in_dtype(dtype: DType) -> Array:
        return as_array(python(*(as_array(operand, dtype) for operand in operands)))

    is_exact = exact == INT64 or (exact == FLOAT64 and all(map(_is_exact_in_float, operands)))
    if name in COMPARISONS and exact in held and is_exact:
        return PyBool(in_dtype(exact))
    constants = list(map(number_types.constant_of, operands))
    result = python(*(operands if any(value is None for value in constants) else constants))
    if name in COMPARISONS or isinstance(result, Mixed) or _is_wide(result):
        return result
    kind = number_types.type_of(result)
    agrees = exact != BOOL and (name in _AGREEING or (exact == FLOAT64 and name == "truediv"))
    agreeing = [exact] if agrees else []
    if name in ("add", "sub") and 0 in constants:
        agreeing += [dtype for dtype in held if all(number_types.type_of(x).gives_way_to(dtype) for x in operands)]
    if isinstance(result, scalars.PyInt) and agrees and INT64 in held:
        to_array(result, INT64)  # tests for overflow
    converted = {dtype: in_dtype(dtype) for dtype in held if dtype in agreeing and kind.gives_way_to(dtype)}
    return mixed.with_conversions(result, converted) if converted else result


def _is_wide(number: Scalar) -> bool:
    return isinstance(number, PyWide) or (type(number) is int and not -INT_LIMIT <= number < INT_LIMIT)


def _is_exact_in_float(number: Scalar) -> bool:
    return kind_of(number) is float or scalars.within(scalars.int_size(number), -(2**53), 2**53)


@defines(operators="mixed")
def _operator(name: str, *operands: object) -> object:
    if len(numbers := list(filter(mixed.is_number, operands))) == len(operands):
        return mixed.each(partial(_operate, name), *map(mixed.as_one_int, numbers))
    left, right = operands
    if isinstance(left, Mixed) and isinstance(right, Array):
        reflected = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}.get(name, f"r{name}")
        return getattr(right, f"__{reflected}__")(left)
    if left is None or right is None:
        return NotImplemented
    return getattr(operator, f"__{name}__")(*map(mixed.decided, operands))


def extreme(largest: bool, best: Number, item: Number) -> Number:
    """Python's `max(best, item)` or `min(best, item)`."""
    beats: Callable[..., Scalar] = operator.gt if largest else operator.lt
    if type(best) is float and math.isinf(best) and all(o.dtype.kind in "biu" for o in mixed.type_of(item).options):
        return item if beats(0, best) else best  # so `min(inf, cost)` is an integer
    better = truth(beats(item, best))
    result = mixed.select(better if isinstance(better, bool) else better.value, item, best)
    if not (isinstance(best, Mixed) and isinstance(result, Mixed) and isinstance(item, Array)):
        return result
    start, other, *more = best.type.options
    if more or start.constant is None or other != mixed.type_of(item):
        return result
    # Until it is replaced, `best` is the constant that it started as. In this form the flag is a reduction of its own.
    replaced = as_array(beats(item, start.constant), BOOL)
    return Mixed(result.type, [mixed.pick(best.flags[0], True, replaced)], result.payloads)
