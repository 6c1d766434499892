"""Many arrays to be joined, as one loop: `np.concatenate` of a thousand costs no more to compile than that of two."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops.core import control
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.tracer import Scope, tracer

Step = Callable[[Size], None]


@dataclass(frozen=True)
class Spans:
    """Where the pieces lie along the axis that they are joined on."""

    start: Callable[[Size], Size]  # of the piece with this number
    total: Size


class HasPieces(Symbolic):
    """A stand-in for a long list of arrays."""

    def _pieces(self) -> Pieces:
        raise NotImplementedError


def _in_a_loop(count: Size, step: Step) -> None:
    with control.loop(count) as number:
        step(number)


def _refuse() -> NoReturn:
    raise Unsupported("the arrays to join differ in shape")


@dataclass(frozen=True)
class Pieces(HasPieces):
    """The arrays `item(k)` for `0 <= k < count`. There is at least one, and all have one dtype and rank."""

    count: Size
    item: Callable[[Size], Array]
    repeat: Callable[[Size, Step], None] = _in_a_loop  # captures the loop
    give_up: Callable[[], NoReturn] = _refuse  # the pieces have to be taken one by one

    def _pieces(self) -> Pieces:
        return self

    def mapped(self, function: Callable[[Array], Array]) -> Pieces:
        return replace(self, item=lambda number: function(self.item(number)))

    def measure(self, axis_of: Callable[[Array], int]) -> tuple[Array, Spans]:
        """A piece that is good only for its dtype, layout and shape, and the spans along one of its axes."""
        number = Symbol("k", 0, self.count - 1)
        with tracer().inside(Scope()) as scope:  # what computes it is thrown away
            sample = self.item(number.size)
        varying = {number, *(node.symbol for node in scope.nodes)}
        others = list(sample.sizes)
        length = others.pop(axis_of(sample))
        if not varying.isdisjoint(sizes.symbols_of(others)):
            self.give_up()
        if varying.isdisjoint(length.symbols):
            return sample, Spans(lambda k: k * length, self.count * length)
        # Lengths that differ are those of the caller's arrays, whose stand-in has left a way to add them up.
        add_up = scope.memo.get((Spans, number.size))
        return sample, (add_up and add_up(length, self.count)) or self.give_up()
