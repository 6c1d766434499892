"""Integers, permutations and samples from `Generator` and `RandomState`.

C draws only positions. Taking the items at those is ordinary indexing.
"""

from __future__ import annotations

import math

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, DType
from polyjit.ir.sizes import AXES, Shape, Size
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axis, as_dtype, as_size, require_cast
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.random import layouts
from polyjit.ops.random.distributions import standard
from polyjit.ops.random.stream import Drawn, Stream, address, as_size_argument, finished, shape_of, spread


def _method(stream: Stream) -> str:
    """How it draws an integer in a range."""
    return "PJ_TOP_BITS" if stream.is_python else "PJ_MASKED" if stream.is_legacy else "PJ_LEMIRE"


def up_to(stream: Stream, name: str, most: Array, shape: Shape) -> Array:
    """Integers from 0 to `most`, in C. Both are the int64 that has the bits of a uint64."""
    constants = [stream.inline_kind, _method(stream), str(int(most.ndim > 0))]
    operands = stream.bits_address, sizes.product(shape), spread(most, shape)
    return stream.native(name, "pj_draw_integers", constants, *operands, dtype=INT64, shape=shape)


def _as_bound(value: Operand) -> Array | None:
    if type(value) is int and not -(2**63) <= value < 2**63:
        return None
    array = as_array(value)
    return cast(array, INT64) if np.can_cast(array.dtype, INT64) else None


def _integers(
    stream: Stream,
    low: Operand,
    high: Operand | None = None,
    size: Integers | None = None,
    dtype: DTypeOption = INT64,
    endpoint: Flag = False,
) -> Drawn:
    kind, closed = as_dtype(dtype), bool(endpoint)
    if kind.kind not in "biu":
        raise TypeError(f"Unsupported dtype {kind!r} for integers")
    if high is None:
        low, high = 0, low
    shape = shape_of(size, *(as_array(bound) for bound in (low, high) if type(bound) is not int))
    values = _native_integers(stream, low, high, closed, kind, shape) if stream.has_native_bits else None
    if values is None:
        name, options = ("randint", ()) if stream.is_legacy else ("integers", (closed,))
        values = stream.call(name, kind, shape, low, high, size, kind, *options)
    is_numpy_scalar = size is None and not shape and dtype is not int and dtype is not bool
    return values if is_numpy_scalar else finished(values, size)


def _native_integers(
    stream: Stream, low: Operand, high: Operand, closed: bool, dtype: DType, shape: Shape
) -> Array | None:
    if type(high) is int and not closed:  # so that 2**63 fits
        high, closed = high - 1, True
    first, end, count = _as_bound(low), _as_bound(high), sizes.product(shape)
    narrow = dtype.itemsize < 4 and layouts.exported(
        f"bounded_{'bool' if dtype == BOOL else f'uint{8 * dtype.itemsize}'}_fill"
    )
    if first is None or end is None or (dtype.itemsize < 4 and (first.ndim or end.ndim or not narrow)):
        return None
    last, is_valid = (end, first <= end) if closed else (end - 1, first < end)
    if dtype != INT64:
        least, most = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        is_valid = is_valid & (first >= least) & (last <= min(most, 2**63 - 1))
    if shape:
        is_valid = is_valid | (primitives.positions((), count) == 0)
    scalars.require(is_valid, ValueError, f"low >= high, or one of them is out of bounds for {dtype}")
    if narrow:
        operands = address("fill", narrow), stream.bits_address, count, last - first
        offsets = stream.native("integers", "pj_draw_narrow", [_method(stream)], *operands, dtype=dtype, shape=shape)
    else:
        offsets = up_to(stream, "integers", last - first, shape)
    return cast(offsets if primitives.constant_value(first) == 0 else first + offsets, dtype)


def _randint(
    stream: Stream, low: Operand, high: Operand | None = None, size: Integers | None = None, dtype: DTypeOption = int
) -> Drawn:
    return _integers(stream, low, high, size, dtype)


def order(stream: Stream, length: Size) -> Array:
    """Where a shuffle of this many items takes each one from."""
    if not stream.has_native_bits:
        return stream.call("permutation", INT64, (length,), scalars.python_int(length))
    constants = [stream.inline_kind, "PJ_TOP_BITS" if stream.is_python else "PJ_MASKED"]
    operands = stream.bits_address, length
    return stream.native("permutation", "pj_draw_permutation", constants, *operands, dtype=INT64, shape=(length,))


def _rearranged(stream: Stream, array: Array, axis: Integer | None) -> Array:
    if not array.ndim:
        raise Unsupported("a number that is no integer, or a 0-d array, cannot be permuted")
    along = as_axis(axis, array.ndim)
    positions = order(stream, array.sizes[along])
    return primitives.take(array, positions) if array.ndim == 1 else array[(*[slice(None)] * along, positions)]


def _permutation(stream: Stream, x: Operand, axis: Integer = 0) -> Array:
    array = as_array(x)
    if array.scalar and array.dtype.kind in "iu":
        return order(stream, layout.larger(as_size(x), sizes.ZERO))
    return _rearranged(stream, array, axis)


def shuffle(stream: Stream, x: Array, axis: Integer = 0) -> None:
    if not x.writeable:
        raise ValueError("array is read-only")
    if x.ndim > 1 and not facts().always_at_least(sizes.product(x.sizes), 1):  # NumPy draws nothing for empty rows
        raise Unsupported("an array that may be empty is shuffled; use `permutation`")
    primitives.assign(x, _rearranged(stream, x, axis))


def _permuted(stream: Stream, x: Operand, *, axis: Integer | None = None, out: Array | None = None) -> Array:
    array = as_array(x)
    places = xp.reshape(xp.arange(array.size), array.shape)
    result = xp.empty_like(array) if out is None else out
    if result.dtype != array.dtype or result.ndim != array.ndim:
        raise Unsupported("`out` of `permuted` has another dtype or rank than the array; assign the result instead")
    for ours, theirs in zip(result.sizes, array.sizes, strict=True):
        layout.require_equal(ours, theirs, "out must have the same shape as x")
    result[...] = xp.take(array, stream.call("permuted", INT64, array.sizes, places, axis=axis))
    return result


def _choice(
    stream: Stream,
    a: Operand,
    size: Integers | None = None,
    replace: Flag = True,
    p: Operand | None = None,
    axis: Integer = 0,
    shuffle: Flag = True,
) -> Drawn:
    items, shape = as_array(a), shape_of(size)
    if not items.ndim and items.dtype.kind not in "iu":
        raise ValueError("a must be a sequence or an integer")
    if stream.is_legacy and items.ndim > 1:
        raise ValueError("a must be 1-dimensional")
    population = items.sizes[as_axis(axis, items.ndim)] if items.ndim else as_size(a)
    chosen = _positions(stream, population, shape, bool(replace), p, bool(shuffle))
    if not items.ndim:
        return finished(chosen, size)
    taken = primitives.take(items, chosen) if items.ndim == 1 else xp.take(items, chosen, axis)
    return primitives.copy(taken) if size is not None and not taken.ndim else taken


def _legacy_choice(
    stream: Stream, a: Operand, size: Integers | None = None, replace: Flag = True, p: Operand | None = None
) -> Drawn:
    return _choice(stream, a, size, replace, p)


def _positions(
    stream: Stream, population: Size, shape: Shape, replace: bool, p: Operand | None, shuffles: bool
) -> Array:
    count, number = sizes.product(shape), scalars.python_int(population)
    if not stream.has_native_bits or (p is not None and not replace):
        options = {} if stream.is_legacy else {"shuffle": shuffles}
        return stream.call("choice", INT64, shape, number, as_size_argument(shape), replace, p, **options)
    if p is not None:
        running = xp.cumsum(_probabilities(p, population))
        return xp.searchsorted(running / running[-1], standard(stream, "random", shape), "right")
    if replace:
        if not sizes.nonnegative(population - 1):
            has_items = (primitives.positions((), population) > 0) | (primitives.positions((), count) == 0)
            scalars.require(has_items, ValueError, "a cannot be empty unless no samples are taken")
        return up_to(stream, "choice", primitives.positions((), population - 1), shape)
    layout.require_at_least(population, count, ValueError, "cannot take a larger sample than the population")
    if stream.is_legacy:
        drawn = order(stream, population)
    else:
        room = 5 * count + sizes.minimum(population, 50 * count + 50)
        constants, operands = [stream.inline_kind, str(int(shuffles))], (stream.bits_address, population, count)
        drawn = stream.native("choice", "pj_draw_distinct", constants, *operands, dtype=INT64, shape=(room,))
    flat = sum((stride * axis for stride, axis in zip(sizes.contiguous_strides(shape), AXES, strict=False)), sizes.ZERO)
    first = layout.view(drawn, [flat], shape)
    return primitives.copy(first, range(len(shape))) if shape else primitives.as_scalar(first)


def _probabilities(p: Operand, population: Size) -> Array:
    given = as_array(p)
    require_cast(given.dtype, FLOAT64, "safe")
    if given.ndim != 1:
        raise (ValueError if given.ndim else TypeError)("p must be 1-dimensional")
    layout.require_equal(given.sizes[0], population, "a and p must have same size")
    tolerance = math.sqrt(np.finfo(given.dtype if isinstance(p, Array) and given.dtype.kind == "f" else float).eps)
    chances = cast(given, FLOAT64)
    scalars.require(chances >= 0, ValueError, "probabilities are negative or NaN")
    scalars.require(abs(xp.sum(chances) - 1) <= tolerance, ValueError, "probabilities do not sum to 1")
    return chances


OF_GENERATOR: dict[str, Definition] = {
    "integers": _integers,
    "permutation": _permutation,
    "permuted": _permuted,
    "choice": _choice,
}
OF_LEGACY: dict[str, Definition] = {
    "randint": _randint,
    "permutation": lambda stream, x: _permutation(stream, x),
    "choice": _legacy_choice,
}
