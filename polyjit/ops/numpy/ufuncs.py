"""How a ufunc is called: promotion, `out=` and `where=`. What each one computes is in `elementwise`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add, mul, sub, truediv
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType
from polyjit.ir.functions import COMPARISONS
from polyjit.ops.core import differentiation, layout, mixed, primitives, registry, scalars
from polyjit.ops.core.array import Array, Symbolic, from_node
from polyjit.ops.core.conversion import OwnOperators, as_array, as_operand, optional_dtype, widened
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.number_types import Single
from polyjit.ops.core.operands import Casting, DTypeOption, Operand, Scalar
from polyjit.ops.core.registry import defines
from polyjit.ops.core.scalars import PyInt, kind_of
from polyjit.ops.core.tracer import Scope, facts, tracer
from polyjit.ops.numpy import masks
from polyjit.ops.routines import elementwise

Kernel = Callable[..., Any]  # gives an array, or a tuple of them
KERNELS: dict[np.ufunc, Kernel] = {}
COMPLEX_KERNELS: dict[np.ufunc, Kernel] = {}
_TAKE_FLOAT16: set[np.ufunc] = set()
_OF_COMPLEX: dict[np.ufunc, Callable[..., Scalar]] = {
    np.add: add, np.subtract: sub, np.multiply: mul, np.divide: truediv, np.power: pow,
}  # fmt: skip


def define_ufunc(ufunc: np.ufunc, kernel: Kernel, *, float16: bool = False) -> None:
    """`kernel` gets real arrays of the types that NumPy's own loop would, with float16 widened unless it asks."""
    KERNELS[ufunc] = kernel
    registry.FUNCTIONS[ufunc] = partial(call, ufunc)
    if float16:
        _TAKE_FLOAT16.add(ufunc)


def run_loop(ufunc: np.ufunc, operands: list[Single], types: tuple[DType, ...]) -> list[Array]:
    """The results of the ufunc's loop for these types."""
    arrays = [as_array(operand, dtype) for operand, dtype in zip(operands, types, strict=False)]
    kernel = (COMPLEX_KERNELS if types[0].kind == "c" else KERNELS).get(ufunc)
    if kernel is None:
        kernel = elementwise.kernel(ufunc, types)
    elif ufunc not in _TAKE_FLOAT16:
        arrays = list(map(widened, arrays))
    kernel = differentiation.kernel(ufunc, types[0], kernel)
    results = kernel(*arrays)
    results = results if ufunc.nout > 1 else [results]
    return [primitives.cast(result, dtype) for result, dtype in zip(results, types[ufunc.nin :], strict=True)]


def primitive_of(ufunc: np.ufunc, types: tuple[DType, ...]) -> str | None:
    """The one function of the graph that this loop of a binary ufunc comes down to, if there is one."""
    with tracer().inside(Scope()) as scope:
        left, right = (from_node(tracer().node("param", (), dtype, ())) for dtype in types[:2])
        node = run_loop(ufunc, [left, right], types)[0].read()
    alone = len(scope.nodes) == 1 and node.op == "map" and node.args == (left.scalar, right.scalar)
    return node.function if alone else None


def call(
    ufunc: np.ufunc,
    /,
    *args: Operand,
    out: Array | None = None,
    where: Operand = True,
    dtype: DTypeOption = None,
    casting: Casting = "same_kind",
) -> Any:
    if len(args) < ufunc.nin or (args[ufunc.nin :] and out is not None):
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} operands, and its outputs once")
    inputs = [as_operand(value) for value in args[: ufunc.nin]]
    if any(isinstance(value, Mixed) for value in args) and all(map(mixed.is_number, args)) and out is None:
        return mixed.each(partial(call, ufunc, where=where, dtype=dtype, casting=casting), *args)
    given = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    targets = [*map(output, given), *[None] * (ufunc.nout - len(given))]
    resolve = partial(_resolve, ufunc, targets=targets, dtype=optional_dtype(dtype), casting=casting)
    operands, types = resolve(mixed.alike(inputs, lambda choice: resolve(choice)[1]))
    mask = None if where is True else as_mask(where)
    if ufunc is np.power and mask is not None:  # an integer power checks every exponent that it sees
        operands[1] = primitives.apply("where", mask, as_array(operands[1], types[1]), as_array(1, types[1]))
    results = run_loop(ufunc, operands, types)
    if ufunc.nout == 1 and (ufunc is not np.power or types[0].kind in "fc"):
        masks.carry_selection(results[0], operands, lambda *values: run_loop(ufunc, list(values), types)[0])
    delivered = tuple(_put(result, target, mask) for result, target in zip(results, targets, strict=True))
    return delivered if ufunc.nout > 1 else delivered[0]


def _put(result: Array, target: Array | None, mask: Array | None) -> Array:
    if target is None:
        if mask is not None:
            raise Unsupported("the argument `where=` without `out=` is not supported: it leaves elements undefined")
        return result if result.ndim or result.scalar else primitives.as_scalar(result)
    primitives.assign(target, result, mask)
    return target


def as_mask(value: object) -> Array:
    mask = as_array(value)
    if mask.dtype != BOOL:
        raise TypeError("`where` must be boolean")
    return mask


def output(out: object) -> Array | None:
    if isinstance(out, tuple):
        (out,) = out
    if out is not None and (not isinstance(out, Array) or out.scalar):
        raise TypeError("return arrays must be of ArrayType")
    return out


def deliver(result: Array, out: object, casting: Casting = "no") -> Array:
    """The result of a function that is not elementwise, in `out` if one is given."""
    target = output(out)
    if target is None:
        return result
    if not np.can_cast(result.dtype, target.dtype, casting):
        raise Unsupported(f"an `out=` array of {target.dtype} for a result of {result.dtype} is not supported here")
    if target.ndim != result.ndim:
        raise ValueError("the output has the wrong number of dimensions")
    for have, want in zip(result.sizes, target.sizes, strict=True):
        layout.require_equal(have, want, "the output has the wrong shape")
    primitives.assign(target, result)
    return target


def deliver_stack(result: Array, out: object, core: int) -> Array:
    """The same for a generalised ufunc: all but the last `core` axes of the result broadcast to `out`."""
    target = output(out)
    if target is not None and target.ndim >= core:
        stack = target.sizes[: target.ndim - core]
        result = layout.fit(result, (*stack, *result.sizes[result.ndim - core :]))
    return deliver(result, out, "same_kind")


def _resolve(
    ufunc: np.ufunc, operands: list[Single], targets: list[Array | None], dtype: DType | None, casting: Casting
) -> tuple[list[Single], tuple[DType, ...]]:
    """The operands, and the types of the loop that NumPy picks for them."""
    if not any(isinstance(operand, Array) for operand in operands) and dtype is None:
        operands = [as_array(operand) for operand in operands]
    elif ufunc.__name__ in COMPARISONS:
        operands = [_widen_if_out_of_range(operand, operands) for operand in operands]
    elif ufunc.__name__.startswith("logical_"):
        operands = [as_array(operand) for operand in operands]
    kinds: list[DType | type | None] = [
        operand.dtype if isinstance(operand, Array) else kind_of(operand) for operand in operands
    ]
    kinds += [None if target is None else target.dtype for target in targets]
    options: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[dtype] * ufunc.nout)}
    types = ufunc.resolve_dtypes(tuple(kinds), casting=casting, **options)
    for resolved in types:
        if not dtypes.supported(resolved):
            raise Unsupported(f"`np.{ufunc.__name__}` would compute in {resolved}, which is not supported")
    return operands, types


def _widen_if_out_of_range(operand: Single, operands: list[Single]) -> Single:
    """NumPy compares an integer array with any Python int exactly."""
    other = next((o for o in operands if isinstance(o, Array)), None)
    if not scalars.is_int(operand) or kind_of(operand) is bool or other is None or other.dtype.kind not in "iu":
        return operand
    low, high = map(int, dtypes.limits(other.dtype))
    if scalars.within(scalars.int_size(operand), low, high):
        return operand
    if isinstance(operand, PyInt) and not scalars.beyond_int64(operand):
        return as_array(operand, INT64)
    return as_array(np.inf if operand > 0 else -np.inf)


def _in_class_of_operand(result: object, operands: tuple[Operand, ...]) -> object:
    """An operator on scalars keeps the class of the first that is as wide as the result: `int64` or `longlong`."""
    if isinstance(result, tuple):
        return tuple(_in_class_of_operand(part, operands) for part in result)
    if not isinstance(result, Array) or not all(map(mixed.is_number, operands)):
        return result
    as_wide = (x.dtype for x in operands if isinstance(x, Array | np.generic) and x.dtype == result.dtype)
    return primitives.cast(result, next(as_wide, result.dtype))


def _is_float64_scalar(value: object) -> bool:
    return isinstance(value, np.float64) or (isinstance(value, Array) and bool(value.scalar) and value.dtype == FLOAT64)


@defines(method="operator")
def operator(ufunc: np.ufunc, *operands: Operand) -> object:
    """A Python operator with an array on either side."""
    if isinstance(operands[-1], Symbolic) and hasattr(type(operands[-1]), "__array_priority__"):  # a sparse matrix
        return NotImplemented
    if any(value is None for value in operands) and ufunc not in (np.equal, np.not_equal):
        extents = (extent for value in operands if isinstance(value, Array) for extent in value.sizes)
        if all(facts().always_at_least(extent, 1) for extent in extents):  # NumPy tries it on each element
            raise TypeError(f"`{ufunc.__name__}` is not defined for None")
    for value in operands:
        if not isinstance(value, Symbolic | int | float | complex | np.generic | list | tuple | range):
            raise Unsupported(f"an array is combined with a value of type `{type(value).__name__}`")
    first, last = operands[0], operands[-1]
    if isinstance(last, OwnOperators):
        return NotImplemented
    if isinstance(last, Mixed) and mixed.is_number(first):
        return mixed.each(partial(operator, ufunc), *operands)
    items, count = (first, last) if isinstance(first, list | tuple) else (last, first)
    if ufunc is np.multiply and isinstance(items, list | tuple) and isinstance(count, Array) and count.scalar:
        # This one operator of a NumPy scalar does not take a list as an array.
        if count.dtype.kind not in "iu":
            raise Unsupported("a list or a tuple is multiplied by a NumPy scalar; make it an array first")
        return items * scalars.from_array(count)
    if kind_of(first) is complex and ufunc in _OF_COMPLEX and _is_float64_scalar(last):
        # That is a subclass of `float`, so Python's `complex` takes it, and NumPy is never asked.
        return _OF_COMPLEX[ufunc](first, scalars.from_array(as_array(last)))
    boolean = isinstance(first, Array) and first.dtype == BOOL and not first.scalar
    if ufunc is np.power and boolean and kind_of(last) is int and last == 2:
        return call(np.square, first)  # which promotes booleans differently
    return _in_class_of_operand(registry.FUNCTIONS[ufunc](*operands), operands)
