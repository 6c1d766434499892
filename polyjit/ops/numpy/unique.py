"""`np.unique` and its kin: a sort, and then the first element of each run. Bytes are counted instead."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT16, INT64
from polyjit.ir.sizes import Size
from polyjit.ops.core import primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy.delegation import ArrayOrTuple, FromData, Shapes, delegate, trial


@defines(np.unique)
def unique(
    ar: Operand,
    return_index: Flag = False,
    return_inverse: Flag = False,
    return_counts: Flag = False,
    axis: Integer | None = None,
    *,
    equal_nan: Flag = True,
) -> ArrayOrTuple:
    array, wanted = as_array(ar), tuple(map(bool, (return_index, return_inverse, return_counts)))
    axis = None if axis is None else as_axis(axis, array.ndim)
    # For the values alone NumPy may use a hash table, which would pick another of the two zeros.
    is_sorted_alike = array.dtype.kind in "biu" or (array.dtype.kind == "f" and array.dtype != FLOAT16 and any(wanted))
    if axis is None and array.ndim and array.dtype.itemsize == 1 and not any(wanted[:2]):
        values, counts = _by_counting(array)
        return (values, counts) if return_counts else values
    if axis is None and array.ndim and is_sorted_alike:
        values, *extras = _by_sorting(array, *wanted, equal_nan=bool(equal_nan))
        return (values, *extras) if extras else values
    count = FromData(sizes.product(array.sizes) if axis is None else array.sizes[axis])
    shape: Sequence[Size | FromData] = (
        (count,) if axis is None else (*array.sizes[:axis], count, *array.sizes[axis + 1 :])
    )
    others: Shapes = [(count,), array.sizes if axis is None else (array.sizes[axis],), (count,)]
    shapes = [shape, *(other for other, flag in zip(others, wanted, strict=True) if flag)]
    return delegate(np.unique, shapes, array, *wanted, axis, equal_nan=bool(equal_nan))


def _by_counting(array: Array) -> tuple[Array, Array]:
    """Of bytes: the values, and how often each occurs."""
    least = int(np.iinfo(array.dtype).min) if array.dtype != BOOL else 0
    bins = primitives.cast(primitives.cast(xp.ravel(array), INT64) - least, np.dtype(np.uint8))
    counts = xp.bincount(bins, minlength=256)
    (present,) = xp.nonzero(counts)
    return primitives.cast(present + least, array.dtype), counts[present]


def _by_sorting(array: Array, index: bool, inverse: bool, counts: bool, *, equal_nan: bool) -> list[Array]:
    flat = xp.reshape(primitives.copy(array, range(array.ndim)), -1)
    if index or inverse:
        order = xp.argsort(flat, kind="stable" if index else "quicksort")
        ordered = primitives.take(flat, order)
    else:
        ordered = xp.sort(flat, kind="stable" if flat.dtype.itemsize == 2 else None)  # which is a radix sort
    before, is_first = ordered[:-1], xp.ones(flat.shape, BOOL)
    differs = ordered[1:] != before
    is_first[1:] = differs & (before == before) if equal_nan and flat.dtype.kind == "f" else differs
    found = [ordered[is_first]]
    if index:
        found.append(order[is_first])
    if inverse:
        ranks = xp.empty(flat.shape, INT64)
        ranks[order] = xp.cumsum(is_first) - 1
        found.append(primitives.copy(xp.reshape(ranks, array.shape)))
    if counts:
        starts = xp.arange(python_int(flat.sizes[0]))[is_first]
        ends = xp.full(starts.shape, python_int(flat.sizes[0]))
        ends[:-1] = starts[1:]
        found.append(ends - starts)
    return found


def _with_extra(function: object, extra: str, /, x: Operand) -> ArrayOrTuple:
    kind = type(trial(function, as_array(x)))
    return tuple.__new__(kind, unique(x, **{extra: True}, axis=None, equal_nan=False))  # type: ignore[no-any-return]


defines(np.unique_counts)(partial(_with_extra, np.unique_counts, "return_counts"))
defines(np.unique_inverse)(partial(_with_extra, np.unique_inverse, "return_inverse"))


@defines(np.union1d)
def union1d(ar1: Operand, ar2: Operand) -> ArrayOrTuple:
    return unique(xp.concatenate([xp.ravel(ar1), xp.ravel(ar2)]))
