"""The arrays that a wildcard may stand for.

The graph holds only the views that were read, each as one index map. A pattern that slices its parameter needs the
array before the slice, so the tracer notes which array each view was taken of.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.sizes import Shape
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import facts, tracer


@dataclass(frozen=True)
class Window:
    """A node, as it is seen through an array of the program's. With no such array, it is seen whole."""

    node: Node
    through: Array | None = None

    def value(self) -> Array | np.generic:
        if self.node.op == "const" and self.through is None:
            constant: np.generic = self.node.dtype.type(self.node.value)
            return constant
        if (seen := self.through) is None:
            return from_node(self.node)
        return replace(from_node(self.node, scalar=False), index=seen.index, sizes=seen.sizes, strides=seen.strides)


def is_transparent(node: Node) -> bool:
    """Whether a node may come and go with the shapes, layouts and types of the operands."""
    return (node.op == "view" and len(node.args) == 1) or (node.op == "map" and node.function in ("cast", "copy"))


def beneath(node: Node) -> Node:
    while is_transparent(node):
        node = node.args[0]
    return node


def _key(base_shape: Shape, index: Shape, shape: Shape) -> Hashable:
    return tuple(tuple(map(facts().normal, part)) for part in (base_shape, index, shape))


def _key_of(array: Array) -> Hashable:
    return _key(array.storage.shape, array.index, array.sizes)


class Windows:
    """An index map fits any node of its storage's shape, so what was noted stays true as the graph is rewritten."""

    def __init__(self) -> None:
        self._arrays: dict[Hashable, Array] = {}
        self._parents: dict[Hashable, dict[Hashable, None]] = defaultdict(dict)
        for parent, view in tracer().views:
            keys = _key_of(parent), _key_of(view)
            for key, array in zip(keys, (parent, view), strict=True):
                self._arrays.setdefault(key, array)
            self._parents[keys[1]][keys[0]] = None

    def leading_to(self, operand: Node) -> Iterator[Window]:
        """The arrays from which this operand could have come by views and casts, the plainest first."""
        if is_transparent(operand):
            yield from self.leading_to(operand.args[0])
        if operand.op == "view" and is_transparent(operand):
            key = _key(operand.args[0].shape, operand.index, operand.shape)
            if key in self._arrays:
                yield from self._ancestors(operand.args[0], key)
                return
        yield Window(operand)
        yield from self._ancestors(operand, self._whole(operand))

    def _whole(self, node: Node) -> Hashable:
        return _key(node.shape, sizes.identity_map(len(node.shape)), node.shape)

    def _ancestors(self, base: Node, key: Hashable) -> Iterator[Window]:
        found = [key]
        for child in found:
            found += [parent for parent in self._parents.get(child, ()) if parent not in found]
        whole = self._whole(base)
        return (Window(base, self._arrays[key]) for key in reversed(found) if key != whole)
