"""Functions that look at the bits of a number: `view` as another dtype, `frexp`, `ldexp` and their kin."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import FLOAT16, FLOAT64, INT64, UINT64, DType
from polyjit.ir.interface import Constant
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, size
from polyjit.ops.core import layout, orders, primitives, registry
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array, as_dtype, require_cast, with_axis
from polyjit.ops.core.operands import DTypeOption, Integer, Operand
from polyjit.ops.core.primitives import apply, cast
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import Aliased, MayAlias, facts, tracer
from polyjit.ops.numpy import byte_order, masks
from polyjit.ops.numpy.elementwise import kernel, where

FRACTION_BITS, BIAS, EXPONENT_MASK = 52, 1023, 0x7FF  # of a float64
UINT8 = np.dtype(np.uint8)


def unsigned(itemsize: int) -> DType:
    return np.dtype(f"u{itemsize}")


def bitcast(array: Array, dtype: DType) -> Array:
    """A new array with the same bits, in a real dtype of the same width."""
    return apply(_same_bits(array.dtype, dtype), array, dtype=dtype)


def _same_bits(source: DType, target: DType) -> str:
    return "bitcast" if "f" in (source.kind, target.kind) and source != target else "cast"


@defines(method="view")
def view(array: Array, dtype: DTypeOption = None) -> Array:
    if isinstance(dtype, type) and issubclass(dtype, np.ndarray):
        raise Unsupported("`view` as another class of array is not supported")
    wanted = byte_order.declared(array) if dtype is None else np.dtype(dtype)
    target, step = as_dtype(wanted.newbyteorder("=")), Step(np.ndarray.view, (Constant(wanted),))
    flips = (("byteswap", target),) * (array.swapped == wanted.isnative)
    if target == array.dtype or (
        target.itemsize == array.dtype.itemsize and {target.kind, array.dtype.kind} <= set("iuf")
    ):
        lenses = ((_same_bits(array.dtype, target), target),) * (target != array.dtype) + flips
        if array.scalar:
            return reduce(lambda value, lens: apply(lens[0], value, dtype=lens[1]), lenses, array)
        return replace(array, lenses=(*array.lenses, *lenses), steps=(*array.steps, step))
    if target.itemsize != array.dtype.itemsize:
        if array.ndim > 1 and tracer().has_own_order and not array.storage.external:
            raise Aliased(frozenset([MayAlias.ORDER]))  # NumPy's order decides whether this raises
        if not array.ndim or not (facts().equal(array.strides[-1], 1) or facts().equal(array.sizes[-1], 1)):
            raise ValueError("to change to a dtype of a different size, the last axis must be contiguous")
        message = "the size of the last axis must be a multiple of the new dtype's"
        length = array.sizes[-1] * array.dtype.itemsize
        layout.require_equal(length, length // target.itemsize * target.itemsize, message)
    in_memory = array if array.ndim else array[None]
    result = _reinterpreted(apply("byteswap", in_memory) if array.swapped else in_memory, target)
    result = result if wanted.isnative else apply("byteswap", result)
    if array.scalar:
        return result[0]
    # Here it is a copy, which is right as long as neither is written.
    result = primitives.copy(result if array.ndim else result[0], layout.memory_order(array))
    result.storage.swapped = not wanted.isnative
    array.storage.may_share(result.storage, MayAlias.COPY)
    result = replace(result, writeable=array.writeable)
    return result if array.base is None else replace(result, base=array.base, steps=(*array.steps, step))


def _grouped(array: Array, count: int) -> list[Array]:
    """The first, second and so on of every `count` elements along the last axis."""
    groups = xp.reshape(array, (*array.shape[:-1], array.shape[-1] // count, count))
    return [groups[..., k] for k in range(count)]


def _interleaved(arrays: list[Array]) -> Array:
    *outer, last = arrays[0].shape
    return xp.reshape(xp.stack(arrays, -1), (*outer, last * len(arrays)))


def _reinterpreted(array: Array, dtype: DType) -> Array:
    if array.dtype.kind == "c":
        return _reinterpreted(_interleaved(list(primitives.parts(array))), dtype)
    if dtype.kind == "c":
        return primitives.join(*_grouped(_reinterpreted(array, dtypes.part_of(dtype)), 2))
    old, new = array.dtype.itemsize, dtype.itemsize
    words = bitcast(array, unsigned(old))
    if old > new:  # the low bytes come first, on every machine that we run on
        words = _interleaved([cast(words >> (8 * start), unsigned(new)) for start in range(0, old, new)])
    elif old < new:
        pieces = enumerate(_grouped(words, new // old))
        words = reduce(xp.bitwise_or, (cast(piece, unsigned(new)) << (8 * old * k) for k, piece in pieces))
    return bitcast(words, dtype)


def _shifts(bitorder: str) -> Array:
    registry.only("bitorder", bitorder, "big", "little")
    return cast(xp.arange(8)[:: -1 if bitorder == "big" else 1], UINT8)


def _runs_along(array: Array, axis: int) -> bool:
    """Whether the bits of a byte are neighbours in memory. Along any other axis, plain arithmetic has vectors."""
    return axis == array.ndim - 1 and layout.memory_order(array) == list(range(array.ndim))


def _row_positions(shape: Shape, row_length: Size, step: int) -> Array:
    """Into rows of this length that lie end to end."""
    steps = (*(stride * row_length for stride in sizes.contiguous_strides(shape[:-1])), size(step))
    return primitives.positions(shape, sum((size(axis) * n for axis, n in zip(AXES, steps, strict=False)), ZERO))


def _packed_rows(array: Array, bitorder: str) -> Array:
    *outer, length = array.sizes
    flags = masks.flattened(array if array.dtype.itemsize == 1 else array != 0)
    shape = (*outer, (length + 7) // 8)
    packed = primitives.lookup(f"pack_{bitorder}", [flags], _row_positions(shape, length, 8), UINT8)
    if outer:  # the last byte of a row has taken flags from the next
        spare = primitives.positions((), -length % 8)
        packed = primitives.copy(packed)
        packed[..., -1:] &= cast(255 << spare if bitorder == "big" else 255 >> spare, UINT8)
    return packed


@defines(np.packbits)
def packbits(a: Operand, /, axis: Integer | None = None, bitorder: str = "big") -> Array:
    array, along = with_axis(a, axis)
    require_cast(array.dtype, INT64, "same_kind")
    shifts = _shifts(bitorder)
    if _runs_along(array, along):
        return orders.as_c_or_fortran(_packed_rows(array, bitorder), array)
    flags = xp.moveaxis(cast(array != 0, UINT8), along, -1)
    *outer, length = flags.shape
    count = (length + 7) // 8
    padded = xp.concatenate([flags, xp.zeros((*outer, 8 * count - length), UINT8)], -1)
    packed = xp.sum(xp.reshape(padded, (*outer, count, 8)) << shifts, -1, UINT8)
    return orders.as_c_or_fortran(xp.moveaxis(packed, -1, along), array)


@defines(np.unpackbits)
def unpackbits(a: Operand, /, axis: Integer | None = None, *, bitorder: str = "big") -> Array:
    array, along = with_axis(a, axis)
    if array.dtype != UINT8:
        raise TypeError("expected an input array of unsigned byte data type")
    shifts = _shifts(bitorder)
    if _runs_along(array, along):
        count = 8 * array.sizes[-1]
        places = _row_positions((*array.sizes[:-1], count), count, 1)
        bits = primitives.lookup(f"unpack_{bitorder}", [masks.flattened(array)], places, UINT8)
        return orders.as_c_or_fortran(bits, array)
    *outer, length = (rows := xp.moveaxis(array, along, -1)).shape
    bits = xp.reshape(rows[..., None] >> shifts & 1, (*outer, 8 * length))
    return orders.as_c_or_fortran(xp.moveaxis(bits, -1, along), array)


def _split(x: Array) -> tuple[Array, Array]:
    """A float64 as a fraction and a power of two."""
    tiny = abs(x) < np.finfo(FLOAT64).smallest_normal
    bits = bitcast(where(tiny, x * 2.0**64, x), INT64)
    exponent = ((bits >> FRACTION_BITS) & EXPONENT_MASK) - (BIAS - 1) - where(tiny, 64, 0)
    fraction = bitcast(bits & ~(EXPONENT_MASK << FRACTION_BITS) | ((BIAS - 1) << FRACTION_BITS), FLOAT64)
    ordinary = xp.isfinite(x) & (x != 0)
    return where(ordinary, fraction, x), where(ordinary, exponent, 0)


@kernel(np.frexp)
def _frexp(x: Array) -> tuple[Array, Array]:
    return _split(cast(x, FLOAT64))


@kernel(np.ldexp)
def _ldexp(x: Array, power: Array) -> Array:
    """In two steps, since the power of two itself may be out of range. Only the second can round."""
    result, exponent = _split(cast(x, FLOAT64))
    total = xp.clip(exponent + xp.clip(cast(power, INT64), -4096, 4096), -1100, 1100)
    for step in (total >> 1, total - (total >> 1)):
        result = result * bitcast((step + BIAS) << FRACTION_BITS, FLOAT64)
    return result


@kernel(np.nextafter, float16=True)
def _nextafter(x: Array, towards: Array) -> Array:
    if x.dtype != FLOAT16:
        return apply("nextafter", x, towards)
    bits = bitcast(x, unsigned(2))
    moved = where((x < towards) == (x > 0), bits + 1, bits - 1)
    moved = where(x == 0, bitcast(towards, unsigned(2)) & 0x8000 | 1, moved)
    return where(x == towards, x, where(xp.isnan(x) | xp.isnan(towards), np.nan, bitcast(moved, FLOAT16)))


@kernel(np.spacing, float16=True)
def _spacing(x: Array) -> Array:
    # NumPy steps away from zero, except in float16.
    towards = np.inf if x.dtype == FLOAT16 else where(x < 0, -np.inf, as_array(np.inf, x.dtype))
    return where(xp.isinf(x), np.nan, xp.nextafter(x, towards) - x)


@kernel(np.bitwise_count)
def _bitwise_count(x: Array) -> Array:
    """Sums of ever wider neighbouring fields."""
    bits = cast(cast(abs(x), unsigned(x.dtype.itemsize)), UINT64)
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56
