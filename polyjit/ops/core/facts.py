"""Questions about symbolic sizes, answered from this call's values and recorded as guards."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.interface import Apply, Constant, Define, Guard, Source, Term
from polyjit.ir.sizes import Atom, Compound, Size, SizeLike, Symbol, size


class NotConstant(Unsupported):
    def __init__(self, reason: str = "") -> None:
        super().__init__(
            reason
            or "a constant is needed where the value depends on data or on a loop index; "
            "pass it as an argument, or choose among constants with `if`"
        )


class Facts:
    """A size is *known* if it can be computed on entry. Loop indices and sizes from data are not."""

    def __init__(self) -> None:
        self.steps: list[Guard | Define] = []
        self.arguments: dict[str, object] = {}  # the real `args` and `kwargs` of this call
        self.assumed: list[Size] = []  # nonnegative inside the loops and branches being captured
        # The most that a count from data can be. As its symbol's bound, this would size every array that has it.
        self._ceilings: dict[Symbol, Size] = {}
        self._values: dict[Symbol, int] = {}
        self._typical: dict[Symbol, int] = {}
        self._solved: dict[Atom, Size] = {}
        self._normal_forms: dict[Size, Size] = {}  # since the last equality
        self._signs: dict[Size, bool] = {}  # whether these are nonnegative, which is proved or guarded already
        self._guarded: set[tuple[str, Size]] = set()

    def define(self, name: str, value: int, term: Term, lower: int | None = None, typical: int = 0) -> Size:
        symbol = Symbol(name, lower)
        self._values[symbol] = value
        self._typical[symbol] = typical or max(value, 2)
        self.steps.append(Define(symbol, term))
        return size(symbol)

    def bounded(self, name: str, value: Size, lower: int, upper: int | None) -> Size:
        """A symbol for `value` that carries a range. This call must be within it, and later ones are guarded."""
        is_within = self.at_least(value, lower) and (upper is None or self.at_least(upper, value))
        assert is_within
        symbol = Symbol(name, lower, upper)
        self._values[symbol], self._typical[symbol] = self.value(value), self.typical(value)
        self.steps.append(Define(symbol, value))
        return size(symbol)

    def narrow(self, symbol: Symbol, lower: int, upper: int | None = None) -> None:
        """Hold later calls to a range that this one is in. A symbol that carries it takes the place of this one."""
        self._eliminate(symbol, self.bounded(symbol.name, size(symbol), lower, upper))

    def normal(self, value: SizeLike) -> Size:
        """The size in terms of the symbols that remain after every equality so far."""
        given = value = size(value)
        if (found := self._normal_forms.get(given)) is not None:
            return found
        for _ in range(len(self._solved)):
            previous, value = value, value.substitute(self._solved)
            if value is previous:
                break
        self._normal_forms[given] = value
        return value

    def limit(self, count: Size, most: Size | None) -> None:
        if count.symbol and most is not None and count.symbol not in most.symbols and not self.known(count):
            self._ceilings.setdefault(count.symbol, most)

    def most(self, value: Size, varies: Callable[[Symbol], bool]) -> Size | None:
        """An upper bound that is free of every symbol that `varies`, or None if we find none."""
        while symbols := sizes.in_order(filter(varies, (value := self.normal(value)).symbols)):
            last = symbols[-1]
            capped = Symbol(last.name, last.lower, self._ceilings.get(last, last.upper))
            if (bound := sizes.extreme(value.substitute({last: size(capped)}), capped, largest=True)) is None:
                return None
            value = bound
        return value

    @contextmanager
    def assuming_nothing(self) -> Iterator[None]:
        assumed, self.assumed = self.assumed, []
        try:
            yield
        finally:
            self.assumed = assumed

    def evident(self, claim: Size) -> bool:
        """Whether `claim >= 0` follows from the loops and branches around, with no guard."""
        return any(sizes.nonnegative(self.normal(claim - fact)) for fact in (sizes.ZERO, *self.assumed))

    def known(self, value: SizeLike) -> bool:
        return all(symbol in self._values for symbol in self.normal(value).symbols)

    def value(self, value: SizeLike) -> int:
        """The value in this call, which promises nothing about other calls."""
        if not self.known(value):
            raise NotConstant
        return self.normal(value).evaluate(self._values)

    def evaluate(self, term: Term) -> Any:
        """The value of a term on entry to this call."""
        match term:
            case Size():
                return self.value(term)
            case Constant(value):
                return value
            case Apply(function, args):
                return function(*map(self.evaluate, args))
            case Source(step, None):
                return self.arguments[step]
            case Source(step, parent, key) if parent is not None:
                owner = self.evaluate(parent)
                return owner if step == "result" else owner[key] if step == "item" else getattr(owner, key)
        raise NotConstant

    def typical(self, value: Size) -> int:
        """A stand-in value in which no axis is short, for choices of layout that must suit every call."""
        return value.evaluate({symbol: self._typical.get(symbol, 2) for symbol in value.symbols})

    def same(self, a: SizeLike, b: SizeLike) -> bool:
        """Whether two sizes are equal in every call. Adds no guard."""
        return a is b or self.normal(a).terms == self.normal(b).terms

    def specialise(self, value: SizeLike) -> int:
        constant = self.value(value)
        self.equal(value, constant)
        return constant

    def equal(self, a: SizeLike, b: SizeLike) -> bool:
        if self.same(a, b):
            return True
        difference = self.normal(size(a) - b)
        if difference.constant is not None:
            return difference == 0
        if sizes.nonnegative(difference - 1) or sizes.nonnegative(-difference - 1):
            return False
        if self.value(difference) != 0:
            self._guard(Guard("nonzero", difference))
            return False
        self._guard(Guard("zero", difference))
        self._solve(difference)
        return True

    def at_least(self, a: SizeLike, b: SizeLike) -> bool:
        difference = self.normal(size(a) - b)
        if (holds := self._signs.get(difference)) is not None:
            return holds
        holds = self._signs[difference] = self.value(difference) >= 0
        claim = difference if holds else -difference - 1
        if not sizes.nonnegative(claim):
            self._guard(Guard("nonnegative", claim))
        return holds

    def always_at_least(self, a: SizeLike, b: SizeLike) -> bool:
        """Whether `a >= b` in every iteration and for all data. For known sizes this is `at_least`."""
        difference = self.normal(size(a) - b)
        if self.known(difference):
            return self.at_least(difference, 0)
        claims = [difference, *(difference - fact for fact in self.assumed)]
        least = [self._least(claim) for claim in claims]
        bounds = [bound for bound in least if bound is not None]
        if any(map(sizes.nonnegative, bounds)):
            return True
        return bool(bounds) and self.at_least(max(bounds, key=self.value), 0)

    def _least(self, value: Size) -> Size | None:
        # One symbol at a time, because its bounds were written before the latest equalities.
        while unknown := [s for s in sizes.in_order(self.normal(value).symbols) if s not in self._values]:
            bound = sizes.extreme(self.normal(value), unknown[-1], largest=False)
            if bound is None:
                return None
            value = bound
        return self.normal(value)

    def _guard(self, guard: Guard) -> None:
        assert isinstance(guard.subject, Size)
        if (guard.test, guard.subject) not in self._guarded:
            self._guarded.add((guard.test, guard.subject))
            self.steps.append(guard)

    def _eliminate(self, atom: Atom, solution: Size) -> None:
        self._solved[atom] = solution
        self._normal_forms.clear()

    def _solve(self, zero: Size) -> None:
        """Use an equation to eliminate one atom."""
        solutions: list[tuple[Atom, Size]] = []
        for atom in reversed(zero.atoms):
            slope, rest = zero.split(atom)
            step = slope.constant
            if step and rest % step == 0 and atom not in rest.symbols and atom not in set(rest.compounds()):
                solutions.append((atom, -rest // step))
        if solutions:
            atom, solution = max(solutions, key=lambda pair: _preference(*pair))
            self._eliminate(atom, solution)
            return
        # In d == h * (d // h), naming the quotient turns d into a plain product.
        for atom in zero.atoms:
            if isinstance(atom, Compound) and atom.kind == "div" and self.at_least(atom, 0):
                self._eliminate(atom, self.define("q", self.value(atom), size(atom), lower=0))
                self._solve(self.normal(zero))
                return


def _preference(atom: Atom, solution: Size) -> tuple[bool, ...]:
    """Best be rid of a division, then keep sizes evidently nonnegative, and then keep a symbol that has a range."""
    has_range = isinstance(atom, Symbol) and (atom.upper is not None or atom.lower not in (None, 0))
    return isinstance(atom, Compound), sizes.nonnegative(solution), not has_range
