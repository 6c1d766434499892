"""Iterables whose length is symbolic, so that a loop over them can stay a loop."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from types import FunctionType, GeneratorType
from typing import SupportsIndex

from polyjit.capture.state import current
from polyjit.capture.values import series
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.capture.values.series import AnyLength
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array, Symbolic, from_node
from polyjit.ops.core.conversion import Range, as_array, as_shape, as_size
from polyjit.ops.core.operands import Integer, Integers, Whole
from polyjit.ops.core.scalars import PyInt, python_int, refuse_wrapping_bound
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.python import builtin

HEADROOM = 2**48

# The iterables on one side of a generator in a `zip`: their least length, if any, and their items by position.
Beside = tuple[int | PyInt | None, Callable[[Value], tuple[Value, ...]]]


@dataclass(eq=False)
class Indexed(StandIn):
    """The items `item(k)` for `start <= k < stop`. Used as a plain iterator, it fixes its length."""

    start: Size
    stop: Size
    item: Callable[[Size], Value]
    _plain: Iterator[Value] | None = None
    used_up: bool = False
    again: bool = False  # it is no iterator, so each loop starts afresh

    @property
    def length(self) -> Size:
        """Negative if the bounds are the wrong way round."""
        return facts().normal(self.stop - self.start)

    def __iter__(self) -> Iterator[Value]:
        if self.used_up:
            raise Unsupported("an iterator is used more than once; make it a list first")
        if self._plain is None:
            self._plain = (self.item(size(k)) for k in Range(self.start, self.stop, 1))
        return self._plain

    def _held(self) -> list[Value]:
        return [python_int(self.start), python_int(self.stop)]

    def _progress(self) -> object:
        return self.used_up, self._plain and progress(self._plain)

    def __next__(self) -> Value:
        return next(iter(self))

    def take(self) -> Indexed:
        """Use up the iterator."""
        if self.used_up or self._plain is not None:
            raise Unsupported("an iterator is used more than once; make it a list first")
        self.used_up = not self.again
        return Indexed(self.start, self.stop, self.item)

    def at(self, count: Size) -> Value:
        return self.item(self.start + count)


class Walkable:
    """A stand-in that passes on the items of another iterable, as a progress bar does."""

    _items: Iterable[Value]

    def _indexed(self) -> Indexed | None:
        raise NotImplementedError


class Streamed(StandIn, Iterator[Value]):
    """A generator. It has no length, but a `for` loop over it can stay a loop."""

    @property
    def _is_long(self) -> bool:
        """Whether taking its items one by one has turned out to unroll too much, or to depend on data."""
        raise NotImplementedError

    def _enumerated(self, start: Value) -> Value:
        raise NotImplementedError

    def _sliced(self, count: Value) -> Value:
        raise NotImplementedError

    def _zipped(self, before: Beside, after: Beside) -> Value:
        raise NotImplementedError


def element_of(array: Array, key: object) -> Array:
    """`array[key]`, as the user's code asks for it."""
    # Generated code reads the same few elements thousands of times.
    is_constant = type(key) is int and array.ndim == 1
    question = is_constant and (element_of, id(array), tracer().version(array.storage), key)
    if question and (known := tracer().recall(question)):
        return from_node(known[0])
    if (item := array[key]).scalar:
        current().elements.add(item.scalar)
        if question:
            tracer().remember(question, (item.scalar, array))  # which keeps its identity taken
    return item


def indexed(value: Value) -> Indexed | None:
    if isinstance(value, Walkable):
        return value._indexed()
    if isinstance(value, Indexed):
        return value.take()
    if isinstance(value, Array) and value.ndim:
        array = value
        return Indexed(ZERO, array.sizes[0], lambda k: element_of(array, python_int(k)))
    series.prefer_symbolic(value)
    if isinstance(value, AnyLength) and (item := value._walk()):
        return Indexed(ZERO, value._length, item)
    if isinstance(value, range):
        value = Range(size(value.start), size(value.stop), value.step)
    if not isinstance(value, Range):
        return None
    (start, stop), step = value.bounds, value.step
    # Vectors and tiles step past the end, so a loop may not start where it could get near the limit.
    for bound in (start, start + HEADROOM, stop, stop - start + step - (1 if step > 0 else -1)):
        refuse_wrapping_bound(bound)
    return (
        Indexed(start, stop, python_int)
        if step == 1
        else Indexed(ZERO, value.length, lambda k: python_int(start + k * step))
    )


def make_range(*args: Integer) -> Value:
    """A range whose step depends on data or on a loop index can only be looped over."""
    if len(args) != 3 or facts().known(step := as_size(args[2])):
        return builtin.make_range(*args)
    start, stop = as_size(args[0]), as_size(args[1])
    if not facts().always_at_least(step, 1):
        layout.check(layout.compare_sizes("not_equal", step, ZERO), ValueError, "range() arg 3 must not be zero")
        sign = sizes.maximum(sizes.minimum(step, 1), -1)
        length = sizes.ceil_div((stop - start) * sign, step * sign)
    else:
        length = sizes.ceil_div(stop - start, step)
    return Indexed(ZERO, length, lambda k: python_int(start + k * step), again=True)


@dataclass(eq=False)
class Grid(StandIn):
    """Every combination of the items of some ranges, so that a loop over it can be a nest of loops."""

    axes: tuple[Range | range, ...]
    item: Callable[..., object] = layout.pack  # takes an item of each axis
    used_up: bool = False

    def _progress(self) -> object:
        return self.used_up

    def take(self) -> tuple[Range | range, ...]:
        if self.used_up:
            raise Unsupported("an iterator is used more than once; make it a list first")
        self.used_up = True
        return self.axes

    def __iter__(self) -> Iterator[Value]:
        return itertools.starmap(self.item, itertools.product(*self.take()))


def product(*iterables: Iterable[Value], repeat: SupportsIndex = 1) -> Iterable[Value]:
    axes = iterables * repeat
    ranges = tuple(axis for axis in axes if isinstance(axis, Range | range))
    return Grid(ranges) if axes and len(ranges) == len(axes) else itertools.product(*axes)


def _ranges(shape: sizes.Shape) -> tuple[Range | range, ...]:
    return tuple(builtin.make_range(python_int(extent)) for extent in shape)


def ndindex(*shape: Integers) -> Iterable[Value]:
    return product(*_ranges(as_shape(shape[0] if len(shape) == 1 else shape)))


def ndenumerate(arr: Value) -> Value:
    array = as_array(arr)
    if not array.ndim:
        return iter([((), array[()])])
    return Grid(_ranges(as_shape(array.shape)), lambda *index: (index, array[index]))


def _can_roll(value: Value) -> bool:
    if isinstance(value, Walkable):
        return _can_roll(value._items)
    series.prefer_symbolic(value)
    if isinstance(value, AnyLength):
        return value._walk() is not None
    return isinstance(value, Indexed | Range | range) or (isinstance(value, Array) and value.ndim > 0)


def length_of(value: Value) -> Size | None:
    """The length of what a loop could stay a loop over. Uses up no iterator."""
    items = value if isinstance(value, Indexed) else indexed(value)
    return None if items is None else items.length


def enumerated(iterable: Iterable[Value], start: Whole = 0) -> Value:
    if isinstance(iterable, Streamed):
        return iterable._enumerated(python_int(as_size(start)))
    items = indexed(iterable)
    if items is None:
        return enumerate(iterable, operator.index(start))
    return Indexed(ZERO, items.length, lambda k: (python_int(k) + start, items.at(k)))


def _beside(parts: list[Indexed]) -> Beside:
    length = python_int(reduce(layout.smaller, (part.length for part in parts))) if parts else None
    return length, lambda position: tuple(part.at(as_size(position)) for part in parts)


def sliced(iterable: Iterable[Value], /, *bounds: int | None) -> Value:
    """`itertools.islice`."""
    if not (isinstance(iterable, Streamed) and len(bounds) == 1 and bounds[0] is not None):
        return itertools.islice(iterable, *bounds)
    layout.require_at_least(as_size(bounds[0]), 0, ValueError, "Stop argument for islice() must not be negative")
    return iterable._sliced(python_int(as_size(bounds[0])))


def zipped(*iterables: Iterable[Value], strict: bool = False) -> Value:
    streams = [(k, iterable) for k, iterable in enumerate(iterables) if isinstance(iterable, Streamed)]
    if len(streams) == 1 and not strict and sum(map(_can_roll, iterables)) == len(iterables) - 1:
        others, (k, stream) = [part for part in map(indexed, iterables) if part], streams[0]
        return stream._zipped(_beside(others[:k]), _beside(others[k:]))
    if not iterables or not all(map(_can_roll, iterables)):
        return zip(*iterables, strict=strict)
    parts = [part for part in map(indexed, iterables) if part]
    lengths = [part.length for part in parts]
    for length in lengths if strict else ():
        layout.require_equal(length, lengths[0], "zip() arguments differ in length")
    return Indexed(ZERO, reduce(layout.smaller, lengths), lambda k: tuple(part.at(k) for part in parts))


def backwards(sequence: Sequence[Value], /) -> Value:
    items = None if isinstance(sequence, Indexed) else indexed(sequence)
    if items is None:
        return reversed(sequence)
    return Indexed(ZERO, items.length, lambda k: items.item(items.stop - 1 - k))


def progress(value: Value) -> object:
    """A mark that differs once an iterator has advanced. Raises for state that cannot be watched."""
    if isinstance(value, StandIn):
        return value._progress()
    if isinstance(value, FunctionType) and value.__closure__ and value.__globals__.get("__builtins__") == {}:
        raise Unsupported("a closure with no source is in use around a loop or branch that runs in compiled code")
    if not isinstance(value, Iterator) or isinstance(value, Symbolic):
        return None
    if isinstance(value, zip | enumerate | map | filter):
        return [progress(part) for part in value.__reduce__()[1]]
    if isinstance(value, GeneratorType) and value.gi_frame is None:
        return None
    if (remaining := operator.length_hint(value, -1)) < 0:
        raise Unsupported(
            "an iterator is in use around a loop or branch that runs in compiled code; make it a list first"
        )
    return remaining
