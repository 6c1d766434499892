"""The micro-kernels for a product with few rows, which has little to reuse and so packs nothing. For a row or two:

    for r, for k in steps of 8: for j: sums[r, j] += left[r, k] * right[k, j] + ...    # `right` lies along j
    for r, for j in 4 rows: for k: sums[r, j] += left[r, k] * right[k, j]; ...         # `right` lies along k

A few more rows get the tiles of `unpacked.py`, if `right` lies along j and is wide.

The number of rows is known only in the call, so every product needs these cases. They are subroutines, which take the
place of the register tiles inside the same blocks and before the same epilogue. That takes half the code of a second
version of each product. Both operands must be plain matrices.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from polyjit.ir import cost, expr, tree
from polyjit.ir.dtypes import FLOAT64, DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, maximum, minimum, nonnegative, size
from polyjit.ir.tree import THREADS, Assign, Block, Declare, For, If, Invoke, Let, Statement, Subroutine
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.cpu.gemm.microkernel import Cells, panel_width
from polyjit.passes.cpu.gemm.packing import has_rows
from polyjit.passes.cpu.gemm.unpacked import Unpacked
from polyjit.passes.cpu.gemm.windows import Window
from polyjit.passes.cpu.jam import jam_reductions
from polyjit.passes.cpu.simd.vectorise import vectorise
from polyjit.passes.variables import name_values

MOST_SLICES = 16  # of a sum that threads share; each takes a row of the block's sums


@dataclass(frozen=True, eq=False)
class Thin:
    it: Contraction
    is_across: bool  # the right operand has unit stride along its columns, and else both have it along the sum
    test: Let  # 1 in a call that has so few rows, and else 0
    is_vector: Size  # 1 if they are a row or two
    on_entry: Size  # the same where the sizes alone tell, so that memory can be set aside by it, and else 0

    @staticmethod
    def of(it: Contraction, machine: Machine, unknown: frozenset[Symbol]) -> Thin | None:
        """If it is the usual product of two plain matrices, which may have few rows or many."""
        is_vector = minimum(maximum(machine.plain_rows + 1 - it.height, 0), 1)
        if it.batch and not _has_a_few(it.height, machine):
            return None
        if any(len(each) != 1 for each in (it.rows, it.columns, it.depth, it.updates, it.left, it.right)):
            return None
        (update,), (left,), (right,) = it.updates, it.left, it.right
        i, j, k = (loops[0].var for loops in (it.rows, it.columns, it.depth))
        term = update.value
        if (update.combine, term.op, term.dtype.kind) != ("add", "multiply", "f") or set(term.args) != {left, right}:
            return None
        is_across = has_rows(right, j, k) and (has_rows(left, k, i) or has_rows(left, i, k))
        is_along = has_rows(right, k, j) and has_rows(left, k, i)
        spare = machine.plain_rows - it.height
        if is_across:
            least_width = maximum(machine.flat_columns * it.height, panel_width(term, machine))
            spare = maximum(spare, minimum(machine.flat_rows - it.height, it.width - least_width))
        has_few = minimum(maximum(spare + 1, 0), 1)
        if has_few.constant is not None or not (is_across or is_along):
            return None
        on_entry = is_vector if unknown.isdisjoint(is_vector.symbols) else ZERO
        return Thin(it, is_across, tree.let("is_thin", has_few, 0, 1), is_vector, on_entry)

    @property
    def holds(self) -> Size:
        return self.test.symbol.size

    @property
    def has_tiles(self) -> Size:
        """1 in a call that takes the unpacked tiles."""
        return self.holds * (1 - self.is_vector) if self.is_across else ZERO

    def work(self, machine: Machine) -> Size:
        """Of reading the matrix, in additions. Across, each term also visits its sum in memory."""
        each = cost.operations([tree.let("term", self.it.values[0])]) + 2 * self.is_across
        return each * minimum(self.it.height, machine.plain_rows) * self.it.width * self.it.terms

    def slices(self, is_wanted: Size, machine: Machine) -> Expr:
        """Into how many parts the sum is cut. That follows from the sizes alone, and so do the bits of the result."""
        most = minimum(self.it.terms // machine.rows_per_accumulator, MOST_SLICES)
        return expr.runtime("reduction_parts", is_wanted * self.work(machine) // machine.part_work, most)

    def invoke(self, window: Window, sums: Cells, top: Size, rows: Size, most_columns: int, slices: Size) -> Invoke:
        """The whole sums of the window's columns, for that many of its rows from `top` on."""
        it, dtype, columns = self.it, sums.start.dtype, size(window.columns)
        (left,), (right,), (i, j, k) = it.left, it.right, (loops[0].var for loops in (it.rows, it.columns, it.depth))
        first = expr.substituter({i: top + window.row0, j: size(window.column0), k: ZERO})
        strides = left.stride(i), left.stride(k), right.stride(k if self.is_across else j)
        numbers = sums.across, rows, columns, it.terms, *(stride or ZERO for stride in strides), slices, THREADS.size
        arguments = sums.start, first(left), first(right), it.start(dtype), *map(expr.integer, numbers)
        if self.is_across:  # the partial sums of the tiles lie after the whole ones
            arguments += expr.load(sums.start.buffer, (rows, ZERO, ZERO)), expr.integer(it.height)
        kernel = _build(dtype, self.is_across, most_columns, window.machine)
        return Invoke(kernel, arguments, rows * columns * it.terms, it.updates[0].origin)


def turned(it: Contraction, machine: Machine) -> Contraction:
    """With rows and columns exchanged, if it has a few columns and the left operand lies along the rows."""
    if len(it.rows) != 1 or len(it.depth) != 1 or not _has_a_few(it.width, machine) or _has_a_few(it.height, machine):
        return it
    lies_along_rows = all(has_rows(part, it.rows[0].var, it.depth[0].var) for part in it.left)
    return replace(it, rows=it.columns, columns=it.rows, left=it.right, right=it.left) if lies_along_rows else it


def _has_a_few(extent: Size, machine: Machine) -> bool:
    """Whether it is known to suit the unpacked tiles."""
    return nonnegative(extent - machine.plain_rows - 1) and nonnegative(machine.flat_rows - extent)


@cache
def _build(dtype: DType, is_across: bool, most_columns: int, machine: Machine) -> Subroutine:
    pitch, rows, terms = (Symbol(name, 0) for name in ("pitch", "rows", "terms"))
    columns, slices = Symbol("columns", 0, most_columns), Symbol("slices", 1, MOST_SLICES)
    left_stride, left_step, stride = (Symbol(name) for name in ("left_stride", "left_step", "right_stride"))
    sums, start = Buffer("sums", dtype, (rows.size + slices, pitch.size)), Buffer("start", dtype, ())
    left_strides = left_stride.size, left_step.size if is_across else ONE
    right_strides = (stride.size, ONE) if is_across else (ONE, stride.size)
    left = Buffer("left", dtype, (rows.size, terms.size), "input", left_strides)
    right = Buffer("right", dtype, (terms.size, columns.size), "input", right_strides)

    def begin(total: Expr) -> Assign:
        return Assign(total, expr.cast(expr.load(start), FLOAT64))

    def add(total: Expr, r: Size, k: Size, j: Size) -> Assign:
        term = expr.call("multiply", expr.load(right, (k, j)), expr.load(left, (r, k)))
        return Assign(total, term, combine="add", of_reduction=True)

    def end(total: Expr, row: Size, j: Size) -> Assign:
        return Assign(expr.load(sums, (row, j)), expr.cast(total, dtype))

    def dot(r: Size, j: Size) -> Block:
        total = expr.load(Buffer("total", FLOAT64, ()))
        summing = replace(tree.loop("k", terms, lambda k: [add(total, r, k, j)]), kind="reduction")
        return Declare(total.buffer), begin(total), summing, end(total, r, j)

    def one_slice(r: Size, number: Size) -> Iterator[Statement]:
        totals = Buffer("totals", FLOAT64, (size(most_columns),))
        first, stop = (
            tree.let(name, expr.runtime("boundary", terms, number + side, slices, 1), 0, terms)
            for side, name in enumerate(("k_begin", "k_end"))
        )
        k = tree.counter("k", terms.size)
        yield from (first, stop, Declare(totals))
        yield tree.loop("j", columns, lambda j: [begin(expr.load(totals, (j,)))])
        row = tree.loop("j", columns, lambda j: [add(expr.load(totals, (j,)), r, k.size, j)])
        yield For(k, first.symbol.size, stop.symbol.size, (row,), kind="reduction")
        yield tree.loop("j", columns, lambda j: [end(expr.load(totals, (j,)), r + number, j)])

    def one_row(r: Size) -> Block:
        if not is_across:
            return (tree.loop("j", columns, lambda j: dot(r, j)),)

        def later(number: Size, j: Size) -> Block:
            return (Assign(expr.load(sums, (r, j)), expr.load(sums, (r + number + 1, j)), combine="add"),)

        rest = tree.loop("slice", slices.size - 1, lambda s: [tree.loop("j", columns, lambda j: later(s, j))], "scalar")
        return tree.loop("part", slices, lambda s: one_slice(r, s), "threads"), rest

    body = jam_reductions((replace(tree.loop("r", rows, one_row, "scalar"), kind="sequential"),), machine)
    numbers = pitch, rows, columns, terms, left_stride, left_step, stride, slices, THREADS
    lies = "rows" if is_across else "columns"
    about = f"A few rows, times a matrix that lies in {lies}."
    parameters: tuple[Symbol | Buffer, ...] = sums, left, right, start, *numbers
    if is_across:
        tiles, all_rows = Unpacked(sums, left, right, expr.load(start), machine), Symbol("all_rows", 0)
        body = (If(expr.less(machine.plain_rows, all_rows), tiles.loops(), body),)
        parameters += tiles.partial, all_rows
    return Subroutine(f"thin_{dtype}_{lies}", about, parameters, name_values(vectorise(body, machine)))
