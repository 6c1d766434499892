"""`set`. Its table keeps the order of insertion. A walk that could show the order needs Python's (`set_order`)."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NoReturn, Self

from polyjit.capture.containers import in_python
from polyjit.capture.containers.columns import Numbers, Positions, Reader
from polyjit.capture.containers.dicts import Keyed, View, is_mapping
from polyjit.capture.containers.hashing import DELETES
from polyjit.capture.containers.schemas import Schema
from polyjit.capture.containers.set_order import can_replay, replay
from polyjit.capture.flow import branches, conditions
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.state import current
from polyjit.capture.values.admitter import interpreted
from polyjit.capture.values.protocol import Value
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ops.core import control, layout, primitives
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import tracer

REORDERED = "<reordered>"  # the trait of sets whose order in Python does not follow from that of their insertions
_NO_ORDER = "a set that data steers is walked, in an order that only Python knows; walk `sorted(...)` of it"


class Set(Keyed):
    _type = set
    _NOUN = "members"

    @classmethod
    def _of(cls, items: Value, site: Hashable) -> Self:
        result = cls._new(site)
        if type(items) is list and len(items) > 2:  # Python makes a display of constants from a frozenset
            result._schema.require(REORDERED)
        result.update(items)
        return result

    @staticmethod
    def _fill(real: Any, readers: tuple[Reader | None, ...], positions: Positions) -> None:
        """Adding the new members one by one gives Python's order, if that is all that happened to the set."""
        members = Keyed._live(readers, positions, 0)
        if real and (gone := real.difference(members)):
            real.difference_update(gone)
        real.update(members)

    @staticmethod
    def _before_result(schema: Schema) -> None:
        if current().choices.is_region and (schema.has(DELETES) or schema.has(REORDERED)):
            schema.give_up(_NO_ORDER)  # the Python around the region may walk it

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
        conditions.emit_if(conditions.nonnegative(-1 - probe.entry), partial(self._insert, probe, value))

    def discard(self, value: Value, /) -> None:
        self._discard(self._table.find(value))

    def remove(self, value: Value, /) -> None:
        self._changed_table().delete(self._require(value))

    def update(self, *others: Value) -> None:
        for other in others:
            if is_set(other) or is_mapping(other):
                self._schema.require(REORDERED)
            if other is not self:
                interpreted(in_python.add_all)(self, in_any_order(other))

    def difference_update(self, *others: Value) -> None:
        for other in others:
            self.clear() if other is self else interpreted(in_python.discard_all)(self, in_any_order(other))

    def intersection_update(self, *others: Value) -> None:
        kept = self.intersection(*others)
        self.clear()
        self.update(kept)

    def copy(self) -> Set:
        return Set._of(self, current().here("copy"))

    def union(self, *others: Value) -> Set:
        result = self.copy()
        result.update(*others)
        return result

    def difference(self, other: Value, /) -> Set:
        result = _derived("difference")
        interpreted(in_python.add_where)(result, in_any_order(self), _as_set(other), False)
        return result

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

    def symmetric_difference(self, other: Value, /) -> Set:
        result = self.difference(other := _as_set(other))
        interpreted(in_python.add_where)(result, in_any_order(other), self, False)
        return result

    def issubset(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(self), _as_set(other), True)

    def issuperset(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(other), self, True)

    def isdisjoint(self, other: Value, /) -> Value:
        return interpreted(in_python.all_are)(in_any_order(other), self, False)

    def __eq__(self, other: object) -> Value:
        if not is_set(other):
            return self._give_up() if isinstance(other, View) else False
        return self.issubset(other) & (python_int(_length(other)) == python_int(self._length))

    def __ne__(self, other: object) -> Value:
        return conditions.negated(self == other)

    __hash__ = Keyed._give_up


def _operator(method: Callable[..., Value], *, reflected: bool = False) -> Callable[[Set, Value], Value]:
    def operate(self: Set, other: Value) -> Value:
        if not is_set(other) or (reflected and isinstance(other, frozenset)):
            self._give_up()
        result = method(_as_set(other), self) if reflected else method(self, other)
        return self if result is None else result

    return operate


for _name, _method, _update in (
    ("or", Set.union, Set.update),
    ("and", Set.intersection, Set.intersection_update),
    ("sub", Set.difference, Set.difference_update),
):
    setattr(Set, f"__{_name}__", _operator(_method))
    setattr(Set, f"__r{_name}__", _operator(_method, reflected=True))
    setattr(Set, f"__i{_name}__", _operator(_update))
for _name, _method in (("xor", Set.symmetric_difference), ("le", Set.issubset), ("ge", Set.issuperset)):
    setattr(Set, f"__{_name}__", _operator(_method))


class _Members(View):
    """The members of a set, for code whose result does not depend on their order."""

    def _prepare(self) -> None:
        self._owner._table.compact()

    def _live_course(self, iteration: Callable[[Value], Truth]) -> NoReturn:
        self._give_up()


def in_any_order(items: Value) -> Value:
    return _Members(items, ("keys",)) if isinstance(items, Set) else items


def is_set(value: Value) -> bool:
    return isinstance(value, Set | set | frozenset)


def _derived(role: str) -> Set:
    (result := Set._new(current().here(role)))._schema.require(REORDERED)
    return result


def _as_set(items: Value) -> Set:
    return items if isinstance(items, Set) else Set._of(items, current().here("operand"))


def _length(items: Value) -> Size:
    return items._length if isinstance(items, Set) else size(len(items))
