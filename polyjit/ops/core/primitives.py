"""The graph's primitives as functions on arrays. They broadcast, and neither promote nor accept Python values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.functions import COMPARISONS
from polyjit.ir.graph import PURE, Node
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import facts, tracer

MAX_TABLE = 65_536


def constant(value: object, dtype: DType) -> Array:
    """A Python or NumPy constant, converted by NumPy's rules."""
    if not dtypes.supported(dtype):
        raise Unsupported(f"the dtype {dtype} is not supported; use a boolean, integer, float or complex dtype")
    real = np.array(value, dtype)
    if real.ndim == 0:
        return from_node(tracer().emit("const", (), dtype, (), value=real.item()))
    if real.size > MAX_TABLE:
        raise Unsupported(f"a constant array has more than {MAX_TABLE} elements; pass it as an argument")
    shape = tuple(map(sizes.size, real.shape))
    return from_node(tracer().emit("table", (), dtype, shape, contents=tuple(real.ravel().tolist())))


def constant_value(array: Array) -> complex | None:
    """The value of a constant scalar, and None for any other array."""
    node = array.scalar
    return node.value if node and node.op == "const" else None


def positions(shape: Shape, value: Size) -> Array:
    """An int64 array that holds a function of `AXES`."""
    return from_node(tracer().emit("index", (), INT64, shape, index=(value,)))


def apply(function: str, *operands: Array, dtype: DType | None = None) -> Array:
    shape = layout.broadcast_shapes(*(operand.sizes for operand in operands))
    spread = {k: layout.broadcast(operand, shape) for k, operand in enumerate(operands) if operand.ndim}
    order = layout.memory_order(*spread.values()) if spread else []
    args = [layout.permute(spread[k], order) if k in spread else operand for k, operand in enumerate(operands)]
    return layout.unpermute(apply_in_order(function, *args, dtype=dtype), order)


def apply_in_order(function: str, *operands: Array, dtype: DType | None = None) -> Array:
    """A C-ordered result, from operands that are scalars or have its shape."""
    if dtype is None:
        dtype = BOOL if function in COMPARISONS else operands[-1].dtype
    shape = max((operand.sizes for operand in operands), key=len)
    args = tuple(operand.read() for operand in operands)
    return from_node(tracer().emit("map", args, dtype, shape, function=function))


def cast(array: Array, dtype: DType) -> Array:
    """The array itself, if it has that dtype."""
    return array if dtypes.same_class(array.dtype, dtype) else apply("cast", array, dtype=dtype)


def parts(array: Array) -> tuple[Array, Array]:
    """Copies of the real and the imaginary part of a complex array."""
    dtype = dtypes.part_of(array.dtype)
    return apply("real", array, dtype=dtype), apply("imag", array, dtype=dtype)


def join(real: Array, imag: Array) -> Array:
    """The complex array with these parts."""
    return apply("complex", real, imag, dtype=np.result_type(real.dtype, np.complex64))


def snapshot(array: Array) -> Node:
    """The present contents, as a value that later stores leave alone."""
    node = array.read()
    if node.op in PURE and node.op != "view":
        return node
    return tracer().emit("map", (node,), node.dtype, node.shape, function="copy")


def copy(array: Array, order: Sequence[int] | None = None) -> Array:
    """A new array, with its axes in this order in memory, or else in the same order. Never a scalar."""
    order = layout.memory_order(array) if order is None else order
    return layout.unpermute(from_node(snapshot(layout.permute(array, order)), scalar=False), order)


def replica(array: Array) -> Array:
    """A copy that takes the array's place in the user's code, and so has its byte order too."""
    result = copy(array)
    result.storage.swapped = array.swapped
    return result


def in_c_order(array: Array) -> Array:
    """For an array that nothing else refers to: itself, or a copy if its axes lie in another order."""
    order = list(range(array.ndim))
    return array if layout.memory_order(array) == order else copy(array, order)


def as_scalar(array: Array) -> Array:
    return from_node(snapshot(array))


def reduce(function: str, array: Array, axes: Sequence[int]) -> Array:
    order = layout.memory_order(array)
    kept = [axis for axis in order if axis not in axes]
    if not axes:
        return as_scalar(array) if not kept else copy(array)
    node = tracer().emit(
        "reduce",
        (layout.permute(array, order).read(),),
        array.dtype,
        tuple(array.sizes[axis] for axis in kept),
        function=function,
        axes=tuple(sorted(order.index(axis) for axis in axes)),
    )
    return layout.unpermute(from_node(node), [sorted(kept).index(axis) for axis in kept])


def scan(function: str, array: Array, axis: int) -> Array:
    order = layout.memory_order(array)
    operand = layout.permute(array, order).read()
    node = tracer().emit("scan", (operand,), array.dtype, operand.shape, function=function, axes=(order.index(axis),))
    return layout.unpermute(from_node(node), order)


def lookup(function: str, tables: Sequence[Array], keys: Array, dtype: DType = INT64) -> Array:
    """One of `ir.lookups` for each key, in C order."""
    args = (*(table.read() for table in tables), keys.read())
    return from_node(tracer().emit("lookup", args, dtype, keys.sizes, function=function))


def choose(condition: Size, a: Array, b: Array) -> Array:
    """`a` where a function of `AXES` is nonnegative, else `b`. Either may be out of range where it is not chosen."""
    return from_node(tracer().emit("choose", (a.read(), b.read()), a.dtype, a.sizes, index=(condition,)))


def empty(shape: Shape, dtype: DType) -> Array:
    return from_node(tracer().emit("mutable", (), dtype, shape), scalar=False)


def gather(array: Array, position: Shape, shape: Shape, operands: Sequence[Array]) -> Array:
    """A new array of `array[position]`, where `position` may mention `OPERANDS`, which must be in range."""
    base = array.scalar or tracer().version(array.storage)
    args = (base, *(operand.read() for operand in operands))
    node = tracer().emit("view", args, base.dtype, shape, index=sizes.apply_map(array.index, position))
    return from_node(tracer().emit("map", (array.through_lenses(node),), array.dtype, shape, function="copy"))


def take(vector: Array, index: Array) -> Array:
    """`vector[index]`, for an index that is sure to be in range and not negative."""
    return gather(vector, (sizes.size(sizes.OPERANDS[0]),), index.sizes, [index])


def scatter(array: Array, position: Shape, value: Array, operands: Sequence[Array], combine: str = "") -> None:
    """Put each element of `value` at `array[position]`, in C order. See `assign` for a boolean operand."""
    if not array.writeable:
        raise ValueError("assignment destination is read-only")
    while array.lenses:
        (function, _), array = array.lenses[-1], replace(array, lenses=array.lenses[:-1])
        if function in ("real", "imag"):
            real, imag = parts(gather(array, position, value.sizes, operands))
            value = join(value, imag) if function == "real" else join(real, value)
        else:
            value = apply(function, value, dtype=array.dtype)
    storage = array.storage
    args = (value.read(), *(operand.read() for operand in operands))
    old = tracer().writable_version(storage)
    storage.is_read |= bool(combine)
    index = sizes.apply_map(array.index, position)
    tracer().update(storage, tracer().emit("store", (old, *args), old.dtype, old.shape, index=index, function=combine))


def _moves(target: Array, value: Array) -> Array | None:
    """Whether `target[...] = value` moves anything, or None if it is sure to.

    NumPy writes nothing if both are one view of the caller's memory, as in `x[i] = x[j]` where `i == j`.
    """
    is_alike = (value.storage, value.lenses, value.ndim) == (target.storage, target.lenses, target.ndim)
    if not (is_alike and target.storage.external and target.ndim):
        return None
    known, gaps = facts(), list[Size]()
    for ours, theirs in zip(target.index, value.index, strict=True):
        gap = known.normal(ours - theirs)
        for axis in sizes.AXES[: target.ndim]:
            slope, gap = gap.split(axis)
            gaps.append(slope)
        gaps.append(gap)
    if not sizes.symbols_of(gaps).isdisjoint(sizes.AXES):
        return None
    if any(known.evident(gap - 1) or known.evident(-gap - 1) for gap in gaps):
        return None
    if not all(known.equal(gap, 0) for gap in gaps if known.known(gap)):
        return None
    zero, moves = constant(0, INT64), constant(False, BOOL)
    for gap in (gap for gap in gaps if not known.known(gap)):
        moves = apply("bitwise_or", moves, apply("not_equal", positions((), gap), zero))
    return moves


def assign(target: Array, value: Array, where: Array | None = None) -> None:
    """`target[...] = value`, for a value and a mask that broadcast to it.

    What the mask skips keeps its value. In the caller's memory it must not even be written, so the store gets the mask.
    """
    order = layout.memory_order(target)
    if (moves := _moves(target, value)) is not None:
        where = moves if where is None else apply("bitwise_and", where, moves)

    def aligned(array: Array) -> Array:
        return layout.permute(layout.broadcast(array, target.sizes), order)

    value = cast(value, target.dtype)
    masks = [aligned(where)] if where is not None and target.storage.external else []
    value = aligned(value if where is None else apply("where", where, value, target))
    target = layout.permute(target, order)
    if target.writeable and target.is_whole and tracer().owns(target.storage):
        tracer().update(target.storage, snapshot(value))  # nothing of the old contents remains
    else:
        scatter(target, sizes.identity_map(target.ndim), value, masks)
