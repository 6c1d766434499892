"""Arrays whose place or shape is decided inside a loop or branch, as some memory and the integers that find them."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

from polyjit.capture.flow.deferred import pack
from polyjit.capture.values.protocol import Form, Value
from polyjit.ir import sizes
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import Shape, Size, Symbol
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.scalars import int_size


def by_symbols(view: Array, numbers: Mapping[Symbol, Value]) -> Value:
    """A view, as its memory and the values of some of its symbols."""
    storage = view.storage
    index, strides = sizes.identity_map(len(storage.shape)), sizes.contiguous_strides(storage.shape)
    form = Form(Array, (id(view), *numbers), partial(_rebuild, view))
    return pack(form, [Array(storage, index, storage.shape, strides), *numbers.values()])


def _rebuild(view: Array, parts: dict[Hashable, Value]) -> Array:
    memory = as_array(parts[id(view)])
    values = {symbol: int_size(value) for symbol, value in parts.items() if isinstance(symbol, Symbol)}

    def moved(shape: Shape) -> Shape:
        return tuple(entry.substitute(values) for entry in shape)

    steps = tuple(Step(step.function, tuple(_substitute(arg, values) for arg in step.args)) for step in view.steps)
    placed = replace(view, index=moved(view.index), sizes=moved(view.sizes), strides=moved(view.strides), steps=steps)
    return replace(placed, storage=memory.storage)


def _substitute(term: Term, values: Mapping[Symbol, Size]) -> Term:
    if isinstance(term, Apply):
        return Apply(term.function, tuple(_substitute(arg, values) for arg in term.args))
    return term.substitute(values) if isinstance(term, Size) else term


def symbols_of(view: Array) -> frozenset[Symbol]:
    return sizes.symbols_of([*view.index, *view.sizes, *(s for step in view.steps for s in sizes_in(*step.args))])


def sizes_in(*terms: Term) -> list[Size]:
    parts = (
        [term] if isinstance(term, Size) else sizes_in(*term.args) for term in terms if isinstance(term, Size | Apply)
    )
    return [value for part in parts for value in part]


def corner(memory: Array, shape: Shape) -> Array:
    """The part of an array that has this shape, which must fit."""
    slices = layout.tuple_term(Apply(slice, (extent,)) for extent in shape)
    return layout.view(memory, sizes.identity_map(memory.ndim), shape, Step(operator.getitem, (slices,)))
