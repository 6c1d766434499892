"""How a ufunc is called: promotion, `out=` and `where=`. What each one computes is in `elementwise`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.functions import COMPARISONS
from polyjit.ops import layout, masks, primitives, registry, scalars
from polyjit.ops.array import Array, Symbolic
from polyjit.ops.conversion import as_array, as_operand, optional_dtype
from polyjit.ops.registry import defines
from polyjit.ops.scalars import PyInt, kind_of

Kernel = Callable[..., Array]
KERNELS: dict[np.ufunc, Kernel] = {}


def define_ufunc(ufunc: np.ufunc, kernel: Kernel) -> None:
    """`kernel` gets arrays of the types that NumPy's own loop would."""
    KERNELS[ufunc] = kernel
    registry.FUNCTIONS[ufunc] = partial(call, ufunc)


def call(ufunc: np.ufunc, /, *args: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Array:
    inputs, target = args[: ufunc.nin], output(args[ufunc.nin :] or out)
    if len(inputs) < ufunc.nin:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands")
    operands = [as_operand(value) for value in inputs]
    wanted = optional_dtype(dtype)

    def compute(*values: Any) -> Array:
        return KERNELS[ufunc](*convert(ufunc, list(values), target, wanted))

    result = compute(*operands)
    if ufunc is not np.power or result.dtype.kind == "f":  # an integer power checks every exponent that it sees
        masks.carry_selection(result, operands, compute)
    if target is None:
        registry.only("where", where, True)
        return result if result.ndim or result.scalar else primitives.as_scalar(result)
    if where is not True:
        result = primitives.apply("where", _mask(where), primitives.cast(result, target.dtype), target)
    primitives.assign(target, result)
    return target


def _mask(value: Any) -> Array:
    mask = as_array(value)
    if mask.dtype != BOOL:
        raise TypeError("`where` must be boolean")
    return mask


def output(out: Any) -> Array | None:
    if isinstance(out, tuple):
        (out,) = out
    if out is not None and (not isinstance(out, Array) or out.scalar):
        raise TypeError("return arrays must be of ArrayType")
    return out


def deliver(result: Array, out: Any) -> Array:
    """The result of a function that is not elementwise, in `out` if one is given."""
    target = output(out)
    if target is None:
        return result
    if target.dtype != result.dtype:
        raise Unsupported("an `out=` array of another dtype than the result is not supported here")
    if target.ndim != result.ndim:
        raise ValueError("the output has the wrong number of dimensions")
    for have, want in zip(result.sizes, target.sizes, strict=True):
        layout.require_equal(have, want, "the output has the wrong shape")
    primitives.assign(target, result)
    return target


def convert(ufunc: np.ufunc, operands: list[Any], target: Array | None, dtype: DType | None) -> list[Array]:
    """The operands in the types of the loop that NumPy picks."""
    if not any(isinstance(operand, Array) for operand in operands):
        operands = [as_array(operand) for operand in operands]
    if ufunc.__name__ in COMPARISONS or ufunc.__name__.startswith("logical_"):
        operands = [_widen_if_out_of_range(operand, operands) for operand in operands]
    kinds = [operand.dtype if isinstance(operand, Array) else kind_of(operand) for operand in operands]
    options: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, dtype)}
    types = ufunc.resolve_dtypes((*kinds, None if target is None else target.dtype), **options)
    for resolved in types:
        if not dtypes.supported(resolved):
            raise Unsupported(f"`np.{ufunc.__name__}` would compute in {resolved}, which is not supported")
    return [as_array(operand, resolved) for operand, resolved in zip(operands, types, strict=False)]


def _widen_if_out_of_range(operand: Any, operands: list[Any]) -> Any:
    """NumPy compares an integer array with any Python int exactly."""
    other = next(o for o in operands if isinstance(o, Array))
    if kind_of(operand) is not int or other.dtype.kind not in "iu":
        return operand
    low, high = map(int, dtypes.limits(other.dtype))
    if scalars.within(scalars.int_size(operand), low, high):
        return operand
    if isinstance(operand, PyInt) and not scalars.beyond_int64(operand):
        return as_array(operand, INT64)
    return as_array(np.inf if operand > 0 else -np.inf)


@defines(method="operator")
def operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """A Python operator with an array on either side."""
    for value in operands:
        if not isinstance(value, Symbolic | int | float | np.generic | list | tuple | range):
            raise Unsupported(f"an array is combined with a value of type `{type(value).__name__}`")
    first, last = operands[0], operands[-1]
    if any(isinstance(v, list | tuple) for v in operands) and any(isinstance(v, Array) and v.scalar for v in operands):
        raise Unsupported("a NumPy scalar is combined with a list or a tuple")
    boolean = isinstance(first, Array) and first.dtype == BOOL and not first.scalar
    if ufunc is np.power and boolean and kind_of(last) is int and last == 2:
        return call(np.square, first)  # which promotes booleans differently
    return registry.FUNCTIONS[ufunc](*operands)
