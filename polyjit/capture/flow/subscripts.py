"""Python's own containers, indexed by data or by a loop's index."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from polyjit.capture.flow import kinds, merging, tables
from polyjit.capture.flow.carried import MAX_PERIOD
from polyjit.capture.state import Restart, current
from polyjit.capture.values import series
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.sequences import element_of
from polyjit.ir import dtypes, sizes
from polyjit.ir.sizes import Size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_size, is_integer, is_symbolic
from polyjit.ops.core.tracer import facts


def item(container: Any, key: object, site: Hashable) -> Value:
    """`container[key]`, which may be deferred."""
    if isinstance(container, Array):
        return element_of(container, key)
    if tables.is_lookup(container, key):
        return tables.item(container, key, site)
    if isinstance(key, slice) and isinstance(container, str) and is_symbolic((key.start, key.stop)):
        series.prefer_symbolic(container)
    if (position := _position(container, key)) is None or not position.symbols:
        return container[key]
    if facts().known(position):
        # After a loop over `buffers[t % 2]`, either buffer holds the result. That is not worth two variants.
        is_last_turn = _moduli(position) and not current().loops and _are_few_arrays(container)
        return _one_of(container, position, site) if is_last_turn else container[key]
    series.prefer_symbolic(container)
    if isinstance(container, str | bytes):
        codes = primitives.constant(series.codes(container), dtypes.INT64)
        return series.item_of(type(container), codes[key], id(container))
    if tables.are_numbers(container):
        return tables.number_at(container, position)
    _repeat_bodies(position)
    indices = {loop.index for loop in current().loops}
    from_data = any(not facts().known(symbol) for symbol in position.symbols - indices)
    is_periodic = _moduli(position) and not any(map(kinds.is_array, container))
    is_picked = (from_data or is_periodic) and container and not _may_be_promoted(container)
    return _one_of(container, position, site) if is_picked else container[key]


def _may_be_promoted(items: Sequence[Value]) -> bool:
    """A list of lists of numbers, or of containers that the program has made, is better held in buffers."""
    return isinstance(items, list) and any(isinstance(x, series.Series) or id(x) in current().containers for x in items)


def set_item(container: Any, key: object, value: Value) -> None:
    if (position := _position(container, key)) is not None:
        _repeat_bodies(position)
    container[key] = value


def delete_item(container: Any, key: Value) -> None:
    del container[key]


def _position(container: Value, key: object) -> Size | None:
    if type(key) is int or not isinstance(container, list | tuple | str | bytes):
        return None
    is_numpy_integer = isinstance(key, Array) and key.scalar is not None and key.dtype.kind in "iu"
    return facts().normal(as_size(key)) if is_integer(key) or is_numpy_integer else None


def _are_few_arrays(items: Sequence[Value]) -> bool:
    return 1 < len(items) <= merging.MAX_ALTERNATIVES and all(map(kinds.is_array, items))


def _moduli(position: Size) -> list[tuple[Size, int]]:
    """The dividend and the divisor of each remainder by a constant in an index, such as `t` and 2 in `t % 2`."""
    remainders = (atom for atom in position.compounds() if atom.kind == "mod")
    return [(atom.left, abs(atom.right.constant)) for atom in remainders if atom.right.constant]


def _repeat_bodies(position: Size) -> None:
    """Start again if `t % 2` would be a constant in a body that holds two iterations."""
    periods = current().choices.periods
    for loop in current().loops:
        moduli = [modulus for dividend, modulus in _moduli(position) if loop.index in dividend.symbols]
        period = math.lcm(periods.get(loop.node, 1), *moduli)
        if periods.get(loop.node, 1) < period <= MAX_PERIOD:
            periods[loop.node] = period
            raise Restart


def _one_of(items: Sequence[Value], position: Size, site: Hashable) -> Value:
    count = len(items)
    if not (facts().evident(position) and facts().evident(count - 1 - position)):
        layout.require_at_least(sizes.minimum(position + count, count - 1 - position), 0, IndexError, "no such item")
        position = layout.bind(layout.size_node(position + count * _is_negative(position)), "item", 0, count - 1)
    return tables.pick(list(items), position, site)


def _is_negative(position: Size) -> Size:
    return sizes.minimum(sizes.maximum(-position, 0), 1)
