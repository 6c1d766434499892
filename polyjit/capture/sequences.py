"""Iterables whose length is symbolic, so that a loop over them can stay a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ops import layout
from polyjit.ops.array import Array
from polyjit.ops.conversion import Range
from polyjit.ops.scalars import python_int


@dataclass(eq=False)
class Indexed:
    """The items `item(k)` for `start <= k < stop`. Used as a plain iterator, it fixes its length."""

    start: Size
    stop: Size
    item: Callable[[Size], Any]
    _plain: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._plain is None:
            self._plain = (self.item(size(k)) for k in Range(self.start, self.stop, 1))
        return self._plain

    def __next__(self) -> Any:
        return next(iter(self))

    def take(self) -> Indexed:
        """Use up the iterator."""
        if self._plain is not None:
            raise Unsupported("an iterator is used more than once")
        self._plain = iter(())
        return Indexed(self.start, self.stop, self.item)

    def at(self, count: Size) -> Any:
        return self.item(self.start + count)


def indexed(value: Any) -> Indexed | None:
    if isinstance(value, Indexed):
        return value.take()
    if isinstance(value, Array) and value.ndim:
        return Indexed(ZERO, value.sizes[0], lambda k: value[python_int(k)])
    if isinstance(value, range):
        value = Range(size(value.start), size(value.stop), value.step)
    if not isinstance(value, Range):
        return None
    (start, stop), step = value.bounds, value.step
    return (
        Indexed(start, stop, python_int)
        if step == 1
        else Indexed(ZERO, value.length, lambda k: python_int(start + k * step))
    )


def _can_roll(value: Any) -> bool:
    return isinstance(value, Indexed | Range | range) or (isinstance(value, Array) and value.ndim > 0)


def enumerated(iterable: Any, start: Any = 0) -> Any:
    items = indexed(iterable)
    if items is None:
        return enumerate(iterable, start)
    return Indexed(ZERO, items.stop - items.start, lambda k: (python_int(k) + start, items.at(k)))


def zipped(*iterables: Any, strict: bool = False) -> Any:
    if not iterables or not all(map(_can_roll, iterables)):
        return zip(*iterables, strict=strict)
    parts = [part for part in map(indexed, iterables) if part]
    lengths = [part.stop - part.start for part in parts]
    for length in lengths if strict else ():
        layout.require_equal(length, lengths[0], "zip() arguments differ in length")
    return Indexed(ZERO, reduce(layout.smaller, lengths), lambda k: tuple(part.at(k) for part in parts))


def backwards(sequence: Any, /) -> Any:
    items = None if isinstance(sequence, Indexed) else indexed(sequence)
    if items is None:
        return reversed(sequence)
    return Indexed(ZERO, items.stop - items.start, lambda k: items.item(items.stop - 1 - k))
