"""The caller's lists of numbers and strings, while their length and their items stay symbolic.

So a list of tokens that grows from call to call is one variant. These stand-ins do little: any other use of one
starts capture again, with the list taken item by item, or the string by its value.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np

from polyjit.capture.foreign import IN_PLACE, PROTOCOL
from polyjit.capture.state import Borrowed, Restart, admission, current
from polyjit.errors import Unsupported
from polyjit.ir import dtypes
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant
from polyjit.ops import primitives, scalars
from polyjit.ops.array import MAX_UNROLLED, Array, Symbolic
from polyjit.ops.conversion import Convertible, as_array, as_size
from polyjit.ops.scalars import Known, PyInt, kind_of
from polyjit.ops.tracer import TooLong, facts, tracer

NDArray = np.ndarray[Any, Any]


def is_list_of_numbers(value: Any) -> bool:
    return type(value) is list and _item_types(value) in ({int}, {float})


def _item_types(items: list[Any]) -> set[type]:
    return set(map(type, items))


def _codes(text: str | bytes) -> NDArray:
    if isinstance(text, bytes):
        return np.frombuffer(text, np.uint8).copy()
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32)


def prefer_symbolic(value: Any) -> None:
    """A string is mostly an option, and fixed. One of the caller's that is measured or walked through is data."""
    state = current()
    if isinstance(value, str | bytes) and id(value) in state.strings and id(value) not in state.choices.texts:
        state.choices.texts.add(id(value))
        raise Restart


class _Limited(Symbolic):
    _site: int

    def _give_up(self, *args: Any, **kwargs: Any) -> NoReturn:
        current().choices.retreat([self._site])
        raise Unsupported("this use of a list or a string is not supported")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._give_up()

    __eq__ = __ne__ = __hash__ = _give_up


for _name in PROTOCOL + IN_PLACE:
    if _name != "__call__":
        setattr(_Limited, _name, _Limited._give_up)


class Series(_Limited, Borrowed, Convertible):
    def __init__(self, entry: Known, name: str, site: int) -> None:
        self._entry, self._name, self._site = entry, name, site
        self._source, self._type = entry.term, type(entry.value)
        self._length = facts().define("n", len(entry.value), Apply(len, (entry.term,)), lower=0)
        self._arrays: dict[DType | None, Array] = {}
        current().guesses.add(site)

    def _elements(self, dtype: DType | None = None) -> Array:
        """An input of the graph, which each call converts anew."""
        if dtype not in self._arrays:
            value, term = self._entry.value, self._entry.term
            if isinstance(value, list):
                if not is_list_of_numbers(value):
                    self._give_up()
                tracer().guard("equals", Apply(_item_types, (term,)), _item_types(value))
                kind = np.dtype(type(value[0])) if dtype is None else dtype
                try:
                    converted = Known(np.array(value, kind), Apply(np.array, (term, Constant(kind))))
                except (OverflowError, ValueError):
                    self._give_up()  # item by item, the error comes with the guards that predict it
            else:
                converted = Known(_codes(value), Apply(_codes, (term,)))
            self._arrays[dtype] = admission().arrays.converted(converted, self._name, self._length)
        return self._arrays[dtype]

    def _as_array(self, dtype: DType | None) -> Array:
        return primitives.copy(self._elements(dtype)) if self._type is list else self._give_up()

    def _holds_floats(self) -> bool:
        return self._type is list and float in _item_types(self._entry.value)

    def _derived(self, function: Any, *args: Any) -> Series:
        parts = [arg._entry if isinstance(arg, Series) else scalars.known(arg) or self._give_up() for arg in args]
        entry = Known(function(*(part.value for part in parts)), Apply(function, tuple(part.term for part in parts)))
        return Series(entry, self._name, self._site)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self._derived(_slice, self, key.start, key.stop, key.step)
        if not facts().known(index := as_size(key)):
            return _item(self._type, self._elements()[PyInt(index)], self._site)
        if not (facts().at_least(index + self._length, 0) and facts().at_least(self._length - 1, index)):
            raise IndexError("index out of range")
        value, term = self._entry.value[facts().value(index)], Apply(operator.getitem, (self._entry.term, index))
        if self._type is str:
            return Character(scalars.entry_scalar(Known(ord(value), Apply(ord, (term,)))), self._site)
        return admission().number(value, term, self._name)

    def __add__(self, other: Any) -> Any:
        if self._type is list and type(other) is list and all(kind_of(item) in (int, float) for item in other):
            return self._derived(_extended, self, *other)
        return self._derived(operator.add, self, other) if isinstance(other, Series) else self._give_up()

    def __len__(self) -> int:
        return facts().specialise(self._length)

    def __bool__(self) -> bool:
        return facts().at_least(self._length, 1)

    def __iter__(self) -> Iterator[Any]:
        if self._type is str:
            self._give_up()
        if len(self) > MAX_UNROLLED:
            raise TooLong(f"this would unroll over {len(self)} items; the limit is {MAX_UNROLLED}")
        return (self[k] for k in range(len(self)))


Sequence.register(Series)


def _slice(items: Any, start: int | None, stop: int | None, step: int | None) -> Any:
    return items[start:stop:step]


def _extended(items: list[Any], *more: Any) -> list[Any]:
    return [*items, *more]


def _item(kind: type, element: Array, site: int) -> Any:
    return Character(element, site) if kind is str else scalars.from_array(element)


class Character(_Limited):
    """A string of length one, as its code."""

    _type = str

    def __init__(self, code: Any, site: int) -> None:
        self._code, self._site = code, site

    def _compare(self, name: str, other: Any) -> Any:
        if isinstance(other, Character) or (isinstance(other, str) and len(other) == 1):
            theirs = other._code if isinstance(other, Character) else ord(other)
            return scalars.truth(getattr(operator, name)(self._code, theirs))
        return self._give_up()

    def __bool__(self) -> bool:
        return True


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Character, f"__{_name}__", partialmethod(Character._compare, _name))


def code_of(character: Any, /) -> Any:
    """`ord`."""
    if not isinstance(character, Character):
        return ord(character)
    return scalars.from_array(character._code) if isinstance(character._code, Array) else character._code


def subscript(container: Any, key: Any) -> Any:
    """`container[key]`, also where a list of numbers or a string is indexed by data or by a loop's index."""
    varies = kind_of(key) is int or (isinstance(key, Array) and key.scalar and key.dtype.kind in "iu")
    if not (varies and isinstance(container, list | tuple | str | bytes)) or facts().known(as_size(key)):
        return container[key]
    prefer_symbolic(container)
    if isinstance(container, str | bytes):
        return _item(type(container), primitives.constant(_codes(container), dtypes.INT64)[key], id(container))
    if len(types := {kind_of(item) for item in container}) == 1 and None not in types:
        return scalars.from_array(as_array(list(container))[key])
    return container[key]
