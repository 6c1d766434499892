"""Numbers whose class depends on the path taken.

    total = 0.0
    for v in x:
        if v > 0:
            total += v

Here `total` is Python's float until an element is added, and NumPy's scalar from then on. It is one value, with a flag
that tells which, and a payload for each dtype. A payload also holds the Python number, converted as arithmetic would
convert it. So `total + v` is the same node for both classes, and only a real difference reads the flag: a division by
zero, say, or the class that is returned. A flag that nothing reads is dead code.
"""

from __future__ import annotations

import itertools
import operator
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeGuard, TypeVar, overload

import numpy as np

from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, UINT64, DType
from polyjit.ops.core import forks, limbs, number_types, primitives, scalars
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.limbs import Wide
from polyjit.ops.core.number_types import MixedType, NumberType, Rank, ScalarType, Single
from polyjit.ops.core.primitives import apply, constant
from polyjit.ops.core.scalars import INT_LIMIT, PyBool, PyComplex, PyFloat, PyInt, PyScalar, PyWide, kind_of, to_array
from polyjit.ops.core.tracer import tracer

Flag = bool | Array
T = TypeVar("T")


class Mixed(scalars.SeveralTypes):
    """`flags[k]` holds if the number has a class after `type.options[k]`. So flags of a sum are ORs of its terms'."""

    def __init__(self, kind: MixedType, flags: Sequence[Flag], payloads: dict[DType, Array]) -> None:
        self.type, self.flags, self.payloads = kind, tuple(flags), payloads

    def reaches(self, rank: Rank) -> Flag:
        """Whether its class has at least this rank."""
        return (True, *self.flags, False)[sum(option.rank < rank for option in self.type.options)]

    def has(self, option: ScalarType) -> Flag:
        position = self.type.options.index(option)
        above, beyond = (True, *self.flags, False)[position : position + 2]
        return pick(beyond, False, above)

    def operand(self, option: ScalarType) -> Single:
        """The number as one of this class. Its conversions reuse the payloads, so all classes give the same nodes."""
        if not option.python or option.dtype == UINT64:
            return self.as_one(option)
        converted = {dtype: payload for dtype, payload in self.payloads.items() if option.gives_way_to(dtype)}
        return with_conversions(self.as_one(option), converted)

    def as_one(self, option: ScalarType) -> Single:
        """The number, for code that runs only where it has this class."""
        if option.constant is not None:
            return option.constant
        return _from_payload(option, self.payloads[option.dtype])

    def decided(self) -> Single:
        """The number, in a branch for each of its classes."""
        position = 0
        while position < len(self.flags) and forks.decide(as_truth(self.flags[position])):
            position += 1
        return self.as_one(self.type.options[position])

    def converted(self, dtype: DType) -> Array:
        return each(lambda number: _converted(number, dtype), self)

    def truth(self) -> bool | PyBool:
        if all(option.dtype == BOOL for option in self.type.options):
            return PyBool(self.converted(BOOL))
        return scalars.truth(operator.ne(self, 0))

    def as_python(self) -> float | PyScalar | scalars.SeveralTypes:
        kinds = {type(option.dtype.type().item()) for option in self.type.options}
        is_exact = all(option.dtype != np.uint64 for option in self.type.options)
        if len(kinds) == 1 and is_exact:
            return _as_python(ScalarType(dtype := np.dtype(kinds.pop()), True), self.converted(dtype))
        return each(scalars.as_python, self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return each(operator.attrgetter(name), self)
        return getattr(self.decided(), name)


Number = Single | Mixed


def is_number(value: object) -> TypeGuard[Number]:
    if isinstance(value, Array):
        return value.scalar is not None
    return isinstance(value, Mixed | np.number | np.bool_) or kind_of(value) is not None


def as_number(value: object) -> Number:
    """For a value that is known to be one."""
    assert is_number(value)
    return value


def type_of(number: Number) -> NumberType:
    if _needs_sign(number):
        return number_types.SIGNED_OR_UNSIGNED
    return number.type if isinstance(number, Mixed) else number_types.type_of(number)


def _needs_sign(number: Number) -> TypeGuard[PyWide]:
    """Whether it is an int that may be negative, and may also be too large for an `int64`."""
    return isinstance(number, PyWide) and number.value.low < 0 and number.value.high >= INT_LIMIT


def _split_by_sign(number: PyWide) -> Mixed:
    """The number in a form that a cell can hold: an `int64` if it is negative, and else a `uint64`."""
    wide = number.value
    scalars.require(wide.fits(signed=True) | wide.fits(signed=False), NeedsPython, scalars.OUTGROWN)
    bits = limbs.as_array(wide.limbs[0])
    payloads = {UINT64: bits, INT64: primitives.cast(bits, INT64)}
    return Mixed(number_types.SIGNED_OR_UNSIGNED, [limbs.as_array(wide.sign) != 0], payloads)


def as_one_int(number: Number) -> Number:
    """A Python int that is held in an `int64` or a `uint64` as one number again. Any other stays as it is."""
    if not isinstance(number, Mixed) or number_types.ranks(number.type) != number_types.INT_RANKS:
        return number
    unsigned, signed = (_converted(number.as_one(option), option.dtype) for option in number.type.options)
    bits, (is_signed,) = primitives.cast(signed, UINT64), number.flags
    both = (_where(is_signed, bits, unsigned), _where(is_signed, limbs.sign_of(bits), limbs.as_array(0)))
    return PyWide(Wide(tuple(limb for limb in both if limb is not None), -INT_LIMIT, limbs.FULL))


@overload
def decided(value: Number) -> Single: ...
@overload
def decided(value: object) -> object: ...
def decided(value: object) -> object:
    return value.decided() if isinstance(value, Mixed) else value


def alike(operands: list[Number], dtypes_for: Callable[[list[Single]], tuple[DType, ...]]) -> list[Single]:
    """Give each operand of a ufunc a single class. `dtypes_for` gives the dtypes that the ufunc converts them to.

    Where their classes make no difference to that, no branch is needed: `x * gain` is the same for a float64 `x`,
    whether `gain` is Python's float or NumPy's.
    """
    if len(singles := [x for x in operands if not isinstance(x, Mixed)]) == len(operands):
        return singles
    choices = [
        [_for_ufunc(x.as_one(kind)) for kind in x.type.options] if isinstance(x, Mixed) else [x] for x in operands
    ]
    try:
        wanted, *others = {dtypes_for(list(choice)) for choice in itertools.product(*choices)}
    except TypeError:
        return [_for_ufunc(decided(x)) for x in operands]
    pairs = list(zip(operands, wanted, strict=False))
    return [x.converted(dtype) if isinstance(x, Mixed) and not others else _for_ufunc(decided(x)) for x, dtype in pairs]


def _for_ufunc(number: Single) -> Single:
    """Unlike Python's other numbers, a bool has a dtype."""
    return _converted(number, BOOL) if kind_of(number) is bool else number


def as_truth(flag: Flag) -> bool | PyBool:
    return flag if isinstance(flag, bool) else PyBool(flag)


def with_conversions(number: Single, converted: dict[DType, Array]) -> PyScalar:
    """A copy of a Python number that knows itself in these dtypes. It must not outlive the current operation."""
    result: PyScalar
    if kind_of(number) is int:
        result = PyInt(scalars.int_size(number))
    else:
        dtype = np.dtype(kind_of(number))
        result = _CLASSES[dtype](converted[dtype] if dtype in converted else _converted(number, dtype))
    result.converted, result.constant = converted, number_types.constant_of(number)
    return result


_CLASSES: dict[DType, Callable[[Array], PyScalar]] = {BOOL: PyBool, FLOAT64: PyFloat, COMPLEX128: PyComplex}


def _from_payload(kind: ScalarType, payload: Array) -> Single:
    """`np.int64` and `np.longlong` share a payload."""
    return _as_python(kind, payload) if kind.python else primitives.cast(payload, kind.dtype)


def _as_python(kind: ScalarType, payload: Array) -> PyScalar:
    if kind.dtype == UINT64:
        return PyWide(Wide((payload,), 0, limbs.FULL))
    if kind.dtype != INT64:
        return _CLASSES[kind.dtype](payload)
    whole = scalars.bounded(payload, *kind.bounds)
    number_types.note_limits(whole, kind)
    return PyInt(whole)


def _converted(number: Single, dtype: DType) -> Array:
    if isinstance(number, np.generic):
        return primitives.cast(constant(number, number.dtype), dtype)
    return primitives.cast(number, dtype) if isinstance(number, Array) else to_array(number, dtype)


def pick(condition: Flag, a: Flag, b: Flag) -> Flag:
    """`a if condition else b` for flags, as the plainest operation that gives it."""
    if isinstance(condition, bool):
        return a if condition else b
    if _same(a, b):
        return a
    if isinstance(b, bool):
        if isinstance(a, bool):
            return condition if a else apply("invert", condition)
        return apply("bitwise_or", apply("invert", condition), a) if b else apply("bitwise_and", condition, a)
    if a is False:
        return apply("bitwise_and", apply("invert", condition), b)
    if a is True or _same(a, condition):
        return apply("bitwise_or", condition, b)
    return apply("where", condition, a, b)


def _same(a: Flag, b: Flag) -> bool:
    return a is b if isinstance(a, bool) or isinstance(b, bool) else a.read() is b.read()


def flags(number: Number, kind: NumberType) -> list[Flag]:
    """The flags that tell a number's class, when it is stored as the wider type `kind`."""
    if _needs_sign(number):
        number = _split_by_sign(number)
    if isinstance(number, Mixed):
        return [number.reaches(option.rank) for option in kind.options[1:]]
    rank = _rank(number)
    return [rank >= option.rank for option in kind.options[1:]]


def _rank(number: Single) -> Rank:
    if isinstance(number, Array | np.generic):
        return ScalarType(number.dtype, python=False).rank
    return ScalarType(number_types.dtype_of(number), python=True).rank


def payload(number: Number, kind: NumberType, dtype: DType) -> Array | None:
    """A number's payload of this dtype, when it is stored as the wider type `kind`. None if that payload is unused."""
    if _needs_sign(number):
        number = _split_by_sign(number)
    held = {
        rank for option in kind.options if option.gives_way_to(dtype) for rank in number_types.held_by(option, kind)
    }
    if not isinstance(number, Mixed):
        return _converted(number, dtype) if _rank(number) in held else None
    options = [option for option in number.type.options if option.rank in held]
    if dtype in number.payloads and options and all(option.gives_way_to(dtype) for option in options):
        return number.payloads[dtype]
    result = None
    for flag, option in zip((True, *number.flags), number.type.options, strict=True):
        if option.rank in held:
            result = _where(flag, _converted(number.operand(option), dtype), result)
    return result


def _where(condition: Flag, a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None or _same(a, b):
        return b if a is None else a
    return (a if condition else b) if isinstance(condition, bool) else apply("where", condition, a, b)


def leaves(number: Number, kind: NumberType) -> list[Array]:
    """The scalars that store a number as the type `kind`: its flags, and then its payloads."""
    tag = [constant(flag, BOOL) if isinstance(flag, bool) else flag for flag in flags(number, kind)]
    found = {dtype: payload(number, kind, dtype) for dtype in kind.payloads}
    return tag + [constant(0, dtype) if value is None else value for dtype, value in found.items()]


def from_leaves(kind: NumberType, parts: Sequence[Flag]) -> Number:
    count = len(kind.options) - 1
    payloads = {
        dtype: part for dtype, part in zip(kind.payloads, parts[count:], strict=True) if isinstance(part, Array)
    }
    return (
        Mixed(kind, parts[:count], payloads)
        if isinstance(kind, MixedType)
        else _from_payload(kind, payloads[kind.dtype])
    )


def narrowed(number: Mixed, kind: NumberType) -> Number:
    """The same number, where it is known to have one of these of its classes."""
    if isinstance(kind, ScalarType):
        return number.as_one(kind)
    return Mixed(kind, flags(number, kind), {dtype: number.payloads[dtype] for dtype in kind.payloads})


def select(condition: Flag, a: Number, b: Number) -> Number:
    """`a if condition else b`, without a branch."""
    if isinstance(condition, bool):
        return a if condition else b
    if number_types.is_too_large(a) or number_types.is_too_large(b):
        raise Unsupported("data chooses an int that does not fit 64 bits")
    kind = number_types.join(type_of(a), type_of(b))
    if isinstance(kind, ScalarType) and kind.constant is not None:
        return kind.constant
    tag = list(map(partial(pick, condition), flags(a, kind), flags(b, kind)))
    payloads = [_where(condition, payload(a, kind, dtype), payload(b, kind, dtype)) for dtype in kind.payloads]
    return from_leaves(kind, [*tag, *(value for value in payloads if value is not None)])


def each(function: Callable[..., T], *args: object) -> T:
    """Apply a pure function of numbers to each class that its arguments may have, and merge the results.

    All of them are computed, without a branch. An error counts only where the number has the class that raises it.
    """
    number = next((arg for arg in args if isinstance(arg, Mixed)), None)
    if number is None:
        return function(*args)
    results: list[tuple[Flag, Any]] = []
    errors: list[tuple[Flag, Exception]] = []
    for flag, option in zip((True, *number.flags), number.type.options, strict=True):
        operand = number.operand(option)
        try:
            with only_where(number.has(option)):
                result = each(function, *(operand if arg is number else arg for arg in args))
                results.append((flag, _computed(result)))
        except (ArithmeticError, ValueError, TypeError) as error:
            errors.append((number.has(option), error))
    if not results and len({type(error) for _, error in errors}) == 1:
        raise errors[0][1]
    for has, failure in errors:
        with only_where(has):
            scalars.require(constant(False, BOOL), type(failure), str(failure).replace("{", "{{").replace("}", "}}"))
    if not results:
        raise errors[0][1]
    merged: Any = _without_conversions(results[0][1]) if len(results) == 1 else results[0][1]
    for flag, result in results[1:]:
        is_pair = isinstance(result, tuple)  # as from `divmod`
        merged = tuple(map(partial(select, flag), result, merged)) if is_pair else select(flag, result, merged)
    return typing.cast(T, merged)


def _computed(result: object) -> object:
    """An int's formula is tested for overflow when it is computed, and that must be under the same condition."""
    if isinstance(result, tuple):
        return tuple(map(_computed, result))
    if number_types.is_too_large(result):
        raise NeedsPython(scalars.OUTGROWN)
    if isinstance(result, PyInt) and INT64 not in result.converted:
        return with_conversions(result, {**result.converted, INT64: to_array(result, INT64)})
    return result


def _without_conversions(result: object) -> object:
    if isinstance(result, tuple):
        return tuple(map(_without_conversions, result))
    if isinstance(result, PyScalar) and result.constant is not None:
        return result.constant
    if isinstance(result, PyInt):
        return scalars.python_int(result.value)
    return type(result)(result.value) if isinstance(result, PyFloat | PyComplex | PyBool) else result


@contextmanager
def only_where(condition: Flag) -> Iterator[None]:
    """The checks that are emitted inside fail only where a condition holds."""
    outer = tracer().predicate
    both = pick(condition, True if outer is None else from_node(outer), False)
    tracer().predicate = None if both is True else (constant(both, BOOL) if isinstance(both, bool) else both).read()
    try:
        yield
    finally:
        tracer().predicate = outer
