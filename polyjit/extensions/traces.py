"""One captured call of a function that is being differentiated, and its derivatives in both modes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from polyjit.capture.syntax import library
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import Value
from polyjit.errors import CompileError
from polyjit.extensions import containers, derivatives
from polyjit.extensions.leaves import Leaf, builder, inexact_leaves, require_inexact
from polyjit.ir.graph import Node
from polyjit.ops.core import effects
from polyjit.ops.core.differentiation import differentiating
from polyjit.ops.core.tracer import tracer
from polyjit.transforms.builder import Builder
from polyjit.transforms.copying import Copier
from polyjit.transforms.gradient import NotDifferentiable, cotangents, tangents
from polyjit.transforms.markers import VARIABLE


@dataclass(frozen=True, eq=False)
class Trace:
    """The nodes that the call added to the graph."""

    inputs: Sequence[Leaf]
    nodes: Sequence[Node]
    outputs: Sequence[Leaf | None]  # None for a leaf of the result that is not a float

    def reverse(self, build: Builder, seeds: Sequence[Node | None]) -> list[Node]:
        """The cotangent of each input, from one for each output. None is zero."""
        pairs = [(leaf.node, seed) for leaf, seed in zip(self.outputs, seeds, strict=True) if leaf and seed]
        with _as_compile_error():
            return cotangents(build, self.nodes, [leaf.node for leaf in self.inputs], pairs)

    def forward(self, build: Builder, seeds: Sequence[Node | None]) -> list[Node]:
        """The tangent of each output that is a float, from one for each input. None is zero."""
        pairs = [(leaf.node, seed) for leaf, seed in zip(self.inputs, seeds, strict=True) if seed]
        with _as_compile_error():
            return tangents(build, self.nodes, pairs, [leaf.node for leaf in self.outputs if leaf])

    def pull(self, given: Sequence[Value]) -> list[Value]:
        """`reverse`, on the values of the program."""
        seeds = _aligned(self.outputs, given, "a cotangent")
        return list(map(Leaf.array, self.inputs, self.reverse(builder(), seeds)))

    def push(self, given: Sequence[Value]) -> list[Value]:
        """`forward`, on the values of the program. An output that is no float has None."""
        found = iter(self.forward(builder(), _aligned(self.inputs, given, "a tangent")))
        return [leaf and leaf.array(builder().apply("copy", next(found))) for leaf in self.outputs]

    def copied(self, copier: Copier) -> Trace:
        nodes = copier.block(self.nodes)
        inputs = [replace(leaf, node=copier[leaf.node]) for leaf in self.inputs]
        return Trace(inputs, nodes, [leaf and replace(leaf, node=copier[leaf.node]) for leaf in self.outputs])


def _aligned(leaves: Sequence[Leaf | None], given: Sequence[Value], what: str) -> list[Node | None]:
    pairs = zip(leaves, given, strict=True)
    return [leaf.aligned(value, what) if leaf and value is not None else None for leaf, value in pairs]


@contextmanager
def _as_compile_error() -> Iterator[None]:
    """There is no plain function to fall back on."""
    try:
        yield
    except NotDifferentiable as error:
        raise CompileError(str(error)) from None


def traced(function: object, primals: tuple[object, ...], has_aux: bool, *, forward: bool = False) -> tuple[Any, ...]:
    """Capture a call that is to be differentiated. Gives its `Trace`, its value, and `aux` with `has_aux`.

    `forward` allows forward mode too. That counts as two derivatives, since it takes the reverse of each reverse rule.
    """
    for leaf in containers.leaves(primals):
        require_inexact(leaf, "the arguments to differentiate")
    inputs = [Leaf.of(leaf).marked(VARIABLE) for leaf in containers.leaves(primals)]
    primals = containers.filled(primals, (leaf.value() for leaf in inputs))
    block, start = tracer().scopes[-1].nodes, len(tracer().scopes[-1].nodes)
    with (
        differentiating(2 if forward else 1, derivatives.rule_of_function, derivatives.rule_of_kernel),
        effects.taped(),
    ):
        result = library.call(function, *primals)
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with `has_aux`, the function must return a pair: its value, and the auxiliary data")
    out, *aux = as_iterable(result) if has_aux else [result]
    outputs = inexact_leaves(out)
    return Trace(inputs, block[start:], outputs), out, *aux
