"""What a variable may hold in place of a value, after a loop or branch that runs in compiled code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from polyjit.capture.flow.conditions import negated
from polyjit.capture.values import containers, lineage
from polyjit.capture.values.protocol import Borrowed, Form, Value
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ir.sizes import Size
from polyjit.ops.core import forks, mixed, number_types, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.number_types import NumberType
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer

IS_NONE = "<is None>"  # remembered in the side of a branch in which an operand has turned out to be None
_NO_VALUE = "cannot access a local variable where it is not associated with a value"


class Deferred:
    """The value is worked out when it is read."""

    def get(self) -> Value:
        raise NotImplementedError


def resolve(value: Value) -> Value:
    return value.get() if isinstance(value, Deferred) else value


class Callee:
    """A function of ours. The interpreter can take a deferred result from it, and other callers get the value."""

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        raise NotImplementedError

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        return resolve(self._call_lazily(*args, **kwargs))


class _Unbound(Deferred):
    def get(self) -> Value:
        raise UnboundLocalError(_NO_VALUE)


UNBOUND = _Unbound()


class Unusable(Deferred):
    """A value that we could not keep. That is no problem unless it is read."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def get(self) -> Value:
        raise Unsupported(self.reason)


class NumberCell(Protocol):
    """Memory that holds one number."""

    @property
    def type(self) -> NumberType: ...

    memory: Array
    most: Size | None  # an upper bound of an integer

    def read(self) -> mixed.Number: ...


@dataclass(frozen=True, eq=False)
class Stored(Deferred):
    """A number that is in a cell. If the cell is one variable's `own`, its next value may go there too."""

    cell: NumberCell
    own: bool = False
    like: NumberType | None = None  # it has one of the classes of this type, though the cell may hold more

    @property
    def type(self) -> NumberType:
        kind = self.cell.type
        return kind if self.like is None else number_types.restricted(kind, number_types.held(self.like))

    def get(self) -> Value:
        if (value := tracer().recall(self)) is None:
            value = self.cell.read()
            tracer().remember(self, value := mixed.narrowed(value, self.type) if isinstance(value, Mixed) else value)
        return value


@dataclass(frozen=True, eq=False)
class Packed(Deferred):
    """A container with deferred items."""

    form: Form
    items: tuple[Value, ...]

    def get(self) -> Value:
        return lineage.same_as(self.form.build(map(resolve, self.items)), self)


@dataclass(frozen=True, eq=False)
class Split(Deferred):
    """One of two values that no cell could hold: their types differ, or they are arrays that other names refer to.

    A statement that reads it is captured once for each. Where there is a `blend`, that is tried first. It gives one
    value for both paths, such as `np.where(test, a, b)` for two arrays, which is right unless one is written later.
    """

    test: PyBool | Stored
    then: Value
    otherwise: Value
    blend: Callable[[Split], Value] | None = None
    onward: bool | None = None  # which way the test went, if the other way leaves the loop

    @property
    def condition(self) -> PyBool:
        condition = resolve(self.test)
        assert isinstance(condition, PyBool)
        return condition

    @property
    def may_be_unbound(self) -> bool:
        return self.then is UNBOUND or self.otherwise is UNBOUND

    def side(self, holds: bool) -> Value:
        return self.then if holds else self.otherwise

    def get(self) -> Value:
        if self.may_be_unbound:
            holds = self.otherwise is UNBOUND
            bound = self.condition if holds else negated(self.condition)
            scalars.require(scalars.to_array(bound, BOOL), UnboundLocalError, _NO_VALUE)
            return resolve(self.side(holds))
        if self.blend is None:
            if (side := self.side(forks.decide(self.condition))) is None:
                tracer().remember(IS_NONE, True)
            return resolve(side)
        if (value := tracer().recall(self)) is None:
            tracer().remember(self, value := self.blend(self))
        return value


def as_test(value: Value) -> PyBool | Stored:
    """For what the `test` of a split has become in another scope."""
    assert isinstance(value, PyBool | Stored)
    return value


def pack(form: Form, items: list[Value]) -> Value:
    return Packed(form, tuple(items)) if any(isinstance(item, Deferred) for item in items) else form.build(items)


def copied(form: Form, items: list[Value], sources: list[Value]) -> Value:
    """`pack`, for a container that takes the place of one of the sources."""
    return lineage.noted(pack(form, items), form, sources)


def unpack(value: Value) -> tuple[Form, list[Value]] | None:
    return (value.form, list(value.items)) if isinstance(value, Packed) else containers.take_apart(value)


def alternatives(value: Value) -> list[Value]:
    """Each value that this may be."""
    return alternatives(value.then) + alternatives(value.otherwise) if isinstance(value, Split) else [value]


def defined(value: Split) -> Value:
    """The value of a variable that is read here. It raises on the paths where the variable has none."""
    if not any(alternative is UNBOUND for alternative in alternatives(value)):
        return value
    if (holds := _is_bound(value)) is not False:
        scalars.require(scalars.to_array(mixed.as_truth(holds), BOOL), UnboundLocalError, _NO_VALUE)
    return _where_bound(value)


def _is_bound(value: Value) -> mixed.Flag:
    if not isinstance(value, Split):
        return value is not UNBOUND
    return mixed.pick(value.condition.value, _is_bound(value.then), _is_bound(value.otherwise))


def _where_bound(value: Value) -> Value:
    if not isinstance(value, Split):
        return value
    then, otherwise = _where_bound(value.then), _where_bound(value.otherwise)
    return otherwise if then is UNBOUND else then if otherwise is UNBOUND else _with_sides(value, then, otherwise)


def contents(value: Value) -> Iterator[Value]:
    """Everything in a value, on any path and at any depth, short of what the caller's containers hold."""
    for alternative in alternatives(value):
        if isinstance(alternative, Borrowed) or (parts := unpack(alternative)) is None:
            yield alternative
        else:
            for item in parts[1]:
                yield from contents(item)


def transform(value: Value, function: Callable[[Value], Value]) -> Value:
    """Apply a function to each alternative."""
    if not isinstance(value, Split):
        return function(value)
    return _with_sides(value, transform(value.then, function), transform(value.otherwise, function))


def _with_sides(split: Split, then: Value, otherwise: Value) -> Value:
    if then is split.then and otherwise is split.otherwise:
        return split
    return then if then is otherwise else replace(split, then=then, otherwise=otherwise)


def narrow(value: Value, test: PyBool | Stored, holds: bool) -> Value:
    """The value on the paths where a test went this way."""
    if isinstance(value, Packed):
        items = [narrow(item, test, holds) for item in value.items]
        is_same = all(new is old for new, old in zip(items, value.items, strict=True))
        return value if is_same else lineage.same_as(pack(value.form, items), value)
    if not isinstance(value, Split):
        return value
    if value.test is test:
        return narrow(value.side(holds), test, holds)
    return _with_sides(value, narrow(value.then, test, holds), narrow(value.otherwise, test, holds))


def undecided(value: Value) -> Split | None:
    """The split that must be decided before this value can be read."""
    if isinstance(value, Packed):
        return next(filter(None, map(undecided, value.items)), None)
    if not isinstance(value, Split):
        return None
    inner = undecided(value.then) or undecided(value.otherwise)
    return value if inner or not (value.blend or value.may_be_unbound) else None


def first_split(values: list[Value]) -> Split | None:
    for value in values:
        found = first_split(list(value.items)) if isinstance(value, Packed) else value
        if isinstance(found, Split):
            return found
    return None


def paths(values: list[Value]) -> Iterator[list[Value]]:
    """Each combination of alternatives that these values can have together."""
    if (split := first_split(values)) is None:
        yield values
        return
    for holds in (True, False):
        yield from paths([narrow(value, split.test, holds) for value in values])
