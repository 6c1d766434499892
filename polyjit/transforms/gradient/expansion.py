"""Writes running and repeated updates as loops, whose gradients then need no rule of their own."""

from __future__ import annotations

from collections.abc import Sequence

from polyjit.ir import functions, sizes
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, size
from polyjit.transforms.builder import Builder


def scan_as_loop(build: Builder, scan: Node) -> Node:
    (operand,), (axis,) = scan.args, scan.axes
    rest = scan.shape[:axis] + scan.shape[axis + 1 :]

    def step(body: Builder, at: Size, versions: Sequence[Node]) -> list[Node]:
        running, result = versions
        index = (*map(size, AXES[:axis]), at, *map(size, AXES[axis : len(rest)]))
        running = body.apply(scan.function, running, body.view(operand, index, rest))
        return [running, body.store(result, running, index)]

    start = build.full(functions.identity(scan.function, scan.dtype), scan.dtype, rest)
    return build.loop(ZERO, scan.shape[axis], [start, build.zeros_like(scan)], step)[1]


def update_as_loops(build: Builder, store: Node) -> Node:
    """`ufunc.at`, one element at a time."""
    old, value, *operands = store.args

    def update(body: Builder, version: Node, point: Shape) -> Node:
        if len(point) < len(value.shape):
            extent = value.shape[len(point)]
            return body.loop(ZERO, extent, [version], lambda inner, at, last: [update(inner, last[0], (*point, at))])[0]
        places = [body.bind(body.view(operand, point if operand.shape else (), ()), "at") for operand in operands]
        index = sizes.apply_map(store.index, point, places)
        before = body.cast(body.view(version, index, ()), value.dtype)
        after = body.apply(store.function, before, body.view(value, point, ()))
        return body.store(version, body.cast(after, old.dtype), index)

    return update(build, old, ())
