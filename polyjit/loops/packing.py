"""Copies a window's share of each operand of a contraction into the order in which the register tile reads it.

Whatever computes an operand is done on the way. The right operand becomes panels, each as wide as the tile, which
stay in L2 for all of the window's rows. Of the left operand there is only a strip of the tile's height, in L1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from polyjit.ir import cost, expr, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import ZERO, Shape, Size, SizeLike, Symbol, ceil_div, minimum, size
from polyjit.ir.tree import Assign, Block, For, If, Let, Prefetch
from polyjit.loops.transposes import in_squares
from polyjit.loops.windows import Values, Window, unravel

STREAMS = 4  # rows of an operand that are read side by side, which keeps more of memory busy
TILES_AT_ONCE = 8
LIGHT = 6  # additions; an operand that costs more is always computed in vectors, and its code is not unrolled

Cells = dict[Expr, Expr]  # for each part of an operand, the element that holds it


class Right:
    """The window's columns."""

    def __init__(self, window: Window, width: int, most_columns: Size, extents: Shape) -> None:
        it, self._window, self._width = window.it, window, width
        panels = ceil_div(most_columns, width)
        self._panels = None
        if len(it.columns) == 1:
            self._panels = _Panels("packed", window, it.right, it.columns[0].var, (panels, *extents), width)
            self.buffers = self._panels.buffers
        else:  # runs of columns would straddle the panels, so each step has one long row
            self.buffers = {p: Buffer("packed", p.dtype, (*extents, (panels + 1) * width)) for p in it.right}

    def cells(self, panel: Size, j: Size) -> Cells:
        if self._panels:
            return self._panels.cells(panel, j)
        return {p: expr.load(to, (*self._window.position, panel * self._width + j)) for p, to in self.buffers.items()}

    def pack(self) -> Block:
        window = self._window
        if self._panels:
            return self._panels.pack(size(window.column0), size(window.columns))
        last = (size(window.columns) - 1) // self._width
        clear = tree.loop("j", self._width, lambda j: _zeros(self.cells(last, j)))
        if _runs_along(window, window.it.right, window.it.columns[-1].var):
            copy = window.over_columns(lambda j, at: _copies(window, self.cells(ZERO, j), at))
            return window.over_depth([clear, copy])
        copy = window.over_columns(lambda j, at: window.over_depth(_copies(window, self.cells(ZERO, j), at)))
        return *window.over_depth([clear]), copy


class Left:
    """The rows of one tile. `top` is the first of them, within the window."""

    def __init__(self, window: Window, height: int, extents: Shape, longest_chunk: Size) -> None:
        it, self._window, self._height = window.it, window, height
        self._panels = None
        if len(it.rows) == 1 and _runs_along(window, it.left, it.rows[0].var):
            # Rows that lie side by side are copied for several tiles at once, which uses up their cache lines.
            self._panels = _Panels("strips", window, it.left, it.rows[0].var, (size(TILES_AT_ONCE), *extents), height)
            self.buffers = self._panels.buffers
        else:
            # With a constant length, one register addresses all the rows. Padding spreads them over the cache.
            row = extents if len(extents) > 1 else (longest_chunk + 16,)
            self.buffers = {part: Buffer("strip", part.dtype, (size(height), *row)) for part in it.left}

    def cells(self, top: Size, row: Size) -> Cells:
        if self._panels:
            return self._panels.cells(top // self._height % TILES_AT_ONCE, row)
        return {part: expr.load(to, (row, *self._window.position)) for part, to in self.buffers.items()}

    def pack(self, top: Size) -> Block:
        window, span = self._window, TILES_AT_ONCE * self._height
        if self._panels:
            count = tree.let("count", minimum(size(window.rows) - top, span), 1, span)
            return (If(expr.less(top % span, 1), (count, *self._panels.pack(top + window.row0, size(count.symbol)))),)

        def whole_row(row: Size) -> Block:
            lets, at = unravel(window.it.rows, self._row(top + row))
            depth = (replace(loop, kind="parallel") for loop in window.depth)
            return *lets, *tree.substitute(tree.nested(depth, _copies(window, self.cells(top, row), at)), {})

        return (tree.loop("r", self._height, whole_row),)

    def prefetch(self, row: Size) -> Block:
        """Asks for what packing this row will read."""
        it, window = self._window.it, self._window
        if len(it.rows) > 1 or len(it.depth) > 1:
            return ()
        at = {it.rows[0].var: self._row(row), it.depth[0].var: size(window.step0)}
        return prefetches(it.left, at, it.depth[0].var, window.steps)

    def _row(self, row: Size) -> Size:
        """Rows past the end repeat the last one."""
        return minimum(row + self._window.row0, self._window.it.height - 1)


class _Panels:
    """An operand cut along `var` into groups of `width`, in which the elements for one step lie side by side."""

    def __init__(self, name: str, window: Window, parts: list[Expr], var: Symbol, shape: Shape, width: int) -> None:
        self._window, self._parts, self._var, self._width = window, parts, var, width
        self._is_light = cost.operations([Let(var, part) for part in parts]) <= LIGHT
        groups, chunk, *inner = shape
        padded = (groups, chunk + 1, *inner, size(width))  # so that the groups do not compete for a set of the cache
        self.buffers = {part: Buffer(name, part.dtype, padded) for part in parts}

    def cells(self, group: Size, j: Size) -> Cells:
        return {part: expr.load(to, (group, *self._window.position, j)) for part, to in self.buffers.items()}

    def pack(self, first: Size, count: Size) -> Block:
        window, whole = self._window, count // self._width

        def copy(group: Size, j: Size) -> Block:
            return _copies(window, self.cells(group, j), {self._var: first + group * self._width + j})

        def one_step(group: Size) -> For:
            return self._across(partial(copy, group))

        if not _runs_along(window, self._parts, self._var):
            groups: Block = (tree.loop("panel", whole, lambda group: self._transposed(one_step(group))),)
        elif len(window.depth) > 1:
            groups = window.over_depth([tree.loop("panel", whole, lambda group: [one_step(group)])])
        else:
            groups = (self._in_streams(first, whole, one_step),)
        rest = tree.loop("j", count - whole * self._width, partial(copy, whole))
        if self._is_light:  # not worth the code for a vector's remainder
            rest = replace(rest, kind="sequential")
        last = window.over_depth([self._across(lambda j: _zeros(self.cells(whole, j))), rest])
        return *groups, If(expr.less(whole * self._width, count), last)

    def _transposed(self, one_step: For) -> Block:
        *outer, last = self._window.depth
        squares = in_squares(last, one_step, one_step.body, self._window.target)
        return tree.substitute(tree.nested(outer, squares), {}) if squares else self._window.over_depth([one_step])

    def _across(self, body: Callable[[Size], Block]) -> For:
        fits_vectors = self._width.bit_count() == 1
        return tree.loop("j", self._width, body, "unrolled" if self._is_light and not fits_vectors else "plain")

    def _in_streams(self, first: Size, groups: Size, one_step: Callable[[Size], For]) -> For:
        """Each group for several steps at a time. Past the end, the last step is copied again."""
        (chunk,), along = self._window.depth, self._window.it.depth[0].var
        start = tree.counter(chunk.var.name, chunk.stop)

        def stream(group: Size, number: Size) -> Block:
            step = tree.let("step", minimum(number + start, chunk.stop - 1), 0, chunk.stop - 1)
            ahead = {self._var: first + group * self._width, along: size(step.symbol) + self._window.step0 + STREAMS}
            hints = prefetches(self._parts, ahead, self._var, self._width)
            return step, *hints, *tree.substitute((one_step(group),), {chunk.var: size(step.symbol)})

        mode: tree.Mode = "unrolled" if self._is_light else "plain"
        across = tree.loop("panel", groups, lambda group: [tree.loop("u", STREAMS, partial(stream, group), mode)])
        return For(start, ZERO, chunk.stop, (replace(across, kind="sequential"),), size(STREAMS))


def prefetches(parts: list[Expr], at: Values, var: Symbol, count: SizeLike) -> Block:
    """For the runs along `var` that these read, starting where the loops have the values `at`."""
    reads = (read for read in expr.loads(*parts) if not read.args and read.stride(var) == 1)
    return tuple(Prefetch(start, expr.integer(count)) for start in map(expr.substituter(at), reads))


def _copies(window: Window, cells: Cells, at: Values) -> Block:
    return tuple(Assign(cell, window.at(part, at)) for part, cell in cells.items())


def _zeros(cells: Cells) -> Block:
    """What lies past the edge is computed and never used. Zeros keep that from being slow."""
    return tuple(Assign(cell, expr.const(0, cell.dtype)) for cell in cells.values())


def _runs_along(window: Window, parts: list[Expr], var: Symbol) -> bool:
    """Whether these are better read along that index than along the summed one."""
    reads = [Let(var, part) for part in parts]
    along_depth = cost.stride_cost(window.it.depth[-1].var, reads)
    return not along_depth or cost.stride_cost(var, reads) <= along_depth
