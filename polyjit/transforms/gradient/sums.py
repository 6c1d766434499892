"""Adds up the contributions to a cotangent: as values that fuse where it can, and in place where that saves work."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial, reduce

from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT16, FLOAT32
from polyjit.ir.graph import PURE, Node
from polyjit.ir.sizes import AXES, ZERO, Shape
from polyjit.transforms.builder import Builder
from polyjit.transforms.placement import placement

MAX_PADDED = 9  # each padded piece costs a pass over the whole array, and cuts the loops around it


@dataclass(frozen=True, eq=False)
class Piece:
    """A contribution to the elements that a view shows."""

    value: Node
    index: Shape
    operands: tuple[Node, ...] = ()
    overhangs: bool = False  # the view may leave its base, where the value is zero


@dataclass(eq=False)
class Sum:
    terms: list[Node] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)

    def settle(self, build: Builder, like: Node) -> None:
        """Turn the pieces that reach every element into terms."""
        pieces, self.pieces = self.pieces, []
        for piece in pieces:
            place = placement(piece.index, piece.value.shape, like.shape, build.normal)
            if place and place.covers:
                self.terms.append(place.spread(build, piece.value))
            else:
                self.pieces.append(piece)

    def total(self, build: Builder, like: Node) -> Node:
        self.settle(build, like)
        # What is in memory already, as the sum so far is in a loop, takes a small piece for the cost of that piece.
        memory = next((term for term in self.terms if term.op not in PURE), None)
        add, scatter = partial(build.apply, "add"), partial(_scatter, build)
        if memory:
            self.terms.remove(memory)
            return reduce(add, self.terms, reduce(scatter, self.pieces, memory))
        places = [placement(piece.index, piece.value.shape, like.shape, build.normal) for piece in self.pieces]
        if len(places) > MAX_PADDED or None in places:
            return reduce(scatter, self.pieces, reduce(add, self.terms) if self.terms else build.zeros_like(like))
        padded = [place.spread(build, p.value) for p, place in zip(self.pieces, places, strict=True) if place]
        return reduce(add, self.terms + padded)


def _scatter(build: Builder, total: Node, piece: Piece) -> Node:
    value, index = piece.value, piece.index
    if total.dtype == FLOAT16:  # which has no update in place, and would lose the small terms
        wide = _scatter(build, build.cast(total, FLOAT32), replace(piece, value=build.cast(value, FLOAT32)))
        return build.cast(wide, FLOAT16)
    if not piece.operands:
        mentioned = sizes.symbols_of(index)
        kept = [axis for axis in range(len(value.shape)) if AXES[axis] in mentioned]
        position = [sizes.size(AXES[kept.index(a)]) if a in kept else ZERO for a in range(len(value.shape))]
        value, index = build.sum(value, kept), sizes.apply_map(index, position)
    if piece.overhangs:
        # Zeros may go anywhere inside the buffer, so long as it has an inside.
        index = tuple(sizes.maximum(sizes.minimum(at, n - 1), 0) for at, n in zip(index, total.shape, strict=True))
        any_element = sizes.minimum(sizes.product(total.shape), 1)
        value = build.view(value, sizes.identity_map(len(value.shape)), (*value.shape, any_element))
    return build.store(total, value, index, piece.operands, "add")
