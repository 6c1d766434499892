"""Transposes in registers.

Where a nest stores along its inner loop and loads along its outer one, it takes a square of iterations at a time.
What comes from those loads is computed along the outer loop into a square of vectors, which is then read by columns.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.sizes import Size, Symbol, size
from polyjit.ir.target import Target
from polyjit.ir.tree import Assign, Block, Declare, For, Prefetch, Statement
from polyjit.loops.lanes import Lanes, lanes_for

MAX_COST = 24  # the body is unrolled, and beside more work than this, loading lane by lane costs little
SHORT = 32  # a loop that is never longer than this gets small squares, which leave less over
AHEAD_BYTES = 2 * cost.LINE_BYTES  # of each row; the processor does not follow that many rows by itself


def transpose_in_registers(block: Block, target: Target) -> Block:
    def rule(outer: Statement) -> Block | None:
        match outer:
            case For(body=(For() as inner,)) if outer.kind == "parallel" and len(tree.perfect_nest(outer)) == 2:
                orders = (
                    in_squares(a, b, inner.body, target, prefetch=True) for a, b in ((outer, inner), (inner, outer))
                )
                return next(filter(None, orders), None)
        return None

    return tree.rewrite(block, rule)


def in_squares(across: For, along: For, body: Block, target: Target, *, prefetch: bool = False) -> Block | None:
    """Two parallel loops around `body`, if it stores with unit stride `along` and loads with unit stride `across`."""
    if not tree.is_straight(body) or cost.operations(body) > MAX_COST:
        return None
    if any(loop.mode != "plain" or loop.step != 1 for loop in (across, along)):
        return None
    views = [Lanes(replace(loop, body=body)) for loop in (across, along)]
    # The edges are scalar code, and must give the same bits.
    if any(view.irregular or view.updates or view.is_transcendental for view in views):
        return None
    if any(store.index and (store.args or store.stride(along.var) != 1) for store in views[1].stores):
        return None
    side = _side([across, along], lanes_for((value for view in views for value in view.in_registers), target))
    parts = _crosswise(body, across.var, along.var)
    if not parts or not side:
        return None

    ends = [_end_of_squares(loop, side) for loop in (across, along)]
    across_end, along_end = (end for _, end in ends)
    i, j = (Symbol(loop.var.name, loop.start, loop.stop - side) for loop in (across, along))
    square = _square(body, parts, (across.var, i), (along.var, j), side)
    if prefetch and not any(map(_is_short_from_zero, (across, along))):
        square = (_prefetches(parts, (across.var, i), (along.var, j), side), *square)
    row = For(j, along.start, along_end, square, size(side))
    note = f"{side} by {side} elements at a time, transposed in registers"
    squares = For(i, across.start, across_end, (row,), size(side), origin=across.origin, note=note)
    lets = (let for found, _ in ends for let in found)
    return *lets, squares, *_edges(across, along, body, across_end, along_end)


def _side(loops: list[For], lanes: int) -> int | None:
    """How many iterations of each loop a square takes, or None if one is too short."""
    for loop in loops:
        if loop.trips % lanes != 0 and _is_short_from_zero(loop):
            lanes = min(lanes, 4)
    return None if any(sizes.nonnegative(lanes - 1 - loop.trips) for loop in loops) else lanes


def _is_short_from_zero(loop: For) -> bool:
    return loop.start == 0 and sizes.nonnegative(SHORT - loop.stop)


def _end_of_squares(loop: For, side: int) -> tuple[Block, Size]:
    if loop.trips % side == 0:
        return (), loop.stop
    rest = tree.let(f"{loop.var.name}_rest", expr.runtime("rest", loop.start, loop.stop, side), loop.start)
    return (rest,), size(rest.symbol)


def _crosswise(body: Block, across: Symbol, along: Symbol) -> list[Expr]:
    """The largest values whose loads all suit `across`, and of which some load does not suit `along`."""
    written = tree.written_buffers(body)
    found: dict[Expr, None] = {}

    def visit(value: Expr) -> None:
        loads = expr.loads(value)
        if not any(_jumps(load, along) for load in loads) or value.op == "choose":
            return  # the side that a choice does not take may be out of range
        if value.buffers.isdisjoint(written) and all(load.stride(across) in (0, 1, -1) for load in loads):
            found.update({value: None} if across in value.symbols else {})
        elif value.op != "load":
            for operand in value.args:
                visit(operand)

    for assign in tree.assignments(body):
        visit(assign.value)
    return list(found)


def _jumps(load: Expr, var: Symbol) -> bool:
    stride = load.stride(var)
    return stride is not None and (stride.constant is None or abs(stride.constant) > 4)


def _square(
    body: Block, parts: list[Expr], across: tuple[Symbol, Symbol], along: tuple[Symbol, Symbol], side: int
) -> Block:
    """`across` and `along` each pair an index of the body with its value at the square's corner."""
    squares = {part: Buffer("square", part.dtype, (size(side), size(side)), "vector") for part in parts}

    def at(down: Size, right: Size) -> dict[Symbol, Size]:
        return {across[0]: down + across[1], along[0]: right + along[1]}

    def fill(row: Size, lane: Size) -> Iterator[Statement]:
        element = expr.substituter(at(lane, row))
        return (Assign(expr.load(square, (row, lane)), element(part)) for part, square in squares.items())

    def use(column: Size, lane: Size) -> Block:
        read = {part: expr.load(square, (lane, column)) for part, square in squares.items()}
        return tree.substitute(tree.map_expressions(body, lambda e: expr.replace_parts(e, read)), at(column, lane))

    def steps(name: str, step: Callable[[Size, Size], Iterable[Statement]]) -> For:
        def vector(k: Size) -> Block:
            return (replace(tree.loop("lane", side, lambda lane: step(k, lane), "vector"), lanes=side),)

        return tree.loop(name, side, vector, "unrolled")

    declarations = (Declare(square, fill=expr.const(0, square.dtype)) for square in squares.values())
    return *declarations, steps("row", fill), steps("column", use)


def _prefetches(parts: list[Expr], across: tuple[Symbol, Symbol], along: tuple[Symbol, Symbol], side: int) -> For:
    def hints(row: Size) -> Iterator[Statement]:
        for load in expr.loads(*parts):
            if _jumps(load, along[0]) and load.stride(across[0]) == 1:
                ahead = size(across[1]) + AHEAD_BYTES // load.dtype.itemsize
                yield Prefetch(expr.substituter({across[0]: ahead, along[0]: row + along[1]})(load), expr.integer(1))

    return tree.loop("row", side, hints, "unrolled")


def _edges(across: For, along: For, body: Block, across_end: Size, along_end: Size) -> Iterator[Statement]:
    """What no square covers. It stays scalar, which keeps the code small, and runs down the length of each edge."""
    edges = [
        [(across, across_end, across.stop), (along, along.start, along_end)],
        [(along, along_end, along.stop), (across, across.start, across.stop)],
    ]
    for edge in edges:
        if edge[0][1] != edge[0][2]:
            loops = (replace(loop, start=a, stop=b, kind="sequential", origin=None, note="") for loop, a, b in edge)
            yield from tree.substitute(tree.nested(loops, body), {})
