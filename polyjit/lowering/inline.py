"""Decides which elementwise values get a statement of their own. The rest are computed where they are used.

A statement is not yet memory: one that is fused with its readers contracts to a scalar. So inlining matters
where it saves a row or a pass by recomputing something cheap, and it keeps ISL's problem small.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from polyjit.ir import functions, sizes
from polyjit.ir.graph import ELEMENTWISE, Graph, Node
from polyjit.ir.records import replace
from polyjit.ir.sizes import AXES, OPERANDS, Compound, Shape, Symbol

MAX_DEPTH = 100  # of an expression; a cut through a hash, whose values are each used twice, stores all before it
MAX_REPEATED = 16  # cheap operations that may be done again to avoid storing a value
MAX_SHIFTED = 6  # the same for its neighbours in a stencil, where storing it takes only a few rows
MAX_GATHERED = 4  # the same for the elements that a gather picks, where storing it computes them all


@dataclass(frozen=True)
class _Use:
    root: Node  # whose statement the value would be computed in
    index: Shape  # which element, in terms of that statement's axes
    time: int
    loops: int  # how many of the user's loops are around it
    is_index: bool = False  # it is part of an index from data
    is_table: bool = False  # a lookup reads it through a pointer


@dataclass(frozen=True)
class _Cone:
    """The cheap operations that end in a value, and the arrays that they start from."""

    operations: frozenset[Node]
    leaves: frozenset[Node]


def iteration_shape(root: Node) -> Shape:
    if root.op == "store":
        return root.args[1].shape
    return root.args[0].shape if root.op == "reduce" else root.shape


def stored_values(graph: Graph, *, fuse: bool) -> set[Node]:
    return _Inliner(graph, fuse).decide()


class _Inliner:
    def __init__(self, graph: Graph, fuse: bool) -> None:
        self._graph, self._fuse = graph, fuse
        self._order: list[Node] = []
        self._loops: dict[Node, int] = {}
        self._time: dict[Node, int] = {}
        self._overwritten: dict[Node, int] = {}
        self._used_whole: set[Node] = set()
        self._cones: dict[Node, _Cone] = {}
        self._uses: dict[Node, dict[_Use, int]] = defaultdict(dict)  # with the depth in the expression
        self._scan(graph.nodes, 0)

    def _scan(self, nodes: tuple[Node, ...], loops: int) -> None:
        for node in nodes:
            self._time[node], self._loops[node] = len(self._order), loops
            self._overwritten.update(dict.fromkeys(node.consumed, len(self._order)))
            self._order.append(node)
            self._used_whole.update(() if node.op == "choose" else node.args)
            self._cones[node] = self._cone(node)
            for region in node.regions:
                self._scan(region.nodes, loops + (node.op != "branch"))
                if region.proceed:
                    self._uses[region.proceed][_Use(node, (), len(self._order), loops + 1)] = 0

    def _cone(self, node: Node) -> _Cone:
        if node.op in ("const", "index") or not node.shape:
            return _Cone(frozenset(), frozenset())
        cheap = node.op in ("view", "choose") or (node.op == "map" and node.function in functions.CHEAP)
        parts = [self._cones.get(arg) or self._cone(arg) for arg in node.args] if cheap else []
        own = [node] if node.op != "view" and node.function != "copy" else []
        operations = frozenset(own).union(*(part.operations for part in parts))
        if not cheap or len(operations) > MAX_REPEATED:
            return _Cone(frozenset(), frozenset([node]))
        return _Cone(operations, frozenset().union(*(part.leaves for part in parts)))

    def decide(self) -> set[Node]:
        stored = {node for node in self._graph.outputs if node.op in ("map", "view", "choose")}
        for node in reversed(self._order):
            uses = self._uses.pop(node, {})
            if node in stored or self._must_store(node, uses):
                stored.add(node)
                whole = sizes.identity_map(len(iteration_shape(node)))
                uses = {_Use(node, whole, self._time[node], self._loops[node]): 0}
            for position, arg in enumerate(node.args):
                for use, depth in uses.items():
                    is_index = use.is_index or _is_index_operand(node, position)
                    is_table = use.is_table or _is_table(node, position)
                    index = self._index_into(node, position, use)
                    passed = replace(use, index=index, is_index=is_index, is_table=is_table)
                    self._uses[arg][passed] = max(depth + (node.op != "view"), self._uses[arg].get(passed, 0))
        return stored

    def _index_into(self, node: Node, position: int, use: _Use) -> Shape:
        if node.op == "view" and position == 0:
            return sizes.apply_map(node.index, use.index)
        if _is_table(node, position):
            return (OPERANDS[0].size,)
        return use.index if node.args[position].shape else ()

    def _must_store(self, node: Node, uses: dict[_Use, int]) -> bool:
        if node.op == "lookup":
            return not all(self._suits_a_batch(node, use) for use in uses) or node in self._graph.outputs
        if node.op not in ELEMENTWISE:
            return True
        is_table = bool(node.shape) and any(use.is_table for use in uses)
        if is_table and not _is_in_memory(node):
            return True
        # The views and choices under a choice may be out of range, so the outermost choice is what is stored.
        if node.op == "choose" and node not in self._used_whole:
            return False
        last = max((use.time for use in uses), default=0)
        if any(self._overwritten.get(version, last) < last for version in _read_by(node)):
            return True
        if node.op in ("const", "index", "view") or is_table or self._is_trivial(node):
            return False
        if not self._fuse or max(uses.values(), default=0) > MAX_DEPTH or _ends_wide_sum(node):
            return True
        if not node.shape:
            return len(uses) > 1 or any(self._repeats(node, use) for use in uses)
        if not self._cones[node].leaves and _most_in_one_statement(uses) <= MAX_REPEATED:
            return False  # a function of the position, such as a mask
        if any(self._repeats(node, use) and not self._is_cheap_to_repeat(node, use, len(uses)) for use in uses):
            return True
        return len(uses) != 1 and self._is_worth_sharing(node, uses)

    def _suits_a_batch(self, lookup: Node, use: _Use) -> bool:
        """Whether a statement can work out the positions of a mask as it goes: it wants all in order, or just one."""
        if lookup.function not in ("select", "count_bits") or use.is_table or self._repeats(lookup, use):
            return False
        shape = iteration_shape(use.root)
        return self._fuse and (not shape or (shape, use.index) == (lookup.shape, sizes.identity_map(1)))

    def _is_cheap_to_repeat(self, node: Node, use: _Use, use_count: int) -> bool:
        cone = self._cones[node]
        is_cheap, of_inputs = node not in cone.leaves, all(leaf.op == "input" for leaf in cone.leaves)
        if is_cheap and _is_gathered(use) and use_count == 1 and len(cone.operations) <= MAX_GATHERED:
            return True
        if is_cheap and use.is_index and of_inputs and use.loops == self._loops[node]:
            return True  # such as wrapping a negative index: the C compiler hoists that out of a row's loop
        return of_inputs and len(cone.operations) <= 1 and use.root.op != "reduce"

    def _is_worth_sharing(self, node: Node, uses: Collection[_Use]) -> bool:
        cone = self._cones[node]
        if node in cone.leaves or len(cone.operations) * (len(uses) - 1) > MAX_REPEATED or len(uses) > 2 * MAX_REPEATED:
            return True
        if len(node.shape) > 1 and len(cone.operations) * (_most_in_one_statement(uses) - 1) > MAX_SHIFTED:
            return True
        has_pieces = any(operation.op == "choose" for operation in cone.operations)
        if has_pieces and len({use.index for use in uses}) > 1:
            return True  # each shifted copy would split its reader's loops again
        # Computing it again later must not keep more arrays alive than storing it would.
        large = [leaf for leaf in cone.leaves if len(leaf.shape) >= len(node.shape)]
        return len({use.root for use in uses}) > 1 and len(large) > 1 and not all(n.op == "input" for n in large)

    def _is_trivial(self, node: Node) -> bool:
        """A copy of a view, or a size or an argument in another type."""
        if node.function == "copy":
            return self._fuse and bool(node.shape) and len(node.args[0].args) == 1
        return not node.shape and _is_cast_number(node)

    def _repeats(self, node: Node, use: _Use) -> bool:
        """Whether the statement would compute the same element many times."""
        axes = {axis for axis, extent in zip(AXES, iteration_shape(use.root), strict=False) if extent != 1}
        return use.loops > self._loops[node] or not all(_tells_apart(use.index, axis) for axis in axes)


def _tells_apart(index: Shape, axis: Symbol) -> bool:
    """Whether it moves with each step of the axis. It does not if it has only a remainder of that, as in `np.tile`."""
    atoms = [atom for entry in index for atom in entry.atoms if axis in atom.symbols]
    return not all(isinstance(atom, Compound) and atom.kind == "mod" for atom in atoms)


def _most_in_one_statement(uses: Iterable[_Use]) -> int:
    return max(Counter(use.root for use in uses).values(), default=0)


def _is_cast_number(node: Node) -> bool:
    return node.function == "cast" and (node.args[0].op in ("index", "scalar") or _is_cast_number(node.args[0]))


def _ends_wide_sum(node: Node) -> bool:
    """Rounding a matrix of sums at once keeps the wide accumulator from becoming a matrix too."""
    return node.function == "cast" and node.args[0].op == "reduce" and len(node.shape) > 1


def _is_table(node: Node, position: int) -> bool:
    return node.op == "lookup" and position < len(node.args) - 1


def _is_in_memory(node: Node) -> bool:
    """A view or a copy of something that is stored, with no index from data."""
    if node.function == "copy":
        return node.args[0].op != "view" or _is_in_memory(node.args[0])
    return node.op == "view" and len(node.args) == 1


def _is_index_operand(node: Node, position: int) -> bool:
    is_operand = (node.op == "view" and position > 0) or (node.op == "store" and position > 1)
    return is_operand and node.args[position].dtype.kind != "b"  # which is a store's mask


def _read_by(node: Node) -> Iterator[Node]:
    yield from node.args
    if node.op == "choose":
        yield from (inner for arg in node.args for inner in _read_by(arg))


def _is_gathered(use: _Use) -> bool:
    return not sizes.symbols_of(use.index).isdisjoint(OPERANDS)
