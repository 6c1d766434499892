"""`np.isin`: by comparisons with a few candidates, by a table for integers that lie close, or else by binary search."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT16, INT64, UINT64
from polyjit.ir.sizes import OPERANDS
from polyjit.ops.core import control, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.operands import Flag, Operand
from polyjit.ops.core.primitives import cast, constant, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.delegation import delegate_one

_FEW_CANDIDATES = (4, 12, 24)  # up to each of these is one variant
_TABLE_BYTES = 8  # the most for each element of the two arrays


@defines(np.isin)
def isin(element: Operand, test_elements: Operand, assume_unique: Flag = False, invert: Flag = False) -> Array:
    array, candidates = as_array(element), xp.ravel(test_elements)
    dtype, (count,) = np.result_type(array.dtype, candidates.dtype), candidates.sizes
    rounds_ints = dtype.kind == "f" and "f" not in (array.dtype.kind, candidates.dtype.kind)
    # With `assume_unique`, what NumPy gives for duplicates depends on its choice of algorithm.
    if assume_unique or rounds_ints or dtype.kind == "c" or dtype == FLOAT16 or not array.ndim:
        left = delegate_one(np.isin, array.sizes, array, candidates, bool(assume_unique), bool(invert))
        return left
    array, candidates = cast(primitives.in_c_order(array), dtype), cast(candidates, dtype)
    rounds = (most for most in _FEW_CANDIDATES if facts().always_at_least(most, count))
    if facts().always_at_least(count, 1) and (most := next(rounds, 0)):
        found = _by_comparisons(array, candidates, count.constant or most)
    else:
        found = xp.zeros(array.shape, BOOL)
        with control.when(control.is_positive(count)):
            (_search if dtype.kind == "f" else _look_up)(array, candidates, found)
    return ~found if invert else found


def _by_comparisons(array: Array, candidates: Array, comparisons: int) -> Array:
    """The last candidate fills up their number."""
    last = candidates.sizes[0] - 1
    each = (primitives.as_scalar(control.row(candidates, sizes.minimum(k, last))) for k in range(comparisons))
    return reduce(operator.or_, (array == candidate for candidate in each))


def _search(array: Array, candidates: Array, found: Array) -> None:
    ordered = xp.sort(candidates)
    last = positions((), ordered.sizes[0] - 1)
    primitives.assign(found, primitives.take(ordered, xp.minimum(xp.searchsorted(ordered, array), last)) == array)


def _look_up(array: Array, candidates: Array, found: Array) -> None:
    """Offsets from the least candidate are unsigned, so those of smaller elements are past the end of the table."""
    least, greatest = (cast(primitives.reduce(name, candidates, [0]), UINT64) for name in ("minimum", "maximum"))
    room = positions((), _TABLE_BYTES * (sizes.product(array.sizes) + candidates.sizes[0]))
    is_close = greatest - least < cast(room, UINT64)
    with control.when(is_close):
        end = greatest - least + 1
        length = layout.bind(cast(end, INT64).read(), "span", 1) + 1
        table = primitives.copy(layout.broadcast(constant(False, BOOL), (length,)))
        marks = layout.broadcast(constant(True, BOOL), candidates.sizes)
        primitives.scatter(table, (OPERANDS[0].size,), marks, [cast(cast(candidates, UINT64) - least, INT64)])
        primitives.assign(found, primitives.take(table, cast(xp.minimum(cast(array, UINT64) - least, end), INT64)))
    with control.when(~is_close):
        _search(array, candidates, found)
