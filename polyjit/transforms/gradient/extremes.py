"""The gradients of maxima and minima. The elements that tie for a result share its cotangent equally."""

from __future__ import annotations

from collections.abc import Sequence

from polyjit.ir.dtypes import INT64
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, ONE, ZERO, Size, size
from polyjit.transforms.builder import Builder, axes_map

EXTREMES = ("maximum", "minimum")


def of_reduction(build: Builder, reduction: Node, g: Node) -> Node:
    (x,) = reduction.args
    index = axes_map(axis for axis in range(len(x.shape)) if axis not in reduction.axes)
    winners = build.cast(build.apply("equal", x, build.view(reduction, index, x.shape)), x.dtype)
    share = build.apply("divide", g, build.reduce("add", winners, reduction.axes))
    return build.apply("multiply", winners, build.view(share, index, x.shape))


def tangent_of_reduction(build: Builder, reduction: Node, tangent: Node) -> Node:
    """The mean of the tangents of the winners."""
    (x,), axes = reduction.args, reduction.axes
    index = axes_map(axis for axis in range(len(x.shape)) if axis not in axes)
    wins = build.apply("equal", x, build.view(reduction, index, x.shape))
    total = build.reduce("add", _only(build, wins, tangent), axes)
    return build.apply("divide", total, build.reduce("add", build.cast(wins, x.dtype), axes))


def of_update(build: Builder, store: Node, g: Node) -> tuple[Node, Node]:
    """For `maximum.at`: the cotangents of the old contents, and of the values."""
    old, values, *operands = store.args
    # Not the store itself, which a loop would take from its tape: it must equal these very operands, bit for bit.
    result = build.store(old, values, store.index, operands, store.function)

    def picked(array: Node) -> Node:
        return build.view(array, store.index, values.shape, operands)

    wins = build.apply("equal", build.cast(values, old.dtype), picked(result))
    # A NaN that no index picks passes through, like any other element.
    stays = build.apply("bitwise_or", build.apply("equal", old, result), build.apply("not_equal", old, old))
    ties = build.store(build.cast(stays, INT64), build.cast(wins, INT64), store.index, operands, "add")
    share = build.apply("divide", g, build.cast(ties, g.dtype))
    return _only(build, stays, share), build.cast(_only(build, wins, picked(share)), values.dtype)


def of_scan(build: Builder, scan: Node, g: Node) -> Node:
    """The result is constant along stretches. A winner shares each later cotangent of its stretch."""
    (x,), (axis,) = scan.args, scan.axes
    result = build.scan(scan.function, x, axis)
    wins = build.apply("equal", x, result)
    previous = build.pad(result, axis, ONE, build.normal(x.shape[axis]), fill=float("nan"))
    starts = build.apply("not_equal", result, previous)
    so_far = build.scan("add", build.cast(wins, INT64), axis)
    earlier = build.scan("maximum", _only(build, starts, build.apply("subtract", so_far, build.const(1, INT64))), axis)
    shares = build.apply("divide", g, build.cast(build.apply("subtract", so_far, earlier), g.dtype))
    return _only(build, wins, _sums_to_the_end(build, shares, starts, axis))


def _sums_to_the_end(build: Builder, terms: Node, starts: Node, axis: int) -> Node:
    """At each place, the sum of the terms from there to the end of its stretch."""
    length, rest = terms.shape[axis], terms.shape[:axis] + terms.shape[axis + 1 :]

    def step(body: Builder, count: Size, versions: Sequence[Node]) -> list[Node]:
        running, sums = versions
        index = (*map(size, AXES[:axis]), length - 1 - count, *map(size, AXES[axis : len(rest)]))
        total = body.apply("add", running, body.view(terms, index, rest))
        carried = body.apply("where", body.view(starts, index, rest), body.const(0, total.dtype), total)
        return [carried, body.store(sums, total, index)]

    return build.loop(ZERO, length, [build.full(0, terms.dtype, rest), build.zeros_like(terms)], step)[1]


def _only(build: Builder, condition: Node, value: Node) -> Node:
    return build.apply("where", condition, value, build.const(0, value.dtype))
