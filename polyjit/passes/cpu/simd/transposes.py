"""Transposes in registers.

    for i:                                 for i, j in steps of 4:
        for j: y[i, j] = x[j, i]     =>        for r in range(4): square[r] = x[j + r, i : i + 4]
                                               for c in range(4): y[i + c, j : j + 4] = square[:, c]

Where a nest of two parallel loops stores along its inner loop and loads along its outer one, it takes a square of
iterations at a time. What comes from those loads is computed along the outer loop into a square of vectors, which is
then read by columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import permutations

from polyjit.ir import cost, expr, sizes, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.remarks import standing_for
from polyjit.ir.sizes import Size, Symbol, size
from polyjit.ir.tree import Assign, Block, Declare, For, Prefetch, Statement
from polyjit.passes.cpu.simd.lanes import Lanes, lanes_for
from polyjit.passes.visiting import inside_out
from polyjit.schedule.splitting import whole_steps


def transpose_in_registers(block: Block, machine: Machine) -> Block:
    def rule(outer: For) -> Block | None:
        nest = tree.perfect_nest(outer) if outer.kind == "parallel" else []
        for across, along in permutations(nest) if len(nest) == 2 else ():
            if squares := in_squares(across, along, nest[-1].body, _narrowed(machine, outer), prefetch=True):
                return squares
        return None

    return inside_out(block, rule)


def _narrowed(machine: Machine, loop: Statement) -> Machine:
    """Sixteen rows of 64 bytes take too many registers, and leave wide edges to scalar code."""
    is_32_bits = max((access.dtype.itemsize for access in tree.accesses([loop])), default=0) == 4
    return replace(machine, vector_bytes=min(machine.vector_bytes, 32)) if is_32_bits else machine


def in_squares(across: For, along: For, body: Block, machine: Machine, *, prefetch: bool = False) -> Block | None:
    """Two parallel loops around `body`, if it stores with unit stride `along` and loads with unit stride `across`."""
    if not tree.is_straight(body) or cost.operations(body) > machine.transpose_cost:
        return None
    if any(loop.mode != "plain" or loop.step != 1 for loop in (across, along)):
        return None
    views = [Lanes(replace(loop, body=body)) for loop in (across, along)]
    # The edges are scalar code, and must give the same bits.
    if any(view.irregular or view.updates or view.is_transcendental for view in views):
        return None
    if any(store.index and (store.args or store.stride(along.var) != 1) for store in views[1].stores):
        return None
    side = _side([across, along], lanes_for((value for view in views for value in view.in_registers), machine), machine)
    parts = _crosswise(body, across.var, along.var)
    if not parts or not side:
        return None

    across_lets, across_end = whole_steps(across.var.name, across.start, across.stop, side)
    along_lets, along_end = whole_steps(along.var.name, along.start, along.stop, side)
    square = _Square(across, along, side, parts)
    # The processor does not follow that many rows by itself.
    is_long = not (_is_short(across, machine) or _is_short(along, machine))
    hints = (square.prefetches(2 * machine.line_bytes),) if prefetch and is_long else ()
    row = For(square.left, along.start, along_end, (*hints, *square.statements(body)), size(side))
    note = f"{side} by {side} elements at a time, transposed in registers"
    squares = For(square.top, across.start, across_end, (row,), size(side), origin=across.origin, note=note)
    edges = _edges(across, along, body, across_end, along_end)
    reason, detail = "the loads and the stores run along different loops", f"in squares of {side} x {side}"
    squares = trace.record(standing_for(squares, [across, along]), "transpose", [across, along], reason, detail)
    return *across_lets, *along_lets, squares, *edges


def _side(loops: list[For], lanes: int, machine: Machine) -> int | None:
    """How many iterations of each loop a square takes, or None if one is too short."""
    for loop in loops:
        if loop.trips % lanes != 0 and _is_short(loop, machine):
            lanes = min(lanes, 4)
    return None if any(sizes.nonnegative(lanes - 1 - loop.trips) for loop in loops) else lanes


def _is_short(loop: For, machine: Machine) -> bool:
    return sizes.nonnegative(machine.short_transpose - loop.trips)


def _crosswise(body: Block, across: Symbol, along: Symbol) -> list[Expr]:
    """The largest values whose loads all suit `across`, and of which some load does not suit `along`."""
    written = tree.written_buffers(body)
    found: dict[Expr, None] = {}

    def visit(value: Expr) -> None:
        loads = expr.loads(value)
        if not any(_jumps(load, along) for load in loads) or value.op == "choose":
            return  # the side that a choice does not take may be out of range
        if value.buffers.isdisjoint(written) and all(load.stride(across) in (0, 1, -1) for load in loads):
            if across in value.symbols:
                found[value] = None
        elif value.op != "load":
            for operand in value.args:
                visit(operand)

    for assign in tree.assignments(body):
        visit(assign.value)
    return list(found)


def _jumps(load: Expr, var: Symbol) -> bool:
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
                if _jumps(load, self._along.var) and load.stride(self._across.var) == 1:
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
