"""Brings the values of a loop or branch to the code that reverses it.

The region is run again, and records what it reads from memory that changes, and its sums. A loop's tapes have one
row for each iteration. Everything else is computed anew from those on the way back, and no store is replayed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64
from polyjit.ir.graph import PURE, Node, Region, walk
from polyjit.ir.sizes import Shape, Size, Symbol, size
from polyjit.transforms.builder import Builder, broadcasts, without_broadcast
from polyjit.transforms.copying import Copier, free_nodes, mentioned_symbols, reads
from polyjit.transforms.gradient.extremes import EXTREMES


@dataclass(frozen=True, eq=False)
class Recording:
    """The nodes that run a region again. Among them is `rerun`, which gives all of its results, and the tapes."""

    nodes: list[Node]
    rerun: Node


@dataclass(frozen=True, eq=False)
class Reversal:
    """A region, and a draft of its reverse that still refers to the values and symbols of that region."""

    forward: Region
    draft: Region
    recordings: Mapping[Node, Recording]  # of the regions inside it


def reverse(
    build: Builder, owner: Node, reversals: list[Reversal], incoming: Sequence[Node], changing: set[Node]
) -> tuple[Recording | None, Node]:
    """What must run first, and the loop or branch that takes `incoming` through the drafts.

    `changing` holds the versions that are another each time round some loop.
    """
    before = build.inner()
    bounds = _counted(before, owner) if owner.op == "loop" else ()
    tapes = [_Tape(before, owner, reversal, bounds, changing) for reversal in reversals]
    blank = [buffer for tape in tapes for buffer in tape.blank]

    copier = Copier()
    counter = owner.symbol and Symbol(owner.symbol.name, bounds[0], bounds[1] - 1)
    regions = tuple(tape.recording(copier, counter, blank) for tape in tapes)
    rerun = replace(owner, args=(*owner.args, *blank), index=bounds, symbol=counter, regions=regions)
    filled = dict(zip(blank, before.results(rerun)[len(owner.consumed) :], strict=True))

    counter = owner.symbol and Symbol(owner.symbol.name, bounds[0], bounds[1] - 1)
    regions = tuple(tape.playback(counter, filled) for tape in tapes)
    condition = owner.args[: owner.op == "branch"]
    backward = replace(owner, args=(*condition, *incoming), index=bounds, symbol=counter, regions=regions)
    is_needed = blank or bounds != owner.index
    return Recording(before.nodes, rerun) if is_needed else None, backward


def _counted(build: Builder, loop: Node) -> Shape:
    """The bounds of a loop. One that stops on data is first run just to count its iterations."""
    if not loop.regions[0].proceed and len(loop.index) == 2:
        return loop.index
    loop = Copier().copy(loop)
    (region,), start, body = loop.regions, loop.index[0], build.inner()
    assert loop.symbol
    none = build.const(0, INT64)
    so_far = body.positions(size(loop.symbol) + 1 - start)
    params, nodes = (*region.params, *body.params([none])), (*region.nodes, *body.nodes)
    region = replace(region, params=params, nodes=nodes, yields=(*region.yields, so_far))
    count = build.results(replace(loop, args=(*loop.args, none), regions=(region,)))[-1]
    return start, start + build.bind(count, "count")


class _Tape:
    def __init__(self, build: Builder, owner: Node, reversal: Reversal, bounds: Shape, changing: set[Node]) -> None:
        self._build, self._reversal, self._bounds, self._changing = build, reversal, bounds, changing
        self._counter = owner.symbol
        self._nodes = [*reversal.forward.params, *self._with_recordings()]
        self._binds = {node.symbol: node for node in self._nodes if node.op == "bind"}
        self._overhanging = {arg for node in self._nodes if node.op == "choose" for arg in node.args}
        self._needed: set[Node] = set()
        self._buffers: dict[Node, Node] = {}
        self._plan()

    @property
    def blank(self) -> list[Node]:
        return list(self._buffers.values())

    def _with_recordings(self) -> Iterator[Node]:
        for node in self._reversal.forward.nodes:
            if recording := self._reversal.recordings.get(node):
                yield from recording.nodes
            yield node

    def _plan(self) -> None:
        draft, local = self._reversal.draft, set(self._nodes)
        pending = [*free_nodes(draft), *self._defining(mentioned_symbols(draft.nodes))]
        while pending:
            if (node := pending.pop()) in local and node not in self._needed:
                self._needed.add(node)
                shape = self._tape_shape(node) if self._is_worth_keeping(node) else None
                if shape is None:
                    pending += [*reads(node), *self._defining(mentioned_symbols([node]))]
                else:
                    self._buffers[node] = self._build.emit("mutable", (), node.dtype, shape)
                    self._buffers[node].origin.name = f"{node.origin.name}_tape" if node.origin.name else "tape"
                    pending += self._defining(sizes.symbols_of(node.shape))

    def _defining(self, symbols: frozenset[Symbol]) -> list[Node]:
        return [node for symbol, node in self._binds.items() if symbol in symbols]

    def _is_worth_keeping(self, node: Node) -> bool:
        if node.op == "reduce":  # a maximum must equal one of the elements, bit for bit as they are computed anew
            return node.function not in EXTREMES
        if node.op in ("view", "choose"):
            return self._reads_memory(node) and node not in self._overhanging
        return node.op in ("param", "store", "result", "scan", "call")

    def _reads_memory(self, node: Node) -> bool:
        if node.op == "choose":
            return any(map(self._reads_memory, node.args))
        return node.op == "view" and node.args[0] in self._changing

    def _tape_shape(self, node: Node) -> Shape | None:
        """None if no size is known beforehand to be enough."""
        shape = [self._build.normal(extent) for extent in _distinct(node)[0].shape]
        if self._defining(sizes.symbols_of(shape)):
            return None
        if self._counter is None:
            return tuple(shape)
        start, stop = map(self._build.normal, self._bounds)
        counter = Symbol("i", start, stop - 1)
        largest = [sizes.extreme(n.substitute({self._counter: size(counter)}), counter, largest=True) for n in shape]
        known = [n if n in shape else sizes.maximum(n, 0) for n in largest if n is not None]
        return (sizes.maximum(stop - start, 0), *known) if len(known) == len(shape) else None

    def _row(self, at: Size | None, rank: int) -> Shape:
        return (*([] if at is None else [at - self._bounds[0]]), *sizes.identity_map(rank))

    def recording(self, copier: Copier, counter: Symbol | None, every_tape: list[Node]) -> Region:
        """The forward region, which also fills its tapes. Those of the other side of a branch pass through."""
        forward, body = self._reversal.forward, self._build.inner()
        at = None if counter is None else size(counter)
        if self._counter and at is not None:
            copier.symbols[self._counter] = at
        params = body.params(every_tape)
        versions = dict(zip(every_tape, params, strict=True))
        for node in self._nodes:
            if recording := self._reversal.recordings.get(node):
                copier.new[node] = copier[recording.rerun]
            elif node.op == "param":
                copier.copy(node)
            else:
                body.add(copier.copy(node))
            if buffer := self._buffers.get(node):
                value = body.add(_distinct(copier[node])[0]) if broadcasts(node) else copier[node]
                versions[buffer] = body.store(versions[buffer], value, self._row(at, len(value.shape)))
        yields = (*copier.each(forward.yields), *versions.values())
        return Region((*copier.each(forward.params), *params), tuple(body.nodes), yields)

    def playback(self, counter: Symbol | None, filled: Mapping[Node, Node]) -> Region:
        """The draft, made to stand by itself."""
        draft, body, copier = self._reversal.draft, self._build.inner(), Copier()
        at = None if counter is None else self._bounds[0] + self._bounds[1] - 1 - counter
        if self._counter and at is not None:
            copier.symbols[self._counter] = at
        for node in filter(self._needed.__contains__, self._nodes):
            if buffer := self._buffers.get(node):
                part, index = _distinct(node)
                row = body.view(filled[buffer], self._row(at, len(part.shape)), copier.sizes(part.shape))
                copier.new[node] = body.view(row, index, copier.sizes(node.shape))
            else:
                body.add(copier.copy(node))
        params, nodes = copier.block(draft.params), copier.block(draft.nodes)
        return Region(params, (*body.nodes, *nodes), copier.each(draft.yields))


def _distinct(node: Node) -> tuple[Node, Shape]:
    return without_broadcast(node) if broadcasts(node) else (node, sizes.identity_map(len(node.shape)))


def changing_versions(nodes: Sequence[Node]) -> set[Node]:
    """The versions that are made inside the regions among these nodes."""
    return {node for node in walk(nodes) if node.op not in PURE} - set(nodes)
