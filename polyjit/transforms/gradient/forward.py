"""Forward mode: walks a block from its start, and computes each node's tangent right after the node.

    y = sin(x) * w        ->        s = sin(x);  ds = dx * cos(x);  y = s * w;  dy = ds * w

A loop or branch carries the tangent of a buffer beside that buffer, so nothing is recorded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from polyjit.ir.graph import Node, Region
from polyjit.transforms.builder import Builder, is_contraction
from polyjit.transforms.copying import Copier, written
from polyjit.transforms.gradient import extremes
from polyjit.transforms.gradient.backward import cotangents
from polyjit.transforms.gradient.errors import NotDifferentiable, no_derivative
from polyjit.transforms.gradient.extremes import EXTREMES
from polyjit.transforms.gradient.formulas import FORMULAS, Value
from polyjit.transforms.gradient.prepared import Prepared, needed_for
from polyjit.transforms.markers import REVERSE_ONLY, VARIABLE, adjoint_parts

# Linear functions between two dtypes. Each is its own derivative, where `FORMULAS` has its transpose.
_CONVERSIONS = ("cast", "real", "imag", "complex")


def tangents(
    build: Builder, nodes: Sequence[Node], seeds: Sequence[tuple[Node, Node]], outputs: Sequence[Node]
) -> list[Node]:
    """Emit the tangents of `outputs`, from those that `seeds` pair with inputs.

    `nodes` are all that was computed after the inputs.
    """
    prepared = Prepared(build, nodes, [node for node, _ in seeds], outputs)
    forward, inner = _Forward(prepared.active, dict(seeds)), build.inner()
    for node in prepared.nodes:
        if node.op in ("loop", "branch"):
            forward.rerun(inner, node)
        else:
            forward.step(inner, node)
    found = [forward.tangent(inner, output) for output in prepared.outputs]
    return prepared.emit(inner.nodes, found)


class _Forward:
    def __init__(self, active: set[Node], seeds: dict[Node, Node]) -> None:
        self._active = active
        self._tangents = seeds  # a node that is missing here has a tangent of zero
        self._of_results: dict[Node, dict[int, Node]] = defaultdict(dict)
        self._terms: dict[Node, list[Node]] = {}  # of the tangent of a `map`
        self._replaced: dict[Node, Node] = {}  # for an inner loop or branch, the one that also carries tangents

    def tangent(self, build: Builder, node: Node) -> Node:
        return self._tangents.get(node) or build.zeros_like(node)

    def rerun(self, build: Builder, owner: Node) -> None:
        """A loop or branch that has run already runs once more, with tangents, and with symbols of its own."""
        if carried := self._carried(owner):
            draft = self._with_tangents(build, owner, carried)
            self._take_results(build, owner, _Redirector(self._replaced).copy(draft), carried)

    def step(self, build: Builder, node: Node) -> None:
        build.origin = node.origin
        if node.op == "adjoint" and node in self._active:
            self._of_results[node] = dict(enumerate(self._adjoint(build, node)))
        elif node in self._active and (found := self._node(build, node)):
            self._tangents[node] = found

    def _node(self, build: Builder, node: Node) -> Node | None:
        of, args = partial(self.tangent, build), node.args

        def same_operation(*operands: Node) -> Node:
            return build.add(replace(node, args=operands, origin=replace(node.origin, name=None)))

        match node.op:
            case "result":
                return self._of_results[args[0]].get(int(node.value))
            case "map" if node.function in _CONVERSIONS:
                return same_operation(*map(of, args))
            case "map" if node.function == "where":
                return same_operation(args[0], *map(of, args[1:]))
            case "map" if node.function in FORMULAS:
                return self._map(build, node)
            case "view":
                return same_operation(of(args[0]), *args[1:])
            case "choose" | "mutable":
                return same_operation(*map(of, args))
            case "store" if node.function in ("", "add", "subtract"):
                return same_operation(of(args[0]), of(args[1]), *args[2:])
            case "reduce" if node.function == "add" and is_contraction(args[0]):  # each term is a product of matrices
                return reduce(partial(build.apply, "add"), map(same_operation, self._terms[args[0]]))
            case "reduce" | "scan" if node.function == "add":
                return same_operation(of(args[0]))
            case "reduce" if node.function in EXTREMES:
                return extremes.tangent_of_reduction(build, node, of(args[0]))
            case "reduce" | "scan" | "store":
                return self._transposed(build, [node], args, [node])[0]
        raise no_derivative(node)

    def _map(self, build: Builder, node: Node) -> Node | None:
        """The Jacobian of an elementwise function is diagonal, so the formula for a cotangent serves a tangent too."""
        terms = self._terms[node] = []
        for k, arg in enumerate(node.args):
            if arg in self._tangents:
                parts = (Value(build, part) for part in (self._tangents[arg], node, *node.args))
                if value := FORMULAS[node.function](*parts)[k]:
                    terms.append(value.node)
        if not terms:
            return None
        total = reduce(partial(build.apply, "add"), terms)
        return total if total.shape else build.view(total, (), node.shape)

    def _adjoint(self, build: Builder, node: Node) -> list[Node]:
        values, operands, others = adjoint_parts(node)
        if node.function == REVERSE_ONLY:
            reason = "a `custom_vjp` function has no forward derivative; use `vjp`, `grad` or `jacobian`"
            raise NotDifferentiable(reason, node.origin)
        results = [build.node("result", (node,), v.dtype, v.shape, value=k) for k, v in enumerate(values)]
        return self._transposed(build, [node, *results], operands + others, results)

    def _transposed(
        self, build: Builder, nodes: Sequence[Node], operands: Sequence[Node], outputs: Sequence[Node]
    ) -> list[Node]:
        """For a step that has only a reverse rule. That is the linear map `u -> J.T @ u`, whose own reverse is `J`."""
        inputs = [node for node in dict.fromkeys(operands) if node in self._tangents]
        inner = build.inner()
        points = [inner.apply(VARIABLE, inner.zeros_like(output)) for output in outputs]
        start = len(inner.nodes)
        pulled = cotangents(inner, nodes, inputs, list(zip(outputs, points, strict=True)))
        seeds = [(node, self._tangents[operand]) for node, operand in zip(pulled, inputs, strict=True)]
        found = cotangents(inner, inner.nodes[start:], points, seeds)
        build.nodes += needed_for(found, inner.nodes)
        return found

    def _carried(self, owner: Node) -> list[int]:
        return [k for k in written(owner) if any({r.params[k], r.yields[k]} & self._active for r in owner.regions)]

    def _with_tangents(self, build: Builder, owner: Node, carried: Sequence[int]) -> Node:
        """The loop or branch, with one more buffer for the tangent of each of those at these positions."""
        incoming = [self.tangent(build, owner.consumed[k]) for k in carried]
        regions = []
        for region in owner.regions:
            body, params = build.inner(), build.params(incoming)
            self._tangents.update(zip((region.params[k] for k in carried), params, strict=True))
            self._block(body, region.nodes)
            yields = [self.tangent(body, region.yields[k]) for k in carried]
            regions.append(
                Region((*region.params, *params), tuple(body.nodes), (*region.yields, *yields), region.proceed)
            )
        return replace(owner, args=(*owner.args, *incoming), regions=tuple(regions))

    def _block(self, build: Builder, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.op in ("loop", "branch") and (carried := self._carried(node)):
                self._replaced[node] = self._with_tangents(build, node, carried)
                self._take_results(build, node, self._replaced[node], carried)
            else:
                self.step(build, build.add(node))

    def _take_results(self, build: Builder, old: Node, new: Node, carried: Sequence[int]) -> None:
        self._of_results[old] = dict(zip(carried, build.results(new)[len(old.consumed) :], strict=True))


class _Redirector(Copier):
    """Copies with new symbols, and has the `result`s of each replaced loop or branch read its replacement."""

    def __init__(self, replaced: Mapping[Node, Node]) -> None:
        super().__init__()
        self._replaced = replaced

    def __getitem__(self, node: Node) -> Node:
        return super().__getitem__(self._replaced.get(node, node))
