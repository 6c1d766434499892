"""`set`. Its table keeps the order of insertion, which is not Python's.

A walk that could show the order computes Python's (`set_order`). A set that is handed to Python is built there by the
same steps as in the plain function, and so gets the same order:

    s = a & b           its *origin*: Python computes this again, from copies of `a` and `b`
    s.add(1)            its *history*: a row for each member that has come or gone since
    s.discard(2)

Neither is kept until the set turns out to need it. The entries of one that is only added to are its history.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self, TypeGuard, TypeVar

import numpy as np

from polyjit.capture.containers import in_python
from polyjit.capture.containers.base import on_each_path
from polyjit.capture.containers.columns import Numbers, Positions, Reader
from polyjit.capture.containers.dicts import Keyed, View, is_mapping
from polyjit.capture.containers.hashing import DELETES, Probe
from polyjit.capture.containers.pools import Pool
from polyjit.capture.containers.set_order import can_replay, replay
from polyjit.capture.flow import branches, conditions
from polyjit.capture.flow.computed import Computed
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.state import current
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Results, Value
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import ONE, ZERO, Size, size
from polyjit.ops.core import control, layout, primitives
from polyjit.ops.core.scalars import python_int, truth
from polyjit.ops.core.tracer import tracer

T = TypeVar("T")

REORDERED = "<reordered>"  # the trait of sets that an operation on whole sets makes or changes
_LOST = "<lost>"  # the trait of those for which such an operation leaves no origin, as it is in a loop or a branch
_HISTORY = "<history>"  # the trait of sets that keep one
_ADD, _DISCARD, _CLEAR = range(3)
_NO_ORDER = "a set that data steers is walked, in an order that only Python knows; walk `sorted(...)` of it"
_NO_ORIGIN = (
    "a set that data steers is returned, stored or printed, in an order that only Python knows; "
    "hand on `sorted(...)` of it"
)


@dataclass(frozen=True)
class _Origin:
    """Of a pool with a single set, in `State.notes`. Without a site, that set started empty."""

    site: Hashable = None  # backtracking to it gives the value
    value: Computed | None = None


def _on_whole_sets(real: Callable[..., Any], method: Callable[..., T], *operands: Value) -> T:
    """Run a method that makes a set, or that changes the first operand and gives None. `real` is Python's."""
    state, site = current(), current().here("origin")
    if state.notes.get(_on_whole_sets):  # as a step of another
        return method(*operands)
    is_outermost = len(tracer().scopes) == 1
    value = (
        Computed.call(set, partial(_after, real), *operands)
        if is_outermost and site in state.choices.conservative
        else None
    )
    state.notes[_on_whole_sets] = True
    try:
        result = method(*operands)
    finally:
        state.notes[_on_whole_sets] = False
    target = operands[0] if result is None else result
    assert isinstance(target, Set)
    target._schema.require(REORDERED)
    if is_outermost and target._pool.is_single and not target._pool.originals:
        state.notes[_Origin, target._pool] = _Origin(site, value)
        target._span("history").set_length(ZERO)
    else:
        target._schema.require(_LOST)
    return result


def _after(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    return first if (result := function(first, *others)) is None else result


def _whole(method: Callable[..., T]) -> Callable[..., T]:
    return lambda *operands: _on_whole_sets(getattr(set, method.__name__), method, *operands)


class Set(Keyed):
    _type = set
    _TABLES = Keyed._TABLES | {"history": ("members", "steps")}
    _NOUN = "members"

    @classmethod
    def _new(cls, site: Hashable, setting: Value = None, name: str = "") -> Self:
        result = super()._new(site, setting, name)
        current().notes[_Origin, result._pool] = _Origin() if result._pool.is_single else None
        return result

    @classmethod
    def _of(cls, items: Value, site: Hashable) -> Self:
        result = cls._new(site)
        result.update(items)
        return result

    @classmethod
    def _like(cls, plain: set[Value], site: Hashable) -> Value:
        """In the place of a plain set that has just been made."""
        return _on_whole_sets(lambda same: same, partial(cls._of, site=site), plain) if plain else cls._new(site)

    @classmethod
    def _recipe(cls, pool: Pool, results: Results) -> tuple[Term, str]:
        schema, origin, (maker, table) = (
            pool.schema,
            current().notes.get((_Origin, pool)),
            super()._recipe(pool, results),
        )
        if schema.has(_LOST) or (schema.has(REORDERED) and not origin) or (pool.originals and not results.is_final):
            schema.give_up(_NO_ORIGIN)
        if origin and origin.site:
            current().choices.backtrack([origin.site])
            maker = Apply(_giving, (results.term(origin.value),))
        if schema.has(REORDERED) or schema.has(DELETES):
            schema.require(_HISTORY)
        return maker, "history" if schema.has(_HISTORY) else table

    @staticmethod
    def _fill(real: set[object], readers: tuple[Reader | None, ...], positions: Positions) -> None:
        members, *others = (read(positions) if read else [] for read in readers)
        if len(others) > 1:  # the entries
            real.update(members)
            return
        actions = real.add, real.discard, lambda _: real.clear()
        for member, step in zip(members, *others, strict=True):
            actions[step](member)

    def _record(self, step: int, member: Value) -> None:
        if self._schema.has(_HISTORY) and not self._is_filling:
            self._schema.admit(members=member, steps=np.int8(step))
            span = self._changing("history")
            span.reserve((length := span.length) + 1)
            span.write(length, [*self._encoded("members", member), *self._encoded("steps", np.int8(step))])
            span.grow(ONE)

    def _prepare(self) -> None:
        if (keys := self._pool.part("keys")) is None:
            return
        if self._schema.has(DELETES) or self._schema.has(REORDERED) or self._pool.originals or not can_replay(keys):
            self._refuse(_NO_ORDER)
        tracer().remember((replay, id(self)), (self, replay(self._table.entries, keys)))

    def _at(self, position: Size) -> Value:
        _, order = tracer().recall((replay, id(self)))
        entry = primitives.as_scalar(control.row(order, position))
        return self._part_at("keys", layout.bind(entry.read(), "entry", 0))

    def _first_position(self) -> Size:
        self._prepare()
        return ZERO

    def _holds_integers(self) -> bool:
        keys = self._pool.part("keys")
        return keys is None or (isinstance(keys, Numbers) and all(o.dtype.kind in "biu" for o in keys.type.options))

    def add(self, value: Value, /) -> None:
        self._schema.admit(keys=value)
        probe = self._table.find(value)

        def insert() -> None:
            self._insert(probe, value)
            self._record(_ADD, value)

        conditions.emit_if(conditions.nonnegative(-1 - probe.entry), insert)

    def _delete(self, probe: Probe) -> None:
        if self._schema.has(_HISTORY):
            on_each_path(self._part_at("keys", probe.entry), partial(self._record, _DISCARD))
        super()._delete(probe)

    def clear(self) -> None:
        super().clear()
        self._span("history").set_length(ZERO)
        if self._pool.originals or self._schema.has(REORDERED):  # Python's does not start empty
            self._record(_CLEAR, None)

    def discard(self, value: Value, /) -> None:
        self._discard(self._table.find(value))

    def remove(self, value: Value, /) -> None:
        self._delete(self._require(value))

    def update(self, *others: Value) -> None:
        for other in others:
            if is_set(other) or is_mapping(other):  # Python makes room for all of those at once
                _on_whole_sets(set.update, Set._add_all, self, other)
            else:
                self._add_all(other)

    def _add_all(self, other: Value) -> None:
        if other is not self:
            interpreted(in_python.add_all)(self, in_any_order(other))

    @_whole
    def difference_update(self, *others: Value) -> None:
        for other in others:
            self.clear() if other is self else interpreted(in_python.discard_all)(self, in_any_order(other))

    @_whole
    def intersection_update(self, *others: Value) -> None:
        kept = self.intersection(*others)
        self.clear()
        self.update(kept)

    @_whole
    def copy(self) -> Set:
        return Set._of(self, current().here("copy"))

    @_whole
    def union(self, *others: Value) -> Set:
        result = self.copy()
        result.update(*others)
        return result

    @_whole
    def difference(self, other: Value, /) -> Set:
        result = _derived("difference")
        interpreted(in_python.add_where)(result, in_any_order(self), _as_set(other), False)
        return result

    @_whole
    def intersection(self, other: Value, /) -> Set:
        """Of two equal members Python keeps that of the smaller set, or of the second if they are equally large."""
        result, add = _derived("intersection"), interpreted(in_python.add_where)
        from_other = partial(add, result, in_any_order(other), self, True)
        if not is_set(other):
            from_other()
        else:
            is_smaller = conditions.nonnegative(_length(other) - self._length - 1)
            branches.choose(
                current().frames[-1], is_smaller, partial(add, result, in_any_order(self), other, True), from_other
            )
        return result

    @_whole
    def symmetric_difference(self, other: Value, /) -> Set:
        result = self.difference(other := _as_set(other))
        interpreted(in_python.add_where)(result, in_any_order(other), self, False)
        return result

    @_whole
    def symmetric_difference_update(self, other: Value, /) -> None:
        kept = self.symmetric_difference(other)
        self.clear()
        self.update(kept)

    def issubset(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(self), _as_set(other), True)

    def issuperset(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(other), self, True)

    def isdisjoint(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(other), self, False)

    def __eq__(self, other: object) -> Any:
        if not is_set(other):
            return self._give_up() if isinstance(other, View) else False
        return truth(self.issubset(other)) & (python_int(_length(other)) == python_int(self._length))

    def __ne__(self, other: object) -> Any:
        return conditions.negated(self == other)

    __hash__ = Keyed._give_up


AnySet = Set | set[Value] | frozenset[Value]


def _operator(name: str, method: Callable[..., Value], *, reflected: bool = False) -> Callable[[Set, Value], Value]:
    def operate(self: Set, other: Value) -> Value:
        if not is_set(other) or (reflected and isinstance(other, frozenset)):
            self._give_up()
        if name in ("le", "ge"):
            return method(self, other)
        operands = (other, self) if reflected else (self, other)
        result = _on_whole_sets(getattr(operator, f"__{name}__"), lambda a, b: method(_as_set(a), b), *operands)
        return self if result is None else result

    return operate


for _name, _method, _update in (
    ("or", Set.union, Set.update),
    ("and", Set.intersection, Set.intersection_update),
    ("sub", Set.difference, Set.difference_update),
    ("xor", Set.symmetric_difference, Set.symmetric_difference_update),
):
    setattr(Set, f"__{_name}__", _operator(_name, _method))
    setattr(Set, f"__r{_name}__", _operator(_name, _method, reflected=True))
    setattr(Set, f"__i{_name}__", _operator(f"i{_name}", _update))
for _name, _other in (("le", Set.issubset), ("ge", Set.issuperset)):
    setattr(Set, f"__{_name}__", _operator(_name, _other))


class _Members(View):
    """The members of a set, for code whose result does not depend on their order."""

    def _prepare(self) -> None:
        self._owner._table.compact()

    def _live_course(self, iteration: Callable[[Value], Truth]) -> NoReturn:
        self._give_up()


def in_any_order(items: Value) -> Value:
    return _Members(items, ("keys",)) if isinstance(items, Set) else items


def is_set(value: Value) -> TypeGuard[AnySet]:
    return isinstance(value, Set | set | frozenset)


def _giving(real: set[Any]) -> Callable[[], set[Any]]:
    return lambda: real


def _derived(role: str) -> Set:
    return Set._new(current().here(role))


def _as_set(items: Value) -> Set:
    return items if isinstance(items, Set) else Set._of(items, current().here("operand"))


def _length(items: AnySet) -> Size:
    return items._length if isinstance(items, Set) else size(len(items))
