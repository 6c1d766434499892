"""Takes the checks of indices out of the user's innermost loops, which can then have vectors.

    for j in range(m):                      if m > 0:
        check(row[i]); check(at[i] + j)         check(row[i])
        y[row[i], at[i] + j] += x[j]   =>       if 0 <= at[i] and at[i] + m <= n: for j: y[row[i], at[i] + j] += x[j]
                                                else: the loop, with the second check

What is the same in every iteration moves out, unless it would pass another check or a store. What is affine in the
loop's index is tested once, for a version in which no index wraps or fails. Each check that is left becomes one
unsigned comparison.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from polyjit import schedule
from polyjit.ir import cost, expr, sizes, tree
from polyjit.ir.dtypes import INT64
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import Size, Symbol
from polyjit.ir.tree import Assign, Block, Check, Declare, For, If, Let, Statement
from polyjit.passes.index_sets import simplified, turning_point, usual_outcomes
from polyjit.passes.visiting import inside_out
from polyjit.polyhedral import legality
from polyjit.schedule import registers, scatters

REACH = 2**46  # beyond the indices of any array that fits in memory
MOST_OPERATIONS = 200  # in a longer body the checks matter little, and a second version is slow to compile

_SAME = "an index is the same in every iteration"

Test = tuple[Size, Size]  # that the first is at most the second


def lift_checks(block: Block) -> Block:
    return inside_out(inside_out(block, _lifted), _with_one_comparison)


def _lifted(loop: For) -> Block | None:
    if loop.mode != "plain" or loop.step != 1 or loop.stop == tree.FOREVER or loop.origin is None:
        return None
    if not all(isinstance(s, Assign | Declare | Let | Check | If) for s in tree.walk(loop.body)):
        return None
    if not any(isinstance(s, Let | Check) for s in loop.body) or cost.operations(loop.body) > MOST_OPERATIONS:
        return None
    head, rest = registers.hoist_checks(loop, _SAME)
    offsets, affine = _with_offsets(rest)
    versions = _versions(affine, rest, [offset.symbol for offset in offsets])
    if versions:
        return _if_it_runs(loop, [*head, *offsets], versions)
    return _if_it_runs(loop, head, (_reclassified(rest),)) if head else None


def _if_it_runs(loop: For, head: list[Statement], rest: Block) -> Block:
    runs = expr.less(loop.start, loop.stop)
    if not head or (runs.op == "const" and runs.value):
        return *head, *rest
    return (If(runs, (*head, *rest)),)


def _reclassified(loop: For) -> For:
    return loop if loop.kind != "sequential" or tree.holds(loop.body, Check) else legality.classified(loop)


def _with_offsets(loop: For) -> tuple[list[Let], For]:
    """Gives the `at[i]` of `at[i] + j` a symbol. The loop is then right only if that is strictly within reach."""
    offsets: dict[Expr, Let] = {}

    def affine(value: Expr, found: dict[Expr, Let]) -> Size | None:
        if (index := expr.as_size(value)) is not None or value.dtype != INT64:
            return index
        if legality.is_invariant(value, loop):
            if is_after_check and not legality.may_speculate(value, ()):
                return None
            clamped = expr.call("minimum", expr.call("maximum", value, expr.integer(-REACH)), expr.integer(REACH))
            return found.setdefault(value, tree.let("offset", clamped, -REACH, REACH)).symbol.size
        if value.op not in ("add", "subtract"):
            return None
        left, right = (affine(arg, found) for arg in value.args)
        return None if left is None or right is None else left + right if value.op == "add" else left - right

    body, is_after_check = list(loop.body), False
    for k, statement in enumerate(body):
        is_after_check |= tree.holds((statement,), Check)
        if isinstance(statement, Let) and (index := affine(statement.value, found := dict(offsets))) is not None:
            body[k], offsets = Let(statement.symbol, expr.integer(index)), found
    return list(offsets.values()), replace(loop, body=simplified(tuple(body))) if offsets else loop


def _versions(loop: For, general: For, offsets: list[Symbol]) -> Block:
    inner, settled = tree.defined_symbols(loop.body), {}
    tests = [
        test for each in offsets for test in ((sizes.size(1 - REACH), each.size), (each.size, sizes.size(REACH - 1)))
    ]
    for part, usually in (pair for statement in tree.walk(loop.body) for pair in usual_outcomes(statement)):
        test = _test(_within_reach(part), usually, loop, inner)
        if test and not sizes.nonnegative(test[0] - test[1] - 1):
            settled[part] = expr.decided(part, usually)
            tests.append(test)
    if not settled:
        return ()
    body = simplified(tree.map_expressions(loop.body, expr.rewriter(settled.get)))
    head, usual = registers.hoist_checks(replace(loop, body=body), _SAME)
    needed = (expr.call("less_equal", *map(expr.integer, test)) for test in _strictest(tests))
    holds = reduce(partial(expr.call, "bitwise_and"), needed)
    special = _if_it_runs(usual, head, (_reclassified(usual),))
    return schedule.specialise(holds, special, (general,), "no index wraps or is out of bounds")


def _test(part: Expr, usually: bool, loop: For, inner: frozenset[Symbol]) -> Test | None:
    """What makes a condition have its usual value in every iteration."""
    if change := turning_point(part, loop.var, inner):
        return (change[0], loop.start) if change[1] == usually else (loop.stop, change[0])
    if expr.claim(part) is None or part.op == "choose" or not part.symbols.isdisjoint({loop.var, *inner}):
        return None
    low, high = map(expr.as_size, part.args if part.op.startswith("less") else reversed(part.args))
    assert low is not None and high is not None
    is_strict = part.op.endswith("equal") != usually
    low, high = (low, high) if usually else (high, low)
    if not is_strict:
        return low, high
    # The 1 goes to an extent, where it cannot overflow.
    return (low, high - 1) if sizes.nonnegative(high) else (low + 1, high) if sizes.nonnegative(-low) else None


def _within_reach(part: Expr) -> Expr:
    """A check for overflow compares with a number too large for a size. A stricter one is as good as always true."""
    if part.op not in ("less_equal", "greater_equal") or part.args[1].op != "const" or part.args[1].dtype != INT64:
        return part
    limit = int(part.args[1].value)
    stricter = min(limit, REACH) if part.op == "less_equal" else max(limit, -REACH)
    return expr.call(part.op, part.args[0], expr.integer(stricter))


def _strictest(tests: list[Test]) -> list[Test]:
    """Those that do not follow from another with a side in common."""

    def implies(a: Test, b: Test) -> bool:
        return (a[0] == b[0] or a[1] == b[1]) and sizes.nonnegative(b[1] - b[0] - (a[1] - a[0]))

    kept: list[Test] = []
    for test in tests:
        if not any(implies(other, test) for other in kept):
            kept = [*(other for other in kept if not implies(test, other)), test]
    return kept


def _with_one_comparison(loop: For) -> Block | None:
    def merged(block: Block) -> Iterator[Statement]:
        statements = iter(zip(block, (*block[1:], None), strict=False))
        for statement, following in statements:
            if isinstance(statement, Check) and isinstance(following, Let) and len(statement.values) == 2:
                is_index = statement.failure.error is IndexError and {v.dtype for v in statement.values} == {INT64}
                if is_index and following.value is (index := scatters.checked_index(statement)).wrapped:
                    yield from (*index.statements, Let(following.symbol, index.at))
                    next(statements)
                    continue
            yield tree.map_blocks(statement, merged) if isinstance(statement, If) else statement

    return (replace(loop, body=tuple(merged(loop.body))),) if tree.holds(loop.body, Check) else None
