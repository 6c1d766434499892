"""Random numbers that are a pure function of a key, from the counter-based generator threefry2x32.

This is ordinary NumPy code, which `jit` captures like any other. It uses only operations that are rounded exactly,
so its results have the same bits with and without `jit`. Its constants are literals, which compile as such.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["bernoulli", "bits", "fold_in", "key", "normal", "randint", "split", "threefry2x32", "uniform"]

_Key = NDArray[np.uint32]
_Shape = int | Sequence[int]


def key(seed: int) -> _Key:
    """The key for an integer of up to 64 bits: its high word, then its low word."""
    return np.stack(_words_of(seed, "a seed"))


def split(key: _Key, num: int = 2) -> NDArray[np.uint32]:
    """`num` new keys, as the rows of an array."""
    # Each use of a key has a high word of its own, so that new keys are unrelated to its random numbers.
    return np.stack(threefry2x32(key, np.uint32(0xFFFFFFFF), np.arange(num).astype(np.uint32)), axis=-1)


def fold_in(key: _Key, data: int) -> _Key:
    """A new key for an integer of up to 64 bits, such as the number of a step."""
    high, low = _words_of(data, "the data")
    parent = np.stack(threefry2x32(key, np.uint32(0xFFFFFFFE), np.uint32(0)))
    return np.stack(threefry2x32(parent, high, low))


def threefry2x32(key: _Key, x0: ArrayLike, x1: ArrayLike) -> tuple[Any, Any]:
    """Twenty rounds of Threefry on the counters `(x0, x1)`, which are uint32 and broadcast together."""
    key = np.asarray(key)
    if key.dtype != np.uint32:
        raise TypeError("a key is a uint32 array of shape (2,); make one with polyjit.random.key(seed)")
    if key.shape != (2,):
        raise ValueError("a key has the shape (2,); take one row of what split gives")
    schedule = (key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA)
    with np.errstate(over="ignore"):
        y0, y1 = _word(x0) + schedule[0], _word(x1) + schedule[1]
        for group in (1, 2, 3, 4, 5):
            for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
                y0 = y0 + y1
                y1 = ((y1 << rotation) | (y1 >> (32 - rotation))) ^ y0
            y0, y1 = y0 + schedule[group % 3], y1 + (schedule[(group + 1) % 3] + group)
    return y0, y1


def bits(key: _Key, shape: _Shape = (), dtype: DTypeLike = np.uint32) -> Any:
    """Unsigned integers, with every bit random."""
    dtype = np.dtype(dtype)
    if dtype.kind != "u":
        raise TypeError("random bits have an unsigned integer dtype")
    y0, y1 = _draw(key, shape)
    return _as_uint64(y0, y1) if dtype.itemsize == 8 else (y0 ^ y1).astype(dtype)


def uniform(key: _Key, shape: _Shape = (), dtype: DTypeLike = np.float64) -> Any:
    """Floats in [0, 1): multiples of 2**-53, or for float32 of 2**-24."""
    y0, y1 = _draw(key, shape)
    return _as_float(y0 >> 8, dtype) * 2.0**-24 if _is_single(dtype) else _as_fraction(y0, y1)


def normal(key: _Key, shape: _Shape = (), dtype: DTypeLike = np.float64) -> Any:
    """The standard normal distribution, by the method of Box and Muller."""
    if _is_single(dtype):
        y0, y1 = _draw(key, shape)
        level = (_as_float(y0 >> 1, dtype) + 0.5) * 2.0**-31
        turn = _as_float(y1 >> 8, dtype) * 2.0**-24 - 0.5 + 2.0**-25
    else:
        level = uniform(key, shape) + 2.0**-54
        turn = _as_fraction(*_draw(key, shape, second=True)) - 0.5 + 2.0**-54
    return np.sqrt(-2 * _log(level)) * _sine(turn * np.pi)


def bernoulli(key: _Key, p: ArrayLike = 0.5, shape: _Shape | None = None) -> Any:
    """Booleans that are true with probability `p`. The shape is that of `p` unless one is given."""
    y0, y1 = _draw(key, np.shape(p) if shape is None else shape)
    # All 64 bits are compared, a word at a time, which keeps vectors as narrow as the generator's own.
    chance = np.asarray(p, np.float64)
    scaled = np.where(chance > 0, np.minimum(chance, 1 - 2.0**-53), 0) * 2.0**32
    high, low = np.floor(scaled), (scaled - np.floor(scaled)) * 2.0**32
    high, low = np.broadcast_to(high.astype(np.uint32), y0.shape), low.astype(np.uint32)
    return (y0 < high) | ((y0 == high) & (y1 < low))


def randint(key: _Key, shape: _Shape, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = np.int64) -> Any:
    """Integers from `minval` up to but not including `maxval`."""
    low, high = np.asarray(minval), np.asarray(maxval)
    if np.dtype(dtype).kind not in "iu" or low.dtype.kind not in "iu" or high.dtype.kind not in "iu":
        raise TypeError("randint takes integer bounds and an integer dtype")
    if not np.all(low < high):
        raise ValueError("randint needs minval < maxval")
    with np.errstate(over="ignore"):
        if not (np.all(low >= np.iinfo(dtype).min) & np.all(high - 1 <= np.iinfo(dtype).max)):
            raise ValueError("the bounds of randint do not fit its dtype")
        # The whole part of `span` times a fraction of 128 bits, which leaves a bias below 2**-64.
        first, second = _as_uint64(*_draw(key, shape)), _as_uint64(*_draw(key, shape, second=True))
        start = low.astype(np.uint64)
        span = np.broadcast_to(high.astype(np.uint64) - start, first.shape)
        rest = first * span
        carry = rest + _high_product(second, span) < rest
        return (start + _high_product(first, span) + carry).astype(dtype)


def _word(value: Any) -> Any:
    if np.asarray(value).dtype.kind not in "iu":
        raise TypeError("the counters must be integers")
    return np.asarray(value).astype(np.uint32)


def _words_of(value: Any, what: str) -> tuple[Any, Any]:
    number = np.asarray(value)
    if number.dtype.kind not in "iu" or number.ndim != 0:
        raise TypeError(f"{what} must be one integer of at most 64 bits")
    wide = number.astype(np.uint64)
    return (wide >> 32).astype(np.uint32), wide.astype(np.uint32)


def _draw(key: _Key, shape: Any, second: bool = False) -> tuple[Any, Any]:
    """Two words for each element, whose counter is its position in C order. The `second` two are 2**62 further on."""
    extents = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    count = 1
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
        count = count * int(extent)
    position = np.arange(count).reshape(extents)
    high = (position >> 32).astype(np.uint32) if count > 2**32 else np.zeros(extents, np.uint32)
    return threefry2x32(key, high + 2**30 if second else high, position)


def _as_uint64(y0: Any, y1: Any) -> Any:
    return (y0.astype(np.uint64) << 32) | y1


def _as_fraction(y0: Any, y1: Any) -> Any:
    return _as_float(y0 >> 5, np.float64) * 2.0**-27 + _as_float(y1 >> 6, np.float64) * 2.0**-53


def _is_single(dtype: DTypeLike) -> bool:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError("random floats are float32 or float64")
    return np.dtype(dtype) == np.float32


def _as_float(word: Any, dtype: DTypeLike) -> Any:
    """For a word below 2**31. Processors convert signed integers faster."""
    return word.astype(np.int32).astype(dtype)


def _high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product of two uint64."""
    a0, a1, b0, b1 = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xFFFFFFFF) >> 32)


def _log(x: Any) -> Any:
    """For x in [2**-63, 1]: scale it into [sqrt(1/2), sqrt(2)), and sum the series of 2 atanh((x - 1) / (x + 1))."""
    halvings = x * 0
    for step in (32, 16, 8, 4, 2, 1):
        small = x < 2.0 ** (0.5 - step)
        x, halvings = np.where(small, x * 2.0**step, x), np.where(small, halvings + step, halvings)
    z = (x - 1) / (x + 1)
    series = _polynomial(z * z, [2 / (2 * k + 1) for k in range(5 if x.dtype == np.float32 else 10)])
    return z * series - halvings * math.log(2)


def _sine(x: Any) -> Any:
    """For x in [-pi/2, pi/2], by its Taylor series."""
    terms = 7 if x.dtype == np.float32 else 11
    return x * _polynomial(x * x, [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)])


def _polynomial(x: Any, coefficients: list[float]) -> Any:
    """Lowest power first."""
    return coefficients[0] + x * _polynomial(x, coefficients[1:]) if len(coefficients) > 1 else coefficients[0]
