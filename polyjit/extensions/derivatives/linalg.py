"""The derivatives of `np.linalg`'s routines, and of `np.sort`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from polyjit.capture.syntax import library
from polyjit.extensions.adjoints import Function, by_rule
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.registry import xp


def _inverse_transpose(a: Array) -> Array:
    return xp.matrix_transpose(library.wrap(np.linalg.inv)(a))


def _sort(
    sort: Function, /, a: Operand, axis: Integer | None = -1, kind: str | None = None, *, stable: Flag | None = None
) -> Array:
    return xp.take_along_axis(a, xp.argsort(a, axis, stable=True), axis)


def _inv(inv: Callable[..., Array], /, a: Operand) -> Array:
    return by_rule(inv, lambda a, y, g: (-(y.mT @ g @ y.mT),), a)


def _det(det: Callable[..., Array], /, a: Operand) -> Array:
    return by_rule(det, lambda a, y, g: ((g * y)[..., None, None] * _inverse_transpose(a),), a)


def _slogdet(slogdet: Callable[..., tuple[Array, Array]], /, a: Operand) -> tuple[Array, Array]:
    def backward(a: Array, y: tuple[Array, Array], g: tuple[Array, Array]) -> tuple[Array]:
        """The sign of a complex determinant turns with the imaginary part of its logarithm."""
        of_logarithm = g[1] + 1j * xp.imag(g[0] * y[0]) if a.dtype.kind == "c" else g[1]
        return (of_logarithm[..., None, None] * _inverse_transpose(a),)

    return by_rule(slogdet, backward, a)


def _solve(solve: Callable[..., Array], /, a: Operand, b: Operand) -> Array:
    a, b = as_array(a), as_array(b)
    if b.ndim == 1:
        return _solve(solve, a, b[:, None])[..., 0]

    def backward(a: Array, b: Array, y: Array, g: Array) -> tuple[Array, Array]:
        db = solve(a.mT, g)
        return -(db @ y.mT), db

    batch = layout.broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    return by_rule(solve, backward, *(layout.broadcast(x, batch + x.sizes[-2:]) for x in (a, b)))


def _cholesky(cholesky: Callable[..., Array], a: Operand, /, *, upper: Flag = False) -> Array:
    def backward(a: Array, y: Array, g: Array) -> tuple[Array]:
        """NumPy reads only the lower triangle, so that is where the gradient is."""
        inverse = _inverse_transpose(y)
        full = inverse @ _lower_half(y.mT @ g) @ _conjugate(inverse).mT
        return (_lower_half(full + _conjugate(full).mT),)

    return xp.matrix_transpose(_cholesky(cholesky, as_array(a).mT)) if upper else by_rule(cholesky, backward, a)


def _lower_half(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return (xp.tril(a) + xp.tril(a, -1)) * 0.5


def _conjugate(a: Array) -> Array:
    return xp.conjugate(a) if a.dtype.kind == "c" else a


_LINALG: dict[str, Function] = {"inv": _inv, "det": _det, "slogdet": _slogdet, "solve": _solve, "cholesky": _cholesky}
RULES: dict[str, dict[str, Function]] = {"numpy.linalg": _LINALG, "numpy": {"sort": _sort}}
