"""Reverse mode: walks a block from its end, and passes each node's cotangent on to its operands.

The cotangent of a complex `x + iy` is `d/dx - i d/dy`, as in JAX. The rule of a holomorphic function then has no
conjugates, and that of a linear one is its plain transpose.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import PURE, Node, Region
from polyjit.ir.sizes import AXES, ONE, ZERO, size
from polyjit.transforms.builder import Builder, axes_map, broadcasts, is_contraction
from polyjit.transforms.copying import Copier, free_nodes, written
from polyjit.transforms.gradient import extremes, tape, unused
from polyjit.transforms.gradient.errors import no_derivative, not_covered
from polyjit.transforms.gradient.extremes import EXTREMES
from polyjit.transforms.gradient.formulas import FORMULAS, Value
from polyjit.transforms.gradient.prepared import Prepared
from polyjit.transforms.gradient.sums import Piece, Sum
from polyjit.transforms.gradient.tape import Recording, Reversal
from polyjit.transforms.markers import DIAGONAL, adjoint_parts
from polyjit.transforms.placement import placement


def cotangents(
    build: Builder, nodes: Sequence[Node], inputs: Sequence[Node], seeds: Sequence[tuple[Node, Node]]
) -> list[Node]:
    """Emit the cotangents of `inputs`, from those that `seeds` pair with outputs.

    `nodes` are all that was computed after the inputs.
    """
    prepared = Prepared(build, nodes, inputs, [output for output, _ in seeds])
    copy, active, outputs = prepared.nodes, prepared.active, prepared.outputs
    paths = _Paths(active, unused.partly_used(copy, active, outputs, build.normal), tape.changing_versions(copy))
    backward = _Backward(build.inner(), paths, records_at_once=True)
    for output, (_, seed) in zip(outputs, seeds, strict=True):
        backward.add(output, seed)
    backward.run(copy)
    totals = [backward.total(node) for node in inputs]
    return prepared.emit(backward.build.nodes, totals)


@dataclass(frozen=True)
class _Paths:
    active: set[Node]
    partly_used: set[Node]
    changing: set[Node]


class _Backward:
    def __init__(self, build: Builder, paths: _Paths, *, records_at_once: bool) -> None:
        self.build, self._paths, self._records_at_once = build, paths, records_at_once
        self.recordings: dict[Node, Recording] = {}  # for the region around this block to run on its way forward
        self._sums: dict[Node, Sum] = defaultdict(Sum)
        self._of_results: dict[Node, dict[int, Node]] = defaultdict(dict)
        self._overhanging: set[Node] = set()
        self._own: set[Node] = set()

    def add(self, node: Node, term: Node) -> None:
        if node in self._paths.active:
            self._sums[node].terms.append(term)

    def total(self, node: Node) -> Node:
        """Takes the cotangent out: what is added afterwards starts a new sum."""
        if node not in self._sums:
            return self.build.zeros_like(node)
        total = self._sums.pop(node).total(self.build, node)
        if node.origin.name and total.op != "param":
            total.origin.name = total.origin.name or f"d{node.origin.name}"
        return total

    def run(self, nodes: Sequence[Node]) -> None:
        self._own.update(nodes)
        for node in reversed(nodes):
            self.build.origin = node.origin
            if node.op in ("loop", "branch") and node in self._of_results:
                self._regions(node, self._of_results[node])
            elif node.op == "adjoint" and node in self._of_results:
                self._adjoint(node, self._of_results[node])
            elif node in self._sums:
                self._node(node)

    def _node(self, node: Node) -> None:
        match node.op:
            case "view":
                self._view(node)
            case "map" if node.function in FORMULAS:
                self._map(node, self.total(node))
            case "choose":
                self._choose(node, self.total(node))
            case "reduce" if node.dtype.kind in "fc":
                self._reduce(node, self.total(node))
            case "scan" if node.function == "add":
                self._scan(node, self.total(node))
            case "scan" if node.function in EXTREMES and node.dtype.kind == "f":
                self.add(node.args[0], extremes.of_scan(self.build, node, self.total(node)))
            case "store" if node.function in EXTREMES and node.dtype.kind == "f":
                for arg, term in zip(node.args, extremes.of_update(self.build, node, self.total(node)), strict=False):
                    self.add(arg, term)
            case "mutable":
                self.add(node.args[0], self.total(node))
            case "store":
                self._store(node, self.total(node))
            case "result":
                self._of_results[node.args[0]][int(node.value)] = self.total(node)
            case _:
                raise no_derivative(node)

    def _view(self, node: Node) -> None:
        base, *operands = node.args
        # Products that share a broadcast operand stay separate contractions.
        apart = broadcasts(node) and not self._sums[node].pieces
        values = self._sums.pop(node).terms if apart else [self.total(node)]
        pieces = (Piece(value, node.index, tuple(operands), node in self._overhanging) for value in values)
        self._sums[base].pieces += pieces
        if base not in self._own and any(map(is_contraction, values)):
            # Nothing else asks for the gradient of a weight until the end, when all that it reads would still be
            # alive. A contraction ends a run of fused code anyway, so the plain sums so far are taken here too.
            for target, pending in self._sums.items():
                if target not in self._own:
                    pending.settle(self.build, target)

    def _map(self, node: Node, g: Node) -> None:
        values = FORMULAS[node.function](*(Value(self.build, part) for part in (g, node, *node.args)))
        for arg, value in zip(node.args, values, strict=True):
            if value is not None and arg in self._paths.active:
                term = self._where_used(node, g, value.node)
                self.add(arg, term if arg.shape else self.build.sum(term, []))

    def _where_used(self, node: Node, g: Node, term: Node) -> Node:
        return unused.without_unused(self.build, g, term) if node in self._paths.partly_used else term

    def _choose(self, node: Node, g: Node) -> None:
        zeros = self.build.zeros_like(g)
        self._overhanging.update(node.args)
        self.add(node.args[0], self.build.choose(node.index[0], g, zeros))
        self.add(node.args[1], self.build.choose(node.index[0], zeros, g))

    def _reduce(self, node: Node, g: Node) -> None:
        build, (x,) = self.build, node.args
        kept = [axis for axis in range(len(x.shape)) if axis not in node.axes]

        def spread(value: Node) -> Node:
            return build.view(value, axes_map(kept), x.shape)

        if node.function == "add":
            self.add(x, spread(g))
            return
        if node.function == "multiply":
            term = build.apply("multiply", spread(g), self._product_of_others(x, node.axes))
        else:
            term = extremes.of_reduction(build, node, g)
        self.add(x, self._where_used(node, spread(g), term))

    def _product_of_others(self, x: Node, axes: Sequence[int]) -> Node:
        """By running products from both ends, since a division would fail on a zero."""
        build, (*outer, axis) = self.build, axes

        def before(values: Node) -> Node:
            return build.pad(build.scan("multiply", values, axis), axis, ONE, build.normal(x.shape[axis]), fill=1)

        others = build.apply("multiply", before(x), build.flip(before(build.flip(x, axis)), axis))
        if not outer:
            return others
        rows = self._product_of_others(build.reduce("multiply", x, [axis]), outer)
        index = axes_map(k for k in range(len(x.shape)) if k != axis)
        return build.apply("multiply", others, build.view(rows, index, x.shape))

    def _scan(self, node: Node, g: Node) -> None:
        build, (axis,) = self.build, node.axes
        self.add(node.args[0], build.flip(build.scan("add", build.flip(g, axis), axis), axis))

    def _store(self, node: Node, g: Node) -> None:
        build, (old, value, *operands) = self.build, node.args
        place = placement(node.index, value.shape, node.shape, build.normal)
        if value in self._paths.active:
            term = build.cast(build.view(g, node.index, value.shape, operands), value.dtype)
            if node.function == "subtract":
                term = build.apply("negative", term)
            elif not node.function and value.shape and (place is None or place.repeats):
                term = build.apply("where", self._last_writers(node), term, build.const(0, term.dtype))
            self.add(value, term)
        if old not in self._paths.active:
            return
        if node.function:
            self.add(old, g)
        elif place is None or place.repeats or not (place.covers or (g.op in PURE and old.op != "store")):
            self.add(old, build.store(g, build.full(0, g.dtype, value.shape), node.index, operands))
        elif not place.covers:
            overwritten = place.spread(build, build.full(True, BOOL, value.shape))
            self.add(old, build.apply("where", overwritten, build.const(0, g.dtype), g))

    def _last_writers(self, store: Node) -> Node:
        """Where several elements are assigned to one place, only the last has any effect."""
        build, (_, value, *operands) = self.build, store.args
        strides = sizes.contiguous_strides(value.shape)
        order = build.positions(sum((n * size(a) for n, a in zip(strides, AXES, strict=False)), ZERO), value.shape)
        writers = build.store(build.emit("mutable", (), INT64, store.shape), order, store.index, operands)
        return build.apply("equal", build.view(writers, store.index, value.shape, operands), order)

    def _adjoint(self, node: Node, given: Mapping[int, Node]) -> None:
        (values, operands, others), (region,) = adjoint_parts(node), node.regions
        if not self._paths.active.isdisjoint(others):
            raise not_covered(node)
        seeds = [given.get(k) or self.build.zeros_like(value) for k, value in enumerate(values)]
        copier = Copier(dict(zip(region.params, seeds, strict=True)))
        self.build.nodes += copier.block(region.nodes)
        for operand, term in zip(operands, copier.each(region.yields), strict=True):
            self.add(operand, self._where_used(node, seeds[0], term) if node.function == DIAGONAL else term)

    def _regions(self, node: Node, given: Mapping[int, Node]) -> None:
        """The reverse carries the cotangent of each buffer, and a running sum for each value that is only read."""
        build, active = self.build, self._paths.active
        carried = [k for k in written(node) if any({r.params[k], r.yields[k]} & active for r in node.regions)]
        read = list(dict.fromkeys(free for region in node.regions for free in free_nodes(region) if free in active))
        incoming = [given.get(k) or build.zeros_like(node.consumed[k]) for k in carried] + list(map(self.total, read))
        reversals = []
        for region in node.regions:
            body, params = _Backward(build.inner(), self._paths, records_at_once=False), build.params(incoming)
            for last, param in zip([*(region.yields[k] for k in carried), *read], params, strict=True):
                body.add(last, param)
            body.run(region.nodes)
            yields = tuple(map(body.total, [*(region.params[k] for k in carried), *read]))
            reversals.append(Reversal(region, Region(params, tuple(body.build.nodes), yields), body.recordings))
        recording, backward = tape.reverse(build, node, reversals, incoming, self._paths.changing)
        if recording and self._records_at_once:
            build.nodes += recording.nodes
        elif recording:
            self.recordings[node] = recording
        for first, term in zip([*(node.consumed[k] for k in carried), *read], build.results(backward), strict=True):
            self.add(first, term)
