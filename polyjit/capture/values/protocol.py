"""The protocol of stand-ins: what loops, branches and results need to know of a value, whatever its kind.

Numbers and arrays are the leaves, which compiled code can hold. Any other value is either taken apart into a `Form`
and the values inside it, or is carried as itself. For example `Point(x, 2.0)` comes apart into the form "a `Point`
with the fields `x` and `y`" and two leaves. A loop that replaces it carries the leaves, and each iteration sees a
stand-in that the form has rebuilt from them.

A new kind of stand-in derives from `StandIn` and overrides what applies to it. Nothing in `flow` has to know it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeAlias

from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Term
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.layout import tuple_term
from polyjit.ops.core.tracer import Storage

# What a variable of the interpreter holds: a stand-in, or any plain Python object, such as `None` or a tuple of values.
# Code that needs some kind of value narrows it, by `isinstance` or by a function such as `as_array` or `truth`.
Value: TypeAlias = object


@dataclass(frozen=True)
class Form:
    """All of a value but the values inside it. Two values with equal forms can be merged item by item."""

    kind: type
    keys: tuple[Hashable, ...]  # one for each item
    rebuild: Callable[[dict[Hashable, Value]], Value] = field(compare=False)  # the stand-in, from its items by key
    # The real object, from the real items once the call has ended. None for a tuple, a list or a dict.
    create: Callable[..., object] | None = field(default=None, compare=False)

    def build(self, items: Iterable[Value]) -> Value:
        return self.rebuild(dict(zip(self.keys, items, strict=True)))


Parts = tuple[Form, list[Value]]


def as_function(value: Value) -> Callable[..., Value]:
    """For a value that the program calls."""
    if not callable(value):
        raise TypeError(f"'{type(value).__name__}' object is not callable")
    return value


class Results(Protocol):
    """Collects the outputs of the graph while the function's return value is described."""

    is_final: bool  # the program ends here. Otherwise it goes on, and the values are copies.

    def term(self, value: Value) -> Term:
        """How to get the real value after a call."""

    def is_returned(self, storage: Storage) -> bool:
        """Whether the return value holds an array in this memory."""

    def is_shared(self, storage: Storage) -> bool:
        """Whether it holds more than one."""


class StandIn:
    """Stands for a Python object during capture.

    Its own names start with an underscore, so that they hide none of the attributes of the object.
    """

    _type: type  # the class of the real object

    def _take_apart(self) -> Parts | None:
        """Its form and its items. None if it is carried as itself, and so cannot be made inside a loop or branch."""
        return None

    def _held(self) -> list[Value]:
        """The values that it keeps alive.

        A loop or branch may replace the items of a list or dict among these, and they are then carried like variables
        (`flow.slots`). So a stand-in that changes keeps its state in a dict, and gives that dict here.
        """
        parts = self._take_apart()
        return [] if parts is None else parts[1]

    def _progress(self) -> object:
        """Any other state, such as an iterator's position. A loop or branch that changes it is refused."""
        return None

    def _as_ndarray(self, dtype: Value, copy: Value) -> Value:
        """What `np.asarray` finds in it, if it has NumPy's `__array__` protocol. Otherwise itself."""
        return self

    def _result(self, results: Results) -> Term:
        """How to get the real object after a call, if the function returns it."""
        if (parts := self._take_apart()) is None:
            raise Unsupported(
                f"a value of type `{getattr(self, '_type', type(self)).__name__}` is returned; "
                "return the numbers and arrays that it is made from"
            )
        return describe_parts(parts, results)

    def _returned_items(self) -> list[Value]:
        """The values that `_result` returns as themselves, where those are not its items."""
        return []


class Movable(StandIn):
    """A stand-in with memory of its own, such as a list in buffers. A loop or branch hands it on like an array."""

    @property
    def _token(self) -> Array | None:
        """A scalar that every use reads and every change writes, so that alias analysis of arrays covers this too.

        None if it is passed by reference, as a handle, and never copied.
        """
        raise NotImplementedError

    @property
    def _kind(self) -> Hashable:
        """Its type. One cell can hold all those of one kind."""
        raise NotImplementedError

    @property
    def _exact_site(self) -> Hashable:
        """The site to backtrack to if a copy will not do. It is then passed by reference."""
        raise NotImplementedError

    def _join(self, other: Movable) -> bool:
        """Give the two one kind, if they can have one."""
        raise NotImplementedError

    def _blank(self, name: str) -> Movable:
        """New memory for one of its kind."""
        raise NotImplementedError

    def _take_over(self, other: Movable) -> None:
        """Become a copy of another."""
        raise NotImplementedError


class Borrowed(StandIn):
    """A stand-in for an object of the caller's, which each call finds at `_source`."""

    _source: Term

    def _held(self) -> list[Value]:
        return []

    def _result(self, results: Results) -> Term:
        return self._source


def describe_parts(parts: Parts, results: Results) -> Term:
    """How to put a real object together after a call."""
    form, items = parts[0], tuple(map(results.term, parts[1]))
    if form.create:
        return Apply(form.create, items)
    if form.kind is dict:
        return Apply(_dict, (tuple_term(map(results.term, form.keys)), tuple_term(items)))
    plain = tuple_term(items)
    return (
        plain
        if form.kind is tuple
        else Apply(list if form.kind is list else partial(tuple.__new__, form.kind), (plain,))
    )


def _dict(keys: tuple[object, ...], values: tuple[object, ...]) -> dict[object, object]:
    return dict(zip(keys, values, strict=True))


def names_stand_in(message: str) -> bool:
    """Whether the message of a `TypeError` is about one of our classes, as in "must be str, not PyInt"."""
    words, pending = set(re.findall(r"\w+", message)), list[type]((StandIn, Symbolic))
    while pending:
        if (kind := pending.pop()).__name__ in words:
            return True
        pending += kind.__subclasses__()
    return False
