"""The Python objects that the captured program can still reach through its variables."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from functools import partial
from types import BuiltinMethodType, MethodType

from polyjit.capture.flow.deferred import Packed, Split
from polyjit.capture.state import Frame
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.ops.core.conversion import Range
from polyjit.ops.core.mixed import Mixed


def parts(value: Value) -> list[Value]:
    """The objects that this one refers to."""
    match value:
        case StandIn():
            return value._held()
        case Mixed():
            return [*value.flags, *value.payloads.values()]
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
        case Split():
            return [value.test, value.then, value.otherwise]
        case Packed():
            return list(value.items)
        case BuiltinMethodType() | MethodType():
            return [value.__self__]
    return []


def objects(*roots: Value, opaque: Iterable[Value] = (), without: Container[type] = ()) -> Iterator[Value]:
    """The roots, and all that they lead to other than through the `opaque` objects, `without` those of some classes."""
    seen = set(map(id, opaque))
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            pending += [part for part in parts(value) if type(part) not in without]


def holds_closure(value: Value) -> bool:
    return any(isinstance(part, Frame) for part in objects(value))
