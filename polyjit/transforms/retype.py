"""What the passes that replace a dtype have in common: a node may become several, and arguments change with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from polyjit.ir.dtypes import BOOL, DType, Number
from polyjit.ir.functions import COMPARISONS
from polyjit.ir.graph import Graph, Node, Region, walk
from polyjit.ir.interface import Apply, Constant, Interface, Output, ScalarArgument, Term
from polyjit.ir.origin import Origin


class Retyper:
    """Rebuilds a graph without the dtypes that `replaces` names. A subclass says what each becomes."""

    def __init__(self) -> None:
        self.new: dict[Node, tuple[Node, ...]] = {}
        self._nodes: list[Node] = []
        self._place = ("", 0)

    def replaces(self, dtype: DType) -> bool:
        raise NotImplementedError

    def array_input(self, node: Node) -> Node:
        """The same memory, in a dtype that remains."""
        raise NotImplementedError

    def scalar_input(self, node: Node) -> list[tuple[Node, Callable[[Any], Number]]]:
        """The scalars to pass instead, and how to get each from the caller's value."""
        raise NotImplementedError

    def rewrite(self, node: Node) -> tuple[Node, ...]:
        """The nodes for one that has or reads such a dtype, and holds no region."""
        raise NotImplementedError

    def output(self, node: Node) -> Node:
        """A node whose bytes are those of this one."""
        raise NotImplementedError

    def run(self, graph: Graph, interface: Interface) -> tuple[Graph, Interface]:
        if not any(self.replaces(node.dtype) for node in (*graph.inputs, *walk(graph.nodes))):
            return graph, interface
        inputs, scalars = self._inputs(graph.inputs, interface.scalars)
        self._block(graph.nodes)
        changed = {k: node for k, node in enumerate(graph.outputs) if self.replaces(node.dtype)}
        outputs = []
        for position, node in enumerate(graph.outputs):
            self._place = (node.origin.file, node.origin.line)
            outputs.append(self.output(node) if position in changed else self.one(node))
        updates = self._all(graph.updates)
        graph = replace(graph, inputs=inputs, nodes=tuple(self._nodes), outputs=tuple(outputs), updates=updates)
        return graph, replace(interface, scalars=scalars, result=_restored(interface.result, changed))

    def one(self, node: Node) -> Node:
        (only,) = self.new[node]
        return only

    def emit(self, node: Node) -> Node:
        self._nodes.append(node)
        return node

    def origin(self) -> Origin:
        """The line of the node that is being rewritten, without its name."""
        return Origin(*self._place)

    def apply(self, function: str, *operands: Node | Number, dtype: DType | None = None) -> Node:
        """A plain number takes the type of the last operand that is a node."""
        nodes = [operand for operand in operands if isinstance(operand, Node)]
        args = tuple(o if isinstance(o, Node) else self.constant(o, nodes[-1].dtype) for o in operands)
        if dtype is None:
            dtype = BOOL if function in COMPARISONS else args[-1].dtype
        shape = max((node.shape for node in nodes), key=len)
        return self.emit(Node("map", args, dtype, shape, self.origin(), function=function))

    def constant(self, value: Number, dtype: DType) -> Node:
        return self.emit(Node("const", (), dtype, (), self.origin(), value=dtype.type(value).item()))

    def _all(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(part for node in nodes for part in self.new[node])

    def _inputs(
        self, old: tuple[Node, ...], arguments: tuple[ScalarArgument, ...]
    ) -> tuple[tuple[Node, ...], tuple[ScalarArgument, ...]]:
        """Every input keeps its position. The further parts of a scalar go at the end."""
        inputs = [self.array_input(n) if n.op == "input" and self.replaces(n.dtype) else n for n in old]
        self.new.update((node, (new,)) for node, new in zip(old, inputs, strict=True))
        scalars = []
        for argument in arguments:
            node = old[argument.input]
            if not self.replaces(node.dtype):
                scalars.append(argument)
                continue
            parts, getters = zip(*self.scalar_input(node), strict=True)
            positions = [argument.input, *range(len(inputs), len(inputs) + len(parts) - 1)]
            self.new[node], inputs[argument.input] = parts, parts[0]
            inputs += parts[1:]
            for get, position in zip(getters, positions, strict=True):
                scalars.append(ScalarArgument(Apply(get, (argument.source,)), position))
        return tuple(inputs), tuple(scalars)

    def _block(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._place = (node.origin.file, node.origin.line)
            if node.regions or node.op == "invoke":
                regions = tuple(self._region(region, node.consumed) for region in node.regions)
                self.new[node] = (self.emit(replace(node, args=self._all(node.args), regions=regions)),)
            elif node.op == "result" and (node.args[0].regions or node.args[0].op == "invoke"):
                self.new[node] = self._results(node)
            elif node.op == "capacity":  # the parts of a buffer grow together
                self.new[node] = (self.emit(replace(node, args=self.new[node.args[0]][:1])),)
            elif any(self.replaces(part.dtype) for part in (node, *node.args)):
                self.new[node] = self.rewrite(node)
            else:
                self.new[node] = (self.emit(replace(node, args=self._all(node.args))),)

    def _region(self, region: Region, versions: tuple[Node, ...]) -> Region:
        outer, self._nodes = self._nodes, []
        for param, version in zip(region.params, versions, strict=True):
            self.new[param] = tuple(replace(param, dtype=part.dtype, shape=part.shape) for part in self.new[version])
        self._block(region.nodes)
        nodes, self._nodes = tuple(self._nodes), outer
        proceed = region.proceed and self.one(region.proceed)
        return Region(self._all(region.params), nodes, self._all(region.yields), proceed)

    def _results(self, node: Node) -> tuple[Node, ...]:
        (owner,), number = node.args, int(node.value)
        first = len(self._all(owner.consumed[:number]))
        return tuple(
            self.emit(replace(node, args=self.new[owner], dtype=part.dtype, shape=part.shape, value=position))
            for position, part in enumerate(self.new[owner.consumed[number]], first)
        )


def _restored(result: Term, outputs: dict[int, Node]) -> Term:
    """The recipe for the result, with these outputs viewed as the dtypes that they were captured with."""

    @cache  # a part that is used twice stays one object
    def restore(term: Term) -> Term:
        if isinstance(term, Output) and term.position in outputs:
            node = outputs[term.position]
            return Apply(_reinterpret, (term, Constant(node.dtype), Constant(len(node.shape))))
        if isinstance(term, Apply) and (args := tuple(map(restore, term.args))) != term.args:
            return replace(term, args=args)
        return term

    return restore(result)


def _reinterpret(array: np.ndarray, dtype: DType, ndim: int) -> np.ndarray:
    return array.view(dtype).reshape(array.shape[:ndim])
