"""What lists, dicts and sets share: how they cross loops, become items of others, are walked and are returned.

Python passes a container by reference. Here one that a loop rebinds is copied into the loop's cell, and one that is
stored in another moves into that one's pool, so that its memory is given back with the holder's. If the program could
tell, the schema becomes `SHARED`: every such container is then made in one pool, and only handles are passed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import ClassVar, NoReturn, Self

from polyjit.capture.containers import pools, schemas
from polyjit.capture.containers.columns import Column, Row
from polyjit.capture.containers.pools import CHANGED, Pool, Pooled, Span
from polyjit.capture.containers.schemas import SHARED
from polyjit.capture.flow import conditions, deferred
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.flow.rolling import Course
from polyjit.capture.state import current
from polyjit.capture.values.foreign import NoAttribute
from polyjit.capture.values.protocol import Form, Movable, Parts, Results, Value
from polyjit.capture.values.series import AnyLength
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL, DType
from polyjit.ir.interface import Apply, Term
from polyjit.ir.sizes import ZERO, Size, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import MAX_UNROLLED, Array
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.scalars import Sized, int_size, python_int
from polyjit.ops.core.tracer import facts, tracer

LIVE = "<live>"  # with the site of a loop: its body changes the size of what it walks


class Collection(AnyLength, Sized):
    """A container, or a view of one such as `d.items()`."""

    _pool: Pool

    def _at(self, position: Size) -> Value:
        """The item at a position that is in range, once `_prepare` has run. It may be deferred."""
        raise NotImplementedError

    def _prepare(self) -> None:
        """Comes before a walk over the items."""

    def _first_position(self) -> Size:
        """For `_at`, without `_prepare`. It must have an item."""
        return ZERO

    def _contains(self, value: Value) -> Truth:
        raise NotImplementedError

    def _live_course(self, iteration: Callable[[Value], Truth]) -> Course:
        """For a loop whose body may change its size."""
        raise NotImplementedError

    def _refuse(self, reason: str) -> NoReturn:
        self._pool.schema.give_up(reason)

    def _give_up(self, *args: Value, **kwargs: Value) -> NoReturn:
        self._refuse(f"this use of a `{self._type.__name__}` that data steers is not supported")

    __hash__ = _give_up

    def __getattr__(self, name: str) -> Value:
        if name == "__getitem__":  # a common `key`
            return getattr(self, name)
        if name.startswith("_") or not hasattr(self._type, name):
            raise (AttributeError if name.startswith("_") else NoAttribute)(name)
        if not hasattr(type(self), name):
            self._refuse(f"`{self._type.__name__}.{name}` is not supported where data steers the container")
        return getattr(self, name)

    def _truth(self) -> Truth:
        length = self._length
        return facts().at_least(length, 1) if facts().known(length) else conditions.nonnegative(length - 1)

    def __bool__(self) -> bool:
        return has_items if isinstance(has_items := self._truth(), bool) else self._give_up()

    def _items(self) -> Callable[[Size], Value]:
        """Like `_at`, for a loop that must not change the size. If it does, capture starts again."""
        self._prepare()
        state, resizes = current(), self._pool.resizes
        site = state.here(), LIVE

        def check(_: object = None) -> None:
            if self._pool.resizes != resizes:
                state.choices.backtrack([site])
                self._refuse("a container may change its size while it is walked; use a plain `for` over it, or a copy")

        def item(position: Size) -> Value:
            check()
            state.loop_ends.append(check)
            return self._at(position)

        return item

    def _walk(self) -> Callable[[Size], Value]:
        item = self._items()
        return lambda position: resolve(item(position))

    def _course(self, iteration: Callable[[Value], Truth]) -> Course:
        """The iterations of a `for` statement over it."""
        if (current().here(), LIVE) in current().choices.conservative:
            return self._live_course(iteration)
        item = self._items()
        return Course(lambda position: iteration(item(position)), ZERO, self._length)

    def _fixed_length(self) -> int:
        length = self._length
        if not facts().known(length) or facts().value(length) > MAX_UNROLLED:
            raise NotConstant(f"a `{self._type.__name__}` that data steers is taken apart; loop over it with `for`")
        return facts().specialise(length)

    __len__ = _fixed_length

    def __iter__(self) -> Iterator[Value]:
        self._prepare()
        resizes = self._pool.resizes
        for position in range(self._fixed_length()):
            yield resolve(self._at(size(position)))
            if self._pool.resizes != resizes:
                self._give_up()

    def _unpacked(self, count: int) -> list[Value]:
        """For `a, b = items`."""
        self._prepare()
        layout.require_equal(self._length, size(count), f"the number of values to unpack is not {count}")
        return [self._at(size(position)) for position in range(count)]

    def _as_array(self, dtype: DType | None) -> Array:
        self._give_up()

    def _numbers(self) -> tuple[Array, bool | None]:
        self._give_up()


class Container(Collection, Pooled, Movable):
    _NOUN: ClassVar[str] = "items"

    def __init__(self, pool: Pool, handle: Size | None) -> None:
        Pooled.__init__(self, pool, handle)
        self._is_used = self._has_moved = self._is_filling = False

    @property
    def _setting(self) -> Value:
        return self._pool.setting

    @classmethod
    def _new(cls, site: Hashable, setting: Value = None, name: str = "") -> Self:
        """An empty one. Only a `setting` that is a class can be part of the schema, and go with it to another pool."""
        schema, name = schemas.schema_at(site, cls), name or current().target or cls._NOUN
        schema.setting = setting if isinstance(setting, type) else None
        current().buffered.add(site)
        pool = pools.shared_pool(schema, name) if schema.has(SHARED) else Pool(schema, name, is_single=True)
        container = cls(pool, pool.allocate())
        if not pool.is_single and setting is not schema.setting:
            container._refuse(_OWN_SETTING)
        pool.setting = setting
        return container

    def _span(self, table: str) -> Span:
        """Its rows of a table. Every use comes by here, which checks that no copy of it has changed meanwhile."""
        token = self._pool.token.storage
        if self._has_moved or token.stale or not self._pool.is_open:
            self._share()
        self._is_used = True
        tracer().version(token)
        return Span(self._pool, table, self._handle)

    def _changing(self, table: str) -> Span:
        span = self._span(table)
        if not self._is_filling:
            self._schema.require(CHANGED)
        primitives.scatter(self._pool.token, (), primitives.constant(True, BOOL), ())
        return span

    def _share(self) -> NoReturn:
        self._schema.require(SHARED)
        self._give_up()

    def _encoded(self, part: str, value: Value) -> Row:
        self._schema.admit(**{part: value})
        return self._column(part).encode(value)

    def _column(self, part: str) -> Column:
        column = self._pool.part(part)
        assert column
        return column

    def _handle_in(self, pool: Pool) -> Size:
        if self._pool is pool and self._handle is not None:
            return self._handle
        if self._setting is not self._schema.setting:
            self._refuse(_OWN_SETTING)
        parts = filter(None, (self._pool.part(part) for parts in self._TABLES.values() for part in parts))
        is_repeated = (
            not all(scope.runs_once for scope in tracer().scopes[self._pool.depth + 1 :]) or self._pool.originals
        )
        if (
            self._handle is not None
            or is_repeated
            or self._pool.token.storage.aliases
            or not all(p.is_flat for p in parts)
        ):
            self._share()
        handle = pool.allocate()
        assert handle is not None
        for table in self._TABLES:
            source, target = self._span(table), Span(pool, table, handle)
            if (length := source.length) != 0:
                target.reserve(length)
                target.set_length(length)
                for buffer, rows in zip(target.memory, source.memory, strict=True):
                    primitives.assign(target.whole(buffer, length), source.whole(rows))
        for field in self._COUNTERS:
            pool.counter(field, handle).set(self._pool.counter(field, None).get())
        self._has_moved = True
        return handle

    # How it crosses loops and branches: as its handle if it has one, and otherwise as a copy.

    def _held(self) -> list[Value]:
        return [self._pool.token, self._setting, None if self._handle is None else python_int(self._handle)]

    def _take_apart(self) -> Parts | None:
        if self._handle is None:
            return None
        return Form(Container, (self._pool,), partial(_with_handle, self._pool)), [python_int(self._handle)]

    @property
    def _token(self) -> Array | None:
        return self._pool.token if self._handle is None else None

    @property
    def _kind(self) -> Hashable:
        return self._schema.root

    @property
    def _exact_site(self) -> Hashable:
        return self._schema.site_of(SHARED)

    def _join(self, other: Movable) -> bool:
        if not (isinstance(other, Container) and self._schema.can_unify(other._schema)):
            return False
        self._schema.unify(other._schema)
        return True

    def _blank(self, name: str) -> Self:
        if self._setting is not self._schema.setting:
            raise Unsupported(_OWN_SETTING)
        current().choices.last_resorts.add(self._exact_site)
        (pool := Pool(self._schema.root, name, is_single=True)).await_contents()
        return type(self)(pool, None)

    def _take_over(self, other: Movable) -> None:
        assert isinstance(other, Container)
        if other._pool.originals:
            other._share()
        if other._has_moved and not self._is_used:
            self._has_moved = True  # most likely a variable that nothing reads any more
            return
        other._span(next(iter(self._TABLES)))
        primitives.scatter(self._pool.token, (), primitives.constant(True, BOOL), ())
        self._pool.take_over(other._pool)

    def _result(self, results: Results) -> Term:
        self._span(next(iter(self._TABLES)))
        if any(map(results.is_returned, self._pool.token.storage.aliases)):
            self._share()
        return Apply(operator.call, (results.term(self._pool), self._handle or ZERO))


_OWN_SETTING = "a `defaultdict` whose factory is a function is stored or rebound; use a class such as `list` or `int`"


def _with_handle(pool: Pool, items: dict[Hashable, Value]) -> Value:
    return pool.kind(pool, int_size(items[pool]))


def on_each_path(value: Value, action: Callable[[Value], object]) -> None:
    """Act on a value that may be deferred, in a branch for each alternative."""
    if (split := deferred.first_split([value])) is None:
        action(resolve(value))
    else:
        sides = (partial(on_each_path, deferred.narrow(value, split.test, holds), action) for holds in (True, False))
        conditions.emit_if(split.condition, *sides)
