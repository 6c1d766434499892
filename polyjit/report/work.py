"""How much arithmetic a kernel does and how much memory it moves, for given sizes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from polyjit.ir import expr, functions, tree
from polyjit.ir.expr import Buffer
from polyjit.ir.sizes import Symbol
from polyjit.ir.tree import Assign, Block, Break, For, If, Kernel
from polyjit.report.steps import Step

Counts = dict[Buffer | None, float]  # the accesses to each buffer, and under None the floating-point operations

_NOT_ARITHMETIC = {"cast", "bitcast", "copy", "where"}


def work(step: Step, sizes: Mapping[Symbol, int]) -> tuple[float, float] | None:
    """Bytes and floating-point operations, or None if they depend on the data.

    An element counts once however often it is used, so the bytes are the least that memory has to move.
    """
    assert isinstance(step.statement, Kernel)
    plain = step.statement.plain
    try:
        counts = _count(plain, dict(sizes))
        moved = 0.0
        for buffer in tree.used_buffers(plain).difference(tree.declared_buffers(plain)):
            both_ways = buffer.role == "input" and buffer in step.reads and buffer in step.writes
            moved += min(counts[buffer] * buffer.dtype.itemsize, buffer.bytes.evaluate(sizes)) * (1 + both_ways)
    except LookupError:
        return None
    return moved, counts[None]


def _count(block: Block, sizes: dict[Symbol, int]) -> Counts:
    counts: Counts = defaultdict(float)
    for part in expr.walk(*(root for statement in block for root in tree.expressions(statement))):
        if part.op == "load":
            counts[part.buffer] += 1
        elif part.op in functions.FUNCTIONS and part.op not in _NOT_ARITHMETIC and part.dtype.kind == "f":
            counts[None] += 2 if part.op == "fma" else 1
    for statement in block:
        match statement:
            case Break():
                raise LookupError("the loop ends when the data say so")
            case Assign():
                counts[None] += bool(statement.combine) and statement.target.dtype.kind == "f"
            case If():
                for branch in tree.blocks(statement):
                    _add(counts, _count(branch, sizes), 0.5)
            case For():
                for index, weight in _samples(statement, sizes):
                    _add(counts, _count(statement.body, sizes | {statement.var: index}), weight)
    return counts


def _samples(loop: For, sizes: dict[Symbol, int]) -> list[tuple[int, float]]:
    """Iterations that stand for all. Simpson's rule suits the triangular nests of linear algebra."""
    trips, start, step = (max(loop.trips.evaluate(sizes), 0), loop.start.evaluate(sizes), loop.step.evaluate(sizes))
    if not any(loop.var in inner.trips.symbols for inner in tree.loops(loop.body)):
        return [(start, trips)]
    return [(start + (trips - 1) * k // 2 * step, trips * weight / 6) for k, weight in enumerate((1, 4, 1))]


def _add(total: Counts, part: Counts, weight: float) -> None:
    for key, count in part.items():
        total[key] += count * weight
