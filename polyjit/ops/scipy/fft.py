"""`scipy.fft`. Every definition here takes SciPy's own function first, and most leave the work to it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from polyjit.ir.dtypes import COMPLEX128, FLOAT64, DType
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Integer, Integers, Operand, Real
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import fourier
from polyjit.ops.numpy.delegation import delegate_one

SHORT = 1024  # points; past this SciPy's cache of plans saves more than calling it costs


@cache
def _agrees_with_numpy(function: Callable[..., np.ndarray], dtype: DType) -> bool:
    """Both have been built on one library. Where the bits are the same, C can call NumPy's loop."""
    if dtype not in (FLOAT64, COMPLEX128) or function.__name__ not in ("fft", "ifft", "rfft", "irfft"):
        return False
    samples = [np.cos(np.arange(n * dtype.itemsize // 8) ** 1.5).view(dtype) for n in (30, 97, 256)]
    if function.__name__ == "rfft" and dtype == COMPLEX128:
        return False
    return all(np.array_equal(function(x), getattr(np.fft, function.__name__)(x)) for x in samples)


def _transform(
    function: Callable[..., object],
    x: Operand,
    lengths: Integers | None,
    along: list[int],
    /,
    *args: object,
    **options: object,
) -> Array:
    array, name = as_array(x), function.__name__
    points = fourier.points(name, array, along, lengths)
    if name.startswith(("rfft", "ihfft")):
        points[-1] = points[-1] // 2 + 1
    shape = [dict(zip(along, points, strict=True)).get(axis, n) for axis, n in enumerate(array.sizes)]
    options = {key: scalars.fixed(value) for key, value in options.items()}
    return delegate_one(function, shape, array, *args, **options)


def _one_axis(
    function: Callable[..., np.ndarray],
    /,
    x: Operand,
    n: Integer | None = None,
    axis: Integer = -1,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    array = as_array(x)
    axis = as_axis(axis, array.ndim)
    if n is None and norm is None and workers is None and _agrees_with_numpy(function, array.dtype):
        length = array.sizes[axis]
        if facts().known(length) and facts().at_least(SHORT, length):
            return xp.of(getattr(np.fft, function.__name__))(array, axis=axis)
    return _transform(function, array, n, [axis], n, axis, norm, workers=workers)


def _many_axes(
    function: Callable[..., object],
    /,
    x: Operand,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    along = fourier.axes_of(as_array(x), s, (-2, -1) if axes is None and function.__name__.endswith("2") else axes)
    return _transform(function, x, s, along, s, along, norm, workers=workers)


def _cosine(
    function: Callable[..., object],
    /,
    x: Operand,
    type: Integer = 2,
    n: Integer | None = None,
    axis: Integer = -1,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    axis = as_axis(axis, as_array(x).ndim)
    return _transform(function, x, n, [axis], scalars.fixed(type), n, axis, norm, workers=workers)


def _cosines(
    function: Callable[..., object],
    /,
    x: Operand,
    type: Integer = 2,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    along = fourier.axes_of(as_array(x), s, axes)
    return _transform(function, x, s, along, scalars.fixed(type), s, along, norm, workers=workers)


def _shift(function: Callable[..., object], /, x: Operand, axes: Integers | None = None) -> Array:
    return xp.of(getattr(np.fft, function.__name__))(x, axes)


def _frequencies(function: Callable[..., object], /, n: Integer, d: Real = 1.0) -> Array:
    return xp.of(getattr(np.fft, function.__name__))(n, d)


_FOURIER = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_TRIGONOMETRIC = ("dct", "idct", "dst", "idst")
FUNCTIONS: dict[str, Definition] = {
    **dict.fromkeys(_FOURIER, _one_axis),
    **dict.fromkeys((name + suffix for name in _FOURIER for suffix in "2n"), _many_axes),
    **dict.fromkeys(_TRIGONOMETRIC, _cosine),
    **dict.fromkeys((f"{name}n" for name in _TRIGONOMETRIC), _cosines),
    **dict.fromkeys(("fftshift", "ifftshift"), _shift),
    **dict.fromkeys(("fftfreq", "rfftfreq"), _frequencies),
}
