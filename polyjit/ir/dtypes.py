"""The element types that compiled code handles."""

from typing import Any

import numpy as np

DType = np.dtype[Any]
Number = bool | int | float

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


def supported(dtype: DType) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype in (FLOAT32, FLOAT64))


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
