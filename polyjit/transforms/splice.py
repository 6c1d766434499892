"""Puts new computations in the place of old ones."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from polyjit.ir.graph import PURE, Graph, Node, Region, walk
from polyjit.ir.sizes import Shape
from polyjit.transforms.builder import Normal
from polyjit.transforms.copying import Copier, free_nodes, reads, results
from polyjit.transforms.match import COMMUTATIVE


@dataclass(frozen=True, eq=False)
class Splice:
    before: Node  # where the new nodes go
    nodes: Sequence[Node]
    replaced: Mapping[Node, Node]


def live_blocks(graph: Graph) -> Iterator[tuple[tuple[Node, ...], list[Node]]]:
    """Each block that runs, and those of its nodes that something uses."""
    live: set[Node] = set()
    effects = [node for node in walk(graph.nodes) if node.op in ("check", "bind", "call")]
    pending = [*graph.outputs, *graph.updates, *effects]
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += [*node.args, *(last for region in node.regions for last in results(region))]
    blocks = [graph.nodes]
    for block in blocks:
        blocks += [region.nodes for node in block if node.op != "adjoint" for region in node.regions]
        yield block, [node for node in block if node in live]


def splice_in(block: Sequence[Node], nodes: Sequence[Node], replaced: Mapping[Node, Node]) -> Splice | None:
    """None if an old result is used before everything that the new ones need is there."""
    position = {node: k for k, node in enumerate(block)}
    needed = free_nodes(Region((), tuple(nodes), tuple(replaced.values())))
    first = min(map(position.__getitem__, replaced))
    at = max([first, *(position.get(node, -1) + 1 for node in needed)])
    if at == len(block) or any(read in replaced for node in block[first:at] for read in reads(node)):
        return None
    return Splice(block[at], nodes, replaced)


def spliced(graph: Graph, splices: Iterable[Splice], normal: Normal) -> Graph:
    """Equal values are also merged, so that a pattern which asks for one node twice finds it."""
    copier = _Splicer(splices, normal)
    nodes = copier.block(graph.nodes)
    return replace(graph, nodes=nodes, outputs=copier.each(graph.outputs), updates=copier.each(graph.updates))


class _Splicer(Copier):
    def __init__(self, splices: Iterable[Splice], normal: Normal) -> None:
        super().__init__(rename=False)
        self._normal = cache(normal)
        self._seen: ChainMap[Hashable, Node] = ChainMap()
        self._before: dict[Node, list[Splice]] = defaultdict(list)
        self._gone: set[Node] = set()
        for splice in splices:
            self._before[splice.before].append(splice)
            self._gone.update(splice.replaced)

    def sizes(self, values: Shape) -> Shape:
        return tuple(map(self._normal, values))

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        self._seen = self._seen.new_child()
        block: list[Node] = []
        for node in nodes:
            for splice in self._before.get(node, ()):
                block += self._unseen(splice.nodes)
                for old, new in splice.replaced.items():
                    self.new[old] = self[new]
                    self[new].origin.name = self[new].origin.name or old.origin.name
            if node not in self._gone:
                block += self._unseen([node])
        self._seen = self._seen.parents
        return tuple(block)

    def _unseen(self, nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            copy = self.copy(node)
            if copy.op in PURE:
                self.new[node] = self._seen.setdefault(copy.key, copy)
            if copy.op == "map" and copy.function in COMMUTATIVE and self[node] is copy:
                self._seen.setdefault(replace(copy, args=copy.args[::-1]).key, copy)
            if self[node] is copy:
                yield copy
