"""Functions that make new arrays. `subok` changes nothing, as no array of a subclass gets here."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable
from functools import partial

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT64, INT64, DType
from polyjit.ir.sizes import AXES, ZERO, Shape, size
from polyjit.ops.core import layout, mixed, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_dtype, as_element, as_shape, as_size, optional_dtype, widened
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand, Real
from polyjit.ops.core.primitives import apply, cast, constant, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts


def _order(order: str, ndim: int, like: Array | None = None) -> list[int]:
    registry.only("order", order, "C", "F", *([] if like is None else ["K"]))
    if order == "K" and like is not None and like.ndim == ndim:
        return layout.memory_order(like)
    return list(range(ndim))[:: -1 if order == "F" else 1]


def _filled(value: object, shape: Shape, dtype: DType, order: list[int]) -> Array:
    """Undefined contents for a value of None."""
    if value is None:
        return layout.unpermute(primitives.empty(tuple(shape[axis] for axis in order), dtype), order)
    fill = mixed.each(lambda x: cast(as_array(x, dtype if scalars.kind_of(x) is int else None), dtype), value)
    return primitives.copy(layout.broadcast(fill, shape), order)


def _new(value: object, /, shape: Integers, dtype: DTypeOption = None, order: str = "C") -> Array:
    extents = as_shape(shape)
    return _filled(value, extents, as_dtype(dtype), _order(order, len(extents)))


def _new_like(
    value: object,
    /,
    a: Operand,
    dtype: DTypeOption = None,
    order: str = "K",
    subok: Flag = True,
    shape: Integers | None = None,
) -> Array:
    model = as_array(a)
    extents = model.sizes if shape is None else as_shape(shape)
    wanted = as_dtype(model.dtype if dtype is None else dtype)
    result = _filled(value, extents, wanted, _order(order, len(extents), model))
    return orders.as_copy_of(result, model) if order == "K" and model.ndim == len(extents) else result


for _value, _plain, _like in (
    (0, np.zeros, np.zeros_like),
    (1, np.ones, np.ones_like),
    (None, np.empty, np.empty_like),
):
    defines(_plain)(partial(_new, _value))
    defines(_like)(partial(_new_like, _value))


@defines(np.ndarray)
def _ndarray(shape: Integers, dtype: DTypeOption = None, *, order: str | None = None) -> Array:
    return _new(None, shape, dtype, order or "C")


@defines(np.full)
def full(shape: Integers, fill_value: Operand, dtype: DTypeOption = None, order: str = "C") -> Array:
    natural = as_array(fill_value).dtype
    return _new(fill_value, shape, natural if dtype is None else dtype, order)


@defines(np.full_like)
def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DTypeOption = None,
    order: str = "K",
    subok: Flag = True,
    shape: Integers | None = None,
) -> Array:
    as_array(fill_value)  # refuses None
    return _new_like(fill_value, a, dtype, order, shape=shape)


@defines(np.copy)
def copy(a: Operand, order: str = "K", subok: Flag = False) -> Array:
    array = as_array(a)
    result = primitives.copy(array, _order(order, array.ndim, array))
    return orders.as_copy_of(result, array) if order == "K" else result


@defines(method="copy")
def _copy_method(array: Array, order: str = "C") -> Array:
    return array if array.scalar else copy(array, order)


@defines(np.array)
def array(
    object: Operand,
    dtype: DTypeOption = None,
    *,
    copy: Flag = True,
    order: str = "K",
    subok: Flag = False,
    ndmin: Integer = 0,
) -> Array:
    if copy:
        result = xp.copy(as_array(object, optional_dtype(dtype)), order)
    else:
        result = xp.asarray(object, dtype, order, copy=copy)
    return layout.insert_axes(result, range(int(ndmin) - result.ndim))


@defines(np.fromiter)
def fromiter(iter: Iterable[Operand], dtype: DTypeOption, count: Integer = -1) -> Array:
    wanted = operator.index(count)
    items = [as_element(item, as_dtype(dtype)) for item in itertools.islice(iter, None if wanted < 0 else wanted)]
    if len(items) < wanted or any(item.ndim for item in items):
        raise ValueError("the iterator is too short, or gives a sequence")
    return array(items, dtype)


@defines(np.arange)
def arange(
    start: Real | None = None, stop: Real | None = None, step: Real | None = 1, dtype: DTypeOption = None
) -> Array:
    if stop is None:
        start, stop = 0, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    natural = np.result_type(INT64, *(as_array(bound).dtype for bound in bounds))
    wanted = natural if dtype is None else as_dtype(dtype)
    if isinstance(step, Array | np.generic):  # which NumPy divides by without a ZeroDivisionError
        scalars.require(as_array(step) != 0, ValueError, "the step is zero")
    start, stop, step = (scalars.as_python(bound) for bound in bounds)
    if natural != INT64:
        length = layout.larger(as_size(registry.FUNCTIONS[math.ceil]((stop - start) / step)), ZERO)
    else:
        values = _whole_numbers(start, stop, step)
        (length,) = values.sizes
        if wanted.kind in "iu" or wanted == FLOAT64:
            as_array(start, wanted)  # NumPy refuses a start that does not fit
            return cast(values, wanted)
    if wanted.kind not in "fc":
        raise Unsupported(f"`np.arange` of {natural} bounds with `dtype={wanted}` is not supported")
    # As NumPy does it: the step is the difference of the first two elements, in the result's type.
    origin, second = widened(as_array(start, wanted)), widened(as_array(start + step, wanted))
    index = positions((length,), size(AXES[0]))
    return cast(apply("where", index == 1, second, origin + (second - origin) * cast(index, origin.dtype)), wanted)


def _whole_numbers(start: Real, stop: Real, step: Real) -> Array:
    """A step that is known on entry gets a variant, which keeps them affine."""
    if not facts().known(as_size(step)):
        length = layout.larger(as_size(-((start - stop) // step)), ZERO)
        return xp.add(positions((length,), size(AXES[0])) * step, start)
    first, stride = as_size(start), facts().specialise(as_size(step))
    if stride == 0:
        raise ZeroDivisionError("division by zero")
    span = (as_size(stop) - first) * (1 if stride > 0 else -1)
    length = sizes.ceil_div(layout.larger(span, ZERO), abs(stride))
    return positions((length,), first + size(AXES[0]) * stride)


def _triangle(m: Operand, k: Integer, *, lower: bool) -> Array:
    array = as_array(m)
    if not array.ndim:
        raise TypeError("a triangle needs at least one axis")
    if array.ndim == 1:
        array = layout.broadcast(array, array.sizes * 2)
    above = size(AXES[array.ndim - 1]) - AXES[array.ndim - 2] - as_size(k)
    zeros = layout.broadcast(constant(0, array.dtype), array.sizes)
    return orders.as_from(primitives.choose(-above if lower else above, array, zeros), np.tril, array)


@defines(np.tril)
def tril(m: Operand, k: Integer = 0) -> Array:
    return _triangle(m, k, lower=True)


@defines(np.triu)
def triu(m: Operand, k: Integer = 0) -> Array:
    return _triangle(m, k, lower=False)


@defines(np.tri)
def tri(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DTypeOption = None) -> Array:
    """Unlike the other functions, this takes a negative length for 0."""
    shape = tuple(layout.larger(as_size(length), ZERO) for length in (N, N if M is None else M))
    return tril(_filled(1, shape, as_dtype(dtype), [0, 1]), k)


@defines(np.eye)
def eye(N: Integer, M: Integer | None = None, k: Integer = 0, dtype: DTypeOption = None, order: str = "C") -> Array:
    diagonal = triu(tril(_new(1, (N, N if M is None else M), dtype), k), k)
    return diagonal if order == "C" else primitives.copy(diagonal, _order(order, 2))


@defines(np.identity)
def identity(n: Integer, dtype: DTypeOption = None) -> Array:
    return eye(n, dtype=dtype)
