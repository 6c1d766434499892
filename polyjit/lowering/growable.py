"""Growable buffers in the loop tree: a pointer that may move, and a variable with the number of rows that fit."""

from __future__ import annotations

from polyjit.ir import expr, tree
from polyjit.ir.dtypes import INT64, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Shape, Size, size
from polyjit.ir.tree import Assign, Block, Declare, Grow, If


class Growables:
    def __init__(self) -> None:
        self.capacities: dict[Buffer, Expr] = {}

    def declare(self, name: str, dtype: DType, shape: Shape) -> tuple[Buffer, Block]:
        buffer = Buffer(name, dtype, shape, "growable")
        capacity = self.capacities[buffer] = expr.load(Buffer(f"{buffer.name}_capacity", INT64, ()))
        return buffer, (Declare(buffer), Declare(capacity.buffer), Assign(capacity, expr.integer(0)))

    def reserve(self, buffer: Buffer, rows: Size) -> Block:
        """The capacity at least doubles, so that the copying costs a constant for each row."""
        capacity, wanted = self.capacities[buffer], expr.integer(rows)
        count = capacity
        for factor in (*buffer.shape[1:], size(buffer.dtype.itemsize)):
            count = expr.runtime("times", count, factor)
        grow = Grow(expr.load(buffer, [0] * len(buffer.shape)), count)
        doubled = Assign(capacity, expr.runtime("doubled", capacity, wanted))
        return (If(expr.call("greater", wanted, capacity), (doubled, grow)),)

    def copy(self, source: Buffer, target: Buffer) -> Block:
        """All the rows that the source has."""
        rows = tree.let("rows", self.capacities[source], lower=0)
        shape = (size(rows.symbol), *source.shape[1:])
        counters = [tree.counter("i", extent) for extent in shape]
        body: Block = (Assign(expr.load(target, counters), expr.load(source, counters)),)
        for counter, extent in reversed(list(zip(counters, shape, strict=True))):
            body = (tree.For(counter, size(0), extent, body),)
        return rows, *self.reserve(target, shape[0]), *body
