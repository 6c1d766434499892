"""Leaves one step to NumPy, as `call` nodes. Each of those takes and gives arrays of the back end's dtypes only."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polyjit.ir import dtypes
from polyjit.ir.dtypes import FLOAT16, INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.origin import Kept, Routine
from polyjit.ir.sizes import Shape, Size, size
from polyjit.ops.core import effects, layout, orders, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.conversion import as_array, as_dtype, is_symbolic
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import kind_of
from polyjit.ops.numpy import bits


@dataclass(frozen=True)
class FromData:
    """In a shape: an extent that is known only once the routine has run."""

    most: Size | None = None


FROM_DATA = FromData()

Shapes = Sequence[Sequence[Size | FromData]]
NDArray = np.ndarray[Any, Any]


Argument = Callable[[Sequence[NDArray]], Any]  # makes one of a routine's arguments from all the operands


def delegate(function: Any, shapes: Shapes, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, whose results have these shapes. A trial on tiny arrays shows their types."""
    operands: list[Array] = []

    def operand(value: Any) -> Argument:
        if isinstance(value, list | tuple):
            kind, items = list if isinstance(value, list) else tuple, list(map(operand, value))
            return lambda arrays: kind([item(arrays) for item in items])
        operands.append(array := as_array(value))
        return imported(len(operands) - 1, array.dtype, kind_of(value) is not None, array.scalar is not None)

    def argument(value: Any) -> Argument:
        # Constants beside a symbolic value are passed too, or the trial might get a range such as (5, 1).
        return operand(value) if is_symbolic(value) else lambda _: value

    positional, named = list(map(argument, args)), {name: argument(value) for name, value in kwargs.items()}

    def run(*arrays: NDArray) -> Any:
        return function(*[make(arrays) for make in positional], **{name: make(arrays) for name, make in named.items()})

    with warnings.catch_warnings(action="ignore"):
        trial = run(*(exported(_sample(operand)) for operand in operands))
    package = "scipy.special" if isinstance(function, np.ufunc) else function.__module__  # NumPy's are all compiled
    name = f"{package}.{function.__name__}".removeprefix("numpy.")
    nodes = tuple(plain(operand).read() for operand in operands)
    if isinstance(trial, tuple):
        return tuple.__new__(type(trial), _results(name, run, nodes, shapes, trial))
    if not any(isinstance(extent, FromData) for extent in shapes[0]):
        return _receive(name, lambda kept, *arrays: run(*arrays), nodes, _filled(shapes[0], []), trial)
    return _results(name, lambda *arrays: (run(*arrays),), nodes, shapes, (trial,))[0]


def _results(
    name: str,
    run: Callable[..., Any],
    nodes: tuple[Node, ...],
    shapes: Shapes,
    trials: tuple[Any, ...],
) -> list[Array]:
    """A first call keeps the results and reports their unknown extents. One more call fetches each."""
    unknown = [
        (k, axis, n) for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if isinstance(n, FromData)
    ]

    def start(kept: Kept, *arrays: NDArray) -> list[int]:
        kept[start] = results = run(*(array.copy() for array in arrays))  # a result may be one of them
        return [results[k].shape[axis] for k, axis, _ in unknown] or [0]

    def fetch(k: int, kept: Kept, _: NDArray) -> Any:
        return kept[start][k]

    report = from_node(effects.call(Routine(name, start), nodes, INT64, (size(len(unknown) or 1),)))
    extents = [layout.bind_count(report[k].read(), n.most) for k, (_, _, n) in enumerate(unknown)]
    return [
        _receive(name, partial(fetch, k), (report.read(),), _filled(shape, extents), trial)
        for k, (shape, trial) in enumerate(zip(shapes, trials, strict=True))
    ]


def _filled(shape: Sequence[Size | FromData], extents: list[Size]) -> Shape:
    return tuple(extents.pop(0) if isinstance(extent, FromData) else extent for extent in shape)


def _receive(name: str, function: Callable[..., Any], nodes: tuple[Node, ...], shape: Shape, trial: Any) -> Array:
    dtype = as_dtype(trial.dtype)
    routine = Routine(name, lambda kept, *arrays: exported(np.asarray(function(kept, *arrays), dtype)))
    plain_shape = (*shape, size(2)) if dtype.kind == "c" else shape
    node = effects.call(routine, nodes, exported(np.zeros((), dtype)).dtype, plain_shape)
    result = from_node(node, scalar=False)
    if dtype.kind == "c":
        result = primitives.join(result[..., 0], result[..., 1])
    elif dtype == FLOAT16:
        result = bits.bitcast(result, dtype)
    return (
        primitives.as_scalar(result) if isinstance(trial, np.generic) else orders.as_in_trial(xp.asarray(result), trial)
    )


def plain(array: Array) -> Array:
    """In the back end's dtypes: a complex number as a last axis of two, and a float16 as its bits."""
    if array.dtype.kind == "c":
        return xp.stack(primitives.parts(array), -1)
    return bits.bitcast(array, bits.unsigned(2)) if array.dtype == FLOAT16 else array


def exported(array: NDArray) -> NDArray:
    """The same for a real ndarray."""
    if array.dtype.kind == "c":
        return array[..., None].view(dtypes.part_of(array.dtype))
    return array.view(np.uint16) if array.dtype == FLOAT16 else array


def imported(position: int, dtype: DType, is_python: bool, is_scalar: bool) -> Argument:
    """The way back, for the operand at this position."""

    def make(arrays: Sequence[NDArray]) -> Any:
        array = arrays[position].view(dtype)
        array = array[..., 0] if dtype.kind == "c" else array
        return array.item() if is_python else array[()] if is_scalar else array

    return make


def _sample(array: Array) -> NDArray:
    """Valid for every routine: ones, or identity matrices."""
    values = np.broadcast_to(np.eye(2) if array.ndim > 1 else 1, (2,) * array.ndim)
    return orders.in_order(values.astype(array.dtype), layout.memory_order(array))
