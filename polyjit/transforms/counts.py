"""Counts a mask with a plain sum where nothing asks for its positions, as in `x[x > 0].mean()`.

    count = ranks[-1]    =>    count = sum(mask)

The sum fuses with what computes the mask, which is then never stored or packed.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from polyjit.ir.dtypes import INT64
from polyjit.ir.graph import Graph, Node, walk
from polyjit.ir.origin import Origin
from polyjit.transforms.copying import Copier
from polyjit.transforms.dead_code import remove_dead_code


def count_without_packing(graph: Graph) -> Graph:
    lookups = [node for node in walk(graph.nodes) if node.op == "lookup"]
    selected = {node.args[0] for node in lookups if node.function == "select"}
    unused = {node for node in lookups if node.function == "pack"} - selected
    if not unused:
        return graph
    counter = _Counter(unused)
    nodes = counter.block(graph.nodes)
    graph = replace(graph, nodes=nodes, outputs=counter.each(graph.outputs), updates=counter.each(graph.updates))
    return remove_dead_code(graph)


class _Counter(Copier):
    def __init__(self, unused: set[Node]) -> None:
        super().__init__(rename=False)
        self._unused = unused

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(new for node in nodes for new in self._replaced(node))

    def _replaced(self, node: Node) -> tuple[Node, ...]:
        match node:
            case Node("view", (Node("scan", (Node("lookup", (words,)),)),), shape=()) if words in self._unused:
                flags, place = self[words.args[0]], node.origin.place
                ones = Node("map", (flags,), INT64, flags.shape, Origin(*place), function="cast")
                self.new[node] = Node("reduce", (ones,), INT64, (), Origin(*place), function="add", axes=(0,))
                return ones, self.new[node]
        return (self.copy(node),)
