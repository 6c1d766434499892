"""Stand-ins for the caller's lists and dicts. Their items are places, which the program can read and assign.

They derive from `list` and `dict` so that code which tests for those takes them, but hold nothing themselves: Python
honours the overrides below in every operation, and each asks the heap.
"""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Hashable, ItemsView, Iterator, KeysView, MutableMapping, Sequence, ValuesView
from typing import Any, Literal, Self, SupportsIndex

from polyjit.capture.state import current
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.containers import sequence_form, take_apart
from polyjit.capture.values.keys import guard_keys, real_key
from polyjit.capture.values.places import ABSENT, Place
from polyjit.capture.values.protocol import Borrowed, Parts, Value
from polyjit.errors import Unsupported
from polyjit.ir.interface import Constant, Source
from polyjit.ops.core.tracer import tracer

# Sites, each with the identity of a container. They say how an earlier attempt saw the program change it.
ASSIGNED = "<assigned>"  # a dict has keys assigned, so it is guarded only on the keys that are used
APPENDED = "<appended>"  # a list grows, so it is not guarded on its length
REARRANGED = "<rearranged>"  # a list changes in other ways, so all its items together are one place


class BorrowedList(Borrowed, list[Value]):
    _source: Source | Constant

    def __init__(self, real: list[object], source: Source | Constant) -> None:
        self._real, self._source, self._type = real, source, list
        self._contents = Place(real, source, None, "contents")
        self._is_rearranged = (id(real), REARRANGED) in current().choices.conservative

    def _take_apart(self) -> Parts:
        return sequence_form(list, len(self)), list(self)

    def _place(self, index: SupportsIndex) -> Place:
        return Place(self._real, self._source, range(len(self._real))[operator.index(index)], "item")

    def _rearranged_items(self) -> Sequence[Value]:
        items = admission().heap.load(self._contents)
        assert isinstance(items, Sequence)
        return items

    def __len__(self) -> int:
        return len(self._rearranged_items() if self._is_rearranged else self._real)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:  # as `list` has it, the result follows the key
        if isinstance(key, slice):
            return [self[k] for k in range(len(self))[key]]
        if self._is_rearranged:
            return self._rearranged_items()[operator.index(key)]
        return admission().heap.load(self._place(key))

    def __iter__(self) -> Iterator[Value]:
        return _Position(self)

    def __reversed__(self) -> Iterator[Value]:
        positions = itertools.takewhile(lambda k: k < len(self), reversed(range(len(self))))  # it may shrink
        return map(self.__getitem__, positions)

    def __setitem__(self, key: SupportsIndex | slice, value: Value) -> None:
        if isinstance(key, slice) or self._is_rearranged:
            self._rearrange("__setitem__", key, value)
        else:
            admission().heap.store(self._place(key), value)

    def _rearrange(self, name: str, /, *args: Value, **kwargs: Value) -> Value:
        choices = current().choices
        if name in ("append", "extend", "__iadd__"):
            choices.backtrack([(id(self._real), APPENDED)])
        if name == "sort" or len(tracer().scopes) > 1:
            current().prefer_promoted(self)
        choices.backtrack([(id(self._real), REARRANGED)])
        items = list(self)
        result = getattr(items, name)(*args, **kwargs)
        admission().heap.store(self._contents, tuple(items))
        return self if result is items else result

    def __radd__(self, other: list[Value]) -> list[Value]:
        return other + list(self)


class _Position(Iterator[Value]):
    """Like Python's iterator over a list, it sees the changes that are made on the way."""

    def __init__(self, items: BorrowedList) -> None:
        self._items, self._next = items, 0

    def __next__(self) -> Value:
        if self._next >= len(self._items):
            raise StopIteration
        self._next += 1
        return self._items[self._next - 1]

    def __length_hint__(self) -> int:
        return max(len(self._items) - self._next, 0)


class BorrowedDict(Borrowed, dict[Value, Value]):
    _source: Source | Constant

    def __init__(self, owner: Any, path: Source | Constant, access: Literal["item", "vars"] = "item") -> None:
        """With "vars", the dict is `vars(owner)`."""
        self._owner, self._path, self._access = owner, path, access
        self._real = vars(owner) if access == "vars" else owner
        self._source = path.attribute("__dict__", path.label) if access == "vars" else path
        self._type, self._has_guarded_keys = type(self._real), False

    def _take_apart(self) -> Parts | None:
        return take_apart(dict(self)) if self._type is dict else None

    def _place(self, key: Value) -> Place:
        return Place(self._owner, self._path, real_key(key), self._access)

    def _keys(self) -> list[Hashable]:
        current().promote_at_last(self)
        if not self._has_guarded_keys:
            guard_keys(self._real, self._source)
            self._has_guarded_keys = True
        heap = admission().heap
        places = map(self._place, [*self._real, *heap.stored_keys(self._owner, self._path)])
        return [place.key for place in places if not heap.is_stored(place) or heap.load(place) is not ABSENT]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def get(self, key: Value, default: Value = None, /) -> Value:
        value = admission().heap.load(self._place(key))
        return default if value is ABSENT else value

    def __contains__(self, key: object) -> bool:
        return self.get(key, ABSENT) is not ABSENT

    def __getitem__(self, key: Value) -> Value:
        if (value := self.get(key, ABSENT)) is not ABSENT:
            return value
        if self._type is collections.Counter:
            return 0
        path = self._source.attribute("default_factory")
        factory = admission().admit(self._real.default_factory, path) if self._type is collections.defaultdict else None
        if factory is None:
            raise KeyError(key)
        self[key] = value = admission().call(factory)
        return value

    def __setitem__(self, key: Value, value: Value) -> None:
        heap, place = admission().heap, self._place(key)
        if not heap.changes_nothing(place, value):
            current().choices.backtrack([(id(self._real), ASSIGNED)])
            heap.store(place, value)

    def __delitem__(self, key: Value) -> None:
        if key not in self:
            raise KeyError(key)
        self[key] = ABSENT

    def setdefault(self, key: Value, default: Value = None, /) -> Value:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Value, /, *default: Value) -> Value:
        if key not in self:
            return dict[Value, Value]().pop(key, *default)
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[Value, Value]:
        key, _ = dict.fromkeys(self).popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        for key in self:
            del self[key]

    def update(self, /, *args: Any, **kwargs: Value) -> None:
        if self._type is collections.Counter:
            raise Unsupported("`Counter.update` is not supported; add to the items one by one")
        MutableMapping.update(self, *args, **kwargs)

    def __ior__(self, other: Any) -> Self:  # type: ignore[misc]
        self.update(other)
        return self

    def keys(self) -> Any:
        return KeysView(self)

    def values(self) -> Any:
        return ValuesView(self)

    def items(self) -> Any:
        return ItemsView(self)


def _on_a_copy(kind: type, name: str) -> Callable[..., Value]:
    def method(self: Borrowed, /, *args: Value) -> Value:
        if self._type is not kind and name not in ("__eq__", "__ne__", "__reversed__"):
            raise Unsupported(f"`{self._type.__name__}.{name}` is not supported; make it a `dict` first")
        return getattr(kind(self), name)(*(kind(arg) if isinstance(arg, type(self)) else arg for arg in args))

    method.__name__ = name
    return method


def _rearranging(name: str) -> Callable[..., Value]:
    return lambda self, /, *args, **kwargs: self._rearrange(name, *args, **kwargs)


_COMMON = ("__eq__", "__ne__", "__repr__", "copy")
for _name in (*_COMMON, "__lt__", "__le__", "__gt__", "__ge__", "__add__", "__mul__", "__rmul__", "__contains__"):
    setattr(BorrowedList, _name, _on_a_copy(list, _name))
for _name in ("index", "count"):
    setattr(BorrowedList, _name, _on_a_copy(list, _name))
for _name in (
    "append",
    "extend",
    "insert",
    "remove",
    "pop",
    "clear",
    "reverse",
    "sort",
    "__delitem__",
    "__iadd__",
    "__imul__",
):
    setattr(BorrowedList, _name, _rearranging(_name))
for _name in (*_COMMON, "__or__", "__ror__", "__reversed__"):
    setattr(BorrowedDict, _name, _on_a_copy(dict, _name))
