"""Exact integers of more than 64 bits, as `uint64` limbs in two's complement.

Each has a range that is known when compiling, and as many limbs as that needs. All of them are recorded, and those that
nothing reads are dead code. So `(h * prime) & (2**64 - 1)` ends as one multiplication.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsInt

from polyjit.ir.dtypes import BOOL, FLOAT64, INT64, UINT64
from polyjit.ir.functions import Custom
from polyjit.ir.sizes import Size
from polyjit.ops.core.array import Array
from polyjit.ops.core.primitives import apply, cast, constant, positions

BITS = 64
FULL: int = (1 << BITS) - 1

Limb = int | Size | Array  # a size is known on entry, and has the bits of the limb as an `int64`


def _in_c(name: str, parameters: str, expression: str) -> Callable[..., Array]:
    """A function of limbs that needs C's 128-bit integers."""
    function = Custom(name, tuple(parameters.split()), expression.replace("u128", "unsigned __int128")).function
    return lambda *limbs: apply(function, *map(as_array, limbs))


_multiply_high = _in_c("multiply_high", "a b", "(u128)a * b >> 64")
# The divisor is never zero. Most dividends fit one limb, and the C compiler can then divide by multiplying.
_quotient = _in_c("wide_quotient", "high low m", "high ? (uint64_t)(((u128)high << 64 | low) / m) : low / m")
_remainder = _in_c("wide_remainder", "high low m", "high ? (uint64_t)(((u128)high << 64 | low) % m) : low % m")
_signed_remainder = _in_c(
    "signed_remainder", "high low m", "high ? (uint64_t)(((__int128)((u128)high << 64 | low) % m + m) % m) : low % m"
)
_power_modulo = _in_c(
    "power_modulo",
    "base exponent m",
    """({ uint64_t result = 1 % m;
    for (; exponent; exponent >>= 1) {
      if (exponent & 1) result = m >> 32 ? (uint64_t)((u128)result * base % m) : result * base % m;
      base = m >> 32 ? (uint64_t)((u128)base * base % m) : base * base % m;
    }
    result; })""",
)
# Gives the bits of a double. A quotient of at least 64 bits, whose last bit notes any remainder, rounds correctly.
_ratio = _in_c(
    "ratio",
    "a b",
    """({ union { double real; uint64_t bits; } result = {(double)a / (double)b};
    if (a && (a | b) >> 53) {
      int up = __builtin_clzll(a), down = __builtin_clzll(b);
      u128 top = (u128)(a << up) << 64;
      result.real = (double)(top / (b << down) | (top % (b << down) != 0));
      result.bits += (uint64_t)(down - up - 64) << 52;
    }
    result.bits; })""",
)


def as_array(limb: Limb) -> Array:
    if isinstance(limb, Size):
        return cast(positions((), limb), UINT64)
    return constant(limb, UINT64) if isinstance(limb, int) else limb


def _is(limb: Limb, value: int) -> bool:
    return isinstance(limb, int) and limb == value


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "multiply": operator.mul, "left_shift": operator.lshift, "right_shift": operator.rshift,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip


def _apply(function: str, a: Limb, b: Limb) -> Limb:
    """Folds constants, as most limbs of most operands are zero."""
    if isinstance(a, int) and isinstance(b, int):
        return _OPERATIONS[function](a, b) & FULL
    neutral = {"multiply": 1, "bitwise_and": FULL}.get(function, 0)
    if _is(b, neutral) or (_is(a, neutral) and "shift" not in function):
        return a if _is(b, neutral) else b
    if (neutral and _is(b, 0)) or _is(a, 0):
        return 0
    return apply(function, as_array(a), as_array(b))


def limbs_for(low: int, high: int) -> int:
    bits = high.bit_length() if low >= 0 else max(max(high, 0).bit_length(), (~low).bit_length()) + 1
    return max(1, -(-bits // BITS))


@dataclass(frozen=True, eq=False)
class Wide:
    limbs: tuple[Limb, ...]  # the least significant first
    low: int
    high: int

    @staticmethod
    def of(value: int) -> Wide:
        return _wide(lambda k: value >> BITS * k & FULL, value, value)

    @property
    def is_unsigned_word(self) -> bool:
        return self.low >= 0 and self.high <= FULL

    @property
    def sign(self) -> Limb:
        """All ones if it is negative, and else zero."""
        if self.low >= 0 or self.high < 0:
            return FULL * (self.high < 0)
        return sign_of(self.limbs[-1])

    def limb(self, k: int) -> Limb:
        return 0 if k < 0 else self.limbs[k] if k < len(self.limbs) else self.sign

    def within(self, low: int, high: int) -> Wide:
        """The same number, where it is known to be in this range."""
        return _wide(self.limb, low, high)

    def fits(self, *, signed: bool) -> Array:
        """Whether its first limb is all of it, as an `int64` or a `uint64`."""
        fill = as_array(sign_of(self.limbs[0]) if signed else 0)
        result = constant(True, BOOL)
        for limb in (*self.limbs[1:], self.sign):
            result = apply("bitwise_and", result, apply("equal", as_array(limb), fill))
        return result


def joined(is_signed: bool, *limbs: SupportsInt) -> int:
    """The real int, from the limbs that a call has computed."""
    return int.from_bytes(
        b"".join(int(limb).to_bytes(BITS // 8, "little") for limb in limbs), "little", signed=is_signed
    )


def sign_of(limb: Limb) -> Array:
    return cast(apply("right_shift", cast(as_array(limb), INT64), constant(BITS - 1, INT64)), UINT64)


def _wide(limb: Callable[[int], Limb], low: int, high: int) -> Wide:
    return Wide(tuple(map(limb, range(limbs_for(low, high)))), low, high)


def _sum(a: list[Limb], b: list[Limb]) -> list[Limb]:
    result: list[Limb] = []
    carry: Limb = 0
    for x, y in zip(a, b, strict=True):
        partial = _apply("add", x, y)
        result.append(total := _apply("add", partial, carry))
        carry = _apply("bitwise_or", _carry(partial, x, y), _carry(total, partial, carry))
    return result


def _carry(total: Limb, a: Limb, b: Limb) -> Limb:
    if isinstance(a, int) and isinstance(b, int):
        return (a + b) >> BITS
    return 0 if _is(a, 0) or _is(b, 0) else cast(apply("less", as_array(total), as_array(b)), UINT64)


def add(a: Wide, b: Wide) -> Wide:
    low, high = a.low + b.low, a.high + b.high
    first, second = (list(map(side.limb, range(limbs_for(low, high)))) for side in (a, b))
    return Wide(tuple(_sum(first, second)), low, high)


def invert(a: Wide) -> Wide:
    return _wide(lambda k: _apply("bitwise_xor", a.limb(k), FULL), ~a.high, ~a.low)


def negative(a: Wide) -> Wide:
    return add(invert(a), Wide.of(1))


def multiply(a: Wide, b: Wide) -> Wide:
    for factor, other in ((a, b), (b, a)):
        if factor.low == factor.high and factor.low > 0 and factor.low.bit_count() == 1:
            return shift(other, factor.low.bit_length() - 1)
    ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    count = limbs_for(min(ends), max(ends))
    total: list[Limb] = [0] * count
    for j in range(count):
        pairs = [(a.limb(k - j), b.limb(j)) for k in range(count)]
        total = _sum(total, [_apply("multiply", x, y) for x, y in pairs])
        total = _sum(total, [0, *(_high_half(x, y) for x, y in pairs[:-1])])
    return Wide(tuple(total), min(ends), max(ends))


def _high_half(a: Limb, b: Limb) -> Limb:
    if isinstance(a, int) and isinstance(b, int):
        return a * b >> BITS
    return 0 if any(_is(side, small) for side in (a, b) for small in (0, 1)) else _multiply_high(a, b)


def shift(a: Wide, count: int) -> Wide:
    """To the left, or to the right for a negative count."""
    words, bits = divmod(count, BITS)

    def limb(k: int) -> Limb:
        below = _apply("right_shift", a.limb(k - words - 1), BITS - bits) if bits else 0
        return _apply("bitwise_or", _apply("left_shift", a.limb(k - words), bits), below)

    return _wide(limb, *(end << count if count >= 0 else end >> -count for end in (a.low, a.high)))


def bitwise(function: str, a: Wide, b: Wide) -> Wide:
    ends = bitwise_range(function, (a.low, a.high), (b.low, b.high))
    return _wide(lambda k: _apply(function, a.limb(k), b.limb(k)), *ends)


def bitwise_range(function: str, *ranges: tuple[int, int]) -> tuple[int, int]:
    masks = [high for low, high in ranges if low >= 0]
    if function == "bitwise_and" and masks:
        return 0, min(masks)
    top = 1 << max(max(end, ~end).bit_length() for ends in ranges for end in ends)
    return 0 if len(masks) == len(ranges) else -top, top - 1


def signum(a: Wide) -> Wide:
    """1 for zero too."""
    return Wide.of(1) if a.low >= 0 else Wide((_apply("bitwise_or", a.sign, 1),), -1, 1)


def absolute(a: Wide) -> Wide:
    return multiply(a, signum(a)).within(max(a.low, 0), max(-a.low, a.high))


def divide(a: Wide, b: Wide) -> tuple[Wide, Wide]:
    """Python's `divmod`, for a divisor whose magnitude fits one limb. If that is zero, the result is unspecified."""
    if b.low < 0:
        quotient, remainder = divide(multiply(a, signum(b)), absolute(b))
        return quotient, multiply(remainder, signum(b))
    divisor = b.limbs[0] if b.low else apply("maximum", as_array(b.limbs[0]), as_array(1))
    # For a negative dividend, a // b == ~(~a // b).
    sign, digits = a.sign, list[Limb]()
    rest: Limb = 0
    for limb in reversed(a.limbs):
        limb = _apply("bitwise_xor", limb, sign)
        if _is(rest, 0):
            digit, rest = (apply(name, as_array(limb), as_array(divisor)) for name in ("floor_divide", "remainder"))
        else:
            digit, rest = _quotient(rest, limb, divisor), _remainder(rest, limb, divisor)
        digits.insert(0, _apply("bitwise_xor", digit, sign))
    if len(a.limbs) == 2:
        rest = (_signed_remainder if a.low < 0 else _remainder)(a.limbs[1], a.limbs[0], divisor)
    elif a.low < 0:
        rest = _apply("add", _apply("bitwise_xor", rest, sign), _apply("bitwise_and", divisor, sign))
    ends = [x // y for x in (a.low, a.high) for y in (max(b.low, 1), max(b.high, 1))]
    return Wide(tuple(digits), a.low, a.high).within(min(ends), max(ends)), Wide((rest,), 0, max(b.high - 1, 0))


def power_modulo(base: Wide, exponent: Wide, modulus: Wide) -> Wide:
    """`pow(base, exponent, modulus)`, for an exponent and a modulus that each fit one unsigned limb."""
    divisor = apply("maximum", as_array(modulus.limbs[0]), as_array(1))
    result = _power_modulo(divide(base, modulus)[1].limbs[0], exponent.limbs[0], divisor)
    return Wide((result,), 0, max(modulus.high - 1, 0))


def ratio(a: Wide, b: Wide) -> Array:
    """`a / b` with one rounding, for magnitudes that fit one limb."""
    divisor = apply("maximum", as_array(absolute(b).limbs[0]), as_array(1))
    bits = _ratio(absolute(a).limbs[0], divisor)
    sign = _apply("bitwise_and", _apply("bitwise_xor", a.sign, b.sign), 2 ** (BITS - 1))
    return apply("bitcast", as_array(_apply("bitwise_or", bits, sign)), dtype=FLOAT64)


def compare(function: str, a: Wide, b: Wide) -> Array:
    if a.is_unsigned_word and b.is_unsigned_word:
        return apply(function, as_array(a.limbs[0]), as_array(b.limbs[0]))
    gap = add(a, negative(b))
    any_bits: Limb = 0
    for limb in gap.limbs:
        any_bits = _apply("bitwise_or", any_bits, limb)
    order = _apply("bitwise_or", gap.sign, apply("minimum", as_array(any_bits), as_array(1)))  # -1, 0 or 1
    return apply(function, cast(as_array(order), INT64), constant(0, INT64))
