"""`np.pad`, one axis at a time, as pieces that are joined."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import AXES, Size, size
from polyjit.ops.core import layout, orders, primitives, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.joining import end_to_end, part

_MIRRORS = ("reflect", "symmetric")
_COPIES = ("edge", "wrap", *_MIRRORS)
_STATISTICS = {"maximum": xp.max, "minimum": xp.min, "mean": xp.mean, "median": xp.median}


@defines(np.pad)
def pad(
    array: Operand,
    pad_width: Operand,
    mode: str = "constant",
    *,
    constant_values: Operand | None = None,
    end_values: Operand | None = None,
    stat_length: Operand | None = None,
    reflect_type: str | None = None,
) -> Array:
    registry.only("mode", mode, "constant", "empty", "linear_ramp", *_COPIES, *_STATISTICS)
    options = {"constant": constant_values, "linear_ramp": end_values}
    options |= dict.fromkeys(_STATISTICS, stat_length) | dict.fromkeys(_MIRRORS, reflect_type)
    option = options.get(mode)
    if any(given is not None and given is not option for given in options.values()):
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}")
    result = as_array(array)
    alike = option is None or mode in _MIRRORS
    values = [(option, option)] * result.ndim if alike else _per_side(option, result.ndim)
    in_c = list(range(result.ndim))
    order = in_c[::-1] if layout.memory_order(result) == in_c[::-1] else in_c
    widths = [tuple(map(as_size, pair)) for pair in _per_side(pad_width, max(result.ndim, 1))]
    for width in itertools.chain(*widths):  # even where there is no axis to pad
        layout.require_at_least(width, 0, ValueError, "index can't contain negative values")
    for axis in range(result.ndim):
        margins = []
        for side, width in enumerate(widths[axis]):
            margins.append([] if width == 0 else [_margin(result, axis, side, width, mode, values[axis][side])])
        result = end_to_end([*margins[0], result, *margins[1]], axis, order)
    return orders.as_c_or_fortran(primitives.copy(result), as_array(array))


def _per_side(value: Any, ndim: int) -> list[tuple[Any, Any]]:
    """A (before, after) pair for each axis, from the short forms that `np.pad` takes."""

    def spread(items: Any, count: int) -> list[object]:
        listed = list(items) if as_array(items).ndim else [items]
        if len(listed) not in (1, count):
            raise ValueError("could not broadcast the widths or values of the padding")
        return listed * (count // len(listed))

    if isinstance(value, dict):
        raise Unsupported("a dict as the argument of `np.pad` is not supported; give a pair of widths for each axis")
    rows = spread(value, ndim) if as_array(value).ndim == 2 else [value] * ndim
    return [(pair[0], pair[1]) for pair in (spread(row, 2) for row in rows)]


def _margin(array: Array, axis: int, side: int, width: Size, mode: str, value: Any) -> Array:
    """What goes before the array for a `side` of 0, and after it for 1."""
    shape = (*array.sizes[:axis], width, *array.sizes[axis + 1 :])
    if mode in ("constant", "empty"):
        return layout.broadcast(primitives.cast(as_array(0 if value is None else value), array.dtype), shape)
    if not facts().always_at_least(0, width):
        layout.require_at_least(array.sizes[axis], 1, ValueError, "can't extend an empty axis except with a constant")
    if mode in _COPIES:
        position = list(sizes.identity_map(array.ndim))
        position[axis] = _source(size(AXES[axis]), array.sizes[axis], side, width, mode)
        copied = layout.view(array, position, shape)
        if value != "odd":
            return copied
        if not facts().always_at_least(array.sizes[axis] - int(mode == "reflect"), width):
            raise Unsupported("`reflect_type='odd'` is not supported for a margin that is wider than the array")
        edge = part(array, axis, -1, None) if side else part(array, axis, None, 1)
        return primitives.cast(2 * edge - copied, array.dtype)
    if mode == "linear_ramp":
        edge = xp.moveaxis(array, axis, 0)[-side]
        end = 0 if value is None else as_array(value)
        ramp = xp.linspace(end, edge, python_int(width), endpoint=False, dtype=array.dtype, axis=axis)
        return xp.flip(ramp, axis) if side else ramp
    if value is not None:
        layout.require_at_least(as_size(value), 1, ValueError, "stat_length must be positive")
        array = part(array, axis, -value, None) if side else part(array, axis, None, value)
    statistic = _STATISTICS[mode](array, axis, keepdims=True)
    rounded = xp.round(statistic) if array.dtype.kind in "iu" else statistic
    return layout.broadcast(primitives.cast(rounded, array.dtype), shape)


def _source(k: Size, n: Size, side: int, width: Size, mode: str) -> Size:
    """Which of `n` elements is copied to position `k` of a margin."""
    outside = k + n if side else k - width
    skipped = int(mode == "reflect")  # the edge itself is not repeated
    if mode == "edge":
        return (n - 1) * side
    if facts().always_at_least(n - skipped, width):
        mirrored = 2 * n - 1 - skipped - outside if side else skipped - 1 - outside
        return (outside - n if side else outside + n) if mode == "wrap" else mirrored
    if mode == "wrap":
        return outside % n
    period = sizes.maximum(2 * (n - skipped), 1)
    return sizes.minimum(outside % period, period - 1 + skipped - outside % period)
