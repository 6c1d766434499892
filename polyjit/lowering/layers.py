"""Finds the layers of a model: long stretches of a graph that differ only in their arrays and sizes.

    for p in layers:                       layer(x, p0) -> x1
        x = x + mlp(p, x)          =>      layer(x1, p1) -> x2
                                           ...

Capture has unrolled such a loop. Its first layer is lowered, scheduled and optimised, and the others call that code.
Nothing is fused across the ends of a layer, so one begins at a product of matrices, which starts a nest anyway.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from polyjit.errors import NeedsPython
from polyjit.ir import expr, tree
from polyjit.ir.dtypes import exact_text
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import ELEMENTWISE, Graph, Node, walk
from polyjit.ir.growth import is_growable
from polyjit.ir.sizes import AXES, OPERANDS, Atom, Compound, Shape, Size, Symbol
from polyjit.ir.tree import Assign, Block, Declare, Kernel, Prefetch, Repeat
from polyjit.lowering.values import Place

FEWEST_LAYERS = 3

Layer = tuple[Node, ...]  # its stored nodes

_PLAIN = ELEMENTWISE | {"table", "reduce", "scan", "mutable", "store", "check"}
_PLACEHOLDERS = frozenset(AXES + OPERANDS)


def find(nodes: Sequence[Node], least: int) -> list[Layer]:
    """Stretches of at least `least` of these stored nodes that have the same operations from the same lines."""
    numbers: dict[Hashable, int] = {}
    labels = [numbers.setdefault((n.op, n.function, n.origin.place, n.axes), len(numbers)) for n in nodes]
    starts: dict[int, list[int]] = {}
    for position, node in enumerate(nodes):
        if _is_product(node):
            starts.setdefault(labels[position], []).append(position)
    is_free = [_is_plain(node) for node in nodes]

    def repeated(cuts: list[int]) -> list[slice]:
        spans = [slice(a, b) for a, b in itertools.pairwise(cuts) if b - a >= least and all(is_free[a:b])]
        counts = Counter(tuple(labels[span]) for span in spans)
        return [span for span in spans if counts[tuple(labels[span])] >= FEWEST_LAYERS]

    layers = []
    while best := max(
        map(repeated, starts.values()), key=lambda spans: sum(s.stop - s.start for s in spans), default=[]
    ):
        for span in best:
            is_free[span] = [False] * (span.stop - span.start)
            layers.append(tuple(nodes[span]))
    return layers


def _is_product(node: Node) -> bool:
    return node.op == "reduce" and len(node.shape) > 0 and [arg.op for arg in node.args[0].args] == ["view", "view"]


def _is_plain(node: Node) -> bool:
    if node.failure and (node.failure.routine or node.failure.error is NeedsPython):
        return False
    return node.op in _PLAIN and not is_growable(node.shape)


def last_uses(graph: Graph, stored: Collection[Node]) -> tuple[dict[Node, int], dict[Node, int]]:
    """When each node is made, and when the last statement that reads it is."""
    nodes = list(walk(graph.nodes))
    made = {node: time for time, node in enumerate(nodes)}
    last = dict.fromkeys((*graph.outputs, *graph.updates), len(nodes))
    last |= {region.proceed: len(nodes) for node in nodes for region in node.regions if region.proceed}
    for node in reversed(nodes):
        time = made[node] if node in stored else last.get(node, 0)
        for arg in node.args:
            last[arg] = max(last.get(arg, 0), time)
    return made, last


class Form:
    """All that lowering and the passes can see of a layer, with a number for each node, array and symbol."""

    def __init__(self, layer: Layer, places: Mapping[Node, Place], fate: Callable[[Node], Hashable]) -> None:
        """`fate` tells what the rest of the program does with one of its nodes."""
        self._places = places
        self._numbers: dict[Node | Buffer | Symbol, int] = {}
        self._sizes: dict[Size, Hashable] = {}
        self._definitions: list[Hashable] = []
        self.key = tuple((self._node(node), fate(node)) for node in layer), tuple(self._definitions)
        self.free = tuple(thing for thing in self._numbers if not isinstance(thing, Node))

    def _numbered(self, thing: Node | Buffer | Symbol, definition: Callable[[], Hashable]) -> int:
        if thing not in self._numbers:
            self._numbers[thing] = number = len(self._numbers)
            self._definitions.append((number, definition()))
        return self._numbers[thing]

    def _node(self, node: Node) -> int:
        def definition() -> Hashable:
            if place := self._places.get(node):
                return self._buffer(place.buffer), self._shape(place.index), self._shape(node.shape)
            constants = tuple(map(exact_text, (node.value, *node.contents)))
            fixed = node.op, node.function, node.dtype, node.axes, node.failure, node.origin.place, constants
            return fixed, self._shape(node.shape), self._shape(node.index), tuple(map(self._node, node.args))

        return self._numbered(node, definition)

    def _buffer(self, buffer: Buffer) -> Hashable:
        def definition() -> Hashable:
            strides = None if buffer.given_strides is None else self._shape(buffer.given_strides)
            return buffer.dtype, buffer.role, buffer.encoding, self._shape(buffer.shape), strides

        return buffer if buffer.role == "table" else self._numbered(buffer, definition)

    def _shape(self, values: Shape) -> Hashable:
        return tuple(map(self._size, values))

    def _size(self, value: Size | None) -> Hashable:
        if value is not None and value not in self._sizes:
            self._sizes[value] = tuple((tuple(map(self._atom, atoms)), factor) for atoms, factor in value.terms)
        return value and self._sizes[value]

    def _atom(self, atom: Atom) -> Hashable:
        if isinstance(atom, Compound):
            return atom.kind, self._size(atom.left), self._size(atom.right)
        if atom in _PLACEHOLDERS:
            return atom
        return self._numbered(atom, lambda: (self._size(atom.lower), self._size(atom.upper)))


class First:
    """The one layer of a form that is lowered. Its results are the arrays that it makes and that outlive it."""

    def __init__(self, layer: Layer, form: Form, lasting: list[int], places: Mapping[Node, Place], body: Block) -> None:
        """`lasting` has the positions of the nodes that are read after it."""
        self._places = {k: places[layer[k]] for k in lasting}
        makers = {places[layer[k]].buffer: k for k in reversed(range(len(layer))) if layer[k] in places}
        results = dict.fromkeys(place.buffer for place in self._places.values())
        results |= dict.fromkeys(buffer for buffer in makers if buffer.role == "output")
        self._makers = {b: makers[b] for b in results if b not in form.free and b.role != "table"}
        self._parameters = (*form.free, *self._makers)
        declarations = [s for s in body if isinstance(s, Declare) and s.buffer in self._makers]
        inside = tuple(statement for statement in body if statement not in declarations)
        self._written = tree.written_buffers(inside)
        self.statements: Block = (
            *declarations,
            Kernel(inside, repeat=Repeat(self, tree.arguments(self._parameters), self._parameters), is_layer=True),
        )

    def repeated(
        self, layer: Layer, form: Form, places: dict[Node, Place], allocate: Callable[[Node, Shape], Buffer]
    ) -> Kernel:
        """Gives another layer's results their memory and their `places`. The body only says which arrays it touches."""
        pairs = list(zip(self._parameters, form.free, strict=False))
        values = {old: new.size for old, new in pairs if isinstance(new, Symbol)}
        arrays = {old: new for old, new in pairs if isinstance(new, Buffer)}
        for buffer, k in self._makers.items():
            arrays[buffer] = allocate(layer[k], tuple(extent.substitute(values) for extent in buffer.shape))
        origins = {}
        for k, place in self._places.items():
            buffer = arrays.get(place.buffer, place.buffer)
            places[layer[k]] = Place(buffer, tuple(entry.substitute(values) for entry in place.index))
            origins[buffer] = layer[k].origin
        starts = {old: expr.load(new, [0] * len(new.shape)) for old, new in arrays.items()}
        body = tuple(
            Assign(start, start, origins.get(start.buffer))
            if old in self._written
            else Prefetch(start, expr.integer(0))
            for old, start in starts.items()
        )
        free = (*form.free, *(arrays[buffer] for buffer in self._makers))
        return Kernel(body, repeat=Repeat(self, tree.arguments(free)), is_layer=True)
