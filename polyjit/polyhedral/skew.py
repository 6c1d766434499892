"""Finds how far to skew the body of a sequential loop, such as a time loop, so that it can be tiled.

Each statement of the body is a *slice*. It works at a *position*, which is its index along the outermost axis of
the grid; a loop over that axis has one for each iteration. ISL gives the exact distances of the dependences in
(step, position), and then the least `slope` and `delay`s for which no dependence points back along

    front = slope * step + position + delay

The band (step, front) is then permutable. The same search along the next axis of the grid, with the statements inside
each of those loops as its slices, gives the band a third member.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import islpy as isl

from polyjit.ir import sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.ir.tree import Assign, Block, For, Statement
from polyjit.polyhedral import conflicts, references
from polyjit.polyhedral.relations import CONTEXT, Instances, Notation

MAX_SLICES = 24
MAX_SLOPE = 16


@record
class Slice:
    statement: Statement
    position: Size
    is_split: bool  # it is a loop, and its position moves with its index


@record
class Skew:
    slope: int
    slices: list[Slice]  # each position holds the front


def find(step: Symbol, body: Block) -> Skew | None:
    shared = tree.lasting_writes(body)
    slices = _slices(body, shared) if len(body) <= MAX_SLICES else None
    return _solve(step, slices, slices, shared, lambda a, b: a < b) if slices else None


def find_across(step: Symbol, rows: Skew) -> Skew | None:
    """Along the next axis. Its slices are what the split ones of `rows` hold, and the others as they are."""
    inside = [(k, part) for k, row in enumerate(rows.slices) for part in parts_of(row)]
    body = tuple(part for _, part in inside)
    if len(body) > MAX_SLICES or not all(isinstance(statement, Assign | For) for statement in body):
        return None
    shared = tree.lasting_writes([row.statement for row in rows.slices])
    if (slices := _slices(body, shared)) is None:
        return None
    counters = {row.statement.var for row in rows.slices if row.is_split and isinstance(row.statement, For)}
    if not all(counters.isdisjoint(sizes.symbols_of([part.position, *_ends(part)])) for part in slices):
        return None
    # Each is analysed inside its loop over rows. Different rows of one step may run either way round.
    whole = [
        replace(part, statement=replace(outer, body=(part.statement,)))
        if rows.slices[k].is_split and isinstance(outer := rows.slices[k].statement, For)
        else part
        for (k, _), part in zip(inside, slices, strict=True)
    ]
    return _solve(step, slices, whole, shared, lambda a, b: inside[a][0] <= inside[b][0])


def parts_of(row: Slice) -> Block:
    return row.statement.body if row.is_split and isinstance(row.statement, For) else (row.statement,)


def _ends(part: Slice) -> tuple[Size, ...]:
    return (part.statement.start, part.statement.stop) if isinstance(part.statement, For) else ()


def _depth(statement: Statement) -> int:
    return tree.depth([statement])


def _solve(
    step: Symbol,
    slices: list[Slice],
    whole: list[Slice],
    shared: frozenset[Buffer],
    precedes: Callable[[int, int], bool],
) -> Skew | None:
    """`whole` has each slice inside any loops around it. `precedes` tells if one may run before another in a step."""
    if not any(part.is_split for part in slices):
        return None
    constraints = [f"0 <= slope <= {MAX_SLOPE}", *(f"d{k} >= 0" for k in range(len(slices)))]
    for (a, first), (b, second) in itertools.product(enumerate(whole), repeat=2):
        for distances in _distances(step, first, second, shared):
            for steps, least in _nearest(distances, within_step=precedes(a, b)):
                if not least.is_int():
                    return None
                constraints.append(f"{steps}*slope + d{b} - d{a} + {least.to_python()} >= 0")
    names = ", ".join(["slope", *(f"d{k}" for k in range(len(slices)))])
    best = isl.Set(f"{{ [{names}] : {' and '.join(dict.fromkeys(constraints))} }}", CONTEXT).lexmin()
    if best.is_empty():
        return None
    least_slope, *delays = (best.dim_min_val(k).to_python() for k in range(len(slices) + 1))
    fronts = (part.position + sizes.size(step) * least_slope + d for part, d in zip(slices, delays, strict=True))
    return Skew(least_slope, [replace(part, position=front) for part, front in zip(slices, fronts, strict=True)])


def _nearest(distances: isl.Set, *, within_step: bool) -> Iterator[tuple[int, isl.Val]]:
    """The least distance in position within a step, and to any later step, which counts as the next."""
    later = distances.lower_bound_val(isl.dim_type.set, 0, isl.Val.one(CONTEXT))
    if not later.is_empty():
        yield 1, later.dim_min_val(1)
    if within_step and not (same := distances.fix_val(isl.dim_type.set, 0, isl.Val.zero(CONTEXT))).is_empty():
        yield 0, same.dim_min_val(1)


def _grid_accesses(statement: Statement, shared: frozenset[Buffer]) -> list[Expr]:
    """Those that can tell its position, the most telling first."""
    writes = [assign.target for assign in tree.assignments([statement])]
    accesses = [access for access in (*writes, *tree.accesses([statement])) if access.buffer in shared and access.index]
    return sorted(accesses, key=lambda access: len(access.index) < 2)


def _slices(body: Block, shared: frozenset[Buffer]) -> list[Slice] | None:
    deepest = max(body, key=_depth)
    if not isinstance(deepest, For):
        return None
    moving = (k for a in _grid_accesses(deepest, shared) for k, e in enumerate(a.index) if deepest.var in e.symbols)
    axis = next(moving, 0)
    slices = [next(_placements(statement, axis, shared), None) for statement in body]
    return [part for part in slices if part] if all(slices) else None


def _placements(statement: Statement, axis: int, shared: frozenset[Buffer]) -> Iterator[Slice]:
    inner = tree.defined_symbols([statement]).union(OPERANDS)
    var = statement.var if isinstance(statement, For) and _may_split(statement) else None
    for access in _grid_accesses(statement, shared):
        entry = access.index[min(axis, len(access.index) - 1)]
        if inner.isdisjoint(entry.symbols):
            yield Slice(statement, entry, is_split=False)
        elif var and entry.symbols & inner == {var} and entry.slope(var) == 1:
            yield Slice(statement, entry, is_split=True)


def _may_split(loop: For) -> bool:
    """A reduction that was cut at the edges of tiles would round differently for each number of threads."""
    return loop.kind != "reduction" and not tree.breaks(loop.body)


def _distances(step: Symbol, first: Slice, second: Slice, shared: frozenset[Buffer]) -> Iterator[isl.Set]:
    """In (step, position), from an instance of one slice to an instance of the other that touches the same element."""
    writes = {assign.target for part in (first, second) for assign in tree.assignments([part.statement])}
    for a, b in itertools.product(tree.accesses([first.statement]), tree.accesses([second.statement])):
        if a.buffer is b.buffer and a.buffer in shared and (a in writes or b in writes):
            pairs = Notation().same_element(_space(step, first, a), a, _space(step, second, b), b, bounded=True)
            yield references.distances(pairs, 2)


def _space(step: Symbol, part: Slice, access: Expr) -> Instances:
    counters = {loop.var for loop in tree.loops([part.statement])}
    inner = sizes.in_order(conflicts.with_bounds(access.symbols | part.position.symbols, counters))
    position = Symbol("position", part.position, part.position)
    return Instances("S", (step, position, *inner), tree.defined_symbols([part.statement]).difference(inner))
