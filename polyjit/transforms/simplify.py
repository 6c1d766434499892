"""Rebuilds the graph with its sizes in normal form, local rules applied, and equal values merged."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable

from polyjit.ir import sizes
from polyjit.ir.graph import PURE, Graph, Node, Region
from polyjit.ir.records import replace
from polyjit.ir.sizes import Shape, Size, Symbol
from polyjit.transforms import identities
from polyjit.transforms.copying import written


def simplify(graph: Graph, normal: Callable[[Size], Size]) -> Graph:
    rebuilder = _Rebuilder(normal)
    inputs = tuple(map(rebuilder.leaf, graph.inputs))
    nodes = rebuilder.block(graph.nodes)
    outputs, updates = (tuple(rebuilder.new[node] for node in part) for part in (graph.outputs, graph.updates))
    return Graph(graph.name, inputs, nodes, outputs, updates)


class _Rebuilder:
    def __init__(self, normal: Callable[[Size], Size]) -> None:
        self.new: dict[Node, Node] = {}
        self._normal = normal
        self._counters: dict[Symbol, Size] = {}
        self._sizes: dict[Size, Size] = {}
        self._seen: ChainMap[Hashable, Node] = ChainMap()
        self._nodes: list[Node] = []

    def sizes(self, values: Shape) -> Shape:
        for value in values:
            if value not in self._sizes:
                self._sizes[value] = self._normal(value).substitute(self._counters)
        return tuple(self._sizes[value] for value in values)

    def leaf(self, node: Node) -> Node:
        self.new[node] = replace(node, shape=self.sizes(node.shape), index=self.sizes(node.index))
        return self.new[node]

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        outer, self._nodes, self._seen = self._nodes, [], self._seen.new_child()
        for node in nodes:
            self.new[node] = result = self._result(node) if node.op == "result" else self._rebuild(node)
            result.origin.name = result.origin.name or node.origin.name
        block, self._nodes, self._seen = tuple(self._nodes), outer, self._seen.parents
        return block

    def _rebuild(self, node: Node) -> Node:
        args = tuple(self.new[arg] for arg in node.args)
        rebuilt = replace(node, args=args, shape=self.sizes(node.shape), index=self.sizes(node.index))
        return self._emit(self._regions(node, rebuilt) if node.regions else rebuilt)

    def _result(self, node: Node) -> Node:
        owner, k = node.args[0], int(node.value)
        if k not in (positions := written(owner)):
            return self.new[owner.consumed[k]]
        return self._rebuild(replace(node, value=positions.index(k)))

    def _emit(self, node: Node) -> Node:
        if (simpler := identities.apply(node, self._emit)) is not None:
            return simpler
        # The second of two equal checks cannot fail.
        if (node.op in PURE or node.op == "check") and self._seen.setdefault(node.key, node) is not node:
            return self._seen[node.key]
        self._nodes.append(node)
        return node

    def _regions(self, old: Node, node: Node) -> Node:
        """Capture passes a region everything that it reads. Only what it writes stays a parameter."""
        if old.symbol is not None:
            upper = node.index[1] - 1 if len(node.index) > 1 else None
            node = replace(node, symbol=Symbol(old.symbol.name, node.index[0], upper))
            assert node.symbol
            self._counters[old.symbol] = sizes.size(node.symbol)
        versions, positions = node.consumed, written(old)
        regions = []
        for region in old.regions:
            self.new.update(zip(region.params, versions, strict=True))
            params = tuple(self.leaf(region.params[k]) for k in positions)
            nodes = self.block(region.nodes)
            yields = tuple(self.new[region.yields[k]] for k in positions)
            regions.append(Region(params, nodes, yields, region.proceed and self.new[region.proceed]))
        leading = node.args[: len(node.args) - len(versions)]
        return replace(node, args=(*leading, *(versions[k] for k in positions)), regions=tuple(regions))
