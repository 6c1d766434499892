"""Calls of C functions that only compute their results from their operands.

Such a call is dead code if nothing reads it, and a loop around it may be threaded. `ir.origin.Native` has the C side.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.graph import Node
from polyjit.ir.interface import Constant
from polyjit.ir.origin import Native, Routine
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, SizeLike, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import facts, tracer


def address(name: str, value: int) -> Size:
    """An address that is fixed in this process. It is an input, so that the program's key and its C do not have it."""
    if (known := tracer().recall(("address", value))) is None:
        tracer().remember(("address", value), known := facts().define(name, value, Constant(value)))
    assert isinstance(known, Size)
    return known


@dataclass(frozen=True)
class Result:
    shape: Shape
    dtype: DType

    @property
    def real_dtype(self) -> DType:
        return dtypes.part_of(self.dtype) if self.dtype.kind == "c" else self.dtype

    @property
    def real_shape(self) -> Shape:
        return (*self.shape, size(2)) if self.dtype.kind == "c" else self.shape


def offsets(results: Sequence[Result]) -> list[Size]:
    """Several results share one array of their one real dtype. This is where each starts, and where the last ends."""
    return list(itertools.accumulate((sizes.product(result.real_shape) for result in results), initial=ZERO))


def call(
    name: str,
    function: Native,
    operands: Sequence[Array],
    results: Sequence[Result],
    *,
    work: SizeLike,
    count: SizeLike = 1,
    numbers: Sequence[SizeLike] = (),
    overwrites: bool = False,
) -> list[Array]:
    """New C-ordered arrays. The function gets `work`, `count` and the other numbers, in that order.

    It handles `count` items, each of which costs about `work` additions. A `work` of 0 keeps it from our threads.
    """
    nodes, routine = (
        tuple(operand.read() for operand in operands),
        Routine(name, raises=(), overwrites=overwrites, native=function),
    )
    guard_dense(nodes)
    whole, index = packed(results), tuple(map(size, (work, count, *numbers)))
    node = tracer().emit("call", nodes, whole.dtype, whole.shape, routine=routine, index=index)
    return unpacked(from_node(node, scalar=False), results)


def guard_dense(operands: Sequence[Node]) -> None:
    """Notes which of the caller's arrays have their rows end to end, so that a routine can read those in place."""
    for node in operands:
        if node.op == "input":
            all(map(facts().equal, node.index, sizes.contiguous_strides(node.shape)))


def packed(results: Sequence[Result]) -> Result:
    """The one array that a call gives."""
    return results[0] if len(results) == 1 else Result((offsets(results)[-1],), results[0].real_dtype)


def unpacked(whole: Array, results: Sequence[Result]) -> list[Array]:
    if len(results) == 1:
        return [whole]
    return [_part(whole, start, result) for start, result in zip(offsets(results), results, strict=False)]


def _part(whole: Array, start: Size, result: Result) -> Array:
    shape = result.real_shape
    steps = zip(AXES, sizes.contiguous_strides(shape), strict=False)
    view = layout.view(whole, [sum((size(axis) * step for axis, step in steps), start)], shape)
    part = primitives.join(view[..., 0], view[..., 1]) if result.dtype.kind == "c" else view
    return primitives.copy(part, range(part.ndim))
