"""Rebuilds the graph with its sizes in normal form, local rules applied, and equal values merged."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import FLOAT32, FLOAT64
from polyjit.ir.graph import PURE, Graph, Node, Region
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Shape, Size, Symbol

Emit = Callable[[Node], Node]
Rule = Callable[[Node, Emit], Node | None]

SHORT_SUM = 16


def _identity_view(node: Node, emit: Emit) -> Node | None:
    base, *operands = node.args
    whole = not operands and node.shape == base.shape and node.index == sizes.identity_map(len(node.shape))
    return base if whole else None


def _needless_copy(node: Node, emit: Emit) -> Node | None:
    """A copy matters only as a snapshot of memory that may change."""
    operand = node.args[0]
    if node.function == "cast" and operand.dtype == node.dtype:
        return emit(replace(node, function="copy"))
    return operand if node.function == "copy" and operand.op in PURE - {"view"} else None


def _cast_of_constant(node: Node, emit: Emit) -> Node | None:
    operand = node.args[0]
    if node.function != "cast" or operand.op != "const":
        return None
    value = dtypes.convert(operand.value, operand.dtype, node.dtype)
    return emit(Node("const", (), node.dtype, (), node.origin, value=value))


def _sum_in_double(node: Node, emit: Emit) -> Node | None:
    """A running float32 total drifts. Vector code adds short blocks in float32, and the blocks in double."""
    terms = sizes.product(node.args[0].shape[axis] for axis in node.axes).constant
    if node.function != "add" or node.dtype != FLOAT32 or (terms is not None and terms <= SHORT_SUM):
        return None
    wide = emit(replace(node, dtype=FLOAT64, origin=Origin(node.origin.file, node.origin.line)))
    return emit(Node("map", (wide,), FLOAT32, node.shape, node.origin, function="cast"))


RULES: dict[str, tuple[Rule, ...]] = {
    "view": (_identity_view,),
    "map": (_needless_copy, _cast_of_constant),
    "reduce": (_sum_in_double,),
}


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
        self._positions: dict[Node, list[int]] = {}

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
            args = tuple(self.new[arg] for arg in node.args)
            rebuilt = replace(node, args=args, shape=self.sizes(node.shape), index=self.sizes(node.index))
            if node.regions:
                rebuilt = self._regions(node, rebuilt)
            elif node.op == "result":
                rebuilt = replace(rebuilt, value=self._positions[node.args[0]].index(int(node.value)))
            self.new[node] = result = self._emit(rebuilt)
            result.origin.name = result.origin.name or node.origin.name
        block, self._nodes, self._seen = tuple(self._nodes), outer, self._seen.parents
        return block

    def _emit(self, node: Node) -> Node:
        for rule in RULES.get(node.op, ()):
            if (replacement := rule(node, self._emit)) is not None:
                return replacement
        if node.op in PURE and self._seen.setdefault(node.key, node) is not node:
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
        versions = node.consumed
        written = [k for k in range(len(versions)) if any(r.yields[k] is not r.params[k] for r in old.regions)]
        self._positions[old] = written
        regions = []
        for region in old.regions:
            self.new.update(zip(region.params, versions, strict=True))
            params = tuple(self.leaf(region.params[k]) for k in written)
            nodes = self.block(region.nodes)
            yields = tuple(self.new[region.yields[k]] for k in written)
            regions.append(Region(params, nodes, yields, region.proceed and self.new[region.proceed]))
        leading = node.args[: len(node.args) - len(versions)]
        return replace(node, args=(*leading, *(versions[k] for k in written)), regions=tuple(regions))
