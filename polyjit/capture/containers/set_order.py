"""The order in which CPython walks a set of ints, or of tuples of ints, that has only been added to.

That order is the one of the slots in CPython's own table. It follows from the hashes and the order of the insertions,
which our table keeps. So a walk first replays those insertions, in time that is linear in their number.
"""

from __future__ import annotations

import sys

import numpy as np

from polyjit.capture.containers.columns import Column, Numbers, Records, Row
from polyjit.capture.containers.ordering import first_where, named
from polyjit.capture.containers.pools import Span
from polyjit.ir.dtypes import INT64, UINT64
from polyjit.ir.sizes import ONE, ZERO, Size, size
from polyjit.ops.core import buffers, control, layout, mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.primitives import apply, cast, constant, positions

_IS_KNOWN = sys.implementation.name == "cpython" and sys.version_info < (3, 16) and sys.hash_info.width == 64

# CPython's constants: those of its sets, and the primes of the xxHash that it applies to tuples.
_FIRST_SLOTS, _LINEAR_PROBES, _PERTURB_SHIFT, _QUADRUPLES_UP_TO = 8, 9, 5, 50_000
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261


def can_replay(keys: Column) -> bool:
    if isinstance(keys, Records):
        return issubclass(keys.form.kind, tuple) and all(map(can_replay, keys.parts()))
    return _IS_KNOWN and isinstance(keys, Numbers) and all(np.can_cast(o.dtype, INT64) for o in keys.type.options)


def _hash(keys: Column, row: Row) -> Array:
    """Python's `hash`, as a uint64."""
    if isinstance(keys, Records):
        digest = constant(_PRIME_5, UINT64)
        for share in keys.shares(row):
            digest = digest + _hash(*share) * np.uint64(_PRIME_2)
            digest = ((digest << np.uint64(31)) | (digest >> np.uint64(33))) * np.uint64(_PRIME_1)
        digest = digest + np.uint64(len(keys.parts()) ^ _PRIME_5 ^ 3527539)
        return apply("where", digest == np.uint64(2**64 - 1), constant(1546275796, UINT64), digest)
    number: Array = mixed.each(lambda one: as_array(one, INT64), keys.decode(row))
    rest = apply("fmod", number, constant(sys.hash_info.modulus, INT64))
    return cast(apply("where", rest == -1, constant(-2, INT64), rest), UINT64)


def replay(entries: Span, keys: Column) -> Array:
    """The positions of the entries, in the order of a walk."""
    count, slots = entries.length, Counter("slots", size(_FIRST_SLOTS), lower=_FIRST_SLOTS)
    table, order = buffers.growable((), INT64, "python_slots"), primitives.empty((count,), INT64)

    def element(vector: Array, position: Size) -> Array:
        return primitives.as_scalar(control.row(vector, position))

    def clear() -> None:
        buffers.reserve(table, rows := slots.get())
        primitives.assign(layout.view(table, table.index, (rows,)), constant(-1, INT64))

    def place(entry: Size) -> None:
        mask, perturb = slots.get() - 1, primitives.copy(_hash(keys, entries.read(entry, keys)))

        def within(bits: Array) -> Size:
            return layout.bind((cast(bits, INT64) & positions((), mask)).read(), "slot", 0)

        start, step = Counter("start", within(primitives.as_scalar(perturb))), Counter("step", size(-1), lower=-1)
        with control.loop(None, proceed=lambda: control.is_positive(-step.get())):
            first = start.get()
            has_room = cast(control.is_positive(mask + 1 - first - _LINEAR_PROBES), INT64)
            probes = layout.bind((has_room * _LINEAR_PROBES + 1).read(), "probes", 1, _LINEAR_PROBES + 1)
            step.set(first_where(probes, lambda k: element(table, first + k) < 0))
            with control.when(control.is_positive(-step.get())):
                primitives.assign(perturb, shifted := primitives.as_scalar(perturb) >> np.uint64(_PERTURB_SHIFT))
                start.set(within(cast(positions((), 5 * first + 1), UINT64) + shifted))
        primitives.assign(control.row(table, start.get() + step.get()), positions((), entry))

    def collect() -> None:
        found = Counter("found", ZERO)
        with control.loop(slots.get()) as slot, control.when(element(table, slot) >= 0):
            primitives.assign(control.row(order, found.get()), element(table, slot))
            found.add(ONE)

    clear()
    with control.loop(count) as k:
        place(k)
        with control.when(control.is_positive(5 * (k + 1) - 3 * (slots.get() - 1) + 1)):
            collect()
            factor = 4 - 2 * cast(control.is_positive(k + 1 - _QUADRUPLES_UP_TO), INT64)
            least = named(layout.bind(factor.read(), "factor", 2, 4) * (k + 1), "least")
            with control.repeat(lambda: control.is_positive(least + 1 - slots.get()), size(64)):
                slots.set(2 * slots.get())
            clear()
            with control.loop(k + 1) as j:
                place(layout.bind(element(order, j).read(), "entry", 0))
    collect()
    return order
