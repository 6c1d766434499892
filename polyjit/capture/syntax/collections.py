"""The built-ins that order items, and `collections`, `heapq` and `bisect`."""

from __future__ import annotations

import bisect
import collections
import heapq
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from polyjit.capture.containers import deques, dicts, heaps, in_python, ordering, promotion, sets, sorts
from polyjit.capture.containers.base import Collection
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.flow import branches, conditions
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.state import NOTHING, current
from polyjit.capture.syntax import stop_iteration
from polyjit.capture.syntax.library import call, call_lazily, defines
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.containers import as_iterable
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import AnyLength
from polyjit.capture.values.strings import Snippet
from polyjit.capture.values.times import Times
from polyjit.errors import Unsupported
from polyjit.ir.sizes import ZERO
from polyjit.ops.core import layout, mixed, scalars
from polyjit.ops.core.conversion import as_size, is_symbolic
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.operands import Integer, Real
from polyjit.ops.core.scalars import python_int
from polyjit.ops.python import builtin

Key = Callable[[Value], Value]
Ordered = TypeVar("Ordered", str, np.datetime64)

MAX_NETWORK = 9  # numbers that are sorted without a loop, such as a 3 x 3 window

defines(collections.deque)(deques.new_deque)


@defines(collections.defaultdict)
def _default_dict(factory: Value = None, /, *args: Value, **kwargs: Value) -> Value:
    if factory is not None and not callable(factory):
        raise TypeError("first argument must be callable or None")
    return dicts.DefaultDict._of(current().here(), factory, *args, **kwargs)


@defines(collections.OrderedDict)
def _ordered_dict(*args: Value, **kwargs: Value) -> Value:
    return dicts.OrderedDict._of(current().here(), None, *args, **kwargs)


@defines(dict.fromkeys)
def _from_keys(keys: Iterable[Value], value: Value = None, /) -> Value:
    if not promotion.is_promoted(unless_refused=promotion.is_data(keys)):
        with promotion.making():
            return promotion.made(dict.fromkeys(keys, value))
    interpreted(in_python.assign_each)(result := dicts.Dict._new(current().here()), keys, value)
    return result


def first_item(items: Collection, default: Value = NOTHING, /) -> Value:
    """`next(iter(items))`."""

    def missing() -> Value:
        if default is NOTHING:
            raise stop_iteration.exhausted()
        return default

    return branches.choose(current().frames[-1], items._truth(), lambda: items._at(items._first_position()), missing)


@defines(collections.Counter)
def _counter(items: Value = None, /, **counts: Value) -> Value:
    counter = dicts.Counter._new(current().here())
    (dicts.Dict.update if dicts.is_mapping(items) else dicts.Counter.update)(counter, items)
    counter.update(**counts)
    return counter


@defines(sorted)
def _sorted(items: Value, /, *, key: Value = None, reverse: bool = False) -> Value:
    items = sets.in_any_order(items) if key is None else items
    if not promotion.is_promoted(unless_refused=promotion.is_data(items)):
        with promotion.making():
            plain: list[Any] = list(as_iterable(items))  # Python compares them
            is_few = len(plain) <= MAX_NETWORK and all(map(mixed.is_number, plain))
            if key is None and is_few and any(scalars.known(item) is None for item in plain):
                return promotion.made(sorts.sort_few(plain, reverse=bool(reverse)))
            by: Callable[..., Any] | None = None if key is None else partial(call, key)
            return promotion.made(sorted(plain, key=by, reverse=reverse))
    result = List._of(items, current().here())
    result.sort(key=key, reverse=reverse)
    return result


def _extreme(largest: bool, /, *args: Value, key: Value = None, default: Value = NOTHING) -> Value:
    if len(args) == 1 and (isinstance(args[0], Collection) or _is_long(args[0])):
        return _extreme_of(largest, sets.in_any_order(args[0]) if key is None else args[0], key, default)
    # Each key is computed once, and before the next item is, since either may draw or print.
    pairs = [
        (item if key is None else call(key, item), item) for item in (as_iterable(args[0]) if len(args) == 1 else args)
    ]
    items: list[Any] = [item for _, item in pairs]
    if key is None and any(isinstance(item, Times | Snippet) for item in items):
        return call_lazily(interpreted(_first_extreme), largest, *items)
    if not items or (key is None and not is_symbolic(items)):
        extreme: Callable[..., Value] = max if largest else min
        return extreme(items) if default is NOTHING else extreme(items, default=default)
    if key is None and all(map(mixed.is_number, items)):
        return builtin.pick_extreme(largest, items)
    (best_key, best), *others = pairs
    for item_key, item in others:
        wins = _beats(operator.gt if largest else operator.lt, item_key, best_key)
        best_key, best = resolve(_chosen(wins, item_key, best_key)), _chosen(wins, item, best)
    return best


def _beats(comparison: ordering.Comparison, new: Value, old: Value) -> conditions.Truth:
    try:
        return scalars.truth(comparison(new, old))
    except NotConstant:  # tuples, with data in them
        return _compare(comparison, new, old)


def _chosen(wins: conditions.Truth, new: Value, old: Value) -> Value:
    """Numbers and tuples of them need no branch."""
    if not isinstance(wins, bool):
        if mixed.is_number(new) and mixed.is_number(old):
            return mixed.select(wins.value, new, old)
        if type(new) is type(old) is tuple and len(new) == len(old) and all(map(mixed.is_number, new + old)):
            return tuple(map(partial(_chosen, wins), new, old))
    return branches.choose(current().frames[-1], wins, lambda: new, lambda: old)


def _first_extreme(largest: bool, best: Ordered, *others: Ordered) -> Ordered:
    for item in others:
        if item > best if largest else item < best:
            best = item
    return best


def _is_long(items: Value) -> bool:
    return promotion.is_promoted(current().here("items"), unless_refused=promotion.is_data(items))


def _extreme_of(largest: bool, collection: Value, key: Value, default: Value) -> Value:
    if key is None:
        items = keys = collection if isinstance(collection, List) else List._of(collection, current().here("items"))
    elif isinstance(collection, List):
        interpreted(in_python.append_keys)(keys := List._new(current().here("keys")), items := collection, key)
    else:
        items, keys = List._new(current().here("items")), List._new(current().here("keys"))
        interpreted(_append_with_keys)(items, keys, collection, key)

    def best() -> Value:
        layout.require_at_least(items._length, 1, ValueError, f"{'max' if largest else 'min'}() of an empty sequence")
        beats = partial(_compare, operator.gt if largest else operator.lt)
        return items[interpreted(in_python.position_of_extreme)(keys, beats)]

    return branches.choose(current().frames[-1], default is NOTHING or items._truth(), best, lambda: default)


def _append_with_keys(items: list[Value], keys: list[Value], source: Iterable[Value], key: Key) -> None:
    for item in source:
        items.append(item)
        keys.append(key(item))


def _compare(comparison: ordering.Comparison, a: Value, b: Value) -> conditions.Truth:
    return mixed.as_truth(ordering.precedes(a, b, comparison))


defines(max)(partial(_extreme, True))
defines(min)(partial(_extreme, False))


@defines(sum)
def _sum(items: Iterable[Real], /, start: Real = 0) -> Value:
    return interpreted(in_python.total)(items, start) if isinstance(items, Collection) else sum(items, start)


@defines(math.fsum)
def _exact_sum(items: Value, /) -> Value:
    if not is_symbolic(items) and isinstance(items, list | tuple):
        return math.fsum(items)
    return interpreted(in_python.exact_sum)(sets.in_any_order(items))


def _in_buffers(items: Value, name: str) -> List:
    current().promote(items)
    if not isinstance(items, List):
        if isinstance(items, AnyLength):
            items._give_up()
        raise Unsupported(f"`{name}` needs a list that the function makes or is passed, and that data can steer")
    return items


def _on_heap(name: str, method: Callable[..., Value], heap: Value, /, *args: Value) -> Value:
    return method(_in_buffers(heap, f"heapq.{name}"), *args)


defines(heapq.heappush)(partial(_on_heap, "heappush", heaps.push))
defines(heapq.heappop)(partial(_on_heap, "heappop", heaps.pop))
defines(heapq.heapreplace)(partial(_on_heap, "heapreplace", heaps.replace))
defines(heapq.heappushpop)(partial(_on_heap, "heappushpop", heaps.push_pop))
defines(heapq.heapify)(partial(_on_heap, "heapify", heaps.heapify))


def _first_few(reverse: bool, n: Integer, iterable: Value, key: Value = None) -> Value:
    if key is not None and isinstance(iterable, Iterator):
        return interpreted(_first_few_by_key)(partial(_first_few, reverse), n, iterable, key)
    ordered = _sorted(iterable, key=key, reverse=reverse)
    assert isinstance(ordered, list | List)
    return promotion.made(ordered[: python_int(layout.larger(as_size(n), ZERO))], current().here("first"))


def _first_few_by_key(
    first_few: Callable[..., list[tuple[Value, Value]]], n: int, items: Iterable[Value], key: Key
) -> Value:
    """Each key is computed before the next item is, since either may draw or print."""
    pairs = first_few(n, [(key(item), item) for item in items], key=lambda pair: pair[0])
    return [item for _, item in pairs]


defines(heapq.nsmallest)(partial(_first_few, False))
defines(heapq.nlargest)(partial(_first_few, True))


def _bisect(is_right: bool, a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Value = None) -> Value:
    def is_before(item: Value, value: Value) -> conditions.Truth:
        return (
            conditions.negated(_compare(operator.lt, value, item)) if is_right else _compare(operator.lt, item, value)
        )

    if not is_symbolic([a, x, lo, hi]) and key is None:
        return (bisect.bisect_right if is_right else bisect.bisect_left)(a, x, lo, hi)
    stop = (a._length if isinstance(a, AnyLength) else as_size(builtin.length(a))) if hi is None else as_size(hi)
    return interpreted(in_python.bisect)(a, x, python_int(as_size(lo)), python_int(stop), key, is_before)


def _insort(is_right: bool, a: Value, x: Value, lo: int = 0, hi: int | None = None, *, key: Value = None) -> None:
    items = a if isinstance(a, Sequence) else _in_buffers(a, "bisect.insort")
    items._insert(_bisect(is_right, items, x if key is None else call(key, x), lo, hi, key=key), x)


defines(bisect.bisect_right)(partial(_bisect, True))
defines(bisect.bisect_left)(partial(_bisect, False))
defines(bisect.insort_right)(partial(_insort, True))
defines(bisect.insort_left)(partial(_insort, False))
