"""Short strings whose characters are data, such as `text[i]` or the codon `gene[i : i + 3]`.

One is the codes of its characters, padded with `NONE` to a constant width. That is below every code, so comparing the
codes in order compares the strings.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Iterator
from functools import cache, partial, partialmethod, reduce
from typing import Any, NoReturn

import numpy as np

from polyjit.capture.values.limited import Limited
from polyjit.capture.values.protocol import Form, Parts, Value
from polyjit.capture.values.reruns import rerun_or_refuse
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT32, INT64
from polyjit.ops.core import control, layout, mixed, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size, is_integer
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.mixed import Flag, pick
from polyjit.ops.core.operands import Integer
from polyjit.ops.core.registry import xp
from polyjit.ops.core.tracer import facts

NONE = -1
MAX_WIDTH = 32
ASCII = 128

_TESTS = ("isalnum", "isalpha", "isascii", "isdecimal", "isdigit", "isnumeric", "isspace")  # of every character
_CASES = ("lower", "upper")


class Snippet(Limited, scalars.Sized):
    _type = str

    def __init__(self, codes: list[Array], site: Hashable, *, is_full: bool = True) -> None:
        """The codes are int32 scalars. `is_full`: none of them is `NONE`."""
        self._codes, self._site, self._is_full = codes, site, is_full

    @staticmethod
    def _of(text: str, site: Hashable = None) -> Snippet:
        return Snippet([primitives.constant(ord(character), INT32) for character in text], site)

    def _padded(self, width: int) -> Snippet:
        more = [primitives.constant(NONE, INT32)] * (width - len(self._codes))
        return Snippet(self._codes + more, self._site, is_full=False) if more else self

    def _take_apart(self) -> Parts:
        site, is_full = self._site, self._is_full
        keys = tuple((k, is_full) for k in range(len(self._codes)))
        form = Form(str, keys, lambda items: Snippet(list(map(as_array, items.values())), site, is_full=is_full), _text)
        return form, list(self._codes)

    def _count(self) -> Value:
        if self._is_full:
            return len(self._codes)
        total = reduce(operator.add, (primitives.cast(code != NONE, INT64) for code in self._codes))
        return scalars.python_int(layout.bind(total.read(), "length", 0, len(self._codes)))

    def _truth(self) -> bool | scalars.PyBool:
        return bool(self._codes) and (self._is_full or scalars.truth(self._codes[0] != NONE))

    def __bool__(self) -> bool:
        return truth if isinstance(truth := self._truth(), bool) else self._give_up()

    def _compare(self, name: str, other: Value) -> Value:
        if isinstance(other, Limited) and (convert := getattr(type(other), "_as_snippet", None)):
            other = convert(other)
        if not isinstance(other, Snippet | str):
            is_no_text = other is None or isinstance(other, tuple) or mixed.is_number(other)
            return name == "ne" if is_no_text and name in ("eq", "ne") else self._give_up()
        other = Snippet._of(other[: len(self._codes) + 1]) if isinstance(other, str) else other
        width = max(len(self._codes), len(other._codes))
        pairs = zip(self._padded(width)._codes, other._padded(width)._codes, strict=True)
        outcome: Flag = name in ("eq", "le", "ge")  # if all the codes are equal
        for a, b in reversed(list(pairs)):
            differing: Flag = name == "ne" if name in ("eq", "ne") else getattr(operator, name)(a, b)
            outcome = pick(a == b, outcome, differing)
        return mixed.as_truth(outcome)

    def _is_in(self, text: str) -> bool | scalars.PyBool:
        lengths = [len(self._codes)] if self._is_full else range(len(self._codes) + 1)
        parts = sorted({text[k : k + length] for length in lengths for k in range(len(text) - length + 1)})
        return reduce(operator.or_, (scalars.truth(self._compare("eq", part)) for part in parts), False)

    def __len__(self) -> int:
        return len(self._codes) if self._is_full else self._give_up()

    def __hash__(self, *args: Value, **kwargs: Value) -> NoReturn:
        raise NotConstant

    def __iter__(self) -> Iterator[Snippet]:
        return (Snippet([code], self._site) for code in self._codes) if self._is_full else self._give_up()

    def __getitem__(self, key: Any) -> Snippet:
        if isinstance(key, slice) and (self._is_full or (key.step is None and min(key.start or 0, key.stop or 0) >= 0)):
            return Snippet(self._codes[key], self._site, is_full=self._is_full)
        if not is_integer(key) or not (self._is_full or key >= 0):
            self._give_up()
        code = self._codes[key]
        if not self._is_full:
            scalars.require(code != NONE, IndexError, "string index out of range")
        return Snippet([code], self._site)

    def __add__(self, other: Value) -> Value:
        return self._joined(self, other)

    def __radd__(self, other: Value) -> Value:
        return self._joined(other, self)

    __iadd__ = __add__

    def _joined(self, left: Value, right: Value) -> Snippet:
        left, right = (Snippet._of(side) if isinstance(side, str) else side for side in (left, right))
        if not (isinstance(left, Snippet) and isinstance(right, Snippet) and left._is_full):
            self._give_up()
        codes = left._codes + right._codes
        return Snippet(codes, self._site, is_full=right._is_full) if len(codes) <= MAX_WIDTH else self._give_up()

    def __getattr__(self, name: str) -> Value:
        is_one = self._is_full and len(self._codes) == 1
        if name in _TESTS or (is_one and name in ("isupper", "islower")):
            return partial(self._test, name)
        return partial(self._in_case, name) if name in _CASES else super().__getattr__(name)

    def _test(self, name: str) -> bool | scalars.PyBool:
        tests = (_has_property(name, code) | (code == NONE) for code in self._codes)
        has_characters = name == "isascii" or self._truth()
        return has_characters and scalars.truth(reduce(operator.and_, tests, as_array(has_characters)))

    def _in_case(self, name: str) -> Snippet:
        """Outside ASCII one character may become several, or depend on its neighbours."""
        first, shift = (ord("A"), 32) if name == "lower" else (ord("a"), -32)
        for code in self._codes:
            rerun_or_refuse(code >= ASCII, f"`str.{name}` may be applied to a character outside ASCII")
        codes = [xp.where((code >= first) & (code < first + 26), code + shift, code)[()] for code in self._codes]
        return Snippet(codes, self._site, is_full=self._is_full)

    def _digit(self) -> Value:
        """`int` of one character."""
        if not self._is_full or len(self._codes) != 1:
            self._give_up()
        (code,), zeros = self._codes, primitives.constant(_zeros(), INT32)
        digit = code - zeros[xp.maximum(xp.searchsorted(zeros, code, "right") - 1, 0)]
        scalars.require((digit >= 0) & (digit <= 9), ValueError, "invalid literal for int() with base 10")
        return scalars.from_array(digit)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Snippet, f"__{_name}__", partialmethod(Snippet._compare, _name))


def window(codes: Array, width: int, site: Hashable) -> Snippet:
    """The string with these codes, of which there are at most `width`."""
    (length,), padding = codes.sizes, primitives.constant(NONE, INT32)
    is_full = facts().always_at_least(length, width)
    views = [layout.view(codes, [sizes.size(k)], ()) for k in range(width)]
    padded = views if is_full else [primitives.choose(length - 1 - k, view, padding) for k, view in enumerate(views)]
    return Snippet(list(map(primitives.as_scalar, padded)), site, is_full=is_full)


def _text(*codes: int) -> str:
    return "".join(chr(code) for code in codes if code != NONE)


def _has_property(name: str, code: Array) -> Array:
    """By a table for ASCII, and otherwise by a search of the places where the property changes."""
    changes, outcome = _changes(name), primitives.empty((), BOOL)
    table = primitives.constant(np.searchsorted(changes, np.arange(ASCII), "right") % 2, BOOL)
    outcome[()] = primitives.take(table, primitives.cast(code & (ASCII - 1), INT64))
    with control.when(code >= ASCII):
        outcome[()] = xp.searchsorted(primitives.constant(changes, INT32), code, "right") % 2 == 1
    return outcome[()]


@cache
def _changes(name: str) -> list[int]:
    test: Callable[[str], bool] = getattr(str, name)
    holds = np.fromiter(map(test, map(chr, range(sys.maxunicode + 1))), bool)
    return [int(code) for code in np.flatnonzero(np.diff(holds, prepend=False))]


@cache
def _zeros() -> list[int]:
    """Each script has its ten digits in a row."""
    changes = _changes("isdecimal")
    return [zero for start, stop in zip(changes[::2], changes[1::2], strict=True) for zero in range(start, stop, 10)]


def code_of(character: Snippet | str | bytes, /) -> Value:
    """`ord`."""
    if not isinstance(character, Snippet):
        return ord(character)
    if not character._is_full or len(character._codes) != 1:
        character._give_up()
    return scalars.from_array(character._codes[0])


def character_of(code: Integer, /) -> Value:
    """`chr`."""
    number = as_size(code)
    if facts().known(number):
        return chr(code)
    layout.require_at_least(sizes.minimum(number, sys.maxunicode - number), 0, ValueError, "chr() arg not in range")
    return Snippet([primitives.cast(primitives.positions((), number), INT32)], None)
