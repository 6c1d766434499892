"""The operations on containers that walk any iterable or call the user's code. Capture interprets them.

The methods that they call on a container are those that compiled code has for itself, such as `append` and `add`.
"""

from __future__ import annotations

from typing import Any

from polyjit.capture.values.protocol import Value


def extend(target: Value, items: Value) -> None:
    for item in items:
        target.append(item)


def extend_left(target: Value, items: Value) -> None:
    for item in items:
        target.appendleft(item)


def append_keys(target: Value, items: Value, key: Any) -> None:
    for item in items:
        target.append(key(item))


def nested_list(array: Value) -> Value:
    rows = []
    for row in array:
        rows.append(row.tolist())
    return rows


def mapped(function: Value, items: Value) -> Value:
    for item in items:
        yield function(item)


def filtered(function: Value, items: Value) -> Value:
    for item in items:
        if item if function is None else function(item):
            yield item


def accumulated(items: Value) -> Value:
    running = None
    for item in items:
        running = item if running is None else running + item
        yield running


def have_same_items(a: Value, b: Value, same: Value) -> bool:
    if len(a) != len(b):
        return False
    for key, value in a.items():  # noqa: SIM110
        if key not in b or not same(value, b[key]):
            return False
    return True


def total(items: Value, start: Value) -> Value:
    for item in items:
        start = start + item
    return start


def position_of_extreme(keys: Value, beats: Any) -> int:
    best = 0
    for k in range(1, len(keys)):
        if beats(keys[k], keys[best]):
            best = k
    return best


def bisect(items: Value, value: Value, low: int, high: int, key: Any, is_before: Any) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    while low < high:
        middle = (low + high) >> 1
        if is_before(items[middle] if key is None else key(items[middle]), value):
            low = middle + 1
        else:
            high = middle
    return low


def rotate(items: Value, steps: int) -> None:
    if len(items) > 1:
        steps %= len(items)
        if 2 * steps <= len(items):
            for _ in range(steps):
                items.appendleft(items.pop())
        else:
            for _ in range(len(items) - steps):
                items.append(items.popleft())


def assign_pairs(target: Value, pairs: Value) -> None:
    for key, value in pairs:
        target[key] = value


def assign_each(target: Value, keys: Value, value: Value) -> None:
    for key in keys:
        target[key] = value


def count(counter: Value, keys: Value, step: int) -> None:
    for key in keys:
        counter[key] = counter.get(key, 0) + step


def add_counts(counter: Value, pairs: Value, sign: int) -> None:
    for key, amount in pairs:
        counter[key] = counter.get(key, 0) + amount if sign > 0 else counter.get(key, 0) - amount


def second(pair: Value) -> Value:
    return pair[1]


def add_all(target: Value, items: Value) -> None:
    for item in items:
        target.add(item)


def discard_all(target: Value, items: Value) -> None:
    for item in items:
        target.discard(item)


def add_where(target: Value, items: Value, other: Value, is_member: bool) -> None:
    for item in items:
        if (item in other) == is_member:
            target.add(item)


def all_are(items: Value, other: Value, is_member: bool) -> bool:
    for item in items:  # noqa: SIM110
        if (item in other) != is_member:
            return False
    return True
