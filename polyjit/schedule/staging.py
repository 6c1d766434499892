"""Computing values ahead of the loop that uses them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from polyjit.ir import expr, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import size
from polyjit.ir.tree import Assign, Block, Declare, For
from polyjit.polyhedral import legality
from polyjit.schedule.splitting import split


def precompute(loop: For, values: Iterable[Expr], width: int, reason: str, *, note: str = "") -> For:
    """Computes these parts of the loop's expressions for a strip of iterations first, in a parallel loop.

        for i:                              for strip:
            S(i, f(x[i]))             =>        for i in strip: t[i] = f(x[i])
                                                for i in strip: S(i, t[i])

    None may depend on what the loop writes, and each must be safe to evaluate in every iteration.
    """
    buffers = {value: Buffer("staged", value.dtype, (size(width),)) for value in values}
    if not buffers or not all(legality.may_precompute(value, loop) for value in buffers):
        raise legality.Illegal(f"`{loop.var.name}` cannot compute that ahead of its iterations")
    strips = split(loop, width, reason, note=note)
    places = {value: expr.load(buffer, (loop.var.size - strips.first,)) for value, buffer in buffers.items()}
    ahead = replace(loop, body=tuple(Assign(place, value) for value, place in places.items()), kind="parallel")
    rest = replace(loop, body=tree.map_expressions(loop.body, lambda root: expr.replace_parts(root, places)))
    body: Block = (*map(Declare, buffers.values()), strips.within(ahead), strips.within(rest))
    return trace.record(strips.around(body), "precompute", [loop], reason)
