"""The kernels and library calls of a program, each tied to its graph nodes and the user's lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from polyjit.ir import graph, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.graph import Graph, Node
from polyjit.ir.origin import Origin
from polyjit.ir.tree import Assign, Block, Call, Check, For, Kernel
from polyjit.ir.words import Line
from polyjit.pipeline import Compiled


@dataclass(eq=False)
class Step:
    name: str  # of the C function, or of the routine
    statement: Kernel | Call
    parents: tuple[tree.Statement, ...]  # the driver's loops and branches around it
    reads: frozenset[Buffer]  # what outlives the step
    writes: frozenset[Buffer]
    nodes: list[Node] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        return sorted({(node.origin.file, node.origin.line) for node in self.nodes if node.op != "const"})


def steps_of(program: Graph, compiled: Compiled) -> list[Step]:
    assert compiled.code.outline
    steps = []
    for statement, parents in _find(compiled.plan.procedure.body, ()):
        if isinstance(statement, Call):
            *operands, result = statement.ports
            steps.append(Step(statement.routine.name, statement, parents, frozenset(operands), frozenset([result])))
        else:
            body, own = statement.body, frozenset(tree.declared_buffers(statement.body))
            reads, writes = _read_buffers(body) - own, tree.written_buffers(body) - own
            steps.append(Step(compiled.code.outline.names[statement], statement, parents, reads, writes))
    _share_out_nodes(program, steps, set(_origins(compiled.plan.procedure.body)))
    return steps


def _find(
    block: Block, parents: tuple[tree.Statement, ...]
) -> Iterator[tuple[Kernel | Call, tuple[tree.Statement, ...]]]:
    for statement in block:
        if isinstance(statement, Kernel | Call):
            yield statement, parents
        else:
            for inner in tree.blocks(statement):
                yield from _find(inner, (*parents, statement))


def _read_buffers(block: Block) -> frozenset[Buffer]:
    roots: list[Expr] = []
    for s in tree.walk(block):
        roots += [s.value, *s.target.args] if isinstance(s, Assign) and not s.combine else tree.expressions(s)
    return frozenset(buffer for root in roots for buffer in root.buffers if buffer.role != "bytes")


def _origins(block: Iterable[tree.Statement]) -> Iterator[Origin]:
    for statement in tree.walk(block):
        if isinstance(statement, Assign | Check | Call | For) and statement.origin:
            yield statement.origin
        elif isinstance(statement, Kernel):
            yield from _origins(statement.plain)


def _share_out_nodes(program: Graph, steps: list[Step], stored: set[Origin]) -> None:
    """A node belongs to the step that stores it. One that is inlined belongs to every step that uses it."""
    nodes = list(graph.walk(program.nodes))
    position = {node: k for k, node in enumerate(nodes)}
    by_origin: dict[Origin, list[Node]] = {}
    for node in nodes:
        by_origin.setdefault(node.origin, []).append(node)
    for step in steps:
        pending = [node for origin in set(_origins([step.statement])) for node in by_origin.get(origin, ())]
        found = set(pending)
        while pending:
            for arg in pending.pop().args:
                if arg in position and arg not in found and arg.op in graph.PURE and arg.origin not in stored:
                    found.add(arg)
                    pending.append(arg)
        step.nodes = sorted(found, key=position.__getitem__)
