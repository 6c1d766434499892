"""Constant tuples, lists and dicts that data picks from, of numbers, strings, arrays, functions or rows of those.

A key becomes a position, by way of tables in the C. The item there is then read from a table for each of its numbers.
Items that are no numbers become a balanced tree of `Split`s, so the code that uses one is captured for each.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from functools import partial, reduce
from typing import TypeGuard

import numpy as np

from polyjit.capture.flow import conditions, deferred, merging
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import Split
from polyjit.capture.state import current
from polyjit.capture.values import strings
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.strings import Snippet
from polyjit.ir.dtypes import INT32, INT64
from polyjit.ir.interface import Apply, Constant
from polyjit.ir.sizes import Size, size
from polyjit.ops.core import layout, mixed, number_types, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.number_types import ScalarType
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import Known, PyBool

MAX_ITEMS = 256  # of a dict, or of a table whose items are not numbers
MAX_DENSE = 1 << 14  # entries of a table that a key indexes directly
MAX_LETTERS = 4  # strings up to this long are picked as their characters

MISSING = -1


def pick(items: Sequence[Value], position: Size, site: Hashable) -> Value:
    """The item at a position that is in range. It may be deferred."""
    if all(item is items[0] for item in items):
        return items[0]
    may_speculate = site not in current().choices.conservative
    groups = [_group(item, may_speculate) for item in items]
    firsts = {group: items[groups.index(group)] for group in dict.fromkeys(groups)}
    if len(firsts) == 1 and are_numbers(items):
        return number_at(items, position)
    if len(items) > MAX_ITEMS:
        raise NotConstant
    if len(firsts) == 1 and isinstance(items[0], str):
        return _string_at(list(map(str, items)), position, site) if len(set(items)) > 1 else items[0]
    if len(firsts) == 1:
        return _row_at(items, position, site)
    # Each group is picked from a table of its own, in which its first item fills the places of the others.
    options = [
        pick([item if own == group else first for item, own in zip(items, groups, strict=True)], position, site)
        for group, first in firsts.items()
    ]
    if len(options) < len(items):
        numbers = primitives.constant(list(map(list(firsts).index, groups)), INT64)
        position = layout.bind(_take(numbers, position).read(), "choice", 0, len(options) - 1)
    may_blend = may_speculate and _are_alike(options)
    if len(options) > merging.MAX_PATHS and not may_blend:
        raise NotConstant
    return _tree(options, position, site, may_blend)


def _group(item: Value, may_speculate: bool) -> Hashable:
    """Equal for the items that one value can stand for without a branch."""
    if are_numbers([item]):
        return float
    if type(item) is str:
        return str if may_speculate and 0 < len(item) <= MAX_LETTERS else item
    parts = deferred.unpack(item) if isinstance(item, tuple) else None
    return parts[0] if parts else id(item)


def are_numbers(items: Sequence[Value]) -> TypeGuard[Sequence[mixed.Number]]:
    return bool(items) and all(mixed.is_number(item) and not number_types.is_too_large(item) for item in items)


def _take(table: Array, position: Size) -> Array:
    return primitives.take(table, primitives.positions((), position))


def number_at(numbers: Sequence[mixed.Number], position: Size) -> mixed.Number:
    """By way of a table for each leaf. The position is checked, and may count from the end."""
    kind = reduce(number_types.join, map(mixed.type_of, numbers))
    if not isinstance(kind, ScalarType) or len(number_types.leaf_dtypes(kind)) > 1:
        tables = zip(*(mixed.leaves(number, kind) for number in numbers), strict=True)
        return mixed.from_leaves(kind, [as_array(table)[scalars.python_int(position)] for table in tables])
    entries = [entry for entry in map(scalars.known, numbers) if entry]
    if len(entries) == len(numbers) and not all(isinstance(entry.term, Constant) for entry in entries):
        term = Apply(np.array, (layout.tuple_term(entry.term for entry in entries), Constant(kind.dtype)))
        real = np.array([entry.value for entry in entries], kind.dtype)
        table = admission().arrays.converted(Known(real, term), "table", size(len(numbers)))
    else:
        table = as_array(list(numbers))
    return mixed.from_leaves(kind, [table[scalars.python_int(position)]])


def _string_at(texts: Sequence[str], position: Size, site: Hashable) -> Snippet:
    current().speculated.add(site)
    width = max(map(len, texts))
    columns = zip(*(_codes(text, width) for text in texts), strict=True)
    codes = [_take(primitives.constant(column, INT32), position) for column in columns]
    return Snippet(codes, site, is_full=width == min(map(len, texts)))


def _codes(text: str, width: int) -> list[int]:
    return [*map(ord, text), *[strings.NONE] * (width - len(text))]


def _are_alike(items: Sequence[Value]) -> bool:
    first, *others = map(deferred.unpack, items)
    return first is not None and all(other is not None and other[0] == first[0] for other in others)


def _row_at(rows: Sequence[Value], position: Size, site: Hashable) -> Value:
    """A container of the same form as all of these, with each of its items picked by itself."""
    parts = [part for part in map(deferred.unpack, rows) if part]
    columns = zip(*(items for _, items in parts), strict=True)
    return deferred.copied(parts[0][0], [pick(column, position, site) for column in columns], list(rows))


def _tree(items: Sequence[Value], position: Size, site: Hashable, may_blend: bool) -> Value:
    """With `may_blend`, code that only reads a list or a dict gets one whose items are picked, and is captured once."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    is_upper = conditions.nonnegative(position - half)
    lower, upper = _tree(items[:half], position, site, may_blend), _tree(items[half:], position - half, site, may_blend)
    if not isinstance(is_upper, PyBool):
        return upper if is_upper else lower
    if may_blend:
        return Split(is_upper, upper, lower, partial(_blend, items, position, site))
    return merging.either(current().choices, site, is_upper, upper, lower)


def _blend(rows: Sequence[Value], position: Size, site: Hashable, _: Split) -> Value:
    current().speculated.add(site)
    row = _row_at(rows, position, site)
    if deferred.undecided(row):
        current().choices.backtrack([site])
    return deferred.resolve(row)


# Dicts


def is_lookup(table: Value, key: Value) -> TypeGuard[dict[Value, Value]]:
    """Whether data decides a key of a dict whose own keys are constants, and few."""
    if not isinstance(table, dict) or getattr(table, "_type", type(table)) is not dict:
        return False
    leaves = _leaves(key)
    if leaves is None or not any(isinstance(leaf, Array) for leaf in leaves):
        return False
    if isinstance(table, Borrowed) and len(getattr(table, "_real", ())) > MAX_ITEMS:
        return False
    return 0 < len(table) <= MAX_ITEMS and all(map(_is_constant, table))


def _is_constant(key: Value) -> bool:
    is_plain = isinstance(key, int | float | str | np.integer | np.floating | np.bool_ | None)
    return is_plain or (isinstance(key, tuple) and all(map(_is_constant, key)))


def _leaves(key: Value) -> list[Value] | None:
    """The integers that data decides of a key, among its constant parts. None if it has any other part."""
    if isinstance(key, Snippet):
        return list(key._codes)
    if isinstance(key, tuple):
        parts = list(map(_leaves, key))
        return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]
    if _is_constant(key) or not mixed.is_number(key):
        return [key] if _is_constant(key) else None
    if isinstance(key, scalars.PyScalar | Array) and scalars.known(key) is not None and not current().loops:
        return None  # a variant for each key is better, as for an option
    dtypes = [option.dtype for option in mixed.type_of(key).options]
    return [as_array(key, INT64)] if all(np.can_cast(dtype, INT64) for dtype in dtypes) else None


def _as_leaves(constant: Value, key: Value) -> list[int] | None:
    """What the integers of a key must be for it to equal a constant. None if it cannot."""
    if isinstance(key, Snippet):
        width = len(key._codes)
        return _codes(constant, width) if isinstance(constant, str) and len(constant) <= width else None
    if isinstance(key, tuple):
        if not isinstance(constant, tuple) or len(constant) != len(key):
            return None
        parts = list(map(_as_leaves, constant, key))
        return None if any(part is None for part in parts) else [leaf for part in parts for leaf in part or ()]
    if _is_constant(key):
        return [] if key == constant else None
    if not isinstance(constant, int | float | np.integer | np.floating | np.bool_):  # an `IntEnum` is an int
        return None
    number = constant.item() if isinstance(constant, np.generic) else constant
    return [int(number)] if abs(number) < 2**63 and number == int(number) else None


def position_of(table: Collection[Value], key: Value) -> Size:
    """The position of a key in a constant dict, or `MISSING`."""
    rows = {k: row for k, constant in enumerate(table) if (row := _as_leaves(constant, key)) is not None}
    if not rows:
        return size(MISSING)
    leaves = [primitives.cast(leaf, INT64) for leaf in _leaves(key) or () if isinstance(leaf, Array)]
    axes = [sorted(set(column)) for column in zip(*rows.values(), strict=True)]
    if math.prod(len(axis) + 1 for axis in axes) > MAX_DENSE:
        raise NotConstant
    positions = np.full([len(axis) + 1 for axis in axes], MISSING)
    for k, row in rows.items():
        positions[tuple(map(list.index, axes, row))] = k
    index = primitives.constant(0, INT64)
    for leaf, axis in zip(leaves, axes, strict=True):
        index = index * (len(axis) + 1) + _rank(leaf, axis)
    found = primitives.take(primitives.constant(positions.ravel(), INT64), index)
    return layout.bind(found.read(), "entry", MISSING, len(table) - 1)


def _rank(number: Array, values: list[int]) -> Array:
    """Its position among some sorted values, or their count if it is none of them."""
    span, count = values[-1] - values[0] + 1, len(values)
    if span > MAX_DENSE:
        known = primitives.constant(values, INT64)
        at = xp.minimum(xp.searchsorted(known, number), count - 1)
        return xp.where(primitives.take(known, at) == number, at, count)[()]
    is_inside = (number >= values[0]) & (number <= values[-1])
    offset = xp.where(is_inside, number - values[0], span)[()]
    if span == count:
        return offset
    ranks = np.full(span + 1, count)
    ranks[np.array(values) - values[0]] = range(count)
    return primitives.take(primitives.constant(ranks, INT64), offset)


def contains(table: dict[Value, Value], key: Value) -> Truth:
    return conditions.nonnegative(position_of(table, key))


def item(table: dict[Value, Value], key: Value, site: Hashable) -> Value:
    position = position_of(table, key)
    layout.require_at_least(position, 0, KeyError, "no such key")
    present = layout.bind(layout.size_node(position), "entry", 0, len(table) - 1)
    return pick(list(table.values()), present, site)


def get(table: dict[Value, Value], key: Value, default: Value = None, /) -> Value:
    if not is_lookup(table, key):
        try:
            return table.get(key, default)
        except NotConstant:
            current().promote(table)
            raise
    return pick([default, *table.values()], position_of(table, key) - MISSING, current().here())


def find(name: str, text: str, /, *args: Value) -> Value:
    """`find` or `index` of a constant string, as in `"ACGT".index(base)`."""
    if len(args) != 1 or not isinstance(args[0], Snippet) or not args[0]._is_full:
        return getattr(text, name)(*args)
    width = len(args[0]._codes)
    starts = {text[k : k + width]: k for k in reversed(range(len(text) - width + 1))}
    start = pick([MISSING, *starts.values()], position_of(starts, args[0]) - MISSING, None)
    if name == "index":
        layout.require_at_least(scalars.int_size(start), 0, ValueError, "substring not found")
    return start
