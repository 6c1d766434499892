"""How a compiled variant meets its callers: the guards that admit a call, and how results are put together."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from polyjit.ir.dtypes import DType
from polyjit.ir.encoding import PLAIN, Encoding
from polyjit.ir.sizes import Size, Symbol


@dataclass(frozen=True)
class Source:
    """A path to a value outside the function, which each call follows anew."""

    step: Literal["args", "kwargs", "item", "attribute", "result"]  # a "result" is the value of an `Apply`
    parent: Source | Constant | Apply | None = None
    key: Any = None
    label: str = field(default="", compare=False)  # what the user calls it

    def item(self, key: Hashable, label: str = "") -> Source:
        return Source("item", self, key, label or f"{self.label}[{key!r}]")

    def attribute(self, name: str, label: str = "") -> Source:
        return Source("attribute", self, name, label or f"{self.label}.{name}")


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any
    label: str = ""

    def item(self, key: Hashable, label: str = "") -> Source:
        return Source("item", self, key, label or str(key))

    def attribute(self, name: str, label: str = "") -> Source:
        return Source("attribute", self, name, label or f"{self.label}.{name}")


@dataclass(frozen=True, eq=False)
class Apply:
    function: Callable[..., object]
    args: tuple[Term, ...]


@dataclass(frozen=True)
class Output:
    """One of the graph's outputs, as a new array."""

    position: int


# An expression that is evaluated in Python, before or after the compiled code runs.
Term = Source | Constant | Apply | Output | Size


GuardTest = Literal["type", "is", "equals", "length", "keys", "lacks", "array", "has", "zero", "nonzero", "nonnegative"]


@dataclass(frozen=True, eq=False)
class Property:
    """Something that holds of an immutable value. The `example` has it, so a call that brings that one is not asked."""

    holds: Callable[[object], bool]
    example: object
    text: str


@dataclass(frozen=True, eq=False)
class Guard:
    """A condition on a call. The tests:

    `type` and `is`: by identity. `equals`: by value. `length` and `keys`: of a container. `lacks`: a key.
    `array`: the `(type, dtype, ndim)` expected. `has`: a `Property`. `zero`, `nonzero`, `nonnegative`: of a size, and
    `expected` may say so in words.
    """

    test: GuardTest
    subject: Term
    expected: Any = None


@dataclass(frozen=True, eq=False)
class Define:
    """Gives a symbol its value for this call."""

    symbol: Symbol
    value: Term


@dataclass(frozen=True, eq=False)
class ArrayArgument:
    """An array whose header the compiled code reads and checks for itself."""

    source: Term
    dtype: DType
    order: tuple[int, ...]  # its axes from the outermost in memory to the innermost
    strides: tuple[Size, ...]  # in that order and in the encoding's unit; a constant is what it must be
    written: bool
    # Arrays that overlap share one input of the graph, which starts where the first of them does.
    input: int
    flat: bool  # that input is plain memory, which the graph addresses by these strides
    encoding: Encoding = PLAIN

    @property
    def is_dense(self) -> bool:
        """Whether the elements of the innermost axis lie side by side."""
        return not self.strides or self.strides[-1].constant is not None


@dataclass(frozen=True, eq=False)
class ScalarArgument:
    source: Term
    input: int


@dataclass(frozen=True, eq=False)
class Interface:
    steps: tuple[Guard | Define, ...]  # in order: each may rely on those before it
    arrays: tuple[ArrayArgument, ...]
    scalars: tuple[ScalarArgument, ...]
    reported: tuple[tuple[Symbol, int], ...]  # sizes that come from data, and the output that holds each
    result: Term
    # An object with `acquire` and `release`. It is held while the compiled code runs, except while that calls Python.
    locks: Term | None = None
