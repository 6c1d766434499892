"""Tuples, lists and dicts as plain structure, and the forms of them that refuse to be changed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from polyjit.capture.state import Borrowed
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Source


class Sealed:
    """Stands for a container that a change would not reach."""

    _type: type
    _reason = "a list or dict is changed after it has come out of a loop or branch that runs in compiled code"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(self._reason)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        # `params[k] -= step` updates the array, and then puts the same array back.
        if (isinstance(self, dict) and key not in self) or self[key] is not value:
            self._refuse()

    __delitem__ = __iadd__ = __imul__ = __ior__ = _refuse
    append = extend = insert = remove = reverse = sort = _refuse
    pop = popitem = clear = update = setdefault = _refuse


class SealedList(Sealed, list[Any]):
    _type: type = list


class SealedDict(Sealed, dict[Any, Any]):
    _type: type = dict


class BorrowedList(SealedList, Borrowed):
    pass


class BorrowedDict(SealedDict, Borrowed):
    pass


def borrow(items: list[Any] | dict[Any, Any], source: Source | Constant, kind: type) -> Borrowed:
    """A list or dict of the caller's, with stand-ins for its items."""
    container = BorrowedList(items) if isinstance(items, list) else BorrowedDict(items)
    container._source, container._type = source, kind
    container._reason = f"`{source.label}` belongs to the caller, and is changed"
    return container


@dataclass(frozen=True)
class Form:
    """All of a container but its items."""

    kind: type
    keys: tuple[Hashable, ...]

    def build(self, items: Iterable[Any]) -> Any:
        if self.kind is dict:
            return SealedDict(zip(self.keys, items, strict=True))
        return SealedList(items) if self.kind is list else tuple.__new__(self.kind, items)


def take_apart(value: Any) -> tuple[Form, list[Any]] | None:
    kind = value._type if isinstance(value, Sealed) else type(value)
    if kind is dict:
        return Form(dict, tuple(value)), list(value.values())
    if kind is list or isinstance(value, tuple):
        return Form(kind, tuple(range(len(value)))), list(value)
    return None
