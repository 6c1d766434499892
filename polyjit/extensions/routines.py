"""Gradients for the commonest of the steps that are left to NumPy. Importing this puts them in place."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyjit.extensions.custom_vjp import with_gradient
from polyjit.extensions.gradients import is_differentiating
from polyjit.ops.core import layout, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import xp

Function = Callable[..., Any]


def _redefine(function: Any, special: Function) -> None:
    """`special` stands for the function wherever a gradient may be taken through it."""
    usual = registry.FUNCTIONS[function]

    def definition(*args: Any, **kwargs: Any) -> Any:
        is_complex = any(isinstance(arg, Array) and arg.dtype.kind == "c" for arg in args)
        chosen = special if is_differentiating() and not is_complex else usual
        return registry.invoke(function.__name__, chosen, *args, **kwargs)

    registry.FUNCTIONS[function] = definition


def _by_rule(function: Any, backward: Function, *operands: Any) -> Any:
    """`backward` takes the operands, the result and its cotangent."""

    def forward(*args: Any) -> tuple[Any, Any]:
        result = registry.FUNCTIONS[function](*args)  # one order lower, so a higher derivative finds this rule again
        return result, (*args, result)

    return with_gradient(forward, lambda residuals, g: backward(*residuals, g), tuple(map(as_array, operands)))


def _inverse_transpose(a: Array) -> Any:
    return registry.FUNCTIONS[np.linalg.inv](a).mT


def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return xp.take_along_axis(a, xp.argsort(a, axis, stable=True), axis)


def _inv(a: Any) -> Any:
    return _by_rule(np.linalg.inv, lambda a, y, g: (-(y.mT @ g @ y.mT),), a)


def _det(a: Any) -> Any:
    return _by_rule(np.linalg.det, lambda a, y, g: ((g * y)[..., None, None] * _inverse_transpose(a),), a)


def _slogdet(a: Any) -> Any:
    return _by_rule(np.linalg.slogdet, lambda a, y, g: (g[1][..., None, None] * _inverse_transpose(a),), a)


def _solve(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]

    def backward(a: Array, b: Array, y: Array, g: Array) -> tuple[Any, Any]:
        db = registry.FUNCTIONS[np.linalg.solve](a.mT, g)
        return -(db @ y.mT), db

    batch = layout.broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    return _by_rule(np.linalg.solve, backward, *(layout.broadcast(x, batch + x.sizes[-2:]) for x in (a, b)))


def _cholesky(a: Any, /, *, upper: Any = False) -> Any:
    def backward(a: Array, y: Array, g: Array) -> tuple[Any]:
        """NumPy reads only the lower triangle, so that is where the gradient is."""
        inverse, inner = _inverse_transpose(y), y.mT @ g
        full = inverse @ (xp.tril(inner) + xp.tril(inner, -1)) @ inverse.mT * 0.5
        return (xp.tril(full) + xp.tril(full.mT, -1),)

    return _cholesky(as_array(a).mT).mT if upper else _by_rule(np.linalg.cholesky, backward, a)


_redefine(np.sort, _sort)
_redefine(np.linalg.inv, _inv)
_redefine(np.linalg.det, _det)
_redefine(np.linalg.slogdet, _slogdet)
_redefine(np.linalg.solve, _solve)
_redefine(np.linalg.cholesky, _cholesky)
