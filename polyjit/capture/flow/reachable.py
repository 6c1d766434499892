"""The Python objects that the captured program can still reach through its variables."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from functools import partial
from types import BuiltinMethodType, FunctionType, GeneratorType, MethodType
from typing import Any

from polyjit.capture.flow.deferred import Packed, Split
from polyjit.capture.state import Borrowed, Frame
from polyjit.capture.values.containers import Record
from polyjit.capture.values.sequences import Grid, Indexed
from polyjit.capture.values.series import Character
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Symbolic
from polyjit.ops.core.conversion import Range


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
        case BuiltinMethodType() | MethodType():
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


def holds_closure(value: Any) -> bool:
    return any(isinstance(part, Frame) for part in objects(value))


def progress(value: Any) -> Any:
    """A mark that differs once an iterator has advanced. Raises for state that cannot be watched."""
    if isinstance(value, Indexed | Grid):
        return value.used_up, progress(getattr(value, "_plain", None))
    if isinstance(value, FunctionType) and value.__closure__ and value.__globals__.get("__builtins__") == {}:
        raise Unsupported("a closure with no source is in use around a loop or branch that runs in compiled code")
    if not isinstance(value, Iterator) or isinstance(value, Symbolic):
        return None
    if isinstance(value, zip | enumerate | map | filter):
        return [progress(part) for part in value.__reduce__()[1]]
    if isinstance(value, GeneratorType) and value.gi_frame is None:
        return None
    if (remaining := operator.length_hint(value, -1)) < 0:
        raise Unsupported("an iterator is in use around a loop or branch that runs in compiled code")
    return remaining
