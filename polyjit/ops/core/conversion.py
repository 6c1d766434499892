"""Turns the arguments of NumPy's functions into arrays, sizes, axes and dtypes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import Shape, Size, size
from polyjit.ops.core import forks, layout, mixed, primitives, registry, scalars
from polyjit.ops.core.array import MAX_UNROLLED, Array, Symbolic
from polyjit.ops.core.mixed import Mixed, Number
from polyjit.ops.core.operands import Casting, Integer, Operand
from polyjit.ops.core.scalars import PyBool, PyInt, PyScalar, PyWide, kind_of, python_int
from polyjit.ops.core.tracer import TooLong, facts


class Convertible(Symbolic):
    """A stand-in for something of the caller's, such as a list of any length, that knows what it is as an array."""

    def _as_array(self, dtype: DType | None) -> Array:
        raise NotImplementedError

    def _as_indices(self) -> Array:
        return self._as_array(None)


class OwnOperators:
    """A stand-in whose reflected operator is asked when an array is on the left, as in `counts * duration`."""


class Range(Symbolic):
    """A `range` with symbolic bounds. Iterating over it fixes them."""

    def __init__(self, start: Size, stop: Size, step: int) -> None:
        self.bounds, self.step = (start, stop), step
        self.start, self.stop = python_int(start), python_int(stop)

    @property
    def length(self) -> Size:
        """Negative if the bounds are the wrong way round."""
        start, stop = self.bounds
        return (stop - start + self.step - (1 if self.step > 0 else -1)) // self.step

    def fixed(self) -> range:
        values = range(operator.index(self.start), operator.index(self.stop), self.step)
        if len(values) > MAX_UNROLLED:
            raise TooLong(f"this would unroll {len(values)} iterations; the limit is {MAX_UNROLLED}")
        return values

    def __iter__(self) -> Iterator[int]:
        return iter(self.fixed())

    def __len__(self) -> int:
        return len(self.fixed())

    def __getitem__(self, key: int | PyInt | slice) -> int | PyInt | range:
        if isinstance(key, PyInt) and not facts().known(key.value) and facts().always_at_least(key.value, 0):
            layout.require_at_least(self.length, key.value + 1, IndexError, "range object index out of range")
            return python_int(self.bounds[0] + key.value * self.step)
        return self.fixed()[key]


def is_symbolic(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Symbolic)


def as_array(value: object, dtype: DType | None = None) -> Array:
    """Like `np.asarray`, except that a scalar stays a scalar."""
    if isinstance(value, Array):
        return value if dtype is None else primitives.cast(value, dtype)
    if isinstance(value, PyScalar):
        return scalars.to_array(value, np.dtype(value.kind) if dtype is None else dtype)
    if isinstance(value, Mixed):
        first, *others = {option.in_array for option in value.type.options}
        return (
            as_array(value.decided())
            if others and dtype is None
            else value.converted(first if dtype is None else dtype)
        )
    if isinstance(value, Convertible):
        return value._as_array(dtype)
    if isinstance(value, Range | range):
        return as_array(registry.FUNCTIONS[np.arange](value.start, value.stop, value.step), dtype)
    if isinstance(value, list | tuple) and is_symbolic(value):
        dtype = _dtype_of_items(value) if dtype is None else dtype
        stacked = registry.xp.stack([as_element(item, dtype) for item in value])
        return primitives.in_c_order(stacked)
    if not isinstance(value, bool | int | float | complex | np.generic | list | tuple):
        raise Unsupported(f"a value of type `{type(value).__name__}` is used as an array")
    real = np.array(value, dtype)
    return primitives.constant(real, real.dtype)


def _dtype_of_items(items: Sequence[object]) -> DType | None:
    """The dtype of `np.array(items)` where the class of some item depends on the path taken, and else None."""
    numbers = _flattened(items)
    if not any(isinstance(number, Mixed) for number in numbers):
        return None
    present: dict[DType, mixed.Flag] = {}
    for number in numbers:
        if isinstance(number, Mixed):
            for option in number.type.options:
                present[option.in_array] = mixed.pick(number.has(option), True, present.get(option.in_array, False))
        else:
            present[as_array(number).dtype] = True
    return promoted_among(present)


def _flattened(value: object) -> list[object]:
    return [leaf for item in value for leaf in _flattened(item)] if isinstance(value, list | tuple) else [value]


def promoted_among(present: dict[DType, mixed.Flag], owner: Hashable = None) -> DType:
    """The common dtype of those whose flags hold, of which there must be one. It takes a branch for each outcome."""
    found = [dtype for dtype, flag in present.items() if flag is True]
    unsure = sorted(present.keys() - set(found), key=lambda dtype: ("buifc".index(dtype.kind), dtype.itemsize))
    while unsure:
        dtype = unsure.pop()
        is_absorbed = bool(found) and np.result_type(dtype, *found) == np.result_type(*found)
        if not is_absorbed and (
            not (found or unsure) or forks.decide(mixed.as_truth(present[dtype]), owner and (owner, dtype))
        ):
            found.append(dtype)
    return np.result_type(*found)


def as_element(value: object, dtype: DType | None) -> Array:
    """A value that is assigned. Unlike an array, a NumPy scalar must fit a signed dtype, as a Python number must."""
    if isinstance(value, Mixed) and dtype is not None:
        return mixed.each(lambda number: as_element(number, dtype), value)
    is_real = isinstance(value, np.generic | Array) and value.dtype.kind in "iuf" and mixed.is_number(value)
    if not is_real or dtype is None or dtype.kind != "i":
        return as_array(value, dtype)
    number = as_array(value)
    result, message = primitives.cast(number, dtype), f"a number is out of bounds for {dtype}"
    if number.dtype.kind == "f":
        real, bound = primitives.cast(number, dtypes.FLOAT64), 2.0 ** (8 * dtype.itemsize - 1)
        scalars.require(real == real, ValueError, "cannot convert float NaN to integer")
        scalars.require((real < bound) & (real + bound > -1), OverflowError, message)
    elif not np.can_cast(number.dtype, dtype):
        scalars.require(result == number, OverflowError, message)
    return result


def as_operand(value: object) -> Number:
    """An array, or a Python number, which takes its type from the other operands."""
    if isinstance(value, Mixed) or (scalars.is_number(value) and kind_of(value) is not bool):
        return value
    return as_array(value)


def promoted(*operands: object) -> DType:
    """The common dtype of arrays and Python numbers."""
    first, *others = {np.result_type(*samples) for samples in itertools.product(*_distinct(operands))}
    return promoted(*map(mixed.decided, operands)) if others else first


def _distinct(operands: Sequence[object]) -> list[tuple[complex | DType, ...]]:
    """The `_samples` of the operands, without the repeats that cannot add a combination of classes."""
    kept: list[tuple[complex | DType, ...]] = []
    for samples in map(_samples, operands):
        if sum(_classes(other) == _classes(samples) for other in kept) < len(samples):
            kept.append(samples)
    return kept


def _classes(samples: tuple[complex | DType, ...]) -> list[type]:
    return [sample.type if isinstance(sample, np.dtype) else type(sample) for sample in samples]


def _samples(operand: object) -> tuple[complex | DType, ...]:
    """What `np.result_type` takes for each class that an operand may have."""
    if isinstance(operand, Mixed):
        return tuple(option.dtype.type().item() if option.python else option.dtype for option in operand.type.options)
    return (operand.dtype if isinstance(operand, Array | np.generic) else (kind_of(operand) or bool)(),)


def require_cast(source: DType, target: DType, casting: Casting) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"cannot cast from {source} to {target} according to the rule {casting!r}")


def as_index_array(value: object) -> Array:
    """An empty list counts as integers here."""
    if isinstance(value, Convertible):
        return value._as_indices()
    return as_array(value, dtypes.INT64 if isinstance(value, list | tuple) and not value else None)


def as_indices(value: Operand) -> Array:
    """Positions as int64, for a function to which booleans are the numbers 0 and 1."""
    array = as_index_array(value)
    require_cast(array.dtype, dtypes.INT64, "same_kind")
    return primitives.cast(array, dtypes.INT64)


def as_size(value: Any) -> Size:
    """Like `operator.index`."""
    if isinstance(value, Mixed):
        is_plain = is_integer(value) and all(option.dtype != dtypes.UINT64 for option in value.type.options)
        value = value.as_python() if is_plain else mixed.each(lambda x: python_int(as_size(x)), value)
    if isinstance(value, Array):
        if value.ndim or value.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        value = scalars.from_array(value)
    if isinstance(value, PyInt | PyBool | PyWide):
        return scalars.int_size(value)
    return size(operator.index(value))


def is_integer(value: object) -> bool:
    """Whether this is an `int` or a constant of NumPy's, or a number that is some integer on every path."""
    if isinstance(value, Mixed):
        return all(option.dtype.kind in "iu" for option in value.type.options)
    return kind_of(value) is int or isinstance(value, np.integer)


def as_sizes(value: Any) -> Shape:
    """One integer or a sequence of them."""
    many = isinstance(value, Sequence | Range) or (isinstance(value, Array) and value.ndim == 1)
    return tuple(map(as_size, value if many else [value]))


def as_shape(value: object) -> Shape:
    shape = as_sizes(value)
    for extent in shape:
        layout.require_at_least(extent, 0, ValueError, "negative dimensions are not allowed")
    return tuple(map(facts().normal, shape))


def as_dtype(value: Any) -> DType:
    if isinstance(value, Array) and not value.scalar:
        raise TypeError("Cannot construct a dtype from an array")
    dtype: DType = np.dtype(value)
    if not dtypes.supported(dtype):
        raise Unsupported(f"the dtype {dtype} is not supported")
    return dtype


def optional_dtype(value: object) -> DType | None:
    return None if value is None else as_dtype(value)


def as_axis(value: Any, ndim: int) -> int:
    return int(normalize_axis_index(operator.index(value), ndim))


def with_axis(a: Operand, axis: Integer | None) -> tuple[Array, int]:
    """For an axis of None, the array is flattened."""
    array = registry.xp.reshape(a, -1) if axis is None else registry.xp.atleast_1d(a)
    return array, 0 if axis is None else as_axis(axis, array.ndim)


def as_axes(value: object, ndim: int) -> tuple[int, ...]:
    """All of them for None."""
    if value is None:
        return tuple(range(ndim))
    return tuple(normalize_axis_tuple([facts().specialise(axis) for axis in as_sizes(value)], ndim))


def inexact(array: Array) -> Array:
    """Booleans and integers as float64."""
    return array if array.dtype.kind in "fc" else primitives.cast(array, dtypes.FLOAT64)


def widened(array: Array) -> Array:
    """Float16 as float32, for a computation that rounds only at its end."""
    return primitives.cast(array, dtypes.FLOAT32) if array.dtype == dtypes.FLOAT16 else array
