"""Index-set splitting: cuts a loop where a condition on its index changes, so that no branch is left inside.

    for i in range(n + m):                         for i in range(n): y[i] = a[i]
        y[i] = a[i] if i < n else b[i - n]   =>    for i in range(n, n + m): y[i] = b[i - n]

This is what makes `concatenate`, `roll`, `pad` and triangular masks free, and lets an `if` on indices restrict a
loop's range. The condition must be affine in the index. The order of iterations does not change.

A loop whose bounds come from data, such as a row of a sparse matrix, may be too short to pay for pieces in which an
index wraps or is out of bounds. One test before it chooses a version in which neither happens.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from polyjit import schedule
from polyjit.ir import expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Monomial, Size, Symbol
from polyjit.ir.tree import Block, Check, For, If, Let, Statement
from polyjit.polyhedral import legality

FAR = 2**62  # beyond any index, and with room to add one
REACH = 2**47  # beyond the indices of any array that fits in memory


def split_index_sets(block: Block, budget: int, from_data: frozenset[Symbol] = frozenset()) -> Block:
    """`budget` is the most copies that any one statement may get."""
    result: list[Statement] = []
    for statement in block:
        pieces: Block = (statement,)
        if isinstance(statement, Let) and (statement.value.buffers or statement.value.symbols & from_data):
            from_data |= {statement.symbol}
        if isinstance(statement, For) and _may_split(statement):
            is_bounded_by_data = not from_data.isdisjoint(sizes.symbols_of([statement.start, statement.stop]))
            if is_bounded_by_data and budget > 1 and (versions := _versions(statement, budget)):
                result += versions
                continue
            pieces = tuple(_pieces(statement, budget))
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


def _pieces(loop: For, budget: int) -> Iterator[For]:
    inner = tree.defined_symbols(loop.body)
    body = tree.rewrite(loop.body, partial(_with_inequalities, loop.var))
    changes = filter(None, (turning_point(part, loop.var, inner) for part in expr.walk(*tree.all_expressions(body))))
    # The order is a guess where the sizes do not prove it. Then some conditions simply stay in short pieces.
    cuts = sorted(dict.fromkeys(at for at, _ in changes), key=lambda c: c.evaluate(dict.fromkeys(c.symbols, 1000)))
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
            if taken := tree.rewrite(decided, _taken_side):
                yield tree.with_range(replace(piece, body=taken), piece.start, piece.stop)


def _versions(loop: For, budget: int) -> Block:
    inner, settled, tests = tree.defined_symbols(loop.body), {}, []
    for part, usually in (pair for statement in tree.walk(loop.body) for pair in _usual_outcomes(statement)):
        if change := turning_point(_within_reach(part), loop.var, inner):
            low, high = (change[0], loop.start) if change[1] == usually else (loop.stop, change[0])
            settled[part] = expr.decided(part, usually)
            tests.append((low, high))
    if not settled or tree.loops(loop.body):
        return ()
    body = tree.rewrite(tree.map_expressions(loop.body, expr.rewriter(settled.get)), _taken_side)
    usual = replace(loop, body=_without_aliases(body))
    usual = legality.classified(usual) if usual.kind == "sequential" else usual
    needed = (expr.call("less_equal", *map(expr.integer, test)) for test in _strictest(tests))
    holds = reduce(partial(expr.call, "bitwise_and"), needed)
    return schedule.specialise(holds, split_index_sets((usual,), budget - 1), (loop,), "no index wraps or is too large")


def _usual_outcomes(statement: Statement) -> Iterator[tuple[Expr, bool]]:
    """Checks pass, and indices are not counted from the end."""
    match statement:
        case Check(condition):
            yield from ((part, True) for part in _conjuncts(condition))
        case Let(value=Expr(op="where", args=(Expr(op="less") as is_negative, _, index))):
            if is_negative.args[0] is index and expr.as_size(is_negative.args[1]) == 0:
                yield is_negative, False


def _within_reach(part: Expr) -> Expr:
    """A check for overflow compares with a number too large for a size. A stricter one is as good as always true."""
    if part.op not in ("less_equal", "greater_equal") or part.args[1].op != "const" or part.args[1].dtype != INT64:
        return part
    limit = int(part.args[1].value)
    stricter = min(limit, REACH) if part.op == "less_equal" else max(limit, -REACH)
    return expr.call(part.op, part.args[0], expr.integer(stricter))


def _conjuncts(condition: Expr) -> list[Expr]:
    is_both = condition.op == "bitwise_and"
    return [part for side in condition.args for part in _conjuncts(side)] if is_both else [condition]


def _strictest(tests: list[tuple[Size, Size]]) -> list[tuple[Size, Size]]:
    """Those of the tests `low <= high` that do not follow from another."""
    kept: list[tuple[Size, Size]] = []
    for low, high in tests:
        if not any(sizes.nonnegative(high - low - (b - a)) for a, b in kept):
            kept = [*((a, b) for a, b in kept if not sizes.nonnegative(b - a - (high - low))), (low, high)]
    return kept


def _without_aliases(block: Block) -> Block:
    """A symbol that only stands for an index would hide its stride."""
    for k, statement in enumerate(block):
        if isinstance(statement, Let) and (index := expr.as_size(statement.value)) is not None:
            return *block[:k], *_without_aliases(tree.substitute(block[k + 1 :], {statement.symbol: index}))
    return block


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
