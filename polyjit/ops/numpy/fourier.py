"""Fourier transforms, by NumPy's own loops. One over several axes is one along each, in NumPy's order."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import Size
from polyjit.ops.core import layout, orders, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_sizes
from polyjit.ops.core.operands import Integer, Integers, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy.delegation import delegate_one, trial
from polyjit.ops.routines import loops
from polyjit.ops.routines.native import Result

WORK = 24  # additions for each point
_INVERSE_NORMS = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def points(name: str, array: Array, axes: list[int], lengths: Integers | None) -> list[Size]:
    """How many each axis is cut or padded to. By default, `irfft` and `hfft` undo the halving of the last."""
    if lengths is None:
        found = [array.sizes[axis] for axis in axes]
        found[-1] = 2 * (found[-1] - 1) if name.startswith(("irfft", "hfft")) else found[-1]
    else:
        found = list(as_sizes(lengths))
        if len(found) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        if -1 in found:
            raise Unsupported("a length of -1 for a Fourier transform is not supported; pass the axis's own")
    for length in found:
        layout.require_at_least(length, 1, ValueError, "invalid number of FFT data points")
    return found


def axes_of(array: Array, lengths: Integers | None, axes: Integers | None) -> list[int]:
    return list(
        as_axes(range(-len(as_sizes(lengths)), 0) if axes is None and lengths is not None else axes, array.ndim)
    )


def _scale(n: Size, norm: str | None, dtype: DType) -> Array | None:
    if norm in (None, "backward"):
        return None
    count = as_array(python_int(n), dtype)
    return xp.reciprocal(xp.sqrt(count) if norm == "ortho" else count)


def _along(kind: str, array: Array, n: Size, axis: int, norm: str | None, *, name: str) -> Array:
    function = getattr(np.fft, kind)
    sample = trial(function, array, 2, axis, norm)  # which raises for a bad dtype or norm
    length = n // 2 + 1 if kind == "rfft" else n
    scale = _scale(n, _INVERSE_NORMS[norm] if kind.startswith("i") else norm, sample.real.dtype)
    names = ("rfft_n_even", "rfft_n_odd") if kind == "rfft" else (kind, kind)
    ufuncs: list[Any] = [getattr(sys.modules.get("numpy.fft._pocketfft_umath"), each, None) for each in names]
    types = ufuncs[0] and ufuncs[0].resolve_dtypes((array.dtype, int if scale is None else scale.dtype, sample.dtype))
    even, odd = (loops.address(ufunc, types) for ufunc in ufuncs)
    if even is None or odd is None:
        shape = (*array.sizes[:axis], length, *array.sizes[axis + 1 :])
        return delegate_one(function, shape, array, python_int(n), axis, norm)
    order = [*(other for other in layout.memory_order(array) if other != axis), axis]
    rows = layout.permute(primitives.cast(array, types[0]), order)
    operands = rows, as_array(1 if scale is None else scale, types[1])
    result = Result((*rows.sizes[:-1], length), types[2])
    work = sizes.maximum(n, 8) * WORK
    (found,) = loops.call(f"fft.{name}", ufuncs[0], even + n % 2 * (odd - even), operands, [result], work=work)
    return orders.as_in_trial(layout.unpermute(primitives.cast(found, sample.dtype), order), sample)


def _fft(kind: str, /, a: Operand, n: Integer | None = None, axis: Integer = -1, norm: str | None = None) -> Array:
    array = as_array(a)
    axis = as_axis(axis, array.ndim)
    return _along(kind, array, points(kind, array, [axis], n)[0], axis, norm, name=kind)


def _fftn(
    kind: str,
    suffix: str,
    /,
    a: Operand,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: str | None = None,
) -> Array:
    array = as_array(a)
    if not (along := axes_of(array, s, (-2, -1) if axes is None and suffix == "2" else axes)):
        raise Unsupported("a Fourier transform has no axes; pass at least one")
    *others, last = zip(points(kind, array, along, s), along, strict=True)
    rest = [("ifft" if kind.startswith("i") else "fft", *pair) for pair in others]
    for step, n, axis in [*rest, (kind, *last)] if kind == "irfft" else [(kind, *last), *reversed(rest)]:
        array = _along(step, array, n, axis, norm, name=kind + suffix)
    return array


for _kind in ("fft", "ifft", "rfft", "irfft"):
    defines(getattr(np.fft, _kind))(partial(_fft, _kind))
    for _suffix in "2n":
        defines(getattr(np.fft, _kind + _suffix))(partial(_fftn, _kind, _suffix))


@defines(np.fft.hfft)
def hfft(a: Operand, n: Integer | None = None, axis: Integer = -1, norm: str | None = None) -> Array:
    return _fft("irfft", xp.conjugate(a), n, axis, _INVERSE_NORMS.get(norm, norm))


@defines(np.fft.ihfft)
def ihfft(a: Operand, n: Integer | None = None, axis: Integer = -1, norm: str | None = None) -> Array:
    return xp.conjugate(_fft("rfft", a, n, axis, _INVERSE_NORMS.get(norm, norm)))
