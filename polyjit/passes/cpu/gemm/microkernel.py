"""The micro-kernel, or register tile: a few rows of the left operand meet one panel of the right.

    tile = start
    for k in range(steps):
        for r in range(6): for v in range(2): tile[r, v] += left[r, k] * right[k, v]   # unrolled, in vectors
    sums = sums + tile if is_later else tile

A complex product has two such tiles, for the two sums of the same operands.
It is a subroutine. All contractions that have the same operation on the same types call one copy of it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from polyjit.ir import expr, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ZERO, Size, SizeLike, Symbol, minimum, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Invoke, Statement, Subroutine
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.cpu.simd.lanes import lanes_for
from polyjit.passes.cpu.simd.vectorise import fused
from polyjit.passes.variables import name_values
from polyjit.polyhedral.reassociation import selected

LONGEST_FIXED = 512  # a constant stride up to this is part of a micro-kernel's code, and any other is passed to it
SHORT_HEIGHT = 4  # of a tile for the last rows. With fewer, each FMA would wait for the one before it.


class Cells(NamedTuple):
    """Where a tile finds an operand: its first element, and the strides to the next row and the next term."""

    start: Expr
    across: Size
    along: Size
    is_packed: bool = True  # it then has all the rows of a tile, whichever of them count


@dataclass(frozen=True)
class Shape:
    height: int
    vectors: int
    lanes: int


@dataclass(frozen=True)
class _Operand:
    side: str  # "left", "right", or "scalar" for one that is the same throughout
    dtype: DType
    across: int | None  # as in `Cells`, and None if it is passed
    along: int | None
    is_packed: bool = False


def panel_width(term: Expr, machine: Machine) -> int:
    return machine.registers // 8 * lanes_for(expr.walk(term), machine)


def invoke(
    it: Contraction,
    shape: Shape,
    machine: Machine,
    operands: Mapping[Expr, Cells | Expr],
    sums: Cells,
    counts: tuple[Size, Size, Size],
) -> Invoke:
    """`operands` has the parts of the term. `counts` are the terms, the rows that may be read, and the terms before."""
    arguments = [sums.start, it.start(sums.start.dtype), *map(expr.integer, (sums.across, *counts))]
    forms, places = [], {}
    for number, part in enumerate(part for part in expr.walk(*it.values) if part in operands):
        if isinstance(cells := operands[part], Cells):
            strides = [_fixed(stride) for stride in (cells.across, cells.along)]
            forms.append(
                _Operand("right" if part in it.right else "left", part.dtype, strides[0], strides[1], cells.is_packed)
            )
            arguments += [cells.start, expr.integer(cells.across), expr.integer(cells.along)]
        else:
            forms.append(_Operand("scalar", part.dtype, None, None))
            arguments.append(cells)
        places[part] = _placeholder(number, part.dtype)
    terms = tuple(expr.rewriter(_without_name)(expr.replace_parts(value, places)) for value in it.values)
    kernel = _build(terms, it.updates[0].combine, it.is_selection, tuple(forms), shape, machine)
    work = counts[0] * (2 * shape.height * shape.vectors * len(terms) ** 2)
    return Invoke(kernel, tuple(arguments), work, it.updates[0].origin)


def _fixed(stride: Size) -> int | None:
    return stride.constant if stride.constant is not None and 0 <= stride.constant <= LONGEST_FIXED else None


def _without_name(part: Expr) -> Expr:
    return expr.make(part.op, part.dtype, part.args, part.index, part.value)


@cache
def _placeholder(number: int, dtype: DType) -> Expr:
    return expr.load(Buffer(f"operand{number}", dtype, ()))


@cache
def _build(
    terms: tuple[Expr, ...],
    combine: str,
    is_selection: bool,
    operands: tuple[_Operand, ...],
    shape: Shape,
    machine: Machine,
) -> Subroutine:
    pitch, steps, rows, earlier = (Symbol(name) for name in ("pitch", "steps", "rows", "earlier_terms"))
    dtype, rounds = terms[0].dtype, _rounds(terms, combine)
    sums = Buffer("sums", dtype, (size(shape.height), size(len(terms)), pitch.size))
    start = Buffer("start", dtype, ())
    parameters: list[Symbol | Buffer] = [sums, start, pitch, steps, rows, earlier]
    readers: dict[Expr, Callable[[Size, Size, Size], Expr]] = {}
    for number, operand in enumerate(operands):
        own, readers[_placeholder(number, operand.dtype)] = _reader(operand, rows.size, steps.size)
        parameters += own

    def step(k: Size, added: tuple[Expr, ...], element: Expr, r: Size, which: int, j: Size) -> Statement:
        value = expr.replace_parts(added[which], {place: read(r, j, k) for place, read in readers.items()})
        if is_selection:
            return Assign(element, selected(combine, element, value))
        return fused(Assign(element, value, combine=combine), machine)

    def after_earlier(element: Expr, *place: SizeLike) -> Statement:
        if is_selection:
            return Assign(element, selected(combine, expr.load(sums, place), element))
        return Assign(element, expr.load(sums, place), combine=combine)

    def of_height(height: int) -> Block:
        extents = tuple(map(size, (height, shape.vectors, shape.lanes)))
        tiles = [Buffer("tile", dtype, extents, "vector") for _ in terms]
        each = partial(for_each_vector, tiles, shape)

        def over_terms(added: tuple[Expr, ...]) -> For:
            return replace(tree.loop("k", steps, lambda k: [each(partial(step, k, added))]), kind="sequential")

        return (
            *(Declare(tile, fill=expr.const(0, dtype)) for tile in tiles),
            each(lambda element, *place: Assign(element, expr.load(start))),
            *map(over_terms, rounds),
            If(expr.less(0, earlier), (each(after_earlier),)),
            each(lambda element, *place: Assign(expr.load(sums, place), element)),
        )

    body = of_height(shape.height)
    if shape.height > SHORT_HEIGHT:
        body = (If(expr.less(SHORT_HEIGHT, rows), body, of_height(SHORT_HEIGHT)),)
    width = shape.vectors * shape.lanes
    about = f"A register tile of {shape.height} x {width}."
    return Subroutine(f"tile_{dtype}_{shape.height}x{width}", about, tuple(parameters), name_values(body))


def for_each_vector(tiles: list[Buffer], shape: Shape, statement: Callable[..., Statement]) -> For:
    """`statement` takes an element of a tile, its row, the number of that tile, and its column."""

    def vector(r: Size, v: Size) -> Block:
        def lane(k: Size) -> Iterator[Statement]:
            for which, tile in enumerate(tiles):
                yield statement(expr.load(tile, (r, v, k)), r, which, v * shape.lanes + k)

        return (replace(tree.loop("lane", shape.lanes, lane, "vector"), lanes=shape.lanes),)

    def row(r: Size) -> Block:
        if shape.vectors == 1:
            return vector(r, ZERO)
        return (tree.loop("v", shape.vectors, partial(vector, r), "unrolled"),)

    return tree.loop("r", tiles[0].shape[0], row, "unrolled")


def _rounds(terms: tuple[Expr, ...], combine: str) -> list[tuple[Expr, ...]]:
    """`x * u - y * v` and `x * v + y * u` take two loops, each with the FMAs and registers of a real product."""
    are_sums = all(term.op in ("add", "subtract") and all(arg.op == "multiply" for arg in term.args) for term in terms)
    if len(terms) == 1 or combine != "add" or not are_sums:
        return [terms]
    seconds = (term.args[1] if term.op == "add" else expr.call("negative", term.args[1]) for term in terms)
    return [tuple(term.args[0] for term in terms), tuple(seconds)]


def _reader(
    operand: _Operand, rows: Size, steps: Size
) -> tuple[list[Symbol | Buffer], Callable[[Size, Size, Size], Expr]]:
    """Its parameters, and its element for a row, a column and a term."""
    if operand.side == "scalar":
        variable = Buffer("factor", operand.dtype, ())
        return [variable], lambda r, j, k: expr.load(variable)
    across, along = Symbol(f"{operand.side}_stride"), Symbol(f"{operand.side}_step")
    pairs = ((operand.across, across), (operand.along, along))
    strides = tuple(symbol.size if fixed is None else size(fixed) for fixed, symbol in pairs)
    array = Buffer(operand.side, operand.dtype, (rows, steps), "input", strides)

    def read(r: Size, j: Size, k: Size) -> Expr:
        if operand.side == "right":
            element = expr.load(array, (j, k))
            return expr.call("in_register", element) if operand.dtype.kind == "f" else element
        # Rows past the end repeat the last one.
        return expr.load(array, (r if operand.is_packed else minimum(r, rows - 1), k))

    return [array, across, along], read
