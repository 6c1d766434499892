"""`argmax` and `argmin`: the extreme, and then the least position that holds it.

Both are plain reductions, so they fuse, vectorise and share out like any other, and the second stops at the first
match. A long array keeps the extreme of each block, so that only one block is read twice.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.machine import current_machine
from polyjit.ir.sizes import AXES, ZERO, Size, size
from polyjit.ops.core import layout, orders, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import masks
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.reductions import Axes, finish, reduce, reduced_axes

_NOWHERE = dtypes.limits(INT64)[1]


def _position_of(
    ufunc: np.ufunc, /, a: Operand, axis: Integer | None = None, out: Array | None = None, *, keepdims: Flag = False
) -> Array:
    array = as_array(a)
    axes = reduced_axes(axis, array) if axis is None or not array.ndim else (as_axis(axis, array.ndim),)
    for k in axes:
        layout.require_at_least(array.sizes[k], 1, ValueError, "attempt to find the extreme of an empty sequence")
    if not axes or len(axes) < array.ndim:
        return finish(orders.as_c(_along(ufunc, array, axes)), axes, keepdims, out)
    array = masks.in_one_run(array)
    whole = _in_blocks(ufunc, array) if _is_long(array) else _along(ufunc, array, tuple(range(array.ndim)))
    return finish(whole, axes, keepdims, out)


def _along(ufunc: np.ufunc, array: Array, axes: Axes) -> Array:
    if array.dtype == BOOL and axes:  # the first of the right kind, or else the very first
        first = _first(array if ufunc is np.maximum else ~array, axes)
        return primitives.apply("where", first == _NOWHERE, primitives.constant(0, INT64), first)
    return _first(_holds(array, reduce(ufunc, array, axes, keepdims=True)), axes)


def _holds(array: Array, extreme: Array) -> Array:
    found: Array = array == extreme
    return found | xp.isnan(array) if array.dtype.kind in "fc" else found


def _first(found: Array, axes: Axes) -> Array:
    """The least position where something is found, counted in C order over these axes."""
    steps = sizes.contiguous_strides(tuple(found.sizes[k] for k in axes))
    flat = sum((size(AXES[k]) * step for k, step in zip(axes, steps, strict=True)), ZERO)
    order = layout.memory_order(found)
    in_memory = sizes.apply_map((flat,), [size(AXES[order.index(k)]) for k in range(found.ndim)])[0]
    places = layout.unpermute(primitives.positions(tuple(found.sizes[k] for k in order), in_memory), order)
    return primitives.reduce("minimum", where(found, places, _NOWHERE), axes)


def _is_long(array: Array) -> bool:
    """Whether it may be worth blocks. In a loop of the user's an array is likely short, and in the cache."""
    if array.dtype.kind in "bc" or len(tracer().scopes) > 1 or layout.memory_order(array) != list(range(array.ndim)):
        return False
    most = current_machine().extreme_block if array.ndim == 1 else current_machine().short_row
    is_known = all(map(facts().known, array.sizes)) and tracer().predicate is None
    return is_known and not sizes.nonnegative(facts().normal(most - array.sizes[-1]))


def _in_blocks(ufunc: np.ufunc, array: Array) -> Array:
    """The rows are the blocks. A vector is cut into equal ones, of which the last may overlap the one before."""
    if array.ndim > 1:
        number, best = _best_block(ufunc, array)
        steps = sizes.contiguous_strides(array.sizes[:-1])
        row = [number // step % extent for step, extent in zip(steps, array.sizes, strict=False)]
        block, start = layout.view(array, [*row, size(AXES[0])], array.sizes[-1:]), number * array.sizes[-1]
    else:
        (length,), (stride,) = array.sizes, array.strides
        machine = current_machine()
        count = facts().bounded("blocks", sizes.ceil_div(length, machine.extreme_block), 1, None)
        grain = machine.search_block  # whole vectors leave no remainder
        even = sizes.ceil_div(length, count * grain) * grain
        width = facts().bounded("width", sizes.minimum(even, length), 1, machine.extreme_block + grain)

        def start_of(block: Size) -> Size:
            return sizes.minimum(block * width, length - width)

        blocks = layout.remap(
            array, [start_of(size(AXES[0])) + AXES[1]], (count, width), (stride * width, stride), None
        )
        number, best = _best_block(ufunc, blocks)
        start = start_of(number)
        block = layout.view(array, [start + AXES[0]], (width,))
    result: Array = _first(_holds(block, best), (0,)) + primitives.positions((), start)
    return result


def _best_block(ufunc: np.ufunc, blocks: Array) -> tuple[Size, Array]:
    """The number of the first that holds the extreme, and that extreme."""
    extremes = reduce(ufunc, blocks, -1)
    best = reduce(ufunc, extremes, None)
    number = _first(_holds(extremes, best), tuple(range(extremes.ndim)))
    return layout.bind(number.read(), "block", 0), best


defines(np.argmax, method="argmax")(partial(_position_of, np.maximum))
defines(np.argmin, method="argmin")(partial(_position_of, np.minimum))
