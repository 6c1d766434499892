"""Functions that repeat, drop or rearrange elements."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.sizes import AXES, ONE, OPERANDS, ZERO, size
from polyjit.ops.core import control, layout, orders, primitives, registry, scalars
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.conversion import (
    as_array,
    as_axes,
    as_index_array,
    as_indices,
    as_shape,
    as_size,
    require_cast,
    with_axis,
)
from polyjit.ops.core.operands import Integer, Integers, Operand, Whole
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import indexing
from polyjit.ops.numpy.joining import end_to_end, part, piece


@defines(np.tile)
def tile(A: Operand, reps: Integers) -> Array:
    array, counts = as_array(A), as_shape(reps)
    array = layout.insert_axes(array, range(len(counts) - array.ndim))
    counts = (ONE,) * (array.ndim - len(counts)) + counts
    position = [size(axis) if k == 1 else size(axis) % n for axis, n, k in zip(AXES, array.sizes, counts, strict=False)]
    result = xp.asarray(primitives.gather(array, tuple(position), tuple(map(operator.mul, counts, array.sizes)), []))
    return orders.as_from(result, np.copy, array) if all(k == 1 for k in counts) else result


@defines(np.repeat, method="repeat")
def repeat(a: Operand, repeats: Operand, axis: Integer | None = None) -> Array:
    (array, along), counts = with_axis(a, axis), as_array(repeats)
    if counts.ndim > 1 or not np.can_cast(counts.dtype, INT64):
        raise TypeError("the repeats must be an integer or a vector of them")
    position, shape = list(sizes.identity_map(array.ndim)), list(array.sizes)
    if not counts.ndim:
        (count,) = as_shape(repeats)
        position[along], shape[along] = position[along] // count, shape[along] * count
        return primitives.gather(array, tuple(position), tuple(shape), [])
    counts = layout.broadcast(cast(counts, INT64), (shape[along],))
    scalars.require(counts >= 0, ValueError, "repeats may not contain negative values")
    scalars.require(xp.sum(counts, dtype=float) < 2**62, ValueError, "array is too big")
    shape[along] = layout.bind(xp.sum(counts).read(), "count", lower=0)
    # The source moves on by one wherever a run ends.
    ends = xp.zeros(python_int(shape[along] + 1), INT64)
    primitives.scatter(ends, (size(OPERANDS[0]),), xp.ones_like(counts), [xp.cumsum(counts)], "add")
    source = layout.view(xp.cumsum(ends), [position[along]], tuple(shape))
    position[along] = size(OPERANDS[0])
    return primitives.gather(array, tuple(position), tuple(shape), [source])


@defines(np.resize)
def resize(a: Operand, new_shape: Integers) -> Array:
    result = xp.zeros(new_shape, as_array(a).dtype)
    _put_in_turn(result, ..., a)
    return result


@defines(np.diag)
def diag(v: Operand, k: Integer = 0) -> Array:
    array, offset = as_array(v), as_size(k)
    if array.ndim == 2:
        return xp.diagonal(array, k)
    (length,) = array.sizes
    row, column = layout.larger(-offset, sizes.ZERO), layout.larger(offset, sizes.ZERO)
    result = xp.zeros((python_int(length + row + column),) * 2, array.dtype)
    primitives.scatter(result, (row + AXES[0], column + AXES[0]), array, ())
    return result


defines(np.diagflat)(lambda v, k=0: diag(xp.reshape(v, -1), k))


@defines(np.fill_diagonal)
def fill_diagonal(a: Array, val: Operand) -> None:
    if a.ndim != 2:
        xp.diag_indices_from(a)  # which requires equal lengths
    length = layout.smaller(a.sizes[0], a.sizes[1])
    _put_in_turn(layout.view(a, [size(AXES[0])] * a.ndim, (length,)), ..., val)


def _put_in_turn(target: Array, key: object, values: Operand) -> None:
    """`target[key] = values`, where the values are flattened and repeated for as long as it takes."""
    source, picked = as_array(values, target.dtype), indexing.subscript(target, key)
    source = xp.reshape(source, -1)
    (count,), steps = source.sizes, sizes.contiguous_strides(picked.shape)
    flat = sum((step * axis for step, axis in zip(steps, AXES, strict=False)), sizes.ZERO)
    is_enough = count != 1 and facts().always_at_least(count, sizes.product(picked.shape))

    def store() -> None:
        repeated = layout.view(source, [flat if is_enough else flat % count], picked.shape)
        primitives.scatter(picked.array, picked.position, repeated, picked.operands)

    if facts().always_at_least(count, 1):
        store()
    elif not facts().known(count):
        with control.loop(sizes.minimum(count, 1)):  # without values, nothing is put
            store()


def _flattens_to_a_view(array: Array) -> bool:
    if array.ndim == 1:
        return True
    return array.is_whole and not array.storage.hides_gaps and (not array.storage.external or array.flags.c_contiguous)


class Flat(Symbolic):
    """`array.flat`."""

    def __init__(self, array: Array) -> None:
        self._array = xp.atleast_1d(array)

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(f"`ndarray.flat.{name}` is not supported")

    def __iter__(self) -> Iterator[Array]:
        return iter(xp.reshape(self._array, -1))

    def __getitem__(self, key: object) -> Array:
        result = xp.reshape(self._array, -1)[key]
        return result if result.scalar else primitives.copy(result)

    def __setitem__(self, key: object, value: Operand) -> None:
        is_scatter = isinstance(key, Array) and key.ndim and key.dtype.kind == "i"
        if is_scatter and _flattens_to_a_view(self._array):
            _put_in_turn(xp.reshape(self._array, -1), key, value)
            return
        places = xp.arange(self._array.size)[key]
        steps = map(python_int, sizes.contiguous_strides(self._array.sizes))
        if not places.ndim and as_array(value).ndim:
            raise ValueError("error setting single item of array")
        _put_in_turn(self._array, tuple(places // s % n for s, n in zip(steps, self._array.shape, strict=True)), value)


defines(attribute="flat")(Flat)


@defines(np.put, method="put")
def put(a: Array, ind: Operand, v: Operand, mode: str = "raise") -> None:
    Flat(a)[indexing.brought_in_range(xp.reshape(as_indices(ind), -1), a.size, mode)] = v


@defines(np.putmask)
def putmask(a: Array, /, mask: Operand, values: Operand) -> None:
    if not np.can_cast(as_array(values).dtype, a.dtype) and isinstance(values, Array) and not values.scalar:
        raise TypeError("cannot cast the values according to the rule 'safe'")
    filled = primitives.copy(a)
    _put_in_turn(filled, ..., values)
    xp.copyto(a, filled, where=xp.reshape(as_array(mask, BOOL), a.shape))


@defines(np.place)
def place(arr: Array, mask: Operand, vals: Operand) -> None:
    if isinstance(vals, Array) and not vals.scalar:
        require_cast(vals.dtype, arr.dtype, "safe")
    chosen, count = xp.reshape(as_array(mask, BOOL), arr.shape), sizes.product(as_array(vals).sizes)
    if not facts().always_at_least(count, 1):
        is_enough = ~xp.any(chosen) | (primitives.positions((), count) > 0)
        layout.check(is_enough.read(), ValueError, "cannot insert from an empty array")
    _put_in_turn(arr, chosen, vals)


@defines(np.compress)
def compress(condition: Operand, a: Operand, axis: Integer | None = None, out: Array | None = None) -> Array:
    (places,) = xp.nonzero(condition)
    return xp.take(a, places, axis, out)


defines(method="compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis, out))
defines(np.extract)(lambda condition, arr: compress(xp.reshape(condition, -1), arr))


@defines(np.argwhere)
def argwhere(a: Operand) -> Array:
    array = as_array(a)
    return xp.stack(xp.nonzero(array)).T if array.ndim else argwhere(array[None])[:, :0]


@defines(np.delete)
def delete(arr: Operand, obj: Integer | Sequence[Integer] | slice, axis: Integer | None = None) -> Array:
    array, along = with_axis(arr, axis)
    if not isinstance(obj, slice) and not as_array(obj).ndim:
        at, length = indexing.wrap_scalar(as_size(obj), array.sizes[along], along), array.sizes[along]
        # Without the clamping of a slice, the lengths add up to one that does not depend on the position.
        pieces = [piece(array, along, ZERO, at), piece(array, along, at + 1, length - at - 1)]
        return orders.as_c_or_fortran(end_to_end(pieces, along, layout.memory_order(array)), array)
    kept = xp.ones(array.shape[along], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    rest = array[(*[slice(None)] * along, kept)]
    return orders.as_c_or_fortran(rest, array) if isinstance(obj, slice) or _is_one_index(as_array(obj)) else rest


def _is_one_index(places: Array) -> bool:
    return places.dtype.kind in "iu" and facts().same(sizes.product(places.sizes), 1)


@defines(np.insert)
def insert(arr: Operand, obj: Operand | slice, values: Operand, axis: Integer | None = None) -> Array:
    array, along = with_axis(arr, axis)
    if isinstance(obj, slice) or (places := as_index_array(obj)).dtype.kind != "i" or places.ndim > 1:
        raise Unsupported("`np.insert` takes a signed integer or a vector of them as its positions")
    # At one position NumPy inserts all of the values, which comes to the same for a single one.
    if places.ndim and (not as_array(values).ndim or places.shape[0] != 1):
        return orders.as_c_or_fortran(_insert_each(array, along, cast(places, INT64), values), array)
    at, length = as_size(places[0] if places.ndim else obj), array.sizes[along]
    layout.require_at_least(sizes.minimum(length - at, length + at), 0, IndexError, "index is out of bounds")
    new = xp.array(values, array.dtype, ndmin=array.ndim)
    new = new if places.ndim else xp.moveaxis(new, 0, along)
    new = layout.broadcast(new, (*array.sizes[:along], new.sizes[along], *array.sizes[along + 1 :]))
    pieces = [part(array, along, None, at), new, part(array, along, at, None)]
    return orders.as_c_or_fortran(xp.concatenate(pieces, along), array)


def _insert_each(array: Array, axis: int, places: Array, values: Operand) -> Array:
    """Each new element moves up by the number of those that go before it."""
    (count,), length = places.shape, array.shape[axis]
    places = xp.where(places < 0, places + length, places)
    places[xp.argsort(places, stable=True)] += xp.arange(count)
    is_old = xp.ones(length + count, bool)
    is_old[places] = False
    result = xp.empty((*array.shape[:axis], length + count, *array.shape[axis + 1 :]), array.dtype)
    whole = [slice(None)] * axis
    result[(*whole, places)], result[(*whole, is_old)] = values, array
    return result


@defines(np.trim_zeros)
def trim_zeros(filt: Operand, trim: str = "fb") -> Array:
    registry.only("trim", trim, "fb", "f", "b")
    if not isinstance(filt, Array) or filt.ndim != 1:
        raise Unsupported("`np.trim_zeros` is supported only for a one-dimensional array")
    places, kept = xp.arange(filt.size), filt != 0
    first, last = xp.min(places, where=kept, initial=filt.size), xp.max(places, where=kept, initial=-1)
    return filt[first if "f" in trim else None : last + 1 if "b" in trim else None]


@defines(np.rot90)
def rot90(m: Operand, k: Whole = 1, axes: Integers = (0, 1)) -> Array:
    array = as_array(m)
    first, second = as_axes(axes, array.ndim)
    for _ in range(k % 4):
        array = xp.swapaxes(xp.flip(array, second), first, second)
    return array[...]
