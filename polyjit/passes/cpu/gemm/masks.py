"""Leaves out the parts of two products that a mask between them removes, as in causal attention.

    for i in strip:                                     for i in strip:
        for j in range(n): s[j] = q[i] . k[j]               for j in range(last i + 1): s[j] = q[i] . k[j]
        p = softmax(where(j <= i, s, -inf))       =>        p = softmax(where(j <= i, s, -inf))
        for j in range(n): y[i] += p[j] * v[j]          live = n, less the trailing zeros of all these rows of p
                                                        for i in strip:
                                                            for j in range(live): y[i] += p[j] * v[j]

The first cut follows from the indices. The second is found in the data, so it suits any mask, and leaves in a term in
which a zero meets an infinity or a NaN.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.machine import Machine
from polyjit.ir.sizes import ONE, ZERO, Shape, Size, Symbol
from polyjit.ir.tree import Assign, Block, Break, Declare, For, If, Let, Statement
from polyjit.passes.cpu.gemm.contractions import Contraction
from polyjit.passes.index_sets import turning_point


def without_unread_columns(strip: For) -> tuple[list[Let], For]:
    """Each contraction that fills a row stops where no row of the strip reads any further."""
    lets, body, private = [], list(strip.body), {s.buffer for s in strip.body if isinstance(s, Declare)}
    for k, loop in enumerate(strip.body):
        if not isinstance(loop, For) or not tree.loops(loop.body) or loop.kind != "parallel" or loop.start != 0:
            continue
        match list(tree.lasting_writes([loop])):
            case [buffer] if (row := _row_along(loop, buffer)) is not None:
                end = _end_of_reads(buffer, row, loop.stop, strip.body[k + 1 :], is_private=buffer in private)
                end = end and sizes.extreme(end, strip.var, largest=True)
                if end and tree.defined_symbols([strip]).isdisjoint(end.symbols | loop.stop.symbols):
                    most = sizes.maximum(loop.stop, 0)
                    lets.append(tree.let("unmasked", sizes.maximum(sizes.minimum(end, loop.stop), 0), 0, most))
                    body[k] = tree.with_range(loop, ZERO, lets[-1].symbol.size)
    return lets, replace(strip, body=tuple(body))


def _row_along(loop: For, buffer: Buffer) -> Shape | None:
    """The indices of the one row of this array that the loop goes along."""
    match list({access.index for access in tree.accesses(loop.body) if access.buffer is buffer}):
        case [(*row, column)] if column == loop.var.size:
            is_fixed = sizes.symbols_of(row).isdisjoint({*tree.defined_symbols([loop]), *sizes.OPERANDS})
            return tuple(row) if is_fixed else None
    return None


def _end_of_reads(buffer: Buffer, row: Shape, length: Size, later: Block, *, is_private: bool) -> Size | None:
    """An index from which on nothing reads what a row now holds. Unless it is private, `later` must overwrite it."""
    ends: set[Size] = set()
    for loop in later:
        if buffer not in tree.used_buffers([loop]):
            continue
        if not isinstance(loop, For) or not tree.is_straight(loop.body) or _row_along(loop, buffer) != row:
            return None
        points = (turning_point(part, loop.var, frozenset()) for part in expr.walk(*tree.all_expressions(loop.body)))
        end = next((at for at, _ in filter(None, points) if not _reads_first(_beyond(loop, at), buffer)), None)
        if end is None:
            return None
        ends.add(end)
        if buffer in tree.written_buffers([loop]) and (loop.start, loop.stop, loop.step) == (ZERO, length, ONE):
            return ends.pop() if len(ends) == 1 else None
    return ends.pop() if is_private and len(ends) == 1 else None


def _beyond(loop: For, index: Size) -> Block:
    """Its body from that index on."""

    def decide(part: Expr) -> Expr | None:
        point = turning_point(part, loop.var, frozenset())
        return expr.decided(part, point[1]) if point and point[0] == index else None

    return tree.map_expressions(loop.body, expr.rewriter(decide))


def _reads_first(body: Block, row: Buffer) -> bool:
    """Whether a straight body reads its element of the row before it assigns that."""
    first = next((statement for statement in body if row in tree.used_buffers([statement])), None)
    if not isinstance(first, Assign):
        return False
    return row in first.value.buffers or first.target.buffer is not row or bool(first.combine)


def may_end_in_zeros(it: Contraction, earlier: Block) -> bool:
    """Whether it is a plain product, whose left operand these statements compute as a mask or a softmax does."""
    if it.batch or any(len(items) != 1 for items in (it.rows, it.columns, it.depth, it.left, it.right, it.updates)):
        return False
    (update,), (left,), (right,) = it.updates, it.left, it.right
    is_plain = update.combine == "add" and update.value.op == "multiply" and set(update.value.args) == {left, right}
    if not is_plain or left.dtype.kind != "f" or not it.starts_afresh:
        return False
    values = (assign.value for assign in tree.assignments(earlier) if assign.target.buffer in left.buffers)
    stored = expr.walk(left, *values)
    return any(part.op in ("exp", "where", "choose") for part in stored)


def without_trailing_zeros(it: Contraction, machine: Machine) -> tuple[Block, Contraction]:
    """What finds how many of the terms count, a block at a time from the end, and the contraction of only those."""
    (rows,), (columns,), (depth,), width = it.rows, it.columns, it.depth, machine.zero_block
    live, counts = expr.load(Buffer("live", INT64, ())), expr.load(Buffer("counts", BOOL, ()))
    blocks = sizes.ceil_div(depth.stop, width)

    def any_of(test: Expr, *nest: tuple[Symbol, Size, Size]) -> Block:
        loops = [For(var, start, stop, (), kind="reduction") for var, start, stop in nest]
        return tree.substitute(tree.nested(loops, (Assign(counts, test, combine="bitwise_or", of_reduction=True),)), {})

    def block(number: Size) -> Iterator[Statement]:
        (left,), (right,), first = it.left, it.right, (blocks - 1 - number) * width
        terms = depth.var, first, sizes.minimum(first + width, depth.stop)
        is_nonzero = partial(expr.call, "not_equal", expr.const(0, left.dtype))
        yield from (Declare(counts.buffer), Assign(counts, expr.const(False, BOOL)))
        yield from any_of(is_nonzero(left), (rows.var, ZERO, rows.stop), terms)
        yield If(counts, (Break(),))
        yield from any_of(is_nonzero(expr.call("subtract", right, right)), terms, (columns.var, ZERO, columns.stop))
        yield If(counts, (Break(),))
        yield Assign(live, expr.integer(first))

    search = replace(tree.loop("block", blocks, block), kind="sequential", note="trailing zeros need no product")
    found = tree.let("live_terms", live, 0, depth.stop)
    statements = Declare(live.buffer), Assign(live, expr.integer(depth.stop)), search, found
    # The zeros that are left out depend on the strip, and one of them would turn a sum of -0.0 into 0.0.
    zero = replace(it.updates[0], value=expr.const(0.0, it.updates[0].target.dtype))
    return statements, replace(it, depth=[replace(depth, stop=found.symbol.size)], after=(zero, *it.after))
