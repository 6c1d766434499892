"""Nested tuples, lists and dicts of numbers and arrays. None is an empty container."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from polyjit.capture.containers.base import Collection
from polyjit.capture.values.array_lists import ArrayList


def leaves(value: object) -> list[object]:
    found: list[object] = []
    mapped(found.append, value)
    return found


def mapped(function: Callable[[object], object], value: object) -> Any:
    if isinstance(value, Collection | ArrayList):
        value._give_up()  # each of its items has to be a leaf
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped(function, item) for item in value]
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [mapped(function, item) for item in value])
    return None if value is None else function(value)


def filled(model: object, items: Iterable[object]) -> Any:
    """Containers like the model's, with these leaves."""
    remaining = iter(items)
    return mapped(lambda _: next(remaining), model)


def matching_leaves(model: object, value: object, what: str) -> list[object]:
    """What `value` has in the place of each leaf of the model. None stands for a None at every leaf below it."""
    if value is None or model is None:
        return [None] * len(leaves(model))
    if isinstance(model, dict):
        if not isinstance(value, dict) or value.keys() != model.keys():
            raise TypeError(f"{what} must have a dict with the keys {list(model)}")
        return [leaf for key in model for leaf in matching_leaves(model[key], value[key], what)]
    if isinstance(model, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(model):
            raise TypeError(f"{what} must have a tuple or list of length {len(model)}")
        return [leaf for part, item in zip(model, value, strict=True) for leaf in matching_leaves(part, item, what)]
    return [value]
