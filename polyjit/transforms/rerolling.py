"""Loop rerolling: a long run of stores to single elements, as in a generated Jacobian, becomes tables and a loop.

    j[0, 3] += 0.5 * y[1]              rows = [0, 7, ...]; columns = [3, 2, ...]; ...
    j[7, 2] += 2.0 * y[4]      =>      for k in range(2000):
    ...                                    j[rows[k], columns[k]] += factors[k] * y[at[k]]

Stores of one form share a loop. A store overtakes those of other forms only if they touch no element in common, so
every element gets the same operations in the same order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from polyjit.ir import functions
from polyjit.ir.dtypes import INT64, DType, Number, exact_text
from polyjit.ir.graph import PURE, Graph, Node, walk
from polyjit.ir.machine import Machine, current_machine
from polyjit.ir.sizes import OPERANDS, Shape, Size, size
from polyjit.transforms.builder import Builder
from polyjit.transforms.copying import Copier, reads, results
from polyjit.transforms.dead_code import remove_dead_code

MAX_OPERATIONS = 64  # in one store; the rest of its value is computed ahead of the loop
MAX_REPEATED = 8  # nodes of a shared value that each store computes again

Element = tuple[int, ...]  # the constant terms of an index


def reroll_stores(graph: Graph) -> Graph:
    machine = current_machine()
    if sum(map(_is_single, walk(graph.nodes))) < machine.rolled_stores:
        return graph
    rerolled = _Rerolling(graph, machine)
    nodes = rerolled.block(graph.nodes)
    outputs, updates = rerolled.each(graph.outputs), rerolled.each(graph.updates)
    return remove_dead_code(replace(graph, nodes=nodes, outputs=outputs, updates=updates))


def _is_single(node: Node) -> bool:
    return node.op == "store" and len(node.args) == 2 and bool(node.index) and not (node.args[1].shape or node.function)


def _split(index: Shape) -> tuple[Shape, Element]:
    """What it takes from sizes and loop indices, and its constant terms."""
    constants = tuple(dict(entry.terms).get((), 0) for entry in index)
    return tuple(entry - constant for entry, constant in zip(index, constants, strict=True)), constants


class _Uses:
    def __init__(self, graph: Graph) -> None:
        nodes = list(walk(graph.nodes))
        self.count = Counter(arg for node in nodes for arg in node.args)
        self._block = {inner: region for node in nodes for region in node.regions for inner in region.nodes}
        self._time = {node: time for time, node in enumerate(nodes)}
        self._overwritten = {version: self._time[node] for node in reversed(nodes) for version in node.consumed}

    def may_move(self, part: Node, store: Node) -> bool:
        """Whether it can be computed at the store instead, no more often and from arrays that are still there."""
        now = self._time[store]
        is_current = all(self._overwritten.get(arg, now) >= now for arg in part.args)
        return is_current and self._block.get(part) is self._block.get(store)


class _Store:
    """One store, as its form and the numbers that fill it in."""

    def __init__(self, node: Node, uses: _Uses) -> None:
        self.node, self._uses = node, uses
        self.numbers: list[Number] = []
        self.parts: list[tuple[Node, bool]] = []  # of the value, each after its operands, and whether it is a leaf
        self.leaves: set[Node] = set()  # the arrays and scalars that it takes as they are
        self.frame, self.written = _split(node.index)
        self.read: list[Element] = []  # of the array that it writes
        self.form: Hashable = self._visit(node.args[1])
        self.numbers += self.written

    def _visit(self, node: Node) -> Hashable:
        form: Hashable = node
        if node.op == "const":
            self.numbers.append(node.value)
            form = node.dtype.char
        elif not self._uses.may_move(node, self.node):
            self.leaves.add(node)
        elif node.op == "view" and len(node.args) == 1 and node.index and self._may_gather(node):
            frame, element = _split(node.index)
            is_own = node.args[0] is self.node.args[0]
            self.numbers += element
            self.read += [element] * is_own
            self.leaves.update(() if is_own else node.args)
            form = (None if is_own else node.args[0], frame)
        elif node.op == "map" and len(self.parts) < MAX_OPERATIONS and (self._uses.count[node] == 1 or _is_light(node)):
            form = (node.function, node.dtype.char, *map(self._visit, node.args))
        else:
            self.leaves.add(node)
        self.parts.append((node, form is node))
        return form

    def _may_gather(self, view: Node) -> bool:
        """Two elements of the written array can be told apart only if their indices differ by constants."""
        return view.args[0] is not self.node.args[0] or _split(view.index)[0] == self.frame


def _is_light(value: Node) -> bool:
    pending = [value]
    for _ in range(MAX_REPEATED):
        if (part := pending.pop()).op == "map":
            if part.function not in functions.CHEAP:
                return False
            pending += part.args
        if not pending:
            return True
    return False


@dataclass
class _Run:
    """Stores to successive versions of one array, of which nothing else reads any but the last."""

    stores: list[_Store] = field(default_factory=list)
    leaves: set[Node] = field(default_factory=set)


class _Rerolling(Copier):
    """Adds the loops and lets them take the place of each run's last version. The old stores are then dead."""

    def __init__(self, graph: Graph, machine: Machine) -> None:
        super().__init__(rename=False)
        self._machine = machine
        self._in_loops = {n for node in walk(graph.nodes) if node.op == "loop" for n in walk(node.regions[0].nodes)}
        nodes, uses = list(walk(graph.nodes)), _Uses(graph)
        self._stores = {node: _Store(node, uses) for node in nodes if _is_single(node)}
        roots = [*graph.outputs, *graph.updates]
        for node in nodes:
            if node.op not in PURE:
                roots += self._stores[node].leaves if node in self._stores else node.args
                roots += (last for region in node.regions for last in results(region))
        self._observed = _reached(roots)

    def block(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        nodes = tuple(nodes)
        least = self._machine.rolled_stores if self._in_loops.isdisjoint(nodes[-1:]) else self._machine.rolled_in_loop
        runs = {run.stores[-1].node: run for run in self._runs(nodes) if len(run.stores) >= least}
        result: list[Node] = []
        for node in nodes:
            result.append(self.copy(node))
            if run := runs.get(node):
                builder, version = Builder(lambda value: value, node.origin), self[run.stores[0].node.args[0]]
                for group in _groups(run.stores):
                    version = self._stored(builder, group, version)
                self.new[node] = version
                result += builder.nodes
        return tuple(result)

    def _runs(self, nodes: Sequence[Node]) -> Iterator[_Run]:
        """A run is moved to where its last store is, so it ends at an effect, and at a write to what it reads."""
        unfinished: dict[Node, _Run] = {}  # by the last version
        for node in nodes:
            if node.op in PURE or node.op == "mutable":
                continue
            for last, run in list(unfinished.items()):
                if node.op != "store" or node.args[0] in run.leaves:
                    yield unfinished.pop(last)
            if store := self._stores.get(node):
                run = unfinished.pop(node.args[0], _Run())
                if run.stores and (node.args[0] in self._observed or run.stores[0].frame != store.frame):
                    yield run
                    run = _Run()
                run.stores.append(store)
                run.leaves |= store.leaves
                unfinished[node] = run
        yield from unfinished.values()

    def _stored(self, builder: Builder, group: list[_Store], version: Node) -> Node:
        builder.origin = group[0].node.origin
        if len(group) < max(self._machine.rolled_stores // 32, 2):
            for store in group:
                version = self._one(builder, store, version, [(number,) for number in store.numbers], size(0))
            return version
        columns = list(zip(*(store.numbers for store in group), strict=True))

        def step(body: Builder, k: Size, versions: Sequence[Node]) -> list[Node]:
            return [self._one(body, group[0], versions[0], columns, k)]

        return builder.loop(size(0), size(len(group)), [version], step)[0]

    def _one(self, builder: Builder, store: _Store, old: Node, columns: Sequence[tuple[Number, ...]], k: Size) -> Node:
        """The store, with row `k` of the columns in the place of its numbers."""
        remaining = iter(columns)
        tables: dict[Hashable, Node] = {}

        def entry(column: tuple[Number, ...], dtype: DType) -> Node:
            if (key := (dtype, *map(exact_text, column))) not in tables:
                table = builder.emit("table", (), dtype, (size(len(column)),), contents=column)
                tables[key] = builder.emit("view", (table,), dtype, (), index=(k,))
            return tables[key]

        def place(frame: Shape) -> tuple[Shape, list[Node]]:
            index, operands = list[Size](), list[Node]()
            for base, column in zip(frame, remaining, strict=False):
                # One axis always comes from a table, or updates of one element would be a sum that may be reordered.
                if len(column) == 1 or (len(set(column)) == 1 and len(index) < len(frame) - 1):
                    index.append(base + int(column[0]))
                else:
                    narrow = np.min_scalar_type(-1 - int(max(map(abs, column))))
                    index.append(base + OPERANDS[len(operands)])
                    operands.append(builder.cast(entry(column, narrow), INT64))
            return tuple(index), operands

        values: list[Node] = []
        for part, is_leaf in store.parts:
            if is_leaf:
                values.append(self[part])
            elif part.op == "const":
                column = next(remaining)
                is_fixed = len(set(map(exact_text, column))) == 1
                values.append(builder.add(replace(part)) if is_fixed else entry(column, part.dtype))
            elif part.op == "view":
                index, operands = place(_split(part.index)[0])
                base = old if part.args[0] is store.node.args[0] else self[part.args[0]]
                values.append(builder.emit("view", (base, *operands), part.dtype, (), index=index))
            else:
                first = len(values) - len(part.args)
                values[first:] = [builder.emit("map", values[first:], part.dtype, (), function=part.function)]
        return builder.store(old, values[0], *place(store.frame))


def _groups(stores: list[_Store]) -> list[list[_Store]]:
    """Each store joins the last group of its form, unless a later group touches one of its elements."""
    groups: list[list[_Store]] = []
    latest: dict[Hashable, int] = {}
    last_read: dict[Element, int] = {}
    last_written: dict[Element, int] = {}
    for store in stores:
        earliest = max(last_read.get(store.written, 0), *(last_written.get(e, 0) for e in (store.written, *store.read)))
        if latest.get(store.form, -1) < earliest:
            latest[store.form] = len(groups)
            groups.append([])
        groups[at := latest[store.form]].append(store)
        last_written[store.written] = at
        last_read.update({element: max(at, last_read.get(element, 0)) for element in store.read})
    return groups


def _reached(roots: list[Node]) -> set[Node]:
    """Those nodes, and what the pure ones among them are computed from."""
    found: set[Node] = set()
    while roots:
        if (node := roots.pop()) not in found:
            found.add(node)
            roots += reads(node) if node.op in PURE else ()
    return found
