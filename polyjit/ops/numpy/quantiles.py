"""Medians and quantiles: arithmetic on the ranks, a selection of those ranks from each row, and an interpolation.

The types and methods that are rare, or whose rules differ between NumPy's versions, are left to NumPy.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType
from polyjit.ir.sizes import Shape
from polyjit.ops.core import installed, layout, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes
from polyjit.ops.core.operands import Flag, Integers, Operand
from polyjit.ops.core.primitives import cast, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.delegation import delegate_one, trial
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.ufuncs import deliver
from polyjit.ops.routines import sorts

_MASKED_ROWS = 600  # `nanmedian` takes shorter rows through `np.ma`, which averages the middle element with itself
_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "rint"}
# Hyndman and Fan's alpha and beta, for the methods that interpolate.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


class _Rows:
    """An array with the axes to reduce as one, and last."""

    def __init__(self, a: Operand, axis: Integers | None, keepdims: Flag, skips_nan: bool) -> None:
        self.array = array = as_array(a)
        self.axes, self.keepdims = as_axes(axis, array.ndim), bool(keepdims)
        self.axis = None if axis is None else self.axes
        self.skips_nan = skips_nan and array.dtype.kind == "f"
        self.length = sizes.product(array.sizes[k] for k in self.axes)
        self.is_supported = array.dtype.kind in "iuf" and array.dtype != FLOAT16 and bool(self.axes)

    @property
    def shape(self) -> Shape:
        """Of the result."""
        kept = (k for k in range(self.array.ndim) if self.keepdims or k not in self.axes)
        return tuple(sizes.ONE if k in self.axes else self.array.sizes[k] for k in kept)

    def count(self) -> Array:
        """Of the elements that matter in each row, with a last axis of one."""
        if not self.skips_nan:
            return positions((sizes.ONE,), self.length)
        return xp.sum(~xp.isnan(self.array), self.axes, INT64)[..., None]

    def ranked(self, ranks: Array) -> Array:
        moved = xp.moveaxis(self.array, self.axes, tuple(range(-len(self.axes), 0)))
        if len(self.axes) > 1:
            joined = (*moved.shape[: -len(self.axes)], scalars.python_int(self.length))
            moved = xp.reshape(primitives.copy(moved, range(moved.ndim)), joined)
        return sorts.ranked(moved, ranks, skips_nan=self.skips_nan)

    def finish(self, result: Array, sample: np.ndarray | np.generic, out: Array | None) -> Array:
        """From the axes of the quantiles, and then those that were kept."""
        if self.keepdims:
            leading = result.ndim + len(self.axes) - self.array.ndim
            result = layout.insert_axes(result, [leading + k for k in self.axes])
        if isinstance(sample, np.generic):
            return deliver(primitives.as_scalar(result), out)
        return deliver(orders.as_in_trial(primitives.copy(result), sample), out)


def _median(
    function: Callable[..., object],
    /,
    a: Operand,
    axis: Integers | None = None,
    out: Array | None = None,
    *,
    keepdims: Flag = False,
) -> Array:
    rows = _Rows(a, axis, keepdims, function is np.nanmedian)
    if not rows.is_supported or (function is np.nanmedian and not _is_filled(rows)):
        return deliver(delegate_one(function, rows.shape, rows.array, rows.axis, keepdims=rows.keepdims), out)
    sample, count = trial(function, rows.array, rows.axis, keepdims=rows.keepdims), rows.count()
    middle = cast(rows.ranked((count + xp.arange(-1, 1)) >> 1), sample.dtype)
    low, high, count = middle[..., 0], middle[..., 1], count[..., 0]
    is_single = count & 1 == 1
    if rows.skips_nan and len(rows.axes) < rows.array.ndim:
        is_single &= scalars.python_int(rows.length) >= _MASKED_ROWS
    mean = where(is_single, low, (low + high) / 2) + 0  # a sum starts from 0.0, which absorbs -0.0
    return rows.finish(where(count == 0, np.nan, mean), sample, out)


def _is_filled(rows: _Rows) -> bool:
    """The `nan` functions take another way for an empty array. For a length from data, it gives the same NaN."""
    known = (n for n in rows.array.sizes if facts().known(n))
    return all(facts().at_least(n, 1) for n in known)


def _quantile(
    function: FunctionType,
    /,
    a: Operand,
    q: Operand,
    axis: Integers | None = None,
    out: Array | None = None,
    *,
    method: str = "linear",
    keepdims: Flag = False,
) -> Array:
    name = function.__name__
    rows, given = _Rows(a, axis, keepdims, name.startswith("nan")), as_array(q)
    is_weak = scalars.kind_of(q) is not None
    is_plain = given.dtype == FLOAT64 or (given.dtype == INT64 and name.endswith("percentile"))
    if rows.array.dtype == FLOAT32:
        is_plain &= installed.quantiles_are_weak() if is_weak else not rows.skips_nan
    is_known = method in ("linear", "midpoint", *_ROUNDINGS, *_PLOTTING_POSITIONS)
    if name.startswith("nan"):
        if not is_weak and not all(map(facts().known, rows.array.sizes)):
            raise Unsupported(
                f"`np.{name}` gives another shape or dtype for an empty array, and data decides the length of this "
                "one; ask for one quantile at a time, as a Python number"
            )
        is_plain &= rows.array.dtype.kind == "f"
    if not (rows.is_supported and is_plain and is_known and given.ndim < 2 and _is_filled(rows)):
        has_axes_of_q = not name.startswith("nan") or _is_filled(rows)  # of nothing, NumPy takes the mean
        shape = (*given.sizes, *rows.shape) if has_axes_of_q else rows.shape
        result = delegate_one(function, shape, rows.array, q, rows.axis, method=method, keepdims=rows.keepdims)
        return deliver(result, out)
    sample = trial(function, rows.array, q, rows.axis, method=method, keepdims=rows.keepdims)
    shares = xp.atleast_1d(given / 100 if name.endswith("percentile") else given)
    scalars.require((shares >= 0) & (shares <= 1), ValueError, "a quantile is out of range")
    if not rows.skips_nan:
        layout.require_at_least(rows.length, 1, IndexError, "a quantile of no elements")
    count = rows.count()
    if method in _ROUNDINGS:
        result = rows.ranked(cast(getattr(xp, _ROUNDINGS[method])((count - 1) * shares), INT64))
    else:
        result = _interpolated(rows, count, shares, method, sample.dtype)
    result = where(count == 0, np.nan, result) if rows.skips_nan else result
    return rows.finish(xp.moveaxis(result, -1, 0) if given.ndim else result[..., 0], sample, out)


def _interpolated(rows: _Rows, count: Array, shares: Array, method: str, dtype: DType) -> Array:
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        place = count * shares + (alpha + shares * (1 - alpha - beta)) - 1
    else:
        place = (count - 1) * shares
    if method == "midpoint":
        place = 0.5 * (xp.floor(place) + xp.ceil(place))
    below, last = cast(xp.floor(place), INT64), count - 1
    ranks = [where(place >= last, last, xp.maximum(below + step, 0)) for step in (0, 1)]
    both = rows.ranked(xp.concatenate(ranks, -1))
    low, high = both[..., : shares.shape[0]], both[..., shares.shape[0] :]
    # NumPy measures from the index that it reads, which is -1 for the last element.
    weight = place - (xp.floor(place) if method == "midpoint" else where(place >= last, -1, ranks[0]))
    gap = high - low
    return where(weight >= 0.5, high - gap * cast(1 - weight, dtype), low + gap * cast(weight, dtype))


for _function in (np.median, np.nanmedian):
    defines(_function)(partial(_median, _function))
for _name in ("percentile", "quantile", "nanpercentile", "nanquantile"):
    defines(getattr(np, _name))(partial(_quantile, getattr(np, _name)))
