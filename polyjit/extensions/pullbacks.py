"""A pullback that outlives the call of `vjp`, as it does outside `jit`.

The forward program also returns a copy of everything that the function read. The pullback is a second program, which
has the function's graph and those copies. It never calls the function again, so it sees no later change to a closure
or a global, and its stores reach only the copies. Its effects, such as random draws, give the results that were logged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from polyjit.capture import Intrinsic
from polyjit.capture.state import current
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.errors import Unsupported
from polyjit.extensions.leaves import builder
from polyjit.extensions.traces import Trace
from polyjit.ir import sizes
from polyjit.ir.graph import Node, Region, walk
from polyjit.ir.interface import Constant
from polyjit.ir.origin import Kept, Objects
from polyjit.ir.sizes import Shape, Size, Symbol
from polyjit.ops.core import effects, primitives, scalars
from polyjit.ops.core.array import from_node
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.tracer import facts
from polyjit.transforms.copying import Copier, free_nodes, mentioned_symbols, written
from polyjit.variants import Variants


class EffectLog:
    """What the effects of one forward run left behind: their results, and the objects that they use."""

    def __init__(self) -> None:
        self.kept: Kept = {}


class SavedTrace(Intrinsic):
    """A trace that has left its capture. A later one calls it with the values of its free symbols and nodes."""

    def __init__(self, trace: Trace) -> None:
        ends = tuple(leaf.node for leaf in (*trace.inputs, *trace.outputs) if leaf)
        self.free = free_nodes(Region((), tuple(trace.nodes), ends))
        normaliser = _Normaliser()
        self._reads = normaliser.block(Node("param", (), node.dtype, node.shape, node.origin) for node in self.free)
        normaliser.new.update(zip(self.free, self._reads, strict=True))
        self._trace = trace.copied(normaliser)
        self.objects = normaliser.objects
        self.has_effects = any(node.routine and node.routine.is_effect for node in walk(trace.nodes))
        nodes = (*self._reads, *self._trace.nodes)
        own = {node.symbol for node in walk(nodes) if node.symbol}
        bounds = sizes.symbols_of(
            bound for symbol in own for bound in (symbol.lower, symbol.upper) if bound is not None
        )
        self.symbols = [s for s in sizes.in_order(mentioned_symbols(nodes) | bounds) if facts().known(s.size)]
        self.variants: list[Variants] = []

    def __call__(self, extents: list[Value], arrays: list[Value], log: Borrowed, given: list[Value]) -> list[Value]:
        if self.has_effects:
            effects.effect("vjp", lambda kept, log: kept.update(log.kept), objects=[log._source], raises=())
        copier, build = Copier(), builder()
        copier.symbols = {symbol: _like(symbol, value) for symbol, value in zip(self.symbols, extents, strict=True)}
        overwritten = {version for node in self._trace.nodes for version in _overwritten(node)}
        for old, array in zip(self._reads, map(as_array, arrays), strict=True):
            for have, want in zip(array.sizes, copier.sizes(old.shape), strict=True):
                facts().equal(have, want)
            node = array.read()
            copier.new[old] = build.emit("mutable", (node,), node.dtype, node.shape) if old in overwritten else node
        trace = self._trace.copied(copier)
        build.nodes += trace.nodes
        return trace.pull(given)

    def stand_in(self, part: Callable[[str], Any]) -> SavedTrace:
        return self


def saved(trace: Trace, log: Borrowed) -> tuple[Value, Sequence[Value], Sequence[Value]]:
    """What the forward program returns for the pullback: a `SavedTrace`, and its first two arguments."""
    if any(not overlap.identical for overlap in current().choices.overlaps):
        raise Unsupported("it writes to one of two arrays that overlap; take the `vjp` inside `jit`")
    result = SavedTrace(trace)

    def record(kept: Kept, log: EffectLog, *values: object) -> None:
        remaining = iter(values)
        log.kept = {key: value for key, value in kept.items() if isinstance(key, tuple)}  # see `effects.effect`
        log.kept |= {objects: [next(remaining) for _ in objects.terms] for objects in result.objects}

    if result.has_effects:
        terms = [term for objects in result.objects for term in objects.terms]
        effects.effect("vjp", record, objects=[log._source, *terms], raises=())
    extents = [scalars.python_int(symbol.size) for symbol in result.symbols]
    return _Itself(result), extents, [from_node(primitives.snapshot(from_node(node))) for node in result.free]


class _Itself(Borrowed):
    def __init__(self, value: object) -> None:
        self._source = Constant(value)


class _Normaliser(Copier):
    """Removes what only the present capture knows: equalities between sizes, and paths to the caller's objects."""

    def __init__(self) -> None:
        super().__init__()
        self.objects: list[Objects] = []

    def copy(self, node: Node) -> Node:
        copy = super().copy(node)
        if copy.routine and copy.routine.objects:
            self.objects.append(copy.routine.objects)
            copy = replace(copy, routine=replace(copy.routine, objects=None))
        if copy.failure:  # the forward run has passed this check
            copy = replace(copy, failure=replace(copy.failure, routine=None))
        self.new[node] = copy
        return copy

    def sizes(self, values: Shape) -> Shape:
        return super().sizes(tuple(map(facts().normal, values)))


def _like(symbol: Symbol, value: Value) -> Size:
    """A size for a Python int, with the bounds that the symbol had."""
    lower, upper = (None if bound is None else bound.constant for bound in (symbol.lower, symbol.upper))
    extent = scalars.int_size(value)
    return extent if lower is None else facts().bounded(symbol.name, extent, lower, upper)


def _overwritten(node: Node) -> Sequence[Node]:
    return [node.consumed[k] for k in written(node)] if node.regions else node.consumed
