"""Data copying: a loop reads a copy of an array, which is laid out for its vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Shape, Size
from polyjit.ir.tree import Assign, Block, Declare, For, Prefetch, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.splitting import split


def copy_planes(loop: For, array: Buffer, reason: str) -> tuple[Block, For]:
    """What copies an array with a short last axis so that this axis is its first, and the loop that reads the copy.

        for i:                                        for j: plane[0, j], plane[1, j] = p[j, 0], p[j, 1]
            for j: f(i, p[j, 0], p[j, 1])     =>      for i:
                                                          for j: f(i, plane[0, j], plane[1, j])

    The loop must not change the array.
    """
    legality.require_invariant(array, loop)
    legality.require_known_extent(array)
    planes = Buffer(f"{array.name}_planes", array.dtype, _last_first(array.shape))
    reading = trace.record(_reading(loop, array, planes), "copy planes", [loop], reason, array.name)
    return (Declare(planes), *_copy(array, planes, ())), reading


def _last_first(entries: Shape) -> Shape:
    return entries[-1], *entries[:-1]


def _copy(array: Buffer, planes: Buffer, at: Shape) -> Block:
    if len(at) < len(array.shape) - 1:
        return (tree.loop("i", array.shape[len(at)], lambda i: _copy(array, planes, (*at, i))),)
    indices: Iterator[tuple[Size, ...]] = ((*at, sizes.size(k)) for k in range(array.shape[-1].constant or 0))
    return tuple(Assign(expr.load(planes, _last_first(index)), expr.load(array, index)) for index in indices)


def _reading(loop: For, array: Buffer, planes: Buffer) -> For:
    def moved(read: Expr) -> Expr | None:
        return expr.load(planes, _last_first(read.index), read.args) if read.buffer is array else None

    return tree.wrapped([loop], tree.replace_accesses(loop.body, moved))


def copy_reversed(loop: For, pixels: Callable[[For], list[list[Expr]]], width: int, reason: str) -> For:
    """Strip-mines a loop that reads pixels backwards. Each strip reverses all their elements, and then reads forwards.

        for i:                                      for strip:
            y[i, c] = x[n - 1 - i, c]  for c  =>        for j in range(3 * width): t[j] = x.flat[top - j]
                                                        for i in strip: y[i, c] = t[3 * i + 2 - c]  for c

    `pixels` gives a loop's loads of each such array, by channel. They must be ones that could be made ahead of it.
    """
    strips = split(loop, width, reason, note="reversed, then taken apart")
    strip = strips.within(loop)
    before: list[Statement] = []
    staged: dict[Expr, Expr] = {}
    for channels in pixels(strip):
        if not all(legality.may_precompute(channel, strip) for channel in channels):
            raise Illegal(f"`{channels[0].buffer.name}` cannot be read ahead of `{loop.var.name}`")
        before += _reversed(strip, channels, width, staged)
    return strips.around((*before, replace(strip, body=tree.replace_accesses(strip.body, staged.get))))


def _reversed(strip: For, channels: list[Expr], width: int, staged: dict[Expr, Expr]) -> Block:
    """Fills a buffer, and adds to `staged` where each channel is in it. The last index runs on through other pixels."""
    count = len(channels)
    top = expr.substituter({strip.var: sizes.ZERO})(channels[-1])
    buffer = Buffer("reversed", top.dtype, (sizes.size(count * width),))
    for k, channel in enumerate(reversed(channels)):
        staged[channel] = expr.load(buffer, (count * strip.var.size + k,))

    def copy(j: Size) -> Block:
        return (Assign(expr.load(buffer, (j,)), expr.load(top.buffer, (*top.index[:-1], top.index[-1] - j))),)

    hints: Block = ()
    if len(top.index) > 2:
        *planes, row, pixel, _ = top.index
        below = expr.load(top.buffer, (*planes, row + 1, pixel + 1 - strip.trips, sizes.ZERO))
        hints = (Prefetch(below, expr.integer(count * strip.trips)),)
    return Declare(buffer), tree.loop("j", count * strip.trips, copy), *hints
