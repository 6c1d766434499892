"""Finds the statements of a nest that update like a matrix product, and gives them its coordinates.

    best[n, i] = min(best[n, i], c[i, i + d] + c[i + d + 1, i + n])     at (n, i, d)
    best[s - r, r] = min(best[s - r, r], c[r, k] + c[k + 1, s])         at (r, s, k) = (i, i + n, i + d)

Each access stands still along one direction of the three loops. The target's is the direction of the sum, and the
operands must have two others between them. In that basis one operand is reused along rows and one along columns,
however the loops were written.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from polyjit.ir import expr, functions, masked, sizes
from polyjit.ir.expr import Expr
from polyjit.ir.records import record
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, For
from polyjit.polyhedral.reassociation import as_selection, may_reassociate
from polyjit.polyhedral.scop import NestStatement

Vector = tuple[int, ...]


@record
class Update:
    """The last of its statement's three iterators runs over the terms, in their order in the source."""

    statement: NestStatement
    assign: Assign  # with a `combine`
    is_selection: bool  # in the sense of `as_selection`

    def with_term(self, term: Expr) -> Assign:
        """The statement's own assignment, for another term."""
        (own,) = self.statement.body
        assert isinstance(own, Assign)
        return replace(own, value=expr.replace_parts(own.value, {self.assign.value: term}))


def find_update(statement: NestStatement) -> Update | None:
    if len(statement.iterators) != 3 or not (found := _as_update(statement)):
        return None
    assign, old = found.assign, statement.iterators
    parts = expr.walk(assign.value)
    accesses = [assign.target, *(part for part in parts if part.op == "load")]
    # The tile also reads at rows and columns between those of the domain.
    if any(part.op == "choose" or functions.Custom.parse(part.op) for part in parts) or any(a.args for a in accesses):
        return None
    if any(slopes(entry, old) is None for access in accesses for entry in access.index):
        return None
    along, *still = (_still_direction(access, old) for access in accesses)
    others = [direction for direction in dict.fromkeys(still) if direction and direction != along]
    if not along or len(others) != 2 or round(abs(np.linalg.det([*others, along]))) != 1:
        return None

    names = (old[max(k for k in range(3) if direction[k])].name for direction in (*others, along))
    new = [Symbol(name) for name in names]
    basis = list(zip((*others, along), new, strict=True))
    moved = statement.in_terms_of(new, [sum((d[k] * s.size for d, s in basis), sizes.ZERO) for k in range(3)])
    found = _as_update(_as_subscripts(moved))
    if found is None or found.is_selection:
        return found and _without_offset(found)
    over_terms = For(found.statement.iterators[2], sizes.ZERO, sizes.ONE, (found.assign,))
    return found if may_reassociate([found.assign], over_terms) else None


def _without_offset(update: Update) -> Update:
    """Rounding is monotonic, so the best of `x[k] + w` is the best of `x[k]`, plus `w`. Integers may wrap."""
    term, k = update.assign.value, update.statement.iterators[2]
    if term.op == "add" and term.dtype.kind == "f":
        for varying, offset in (term.args, term.args[::-1]):
            if k not in offset.symbols and update.assign.target.buffer not in offset.buffers:
                return replace(update, assign=replace(update.assign, value=varying))
    return update


def _as_update(statement: NestStatement) -> Update | None:
    match statement.body:
        case (Assign() as assign,) if assign.combine:
            return None if masked.is_masked(assign) else Update(statement, assign, is_selection=False)
        case (Assign() as assign,) if selection := as_selection(assign):
            return Update(statement, selection, is_selection=True)
    return None


def slopes(value: Size, iterators: tuple[Symbol, ...]) -> Vector | None:
    """Its coefficients, if it is linear in the iterators."""
    found = [slope.constant if (slope := value.slope(iterator)) is not None else None for iterator in iterators]
    return None if None in found else tuple(int(slope or 0) for slope in found)


def _still_direction(access: Expr, iterators: tuple[Symbol, ...]) -> Vector | None:
    """The one direction in which it stays at an element, pointing forwards. None if there are more, or none."""
    rows = [slopes(entry, iterators) or (0, 0, 0) for entry in access.index]
    for first, second in itertools.combinations(rows, 2):
        normal = [int(entry) for entry in np.cross(first, second)]
        if any(normal):
            scale = math.gcd(*normal) * (1 if normal > [0, 0, 0] else -1)
            return None if np.dot(rows, normal).any() else tuple(entry // scale for entry in normal)
    return None


def _as_subscripts(statement: NestStatement) -> NestStatement:
    """With the first two iterators equal to subscripts of the operands, so that tiles meet a diagonal at corners."""
    (assign,) = statement.body
    assert isinstance(assign, Assign)
    entries = [entry for read in expr.loads(assign.value) if len(read.index) > 1 for entry in read.index]
    values = [iterator.size for iterator in statement.iterators]
    for k, iterator in enumerate(statement.iterators[:2]):
        for entry in entries:
            sign, offset = entry.split(iterator)
            if sign in (1, -1) and offset.symbols.isdisjoint(statement.iterators):
                values[k] = (iterator.size - offset) * sign
                break
    return statement.in_terms_of(statement.iterators, values)
