"""Keeps the elements that a result does not use out of its gradient.

In `np.where(x > 0, np.sqrt(x), 0)` the cotangent of the root is zero where `x` is negative, and the slope there is NaN.
Their product must be zero. That takes a test for each element, so only the values that may be partly unused get one.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from polyjit.ir import sizes
from polyjit.ir.dtypes import part_of
from polyjit.ir.graph import Node
from polyjit.transforms.builder import Builder, Normal, axes_map, is_contraction, used_axes, without_broadcast
from polyjit.transforms.gradient.activity import dependences, reached
from polyjit.transforms.gradient.extremes import EXTREMES

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")


def partly_used(nodes: Sequence[Node], active: set[Node], outputs: Sequence[Node], normal: Normal) -> set[Node]:
    """The active nodes from which every path to an output leaves some elements out.

    The test costs a product of matrices a pass over each operand, so only a mask reaches through one. Slices, gathers
    and activations such as a ReLU stop there.
    """
    edges = [edge for edge in dependences(nodes) if active.issuperset(edge)]
    unmasked = reached(outputs, ((user, source) for user, source in edges if not _masks(user, source)))
    roots = [*outputs, *filter(is_contraction, unmasked)]
    return active - reached(roots, ((user, source) for user, source in edges if not _selects(user, source, normal)))


def _selects(user: Node, source: Node, normal: Normal) -> bool:
    """Whether `user` may take only some elements of `source`."""
    if user.op == "view":
        shown = sizes.product(user.shape[axis] for axis in used_axes(user))
        return len(user.args) > 1 or normal(shown) != normal(sizes.product(source.shape))
    if user.op == "store" and not user.function:
        return source is user.args[0]
    return user.op == "choose" or user.function in ("where", *EXTREMES)


def _masks(user: Node, source: Node) -> bool:
    """Whether `user` is a selection that may be there to drop missing data."""
    if user.op == "view" and len(user.args) > 1:  # `x[mask]` gathers at the positions that a lookup selects
        return any(map(_is_selected, user.args[1:]))
    if user.op != "map" or user.function != "where":
        return False
    test = _origin(user.args[0])
    if test.op != "map" or test.function not in _ORDERINGS:
        return True
    compared = list(map(_origin, test.args))
    is_activation = any(_origin(side) in compared for side in user.args[1:] if side.shape)
    is_triangle = all(part.op in ("index", "const") for part in compared)
    return not (is_activation or is_triangle)


def _is_selected(index: Node) -> bool:
    """With a mask of several axes, each index is computed from the position."""
    index = _origin(index)
    return (
        index.op == "store" or index.function == "select" or (index.op == "map" and any(map(_is_selected, index.args)))
    )


def _origin(node: Node) -> Node:
    while node.op == "view" or (node.op == "map" and node.function == "copy"):
        node = node.args[0]
    return node


def without_unused(build: Builder, g: Node, term: Node) -> Node:
    """A term that is the cotangent `g` times a slope, with zero where `g` is zero and the slope is not finite.

    Finite terms pass unchanged even there, because their own derivative by `g` is not zero.
    """
    if _is_uniform(g, term):
        return term
    if is_contraction(term) and term.args[0] is g:
        return build.apply("multiply", g, _finite_where_unused(build, g, term.args[1]))
    lost = build.apply("bitwise_and", _is_zero(build, g), _is_nan(build, term))
    return build.apply("where", lost, build.const(0, term.dtype), term)


def _is_uniform(g: Node, term: Node) -> bool:
    """Whether the term only selects from `g`, or scales all of it alike."""
    if term is g or term.op != "map":
        return term is g
    if term.function in ("multiply", "divide"):
        return bool(term.shape) and not _origin(term.args[1]).shape and _is_uniform(g, term.args[0])
    operands = term.args[1:] if term.function == "where" else term.args
    selects = term.function in ("where", "negative", "cast", "real", "imag", "complex")
    return selects and all(operand.op == "const" or _is_uniform(g, operand) for operand in operands)


def _finite_where_unused(build: Builder, g: Node, factor: Node) -> Node:
    """A factor of a product of matrices, with zero for each NaN or infinity that meets only zeros of `g`."""
    (values, index), (cotangent, _) = without_broadcast(factor), without_broadcast(g)
    own, shared = used_axes(factor), [axis for axis in used_axes(g) if axis in used_axes(factor)]
    others = [k for k, axis in enumerate(used_axes(g)) if axis not in shared]
    idle = build.reduce("bitwise_and", _is_zero(build, build.add(cotangent)), others)
    idle = build.view(idle, axes_map(map(own.index, shared)), values.shape)
    difference = build.apply("subtract", build.add(values), values)
    lost = build.apply("bitwise_and", idle, build.apply("not_equal", difference, difference))
    return build.view(build.apply("where", lost, build.const(0, values.dtype), values), index, factor.shape)


def _is_zero(build: Builder, node: Node) -> Node:
    tests = (build.apply("equal", part, build.const(0, part.dtype)) for part in _parts(build, node))
    return reduce(partial(build.apply, "bitwise_and"), tests)


def _is_nan(build: Builder, node: Node) -> Node:
    tests = (build.apply("not_equal", part, part) for part in _parts(build, node))
    return reduce(partial(build.apply, "bitwise_or"), tests)


def _parts(build: Builder, node: Node) -> list[Node]:
    if node.dtype.kind != "c":
        return [node]
    return [build.apply(part, node, dtype=part_of(node.dtype)) for part in ("real", "imag")]
