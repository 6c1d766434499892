"""The Python objects that the captured program can still reach through its variables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import BuiltinMethodType
from typing import Any

from polyjit.capture.state import Borrowed, Frame
from polyjit.errors import Unsupported
from polyjit.ops.array import Array
from polyjit.ops.tracer import Storage


class Holder:
    """An object of ours that keeps the program's values alive."""

    def _held(self) -> list[Any]:
        raise NotImplementedError


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Borrowed):
        return []
    if isinstance(value, Frame):
        return [value.variables, value.parent]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, partial):
        return [value.func, *value.args, value.keywords]
    if isinstance(value, Holder):
        return value._held()
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value.__self__] if isinstance(value, BuiltinMethodType) else []


def _objects(frame: Frame) -> Iterator[Any]:
    seen: set[int] = set()
    pending: list[Any] = [frame, *frame.state.frames]
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            pending += _parts(value)


def references(frame: Frame, storage: Storage) -> int:
    """How many variables and containers hold an array on this storage."""
    return sum(
        isinstance(part, Array) and part.storage is storage for value in _objects(frame) for part in _parts(value)
    )


@contextmanager
def unchanged(frame: Frame) -> Iterator[None]:
    """Code that runs an unknown number of times may change this frame's variables, and no other Python object."""
    before = []
    for value in _objects(frame):
        if isinstance(value, Iterator) and not isinstance(value, Borrowed):
            raise Unsupported("an iterator is in use around a loop or branch that runs in compiled code")
        if isinstance(value, list | dict | set) and value is not frame.variables:
            before.append((value, _parts(value)))
    yield
    for value, parts in before:
        if list(map(id, _parts(value))) != list(map(id, parts)):
            raise Unsupported(
                "a list, dict or outer variable is changed in a loop or branch that runs in compiled code"
            )
