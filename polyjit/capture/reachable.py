"""The Python objects that the captured program can still reach through its variables."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import BuiltinMethodType, GeneratorType
from typing import Any

from polyjit.capture.containers import Record
from polyjit.capture.deferred import Packed, Split
from polyjit.capture.sequences import Indexed
from polyjit.capture.series import Character
from polyjit.capture.state import Borrowed, Frame
from polyjit.errors import Unsupported
from polyjit.ops.array import Symbolic
from polyjit.ops.conversion import Range


class Holder:
    """An object of ours that keeps the program's values alive."""

    def _held(self) -> list[Any]:
        raise NotImplementedError


def parts(value: Any) -> list[Any]:
    """The objects that this one refers to."""
    match value:
        case Borrowed():
            return []
        case Record():
            return [value._fields]
        case Character():
            return [value._code]
        case Frame():
            return [value.variables, value.parent]
        case dict():
            return [*value, *value.values()]
        case list() | tuple() | set() | frozenset():
            return list(value)
        case slice() | Range():
            return [value.start, value.stop, value.step]
        case partial():
            return [value.func, *value.args, value.keywords]
        case Holder():
            return value._held()
        case Split():
            return [value.test, value.then, value.otherwise]
        case Packed():
            return list(value.items)
        case BuiltinMethodType():
            return [value.__self__]
    return []


def objects(*roots: Any, opaque: Iterable[Any] = ()) -> Iterator[Any]:
    """The roots, and everything that they lead to other than through the `opaque` objects."""
    seen = set(map(id, opaque))
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            pending += parts(value)


def _can_advance(value: Any) -> bool:
    if isinstance(value, Indexed):
        return not (value.used_up or value.again)
    if isinstance(value, GeneratorType):
        return value.gi_frame is not None
    return isinstance(value, Iterator) and not isinstance(value, Symbolic) and operator.length_hint(value, 1) > 0


@contextmanager
def unchanged(frame: Frame) -> Iterator[None]:
    """Code that runs an unknown number of times may change this frame's variables, and no other Python object."""
    before = []
    for value in objects(frame, *frame.state.frames):
        if _can_advance(value):
            raise Unsupported("an iterator is in use around a loop or branch that runs in compiled code")
        if isinstance(value, list | dict | set) and value is not frame.variables:
            before.append((value, parts(value)))
    yield
    for value, old in before:
        if list(map(id, parts(value))) != list(map(id, old)):
            raise Unsupported("a list, dict, object or outer variable is changed in a loop or branch on data")
