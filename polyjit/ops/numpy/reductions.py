"""Reductions and running totals by a ufunc."""

from __future__ import annotations

from functools import partial

import numpy as np

from polyjit.ir import functions, sizes
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.machine import current_machine
from polyjit.ir.sizes import AXES, ONE, ZERO
from polyjit.ops.core import control, layout, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_dtype, optional_dtype
from polyjit.ops.core.operands import Casting, DTypeOption, Flag, Integers, Operand
from polyjit.ops.core.primitives import apply, cast, constant
from polyjit.ops.core.registry import FUNCTIONS, defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import masks
from polyjit.ops.numpy.elementwise import ON_BOOLEANS, where
from polyjit.ops.numpy.ufuncs import as_mask, deliver, output

Axes = tuple[int, ...]


def _result_type(ufunc: np.ufunc, array: Array, axes: Axes, dtype: DTypeOption, out: Array | None) -> DType:
    """NumPy also tells whether this ufunc can reduce over these axes at all."""
    if dtype is None and (target := output(out)) is not None and not ufunc.__name__.startswith("logical_"):
        dtype = np.result_type(array.dtype, target.dtype)
    sample = np.ones((1,) * array.ndim, array.dtype)
    return as_dtype(ufunc.reduce(sample, axes, optional_dtype(dtype)).dtype)


def _reducer(ufunc: np.ufunc, dtype: DType) -> str | None:
    """The graph's function for a ufunc, if it has one that it can reduce by."""
    name = ufunc.__name__.replace("logical_", "bitwise_")
    if name not in functions.REDUCERS or (dtype.kind == "c" and name != "add"):
        return None
    return ON_BOOLEANS.get(name, name) if dtype == BOOL else name


def reduced_axes(axis: Integers | None, array: Array) -> Axes:
    if not array.ndim and type(axis) is int and axis in (0, -1):
        return ()
    if isinstance(axis, list):
        raise TypeError("several axes must be given as a tuple")
    return as_axes(axis, array.ndim)


def finish(result: Array, axes: Axes, keepdims: Flag, out: Array | None) -> Array:
    casting: Casting = "same_kind" if result.dtype.kind in "bfc" else "no"  # NumPy would wrap each partial result
    return deliver(layout.insert_axes(result, axes) if keepdims else result, out, casting)


def reduce(
    ufunc: np.ufunc,
    /,
    array: Operand,
    axis: Integers | None = 0,
    dtype: DTypeOption = None,
    out: Array | None = None,
    keepdims: Flag = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    operand = as_array(array)
    axes = reduced_axes(axis, operand)
    result_type = _result_type(ufunc, operand, axes, dtype, out)
    mask = None if where is True else layout.broadcast(as_mask(where), operand.sizes)
    start = None if initial is None else as_array(initial, result_type)
    if start is not None and start.ndim:
        raise ValueError("`initial` must be a scalar")
    if ufunc.identity is None and start is None:
        if mask is not None:
            raise ValueError("a reduction without an identity needs `initial` to use `where`")
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        for k in axes:
            layout.require_at_least(operand.sizes[k], 1, ValueError, message)
    function = _reducer(ufunc, result_type)
    if function is not None and (start is None or functions.may_reorder(function, result_type)):
        result = _in_any_order(function, operand, axes, mask, result_type)
    elif ufunc in (np.fmax, np.fmin) and result_type.kind != "c":
        result = _skipping_nan(ufunc, cast(operand, result_type), axes, mask)
    else:
        return finish(_in_turn(ufunc, cast(operand, result_type), axes, mask, start), axes, keepdims, out)
    if start is not None:
        result = FUNCTIONS[ufunc](start, result)
        if function == "add" and result_type.kind == "f" and _may_be_negative_zero(initial):
            # Our sums start from 0.0, which absorbs -0.0.
            are_negative = _in_any_order("minimum", xp.signbit(operand), axes, mask, BOOL)
            result = xp.copysign(result, xp.where((result == 0) & are_negative, start, result))
    return finish(result, axes, keepdims, out)


def _may_be_negative_zero(value: object) -> bool:
    return not isinstance(value, int | float | np.generic) or bool(value == 0 and np.signbit(value))


def _in_any_order(function: str, operand: Array, axes: Axes, mask: Array | None, dtype: DType) -> Array:
    if mask is None and axes and (selection := masks.selection(operand)):
        operand, mask, axes = selection.values, selection.mask, tuple(range(selection.mask.ndim))
    if mask is None and dtype == BOOL and len(axes) == operand.ndim > 1:  # one loop can stop at once
        operand = masks.in_one_run(layout.permute(operand, layout.memory_order(operand)))
        axes = tuple(range(operand.ndim))
    operand = cast(operand, dtype)
    if mask is not None:
        operand = apply("where", mask, operand, constant(functions.identity(function, dtype), dtype))
    result = primitives.reduce(function, _with_few_rows_counted(operand, axes), axes)
    return result + 0 if function == "add" and not axes else result  # a sum starts from 0.0, which absorbs -0.0


def _with_few_rows_counted(operand: Array, axes: Axes) -> Array:
    """A reduction of a few long rows, such as an image's planes, is a variant for their number. It is then elementwise.

    Only this view has the constant, so that no other loop over that axis is unrolled.
    """
    if len(axes) != 1 or operand.ndim < 2 or layout.memory_order(operand)[0] != axes[0] or tracer().world.taped:
        return operand
    (axis,), machine, known = axes, current_machine(), facts()
    count, rest = known.normal(operand.sizes[axis]), (*operand.sizes[:axis], *operand.sizes[axis + 1 :])
    if not tracer().tiny_axes or count.constant is not None or not all(map(known.known, operand.sizes)):
        return operand
    margins = sizes.minimum(count - 2, machine.tiny_axis - count), sizes.product(rest) - machine.long_row
    if not known.at_least(sizes.minimum(*margins), 0):
        return operand
    rows = known.value(count)
    known.at_least(sizes.minimum(count - rows, rows - count), 0)
    return layout.view(operand, sizes.identity_map(operand.ndim), (*rest[:axis], sizes.size(rows), *rest[axis:]))


def _skipping_nan(ufunc: np.ufunc, operand: Array, axes: Axes, mask: Array | None) -> Array:
    counts = operand == operand if mask is None else (operand == operand) & mask
    function = _reducer(np.maximum if ufunc is np.fmax else np.minimum, operand.dtype)
    assert function
    result = _in_any_order(function, operand, axes, counts, operand.dtype)
    return where(xp.any(counts, axes), result, np.nan) if operand.dtype.kind == "f" else result


def _in_turn(ufunc: np.ufunc, operand: Array, axes: Axes, mask: Array | None, start: Array | None) -> Array:
    """A loop along the reduced axes, with a whole-array step."""

    def as_rows(array: Array) -> Array:
        moved = xp.moveaxis(array, axes, tuple(range(len(axes))))
        return xp.reshape(moved, (python_int(sizes.product(moved.sizes[: len(axes)])), *moved.shape[len(axes) :]))

    rows, chosen = as_rows(operand), None if mask is None else as_rows(mask)
    if start is None and ufunc.identity is not None:
        start = constant(ufunc.identity, operand.dtype)
    total = primitives.copy(control.row(rows, ZERO) if start is None else layout.broadcast(start, rows.sizes[1:]))
    with control.loop(rows.sizes[0], ONE if start is None else ZERO) as k:
        FUNCTIONS[ufunc](total, control.row(rows, k), out=total, where=chosen is None or control.row(chosen, k))
    return total if total.ndim else primitives.as_scalar(total)


def accumulate(
    ufunc: np.ufunc, /, array: Operand, axis: Integers = 0, dtype: DTypeOption = None, out: Array | None = None
) -> Array:
    operand = as_array(array)
    along = as_axis(axis, operand.ndim)
    operand = cast(operand, _result_type(ufunc, operand, (along,), dtype, out))
    if (function := _reducer(ufunc, operand.dtype)) is not None:
        return deliver(primitives.scan(function, operand, along), out)
    result = primitives.copy(operand)
    rows = xp.moveaxis(result, along, 0)
    with control.loop(rows.sizes[0], ONE) as k:
        FUNCTIONS[ufunc](control.row(rows, k - 1), control.row(rows, k), out=control.row(rows, k))
    return deliver(result, out)


def reduceat(
    ufunc: np.ufunc,
    /,
    array: Operand,
    indices: Operand,
    axis: Integers = 0,
    dtype: DTypeOption = None,
    out: Array | None = None,
) -> Array:
    operand, starts = as_array(array), as_array(indices, INT64 if isinstance(indices, list | tuple) else None)
    if starts.ndim != 1 or not np.can_cast(starts.dtype, INT64):
        raise TypeError("the indices must be a one-dimensional array of integers")
    along, starts = as_axis(axis, operand.ndim), cast(starts, INT64)
    rows, length = xp.moveaxis(operand, along, 0), operand.shape[along]
    scalars.require((starts >= 0) & (starts < length), IndexError, f"index out-of-bounds in {ufunc.__name__}.reduceat")
    counts = xp.maximum(xp.append(starts, length)[1:] - starts, 1)
    shape = (*operand.sizes[:along], *starts.sizes, *operand.sizes[along + 1 :])
    result = primitives.empty(shape, _result_type(ufunc, operand, (along,), dtype, out))
    with control.loop(starts.sizes[0]) as k:
        first = layout.bind(primitives.snapshot(control.row(starts, k)), "first", lower=0)
        count = layout.bind(primitives.snapshot(control.row(counts, k)), "count", lower=1)
        position = [first + AXES[0], *sizes.identity_map(rows.ndim)[1:]]
        segment = layout.view(rows, position, (count, *rows.sizes[1:]))
        primitives.assign(control.row(xp.moveaxis(result, along, 0), k), reduce(ufunc, segment, 0, dtype))
    return deliver(orders.as_from(result, lambda small: np.add.reduceat(small, [0, 1], along), operand), out)


def _total(
    ufunc: np.ufunc,
    /,
    a: Operand,
    axis: Integers | None = None,
    dtype: DTypeOption = None,
    out: Array | None = None,
    keepdims: Flag = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(
    ufunc: np.ufunc,
    /,
    a: Operand,
    axis: Integers | None = None,
    out: Array | None = None,
    keepdims: Flag = False,
    initial: Operand | None = None,
    where: Operand = True,
) -> Array:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _logical(
    ufunc: np.ufunc,
    /,
    a: Operand,
    axis: Integers | None = None,
    out: Array | None = None,
    keepdims: Flag = False,
    *,
    where: Operand = True,
) -> Array:
    return reduce(ufunc, a, axis, None, out, keepdims, None, where)


defines(np.sum, method="sum")(partial(_total, np.add))
defines(np.prod, method="prod")(partial(_total, np.multiply))
defines(np.max, np.amax, method="max")(partial(_extreme, np.maximum))
defines(np.min, np.amin, method="min")(partial(_extreme, np.minimum))
defines(np.nanmax)(partial(_extreme, np.fmax))
defines(np.nanmin)(partial(_extreme, np.fmin))
defines(np.any, method="any")(partial(_logical, np.logical_or))
defines(np.all, method="all")(partial(_logical, np.logical_and))


def _running(
    ufunc: np.ufunc, /, a: Operand, axis: Integers | None = None, dtype: DTypeOption = None, out: Array | None = None
) -> Array:
    flat = axis is None or not as_array(a).ndim
    return accumulate(ufunc, xp.reshape(a, -1) if flat else a, 0 if axis is None else axis, dtype, out)


def _cumulative(
    ufunc: np.ufunc,
    x: Operand,
    /,
    *,
    axis: Integers | None = None,
    dtype: DTypeOption = None,
    out: Array | None = None,
    include_initial: Flag = False,
) -> Array:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("for arrays which have more than one dimension `axis` is required")
    result = _running(ufunc, x, axis, dtype)
    if include_initial:
        along = 0 if axis is None else as_axis(axis, result.ndim)
        shape = (*result.shape[:along], 1, *result.shape[along + 1 :])
        result = xp.concatenate([xp.full(shape, ufunc.identity, result.dtype), result], along)
    return deliver(result, out)


defines(np.cumsum, method="cumsum")(partial(_running, np.add))
defines(np.cumprod, method="cumprod")(partial(_running, np.multiply))
defines(np.cumulative_sum)(partial(_cumulative, np.add))
defines(np.cumulative_prod)(partial(_cumulative, np.multiply))
