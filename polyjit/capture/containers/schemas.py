"""The types of a container's items, inferred from everything that is stored in it.

A `Schema` belongs to the expression that makes the container, and lasts from one capture to the next. It starts with
no type, and such a container is taken to be empty. A store that does not fit widens the type, and capture starts again
if earlier code relied on the narrower one. Containers that meet in one variable, or as items of another container, are
unified, as in Steensgaard's points-to analysis.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from polyjit.capture.flow import deferred, kinds
from polyjit.capture.flow.merging import MAX_PATHS
from polyjit.capture.state import Restart, current
from polyjit.capture.values.containers import keep_as_it_is
from polyjit.capture.values.instances import Instance, is_frozen, pooled_classes
from polyjit.capture.values.protocol import Form, StandIn, Value
from polyjit.capture.values.series import AnyLength
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import Shape
from polyjit.ops.core import mixed, number_types, orders
from polyjit.ops.core.number_types import NumberType, ScalarType
from polyjit.ops.core.tracer import facts, tracer

MAX_NESTING = 6

# The trait of containers that are never copied: all of them lie in one pool, which lasts for the whole call.
SHARED = "<shared>"


class Schema:
    def __init__(self, kind: Any, site: Hashable) -> None:
        self.kind = kind  # the class of the stand-in
        self.setting: Value = None  # what all its containers agree on, such as the factory of a `defaultdict`
        self.attributes: tuple[str, ...] | None = None  # of objects, whose parts these are
        self._sites, self._types = [site], dict[str, ItemType]()
        self._parent = self

    @property
    def root(self) -> Schema:
        """The one that stands for all that it has been unified with."""
        return self if self._parent is self else self._parent.root

    @property
    def is_of_objects(self) -> bool:
        return self.kind._POOL is not None

    @property
    def sites(self) -> list[Hashable]:
        return self.root._sites

    def site_of(self, trait: Hashable) -> Hashable:
        """Backtracking to this site gives it the trait."""
        return self.sites[0], trait

    def has(self, trait: Hashable) -> bool:
        """A trait is something that some of its containers do, such as shrink. None has any until one is seen to."""
        has_it = any((site, trait) in current().choices.conservative for site in self.sites)
        current().notes.setdefault((self.root, trait), has_it)
        return has_it

    def require(self, trait: Hashable) -> None:
        """Give it a trait, and start again if this capture has relied on its absence."""
        current().choices.conservative.add(self.site_of(trait))
        if current().notes.get((self.root, trait)) is False:
            raise Restart

    def give_up(self, reason: str) -> NoReturn:
        """Start again with plain containers, around which loops unroll. If that fails too, this is why."""
        choices, error = current().choices, Unsupported(reason)
        error.where = tracer().where
        choices.reasons = dict.fromkeys(self.sites, error) | choices.reasons
        choices.backtrack(self.sites)
        raise error

    def type_of(self, part: str, *, relies: bool = True) -> ItemType | None:
        """That of its items, keys or values. None if nothing has been stored."""
        if relies:
            current().notes[self.root, part] = True
        return self.root._types.get(part)

    def admit(self, /, **values: Value) -> None:
        """Make the types of these parts hold a value each."""
        if [part for part, value in values.items() if self._widen(part, value)]:
            raise Restart

    def _widen(self, part: str, value: Value) -> bool:
        """Whether that invalidates what this capture has done so far."""
        root = self.root
        old, new = root._types.get(part), _type_of(value, root)
        root._types[part] = both = new if old is None else _join(old, new)
        if _depth(both, MAX_NESTING) > MAX_NESTING:
            del root._types[part]
            self.give_up(f"containers nest more than {MAX_NESTING} deep, or hold their own kind; use indices as links")
        return (root, part) in current().notes and (old is None or stored_as(both) != stored_as(old))

    def can_unify(self, other: Schema) -> bool:
        return self.kind is other.kind and self.setting is other.setting

    def unify(self, other: Schema) -> None:
        if self.root is not other.root:
            _unify(self.root, other.root)
            raise Restart


class Typed(StandIn):
    """What this module needs of a container."""

    _schema: Schema


@dataclass(frozen=True, eq=False)
class Reference:
    """An item that is itself a container."""

    schema: Schema


@dataclass(eq=False)
class Rows:
    """An item that is an array. The first `ragged` of its axes, in the order of memory, differ from item to item."""

    dtype: DType
    order: tuple[int, ...]
    swapped: bool
    ragged: int
    is_owned: bool = False  # see `array_columns`

    @property
    def is_indirect(self) -> bool:
        """Whether an item's row only tells where its elements are."""
        return bool(self.ragged) or self.is_owned

    @property
    def shape(self) -> Shape:
        """Its other extents, in the order of memory. They are those of the first array that this capture stores."""
        if self.ragged == len(self.order):
            return ()
        if self not in current().notes:
            self.ragged = len(self.order)  # an item is read before any is stored
            raise Restart
        shape: Shape = current().notes[self]
        return shape[self.ragged :]


@dataclass(eq=False)
class Labels:
    """An item that is one of some constants, such as `None` or a string."""

    values: list[Value]


@dataclass(frozen=True)
class Record:
    """An item that is a tuple, or another value that does not change."""

    form: Form
    items: tuple[ItemType, ...]


@dataclass(frozen=True)
class Choice:
    options: tuple[ItemType, ...]


ItemType = NumberType | Rows | Labels | Record | Reference | Choice


def schema_at(site: Hashable, kind: type) -> Schema:
    """What was learnt while the objects of a class had another form does not count."""
    schema: Schema = current().choices.schemas.setdefault((site, kind, pooled_classes()), Schema(kind, site))
    return schema.root


def is_label(value: Value) -> bool:
    return value is None or type(value) in (str, bytes) or isinstance(value, enum.Enum) or _is_empty_tuple(value)


def compared_as(value: Value) -> Value:
    """A member of an `IntEnum` or a `StrEnum` is equal to its value, and is the same key."""
    return value.value if isinstance(value, enum.Enum) and isinstance(value, int | float | str | bytes) else value


def _is_empty_tuple(value: Value) -> bool:
    return type(value) is tuple and not value


def stored_as(kind: ItemType) -> object:
    """Equal for types that have the same buffers and read alike. A number of one class forgets its range."""
    match kind:
        case ScalarType():
            return replace(kind, limits=None, small=False, nonnegative=False)
        case Record(_, parts) | Choice(parts):
            return type(kind), *map(stored_as, parts)
        case Reference(schema):
            return schema.root
    return kind


def fits(kind: ItemType, value: Value) -> bool:
    """Whether this is the option of a `Choice` that holds a value."""
    match kind:
        case Rows():
            return kinds.is_array(value) and _layout(kind) == (value.dtype, value.ndim, value.swapped)
        case Labels():
            return is_label(value)
        case Reference(schema):
            return isinstance(value, Typed) and value._schema.root is schema.root
        case Record(form):
            return not isinstance(value, Typed) and (parts := deferred.unpack(value)) is not None and parts[0] == form
    return mixed.is_number(value)


def _layout(kind: Rows) -> Hashable:
    return kind.dtype, len(kind.order), kind.swapped


def _type_of(value: Value, owner: Schema) -> ItemType:
    if mixed.is_number(value) and not number_types.is_too_large(value):
        return mixed.type_of(value)
    if is_label(value):
        return Labels([value])
    if isinstance(value, Typed):
        return Reference(value._schema)
    if kinds.is_array(value) and value.ndim:
        array = kinds.array_type(value)
        shape = tuple(array.shape[axis] for axis in array.order)
        ragged = max((k + 1 for k, extent in enumerate(shape) if not facts().known(extent)), default=0)
        rows = Rows(array.dtype, array.order, array.swapped, ragged)
        current().notes[rows] = shape
        return rows
    if not isinstance(value, Instance):
        current().promote(value)
    parts = deferred.unpack(value)
    if isinstance(value, Instance):
        if owner.is_of_objects or not all(map(_may_be_copied, value._fields.values())):
            value._prefer_pool()
        keep_as_it_is(value)
    elif parts is None or not _cannot_change(parts[0]):
        name = getattr(value, "_type", type(value)).__name__
        owner.give_up(
            f"a `{name}` is put in a container that data steers; "
            "its items can be numbers, arrays, constants, tuples, containers, and objects that the function makes"
        )
    assert parts
    return Record(parts[0], tuple(_type_of(item, owner) for item in parts[1]))


def _may_be_copied(attribute: Value) -> bool:
    """Whether an object that has it can be an item as a `Record`, and needs no identity for its sake."""
    is_held = isinstance(attribute, deferred.Deferred) or can_hold(attribute)
    can_change = isinstance(attribute, Instance) and not is_frozen(attribute._type)
    return is_held and not (can_change or isinstance(attribute, Typed | list | dict | set))


def can_hold(value: Value) -> bool:
    """Whether it is of a kind that may be an item."""
    is_container = isinstance(value, Typed | AnyLength | Instance | list | dict | set | tuple)
    return is_container or mixed.is_number(value) or is_label(value) or kinds.is_array(value)


def _cannot_change(form: Form) -> bool:
    """Text that is left for Python to format has no `create`, and so cannot be read from a column."""
    return issubclass(form.kind, tuple) or (issubclass(form.kind, str | np.generic) and form.create is not None)


def _join(old: ItemType, new: ItemType, *, is_store: bool = True) -> ItemType:
    """The type that holds both. `Rows` and `Labels` are widened in place."""
    options = list(old.options if isinstance(old, Choice) else [old])
    for added in new.options if isinstance(new, Choice) else [new]:
        for k, option in enumerate(options):
            if (both := _common(option, added, is_store)) is not None:
                options[k] = both
                break
        else:
            options.append(added)
    if len(options) > MAX_PATHS:
        raise Unsupported(f"a container holds items of more than {MAX_PATHS} types; give them one")
    return options[0] if len(options) == 1 else Choice(tuple(options))


def _common(old: ItemType, new: ItemType, is_store: bool) -> ItemType | None:
    if isinstance(old, NumberType) and isinstance(new, NumberType):
        return number_types.join(old, new)
    match old, new:
        case Record(), Record() if old.form == new.form:
            pairs = zip(old.items, new.items, strict=True)
            return Record(old.form, tuple(_join(a, b, is_store=is_store) for a, b in pairs))
        case Labels(), Labels():
            added = [v for v in new.values if not any(type(v) is type(w) and v == w for w in old.values)]
            old.values += added
            if added and is_store and old in current().notes:  # an item has been read, as one of the earlier ones
                raise Restart
            return old
        case Reference(), Reference() if old.schema.can_unify(new.schema):
            (Schema.unify if is_store else _unify)(old.schema.root, new.schema.root)
            return old
        case Rows(), Rows() if _layout(old) == _layout(new) and orders.can_stand_for(old.order, new.order):
            ragged = max(old.ragged, _ragged_axes(old, new) if is_store else new.ragged)
            old.is_owned |= new.is_owned
            has_changed, old.ragged = ragged != old.ragged, ragged
            if has_changed and is_store:
                raise Restart
            return old
    return None


def _ragged_axes(old: Rows, new: Rows) -> int:
    notes = current().notes
    shape = tuple(notes[new][new.order.index(axis)] for axis in old.order)
    gaps = [a - b for a, b in zip(shape, notes.setdefault(old, shape), strict=True)]
    for axis in reversed(range(old.ragged, len(gaps))):
        if not (facts().known(shape[axis]) and facts().known(gaps[axis]) and facts().equal(gaps[axis], 0)):
            return axis + 1
    return 0


def _unify(a: Schema, b: Schema) -> None:
    if a is not b:
        b._parent = a
        a._sites += b._sites
        for part, kind in b._types.items():
            a._types[part] = _join(a._types[part], kind, is_store=False) if part in a._types else kind


def _depth(kind: ItemType, limit: int) -> int:
    """How many containers lie inside each other in an item, short of any object and of just past the limit."""
    if isinstance(kind, Reference):
        inner = kind.schema.root._types.values() if limit and not kind.schema.root.is_of_objects else ()
        return 1 + max((_depth(part, limit - 1) for part in inner), default=0)
    parts = kind.items if isinstance(kind, Record) else kind.options if isinstance(kind, Choice) else ()
    return max((_depth(part, limit) for part in parts), default=0)
