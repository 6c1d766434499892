"""Keeps any one NaN out of two tuples of a list, so that the tuples can be ordered without its identity.

Python compares the fields of tuples by `is` before `==`. So `(nan, 1) < (nan, 2)` is true if both hold one object, and
false otherwise. A list whose schema is `DISTINCT` only ever has the second case. Most floats are seen to be new
objects when they are stored, as `distance + length` is. Any other is left to Python if it is NaN.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from polyjit.capture.containers.columns import Records
from polyjit.capture.containers.fields import fields_of
from polyjit.capture.containers.pools import Pool
from polyjit.capture.flow import deferred
from polyjit.capture.flow.provenance import Provenance, holds_on_entry, is_known_on_entry
from polyjit.capture.state import current
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.reruns import rerun_or_refuse
from polyjit.ir import functions
from polyjit.ir.graph import Node, walk
from polyjit.ops.core import mixed, scalars
from polyjit.ops.core.tracer import Scope, tracer

DISTINCT = "<distinct>"  # the trait of such lists, and with a name, of the objects that compare by that attribute
Path = tuple[int | str, ...]  # to a field

# Python makes a new object for the result of each. Others, such as `max`, hand on one of their operands.
_ARITHMETIC = functions.FUNCTIONS - {"maximum", "minimum", "where", "copy", "cast"}
_SHARED = "tuples that are sorted or on a heap may hold one NaN twice, unless its float is made anew as by `1.0 * x`"


def admit(pool: Pool, item: Value) -> None:
    """Comes before an item is stored in a list."""
    _admit(pool, DISTINCT, _compared_numbers(item, pool))


def admit_attribute(pool: Pool, name: str, value: Value) -> None:
    """Comes before it is stored in an object of a pool."""
    _admit(pool, (DISTINCT, name), _numbers(value, (name,)))


def _admit(pool: Pool, trait: Hashable, numbers: Iterator[tuple[Path, mixed.Number]]) -> None:
    for path, number in numbers:
        may_be_nan = number != number if isinstance(number, float) else _floats(number)
        if may_be_nan and pool.schema.has(trait) and not all(_is_new(node, pool, path) for node in _floats(number)):
            is_nan = scalars.truth(number != number)
            rerun_or_refuse(is_nan if isinstance(is_nan, bool) else is_nan.value, _SHARED)


def note_removal(pool: Pool, item: Value) -> None:
    """An item has left a `DISTINCT` list, so its floats can go back into the fields that they were in."""
    for path, number in _compared_numbers(item, pool) if pool.is_single else ():
        current().notes.setdefault((DISTINCT, pool, path), set()).update(_floats(number))


def _compared_numbers(item: Value, pool: Pool) -> Iterator[tuple[Path, mixed.Number]]:
    """Without the last field, where all items are alike: `<` is false for two NaNs there, be they one or not."""
    are_alike = isinstance(pool.part("items"), Records)
    for alternative in deferred.alternatives(item):
        fields = fields_of(alternative) or []
        is_last_moot = are_alike and fields and mixed.is_number(fields[-1])
        for position, field in enumerate(fields[:-1] if is_last_moot else fields):
            yield from _numbers(field, (position,))


def _numbers(value: Value, path: Path) -> Iterator[tuple[Path, mixed.Number]]:
    for alternative in deferred.alternatives(value):
        if mixed.is_number(alternative):
            yield path, alternative
        for position, field in enumerate(fields_of(alternative) or ()):
            yield from _numbers(field, (*path, position))


def _floats(number: mixed.Number) -> list[Node]:
    kind = mixed.type_of(number)
    payloads = (mixed.payload(number, kind, dtype) for dtype in kind.payloads if dtype.kind in "fc")
    return [payload.read() for payload in payloads if payload is not None]


def _is_new(node: Node, pool: Pool, path: Path) -> bool:
    """Whether a float is no NaN, or an object that this field of no other item has been given."""
    state, scopes = current(), tracer().scopes
    stores: dict[Node, list[list[Scope]]] = state.notes.setdefault((DISTINCT, path), {})
    loop = max((k for k, scope in enumerate(scopes) if k > pool.depth and not scope.runs_once), default=0)
    made = {each for scope in scopes[loop:] for each in walk(scope.nodes)}
    objects = state.elements | state.notes.get((DISTINCT, pool, path), set())
    provenance = Provenance()
    pending = list(provenance.sources(node, objects))
    for source in pending:
        if source.op == "view":
            bases = list(provenance.sources(source.args[0]))  # none if nothing is known to have written it
            is_new = bool(bases) and all(
                is_known_on_entry(base) and holds_on_entry(_has_no_nan, base) for base in bases
            )
        elif is_known_on_entry(source):
            is_new = holds_on_entry(_has_no_nan, source)
        elif source.function == "cast":
            is_new = True
            pending += provenance.sources(source.args[0], objects) if source.args[0].dtype.kind in "fc" else ()
        else:
            is_result = source.op == "call" or (source.op in ("map", "reduce") and source.function in _ARITHMETIC)
            earlier = stores.setdefault(source, [])
            # A scope that is closed and not emitted is the other side of a branch.
            is_stored = any(all(scope.is_emitted or scope in scopes for scope in around) for around in earlier)
            is_new = (is_result or source in objects) and source in made and not is_stored
            earlier.append(list(scopes))
        if not is_new:
            return False
    return True


def _has_no_nan(numbers: Any) -> bool:
    is_number = numbers == numbers
    return bool(is_number.all() if isinstance(is_number, np.ndarray) else is_number)
