"""The types of numbers, as far as a variable that changes in compiled code must have one."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import BOOL, INT64, UINT64, DType
from polyjit.ir.sizes import Size
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import INT_LIMIT, PyInt, PyScalar, PyWide, int_size, kind_of
from polyjit.ops.core.tracer import facts, tracer

# An integer that starts below half of this and moves by at most `_DRIFT` in an iteration needs 2**50 iterations to
# get here. So a counter is taken to stay below it, and its arithmetic needs no test for overflow.
SMALL = 2**61 + 2**59
_DRIFT = 1024

Rank = tuple[bool, int, int]
Single = scalars.Number | Array | np.number | np.bool_  # a number that has one type


@dataclass(frozen=True)
class ScalarType:
    dtype: DType  # a Python int is held in an int64, or in a uint64 if it is known to need that, as a hash does
    python: bool
    # What is known of a Python number:
    limits: tuple[float, float] | None = None  # the least and the greatest, if it is one of some constants
    small: bool = False
    nonnegative: bool = False
    _class: type = field(init=False, repr=False)  # so that `==` tells `np.longlong` from `np.int64`

    def __post_init__(self) -> None:
        object.__setattr__(self, "_class", self.dtype.type)

    @property
    def rank(self) -> Rank:
        """Identifies the class. Arithmetic moves towards higher ranks, as from `int` to `float` to `np.float32`."""
        return not self.python, "buifc".index(self.dtype.kind), 2 * self.dtype.itemsize + (self.dtype.char in "qQ")

    @property
    def options(self) -> tuple[ScalarType, ...]:
        return (self,)

    @property
    def payloads(self) -> tuple[DType, ...]:
        return (self.dtype,)

    @property
    def in_array(self) -> DType:
        """The dtype of an array of such numbers."""
        return INT64 if self.python and self.dtype == UINT64 else self.dtype

    @property
    def constant(self) -> float | None:
        return self.limits[0] if self.limits and self.limits[0] == self.limits[1] else None

    @property
    def bounds(self) -> tuple[int | None, int | None]:
        """The least and the greatest value of a Python int of this type, where those are known."""
        if self.limits:
            return int(self.limits[0]), int(self.limits[1])
        return 0 if self.nonnegative else -SMALL if self.small else None, SMALL if self.small else None

    def gives_way_to(self, dtype: DType) -> bool:
        """Whether arithmetic with a NumPy number of this dtype converts it to that dtype, and surely without error."""
        if self.dtype == dtype or not self.python:
            return self.dtype == dtype
        if np.result_type(self.dtype.type().item(), dtype) != dtype:
            return False
        if self.dtype == BOOL or dtype.kind not in "iu":
            return True
        low, high = dtypes.limits(dtype)
        return self.limits is not None and low <= self.limits[0] and self.limits[1] <= high


@dataclass(frozen=True)
class MixedType:
    """The type of a number whose class depends on the path taken: a union of scalar types."""

    options: tuple[ScalarType, ...]  # by rank

    @cached_property
    def payloads(self) -> tuple[DType, ...]:
        """The dtypes that it is held in. Python's float and `np.float64` share one, and a constant needs none."""
        return tuple(dict.fromkeys(option.dtype for option in self.options if option.constant is None))


NumberType = ScalarType | MixedType


def ranks(kind: NumberType) -> frozenset[Rank]:
    return frozenset(option.rank for option in kind.options)


# A Python int from -2**63 to 2**64 - 1, such as the state of a generator that starts from any seed.
SIGNED_OR_UNSIGNED = MixedType((ScalarType(UINT64, python=True), ScalarType(INT64, python=True)))
INT_RANKS = ranks(SIGNED_OR_UNSIGNED)
_UNSIGNED, _SIGNED = sorted(INT_RANKS)


def held_by(option: ScalarType, kind: NumberType) -> frozenset[Rank]:
    """The ranks of the numbers that one option of a type holds. A uint64 also takes ints that are never negative."""
    takes_signed = option.rank == _UNSIGNED and _SIGNED not in ranks(kind)
    return frozenset([option.rank, _SIGNED] if takes_signed else [option.rank])


def held(kind: NumberType) -> frozenset[Rank]:
    """The ranks that a value of this type may have in a cell that tells more of them apart."""
    return frozenset(rank for option in kind.options for rank in held_by(option, kind))


def restricted(kind: NumberType, kept: Collection[Rank]) -> NumberType:
    options: list[NumberType] = [option for option in kind.options if not held_by(option, kind).isdisjoint(kept)]
    return reduce(join, options)


def join(a: NumberType, b: NumberType) -> NumberType:
    """The least type that holds the values of both."""
    options = {option.rank: option for option in a.options}
    for new in b.options:
        old = options.get(new.rank, new)
        limits = old.limits and new.limits and (min(old.limits + new.limits), max(old.limits + new.limits))
        options[new.rank] = ScalarType(
            new.dtype, new.python, limits, old.small and new.small, old.nonnegative and new.nonnegative
        )
    if _UNSIGNED in options and _SIGNED in options and options[_SIGNED].nonnegative:
        del options[_SIGNED]
        options[_UNSIGNED] = ScalarType(UINT64, python=True)
    first, *others = (options[rank] for rank in sorted(options))
    return MixedType((first, *others)) if others else first


def leaf_dtypes(kind: NumberType) -> list[DType]:
    """The dtypes of the scalars that hold a number of this type: its flags, and then its payloads."""
    return [*(BOOL for _ in kind.options[1:]), *kind.payloads]


def type_of(number: Single) -> ScalarType:
    """The type of a cell for this number, which must not be `is_too_large`."""
    if isinstance(number, Array | np.generic):
        return ScalarType(number.dtype, python=False)
    kind, value = dtype_of(number), constant_of(number)
    limits = None if value is None else (value, value)
    if kind != INT64 or isinstance(number, PyWide):
        return ScalarType(kind, True, limits)
    whole = facts().normal(int_size(number))
    small = _stays_small(whole) and _stays_small(-whole)
    nonnegative = facts().evident(whole) if value is None else value >= 0  # in a dead branch, anything is evident
    return ScalarType(INT64, True, limits or tracer().recall(("limits", whole)), small, nonnegative)


def dtype_of(number: scalars.Number) -> DType:
    """The dtype that holds a Python number."""
    if isinstance(number, PyWide):
        return UINT64 if number.value.is_unsigned_word else INT64
    return UINT64 if type(number) is int and number >= INT_LIMIT else np.dtype(kind_of(number))


def note_limits(whole: Size, kind: ScalarType) -> None:
    """An int that was read from memory keeps the limits of what was put there."""
    tracer().remember(("limits", whole), kind.limits)


def constant_of(number: Single) -> float | None:
    """The value of a real constant of Python's. NaN and -0.0 do not count, as `==` does not identify them."""
    if isinstance(number, PyScalar):
        return number.constant
    return number if isinstance(number, int | float) and kind_of(number) and _is_identified(number) else None


def _is_identified(value: float) -> bool:
    return value == value and (value != 0 or math.copysign(1, value) > 0)


def is_too_large(value: object) -> bool:
    """Whether this is an int, known on entry, that no cell can hold."""
    if isinstance(value, PyInt):
        return facts().known(value.value) and not scalars.within(value.value, -INT_LIMIT, INT_LIMIT - 1)
    return type(value) is int and not -INT_LIMIT <= value < 2 * INT_LIMIT


def _stays_small(value: Size) -> bool:
    largest = sizes.bound_over(value, lambda symbol: not facts().known(symbol), largest=True)
    if largest is None:
        return False
    if largest.constant is not None and not facts().known(value):
        return largest.constant <= SMALL + _DRIFT
    return facts().at_least(SMALL // 2, largest)
