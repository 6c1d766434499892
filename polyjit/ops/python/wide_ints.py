"""Python ints whose steps pass 64 bits, as in hashes, congruential generators and modular powers.

Sums and products of a `PyInt` are only a formula until something reduces them: `%`, `//`, `>>` or a bitwise operator.
If the formula may not fit an `int64` by then, it is computed in limbs. A result that fits is an ordinary `PyInt` again.
"""

from __future__ import annotations

import itertools
import math
import operator
from functools import reduce

from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir.dtypes import FLOAT64, INT64, UINT64
from polyjit.ir.sizes import Atom, Size, Symbol
from polyjit.ops.core import limbs, number_types, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.limbs import FULL, Wide
from polyjit.ops.core.primitives import apply, cast, constant
from polyjit.ops.core.scalars import INT_LIMIT, Int, Known, PyBool, PyFloat, PyInt, PyWide, int_size, kind_of, to_array
from polyjit.ops.core.tracer import facts, tracer

Range = tuple[int, int]

MAX_BITS = 512
# A sum of a few int64s, such as `k + 1`, hardly ever overflows. It stays a formula, which is tested for that.
_SUM_LIMIT = 4 * INT_LIMIT
_INT64: Range = (-INT_LIMIT, INT_LIMIT - 1)
_EXACT_IN_FLOAT = 2**53
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}


def range_of(number: Int, *, guard: bool = False) -> Range:
    """The least and greatest value. `guard` tightens that for numbers known on entry, at the price of guards."""
    if isinstance(number, PyWide):
        return number.value.low, number.value.high
    return (0, 1) if isinstance(number, PyBool) else _range(facts().normal(int_size(number)), guard)


def _range(value: Size, guard: bool) -> Range:
    low = high = 0
    for monomial, factor in value.terms:
        ends = [factor]
        for atom in monomial:
            ends = [x * y for x, y in itertools.product((min(ends), max(ends)), _atom_range(atom, guard))]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _atom_range(atom: Atom, guard: bool) -> Range:
    """Remembered, as each step of an unrolled recurrence has all the earlier ones in its bounds."""
    ends: Range | None = tracer().recall(("range", atom, guard))
    if ends is None:
        tracer().remember(("range", atom, guard), ends := _new_atom_range(atom, guard))
    return ends


def _new_atom_range(atom: Atom, guard: bool) -> Range:
    if not isinstance(atom, Symbol) and facts().known(atom.size) and not scalars.within(atom.size, *_INT64):
        value = scalars.fixed(PyInt(atom.size))  # such as `abs(k * 2**61)`, which Python computes on entry
        return value, value
    if guard and facts().known(atom.size):
        return next((ends for ends in ((0, 2**32 - 1), (0, INT_LIMIT - 1)) if scalars.within(atom.size, *ends)), _INT64)
    if isinstance(atom, Symbol):
        low = -INT_LIMIT if atom.lower is None else _range(facts().normal(atom.lower), guard)[0]
        high = INT_LIMIT if atom.upper is None else _range(facts().normal(atom.upper), guard)[1]
    else:
        left, right = _range(atom.left, guard), _range(atom.right, guard)
        if atom.kind in ("min", "max"):
            low, high = map(min if atom.kind == "min" else max, left, right)
        elif right[0] < 0:
            low, high = _INT64
        elif atom.kind == "mod":
            low, high = 0, right[1] - 1
        else:
            ends = [x // max(y, 1) for x in left for y in right]
            low, high = min(ends), max(ends)
    return max(low, _INT64[0]), min(high, _INT64[1])  # an atom is tested for overflow when it is computed


def range_after(name: str, a: Int, b: Int) -> Range:
    """The range of the result of a bitwise operator or a right shift, on two ints that fit an `int64`."""
    first, second = ((max(low, _INT64[0]), min(high, _INT64[1])) for low, high in map(range_of, (a, b)))
    return (
        (min(first[0], 0), max(first[1], 0)) if name == "rshift" else limbs.bitwise_range(_BITWISE[name], first, second)
    )


def fits(number: Int, low: int, high: int) -> bool:
    least, most = range_of(number)
    if low <= least and most <= high:
        return True
    return isinstance(number, PyInt) and scalars.within(number.value, low, high)


def as_word(number: Int) -> Array:
    """An operand of Python's arithmetic as an `int64`."""
    if scalars.known(number) and not fits(number, *_INT64):
        raise Unsupported("an int that does not fit 64 bits is used with data; reduce it with `%` or `&` first")
    return to_array(number, INT64)


def _is_large(number: Int) -> bool:
    if isinstance(number, PyInt) and not facts().known(number.value) and max(map(abs, range_of(number))) <= _SUM_LIMIT:
        return False
    return not fits(number, *_INT64)


def _as_wide(number: Int) -> Wide:
    if isinstance(number, PyWide):
        return number.value
    if isinstance(number, int):
        return Wide.of(int(number))
    value = facts().normal(int_size(number))
    if fits(number, *_INT64):
        low, high = _range(value, guard=True)
        return _word(number, (max(low, _INT64[0]), min(high, _INT64[1])))
    terms = []
    for monomial, factor in value.terms:
        atoms = (_atom_as_wide(atom) for atom in monomial)
        terms.append(reduce(limbs.multiply, atoms, Wide.of(factor)))
    return reduce(limbs.add, terms)


def _atom_as_wide(atom: Atom) -> Wide:
    number = PyInt(atom.size)
    if facts().known(atom.size) and scalars.beyond_int64(number):
        return Wide.of(scalars.fixed(number))
    return _word(number, _atom_range(atom, guard=True))


def _word(number: PyInt | PyBool, ends: Range) -> Wide:
    return Wide((cast(to_array(number, INT64), UINT64),), *ends)


def _one_limb(number: Int) -> Wide:
    """A number whose magnitude must fit one limb."""
    value = _as_wide(number)
    if value.low >= -FULL and value.high <= FULL:
        return value
    scalars.require(limbs.absolute(value).fits(signed=False), NeedsPython, scalars.OUTGROWN)
    return value.within(0 if value.low >= 0 else -FULL, FULL)


def _power_of_two(number: Int) -> bool:
    entry = scalars.evaluate_on_entry(_is_power_of_two, number)
    return entry is not None and bool(scalars.entry_scalar(entry))


def _is_power_of_two(value: int) -> bool:
    return value > 0 and value.bit_count() == 1


def applies(name: str, a: Int, b: Int) -> bool:
    """Whether an operator on two ints has to be computed in limbs."""
    if max(max(map(abs, range_of(side))).bit_length() for side in (a, b)) > MAX_BITS:
        return False
    if name == "pow":
        return isinstance(a, PyWide) and type(b) is int and 0 <= b * len(a.value.limbs) <= MAX_BITS // limbs.BITS
    if name == "lshift" and type(b) is not int:
        return fits(b, 0, limbs.BITS) and not all(map(scalars.known, (a, b))) and _may_shift_out(a, b)
    if isinstance(a, PyWide) or isinstance(b, PyWide):
        return name != "lshift" or (type(b) is int and b <= MAX_BITS)
    if name in ("add", "sub", "mul", "lshift"):
        return False
    if name == "rshift":
        return _is_large(a)
    is_mask = name == "and" and any(type(side) is int and side >= 0 for side in (a, b))
    return _is_large(a) or _is_large(b) or (is_mask and not (fits(a, *_INT64) and fits(b, *_INT64)))


def _may_shift_out(a: Int, count: Int) -> bool:
    most = min(range_of(count)[1], limbs.BITS)
    return max(map(abs, range_of(a))) << most >= INT_LIMIT


def operate(name: str, a: Int, b: Int) -> Int:
    entry = scalars.evaluate_on_entry(getattr(operator, f"__{name}__"), a, b)
    return _result(_operated(name, _as_wide(a), b), entry)


def _result(value: Wide, entry: Known | None) -> Int:
    """Its range decides its class, and not its value in this call. So the steps of a hash need no guards."""
    if entry is None:
        return scalars.from_wide(value)
    is_wide = value.low < -INT_LIMIT or value.high >= INT_LIMIT
    return PyWide(value, entry) if is_wide else scalars.entry_scalar(entry)


def _operated(name: str, x: Wide, b: Int) -> Wide:
    if name in ("lshift", "rshift"):
        return _shifted(x, b, left=name == "lshift")
    if name in ("floordiv", "mod"):
        return _divided(x, b, remainder=name == "mod")
    if name == "pow":
        return reduce(limbs.multiply, [x] * operator.index(b), Wide.of(1))
    y = _as_wide(b)
    if name in _BITWISE:
        return limbs.bitwise(_BITWISE[name], x, y)
    return limbs.multiply(x, y) if name == "mul" else limbs.add(x, y if name == "add" else limbs.negative(y))


def _shifted(value: Wide, count: Int, *, left: bool) -> Wide:
    if isinstance(count, int):
        if count < 0:
            raise ValueError("negative shift count")
        return limbs.shift(value, count if left else -count)
    if not fits(count, 0, INT_LIMIT - 1):
        scalars.require(to_array(count, INT64) >= 0, ValueError, "negative shift count")
    bits = cast(to_array(count, INT64), UINT64)
    if not left and value.is_unsigned_word:
        return Wide((apply("right_shift", limbs.as_array(value.limbs[0]), bits),), 0, value.high)
    if not fits(count, 0, limbs.BITS):
        scalars.require(bits <= limbs.BITS, NeedsPython, scalars.OUTGROWN)
    power = Wide((limbs.as_array(1) << bits, cast(bits == limbs.BITS, UINT64)), 1, 2**limbs.BITS)
    if left:
        return limbs.multiply(value, power.within(1, 2 ** min(range_of(count)[1], limbs.BITS)))
    rest = limbs.BITS - bits  # a >> k is a << (64 - k) >> 64
    power = Wide((limbs.as_array(1) << rest, cast(bits == 0, UINT64)), 1, 2**limbs.BITS)
    return limbs.shift(limbs.multiply(value, power), -limbs.BITS)


def _divided(value: Wide, divisor: Int, *, remainder: bool) -> Wide:
    if _power_of_two(divisor):
        if remainder:
            mask = limbs.add(_as_wide(divisor), Wide.of(-1))
            return limbs.bitwise("bitwise_and", value, mask.within(max(mask.low, 0), mask.high))
        if isinstance(divisor, int):
            return limbs.shift(value, 1 - divisor.bit_length())
    _require_divisor(divisor, "integer division or modulo by zero")
    return limbs.divide(value, _one_limb(divisor))[remainder]


def _require_divisor(divisor: Int, message: str, error: type[Exception] = ZeroDivisionError) -> None:
    if (nonzero := scalars.truth(divisor)) is False:
        raise error(message)
    if isinstance(nonzero, PyBool) and range_of(divisor)[0] <= 0:
        scalars.require(nonzero.value, error, message)


def compare(function: str, a: Int, b: Int) -> PyBool:
    return PyBool(limbs.compare(function, _as_wide(a), _as_wide(b)))


def compare_with_float(function: str, a: Int | float | PyFloat, b: Int | float | PyFloat) -> PyBool:
    """Python compares an int with a float exactly, where NumPy rounds the int first."""
    x, y = to_array(a, FLOAT64), to_array(b, FLOAT64)
    (whole, real), limit = (a, b) if kind_of(b) is float else (b, a), _EXACT_IN_FLOAT
    if isinstance(whole, float | PyFloat) or _is_known_short(real) or fits(whole, -limit, limit):
        return PyBool(apply(function, x, y))
    # Rounding keeps the order, so only a tie can be wrong. The int is then compared in two parts that floats hold.
    word = to_array(whole, number_types.dtype_of(whole))
    low = word & 2047
    excess = cast(word - low, FLOAT64) - x + cast(low, FLOAT64)
    tie = apply(function, *((excess, constant(0, FLOAT64)) if whole is a else (constant(0, FLOAT64), excess)))
    return PyBool(apply("where", x == y, tie, apply(function, x, y)))


def _is_known_short(real: Int | float | PyFloat) -> bool:
    entry = scalars.evaluate_on_entry(_cannot_tie, real)
    return entry is not None and bool(scalars.entry_scalar(entry))


def _cannot_tie(real: float) -> bool:
    """Whether no int that has to be rounded becomes this float."""
    return not _EXACT_IN_FLOAT <= abs(real) < math.inf


def needs_limbs_to_compare(a: Int, b: Int) -> bool:
    is_huge = any(isinstance(side, PyWide) or (scalars.known(side) and not fits(side, *_INT64)) for side in (a, b))
    return is_huge and max(max(map(abs, range_of(side))).bit_length() for side in (a, b)) <= MAX_BITS


def unary(name: str, number: PyWide) -> Int:
    entry = scalars.evaluate_on_entry(getattr(operator, name), number)
    function = {"neg": limbs.negative, "abs": limbs.absolute, "invert": limbs.invert}.get(name)
    return _result(function(number.value), entry) if function else number


def rounds_twice(a: Int, b: Int) -> bool:
    """Whether `float(a) / float(b)` may differ from `a / b`."""
    if type(b) is int and _is_power_of_two(abs(b)):
        return False
    return not all(fits(side, -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT) for side in (a, b))


def ratio(a: Int, b: Int) -> PyFloat:
    entry = scalars.evaluate_on_entry(operator.truediv, a, b)
    _require_divisor(b, "division by zero")
    return PyFloat(limbs.ratio(_one_limb(a), _one_limb(b)), entry)


def power_modulo(base: Int, exponent: Int, modulus: Int) -> Int:
    if (entry := scalars.evaluate_on_entry(pow, base, exponent, modulus)) is not None:
        return scalars.entry_scalar(entry)
    _require_divisor(modulus, "pow() 3rd argument cannot be 0", ValueError)
    operands = []
    for number in (exponent, modulus):
        value = _as_wide(number)
        if not value.is_unsigned_word:
            message = "compiled `pow` takes an exponent and a modulus from 0 to 2**64 - 1"
            scalars.require(value.fits(signed=False), NeedsPython, message)
        operands.append(value.within(0, min(max(value.high, 0), FULL)))
    return scalars.from_wide(limbs.power_modulo(_as_wide(base), *operands))
