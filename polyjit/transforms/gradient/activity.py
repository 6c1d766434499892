"""Finds the nodes that lie on a differentiable path from the inputs to the outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from polyjit.ir.functions import COMPARISONS
from polyjit.ir.graph import Node, walk
from polyjit.transforms.markers import STOP_GRADIENT, adjoint_parts

Edge = tuple[Node, Node]

_FLAT = COMPARISONS | {"floor", "ceil", "trunc", "rint", "floor_divide", STOP_GRADIENT}  # zero wherever it exists


def active_nodes(nodes: Iterable[Node], inputs: Iterable[Node], outputs: Iterable[Node]) -> set[Node]:
    edges = dependences(nodes)
    return reached(inputs, ((source, user) for user, source in edges)) & reached(outputs, edges)


def dependences(nodes: Iterable[Node]) -> list[Edge]:
    return [edge for node in walk(nodes) for edge in _edges(node)]


def _edges(node: Node) -> Iterator[Edge]:
    """Pairs of a value and one that it varies with. An operation that we do not know varies with everything."""
    for k, first in enumerate(node.consumed if node.regions else ()):
        for region in node.regions:
            yield region.params[k], first
            if node.op == "loop":
                yield region.params[k], region.yields[k]
    yield from ((node, source) for source in _sources(node))


def _sources(node: Node) -> tuple[Node, ...]:
    match node.op:
        case "map" if node.function in _FLAT or (node.function == "cast" and node.dtype.kind in "biu"):
            return ()
        case "map" if node.function == "where":
            return node.args[1:]
        case "map" if node.function == "copysign":
            return node.args[:1]
        case "lookup":
            return ()
        case "view":
            return node.args[:1]
        case "store":
            return node.args[:2]
        case "adjoint":
            _, operands, others = adjoint_parts(node)
            return operands + others
        case "result" if (owner := node.args[0]).op in ("loop", "branch"):
            k = int(node.value)
            never_entered = (owner.regions[0].params[k],) if owner.op == "loop" else ()
            return (*never_entered, *(region.yields[k] for region in owner.regions))
    return node.args


def reached(start: Iterable[Node], edges: Iterable[Edge]) -> set[Node]:
    successors: dict[Node, list[Node]] = defaultdict(list)
    for tail, head in edges:
        successors[tail].append(head)
    found, pending = set(), list(start)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += successors[node]
    return found
