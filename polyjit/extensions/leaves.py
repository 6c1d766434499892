"""Between the numbers and arrays of a program that is being captured, and single nodes of its graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from polyjit.extensions import containers
from polyjit.ir.dtypes import COMPLEX128, FLOAT64
from polyjit.ir.graph import Node
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Shape
from polyjit.ops.core import layout, mixed, primitives
from polyjit.ops.core.array import Array, Symbolic, from_node
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.mixed import Flag, Mixed, Number
from polyjit.ops.core.scalars import PyComplex, PyFloat, kind_of
from polyjit.ops.core.tracer import facts, tracer
from polyjit.transforms.builder import Builder


def _kind(value: object) -> str:
    """As that of a dtype, and empty for anything but a number or an array."""
    if isinstance(value, Mixed):  # such as a sum of floats that starts as the int 0
        return max((option.dtype.kind for option in value.type.options), key="buifc".index)
    if isinstance(value, Array | np.generic):
        return value.dtype.kind
    return np.dtype(kind).kind if (kind := kind_of(value)) else ""


def is_real(value: object) -> bool:
    return _kind(value) == "f"


def is_inexact(value: object) -> bool:
    return _kind(value) in ("f", "c")


def require_inexact(value: object, what: str) -> None:
    if not is_inexact(value):
        if isinstance(value, Symbolic) and not kind_of(value):
            as_array(value)  # gives the reason, if this is a value that cannot be compiled at all
        kind = value.dtype if isinstance(value, Array | np.generic) else (kind_of(value) or type(value)).__name__
        raise TypeError(f"{what} must be floats or arrays of floats, in tuples, lists or dicts; got {kind}")


def shape_text(shape: Shape) -> str:
    return str(tuple(facts().value(n) if facts().known(n) else n for n in shape))


def builder() -> Builder:
    """One whose nodes join the block that is being captured."""
    build = Builder(facts().normal, Origin(*tracer().where))
    build.nodes = tracer().scopes[-1].nodes
    return build


@dataclass(frozen=True, eq=False)
class Leaf:
    """The present contents of a value, and how to present another node as it was."""

    node: Node
    order: tuple[int, ...]  # the value's axes, in the order in which the node has them
    is_scalar: bool
    is_python: Flag

    @staticmethod
    def of(value: object) -> Leaf:
        if isinstance(value, Mixed):
            return Leaf._of_mixed(value)
        array = as_array(value)
        order = tuple(layout.memory_order(array))
        return Leaf(layout.permute(array, order).read(), order, array.scalar is not None, bool(kind_of(value)))

    @staticmethod
    def _of_mixed(number: Mixed) -> Leaf:
        """It is a float on every path: Python's or else NumPy's, in the dtype that arithmetic would give it."""
        of_numpy = [option for option in number.type.options if not option.python]
        dtype = np.result_type(0.0 if is_real(number) else 0j, *(option.dtype for option in of_numpy))
        is_python = mixed.pick(number.reaches(of_numpy[0].rank), False, True) if of_numpy else True
        return Leaf(number.converted(dtype).read(), (), True, is_python)

    def marked(self, marker: str) -> Leaf:
        return replace(self, node=builder().apply(marker, self.node))

    def array(self, node: Node) -> Array:
        return layout.unpermute(from_node(node, scalar=self.is_scalar), self.order)

    def value(self, node: Node | None = None) -> Number:
        array = self.array(node or self.node)
        if self.is_python is False:
            return array
        is_complex = array.dtype.kind == "c"
        number = (
            PyComplex(primitives.cast(array, COMPLEX128)) if is_complex else PyFloat(primitives.cast(array, FLOAT64))
        )
        return mixed.select(self.is_python, number, array)

    def aligned(self, value: object, what: str) -> Node:
        """A value of the same shape, as a node like this one. None is zero."""
        if value is None:
            return builder().zeros_like(self.node)
        array, shape = as_array(value), self.array(self.node).sizes
        message = f"{what} must have the shape {shape_text(shape)}, and has {shape_text(array.sizes)}"
        if array.ndim != len(shape):
            raise ValueError(message)
        for have, want in zip(array.sizes, shape, strict=True):
            layout.require_equal(have, want, message)
        return primitives.cast(layout.permute(array, self.order), self.node.dtype).read()


def inexact_leaves(value: object) -> list[Leaf | None]:
    """One for each leaf of the containers, with None for those that are neither floats nor complex."""
    return [Leaf.of(leaf) if is_inexact(leaf) else None for leaf in containers.leaves(value)]
