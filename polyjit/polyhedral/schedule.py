"""Schedules a cluster of statements: ask ISL, check the answer, and generate the loops."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Hashable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import islpy as isl

from polyjit.ir import tree
from polyjit.ir.tree import Block
from polyjit.polyhedral import generate, proposals
from polyjit.polyhedral.clusters import form
from polyjit.polyhedral.dependences import Dependences, instances
from polyjit.polyhedral.nests import Arrangement, Nest, arrange, source_order
from polyjit.polyhedral.relations import Instances, Notation, OverBudget
from polyjit.polyhedral.statement import ArrayStatement, extent

Method = Literal["isl", "source order"]


@dataclass(frozen=True)
class Schedule:
    """The record of one cluster, or of one of the user's nests."""

    by: Method
    text: str
    statements: tuple[ArrayStatement, ...]  # of a cluster: S0, S1 and so on in the text


class Scheduler:
    """For one program. Clusters of one form, such as the layers of a model, are analysed once."""

    def __init__(self, *, use_isl: bool) -> None:
        self.records: list[Schedule] = []
        self._use_isl = use_isl
        self._known: dict[Hashable, tuple[Arrangement, Method]] = {}

    def loops(self, cluster: list[ArrayStatement], taken: Container[str]) -> Block:
        """The loops that run a cluster. Their indices avoid the names that are `taken`."""
        if not any(statement.iterators for statement in cluster):
            return tuple(part for statement in cluster for part in statement.body)
        if (key := form(cluster)) not in self._known:
            self._known[key] = self._checked_arrangement(Dependences(cluster))
        arrangement, method = self._known[key]
        statements, notation = arrangement.statements(cluster), Notation()
        spaces = instances(statements)
        boxes = [notation.box(space, list(map(extent, space.iterators))) for space in spaces]
        final = _schedule_tree(arrangement.nests, spaces, boxes, notation)
        self.records.append(Schedule(method, _describe(final, statements, notation), tuple(statements)))
        return generate.loops(final, notation, statements, taken)

    def _checked_arrangement(self, dependences: Dependences) -> tuple[Arrangement, Method]:
        if self._use_isl:
            with contextlib.suppress(OverBudget):
                arrangement = arrange(dependences, proposals.propose(dependences))
                if _respects(dependences, arrangement):
                    return arrangement, "isl"
        arrangement = arrange(dependences, source_order(len(dependences.statements)))
        assert _respects(dependences, arrangement)
        return arrangement, "source order"


def _schedule_tree(
    nests: tuple[Nest, ...], spaces: list[Instances], domains: list[isl.Set], notation: Notation
) -> isl.Schedule:
    def build(nest: Nest) -> isl.Schedule:
        if isinstance(nest, int):
            return isl.Schedule.from_domain(isl.UnionSet.from_set(domains[nest]))
        band = notation.band((spaces[k], dimension) for k, dimension in nest.dimensions.items())
        return _schedule_tree(nest.body, spaces, domains, notation).insert_partial_schedule(band)

    return reduce(isl.Schedule.sequence, map(build, nests))


def _respects(dependences: Dependences, arrangement: Arrangement) -> bool:
    """Whether the nests run the source of every real dependence before its sink."""
    notation, spaces = dependences.notation, instances(arrangement.statements(dependences.statements))
    domains = list(map(notation.universe, spaces))
    times = _schedule_tree(arrangement.nests, spaces, domains, notation).get_map().get_map_list()
    time = {times.get_at(k).get_tuple_name(isl.dim_type.in_): times.get_at(k) for k in range(len(times))}
    required = dict(dependences.real)
    for start, update in arrangement.initialises.items():
        first, second = spaces[start], spaces[update]
        shared = [(k, second.iterators.index(iterator)) for k, iterator in enumerate(first.iterators)]
        required[start, update] = notation.aligned(first, second, shared)
    return all(pairs.is_subset(time[f"S{a}"].lex_lt_map(time[f"S{b}"])) for (a, b), pairs in required.items())


def _describe(final: isl.Schedule, statements: list[ArrayStatement], notation: Notation) -> str:
    lines = [f"# {name} = {value}" for name, value in notation.parameters.items() if not value.symbol]
    for k, statement in enumerate(statements):
        names = dict.fromkeys(assign.target.buffer.name for assign in tree.assignments(statement.body))
        lines.append(f"# S{k} {'writes ' + ', '.join(map(repr, names)) if names else 'checks'}")
    return "\n".join([*lines, as_text(final)])


def as_text(schedule: isl.Schedule) -> str:
    printer = isl.Printer.to_str(schedule.get_ctx()).set_yaml_style(isl.yaml_style.BLOCK)
    return printer.print_schedule(schedule).get_str().rstrip()
