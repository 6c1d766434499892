"""The function's return value, as outputs of the graph and a recipe that puts them together."""

from __future__ import annotations

import enum
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.library import Builtin
from polyjit.capture.state import Borrowed
from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Output, Term
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops import layout, scalars
from polyjit.ops.array import Array
from polyjit.ops.scalars import PyScalar
from polyjit.ops.tracer import Storage, facts, tracer

_IMMUTABLE = (
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type,
    type(None),
    type(...),
    np.generic,
    np.dtype,
    enum.Enum,
)


@dataclass(frozen=True, eq=False)
class Returned:
    term: Term
    outputs: tuple[Node, ...]
    reported: tuple[tuple[Symbol, int], ...]


def describe(value: Any) -> Returned:
    builder = _Builder(Counter(array.storage for array in {id(a): a for a in _arrays(value)}.values()))
    term = builder.term(value)
    needed = sizes.symbols_of([*_sizes(term), *(extent for node in builder.outputs for extent in node.shape)])
    from_data = [symbol for symbol in sizes.in_order(needed) if not facts().known(symbol)]
    reported = tuple((symbol, builder.output(layout.size_node(sizes.size(symbol))).position) for symbol in from_data)
    return Returned(term, tuple(builder.outputs), reported)


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, Array):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item)


def _sizes(term: Term) -> Iterator[Size]:
    if isinstance(term, Size):
        yield term
    elif isinstance(term, Apply):
        for arg in term.args:
            yield from _sizes(arg)


def _list(*items: Any) -> list[Any]:
    return list(items)


def _dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


class _Builder:
    def __init__(self, views: Counter[Storage]) -> None:
        self.outputs: list[Node] = []
        self._views = views
        self._terms: dict[int, Term] = {}  # one object that is returned twice stays one
        self._whole: dict[Storage, Term] = {}

    def output(self, node: Node) -> Output:
        self.outputs.append(node)
        return Output(len(self.outputs) - 1)

    def term(self, value: Any) -> Term:
        if id(value) not in self._terms:
            self._terms[id(value)] = self._describe(value)
        return self._terms[id(value)]

    def _describe(self, value: Any) -> Term:
        if isinstance(value, Borrowed):
            return value._source
        if isinstance(value, Builtin):
            return Constant(value.function)
        if isinstance(value, PyScalar | Array) and (entry := scalars.known(value)) is not None:
            return entry.term
        if isinstance(value, PyScalar):
            return Apply(value.kind, (self.output(scalars.to_array(value, np.dtype(value.kind)).read()),))
        if isinstance(value, Array):
            return self._array(value)
        if isinstance(value, _IMMUTABLE):
            return Constant(value)
        if isinstance(value, dict):
            return Apply(_dict, tuple(self.term(part) for item in value.items() for part in item))
        if isinstance(value, list):
            return Apply(_list, tuple(map(self.term, value)))
        if isinstance(value, tuple):
            items = layout.tuple_term(map(self.term, value))
            return items if type(value) is tuple else Apply(partial(tuple.__new__, type(value)), (items,))
        raise Unsupported(f"a value of type `{type(value).__name__}` is returned")

    def _array(self, array: Array) -> Term:
        if array.scalar:
            return Apply(operator.getitem, (self.output(array.scalar), Constant(())))
        storage = array.storage
        visible = [
            (guard, other)
            for guard, other in storage.sharing
            if guard and (other.external or self._views[other] > (other is storage))
        ]
        tracer().settle_sharing(storage, list(visible))
        if array.base is None and self._views[storage] == 1 and array.writeable:
            # Nothing else sees this memory, so only the part in view is computed.
            order = layout.memory_order(array)
            result: Term = self.output(layout.permute(array, order).read())
            back = tuple(order.index(axis) for axis in range(array.ndim))
            return result if order == sorted(order) else Apply(np.transpose, (result, Constant(back)))
        if array.base is None and storage not in self._whole:
            self._whole[storage] = self.output(tracer().version(storage))
        result = self._whole[storage] if array.base is None else array.base
        for step in array.steps:
            result = Apply(step.function, (result, *step.args))
        return result
