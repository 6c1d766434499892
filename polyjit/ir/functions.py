"""The scalar functions that both levels of the IR apply. Most are named after NumPy's ufuncs.

Operands have one type, which is also the result's, except that comparisons give a boolean, `where` takes
one first, `cast` gives any type, and `bitcast` one of the same width. Booleans take only the bitwise functions.
"""

from __future__ import annotations

from dataclasses import dataclass

from polyjit.ir import dtypes
from polyjit.ir.dtypes import DType, Number

COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])

# About one instruction each, and exact, so computing one twice costs little and changes nothing.
CHEAP = COMPARISONS | {
    *("add", "subtract", "multiply", "negative", "absolute", "maximum", "minimum", "fma"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    *("floor", "ceil", "trunc", "rint", "copysign", "where", "cast", "bitcast", "byteswap", "copy"),
    "capped",  # the minimum of two `uint64`, which is nearly always the first
}
DIVISIONS = frozenset(["divide", "sqrt", "floor_divide", "remainder", "fmod", "gcd", "nextafter"])
TRANSCENDENTAL = frozenset(
    [
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt", "hypot", "erf", "erfc"),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
        *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    ]
)
# On integers, these have quicker vector forms where all lanes share the second operand.
QUICK_BY_SCALAR = frozenset(["floor_divide", "remainder", "left_shift", "right_shift"])
FUNCTIONS = CHEAP | DIVISIONS | TRANSCENDENTAL

# Associative and commutative, up to rounding.
REDUCERS = frozenset(["add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"])


@dataclass(frozen=True)
class Custom:
    """A function that the user wrote in C. The IR names it by its whole definition."""

    name: str
    parameters: tuple[str, ...]
    expression: str

    @property
    def function(self) -> str:
        return f"{self.name}({', '.join(self.parameters)}) = {self.expression}"

    @staticmethod
    def parse(function: str) -> Custom | None:
        head, found, expression = function.partition(") = ")
        name, _, parameters = head.partition("(")
        return Custom(name, tuple(parameters.split(", ")), expression) if found else None


def exists(function: str) -> bool:
    return function in FUNCTIONS or Custom.parse(function) is not None


def cost(function: str) -> int:
    """Roughly the time of one application, in additions."""
    return 1 if function in CHEAP else 6 if function in DIVISIONS else 16


def may_reorder(reducer: str, dtype: DType) -> bool:
    """Whether its operands may come in any order. A product of floats may then overflow, or miss its first zero."""
    return reducer != "multiply" or dtype.kind != "f"


def identity(reducer: str, dtype: DType) -> Number:
    if reducer in ("maximum", "minimum"):
        return dtypes.limits(dtype)[reducer == "minimum"]
    return dtypes.convert({"multiply": 1, "bitwise_and": -1}.get(reducer, 0), dtypes.INT64, dtype)


def neutral(reducer: str, dtype: DType) -> Number:
    """The operand that changes no value at all. A sum starts from 0.0, but adding that would flip a -0.0."""
    return -0.0 if reducer == "add" and dtype.kind == "f" else identity(reducer, dtype)
