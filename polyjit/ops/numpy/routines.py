"""The closed list of steps that are left to NumPy, between compiled kernels. Each says what shapes it gives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import Size
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines
from polyjit.ops.numpy.delegation import ArrayOrTuple, FromData, Shapes, delegate


@defines(np.lexsort)
def lexsort(keys: Sequence[Operand], axis: Integer = -1) -> ArrayOrTuple:
    columns = tuple(map(as_array, keys))
    if not columns[0].ndim:
        raise Unsupported("the keys of `np.lexsort` are single numbers; pass a sequence of arrays")
    return delegate(np.lexsort, [columns[0].sizes], columns, as_axis(axis, columns[0].ndim))


def _distinct(array: Array, axis: int | None = None) -> FromData:
    return FromData(sizes.product(array.sizes) if axis is None else array.sizes[axis])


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
    count = _distinct(array, axis)
    values: Sequence[Size | FromData] = (
        (count,) if axis is None else (*array.sizes[:axis], count, *array.sizes[axis + 1 :])
    )
    extras: Shapes = [(count,), array.sizes if axis is None else (array.sizes[axis],), (count,)]
    shapes = [values, *(shape for shape, flag in zip(extras, wanted, strict=True) if flag)]
    return delegate(np.unique, shapes, array, *wanted, axis, equal_nan=bool(equal_nan))


@defines(np.unique_counts)
def unique_counts(x: Operand) -> ArrayOrTuple:
    array = as_array(x)
    return delegate(np.unique_counts, [(_distinct(array),)] * 2, array)


@defines(np.unique_inverse)
def unique_inverse(x: Operand) -> ArrayOrTuple:
    array = as_array(x)
    return delegate(np.unique_inverse, [(_distinct(array),), array.sizes], array)


def _among(function: object, a: Array, b: Array, *args: object) -> ArrayOrTuple:
    """Some of the elements of two arrays."""
    most = sizes.product(a.sizes) + (0 if function is np.setdiff1d else sizes.product(b.sizes))
    return delegate(function, [(FromData(most),)], a, b, *args)


def _of_two_sets(function: object, /, ar1: Operand, ar2: Operand, assume_unique: Flag = False) -> ArrayOrTuple:
    return _among(function, as_array(ar1), as_array(ar2), bool(assume_unique))


@defines(np.union1d)
def union1d(ar1: Operand, ar2: Operand) -> ArrayOrTuple:
    return _among(np.union1d, as_array(ar1), as_array(ar2))


for _name in ("intersect1d", "setdiff1d", "setxor1d"):
    defines(getattr(np, _name))(partial(_of_two_sets, getattr(np, _name)))


@defines(np.i0)
def i0(x: Operand) -> ArrayOrTuple:
    return delegate(np.i0, [as_array(x).sizes], as_array(x))
