"""How a stand-in reads further from the caller's objects, such as an attribute or an item.

That may need any kind of stand-in, up to functions, so `admission.Admission` implements it above all the layers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from polyjit.capture.values.arrays import Arrays
from polyjit.capture.values.classes import Classes
from polyjit.capture.values.places import Places
from polyjit.capture.values.protocol import Value, as_function
from polyjit.ir.interface import Constant, Source, Term
from polyjit.ops.core.scalars import Known


class Admitter(Protocol):
    arrays: Arrays
    classes: Classes

    @property
    def heap(self) -> Places: ...

    def root(self, value: object, label: str) -> Constant:
        """The path to an object whose identity is guarded."""

    def admit(self, value: object, source: Source | Constant, *, literal: bool = False) -> Value:
        """The stand-in for a value that each call finds at `source`. A `literal` number becomes a constant."""

    def adopt(self, stand_in: Value, value: object, source: Source | Constant) -> Value:
        """Take this as the stand-in for the value at `source`, unless there is one already."""

    def knows(self, source: Source | Constant) -> bool:
        """Whether the value there has been admitted."""

    def origins(self, stand_in: Value) -> list[Known]:
        """The objects of the caller's that it was made for. Only one that stands for itself can have several."""

    def stand_ins(self) -> list[Value]:
        """All that have been made for objects of the caller's."""

    def lookup(self, namespace: dict[str, object], name: str) -> Value:
        """A global or a built-in."""

    def module(self, name: str, *members: str) -> Value:
        """A module, imported now."""

    def number(self, value: object, term: Term, name: str) -> Value:
        """A Python or NumPy number, which stays symbolic."""

    def construct(self, kind: type, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value:
        """`kind(*args, **kwargs)`."""

    def call(self, function: Value) -> Value:
        """`function()`."""

    def characters(self, value: Value) -> Value:
        """A string that is left for Python to format, as the real one. Any other value stays as it is."""

    def in_buffers(self, items: Iterable[Value], site: Hashable) -> Value:
        """A list of these items that data can steer."""


_admitter: ContextVar[Admitter] = ContextVar("admitter")


def admission() -> Admitter:
    return _admitter.get()


@contextmanager
def admitting(admitter: Admitter) -> Iterator[None]:
    token = _admitter.set(admitter)
    try:
        yield
    finally:
        _admitter.reset(token)


def interpreted(function: Callable[..., object]) -> Callable[..., Value]:
    """A function of ours, to be captured like one of the user's."""
    return as_function(admission().admit(function, admission().root(function, function.__name__)))
