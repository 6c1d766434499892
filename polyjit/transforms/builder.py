"""Makes nodes for the passes that add computation of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType, Number
from polyjit.ir.functions import COMPARISONS
from polyjit.ir.graph import PURE, Node, NodeFields, Op, Region
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, Symbol, size

Normal = Callable[[Size], Size]  # applies the equalities between sizes that the guards establish


def axes_map(axes: Iterable[int]) -> Shape:
    """The index by which a base is read along these axes of a view."""
    return tuple(size(AXES[axis]) for axis in axes)


def _only(axes: Sequence[int], rank: int) -> Shape:
    """The index by which a view has these axes of its base, and stands at 0 on the others."""
    return tuple(size(AXES[axes.index(axis)]) if axis in axes else ZERO for axis in range(rank))


def used_axes(view: Node) -> list[int]:
    """The axes along which a view moves through its base."""
    mentioned = sizes.symbols_of(view.index)
    return [axis for axis in range(len(view.shape)) if len(view.args) > 1 or AXES[axis] in mentioned]


def broadcasts(node: Node) -> bool:
    if node.op != "view":
        return False
    used = used_axes(node)
    return any(extent != 1 for axis, extent in enumerate(node.shape) if axis not in used)


def is_contraction(terms: Node) -> bool:
    """Whether a sum of these would be a product of matrices."""
    return terms.op == "map" and terms.function == "multiply" and all(map(broadcasts, terms.args))


def _narrowed(view: Node, axes: Sequence[int]) -> Node:
    index = sizes.apply_map(view.index, _only(axes, len(view.shape)))
    return replace(view, shape=tuple(view.shape[axis] for axis in axes), index=index)


def without_broadcast(view: Node) -> tuple[Node, Shape]:
    """A view of the distinct elements, and the index by which the whole is a view of that."""
    used = used_axes(view)
    return _narrowed(view, used), axes_map(used)


class Builder:
    """Collects the nodes of one block. It merges nothing, since `simplify` will."""

    def __init__(self, normal: Normal, origin: Origin) -> None:
        self.nodes: list[Node] = []
        self.normal = normal
        self.origin = origin  # the line that new nodes are put down to

    def inner(self) -> Builder:
        return Builder(self.normal, self.origin)

    def shape(self, node: Node) -> Shape:
        return tuple(map(self.normal, node.shape))

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node

    def node(
        self, op: Op, args: Iterable[Node], dtype: DType, shape: Iterable[Size], **fields: Unpack[NodeFields]
    ) -> Node:
        return Node(op, tuple(args), dtype, tuple(shape), Origin(self.origin.file, self.origin.line), **fields)

    def emit(
        self, op: Op, args: Iterable[Node], dtype: DType, shape: Iterable[Size], **fields: Unpack[NodeFields]
    ) -> Node:
        return self.add(self.node(op, args, dtype, shape, **fields))

    def const(self, value: Number, dtype: DType) -> Node:
        return self.emit("const", (), dtype, (), value=dtypes.convert(value, FLOAT64, dtype))

    def full(self, value: Number, dtype: DType, shape: Shape) -> Node:
        return self.view(self.const(value, dtype), (), shape)

    def zeros_like(self, node: Node) -> Node:
        return self.full(0, node.dtype, node.shape)

    def positions(self, value: Size, shape: Shape = ()) -> Node:
        return self.emit("index", (), INT64, shape, index=(value,))

    def apply(self, function: str, *args: Node, dtype: DType | None = None) -> Node:
        dtype = dtype if dtype is not None else BOOL if function in COMPARISONS else args[-1].dtype
        shape = next((arg.shape for arg in args if arg.shape), ())
        return self.emit("map", args, dtype, shape, function=function)

    def cast(self, node: Node, dtype: DType) -> Node:
        return node if node.dtype == dtype else self.apply("cast", node, dtype=dtype)

    def view(self, base: Node, index: Iterable[Size], shape: Iterable[Size], operands: Iterable[Node] = ()) -> Node:
        index, shape = tuple(index), tuple(map(self.normal, shape))
        if index == sizes.identity_map(len(shape)) and shape == self.shape(base):
            return base
        return self.emit("view", (base, *operands), base.dtype, shape, index=index)

    def along(self, base: Node, axis: int, position: Size, extent: Size) -> Node:
        """A view that changes one axis."""
        index, shape = list(sizes.identity_map(len(base.shape))), list(base.shape)
        index[axis], shape[axis] = position, extent
        return self.view(base, index, shape)

    def flip(self, node: Node, axis: int) -> Node:
        return self.along(node, axis, node.shape[axis] - 1 - AXES[axis], node.shape[axis])

    def take_axes(self, node: Node, axes: Sequence[int]) -> Node:
        return self.view(node, _only(axes, len(node.shape)), (node.shape[axis] for axis in axes))

    def choose(self, condition: Size, a: Node, b: Node) -> Node:
        return self.emit("choose", (a, b), a.dtype, a.shape, index=(condition,))

    def pad(self, node: Node, axis: int, offset: Size, extent: Size, fill: Number = 0) -> Node:
        """The node placed at `offset` on an axis of this extent, and cut off at its ends.

        It is done one side at a time, so that each step is in range even if it is given memory of its own.
        """
        at, length, rest = size(AXES[axis]), self.normal(node.shape[axis]), extent - offset
        if not sizes.nonnegative(length - rest):
            longer = self.along(node, axis, at, sizes.maximum(rest, 0))
            node = self.choose(length - 1 - at, longer, self.full(fill, node.dtype, longer.shape))
        node = self.along(node, axis, at - offset, extent)
        if not sizes.nonnegative(-offset):
            node = self.choose(at - offset, node, self.full(fill, node.dtype, node.shape))
        return node

    def reduce(self, function: str, node: Node, axes: Sequence[int]) -> Node:
        shape = (extent for axis, extent in enumerate(node.shape) if axis not in axes)
        return self.emit("reduce", (node,), node.dtype, shape, function=function, axes=tuple(axes)) if axes else node

    def scan(self, function: str, node: Node, axis: int) -> Node:
        return self.emit("scan", (node,), node.dtype, node.shape, function=function, axes=(axis,))

    def sum(self, node: Node, kept: Sequence[int]) -> Node:
        """The sum over all other axes, with the `kept` ones in this order."""
        shape = self.shape(node)
        summed = [axis for axis in range(len(shape)) if axis not in kept]
        if all(shape[axis] == 1 for axis in summed):
            return self.take_axes(node, kept)
        function = node.function if node.op == "map" else ""
        if function == "negative":
            return self.apply("negative", self.sum(node.args[0], kept))
        if function in ("multiply", "divide"):
            for terms, factor in [node.args, node.args[::-1]][: 2 if function == "multiply" else 1]:
                if terms.shape and (common := self._common_factor(factor, kept)) is not None:
                    return self.apply(function, self.sum(terms, kept), common)
        if is_contraction(node):
            # In the form that `@` gives: the summed axes of the product come last.
            product = self.apply("multiply", *(self.take_axes(arg, [*kept, *summed]) for arg in node.args))
            return self.reduce("add", product, range(len(kept), len(shape)))
        return self.take_axes(self.reduce("add", node, summed), [sorted(kept).index(axis) for axis in kept])

    def _common_factor(self, factor: Node, kept: Sequence[int]) -> Node | None:
        """The factor over the `kept` axes alone, if it is the same all along the others."""
        if not factor.shape:
            return factor
        if factor.op == "view" and factor.args[0].op in PURE and set(used_axes(factor)) <= set(kept):
            return self.add(_narrowed(factor, kept))
        return None

    def store(self, old: Node, value: Node, index: Shape, operands: Iterable[Node] = (), function: str = "") -> Node:
        return self.emit("store", (old, value, *operands), old.dtype, old.shape, index=index, function=function)

    def bind(self, value: Node, name: str) -> Size:
        """A size for an int64 scalar that is not negative."""
        symbol = Symbol(name, 0)
        self.emit("bind", (value,), INT64, (), symbol=symbol)
        return size(symbol)

    def params(self, like: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(self.node("param", (), node.dtype, node.shape) for node in like)

    def results(self, owner: Node) -> list[Node]:
        """Add a loop or a branch, and give the last version of each of its buffers."""
        self.add(owner)
        return [self.emit("result", (owner,), old.dtype, old.shape, value=k) for k, old in enumerate(owner.consumed)]

    def loop(
        self,
        start: Size,
        stop: Size,
        first: Sequence[Node],
        step: Callable[[Builder, Size, Sequence[Node]], list[Node]],
    ) -> list[Node]:
        """`step` takes the body, the counter and the current versions, and gives the next ones."""
        counter, body, params = Symbol("i", start, stop - 1), self.inner(), self.params(first)
        yields = step(body, size(counter), params)
        region = Region(params, tuple(body.nodes), tuple(yields))
        return self.results(self.node("loop", first, BOOL, (), index=(start, stop), symbol=counter, regions=(region,)))
