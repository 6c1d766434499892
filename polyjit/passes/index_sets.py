"""Index-set splitting: cuts a loop where a condition on its index changes, so that no branch is left inside.

    for i in range(n + m):                         for i in range(n): y[i] = a[i]
        y[i] = a[i] if i < n else b[i - n]   =>    for i in range(n, n + m): y[i] = b[i - n]

This is what makes `concatenate`, `roll`, `pad` and triangular masks free, and lets an `if` on indices restrict a
loop's range. The condition must be affine in the index. The order of iterations does not change.

A loop is not cut where an index from data would wrap or fail. That is rare, and the loop may be short.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Monomial, Size, Symbol
from polyjit.ir.tree import Block, Check, For, If, Let, Statement

FAR = 2**62  # beyond any index, and with room to add one


def split_index_sets(block: Block, budget: int, from_data: frozenset[Symbol] = frozenset()) -> Block:
    """`budget` is the most copies that any one statement may get."""
    result: list[Statement] = []
    for statement in block:
        pieces: Block = (statement,)
        if isinstance(statement, Let) and (statement.value.buffers or statement.value.symbols & from_data):
            from_data |= {statement.symbol}
        if isinstance(statement, For) and _may_split(statement):
            pieces = tuple(_pieces(statement, budget, from_data))
        inside = partial(split_index_sets, budget=budget // max(len(pieces), 1), from_data=from_data)
        result += [tree.map_blocks(piece, inside) for piece in pieces]
    return tuple(result)


def _may_split(loop: For) -> bool:
    """Copies of a user's outer loop are not worth it, unless the condition decides whether anything runs at all."""
    if (
        loop.step != 1
        or loop.mode not in ("plain", "scalar")
        or loop.is_blocked
        or loop.stop == tree.FOREVER
        or tree.breaks(loop.body)
    ):
        return False
    if tree.holds(loop.body, tree.Invoke) or any(inner.mode == "unrolled" for inner in tree.loops(loop.body)):
        return False  # nor are copies of a register tile
    is_guarded = len(loop.body) == 1 and isinstance(loop.body[0], If) and not loop.body[0].otherwise
    return loop.origin is None or is_guarded or not tree.loops(loop.body)


def turning_point(part: Expr, var: Symbol, inner: frozenset[Symbol]) -> tuple[Size, bool] | None:
    """The index from which on a condition has another value, and that value."""
    claim = expr.claim(part)
    slope = claim and claim.slope(var)
    if claim is None or slope is None or not slope.constant or not inner.isdisjoint(claim.symbols):
        return None
    rest = claim.split(var)[1] if part.op == "choose" else _without_overflow(claim.split(var)[1])
    if rest is None:
        return None
    return (sizes.ceil_div(-rest, slope), True) if slope.constant > 0 else (rest // -slope + 1, False)


def _without_overflow(offset: Size) -> Size | None:
    """The user's own integer may be `sys.maxsize`, as in `i <= limit`. Clamped, it cuts the loop at the same place."""

    def is_wild(monomial: Monomial) -> bool:
        return any(s.lower is None and s.upper is None for atom in monomial for s in atom.symbols)

    match [(monomial, factor) for monomial, factor in offset.terms if is_wild(monomial)]:
        case []:
            return offset
        case [(monomial, factor)]:
            term, sign = Size({monomial: abs(factor)}), 1 if factor > 0 else -1
            return offset + sign * (sizes.maximum(sizes.minimum(term, FAR), -FAR) - term)
    return None


def _pieces(loop: For, budget: int, from_data: frozenset[Symbol]) -> Iterator[For]:
    inner = tree.defined_symbols(loop.body)
    body = tree.rewrite(loop.body, partial(_with_inequalities, loop.var))
    parts, bounds = expr.walk(*tree.all_expressions(body)), sizes.symbols_of([loop.start, loop.stop])
    rare = {part for s in tree.walk(body) for part, _ in usual_outcomes(s) if from_data & (bounds | part.symbols)}
    changes = filter(None, (turning_point(part, loop.var, inner) for part in parts if part not in rare))
    points = [at for at, _ in changes]
    points += _wrap_arounds(loop, parts, inner) if from_data.isdisjoint(bounds) else ()
    # The order is a guess where the sizes do not prove it. Then some conditions simply stay in short pieces.
    cuts = sorted(dict.fromkeys(points), key=lambda c: c.evaluate(dict.fromkeys(c.symbols, 1000)))
    if not cuts or len(cuts) >= budget:
        yield loop
        return

    def decide(passed: list[Size], ahead: Size | None, part: Expr) -> Expr | None:
        if (change := turning_point(part, loop.var, inner)) is None:
            return None
        if change[0] in passed:
            return expr.decided(part, change[1])
        return expr.decided(part, not change[1]) if ahead and sizes.nonnegative(change[0] - ahead) else None

    pieces = schedule.cut(loop, cuts, "a condition on the index changes there")
    for k, (piece, cut) in enumerate(zip(pieces, [*cuts, None], strict=True)):
        if not sizes.nonnegative(piece.start - piece.stop):
            decided = tree.map_expressions(body, expr.rewriter(partial(decide, cuts[:k], cut)))
            if taken := simplified(decided):
                yield tree.with_range(replace(piece, body=taken), piece.start, piece.stop)


def _wrap_arounds(loop: For, parts: list[Expr], inner: frozenset[Symbol]) -> Iterator[Size]:
    """The ends of the range in which a neighbour on a ring, such as `(i + 1) % n`, needs no division."""
    for atom in dict.fromkeys(atom for part in parts for entry in part.index for atom in entry.compounds()):
        shift = (atom.left - loop.var).constant if atom.kind == "mod" else None
        if shift and atom.right == loop.stop and atom.right.constant is None and inner.isdisjoint(atom.right.symbols):
            yield atom.right - shift if shift > 0 else sizes.size(-shift)


def usual_outcomes(statement: Statement) -> Iterator[tuple[Expr, bool]]:
    """Conditions and their usual values: checks pass, and indices are not counted from the end."""
    match statement:
        case Check(condition):
            yield from ((part, True) for part in _conjuncts(condition))
        case Let(value=Expr(op="where", args=(Expr(op="less") as is_negative, _, index))):
            if is_negative.args[0] is index and expr.as_size(is_negative.args[1]) == 0:
                yield is_negative, False


def _conjuncts(condition: Expr) -> list[Expr]:
    is_both = condition.op == "bitwise_and"
    return [part for side in condition.args for part in _conjuncts(side)] if is_both else [condition]


def simplified(block: Block) -> Block:
    """Without what is decided, and without the symbols that only stand for an index and would hide its stride."""
    block = tree.rewrite(block, _taken_side)
    inner = tree.defined_symbols(block)
    indices = ((each.symbol, expr.as_size(each.value)) for each in block if isinstance(each, Let))
    aliases = {symbol: index for symbol, index in indices if index is not None and inner.isdisjoint(index.symbols)}
    rest = tuple(each for each in block if not (isinstance(each, Let) and each.symbol in aliases))
    return simplified(tree.substitute(rest, aliases)) if aliases else block


def _with_inequalities(var: Symbol, statement: Statement) -> Block | None:
    """A branch on `i == k` changes twice."""

    def rule(part: Expr) -> Expr | None:
        if part.op not in ("equal", "not_equal") or var not in part.symbols or None in map(expr.as_size, part.args):
            return None
        if part.op == "equal":
            return expr.call("bitwise_and", expr.call("less_equal", *part.args), expr.call("greater_equal", *part.args))
        return expr.call("bitwise_or", expr.call("less", *part.args), expr.call("greater", *part.args))

    return (tree.with_expressions(statement, expr.rewriter(rule)),) if isinstance(statement, If) else None


def _taken_side(statement: Statement) -> Block | None:
    if isinstance(statement, If) and statement.condition.op == "const":
        return statement.body if statement.condition.value else statement.otherwise
    if isinstance(statement, Check) and statement.condition.op == "const" and statement.condition.value:
        return ()
    return () if isinstance(statement, For) and not statement.body and statement.stop != tree.FOREVER else None
