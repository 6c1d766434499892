"""Decides which stores overwrite their buffer, and copies what is still needed afterwards.

Afterwards no version is read once it is consumed, and a region yields the buffers that it was given.
"""

from __future__ import annotations

from collections.abc import Iterable

from polyjit.ir import sizes
from polyjit.ir.graph import PURE, Graph, Node, Op, Region
from polyjit.ir.records import replace
from polyjit.transforms.builder import broadcasts, without_broadcast
from polyjit.transforms.copying import free_nodes, history, results


def reuse_in_place(graph: Graph) -> Graph:
    new: dict[Node, Node] = {}
    nodes = _Block(graph.nodes, graph.outputs + graph.updates, graph.updates, new).rebuild()
    outputs, updates = (tuple(new.get(node, node) for node in part) for part in (graph.outputs, graph.updates))
    return replace(graph, nodes=nodes, outputs=outputs, updates=updates)


def _with_own_buffers(region: Region) -> Region:
    """A value that is yielded in place of a buffer is stored into it."""
    stores, yields = [], list(region.yields)
    for k, (param, last) in enumerate(zip(region.params, region.yields, strict=True)):
        if last is not param and all(version is not param for version, _ in history(last)):
            whole = sizes.identity_map(len(param.shape))
            yields[k] = Node("store", (param, last), param.dtype, param.shape, replace(last.origin), index=whole)
            stores.append(yields[k])
    return replace(region, nodes=(*region.nodes, *stores), yields=tuple(yields))


def _duplicate(node: Node, op: Op, function: str = "") -> Node:
    return Node(op, (node,), node.dtype, node.shape, replace(node.origin), function=function)


class _Block:
    def __init__(
        self, nodes: tuple[Node, ...], kept: Iterable[Node], pinned: Iterable[Node], new: dict[Node, Node]
    ) -> None:
        """`kept` is read after the block. The `pinned` versions must be in the memory that their first one has."""
        self._nodes, self._new = nodes, new
        self._done: list[Node] = []
        self._last_read: dict[Node, float] = {}
        for time, node in enumerate(nodes):
            self._last_read.update(dict.fromkeys(node.args, time))
            for region in node.regions:
                self._last_read.update(dict.fromkeys(free_nodes(region), time + 0.5))
        self._last_read.update(dict.fromkeys(kept, len(nodes)))

        self._heir = dict(step for last in pinned for step in history(last))  # who takes over a version's memory
        self._ends: dict[Node, int] = {}
        local = set(nodes)
        for time, node in enumerate(nodes):
            for k, version in enumerate(node.consumed):
                if version in local and version.op not in PURE and self._last_read[version] == time:
                    self._heir.setdefault(version, (node, k))
                if self._heir.get(version) == (node, k):
                    self._ends[version] = time

    def rebuild(self) -> tuple[Node, ...]:
        for time, node in enumerate(self._nodes):
            args = [self._new.get(arg, arg) for arg in node.args]
            first = int(node.op == "branch")
            for k, version in enumerate(node.consumed):
                current = args[first + k]
                if self._heir.get(version) != (node, k):
                    args[first + k] = self._emit(_duplicate(current, "mutable"))
                elif self._last_read[version] > time:
                    self._new[version] = self._emit(_duplicate(current, "map", "copy"))
            rebuilt = replace(node, args=tuple(args), regions=tuple(map(self._region, node.regions)))
            self._new[node] = self._emit(self._narrowed(rebuilt) if self._outlives_base(node) else rebuilt)
        return tuple(self._done)

    def _outlives_base(self, node: Node) -> bool:
        return node.op == "view" and self._ends.get(node.args[0], len(self._nodes)) < self._last_read.get(node, 0)

    def _emit(self, node: Node) -> Node:
        self._done.append(node)
        return node

    def _region(self, region: Region) -> Region:
        region = _with_own_buffers(region)
        nodes = _Block(region.nodes, results(region), region.yields, self._new).rebuild()
        yields = tuple(self._new.get(node, node) for node in region.yields)
        return Region(region.params, nodes, yields, region.proceed and self._new.get(region.proceed, region.proceed))

    def _narrowed(self, view: Node) -> Node:
        """A view that outlives its base gets memory of its own. For a broadcast, only the distinct elements should."""
        if not broadcasts(view):
            return view
        part, index = without_broadcast(view)
        return replace(view, args=(self._emit(part),), index=index)
