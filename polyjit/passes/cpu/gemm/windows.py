"""The part of a contraction that is being worked on: a block of rows and columns, and a chunk of the summed axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import ZERO, Size, Symbol, ceil_div, maximum, minimum, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Block, For, Let, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction

Values = dict[Symbol, Size]


class Window:
    """Its symbols get their values from the loops over blocks and chunks. The sizes given are their limits."""

    def __init__(self, it: Contraction, target: Target, rows: Size, columns: Size, steps: Size) -> None:
        self.it, self.target = it, target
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

    def over_terms(self, body: Block) -> Block:
        """The same, as one loop if the body needs only `term`, as a tile does when all that it reads is packed."""
        *outer, last = self.depth
        term = tree.counter("k", size(self.steps) * self.inner)
        flat = tree.substitute(body, {last.var: last.var + size(term) - self.term})
        if not outer or any(loop.var in root.symbols for root in tree.all_expressions(flat) for loop in self.depth):
            return self.over_depth(body)
        return (For(term, ZERO, size(self.steps) * self.inner, flat),)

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


def unravel(loops: list[For], position: Size) -> tuple[list[Let], Values]:
    """The values of several loops that are counted through as one, as when a batch of matrices makes up the rows."""
    if len(loops) == 1:
        return [], {loops[0].var: position}
    lets: dict[Symbol, Let] = {}
    for k, loop in enumerate(loops):
        value = position // sizes.product(inner.stop for inner in loops[k + 1 :])
        lets[loop.var] = tree.let(loop.var.name, value % loop.stop if k else value, 0)
    return list(lets.values()), {var: size(let.symbol) for var, let in lets.items()}


def as_one_loop(name: str, nest: list[For]) -> For:
    """Parallel loops that span a box, as one that threads can share in any number of parts."""
    counted = [replace(loop, stop=maximum(loop.trips, 0)) for loop in nest]

    def body(number: Size) -> Block:
        lets, at = unravel(counted, number)
        return *lets, *tree.substitute(nest[-1].body, {loop.var: at[loop.var] + loop.start for loop in nest})

    return tree.loop(name, sizes.product(loop.stop for loop in counted), body)
