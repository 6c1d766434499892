"""Python's numbers while they are symbolic. They keep Python's rules, not NumPy's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar, NoReturn, TypeGuard, overload

import numpy as np

from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, DType
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.sizes import Size, SizeLike, Symbol
from polyjit.ops.core import installed, layout, limbs, registry
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.dispatch import OPERATORS
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.limbs import Wide
from polyjit.ops.core.primitives import apply, cast, constant, positions
from polyjit.ops.core.tracer import facts, tracer

INT_LIMIT = 2**63
MAX_WEIGHT = 400  # an unrolled recurrence doubles it every few steps, and every proof walks all of it
OUTGROWN = "a Python integer outgrew 64 bits in compiled code"


@dataclass(frozen=True, eq=False)
class Known:
    """A value that can be computed on entry: what it is in this call, and how to get it in any call."""

    value: Any
    term: Term


def _binary(name: str) -> Callable[[SymbolicNumber, complex | np.generic | SymbolicNumber], PyNumber]:
    return lambda a, b: a._operate(name, a, b)


def _reflected(name: str) -> Callable[[SymbolicNumber, complex | np.generic | SymbolicNumber], PyNumber]:
    return lambda b, a: b._operate(name, a, b)


def _unary(name: str) -> Callable[[SymbolicNumber], PyNumber]:
    return lambda a: a._operate(name, a)


class SymbolicNumber(Symbolic):
    """The operators of a `PyScalar` or a `Mixed`. `ops/python/` defines them, in `dispatch.OPERATORS`."""

    _rules: ClassVar[str]  # the key there

    def _operate(self, name: str, *operands: object) -> PyNumber:
        result: PyNumber = OPERATORS[self._rules](name, *operands)
        return result

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __xor__, __rxor__ = _binary("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _binary("lshift"), _reflected("lshift")
    __rshift__, __rrshift__ = _binary("rshift"), _reflected("rshift")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __neg__, __pos__, __abs__, __invert__ = _unary("neg"), _unary("pos"), _unary("abs"), _unary("invert")

    def __eq__(self, other: object) -> PyNumber:  # type: ignore[override]
        return self._operate("eq", self, other)

    def __ne__(self, other: object) -> PyNumber:  # type: ignore[override]
        return self._operate("ne", self, other)


class SeveralTypes(SymbolicNumber):
    """The base of `mixed.Mixed`, so that this module can convert one without importing it."""

    _rules = "mixed"

    def _needs_constant(self, *args: object) -> NoReturn:
        raise NotConstant

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __repr__ = __format__ = _needs_constant

    def converted(self, dtype: DType) -> Array:
        raise NotImplementedError

    def truth(self) -> bool | PyBool:
        raise NotImplementedError

    def as_python(self) -> float | PyScalar | SeveralTypes:
        raise NotImplementedError


class Sized(Symbolic):
    """A container whose length data may decide."""

    def _truth(self) -> bool | PyBool:
        raise NotImplementedError


class PyScalar(SymbolicNumber):
    """One of Python's numbers, whose class is `kind`."""

    _rules = "python"
    kind: type
    # Set on one class of a `Mixed`: the payloads that hold it, and its value if that is a constant.
    converted: Mapping[DType, Array] = MappingProxyType({})
    constant: float | None = None

    def __bool__(self) -> bool:
        return bool(fixed(truth(self)))

    def __int__(self) -> int:
        return int(fixed(self))

    def __float__(self) -> float:
        return float(fixed(self))

    def __hash__(self) -> int:
        return hash(fixed(self))

    def __format__(self, spec: str) -> str:
        return format(fixed(self), spec)

    def __repr__(self) -> str:
        return repr(fixed(self))

    def __getattr__(self, name: str) -> Any:
        if name in ("real", "imag"):
            return getattr(registry.xp, name)(self)
        if name == "conjugate":
            return lambda: from_array(registry.xp.conjugate(self)) if self.kind is complex else self.real
        if name in ("bit_length", "bit_count", "is_integer") and hasattr(self.kind, name):
            entry = evaluate_on_entry(getattr(self.kind, name), self)
            if entry is not None:
                return lambda: entry_scalar(entry)
        if hasattr(self.kind, name) and not name.startswith("__"):
            raise Unsupported(f"`{self.kind.__name__}.{name}` is not supported on a value that varies")
        raise AttributeError(name)


class PyInt(PyScalar):
    kind = int

    def __init__(self, value: Size) -> None:
        self.value = value

    def __index__(self) -> int:
        return facts().specialise(self.value)


class PyWide(PyScalar):
    """An int that may not fit an `int64`. Code that needs one gets it from `int_size`, after a check."""

    kind = int

    def __init__(self, value: Wide, known: Known | None = None) -> None:
        self.value, self.known = value, known

    def __index__(self) -> int:
        return int(fixed(self))


class PyFloat(PyScalar):
    kind = float

    def __init__(self, value: Array, known: Known | None = None) -> None:
        self.value, self.known = value, known


class PyComplex(PyScalar):
    kind = complex

    def __init__(self, value: Array, known: Known | None = None) -> None:
        self.value, self.known = value, known


class PyBool(PyScalar):
    """A condition that depends on data or on a loop index. One that is known on entry is guarded at once."""

    kind = bool

    def __init__(self, value: Array, nonnegative: Size | None = None) -> None:
        self.value = value
        self.nonnegative = nonnegative  # the same condition, where it compares integers


Int = int | PyInt | PyBool | PyWide  # a Python int or bool
Number = int | float | complex | PyScalar
PyNumber = int | PyScalar | SeveralTypes  # what an operator gives; `k - k` is a plain int, and `k < k + 1` a plain bool


def python_int(value: SizeLike) -> int | PyInt:
    """A plain `int` if the size is constant."""
    value = facts().normal(value)
    if value.weight > MAX_WEIGHT:
        raise Unsupported(f"the formula for a Python int grows to more than {MAX_WEIGHT} terms")
    return PyInt(value) if value.constant is None else value.constant


def kind_of(value: object) -> type | None:
    """`bool`, `int`, `float` or `complex` for a Python number."""
    kind = value.kind if isinstance(value, PyScalar) else type(value)
    return kind if kind in (bool, int, float, complex) else None


def is_number(value: object) -> TypeGuard[Number]:
    return kind_of(value) is not None


def is_int(value: object) -> TypeGuard[Int]:
    return kind_of(value) in (bool, int)


def known(value: object) -> Known | None:
    if isinstance(value, PyInt):
        return Known(facts().value(value.value), value.value) if facts().known(value.value) else None
    if isinstance(value, PyFloat | PyComplex | PyWide):
        return value.known
    if isinstance(value, Array):
        return None if value.entry_value is None or value.base is None else Known(value.entry_value, value.base)
    return None if isinstance(value, Symbolic) else Known(value, Constant(value))


def fixed(value: object) -> Any:
    """The value in this call, with a guard that holds the variant to it."""
    if isinstance(value, PyInt):
        return operator.index(value)
    if not isinstance(value, Symbolic):
        return value
    if (entry := known(value)) is None:
        raise NotConstant
    tracer().guard("equals", Apply(repr, (entry.term,)), repr(entry.value))  # tells -0.0 from 0.0, and admits NaN
    return entry.value


def evaluate_on_entry(function: Callable[..., object], *args: object) -> Known | None:
    """`function(*args)` by Python itself, if all of them are known. Guards that it raises nothing in later calls."""
    entries = [entry for entry in map(known, args) if entry is not None]
    if len(entries) < len(args):
        return None
    terms = tuple(entry.term for entry in entries)
    try:
        result = Known(function(*(entry.value for entry in entries)), Apply(function, terms))
    except Exception as error:
        # Inside a branch on data this becomes compiled code that raises, which suits only calls with the same error.
        tracer().guard("is", Apply(_error_of, (Constant(function), *terms)), type(error))
        raise
    tracer().guard("type", result.term, type(result.value))
    return result


def _error_of(function: Callable[..., object], *args: object) -> type[Exception] | None:
    try:
        function(*args)
    except Exception as error:
        return type(error)
    return None


def entry_scalar(entry: Known, name: str = "k") -> int | PyInt | PyWide:
    """A bool or an int that is known on entry."""
    if _is_upper_half(entry.value):  # such as the state of a 64-bit generator, which is new in each call
        tracer().guard("is", Apply(_is_upper_half, (entry.term,)), True)
        bits = facts().define(
            name, entry.value - 2 * INT_LIMIT, Apply(operator.sub, (entry.term, Constant(2 * INT_LIMIT)))
        )
        return PyWide(Wide((bits,), INT_LIMIT, 2 * INT_LIMIT - 1), entry)
    if isinstance(entry.value, bool) or not -INT_LIMIT <= entry.value < INT_LIMIT:
        tracer().guard("equals", entry.term, entry.value)
        whole: int = entry.value
        return whole
    value = facts().define(name, entry.value, entry.term)
    facts().at_least(sizes.minimum(value + INT_LIMIT, INT_LIMIT - 1 - value), 0)
    return PyInt(value)


def _is_upper_half(value: int) -> bool:
    return INT_LIMIT <= value < 2 * INT_LIMIT


def from_wide(value: Wide) -> int | PyInt | PyWide:
    """An ordinary int, if its range allows."""
    if value.low < -INT_LIMIT or value.high >= INT_LIMIT:
        return PyWide(value)
    bits = cast(limbs.as_array(value.limbs[0]), INT64)
    return value.low if value.low == value.high else PyInt(bounded(bits, value.low, value.high))


def bounded(value: Array, low: int | None, high: int | None) -> Size:
    """A size for an `int64` scalar. It has a symbol of its own, as these bounds may hold only where it is used."""
    node, key = value.read(), ("bounded", value.read(), low, high)
    if (symbol := tracer().recall(key)) is None:
        tracer().remember(key, symbol := Symbol(node.origin.name or "k", low, high))
        tracer().emit("bind", (node,), INT64, (), symbol=symbol)
        tracer().remember(("from data", symbol), True)
    return sizes.size(symbol)


def int_size(value: Any) -> Size:
    """The size of a Python int or bool."""
    if isinstance(value, PyWide) and value.known:
        whole = entry_scalar(value.known)
        return whole.value if isinstance(whole, PyInt) else sizes.size(int(whole))
    if isinstance(value, PyWide):
        require(value.value.fits(signed=True), NeedsPython, OUTGROWN)
        return bounded(cast(limbs.as_array(value.value.limbs[0]), INT64), 0 if value.value.low >= 0 else None, None)
    if isinstance(value, PyBool):
        return layout.bind(cast(value.value, INT64).read(), "flag", 0, 1)
    return value.value if isinstance(value, PyInt) else sizes.size(int(value))


def within(value: Size, low: int, high: int) -> bool:
    if facts().known(value):
        return facts().at_least(sizes.minimum(value - low, high - value), 0)
    return facts().always_at_least(value, low) and facts().always_at_least(high, value)


def refuse_wrapping_bound(bound: Size) -> None:
    """Loop bounds are computed in int64, so `sys.maxsize` as a limit leaves no room to add one or to round up."""
    has_users_int = any(symbol.lower is None for symbol in bound.symbols)
    if has_users_int and not bound.symbol and facts().known(bound) and not within(bound, -INT_LIMIT, INT_LIMIT - 1):
        raise Unsupported("a bound of this loop is too near the limit of 64-bit integers. Use a smaller one")
    if any(symbol.lower in (None, -INT_LIMIT) and not facts().known(symbol.size) for symbol in bound.symbols):
        beyond_int64(PyInt(bound))  # it comes from data, so this is checked when it is computed


def beyond_int64(number: PyInt) -> bool:
    """Whether int64 arithmetic would get this wrong. Sums and products may wrap on the way, as that cancels out.

    What cannot be decided on entry is checked when it is computed.
    """
    value = facts().normal(number.value)
    parts = [side for atom in value.compounds() for side in (atom.left, atom.right)] + [value]
    risky = [part for part in parts if part.symbol is None and not within(part, -INT_LIMIT, INT_LIMIT - 1)]
    if any(map(facts().known, risky)):
        return True
    for part in risky:
        if not tracer().recall(("fits int64", part)):
            require(_fits_int64(part), NeedsPython, OUTGROWN)
            tracer().remember(("fits int64", part), tracer().predicate is None)
    return False


def _fits_int64(value: Size) -> Array:
    slope, rest = value.split(value.atoms[0])
    if slope.constant and rest.constant is not None:  # solve for the one unknown
        step, offset = slope.constant, rest.constant
        ends = [Fraction(end - offset, step) for end in (-INT_LIMIT, INT_LIMIT - 1)]
        low, high = math.ceil(min(ends)), math.floor(max(ends))
        unknown, tests = positions((), sizes.size(value.atoms[0])), []
        if low > -INT_LIMIT:
            tests.append(unknown >= low)
        if high < INT_LIMIT - 1:
            tests.append(unknown <= high)
        return reduce(operator.and_, tests or [constant(True, BOOL)])
    terms = []  # in float64, with a margin for its rounding
    for monomial, factor in value.terms:
        factors = [cast(positions((), sizes.size(atom)), FLOAT64) for atom in monomial]
        if factor != 1 or not factors:
            factors.append(constant(factor, FLOAT64))
        terms.append(reduce(operator.mul, factors))
    return abs(reduce(operator.add, terms)) < float(INT_LIMIT - 2**20)


def to_array(value: Number | SeveralTypes, dtype: DType) -> Array:
    """A Python number as a NumPy scalar, or NumPy's error if it does not fit."""
    if isinstance(value, SeveralTypes):
        return value.converted(dtype)
    if isinstance(value, PyScalar) and dtype in value.converted:
        return value.converted[dtype]
    if isinstance(value, PyScalar) and dtype.kind in "fc" and FLOAT64 in value.converted:
        return cast(value.converted[FLOAT64], dtype)
    if isinstance(value, PyWide):
        return _wide_to_array(value, dtype)
    if isinstance(value, PyInt):
        if INT64 not in value.converted and beyond_int64(value):
            return constant(fixed(value), dtype)
        whole = value.converted[INT64] if INT64 in value.converted else positions((), value.value)
        if dtype.kind in "iu" and dtype != INT64:
            _require_range(value, whole, dtype)
        return cast(cast(whole, FLOAT64) if dtype.kind in "fc" and _rounds_twice(value, dtype) else whole, dtype)
    if isinstance(value, PyFloat) and dtype.kind in "iu":
        return to_array(to_int(value), dtype)
    if isinstance(value, PyComplex) and dtype.kind not in "bc":
        raise TypeError("a Python complex number cannot become a real one")
    return cast(value.value, dtype) if isinstance(value, PyFloat | PyComplex | PyBool) else constant(value, dtype)


def _wide_to_array(number: PyWide, dtype: DType) -> Array:
    value = number.value
    if dtype == BOOL:
        return limbs.compare("not_equal", value, Wide.of(0))
    if dtype.kind not in "fc" and dtype != UINT64:
        return to_array(python_int(int_size(PyWide(value))), dtype)
    word = value if dtype == UINT64 else limbs.absolute(value)
    if not word.is_unsigned_word:
        require(word.fits(signed=False), NeedsPython, OUTGROWN)
    bits = limbs.as_array(word.limbs[0])
    if dtype == UINT64:
        return bits
    real = cast(bits, FLOAT64)
    return cast(real if value.low >= 0 else apply("where", limbs.as_array(value.sign) == 0, real, -real), dtype)


def _rounds_twice(value: PyInt, dtype: DType) -> bool:
    """An int becomes a float64 first. That changes no extent or index, and is left out to keep the C plain."""
    is_count = all(symbol.lower is not None for symbol in value.value.symbols)
    return not (dtype == FLOAT32 and is_count and within(value.value, -(2**53), 2**53))


def _require_range(value: PyInt, whole: Array, dtype: DType) -> None:
    low, high = int(np.iinfo(dtype).min), min(int(np.iinfo(dtype).max), INT_LIMIT - 1)
    # A branch may imply the lower bound, although this call's value is below it and so never takes that branch.
    if not within(value.value, -INT_LIMIT if facts().evident(value.value - low) else low, high):
        if facts().known(value.value):
            raise OverflowError(f"Python integer out of bounds for {dtype}")
        above = apply("greater_equal", whole, constant(low, INT64))
        below = apply("less_equal", whole, constant(high, INT64))
        message = f"Python integer {{}} out of bounds for {dtype}"
        layout.check(apply("bitwise_and", above, below).read(), OverflowError, message, whole.read())


def from_array(value: Array) -> int | PyScalar:
    """A 0-d array's `item()`."""
    convert = {"b": bool, "f": float, "c": complex}.get(value.dtype.kind, int)
    entry = evaluate_on_entry(convert, value)
    if convert is complex:
        return PyComplex(_widened(value, COMPLEX128), entry)
    if convert is float:
        return PyFloat(_widened(value, FLOAT64), entry)
    if entry is not None:
        return entry_scalar(entry)
    if convert is bool:
        return PyBool(apply("copy", value))
    whole = apply("cast", value, dtype=INT64)
    if value.dtype.itemsize < 8:
        limits = np.iinfo(value.dtype)
        return python_int(layout.bind(whole.read(), "k", int(limits.min), int(limits.max)))
    if value.dtype.kind == "u":
        return PyWide(Wide((_widened(value, UINT64),), 0, limbs.FULL))
    return python_int(layout.bind(whole.read() if value.dtype != INT64 else value.read(), "k"))


def _widened(value: Array, dtype: DType) -> Array:
    return value if value.scalar and value.dtype == dtype else apply("cast", value, dtype=dtype)


@overload
def as_python(value: float | np.generic | PyScalar | SeveralTypes | Array) -> float | PyScalar | SeveralTypes: ...
@overload
def as_python(value: object) -> object: ...
def as_python(value: object) -> object:
    """A NumPy scalar or 0-d array as a Python number. Anything else stays as it is."""
    if isinstance(value, SeveralTypes):
        return value.as_python()
    if isinstance(value, Array):
        return from_array(only_element(value, TypeError) if value.ndim else value)
    return value.item() if isinstance(value, np.generic) else value


def only_element(array: Array, error: type[Exception]) -> Array:
    """An array with axes is used as a number, which older versions of NumPy allow if it has one element."""
    message = "only 0-dimensional arrays can be converted to scalars"
    if not installed.converts_arrays_of_one_element():
        raise error(message)
    for extent in array.sizes:
        layout.require_equal(extent, sizes.ONE, message, error)
    return layout.view(array, [sizes.ZERO] * array.ndim, ())


def require(condition: Array, error: type[Exception], message: str) -> None:
    layout.check(condition.read(), error, message)


def to_int(value: PyFloat, rounding: Callable[[float], int] = math.trunc) -> int | PyScalar:
    if (entry := evaluate_on_entry(rounding, value)) is not None:
        return entry_scalar(entry)
    real = value.value
    require(apply("equal", real, real), ValueError, "cannot convert float NaN to integer")
    require(abs(real) != math.inf, OverflowError, "cannot convert float infinity to integer")
    require(abs(real) < float(INT_LIMIT), NeedsPython, OUTGROWN)
    whole = apply("rint" if rounding is round else rounding.__name__, real)
    return from_array(cast(whole, INT64))


def truth(value: object) -> bool | PyBool:
    if isinstance(value, PyBool):
        return value
    if isinstance(value, SeveralTypes):
        return value.truth()
    if isinstance(value, Sized):
        return value._truth()
    if isinstance(value, PyScalar):
        return truth(value != 0)
    if not isinstance(value, Array):
        return bool(value)
    if not all(facts().equal(extent, 1) for extent in value.sizes):
        raise ValueError("the truth value of an array with more than one element is ambiguous")
    if (entry := evaluate_on_entry(bool, value)) is not None:
        return bool(entry_scalar(entry))
    element = layout.view(value, [sizes.ZERO] * value.ndim, ()) if value.ndim else value
    return PyBool(apply("copy", cast(element, BOOL)))


def negate(value: bool | PyBool) -> bool | PyBool:
    if isinstance(value, bool):
        return not value
    return PyBool(apply("invert", value.value), None if value.nonnegative is None else -value.nonnegative - 1)
