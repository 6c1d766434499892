"""The ufuncs on complex numbers, in terms of their real and imaginary parts.

The inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions", so the sign of a zero picks the
side of a cut. Infinities and NaNs follow Annex G of the C standard, as NumPy's do.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from polyjit.ops.core import installed, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.primitives import apply, join, parts
from polyjit.ops.core.registry import xp
from polyjit.ops.numpy.elementwise import like, repeated_product, where
from polyjit.ops.numpy.ufuncs import COMPLEX_KERNELS, KERNELS

Pair = tuple[Array, Array]
MAX_MULTIPLIED = 100  # NumPy takes smaller whole powers by multiplication too


def on_parts(
    *ufuncs: np.ufunc,
) -> Callable[[Callable[..., tuple[Array, ...] | Array]], Callable[..., tuple[Array, ...] | Array]]:
    """Register a function that takes both parts of each operand, and gives a pair of parts or a real array."""

    def register(definition: Callable[..., tuple[Array, ...] | Array]) -> Callable[..., tuple[Array, ...] | Array]:
        def kernel(*operands: Array) -> Array:
            result = definition(*(part for operand in operands for part in parts(operand)))
            return join(*result) if isinstance(result, tuple) else result

        COMPLEX_KERNELS.update(dict.fromkeys(ufuncs, kernel))
        return definition

    return register


for _name in ("add", "subtract", "negative", "positive", "logical_and", "logical_or", "logical_xor", "logical_not"):
    COMPLEX_KERNELS[getattr(np, _name)] = KERNELS[getattr(np, _name)]

on_parts(np.conjugate)(lambda x, y: (x, -y))
on_parts(np.absolute)(xp.hypot)
on_parts(np.rint)(lambda x, y: (xp.rint(x), xp.rint(y)))
on_parts(np.isnan)(lambda x, y: xp.isnan(x) | xp.isnan(y))
on_parts(np.isinf)(lambda x, y: xp.isinf(x) | xp.isinf(y))
on_parts(np.isfinite)(lambda x, y: xp.isfinite(x) & xp.isfinite(y))
on_parts(np.equal)(lambda x, y, u, v: (x == u) & (y == v))
on_parts(np.not_equal)(lambda x, y, u, v: (x != u) | (y != v))


def _ordered(strict: str, last: str, x: Array, y: Array, u: Array, v: Array) -> Array:
    """By real part, and then by imaginary part."""
    return (apply(strict, x, u) & (y == y) & (v == v)) | ((x == u) & apply(last, y, v))


for _strict in ("less", "greater"):
    for _last in (_strict, f"{_strict}_equal"):
        on_parts(getattr(np, _last))(partial(_ordered, _strict, _last))

COMPLEX_KERNELS[np.maximum] = lambda a, b: where(xp.isnan(a) | (a >= b), a, b)
COMPLEX_KERNELS[np.minimum] = lambda a, b: where(xp.isnan(a) | (a <= b), a, b)
COMPLEX_KERNELS[np.fmax] = lambda a, b: where(xp.isnan(b) | (a >= b), a, b)
COMPLEX_KERNELS[np.fmin] = lambda a, b: where(xp.isnan(b) | (a <= b), a, b)


@on_parts(np.multiply)
def _multiply(x: Array, y: Array, u: Array, v: Array) -> Pair:
    """Rounded as NumPy rounds it, which may differ between scalars and arrays."""
    return _product(x, y, u, v, of_scalars=not (x.ndim or u.ndim))


def _product(x: Array, y: Array, u: Array, v: Array, *, of_scalars: bool) -> Pair:
    if installed.fuses_complex_product(np.result_type(x.dtype, np.complex64), of_scalars):
        return apply("fma", x, u, -(y * v)), apply("fma", x, v, y * u)
    return x * u - y * v, x * v + y * u


on_parts(np.square)(lambda x, y: _product(x, y, x, y, of_scalars=False))


@on_parts(np.divide)
def _divide(x: Array, y: Array, u: Array, v: Array) -> Pair:
    """Smith's method, which does not square the divisor."""
    flat, zero = abs(u) >= abs(v), (u == 0) & (v == 0)
    large, small = where(flat, u, v), where(flat, v, u)
    ratio = small / large
    scale = where(zero, np.inf, 1 / (large + small * ratio))
    real = where(zero, x, where(flat, x + y * ratio, x * ratio + y))
    imag = where(zero, y, where(flat, y - x * ratio, y * ratio - x))
    return real * scale, imag * scale


@on_parts(np.reciprocal)
def _reciprocal(x: Array, y: Array) -> Pair:
    flat = abs(y) <= abs(x)
    large, small = where(flat, x, y), where(flat, y, x)
    ratio = small / large
    size = large + small * ratio
    return where(flat, 1, ratio) / size, -where(flat, ratio, 1) / size


@on_parts(np.sign)
def _sign(x: Array, y: Array) -> Pair:
    size = xp.hypot(x, y)

    def scaled(part: Array, other: Array) -> Array:
        endless = where(xp.isinf(part), where(xp.isinf(other), np.nan, xp.sign(part)), 0)
        return where(size == 0, 0, where(xp.isinf(size), endless, part / size))

    return scaled(x, y), where(xp.isinf(x) & xp.isinf(y), np.nan, scaled(y, x))


def _scale(size: Array, factor: Array) -> Array:
    """A product in which a factor of zero wins over an overflow."""
    return where(factor == 0, xp.copysign(1, size), size) * factor


def _in_range(x: Array) -> Pair:
    """Splits `exp(abs(x))` in two factors where it would overflow, since its product with a sine may not."""
    half = 40.0 if x.dtype.itemsize == 4 else 350.0
    is_large = abs(x) > 2 * half
    return where(is_large, x - xp.copysign(half, x), x), where(is_large, like(math.exp(half), x), 1)


def _is_endless(x: Array, y: Array) -> Array:
    """Whether the modulus is infinite, which it is even if the other part is NaN."""
    return xp.isinf(x) | xp.isinf(y)


@on_parts(np.exp)
def _exp(x: Array, y: Array) -> Pair:
    lowered, rest = _in_range(xp.maximum(x, 0))
    size, no_angle = xp.exp(where(x > 0, lowered, x)), xp.isinf(x) & ~xp.isfinite(y)
    real, imag = size * xp.cos(y) * rest, _scale(size, xp.sin(y)) * rest
    return where(no_angle, size, real), where(no_angle & (x < 0), xp.copysign(0, y), imag)


on_parts(np.exp2)(lambda x, y: _exp(x * math.log(2), y * math.log(2)))


@on_parts(np.expm1)
def _expm1(x: Array, y: Array) -> Pair:
    return xp.expm1(x) * xp.cos(y) - 2 * xp.sin(y / 2) ** 2, xp.exp(x) * xp.sin(y)


@on_parts(np.log)
def _log(x: Array, y: Array) -> Pair:
    large, small = xp.maximum(abs(x), abs(y)), xp.minimum(abs(x), abs(y))
    near_one = (large > 0.5) & (large < 2)
    ratio = where(large == small, 1, small / large)
    excess = where(near_one, (large - 1) * (large + 1) + small * small, ratio * ratio)
    real = xp.log(where(near_one, 1, large)) + xp.log1p(excess) / 2
    return where(_is_endless(x, y), np.inf, real), xp.arctan2(y, x)


on_parts(np.log2)(lambda x, y: tuple(part * math.log2(math.e) for part in _log(x, y)))
on_parts(np.log10)(lambda x, y: tuple(part * math.log10(math.e) for part in _log(x, y)))
on_parts(np.log1p)(lambda x, y: (xp.log(xp.hypot(x + 1, y)), xp.arctan2(y, x + 1)))


@on_parts(np.sqrt)
def _sqrt(x: Array, y: Array) -> Pair:
    root = where((abs(x) > 1) | (abs(y) > 1), like(0.5, x), 2.0**30)  # its square scales the ends of the range in
    u, v = x * (root * root), y * (root * root)
    large = where(xp.isinf(y), np.inf, xp.sqrt((abs(u) + xp.hypot(u, v)) / 2) / root)
    small = where((large == 0) | xp.isinf(y), large, abs(y) / (2 * large))
    return where(x >= 0, large, small), xp.copysign(where(x >= 0, small, large), y)


def _power(base: Array, exponent: Array) -> Array:
    fixed = primitives.constant_value(exponent)
    if fixed is not None and fixed.imag == 0 and float(fixed.real).is_integer() and abs(fixed) < MAX_MULTIPLIED:
        result = repeated_product(base, int(abs(fixed)))
        return result if fixed.real >= 0 else where(base == 0, complex(np.nan, np.nan), 1 / result)
    if fixed == 0.5:
        return xp.sqrt(base)
    of_zero = where(parts(exponent)[0] > 0, like(0, base), complex(np.nan, np.nan))
    return where(exponent == 0, 1, where(base == 0, of_zero, xp.exp(exponent * xp.log(base))))


COMPLEX_KERNELS[np.power] = COMPLEX_KERNELS[np.float_power] = _power


@on_parts(np.sinh)
def _sinh(x: Array, y: Array) -> Pair:
    lowered, rest = _in_range(x)
    real = where(~xp.isfinite(y) & ((x == 0) | xp.isinf(x)), abs(x), xp.sinh(lowered) * xp.cos(y) * rest)
    return real, _scale(xp.cosh(lowered), xp.sin(y)) * rest


@on_parts(np.cosh)
def _cosh(x: Array, y: Array) -> Pair:
    (lowered, rest), no_angle = _in_range(x), ~xp.isfinite(y)
    real = where(no_angle & xp.isinf(x), np.inf, xp.cosh(lowered) * xp.cos(y) * rest)
    return real, where(no_angle & (x == 0), 0, _scale(xp.sinh(lowered), xp.sin(y)) * rest)


@on_parts(np.tanh)
def _tanh(x: Array, y: Array) -> Pair:
    sinh, tan = xp.sinh(xp.clip(x, -20, 20)), xp.tan(y)  # beyond that it is ±1 to the last place
    secant_squared = 1 + tan * tan
    below = 1 + secant_squared * sinh * sinh
    real, imag = secant_squared * xp.sqrt(1 + sinh * sinh) * sinh / below, tan / below
    real = where(xp.isinf(x) | ((x == 0) & ~xp.isfinite(y)), xp.sign(x), real)
    return real, where(xp.isinf(x) | (xp.isnan(x) & (y == 0)), xp.copysign(0, y), imag)


@on_parts(np.arcsin)
def _arcsin(x: Array, y: Array) -> Pair:
    (a, b), (c, d), endless = _sqrt(1 - x, -y), _sqrt(1 + x, y), _is_endless(x, y)
    real = xp.arctan2(x, where(endless, abs(y), where((x == 0) & xp.isnan(y), 1, a * c - b * d)))
    return real, where(endless, xp.copysign(np.inf, y), xp.arcsinh(a * d - b * c))


@on_parts(np.arccos)
def _arccos(x: Array, y: Array) -> Pair:
    (a, b), (c, d), endless = _sqrt(1 - x, -y), _sqrt(1 + x, y), _is_endless(x, y)
    real = xp.arctan2(where(endless, abs(y), a), where(endless, x, c)) * where(endless, 1, like(2, x))
    real = where((x == 0) & xp.isnan(y), np.pi / 2, real)
    return real, where(endless, xp.copysign(np.inf, -y), xp.arcsinh(b * c - a * d))


@on_parts(np.arccosh)
def _arccosh(x: Array, y: Array) -> Pair:
    real, imag = _arccos(x, y)
    return abs(imag), xp.copysign(real, y)


@on_parts(np.arctanh)
def _arctanh(x: Array, y: Array) -> Pair:
    size, endless = abs(x), _is_endless(x, y)
    to_pole = xp.hypot(1 - size, y)
    near = (xp.log(xp.hypot(1 + size, y)) - xp.log(to_pole)) / 2
    real = where(to_pole < 0.5, near, xp.log1p(size / to_pole * 4 / to_pole) / 4)
    imag = xp.arctan2(y, ((1 - size) * (1 + size) - y * y) / 2) / 2
    real = where(endless | ((x == 0) & xp.isnan(y)), 0, real)
    return xp.copysign(real, x), where(endless & (y == y), xp.copysign(np.pi / 2, y), imag)


# Multiplying by i turns each of these into one of the above. For an odd function that is a swap of the parts.
for _ufunc, _counterpart in ((np.sin, _sinh), (np.tan, _tanh), (np.arcsinh, _arcsin), (np.arctan, _arctanh)):
    on_parts(_ufunc)(partial(lambda counterpart, x, y: counterpart(y, x)[::-1], _counterpart))
on_parts(np.cos)(lambda x, y: _cosh(-y, x))
