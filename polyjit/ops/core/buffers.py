"""Growable buffers during capture. Every container that data steers keeps its items in these."""

from __future__ import annotations

from polyjit.ir import growth, sizes
from polyjit.ir.dtypes import INT64, DType
from polyjit.ir.sizes import Shape, Size, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.tracer import Storage, tracer


def growable(row: Shape, dtype: DType, name: str) -> Array:
    """A buffer with no rows yet. Use only views of the rows that `reserve` has made, and never the whole."""
    memory = primitives.empty((size(growth.Capacity()), *row), dtype)
    memory.read().origin.name = name
    return memory


def reserve(memory: Array, rows: Size) -> None:
    """Make room for at least this many rows, at amortised constant cost for each. The contents stay."""
    storage = memory.storage
    version = tracer().emit("reserve", (tracer().version(storage),), storage.dtype, storage.shape, index=(rows,))
    tracer().scopes[-1].versions[storage] = version  # no element changes, so nothing that shares them is invalidated


def contents(storage: Storage) -> Array:
    """All of some memory. Of a growable buffer, that is the rows that it has now."""
    index, shape = sizes.identity_map(len(storage.shape)), storage.shape
    if growth.is_growable(shape):
        rows = tracer().emit("capacity", (tracer().version(storage),), INT64, ())
        shape = (layout.bind(rows, "capacity", 0), *shape[1:])
    return Array(storage, index, shape, sizes.contiguous_strides(shape))


def copy_rows(target: Array, source: Array, rows: Size) -> None:
    """The first rows of one buffer become those of another."""
    reserve(target, rows)
    index, shape = sizes.identity_map(target.ndim), (rows, *target.sizes[1:])
    primitives.scatter(target, index, layout.view(source, index, shape), ())
