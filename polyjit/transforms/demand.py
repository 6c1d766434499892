"""Computes only the part of a value that is read, where that is one position on an axis, or a diagonal.

`(a @ b)[-1]` is then a vector times a matrix, and `np.diag(a @ b)` a sum along each row. A demand is an index: for
each axis, that axis itself, an earlier one whose position it shares, or the one position that is read.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from polyjit.ir import sizes
from polyjit.ir.graph import Graph, Node, walk
from polyjit.ir.interface import Guard, Interface
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import AXES, ONE, OPERANDS, ZERO, Shape, Size, size
from polyjit.transforms.builder import Normal
from polyjit.transforms.copying import Copier, results


def compute_what_is_read(graph: Graph, interface: Interface, normal: Normal) -> Graph:
    guards = (step for step in interface.steps if isinstance(step, Guard) and step.test == "nonnegative")
    demands = _Demands(graph, (normal(guard.subject) for guard in guards if isinstance(guard.subject, Size))).partial()
    if not demands:
        return graph
    narrower = _Narrower(demands)
    nodes = narrower.block(graph.nodes)
    return replace(graph, nodes=nodes, outputs=narrower.each(graph.outputs), updates=narrower.each(graph.updates))


def _everything(node: Node) -> Shape:
    return sizes.identity_map(len(node.shape))


class _Demands:
    def __init__(self, graph: Graph, nonnegative: Iterable[Size]) -> None:
        self._nodes, self._given = list(walk(graph.nodes)), nonnegative
        # These have no value yet where the operand is computed.
        self._late = {*AXES, *OPERANDS, *(node.symbol for node in self._nodes if node.symbol)}
        ends = (end for node in self._nodes for region in node.regions for end in results(region))
        self._of = {node: _everything(node) for node in (*graph.outputs, *graph.updates, *ends)}

    @cached_property
    def _nonnegative(self) -> list[Size]:
        return [ZERO, *self._given]

    def partial(self) -> dict[Node, Shape]:
        """For the computed values of which only a part is read."""
        for node in reversed(self._nodes):
            for operand, index in self._reads(node, self._of.setdefault(node, _everything(node))):
                self._of[operand] = self._covering(operand, index, self._of.get(operand, index))
        computed = (node for node in self._nodes if node.op in ("map", "reduce"))
        return {node: self._of[node] for node in computed if self._of[node] != _everything(node)}

    def _reads(self, node: Node, demand: Shape) -> Iterator[tuple[Node, Shape]]:
        for k, operand in enumerate(node.args):
            if node.op == "map" and operand.shape:
                yield operand, demand
            elif node.op == "reduce":
                yield operand, _before_reduction(node, demand)
            elif node.op == "view" and k == 0:
                yield operand, sizes.apply_map(node.index, demand)
            else:
                yield operand, _everything(operand)

    def _covering(self, node: Node, a: Shape, b: Shape) -> Shape:
        """The least demand that holds the elements at both indices."""
        everything = _everything(node)
        if everything in (a, b):
            return everything
        pairs = list(zip(a, b, strict=True))

        def entry(axis: int, extent: Size) -> Size:
            if extent == 1:
                return everything[axis]
            if a[axis] == b[axis] and self._is_within(a[axis], extent):
                return a[axis]
            return everything[next(k for k, pair in enumerate(pairs) if pair == pairs[axis] and node.shape[k] != 1)]

        return tuple(itertools.starmap(entry, enumerate(node.shape)))

    def _is_within(self, position: Size, extent: Size) -> bool:
        """Whether it is one position, which exists in every call. An index that a check protects may not."""
        if not self._late.isdisjoint(position.symbols):
            return False
        claims = position, extent - 1 - position
        return all(any(sizes.nonnegative(claim - known) for known in self._nonnegative) for claim in claims)


def _before_reduction(node: Node, demand: Shape) -> Shape:
    index = list(_everything(node.args[0]))
    kept = [axis for axis in range(len(index)) if axis not in node.axes]
    for axis, entry in zip(kept, sizes.apply_map(demand, (size(AXES[axis]) for axis in kept)), strict=True):
        index[axis] = entry
    return tuple(index)


class _Narrower(Copier):
    """Gives each such value the shape of its demand. A broadcast of that stands in, and is right where read."""

    def __init__(self, demands: dict[Node, Shape]) -> None:
        super().__init__(rename=False)
        self._demands = demands

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(new for node in nodes for new in self._narrowed(node))

    def _narrowed(self, node: Node) -> Iterator[Node]:
        if (demand := self._demands.get(node)) is None:
            yield self.copy(node)
            return
        index = _before_reduction(node, demand) if node.op == "reduce" else demand
        parts = {arg: _view(self[arg], index, _shape(arg, index), node.origin) for arg in node.args if arg.shape}
        narrow = replace(node, args=tuple(parts.get(arg, self[arg]) for arg in node.args), shape=_shape(node, demand))
        spread = tuple(axis if entry == axis else ZERO for entry, axis in zip(demand, _everything(node), strict=True))
        self.new[node] = _view(narrow, spread, node.shape, node.origin)
        yield from (*parts.values(), narrow, self.new[node])


def _shape(node: Node, demand: Shape) -> Shape:
    """A diagonal is as long as the shortest of its axes, and lies along the first."""
    tied = ([n for n, entry in zip(node.shape, demand, strict=True) if entry == axis] for axis in _everything(node))
    return tuple(functools.reduce(sizes.minimum, extents) if extents else ONE for extents in tied)


def _view(base: Node, index: Shape, shape: Shape, place: Origin) -> Node:
    return Node("view", (base,), base.dtype, shape, Origin(place.file, place.line), index=index)
