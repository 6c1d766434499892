"""Boolean masks as indices.

`x[mask]` is compiled in full: count, find the positions, gather. Beside that we remember which array it was
selected from. `x[mask] *= 2` and `x[mask].sum()` then work on the whole array, and the rest is dead code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node
from polyjit.ir.sizes import AXES, OPERANDS, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array, from_node
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.primitives import apply, cast, constant
from polyjit.ops.core.registry import defines
from polyjit.ops.core.tracer import tracer
from polyjit.ops.numpy.reshape import reshape


@dataclass(frozen=True, eq=False)
class Selection:
    mask: Array
    key: Node  # the same for equal masks
    values: Array  # of the mask's shape


def remember(selected: Array, mask: Array, values: Array) -> None:
    selection = Selection(primitives.copy(mask), mask.read(), primitives.copy(values))
    tracer().remember(("selection", selected.read()), selection)


def selection(value: Any, mask: Array | None = None) -> Selection | None:
    """How `value` was selected, if it was, and by this mask if one is given."""
    if not isinstance(value, Array) or value.ndim != 1:
        return None
    found: Selection | None = tracer().recall(("selection", value.read()))
    return found if found and (mask is None or found.key is mask.read()) else None


def carry_selection(result: Array, operands: list[Any], compute: Callable[..., Array]) -> None:
    """An elementwise function of selections by one mask is a selection of that function."""
    arrays = {k: selection(o) for k, o in enumerate(operands) if isinstance(o, Array) and o.ndim}
    found = {k: chosen for k, chosen in arrays.items() if chosen}
    if len(found) == len(arrays) and len({chosen.key for chosen in found.values()}) == 1:
        first = next(iter(found.values()))
        values = compute(*(found[k].values if k in found else o for k, o in enumerate(operands)))
        tracer().remember(("selection", result.read()), Selection(first.mask, first.key, values))


@defines(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Array, ...]:
    mask = as_array(a, BOOL)
    if not mask.ndim:
        raise ValueError("calling nonzero on 0d arrays is not allowed")
    ones = cast(mask, INT64)
    count = layout.bind_count(primitives.reduce("add", ones, range(mask.ndim)).read(), sizes.product(mask.sizes))
    running = reshape(primitives.scan("add", reshape(ones, -1), 0), mask.shape)
    # The elements that are not selected all land in one spare slot.
    slots = apply("where", mask, apply("subtract", running, constant(1, INT64)), primitives.positions((), count))
    result = []
    for axis in range(mask.ndim):
        found = primitives.empty((count + 1,), INT64)
        primitives.scatter(found, (size(OPERANDS[0]),), primitives.positions(mask.sizes, size(AXES[axis])), [slots])
        result.append(from_node(primitives.snapshot(layout.view(found, [size(AXES[0])], (count,)))))
    return tuple(result)


@defines(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return nonzero(reshape(as_array(a), -1))[0]
