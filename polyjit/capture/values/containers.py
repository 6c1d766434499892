"""Tuples, lists and dicts as plain structure, and the forms of them that refuse to be changed."""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from types import MethodType
from typing import Any, NoReturn

from polyjit.capture.state import current
from polyjit.capture.values.protocol import Borrowed, Form, Movable, Parts, StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core.tracer import tracer


class Sealed:
    """Stands for a container that a change would not reach."""

    _type: type
    _reason = "a list or dict is changed after it has come out of a loop or branch that runs in compiled code"

    def _refuse(self, *args: Value, **kwargs: Value) -> NoReturn:
        current().prefer_promoted(self)
        raise Unsupported(self._reason)

    def __setitem__(self: Any, key: object, value: object) -> None:
        # `params[k] -= step` updates the array, and then puts the same array back.
        if (isinstance(self, dict) and key not in self) or self[key] is not value:
            self._refuse()

    __delitem__ = __iadd__ = __imul__ = __ior__ = __iand__ = __isub__ = __ixor__ = _refuse
    append = extend = insert = remove = reverse = sort = _refuse
    pop = popitem = clear = update = setdefault = _refuse
    add = discard = difference_update = intersection_update = symmetric_difference_update = _refuse


class SealedList(Sealed, list[Value]):
    _type: type = list


class SealedDict(Sealed, dict[Value, Value]):
    _type: type = dict


class BorrowedSet(Sealed, Borrowed, set[Hashable]):
    """A copy of a set may list its items in another order, so whatever shows the order is asked of the real one."""

    _real: set[Hashable] | frozenset[Value]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._real)


def _on_real_set(name: str) -> Callable[..., Value]:
    def method(self: BorrowedSet, *others: Value) -> Value:
        return getattr(self._real, name)(*(s._real if isinstance(s, BorrowedSet) else s for s in others))

    return method


for _name in ("or", "and", "sub", "xor", "ror", "rand", "rsub", "rxor"):
    setattr(BorrowedSet, f"__{_name}__", _on_real_set(f"__{_name}__"))
for _name in ("copy", "union", "intersection", "difference", "symmetric_difference"):
    setattr(BorrowedSet, _name, _on_real_set(_name))


def borrow_set(real: set[Hashable] | frozenset[Hashable], source: Source | Constant) -> Value:
    if isinstance(real, frozenset):
        return real
    stand_in = BorrowedSet(real)
    stand_in._real, stand_in._source, stand_in._type = real, source, set
    stand_in._reason = f"`{source.label}` is a set of the caller's, and is changed; return the new items instead"
    return stand_in


class Record(StandIn):
    """An object that is nothing but its class and its fields."""

    _fields: dict[str, Value]
    _sealed: bool  # it is a copy, which a change would not get past

    def _held(self) -> list[Value]:
        return [self._fields]


def as_iterable(value: Value) -> Iterable[Value]:
    """For a value that the program walks. If it cannot be, Python itself raises the error that the user would get."""
    return typing.cast(Iterable[Value], value)


def sequence_form(kind: type, length: int) -> Form:
    """The form of a list, a tuple or a named tuple of this length."""
    return Form(kind, tuple(range(length)), partial(_rebuild_sequence, kind))


def _rebuild_sequence(kind: type, items: dict[Hashable, Value]) -> Value:
    return SealedList(items.values()) if kind is list else tuple.__new__(kind, items.values())


def take_apart(value: Value) -> Parts | None:
    """The protocol's method, extended to Python's own containers."""
    if isinstance(value, StandIn) and not isinstance(value, Sealed):
        return value._take_apart()
    if type(value) is MethodType and isinstance(value.__self__, Movable):
        name = value.__name__
        method = Form(MethodType, (name,), lambda items: getattr(items[name], name), operator.attrgetter(name))
        return method, [value.__self__]
    kind = value._type if isinstance(value, Sealed) else type(value)
    if kind is dict and isinstance(value, dict):
        return Form(dict, tuple(value), SealedDict), list(value.values())
    if (kind is list and isinstance(value, list)) or isinstance(value, tuple):
        return sequence_form(kind, len(value)), list(value)
    return None


def keep_as_it_is(container: object) -> None:
    """A copy now stands for this container under some name, and would miss a later change to it."""
    if isinstance(container, Sealed | Movable | tuple) or (before := take_apart(container)) is None:
        return
    current().promote_at_last(container)
    error = Unsupported(
        "a list, dict or object that this loop or branch hands on is changed through another name; keep one name for it"
    )
    error.where = tracer().where

    def check() -> None:
        now = take_apart(container)
        if now is None or now[0] != before[0] or not all(map(operator.is_, now[1], before[1])):
            raise error

    current().last_checks.append(check)
