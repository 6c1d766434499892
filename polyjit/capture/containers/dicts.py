"""`dict`, with `collections.defaultdict` and `collections.Counter`, and what sets share with them."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable
from functools import partial, partialmethod
from operator import methodcaller
from typing import Any, Self, TypeGuard

from polyjit.capture.containers import in_python, ordering
from polyjit.capture.containers.base import Collection, Container
from polyjit.capture.containers.columns import Positions, Reader
from polyjit.capture.containers.hashing import DELETES, Probe, Table
from polyjit.capture.containers.lists import List
from polyjit.capture.flow import branches, conditions, deferred
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.flow.rolling import Course
from polyjit.capture.state import NOTHING, current
from polyjit.capture.values.admitter import admission, interpreted
from polyjit.capture.values.containers import sequence_form
from polyjit.capture.values.protocol import Form, Parts, Value
from polyjit.capture.values.reruns import rerun_or_refuse
from polyjit.ir.sizes import ZERO, Size
from polyjit.ops.core import layout, mixed, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.control import Counter as Variable
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import tracer


class Keyed(Container):
    """What dicts and sets share."""

    _TABLES = {"entries": ("keys", "values", "is_live"), "index": ("slots",)}  # noqa: RUF012
    _COUNTERS = ("count", "taken", "deletions", "first")  # see `Table.counter`
    _NOUN = "table"

    @property
    def _table(self) -> Table:
        self._span("entries")
        return Table(self._pool, self._handle)

    def _changed_table(self) -> Table:
        self._changing("entries")
        return self._table

    @property
    def _length(self) -> Size:
        return self._table.count

    def _part_at(self, part: str, entry: Size) -> Value:
        if (column := self._pool.part(part)) is None:
            raise KeyError("a key is missing")  # nothing has been stored so far
        return column.decode(self._table.entries.read(entry, column))

    def _at(self, position: Size) -> Value:
        return self._part_at("keys", position)

    def _prepare(self) -> None:
        self._table.compact()

    def _first_position(self) -> Size:
        return self._table.first_entry()

    def _live_course(self, iteration: Callable[[Value], Truth]) -> Course:
        return self._checked_course(lambda position: iteration(self._at(position)))

    def _checked_course(self, iteration: Callable[[Size], Truth]) -> Course:
        """A store in the body may or may not add a key. Python looks when it asks for the next one."""
        self._prepare()
        count, deletions = self._length, self._table.counter("deletions").get()

        def check(may_delete: bool) -> None:
            message = f"{'dictionary' if self._type is not set else 'Set'} changed size during iteration"
            layout.require_equal(self._length, count, message, RuntimeError)
            has_changed = ordering.flag(python_int(self._table.counter("deletions").get()) != python_int(deletions))
            if may_delete:
                rerun_or_refuse(has_changed, "a loop may replace the keys that it walks")

        def step(position: Size) -> Truth:
            before = tracer().version(counter := self._table.counter("deletions").memory.storage)
            goes_on = iteration(position)
            conditions.emit_if(goes_on, partial(check, tracer().version(counter) is not before))
            return goes_on

        return Course(step, ZERO, count)

    def _contains(self, value: Value) -> Truth:
        return conditions.nonnegative(self._table.find(value).entry)

    def _require(self, key: Value) -> Probe:
        probe = self._table.find(key)
        layout.require_at_least(probe.entry, 0, KeyError, "a key is missing")
        return probe

    def _insert(self, probe: Probe, key: Value, *values: Array) -> None:
        """`values` is the encoded value. Python finds a NaN only by its identity, which compiled code does not keep."""
        rerun_or_refuse(ordering.is_nan(key), "a NaN may be used as a key")
        self._changed_table().insert(probe, [*self._encoded("keys", key), *values])

    def _discard(self, probe: Probe) -> None:
        self._schema.require(DELETES)
        conditions.emit_if(conditions.nonnegative(probe.entry), partial(self._delete, probe))

    def _delete(self, probe: Probe) -> None:
        self._changed_table().delete(probe)

    def clear(self) -> None:
        self._schema.require(DELETES)
        self._changed_table().clear()

    @staticmethod
    def _live(readers: tuple[Reader | None, ...], positions: Positions, part: int) -> list[Value]:
        read, is_live = readers[part], readers[2]
        if read is None:
            return []
        return list(itertools.compress(read(positions), is_live(positions))) if is_live else read(positions)


class Dict(Keyed):
    _type: type = dict

    @classmethod
    def _of(cls, site: Hashable, setting: Value, /, *args: Value, **kwargs: Value) -> Self:
        result = cls._new(site, setting)
        result.update(*args, **kwargs)
        return result

    @staticmethod
    def _fill(real: dict[object, object], readers: tuple[Reader | None, ...], positions: Positions) -> None:
        real.clear()
        dict.update(real, zip(*(Keyed._live(readers, positions, part) for part in (0, 1)), strict=True))

    def __getitem__(self, key: object) -> Value:
        return self._part_at("values", self._require(key).entry)

    def __setitem__(self, key: object, value: Value) -> None:
        self._schema.admit(keys=key, values=value)
        probe, row = self._table.find(key), self._encoded("values", value)

        def replace() -> None:
            self._changed_table().entries.write(probe.entry, row, self._column("values"))

        conditions.emit_if(conditions.nonnegative(probe.entry), replace, partial(self._insert, probe, key, *row))

    def __delitem__(self, key: object) -> None:
        self._delete(self._require(key))

    def _found_or(self, probe: Probe, default: Value) -> Value:
        found = conditions.nonnegative(probe.entry)
        return branches.fork(
            current().frames[-1], found, partial(self._part_at, "values", probe.entry), lambda: default
        )

    def get(self, key: Value, default: Value = None, /) -> Value:
        return self._found_or(self._table.find(key), default)

    def _get_or_insert(self, key: Value, make: Callable[[], Value]) -> Value:
        self._schema.admit(keys=key)
        probe = self._table.find(key)
        entry = Variable("entry", probe.entry)

        def insert() -> None:
            self._insert(probe, key, *self._encoded("values", make()))
            entry.set(self._table.entries.length - 1)

        if self._pool.part("values") is None:
            insert()  # so that its type is learnt
        else:
            branches.choose(current().frames[-1], conditions.nonnegative(-1 - probe.entry), insert)
        return self._part_at("values", entry.get())

    def setdefault(self, key: Value, default: Value = None, /) -> Value:
        self._schema.admit(values=default)
        return self._get_or_insert(key, lambda: default)

    def pop(self, key: Value, default: Value = NOTHING, /) -> Value:
        probe = self._require(key) if default is NOTHING else self._table.find(key)
        value = self._part_at("values", probe.entry) if default is NOTHING else self._found_or(probe, default)
        self._discard(probe)
        return value

    def popitem(self) -> Value:
        return self._pop_end(last=True)

    def _pop_end(self, *, last: bool) -> Value:
        self._schema.require(DELETES)
        layout.require_at_least(self._length, 1, KeyError, "popitem(): dictionary is empty")
        table = self._changed_table()
        entry = table.last_entry() if last else table.first_entry()
        item = self.items()._at(entry)
        table.delete(table.find_entry(entry))
        return item

    def update(self, other: Value = (), /, **named: Value) -> None:
        pairs: Iterable[Any] = ()  # each is unpacked as Python would
        if isinstance(other, dict | list | tuple):
            pairs = other.items() if isinstance(other, dict) else other
        else:
            interpreted(in_python.assign_pairs)(self, other.items() if isinstance(other, Dict) else other)
        for pair in (*pairs, *named.items()):
            key, value = map(resolve, pair._unpacked(2)) if isinstance(pair, Collection) else pair
            self[key] = value

    def copy(self) -> Self:
        result = self._new(current().here("copy"), self._setting)
        Dict.update(result, self)
        return result

    def __eq__(self, other: object) -> Any:
        if not is_mapping(other):
            return self._give_up() if isinstance(other, Array) else False
        kinds = {self._type, getattr(other, "_type", dict)}
        if kinds in ({collections.OrderedDict}, {collections.Counter}):  # the order counts, or a zero does not
            self._give_up()
        return interpreted(in_python.have_same_items)(self, other, lambda a, b: mixed.as_truth(ordering.equal(a, b)))

    def __ne__(self, other: object) -> Any:
        return conditions.negated(self == other)

    __hash__ = Collection._give_up

    def __or__(self, other: Value) -> Value:
        return self.copy().__ior__(other) if is_mapping(other) else NotImplemented

    def __ior__(self, other: Value) -> Value:
        self.update(other)
        return self

    def keys(self) -> View:
        return View(self, ("keys",))

    def values(self) -> View:
        return View(self, ("values",))

    def items(self) -> View:
        return View(self, ("keys", "values"))


class DefaultDict(Dict):
    _type = collections.defaultdict

    @property
    def default_factory(self) -> Value:
        return self._setting

    def __getitem__(self, key: object) -> Value:
        if self._setting is None:
            return super().__getitem__(key)
        return self._get_or_insert(key, partial(admission().call, self._setting))


class OrderedDict(Dict):
    _type = collections.OrderedDict

    @staticmethod
    def _fill(real: dict[object, object], readers: tuple[Reader | None, ...], positions: Positions) -> None:
        real.update(zip(*(Keyed._live(readers, positions, part) for part in (0, 1)), strict=True))

    def popitem(self, last: Value = True) -> Value:
        return self._pop_end(last=bool(last))

    def move_to_end(self, key: Value, last: Value = True) -> None:
        if not last:
            self._refuse("`move_to_end` is supported only to the last place, where data steers the dict")
        self._schema.require(DELETES)
        probe, table = self._require(key), self._changed_table()
        key_row, value_row = (table.entries.read(probe.entry, self._column(part)) for part in ("keys", "values"))
        table.delete(probe)
        table.insert(probe, key_row + value_row)


class Counter(Dict):
    _type = collections.Counter

    def __getitem__(self, key: object) -> Value:
        return self.get(key, 0)

    def __delitem__(self, key: object) -> None:
        self._discard(self._table.find(key))

    def _count(self, sign: int, other: Value = None, /, **named: Value) -> None:
        if is_mapping(other):
            interpreted(in_python.add_counts)(self, other.items(), sign)
        elif other is not None:
            interpreted(in_python.count)(self, other, sign)
        if named:
            self._count(sign, named)

    def update(self, other: Value = None, /, **named: Value) -> None:
        self._count(1, other, **named)

    def subtract(self, other: Value = None, /, **named: Value) -> None:
        self._count(-1, other, **named)

    def total(self) -> Value:
        return interpreted(in_python.total)(self.values(), 0)

    def most_common(self, n: Value = None) -> Value:
        pairs = List._of(self.items(), current().here())
        pairs.sort(key=interpreted(in_python.second), reverse=True)
        return pairs if n is None else pairs[: python_int(layout.larger(scalars.int_size(scalars.as_python(n)), ZERO))]

    def elements(self) -> Value:
        return interpreted(in_python.elements)(self)

    def _combined(self, combine: Callable[[Any, Any], Value], other: Value) -> Value:
        if not isinstance(other, Counter):
            self._give_up()
        interpreted(in_python.combine_counts)(result := Counter._new(current().here()), self, other, combine)
        return result

    __add__, __sub__ = partialmethod(_combined, operator.add), partialmethod(_combined, operator.sub)
    __or__ = __ior__ = __iadd__ = __isub__ = Collection._give_up


class View(Collection):
    """`keys()`, `values()` or `items()`."""

    def __init__(self, owner: Keyed, parts: tuple[str, ...]) -> None:
        self._owner, self._parts, self._pool = owner, parts, owner._pool
        self._type = type(getattr({}, parts[0] if len(parts) == 1 else "items")())

    def _take_apart(self) -> Parts:
        kind, name = type(self), self._parts[0] if len(self._parts) == 1 else "items"

        def rebuild(items: dict[Hashable, Value]) -> View:
            owner = items[self._parts]
            assert isinstance(owner, Keyed)
            return kind(owner, self._parts)

        return Form(kind, (self._parts,), rebuild, methodcaller(name)), [self._owner]

    @property
    def _length(self) -> Size:
        return self._owner._length

    def _prepare(self) -> None:
        self._owner._prepare()

    def _first_position(self) -> Size:
        return self._owner._first_position()

    def _at(self, position: Size) -> Value:
        parts = [self._owner._part_at(part, position) for part in self._parts]
        return deferred.pack(sequence_form(tuple, 2), parts) if parts[1:] else parts[0]

    def _live_course(self, iteration: Callable[[Value], Truth]) -> Course:
        return self._owner._checked_course(lambda position: iteration(self._at(position)))

    def _contains(self, value: Value) -> Truth:
        items = self._owner if self._parts == ("keys",) else List._of(self, current().here())
        return items._contains(value)


def is_mapping(value: Value) -> TypeGuard[Dict | dict[Value, Value]]:
    return isinstance(value, Dict | dict)
