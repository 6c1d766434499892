"""The derivative of each elementwise function."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from polyjit.ir.dtypes import DType
from polyjit.ir.graph import Node
from polyjit.transforms.builder import Builder
from polyjit.transforms.markers import VARIABLE


@dataclass(frozen=True, eq=False)
class Value:
    """A node with operators, so that the formulas read as such."""

    build: Builder
    node: Node

    def __add__(self, other: Operand) -> Value:
        return call("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> Value:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return call("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return call("divide", self, other)

    def __neg__(self) -> Value:
        return call("negative", self)


Operand = Value | float


def call(function: str, *operands: Operand, dtype: DType | None = None) -> Value:
    """A number takes the type of the last value."""
    model = next(operand for operand in reversed(operands) if isinstance(operand, Value))
    nodes = (o.node if isinstance(o, Value) else model.build.const(o, model.node.dtype) for o in operands)
    return Value(model.build, model.build.apply(function, *nodes, dtype=dtype))


def _share(g: Value, winner: Value, loser: Value) -> Value:
    """The part of the gradient of a maximum that goes to one side. A tie halves it."""
    return call("where", call("greater", winner, loser), g, call("where", call("equal", winner, loser), g * 0.5, 0))


def _power(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    # At a zero base, neither 0 * 0 ** -1 nor 0 * log(0) may become NaN.
    zero = call("equal", a, 0)
    lowered = call("where", call("bitwise_and", zero, call("equal", b, 0)), 1, b - 1)
    return g * b * call("power", a, lowered), g * y * call("log", call("where", zero, 1, a))


def _arctan2(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    radius = call("hypot", a, b)
    return g * (b / radius) / radius, -(g * (a / radius) / radius)


def _hypot(g: Value, y: Value, a: Value, b: Value) -> tuple[Value, Value]:
    radius = call("where", call("equal", y, 0), 1, y)
    return g * (a / radius), g * (b / radius)


def _bell(g: Value, x: Value) -> Value:
    return g * call("exp", -(x * x)) * (2 / math.sqrt(math.pi))


def _complex(real: Operand, imag: Operand, like: Value) -> Value:
    return call("complex", real, imag, dtype=like.node.dtype)


def _part(name: str, z: Value, like: Value) -> Value:
    return call(name, z, dtype=like.node.dtype)


# From the cotangent `g`, the result `y` and the operands, to the cotangent of each operand. What is broadcast most
# often is the last factor, which a sum can then leave out of its terms.
FORMULAS: dict[str, Callable[..., tuple[Value | None, ...]]] = {
    VARIABLE: lambda g, y, x: (g,),
    "copy": lambda g, y, x: (g,),
    "cast": lambda g, y, x: (Value(g.build, g.build.cast(g.node, x.node.dtype)),),
    "real": lambda g, y, z: (_complex(g, 0, z),),
    "imag": lambda g, y, z: (_complex(0, -g, z),),
    "complex": lambda g, y, a, b: (_part("real", g, a), -_part("imag", g, b)),
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "negative": lambda g, y, x: (-g,),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g * y / b)),
    "fma": lambda g, y, a, b, c: (g * b, g * a, g),
    "remainder": lambda g, y, a, b: (g, -(g * call("floor_divide", a, b))),
    "fmod": lambda g, y, a, b: (g, -(g * call("rint", (a - y) / b))),
    "where": lambda g, y, test, a, b: (None, call("where", test, g, 0), call("where", test, 0, g)),
    "absolute": lambda g, y, x: (call("where", call("less", x, 0), -g, g),),
    "copysign": lambda g, y, a, b: (g * call("copysign", 1, a) * call("copysign", 1, b), None),
    "maximum": lambda g, y, a, b: (_share(g, a, b), _share(g, b, a)),
    "minimum": lambda g, y, a, b: (_share(g, b, a), _share(g, a, b)),
    "sqrt": lambda g, y, x: (g * 0.5 / y,),
    "cbrt": lambda g, y, x: (g / (y * y * 3),),
    "power": _power,
    "hypot": _hypot,
    "exp": lambda g, y, x: (g * y,),
    "exp2": lambda g, y, x: (g * y * math.log(2),),
    "expm1": lambda g, y, x: (g * call("exp", x),),
    "log": lambda g, y, x: (g / x,),
    "log2": lambda g, y, x: (g / (x * math.log(2)),),
    "log10": lambda g, y, x: (g / (x * math.log(10)),),
    "log1p": lambda g, y, x: (g / (x + 1),),
    "erf": lambda g, y, x: (_bell(g, x),),
    "erfc": lambda g, y, x: (-_bell(g, x),),
    "sin": lambda g, y, x: (g * call("cos", x),),
    "cos": lambda g, y, x: (-(g * call("sin", x)),),
    "tan": lambda g, y, x: (g * (y * y + 1),),
    "arcsin": lambda g, y, x: (g / call("sqrt", (1 - x) * (x + 1)),),
    "arccos": lambda g, y, x: (-(g / call("sqrt", (1 - x) * (x + 1))),),
    "arctan": lambda g, y, x: (g / (x * x + 1),),
    "arctan2": _arctan2,
    "sinh": lambda g, y, x: (g * call("cosh", x),),
    "cosh": lambda g, y, x: (g * call("sinh", x),),
    "tanh": lambda g, y, x: (g * ((1 - y) * (y + 1)),),
    "arcsinh": lambda g, y, x: (g / call("hypot", x, 1),),
    "arccosh": lambda g, y, x: (g / (call("sqrt", x - 1) * call("sqrt", x + 1)),),
    "arctanh": lambda g, y, x: (g / ((1 - x) * (x + 1)),),
}
