"""Recognises contractions by their accesses: reductions in which each operand is reused along an axis of the other.

    for i, j: before; for k: acc += f(A(i, k), B(k, j)); after

`f` and the reduction can be anything, and the loops can come in any order, from `@`, `einsum` or the user's hand.
There may be two reductions of the same operands, as in a complex product.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let
from polyjit.polyhedral import legality
from polyjit.polyhedral.reassociation import may_reassociate, selected
from polyjit.schedule.interchange import coalesce, is_linear


@dataclass(frozen=True, eq=False)
class Contraction:
    batch: list[For]
    rows: list[For]
    columns: list[For]
    depth: list[For]
    updates: list[Assign]  # with one reducer, and terms of one type
    left: list[Expr]  # the largest parts of the terms that vary along the rows, and not along the columns
    right: list[Expr]  # and the other way round
    before: Block
    after: Block
    may_skip: bool = False  # the sum may be empty, and then must not touch its element
    is_selection: bool = False  # its minimum or maximum is Python's, in the sense of `as_selection`

    @property
    def values(self) -> list[Expr]:
        return [update.value for update in self.updates]

    @property
    def height(self) -> Size:
        return sizes.product(loop.stop for loop in self.rows)

    @property
    def width(self) -> Size:
        return sizes.product(loop.stop for loop in self.columns)

    @property
    def terms(self) -> Size:
        return sizes.product(loop.stop for loop in self.depth)

    @property
    def is_symmetric(self) -> bool:
        """Whether the sums for (i, j) and (j, i) have the same terms, as in `a.T @ a`."""
        if len(self.rows) != 1 or len(self.columns) != 1 or self.height != self.width:
            return False
        i, j = self.rows[0].var, self.columns[0].var
        return all(_are_equal(value, expr.substituter({i: j.size, j: i.size})(value)) for value in self.values)

    @property
    def shared(self) -> list[Expr]:
        """The largest parts of the value that are the same for all rows and columns, but for constants."""
        operands, found, pending = {*self.left, *self.right}, [], self.values
        indices = {loop.var for loop in self.rows + self.columns}
        while pending:
            if (part := pending.pop()) not in operands and part.op != "const":
                found += [part] * indices.isdisjoint(part.symbols)
                pending += () if indices.isdisjoint(part.symbols) else part.args
        return list(dict.fromkeys(found))

    def runs_along(self, parts: list[Expr], var: Symbol) -> bool:
        """Whether these are better read along that index than along the summed one."""
        reads = [Let(var, part) for part in parts]
        along_depth = cost.stride_cost(self.depth[-1].var, reads)
        return not along_depth or cost.stride_cost(var, reads) <= along_depth

    def _initialisation(self, update: Assign) -> Assign | None:
        """The statement that starts the reduction from its identity, unless it adds to an earlier value."""
        start = expr.const(functions.identity(update.combine, update.target.dtype), update.target.dtype)
        match [s for s in self.before if update.target.buffer in tree.used_buffers([s])]:
            case [Assign(combine="") as first] if first.target is update.target and first.value is start:
                return first
        return None

    @property
    def starts_afresh(self) -> bool:
        return all(map(self._initialisation, self.updates))

    def start(self, dtype: DType) -> Expr:
        """The first value of the totals that `epilogue` is given."""
        value = functions.identity if self.starts_afresh else functions.neutral
        return expr.const(value(self.updates[0].combine, dtype), dtype)

    def epilogue(self, totals: list[Expr]) -> Block:
        """All that happens to one element, given the result of each reduction."""
        pairs = list(zip(self.updates, totals, strict=True))
        if self.starts_afresh:
            # With no addition, a float32 sum need not pass through a double.
            lasts = (replace(u, value=expr.cast(total, u.target.dtype), combine="") for u, total in pairs)
            firsts = list(map(self._initialisation, self.updates))
            return tree.without_variables((*(s for s in self.before if s not in firsts), *lasts, *self.after))
        steps: Block = tuple(self._step(update, total) for update, total in pairs)
        if self.may_skip and self.before + self.after:
            steps = (If(expr.less(0, self.terms), steps),)
        return *self.before, *steps, *self.after

    def _step(self, update: Assign, term: Expr) -> Assign:
        """The term must come after those that the target has."""
        if self.is_selection:
            return Assign(update.target, selected(update.combine, update.target, term), update.origin)
        return replace(update, value=term)


def recognise(outer: For) -> Contraction | None:
    nest, body = _descend(outer)
    inner = [statement for statement in body if isinstance(statement, For)]
    if len(inner) == 1 and inner[0].kind == "reduction" and all(loop.kind == "parallel" for loop in nest):
        at = body.index(inner[0])
        before, after = body[:at], body[at + 1 :]
        depth, body = _descend(inner[0])
    else:
        depth, before, after = [], (), ()
    updates = tree.assignments(body)
    if (
        tuple(updates) != body
        or not (len(updates) == 1 or _are_a_pair(updates))
        or not tree.is_straight(before + after)
    ):
        return None
    if not all(update.combine and not update.target.args for update in updates):
        return None
    if not depth:
        depth = [loop for loop in nest if loop.var not in updates[0].target.symbols]
        nest = [loop for loop in nest if loop not in depth]
        if not all(_is_distinct(update.target, nest) for update in updates):
            return None
    indices = {loop.var for loop in nest + depth}
    if not depth or any(not _is_regular(loop, indices) for loop in nest + depth):
        return None
    for update in updates:
        if not update.value.buffers.isdisjoint(tree.written_buffers([outer])):
            return None
        if not update.target.symbols.isdisjoint(loop.var for loop in depth):
            return None
        if not may_reassociate([update], tree.wrapped(depth, body)):
            return None
    per_element = (*before, *tree.nested(depth, body), *after)
    may_skip = not all(legality.may_speculate(update.target, per_element, writes=True) for update in updates)
    # Their lengths get multiplied, and two negative ones must not make a positive one.
    nest, depth = ([replace(loop, stop=sizes.maximum(loop.stop, 0)) for loop in loops] for loops in (nest, depth))
    nest, statements = _coalesced(nest, (*before, *body, *after))
    depth, statements = _coalesced(depth, statements)
    at, end = len(before), len(before) + len(body)
    found = _with_roles(nest, depth, tree.assignments(statements[at:end]), statements[:at], statements[end:])
    return found and replace(found, may_skip=may_skip)


def _are_a_pair(updates: list[Assign]) -> bool:
    """Two array reductions that are alike, and read the same elements."""
    kinds = {(u.combine, u.value.dtype, frozenset(expr.loads(u.value)), u.of_reduction) for u in updates}
    return (
        len(updates) == 2 and len(kinds) == 1 and updates[0].of_reduction and updates[0].target is not updates[1].target
    )


def _are_equal(a: Expr, b: Expr) -> bool:
    """But for the order of the operands of sums and products."""
    if (a.op, a.dtype, a.index, a.value) != (b.op, b.dtype, b.index, b.value) or a.op == "const":
        return a is b
    orders = (b.args, b.args[::-1]) if a.op in ("add", "multiply") else (b.args,)
    return any(all(map(_are_equal, a.args, args)) for args in orders)


def _coalesced(loops: list[For], body: Block) -> tuple[list[For], Block]:
    """Two loops become one where every access runs through them without a jump, as after a reshape into heads."""
    for outer, inner in itertools.permutations(loops, 2):
        if is_linear([outer, inner], body):
            joined = coalesce([outer, replace(inner, body=body)], "every access runs straight through both")
            joined = replace(joined, kind=inner.kind, remarks=inner.remarks)
            return _coalesced([joined if loop is inner else loop for loop in loops if loop is not outer], joined.body)
    return loops, body


def _descend(outer: For) -> tuple[list[For], Block]:
    """The loops that are all there is inside each other, once variables are replaced by their values."""
    nest, body = [outer], tree.without_variables(outer.body)
    while len(body) == 1 and isinstance(inner := body[0], For):
        nest.append(inner)
        body = tree.without_variables(inner.body)
    return nest, body


def _is_regular(loop: For, indices: set[Symbol]) -> bool:
    is_box = loop.start == 0 and loop.stop.symbols.isdisjoint(indices) and loop.stop != tree.FOREVER
    return is_box and loop.mode == "plain" and loop.step == 1


def _is_distinct(target: Expr, nest: list[For]) -> bool:
    """Whether each point of the nest has an element of its own."""
    indices = {loop.var for loop in nest}
    return all(
        any(entry.symbols & indices == {loop.var} and entry.slope(loop.var) == 1 for entry in target.index)
        for loop in nest
    )


def _with_roles(
    nest: list[For], depth: list[For], updates: list[Assign], before: Block, after: Block
) -> Contraction | None:
    written = [Assign(updates[0].target, updates[0].target), *(s for s in before + after if not isinstance(s, Declare))]
    summed, terms = {loop.var for loop in depth}, [update.value for update in updates]
    operands = [read for read in expr.loads(*terms) if read.symbols & summed]

    def readers(loop: For) -> set[Expr]:
        return {read for read in operands if loop.var in read.symbols}

    depth.sort(key=lambda loop: -cost.stride_cost(loop.var, updates))
    for last in sorted(nest[::-1], key=lambda loop: cost.stride_cost(loop.var, written)):
        rows = [loop for loop in nest if readers(loop).isdisjoint(readers(last))]
        columns = [*(loop for loop in nest if loop is not last and readers(loop) == readers(last)), last]
        down, across = ({loop.var for loop in loops} for loops in (rows, columns))
        if readers(last) and any(map(readers, rows)) and (sides := operands_of(terms, down, across)):
            batch = [loop for loop in nest if loop not in rows + columns]
            return Contraction(batch, rows, columns, depth, updates, *sides, before, after)
    return None


def operands_of(terms: list[Expr], down: set[Symbol], across: set[Symbol]) -> tuple[list[Expr], list[Expr]] | None:
    """Their left and right parts, for these indices of rows and of columns, if a register tile would pay."""
    left, right = _parts(terms, down, across), _parts(terms, across, down)
    both = [part for part in expr.walk(*terms) if part.symbols & across and part.symbols & down]
    # A slow function would outweigh the loads saved, and the user's C may trap on the zeros that pad a panel.
    is_slow = any(part.op in functions.TRANSCENDENTAL or functions.Custom.parse(part.op) for part in both)
    return (left, right) if left and right and not is_slow else None


def _parts(values: Iterable[Expr], along: set[Symbol], across: set[Symbol]) -> list[Expr] | None:
    found: list[Expr] = []
    for value in values:
        if value.symbols.isdisjoint(along):
            continue
        if value.symbols.isdisjoint(across):
            found.append(value)
        elif functions.exists(value.op) and (inside := _parts(value.args, along, across)) is not None:
            found += inside
        else:
            return None
    return list(dict.fromkeys(found))
