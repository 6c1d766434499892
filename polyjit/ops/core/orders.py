"""Results whose axes lie in memory in another order than NumPy's.

NumPy lays out `x[:, columns]` by columns, and an `einsum` as its iterator happens to run. Copying that would cost
transposes, and it shows only in whether a reshape is a view. So each function picks its own order, and if a write or
a result could tell, capture starts again with NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from polyjit.ir.dtypes import FLOAT64, DType
from polyjit.ir.graph import PURE
from polyjit.ir.interface import Apply, Guard
from polyjit.ir.sizes import ONE, Shape
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import MayAlias, facts, tracer


def where_it_shows(result: Array, order: Callable[[], Sequence[int]]) -> Array:
    """For a new array, which NumPy gives with its axes in this order, from outermost to innermost."""
    if result.ndim < 2:
        return result
    if not tracer().follows_numpy_order:
        tracer().has_own_order = True
        return result
    wanted = list(order())
    return result if wanted == layout.memory_order(result) else primitives.copy(result, wanted)


def can_stand_for(ours: Sequence[int], theirs: Sequence[int]) -> bool:
    """Whether an array may be kept in another order than its own, as where two paths meet."""
    if list(ours) == list(theirs):
        return True
    tracer().has_own_order = not tracer().follows_numpy_order
    return tracer().has_own_order


def has_gaps(array: Array) -> bool:
    """Whether it may be contiguous in no order of its axes."""
    span = ONE
    for axis in reversed(layout.memory_order(array)):
        if not facts().same(array.sizes[axis], 1) and facts().typical(array.strides[axis] - span):
            return True
        span *= array.sizes[axis]
    return array.storage.hides_gaps


def as_c(result: Array) -> Array:
    return where_it_shows(result, lambda: range(result.ndim))


def as_from(result: Array, function: Callable[..., np.ndarray], *operands: Array) -> Array:
    """In the order that `function` gives on small arrays that are laid out like these."""
    return where_it_shows(result, lambda: order_of(function(*map(sample, operands))))


def as_in_trial(result: Array, trial: np.ndarray) -> Array:
    """With the gaps too, if the trial's result is cut out of a larger array, as that of `histogram2d` is."""
    order = order_of(trial)
    result = where_it_shows(result, lambda: order)
    if result.ndim < 2 or not tracer().follows_numpy_order or trial.transpose(order).flags.c_contiguous:
        return result
    larger = primitives.empty(tuple(result.sizes[axis] + 1 for axis in order), result.dtype)
    part = layout.unpermute(larger, order)[(slice(1, None),) * result.ndim]
    primitives.assign(part, result)
    return part


def as_c_or_fortran(result: Array, source: Array) -> Array:
    """In Fortran order if the source is contiguous in that order alone, and else in C order."""

    def order() -> range:
        if guard := guard_on_layout(source, _is_fortran):
            facts().steps.append(guard)
        is_fortran = guard.expected if guard else layout.memory_order(source) == list(range(source.ndim))[::-1]
        return range(result.ndim)[:: -1 if is_fortran else 1]

    return where_it_shows(result, order)


def _is_fortran(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return bool(skeleton(shape, strides).flags.fnc)


def as_copy_of(result: Array, source: Array) -> Array:
    """A copy has the axes that were broadcast innermost, where an elementwise result leaves them in place."""
    return as_from(result, np.empty_like, source) if 0 in source.strides else result


def order_of(real: np.ndarray) -> list[int]:
    return sorted(range(real.ndim), key=lambda axis: -abs(real.strides[axis]))


def sample(array: Array, dtype: DType = FLOAT64) -> np.ndarray:
    """Ones, two to an axis, in the same order. An axis that is broadcast or of length one has no stride."""
    stored = [1 if stride == 0 else 2 for stride in layout.real_strides(array)]
    return np.broadcast_to(in_order(np.ones(stored, dtype), layout.memory_order(array)), (2,) * array.ndim)


def in_order(real: np.ndarray, order: Sequence[int]) -> np.ndarray:
    return real.transpose(order).copy().transpose(np.argsort(order))


def skeleton(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """An array to ask about its layout. Its elements must not be touched."""
    return as_strided(np.empty(1, np.int8), shape, strides)


def guard_on_layout(array: Array, test: Callable[..., bool], *more: Shape) -> Guard | None:
    """That `test(shape, strides, *more)` gives what it does in this call. None if data decides."""
    parts = (array.sizes, array.strides, *more)
    if array.storage.hides_gaps or not all(facts().known(entry) for part in parts for entry in part):
        return None
    answer = test(*(tuple(map(facts().value, part)) for part in parts))
    return Guard("is", Apply(test, tuple(map(layout.tuple_term, parts))), answer)


def may_alias(result: Array, array: Array) -> Array:
    """For a result that is the array itself or a copy of it, as the array's order has decided."""
    storage = array.storage
    if not tracer().has_own_order or storage.external:
        return result
    if result is array:
        if (version := tracer().version(storage)).op not in PURE:
            storage.may_share(storage, MayAlias.ORDER)
            return result
        # Other storage for the same value costs nothing, and a write to it is harmless unless both are used again.
        result = replace(array, storage=tracer().storage(version))
    result.storage.stand_for(storage, MayAlias.ORDER)
    return result
