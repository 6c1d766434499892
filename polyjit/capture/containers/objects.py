"""Objects that data picks and the program changes, such as the agents of a model or the nodes of a tree.

All the objects of such a class lie in one pool, which has a column for each attribute. An object is its handle, the
number of its row, so `p.x += 1` is a load and a store, and `a is b` compares two integers:

    a = Node(0.5); a.next = Node(1.5)       handle   0     1
                                            value    0.5   1.5
                                            next     1     None

An attribute that is the same for all of them, such as their model, its grid or a random generator, is kept once.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, ClassVar, NoReturn

from polyjit.capture.containers import distinct, schemas
from polyjit.capture.containers.base import Container, on_each_path
from polyjit.capture.containers.columns import Reader, read_row, write_row
from polyjit.capture.containers.pools import CHANGED, Pool, Pooled, column_output, shared_pool
from polyjit.capture.containers.schemas import SHARED, Schema
from polyjit.capture.flow import deferred, kinds, reachable
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.merging import Ending
from polyjit.capture.state import Frame, current
from polyjit.capture.values import instances
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import Object
from polyjit.capture.values.instances import Instance
from polyjit.capture.values.places import ABSENT
from polyjit.capture.values.protocol import Form, Movable, Parts, Results, Value
from polyjit.ir.dtypes import BOOL
from polyjit.ir.graph import Node
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import Size
from polyjit.ops.core import buffers, layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import int_size, python_int
from polyjit.ops.core.tracer import tracer

_MADE = "<made>"  # the trait of classes of which the program makes objects
_LEFT = "<left>"  # with a name: that attribute stays in the caller's objects
_LATE = "<late>"  # with a name: an initialiser assigns that after it has handed its object on
_VARIES = "<varies>"  # with a name: that attribute is not the same for all
_UNLIKE = "do not all have the same attributes; assign them all in `__init__`, in one order"


class ObjectPool(Pool):
    def __init__(self, schema: Schema, name: str, *, is_single: bool) -> None:
        kind: Any = schema.setting
        super().__init__(schema, kind.__name__, is_single=is_single)
        self._uniform: dict[str, Value] = {}  # the attributes that are the same for all
        self.unfinished: list[PooledObject] = []  # whose initialisers are running
        self._is_described = False

    def make(self, initialise: Callable[[PooledObject], object]) -> PooledObject:
        made, assigned = PooledObject(self, self.allocate()), dict[str, Array]()
        vars(made)["_assigned"] = assigned
        self.unfinished.append(made)
        try:
            initialise(made)
        finally:
            self.unfinished.pop()
        if self.schema.attributes not in (None, tuple(assigned)) or not all(map(made._surely_has, assigned)):
            self.refuse(_UNLIKE)
        self.schema.attributes, vars(made)["_assigned"] = tuple(assigned), None
        return made

    def new(self, attributes: Mapping[str, Value]) -> PooledObject:
        """An attribute that is `ABSENT` is left in the caller's object."""

        def initialise(made: PooledObject) -> None:
            for name, value in attributes.items():
                if value is ABSENT:
                    self.schema.require((_LEFT, name))
                    made._note_assignment(name)
                else:
                    on_each_path(value, partial(made._store, name))

        return self.make(initialise)

    def _keeps_once(self, name: str, value: Value) -> bool:
        is_first = name not in self._uniform and self.schema.type_of(name, relies=False) is None
        if is_first and not self.schema.has((_VARIES, name)) and _is_fixed(value):
            self._uniform[name] = value
            current().held_by_pools.append(value)
        if name in self._uniform and self._uniform[name] is not value:
            if schemas.can_hold(self._uniform[name]):
                self.schema.require((_VARIES, name))
            self.refuse(f"differ in `{name}`, which is no number, array, constant, container or such object")
        return name in self._uniform

    def load(self, handle: Size, name: str) -> Value:
        self._require_here(name)
        if name in self._uniform:
            return self._uniform[name]
        if (column := self.part(name)) is None:
            self.refuse(f"hold in `{name}` what no column can, and it is read before any of them is made")
        return column.decode(read_row(column.buffers, handle))

    def store(self, handle: Size, name: str, value: Value, *, is_first: bool) -> None:
        if not is_first:
            self._require_here(name)
        if self._keeps_once(name, value):
            return
        if not is_first:
            self.schema.require(CHANGED)
            self.schema.require((CHANGED, name))
        self.schema.admit(**{name: value})
        column = self.part(name)
        assert column
        row = column.encode(value)
        distinct.admit_attribute(self, name, value)
        for buffer in column.buffers * is_first:
            buffers.reserve(buffer, handle + 1)
        write_row(column.buffers, handle, row)

    def _require_here(self, name: str) -> None:
        if self.schema.has((_LEFT, name)):
            self.refuse(f"hold in `{name}` what cannot be taken from many of the caller's, such as another object")

    def refuse(self, reason: str) -> NoReturn:
        self.schema.give_up(f"data picks among objects of the class `{self.name}`, and they {reason}")

    def _result(self, results: Results) -> Term:
        """A function from a handle to its real object. Making that also assigns to those of the caller's."""
        if self._is_described:
            self.refuse("lead to each other, and are returned or stored; hand on their numbers and arrays instead")
        originals, names = self.originals if results.is_final else [], self.schema.attributes or ()
        changed = tuple(name for name in names if self.schema.has((CHANGED, name)))
        needed = changed if originals and not self.schema.has(_MADE) else names
        self._is_described = True
        try:
            readers = [self._reader(results, name) for name in needed]
        finally:
            self._is_described = False
        given = layout.tuple_term(readers), layout.tuple_term(map(layout.tuple_term, originals))
        return Apply(partial(_by_handle, self.schema.setting, needed, changed), (*given, self.count))

    def _reader(self, results: Results, name: str) -> Term:
        self._require_here(name)
        if (column := self.part(name)) is None:
            return Apply(partial, (Constant(_repeated), results.term(self._uniform.get(name))))
        return column.reader(results, (column_output(results, buffer, self.count) for buffer in column.buffers))


def _is_fixed(value: Value) -> bool:
    """Whether it is better not copied into a column, and means the same anywhere in the program."""
    if isinstance(value, Instance):  # such as the model that its agents refer to
        return value._is_made_once and not current().choices.is_promoted(instances.site_of(value._type))
    if isinstance(value, deferred.Deferred) or (schemas.can_hold(value) and not kinds.is_array(value)):
        return False
    has_variables = any(isinstance(part, Frame | Instance) for part in reachable.objects(value))
    frame = current().frames[-1]
    return not has_variables and all(Ending(frame, scope).outlives(value) for scope in tracer().scopes[1:])


def _repeated(value: object, positions: slice) -> list[object]:
    return [value] * (positions.stop - positions.start)


def _by_handle(
    kind: Any,
    names: tuple[str, ...],
    changed: tuple[str, ...],
    readers: tuple[Reader, ...],
    originals: tuple[tuple[int, list[object]], ...],
    count: int,
) -> Callable[[int], object]:
    for name, read in zip(names, readers, strict=True):
        assign = instances.setter(kind, name)
        for first, objects in originals if name in changed else ():
            for real, value in zip(objects, read(slice(first, first + len(objects))), strict=True):
                assign(real, name, value)
    made = {handle: real for first, objects in originals for handle, real in enumerate(objects, first)}

    def find(handle: int) -> object:
        """A handle that is returned on one path only may be anything on the others."""
        if handle not in made and 0 <= handle < count:
            made[handle] = instances.create(kind, names, *(read(slice(handle, handle + 1))[0] for read in readers))
        return made.get(handle)

    return find


class PooledObject(Object, Pooled, Movable):
    _POOL = ObjectPool
    _TABLES: ClassVar[dict[str, tuple[str, ...]]] = {}
    _pool: ObjectPool
    _handle: Size
    _is_handed_on: bool  # so another stand-in may have its handle
    _depth: int  # of the scope that made this stand-in
    # While its initialiser runs, a flag for each attribute so far. Their versions show which paths assign them.
    _assigned: dict[str, Array] | None

    def __init__(self, pool: Pool, handle: Size | None) -> None:
        kind: Any = pool.schema.setting
        vars(self).update(_pool=pool, _handle=handle, _schema=pool.schema, _type=kind, _label=kind.__name__)
        vars(self).update(_depth=len(tracer().scopes) - 1, _assigned=None, _is_handed_on=False)

    @property
    def _attributes(self) -> dict[str, Value]:
        """The values may be deferred."""
        return {name: self._pool.load(self._handle, name) for name in self._schema.attributes or ()}

    def _look_up(self, name: str) -> Value:
        is_own = self._has(name)
        if is_own and self._assigned is not None and not self._surely_has(name):
            self._pool.refuse(_UNLIKE)
        return instances.look_up(self, name, partial(self._pool.load, self._handle, name) if is_own else None)

    def _has(self, name: str) -> bool:
        if self._assigned is not None:
            return name in self._assigned
        if self._pool.unfinished and self._schema.has((_LATE, name)):
            self._pool.refuse(f"are handed on by `__init__` before it has assigned `{name}`; assign that first")
        known = self._schema.attributes or [name for other in self._pool.unfinished for name in other._assigned or ()]
        return name in known

    def _store(self, name: str, value: Value) -> None:
        if value is ABSENT or (self._assigned is None and not self._has(name)):
            self._pool.refuse(f"gain or lose the attribute `{name}`; assign it in `__init__`")
        self._pool.store(self._handle, name, value, is_first=self._assigned is not None)
        if self._assigned is not None:
            self._note_assignment(name)

    def _note_assignment(self, name: str) -> None:
        assert self._assigned is not None
        if not all(map(self._surely_has, itertools.takewhile(name.__ne__, self._assigned))):
            self._pool.refuse(_UNLIKE)
        if name not in self._assigned:
            with tracer().outside(self._depth):
                self._assigned[name] = primitives.empty((), BOOL)
        if not self._surely_has(name):
            primitives.scatter(self._assigned[name], (), primitives.constant(True, BOOL), ())
            if self._is_handed_on:
                self._schema.require((_LATE, name))

    def _surely_has(self, name: str) -> bool:
        """Whether every path through its initialiser to here has assigned it."""
        assert self._assigned is not None
        storage = self._assigned[name].storage
        return any(_is_stored(scope.versions[storage]) for scope in tracer().scopes if storage in scope.versions)

    def _is(self, other: Value) -> Truth:
        if isinstance(other, PooledObject) and other._pool is self._pool:
            return scalars.truth(python_int(self._handle) == python_int(other._handle))
        if isinstance(other, Object) and other._type is self._type:
            self._pool.refuse("are compared with one that the function reaches in another way")
        return False

    def __hash__(self) -> NoReturn:
        self._pool.refuse("are used as keys; use their positions in a list instead")

    def _handle_in(self, pool: Pool) -> Size:
        vars(self)["_is_handed_on"] = True
        return self._handle

    def _held(self) -> list[Value]:
        return [python_int(self._handle)]

    def _take_apart(self) -> Parts:
        vars(self)["_is_handed_on"] = True
        pool = self._pool
        form = Form(Container, (pool,), lambda items: PooledObject(pool, int_size(items[pool])))
        return form, [python_int(self._handle)]

    @property
    def _token(self) -> None:
        return None

    def _result(self, results: Results) -> Term:
        return Apply(operator.call, (results.term(self._pool), self._handle))


def pool_of(kind: type) -> ObjectPool:
    site: Hashable = instances.site_of(kind)
    schema = schemas.schema_at(site, PooledObject)
    schema.setting = kind
    schema.require(SHARED)
    current().buffered.add(site)
    if admission().classes.overrides(kind, "__getattribute__"):
        schema.give_up(f"`{kind.__name__}` has a `__getattribute__`, which is not supported")
    pool = shared_pool(schema, kind.__name__)
    assert isinstance(pool, ObjectPool)
    return pool


def made_in_pool(kind: type) -> ObjectPool | None:
    """Where a new object of this class goes, unless it is an `Instance`."""
    if not current().choices.is_promoted(instances.site_of(kind)):
        return None
    (pool := pool_of(kind)).schema.require(_MADE)
    return pool


def _is_stored(version: Node) -> bool:
    if version.op == "result" and (branch := version.args[0]).op == "branch":
        return all(_is_stored(side.yields[int(version.value)]) for side in branch.regions)
    return version.op == "store"
