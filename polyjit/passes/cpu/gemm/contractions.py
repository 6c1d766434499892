"""Recognises contractions by their accesses: reductions in which each operand is reused along an axis of the other.

    for i, j: before; for k: acc += f(A(i, k), B(k, j)); after

`f` and the reduction can be anything, and the loops can come in any order, from `@`, `einsum` or the user's hand.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from polyjit.ir import cost, expr, functions, sizes, tree
from polyjit.ir.dtypes import DType
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, Block, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.reassociation import may_reassociate, selected
from polyjit.schedule.interchange import coalesce, is_linear


@dataclass(frozen=True, eq=False)
class Contraction:
    batch: list[For]
    rows: list[For]
    columns: list[For]
    depth: list[For]
    update: Assign
    left: list[Expr]  # the largest parts of the value that vary along the rows, and not along the columns
    right: list[Expr]  # and the other way round
    before: Block
    after: Block
    may_skip: bool = False  # the sum may be empty, and then must not touch its element
    is_selection: bool = False  # its minimum or maximum is Python's, in the sense of `as_selection`

    def combined(self, total: Expr, term: Expr) -> Assign:
        """One step of its reduction. The term must come after those that the total has."""
        if self.is_selection:
            return Assign(total, selected(self.update.combine, total, term), self.update.origin)
        return replace(self.update, target=total, value=term)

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
        return _are_equal(self.update.value, expr.substituter({i: j.size, j: i.size})(self.update.value))

    @property
    def shared(self) -> list[Expr]:
        """The largest parts of the value that are the same for all rows and columns, but for constants."""
        operands, found, pending = {*self.left, *self.right}, [], [self.update.value]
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

    @property
    def _initialisation(self) -> Assign | None:
        """The statement that starts the reduction from its identity, unless it adds to an earlier value."""
        target, combine = self.update.target, self.update.combine
        start = expr.const(functions.identity(combine, target.dtype), target.dtype)
        match [s for s in self.before if target.buffer in tree.used_buffers([s])]:
            case [Assign(combine="") as first] if first.target is target and first.value is start:
                return first
        return None

    def start(self, dtype: DType) -> Expr:
        """The first value of the total that `epilogue` is given."""
        value = functions.identity if self._initialisation else functions.neutral
        return expr.const(value(self.update.combine, dtype), dtype)

    def epilogue(self, total: Expr) -> Block:
        """All that happens to one element, given the reduction's result."""
        if first := self._initialisation:
            # With no addition, a float32 sum need not pass through a double.
            last = replace(self.update, value=expr.cast(total, self.update.target.dtype), combine="")
            return tree.without_variables((*(s for s in self.before if s is not first), last, *self.after))
        update: Statement = self.combined(self.update.target, total)
        if self.may_skip and self.before + self.after:
            update = If(expr.less(0, self.terms), (update,))
        return *self.before, update, *self.after


def recognise(outer: For) -> Contraction | None:
    nest, body = _descend(outer)
    inner = [statement for statement in body if isinstance(statement, For)]
    if len(inner) == 1 and inner[0].kind == "reduction" and all(loop.kind == "parallel" for loop in nest):
        at = body.index(inner[0])
        before, after = body[:at], body[at + 1 :]
        depth, body = _descend(inner[0])
    else:
        depth, before, after = [], (), ()
    match body:
        case (Assign() as update,) if update.combine and not update.target.args and tree.is_straight(before + after):
            pass
        case _:
            return None
    if not depth:
        depth = [loop for loop in nest if loop.var not in update.target.symbols]
        nest = [loop for loop in nest if loop not in depth]
        if not _is_distinct(update.target, nest):
            return None
    indices = {loop.var for loop in nest + depth}
    if not depth or any(not _is_regular(loop, indices) for loop in nest + depth):
        return None
    if not update.value.buffers.isdisjoint(tree.written_buffers([outer])):
        return None
    if not update.target.symbols.isdisjoint(loop.var for loop in depth):
        return None
    if not may_reassociate([update], replace(depth[0], body=tree.nested(depth[1:], (update,)))):
        return None
    per_element = (*before, *tree.nested(depth, (update,)), *after)
    may_skip = not legality.may_speculate(update.target, per_element, writes=True)
    # Their lengths get multiplied, and two negative ones must not make a positive one.
    nest, depth = ([replace(loop, stop=sizes.maximum(loop.stop, 0)) for loop in loops] for loops in (nest, depth))
    nest, statements = _coalesced(nest, (*before, update, *after))
    depth, statements = _coalesced(depth, statements)
    at = len(before)
    (update,) = tree.assignments([statements[at]])
    found = _with_roles(nest, depth, update, statements[:at], statements[at + 1 :])
    return found and replace(found, may_skip=may_skip)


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


def _with_roles(nest: list[For], depth: list[For], update: Assign, before: Block, after: Block) -> Contraction | None:
    written = [Assign(update.target, update.target), *(s for s in before + after if not isinstance(s, Declare))]
    summed = {loop.var for loop in depth}
    operands = [read for read in expr.loads(update.value) if read.symbols & summed]

    def readers(loop: For) -> set[Expr]:
        return {read for read in operands if loop.var in read.symbols}

    depth.sort(key=lambda loop: -cost.stride_cost(loop.var, [update]))
    for last in sorted(nest[::-1], key=lambda loop: cost.stride_cost(loop.var, written)):
        rows = [loop for loop in nest if readers(loop).isdisjoint(readers(last))]
        columns = [*(loop for loop in nest if loop is not last and readers(loop) == readers(last)), last]
        down, across = ({loop.var for loop in loops} for loops in (rows, columns))
        if readers(last) and any(map(readers, rows)) and (sides := operands_of(update.value, down, across)):
            batch = [loop for loop in nest if loop not in rows + columns]
            return Contraction(batch, rows, columns, depth, update, *sides, before, after)
    return None


def operands_of(term: Expr, down: set[Symbol], across: set[Symbol]) -> tuple[list[Expr], list[Expr]] | None:
    """Its left and right parts, for these indices of rows and of columns, if a register tile would pay."""
    left, right = _parts(term, down, across), _parts(term, across, down)
    both = [part for part in expr.walk(term) if part.symbols & across and part.symbols & down]
    # A slow function would outweigh the loads saved, and the user's C may trap on the zeros that pad a panel.
    is_slow = any(part.op in functions.TRANSCENDENTAL or functions.Custom.parse(part.op) for part in both)
    return (left, right) if left and right and not is_slow else None


def _parts(value: Expr, along: set[Symbol], across: set[Symbol]) -> list[Expr] | None:
    if value.symbols.isdisjoint(along):
        return []
    if value.symbols.isdisjoint(across):
        return [value]
    if not functions.exists(value.op):
        return None
    parts = [_parts(arg, along, across) for arg in value.args]
    return None if None in parts else list(dict.fromkeys(part for found in parts for part in found or ()))
