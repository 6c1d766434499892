"""Removes what no result, update or check depends on, down to single buffers that a region carries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polyjit.ir import sizes
from polyjit.ir.graph import Graph, Node, Region, walk
from polyjit.ir.records import replace

Carried = tuple[Node, int]  # a loop or branch, and the position of one of its buffers


def remove_dead_code(graph: Graph, *, reports: bool = True) -> Graph:
    """Without `reports`, the calls that only keep values for an exception are dead too. Exported C has none."""
    live = _live(graph, reports)
    new: dict[Node, Node] = {}

    def renamed(nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(new.get(node, node) for node in nodes)

    def kept(owner: Node, items: tuple[Node, ...]) -> tuple[Node, ...]:
        return renamed(item for k, item in enumerate(items) if (owner, k) in live)

    def region(owner: Node, old: Region) -> Region:
        nodes = tuple(block(old.nodes))
        return Region(kept(owner, old.params), nodes, kept(owner, old.yields), old.proceed and new[old.proceed])

    def block(nodes: Iterable[Node]) -> Iterator[Node]:
        for node in filter(live.__contains__, nodes):
            if node.regions:
                args = renamed(node.args[: node.op == "branch"]) + kept(node, node.consumed)
                new[node] = replace(node, args=args, regions=tuple(region(node, r) for r in node.regions))
            elif node.op == "result":
                position = sum((node.args[0], k) in live for k in range(int(node.value)))
                new[node] = replace(node, args=renamed(node.args), value=position)
            else:
                new[node] = replace(node, args=renamed(node.args))
            yield new[node]

    nodes = tuple(block(graph.nodes))
    return Graph(graph.name, graph.inputs, nodes, renamed(graph.outputs), renamed(graph.updates))


def _live(graph: Graph, reports: bool) -> set[Node | Carried]:
    everything = list(walk(graph.nodes))
    binds = {node.symbol: node for node in everything if node.op == "bind"}
    holder = {inner: node for node in everything for region in node.regions for inner in region.nodes}
    carried = {param: (node, k) for node in everything for r in node.regions for k, param in enumerate(r.params)}

    def needs(item: Node | Carried) -> Iterator[Node | Carried]:
        if isinstance(item, tuple):
            owner, k = item
            yield from (owner, owner.consumed[k], *(region.yields[k] for region in owner.regions))
            return
        yield from (binds[symbol] for symbol in sizes.symbols_of(item.shape + item.index) if symbol in binds)
        if item in holder:
            yield holder[item]
        if item.op == "param":
            yield carried[item]
        elif item.op == "result":
            yield item.args[0], int(item.value)
        elif item.op == "invoke":
            yield from ((item, k) for k in range(len(item.args)))
        elif item.regions:
            yield from item.args[: item.op == "branch"]
            yield from (region.proceed for region in item.regions if region.proceed)
        else:
            yield from item.args

    live: set[Node | Carried] = set()
    calls = {node for node in everything if node.routine and not node.routine.is_pure}
    calls -= {node for node in calls if node.routine and node.routine.only_reports and not reports}
    effects = [node for node in everything if node.failure or node in calls]
    pending: list[Node | Carried] = [*graph.outputs, *graph.updates, *effects]
    pending += [node for node in everything if node.op == "invoke"]
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs(item)
    return live
