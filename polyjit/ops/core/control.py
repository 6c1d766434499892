"""Loops and branches, for the definitions that cannot be written as whole-array operations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from polyjit.ir.dtypes import INT64
from polyjit.ir.sizes import ZERO, Size, Symbol, identity_map, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.tracer import Scope, tracer

ENDLESS = 2**50  # more iterations than a loop has time for


@contextmanager
def loop(stop: Size | None, start: Size = ZERO, proceed: Callable[[], Array] | None = None) -> Iterator[Size]:
    """The body is captured once, with a symbolic counter. It passes values on by writing to arrays from outside.

    The loop also ends after an iteration at whose end `proceed` gives false.
    """
    counter = Symbol("k", start, ENDLESS if stop is None else stop - 1)
    with tracer().inside(Scope()) as body:
        yield size(counter)
        goes_on = proceed and proceed().read()
    tracer().emit_loop(body, counter, (start,) if stop is None else (start, stop), goes_on)


@contextmanager
def repeat(test: Callable[[], Array], most: Size | None = None) -> Iterator[None]:
    """`while test():`, which is known to end within `most` iterations."""
    with when(test()), loop(most, proceed=test):
        yield


def row(array: Array, position: Size) -> Array:
    """The view `array[position, ...]`, for a position that is sure to be in range."""
    return layout.view(array, [position, *identity_map(array.ndim - 1)], array.sizes[1:])


@contextmanager
def when(condition: Array) -> Iterator[None]:
    """The body runs only if a boolean scalar is true. It passes values on by writing to arrays from outside."""
    test = condition.read()
    with tracer().inside(Scope(runs_once=True)) as body:
        yield
    tracer().emit_branch(test, body, Scope())


def is_positive(value: Size) -> Array:
    return from_node(layout.compare_sizes("greater", value, ZERO))


class Counter:
    """An integer in memory, which such loops and branches can change. It is never below `lower`."""

    def __init__(self, name: str, value: Size | None = None, *, lower: int = 0, memory: Array | None = None) -> None:
        self.name, self._lower = name, lower
        self.memory = primitives.empty((), INT64) if memory is None else memory
        if memory is None:
            self.memory.read().origin.name = name
        if value is not None:
            self.set(value)

    def get(self) -> Size:
        return layout.bind(primitives.snapshot(self.memory), self.name, self._lower)

    def set(self, value: Size) -> None:
        primitives.scatter(self.memory, (), primitives.positions((), value), ())

    def add(self, amount: Size) -> None:
        primitives.scatter(self.memory, (), primitives.positions((), amount), (), "add")
