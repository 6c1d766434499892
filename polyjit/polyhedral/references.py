"""The accesses of a loop nest, each with its real domain, and the pairs of iterations in which two of them meet."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal

import islpy as isl

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.origin import Origin
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, Block, For, If, Let
from polyjit.polyhedral.relations import CONTEXT, Instances, Notation

_IN, _OUT, _SET = isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set


@dataclass(frozen=True)
class Reference:
    """One access. A symbol that the nest defines from its indices is replaced by that definition."""

    access: Expr
    action: Literal["read", "written", "updated"]
    instances: Instances  # an iterator for each loop around it, from the outermost of the nest
    origin: Origin | None = field(compare=False)


def references(nest: For, buffers: Container[Buffer]) -> list[Reference]:
    """The distinct ones to these buffers, in source order."""

    def visit(block: Block, around: Instances, values: dict[Symbol, Size], at: Origin | None) -> Iterator[Reference]:
        for statement in block:
            origin = getattr(statement, "origin", None) or at
            resolve = expr.substituter(values)
            for read in expr.loads(*tree.reads(statement)):
                if read.buffer in buffers:
                    yield Reference(resolve(read), "read", around, origin)
            match statement:
                case Assign(target) if target.buffer in buffers:
                    yield Reference(resolve(target), "updated" if statement.combine else "written", around, origin)
                case Let(symbol, value) if (known := expr.as_size(resolve(value))) is not None:
                    values = values | {symbol: known}
                case For():
                    yield from visit(statement.body, _inside(around, statement, values), values, origin)
                case If():
                    claim = expr.claim(resolve(statement.condition)) if statement.condition.op != "choose" else None
                    sides = ((), ()) if claim is None else ((claim,), (-claim - 1,))
                    for side, facts in zip(tree.blocks(statement), sides, strict=True):
                        yield from visit(side, replace(around, facts=around.facts + facts), values, origin)

    lets = frozenset(statement.symbol for statement in tree.walk(nest.body) if isinstance(statement, Let))
    return list(dict.fromkeys(visit((nest,), Instances("S", (), lets), {}, None)))


def _inside(around: Instances, loop: For, values: dict[Symbol, Size]) -> Instances:
    start, stop = loop.start.substitute(values), loop.stop.substitute(values)
    facts = [loop.var.size - start] * (start != loop.var.lower) + [stop - 1 - loop.var] * (stop - 1 != loop.var.upper)
    if loop.step != 1 and loop.step.constant:
        facts.append(-sizes.size(sizes.Compound("mod", loop.var.size - start, loop.step)))
    return replace(around, iterators=(*around.iterators, loop.var), facts=(*around.facts, *facts))


def meeting(first: Reference, second: Reference) -> isl.Map:
    """From each instance of one to the instances of the other that may touch the same element."""
    return Notation().same_element(first.instances, first.access, second.instances, second.access, bounded=True)


def agreeing(pairs: isl.Map, levels: Iterable[int]) -> isl.Map:
    """Those that are in the same iteration of each of these loops."""
    return reduce(lambda kept, level: kept.equate(_IN, level, _OUT, level), levels, pairs)


def differing(pairs: isl.Map) -> isl.Map:
    """Those that are in different iterations of the outermost loop."""
    return pairs.order_lt(_IN, 0, _OUT, 0).union(pairs.order_gt(_IN, 0, _OUT, 0))


def forwards(pairs: isl.Map, levels: Sequence[int]) -> isl.Map:
    """Those whose first instance runs earlier, if these loops are nested in this order."""
    carried = (agreeing(pairs, levels[:k]).order_lt(_IN, level, _OUT, level) for k, level in enumerate(levels))
    return reduce(isl.Map.union, carried)


def backwards(pairs: isl.Map, levels: Sequence[int]) -> isl.Map:
    return forwards(pairs.reverse(), levels).reverse()


def distances(pairs: isl.Map, depth: int) -> isl.Set:
    """How many iterations apart they can be in each of the outermost loops, for any values of the parameters."""
    for side in (_IN, _OUT):
        pairs = pairs.project_out(side, depth, pairs.dim(side) - depth).set_tuple_name(side, "S")
    deltas = pairs.deltas()
    return deltas.project_out(isl.dim_type.param, 0, deltas.dim(isl.dim_type.param))


def nearest(vectors: isl.Set) -> tuple[int, ...]:
    """The one with the smallest first entry, then the smallest second, and so on, whatever their signs."""
    found, zero = [], isl.Val.zero(CONTEXT)
    for k in range(vectors.dim(_SET)):
        # Not `dim_min_val`, which can give a bound that no vector attains.
        first = vectors.project_out(_SET, k + 1, vectors.dim(_SET) - k - 1)
        sides = first.lower_bound_val(_SET, k, zero).lexmin(), first.upper_bound_val(_SET, k, zero).lexmax()
        ends = [side.sample_point().get_coordinate_val(_SET, k) for side in sides if not side.is_empty()]
        value = min(ends, key=lambda end: abs(end.to_python()))
        vectors = vectors.fix_val(_SET, k, value)
        found.append(value.to_python())
    return tuple(found)
