"""Stores what the program has assigned (`heap`) into the caller's objects, once it has returned or failed.

After a return, the values are results like the return value, and are described together with it. So an array that is
both returned and stored is one array.

A program that fails has no results. So before each check, a branch that runs only if the check will fail hands the
values to Python:

    if not in_range:                        # cold
        save(self.t, self.x)
    check(in_range, IndexError)

That is ordinary data flow, so no pass needs to know of it, and the objects end as they were when Python would have
raised. A call into Python holds its exception back until the same branch has run.
"""

from __future__ import annotations

import operator
import struct
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import conditions, deferred, results
from polyjit.capture.flow.deferred import UNBOUND, resolve
from polyjit.capture.flow.heap import NEVER, Heap, Stamp, in_order_of_stamps
from polyjit.capture.values.classes import class_attribute
from polyjit.capture.values.containers import sequence_form
from polyjit.capture.values.places import ABSENT, Place
from polyjit.capture.values.protocol import Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL, INT64, DType
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Output, Source, Term
from polyjit.ir.origin import STORES, Kept, Objects, Routine
from polyjit.ir.sizes import Size, Symbol
from polyjit.ops.core import primitives
from polyjit.ops.core.array import from_node
from polyjit.ops.core.layout import tuple_term
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import Aliased, facts, tracer
from polyjit.ops.numpy import delegation

Setter = Callable[..., None]  # takes an owner, a key and a value

_HELD_BACK = object()  # the key of an exception in `kept`


def describe(heap: Heap, result: Value) -> results.Returned:
    """Like `results.describe`. Evaluating its term also makes the stores."""
    places, tails = _changed_places(heap), _changed_lists(heap)
    if not (places or tails or heap.containers):
        return results.describe(result)
    stamps = [resolve(heap.variables.get(Stamp(place), 0)) for place in places]
    values = [deferred.transform(heap.variables[p], lambda v: None if v is UNBOUND else v) for p in places]
    parts = [result, *values, *stamps, *tails.values(), *heap.containers]
    try:
        returned = results.describe(deferred.pack(sequence_form(tuple, len(parts)), parts))
    except Unsupported as error:
        if isinstance(error, Aliased) or " is returned; " not in error.reason:
            raise
        raise Unsupported(
            error.reason.replace("; return", ", or is stored in an object of the caller's; keep")
        ) from None
    assert isinstance(returned.term, Apply)
    terms = iter(returned.term.args[1:])
    value_terms, stamp_terms = ({place: next(terms) for place in places} for _ in range(2))
    stores = _stores(heap, dict(zip(places, stamps, strict=True)), value_terms, stamp_terms)
    appends = (Apply(_extend, (path, term)) for path, term in zip(tails, terms, strict=False))
    # Every value is put together before the first store, which may change what a path leads to.
    return replace(returned, term=Apply(_first_item, (returned.term, *stores, *appends)))


def _changed_places(heap: Heap) -> list[Place]:
    variables = heap.variables
    return [
        place
        for place in heap.places
        if variables[place] is not heap.initial(place) or not _is_never(variables.get(Stamp(place), NEVER))
    ]


def _is_never(stamp: Value) -> bool:
    return type(stamp) is int and stamp == NEVER


def _changed_lists(heap: Heap) -> dict[Source | Constant, Value]:
    tails = ((path, heap.tails[identity]) for identity, path in heap.lists.items())
    return {path: tail for path, tail in tails if type(tail) is not list or tail}


def _stores(
    heap: Heap, stamps: dict[Place, Value], values: dict[Place, Term], stamp_terms: dict[Place, Term]
) -> Iterator[Term]:
    """Where data decides which of an object's places are assigned, the stamps give their order."""
    by_owner: dict[int, list[Place]] = {}
    for place in (place for place, stamp in stamps.items() if not _is_never(stamp)):
        by_owner.setdefault(id(place.owner), []).append(place)

    def arguments(place: Place) -> tuple[Term, ...]:
        setter = _setter(place)
        if any(option is ABSENT for option in deferred.alternatives(heap.variables[place])):
            setter = partial(_set_or_delete, setter)
        key = "cell_contents" if place.access == "cell" else place.key
        given = Constant(setter), place.path, Constant(key), values[place]
        is_plain = Stamp(place) in heap.variables or place in heap.certain
        return given if is_plain else (Constant(_set_if_changed), *given, place.source)

    for places in by_owner.values():
        if all(type(stamps[place]) is int for place in places):
            yield from (_call(*arguments(place)) for place in in_order_of_stamps(places, stamps))
        else:
            yield Apply(_in_order, tuple(tuple_term((stamp_terms[place], *arguments(place))) for place in places))


def _call(function: Term, *args: Term) -> Term:
    assert isinstance(function, Constant)
    return Apply(function.value, args)


def _setter(place: Place) -> Setter:
    """A `__setattr__` or a property of the user's has run already, as part of the program."""
    if place.access == "attribute" and isinstance(
        class_attribute(type(place.owner), "__setattr__"), types.FunctionType
    ):
        return object.__setattr__
    setters: dict[str, Setter] = {"item": operator.setitem, "vars": _set_variable, "contents": _set_contents}
    return setters.get(place.access, setattr)


def _set_variable(owner: object, key: str, value: object) -> None:
    vars(owner)[key] = value


def _set_contents(owner: list[object], key: None, items: tuple[object, ...]) -> None:
    owner[:] = items


def _set_or_delete(setter: Setter, owner: Any, key: Any, value: object) -> None:
    if value is not ABSENT:
        setter(owner, key, value)
    elif setter in (operator.setitem, _set_variable):
        (vars(owner) if setter is _set_variable else owner).pop(key, None)
    else:
        setter(owner, key, None)  # it may have been both made and deleted by the program
        (delattr if setter is setattr else object.__delattr__)(owner, key)


def _set_if_changed(setter: Setter, owner: object, key: object, value: object, old: object) -> None:
    if type(value) is not type(old) or _bits(value) != _bits(old):
        setter(owner, key, value)


def _bits(number: object) -> object:
    return struct.pack("dd", number.real, number.imag) if isinstance(number, float | complex | np.inexact) else number


def _in_order(*stores: tuple[Any, ...]) -> None:
    for stamp, function, *args in sorted(stores, key=operator.itemgetter(0)):
        if stamp != NEVER:
            function(*args)


def _extend(owner: list[object], items: list[object]) -> None:
    owner.extend(items)


def _first_item(values: tuple[object, ...], *stores: None) -> object:
    return values[0]


class Unwinder:
    """Sees every node that can fail before the tracer emits it."""

    def __init__(self, heap: Heap) -> None:
        self._heap, self._is_busy = heap, False
        self._objects: dict[tuple[Term, ...], Objects] = {}

    def _has_stores(self) -> bool:
        heap = self._heap
        is_off = self._is_busy or heap.is_closed or tracer().world.depth
        return not is_off and bool(_changed_places(heap) or _changed_lists(heap) or heap.containers)

    def before_check(self, condition: Node) -> None:
        if not self._has_stores():
            return
        if condition.op == "const" and not condition.shape:
            self._save_if(not condition.value)
        else:
            self._save_if(PyBool(primitives.apply("invert", xp.all(from_node(condition)))))

    def around_call(self, routine: Routine, emit: Callable[[Routine], Node]) -> Node:
        if routine.raises == () or not self._has_stores():
            return emit(routine)
        node = emit(replace(routine, function=partial(_holding_back, routine.function)))
        failed = _emit(Routine("has_failed", _is_held_back, raises=(), only_reports=True), (), BOOL)
        rethrow = Routine("raise", _rethrow, raises=(), only_reports=True)
        self._save_if(PyBool(primitives.as_scalar(from_node(failed, scalar=False))), partial(_emit, rethrow, (), INT64))
        return node

    def _save_if(self, condition: conditions.Truth, afterwards: Callable[[], object] = lambda: None) -> None:
        def save() -> None:
            self._save()
            afterwards()

        self._is_busy = True
        try:
            conditions.emit_if(condition, save)
        finally:
            self._is_busy = False

    def _save(self) -> None:
        returned = describe(self._heap, None)
        leaves = [from_node(node, scalar=False) for node in returned.outputs]
        receivers = [delegation.imported(k, leaf.dtype, False, False) for k, leaf in enumerate(leaves)]
        paths = tuple(dict.fromkeys(_on_entry(returned.term)))
        objects = self._objects.setdefault(paths, Objects(paths))

        def save(kept: Kept, *arrays: np.ndarray) -> None:
            outputs = [np.array(receive(arrays)) for receive in receivers]
            known: dict[Term, object] = dict(zip(paths, kept[objects], strict=True))
            known |= {Output(position): output for position, output in enumerate(outputs)}
            symbols = {symbol: int(outputs[position]) for symbol, position in returned.reported}
            symbols |= {
                path.symbol: value
                for path, value in zip(paths, kept[objects], strict=True)
                if isinstance(path, Size) and path.symbol
            }
            kept[STORES] = partial(_evaluate, returned.term, known, symbols)

        operands = [delegation.plain(leaf).read() for leaf in leaves]
        _emit(Routine("save_objects", save, objects, raises=(), only_reports=True), operands, INT64)


def _emit(routine: Routine, operands: Sequence[Node], dtype: DType) -> Node:
    return tracer().emit("call", tuple(operands), dtype, (), routine=routine)


def _holding_back(function: Callable[..., object], kept: Kept, *arrays: object) -> object:
    try:
        return function(kept, *arrays)
    except BaseException as error:
        kept[_HELD_BACK] = error
        return None


def _is_held_back(kept: Kept) -> bool:
    return _HELD_BACK in kept


def _rethrow(kept: Kept) -> None:
    raise kept.pop(_HELD_BACK)


def _on_entry(term: Term) -> Iterator[Term]:
    """The parts of a term that each call evaluates before it starts."""
    if isinstance(term, Apply):
        for arg in term.args:
            yield from _on_entry(arg)
    elif isinstance(term, Size):
        yield from (symbol.size for symbol in term.symbols if facts().known(symbol))
    elif isinstance(term, Source):
        yield term


def _evaluate(term: Term, known: dict[Term, object], symbols: dict[Symbol, int]) -> object:
    if isinstance(term, Size):
        return term.evaluate(symbols)
    if isinstance(term, Constant):
        return term.value
    if term not in known:
        assert isinstance(term, Apply)
        known[term] = term.function(*[_evaluate(arg, known, symbols) for arg in term.args])
    return known[term]
