"""The types of Python values, as far as a variable that changes in compiled code must have one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeGuard

from polyjit.capture.flow import deferred
from polyjit.capture.flow.deferred import Split, Stored
from polyjit.capture.values import lineage
from polyjit.capture.values.protocol import Form, Movable, Value
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import Shape
from polyjit.ops.core import layout, mixed, number_types, orders
from polyjit.ops.core.array import Array
from polyjit.ops.core.number_types import MixedType, NumberType, ScalarType
from polyjit.ops.core.tracer import facts


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    shape: Shape
    order: tuple[int, ...]
    has_gaps: bool = False  # on some path it is not contiguous in that order
    swapped: bool = False


@dataclass(frozen=True)
class VaryingType:
    """The type of a loop-carried array whose length changes along some axes, as in `x = x[keep]`."""

    room: ArrayType  # of the cell: each such axis has a bound as its extent, or the outermost is growable
    lengths: dict[int, Hashable]  # for each of those axes, a key that it shares with the ones that are as long


@dataclass(frozen=True)
class ContainerType:
    form: Form
    items: tuple[Type, ...]


@dataclass(frozen=True)
class MovableType:
    kind: Hashable
    sample: Movable = field(compare=False)


@dataclass(frozen=True)
class UnionType:
    options: tuple[Type, ...]


@dataclass(frozen=True, eq=False)
class Fixed:
    """A value that has no form in compiled code."""

    value: Value


Type = NumberType | ArrayType | VaryingType | ContainerType | MovableType | UnionType | Fixed


def is_array(value: Value) -> TypeGuard[Array]:
    return isinstance(value, Array) and not value.scalar


def type_of(value: Value, invariant: Sequence[Array] = ()) -> Type:
    """An `invariant` array is `Fixed`, and so is never copied, as `w` is in `state = (w, state[1] + 1)`."""
    if any(value is array for array in invariant) or lineage.is_never_copied(value):
        return Fixed(value)
    if isinstance(value, Stored):
        return value.type
    if isinstance(value, Split):
        return reduce(join, (type_of(alternative, invariant) for alternative in deferred.alternatives(value)))
    if mixed.is_number(value) and not number_types.is_too_large(value):
        return mixed.type_of(value)
    if is_array(value):
        return array_type(value)
    if isinstance(value, Movable) and value._token is not None:
        return MovableType(value._kind, value)
    if (parts := deferred.unpack(value)) is not None:
        return ContainerType(parts[0], tuple(type_of(item, invariant) for item in parts[1]))
    return Fixed(value)


def array_type(array: Array) -> ArrayType:
    shape, order = tuple(map(facts().normal, array.sizes)), tuple(layout.memory_order(array))
    return ArrayType(array.dtype, shape, order, orders.has_gaps(array), array.swapped)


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
        case ScalarType() | MixedType(), ScalarType() | MixedType():
            return number_types.join(a, b)
        case ArrayType(), ArrayType() if (a.dtype, a.swapped, len(a.shape)) == (b.dtype, b.swapped, len(b.shape)):
            gaps = [m - n for m, n in zip(a.shape, b.shape, strict=True)]
            alike = all(facts().known(gap) and facts().equal(gap, 0) for gap in gaps)
            fits = alike and orders.can_stand_for(a.order, b.order)
            return replace(a, has_gaps=a.has_gaps or b.has_gaps) if fits else None
        case ContainerType(), ContainerType() if a.form == b.form:
            return ContainerType(a.form, tuple(map(join, a.items, b.items)))
        case MovableType(), MovableType():
            return a if a.sample._join(b.sample) else None
        case Fixed(), Fixed():
            by_value = type(a.value) is type(b.value) and isinstance(a.value, str | bytes)
            return a if a.value is b.value or (by_value and a.value == b.value) else None
    return None


def same_representation(a: Type, b: Type) -> bool:
    """Whether values of these two types behave alike."""
    if isinstance(a, NumberType) and isinstance(b, NumberType):
        return number_types.ranks(a) == number_types.ranks(b)
    if isinstance(a, ContainerType) and isinstance(b, ContainerType):
        return a.form == b.form and all(map(same_representation, a.items, b.items))
    return common(a, b) is not None


def parts(kind: Type) -> list[Type]:
    """A type and all those inside it."""
    inner = kind.items if isinstance(kind, ContainerType) else kind.options if isinstance(kind, UnionType) else ()
    return [kind, *(part for item in inner for part in parts(item))]
