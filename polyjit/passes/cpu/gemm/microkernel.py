"""The micro-kernel, or register tile: a few rows of the left operand meet one panel of the right.

    tile = start
    for k in range(steps):
        for r in range(6): for v in range(2): tile[r, v] += left[r, k] * right[k, v]   # unrolled, in vectors
    sums = sums + tile if is_later else tile

It is a subroutine. All contractions that have the same operation on the same types call one copy of it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from polyjit.ir import expr, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Size, Symbol, minimum, size
from polyjit.ir.tree import Assign, Block, Declare, For, If, Invoke, Statement, Subroutine
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.cpu.simd.vectorise import fused
from polyjit.passes.variables import name_values
from polyjit.polyhedral.reassociation import selected

LONGEST_FIXED = 64  # a constant stride up to this is part of a micro-kernel's code, and any other is passed to it


class Cells(NamedTuple):
    """Where a tile finds an operand: its first element, and the strides to the next row and the next term."""

    start: Expr
    across: Size
    along: Size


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
    for number, part in enumerate(part for part in expr.walk(it.update.value) if part in operands):
        if isinstance(cells := operands[part], Cells):
            strides = [_fixed(stride) for stride in cells[1:]]
            forms.append(_Operand("right" if part in it.right else "left", part.dtype, *strides))
            arguments += [cells.start, *map(expr.integer, cells[1:])]
        else:
            forms.append(_Operand("scalar", part.dtype, None, None))
            arguments.append(cells)
        places[part] = _placeholder(number, part.dtype)
    term = expr.rewriter(_without_name)(expr.replace_parts(it.update.value, places))
    kernel = _build(term, it.update.combine, it.is_selection, tuple(forms), shape, machine)
    return Invoke(kernel, tuple(arguments), counts[0] * (2 * shape.height * shape.vectors), it.update.origin)


def _fixed(stride: Size) -> int | None:
    return stride.constant if stride.constant is not None and 0 <= stride.constant <= LONGEST_FIXED else None


def _without_name(part: Expr) -> Expr:
    return expr.make(part.op, part.dtype, part.args, part.index, part.value)


@cache
def _placeholder(number: int, dtype: DType) -> Expr:
    return expr.load(Buffer(f"operand{number}", dtype, ()))


@cache
def _build(
    term: Expr, combine: str, is_selection: bool, operands: tuple[_Operand, ...], shape: Shape, machine: Machine
) -> Subroutine:
    pitch, steps, rows, earlier = (Symbol(name) for name in ("pitch", "steps", "rows", "earlier_terms"))
    sums = Buffer("sums", term.dtype, (size(shape.height), pitch.size))
    start = Buffer("start", term.dtype, ())
    parameters: list[Symbol | Buffer] = [sums, start, pitch, steps, rows, earlier]
    readers: dict[Expr, Callable[[Size, Size, Size], Expr]] = {}
    for number, operand in enumerate(operands):
        own, readers[_placeholder(number, operand.dtype)] = _reader(operand, rows.size, steps.size)
        parameters += own
    tile = Buffer("tile", term.dtype, tuple(map(size, (shape.height, shape.vectors, shape.lanes))), "vector")

    def each(statement: Callable[[Expr, Size, Size], Statement]) -> For:
        def vector(r: Size, v: Size) -> Block:
            def lane(k: Size) -> Block:
                return (statement(expr.load(tile, (r, v, k)), r, v * shape.lanes + k),)

            return (replace(tree.loop("lane", shape.lanes, lane, "vector"), lanes=shape.lanes),)

        def row(r: Size) -> Block:
            if shape.vectors == 1:
                return vector(r, ZERO)
            return (tree.loop("v", shape.vectors, partial(vector, r), "unrolled"),)

        return tree.loop("r", shape.height, row, "unrolled")

    def step(k: Size, element: Expr, r: Size, j: Size) -> Statement:
        value = expr.replace_parts(term, {place: read(r, j, k) for place, read in readers.items()})
        if is_selection:
            return Assign(element, selected(combine, element, value))
        return fused(Assign(element, value, combine=combine), machine)

    def after_earlier(element: Expr, r: Size, j: Size) -> Statement:
        if is_selection:
            return Assign(element, selected(combine, expr.load(sums, (r, j)), element))
        return Assign(element, expr.load(sums, (r, j)), combine=combine)

    body = (
        Declare(tile, fill=expr.const(0, term.dtype)),
        each(lambda element, r, j: Assign(element, expr.load(start))),
        replace(tree.loop("k", steps, lambda k: (each(partial(step, k)),)), kind="sequential"),
        If(expr.less(0, earlier), (each(after_earlier),)),
        each(lambda element, r, j: Assign(expr.load(sums, (r, j)), element)),
    )
    width = shape.vectors * shape.lanes
    about = f"A register tile of {shape.height} x {width}."
    return Subroutine(f"tile_{term.dtype}_{shape.height}x{width}", about, tuple(parameters), name_values(body))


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
            return expr.load(array, (j, k))
        # Rows past the end repeat the last one. A packed strip, in which they lie side by side, is padded.
        return expr.load(array, (r if strides[0] == ONE != strides[1] else minimum(r, rows - 1), k))

    return [array, across, along], read
