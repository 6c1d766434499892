"""The items of a container as a struct of arrays: a growable buffer for each leaf of their type.

    [(0.5, 3), (1.5, 4)]        float64  0.5  1.5
                                int64    3    4

An item is encoded as a *row*, with an element for each buffer. Code that only moves items, such as a sort, moves rows.
After the call a *reader* gives the real items at some positions.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from polyjit.capture.containers import schemas
from polyjit.capture.containers.schemas import Choice, ItemType, Labels, Record, Schema
from polyjit.capture.flow import deferred
from polyjit.capture.flow.deferred import Split
from polyjit.capture.flow.merging import MAX_PATHS
from polyjit.capture.state import PROMOTED, current
from polyjit.capture.values.instances import is_frozen, site_of
from polyjit.capture.values.protocol import Form, Results, Value
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import buffers, control, mixed, number_types, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.number_types import NumberType, ScalarType
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.python.number_lists import real_numbers

Row = list[Array]
Positions = slice | np.ndarray
Reader = Callable[[Positions], list[object]]

INT8, INT32 = np.dtype(np.int8), np.dtype(np.int32)


class Owner(Protocol):
    """The pool that a column is part of."""

    schema: Schema
    depth: int  # of the scope that it was made in

    def at_home(self) -> AbstractContextManager[None]:
        """Emits into that scope."""

    def column(self, kind: ItemType, name: str) -> Column: ...


class Column:
    buffers: list[Array]

    def encode(self, value: Value) -> Row:
        """The value must fit the type, and not be deferred."""
        raise NotImplementedError

    def decode(self, row: Row) -> Value:
        """The value may be deferred."""
        raise NotImplementedError

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        """Takes an output for each of its buffers."""
        raise NotImplementedError

    def parts(self) -> Sequence[Column]:
        return ()

    def take_over(self, other: Self) -> None:
        """Copy what the rows of another column refer to, so that they can be copied as they are."""
        for part, source in zip(self.parts(), other.parts(), strict=True):
            part.take_over(source)

    @property
    def is_flat(self) -> bool:
        """Whether its rows refer to nothing, and so mean the same in any column of its type."""
        return all(part.is_flat for part in self.parts())


def new_buffer(owner: Owner, row: Shape, dtype: DType, name: str) -> Array:
    with owner.at_home():
        return buffers.growable(row, dtype, name)


def read_row(memory: Sequence[Array], position: Size) -> Row:
    """A copy, which later stores leave alone."""
    views = (control.row(buffer, position) for buffer in memory)
    return [primitives.copy(view) if view.ndim else primitives.as_scalar(view) for view in views]


def write_row(memory: Sequence[Array], position: Size, row: Row) -> None:
    for buffer, element in zip(memory, row, strict=True):
        primitives.assign(control.row(buffer, position), element)


class Numbers(Column):
    def __init__(self, owner: Owner, kind: NumberType, name: str) -> None:
        self.type = ScalarType(kind.dtype, kind.python) if isinstance(kind, ScalarType) else kind
        flags = len(kind.options) - 1
        self.buffers = [
            new_buffer(owner, (), dtype, f"{name}_class" if k < flags else name)
            for k, dtype in enumerate(number_types.leaf_dtypes(self.type))
        ]

    def encode(self, value: Value) -> Row:
        return mixed.leaves(mixed.as_number(value), self.type)

    def decode(self, row: Row) -> Value:
        return mixed.from_leaves(self.type, row)

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        return bound(_read_numbers, Constant(self.type), *itertools.islice(outputs, len(self.buffers)))


class Constants(Column):
    """Each is held as its number among all those of the program, so that equal ones are equal in any column."""

    def __init__(self, owner: Owner, kind: Labels, name: str) -> None:
        self._kind, self._schema, self.buffers = kind, owner.schema, [new_buffer(owner, (), INT32, name)]

    def encode(self, value: Value) -> Row:
        return [primitives.constant(label_number(value), INT32)]

    def labels(self) -> list[Value]:
        """All that it may hold. Capture starts again if another is stored later."""
        current().notes[self._kind] = True
        return self._kind.values

    def decode(self, row: Row) -> Value:
        value, *others = self.labels()
        if len(others) >= MAX_PATHS:
            self._schema.give_up(f"an item may be any of more than {MAX_PATHS} constants; number them instead")
        for other in others:
            value = Split(PyBool(row[0] == label_number(other)), other, value)
        return value

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        return bound(_read_constants, Constant(current().choices.labels), next(outputs))


def label_number(value: Value) -> int:
    labels = current().choices.labels
    return labels.setdefault((type(value), value), len(labels))


class _Compound(Column):
    def __init__(self, owner: Owner, kinds: Sequence[ItemType], names: Sequence[str]) -> None:
        self._parts = list(map(owner.column, kinds, names))
        self.buffers = [buffer for part in self._parts for buffer in part.buffers]

    def parts(self) -> Sequence[Column]:
        return self._parts

    def shares(self, row: Row) -> list[tuple[Column, Row]]:
        """Each part, with its elements of a row."""
        elements = iter(row)
        return [(part, list(itertools.islice(elements, len(part.buffers)))) for part in self._parts]


class Records(_Compound):
    def __init__(self, owner: Owner, kind: Record, name: str) -> None:
        fields = getattr(kind.form.kind, "_fields", range(len(kind.items)))
        super().__init__(owner, kind.items, [f"{name}_{field}" for field in fields])
        self.form, self._schema = kind.form, owner.schema
        self._stored: list[Value] = current().notes.setdefault((Records, kind.form), [])  # in any container

    def encode(self, value: Value) -> Row:
        parts = deferred.unpack(value)
        assert parts is not None
        self._stored.append(value)
        return [element for part, item in zip(self._parts, parts[1], strict=True) for element in part.encode(item)]

    def decode(self, row: Row) -> Value:
        return deferred.copied(self.form, [part.decode(share) for part, share in self.shares(row)], self._stored)

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        kind = self.form.kind
        if results.is_final and not (issubclass(kind, tuple | str | np.generic) or is_frozen(kind)):
            current().choices.backtrack([(site_of(kind), PROMOTED)])
            self._schema.give_up(
                f"a container that data steers returns objects of the class `{kind.__name__}`, whose identities it "
                "does not keep; make the class a frozen dataclass or a named tuple"
            )
        return bound(_read_records, Constant(self.form), *(part.reader(results, outputs) for part in self._parts))


class Choices(_Compound):
    """A column for each option, and last a tag that tells which one holds the item."""

    def __init__(self, owner: Owner, kind: Choice, name: str) -> None:
        super().__init__(owner, kind.options, [name] * len(kind.options))
        self._options = kind.options
        self.buffers.append(new_buffer(owner, (), INT8, f"{name}_kind"))

    def encode(self, value: Value) -> Row:
        tag = next(k for k, option in enumerate(self._options) if schemas.fits(option, value))
        rows = [
            part.encode(value) if k == tag else [primitives.constant(0, buffer.dtype) for buffer in part.buffers]
            for k, part in enumerate(self._parts)
        ]
        return [*itertools.chain(*rows), primitives.constant(tag, INT8)]

    def decode(self, row: Row) -> Value:
        value, *others = (part.decode(share) for part, share in self.shares(row))
        for tag, other in enumerate(others, 1):
            value = Split(PyBool(row[-1] == tag), other, value)
        return value

    def reader(self, results: Results, outputs: Iterator[Term]) -> Term:
        readers = [part.reader(results, outputs) for part in self._parts]
        return bound(_read_choices, next(outputs), *readers)


def bound(function: Callable[..., object], *args: Term) -> Term:
    """A function whose first argument is a tuple of these values, and whose second is left open."""
    return Apply(_bind, (Constant(function), *args))


def _bind(function: Callable[..., object], *args: Value) -> Callable[..., object]:
    return partial(function, args)


def as_indices(positions: Positions) -> np.ndarray:
    return np.arange(positions.start, positions.stop) if isinstance(positions, slice) else positions


def _read_numbers(given: tuple[Any, ...], positions: Positions) -> list[Value]:
    kind, *leaves = given
    return real_numbers(kind, [leaf[positions] for leaf in leaves])


def _read_constants(given: tuple[dict[tuple[type, object], int], np.ndarray], positions: Positions) -> list[Value]:
    labels = [value for _, value in given[0]]
    return [labels[number] for number in given[1][positions].tolist()]


def _read_records(given: tuple[Any, ...], positions: Positions) -> list[Value]:
    form: Form = given[0]
    records = zip(*(read(positions) for read in given[1:]), strict=True)
    if form.create:
        return list(itertools.starmap(form.create, records))
    return list(records if form.kind is tuple else map(partial(tuple.__new__, form.kind), records))


def _read_choices(given: tuple[Any, ...], positions: Positions) -> list[Value]:
    tags, indices = given[0][positions], as_indices(positions)
    options = [iter(read(indices[tags == tag])) for tag, read in enumerate(given[1:])]
    return [next(options[tag]) for tag in tags.tolist()]
