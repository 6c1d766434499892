"""Sorts and order statistics along the last axis, without Python; `pj_sorting.h` has their C."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable
from functools import cache

import numpy as np

from polyjit.ir import abi, sizes
from polyjit.ir.dtypes import FLOAT16, INT64, DType
from polyjit.ir.origin import Native
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.numpy import bits
from polyjit.ops.routines import native
from polyjit.ops.routines.native import Result

_HEADER = "pj_sorting.h"
_WORK = 24  # additions for each element
_GET_FUNCTIONS = 365  # `PyDataType_GetArrFuncs` in the table of NumPy's C API
_FIRST_SORT = 33  # in a `PyArray_ArrFuncs`, which has three sorts and then three argsorts; the last of each is stable
_SORT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)
_ARGSORT = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_void_p)


def _with_ties(dtype: DType, length: int) -> np.ndarray:
    """Equal elements that can be told apart, by their positions or as the two zeros."""
    rng = np.random.default_rng(length)
    values = rng.integers(0, max(length // 3, 2), length).astype(dtype)
    return values * rng.choice([-1, 1], length).astype(dtype) if dtype.kind in "fc" else values


@cache
def _function(dtype: DType, of_positions: bool, kind: str) -> int | None:
    """The address of the sort that NumPy uses for this kind, if its C API has one that gives the same order."""
    getter = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(_entry(abi.numpy_table(), _GET_FUNCTIONS))
    sample = _with_ties(dtype, 300)
    numpys: Callable[..., np.ndarray] = np.argsort if of_positions else np.sort
    for slot in [2] if kind == "stable" else [0, 1]:
        if not (address := _entry(getter(dtype), _FIRST_SORT + 3 * of_positions + slot)):
            continue
        values, order = sample.copy(), np.arange(len(sample))
        if of_positions:
            _ARGSORT(address)(values.ctypes.data, order.ctypes.data, len(values), None)
        else:
            _SORT(address)(values.ctypes.data, len(values), None)
        if (order if of_positions else values).tobytes() == numpys(sample, kind=kind).tobytes():
            return address
    return None


def _entry(table: int, number: int) -> int:
    return ctypes.c_void_p.from_address(table + number * ctypes.sizeof(ctypes.c_void_p)).value or 0


def can_sort(dtype: DType, of_positions: bool, kind: str) -> bool:
    return _function(dtype, of_positions, kind) is not None


def sort(rows: Array, of_positions: bool, kind: str) -> Array:
    """`np.sort` or `np.argsort`, for a kind of which `can_sort` holds."""
    address, dtype = _function(rows.dtype, of_positions, kind), rows.dtype
    assert address
    operand = bits.bitcast(rows, bits.unsigned(2)) if dtype == FLOAT16 else rows
    name = "argsort" if of_positions else "sort"
    *outer, length = rows.sizes
    (result,) = native.call(
        name,
        Native(_HEADER, f"pj_{name}{_suffix(dtype)}", is_pure=True, calls_library=True),
        [operand],
        [Result(rows.sizes, INT64 if of_positions else operand.dtype)],
        work=_WORK * length,
        count=sizes.product(outer),
        numbers=(length, dtype.itemsize, native.address("sort", address)),
        overwrites=not of_positions,
    )
    return bits.bitcast(result, dtype) if dtype == FLOAT16 and not of_positions else result


def _suffix(dtype: DType) -> str:
    """Of the C functions that compare this dtype themselves."""
    return "" if dtype.kind in "bc" or dtype == FLOAT16 else f"_{dtype.kind}{8 * dtype.itemsize}"


@cache
def partitions_by_sorting(dtype: DType, of_positions: bool) -> int:
    """Up to which length NumPy's partition of numbers sorts the whole row, as its SIMD code does with short ones."""
    partition: Callable[..., np.ndarray] = np.argpartition if of_positions else np.partition
    whole: Callable[..., np.ndarray] = np.argsort if of_positions else np.sort

    def sorts(length: int) -> bool:
        samples = [_with_ties(dtype, n) for n in (length // 2 + 1, length * 3 // 4, length)]
        trials = ((x, k) for x in samples for k in (0, 1, len(x) // 2, len(x) - 1))
        return all(partition(x, k).tobytes() == whole(x).tobytes() for x, k in trials)

    return max(itertools.takewhile(sorts, (16, 32, 64, 128, 256)), default=0)


def ranked(rows: Array, ranks: Array, *, skips_nan: bool) -> Array:
    """The elements that a sort would put at these ranks. Unless NaNs are skipped, a row with one gives only that.

    The rows are real, and neither booleans nor float16. An empty row gives zeros.
    """
    *outer, length = rows.sizes
    shape = (*outer, ranks.sizes[-1])
    (result,) = native.call(
        "order statistics",
        Native(_HEADER, f"pj_ranked{_suffix(rows.dtype)}", is_pure=True),
        [rows, layout.broadcast(ranks, shape)],
        [Result(shape, rows.dtype)],
        work=_WORK * length,
        count=sizes.product(outer),
        numbers=(length, shape[-1], int(skips_nan)),
    )
    return result
