"""`ndarray.flags`. Each answer is NumPy's, and is guarded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant
from polyjit.ops.core import orders
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import Aliased, Doubt, facts, tracer

_OF_LAYOUT = ("c_contiguous", "f_contiguous", "contiguous", "fortran", "forc", "fnc")
_SHORT_KEYS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable"}


@defines(attribute="flags")
class Flags:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: str) -> bool:
        return self.__getattr__(_SHORT_KEYS.get(key) or (key.lower() if key.isupper() else "?"))

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (*_OF_LAYOUT, "writeable"):
            raise Unsupported(f"the flag `{name}` is not supported; those of contiguity and `writeable` are")
        if self._array.storage.twins:  # it stands for one of several arrays, whose flags may differ
            raise Aliased(frozenset().union(*self._array.storage.twins.values()))
        return _is_writeable(self._array) if name == "writeable" else _layout(self._array, name)


def _is_writeable(array: Array) -> bool:
    if array.base is not None and not array.scalar:
        has_own = any(step.function in (np.broadcast_to, _read_only) for step in array.steps)
        if array.steps and not array.writeable and not has_own:
            raise Unsupported("`writeable` is read of a view; read it of the array that was passed in")
        if not has_own:
            tracer().guard("is", Apply(_flag, (array.base, Constant("writeable"))), array.writeable)
    return array.writeable and not array.scalar


def _flag(array: np.ndarray[Any, Any], name: str) -> bool:
    return bool(getattr(array.flags, name))


def _layout(array: Array, name: str) -> bool:
    if tracer().has_own_order and array.ndim > 1 and not array.storage.external:
        raise Aliased(frozenset([Doubt.ORDER]))
    guard = orders.guard_on_layout(array, partial(_flag_of_layout, name))
    if guard is None:
        raise Unsupported(f"data decides the flag `{name}`; call `np.ascontiguousarray` without asking")
    facts().steps.append(guard)
    return bool(guard.expected)


def _flag_of_layout(name: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return _flag(orders.skeleton(shape, strides), name)


def read_only(array: Array) -> Array:
    """A view of it that cannot be written."""
    return replace(array, writeable=False, steps=(*array.steps, Step(_read_only, ())))


def _read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    view = array.view()
    view.flags.writeable = False
    return view
