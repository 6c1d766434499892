"""Loops and branches, for the definitions that cannot be written as whole-array operations."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from polyjit.ir.sizes import ZERO, Size, Symbol, identity_map, size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import Scope, tracer


@contextmanager
def loop(stop: Size, start: Size = ZERO) -> Iterator[Size]:
    """The body is captured once, with a symbolic counter. It passes values on by writing to arrays from outside."""
    counter = Symbol("k", start, stop - 1)
    with tracer().inside(Scope()) as body:
        yield size(counter)
    tracer().emit_loop(body, counter, (start, stop), None)


def row(array: Array, position: Size) -> Array:
    """The view `array[position, ...]`, for a position that is sure to be in range."""
    return layout.view(array, [position, *identity_map(array.ndim - 1)], array.sizes[1:])


@contextmanager
def when(condition: Array) -> Iterator[None]:
    """The body runs only if a boolean scalar is true. It passes values on by writing to arrays from outside."""
    test = condition.read()
    with tracer().inside(Scope()) as body:
        yield
    tracer().emit_branch(test, body, Scope())
