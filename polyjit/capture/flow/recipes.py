"""Turns a `Computed` value into a Python function of its leaves, as an effect may need it millions of times."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from polyjit.capture.flow.computed import Computed
from polyjit.capture.values.protocol import as_function
from polyjit.ir.dtypes import FLOAT16, DType
from polyjit.ir.interface import Apply, Constant, Output, Term
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.numpy import delegation

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float}


class Recipe:
    """`make(*objects, *operands)` gives the value.

    `objects` are terms that each call evaluates on entry. `operands` are the leaves in the back end's dtypes, and those
    without axes arrive as Python numbers.
    """

    def __init__(self, value: Computed) -> None:
        self._leaves = value._leaves
        self.objects: list[Term] = []
        self._lines: list[str] = []
        self._namespace: dict[str, object] = {}  # no text of the user's enters the code: values go by name
        self._arrays: dict[int, str] = {}
        self._result = self._code(value._term)

    def operands(self) -> list[Array]:
        return [delegation.plain(leaf if _is_plain(leaf.dtype) else leaf[None]) for leaf in self._leaves]

    @cached_property
    def make(self) -> Callable[..., Any]:
        names = [*(f"o{k}" for k in range(len(self.objects))), *(f"a{k}" for k in range(len(self._leaves)))]
        text = "\n  ".join([f"def make({', '.join(names)}):", *self._lines, f"return {self._result}"])
        exec(compile(text, "<polyjit value>", "exec"), self._namespace)
        return as_function(self._namespace.pop("make"))

    def _constant(self, value: object) -> str:
        self._namespace[name := f"c{len(self._namespace)}"] = value
        return name

    def _assign(self, code: str) -> str:
        self._lines.append(f"{(name := f'v{len(self._lines)}')} = {code}")
        return name

    def _code(self, term: Term) -> str:
        match term:
            case Constant(value):
                return self._constant(value)
            case Output(position):
                return self._leaf(position)
            case Apply(function, (operand,)) if (k := self._number(operand)) is not None and (
                function is _PYTHON_TYPES[self._leaves[k].dtype.kind]
            ):
                return f"a{k}"
            case Apply() if (k := self._number(term)) is not None:
                return self._leaf(k)
            case Apply(function, args):
                items = "".join(f"{self._code(arg)}, " for arg in args)
                return self._assign(f"({items})" if function is layout.pack else f"{self._constant(function)}({items})")
        self.objects.append(term)
        return f"o{len(self.objects) - 1}"

    def _number(self, term: Term) -> int | None:
        """The leaf that this is, if that arrives as a Python number."""
        match term:
            case Apply(operator.getitem, (inner, Constant(key))) if type(key) is tuple and not key:
                return self._number(inner)
            case Output(k) if not self._leaves[k].ndim and _is_plain(self._leaves[k].dtype):
                return k
        return None

    def _leaf(self, k: int) -> str:
        if k not in self._arrays:
            leaf = self._leaves[k]
            if not _is_plain(leaf.dtype):
                code = f"{self._constant(_restored)}(a{k}, {self._constant(leaf.dtype)})"
            else:
                code = f"a{k}.copy()" if leaf.ndim else f"{self._constant(leaf.dtype.type)}(a{k})"
            self._arrays[k] = self._assign(code)  # a copy, as a log record may keep it
        return self._arrays[k]


def _is_plain(dtype: DType) -> bool:
    return dtype.kind != "c" and dtype != FLOAT16


def _restored(parts: np.ndarray, dtype: DType) -> object:
    """A complex or float16 leaf. It comes with a first axis of one, so that even a number is an array."""
    return delegation.imported(0, dtype, False, False)([parts]).copy()[0]
