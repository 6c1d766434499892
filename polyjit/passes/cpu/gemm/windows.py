"""The part of a contraction that is being worked on: a block of rows and columns, and a chunk of the summed axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ZERO, Size, Symbol, ceil_div, maximum, minimum, size
from polyjit.ir.tree import Block, For, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.schedule.interchange import unravel

Values = dict[Symbol, Size]


class Window:
    """Its symbols get their values from the loops over blocks and chunks. The sizes given are their limits."""

    def __init__(self, it: Contraction, machine: Machine, rows: Size, columns: Size, steps: Size) -> None:
        self.it, self.machine = it, machine
        first, *others = it.depth
        self.row0, self.rows = Symbol("row0", 0), Symbol("rows", 1, rows)
        self.column0, self.columns = Symbol("column0", 0), Symbol("columns", 1, columns)
        self.step0, self.steps = Symbol(f"{first.var.name}0", 0), Symbol("steps", None, steps)
        chunk = replace(first, var=tree.counter("k", size(self.steps)), stop=size(self.steps))
        self.depth = [replace(loop, kind="sequential", origin=None) for loop in (chunk, *others)]
        self.inner = sizes.product(loop.stop for loop in others)  # terms for each step
        self.term = ZERO  # which of the chunk's terms those loops are at
        for loop in self.depth:
            self.term = self.term * loop.stop + loop.var

    def at(self, value: Expr, values: Mapping[Symbol, Size]) -> Expr:
        """A part of the contraction at `term`, where its other loops have these values."""
        return expr.substituter({self.it.depth[0].var: size(self.step0) + self.depth[0].var, **values})(value)

    def over_depth(self, body: Iterable[Statement]) -> Block:
        """The loops that run `term` over the chunk."""
        return tree.substitute(tree.nested(self.depth, tuple(body)), {})

    def over_columns(self, body: Callable[[Size, Values], Iterable[Statement]]) -> For:
        """In runs along the last loop. `body` gets a column of the block, and the loops' values there."""
        *outer, last = self.it.columns
        first, end = size(self.column0), size(self.column0) + self.columns
        if not outer:
            return tree.loop("j", self.columns, lambda j: body(j, {last.var: first + j}))
        run = Symbol("run", 0)
        lets, values = unravel(outer, size(run))
        start = last.stop * run
        begin, stop = tree.let("begin", maximum(first - start, 0), 0), tree.let("end", minimum(end - start, last.stop))
        j = Symbol("j", 0)
        inside = tuple(body(start + j - first, values | {last.var: size(j)}))
        along = For(j, size(begin.symbol), size(stop.symbol), inside, kind="parallel")
        return For(run, first // last.stop, ceil_div(end, last.stop), (*lets, begin, stop, along))
