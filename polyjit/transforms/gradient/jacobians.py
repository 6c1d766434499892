"""A Jacobian, as a loop over the vectors of the standard basis.

Forward mode gives a column for each element of the inputs, and reverse mode a row for each element of the outputs.
The values of the function are computed once, outside that loop.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, size
from polyjit.transforms.builder import Builder

LinearMap = Callable[[Builder, list[Node]], list[Node]]


def matrix_of(build: Builder, apply: LinearMap, domain: Sequence[Node], image: Sequence[Node]) -> list[list[Node]]:
    """The blocks of the matrix of a map from arrays like those of `domain` to arrays like those of `image`.

    The block at `[i][j]` has the axes of `domain[i]`, and then those of `image[j]`.
    """
    if not domain:
        return []
    if len(domain) == 1 and not domain[0].shape:
        return [apply(build, [build.const(1, domain[0].dtype)])]
    *offsets, total = itertools.accumulate((sizes.product(build.shape(node)) for node in domain), initial=ZERO)
    numbers = [offset + _flat_position(build.shape(node)) for offset, node in zip(offsets, domain, strict=True)]

    def step(body: Builder, k: Size, matrices: Sequence[Node]) -> list[Node]:
        def unit(like: Node, number: Size) -> Node:
            is_one = body.apply("equal", body.positions(number, like.shape), body.positions(k))
            return body.cast(is_one, like.dtype)

        rows = apply(body, list(map(unit, domain, numbers)))
        return [
            body.store(matrix, row, (k, *sizes.identity_map(len(row.shape))))
            for matrix, row in zip(matrices, rows, strict=True)
        ]

    def block(like: Node, number: Size, matrix: Node) -> Node:
        rest = map(size, AXES[len(like.shape) : len(like.shape) + len(matrix.shape) - 1])
        return build.view(matrix, (number, *rest), (*like.shape, *matrix.shape[1:]))

    blank = [build.emit("mutable", (), node.dtype, (total, *node.shape)) for node in image]
    matrices = build.loop(ZERO, total, blank, step)
    return [[block(like, number, matrix) for matrix in matrices] for like, number in zip(domain, numbers, strict=True)]


def _flat_position(shape: Shape) -> Size:
    return sum((stride * axis for stride, axis in zip(sizes.contiguous_strides(shape), AXES, strict=False)), ZERO)
