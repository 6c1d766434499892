"""Cuts a very long sum into slices that threads can share, where the result is too small to share, as in `a.T @ a`.

    for i, j:                                for s, i, j:  # a batch of contractions
        for k in range(n):             =>        for k in range(n // slices): partial[s, i, j] += f(i, j, s, k)
            c[i, j] += f(i, j, k)            for i, j: c[i, j] += partial[:, i, j].sum() + the last n % slices terms

The number of slices follows from the sizes alone, so the bits of the result do not depend on the threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import Size
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction


def is_tall(it: Contraction, machine: Machine) -> bool:
    """Capture gives the sum of such a product that bound, in a variant of its own."""
    return not it.batch and len(it.depth) == 1 and sizes.nonnegative(it.terms - machine.tall_depth)


def in_slices(it: Contraction, machine: Machine) -> tuple[Block, Contraction, Block]:
    """What comes first, the contraction of each slice, and the loops that finish the result."""
    (depth,), points = it.depth, it.rows + it.columns
    # The partial results stay far smaller than the operands.
    shortest = sizes.maximum(8 * sizes.minimum(it.height, it.width), max(machine.tall_depth // 8, 1))
    most = sizes.maximum(sizes.minimum(depth.stop // shortest, machine.reduction_parts), 1)
    count = tree.let("slices", expr.runtime("reduction_parts", most, most), 1, most)
    length = tree.let("slice_length", depth.stop // count.symbol, 1, depth.stop)
    slices = tree.loop("slice", count.symbol, lambda _: ())
    partials = [Buffer("partial", value.dtype, (most, *(loop.stop for loop in points))) for value in it.values]

    def element(partial: Buffer, number: Size) -> Expr:
        return expr.load(partial, (number, *(loop.var for loop in points)))

    step = tree.counter(depth.var.name, length.symbol.size)
    moved = expr.substituter({depth.var: slices.var.size * length.symbol + step})
    targets = [element(partial, slices.var.size) for partial in partials]
    each = replace(
        it,
        batch=[slices],
        depth=[replace(depth, var=step, stop=length.symbol.size)],
        updates=[replace(u, target=to, value=moved(u.value)) for u, to in zip(it.updates, targets, strict=True)],
        left=list(map(moved, it.left)),
        right=list(map(moved, it.right)),
        before=tuple(Assign(target, it.start(target.dtype)) for target in targets),
        after=(),
        may_skip=False,
    )
    totals = [expr.load(Buffer("total", value.dtype, ())) for value in it.values]

    def add_slice(number: Size) -> Iterator[Statement]:
        for update, total, partial in zip(it.updates, totals, partials, strict=True):
            yield replace(update, target=total, value=element(partial, number))

    terms = tuple(replace(update, target=total) for update, total in zip(it.updates, totals, strict=True))
    body = (
        *(part for total in totals for part in (Declare(total.buffer), Assign(total, it.start(total.dtype)))),
        replace(tree.loop("slice", count.symbol, add_slice, "scalar"), kind="sequential"),
        For(depth.var, count.symbol.size * length.symbol, depth.stop, terms, mode="scalar"),
        *it.epilogue(totals),
    )
    finish = tree.substitute(tree.nested((replace(loop, kind="parallel") for loop in points), body), {})
    return (count, length, *map(Declare, partials)), each, finish
