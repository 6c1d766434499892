"""Whether different iterations can touch one element. Most cases are settled by the indices' form, without ISL."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from polyjit.ir import sizes
from polyjit.ir.expr import Expr
from polyjit.ir.sizes import OPERANDS, Size, Symbol
from polyjit.polyhedral.relations import Instances, Notation, earlier_to_later


def _apart(a: Size, b: Size, var: Symbol, varies: Callable[[Symbol], bool]) -> bool:
    """Whether one step of `var` outweighs all that the symbols inside can add, as in `i * m + j`."""
    slope = a.slope(var)
    if slope is None or slope == 0 or slope != b.slope(var) or any(map(varies, slope.symbols)):
        return False
    step = slope if sizes.nonnegative(slope) else -slope
    if _never_meet(a - b, step, var) and not any(map(varies, a.symbols - {var})):
        return True

    def stays_below(lower: Size, upper: Size) -> bool:
        high = sizes.bound_over(lower.split(var)[1], varies, largest=True)
        low = sizes.bound_over(upper.split(var)[1], varies, largest=False)
        if high is None or low is None or var in high.symbols | low.symbols:
            return False
        return sizes.nonnegative(low + step - high - 1)

    return stays_below(a, b) and (a == b or stays_below(b, a))


def _never_meet(gap: Size, step: Size, var: Symbol) -> bool:
    """Whether two indices are further apart than all the steps of `var` reach, as `i` and `i + 3` in `range(3)`."""
    if not gap.constant or var.lower is None or var.upper is None:
        return False
    reach = (step * (var.upper - var.lower)).constant
    return reach is not None and abs(gap.constant) > abs(reach)


def evidently_apart(a: Expr, b: Expr, var: Symbol, inner: frozenset[Symbol]) -> bool:
    """Whether two accesses differ whenever `var` does, whatever values the `inner` symbols take."""
    varies = inner.union(OPERANDS).__contains__
    return any(_apart(left, right, var, varies) for left, right in zip(a.index, b.index, strict=True))


def meetings(iterators: tuple[Symbol, ...], write: Expr, other: Expr) -> tuple[bool, bool]:
    """Whether `other` may touch an element that an earlier instance wrote, and one that a later instance will."""
    if all(evidently_apart(write, other, var, frozenset(iterators[k + 1 :])) for k, var in enumerate(iterators)):
        return False, False
    space = Instances("S", iterators)
    pairs = Notation().same_element(space, write, space, other, bounded=True)
    return not earlier_to_later(pairs).is_empty(), not earlier_to_later(pairs.reverse()).is_empty()


def with_bounds(symbols: Iterable[Symbol], counters: set[Symbol]) -> set[Symbol]:
    """The counters among these symbols, and those that their ranges depend on."""
    found = counters.intersection(symbols)
    bounds = sizes.symbols_of(bound for symbol in found for bound in (symbol.lower, symbol.upper) if bound)
    return found | with_bounds(bounds, counters) if found else found
