"""Differences, integrals and convolutions."""

from __future__ import annotations

import operator

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT32, FLOAT64
from polyjit.ir.sizes import AXES, ZERO, Size
from polyjit.ops.core import layout, primitives, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, inexact, promoted
from polyjit.ops.core.operands import Integer, Integers, Operand, Real
from polyjit.ops.core.primitives import cast, constant
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import products
from polyjit.ops.numpy.elementwise import like, where
from polyjit.ops.numpy.joining import part

_FEW_TAPS, _LONG_SIGNAL = 12, 1 << 13


@defines(np.diff)
def diff(
    a: Operand, n: Integer = 1, axis: Integer = -1, prepend: Operand | None = None, append: Operand | None = None
) -> Operand:
    array, count = as_array(a), operator.index(n)
    if count == 0:
        return a
    if count < 0:
        raise ValueError("order must be non-negative")
    along = as_axis(axis, array.ndim)
    if prepend is not None or append is not None:
        edge = (*array.shape[:along], 1, *array.shape[along + 1 :])
        pieces = [as_array(piece) for piece in (prepend, array, append) if piece is not None]
        array = xp.concatenate([piece if piece.ndim else xp.broadcast_to(piece, edge) for piece in pieces], along)
    subtract = xp.not_equal if array.dtype.kind == "b" else xp.subtract
    for _ in range(count):
        array = subtract(part(array, along, 1, None), part(array, along, None, -1))
    return array


@defines(np.ediff1d)
def ediff1d(ary: Operand, to_end: Operand | None = None, to_begin: Operand | None = None) -> Array:
    flat = xp.reshape(ary, -1)
    pieces = [piece for piece in (to_begin, flat[1:] - flat[:-1], to_end) if piece is not None]
    return xp.concatenate(pieces, None, dtype=flat.dtype)


@defines(np.gradient)
def gradient(
    f: Operand, *varargs: Real, axis: Integers | None = None, edge_order: Integer = 1
) -> Array | tuple[Array, ...]:
    array, order = inexact(as_array(f)), operator.index(edge_order)
    registry.only("edge_order", order, 1, 2)
    if as_array(f).dtype.kind == "b":
        raise TypeError("booleans cannot be subtracted")
    axes = as_axes(axis, array.ndim)
    spacings = list(varargs or [1.0])
    if len(spacings) == 1 and not as_array(spacings[0]).ndim:
        spacings *= len(axes)
    results = tuple(_derivative(array, k, spacing, order) for k, spacing in zip(axes, spacings, strict=True))
    return results[0] if len(results) == 1 else results


def _derivative(f: Array, axis: int, spacing: Real, order: int) -> Array:
    """Every formula has NumPy's order of operations, so that the bits agree."""
    layout.require_at_least(f.sizes[axis], order + 1, ValueError, "the array is too small for a numerical gradient")
    if as_array(spacing).ndim:
        (length,) = as_array(spacing).sizes
        layout.require_equal(length, f.sizes[axis], "the distances must match the length of the dimension")
        steps = layout.along(xp.diff(inexact(as_array(spacing))), axis, f.ndim)
        (step,) = _slices(steps, axis, 0)
        both = zip(_even_slopes(f, axis, step, order), _uneven_slopes(f, axis, steps, order), strict=True)
        pieces = [where(xp.all(steps == step), even, uneven) for even, uneven in both]
    else:
        pieces = _even_slopes(f, axis, spacing, order)
    return xp.concatenate([cast(piece, f.dtype) for piece in pieces], axis)


def _slices(array: Array, axis: int, *places: int) -> list[Array]:
    return [part(array, axis, k, k + 1 or None) for k in places]


def _even_slopes(f: Array, axis: int, step: Real, order: int) -> list[Array]:
    """At the first point, at the inner ones, and at the last."""
    inner = (part(f, axis, 2, None) - part(f, axis, None, -2)) / (2.0 * step)
    if order == 1:
        a, b, y, z = _slices(f, axis, 0, 1, -2, -1)
        return [(b - a) / step, inner, (z - y) / step]
    a, b, c, x, y, z = _slices(f, axis, 0, 1, 2, -3, -2, -1)
    return [
        -1.5 / step * a + 2.0 / step * b + -0.5 / step * c,
        inner,
        0.5 / step * x + -2.0 / step * y + 1.5 / step * z,
    ]


def _uneven_slopes(f: Array, axis: int, steps: Array, order: int) -> list[Array]:
    """The same. Three neighbouring points lie `h` and `k` apart."""
    before, here, after = part(f, axis, None, -2), part(f, axis, 1, -1), part(f, axis, 2, None)
    h, k = part(steps, axis, None, -1), part(steps, axis, 1, None)
    inner = -k / (h * (h + k)) * before + (k - h) / (h * k) * here + h / (k * (h + k)) * after
    if order == 1:
        (a, b, y, z), (h, k) = _slices(f, axis, 0, 1, -2, -1), _slices(steps, axis, 0, -1)
        return [(b - a) / h, inner, (z - y) / k]
    (a, b, c), (h, k) = _slices(f, axis, 0, 1, 2), _slices(steps, axis, 0, 1)
    first = -(2.0 * h + k) / (h * (h + k)) * a + (h + k) / (h * k) * b + -h / (k * (h + k)) * c
    (x, y, z), (h, k) = _slices(f, axis, -3, -2, -1), _slices(steps, axis, -2, -1)
    last = k / (h * (h + k)) * x + -(h + k) / (h * k) * y + (2.0 * k + h) / (k * (h + k)) * z
    return [first, inner, last]


@defines(np.trapezoid)
def trapezoid(y: Operand, x: Operand | None = None, dx: Operand = 1.0, axis: Integer = -1) -> Array:
    values = as_array(y)
    along = as_axis(axis, values.ndim)
    if x is not None and as_array(x).ndim == 1:
        dx = layout.along(xp.diff(x), along, values.ndim)
    elif x is not None:
        dx = xp.diff(x, axis=axis)
    return xp.sum(dx * (part(values, along, 1, None) + part(values, along, None, -1)) / 2.0, axis)


@defines(np.unwrap)
def unwrap(p: Operand, discont: Operand | None = None, axis: Integer = -1, *, period: Real = 2 * np.pi) -> Array:
    phase = as_array(p)
    along, steps, half = as_axis(axis, phase.ndim), xp.diff(phase, axis=axis), period / 2
    dtype = xp.add(steps, period).dtype
    registry.only("period", dtype.kind, "f")
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    corrections = where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    rest = part(phase, along, 1, None) + xp.cumsum(corrections, along)
    return xp.concatenate([part(phase, along, None, 1), rest], along, dtype=dtype)


@defines(np.correlate)
def correlate(a: Operand, v: Operand, mode: str = "valid") -> Array:
    signal, taps = _signals(as_array(a), as_array(v).conj(), mode)
    (n,), (m,) = signal.sizes, taps.sizes
    if not facts().known(n - m):
        return _slide_either_way(signal, taps, mode, late=sizes.minimum(sizes.maximum(m - n, 0), 1))
    return _slide(signal, taps, mode) if facts().at_least(n, m) else xp.copy(_slide(taps, signal, mode)[::-1])


@defines(np.convolve)
def convolve(a: Operand, v: Operand, mode: str = "full") -> Array:
    signal, taps = _signals(xp.atleast_1d(a), xp.atleast_1d(v), mode)
    (n,), (m,) = signal.sizes, taps.sizes
    if not facts().known(n - m):
        return _slide_either_way(signal, taps[::-1], mode, late=ZERO)
    return _slide(signal, taps[::-1], mode) if facts().at_least(n, m) else _slide(taps, signal[::-1], mode)


def _signals(a: Array, v: Array, mode: str) -> list[Array]:
    registry.only("mode", mode, "valid", "same", "full")
    for operand in (a, v):
        if operand.ndim != 1:
            raise ValueError("the operands must be one-dimensional")
        layout.require_at_least(operand.sizes[0], 1, ValueError, "an operand is empty")
    return [primitives.copy(side) if side.lenses else side for side in (a, v)]  # only a view may be out of range


def _windows(signal: Array, taps: Array, start: Size, count: Size, *, before: bool, after: bool) -> Array:
    """The dot product of the taps with `count` windows. Those may begin `before` the signal, or end `after` it."""
    shape, position = (count, taps.sizes[0]), start + AXES[0] + AXES[1]
    factors = [layout.view(signal, [position], shape), layout.broadcast(taps, shape)]
    for overhangs, inside in ((before, position), (after, signal.sizes[0] - 1 - position)):
        if overhangs:  # both become zero outside, where an infinite tap must not count
            factors = [primitives.choose(inside, f, layout.broadcast(like(0, f), shape)) for f in factors]
    return products.contract(factors[0], factors[1], shape, 1, promoted(signal, taps))


def _unrolled_windows(signal: Array, taps: Array) -> Array | None:
    """A long signal and a few taps are a variant for each number of taps. Their sum is then elementwise, and fuses."""
    (n,), (m,), dtype = signal.sizes, taps.sizes, promoted(signal, taps)
    if not (tracer().tiny_axes and facts().known(n) and facts().known(m)) or dtype not in (FLOAT32, FLOAT64):
        return None
    if not facts().at_least(sizes.minimum(_FEW_TAPS - m, n - _LONG_SIGNAL), 0):
        return None
    count = facts().specialise(m)
    windows = (layout.view(signal, [AXES[0].size + k], (n - count + 1,)) for k in range(count))
    return sum((cast(window, dtype) * cast(taps[k], dtype) for k, window in enumerate(windows)), constant(0, dtype))


def _slide(signal: Array, taps: Array, mode: str) -> Array:
    """For a signal that is at least as long as the taps. Only its two ends need a test."""
    (n,), (m,) = signal.sizes, taps.sizes
    middle = _unrolled_windows(signal, taps)
    if middle is None:
        middle = _windows(signal, taps, ZERO, n - m + 1, before=False, after=False)
    if mode == "valid":
        return middle
    left, right = (m - 1, m - 1) if mode == "full" else (m // 2, m - 1 - m // 2)
    head = _windows(signal, taps, -left, left, before=True, after=False)
    tail = _windows(signal, taps, n - m + 1, right, before=False, after=True)
    return xp.concatenate([head, middle, tail])


def _slide_either_way(signal: Array, taps: Array, mode: str, late: Size) -> Array:
    """Where data decides which is longer. If "same" cannot be centred, it starts early, or for a `late` of 1 late."""
    (n,), (m,) = signal.sizes, taps.sizes
    shorter = sizes.minimum(n, m)
    dropped = {"full": ZERO, "same": shorter - 1, "valid": 2 * (shorter - 1)}[mode]
    skipped = (dropped + late) // 2 if mode == "same" else dropped // 2
    return _windows(signal, taps, skipped - (m - 1), n + m - 1 - dropped, before=True, after=True)
