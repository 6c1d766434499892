"""`sorted` and `list.sort`.

Every stable sort gives one order, unless a key is NaN. Python's order then follows from each step of its algorithm,
which differs between versions, so Python does that sort.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from polyjit.capture.containers.columns import Choices, Column, Constants, Numbers, Records, read_row, write_row
from polyjit.capture.containers.distinct import DISTINCT
from polyjit.capture.containers.ordering import as_array, as_count, both, either, is_nan, named, precedes
from polyjit.capture.containers.pools import Span
from polyjit.capture.flow import computed
from polyjit.capture.values.reruns import can_rerun, rerun_or_refuse
from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64
from polyjit.ir.interface import Source
from polyjit.ir.origin import Kept, Routine
from polyjit.ir.sizes import ONE, ZERO, Size, size
from polyjit.ops.core import control, effects, mixed, number_types, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.control import Counter
from polyjit.ops.core.facts import Facts
from polyjit.ops.core.registry import xp
from polyjit.ops.python.number_lists import real_numbers

Reader = Callable[[Sequence[np.ndarray]], list[Any]]  # gives the real keys, from their leaves

_HAS_NAN = "items with a NaN among them are sorted"


def sort(keys: Span, column: Column, items: Span | None, *, reverse: bool) -> None:
    """The rows of the items move with those of the keys."""
    length = keys.length
    views = [span.whole(buffer, length) for span in (keys, items) if span for buffer in span.memory]
    has_nan = primitives.copy(as_array(False))
    with control.loop(length) as k:
        found = is_nan(column.decode(keys.read(k)))
        primitives.scatter(has_nan, (), as_array(found), (), "bitwise_or")
    if found is not False and _is_plain(column) and not can_rerun():
        keys.pool.schema.require(DISTINCT)
        with control.when(primitives.as_scalar(has_nan)):
            order = _pythons_order(_key_reader(column), views[: len(column.buffers)], reverse=reverse)
            for view in views:
                primitives.assign(view, view[order])
        with control.when(~primitives.as_scalar(has_nan)):
            _merge_sort(views, column, length, reverse=reverse)
        return
    rerun_or_refuse(found is not False and primitives.as_scalar(has_nan), _HAS_NAN)
    _merge_sort(views, column, length, reverse=reverse)


def _merge_sort(views: list[Array], column: Column, length: Size, *, reverse: bool) -> None:
    """Stable, and from the bottom up. The first views are those of the keys."""
    width = len(column.buffers)
    sides = [primitives.empty((size(2), *view.sizes), view.dtype) for view in views]
    for side, view in zip(sides, views, strict=True):
        primitives.assign(control.row(side, ZERO), view)
    run, turn = Counter("run", ONE, lower=1), Counter("turn", ZERO)

    with control.repeat(lambda: control.is_positive(length - run.get())):
        half, now = run.get(), turn.get()
        source, target = ([control.row(side, which) for side in sides] for which in (now, 1 - now))
        with control.loop(named(sizes.ceil_div(length, 2 * half), "merges")) as merge:
            low = named(2 * half * merge, "low")
            middle, high = (named(sizes.minimum(low + n * half, length), "end") for n in (1, 2))
            left, right = Counter("left", low), Counter("right", middle)
            with control.loop(high, low) as k:
                i, j = left.get(), right.get()
                a, b = (column.decode(read_row(source[:width], sizes.minimum(at, high - 1))) for at in (i, j))
                has_left, has_right = control.is_positive(middle - i), control.is_positive(high - j)
                with mixed.only_where(has_left & has_right):
                    overtakes = precedes(b, a, operator.gt if reverse else operator.lt, has_nan=False)
                takes_right = as_count(either(~has_left, both(has_right, overtakes)))
                write_row(target, k, read_row(source, named(i + (j - i) * takes_right, "next")))
                left.set(i + 1 - takes_right)
                right.set(j + takes_right)
        run.set(2 * half)
        turn.set(1 - now)
    for side, view in zip(sides, views, strict=True):
        primitives.assign(view, control.row(side, turn.get()))


def sort_few(numbers: list[mixed.Number], *, reverse: bool) -> list[mixed.Number]:
    has_nan = reduce(either, map(is_nan, numbers))
    if has_nan is False or can_rerun():
        rerun_or_refuse(has_nan, _HAS_NAN)
        return _network(numbers, reverse=reverse)
    kind = reduce(number_types.join, map(mixed.type_of, numbers))
    given, ordered = (
        list(zip(*(mixed.leaves(number, kind) for number in row), strict=True))
        for row in (numbers, _network(numbers, reverse=reverse))
    )
    cells = [list(map(primitives.copy, leaves)) for leaves in ordered]
    with control.when(as_array(has_nan)):
        columns = [xp.stack(leaves) for leaves in given]
        order = _pythons_order(partial(real_numbers, kind), columns, reverse=reverse)
        for column, row in zip(columns, cells, strict=True):
            for k, cell in enumerate(row):
                primitives.assign(cell, primitives.take(column, order[k]))
    return [mixed.from_leaves(kind, list(map(primitives.as_scalar, leaves))) for leaves in zip(*cells, strict=True)]


def _network(numbers: list[mixed.Number], *, reverse: bool) -> list[mixed.Number]:
    """Exchanges between neighbours. It is stable and has no branch, so a loop around it can vectorise."""
    numbers = list(numbers)
    for turn in range(len(numbers)):
        for k in range(turn % 2, len(numbers) - 1, 2):
            a, b = numbers[k : k + 2]
            swaps = precedes(a, b) if reverse else precedes(b, a)
            numbers[k : k + 2] = mixed.select(swaps, b, a), mixed.select(swaps, a, b)
    return numbers


def _is_plain(column: Column) -> bool:
    """Whether its items are made of numbers and constants alone."""
    return isinstance(column, Numbers | Constants | Records | Choices) and all(map(_is_plain, column.parts()))


def _key_reader(column: Column) -> Reader:
    """For a plain column. A NaN is a new object in each key, as it is where the list is `DISTINCT`."""
    term = column.reader(computed.Snapshot(), map(Source("args").item, itertools.count()))

    def read(arrays: Sequence[np.ndarray]) -> list[Any]:
        (given := Facts()).arguments = {"args": arrays}
        return list(given.evaluate(term)(slice(0, len(arrays[0]))))

    return read


def _pythons_order(reader: Reader, leaves: Sequence[Array], *, reverse: bool) -> Array:
    """The positions of some keys in the order that Python sorts them into."""

    def order(kept: Kept, *arrays: np.ndarray) -> list[int]:
        keys: list[Any] = reader(arrays)
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)

    routine = Routine("sorted", order, raises=(TypeError,), only_reads=True)
    return from_node(effects.call(routine, [leaf.read() for leaf in leaves], INT64, leaves[0].sizes))
