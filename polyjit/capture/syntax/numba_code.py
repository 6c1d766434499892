"""Code that was written for Numba, which is never imported here unless the user has done so.

A function under `@njit` is captured from its Python source, so that it fuses with its caller, and under Numba's rules
for zero divisors, `math` and globals. It is refused where Numba would still compute something else: it has its own
random stream, and widens narrow numbers where NumPy does not.
"""

from __future__ import annotations

import ast
import sys
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import deferred
from polyjit.capture.state import current
from polyjit.capture.syntax import library, numba_globals
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node, walk
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.tracer import facts, tracer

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
    if (frozen := numba_globals.as_compiled(value)) is None:
        return partial(_refuse, source.label, "keeps the values that its globals had then, which may have changed")
    function = admission().admit(frozen, admission().root(frozen, source.label))
    return partial(_call, function, source.label, value.targetoptions)


def _refuse(name: str, reason: str, /, *args: Value, **kwargs: Value) -> None:
    raise Unsupported(f"`{name}` is compiled by Numba and {reason}; take the decorator off to get NumPy's behaviour")


def _call(function: Value, name: str, options: dict[str, object], /, *args: Value, **kwargs: Value) -> Value:
    state, nodes = current(), tracer().scopes[-1].nodes
    start, outer = len(nodes), state.numba_options
    state.numba_options = options
    try:
        result = library.call_lazily(function, *args, **kwargs)
    finally:
        state.numba_options = outer
    for node in walk(nodes[start:]):
        if node.routine and node.routine.is_effect and node.routine.name != "print":
            _refuse(name, "draws from Numba's own random stream")
        if _is_narrow_arithmetic(node):
            _refuse(name, f"computes in {node.dtype}, which Numba may widen")
    return _boxed(result) if outer is None else result


def operands(op: ast.operator, left: Value, right: Value) -> tuple[Value, Value]:
    """Those for which NumPy's or Python's operator does what Numba's does, if the current function is Numba's.

    Whatever their classes, Numba raises for a zero divisor of two numbers, and for nothing else.
    """
    options = current().numba_options
    if options is None or not (mixed.is_number(left) and mixed.is_number(right)):
        return left, right
    if isinstance(op, ast.Pow):
        if not (_is_integer(left) and _is_integer(right)):
            return _as_numpy(left), right
        if not _is_at_least(right, 0):
            raise Unsupported("an int may have a negative power in code for Numba, which gives 0; use a float")
    elif isinstance(op, ast.Div | ast.FloorDiv | ast.Mod) and not _is_at_least(right, 1):
        if not _raises_on_zero(options):
            return _as_numpy(left), right
        scalars.require(scalars.to_array(scalars.truth(right), BOOL), ZeroDivisionError, "division by zero")
    return left, right


def _raises_on_zero(options: dict[str, object]) -> bool:
    """The body of a parallel loop has NumPy's error model."""
    loops = (node.iter for node in current().nodes if isinstance(node, ast.For))
    in_prange = any(isinstance(items, ast.Call) and ast.unparse(items.func).endswith("prange") for items in loops)
    return options.get("error_model") != "numpy" and not (options.get("parallel") and in_prange)


def _is_integer(number: Value) -> bool:
    return all(option.dtype.kind in "biu" for option in mixed.type_of(mixed.as_number(number)).options)


def _is_at_least(number: Value, least: int) -> bool:
    """Whether it is a Python int that surely is."""
    return scalars.kind_of(number) is int and facts().always_at_least(scalars.int_size(number), least)


def _as_numpy(number: Value) -> Value:
    dtypes = (option.dtype for option in mixed.type_of(mixed.as_number(number)).options)
    dtype = INT64 if _is_integer(number) else np.result_type(*dtypes)
    return mixed.each(lambda one: as_array(one, dtype), number)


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
