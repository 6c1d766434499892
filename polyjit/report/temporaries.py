"""What became of each array that NumPy would have made along the way."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from string import digits

from polyjit.ir import graph, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.graph import Node
from polyjit.ir.sizes import Shape, Symbol
from polyjit.ir.tree import Declare, Kernel, Part, Reserved
from polyjit.report.folding import grouped, more
from polyjit.report.loops import versions
from polyjit.report.overview import Overview
from polyjit.report.steps import Step
from polyjit.text import nouns, words

MAX_NAMES = 20


@dataclass(frozen=True)
class Temporary:
    """An array that has memory of its own for a while."""

    name: str
    kind: str  # its dtype and shape
    home: str  # such as "slot 2"
    amount: str  # of memory, at most
    first: int  # the positions of the steps that use it
    last: int
    source: str  # the lines that compute it


def describe_temporaries(overview: Overview) -> list[str]:
    rows = []
    for group in grouped(in_memory(overview), lambda t: (t.name.rstrip(digits), t.kind, t.amount, t.source)):
        t = group[0]
        first, last = overview.steps[t.first].name, overview.steps[t.last].name
        lifetime = f"within {first}" if t.first == t.last else f"{first} to {'a repeat' if first == last else last}"
        rows.append([t.name, t.kind, t.amount, t.home, lifetime, (t.source + more(group)).strip()])
    return [*words.table(rows), *_overlays(overview), *_savings(overview)] or ["None."]


def in_memory(overview: Overview) -> list[Temporary]:
    users: dict[Buffer, list[int]] = {}
    for position, step in enumerate(overview.steps):
        for buffer in tree.used_buffers([step.statement]):
            users.setdefault(buffer, []).append(position)
    defined = tree.defined_symbols(overview.procedure.body)
    spare = (simpler for statement in tree.walk(overview.procedure.body) for simpler in versions(statement)[1:])
    in_simpler_version = {buffer for block in spare for buffer in tree.declared_buffers(block)}
    found = []
    for declare in tree.distinct(overview.procedure.body):
        if isinstance(declare, Declare) and (buffer := declare.buffer) in users and _has_memory(buffer):
            kind, amount = _kind(overview, buffer, defined), _amount(overview, buffer, defined)
            first, last = users[buffer][0], users[buffer][-1]
            source = _source(buffer, overview.steps[first : last + 1])
            source = "only in the simpler version" if buffer in in_simpler_version else source
            found.append(Temporary(overview.name(buffer), kind, _home(declare), amount, first, last, source))
    return list(dict.fromkeys(found))


def _has_memory(buffer: Buffer) -> bool:
    return buffer.role in ("temporary", "growable", "port") and not buffer.is_variable


def _shape(overview: Overview, shape: Shape) -> str:
    return f"({', '.join(map(overview.size, shape))})"


def _kind(overview: Overview, buffer: Buffer, defined: frozenset[Symbol]) -> str:
    if any(extent.symbols & defined or any(extent.compounds()) for extent in buffer.shape):
        return str(buffer.dtype)  # the formula for the size of a tile would tell the reader nothing
    return f"{buffer.dtype} {_shape(overview, buffer.shape)}"


def _amount(overview: Overview, buffer: Buffer, defined: frozenset[Symbol]) -> str:
    if buffer.role == "growable":
        return "grows with the data"
    total = buffer.dtype.itemsize
    for extent in buffer.shape:
        if (bound := tree.room_for(extent, defined)) is None:
            return "sized by the data"
        total *= max(bound.evaluate(overview.values), 0)
    return words.memory(total)


def _home(declare: Declare) -> str:
    match declare.memory:
        case Part(start, slot):
            return f"slot {slot}" if start.buffer.name == "scratch" else f"slot {slot} of each thread"
        case Reserved(block):
            return f"block {block}"
    return "the stack"


def _source(buffer: Buffer, steps: list[Step]) -> str:
    forms = set(buffer.forms())
    for statement in (step.statement for step in steps):
        if not isinstance(statement, Kernel):
            return words.places([statement.origin.place])
        writes = (assign for assign in tree.assignments(statement.plain) if assign.target.buffer in forms)
        if lines := [assign.origin.place for assign in writes if assign.origin]:
            return words.places(lines)
    return "" if any(buffer in step.reads | step.writes for step in steps) else "added for tiles or threads"


def _overlays(overview: Overview) -> Iterator[str]:
    hosts = (*overview.procedure.outputs, *tree.declared_buffers(overview.procedure.body))
    by_name = {overview.name(host): host.overlaid for host in hosts if host.overlaid}
    for group in grouped(by_name, lambda name: tuple(by_name[name])):
        yield f"Kept in {group[0]} until that is overwritten: {words.listed(by_name[group[0]])}{more(group)}."


def _savings(overview: Overview) -> Iterator[str]:
    arrays = [node for node in graph.walk(overview.variant.graph.nodes) if node.shape]
    if overview.layers:  # of which only the first have steps
        arrays = list(dict.fromkeys(node for step in overview.steps for node in step.nodes if node.shape))
    values = (node for node in arrays if node.op in graph.PURE or node.op == "mutable")
    stored = [(node, overview.stored[node.origin]) for node in values if node.origin in overview.stored]
    first_contents = {arg for node in arrays if node.op == "mutable" for arg in node.args}
    inlined = [node for node in arrays if node.origin not in overview.stored and node not in first_contents]
    # A later pass may give a scalar one axis again, under the same name.
    widened = {buffer.name for buffer in tree.declared_buffers(overview.procedure.body) if _has_memory(buffer)}
    shrunk = [_shrinking(overview, node, buffer) for node, buffer in stored if _is_smaller(buffer, node)]
    fates = {
        "Shrunk to what one iteration needs": shrunk,
        "Shrunk to scalars": [buffer.name for _, buffer in stored if buffer.is_variable and buffer.name not in widened],
        "Computed where used": _names([node for node in inlined if node.op in ("map", "choose", "index")]),
        "Read in place, as views": [node.origin.name for node in inlined if node.op == "view" and node.origin.name],
    }
    for fate, names in fates.items():
        if names:
            yield f"{fate}: {words.listed(dict.fromkeys(names), most=MAX_NAMES)}."


def _is_smaller(buffer: Buffer, node: Node) -> bool:
    if buffer.role != "temporary" or buffer.is_variable:
        return False
    is_ring = buffer.shape[0].constant is not None and node.shape[0].constant is None
    return len(buffer.shape) < len(node.shape) or (is_ring and buffer.shape[1:] == node.shape[1:])


def _shrinking(overview: Overview, node: Node, buffer: Buffer) -> str:
    name = node.origin.name or nouns.noun(node)
    return f"{name} from {_shape(overview, node.shape)} to {_shape(overview, buffer.shape)}"


def _names(nodes: list[Node]) -> list[str]:
    names = [node.origin.name for node in nodes if node.origin.name]
    return names if len(names) == len(nodes) else [*names, words.count(len(nodes) - len(names), "unnamed array")]
