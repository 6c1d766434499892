"""Copies a window's share of each operand of a contraction into the order in which the register tile reads it.

Whatever computes an operand is done on the way. The right operand becomes panels, each as wide as the tile, which
stay in L2 for all of the window's rows. Of the left operand there is only a strip of the tile's height, in L1,
and not even that if its rows can be read as they are.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from polyjit.ir import cost, expr, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Shape, Size, SizeLike, Symbol, minimum, size
from polyjit.ir.tree import Assign, Block, For, If, Invoke, Let, Prefetch, Subroutine
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.cpu.gemm.microkernel import Cells
from polyjit.passes.cpu.gemm.windows import Values, Window
from polyjit.passes.cpu.simd.lanes import lanes_for
from polyjit.passes.cpu.simd.transposes import in_squares
from polyjit.passes.cpu.simd.vectorise import vectorise
from polyjit.passes.variables import name_values
from polyjit.schedule.interchange import unravel

TILES_AT_ONCE = 8
SHORT = 4  # a loop of no more iterations would not fill a vector
LIGHT = 6  # additions; an operand that costs more is always computed in vectors, and its code is not unrolled

Places = dict[Expr, Expr]  # for each part of an operand, the element that holds it


class Right:
    """The window's columns."""

    def __init__(self, window: Window, width: int, pitch: Size, terms: Size) -> None:
        """`pitch` is room for the most columns, in whole panels."""
        it, self._window, self._width = window.it, window, width
        self._panels = None
        if len(it.columns) == 1:
            self._panels = _Panels("packed", window, it.right, it.columns[0].var, (pitch // width, terms), width)
            self.buffers = self._panels.buffers
        else:  # runs of columns would straddle the panels, so each step has one long row
            self.buffers = {p: Buffer("packed", p.dtype, (terms, pitch)) for p in it.right}

    def places(self, panel: Size, j: Size) -> Places:
        if self._panels:
            return self._panels.places(panel, j)
        return {p: expr.load(to, (self._window.term, panel * self._width + j)) for p, to in self.buffers.items()}

    def cells(self, panel: Size, j: Size) -> dict[Expr, Cells]:
        return _cells(self._window, self.places(panel, j), across=-1, along=-2)

    def pack(self) -> Block:
        window = self._window
        if self._panels:
            return self._panels.pack(size(window.column0), size(window.columns))
        last = (size(window.columns) - 1) // self._width
        clear = tree.loop("j", self._width, lambda j: _zeros(self.places(last, j)))
        if window.it.runs_along(window.it.right, window.it.columns[-1].var):
            copy = window.over_columns(lambda j, at: _copies(window, self.places(ZERO, j), at))
            return window.over_depth([clear, copy])
        copy = window.over_columns(lambda j, at: window.over_depth(_copies(window, self.places(ZERO, j), at)))
        return *window.over_depth([clear]), copy


class Left:
    """The rows of one tile. `top` is the first of them, within the window."""

    def __init__(self, window: Window, height: int, terms: Size, longest_chunk: Size) -> None:
        it, self._window, self._height = window.it, window, height
        self._panels = None
        if len(it.rows) == 1 and it.runs_along(it.left, it.rows[0].var):
            # Rows that lie side by side are copied for several tiles at once, which uses up their cache lines.
            self._panels = _Panels("strips", window, it.left, it.rows[0].var, (size(TILES_AT_ONCE), terms), height)
            self.buffers = self._panels.buffers
        elif len(it.rows) == len(it.depth) == 1 and all(_is_read_in_place(part, it) for part in it.left):
            self.buffers = {}
        else:
            # With a constant length, one register addresses all the rows. Padding spreads them over the cache.
            length = (longest_chunk if len(it.depth) == 1 else terms) + 16
            self.buffers = {part: Buffer("strip", part.dtype, (size(height), length)) for part in it.left}

    @property
    def is_in_place(self) -> bool:
        return not self.buffers

    def places(self, top: Size, row: Size) -> Places:
        if self._panels:
            return self._panels.places(top // self._height % TILES_AT_ONCE, row)
        return {part: expr.load(to, (row, self._window.term)) for part, to in self.buffers.items()}

    def cells(self, top: Size) -> dict[Expr, Cells]:
        window, it = self._window, self._window.it
        if self.buffers:
            across, along = (-1, -2) if self._panels else (-2, -1)
            return _cells(window, self.places(top, ZERO), across=across, along=along)
        row = it.rows[0].var
        first = expr.substituter({row: top + window.row0, it.depth[0].var: size(window.step0)})
        strides = {part: [part.stride(var) or ZERO for var in (row, it.depth[0].var)] for part in it.left}
        return {part: Cells(first(part), across, along, is_packed=False) for part, (across, along) in strides.items()}

    def pack(self, top: Size) -> Block:
        window, span = self._window, TILES_AT_ONCE * self._height
        if self._panels:
            count = tree.let("count", minimum(size(window.rows) - top, span), 1, span)
            return (If(expr.less(top % span, 1), (count, *self._panels.pack(top + window.row0, size(count.symbol)))),)

        def whole_row(row: Size) -> Block:
            lets, at = unravel(window.it.rows, self._row(top + row))
            depth = [replace(loop, kind="parallel") for loop in window.depth]
            if 0 < (depth[-1].stop.constant or 0) <= SHORT:
                depth[-1] = replace(depth[-1], mode="unrolled")
            return *lets, *tree.substitute(tree.nested(depth, _copies(window, self.places(top, row), at)), {})

        return (tree.loop("r", self._height, whole_row),) if self.buffers else ()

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
        groups, terms = shape
        padded = (groups, terms + 1, size(width))  # so that the groups do not compete for a set of the cache
        self.buffers = {part: Buffer(name, part.dtype, padded) for part in parts}

    def places(self, group: Size, j: Size) -> Places:
        return {part: expr.load(to, (group, self._window.term, j)) for part, to in self.buffers.items()}

    def pack(self, first: Size, count: Size) -> Block:
        """Plain arrays that have unit stride one way or the other are packed by shared subroutines."""
        window, var, along = self._window, self._var, self._window.it.depth[0].var
        if len(window.depth) > 1 or not all(has_rows(p, var, along) or has_rows(p, along, var) for p in self._parts):
            return self.loops(first, count)
        at_start, calls = expr.substituter({var: first, along: size(window.step0)}), []
        for part, to in self.buffers.items():
            is_across = _is_run(part, var)
            subroutine = _subroutine(part.dtype, self._width, is_across, window.machine)
            numbers = to.shape[1] - 1, part.stride(along if is_across else var) or ZERO, size(window.steps), count
            arguments = expr.load(to, (0, 0, 0)), at_start(part), *map(expr.integer, numbers)
            calls.append(Invoke(subroutine, arguments, count * window.steps))
        return tuple(calls)

    def loops(self, first: Size, count: Size) -> Block:
        window, whole = self._window, count // self._width

        def copy(group: Size, j: Size) -> Block:
            return _copies(window, self.places(group, j), {self._var: first + group * self._width + j})

        def one_step(group: Size) -> For:
            return self._across(partial(copy, group))

        if not window.it.runs_along(self._parts, self._var):
            groups: Block = (
                tree.loop(
                    "panel", whole, lambda group: self._transposed(first + group * self._width, partial(copy, group))
                ),
            )
        elif len(window.depth) > 1:
            groups = window.over_depth([tree.loop("panel", whole, lambda group: [one_step(group)])])
        else:
            groups = (self._in_streams(first, whole, one_step),)
        rest = tree.loop("j", count - whole * self._width, partial(copy, whole))
        if self._is_light and not window.it.runs_along(self._parts, self._var):
            rest = replace(rest, mode="scalar")  # not worth the code for a vector's remainder
        last = window.over_depth([self._across(lambda j: _zeros(self.places(whole, j))), rest])
        return *groups, If(expr.less(whole * self._width, count), last)

    def _transposed(self, first: Size, copy: Callable[[Size], Block]) -> Block:
        """A vector's worth of rows at a time, as more would evict each other if their distance is a power of two."""
        window, (*outer, last) = self._window, self._window.depth
        side, along = min(lanes_for(self._parts, window.machine), self._width), window.it.depth[0].var

        def hints(row: Size) -> Block:
            return prefetches(self._parts, {self._var: first + row, along: size(window.step0)}, along, window.steps)

        def some_rows(number: Size) -> Block:
            rows = tree.loop("j", side, lambda j: copy(number * side + j))
            steps = replace(last, kind="parallel")  # of a copy, unlike those of the sum
            squares = in_squares(steps, rows, rows.body, window.machine) or (replace(last, body=(rows,)),)
            ahead = tree.loop("j", side, lambda j: hints((number + 1) * side + j))
            return *([ahead] if ahead.body and not outer else []), *tree.substitute(tree.nested(outer, squares), {})

        return (tree.loop("v", self._width // side, some_rows),)

    def _across(self, body: Callable[[Size], Block]) -> For:
        fits_vectors = self._width.bit_count() == 1
        return tree.loop("j", self._width, body, "unrolled" if self._is_light and not fits_vectors else "plain")

    def _in_streams(self, first: Size, groups: Size, one_step: Callable[[Size], For]) -> For:
        """Each group for several steps at a time. Past the end, the last step is copied again."""
        (chunk,), along = self._window.depth, self._window.it.depth[0].var
        start, streams = tree.counter(chunk.var.name, chunk.stop), self._window.machine.streams

        def stream(group: Size, number: Size) -> Block:
            step = tree.let("step", minimum(number + start, chunk.stop - 1), 0, chunk.stop - 1)
            ahead = {self._var: first + group * self._width, along: size(step.symbol) + self._window.step0 + streams}
            hints = prefetches(self._parts, ahead, self._var, self._width)
            return step, *hints, *tree.substitute((one_step(group),), {chunk.var: size(step.symbol)})

        mode: tree.Mode = "unrolled" if self._is_light else "plain"
        across = tree.loop("panel", groups, lambda group: [tree.loop("u", streams, partial(stream, group), mode)])
        return For(start, ZERO, chunk.stop, (replace(across, mode="scalar"),), size(streams))


@cache
def _subroutine(dtype: DType, width: int, is_across: bool, machine: Machine) -> Subroutine:
    """Packs a matrix whose unit stride lies across its panels, or else along the sum."""
    room, stride, count = Symbol("most_steps", 0), Symbol("stride"), Symbol("count", 1)
    j, k = (tree.loop(name, Symbol(f"{name}_stop"), lambda _: ()) for name in "jk")
    source = Buffer("source", dtype, (j.stop, k.stop), "input", (ONE, stride.size) if is_across else (stride.size, ONE))
    element = expr.load(source, (j.var, k.var))
    it = Contraction([], [], [j], [k], [Assign(element, element)], [], [element], (), ())
    window = Window(it, machine, ONE, count.size, room.size)
    panels = _Panels("packed", window, [element], j.var, (count.size, room.size), width)
    body = tree.substitute(panels.loops(ZERO, count.size), {window.step0: ZERO})
    parameters = panels.buffers[element], source, room, stride, window.steps, count
    about = f"Packs {'rows' if is_across else 'columns'} into panels of {width}."
    name = f"pack_{dtype}_{'rows' if is_across else 'columns'}_{width}"
    return Subroutine(name, about, parameters, name_values(vectorise(body, machine)))


def _cells(window: Window, places: Places, *, across: int, along: int) -> dict[Expr, Cells]:
    """From the places of a packed operand, and the axes on which its neighbours and its next term lie."""
    first = expr.substituter({loop.var: ZERO for loop in window.depth})
    return {p: Cells(first(at), at.buffer.strides[across], at.buffer.strides[along]) for p, at in places.items()}


def _is_read_in_place(part: Expr, it: Contraction) -> bool:
    """Whether the tile can follow the rows of a left operand. Those of a complex one alternate with its other part."""
    return any(has_rows(part, it.depth[0].var, it.rows[0].var, step) for step in (1, len(it.updates)))


def has_rows(part: Expr, along: Symbol, across: Symbol, step: int = 1) -> bool:
    """Whether it is a matrix in plain memory, with this stride `along` and any constant one `across`."""
    if not _is_run(part, along, step) or (stride := part.stride(across)) is None or along in stride.symbols:
        return False
    return part.buffer.encoding.is_plain and part.buffer.role != "table"


def prefetches(parts: list[Expr], at: Values, var: Symbol, count: SizeLike) -> Block:
    """For the runs along `var` that these read, starting where the loops have the values `at`."""
    reads = (read for read in expr.loads(*parts) if _is_run(read, var))
    return tuple(Prefetch(start, expr.integer(count)) for start in map(expr.substituter(at), reads))


def _is_run(part: Expr, var: Symbol, step: int = 1) -> bool:
    return part.op == "load" and not part.args and part.stride(var) == step


def _copies(window: Window, cells: Places, at: Values) -> Block:
    return tuple(Assign(cell, window.at(part, at)) for part, cell in cells.items())


def _zeros(cells: Places) -> Block:
    """What lies past the edge is computed and never used. Zeros keep that from being slow."""
    return tuple(Assign(cell, expr.const(0, cell.dtype)) for cell in cells.values())
