"""The hash table behind dicts and sets. As in CPython, the entries lie in the order of insertion, beside an index.

    entries     key    8  3  5              index   .  1  .  .  2  0  .  .
                value  a  b  c

The index is open addressing with linear probing, and at most half full. Keys are compared by their *words*, a normal
form in which `1`, `1.0` and `True` agree. The hash mixes all their bits, so keys that share the low ones spread out.
A slot has bits to spare above the position of its entry. They hold a *tag* from the hash, so that a probe seldom reads
another key than its own.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from polyjit.capture.containers import ordering, schemas
from polyjit.capture.containers.columns import INT32, Choices, Column, Constants, Records, Row, label_number
from polyjit.capture.containers.pools import Pool, Span
from polyjit.capture.flow import deferred
from polyjit.capture.state import current
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.strings import MAX_WIDTH, Snippet
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, UINT64
from polyjit.ir.sizes import ONE, ZERO, Size, size
from polyjit.ops.core import control, layout, mixed, number_types, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.number_types import ScalarType, Single
from polyjit.ops.core.primitives import apply, cast, constant
from polyjit.ops.core.tracer import tracer

DELETES = "<deletes>"  # the trait of tables that have dead entries
EMPTY, DELETED = -1, -2  # in the index
MIN_SLOTS, MAX_SLOTS = 8, 2**31  # a slot is an int32, so that more of the index fits the cache

_MIXER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio
# What the bits of a word are.
_INTEGER, _HUGE_INTEGER, _FLOAT, _LABEL, _TEXT = range(5)
_CODE_BITS = 21  # of a character, so that three fit an int64
_TEXT_KEYS = "<text keys>"  # the site at which constant strings start to be compared by their characters
_ENUM_KEYS = "<enum keys>"  # and that at which members of an `IntEnum` or a `StrEnum` start to be compared by value

Word = tuple[Array, ...]  # a kind such as `_FLOAT`, and the bits. A long string has more; missing ones count as 0.
Words = Word | list["Words"]  # a list for a tuple


def _word(kind: int, bits: Array) -> Word:
    return constant(kind, INT64), cast(bits, INT64)


def _number_word(number: Single) -> Word:
    (value,) = mixed.leaves(number, number_types.type_of(number))
    if value.dtype == UINT64:
        return cast(value >= np.uint64(2**63), INT64), cast(value, INT64)
    if value.dtype.kind in "biu":
        return _word(_INTEGER, value)
    real = cast(value, FLOAT64)
    is_whole = (apply("floor", real) == real) & (real >= -(2.0**63)) & (real < 2.0**64)
    is_huge = real >= 2.0**63
    wrapped = apply("where", is_whole, apply("where", is_huge, real - 2.0**64, real), constant(0, FLOAT64))
    kind = apply("where", is_whole, cast(is_huge, INT64), constant(_FLOAT, INT64))
    return kind, apply("where", is_whole, cast(wrapped, INT64), apply("bitcast", real, dtype=INT64))


def _text_word(codes: list[Array]) -> Word:
    digits = [(cast(code, INT64) + 1) << (k % 3 * _CODE_BITS) for k, code in enumerate(codes)] or [constant(0, INT64)]
    return constant(_TEXT, INT64), *(reduce(operator.or_, digits[k : k + 3]) for k in range(0, len(digits), 3))


def _paired(a: Word, b: Word) -> Iterator[tuple[Array, Array]]:
    return itertools.zip_longest(a, b, fillvalue=constant(0, INT64))


def _either(condition: Array, a: Word, b: Word) -> Word:
    return tuple(apply("where", condition, *pair) for pair in _paired(a, b))


def _label_word(column: Constants, number: Array) -> Word:
    word = _word(_LABEL, number)
    by_text = _TEXT_KEYS in current().choices.conservative
    for label in column.labels() if by_text or _ENUM_KEYS in current().choices.conservative else ():
        if (by_text or schemas.compared_as(label) is not label) and isinstance(own := words_of(label), tuple):
            word = _either(number == label_number(label), own, word)
    return word


def words_of(key: Value) -> Words:
    if (plain := schemas.compared_as(key)) is not key:
        current().choices.backtrack([_ENUM_KEYS])
        return words_of(plain)
    if isinstance(key, Snippet):
        current().choices.backtrack([_TEXT_KEYS])
        return _text_word(key._codes)
    if type(key) is str and len(key) <= MAX_WIDTH and _TEXT_KEYS in current().choices.conservative:
        return _text_word(Snippet._of(key)._codes)
    if schemas.is_label(key):
        return _word(_LABEL, constant(label_number(key), INT64))
    if mixed.is_number(key) and not number_types.is_too_large(key):
        kind = mixed.type_of(key)
        if all(option.dtype.kind != "c" for option in kind.options):
            # An int that may or may not pass 2**63 has two classes in that form.
            number = key if isinstance(kind, ScalarType) else mixed.from_leaves(kind, mixed.leaves(key, kind))
            return mixed.each(_number_word, number)
    elif (parts := deferred.unpack(key)) and issubclass(parts[0].kind, tuple):
        return list(map(words_of, parts[1]))
    raise Unsupported("a key that data decides must be a real number, a constant such as a string, or a tuple of those")


def stored_words(column: Column, row: Row) -> Words:
    if isinstance(column, Records) and issubclass(column.form.kind, tuple):
        return [stored_words(*share) for share in column.shares(row)]
    if isinstance(column, Choices):
        words, *others = (stored_words(*share) for share in column.shares(row))
        for tag, other in enumerate(others, 1):
            if isinstance(words, list) or isinstance(other, list):
                raise Unsupported("some keys of a dict or set are tuples, and others differ in length or are not")
            words = _either(row[-1] == tag, other, words)
        return words
    return _label_word(column, row[0]) if isinstance(column, Constants) else words_of(column.decode(row))


def _flat(words: Words) -> list[Word]:
    return [word for part in words for word in _flat(part)] if isinstance(words, list) else [words]


def _same(a: Words, b: Words) -> mixed.Flag:
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and reduce(ordering.both, map(_same, a, b))
    if isinstance(a, list) or isinstance(b, list):
        return False
    tests: list[mixed.Flag] = [x.read() is y.read() or x == y for x, y in _paired(a, b)]
    return reduce(ordering.both, tests)


def _hash(words: Words, slots: Size) -> tuple[Size, Size]:
    """The first slot to probe, and the tag."""

    def mix(bits: Array) -> Array:
        product = bits * np.uint64(_MIXER)
        return product ^ (product >> np.uint64(32))

    def folded(word: Word) -> Array:
        """`mix` keeps a zero, so a word's hash does not depend on how many zeros it ends in."""
        return reduce(lambda rest, bits: mix(rest) + bits, (cast(bits, UINT64) for bits in reversed(word[1:])))

    first, *others = map(folded, _flat(words))
    digest = mix(reduce(lambda digest, bits: mix(digest + bits), others, mix(first)))
    tag = cast(digest >> np.uint64(33), INT64) & primitives.positions((), -slots)
    return _within(cast(digest, INT64), slots), layout.bind(tag.read(), "tag", 0, MAX_SLOTS)


def _within(slot: Array, slots: Size) -> Size:
    return layout.bind((slot & primitives.positions((), slots - 1)).read(), "slot", 0)


@dataclass(frozen=True)
class Probe:
    entry: Size  # the position of the key's entry, or `EMPTY`
    slot: Size  # where the index has that, or would have it
    tag: Size = ZERO


class Table:
    """A view of one dict or set."""

    def __init__(self, pool: Pool, handle: Size | None) -> None:
        self._pool, self._handle = pool, handle
        self.entries, self._index = Span(pool, "entries", handle), Span(pool, "index", handle)
        pool.schema.admit(slots=np.int32(0))
        self._may_have_dead = pool.schema.has(DELETES)
        if self._may_have_dead:
            pool.schema.admit(is_live=np.True_)

    def counter(self, name: str) -> Counter:
        """The `count` of live entries, the slots `taken`, the `deletions` so far, or the `first` that may be live."""
        return self._pool.counter(name, self._handle)

    @property
    def count(self) -> Size:
        return self.counter("count").get() if self._may_have_dead and self._pool.part("keys") else self.entries.length

    def _slot(self, slot: Size) -> Array:
        return cast(self._index.read(slot)[0], INT64)

    def _set_slot(self, slot: Size, held: Size) -> None:
        self._index.write(slot, [cast(primitives.positions((), held), INT32)])

    def _words_at(self, entry: Size) -> Words:
        keys = self._pool.part("keys")
        assert keys
        return stored_words(keys, self.entries.read(entry, keys))

    def is_live(self, entry: Size) -> Array:
        return self.entries.read(entry, self._pool.part("is_live"))[0] if self._may_have_dead else constant(True, BOOL)

    def find(self, key: Value) -> Probe:
        """`d[k] = d.get(k, 0) + 1` probes once: the answer is kept until an entry comes, goes or moves."""
        words = words_of(key)
        if self._pool.part("keys") is None:
            return Probe(size(EMPTY), ZERO)
        question = self._question(repr(_shape(words)), *(part.read() for word in _flat(words) for part in word))
        if (probe := tracer().recall(question)) is None:
            tracer().remember(question, probe := self._probe(words))
        assert isinstance(probe, Probe)
        return probe

    def find_entry(self, entry: Size) -> Probe:
        return self._probe(self._words_at(entry))

    def _question(self, *parts: Hashable) -> Hashable:
        loop = next(scope for scope in reversed(tracer().scopes) if not scope.runs_once)
        return self._pool, self._handle, self._pool.resizes, self._pool.moves, loop, *parts

    def _probe(self, words: Words) -> Probe:
        slots, found, slot = self._index.length, Counter("entry", size(EMPTY), lower=EMPTY), Counter("slot", ZERO)
        first, tag = _hash(words, slots)
        with control.when(control.is_positive(slots)):
            slot.set(first)
            goes_on = primitives.empty((), BOOL)
            with control.loop(None, proceed=lambda: primitives.as_scalar(goes_on)):
                held = self._slot(at := slot.get())
                primitives.assign(goes_on, held != EMPTY)
                entry = held ^ primitives.positions((), tag)
                with control.when(cast(entry, UINT64) < cast(primitives.positions((), slots), UINT64)):
                    position = layout.bind(entry.read(), "entry", 0)
                    with control.when(ordering.as_array(_same(words, self._words_at(position)))):
                        found.set(position)
                        primitives.assign(goes_on, constant(False, BOOL))
                with control.when(primitives.as_scalar(goes_on)):
                    slot.set(_within(primitives.positions((), at + 1), slots))
        return Probe(found.get(), slot.get(), tag)

    def insert(self, probe: Probe, row: Row) -> None:
        """Add an entry for a key that the probe did not find. It becomes the last."""
        position, taken = self.entries.resizing(), self.counter("taken")
        self.entries.reserve(position + 1)
        self.entries.write(position, [*row, constant(True, BOOL)] if self._may_have_dead else row)
        self.entries.grow(ONE)
        self.counter("count").add(ONE)
        taken.add(ONE)
        is_full = control.is_positive(2 * taken.get() - self._index.length)
        with control.when(~is_full):
            self._set_slot(probe.slot, probe.tag + position)
        with control.when(is_full):
            self._rebuild()

    def delete(self, probe: Probe) -> None:
        self._pool.schema.require(DELETES)
        self._pool.resizes += 1
        self.entries.write(probe.entry, [constant(False, BOOL)], self._pool.part("is_live"))
        self._set_slot(probe.slot, size(DELETED))
        self.counter("count").add(-ONE)
        self.counter("deletions").add(ONE)

    def clear(self) -> None:
        self.entries.set_length(ZERO)
        self._index.set_length(ZERO)
        self.counter("count").set(ZERO)
        self.counter("taken").set(ZERO)
        self.counter("first").set(ZERO)
        self.counter("deletions").add(ONE)

    def first_entry(self) -> Size:
        """The table must have a live entry. Each dead one is passed only once, here and in `last_entry`."""
        first = self.counter("first")
        with control.repeat(lambda: ~self.is_live(first.get())):
            first.add(ONE)
        return first.get()

    def last_entry(self) -> Size:
        with control.repeat(lambda: ~self.is_live(self.entries.length - 1)):
            self.entries.grow(-ONE)
        return self.entries.length - 1

    def compact(self) -> None:
        """Leave no dead entry, so that a walk is a counted loop."""
        if self._may_have_dead and self._pool.part("keys"):
            with control.when(control.is_positive(self.entries.length - self.count)):
                self._rebuild()
            self._pool.moves += 1

    def _rebuild(self) -> None:
        """A new index that is at most a third full, of the live entries."""
        entries, resizes = self.entries, self._pool.resizes
        if self._may_have_dead:
            kept = Counter("kept", ZERO)
            with control.loop(entries.length) as k, control.when(self.is_live(k)):
                entries.write(kept.get(), entries.read(k))
                kept.add(ONE)
            entries.set_length(kept.get())
            self.counter("first").set(ZERO)
        count, wanted = entries.length, Counter("slots", size(MIN_SLOTS), lower=MIN_SLOTS)
        with control.repeat(lambda: control.is_positive(3 * count - wanted.get())):
            wanted.set(2 * wanted.get())
        slots = wanted.get()
        layout.require_at_least(MAX_SLOTS - slots, 0, MemoryError, "a dict or set has more than 700 million items")
        self._index.set_length(ZERO)
        self._index.reserve(slots)
        self._index.set_length(slots)
        primitives.assign(self._index.whole(self._index.memory[0], slots), constant(EMPTY, INT32))
        with control.loop(count) as k:
            first, tag = _hash(self._words_at(k), slots)
            slot = Counter("slot", first)
            with control.repeat(lambda: self._slot(slot.get()) != EMPTY):
                slot.set(_within(primitives.positions((), slot.get() + 1), slots))
            self._set_slot(slot.get(), tag + k)
        self.counter("taken").set(count)
        self._pool.resizes = resizes


def _shape(words: Words) -> object:
    return list(map(_shape, words)) if isinstance(words, list) else None
