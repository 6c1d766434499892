"""Binary search, and what is built on it."""

from __future__ import annotations

import numpy as np

from polyjit.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType
from polyjit.ops.core import control, layout, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, promoted
from polyjit.ops.core.operands import Flag, Operand
from polyjit.ops.core.primitives import cast, positions
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.numpy.elementwise import where


def _vector(value: Operand, dtype: DType | None = None) -> Array:
    array = as_array(value, dtype)
    if array.ndim != 1:
        raise ValueError("the array to search must be one-dimensional")
    return array


def _before(a: Array, b: Array) -> Array:
    """The order of `np.sort` for complex numbers, which go first by which of their parts are NaN."""
    first, second = (2 * xp.isnan(z.real) + xp.isnan(z.imag) for z in (a, b))
    return where(first == second, (a.real < b.real) | (~(a.real > b.real) & (a.imag < b.imag)), first < second)


@defines(np.searchsorted, method="searchsorted")
def searchsorted(a: Operand, v: Operand, side: str = "left", sorter: Operand | None = None) -> Array:
    registry.only("side", side, "left", "right")
    table, values = _vector(a), as_array(v)
    if sorter is not None:
        order = _vector(sorter)
        layout.require_equal(order.sizes[0], table.sizes[0], "sorter.size must equal a.size")
        scalars.require((order >= 0) & (order < table.shape[0]), ValueError, "Sorter index out of range.")
        table = table[order]
    dtype = promoted(table, values)
    if dtype.kind == "c":
        return _search_complex(cast(table, dtype), cast(values, dtype), side)
    # The lookup converts the elements that it reads, except from the types that C lacks.
    dtype = FLOAT32 if dtype == FLOAT16 else dtype
    table = cast(table, dtype) if table.dtype == FLOAT16 else table
    return primitives.lookup(f"search_{side}", [table], cast(values, dtype))


def _search_complex(table: Array, values: Array, side: str) -> Array:
    """Each step halves the candidates, of which there are one more than elements."""
    length, found = positions((), table.sizes[0]), xp.zeros(values.shape, INT64)
    with control.loop(layout.bind(cast(xp.frexp(length)[1], INT64).read(), "steps", 0, 63)) as step:
        half = ((length >> positions((), step)) + 1) >> 1
        probe = primitives.take(table, found + half - 1)
        primitives.assign(found, found + half * (_before(probe, values) if side == "left" else ~_before(values, probe)))
    return found if found.ndim else primitives.as_scalar(found)


@defines(np.digitize)
def digitize(x: Operand, bins: Operand, right: Flag = False) -> Array:
    edges, side = _vector(bins), "left" if right else "right"
    if as_array(x).dtype.kind == "c":
        raise TypeError("x may not be complex")
    falling = xp.any(edges[1:] < edges[:-1])
    monotonic = ~(falling & xp.any(edges[1:] > edges[:-1]))
    scalars.require(monotonic, ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(where(falling, edges[::-1], edges), x, side)
    return where(falling, edges.shape[0] - found, found)


@defines(np.interp)
def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: Operand | None = None,
) -> Array:
    points, knots, values = as_array(x), _vector(xp), _vector(fp)
    if "c" in (points.dtype.kind, knots.dtype.kind):
        raise TypeError("the coordinates must be real")
    layout.require_equal(knots.sizes[0], values.sizes[0], "fp and xp are not of the same length")
    layout.require_at_least(knots.sizes[0], 1, ValueError, "array of sample points is empty")
    points, knots, values = cast(points, FLOAT64), cast(knots, FLOAT64), cast(values, promoted(values, as_array(0.0)))
    if period is not None:
        length = abs(as_array(period, FLOAT64))
        scalars.require(length != 0, ValueError, "period must be a non-zero value")
        return interp(points % length, *_one_period(knots % length, values, length))
    below = values[0] if left is None else as_array(left, values.dtype)
    above = values[-1] if right is None else as_array(right, values.dtype)
    result = where(points < knots[0], below, where(points > knots[-1], above, _between(points, knots, values)))
    return where((points != points) & (knots.shape[0] > 1), points, result)


def _one_period(knots: Array, values: Array, period: Array) -> tuple[Array, Array]:
    """In order, and with the nearest point of the period before and of the one after."""
    order = xp.argsort(knots)
    knots, values = primitives.take(knots, order), primitives.take(values, order)
    extended = xp.concatenate([knots[-1:] - period, knots, knots[:1] + period])
    return extended, xp.concatenate([values[-1:], values, values[:1]])


def _between(x: Array, knots: Array, values: Array) -> Array:
    if values.dtype.kind == "c":
        return primitives.join(*(_between(x, knots, part) for part in primitives.parts(values)))
    last = knots.shape[0] - 1
    below = xp.maximum(searchsorted(knots, x, "right") - 1, 0)
    above = xp.minimum(below + 1, last)
    x0, x1, y0, y1 = (
        primitives.take(knots, below),
        primitives.take(knots, above),
        primitives.take(values, below),
        primitives.take(values, above),
    )
    slope = (y1 - y0) / where(below == last, 1, x1 - x0)  # keeps 0 / 0 out of the gradient
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    # Next to an infinity, NumPy tries from the other end too.
    line = where(forward == forward, forward, where((backward != backward) & (y0 == y1), y0, backward))
    return where((x == x0) | (below == last), y0, line)
