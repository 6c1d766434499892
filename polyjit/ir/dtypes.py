"""The element types that compiled code handles."""

from typing import Any

import numpy as np

DType = np.dtype[Any]
Number = bool | int | float

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT32: DType = np.dtype(np.uint32)
UINT64: DType = np.dtype(np.uint64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX128: DType = np.dtype(np.complex128)


def exact_text(value: object) -> str:
    """Equal just for the same constant: NaN is NaN, and neither -0.0 nor -NaN loses its sign."""
    if type(value) is int:  # as for every node that is not a constant
        return repr(value)
    if isinstance(value, complex | np.complexfloating):
        return f"{type(value).__name__}({exact_text(value.real)}, {exact_text(value.imag)})"
    is_negative_nan = isinstance(value, float | np.floating) and value != value and np.signbit(value)
    return f"-{value!r}" if is_negative_nan else repr(value)


def supported(dtype: DType) -> bool:
    """Whether a captured graph may hold it. Float16 and complex numbers are rewritten before any other pass."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "efdFD")


def same_class(a: DType, b: DType) -> bool:
    """Unlike `==`, this tells `np.longlong` from `np.int64`. They have the same bits, and their scalars differ."""
    return a == b and a.type is b.type


def part_of(dtype: DType) -> DType:
    """The type of the real and the imaginary part of a complex number."""
    return np.dtype(dtype.char.lower())


def limits(dtype: DType) -> tuple[Number, Number]:
    """The least and the greatest value."""
    if dtype.kind == "b":
        return False, True
    if dtype.kind == "f":
        return -np.inf, np.inf
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def convert(value: Any, source: DType, target: DType) -> Number:
    """A constant after a cast, as `astype` does it."""
    with np.errstate(all="ignore"):
        result: Number = np.array(value, source).astype(target).item()
    return result
