"""The keys of the caller's dicts and the items of its sets, which a variant holds fixed."""

from __future__ import annotations

import enum
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.core import scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import tracer


def is_key(value: Any) -> bool:
    """Whether it is a plain value, which can stand for itself."""
    if type(value) in (tuple, frozenset):
        return all(map(is_key, value))
    is_number = type(value) in (float, complex) or isinstance(value, np.number | np.bool_)
    return isinstance(value, str | bytes | int | enum.Enum | None) or (is_number and bool(value == value))


def real_key(value: Value) -> Hashable:
    """The key that a value is in this call. The variant is held to it."""
    if type(value) is tuple:
        return tuple(map(real_key, value))
    key = scalars.fixed(value) if isinstance(value, scalars.PyScalar | Array) else admission().characters(value)
    if not is_key(key):
        raise Unsupported("a key of a dict of the caller's must be a string, a number or a tuple of those")
    assert isinstance(key, Hashable)
    return key


def guard_keys(keys: Collection[Hashable], source: Source | Constant) -> None:
    """In order, and by more than equality: `2`, `2.0` and `np.int64(2)` are one key, and compute differently."""
    tracer().guard("keys", source, tuple(keys))
    if not all(map(is_key, keys)):
        raise Unsupported(
            f"`{source.label}` has a key that is not a string, a number or a tuple of those; pass its values in a list"
        )
    describe = _key_types if all(isinstance(key, str | int) for key in keys) else _key_texts
    if keys:
        tracer().guard("equals", Apply(describe, (source,)), describe(keys))


def _key_types(keys: Collection[Hashable]) -> list[object]:
    return list(map(type, keys))


def _key_texts(keys: Collection[Any]) -> list[object]:
    return [_key_texts(key) if type(key) in (tuple, frozenset) else (type(key), repr(key)) for key in keys]
