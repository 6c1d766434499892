"""Where the arrays of a long list lie, read from their headers in a few vector operations.

Asking each array for its address takes about a microsecond, which is several times what NumPy needs to join it.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.int64]

_WORD = 8
# The fields of `PyArrayObject`, in words after Python's own header.
_DATA, _NDIM, _SHAPE, _FLAGS = 0, 1, 2, 6
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_REQUIRED = _C_CONTIGUOUS | _ALIGNED | _WRITEABLE
_FIELDS = np.array([[_DATA], [_NDIM], [_SHAPE], [_FLAGS]]) + object.__basicsize__ // _WORD

_dtype_of = operator.attrgetter("dtype")


@cache
def _reader() -> Callable[[Table], Table]:
    """Gives the words at some addresses, which are counted in words. The array over all memory stays hidden."""
    memory = (ctypes.c_int64 * 2**54).from_address(_WORD)
    take = np.frombuffer(memoryview(memory), np.int64).take
    return lambda words: take(words - 1)


def _fields(arrays: Sequence[object]) -> Table:
    return _reader()(np.fromiter(map(id, arrays), np.int64, len(arrays)) // _WORD + _FIELDS)


@cache
def are_readable() -> bool:
    """Whether this build of Python and NumPy has the headers that we know."""
    if ctypes.sizeof(ctypes.c_void_p) != _WORD or id(sample := np.zeros((3, 5))) % _WORD:
        return False
    data, ndim, shape, flags = _fields([sample])[:, 0].tolist()
    is_known = (data, ndim & 0xFFFFFFFF, flags & 0xFFFFFFFF) == (sample.ctypes.data, 2, sample.flags.num)
    return is_known and _reader()(shape // _WORD + np.arange(2)).tolist() == [3, 5]


def table_of(arrays: Sequence[object], dtype: np.dtype[np.generic], ndim: int) -> Table | None:
    """A column for each array: how many elements after the first array it starts, and then its shape.

    None unless there are some, and all are writeable, C-contiguous ndarrays of this dtype and rank.
    """
    if {*map(type, arrays)} != {np.ndarray} or {*map(_dtype_of, arrays)} != {dtype}:
        return None
    data, ranks, shapes, flags = _fields(arrays)
    distances = data - data[0]
    faults = (ranks ^ ndim) & 0xFFFFFFFF | ~flags & _REQUIRED | distances & dtype.itemsize - 1
    if np.count_nonzero(faults):
        return None
    table = np.empty((1 + ndim, len(arrays)), np.int64)
    table[0], table[1:] = distances // dtype.itemsize, _reader()(shapes // _WORD + np.arange(ndim)[:, None])
    return table
