"""`sort`, `partition` and their kin, with NumPy's order of ties and NaNs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64
from polyjit.ir.sizes import Shape
from polyjit.ops.core import control, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.delegation import delegate_one, in_place, trial
from polyjit.ops.routines import sorts

_KINDS = {"q": "quicksort", "h": "heapsort", "m": "stable", "s": "stable"}  # NumPy reads only the first letter


def _shape(array: Array, axis: int | None) -> Shape:
    return array.sizes if axis is not None else (sizes.product(array.sizes),)


def _sorted(array: Array, axis: int | None, of_positions: bool, kind: str) -> Array:
    rows = xp.reshape(primitives.copy(array, range(array.ndim)), -1) if axis is None else xp.moveaxis(array, axis, -1)
    result = sorts.sort(rows, of_positions, kind)
    return result if axis is None else xp.moveaxis(result, -1, axis)


def _sort(
    function: Callable[..., object],
    /,
    a: Operand,
    axis: Integer | None = -1,
    kind: str | None = None,
    *,
    stable: Flag | None = None,
) -> Array:
    of_positions = function is np.argsort
    array = xp.atleast_1d(a) if of_positions else as_array(a)
    axis, stable = None if axis is None else as_axis(axis, array.ndim), None if stable is None else bool(stable)
    sample = trial(function, array, axis, kind, stable=stable)
    method = "stable" if stable else _KINDS[(kind or "q")[0].lower()]
    if not sorts.can_sort(array.dtype, of_positions, method):
        return delegate_one(function, _shape(array, axis), array, axis, kind, stable=stable)
    return orders.as_in_trial(_sorted(array, axis, of_positions, method), sample)


def _partition(function: Callable[..., object], /, a: Operand, kth: Operand, axis: Integer = -1) -> Array:
    """Where the other elements go depends on NumPy's algorithm. Only Python can call that, unless it is a sort."""
    array, place, of_positions = as_array(a), as_array(kth), function is np.argpartition
    axis = None if axis is None else as_axis(axis, array.ndim)
    shape = _shape(array, axis)
    length, most = shape[axis or 0], sorts.partitions_by_sorting(array.dtype, of_positions)

    def in_python() -> Array:
        if of_positions or axis is None:
            return delegate_one(function, shape, array, place, axis)
        sample = trial(function, array, place, axis)
        return orders.as_in_trial(in_place("partition", array, place, axis), sample)

    may_sort = array.ndim and not place.ndim and most and sorts.can_sort(array.dtype, of_positions, "quicksort")
    if not may_sort or (facts().known(length) and not facts().at_least(most, length)):
        return in_python()
    sample, extent = trial(function, array, place, axis), scalars.python_int(length)
    result = _sorted(array, axis, of_positions, "quicksort")
    place = primitives.cast(place, INT64)
    is_usual = (place >= -extent) & (place < extent)
    is_usual = is_usual if facts().known(length) else is_usual & (extent <= most)
    if array.dtype.kind == "f":
        is_usual &= ~xp.any(xp.isnan(array))
    with control.when(~is_usual):
        primitives.assign(result, in_python())
    return orders.as_in_trial(result, sample)


defines(np.sort)(partial(_sort, np.sort))
defines(np.partition)(partial(_partition, np.partition))
defines(np.argsort, method="argsort")(partial(_sort, np.argsort))
defines(np.argpartition, method="argpartition")(partial(_partition, np.argpartition))


@defines(method="sort")
def _sort_in_place(array: Array, axis: Integer = -1, kind: str | None = None, *, stable: Flag | None = None) -> None:
    _rearrange(array, operator.index(axis), _sort(np.sort, array, operator.index(axis), kind, stable=stable))


@defines(method="partition")
def _partition_in_place(array: Array, kth: Operand, axis: Integer = -1) -> None:
    _rearrange(array, operator.index(axis), _partition(np.partition, array, kth, operator.index(axis)))


def _rearrange(array: Array, axis: int, ordered: Array) -> None:
    """NumPy leaves rows of one element alone."""
    length = array.sizes[axis]
    # A row whose length data decides needs no test if NumPy's own routine works on it where it lies.
    needs_no_test = facts().at_least(length, 2) if facts().known(length) else array.strides[axis] == 1
    if needs_no_test or not array.writeable:
        array[...] = ordered
    else:
        with control.when(control.is_positive(length - 1)):
            array[...] = ordered
