"""Settles which stores to the caller's arrays are masked, once the other passes have moved and regrouped them.

    total = 0                               total = 0
    for j: total += masked(c, v, 0)   =>    for j: total += where(c, v, 0)
    out[i] += total                         out[i] = masked(total != 0, out[i] + total, out[i])

The terms of a masked update may have been summed in vectors or by threads, and their masks are then gone. But if
Python skips them all, their total is the neutral element, and an update by that is skipped in turn.

A store needs no mask where the same block has just written the element anyway, and then becomes a cheaper blend.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from polyjit.ir import expr, functions, masked, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.tree import Assign, Block, For, If, Kernel, Statement
from polyjit.ir.verify import InvalidProgram


def settle_masked_stores(
    block: Block, conditional: frozenset[Buffer] = frozenset(), *, is_vector: bool = False
) -> Block:
    """`conditional` holds the arrays that the kernel around this block had masked updates of."""
    result: list[Statement] = []
    written: set[Expr] = set()
    for statement in block:
        if not isinstance(statement, Assign):
            inside = _updated_under_masks(statement.plain) if isinstance(statement, Kernel) else conditional
            in_lanes = isinstance(statement, For) and statement.mode == "vector"
            statement = tree.map_blocks(
                statement, partial(settle_masked_stores, conditional=inside, is_vector=in_lanes)
            )
        elif _changes_nothing(statement):
            continue  # a mask that has turned out false throughout
        elif statement.target in written:
            statement = masked.blended(statement)
        elif statement.combine and statement.target.buffer in conditional:
            statement = _unless_neutral(statement)
        elif statement.combine and masked.is_masked(statement):
            statement = masked.blended(statement)  # it has been redirected to a private total
        elif masked.is_masked(statement):
            _check_in_place(statement)
        elif not statement.target.args:
            written.add(statement.target)
        if isinstance(statement, Assign):
            _check_no_inner_mask(statement)
        result.append(statement)
    return tuple(result) if is_vector else _with_branches(result)


def _with_branches(block: list[Statement]) -> Block:
    """A scalar masked store picks its address without a branch, and later loads from that array wait for the mask.

    Where the next mask comes from such a load, as in a sort or in Floyd-Warshall, a branch is faster.
    """
    if not any(isinstance(statement, Assign) and masked.is_masked(statement) for statement in block):
        return tuple(block)
    sources: dict[Buffer, set[Expr]] = {}  # the elements that each variable was computed from

    def elements(value: Expr) -> set[Expr]:
        return {element for read in expr.loads(value) for element in sources.get(read.buffer, [read])}

    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Assign):
            (mask, value), target = masked.parts(statement), statement.target
            if target.buffer.is_variable:
                sources[target.buffer] = elements(value)
            elif mask and any(read.buffer is target.buffer and read is not target for read in elements(mask)):
                statement = If(mask, (replace(statement, value=value),))
        result.append(statement)
    return tuple(result)


def _updated_under_masks(block: Block) -> frozenset[Buffer]:
    updates = (assign for assign in tree.assignments(block) if assign.combine)
    return frozenset(a.target.buffer for a in updates if masked.is_masked(a) or _changes_nothing(a))


def _changes_nothing(assign: Assign) -> bool:
    """What is left of a masked store or update once its mask has been folded to false."""
    if not assign.combine:
        return assign.value is assign.target
    if assign.value.op != "const" or assign.target.buffer.role != "input":
        return False
    return assign.value is expr.const(functions.neutral(assign.combine, assign.value.dtype), assign.value.dtype)


def _unless_neutral(update: Assign) -> Assign:
    mask, term = masked.parts(update)
    if mask is None:
        neutral = expr.const(functions.neutral(update.combine, term.dtype), term.dtype)
        mask = expr.call("not_equal", _bits(term), _bits(neutral))
    value = expr.call(update.combine, update.target, expr.cast(term, update.target.dtype))
    return replace(update, value=masked.selection(mask, value, update.target), combine="")


def _bits(value: Expr) -> Expr:
    """As floats, the neutral -0.0 would equal a 0.0, which does change a -0.0 that it is added to."""
    if value.dtype.kind != "f":
        return value
    dtype = np.dtype(f"i{value.dtype.itemsize}")
    if value.op == "const":
        return expr.const(int(value.dtype.type(value.value).view(dtype)), dtype)
    return expr.make("bitcast", dtype, (value,))


def _check_in_place(assign: Assign) -> None:
    if assign.target.buffer.role != "input" or assign.value.args[2] is not assign.target:
        raise InvalidProgram(f"a masked store stays on its element: {assign.target.buffer.name}")


def _check_no_inner_mask(assign: Assign) -> None:
    roots = assign.value.args if masked.is_masked(assign) else (assign.value,)
    if any(map(masked.is_marked, expr.walk(*roots))):
        raise InvalidProgram(f"a masked store is a whole statement: {assign.target.buffer.name}")
