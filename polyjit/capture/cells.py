"""Cells: the memory through which a Python value leaves a branch, or passes from one iteration to the next."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyjit.capture.state import Borrowed
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.graph import walk
from polyjit.ir.sizes import Shape, Size, symbols_of
from polyjit.ops import layout, primitives, scalars
from polyjit.ops.array import Array
from polyjit.ops.conversion import as_array
from polyjit.ops.scalars import PyScalar, kind_of
from polyjit.ops.tracer import Scope, Storage, facts


@dataclass(frozen=True)
class ScalarType:
    dtype: DType
    python: bool


@dataclass(frozen=True)
class ArrayType:
    dtype: DType
    shape: Shape
    order: tuple[int, ...]


@dataclass(frozen=True)
class TupleType:
    kind: type
    items: tuple[Type, ...]


@dataclass(frozen=True, eq=False)
class Fixed:
    """A value that has no form in compiled code, and so must be the same on every path."""

    value: Any


Type = ScalarType | ArrayType | TupleType | Fixed


def type_of(value: Any) -> Type:
    if (kind := kind_of(value)) is not None:
        return ScalarType(np.dtype(kind), python=True)
    if isinstance(value, np.number | np.bool_) or (isinstance(value, Array) and value.scalar):
        return ScalarType(value.dtype, python=False)
    if isinstance(value, Array):
        return ArrayType(value.dtype, tuple(map(facts().normal, value.sizes)), tuple(layout.memory_order(value)))
    if isinstance(value, tuple):
        return TupleType(type(value), tuple(map(type_of, value)))
    return Fixed(value)


def common(a: Type, b: Type) -> Type | None:
    """The type that holds both, if any. A Python number gives way to NumPy's type, as it would in arithmetic."""
    match a, b:
        case ScalarType(), ScalarType():
            if not (a.python or b.python):
                return a if a.dtype == b.dtype else None
            dtype = np.result_type(*(t.dtype.type().item() if t.python else t.dtype for t in (a, b)))
            python = a.python and b.python
            return ScalarType(dtype, python) if python or dtype == (b if a.python else a).dtype else None
        case ArrayType(), ArrayType() if a.dtype == b.dtype and len(a.shape) == len(b.shape):
            pairs = zip(a.shape, b.shape, strict=True)
            return a if all(facts().known(m - n) and facts().equal(m, n) for m, n in pairs) else None
        case TupleType(), TupleType() if a.kind is b.kind and len(a.items) == len(b.items):
            items = [item for item in map(common, a.items, b.items) if item is not None]
            return TupleType(a.kind, tuple(items)) if len(items) == len(a.items) else None
        case Fixed(), Fixed():
            same = a.value is b.value or (isinstance(a.value, str) and isinstance(b.value, str) and a.value == b.value)
            return a if same else None
    return None


class Cell:
    def __init__(self, kind: Type, name: str) -> None:
        self.type = kind
        self._parts = [Cell(item, name) for item in kind.items] if isinstance(kind, TupleType) else []
        if isinstance(kind, ScalarType | ArrayType):
            shape, order = (kind.shape, kind.order) if isinstance(kind, ArrayType) else ((), ())
            memory = primitives.empty(tuple(shape[axis] for axis in order), kind.dtype)
            memory.read().origin.name = name
            self._memory = layout.unpermute(memory, order)

    def get(self) -> Any:
        match self.type:
            case ScalarType(python=python):
                value = primitives.as_scalar(self._memory)
                return scalars.from_array(value) if python else value
            case ArrayType():
                return self._memory
            case TupleType(kind):
                return tuple.__new__(kind, [part.get() for part in self._parts])
        return self.type.value

    def prepare(self, value: Any) -> Any:
        """What `put` takes. Several cells are set at once by preparing all of them first."""
        match self.type:
            case ScalarType(dtype):
                _require_exact(value, dtype)
                return primitives.as_scalar(as_array(value, dtype))
            case ArrayType():
                return None if value is self._memory else primitives.copy(value)
            case TupleType():
                return [part.prepare(item) for part, item in zip(self._parts, value, strict=True)]
        return None

    def put(self, prepared: Any) -> None:
        if isinstance(prepared, list):
            for part, item in zip(self._parts, prepared, strict=True):
                part.put(item)
        elif prepared is not None:
            # This rebinds a variable. It is no write that another name could see.
            storage = self._memory.storage
            seen = storage.sharing, storage.written
            storage.sharing = []
            order = layout.memory_order(self._memory)
            target = layout.permute(self._memory, order)
            primitives.scatter(target, target.index, layout.permute(prepared, order), ())
            storage.sharing, storage.written = seen

    def set(self, value: Any) -> None:
        self.put(self.prepare(value))

    def copies(self, value: Any) -> list[tuple[Storage, Storage]]:
        """For each array in `value`, the storage that it is copied to and the one that it has."""
        if isinstance(self.type, ArrayType):
            return [] if value is self._memory else [(self._memory.storage, value.storage)]
        return [
            pair
            for part, item in zip(self._parts, value if self._parts else (), strict=True)
            for pair in part.copies(item)
        ]


def _require_exact(value: Any, dtype: DType) -> None:
    """A Python float that shares a variable with a float32 must lose nothing by becoming one."""
    if dtype.kind == "f" and dtype.itemsize < 8 and kind_of(value) in (int, float):
        if isinstance(value, PyScalar):
            value = scalars.fixed(value)
        if float(dtype.type(value)) != value and value == value:
            raise Unsupported(f"a variable holds both {value!r} and a {dtype}, depending on data or on the iteration")


def entangle(a: Storage, b: Storage) -> None:
    """Two variables may be one array in Python, and are two here. That is right as long as neither is written."""
    a.sharing.append((None, b))
    b.sharing.append((None, a))


def sizes_fit_outside(values: Iterable[Size], scopes: list[Scope]) -> bool:
    """Whether these sizes still have a meaning after the scopes have ended."""
    inner = {node.symbol for scope in scopes for node in walk(scope.nodes)}
    return inner.isdisjoint(symbols_of(values))


def fits_outside(kind: Type, scopes: list[Scope]) -> bool:
    match kind:
        case ArrayType():
            return sizes_fit_outside(kind.shape, scopes)
        case TupleType():
            return all(fits_outside(item, scopes) for item in kind.items)
        case Fixed(value):  # a list or a closure could hold values from inside
            return value is None or isinstance(value, str | Borrowed | np.dtype | type)
    return True
