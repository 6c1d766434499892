"""Guards and terms as straight-line Python, so that admitting a call costs a few comparisons."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable
from typing import Any

from polyjit.ir import sizes
from polyjit.ir.interface import Apply, Constant, Define, Guard, Output, Source, Term
from polyjit.ir.sizes import Compound, Size, Symbol

MISS: Any = object()  # what a variant returns for a call that is not its own
MAX_BRACKETS = 32
MAX_SPLITS = 4  # of one guard into cases, since each can double its text


class Script:
    """The text of a function of `args` and `kwargs`. No text of the user's enters it: values go by name."""

    def __init__(self, steps: Iterable[Guard | Define]) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"MISS": MISS}
        self.outputs: dict[int, str] = {}
        self._names: dict[Any, str] = {}
        self._definitions = {step.symbol: step.value for step in steps if isinstance(step, Define)}

    def constant(self, value: Any) -> str:
        self.namespace[name := f"c{len(self.namespace)}"] = value
        return name

    def assign(self, key: Any, code: str) -> str:
        self._names[key] = name = f"v{len(self._names)}"
        self.lines.append(f"{name} = {code}")
        return name

    def symbol(self, symbol: Symbol) -> str:
        if symbol not in self._names:
            code = self.term(self._definitions[symbol])
            self._names[symbol] = code if code.isidentifier() else self.assign(symbol, code)
        return self._names[symbol]

    def _shortened(self, code: str) -> str:
        """Python's parser takes only so many nested brackets."""
        return code if code.count("(") < MAX_BRACKETS else self._names.get(code) or self.assign(code, code)

    def term(self, term: Term) -> str:
        """Code for the value. What it needs first is added to the lines, once."""
        if isinstance(term, Size):
            return sizes.python_text(term, self.symbol, safe=True, shorten=self._shortened)
        if isinstance(term, Output):
            return self.outputs[term.position]
        if term in self._names:
            return self._names[term]
        match term:
            case Constant(value):
                self._names[term] = self.constant(value)
                return self._names[term]
            case Apply(function, args):
                return self.assign(term, f"{self.constant(function)}({', '.join(map(self.term, args))})")
            case Source("result", parent) if parent:
                return self.term(parent)
            case Source("item", parent, key) if parent:
                return self.assign(term, f"{self.term(parent)}[{key if type(key) is int else self.constant(key)}]")
            case Source("attribute", parent, name) if parent:
                plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
                owner = self.term(parent)
                return self.assign(term, f"{owner}.{name}" if plain else f"getattr({owner}, {self.constant(name)})")
        return term.step

    def fails(self, guard: Guard) -> str:
        """The condition under which a guard does not hold."""
        if guard.test == "nonnegative":
            assert isinstance(guard.subject, Size)
            return self._negative(guard.subject)
        if guard.test in ("zero", "nonzero"):
            assert isinstance(guard.subject, Size)
            return self._compared(guard.subject, "!=" if guard.test == "zero" else "==")
        subject = self.term(guard.subject)
        if guard.test == "array":
            kind, dtype, ndim = map(self.constant, guard.expected)
            other_dtype = (
                f"{subject}.dtype is not {dtype} and ({subject}.dtype != {dtype} or {subject}.dtype.num != {dtype}.num)"
            )
            return f"type({subject}) is not {kind} or {subject}.ndim != {ndim} or ({other_dtype})"
        if guard.test == "has":
            example, holds = self.constant(guard.expected.example), self.constant(guard.expected.holds)
            return f"{subject} is not {example} and not {holds}({subject})"
        if guard.test == "keys" and not guard.expected:
            return subject
        return _FAILS[guard.test].format(subject, self.constant(guard.expected))

    def _negative(self, value: Size, splits: int = MAX_SPLITS) -> str:
        """Spells out a minimum or a maximum, because a comparison is far cheaper than a call."""
        if splits and (found := cases(value)):
            needs_both, sides = found
            tests = (self._negative(side, splits - 1) for side in sides)
            return f"({(' or ' if needs_both else ' and ').join(tests)})"
        return self._compared(value, "<")

    def _compared(self, value: Size, relation: str) -> str:
        """With zero. `a - b < 0` is written `a < b`."""
        left = Size({monomial: factor for monomial, factor in value.terms if factor > 0})
        return f"{self.term(left)} {relation} {self.term(left - value)}"

    def guard_all(self, steps: Iterable[Guard | Define], verdict: Callable[[Guard], str] = lambda _: "MISS") -> None:
        for guard in (step for step in steps if isinstance(step, Guard)):
            condition = self.fails(guard)
            self.lines.append(f"if {condition}: return {verdict(guard)}")

    def missing_on_error(self) -> None:
        """What has been written so far follows paths that may be gone, and computes what may raise."""
        self.lines = ["try:", *(f"  {line}" for line in self.lines), "except Exception:", "  return MISS"]

    def function(self, name: str, parameters: str = "") -> Callable[..., Any]:
        text = "\n".join([f"def function(args, kwargs, {parameters}):", *(f"  {line}" for line in self.lines)])
        exec(compile(text, f"<polyjit {name}>", "exec"), self.namespace)
        function: Callable[..., Any] = self.namespace.pop("function")
        return function


def cases(value: Size) -> tuple[bool, list[Size]] | None:
    """For a size with a minimum or a maximum: whether both of two simpler ones must be nonnegative, or just one."""
    for atom in value.atoms:
        slope, rest = value.split(atom)
        if isinstance(atom, Compound) and atom.kind in ("min", "max") and slope.constant:
            return (atom.kind == "min") == (slope.constant > 0), [
                slope * side + rest for side in (atom.left, atom.right)
            ]
    return None


_FAILS = {
    "type": "type({}) is not {}",
    "is": "{} is not {}",
    "equals": "{} != {}",
    "length": "len({}) != {}",
    "keys": "tuple({}) != {}",
    "lacks": "{1} in {0}",
}


def checker(steps: tuple[Guard | Define, ...]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """A function that gives the first guard that fails, `MISS` if one cannot be evaluated, or else None."""
    script = Script(steps)
    script.guard_all(steps, script.constant)
    script.missing_on_error()
    return script.function("guards")


def sizes_of(steps: tuple[Guard | Define, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[Symbol, int]:
    """The value of each symbol in one call."""
    symbols = [step.symbol for step in steps if isinstance(step, Define)]
    return dict(zip(symbols, evaluate(map(sizes.size, symbols), steps, args, kwargs), strict=True))


def evaluate(
    terms: Iterable[Term], steps: tuple[Guard | Define, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    """The values of these terms in one call."""
    script = Script(steps)
    values = ", ".join(map(script.term, terms))
    script.lines.append(f"return [{values}]")
    return list(script.function("values")(args, kwargs))
