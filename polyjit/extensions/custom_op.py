"""Elementwise operations that are written in C."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, overload

import numpy as np

from polyjit.capture import Intrinsic
from polyjit.capture.syntax import library
from polyjit.codegen import custom
from polyjit.errors import CompileError, Unsupported
from polyjit.extensions.adjoints import by_slopes
from polyjit.ir import dtypes
from polyjit.ir.dtypes import BOOL, FLOAT16, FLOAT32, DType
from polyjit.ir.functions import Custom
from polyjit.ops.core import mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_operand, promoted
from polyjit.ops.core.differentiation import is_differentiating
from polyjit.ops.core.number_types import Single
from polyjit.ops.core.scalars import kind_of
from polyjit.runtime import compiler, fingerprint, store, toolchain

Function = Callable[..., Any]

_WIDENED: dict[DType, DType] = {BOOL: np.dtype(np.uint8), FLOAT16: FLOAT32}


class CustomOp(Intrinsic):
    def __init__(self, expression: str, reference: Function, derivative: Function | None, where: str) -> None:
        functools.update_wrapper(self, reference, updated=())
        name = getattr(reference, "__name__", "")
        self._custom = Custom(name if name.isidentifier() else "op", _parameters(reference), expression.strip())
        self._where = where
        self.definition, self.reference, self.derivative = self._custom.function, reference, derivative

    def __call__(self, /, *args: object) -> Any:
        return self.reference(*args)

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        part("definition"), part("reference")  # used as they are now, so they are guarded
        return partial(self._captured, part("derivative"))

    def _captured(self, derivative: object, /, *args: object) -> Array:
        count = len(self._custom.parameters)
        if len(args) != count:
            raise Unsupported(f"`{self._custom.name}` is compiled with exactly {count} arguments, by position")
        operands = mixed.alike(list(map(as_operand, args)), self._dtypes)
        result_type = self._result_type(operands)
        dtype = np.result_type(promoted(*operands), result_type)
        if dtype.kind == "c":
            raise Unsupported(f"`{self._custom.name}` is a custom operation, and those take no complex numbers")
        dtype = _WIDENED.get(dtype, dtype)
        _check_c(self._custom, dtype, self._where)
        arrays = [as_array(operand, dtype) for operand in operands]

        def compute(*values: Array) -> Array:
            return primitives.apply(self._custom.function, *values)

        if derivative is None or dtype.kind != "f" or not is_differentiating():
            return primitives.cast(compute(*arrays), result_type)
        return primitives.cast(by_slopes(compute, partial(_slopes, derivative), *arrays), result_type)

    def _dtypes(self, operands: list[Single]) -> tuple[DType, ...]:
        return (*[promoted(*operands)] * len(operands), self._result_type(operands))

    def _result_type(self, operands: list[Single]) -> DType:
        """Whatever the reference gives."""
        samples = [np.ones(1, o.dtype) if isinstance(o, Array) else (kind_of(o) or int)(1) for o in operands]
        dtype: DType = np.asarray(self.reference(*samples)).dtype
        if not dtypes.supported(dtype):
            raise Unsupported(f"`{self._custom.name}` gives {dtype}, which is not supported")
        return dtype


def _slopes(derivative: object, *operands_and_result: Array) -> tuple[Array, ...]:
    values = operands_and_result[:-1]
    slopes = library.call(derivative, *values)
    slopes = slopes if isinstance(slopes, tuple | list) else (slopes,)
    if len(slopes) != len(values):
        raise TypeError(f"the derivative of an operation on {len(values)} arguments must give {len(values)} values")
    return tuple(slopes)


def _parameters(reference: Function) -> tuple[str, ...]:
    if isinstance(reference, np.ufunc):
        return ("x", "y", "z", *(f"x{k}" for k in range(3, reference.nin)))[: reference.nin]
    parameters = inspect.signature(reference).parameters.values()
    if not parameters or any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters):
        raise TypeError("the reference needs one or more positional parameters, whose names the C expression uses")
    return tuple(p.name for p in parameters)


@functools.cache
def _check_c(operation: Custom, dtype: DType, where: str) -> None:
    """Compile the expression by itself, so that an error is about the user's text and not about ours."""
    tools, source = toolchain.find(), custom.trial(operation, dtype)
    key = store.make_key(fingerprint.of_polyjit(), tools, source)
    if store.read(key) is None:
        try:
            compiler.build(tools.command, tools.flags, source)
        except RuntimeError as error:
            about_it = [line for line in str(error).splitlines() if line.startswith(f"{custom.FILE}:")]
            details = "\n".join([operation.expression, *about_it]) if about_it else str(error)
            raise CompileError(
                f"{where}: the C of `{operation.name}` does not compile for {dtype}:\n{details}"
            ) from None
        store.write(key, b"compiles")


def _require_one_expression(expression: str) -> None:
    """It is pasted between parentheses, and must stay there."""
    depths = itertools.accumulate({"(": 1, ")": -1}.get(character, 0) for character in expression)
    if not expression.strip() or min(depths) < 0 or any(text in expression for text in ("#", ";", "{", "}", "\\")):
        raise ValueError(f"the C of a custom operation must be a single expression, not {expression!r}")


@overload
def custom_op(expression: str, reference: Function, derivative: Function | None = None) -> CustomOp: ...
@overload
def custom_op(expression: str, *, derivative: Function | None = None) -> Callable[[Function], CustomOp]: ...


def custom_op(expression: str, reference: Function | None = None, derivative: Function | None = None) -> Any:
    """An elementwise operation: a C expression inside `jit`, and the NumPy function `reference` outside.

    The expression uses the names of the reference's parameters. `derivative` takes the same arguments, and gives
    the partial derivative by each. Without `reference`, this is a decorator for it.
    """
    if not isinstance(expression, str):
        raise TypeError(f"custom_op takes a C expression first, not a value of type `{type(expression).__name__}`")
    _require_one_expression(expression)
    caller = sys._getframe(1)
    make = partial(CustomOp, expression, derivative=derivative, where=f"{caller.f_code.co_filename}:{caller.f_lineno}")
    return make if reference is None else make(reference)
