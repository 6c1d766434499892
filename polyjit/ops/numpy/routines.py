"""The closed list of steps that are left to NumPy, between compiled kernels. Each says what shapes it gives."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines
from polyjit.ops.numpy.delegation import ArrayOrTuple, FromData, delegate


@defines(np.lexsort)
def lexsort(keys: Sequence[Operand], axis: Integer = -1) -> ArrayOrTuple:
    columns = tuple(map(as_array, keys))
    if not columns[0].ndim:
        raise Unsupported("the keys of `np.lexsort` are single numbers; pass a sequence of arrays")
    return delegate(np.lexsort, [columns[0].sizes], columns, as_axis(axis, columns[0].ndim))


def _of_two_sets(function: object, /, ar1: Operand, ar2: Operand, assume_unique: Flag = False) -> ArrayOrTuple:
    a, b = as_array(ar1), as_array(ar2)
    most = sizes.product(a.sizes) + (0 if function is np.setdiff1d else sizes.product(b.sizes))
    return delegate(function, [(FromData(most),)], a, b, bool(assume_unique))


for _name in ("intersect1d", "setdiff1d", "setxor1d"):
    defines(getattr(np, _name))(partial(_of_two_sets, getattr(np, _name)))


@defines(np.i0)
def i0(x: Operand) -> ArrayOrTuple:
    return delegate(np.i0, [as_array(x).sizes], as_array(x))
