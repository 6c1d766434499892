"""Transposes in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import expr, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Prefetch, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal
from polyjit.schedule.splitting import whole_steps


def transpose(
    across: For, along: For, body: Block, parts: list[Expr], side: int, reason: str, *, ahead_bytes: int = 0
) -> Block:
    """Takes two loops around straight code a square at a time, and turns some `parts` of its values in registers.

        for i:                                 for i, j in steps of 4:
            for j: y[i, j] = x[j, i]     =>        for r in range(4): square[r] = x[j + r, i : i + 4]
                                                   for c in range(4): y[i + c, j : j + 4] = square[:, c]

    Both loops must be parallel, and the parts must not depend on what the body writes. With `ahead_bytes`, their rows
    are prefetched. What no square covers stays scalar.
    """
    if {across.kind, along.kind} != {"parallel"}:
        raise Illegal(f"`{across.var.name}` and `{along.var.name}` are not both parallel")
    for buffer in frozenset().union(*(part.buffers for part in parts)):
        legality.require_invariant(buffer, replace(along, body=body))
    across_lets, across_end = whole_steps(across.var.name, across.start, across.stop, side)
    along_lets, along_end = whole_steps(along.var.name, along.start, along.stop, side)
    square = _Square(across, along, side, parts)
    hints = (square.prefetches(ahead_bytes),) if ahead_bytes else ()
    row = For(square.left, along.start, along_end, (*hints, *square.statements(body)), size(side))
    note = f"{side} by {side} elements at a time, transposed in registers"
    squares = For(square.top, across.start, across_end, (row,), size(side), origin=across.origin, note=note)
    edges = _edges(across, along, body, across_end, along_end)
    detail = f"in squares of {side} x {side}"
    squares = trace.record(standing_for(squares, [across, along]), "transpose", [across, along], reason, detail)
    return *across_lets, *along_lets, squares, *edges


def jumps(load: Expr, var: Symbol) -> bool:
    """Whether its stride is too long for a vector to be gathered by shuffles."""
    stride = load.stride(var)
    return stride is not None and (stride.constant is None or abs(stride.constant) > 4)


class _Square:
    def __init__(self, across: For, along: For, side: int, parts: list[Expr]) -> None:
        self._across, self._along, self._side = across, along, side
        self._held = {part: Buffer("square", part.dtype, (size(side), size(side)), "vector") for part in parts}
        self.top, self.left = (Symbol(loop.var.name, loop.start, loop.stop - side) for loop in (across, along))

    def _at(self, down: Size, right: Size) -> dict[Symbol, Size]:
        return {self._across.var: down + self.top, self._along.var: right + self.left}

    def statements(self, body: Block) -> Block:
        def fill(row: Size, lane: Size) -> Iterator[Statement]:
            element = expr.substituter(self._at(lane, row))
            return (Assign(expr.load(buffer, (row, lane)), element(part)) for part, buffer in self._held.items())

        def use(column: Size, lane: Size) -> Block:
            read = {part: expr.load(buffer, (lane, column)) for part, buffer in self._held.items()}
            reading = tree.map_expressions(body, lambda root: expr.replace_parts(root, read))
            return tree.substitute(reading, self._at(column, lane))

        declarations = (Declare(buffer, fill=expr.const(0, buffer.dtype)) for buffer in self._held.values())
        return *declarations, self._steps("row", self._across, fill), self._steps("column", self._along, use)

    def _steps(self, name: str, in_lanes: For, body: Callable[[Size, Size], Iterable[Statement]]) -> For:
        def step(k: Size) -> Block:
            vector = replace(tree.loop("lane", self._side, partial(body, k), "vector"), lanes=self._side)
            return (standing_for(vector, [in_lanes]),)

        return tree.loop(name, self._side, step, "unrolled")

    def prefetches(self, ahead_bytes: int) -> For:
        def hints(row: Size) -> Iterator[Statement]:
            for load in expr.loads(*self._held):
                if jumps(load, self._along.var) and load.stride(self._across.var) == 1:
                    ahead = expr.substituter(self._at(size(ahead_bytes // load.dtype.itemsize), row))
                    yield Prefetch(ahead(load), expr.integer(1))

        return tree.loop("row", self._side, hints, "unrolled")


def _edges(across: For, along: For, body: Block, across_end: Size, along_end: Size) -> Iterator[Statement]:
    """What no square covers. It stays scalar, which keeps the code small, and runs down the length of each edge."""
    below = replace(across, start=across_end), replace(along, stop=along_end)
    beside = replace(along, start=along_end), across
    for narrow, long in (below, beside):
        if narrow.trips != 0:
            loops = (replace(loop, mode="scalar", origin=None, note="") for loop in (narrow, long))
            yield from tree.substitute(tree.nested(loops, body), {})
