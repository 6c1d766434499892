"""Register tiles that read the right operand where it lies, for a product with too few rows to pay for packing it.

    for k0 in steps of 8:
        for panel, for 4 rows:
            tile = partial[panel, rows]
            for k in range(k0, k0 + 8): tile += left[rows, k] * right[k, panel]    # unrolled, in vectors
            partial[panel, rows] = tile

The eight rows of the right operand are eight streams, which the processor follows. More would evict each other from L1
where their distance is a power of two. After each chunk of terms, the partial sums are added to the whole ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import expr, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ZERO, Size, Symbol, ceil_div, minimum, size
from polyjit.ir.tree import Assign, Block, Declare, For, Statement
from polyjit.passes.cpu.gemm.microkernel import SHORT_HEIGHT, Shape, for_each_vector
from polyjit.passes.cpu.simd.vectorise import fused

STREAMS = 8


def padded_rows(rows: Size) -> Size:
    return ceil_div(rows, SHORT_HEIGHT) * SHORT_HEIGHT


class Unpacked:
    """`sums = start + left @ right`. The matrix that `right` is cut from must be at least a panel wide."""

    def __init__(self, sums: Buffer, left: Buffer, right: Buffer, start: Expr, machine: Machine) -> None:
        self._sums, self._left, self._right, self._start, self._machine = sums, left, right, start, machine
        (self._rows, self._terms), self._columns = left.shape, right.shape[1]
        self._shape = Shape(SHORT_HEIGHT, machine.registers // 8, machine.vector_bytes // sums.dtype.itemsize)
        self._width = self._shape.vectors * self._shape.lanes
        self._panels, self._height = ceil_div(self._columns, self._width), padded_rows(self._rows)
        self.partial = Buffer("partial", sums.dtype, (self._panels, self._height, size(self._width)))

    def loops(self) -> Block:
        first, chunk = Symbol("k_first", 0), self._machine.chunk
        stop, k0 = tree.let("k_stop", minimum(first.size + chunk, self._terms)), Symbol("k0", 0)
        groups = For(k0, first.size, stop.symbol.size, tuple(self._group(k0.size, stop.symbol.size)), size(STREAMS))
        clear = self._each_row(self._height, self._cleared)

        def begin(r: Size) -> Block:
            return (tree.loop("j", self._columns, lambda j: [Assign(expr.load(self._sums, (r, j)), self._start)]),)

        one_chunk = stop, clear, groups, self._each_row(self._rows, self._added)
        return _in_order("r", self._rows, begin), For(first, ZERO, self._terms, one_chunk, size(chunk))

    def _each_row(self, rows: Size, statement: Callable[[Size, Size], Statement]) -> For:
        return _in_order("panel", self._panels, lambda p: [_in_order("r", rows, lambda r: [statement(p, r)])])

    def _cleared(self, panel: Size, r: Size) -> For:
        return tree.loop("j", self._width, lambda j: [Assign(expr.load(self.partial, (panel, r, j)), self._start)])

    def _added(self, panel: Size, r: Size) -> For:
        left = panel * self._width

        def add(j: Size) -> Block:
            part = expr.load(self.partial, (panel, r, left - self._first_column(panel) + j))
            return (Assign(expr.load(self._sums, (r, left + j)), part, combine="add"),)

        return tree.loop("j", minimum(self._columns - left, self._width), add)

    def _first_column(self, panel: Size) -> Size:
        """The last panel moves back to end on the last column."""
        return minimum(panel * self._width, self._columns - self._width)

    def _group(self, k0: Size, stop: Size) -> Iterator[Statement]:
        """The terms that one visit to the partial sums takes."""
        steps = tree.let("steps", minimum(stop - k0, STREAMS), 1, STREAMS)
        most = padded_rows(size(self._machine.flat_rows))
        factors = Buffer("factors", self._sums.dtype, (size(STREAMS), most))

        def copy(k: Size, r: Size) -> Block:
            factor = expr.choose(self._rows - 1 - r, expr.load(self._left, (r, k0 + k)), expr.const(0, factors.dtype))
            return (Assign(expr.load(factors, (k, r)), factor),)

        def tile(panel: Size, top: Size) -> Block:
            extents = tuple(map(size, (self._shape.height, self._shape.vectors, self._shape.lanes)))
            held = Buffer("tile", factors.dtype, extents, "vector")
            each = partial(for_each_vector, [held], self._shape)

            def step(k: Size, element: Expr, r: Size, _: int, j: Size) -> Statement:
                right = expr.call("in_register", expr.load(self._right, (k0 + k, self._first_column(panel) + j)))
                term = expr.call("multiply", expr.load(factors, (k, top + r)), right)
                return fused(Assign(element, term, combine="add"), self._machine)

            return (
                Declare(held, fill=expr.const(0, held.dtype)),
                each(lambda element, r, _, j: Assign(element, expr.load(self.partial, (panel, top + r, j)))),
                _in_order("k", steps.symbol.size, lambda k: [each(partial(step, k))]),
                each(lambda element, r, _, j: Assign(expr.load(self.partial, (panel, top + r, j)), element)),
            )

        def tiles(panel: Size) -> Block:
            return (_in_order("group", self._height // SHORT_HEIGHT, lambda g: tile(panel, g * SHORT_HEIGHT)),)

        yield from (steps, Declare(factors))
        yield _in_order("r", self._height, lambda r: [_in_order("k", steps.symbol.size, lambda k: copy(k, r))])
        yield _in_order("panel", self._panels, tiles)


def _in_order(name: str, stop: Size, body: Callable[[Size], Iterable[Statement]]) -> For:
    """A loop that the later passes leave as it is."""
    return replace(tree.loop(name, stop, body, "scalar"), kind="sequential")
