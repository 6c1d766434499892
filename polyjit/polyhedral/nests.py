"""Turns the scheduler's proposal into loop nests that are worth running.

ISL fuses all that it legally can. We keep a fusion where the loops have one extent and no dependence crosses
iterations, so every loop starts at zero and keeps its parallelism. Each reduction then gets its initialisation.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from polyjit.polyhedral.dependences import Dependences
from polyjit.polyhedral.proposals import Proposal, Row, Sequence
from polyjit.polyhedral.statement import ArrayStatement, extent


@dataclass(frozen=True)
class Loop:
    dimensions: dict[int, int]  # for each statement inside, the one that this loop runs over
    body: tuple[Nest, ...]


Nest = Loop | int  # a statement is its number
Placed = dict[int, tuple[int, ...]]  # for each statement, the dimensions of the loops around it so far


@dataclass(frozen=True)
class Arrangement:
    nests: tuple[Nest, ...]
    initialises: dict[int, int]  # from each statement that was added after the cluster's own, to its reduction

    def statements(self, cluster: list[ArrayStatement]) -> list[ArrayStatement]:
        return [*cluster, *(cluster[k].initialisation() for k in self.initialises.values())]


def arrange(dependences: Dependences, proposal: Proposal) -> Arrangement:
    return _Arranger(dependences).run(proposal)


def source_order(count: int) -> Proposal:
    return Sequence(tuple((frozenset([k]), None) for k in range(count)))


class _Arranger:
    def __init__(self, dependences: Dependences) -> None:
        self._dependences = dependences
        self._statements = list(dependences.statements)  # the initialisations are added at the end
        self._initialises: dict[int, int] = {}

    def run(self, proposal: Proposal) -> Arrangement:
        nests = tuple(self._arrange(proposal, dict.fromkeys(range(len(self._statements)), ())))
        return Arrangement(nests, self._initialises)

    def _arrange(self, proposal: Proposal, placed: Placed) -> Iterator[Nest]:
        if isinstance(proposal, Sequence):
            for members, inside in proposal.parts:
                if chosen := {k: placed[k] for k in placed if k in members}:
                    yield from self._arrange(inside, chosen)
        elif isinstance(proposal, Row):
            for group in self._groups(proposal, placed):
                yield from self._loop(group, proposal.inside, placed)
        else:
            for k in placed:
                rest = [d for d in _default_order(self._statements[k]) if d not in placed[k]]
                if rest:
                    yield from self._loop({k: rest[0]}, None, placed)
                else:
                    yield k

    def _groups(self, row: Row, placed: Placed) -> list[dict[int, int | None]]:
        groups: list[dict[int, int | None]] = []
        for k in placed:
            dimension = row.dimensions.get(k)
            if (k, k) in self._dependences.real:  # its instances stay in C order
                dimension = len(placed[k]) if dimension == len(placed[k]) else None
            if dimension in placed[k] or _crosses_rows(self._statements[k], dimension, placed[k]):
                dimension = None
            if groups and all(self._may_share(other, d, k, dimension, placed) for other, d in groups[-1].items()):
                groups[-1][k] = dimension
            else:
                groups.append({k: dimension})
        return groups

    def _may_share(self, a: int, first: int | None, b: int, second: int | None, placed: Placed) -> bool:
        if first is None or second is None:
            return first is second
        if extent(self._statements[a].iterators[first]) != extent(self._statements[b].iterators[second]):
            return False
        dimension = {a: first, b: second}

        def is_parallel(source: int, sink: int) -> bool:
            outer = zip(placed[source], placed[sink], strict=True)
            return self._dependences.stays_within(source, sink, outer, (dimension[source], dimension[sink]))

        return is_parallel(a, b) and is_parallel(a, a) and is_parallel(b, b)

    def _loop(self, group: Mapping[int, int | None], inside: Proposal, placed: Placed) -> Iterator[Nest]:
        dimensions = {k: d for k, d in group.items() if d is not None}
        if not dimensions:
            yield from self._arrange(inside, {k: placed[k] for k in group})
            return
        for k, dimension in dimensions.items():
            statement = self._statements[k]
            outer = [statement.iterators[d] for d in placed[k]]
            if statement.iterators[dimension] in statement.reduced and statement.reduced.isdisjoint(outer):
                start = statement.initialisation()
                self._initialises[len(self._statements)] = k
                self._statements.append(start)
                yield from self._arrange(None, {len(self._statements) - 1: tuple(map(start.iterators.index, outer))})
        body = tuple(self._arrange(inside, {k: (*placed[k], d) for k, d in dimensions.items()}))
        for start_number in _members(body) - dimensions.keys():
            update = self._initialises[start_number]
            iterator = self._statements[update].iterators[dimensions[update]]
            dimensions[start_number] = self._statements[start_number].iterators.index(iterator)
        yield Loop(dimensions, body)


def _crosses_rows(statement: ArrayStatement, dimension: int | None, placed: tuple[int, ...]) -> bool:
    """Whether a reduction along rows would get that loop outside its loop over them, to join one down the columns."""
    if dimension is None or (along := statement.iterators[dimension]) not in statement.reduced:
        return False
    inside = set(statement.kept).difference(statement.iterators[d] for d in placed)
    reads = [read for read in statement.reads if along in read.symbols and not inside.isdisjoint(read.symbols)]
    return bool(reads) and all(along in read.index[-1].symbols for read in reads)


def _default_order(statement: ArrayStatement) -> list[int]:
    return sorted(range(len(statement.iterators)), key=lambda d: statement.iterators[d] in statement.reduced)


def _members(nests: tuple[Nest, ...]) -> set[int]:
    return {k for nest in nests for k in ([nest] if isinstance(nest, int) else nest.dimensions)}
