"""The operations on containers that walk any iterable or call the user's code. Capture interprets them.

The methods that they call on a container are those that compiled code has for itself, such as `append` and `add`.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")


def extend(target: MutableSequence[T], items: Iterable[T]) -> None:
    for item in items:
        target.append(item)


def extend_left(target: deque[T], items: Iterable[T]) -> None:
    for item in items:
        target.appendleft(item)


def append_keys(target: list[U], items: Iterable[T], key: Callable[[T], U]) -> None:
    for item in items:
        target.append(key(item))


def nested_list(array: np.ndarray) -> list[object]:
    rows = []
    for row in array:
        rows.append(row.tolist())
    return rows


def have_same_items(a: Mapping[T, U], b: Mapping[T, U], same: Callable[[U, U], bool]) -> bool:
    if len(a) != len(b):
        return False
    for key, value in a.items():  # noqa: SIM110
        if key not in b or not same(value, b[key]):
            return False
    return True


def total(items: Iterable[complex], start: complex) -> complex:
    for item in items:
        start = start + item
    return start


def position_of_extreme(keys: list[T], beats: Callable[[T, T], bool]) -> int:
    best = 0
    for k in range(1, len(keys)):
        if beats(keys[k], keys[best]):
            best = k
    return best


def bisect(
    items: list[T], value: T, low: int, high: int, key: Callable[[T], T] | None, is_before: Callable[[T, T], bool]
) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = (low + high) >> 1
        if is_before(items[middle] if key is None else key(items[middle]), value):
            low = middle + 1
        else:
            high = middle
    return low


def rotate(items: deque[T], steps: int) -> None:
    if len(items) > 1:
        steps %= len(items)
        if 2 * steps <= len(items):
            for _ in range(steps):
                items.appendleft(items.pop())
        else:
            for _ in range(len(items) - steps):
                items.append(items.popleft())


def assign_pairs(target: dict[T, U], pairs: Iterable[tuple[T, U]]) -> None:
    for key, value in pairs:
        target[key] = value


def assign_each(target: dict[T, U], keys: Iterable[T], value: U) -> None:
    for key in keys:
        target[key] = value


def count(counter: dict[T, int], keys: Iterable[T], step: int) -> None:
    for key in keys:
        counter[key] = counter.get(key, 0) + step


def add_counts(counter: dict[T, int], pairs: Iterable[tuple[T, int]], sign: int) -> None:
    for key, amount in pairs:
        counter[key] = counter.get(key, 0) + amount if sign > 0 else counter.get(key, 0) - amount


def elements(counter: dict[T, int]) -> Iterator[T]:
    for key, amount in counter.items():
        for _ in range(amount):
            yield key


def combine_counts(result: dict[T, int], a: dict[T, int], b: dict[T, int], combine: Callable[[int, int], int]) -> None:
    """An operator of `Counter`, which keeps only the counts that come out positive."""
    for key, amount in a.items():
        if (combined := combine(amount, b[key])) > 0:
            result[key] = combined
    for key, amount in b.items():
        if key not in a and (combined := combine(0, amount)) > 0:
            result[key] = combined


def exact_sum(items: Iterable[float]) -> float:
    """`math.fsum`, by Shewchuk's expansions: the sum so far is kept exactly, as floats whose bits do not overlap."""
    parts: list[float] = []
    not_finite = infinite = 0.0
    for item in items:
        x = term = float(item)
        kept = 0
        for k in range(len(parts)):
            y = parts[k]
            if abs(x) < abs(y):
                x, y = y, x
            rounded = x + y
            error, x = y - (rounded - x), rounded
            if error != 0:
                parts[kept] = error
                kept += 1
        del parts[kept:]
        if not math.isfinite(x):
            if math.isfinite(term):
                raise OverflowError("intermediate overflow in fsum")
            not_finite += term
            infinite += term if math.isinf(term) else 0.0
            parts.clear()
        elif x != 0:
            parts.append(x)
    if infinite != infinite:
        raise ValueError("-inf + inf in fsum")
    return not_finite if not_finite != 0 else _rounded_sum(parts)


def _rounded_sum(parts: list[float]) -> float:
    """Of an expansion, from its largest part down to the first that does not fit."""
    total = error = 0.0
    while parts and error == 0:
        part = parts.pop()
        rounded = total + part
        error, total = part - (rounded - total), rounded
    # A tie has been rounded to even, though the parts that are left tip it the other way.
    if parts and (error < 0) == (parts[-1] < 0) and (total + 2 * error) - total == 2 * error:
        total += 2 * error
    return total


def second(pair: tuple[T, U]) -> U:
    return pair[1]


def add_all(target: set[T], items: Iterable[T]) -> None:
    for item in items:
        target.add(item)


def discard_all(target: set[T], items: Iterable[T]) -> None:
    for item in items:
        target.discard(item)


def add_where(target: set[T], items: Iterable[T], other: set[T], is_member: bool) -> None:
    for item in items:
        if (item in other) == is_member:
            target.add(item)


def all_are(items: Iterable[T], other: set[T], is_member: bool) -> bool:
    for item in items:  # noqa: SIM110
        if (item in other) != is_member:
            return False
    return True
