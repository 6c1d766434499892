"""What goes with a Fourier transform: its frequencies, their order, and window functions."""

from __future__ import annotations

import operator
from functools import partial, reduce

import numpy as np

from polyjit.ir.dtypes import FLOAT64
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_shape
from polyjit.ops.core.operands import Integer, Integers, Operand, Real, Whole
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy.elementwise import where


@defines(np.fft.fftfreq)
def fftfreq(n: Whole, d: Real = 1.0) -> Array:
    index = xp.arange(python_int(as_shape(n)[0]))
    return xp.multiply(where(index < (n + 1) // 2, index, index - n), 1.0 / (n * d))


@defines(np.fft.rfftfreq)
def rfftfreq(n: Integer, d: Real = 1.0) -> Array:
    return xp.multiply(xp.arange(python_int(as_shape(n)[0] // 2 + 1)), 1.0 / (n * d))


def _shift_centre(sign: int, /, x: Operand, axes: Integers | None = None) -> Array:
    array = as_array(x)
    along = as_axes(axes, array.ndim)
    if not along:
        raise ValueError("there is no axis to shift")
    return xp.roll(array, [sign * (array.shape[axis] // 2) for axis in along], along)


defines(np.fft.fftshift)(partial(_shift_centre, 1))
defines(np.fft.ifftshift)(partial(_shift_centre, -1))


def _window(weights: tuple[float, ...], /, M: Real) -> Array:
    """A sum of cosines."""
    index = xp.arange(1 - M, M, 2, FLOAT64)
    waves = [weight * xp.cos(k * np.pi * index / (M - 1)) for k, weight in enumerate(weights[1:], 1)]
    return where(M == 1, 1, reduce(operator.add, waves, weights[0]))


defines(np.hanning)(partial(_window, (0.5, 0.5)))
defines(np.hamming)(partial(_window, (0.54, 0.46)))
defines(np.blackman)(partial(_window, (0.42, 0.5, 0.08)))


@defines(np.bartlett)
def bartlett(M: Real) -> Array:
    return where(M == 1, 1, 1 - abs(xp.arange(1 - M, M, 2, FLOAT64)) / (M - 1))


@defines(np.kaiser)
def kaiser(M: Real, beta: Operand) -> Array:
    centre, shape = (M - 1) / 2, as_array(beta, FLOAT64)
    ramp = (xp.arange(M, dtype=FLOAT64) - centre) / centre
    return where(M == 1, 1, xp.i0(shape * xp.sqrt(1 - ramp**2)) / xp.i0(shape))
