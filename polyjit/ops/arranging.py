"""Functions that repeat, drop or rearrange elements."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.sizes import AXES, ONE, OPERANDS, size
from polyjit.ops import indexing, layout, primitives, scalars
from polyjit.ops.array import Array, Symbolic
from polyjit.ops.conversion import as_array, as_axes, as_axis, as_shape, as_size
from polyjit.ops.joining import part
from polyjit.ops.primitives import cast
from polyjit.ops.registry import defines, xp
from polyjit.ops.scalars import python_int


def _with_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """For an axis of None, the array is flattened."""
    array = xp.reshape(a, -1) if axis is None else xp.atleast_1d(a)
    return array, 0 if axis is None else as_axis(axis, array.ndim)


@defines(np.tile)
def tile(A: Any, reps: Any) -> Array:
    array, counts = as_array(A), as_shape(reps)
    array = layout.insert_axes(array, range(len(counts) - array.ndim))
    counts = (ONE,) * (array.ndim - len(counts)) + counts
    position = [size(axis) if k == 1 else size(axis) % n for axis, n, k in zip(AXES, array.sizes, counts, strict=False)]
    return xp.asarray(primitives.gather(array, tuple(position), tuple(map(operator.mul, counts, array.sizes)), []))


@defines(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    (array, along), counts = _with_axis(a, axis), as_array(repeats)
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
def resize(a: Any, new_shape: Any) -> Array:
    result = xp.zeros(new_shape, as_array(a).dtype)
    _put_in_turn(result, ..., a)
    return result


@defines(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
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
def fill_diagonal(a: Array, val: Any) -> None:
    if a.ndim != 2:
        xp.diag_indices_from(a)  # which requires equal lengths
    length = layout.smaller(a.sizes[0], a.sizes[1])
    _put_in_turn(layout.view(a, [size(AXES[0])] * a.ndim, (length,)), ..., val)


def _put_in_turn(target: Array, key: Any, values: Any) -> None:
    """`target[key] = values`, where the values are flattened and repeated for as long as it takes."""
    source, picked = as_array(values, target.dtype), indexing.subscript(target, key)
    if source.ndim:
        source = xp.reshape(source, -1)
        if source.size == 0:
            return
        steps = sizes.contiguous_strides(picked.shape)
        flat = sum((step * axis for step, axis in zip(steps, AXES, strict=False)), sizes.ZERO)
        source = layout.view(source, [flat % source.sizes[0]], picked.shape)
    primitives.scatter(picked.array, picked.position, layout.broadcast(source, picked.shape), picked.operands)


class Flat(Symbolic):
    """`array.flat`."""

    def __init__(self, array: Array) -> None:
        self._array = xp.atleast_1d(array)

    def __getattr__(self, name: str) -> NoReturn:
        raise Unsupported(f"`ndarray.flat.{name}` is not supported")

    def __iter__(self) -> Iterator[Array]:
        return iter(xp.reshape(self._array, -1))

    def __getitem__(self, key: Any) -> Array:
        result = xp.reshape(self._array, -1)[key]
        return result if result.scalar else primitives.copy(result)

    def __setitem__(self, key: Any, value: Any) -> None:
        places = xp.arange(self._array.size)[key]
        steps = map(python_int, sizes.contiguous_strides(self._array.sizes))
        if not places.ndim and as_array(value).ndim:
            raise ValueError("error setting single item of array")
        _put_in_turn(self._array, tuple(places // s % n for s, n in zip(steps, self._array.shape, strict=True)), value)


defines(attribute="flat")(Flat)


@defines(np.put, method="put")
def put(a: Array, ind: Any, v: Any) -> None:
    Flat(a)[xp.reshape(as_array(ind), -1) + 0] = v


@defines(np.putmask)
def putmask(a: Array, /, mask: Any, values: Any) -> None:
    if not np.can_cast(as_array(values).dtype, a.dtype) and isinstance(values, Array) and not values.scalar:
        raise TypeError("cannot cast the values according to the rule 'safe'")
    filled = primitives.copy(a)
    _put_in_turn(filled, ..., values)
    xp.copyto(a, filled, where=xp.reshape(as_array(mask, BOOL), a.shape))


@defines(np.place)
def place(arr: Array, mask: Any, vals: Any) -> None:
    layout.require_at_least(sizes.product(as_array(vals).sizes), 1, ValueError, "cannot insert from an empty array")
    _put_in_turn(arr, xp.reshape(as_array(mask, BOOL), arr.shape), vals)


@defines(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Array:
    (places,) = xp.nonzero(condition)
    return xp.take(a, places, axis, out)


defines(method="compress")(lambda a, condition, axis=None, out=None: compress(condition, a, axis, out))
defines(np.extract)(lambda condition, arr: compress(xp.reshape(condition, -1), arr))
defines(np.argwhere)(lambda a: xp.stack(xp.nonzero(a)).T)


@defines(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    array, along = _with_axis(arr, axis)
    if not isinstance(obj, slice) and not as_array(obj).ndim:
        at = python_int(indexing.wrap_scalar(as_size(obj), array.sizes[along], along))
        return xp.concatenate([part(array, along, None, at), part(array, along, at + 1, None)], along)
    kept = xp.ones(array.shape[along], bool)
    kept[list(obj) if isinstance(obj, tuple) else obj] = False
    return compress(kept, array, along)


@defines(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    array, along = _with_axis(arr, axis)
    if isinstance(obj, slice) or as_array(obj).ndim:
        raise Unsupported("`np.insert` is supported at one position only")
    at, length = as_size(obj), array.sizes[along]
    layout.require_at_least(sizes.minimum(length - at, length + at), 0, IndexError, "index is out of bounds")
    new = xp.moveaxis(xp.array(values, array.dtype, ndmin=array.ndim), 0, along)
    new = layout.broadcast(new, (*array.sizes[:along], new.sizes[along], *array.sizes[along + 1 :]))
    return xp.concatenate([part(array, along, None, at), new, part(array, along, at, None)], along)


@defines(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Array:
    array = as_array(m)
    first, second = as_axes(axes, array.ndim)
    for _ in range(k % 4):
        array = xp.swapaxes(xp.flip(array, second), first, second)
    return array[...]


def _shift_centre(sign: int, /, x: Any, axes: Any = None) -> Array:
    array = as_array(x)
    along = as_axes(axes, array.ndim)
    return xp.roll(array, [sign * (array.shape[axis] // 2) for axis in along], along)


defines(np.fft.fftshift)(partial(_shift_centre, 1))
defines(np.fft.ifftshift)(partial(_shift_centre, -1))
