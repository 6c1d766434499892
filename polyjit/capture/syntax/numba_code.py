"""Code that was written for Numba, which is never imported here unless the user has done so.

A function under `@njit` is captured from its Python source, so that it fuses with its caller. That is refused where
Numba would compute something else: it has its own random stream, and widens narrow numbers where NumPy does not.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import deferred
from polyjit.capture.state import current
from polyjit.capture.syntax import library
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.graph import Node, walk
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.tracer import tracer

_SAME_AT_ANY_WIDTH = ("copy", "cast", "where", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")


def stand_in(value: Any, source: Source | Constant) -> Value | None:
    """For `prange` and for a function under Numba's `jit`. None for any other value."""
    if (numba := sys.modules.get("numba")) is None:
        return None
    if value is getattr(numba, "prange", numba):
        tracer().guard("is", source, value)
        return range
    if type(value).__module__ != "numba.core.registry" or not hasattr(value, "py_func"):
        return None
    tracer().guard("is", source, value)
    if not value._can_compile or value.locals:
        return partial(_refuse, source.label, "has declared types, to which Numba converts its values")
    function = admission().admit(value.py_func, source.attribute("py_func", source.label))
    return partial(_call, function, source.label)


def _refuse(name: str, reason: str, /, *args: Value, **kwargs: Value) -> None:
    raise Unsupported(f"`{name}` is compiled by Numba and {reason}; take the decorator off to get NumPy's behaviour")


def _call(function: Value, name: str, /, *args: Value, **kwargs: Value) -> Value:
    state, nodes = current(), tracer().scopes[-1].nodes
    start, is_nested = len(nodes), state.in_numba
    state.in_numba = True
    try:
        result = library.call_lazily(function, *args, **kwargs)
    finally:
        state.in_numba = is_nested
    for node in walk(nodes[start:]):
        if node.routine and node.routine.is_effect and node.routine.name != "print":
            _refuse(name, "draws from Numba's own random stream")
        if _is_narrow_arithmetic(node):
            _refuse(name, f"computes in {node.dtype}, which Numba may widen")
    return result if is_nested else _boxed(result)


def _is_narrow_arithmetic(node: Node) -> bool:
    is_narrow = node.dtype.kind != "b" and node.dtype.name not in ("int64", "float64", "complex128")
    return is_narrow and node.op in ("map", "reduce", "scan") and node.function not in _SAME_AT_ANY_WIDTH


def _boxed(value: Value) -> Value:
    """Numba hands Python its own numbers, and never a NumPy scalar."""
    if (parts := deferred.unpack(value)) is not None and issubclass(parts[0].kind, tuple):
        return deferred.pack(parts[0], list(map(_boxed, parts[1])))
    number = value if deferred.undecided(value) else deferred.resolve(value)
    if not mixed.is_number(number):
        return number
    if isinstance(number, mixed.Mixed):  # it has one type for a variable, which holds all of its values
        number = number.converted(np.result_type(*(option.dtype for option in number.type.options)))
    return scalars.as_python(number)
