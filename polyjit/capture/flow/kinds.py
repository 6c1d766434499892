"""The types of Python values, as far as a variable that changes in compiled code must have one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from polyjit.capture.flow import conditions, deferred
from polyjit.capture.flow.deferred import Split, Stored
from polyjit.capture.values.numbers import ScalarType
from polyjit.capture.values.protocol import Form
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout, orders
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import INT_LIMIT, PyScalar, int_size, kind_of
from polyjit.ops.core.tracer import facts, tracer

# An integer that starts below half of this and moves by at most `_DRIFT` in an iteration needs 2**50 iterations to
# get here. So a counter is taken to stay below it, and its arithmetic needs no test for overflow.
SMALL = 2**61 + 2**59
_DRIFT = 1024
SHORT = 2**24  # float32 holds every integer up to this


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    shape: Shape
    order: tuple[int, ...]
    has_gaps: bool = False  # on some path it is not contiguous in that order


@dataclass(frozen=True)
class VaryingType:
    """Of an array that a loop carries, and whose length changes along some axes."""

    room: ArrayType
    lengths: dict[int, Hashable]  # for each of those axes, a key that it shares with the ones that are as long
    growths: int = 0  # how often the room has had to grow


@dataclass(frozen=True)
class ContainerType:
    form: Form
    items: tuple[Type, ...]


@dataclass(frozen=True)
class UnionType:
    options: tuple[Type, ...]


@dataclass(frozen=True, eq=False)
class Fixed:
    """A value that has no form in compiled code."""

    value: Any


Type = ScalarType | ArrayType | VaryingType | ContainerType | UnionType | Fixed


def is_array(value: Any) -> bool:
    return isinstance(value, Array) and not value.scalar


def type_of(value: Any, still: Sequence[Array] = ()) -> Type:
    """The arrays that are `still` are taken as themselves, and not as some array of their type."""
    if any(value is array for array in still):
        return Fixed(value)
    if isinstance(value, Stored):
        return value.cell.type
    if isinstance(value, Split):
        return reduce(join, (type_of(alternative, still) for alternative in deferred.alternatives(value)))
    if type(value) is int and not -INT_LIMIT <= value < INT_LIMIT:
        return Fixed(value)
    if (kind := kind_of(value)) is not None:
        return _python_type(value, kind)
    if is_array(value):
        return array_type(value)
    if isinstance(value, np.number | np.bool_ | Array):
        return ScalarType(value.dtype, python=False)
    if (parts := deferred.unpack(value)) is not None:
        return ContainerType(parts[0], tuple(type_of(item, still) for item in parts[1]))
    return Fixed(value)


def array_type(array: Array) -> ArrayType:
    shape, order = tuple(map(facts().normal, array.sizes)), tuple(layout.memory_order(array))
    return ArrayType(array.dtype, shape, order, orders.has_gaps(array))


def _python_type(value: Any, kind: type) -> ScalarType:
    constant = not isinstance(value, PyScalar)
    if kind is not int:
        short = constant and (complex(np.complex64(value)) == value or value != value)
        return ScalarType(np.dtype(kind), True, short)
    whole = facts().normal(int_size(value))
    small = _stays_small(whole) and _stays_small(-whole)
    return ScalarType(INT64, True, constant and abs(value) <= SHORT, small, conditions.evident(whole))


def _stays_small(value: Size) -> bool:
    largest = sizes.bound_over(value, lambda symbol: not facts().known(symbol), largest=True)
    if largest is None:
        return False
    if largest.constant is not None and not facts().known(value):
        return largest.constant <= SMALL + _DRIFT
    return facts().at_least(SMALL // 2, largest)


def options(kind: Type) -> tuple[Type, ...]:
    return kind.options if isinstance(kind, UnionType) else (kind,)


def join(a: Type, b: Type) -> Type:
    """The type that holds both."""
    joined = list(options(a))
    for new in options(b):
        for k, old in enumerate(joined):
            if (both := common(old, new)) is not None:
                joined[k] = both
                break
        else:
            joined.append(new)
    return joined[0] if len(joined) == 1 else UnionType(tuple(joined))


def common(a: Type, b: Type) -> Type | None:
    """The type that holds both without a note of which it is, if there is one."""
    match a, b:
        case ScalarType(), ScalarType():
            tracer().blends += a.dtype != b.dtype
            return _common_scalar(a, b)
        case ArrayType(), ArrayType() if a.dtype == b.dtype and len(a.shape) == len(b.shape):
            gaps = [m - n for m, n in zip(a.shape, b.shape, strict=True)]
            alike = all(facts().known(gap) and facts().equal(gap, 0) for gap in gaps)
            fits = alike and orders.can_stand_for(a.order, b.order)
            return replace(a, has_gaps=a.has_gaps or b.has_gaps) if fits else None
        case ContainerType(), ContainerType() if a.form == b.form:
            return ContainerType(a.form, tuple(map(join, a.items, b.items)))
        case Fixed(), Fixed():
            by_value = type(a.value) is type(b.value) and isinstance(a.value, str | bytes)
            return a if a.value is b.value or (by_value and a.value == b.value) else None
    return None


def _common_scalar(a: ScalarType, b: ScalarType) -> ScalarType | None:
    """A Python number gives way to the type that it would take in arithmetic, if it loses nothing by that."""
    if (a.dtype == BOOL) != (b.dtype == BOOL):
        return None
    whole, other = (a, b) if a.dtype.kind in "iu" else (b, a)
    if whole.dtype.kind in "iu" and other.dtype.kind not in "iu" and not whole.short:
        return None  # such as a best index that starts as infinity
    if a.python and b.python:
        dtype = np.result_type(a.dtype, b.dtype)
        return ScalarType(dtype, True, a.short and b.short, a.small and b.small, a.nonnegative and b.nonnegative)
    if not (a.python or b.python):
        return a if a.dtype == b.dtype else None
    weak, strong = (a, b) if a.python else (b, a)
    if np.result_type(weak.dtype.type().item(), strong.dtype) != strong.dtype:
        return None
    wide = strong.dtype in (BOOL, INT64, FLOAT64, np.complex128)
    return strong if wide or (weak.short and strong.dtype in (FLOAT32, np.int32, np.complex64)) else None


def same_representation(a: Type, b: Type) -> bool:
    """Whether values of these two types behave alike."""
    if isinstance(a, ScalarType) and isinstance(b, ScalarType):
        return (a.dtype, a.python) == (b.dtype, b.python)
    if isinstance(a, ContainerType) and isinstance(b, ContainerType):
        return a.form == b.form and all(map(same_representation, a.items, b.items))
    return common(a, b) is not None


def parts(kind: Type) -> list[Type]:
    """A type and all those inside it."""
    inner = kind.items if isinstance(kind, ContainerType) else kind.options if isinstance(kind, UnionType) else ()
    return [kind, *(part for item in inner for part in parts(item))]
