"""Gives the growable buffers of differentiated code a fixed size, because a cotangent needs the shape of its value.

The size is the capacity that the buffer has reached once the code has run. The gradient then reads a copy of the
code, in which the buffer has that size from the start. A buffer that a loop makes anew in each iteration has its size
found by a run of that iteration.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64
from polyjit.ir.graph import Node, walk
from polyjit.ir.sizes import Size
from polyjit.transforms.builder import Builder
from polyjit.transforms.copying import Copier
from polyjit.transforms.growth import FixedSizes, first_versions, previous_version


class Sized:
    """`nodes` is the copy. `originals` has the node of the original that can stand for one of them, where one can."""

    def __init__(self, build: Builder, nodes: Sequence[Node]) -> None:
        firsts = first_versions(nodes)
        self._copier = copier = _Copier(build, firsts)
        copier.rows |= _capacities(build, nodes, firsts, Copier())
        self.nodes: list[Node] = []
        self.originals: dict[Node, Node] = {}
        for node in nodes:
            # What touches no growable buffer keeps its symbols, since the original will stand for it.
            copier.renames = not firsts.keys().isdisjoint(walk([node]))
            self.nodes += copier.fixed(node) if firsts else [node]
            if not copier.renames:
                self.originals[copier[node]] = node

    def __getitem__(self, node: Node) -> Node:
        return self._copier[node]


class _Copier(FixedSizes):
    def __init__(self, build: Builder, firsts: dict[Node, Node]) -> None:
        super().__init__(firsts, {})
        self._build = build

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        nodes, build = tuple(nodes), self._build.inner()
        if any(self.firsts.get(node) is node for node in nodes):
            trial = Copier(self.new)
            trial.symbols |= self.symbols
            build.nodes += trial.block(nodes)
            self.rows |= _capacities(build, nodes, self.firsts, trial)
        return *build.nodes, *super().block(nodes)


def _capacities(build: Builder, nodes: Sequence[Node], firsts: Mapping[Node, Node], run: Copier) -> dict[Node, Size]:
    """Of the buffers that these nodes make, after `run` has gone through them."""
    replaced = set(map(previous_version, nodes))
    lasts = [node for node in nodes if node in firsts and node not in replaced]

    def capacity(first: Node) -> Size:
        ends = (build.emit("capacity", (run[last],), INT64, ()) for last in lasts if firsts[last] is first)
        return reduce(sizes.maximum, (build.bind(end, "capacity") for end in ends))

    return {node: capacity(node) for node in nodes if firsts.get(node) is node}
