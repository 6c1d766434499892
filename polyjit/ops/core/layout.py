"""Views that only rearrange axes, broadcasting, and the order of axes in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.origin import Failure
from polyjit.ir.sizes import AXES, ONE, ZERO, Shape, Size, Symbol, size
from polyjit.ops.core.array import Array, Step, from_node
from polyjit.ops.core.tracer import facts, tracer


def pack(*items: object) -> tuple[object, ...]:
    return items


def tuple_term(items: Iterable[Term]) -> Term:
    return Apply(pack, tuple(items))


def view(array: Array, position: Sequence[Size], shape: Shape, step: Step | None = None) -> Array:
    """The array whose element at `AXES` is `array[position]`, for a linear `position`."""
    offset = sum((p * stride for p, stride in zip(position, array.strides, strict=True)), ZERO)
    strides = tuple(offset.split(axis)[0] for axis in AXES[: len(shape)])
    return remap(array, position, shape, strides, step)


def remap(array: Array, position: Sequence[Size], shape: Shape, strides: Shape, step: Step | None) -> Array:
    if array.scalar:
        array = from_node(array.scalar, scalar=False)
    steps = array.steps if step is None else (*array.steps, step)
    result = replace(array, index=sizes.apply_map(array.index, position), sizes=shape, strides=strides, steps=steps)
    tracer().views.append((array, result))
    return result


def permute(array: Array, order: Sequence[int]) -> Array:
    if list(order) == list(range(array.ndim)):
        return array
    position = [size(AXES[order.index(axis)]) for axis in range(array.ndim)]
    shape = tuple(array.sizes[axis] for axis in order)
    return view(array, position, shape, Step(np.transpose, (Constant(tuple(order)),)))


def unpermute(array: Array, order: Sequence[int]) -> Array:
    return permute(array, [order.index(axis) for axis in range(len(order))])


def insert_axes(array: Array, axes: Sequence[int]) -> Array:
    """Add axes of length one, at these places in the result."""
    kept = [axis for axis in range(array.ndim + len(axes)) if axis not in axes]
    shape = tuple(array.sizes[kept.index(a)] if a in kept else ONE for a in range(len(kept) + len(axes)))
    step = Step(np.expand_dims, (Constant(tuple(axes)),))
    return view(array, [size(AXES[axis]) for axis in kept], shape, step) if axes else array


def along(vector: Array, axis: int, ndim: int) -> Array:
    """A vector as one axis of an array whose others have length one."""
    return insert_axes(vector, [k for k in range(ndim) if k != axis])


def memory_order(*arrays: Array) -> list[int]:
    """The axes of an elementwise result from outermost to innermost, as NumPy's order "K" has them."""
    steps = [[abs(facts().typical(stride)) for stride in real_strides(array)] for array in arrays]

    def inside(a: int, b: int) -> bool | None:
        votes = [step[a] < step[b] for step in steps if step[a] and step[b]]
        return all(votes) if votes else None  # a conflict keeps C order

    return _insertion_sorted(reversed(range(arrays[0].ndim)), inside)[::-1]


def joined_order(pieces: Sequence[Array]) -> list[int]:
    """The same for a concatenation. NumPy sorts its axes from the other end, and a stride of zero has a vote."""

    def outside(a: int, b: int) -> bool | None:
        voters = [piece for piece in pieces if not any(facts().same(piece.sizes[k], 1) for k in (a, b))]
        steps = [[abs(facts().typical(piece.strides[k])) for k in (a, b)] for piece in voters]
        return all(first > second for first, second in steps) if steps else None

    return _insertion_sorted(range(pieces[0].ndim), outside)


def _insertion_sorted(axes: Iterable[int], precedes: Callable[[int, int], bool | None]) -> list[int]:
    """Each axis moves forward until it meets one that it does not precede. It may pass those with no verdict."""
    order: list[int] = []
    for axis in axes:
        place = len(order)
        for other in reversed(range(len(order))):
            verdict = precedes(axis, order[other])
            if verdict is False:
                break
            place = other if verdict else place
        order.insert(place, axis)
    return order


def real_strides(array: Array) -> list[Size]:
    return [ZERO if facts().same(n, 1) else stride for n, stride in zip(array.sizes, array.strides, strict=True)]


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    padded = [(ONE,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(reduce(_broadcast_size, column) for column in zip(*padded, strict=True))


def _broadcast_size(a: Size, b: Size) -> Size:
    known = facts()
    if known.same(b, 1) or _agree(a, b):
        return a
    if known.same(a, 1):
        return b
    if not (known.known(a) and known.known(b)):
        # Either may turn out to be 1. `broadcast` checks them against the result.
        extent = bind(_pick(_equals(a, ONE), b, a), "n", lower=0)
        known.limit(extent, sizes.maximum(a, b))
        return extent
    if known.value(a) == known.value(b):
        known.equal(a, b)
        return a
    unit, other = (a, b) if known.value(a) == 1 else (b, a)
    if not known.equal(unit, 1):
        raise ValueError("operands could not be broadcast together")
    return other


def broadcast(array: Array, shape: Shape, error: type[Exception] = ValueError) -> Array:
    """`error` is for sizes from data that turn out not to fit."""
    extra = len(shape) - array.ndim
    if extra < 0:
        raise ValueError("the operand has more dimensions than the result")
    if not extra and all(map(facts().same, array.sizes, shape)):
        return array
    position = [_source(have, shape[extra + a], size(AXES[extra + a]), error) for a, have in enumerate(array.sizes)]
    strides = [ZERO if entry == 0 else stride for entry, stride in zip(position, array.strides, strict=True)]
    return remap(array, position, shape, (*[ZERO] * extra, *strides), None)


def fit(array: Array, shape: Shape) -> Array:
    """Broadcast for assignment, which also drops leading axes of length one."""
    while array.ndim > len(shape):
        require_equal(array.sizes[0], ONE, "could not broadcast the value to the shape of the target")
        array = array[0, ...]
    return broadcast(array, shape)


def _source(have: Size, want: Size, position: Size, error: type[Exception]) -> Size:
    """Where along an axis of length `have` to read, for a position along one of length `want`."""
    known = facts()
    if _agree(have, want):
        return position
    if known.same(have, 1):
        return ZERO
    if not (known.known(have) and known.known(want)):
        fits = tracer().emit("map", (_equals(have, want), _equals(have, ONE)), BOOL, (), function="bitwise_or")
        message = "could not broadcast an axis of size {} to size {}"
        check(fits, error, message, size_node(have), size_node(want))
        return position * sizes.minimum(have - 1, 1)
    if known.value(have) == known.value(want) and known.equal(have, want):
        return position
    if known.equal(have, 1):
        return ZERO
    raise ValueError("could not broadcast the operand to the shape of the result")


def require_equal(a: Size, b: Size, message: str, error: type[Exception] = ValueError) -> None:
    if facts().known(a - b):
        if not facts().equal(a, b):
            raise error(message)
    else:
        check(_equals(a, b), error, message)
        tracer().remember(("equal", frozenset([a, b])), True)


def _agree(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every call, or have been checked to be."""
    return facts().same(a, b) or bool(tracer().recall(("equal", frozenset([a, b]))))


def require_at_least(a: Size, b: Size | int, error: type[Exception], message: str) -> None:
    if not facts().always_at_least(a, b):
        if facts().known(a - b):
            raise error(message)
        check(compare_sizes("greater_equal", a, size(b)), error, message)


def size_node(value: Size) -> Node:
    return tracer().emit("index", (), INT64, (), index=(value,))


def compare_sizes(function: str, a: Size, b: Size) -> Node:
    return tracer().emit("map", (size_node(a), size_node(b)), BOOL, (), function=function)


def _equals(a: Size, b: Size) -> Node:
    return compare_sizes("equal", a, b)


def _pick(condition: Node, a: Size, b: Size) -> Node:
    return tracer().emit("map", (condition, size_node(a), size_node(b)), INT64, (), function="where")


def check(condition: Node, error: type[BaseException], message: str, *values: Node) -> None:
    if (predicate := tracer().predicate) is not None:
        idle = tracer().emit("map", (predicate,), BOOL, (), function="invert")
        condition = tracer().emit("map", (condition, idle), BOOL, condition.shape, function="bitwise_or")
    tracer().emit("check", (condition, *values), BOOL, condition.shape, failure=Failure(error, message))


def bind_count(value: Node, most: Size | None) -> Size:
    """A number of items that data decides."""
    count = bind(value, "count", 0)
    facts().limit(count, most)
    return count


def bind(value: Node, name: str, lower: int | None = None, upper: Size | int | None = None) -> Size:
    """A size for an int64 scalar that comes from data."""
    return value.index[0] if value.op == "index" else _symbol_for(value, name, lower, upper)


def abbreviate(value: Size, name: str, lower: Size, upper: Size) -> Size:
    """One symbol for a clamped size that depends on data. Spelled out in every access, it would help no analysis."""
    from_data = any(tracer().recall(("from data", symbol)) for symbol in value.symbols)
    clamped = any(part.kind in ("min", "max") for part in value.compounds())
    if not (from_data and clamped):
        return value
    short = _symbol_for(size_node(value), name, lower, upper if facts().known(upper) else None)
    facts().limit(short, upper)
    return short


def _symbol_for(value: Node, name: str, lower: Size | int | None, upper: Size | int | None) -> Size:
    if (symbol := tracer().recall(("bind", value))) is None:
        symbol = Symbol(value.origin.name or name, lower, upper)
        tracer().emit("bind", (value,), INT64, (), symbol=symbol)
        tracer().remember(("bind", value), symbol)
        tracer().remember(("from data", symbol), True)
    return size(symbol)


def larger(usual: Size, other: Size) -> Size:
    """The maximum, as one of the two wherever a guard can decide which."""
    if facts().always_at_least(usual, other):
        return usual
    return other if facts().always_at_least(other, usual) else sizes.maximum(usual, other)


def smaller(usual: Size, other: Size) -> Size:
    chosen = larger(-usual, -other)
    return -chosen if chosen in (-usual, -other) else sizes.minimum(usual, other)
