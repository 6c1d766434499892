"""Schedules a run of statements: cut it into clusters, ask ISL, check the answer, and generate the loops."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import islpy as isl

from polyjit.ir import tree
from polyjit.ir.tree import Block, Check
from polyjit.polyhedral import generate, scheduler
from polyjit.polyhedral.dependences import Dependences
from polyjit.polyhedral.nests import Nest, Nests, source_order
from polyjit.polyhedral.relations import Instances, Notation
from polyjit.polyhedral.statement import Statement, extent

MAX_CLUSTER = 16  # ISL's time grows much faster than the number of statements


@dataclass(frozen=True)
class Schedule:
    """The record of one cluster."""

    by: Literal["isl", "source order"]
    text: str
    statements: tuple[Statement, ...]  # S0, S1 and so on in the text


def clusters(statements: list[Statement], *, tile: bool) -> Iterator[tuple[list[Statement], str]]:
    """Consecutive statements to schedule together, and why they are apart from those before.

    A check stands alone, as it must finish before anything relies on it. A contraction that will be `tile`d
    takes only the elementwise statements that follow it, which become the epilogue of its register tile.
    """
    current: list[Statement] = []
    reason = ""
    for statement in statements:
        if current and (obstacle := _keeps_out(current, statement, tile)):
            yield current, reason
            current, reason = [], obstacle
        current.append(statement)
        if len(current) > MAX_CLUSTER:
            cut = min(range(MAX_CLUSTER, MAX_CLUSTER // 2, -1), key=lambda k: _crossing(current[:k], current[k:]))
            yield current[:cut], reason
            current, reason = current[cut:], f"ISL is given at most {MAX_CLUSTER} statements at a time"
    if current:
        yield current, reason


def _keeps_out(cluster: list[Statement], statement: Statement, tile: bool) -> str | None:
    if any(isinstance(member.body[0], Check) for member in (cluster[0], statement)):
        return "a check must pass before anything relies on it"
    if tile and statement.is_contraction:
        return "a contraction gets loops of its own, to be tiled"
    if tile and cluster[0].is_contraction and not _is_epilogue(cluster, statement):
        return "only elementwise work on a contraction's result goes into its tiles"
    return None


def _is_epilogue(cluster: list[Statement], statement: Statement) -> bool:
    written = frozenset().union(*(member.written for member in cluster))
    results = [read for read in statement.reads if read.buffer in written]
    aligned = all(tuple(entry.symbol for entry in read.index if entry != 0) == statement.iterators for read in results)
    same_box = list(map(extent, statement.iterators)) == list(map(extent, cluster[0].kept))
    untouched = statement.written.isdisjoint(cluster[0].touched)
    return bool(results) and aligned and same_box and untouched and not statement.reduced


def _crossing(before: list[Statement], after: list[Statement]) -> int:
    return sum(
        len(buffer.shape) for early in before for buffer in early.written if any(buffer in s.touched for s in after)
    )


def schedule(statements: list[Statement], taken: Container[str], *, use_isl: bool) -> tuple[Block, Schedule | None]:
    """The loops, whose indices avoid the names that are `taken`."""
    if not any(statement.iterators for statement in statements):
        return tuple(part for statement in statements for part in statement.body), None
    dependences = Dependences(statements)
    if use_isl:
        try:
            nests = Nests(dependences, scheduler.propose(dependences))
        except scheduler.OverBudget:
            use_isl = False
        else:
            use_isl = _respects(dependences, nests)
    if not use_isl:
        nests = Nests(dependences, source_order(len(statements)))
        assert _respects(dependences, nests)
    notation = Notation()
    boxes = [notation.box(space, list(map(extent, space.iterators))) for space in _spaces(nests)]
    final = _schedule_tree(nests.nests, _spaces(nests), boxes, notation)
    block = generate.loops(final, notation, nests.statements, taken)
    text = _describe(final, nests.statements, notation)
    return block, Schedule("isl" if use_isl else "source order", text, tuple(nests.statements))


def _spaces(nests: Nests) -> list[Instances]:
    return [Instances(f"S{k}", statement.iterators) for k, statement in enumerate(nests.statements)]


def _schedule_tree(
    nests: tuple[Nest, ...], spaces: list[Instances], domains: list[isl.Set], notation: Notation
) -> isl.Schedule:
    def build(nest: Nest) -> isl.Schedule:
        if isinstance(nest, int):
            return isl.Schedule.from_domain(isl.UnionSet.from_set(domains[nest]))
        band = notation.band((spaces[k], dimension) for k, dimension in nest.dimensions.items())
        return _schedule_tree(nest.body, spaces, domains, notation).insert_partial_schedule(band)

    return reduce(isl.Schedule.sequence, map(build, nests))


def _respects(dependences: Dependences, nests: Nests) -> bool:
    """Whether the nests run the source of every real dependence before its sink."""
    notation, spaces = dependences.notation, _spaces(nests)
    times = _schedule_tree(nests.nests, spaces, list(map(notation.universe, spaces)), notation).get_map().get_map_list()
    time = {times.get_at(k).get_tuple_name(isl.dim_type.in_): times.get_at(k) for k in range(len(times))}
    required = dict(dependences.real)
    for start, update in nests.initialises.items():
        first, second = spaces[start], spaces[update]
        shared = [(k, second.iterators.index(iterator)) for k, iterator in enumerate(first.iterators)]
        required[start, update] = notation.aligned(first, second, shared)
    return all(pairs.is_subset(time[f"S{a}"].lex_lt_map(time[f"S{b}"])) for (a, b), pairs in required.items())


def _describe(final: isl.Schedule, statements: list[Statement], notation: Notation) -> str:
    lines = [f"# {name} = {value}" for name, value in notation.parameters.items() if not value.symbol]
    for k, statement in enumerate(statements):
        names = dict.fromkeys(assign.target.buffer.name for assign in tree.assignments(statement.body))
        lines.append(f"# S{k} {'writes ' + ', '.join(map(repr, names)) if names else 'checks'}")
    printer = isl.Printer.to_str(final.get_ctx()).set_yaml_style(isl.yaml_style.BLOCK)
    return "\n".join([*lines, printer.print_schedule(final).get_str().rstrip()])
