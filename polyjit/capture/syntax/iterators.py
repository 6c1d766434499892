"""`itertools`, `map`, `filter` and `functools.reduce` over many items.

Python's own would take the items one by one during capture, which unrolls. These are the same as generators, which
capture interprets, and which a `for` loop takes in.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from polyjit.capture.containers import promotion
from polyjit.capture.values.protocol import Value
from polyjit.ops.core.conversion import Range

T = TypeVar("T")
U = TypeVar("U")


def definition_of(function: object, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Callable[..., object] | None:
    """What to interpret in the place of a call, unless Python's own function will do."""
    definition: Callable[..., object] | None = None
    walked = args
    if function is itertools.product:
        count = len(args) * repeat if type(repeat := kwargs.get("repeat", 1)) is int else 0
        are_ranges = all(isinstance(arg, Range | range) for arg in args)  # which make a nest as they are
        definition = _product if count in (2, 3) and not are_ranges else None
    elif kwargs:
        return None
    elif function is itertools.chain:
        definition = _chained
    elif function in _SELECTIONS and len(args) == 2 and type(args[1]) is int:
        definition, walked = _SELECTIONS[function].get(args[1]), args[:1]
    elif (function, len(args)) in _BY_COUNT:
        definition, part = _BY_COUNT[function, len(args)]
        walked = args[part]
    return definition if definition and (function in _TESTING or any(map(promotion.is_data, walked))) else None


def first(items: Iterable[T], *default: T) -> T:
    """`next` of a generator that nothing else holds."""
    for item in items:
        return item
    if not default:
        raise StopIteration
    return default[0]


def _mapped(function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    for item in items:
        yield function(item)


def _mapped_pairs(function: Callable[[T, T], U], first: Iterable[T], second: Iterable[T]) -> Iterator[U]:
    for a, b in zip(first, second):  # noqa: B905
        yield function(a, b)


def _starmapped(function: Callable[..., U], items: Iterable[Iterable[T]]) -> Iterator[U]:
    for item in items:
        yield function(*item)


def _filtered(function: Callable[[T], object] | None, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if item if function is None else function(item):
            yield item


def _taken_while(holds: Callable[[T], object], items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if not holds(item):
            break
        yield item


def _dropped_while(holds: Callable[[T], object], items: Iterable[T]) -> Iterator[T]:
    has_begun = False
    for item in items:
        has_begun = has_begun or not holds(item)
        if has_begun:
            yield item


def _compressed(items: Iterable[T], selectors: Iterable[object]) -> Iterator[T]:
    for item, is_selected in zip(items, selectors):  # noqa: B905
        if is_selected:
            yield item


def _accumulated(items: Iterable[Any], function: Callable[[Any, Any], Any] | None = None) -> Iterator[Value]:
    running: Any = None
    is_first = True
    for item in items:
        running = item if is_first else running + item if function is None else function(running, item)
        is_first = False
        yield running


def _pairwise(items: Iterable[T]) -> Iterator[tuple[T | None, T]]:
    before, is_first = None, True
    for item in items:
        if not is_first:
            yield before, item
        before, is_first = item, False


def _flattened(parts: Iterable[Iterable[T]]) -> Iterator[T]:
    for part in parts:
        yield from part


def _chained(*parts: Iterable[T]) -> Iterator[T]:
    return _flattened(parts)


def _reduced(function: Callable[[U, T], U], items: Iterable[T], result: U) -> U:
    for item in items:
        result = function(result, item)
    return result


def _reduced_from_first(function: Callable[[Value, Value], Value], items: Iterable[Value]) -> Value:
    result, is_first = None, True
    for item in items:
        result = item if is_first else function(result, item)
        is_first = False
    if is_first:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


# These read all their items when they are called, and not when they are first asked for one.


def _pool(items: Any) -> Any:
    """The rows of a matrix are views, so a list of them would tell nothing more."""
    return items if isinstance(items, range) or (isinstance(items, np.ndarray) and items.ndim > 1) else list(items)


def _product(*axes: Iterable[T], repeat: int = 1) -> Iterator[tuple[T, ...]]:
    pools = tuple(map(_pool, axes)) * repeat
    return _all_pairs(*pools) if len(pools) == 2 else _all_triples(*pools)


def _all_pairs(first: Sequence[T], second: Sequence[T]) -> Iterator[tuple[T, ...]]:
    for a in first:
        for b in second:
            yield a, b


def _all_triples(first: Sequence[T], second: Sequence[T], third: Sequence[T]) -> Iterator[tuple[T, ...]]:
    for a in first:
        for b in second:
            for c in third:
                yield a, b, c


def _combinations(items: Iterable[T], count: int) -> Iterator[tuple[T, ...]]:
    return (_rising_pairs if count == 2 else _rising_triples)(_pool(items), 1)


def _combinations_with_replacement(items: Iterable[T], count: int) -> Iterator[tuple[T, ...]]:
    return (_rising_pairs if count == 2 else _rising_triples)(_pool(items), 0)


def _rising_pairs(pool: Sequence[T], gap: int) -> Iterator[tuple[T, ...]]:
    for i in range(len(pool)):
        for j in range(i + gap, len(pool)):
            yield pool[i], pool[j]


def _rising_triples(pool: Sequence[T], gap: int) -> Iterator[tuple[T, ...]]:
    for i in range(len(pool)):
        for j in range(i + gap, len(pool)):
            for k in range(j + gap, len(pool)):
                yield pool[i], pool[j], pool[k]


def _permutations(items: Iterable[T], count: int) -> Iterator[tuple[T, ...]]:
    return _distinct_pairs(_pool(items))


def _distinct_pairs(pool: Sequence[T]) -> Iterator[tuple[T, ...]]:
    for i in range(len(pool)):
        for j in range(len(pool)):
            if i != j:
                yield pool[i], pool[j]


# By how many items each selection has.
_SELECTIONS: dict[object, dict[int, Callable[..., object]]] = {
    itertools.combinations: dict.fromkeys((2, 3), _combinations),
    itertools.combinations_with_replacement: dict.fromkeys((2, 3), _combinations_with_replacement),
    itertools.permutations: {2: _permutations},
}
_FIRST, _REST = slice(1), slice(1, None)
# By the function and its number of arguments: the definition, and which of them it walks.
_BY_COUNT: dict[tuple[object, int], tuple[Callable[..., object], slice]] = {
    (map, 2): (_mapped, _REST),
    (map, 3): (_mapped_pairs, _REST),
    (filter, 2): (_filtered, _REST),
    (itertools.starmap, 2): (_starmapped, _REST),
    (itertools.takewhile, 2): (_taken_while, _REST),
    (itertools.dropwhile, 2): (_dropped_while, _REST),
    (itertools.compress, 2): (_compressed, _FIRST),
    (itertools.accumulate, 1): (_accumulated, _FIRST),
    (itertools.accumulate, 2): (_accumulated, _FIRST),
    (itertools.pairwise, 1): (_pairwise, _FIRST),
    (itertools.chain.from_iterable, 1): (_flattened, _FIRST),
    (functools.reduce, 2): (_reduced_from_first, _REST),
    (functools.reduce, 3): (_reduced, slice(1, 2)),
}
_TESTING = (itertools.takewhile, itertools.dropwhile, itertools.compress)  # data steers these however short they are
