"""`as_strided`, with strides that are multiples of the array's own. Those mean the same in every layout."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.lib import stride_tricks

from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant
from polyjit.ir.sizes import AXES, ZERO, size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array, Step, Symbolic
from polyjit.ops.core.conversion import as_shape, as_size
from polyjit.ops.core.operands import Flag, Integer, Integers
from polyjit.ops.core.registry import defines
from polyjit.ops.core.scalars import kind_of
from polyjit.ops.core.tracer import facts

Move = tuple[int, ...]  # how many elements along each axis

_ONLY = "`strides` is supported only to give `as_strided` sums and multiples of its array's own"
_REFUSED = [
    "eq", "ne", "lt", "le", "gt", "ge", "bool", "hash", "int", "index", "float", "repr", "format", "getattr",
    "neg", "abs", "sub", "rsub", "truediv", "rtruediv", "floordiv", "rfloordiv", "mod", "rmod", "rshift", "lshift",
]  # fmt: skip


class Stride(Symbolic):
    """An item of `array.strides`. It has no value in bytes, because our layout need not be NumPy's."""

    def __init__(self, array: Array, move: Move) -> None:
        self._array, self._move = array, move

    def __mul__(self, count: Integer) -> Stride:
        if kind_of(count) is not int:
            raise Unsupported(_ONLY)
        factor = facts().specialise(as_size(count))
        return Stride(self._array, tuple(step * factor for step in self._move))

    def __add__(self, other: object) -> Stride:
        return Stride(self._array, tuple(a + b for a, b in zip(self._move, _move_in(self._array, other), strict=True)))

    __rmul__, __radd__ = __mul__, __add__


def _refuse(*args: object) -> NoReturn:
    raise Unsupported(_ONLY)


for _name in _REFUSED:
    setattr(Stride, f"__{_name}__", _refuse)


def _move_in(array: Array, stride: object) -> Move:
    if type(stride) is int and stride == 0:
        return (0,) * array.ndim
    if not isinstance(stride, Stride) or stride._array is not array:
        raise Unsupported(_ONLY)
    return stride._move


@defines(attribute="strides")
def strides_of(array: Array) -> tuple[Stride, ...]:
    return tuple(Stride(array, tuple(row)) for row in np.eye(array.ndim, dtype=int).tolist())


@defines(stride_tricks.as_strided)
def as_strided(x: Array, shape: Integers, strides: Iterable[object], *, writeable: Flag = True) -> Array:
    extents, moves = as_shape(shape), tuple(_move_in(x, stride) for stride in strides)
    if len(extents) != len(moves):
        raise ValueError("mismatch in length of strides and shape")
    position = []
    for axis, length in enumerate(x.sizes):
        steps = [move[axis] for move in moves]
        last = sum((step * (extent - 1) for step, extent in zip(steps, extents, strict=True)), ZERO)
        if any(step < 0 for step in steps) or not facts().always_at_least(length - 1, last):
            raise Unsupported("`as_strided` is not supported for a view that runs past the end of an axis")
        position.append(sum((step * size(along) for step, along in zip(steps, AXES, strict=False)), ZERO))
    step_back = Step(_strided, (layout.tuple_term(extents), Constant(moves), Constant(bool(writeable))))
    return replace(layout.view(x, position, extents, step_back), writeable=x.writeable and bool(writeable))


def _strided(array: np.ndarray, shape: tuple[int, ...], moves: tuple[Move, ...], writeable: bool) -> np.ndarray:
    strides = [int(np.dot(move, array.strides)) for move in moves]
    return stride_tricks.as_strided(array, shape, strides, writeable=writeable)
