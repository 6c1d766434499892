"""Structured arrays, as an array for each field.

Those of the caller's are read and written in place, through strided views. A new one keeps its fields apart, which
suits vectors better, and Python puts them together if it is returned. One record is a view, as it is in NumPy.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from polyjit.capture.values import overlays
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.foreign import Refused
from polyjit.capture.values.overlays import Overlay
from polyjit.capture.values.protocol import Form, Parts, Results, Value, describe_parts
from polyjit.capture.values.times import Times
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout, mixed
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis, as_shape, as_size, is_integer
from polyjit.ops.core.operands import DTypeOption, Integer, Integers
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts, tracer

Field = Array | Overlay | Refused  # it has the axes of the records, and then its own
Fields = dict[str, Field]


class Records(Overlay):
    DEFINITIONS: ClassVar[dict[object, Definition]] = {}
    METHODS: ClassVar[dict[str, Definition]] = {}

    def __init__(self, fields: Fields, dtype: DType, kind: type = np.ndarray, source: Term | None = None) -> None:
        """`kind` is the class of the real object. `source` gives that, if it is a view of an array of the caller's."""
        self._fields, self._dtype, self._type, self._source = fields, dtype, kind, source

    @property
    def _sizes(self) -> Shape:
        name, field = next(pair for pair in self._fields.items() if not isinstance(pair[1], Refused))
        shape = _sizes_of(field)
        return shape[: len(shape) - self._dtype[name].ndim]

    @property
    def _is_record(self) -> bool:
        return issubclass(self._type, np.void)

    @property
    def _length(self) -> Size:
        return as_size(len(self._fields)) if self._is_record else super()._length

    def _take_apart(self) -> Parts:
        dtype, kind, names = self._dtype, self._type, tuple(self._fields)

        def rebuild(items: dict[Hashable, Value]) -> Records:
            return Records(dict(zip(names, map(_as_field, items.values()), strict=True)), dtype, kind)

        keys = tuple((name, dtype) for name in names)
        return Form(kind, keys, rebuild, partial(_assembled, dtype, kind)), list(self._fields.values())

    def _result(self, results: Results) -> Term:
        if self._source is not None:
            return self._source
        for field in _plain_fields(self):
            if isinstance(field, Refused):
                field._refuse()
            storage = as_array(field).storage
            if any(memory.external for memory in (storage, *storage.aliases)) or results.is_shared(storage):
                raise Unsupported(
                    "records are returned that share memory with another array; return a `.copy()` of them"
                )
        return describe_parts(self._take_apart(), results)

    def _each(self, change: Callable[[Array | Overlay, tuple[int, ...]], Field]) -> Records:
        """`change` takes a field and the shape of its own axes. A field whose dtype is refused stays so."""
        fields = {
            name: field if isinstance(field, Refused) else change(field, self._dtype[name].shape)
            for name, field in self._fields.items()
        }
        return Records(fields, self._dtype, self._type)

    def _field(self, name: str) -> Field:
        if name not in self._fields:
            raise ValueError(f"no field of name {name}")
        return self._fields[name]

    def _name_at(self, position: Value) -> str:
        return list(self._fields)[facts().specialise(as_size(position))]

    def __getitem__(self, key: object) -> Field:
        key = admission().characters(key)
        if self._is_record and is_integer(key):
            key = self._name_at(key)
        if isinstance(key, str):
            field = self._field(key)
            if isinstance(field, Refused):
                return field
            return field[()] if self._is_record and not self._dtype[key].ndim else field[...]
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            source = self._source and Apply(operator.getitem, (self._source, Constant(list(key))))
            return Records({name: self._field(name) for name in key}, self._dtype[list(key)], self._type, source)
        if self._is_record and key is not ...:
            self._refuse("this index of a record")
        return self._indexed(key if isinstance(key, tuple) else (key,))

    def _indexed(self, key: tuple[Value, ...]) -> Records:
        taken = sum(0 if part is None or part is ... else max(_mask_axes(part), 1) for part in key)
        if taken > len(self._sizes):
            raise IndexError("too many indices for array")
        has_ellipsis = any(part is ... for part in key)
        whole = key if has_ellipsis else (*key, ...)
        result = self._each(lambda field, own: field[*whole, *[slice(None)] * len(own)])
        if not result._sizes and not has_ellipsis:
            result._type = np.record if self._dtype.type is np.record else np.void
        terms = [term for term in map(_basic_index, key) if term is not None]
        if self._source is not None and len(terms) == len(key):
            result._source = Apply(operator.getitem, (self._source, layout.tuple_term(terms)))
        return result

    def __setitem__(self, key: object, value: Value) -> None:
        key = admission().characters(key)
        if isinstance(key, str) or (self._is_record and is_integer(key)):
            self._field(key if isinstance(key, str) else self._name_at(key))[...] = value
            return
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            self[key][...] = value
            return
        parts = key if isinstance(key, tuple) else (key,)
        whole = parts if any(part is ... for part in parts) else (*parts, ...)
        if isinstance(value, Array) and value.ndim and any(self._dtype[name].ndim for name in self._fields):
            self._refuse("assigning a plain array to whole records")
        values = [_copy(part) for part in _by_field(value, len(self._fields))]  # they may be views of these records
        for (name, field), part in zip(self._fields.items(), values, strict=True):
            field[*whole, *[slice(None)] * self._dtype[name].ndim] = part

    def __iter__(self) -> Iterator[Value]:
        return (self[name] for name in self._fields) if self._is_record else super().__iter__()

    def _has_attribute(self, name: str) -> bool:
        """Whether this is a field that can be used as an attribute."""
        return self._type in (np.recarray, np.record) and not hasattr(self._type, name) and name in self._fields

    def __getattr__(self, name: str) -> Value:
        return self[name] if not name.startswith("_") and self._has_attribute(name) else super().__getattr__(name)


Overlay.KINDS["V"] = Records


def admit(value: np.ndarray | np.void, source: Source | Constant) -> Value:
    """An array or a record of the caller's."""
    tracer().guard("type", source, type(value))
    tracer().guard("equals", source.attribute("dtype"), value.dtype)
    plain = Source("result", Apply(np.asarray, (source,)), label=source.label)
    real = np.asarray(value)
    fields = {name: _as_field(admission().admit(real[name], plain.item(name, name))) for name in real.dtype.names or ()}
    shapes = [_sizes_of(field) for field in fields.values() if not isinstance(field, Refused)]
    for name, field in fields.items():
        own = map(as_size, value.dtype[name].shape)
        for pair in (
            () if isinstance(field, Refused) else zip(_sizes_of(field), (*shapes[0][: real.ndim], *own), strict=True)
        ):
            facts().equal(*pair)
    if not shapes:
        return Refused(value, source, f"`{source.label}` has no field of a dtype that is supported")
    return Records(fields, value.dtype, type(value), source)


def _as_field(value: Value) -> Field:
    assert isinstance(value, Field)
    return value


def _sizes_of(field: Field) -> Shape:
    if isinstance(field, Refused):
        field._refuse()
    return field._sizes if isinstance(field, Overlay) else field.sizes


def _plain_fields(value: Field) -> Iterator[Field]:
    if isinstance(value, Records):
        for field in value._fields.values():
            yield from _plain_fields(field)
    else:
        yield value._ticks if isinstance(value, Times) else value


def _assembled(dtype: DType, kind: type, *fields: np.ndarray | np.generic) -> Value:
    shape = np.shape(fields[0])
    records = np.zeros(shape[: len(shape) - dtype[0].ndim], dtype)
    for name, field in zip(dtype.names or (), fields, strict=True):
        records[name] = field
    return records[()] if issubclass(kind, np.void) else records.view(kind)


def _mask_axes(index: Value) -> int:
    return index.ndim if isinstance(index, Array) and index.dtype.kind == "b" else 0


def _basic_index(index: Value) -> Term | None:
    """None for an index that makes a copy."""
    if isinstance(index, slice):
        ends = (Constant(None) if end is None else as_size(end) for end in (index.start, index.stop, index.step))
        return Apply(slice, tuple(ends))
    if index is None or index is ...:
        return Constant(index)
    is_position = is_integer(index) or (isinstance(index, Array) and index.scalar and index.dtype.kind in "iu")
    return as_size(index) if is_position else None


def _copy(value: Value) -> Value:
    return (
        overlays.apply(np.copy, value) if isinstance(value, Array | Overlay) and not mixed.is_number(value) else value
    )


def _by_field(value: Value, count: int) -> list[Value]:
    """What each field gets in an assignment. NumPy pairs fields by their positions."""
    if isinstance(value, list):
        return [list(column) for column in zip(*(_by_field(item, count) for item in value), strict=True)] or [
            []
        ] * count
    if not isinstance(value, Records | tuple):
        return [value] * count
    parts = [value[name] for name in value._fields] if isinstance(value, Records) else list(value)
    if len(parts) != count:
        raise (TypeError if isinstance(value, Records) else ValueError)("the records have another number of fields")
    return parts


def _created(function: object, shape: Integers, dtype: DTypeOption) -> Records:
    real: DType = np.dtype(dtype)
    extents = tuple(map(python_int, as_shape(shape)))
    fields: Fields = {
        name: overlays.apply(function, (*extents, *real[name].shape), real[name].base) for name in real.names or ()
    }
    return _as_new(Records(fields, real))


def _as_new(records: Records) -> Records:
    for field in _plain_fields(records):
        if isinstance(field, Array):
            field.storage.hides_gaps = len(records._fields) > 1  # NumPy's fields are not contiguous
    return records


def _like(function: object, a: Records, dtype: Value = None) -> Value:
    made = overlays.apply(function, a.shape, a._dtype if dtype is None else dtype)
    return Records(made._fields, made._dtype, a._type) if isinstance(made, Records) and not a._is_record else made


for _name in ("zeros", "empty", "ones"):
    Records.defines(getattr(np, _name))(partial(_created, getattr(np, _name)))
    Records.defines(getattr(np, f"{_name}_like"))(partial(_like, getattr(np, _name)))


@Records.defines(method="copy")
def copy(a: Records) -> Records:
    return _as_new(a._each(lambda field, _: overlays.apply(np.copy, field)))


@Records.defines(np.copy, np.array)
def array(a: Value, dtype: DTypeOption = None) -> Records:
    if isinstance(a, Records) and (dtype is None or np.dtype(dtype) == a._dtype):
        return Records(copy(a)._fields, a._dtype)
    if not isinstance(a, list) or any(
        isinstance(item, list) or (isinstance(item, Records) and item._sizes) for item in a
    ):
        raise Unsupported("a structured array is made of something other than a list of tuples; fill it field by field")
    made = _created(np.zeros, len(a), a[0]._dtype if dtype is None else dtype)
    for position, item in enumerate(a):
        made[position] = item
    return made


@Records.defines(np.asarray)
def asarray(a: Value, dtype: DTypeOption = None) -> Records:
    if not isinstance(a, Records) or (dtype is not None and np.dtype(dtype) != a._dtype):
        made: Records = array(a, dtype)
        return made
    source = a._source and Apply(np.asarray, (a._source,))
    return a if a._type is np.ndarray else Records(a._fields, a._dtype, np.ndarray, source)


@Records.defines(np.concatenate)
def concatenate(arrays: Sequence[Records], axis: Integer = 0) -> Records:
    first, *others = arrays
    if not all(isinstance(part, Records) and part._dtype == first._dtype for part in arrays):
        raise Unsupported("structured arrays of different dtypes are joined; give them one")
    along, dtype = as_axis(axis, len(first._sizes)), np.result_type(*(part._dtype for part in arrays))
    fields: Fields = {
        name: overlays.apply(np.concatenate, [part[name] for part in (first, *others)], along) for name in first._fields
    }
    return _as_new(Records(fields, dtype))


@Records.defines(np.argsort, method="argsort")
def argsort(a: Records, *, kind: str | None = None, order: str | Sequence[str] | None = None) -> Array:
    """The fields that `order` leaves out break ties. Equal records come in any order, unless the sort is stable."""
    first = [] if order is None else [order] if isinstance(order, str) else list(order)
    keys = [a[name] for name in (*first, *(name for name in a._fields if name not in first))]
    if kind not in ("stable", "mergesort") or len(a._sizes) != 1 or any(len(_sizes_of(key)) != 1 for key in keys):
        a._refuse('`argsort` other than of a vector, with `kind="stable"`,')
    return xp.lexsort([key._ticks - 1 if isinstance(key, Times) else key for key in reversed(keys)])


@Records.defines(np.sort)
def sort(a: Records, *, kind: str | None = None, order: str | Sequence[str] | None = None) -> Value:
    return a[argsort(a, kind="stable", order=order)]


@Records.defines(method="sort")
def sort_in_place(a: Records, *, kind: str | None = None, order: str | Sequence[str] | None = None) -> None:
    a[...] = sort(a, order=order)
