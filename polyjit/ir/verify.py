"""The invariants of both levels of the IR. A failure is our bug, caught before it becomes wrong C."""

from __future__ import annotations

from collections.abc import Iterable

from polyjit.ir import expr, functions, tree
from polyjit.ir.dtypes import BOOL
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import PURE, Graph, Node
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Declare, For, Let, Procedure, Statement


class InvalidProgram(Exception):
    pass


def _require(condition: object, invariant: str, subject: str) -> None:
    if not condition:
        raise InvalidProgram(f"{invariant}: {subject}")


def verify_graph(graph: Graph) -> None:
    live = _verify_nodes(graph.nodes, set(graph.inputs))
    _require(live.issuperset(graph.outputs + graph.updates), "results are current at the end", graph.name)


def _verify_nodes(nodes: Iterable[Node], live: set[Node]) -> set[Node]:
    for node in nodes:
        subject = f"{node.op} {node.function} at line {node.origin.line}"
        _require(live.issuperset(node.args), "operands are defined, and not yet overwritten", subject)
        _require(all(old.op not in PURE for old in node.consumed), "only a version is overwritten", subject)
        if node.op == "map":
            _verify_function(node.function, [arg.dtype for arg in node.args], subject)
            _require(all(len(a.shape) in (0, len(node.shape)) for a in node.args), "broadcasts are views", subject)
        if node.op in ("view", "store"):
            _require(len(node.index) == len(node.args[0].shape), "an index has an entry for each axis", subject)
        live.difference_update(node.consumed)
        for region in node.regions:
            inner = _verify_nodes(region.nodes, live | set(region.params))
            _require(inner.issuperset(region.yields), "a region yields current versions", subject)
        live.add(node)
    return live


def _verify_function(function: str, types: list[object], subject: str) -> None:
    _require(functions.exists(function), "the function exists", subject)
    if function == "where":
        _require(types.pop(0) == BOOL, "a condition is boolean", subject)
    _require(len(set(types)) == 1, "operands have one type", subject)


def verify_procedure(procedure: Procedure) -> None:
    _verify_block(procedure.body, {*procedure.inputs, *procedure.outputs}, set(tree.defined_symbols(procedure.body)))


def _verify_block(block: Iterable[Statement], buffers: set[Buffer], undefined: set[Symbol]) -> None:
    """Leaves both sets as it found them."""
    declared, defined = [], []
    for statement in block:
        for part in expr.walk(*tree.expressions(statement)):
            if part.op == "load":
                buffer = part.buffer
                _require(buffer in buffers or buffer.role == "table", "buffers are in scope", buffer.name)
                _require(len(part.index) == len(buffer.shape), "an index has an entry for each axis", buffer.name)
            elif functions.exists(part.op):
                _verify_function(part.op, [arg.dtype for arg in part.args], part.op)
            _require(undefined.isdisjoint(part.symbols), "symbols are in scope", part.op)
        if isinstance(statement, Declare) and statement.buffer not in buffers:
            buffers.add(statement.buffer)
            declared.append(statement.buffer)
        if isinstance(statement, Let) and statement.symbol in undefined:
            undefined.remove(statement.symbol)
            defined.append(statement.symbol)
        counters = undefined & {statement.var} if isinstance(statement, For) else set()
        undefined -= counters
        own = statement.repeat.arrays if isinstance(statement, tree.Kernel) and statement.repeat else {}
        for inner in tree.blocks(statement):
            _verify_block(inner, buffers.union(own) if own else buffers, undefined)
        undefined |= counters
    buffers.difference_update(declared)
    undefined.update(defined)
