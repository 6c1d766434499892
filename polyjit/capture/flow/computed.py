"""Values that only Python can make, such as formatted text and exceptions.

`f"{x.mean():.3f} at {name}"` becomes a term over the caller's `name` and one *leaf*, the mean. Compiled code computes
and carries only the leaves. Python evaluates the term where the value is needed: in an effect, in an exception or in
the result. A value that is never needed costs nothing.
"""

from __future__ import annotations

import dataclasses
import types
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Self

import numpy as np

from polyjit.capture.flow import deferred, results
from polyjit.capture.state import current
from polyjit.capture.values import instances
from polyjit.capture.values.protocol import Borrowed, Form, Parts, Results, StandIn, Value, describe_parts
from polyjit.errors import Unsupported
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Output, Term
from polyjit.ir.sizes import Size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.tracer import facts

# The program cannot change these, so Python may read them at any time.
_UNCHANGING_TYPES = (type, types.ModuleType, types.FunctionType, BaseException)
_UNCHANGING_MODULES = ("pathlib", "datetime", "decimal", "fractions", "uuid", "logging")


class Computed(StandIn):
    def __init__(self, kind: type, term: Term, leaves: Sequence[Array]) -> None:
        """`Output(k)` in the term is leaf number `k`."""
        self._type, self._term, self._leaves = kind, term, tuple(leaves)

    @classmethod
    def call(cls, kind: type, function: Callable[..., object], /, *args: Value, **kwargs: Value) -> Self:
        """`function(*args, **kwargs)`, of the arguments as they are now. It must have no effect."""
        snapshot = Snapshot()
        terms = tuple(map(snapshot.describe, args))
        if kwargs:
            function, terms = _call, (Constant(function), layout.tuple_term(terms), snapshot.describe(kwargs))
        return cls(kind, Apply(function, terms), snapshot.leaves)

    def _take_apart(self) -> Parts:
        # The first item is there only to give the form a key that holds the term.
        keys = (_structure(self._term), *range(len(self._leaves)))
        return Form(self._type, keys, self._rebuild), [None, *self._leaves]

    def _rebuild(self, items: dict[Hashable, Value]) -> Self:
        return type(self)(self._type, self._term, [as_array(leaf) for leaf in list(items.values())[1:]])

    def _result(self, results: Results) -> Term:
        leaves = list(map(results.term, self._leaves))
        return _replaced(self._term, lambda part: leaves[part.position] if isinstance(part, Output) else part)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"`{name}` of an exception is read; keep the value in a variable instead")


class Opaque(Borrowed):
    """An object of the caller's whose contents the program never holds, so that Python gets it as it is."""


def _call(function: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return function(*args, **kwargs)


def _replaced(term: Term, change: Callable[[Term], Term]) -> Term:
    if isinstance(term, Apply):
        return Apply(term.function, tuple(_replaced(arg, change) for arg in term.args))
    return change(term)


def _structure(term: Term) -> Hashable:
    """Equal for the terms that one expression gives each time the body of a loop is captured."""
    if isinstance(term, Apply):
        return term.function, *map(_structure, term.args)
    if isinstance(term, Constant):
        return repr(term.value) if isinstance(term.value, str | int | float | tuple) else id(term.value)
    return term


class Snapshot(results.Builder):
    """Describes values as a return does, but by copies, since the program goes on and may change them."""

    is_final = False

    def __init__(self) -> None:
        super().__init__(Counter())
        self.leaves: list[Array] = []

    def describe(self, value: Value) -> Term:
        return _replaced(self.term(results.settle(value)), self._size_as_leaf)

    def _size_as_leaf(self, term: Term) -> Term:
        if isinstance(term, Size) and not facts().known(term):
            return Apply(int, (self.output(layout.size_node(term)),))
        return term

    def output(self, node: Node) -> Output:
        if node not in self.outputs:
            self.outputs.append(node)
            self.leaves.append(from_node(primitives.snapshot(from_node(node))))
        return Output(self.outputs.index(node))

    def _describe(self, value: Value) -> Term:
        if not isinstance(value, Borrowed) or isinstance(value, Opaque) or current().is_raising:
            return super()._describe(value)
        if (parts := deferred.unpack(value)) is not None:
            return describe_parts(parts, self)
        if dataclasses.is_dataclass(value._type):
            names = tuple(field.name for field in dataclasses.fields(value._type))
            fields = tuple(self.term(getattr(value, name)) for name in names)
            return Apply(partial(instances.create, value._type, names), fields)
        if not _cannot_change(value._type):
            raise Unsupported(
                f"a `{value._type.__name__}` of the caller's is turned into text; format its attributes instead"
            )
        return super()._describe(value)

    def _array(self, array: Array) -> Term:
        if array.scalar or (array.base is not None and current().is_raising):
            return super()._array(array)
        if self._conditional:
            raise Unsupported("data decides which of two arrays is formatted; assign it to a variable first")
        term = super()._array(primitives.replica(array))
        return term if array.ndim else Apply(np.asarray, (term,))


def _cannot_change(kind: type) -> bool:
    """Whether its text is the same all through a call. Lists and sets get here only if they hold plain values."""
    shows_address = all(getattr(kind, name) is getattr(object, name) for name in ("__repr__", "__str__", "__format__"))
    is_plain = kind in (str, bytes, list, set, frozenset) or issubclass(kind, _UNCHANGING_TYPES)
    return shows_address or is_plain or kind.__module__.partition(".")[0] in _UNCHANGING_MODULES
