"""A container of the caller's that data steers. It is one that starts filled.

Each call copies the items into buffers. If the program changes any, the real containers are filled anew when it
leaves, by an exception too. They keep their identities, and so do those inside them.
"""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.containers import deques, dicts, flattening, objects
from polyjit.capture.containers.base import Container, on_each_path
from polyjit.capture.containers.flattening import CONTAINERS, Flat, Layout, Misfit, Option
from polyjit.capture.containers.lists import List
from polyjit.capture.containers.pools import CHANGED, Pool, shared_pool
from polyjit.capture.containers.promotion import MAX_FEW
from polyjit.capture.containers.schemas import SHARED, schema_at
from polyjit.capture.containers.sequence import Sequence
from polyjit.capture.containers.sets import Set
from polyjit.capture.flow import deferred
from polyjit.capture.flow.deferred import Split
from polyjit.capture.flow.heap import heap
from polyjit.capture.state import PROMOTED, current
from polyjit.capture.values import instances, series
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.arrays import variable_name
from polyjit.capture.values.borrowed import APPENDED, REARRANGED
from polyjit.capture.values.containers import sequence_form
from polyjit.capture.values.places import ABSENT
from polyjit.capture.values.protocol import Value
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ir.sizes import ZERO, Size
from polyjit.ops.core import control, layout, mixed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.number_types import ScalarType
from polyjit.ops.core.scalars import Known, PyBool
from polyjit.ops.core.tracer import facts, tracer

Items = Callable[[Size], Value]  # the item at a position, which may be deferred

_STAND_INS: dict[type, type[Container]] = {
    list: List,
    set: Set,
    dict: dicts.Dict,
    collections.defaultdict: dicts.DefaultDict,
    collections.Counter: dicts.Counter,
    collections.deque: deques.Deque,
}


def site_of(real: object) -> Hashable:
    return "<the caller's>", id(real)


def stand_in(real: Any, source: Source | Constant) -> Container | None:
    """None if it is better taken item by item, or cannot be in buffers."""
    choices, site = current().choices, site_of(real)
    if type(real) not in CONTAINERS or site in choices.conservative:
        return None
    if not (choices.is_promoted(site) or _is_better_in_buffers(real)) or (found := _layout(real)) is None:
        return None
    with _on_entry():
        return _Loader(real, source, found).load()


def allow_promotion(items: Value, real: Any) -> None:
    """For the stand-in of a container that is taken item by item."""
    if type(real) in CONTAINERS:
        with suppress(Misfit):  # its first items tell whether that is worth a try
            flattening.layout_of(list(itertools.islice(real.items() if isinstance(real, dict) else real, MAX_FEW)))
            current().containers[id(items)] = items, site_of(real)


def _layout(real: Any) -> Layout | None:
    notes, key = current().choices.layouts, id(real)
    if key not in notes:
        try:
            notes[key] = flattening.layout_of([real])
        except Misfit:
            notes[key] = None
    found: Layout | None = notes[key]
    return found


def _is_better_in_buffers(real: Any) -> bool:
    """A long list first gets the chance to be only appended to, or read whole, which costs less in each call."""
    choices = current().choices
    if type(real) is not list:
        is_table = isinstance(real, dict | set) and len(real) > MAX_FEW and not isinstance(next(iter(real)), str)
        return is_table or type(real) is collections.deque
    if len(real) > MAX_FEW and not series.is_list_of_numbers(real) and _layout(real):
        choices.backtrack([(id(real), APPENDED)])
    return len(real) > MAX_FEW and not choices.conservative.isdisjoint([id(real), (id(real), REARRANGED)])


@contextmanager
def _on_entry() -> Iterator[None]:
    """The program may first meet the container inside a loop."""
    state, predicate, changes = current(), tracer().predicate, tracer().changes
    loops, state.loops, tracer().predicate = state.loops, [], None
    unwinder, tracer().unwinder = tracer().unwinder, None
    try:
        with tracer().outside(0):
            before = len(nodes := tracer().scopes[0].nodes)
            yield
            heap().copying += nodes[before:]
    finally:
        state.loops, tracer().predicate, tracer().unwinder, tracer().changes = loops, predicate, unwinder, changes


class _Loader:
    """Goes through the layout in the order of `flattening.flatten`, and takes the vectors in that order."""

    def __init__(self, real: Any, source: Source | Constant, found: Layout) -> None:
        self._real, self._source, self._layout, self._name = real, source, found, variable_name(source)
        self._site, self._term = site_of(real), Apply(flattening.flatten, (source, Constant(found)))
        self._flat = flattening.flatten(real, found)
        self._vectors, self._groups, self._pools = itertools.count(), itertools.count(), list[Pool]()
        self._shared, self._has_objects = itertools.count(), False

    def load(self) -> Container:
        (option,) = self._layout
        kind = deques.BoundedDeque if option.kind is collections.deque and option.detail else _STAND_INS[option.kind]
        if self._flat is None:
            schema_at(self._site, kind).give_up(f"`{self._source.label}` holds an int that does not fit 64 bits")
        tracer().guard("type", self._term, Flat)
        next(self._vectors), next(self._vectors), next(self._groups)
        parts = list(map(self._items, option.parts))
        root = kind._new(self._site, _setting(option), self._name)
        if isinstance(root, deques.BoundedDeque):
            limit = facts().define("maxlen", self._real.maxlen, self._source.attribute("maxlen"), lower=0)
            root._pool.counter("limit", root._handle).set(limit)
        self._fill(root, parts, ZERO, facts().define("n", len(self._real), Apply(len, (self._source,)), lower=0))
        self._lend(root._pool, root._handle or ZERO, Apply(layout.pack, (self._source,)))
        current().last_checks.append(self._guard_aliases)
        return root

    def _vector(self, name: str) -> Array:
        assert self._flat
        number = next(self._vectors)
        term = Apply(_vector_at, (self._term, Constant(number)))
        length = facts().define("n", len(self._flat.vectors[number]), Apply(len, (term,)), lower=1)
        return admission().arrays.converted(Known(self._flat.vectors[number], term), f"{self._name}_{name}", length)

    def _items(self, options: Layout) -> Items:
        if len(options) < 2:
            return self._option(options[0]) if options else lambda _: None
        tags, ranks = self._vector("kinds"), self._vector("ranks")
        readers = list(map(self._option, options))

        def item(position: Size) -> Value:
            tag, rank = _element(tags, position), _element(ranks, position)
            value: Value = None
            for number, read in enumerate(readers):
                other = read(layout.bind((rank * (tag == number)).read(), "rank", 0))
                if number and mixed.is_number(other) and mixed.is_number(value):
                    value = mixed.select(tag == number, other, value)
                else:
                    value = Split(PyBool(tag == number), other, value) if number else other
            return value

        return item

    def _option(self, option: Option) -> Items:
        if option.is_number:
            numbers, kind = (
                self._vector("numbers"),
                ScalarType(np.dtype(option.kind), option.kind.__module__ != "numpy"),
            )
            return lambda position: mixed.from_leaves(kind, [_element(numbers, position)])
        if option.kind in CONTAINERS:
            return self._containers(option)
        if flattening.is_plain_class(option.kind):
            return self._objects(option)
        if not option.parts:
            return lambda _: () if option.kind is tuple else option.detail
        form, fields = sequence_form(option.kind, len(option.parts)), list(map(self._items, option.parts))
        return lambda position: deferred.pack(form, [field(position) for field in fields])

    def _containers(self, option: Option) -> Items:
        """They last for the whole call, so nothing is lost by their lying in a shared pool."""
        handles, starts, number = self._vector("handles"), self._vector("starts"), next(self._groups)
        parts, kind, site = list(map(self._items, option.parts)), _STAND_INS[option.kind], (self._site, number)
        (schema := schema_at(site, kind)).require(SHARED)
        pool = shared_pool(schema, f"{self._name}_item")
        first = pool.count
        with control.loop(starts.sizes[0] - 1) as k:
            start, stop = (layout.bind(_element(starts, at).read(), "start", 0) for at in (k, k + 1))
            count = layout.bind(primitives.apply("copy", primitives.positions((), stop - start)).read(), "count", 0)
            self._fill(kind._new(site, _setting(option)), parts, start, count, is_empty=not option.parts[0])
        self._lend(pool, first, Apply(_objects_at, (self._term, Constant(number))))
        return lambda position: kind(pool, first + layout.bind(_element(handles, position).read(), "handle", 0))

    def _objects(self, option: Option) -> Items:
        assert self._flat
        choices, site = current().choices, instances.site_of(option.kind)
        choices.backtrack([(site, PROMOTED)])
        if not choices.is_promoted(site):
            if site in choices.reasons:
                choices.reasons.setdefault(self._site, choices.reasons[site])
            choices.backtrack([self._site])
        handles, number = self._vector("handles"), next(self._groups)
        pairs = zip(option.detail, option.parts, strict=True)
        parts = {name: self._attribute(name, part) for name, part in pairs}
        pool, reals = objects.pool_of(option.kind), Apply(_objects_at, (self._term, Constant(number)))
        first = pool.count
        with control.loop(facts().define("n", len(self._flat.objects[number]), Apply(len, (reals,)), lower=0)) as k:
            pool.new({name: part(k) for name, part in parts.items()})
        self._lend(pool, first, reals)
        self._has_objects = True
        return lambda at: objects.PooledObject(pool, first + layout.bind(_element(handles, at).read(), "handle", 0))

    def _attribute(self, name: str, found: Layout) -> Items:
        if found != flattening.SHARED_BY_ALL:
            return self._items(found) if found else lambda _: ABSENT
        assert self._flat
        real = self._flat.shared[number := next(self._shared)]
        path = Source(
            "result", Apply(_shared_at, (self._term, Constant(number))), label=f"{self._source.label}[0].{name}"
        )
        # If it holds these objects, as a model does, its stand-in must lead to this very container.
        for known in admission().stand_ins():
            for origin in (origin for origin in admission().origins(known) if origin.value is real):
                tracer().guard("is", Apply(operator.is_, (origin.term, path)), True)
                return partial(_regardless, known)
        return partial(_regardless, admission().admit(real, path))

    def _fill(self, container: Container, parts: list[Items], start: Size, count: Size, is_empty: bool = False) -> None:
        if is_empty or not self._layout[0].parts[0]:
            return
        container._is_filling = True
        if isinstance(container, Sequence):
            container._append_each(count, lambda k: parts[0](start + k))
        else:
            assert isinstance(container, Set | dicts.Dict)
            store: Callable[..., None] = container.add if isinstance(container, Set) else container.__setitem__

            def store_entry(items: Value) -> None:
                assert isinstance(items, tuple)
                store(*items)

            with control.loop(count) as k:
                entry = deferred.pack(sequence_form(tuple, len(parts)), [part(start + k) for part in parts])
                on_each_path(entry, store_entry)
        container._is_filling = False

    def _lend(self, pool: Pool, first: Size, reals: Term) -> None:
        pool.originals.append((first, reals))
        self._pools.append(pool)
        if pool.schema.has(CHANGED) and pool not in heap().containers:
            heap().note_change(self._real, self._source)
            heap().containers.append(pool)
        current().notes.setdefault(_Loader, []).append(reals)

    def _guard_aliases(self) -> None:
        """A change would not show in another stand-in for the same container."""
        notes = current().notes
        if not ((heap().is_used or self._has_objects) and notes.get(_Loader)):
            return
        separate = [
            origin.term
            for admitted in admission().stand_ins()
            if not isinstance(admitted, Container)
            for origin in admission().origins(admitted)
            if type(origin.value) in CONTAINERS or type(origin.value) in instances.pooled_classes()
        ]
        term = Apply(_are_distinct, (layout.tuple_term(separate), *notes.pop(_Loader)))
        if not facts().evaluate(term):
            self._pools[-1].schema.give_up("a container is passed twice, or inside another, and one of them is changed")
        tracer().guard("is", term, True)


def _setting(option: Option) -> Value:
    return option.detail if option.kind is collections.defaultdict else None


def _element(vector: Array, position: Size) -> Array:
    return primitives.as_scalar(control.row(vector, position))


def _vector_at(flat: Flat, number: int) -> np.ndarray:
    return flat.vectors[number]


def _objects_at(flat: Flat, number: int) -> list[Value]:
    return flat.objects[number]


def _shared_at(flat: Flat, number: int) -> object:
    return flat.shared[number]


def _regardless(value: Value, position: Size) -> Value:
    return value


def _are_distinct(others: tuple[object, ...], *groups: list[object]) -> bool:
    identities = set(map(id, itertools.chain(*groups)))
    return len(identities) == sum(map(len, groups)) and identities.isdisjoint(map(id, others))
