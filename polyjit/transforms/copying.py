"""What a part of a graph reads and writes, and copies of it with some nodes and symbols replaced."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from polyjit.ir import sizes
from polyjit.ir.graph import Node, Region, walk
from polyjit.ir.records import replace
from polyjit.ir.sizes import Shape, Size, Symbol

Slot = tuple[Node, int]  # a store, loop or branch, and a position in what it consumes


def reads(node: Node) -> Iterator[Node]:
    """The node's operands, and what its regions take from outside."""
    yield from node.args
    for region in node.regions:
        yield from free_nodes(region)


def results(region: Region) -> tuple[Node, ...]:
    return (*region.yields, region.proceed) if region.proceed else region.yields


def free_nodes(region: Region) -> list[Node]:
    """What a region uses and does not define, in order of first use."""
    defined = {*region.params, *region.nodes}
    used = [*(read for node in region.nodes for read in reads(node)), *results(region)]
    return [node for node in dict.fromkeys(used) if node not in defined]


def mentioned_symbols(nodes: Iterable[Node]) -> frozenset[Symbol]:
    return sizes.symbols_of(entry for node in walk(nodes) for entry in node.shape + node.index)


def written(node: Node) -> list[int]:
    """The positions of the buffers that a loop or branch changes. Capture also passes those that it only reads."""
    if node.op == "invoke":
        return list(range(len(node.args)))
    return [k for k in range(len(node.consumed)) if any(r.yields[k] is not r.params[k] for r in node.regions)]


def history(version: Node) -> Iterator[tuple[Node, Slot]]:
    """Each earlier version of a buffer, newest first, and what consumed it."""
    while version.op in ("store", "reserve", "result"):
        slot = (version.args[0], int(version.value)) if version.op == "result" else (version, 0)
        version = slot[0].consumed[slot[1]]
        yield version, slot


def first_version(version: Node) -> Node:
    return [version, *(earlier for earlier, _ in history(version))][-1]


class Copier:
    """In a copy, regions use directly the buffers that they only read.

    With `rename`, loop counters and sizes from data get new symbols, so that a copy can stand beside its original.
    """

    def __init__(self, new: Mapping[Node, Node] | None = None, *, rename: bool = True) -> None:
        self.new = dict(new or {})
        self.symbols: dict[Symbol, Size] = {}
        self.renames = rename

    def __getitem__(self, node: Node) -> Node:
        return self.new.get(node, node)

    def each(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(self[node] for node in nodes)

    def sizes(self, values: Shape) -> Shape:
        return tuple(value.substitute(self.symbols) for value in values)

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(map(self.copy, nodes))

    def copy(self, node: Node) -> Node:
        args, shape, index = self.each(node.args), self.sizes(node.shape), self.sizes(node.index)
        symbol = node.symbol and self.symbol(node.symbol)
        regions = tuple(self._region(node, region) for region in node.regions)
        self.new[node] = replace(node, args=args, shape=shape, index=index, symbol=symbol, regions=regions)
        return self.new[node]

    def symbol(self, old: Symbol) -> Symbol:
        if not self.renames:
            return old
        lower, upper = (bound and self.sizes((bound,))[0] for bound in (old.lower, old.upper))
        new = Symbol(old.name, lower, upper)
        self.symbols[old] = sizes.size(new)
        return new

    def _region(self, owner: Node, region: Region) -> Region:
        params, changed = self.block(region.params), written(owner)
        unchanged = [k for k in range(len(owner.consumed)) if k not in changed]
        self.new.update({region.params[k]: self[owner.consumed[k]] for k in unchanged})
        nodes = self.block(region.nodes)
        yields = tuple(params[k] if k in unchanged else self[last] for k, last in enumerate(region.yields))
        return Region(params, nodes, yields, region.proceed and self[region.proceed])
