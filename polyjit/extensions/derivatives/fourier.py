"""The derivatives of Fourier transforms. Each is linear, and its transpose is another of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.syntax import library
from polyjit.extensions.adjoints import Function, by_rule
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis
from polyjit.ops.core.operands import Integer, Integers, Operand, Whole
from polyjit.ops.core.registry import xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.fourier import axes_of

# The `norm` that gives the transform in the other direction the same factor.
_MIRRORED = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _transpose(
    kind: str, lengths: Any, axes: list[int], norm: str | None, x: Array, y: Array, g: Array
) -> tuple[Array]:
    if kind == "rfft":
        lengths = [x.shape[axis] for axis in axes] if lengths is None else lengths
        spectrum = xp.conjugate(g) / _multiplicities(g, axes[-1], lengths[-1])
        full = _on_arrays("irfftn")(spectrum, lengths, axes, _MIRRORED[norm])
    elif kind == "irfft":
        spectrum = _on_arrays("rfftn")(g, None, axes, _MIRRORED[norm])
        full = xp.conjugate(spectrum) * _multiplicities(spectrum, axes[-1], y.shape[axes[-1]])
    else:  # the matrix of a complex transform is symmetric
        full = _on_arrays(f"{kind}n")(g, None, axes, norm)
    return (_resized(full, x),)


def _on_arrays(name: str) -> Callable[..., Array]:
    """One of `np.fft`, with its own rule, so that it can be differentiated again."""
    return lambda *args: as_array(library.wrap(getattr(np.fft, name))(*args))


def _multiplicities(half: Array, axis: int, length: Whole) -> Array:
    """How many frequencies of a real signal's spectrum each one in the kept half stands for."""
    k = layout.along(xp.arange(half.shape[axis]), axis, half.ndim)
    return as_array(xp.where((k == 0) | (2 * k == length), 1, 2), np.finfo(half.dtype).dtype)


def _resized(array: Array, like: Array) -> Array:
    """Cut off or padded with zeros, which undoes what a transform of another length did to its operand."""
    if all(map(facts().same, array.sizes, like.sizes)):
        return array
    result = xp.zeros(like.shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array[tuple(map(slice, like.shape))]
    return result


def _along_one(
    kind: str,
    transform: Callable[..., Array],
    /,
    a: Operand,
    n: Integer | None = None,
    axis: Integer = -1,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    options = {} if workers is None else {"workers": workers}  # SciPy's
    backward = partial(_transpose, kind, None if n is None else [n], [as_axis(axis, as_array(a).ndim)], norm)
    return by_rule(lambda x: transform(x, n, axis, norm, **options), backward, a)


def _along_many(
    kind: str,
    default: Integers | None,
    transform: Callable[..., Array],
    /,
    a: Operand,
    s: Integers | None = None,
    axes: Integers | None = None,
    norm: str | None = None,
    *,
    workers: Integer | None = None,
) -> Array:
    given = default if axes is None else axes
    options = {} if workers is None else {"workers": workers}  # SciPy's
    backward = partial(_transpose, kind, s, axes_of(as_array(a), s, given), norm)
    return by_rule(lambda x: transform(x, s, given, norm, **options), backward, a)


_TRANSFORMS: dict[str, Function] = {}
for _kind in ("fft", "ifft", "rfft", "irfft"):
    _TRANSFORMS[_kind] = partial(_along_one, _kind)
    _TRANSFORMS[f"{_kind}2"] = partial(_along_many, _kind, (-2, -1))
    _TRANSFORMS[f"{_kind}n"] = partial(_along_many, _kind, None)

RULES = {"numpy.fft": _TRANSFORMS, "scipy.fft": _TRANSFORMS}
