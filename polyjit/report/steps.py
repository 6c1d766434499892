"""The kernels and library calls of a program, each tied to its graph nodes and the user's lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from polyjit.ir import expr, graph, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import Graph, Node
from polyjit.ir.origin import Origin
from polyjit.ir.tree import Assign, Block, Call, Check, For, Kernel
from polyjit.pipeline import Compiled
from polyjit.text.words import Line


@dataclass(eq=False)
class Step:
    name: str  # of the C function, or of the routine
    statement: Kernel | Call
    parents: Block  # the driver's branches around it
    preceded_by: Block  # what the driver does between the step before and this one
    reads: frozenset[Buffer]  # what outlives the step
    writes: frozenset[Buffer]
    nodes: list[Node] = field(default_factory=list)

    @property
    def is_repeated(self) -> bool:
        return isinstance(self.statement, Kernel) and self.statement.is_repeated

    @property
    def only_initialises(self) -> bool:
        """The start of a reduction is the one assignment that no line of the user's made."""
        assigns = tree.assignments(self.statement.plain) if isinstance(self.statement, Kernel) else []
        return bool(assigns) and not any(assign.origin for assign in assigns) and not self.nodes

    @property
    def lines(self) -> list[Line]:
        return sorted({node.origin.place for node in self.nodes if node.op != "const"})


def steps_of(program: Graph, compiled: Compiled) -> list[Step]:
    assert compiled.code.outline
    steps = []
    for statement, parents, before in _find(compiled.plan.procedure.body, ()):
        if isinstance(statement, Call):
            name = statement.routine.name
            reads, writes = frozenset(statement.ports[:-1]), frozenset(statement.ports[-1:])
        else:
            name, own = compiled.code.outline.names[statement], frozenset(tree.declared_buffers(statement.plain))
            reads, writes = _read_buffers(statement.plain) - own, tree.lasting_writes(statement.plain)
        steps.append(Step(name, statement, parents, before, reads, writes))
    _share_out_nodes(program, steps, set(_origins(compiled.plan.procedure.body)))
    return steps


def _find(block: Block, parents: Block) -> Iterator[tuple[Kernel | Call, Block, Block]]:
    start = 0
    for k, statement in enumerate(block):
        if isinstance(statement, Kernel) and statement.is_layer:
            yield from () if statement.is_repeated else _find(statement.body, parents)
            start = k + 1
        elif isinstance(statement, Kernel | Call):
            yield statement, parents, tuple(s for s in block[start:k] if not (tree.blocks(s) and _is_ours(s)))
            start = k + 1
        else:
            for inner in tree.blocks(statement):
                yield from _find(inner, parents if _is_ours(statement) else (*parents, statement))


def _is_ours(statement: tree.Statement) -> bool:
    """Whether it is a branch on what a helper of the runtime says, such as whether memory is still zero."""
    return any(part.op == "runtime" for part in expr.walk(*tree.expressions(statement)))


def _read_buffers(block: Block) -> frozenset[Buffer]:
    updated = (assign.target.buffer for assign in tree.assignments(block) if assign.combine)
    return frozenset(updated).union(*(root.buffers for statement in tree.walk(block) for root in tree.reads(statement)))


def _origins(block: Iterable[tree.Statement]) -> Iterator[Origin]:
    for statement in tree.walk(block):
        if isinstance(statement, Assign | Check | Call | tree.Invoke | For) and statement.origin:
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
