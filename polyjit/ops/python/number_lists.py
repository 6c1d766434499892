"""Lists of numbers whose classes may differ from item to item, held as a vector for each leaf of their type."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polyjit.ir.dtypes import DType
from polyjit.ops.core import control, mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_element, promoted_among
from polyjit.ops.core.number_types import NumberType, ScalarType
from polyjit.ops.core.registry import xp


def vector_of(kind: NumberType, columns: Sequence[Array], dtype: DType | None) -> Array:
    """`np.array(items, dtype)`, for at least one item. Without a dtype, the classes that occur decide it."""
    dtype = promoted_among(_present(kind, columns), (columns[0].storage, columns[0].sizes)) if dtype is None else dtype
    if dtype in kind.payloads and all(option.gives_way_to(dtype) for option in kind.options):
        return primitives.copy(columns[len(kind.options) - 1 + kind.payloads.index(dtype)])
    result = primitives.empty(columns[0].sizes, dtype)
    with control.loop(result.sizes[0]) as k:
        number = mixed.from_leaves(kind, [primitives.as_scalar(control.row(column, k)) for column in columns])
        primitives.assign(control.row(result, k), as_element(number, dtype))
    return result


def _present(kind: NumberType, columns: Sequence[Array]) -> dict[DType, mixed.Flag]:
    """For each dtype, whether some item has it."""
    if len({option.in_array for option in kind.options}) == 1:
        return {kind.options[0].in_array: True}
    flags, present = columns[: len(kind.options) - 1], dict[DType, mixed.Flag]()
    for k, option in enumerate(kind.options):
        has = ~flags[0] if k == 0 else flags[k - 1] if k == len(flags) else flags[k - 1] & ~flags[k]
        present[option.in_array] = mixed.pick(xp.any(has), True, present.get(option.in_array, False))
    return present


def real_numbers(kind: NumberType, columns: Sequence[np.ndarray]) -> list[object]:
    """The items themselves, after a call."""
    count = len(kind.options) - 1
    payloads = dict(zip(kind.payloads, columns[count:], strict=True))

    def all_as(option: ScalarType) -> list[object]:
        if count and option.constant is not None:
            return [option.constant] * len(columns[0])
        return payloads[option.dtype].tolist() if option.python else list(payloads[option.dtype])

    if not count:
        return all_as(kind.options[0])
    options = list(map(all_as, kind.options))
    return [options[position][k] for k, position in enumerate(np.sum(columns[:count], axis=0).tolist())]
