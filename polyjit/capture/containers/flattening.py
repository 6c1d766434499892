"""Takes a container of the caller's apart into vectors, at the start of each call.

    [[(0, 1.5)], [], [(2, 0.5), (1, 2.0)]]      handles  0  1  2
                                                starts   0  1  1  3
                                                int64    0  2  1
                                                float64  1.5  0.5  2.0

Capture finds the *layout* of the items, and a later call fits if its items have that layout, however many they are.
"""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyjit.capture.containers.schemas import MAX_NESTING, is_label
from polyjit.capture.flow.merging import MAX_PATHS
from polyjit.capture.values.classes import additions, is_named_tuple
from polyjit.ir import dtypes

MAPPINGS = (dict, collections.defaultdict, collections.Counter)
CONTAINERS = (list, set, collections.deque, *MAPPINGS)
FACTORIES = (None, bool, int, float, list, set, dict)


Items = Sequence[Any]  # the caller's own objects, whose class an `Option` tells


class Misfit(Exception):
    """Some item has no layout, or another one."""


@dataclass(frozen=True)
class Option:
    """The items of one class. Its parts are a tuple's fields, or a container's items or keys and values."""

    kind: type
    detail: (
        Hashable  # a constant itself, the length of a tuple, a `defaultdict`'s factory, or if a deque has a `maxlen`
    )
    parts: tuple[Layout, ...] = ()

    @property
    def is_number(self) -> bool:
        return _is_number(self.kind)


Layout = tuple[Option, ...]


@dataclass
class Flat:
    vectors: list[np.ndarray] = field(default_factory=list)  # none is empty
    objects: list[list[object]] = field(default_factory=list)  # for each option that is a container, by handle


def _is_number(kind: type) -> bool:
    is_numpy = issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy" and np.dtype(kind).type is kind
    return kind in (bool, int, float, complex) or (is_numpy and dtypes.supported(np.dtype(kind)))


def _class_of(item: Any) -> tuple[type, Hashable]:
    kind = type(item)
    if kind is collections.defaultdict:
        return kind, item.default_factory
    if kind is collections.deque:
        return kind, item.maxlen is not None
    return kind, item if is_label(item) else len(item) if isinstance(item, tuple) else None


def _contents(kind: type, items: Items, count: int) -> list[Items]:
    """The items inside these, as a sequence for each of `count` parts."""
    if issubclass(kind, tuple):
        return [list(map(operator.itemgetter(k), items)) for k in range(count)]
    groups = [items, map(dict.values, items)] if kind in MAPPINGS else [items]
    return [items[0] if kind is list and len(items) == 1 else list(itertools.chain(*group)) for group in groups]


def _distinct(items: Items) -> dict[int, object]:
    return dict(zip(map(id, items), items, strict=True))


def layout_of(items: Items, depth: int = 0) -> Layout:
    groups: dict[tuple[type, Hashable], list[object]] = {}
    for item in items:
        groups.setdefault(_class_of(item), []).append(item)
        if len(groups) > MAX_PATHS or depth > MAX_NESTING:
            raise Misfit
    return tuple(_option(kind, detail, group, depth) for (kind, detail), group in groups.items())


def _option(kind: type, detail: Hashable, items: Items, depth: int) -> Option:
    if _is_number(kind) or is_label(items[0]):
        return Option(kind, detail)
    is_tuple = kind is tuple or (is_named_tuple(kind) and not additions(kind))
    is_plain = detail in FACTORIES if kind is collections.defaultdict else kind in CONTAINERS and not (detail and depth)
    if not (is_tuple or is_plain):
        raise Misfit
    parts = _contents(kind, list(_distinct(items).values()), len(items[0]))
    return Option(kind, detail, tuple(layout_of(part, depth + 1) for part in parts))


def flatten(container: object, layout: Layout) -> Flat | None:
    """None if it does not fit."""
    flat = Flat()
    try:
        _flatten([container], layout, flat)
    except (Misfit, OverflowError):
        return None
    return flat


def _flatten(items: Items, layout: Layout, flat: Flat) -> None:
    """With several options, the first two vectors have each item's option and its position among that one's items."""
    if len(layout) == 1 and _all_are(items, layout[0]):
        return _flatten_option(items, layout[0], flat)
    numbers = {(option.kind, option.detail): number for number, option in enumerate(layout)}
    keys = (
        ((type(item), None) for item in items) if all(option.is_number for option in layout) else map(_class_of, items)
    )
    tags = np.fromiter(map(numbers.get, keys, itertools.repeat(-1)), np.int8, len(items))
    if (tags < 0).any():
        raise Misfit
    ranks, groups = np.zeros(len(items), np.int64), []
    for number in range(len(layout)):
        chosen = tags == number
        ranks[chosen] = np.arange(np.count_nonzero(chosen))
        groups.append(list(itertools.compress(items, chosen.tolist())))
    flat.vectors += [_padded(tags), _padded(ranks)] if len(layout) > 1 else []
    for option, group in zip(layout, groups, strict=True):
        _flatten_option(group, option, flat)
    return None


def _all_are(items: Items, option: Option) -> bool:
    """A quick test for the usual classes."""
    if operator.countOf(map(type, items), option.kind) != len(items):
        return False
    if issubclass(option.kind, tuple):
        return operator.countOf(map(len, items), len(option.parts)) == len(items)
    return option.is_number or option.kind in (list, set, dict)


def _flatten_option(items: Items, option: Option, flat: Flat) -> None:
    if option.is_number:
        flat.vectors.append(_padded(np.fromiter(items, option.kind, len(items))))
    elif option.kind in CONTAINERS:
        distinct = _distinct(items)
        handles = np.arange(len(items))
        if len(distinct) < len(items):
            handles[:] = list(map(dict(zip(distinct, itertools.count())).__getitem__, map(id, items)))
        items, starts = list(distinct.values()), np.zeros(len(distinct) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=starts[1:])
        flat.vectors += [_padded(handles), starts]
        flat.objects.append(items)
    if option.parts:
        for part, layout in zip(_contents(option.kind, items, len(option.parts)), option.parts, strict=True):
            _flatten(part, layout, flat)


def _padded(vector: np.ndarray) -> np.ndarray:
    """Compiled code reads the first item of every option, also where another one holds."""
    return vector if len(vector) else np.zeros(1, vector.dtype)
