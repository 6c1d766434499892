"""Asks ISL's scheduler for the permutable bands of a static control part.

A band gives every instance a place (row, column), such that no dependence points back along either. Rectangles of
places, of any size, can then run one after another as tiles. ISL is asked to keep each update's terms at one place.
Its answer may span the right plane in a skewed basis, so we look among sums and differences of its members for the
update's own rows and columns. Whatever is chosen is checked against the dependences.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl
import numpy as np

from polyjit.ir import sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.names import Names
from polyjit.ir.records import record
from polyjit.ir.sizes import Size
from polyjit.polyhedral import relations
from polyjit.polyhedral.legality import Illegal
from polyjit.polyhedral.relations import CONTEXT, Notation
from polyjit.polyhedral.scop import NestStatement, Scop
from polyjit.polyhedral.updates import Update, Vector, find_update, slopes

Member = dict[NestStatement, Size]  # one coordinate of the places, in terms of each statement's iterators

_NODE = isl.schedule_node_type


class Relations:
    """The domains and the exact dependences of a nest. Its updates are in their own coordinates."""

    def __init__(self, scop: Scop) -> None:
        found = [(statement, find_update(statement)) for statement in scop.statements]
        self.statements = [update.statement if update else statement for statement, update in found]
        self.updates = [update for _, update in found if update]
        if not self.updates:
            raise Illegal("none of its statements updates like a matrix product")
        self.expanded = scop.expanded
        self.notation, self._names = Notation(piecewise=True), Names()
        self.domains = {s: self.notation.where(s.space, s.conditions).coalesce() for s in self.statements}
        self.statements = [s for s in self.statements if not self.domains[s].is_empty()]
        self.updates = [update for update in self.updates if update.statement in self.statements]
        self.written = frozenset[Buffer]().union(*(tree.lasting_writes(s.body) for s in self.statements))

        self._analyse()
        if any([self._split_where_interrupted(update) for update in self.updates]):
            self._analyse()

    def _analyse(self) -> None:
        depth = max((len(s.time) for s in self.statements), default=0)
        padded = {s: [*s.time, *[sizes.ZERO] * (depth - len(s.time))] for s in self.statements}
        self.source_order = relations.union(self.function(s, time) for s, time in padded.items())
        self._before = self.source_order.lex_lt_union_map(self.source_order)
        self.writes = self.touched((s, a.target) for s in self.statements for a in tree.assignments(s.body))
        self.accesses = self.touched((s, access) for s in self.statements for access in tree.accesses(s.body))
        conflicts = self.writes.apply_range(self.accesses.reverse())
        self.dependences = conflicts.union(conflicts.reverse()).intersect(self._before).coalesce()

    def _split_where_interrupted(self, update: Update) -> bool:
        """Index-set splitting: a last term that comes after another statement has used the total is set apart.

        In Gaussian elimination, `a[i, k]` gives the multiplier, and then takes one more term to become zero.
        """
        statement = update.statement
        own = self.touched([(statement, update.assign.target)])
        others = self.accesses.subtract_domain(self.instances([statement]))
        pairs = own.apply_range(others.reverse())
        users = pairs.intersect(self._before).range().universe()
        late = pairs.reverse().intersect_domain(users).intersect(self._before).range()
        domain = self.domains[statement]
        tail = late.extract_set(domain.get_space()).coalesce()
        places = self.function(statement, (iterator.size for iterator in statement.iterators[:2]))
        if tail.is_empty() or not places.intersect_domain(tail).is_injective():
            return False
        rest = replace(statement, name=f"{statement.name}b")
        self.statements.insert(self.statements.index(statement) + 1, rest)
        self.domains |= {statement: domain.subtract(tail).coalesce(), rest: tail.set_tuple_name(rest.name)}
        return True

    def function(self, statement: NestStatement, values: Iterable[Size], name: str = "") -> isl.Map:
        return self.notation.function(statement.space, values, name).intersect_domain(self.domains[statement])

    def mapping(self, statements: Iterable[NestStatement], members: Sequence[Member]) -> isl.UnionMap:
        return relations.union(self.function(s, (member[s] for member in members)) for s in statements)

    def touched(self, accesses: Iterable[tuple[NestStatement, Expr]]) -> isl.UnionMap:
        """From instances to elements, for the arrays that the nest writes."""
        found = ((s, access) for s, access in accesses if access.buffer in self.written)
        return relations.union(self.function(s, a.index, self._names.get(a.buffer, "array")) for s, a in found)

    def sources(self, statement: NestStatement, reads: Iterable[Expr]) -> isl.UnionMap:
        """From each of its instances to those that have written these elements before it."""
        read = self.touched((statement, access) for access in reads)
        return self.writes.apply_range(read.reverse()).intersect(self._before).reverse()

    def among(self, statements: Iterable[NestStatement]) -> isl.UnionMap:
        instances = self.instances(statements)
        return self.dependences.intersect_domain(instances).intersect_range(instances)

    def instances(self, statements: Iterable[NestStatement]) -> isl.UnionSet:
        sets = (isl.UnionSet.from_set(self.domains[statement]) for statement in statements)
        return reduce(isl.UnionSet.union, sets, isl.UnionSet("{}", CONTEXT))


@record
class Part:
    """Statements that finish before the next part starts. Without `members` they keep their order in the source."""

    statements: list[NestStatement]  # with members, in an order in which they can run at one place
    members: tuple[Member, Member] | None


def find_parts(nest: Relations) -> list[Part]:
    chains = _chains(nest)
    constraints = isl.ScheduleConstraints.on_domain(nest.instances(nest.statements)).set_validity(nest.dependences)
    constraints = constraints.set_coincidence(chains).set_proximity(chains)
    for may_distribute in (False, True):
        with _options(may_distribute):
            root = constraints.compute_schedule().get_root()
        parts = list(_parts(nest, root.child(0), nest.statements, chains))
        if any(part.members for part in parts):
            break
    else:
        raise Illegal("no two of its loops are permutable")
    for k, early in enumerate(parts):
        later = nest.instances(s for part in parts[k + 1 :] for s in part.statements)
        if not nest.dependences.intersect_domain(later).intersect_range(nest.instances(early.statements)).is_empty():
            raise Illegal("ISL's schedule would reverse a dependence")
    return parts


@contextlib.contextmanager
def _options(may_distribute: bool) -> Iterator[None]:
    """All statements share the outermost band, unless ISL `may_distribute` them to get deeper ones."""
    CONTEXT.set_schedule_whole_component(1)
    CONTEXT.set_schedule_maximize_band_depth(int(may_distribute))
    try:
        yield
    finally:
        CONTEXT.set_schedule_whole_component(0)
        CONTEXT.set_schedule_maximize_band_depth(0)


def _chains(nest: Relations) -> isl.UnionMap:
    """The dependences that join the terms of each reduction to each other, and to its start and its end."""
    selections = {update.statement for update in nest.updates}
    steps = ((s, a) for s in nest.statements for a in tree.assignments(s.body) if a.combine or s in selections)
    totals = [(statement, assign.target) for statement, assign in steps]
    temporaries = {target.buffer for _, target in totals if target.buffer in nest.expanded}
    for update in nest.updates:  # and to what it reads for its own row and column alone
        statement, (row, column, term) = update.statement, update.statement.iterators
        reads = (read for read in tree.accesses(statement.body) if term not in read.symbols)
        totals += [(statement, read) for read in reads if {row, column} <= read.symbols]
    uses = nest.touched((s, a) for s in nest.statements for a in tree.accesses(s.body) if a.buffer in temporaries)
    pairs = nest.touched(totals).apply_range(nest.writes.union(uses).reverse())
    return nest.dependences.intersect(pairs.union(pairs.reverse()))


def _parts(
    nest: Relations, node: isl.ScheduleNode, statements: list[NestStatement], chains: isl.UnionMap
) -> Iterator[Part]:
    kind = _NODE(node.get_type())
    if kind in (_NODE.sequence, _NODE.set):
        for child in map(node.child, range(node.n_children())):
            names = {each.get_tuple_name() for each in _sets(child.filter_get_filter())}
            yield from _parts(nest, child.child(0), [s for s in statements if s.name in names], chains)
        return
    updates = [update for update in nest.updates if update.statement in statements]
    if kind != _NODE.band or node.band_n_member() < 2 or not updates:
        yield Part(statements, None)
        return
    band = node.band_get_partial_schedule()
    members = [_member(nest, band.get_union_pw_aff(k), statements) for k in range(node.band_n_member())]
    dependences = nest.among(statements)

    def is_forwards(member: Member) -> bool:
        place = nest.mapping(statements, [member])
        return dependences.intersect(place.lex_gt_union_map(place)).is_empty()

    for update in updates:
        own = (next(filter(is_forwards, _along(members, update.statement, k)), None) for k in range(2))
        if len(pair := [member for member in own if member]) == 2:
            break
    else:
        pair = list(filter(is_forwards, members))[:2]
    if len(pair) == 2:
        # ISL is as happy to fold one triangle of a matrix onto the other. Each chain may be turned by itself.
        whole, by_chain = (_rows_first(nest, groups, *pair) for groups in ([statements], _linked(statements, chains)))
        for rows, columns in (by_chain, whole):
            # An order that holds for a whole row lets each statement run along it in vectors.
            order = _order(nest, statements, [rows]) or _order(nest, statements, [rows, columns])
            if order and is_forwards(rows) and is_forwards(columns):
                yield Part(order, (rows, columns))
                return
    yield Part(statements, None)


def _edges(pairs: isl.UnionMap) -> set[tuple[str, str]]:
    """The names of the statements that these join."""
    found = pairs.get_map_list()
    maps = (each for each in map(found.get_at, range(len(found))) if not each.is_empty())
    return {(str(m.get_tuple_name(isl.dim_type.in_)), str(m.get_tuple_name(isl.dim_type.out))) for m in maps}


def _linked(statements: list[NestStatement], chains: isl.UnionMap) -> list[list[NestStatement]]:
    groups = [[statement] for statement in statements]
    for ends in _edges(chains):
        joined = [group for group in groups if any(statement.name in ends for statement in group)]
        groups = [*(group for group in groups if group not in joined), list(itertools.chain(*joined))]
    return groups


def _sets(union: isl.UnionSet) -> list[isl.Set]:
    found = union.get_set_list()
    return [found.get_at(k) for k in range(len(found))]


def _member(nest: Relations, row: isl.UnionPwAff, statements: list[NestStatement]) -> Member:
    found, pieces, parameters = dict.fromkeys(statements, sizes.ZERO), row.get_pw_aff_list(), nest.notation.parameters
    by_name = {statement.name: statement for statement in statements}
    for piece in map(pieces.get_at, range(len(pieces))):
        domain, value = piece.get_pieces()[0]
        statement, kind = by_name[str(domain.get_tuple_name())], isl.dim_type
        terms = [(value.get_coefficient_val(kind.in_, k), i.size) for k, i in enumerate(statement.iterators)]
        for k in range(value.dim(kind.param)):
            terms.append((value.get_coefficient_val(kind.param, k), parameters[str(value.get_dim_name(kind.param, k))]))
        terms.append((value.get_constant_val(), sizes.ONE))
        found[statement] = sum((factor.floor().to_python() * term for factor, term in terms), sizes.ZERO)
    return found


def _along(members: list[Member], update: NestStatement, axis: int) -> Iterator[Member]:
    """The combinations of members that are `i`, or `-1 - i`, for this iterator of an update."""
    iterator = update.iterators[axis].size
    for factors in itertools.product((0, 1, -1), repeat=len(members)):
        total = {s: sum((f * m[s] for f, m in zip(factors, members, strict=True)), sizes.ZERO) for s in members[0]}
        for wanted in (iterator, -1 - iterator):
            if (shift := wanted - total[update]).symbols.isdisjoint(update.iterators):
                yield {statement: value + shift for statement, value in total.items()}


def _order(nest: Relations, statements: list[NestStatement], members: list[Member]) -> list[NestStatement] | None:
    """One in which each statement can run all its instances that agree in these members before the next runs any."""
    place = nest.mapping(statements, members)
    edges = _edges(nest.among(statements).intersect(place.apply_range(place.reverse())))
    order: list[NestStatement] = []
    while waiting := [statement for statement in statements if statement not in order]:
        free = (s for s in waiting if not any((other.name, s.name) in edges for other in waiting if other is not s))
        if (first := next(free, None)) is None:
            return None
        order.append(first)
    return order


def _rows_first(
    nest: Relations, groups: list[list[NestStatement]], first: Member, second: Member
) -> tuple[Member, Member]:
    """In each group, columns are the member that suits vectors better."""

    def cost(rows: Member, columns: Member, statements: list[NestStatement]) -> tuple[int, bool, int]:
        """Jumps through memory count most. An expanded temporary will be laid out to suit either choice."""
        strided = unit = 0
        deepest = max(len(statement.iterators) for statement in statements)
        for statement in statements:
            direction = _direction(statement, rows, columns)
            targets = {assign.target for assign in tree.assignments(statement.body)}
            for access in tree.accesses(statement.body):
                if direction and len(access.index) > 1 and access.buffer not in nest.expanded:
                    steps = (access.stride(iterator) or sizes.ZERO for iterator in statement.iterators)
                    stride = sum((step * n for step, n in zip(steps, direction, strict=True)), sizes.ZERO).constant
                    is_unit = stride is not None and 0 < abs(stride) <= 2
                    strided += len(statement.iterators) == deepest and stride != 0 and not is_unit
                    unit += is_unit * (len(statement.iterators) + (access in targets))
        return strided, _order(nest, statements, [rows]) is None, -unit

    everything = list(first)
    if cost(second, first, everything) < cost(first, second, everything):
        first, second = second, first
    turned = {s for group in groups if group and cost(second, first, group) < cost(first, second, group) for s in group}
    return first | {s: second[s] for s in turned}, second | {s: first[s] for s in turned}


def _direction(statement: NestStatement, rows: Member, columns: Member) -> Vector | None:
    """The step of its iterators from one column to the next in a row, if it has several."""
    down, across = (slopes(member[statement], statement.iterators) or () for member in (rows, columns))
    steps = sorted(itertools.product((0, 1, -1), repeat=len(across)), key=lambda step: sum(map(abs, step)))
    return next((step for step in steps if np.dot(step, down) == 0 and np.dot(step, across) == 1), None)
