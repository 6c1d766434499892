"""Scalar replacement: keeping elements of arrays in variables, or rows of them in small copies, while a loop runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polyjit.ir import expr, masked, trace, tree
from polyjit.ir.expr import Buffer, Expr
from polyjit.ir.lookups import ANYWHERE
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.polyhedral import legality
from polyjit.polyhedral.legality import Illegal


def promote(loop: For, element: Expr, reason: str) -> For:
    """Each iteration keeps an element in a variable, and stores it last.

        for i:                             for i:
            for j: y[i] += f(i, j)   =>        total = y[i]
                                               for j: total += f(i, j)
                                               y[i] = total

    It must be all that the body touches of its array, and the body must be certain to write it.
    """
    body = loop.body
    is_alone = [access for access in tree.accesses(body) if access.buffer is element.buffer] == [element]
    if not is_alone or element.args or not element.symbols.isdisjoint(tree.defined_symbols(body)):
        raise Illegal(f"an iteration of `{loop.var.name}` may touch several elements of `{element.buffer.name}`")
    if tree.breaks(body) or not legality.may_speculate(element, body, writes=True):
        raise Illegal(f"an iteration of `{loop.var.name}` may leave `{element.buffer.name}` alone")
    total = expr.load(Buffer("total", element.dtype, ()))
    inside = tree.replace_accesses(body, {element: total}.get)
    body = (Declare(total.buffer), Assign(total, element), *inside, Assign(element, total))
    return trace.record(replace(loop, body=body), "promote", [loop], reason, element.buffer.name)


def promote_totals(loop: For, reason: str, then: Callable[[For], Block]) -> Block:
    """Each element that all iterations of a straight loop update, and none reads, is kept in a variable meanwhile.

        for i:                             total = y[t]
            y[t] += f(i)             =>    for i: total += f(i)
                                           y[t] = total

    `then` transforms the loop further.
    """
    legality.require_counted(loop)
    accesses, reads = tree.accesses(loop.body), expr.loads(*(root for s in loop.body for root in tree.reads(s)))
    updates = [s for s in loop.body if isinstance(s, Assign) and s.combine and s.target.index and not s.target.args]
    totals = {
        target: expr.load(Buffer("total", target.dtype, ()))
        for target in dict.fromkeys(update.target for update in updates if not masked.is_masked(update))
        if target.symbols.isdisjoint(tree.defined_symbols([loop])) and target not in reads
        if all(other is target or other.buffer is not target.buffer for other in accesses)
        if not any(masked.is_masked(assign) and assign.target is target for assign in tree.assignments(loop.body))
    }
    if not totals or not tree.is_straight(loop.body):
        return then(loop)
    inside = trace.record(replace(loop, body=tree.replace_accesses(loop.body, totals.get)), "promote", [loop], reason)
    first = (s for target, total in totals.items() for s in (Declare(total.buffer), Assign(total, target)))
    body = (*first, *then(inside), *(Assign(target, total) for target, total in totals.items()))
    return (If(expr.less(loop.start, loop.stop), body),)


def promote_recurrences(loop: For, reason: str) -> Block:
    """Each element that the next iteration of a straight loop reads back passes to it in a variable.

        for i:                             last = y[start - 1]
            y[i] = f(y[i - 1])       =>    for i:
                                               y[i] = last = f(last)

    No other store may change that element meanwhile.
    """
    legality.require_counted(loop)
    earlier, first = (expr.substituter({loop.var: index}) for index in (loop.var.size - 1, loop.start))
    targets = [assign.target for assign in tree.assignments(loop.body)] if tree.is_straight(loop.body) else []
    accesses = set(tree.accesses(loop.body))
    before: list[Statement] = []
    body = loop.body
    for k, target in enumerate(targets):
        moves = any(entry.slope(loop.var) in (1, -1) for entry in target.index) and not target.args
        if (
            not moves
            or (previous := earlier(target)) not in accesses
            or not legality.may_speculate(previous, loop.body)
        ):
            continue
        others = targets[:k] + targets[k + 1 :]
        if not any(legality.may_alias(loop, own, other) for own in (target, previous) for other in others):
            last = expr.load(Buffer(f"last_{target.buffer.name}", target.dtype, ()))
            before += [Declare(last.buffer), Assign(last, first(previous))]
            body = _carried(body, target, previous, last)
    if not before:
        raise Illegal(f"`{loop.var.name}` has no such recurrence")
    carried = trace.record(replace(loop, body=body), "promote", [loop], reason)
    return (If(expr.less(loop.start, loop.stop), (*before, carried)),)


def _carried(body: Block, target: Expr, previous: Expr, last: Expr) -> Block:
    """The new element is taken at once, and takes the old one's place when nothing needs that any more."""
    new = expr.load(Buffer(f"new_{target.buffer.name}", target.dtype, ()))
    at = next(k for k, s in enumerate(body) if isinstance(s, Assign) and s.target is target) + 1
    after = tree.replace_accesses(body[at:], {target: new, previous: last}.get)
    until = tree.replace_accesses(body[:at], {previous: last}.get)
    return *until, Declare(new.buffer), Assign(new, target), *after, Assign(last, new)


def combine_terms(outer: For, row: For, next_term: Callable[[Assign], Assign]) -> For:
    """Where a straight loop inside a reduction updates one accumulator several times, it does so once.

        for j:                                 for j:
            y[j] += a[i, j]              =>        terms = a[i, j]; terms += a[i + 1, j]
            y[j] += a[i + 1, j]                    y[j] += terms

    `next_term` may choose another form for each update of the variable.
    """
    if outer.kind != "reduction" or not tree.is_straight(row.body):
        raise Illegal(f"the terms of `{outer.var.name}` must keep their order")
    private = tree.declared_buffers(outer.body)
    totals: dict[tuple[Expr, object], Assign] = {}  # for each accumulator and type of term, its one update
    body: list[Statement] = []
    for update in row.body:
        if not isinstance(update, Assign) or update.target.buffer in private or outer.var in update.target.symbols:
            body.append(update)
        elif (key := (update.target, update.value.dtype)) in totals:
            body.append(next_term(replace(update, target=totals[key].value)))
        else:
            terms = expr.load(Buffer(f"{update.target.buffer.name}_terms", update.value.dtype, ()))
            totals[key] = replace(update, value=terms)
            body += [Declare(terms.buffer), replace(masked.blended(update), target=terms, combine="")]
    return replace(row, body=(*body, *totals.values()))


def hoist_indices(loop: For, reason: str) -> Block:
    """Loop-invariant code motion for the indices from data that stay the same throughout a straight loop.

    for j: y[j] = a[rows[i], j]    =>    row = rows[i]
                                         for j: y[j] = a[row, j]
    """
    changing = {*tree.written_buffers(loop.body), *tree.declared_buffers(loop.body)}
    rows: dict[Expr, Symbol] = {}

    def is_invariant(index: Expr) -> bool:
        is_fixed = index is not ANYWHERE and loop.var not in index.symbols and index.buffers.isdisjoint(changing)
        return is_fixed and index.symbols.isdisjoint(rows.values()) and legality.may_speculate(index, loop.body)

    def fixed(access: Expr) -> Expr | None:
        if not access.args or not all(map(is_invariant, access.args)):
            return None
        symbols = (rows.setdefault(arg, Symbol("row")).size for arg in access.args)
        values = dict(zip(OPERANDS, symbols, strict=False))
        return expr.load(access.buffer, (entry.substitute(values) for entry in access.index))

    def guarded(index: Expr) -> Expr:
        if legality.may_speculate(index, (loop,)):
            return index
        return expr.choose(loop.stop - loop.start - 1, index, expr.const(0, index.dtype))

    body = tree.replace_accesses(loop.body, fixed) if tree.is_straight(loop.body) else ()
    if not rows:
        raise Illegal(f"`{loop.var.name}` has no such index")
    lets = (Let(row, guarded(index)) for index, row in rows.items())
    return *lets, trace.record(replace(loop, body=body), "hoist", [loop], reason)


def hoist_checks(loop: For, reason: str) -> tuple[list[Statement], For]:
    """Loop-invariant code motion for checks and the indices that they guard. They may run only if the loop does.

    The first iteration would run each of them before any check that stays, and the checks among them before any store.
    """
    head: list[Statement] = []
    own, has_stored, rest = tree.declared_buffers(loop.body), False, loop
    for statement in loop.body:
        may_move = isinstance(statement, Let) or (isinstance(statement, Check) and not has_stored)
        if may_move and all(legality.is_invariant(root, rest) for root in tree.expressions(statement)):
            head.append(statement)
            rest = replace(rest, body=tuple(each for each in rest.body if each is not statement))
        elif tree.holds((statement,), Check) or tree.breaks((statement,)):
            break
        has_stored |= not all(buffer in own for buffer in tree.written_buffers([statement]))
    return head, trace.record(rest, "hoist", [loop], reason) if head else loop


def copy_rows(loop: For, reason: str) -> For:
    """Each iteration works on private copies of the rows that the loops in its body go along.

        for i:                             for i:
            for j: s += a[i, j]      =>        for j: a_row[j] = a[i, j]
                                               for j: s += a_row[j]

    A row is left where it is if the body may skip some of it, or writes its array elsewhere too.
    """
    body, private = loop.body, tree.declared_buffers(loop.body)
    inner = [nested for nested in body if isinstance(nested, For) and nested.start == 0]
    column = Symbol("column")
    rows: dict[tuple[Expr, Size], dict[Expr, Symbol]] = {}  # for each row and its length, who goes along it
    for nested in inner:
        written = {assign.target for assign in tree.assignments(nested.body)}
        for access in tree.accesses(nested.body):
            is_own = access.buffer not in private and _is_own_row(access, loop.var, nested.var)
            if is_own and legality.may_speculate(access, nested.body, writes=access in written):
                row = expr.substituter({nested.var: column.size})(access)
                rows.setdefault((row, nested.stop), {})[access] = nested.var
    for (row, length), accesses in rows.items():
        body = _with_copy(body, row, column, length, accesses)
    return loop if body is loop.body else trace.record(replace(loop, body=body), "copy rows", [loop], reason)


def _is_own_row(access: Expr, var: Symbol, along: Symbol) -> bool:
    stride = access.stride(var)
    return not access.args and access.stride(along) == 1 and stride is not None and stride.constant not in (-1, 0, 1)


def _with_copy(body: Block, row: Expr, column: Symbol, length: Size, accesses: dict[Expr, Symbol]) -> Block:
    array, is_written = row.buffer, row.buffer in tree.written_buffers(body)
    if not row.symbols.isdisjoint(tree.defined_symbols(body)):
        return body
    if is_written and any(access.buffer is array and access not in accesses for access in tree.accesses(body)):
        return body
    copy = Buffer(f"{array.name}_row", array.dtype, (length,))

    def copying(*, inwards: bool) -> For:
        def assign(k: Size) -> Block:
            own, given = expr.load(copy, (k,)), expr.substituter({column: k})(row)
            return (Assign(own, given) if inwards else Assign(given, own),)

        return tree.loop("j", length, assign)

    first = next(statement for statement in body if array in tree.used_buffers([statement]))
    before = () if _overwrites(first, array) else (copying(inwards=True),)
    after = (copying(inwards=False),) if is_written else ()
    inside = tree.replace_accesses(body, {access: expr.load(copy, (var,)) for access, var in accesses.items()}.get)
    return Declare(copy), *before, *inside, *after


def _overwrites(statement: Statement, array: Buffer) -> bool:
    """Whether a loop along a row assigns each element before anything reads it."""
    (body,) = tree.blocks(statement) or [()]
    first = next((inner for inner in body if array in tree.used_buffers([inner])), None)
    if not isinstance(first, Assign) or first.target.buffer is not array or first.combine:
        return False
    return all(array not in read.buffers for read in tree.reads(first))
