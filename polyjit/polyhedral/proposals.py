"""Asks ISL's scheduler which loops to fuse and how to nest them, and returns its answer as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import islpy as isl

from polyjit.polyhedral import relations
from polyjit.polyhedral.dependences import Dependences
from polyjit.polyhedral.relations import CONTEXT

MAX_OPERATIONS = 2_000_000  # about a quarter of a second


@dataclass(frozen=True)
class Row:
    """One loop: for each statement the dimension that it runs over there, if it is exactly one."""

    dimensions: dict[int, int]
    inside: Proposal


@dataclass(frozen=True)
class Sequence:
    parts: tuple[tuple[frozenset[int], Proposal], ...]


Proposal = Row | Sequence | None


def propose(dependences: Dependences) -> Proposal:
    domain = isl.UnionSet("{}", CONTEXT)
    for space in dependences.spaces:
        domain = domain.union(isl.UnionSet.from_set(dependences.notation.universe(space)))
    ordering = relations.union([*dependences.unbounded.values(), *dependences.reduction_steps()])
    between = [pairs for (a, b), pairs in dependences.unbounded.items() if a != b]
    # Without sizes the problem is the same for every repeat of a block, so its text is the key of a cache.
    return _solve(str(domain), str(ordering), str(relations.union([*between, *dependences.shared_reads()])))


@lru_cache(maxsize=1024)
def _solve(domain: str, ordering: str, proximity: str) -> Proposal:
    order = isl.UnionMap(ordering, CONTEXT)
    constraints = isl.ScheduleConstraints.on_domain(isl.UnionSet(domain, CONTEXT))
    constraints = constraints.set_validity(order).set_coincidence(order).set_proximity(isl.UnionMap(proximity, CONTEXT))
    with relations.budget(MAX_OPERATIONS):
        schedule = constraints.compute_schedule()
    return _read(schedule.get_root().child(0))


def _read(node: isl.ScheduleNode) -> Proposal:
    kind = isl.schedule_node_type(node.get_type())
    if kind == isl.schedule_node_type.band:
        proposal = _read(node.child(0))
        for member in reversed(range(node.band_n_member())):
            proposal = Row(_dimensions(node.band_get_partial_schedule().get_union_pw_aff(member)), proposal)
        return proposal
    if kind == isl.schedule_node_type.leaf:
        return None
    filters = [node.child(k) for k in range(node.n_children())]
    return Sequence(tuple((_members(child.filter_get_filter()), _read(child.child(0))) for child in filters))


def _number(name: str | None) -> int:
    return int(str(name)[1:])


def _members(domain: isl.UnionSet) -> frozenset[int]:
    sets = domain.get_set_list()
    return frozenset(_number(sets.get_at(k).get_tuple_name()) for k in range(len(sets)))


def _dimensions(row: isl.UnionPwAff) -> dict[int, int]:
    found = {}
    pieces = row.get_pw_aff_list()
    for piece in map(pieces.get_at, range(len(pieces))):
        domain, value = piece.get_pieces()[0]
        count = value.dim(isl.dim_type.in_)
        used = [k for k in range(count) if not value.get_coefficient_val(isl.dim_type.in_, k).is_zero()]
        if len(used) == 1:
            found[_number(domain.get_tuple_name())] = used[0]
    return found
