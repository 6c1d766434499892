"""Nodes that matter only to gradients. They are erased once capture is over.

A `map` by one of these functions is its operand. An `adjoint` node stands for the first `value` of its args, which
its `result`s give. Its region maps their cotangents to those of the args that follow, and any args left after
those are what the computation read besides.
"""

from collections.abc import Iterable
from dataclasses import replace

from polyjit.ir.graph import Graph, Node, walk
from polyjit.transforms.copying import Copier

VARIABLE = "variable"  # a value as one argument of one call, apart from its other uses
STOP_GRADIENT = "stop_gradient"
_IDENTITIES = (VARIABLE, STOP_GRADIENT)

# The `function` of an `adjoint`. Without one, its region is linear in the cotangents.
DIAGONAL = "diagonal"  # it multiplies each element by a slope
REVERSE_ONLY = "reverse_only"  # it is the user's and need not be linear, so no forward derivative follows from it


def adjoint_parts(node: Node) -> tuple[tuple[Node, ...], tuple[Node, ...], tuple[Node, ...]]:
    """The values, the operands, and the other things that they depend on."""
    first = int(node.value)
    last = first + len(node.regions[0].yields)
    return node.args[:first], node.args[first:last], node.args[last:]


def erase_markers(graph: Graph) -> Graph:
    if not any(node.op == "adjoint" or node.function in _IDENTITIES for node in walk(graph.nodes)):
        return graph
    eraser = _Eraser(rename=False)
    nodes = eraser.block(graph.nodes)
    return replace(graph, nodes=nodes, outputs=eraser.each(graph.outputs), updates=eraser.each(graph.updates))


class _Eraser(Copier):
    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        kept = []
        for node in nodes:
            if node.function in _IDENTITIES:
                self.new[node] = self[node.args[0]]
            elif node.op == "result" and node.args[0].op == "adjoint":
                self.new[node] = self[node.args[0].args[int(node.value)]]
            elif node.op != "adjoint":
                kept.append(self.copy(node))
            self[node].origin.name = self[node].origin.name or node.origin.name
        return tuple(kept)
