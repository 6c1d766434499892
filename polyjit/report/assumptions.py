"""The guards of a variant as tests in C, over the parameters of an exported function."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyjit.capture import Captured
from polyjit.codegen import spelling
from polyjit.codegen.scalar import UNARY, ScalarPrinter
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import FLOAT64
from polyjit.ir.interface import Apply, Constant, Define, Guard, Term
from polyjit.ir.sizes import Size, Symbol, size
from polyjit.report.conditions import RELATIONS, Wording, is_far_limit

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LIBM = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"

# Python's functions of floats as C, by name. These never raise...
_TOTAL = {
    **{name: f"({{}} {symbol} {{}})" for name, symbol in _SYMBOLS.items()},
    **{name: f"{name}({{}})" for name in ("fabs", "erf", "erfc")},
    **{name: f"!!{name}({{}})" for name in ("isnan", "isinf", "isfinite")},
    **{"neg": "(-{})", "pos": "{}", "abs": "fabs({})", "float": "(double){}", "bool": "({} != 0)"},
}
# ...and these do where they would give a result that is not finite.
_PARTIAL = {
    **{name: f"{name}({{}})" for name in _LIBM.split()},
    **{name: f"{name}({{}})" for name in ("floor", "ceil", "trunc")},
    **{"truediv": "((double){} / {})", "pow": "pow({}, {})", "round": "rint({})", "int": "trunc({})"},
}
# The questions that `orders.guard_on_layout` asks, by name.
_LAYOUTS = {
    "_shares_memory": ("pj_reshapes_in_place({0}, {1})", "a reshape {} a view"),
    "_is_contiguous": ("pj_is_dense({0}, false)", "an array {} contiguous"),
    "_is_fortran": ("(pj_is_dense({0}, true) && !pj_is_dense({0}, false))", "an array {} in Fortran order"),
}


@dataclass(frozen=True)
class Assumption:
    c: str
    words: str


class Assumptions:
    """`symbols` and `numbers` are the parameters that are not arrays, with their names."""

    def __init__(self, captured: Captured, symbols: Mapping[Symbol, str], numbers: Mapping[Term, str]) -> None:
        self._captured, self._symbols, self._numbers = captured, symbols, numbers
        self._wording, self._printer = Wording(captured.interface), ScalarPrinter(self._name)
        self._definitions = {s.symbol: s.value for s in captured.interface.steps if isinstance(s, Define)}
        # A parameter may be another name for a size, as a short axis is. The guards on that size then apply to it.
        same = ((captured.normal(value), s) for s in symbols if isinstance(value := self._definitions.get(s), Size))
        self._aliases = {value.symbol: size(s) for value, s in same if value.symbol and value.symbol not in symbols}

    def _name(self, symbol: object) -> str:
        assert isinstance(symbol, Symbol)
        return self._symbols[symbol]

    def all(self) -> list[Assumption]:
        """Raises Unsupported for a guard on the parameters that C cannot test."""
        return list(dict.fromkeys([*self._on_sizes(), *self._on_numbers()]))

    def _in_parameters(self, value: Size) -> Size | None:
        value = self._captured.normal(value).substitute(self._aliases)
        return value if value.symbols.issubset(self._symbols) else None

    def _on_sizes(self) -> Iterator[Assumption]:
        relations = [(self._in_parameters(value), test) for value, test in size_guards(self._captured)]
        for symbol in self._symbols:
            # Capture may have solved for a parameter, as a reshape does for a stride, or computed it from others.
            for other in (size(symbol), self._definitions.get(symbol)):
                if isinstance(other, Size) and (value := self._in_parameters(other)) is not None:
                    relations.append((size(symbol) - value, "zero"))
        for value, test in relations:
            if value is not None and value.constant is None:
                c = f"{self._printer.size(value).code} {RELATIONS[test]} 0"
                yield Assumption(c, self._wording.relation(value, test, self._name))

    def _on_numbers(self) -> Iterator[Assumption]:
        for guard in self._captured.interface.steps:
            if isinstance(guard, Guard) and guard.test in ("equals", "is", "type") and self._is_checked(guard.subject):
                text = self._wording.term(guard.subject)
                if isinstance(guard.subject, Apply) and guard.subject.function.__name__ in _LAYOUTS:
                    yield self._on_layout(guard.subject, guard.expected)
                elif guard.test != "type":
                    yield Assumption(self._has_value(guard), f"{text} is {guard.expected}")
                elif isinstance(guard.subject, Apply) and _name_of(guard.subject.function) in _PARTIAL:
                    *operands, result = map(self._c, [*guard.subject.args, guard.subject])
                    c = " || ".join([f"isfinite({result})", *(f"!isfinite((double){each})" for each in operands)])
                    yield Assumption(c, f"{text} raises nothing")

    def _on_layout(self, question: Apply, answer: bool) -> Assumption:
        shape, strides, *new = ([self._c(entry) for entry in getattr(part, "args", ())] for part in question.args)
        c, words = _LAYOUTS[question.function.__name__]
        test = c.format(elements("NULL", 1, shape, strides), *(elements("NULL", 1, each, []) for each in new))
        about = f"with shape ({', '.join(shape)}) and strides ({', '.join(strides)})"
        return Assumption(test if answer else f"!{test}", f"{about}, {words.format('is' if answer else 'is not')}")

    def _is_checked(self, term: Term) -> bool:
        """Whether this is computed from parameters, and from nothing else that a caller could choose."""
        leaves = [leaf for leaf in self._leaves(term) if not isinstance(leaf, Constant)]
        return bool(leaves) and all(self._is_parameter(leaf) for leaf in leaves)

    def _is_parameter(self, term: Term) -> bool:
        return term in self._numbers or (isinstance(term, Size) and self._in_parameters(term) is not None)

    def _leaves(self, term: Term) -> list[Term]:
        is_leaf = term in self._numbers or not isinstance(term, Apply)
        return [term] if is_leaf else [leaf for arg in getattr(term, "args", ()) for leaf in self._leaves(arg)]

    def _has_value(self, guard: Guard) -> str:
        subject, expected = guard.subject, guard.expected
        if isinstance(subject, Apply) and subject.function is repr:  # the very number, as in "np.float32(0.5)"
            subject, text = subject.args[0], expected.rpartition("(")[2].removesuffix(")")
            expected = text == "True" if text.endswith(("True", "False")) else _parsed(text, expected)
        if not isinstance(expected, int | float):
            raise self._untestable(subject)
        if math.isnan(expected):
            return f"isnan({self._c(subject)})"
        return f"{self._c(subject)} == {self._c(Constant(expected))}"

    def _c(self, term: Term) -> str:
        if term in self._numbers:
            return self._numbers[term]
        match term:
            case Size() if (value := self._in_parameters(term)) is not None:
                return self._printer.size(value).at(UNARY)
            case Constant(int() | float() as number):
                return f"({spelling.literal(float(number), FLOAT64)})"
            case Apply(function, args) if (form := (_TOTAL | _PARTIAL).get(_name_of(function))) is not None:
                if form.count("{}") == len(args):
                    return form.format(*map(self._c, args))
        raise self._untestable(term)

    def _untestable(self, term: Term) -> Unsupported:
        return Unsupported(
            f"it is compiled for one value of {self._wording.term(term)}, which C cannot test. "
            "Compute that outside the function, and pass it in"
        )


def elements(start: str, itemsize: int, shape: Sequence[str], strides: Sequence[str]) -> str:
    """A `pj_elements`."""
    lists = ", ".join(f"{{{', '.join(part) or 0}}}" for part in (shape, strides))
    return f"(pj_elements){{{start}, {itemsize}, {len(shape)}, {lists}}}"


def _name_of(function: Callable[..., object]) -> str:
    is_pythons = getattr(function, "__module__", "") in (operator.add.__module__, "math", "builtins")
    return function.__name__ if is_pythons else ""


def _parsed(text: str, whole: str) -> object:
    try:
        return float(np.float32(text) if whole.startswith("np.float32") else text)
    except ValueError:
        return whole


def size_guards(captured: Captured) -> list[tuple[Size, str]]:
    """Those that are left once sizes that must be equal have one name."""
    guards = (step for step in captured.interface.steps if isinstance(step, Guard) and step.test in RELATIONS)
    guards = (guard for guard in guards if not is_far_limit(guard))
    pairs = ((captured.normal(guard.subject), str(guard.test)) for guard in guards if isinstance(guard.subject, Size))
    return [pair for pair in dict.fromkeys(pairs) if pair[0].constant is None]
