"""Takes a container of the caller's apart into vectors, at the start of each call.

    [[(0, 1.5)], [], [(2, 0.5), (1, 2.0)]]      handles  0  1  2
                                                starts   0  1  1  3
                                                int64    0  2  1
                                                float64  1.5  0.5  2.0

Capture finds the *layout* of the items, and a later call fits if its items have that layout, however many they are.
"""

from __future__ import annotations

import abc
import collections
import functools
import itertools
import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyjit.capture.containers.schemas import MAX_NESTING, is_label
from polyjit.capture.flow.merging import MAX_PATHS
from polyjit.capture.values.classes import HEAP_TYPE, additions, is_named_tuple
from polyjit.ir import dtypes

MAPPINGS = (dict, collections.defaultdict, collections.Counter)
CONTAINERS = (list, set, collections.deque, *MAPPINGS)
FACTORIES = (None, bool, int, float, list, set, dict)


Items = Sequence[Any]  # the caller's own objects, whose class an `Option` tells


class Misfit(Exception):
    """Some item has no layout, or another one."""


@dataclass(frozen=True)
class Option:
    """The items of one class. Its parts are a tuple's fields, a container's items or keys and values, or attributes.

    An attribute whose values differ and have no layout gets an empty one, and stays in the object.
    """

    kind: Any
    # A constant itself, the length of a tuple, a `defaultdict`'s factory, if a deque has a `maxlen`, or the names
    # of an object's attributes.
    detail: Any
    parts: tuple[Layout, ...] = ()

    @property
    def is_number(self) -> bool:
        return _is_number(self.kind)


Layout = tuple[Option, ...]
SHARED_BY_ALL: Layout = (Option(object, None),)  # of an attribute that is one and the same object in all


@dataclass
class Flat:
    vectors: list[np.ndarray] = field(default_factory=list)  # none is empty
    objects: list[list[object]] = field(default_factory=list)  # for each option with identities, by handle
    shared: list[object] = field(default_factory=list)  # for each attribute that is `SHARED_BY_ALL`


def _is_number(kind: type) -> bool:
    is_numpy = issubclass(kind, np.number | np.bool_) and kind.__module__ == "numpy" and np.dtype(kind).type is kind
    return kind in (bool, int, float, complex) or (is_numpy and dtypes.supported(np.dtype(kind)))


@functools.lru_cache(maxsize=256)
def is_plain_class(kind: Any) -> bool:
    """Whether it is written in Python, and its objects keep all their state in `__dict__`."""
    bases = kind.__mro__[:-1]
    is_python = all(base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in bases)
    has_hooks = any(name in vars(base) for base in bases for name in ("__getattribute__", "__new__", "__call__"))
    return type(kind) in (type, abc.ABCMeta) and kind.__dictoffset__ != 0 and is_python and not has_hooks


def _class_of(item: Any) -> tuple[type, Hashable]:
    kind: Any = type(item)
    if kind is collections.defaultdict:
        return kind, item.default_factory
    if kind is collections.deque:
        return kind, item.maxlen is not None
    if is_plain_class(kind):
        return kind, tuple(vars(item))
    return kind, item if is_label(item) else len(item) if isinstance(item, tuple) else None


def _contents(kind: type, items: Items, count: int) -> list[Items]:
    """The items inside these, as a sequence for each of `count` parts."""
    if issubclass(kind, tuple):
        return [list(map(operator.itemgetter(k), items)) for k in range(count)]
    groups = [items, map(dict.values, items)] if kind in MAPPINGS else [items]
    return [items[0] if kind is list and len(items) == 1 else list(itertools.chain(*group)) for group in groups]


def _distinct(items: Items) -> dict[int, object]:
    return dict(zip(map(id, items), items, strict=True))


def layout_of(items: Items, depth: int = 0, *, in_object: bool = False) -> Layout:
    groups: dict[tuple[type, Hashable], list[object]] = {}
    for item in items:
        groups.setdefault(_class_of(item), []).append(item)
        if len(groups) > MAX_PATHS or depth > MAX_NESTING:
            raise Misfit
    return tuple(_option(kind, detail, group, depth, in_object) for (kind, detail), group in groups.items())


def _attribute_layout(objects: Items, name: str, depth: int) -> Layout:
    try:
        return layout_of([vars(each)[name] for each in objects], depth + 1, in_object=True)
    except Misfit:
        if len(_distinct([vars(each)[name] for each in objects])) == 1:
            return SHARED_BY_ALL
        if type(vars(objects[0])[name]) is np.ndarray:
            raise  # the program most likely uses it, as with the layers of a model
        return ()


def _option(kind: Any, detail: Any, items: Items, depth: int, in_object: bool) -> Option:
    if _is_number(kind) or is_label(items[0]):
        return Option(kind, detail)
    if is_plain_class(kind) and not in_object:
        return Option(kind, detail, tuple(_attribute_layout(items, name, depth) for name in detail))
    is_tuple = kind is tuple or (is_named_tuple(kind) and not additions(kind))
    is_plain = detail in FACTORIES if kind is collections.defaultdict else kind in CONTAINERS and not (detail and depth)
    if not (is_tuple or is_plain):
        raise Misfit
    parts = _contents(kind, list(_distinct(items).values()), len(items[0]))
    return Option(kind, detail, tuple(layout_of(part, depth + 1, in_object=in_object) for part in parts))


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
    if is_plain_class(option.kind):
        return operator.countOf(map(tuple, map(vars, items)), option.detail) == len(items)
    return option.is_number or option.kind in (list, set, dict)


def _flatten_option(items: Items, option: Option, flat: Flat) -> None:
    if option.is_number:
        flat.vectors.append(_padded(np.fromiter(items, option.kind, len(items))))
    elif is_plain_class(option.kind):
        namespaces = list(map(vars, _numbered(items, flat)))
        for name, layout in zip(option.detail, option.parts, strict=True):
            values = list(map(operator.itemgetter(name), namespaces)) if layout else []
            if layout != SHARED_BY_ALL:
                _flatten(values, layout, flat)
            elif len(set(map(id, values))) == 1:
                flat.shared.append(values[0])
            else:
                raise Misfit
        return
    elif option.kind in CONTAINERS:
        starts = np.zeros(len(items := _numbered(items, flat)) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=starts[1:])
        flat.vectors.append(starts)
    if option.parts:
        for part, layout in zip(_contents(option.kind, items, len(option.parts)), option.parts, strict=True):
            _flatten(part, layout, flat)


def _numbered(items: Items, flat: Flat) -> Items:
    """Adds a vector with the handle of each item, and gives the distinct ones by handle."""
    distinct, handles = _distinct(items), np.arange(len(items))
    if len(distinct) < len(items):
        handles[:] = list(map(dict(zip(distinct, itertools.count())).__getitem__, map(id, items)))
    flat.vectors.append(_padded(handles))
    flat.objects.append(list(distinct.values()))
    return flat.objects[-1]


def _padded(vector: np.ndarray) -> np.ndarray:
    """Compiled code reads the first item of every option, also where another one holds."""
    return vector if len(vector) else np.zeros(1, vector.dtype)
