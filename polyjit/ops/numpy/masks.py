"""Boolean masks as indices.

`x[mask]` is a gather at the positions of the mask's set bits; see `ir.lookups`. Beside that we remember which array
it was selected from. `x[mask] *= 2` and `x[mask].sum()` then work on the whole array, and the rest is dead code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, UINT64
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, Size, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.number_types import Single
from polyjit.ops.core.operands import Operand
from polyjit.ops.core.primitives import apply
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy.reshape import reshape


@dataclass(frozen=True, eq=False)
class Selection:
    mask: Array
    key: Node  # the same for equal masks
    values: Array  # of the mask's shape


def remember(selected: Array, mask: Array, values: Array) -> None:
    selection = Selection(primitives.copy(mask), mask.read(), primitives.copy(values))
    tracer().remember(("selection", selected.read()), selection)


def selection(value: object, mask: Array | None = None) -> Selection | None:
    """How `value` was selected, if it was, and by this mask if one is given."""
    if not isinstance(value, Array) or value.ndim != 1:
        return None
    found: Selection | None = tracer().recall(("selection", value.read()))
    return found if found and (mask is None or found.key is mask.read()) else None


def carry_selection(result: Array, operands: list[Single], compute: Callable[..., Array]) -> None:
    """An elementwise function of selections by one mask is a selection of that function."""
    arrays = {k: selection(o) for k, o in enumerate(operands) if isinstance(o, Array) and o.ndim}
    found = {k: chosen for k, chosen in arrays.items() if chosen}
    if len(found) == len(arrays) and len({chosen.key for chosen in found.values()}) == 1:
        first = next(iter(found.values()))
        nodes, start = tracer().scopes[-1].nodes, len(tracer().scopes[-1].nodes)
        values = compute(*(found[k].values if k in found else o for k, o in enumerate(operands)))
        if not any(node.routine for node in nodes[start:]):  # a library's loop could skip none of the others
            tracer().remember(("selection", result.read()), Selection(first.mask, first.key, values))


def flat_positions(mask: Array) -> Array:
    """Where a mask is true, counted in C order."""
    flags = flattened(mask)
    (length,) = flags.sizes
    words = primitives.lookup("pack", [flags], _counting(length // 64 + 1), UINT64)
    ranks = primitives.scan("add", primitives.lookup("count_bits", [], words), 0)
    count = layout.bind_count(primitives.snapshot(layout.view(ranks, [length // 64], ())), length)
    return _below(primitives.lookup("select", [words, ranks], _counting(count)), length)


def flattened(array: Array) -> Array:
    """As the table of a lookup, which reads it in place if it can."""
    join_rows(array)
    return reshape(primitives.copy(array, range(array.ndim)), -1)


def _counting(length: Size) -> Array:
    return primitives.positions((length,), size(AXES[0]))


def join_rows(array: Array) -> None:
    """If the rows of one of the caller's arrays lie end to end, relies on that, so that one index runs through them."""
    known = facts()
    for axis in reversed(range(array.ndim - 1)):
        gap = array.strides[axis] - array.strides[axis + 1] * array.sizes[axis + 1]
        if not known.known(gap) or known.value(gap) or not known.equal(gap, 0):
            return


def in_one_run(array: Array) -> Array:
    """One of the caller's arrays as a vector if it lies in C order without gaps, and otherwise the array itself."""
    if array.ndim < 2 or not array.storage.external:
        return array
    join_rows(array)
    steps = (array.strides[-1] * step for step in sizes.contiguous_strides(array.sizes))
    return reshape(array, -1) if all(map(facts().same, array.strides, steps)) else array


def _below(positions: Array, extent: Size) -> Array:
    tracer().remember(("below", positions.read()), extent)
    return positions


def is_in_range(index: Array, extent: Size) -> bool:
    """Whether these are positions in a mask that is no longer than `extent`, so that they need no check."""
    bound = None if index.lenses else tracer().recall(("below", index.scalar or tracer().version(index.storage)))
    return bound is not None and facts().always_at_least(extent, bound)


@defines(np.nonzero, method="nonzero")
def nonzero(a: Operand) -> tuple[Array, ...]:
    mask = as_array(a, BOOL)
    if not mask.ndim:
        raise ValueError("calling nonzero on 0d arrays is not allowed")
    rest, found = flat_positions(mask), list[Array]()
    for extent in reversed(mask.sizes[1:]):
        length = primitives.positions((), extent)
        outer = apply("floor_divide", rest, length)
        found.append(_below(apply("subtract", rest, apply("multiply", outer, length)), extent))
        rest = outer
    return _below(rest, mask.sizes[0]), *reversed(found)


@defines(np.flatnonzero)
def flatnonzero(a: Operand) -> Array:
    mask = as_array(a, BOOL)
    return flat_positions(mask if mask.ndim else mask[None])
