"""Takes the growth of buffers out of counted loops, so that a loop which appends can run in vectors and threads.

    items = growable                    items = empty(n)
    for i in range(n):                  for i in range(n):
        reserve(items, length + 1)          items[i] = f(i)
        items[length] = f(i)
        length += 1

That is three steps: the length is an induction variable, and is replaced by its closed form; the reservation moves
in front of the loop; and a buffer whose reservations are all known when it is made gets that size at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce

from polyjit.ir import growth, sizes
from polyjit.ir.graph import Graph, Node, walk
from polyjit.ir.sizes import ZERO, Size, Symbol, size
from polyjit.transforms.builder import Builder
from polyjit.transforms.copying import Copier, first_version
from polyjit.transforms.dead_code import remove_dead_code


def reserve_ahead(graph: Graph) -> Graph:
    """Takes a simplified graph."""
    if not any(node.op == "reserve" for node in walk(graph.nodes)):
        return graph
    graph = _rebuilt(graph, _Hoister(rename=False))
    graph = _rebuilt(graph, FixedSizes(first_versions(graph.nodes), dict(_known_sizes(graph.nodes))))
    return remove_dead_code(graph)


def _rebuilt(graph: Graph, copier: Copier) -> Graph:
    nodes = copier.block(graph.nodes)
    return replace(graph, nodes=nodes, outputs=copier.each(graph.outputs), updates=copier.each(graph.updates))


class _Hoister(Copier):
    """Inner loops come first, so that a reservation can leave a whole nest."""

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        block: list[Node] = []
        for node in nodes:
            copy = self.copy(node)
            if copy.op == "loop" and any(inner.op == "reserve" for inner in copy.regions[0].nodes):
                build = Builder(lambda value: value, node.origin)
                copy = self.new[node] = _without_reservations(build, _with_closed_forms(build, copy))
                block += build.nodes
            block.append(copy)
        return tuple(block)


def _with_closed_forms(build: Builder, loop: Node) -> Node:
    """The loop, with each length that grows by a fixed step as a function of the index."""
    (region,), forms = loop.regions, dict[Symbol, Size]()
    assert loop.symbol
    for bind in (node for node in region.nodes if node.op == "bind" and node.symbol):
        (value,) = bind.args
        start, ahead = growth.offset(value.args[0] if value.function == "copy" else value)
        if start in region.params and (step := growth.step(loop, k := region.params.index(start))) is not None:
            assert bind.symbol
            done = size(loop.symbol) - loop.index[0]
            forms[bind.symbol] = _value_of(build, loop.args[k], bind.symbol) + done * step + ahead.substitute(forms)
    if not forms:
        return loop
    copier = Copier()
    counter = copier.symbol(loop.symbol)
    copier.symbols |= {symbol: form.substitute(copier.symbols) for symbol, form in forms.items()}
    params = copier.block(region.params)
    nodes = copier.block(node for node in region.nodes if node.op != "bind" or node.symbol not in forms)
    proceed = region.proceed and copier[region.proceed]
    body = replace(region, params=params, nodes=nodes, yields=copier.each(region.yields), proceed=proceed)
    return replace(loop, symbol=counter, regions=(body,))


def _value_of(build: Builder, version: Node, like: Symbol) -> Size:
    start, ahead = growth.offset(version)
    if start.op == "store" and not start.function and start.args[1].op == "index":
        return start.args[1].index[0] + ahead
    symbol = Symbol(like.name, 0 if like.lower and sizes.nonnegative(like.lower) else None)
    build.emit("bind", (build.apply("copy", version),), version.dtype, (), symbol=symbol)
    return size(symbol)


def _without_reservations(build: Builder, loop: Node) -> Node:
    if not growth.is_counted(loop) or _may_end_long_before(loop):
        return loop
    (region,), args, inner = loop.regions, list(loop.args), growth.defined_inside(loop)
    assert loop.symbol
    hoisted = set()
    for node in region.nodes:
        if node.op == "reserve" and (param := first_version(node)) in region.params:
            most = sizes.extreme(node.index[0], loop.symbol, largest=True)
            if most is not None and inner.isdisjoint(most.symbols) and loop.symbol in node.index[0].symbols:
                k = region.params.index(param)
                args[k] = build.add(replace(node, args=(args[k],), index=(most,)))
                hoisted.add(node)
    copier = Copier(rename=False)
    params, nodes = copier.block(region.params), []
    for node in region.nodes:
        if node in hoisted:
            copier.new[node] = copier[node.args[0]]
        else:
            nodes.append(copier.copy(node))
    body = replace(region, params=params, nodes=tuple(nodes), yields=copier.each(region.yields))
    return replace(loop, args=tuple(args), regions=(body,))


def _may_end_long_before(loop: Node) -> bool:
    """Whether its stop may be a generous limit, and an error the way out. The length of an array is no such limit."""
    stop = loop.index[1]
    is_limit = any(symbol.lower is None for symbol in stop.symbols) or (stop.constant or 0) > 2**24
    return is_limit and any(node.op in ("check", "call") for node in walk(loop.regions[0].nodes))


def first_versions(nodes: Iterable[Node]) -> dict[Node, Node]:
    """For each version of a growable buffer that these nodes make, the node that makes it."""
    firsts: dict[Node, Node] = {}
    for node in walk(nodes):
        if node.op == "mutable" and growth.is_growable(node.shape):
            firsts[node] = node
        elif (earlier := previous_version(node)) in firsts:
            firsts[node] = firsts[earlier]
        for region in node.regions:
            firsts |= {p: firsts[old] for p, old in zip(region.params, node.consumed, strict=False) if old in firsts}
    return firsts


def previous_version(node: Node) -> Node | None:
    if node.op == "result" and node.args[0].consumed:
        return node.args[0].consumed[int(node.value)]
    return node.args[0] if node.op in ("store", "reserve") else None


def _known_sizes(nodes: tuple[Node, ...]) -> Iterator[tuple[Node, Size]]:
    """The buffers that are reserved only in the block that makes them, for sizes that have a value by then."""
    firsts, reservations = first_versions(nodes), defaultdict(list)
    for node in walk(nodes):
        if node.op == "reserve" and node in firsts:
            reservations[firsts[node]].append(node)
    for block in [nodes, *(region.nodes for node in walk(nodes) for region in node.regions)]:
        for k, node in enumerate(block):
            if firsts.get(node) is node and set(block).issuperset(reservations[node]):
                rows = [reservation.index[0] for reservation in reservations[node]]
                if sizes.symbols_of(rows).isdisjoint(later.symbol for later in block[k:]):
                    yield node, reduce(sizes.maximum, rows, ZERO)


class FixedSizes(Copier):
    """A copy in which some growable buffers are plain ones. `rows` has an entry for the first version of each."""

    def __init__(self, firsts: Mapping[Node, Node], rows: dict[Node, Size], *, rename: bool = False) -> None:
        super().__init__(rename=rename)
        self.firsts, self.rows = firsts, rows

    def _rows_of(self, version: Node) -> Size | None:
        return self.rows.get(self.firsts.get(version, version))

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(new for node in nodes for new in self.fixed(node))

    def fixed(self, node: Node) -> Iterator[Node]:
        rows = self._rows_of(node.args[0] if node.op == "capacity" else node)
        if rows is None:
            yield self.copy(node)
        elif node.op == "reserve":
            self.new[node] = self[node.args[0]]
        else:
            copy, (rows,) = self.copy(node), self.sizes((rows,))
            if node.op == "capacity":
                self.new[node] = replace(copy, op="index", args=(), index=(rows,))
            else:
                self.new[node] = replace(copy, shape=(rows, *copy.shape[1:]))
            yield self.new[node]
