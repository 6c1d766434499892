"""`datetime64` and `timedelta64`, as int64 ticks. NumPy itself decides the unit of each result.

NaT is the least int64. It sorts last, so whatever orders times works on `ticks - 1`, where it has wrapped to the top.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, partialmethod
from typing import ClassVar

import numpy as np

from polyjit.capture.values import calendar
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.overlays import Overlay
from polyjit.capture.values.protocol import Form, Parts, Results, Value, describe_parts
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import FLOAT64, INT64, DType
from polyjit.ir.interface import Apply, Constant, Source, Term
from polyjit.ir.sizes import Shape
from polyjit.ops.core import primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, is_symbolic, require_cast
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import tracer

NAT = -(2**63)
_NOT_ALL_TIMES = "times are joined with other values; give them all one dtype with `astype`"

_function: Callable[..., object]


class Times(Overlay):
    DEFINITIONS: ClassVar[dict[object, Definition]] = {}
    METHODS: ClassVar[dict[str, Definition]] = {}

    def __init__(self, ticks: Array, dtype: DType, source: Term | None = None) -> None:
        self._ticks, self._dtype, self._source = ticks, dtype, source
        self._type = dtype.type if ticks.scalar else np.ndarray

    @property
    def _sizes(self) -> Shape:
        return self._ticks.sizes

    def _take_apart(self) -> Parts:
        dtype = self._dtype
        form = Form(self._type, (dtype,), lambda items: Times(as_array(items[dtype]), dtype), partial(_as_times, dtype))
        return form, [self._ticks]

    def _result(self, results: Results) -> Term:
        return self._source or describe_parts(self._take_apart(), results)

    @classmethod
    def convert(cls, value: Value, dtype: DType) -> Times:
        if isinstance(value, Times):
            return value if value._dtype == _in_unit(dtype, value._dtype) else value._in(dtype)
        if isinstance(value, list | tuple) and is_symbolic(value):
            items = [item if isinstance(item, Times) else cls.convert(item, dtype) for item in value]
            return cls.convert(join(np.stack, items), dtype)
        if is_symbolic(value):
            numbers = as_array(value)
            ticks = primitives.cast(numbers, INT64)
            return cls(xp.where(xp.isnan(numbers), NAT, ticks)[()] if numbers.dtype.kind == "f" else ticks, dtype)
        real = _constant(partial(np.array, dtype=dtype), value)
        return cls(primitives.constant(real.view(INT64), INT64), real.dtype)

    def _in(self, dtype: DType) -> Times:
        dtype = _in_unit(dtype, self._dtype)
        ticks = self._ticks if dtype.kind != self._dtype.kind else calendar.converted(self._ticks, self._dtype, dtype)
        return Times(ticks if ticks is self._ticks else _unless(_is_nat(self._ticks), NAT, ticks), dtype)

    def __getitem__(self, key: object) -> Times:
        return Times(self._ticks[key], self._dtype)

    def __setitem__(self, key: object, value: Value) -> None:
        self._ticks[key] = Times.convert(value, self._dtype)._ticks

    def __getattr__(self, name: str) -> Value:
        return Times(self._ticks.T, self._dtype) if name == "T" else super().__getattr__(name)

    def _operate(self, ufunc: np.ufunc, *others: Value, is_reflected: bool = False) -> Value:
        return _compute(ufunc, *others, self) if is_reflected else _compute(ufunc, self, *others)

    def _update(self, ufunc: np.ufunc, other: Value) -> Value:
        result = _compute(ufunc, self, other)
        if self._ticks.scalar:
            return result
        require_cast(result._dtype if isinstance(result, Times) else result.dtype, self._dtype, "same_kind")
        self[...] = result
        return self


Overlay.KINDS |= {"m": Times, "M": Times}


def admit(value: np.ndarray | np.generic, source: Source | Constant) -> Times:
    """An array or a scalar of the caller's."""
    tracer().guard("type", source, type(value))
    tracer().guard("equals", source.attribute("dtype"), value.dtype)
    ticks = Source("result", Apply(_as_times, (Constant(INT64), source)), label=source.label)
    return Times(as_array(admission().admit(_as_times(INT64, value), ticks)), value.dtype, source)


def _as_times(dtype: DType, ticks: np.ndarray | np.generic) -> Value:
    return ticks.view(dtype)


def _constant(make: Callable[..., np.ndarray | np.generic], value: Value) -> np.ndarray | np.generic:
    if any(word in repr(value).lower() for word in ("'now'", "'today'")):
        raise Unsupported("the present time is read as a `datetime64`; do that before the call")
    if not isinstance(value, str | int | float | np.generic | list | tuple | None):
        kind = getattr(value, "_type", type(value))
        raise Unsupported(f"a `{kind.__name__}` is used as a time; make it a `np.datetime64` before the call")
    return make(value)


def _in_unit(dtype: DType, like: DType) -> DType:
    """A dtype without a unit takes that of the value."""
    return like if np.datetime_data(dtype)[0] == "generic" and dtype.kind == like.kind else dtype


def _is_nat(ticks: Array) -> Array:
    return ticks == NAT


def _unless(condition: Array, special: Value, value: Array) -> Array:
    return xp.where(condition, special, value)[()] if not value.ndim else xp.where(condition, special, value)


def scalar(kind: type, value: Value = None, unit: Value = None, /) -> Times:
    """`np.datetime64(...)` or `np.timedelta64(...)`."""
    dtype = np.dtype(kind) if unit is None else kind(0, unit).dtype
    if not is_symbolic(value):
        real = _constant(kind if unit is None else lambda given: kind(given, unit), value)
        return Times(primitives.constant(real.view(INT64), INT64), real.dtype)
    is_count = not isinstance(value, Times) and as_array(value).dtype.kind in "iu" and (unit or kind is np.timedelta64)
    if not (is_count or isinstance(value, Times)) or (times := Times.convert(value, dtype))._sizes:
        raise Unsupported(f"`np.{kind.__name__}` is supported for an integer with a unit, a string and another time")
    return times


# Arithmetic


def _sample(operand: Value) -> DType | type:
    """What `resolve_dtypes` takes for it."""
    kind = scalars.kind_of(operand)
    return operand._dtype if isinstance(operand, Times) else kind if kind in (int, float) else as_array(operand).dtype


def _compute(ufunc: np.ufunc, /, *operands: Value) -> Times | Array:
    *wanted, result = ufunc.resolve_dtypes((*map(_sample, operands), None))
    if any(dtype.kind not in "mMif" for dtype in wanted):
        raise Unsupported(f"`np.{ufunc.__name__}` of a time and a {wanted[-1]} is not supported")
    pairs = list(zip(operands, wanted, strict=True))
    values = [Times.convert(x, dtype)._ticks if dtype.kind in "mM" else as_array(x, dtype) for x, dtype in pairs]
    tests = [_is_nat(value) for value, dtype in zip(values, wanted, strict=True) if dtype.kind in "mM"]
    missing = tests[0] | tests[-1]
    if ufunc is np.isnat:
        return missing
    if result.kind == "b":
        plain = xp.of(ufunc)(*values)
        return plain | missing if ufunc is np.not_equal else plain & ~missing
    if result.kind == "f":
        return _unless(missing, np.nan, primitives.cast(values[0], FLOAT64) / primitives.cast(values[1], FLOAT64))
    if any(value.dtype.kind == "f" for value in values):
        real = registry.FUNCTIONS[np.multiply if ufunc is np.multiply else np.divide](*values)
        return Times(_unless(missing | ~xp.isfinite(real), NAT, primitives.cast(real, INT64)), result)
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        missing = missing | (values[1] == 0)
    if ufunc in (np.divide, np.floor_divide) and result.kind == "m":  # by a number, both round towards zero
        ticks = (values[0] - xp.fmod(*values)) // values[1]
    else:
        ticks = xp.of(ufunc)(*values)
    if result.kind == "i":
        return primitives.cast(_unless(missing, 0, ticks), result)  # to `np.longlong`
    return Times(_unless(missing, NAT, ticks), result)


_BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder,
}  # fmt: skip
_OTHERS = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute,
}  # fmt: skip
for _name, _ufunc in (_BINARY | _OTHERS).items():
    setattr(Times, f"__{_name}__", partialmethod(Times._operate, _ufunc))
for _name, _ufunc in _BINARY.items():
    setattr(Times, f"__r{_name}__", partialmethod(Times._operate, _ufunc, is_reflected=True))
    setattr(Times, f"__i{_name}__", partialmethod(Times._update, _ufunc))
for _ufunc in (*_BINARY.values(), *_OTHERS.values(), np.isnat, np.maximum, np.minimum):
    Times.defines(_ufunc)(partial(_compute, _ufunc))


# Conversions


@Times.defines(np.astype, method="astype")
def astype(x: Times | Array, dtype: DTypeOption) -> Value:
    if np.dtype(dtype).kind not in "mM":
        return (x._ticks if isinstance(x, Times) else x).astype(dtype)
    times = Times.convert(x, np.dtype(dtype))
    return times if times._ticks.scalar else Times(primitives.copy(times._ticks), times._dtype)


@Times.defines(method="view")
def view(x: Times | Array, dtype: DTypeOption) -> Value:
    ticks = x._ticks if isinstance(x, Times) else x
    if np.dtype(dtype).kind in "mM":
        return Times(ticks.view(INT64), np.dtype(dtype))
    return ticks.view(dtype)


@Times.defines(np.asarray)
def asarray(a: Value, dtype: DTypeOption = None) -> Times | Array:
    if dtype is not None and np.dtype(dtype).kind not in "mM":
        return xp.asarray(_array_of_times(a)._ticks, dtype)
    return _array_of_times(a if dtype is None else Times.convert(a, np.dtype(dtype)))


def _array_of_times(times: Value) -> Times:
    if isinstance(times, list | tuple):
        return join(np.stack, list(map(_array_of_times, times)))
    if not isinstance(times, Times):
        raise Unsupported(_NOT_ALL_TIMES)
    return Times(xp.asarray(times._ticks), times._dtype) if times._ticks.scalar else times


@Times.defines(np.array)
def array(a: Value, dtype: DTypeOption = None) -> Value:
    result = asarray(a, dtype)
    return (
        Times(primitives.copy(result._ticks), result._dtype) if isinstance(result, Times) else primitives.copy(result)
    )


def _filled(function: object, shape: Integers, dtype: DTypeOption) -> Times:
    return Times(registry.FUNCTIONS[function](shape, INT64), np.dtype(dtype))


for _function in (np.zeros, np.empty, np.ones):
    Times.defines(_function)(partial(_filled, _function))


@Times.defines(np.full)
def full(shape: Value, fill_value: Value, dtype: DTypeOption = None) -> Times | Array:
    value = asarray(fill_value, dtype)
    return Times(xp.full(shape, value._ticks), value._dtype) if isinstance(value, Times) else xp.full(shape, value)


def _like(function: object, a: Times, dtype: DTypeOption = None) -> Value:
    if dtype is not None and np.dtype(dtype).kind not in "mM":
        return registry.FUNCTIONS[function](a._ticks, dtype)
    return Times(registry.FUNCTIONS[function](a._ticks), a._dtype if dtype is None else np.dtype(dtype))


for _function in (np.zeros_like, np.empty_like):
    Times.defines(_function)(partial(_like, _function))


@Times.defines(np.arange)
def arange(start: Value, stop: Value, step: Value = 1, dtype: DTypeOption = None) -> Times:
    given = [x._dtype for x in (start, stop, step) if isinstance(x, Times)]
    dtype = np.result_type(*given) if dtype is None else np.dtype(dtype)
    unit = np.dtype(dtype.str.replace("M", "m", 1))
    is_offset = dtype.kind == "M" and not (
        isinstance(stop, str) or (isinstance(stop, Times) and stop._dtype.kind == "M")
    )
    first, each = Times.convert(start, dtype)._ticks, Times.convert(step, unit)._ticks
    last = first + Times.convert(stop, unit)._ticks if is_offset else Times.convert(stop, dtype)._ticks
    scalars.require(~(_is_nat(first) | _is_nat(last) | _is_nat(each)) & (each != 0), ValueError, "arange: bad bounds")
    return Times(first + xp.arange(xp.maximum(-((first - last) // each), 0)) * each, dtype)


# Functions that move elements, or order them


def _alike(values: list[Value]) -> tuple[list[Array], DType]:
    if len(dtypes := [value._dtype for value in values if isinstance(value, Times)]) < len(values):
        raise Unsupported(_NOT_ALL_TIMES)
    dtype = np.result_type(*dtypes)
    return [Times.convert(value, dtype)._ticks for value in values], dtype


def _moved(definition: Definition, a: Times, /, *args: Value, **kwargs: Value) -> Times:
    if not isinstance(a, Times) or "out" in kwargs:
        raise Unsupported("a time is used as an index, a count or an output")
    return Times(registry.invoke(definition.__name__, definition, a._ticks, *args, **kwargs), a._dtype)


def _on_order(definition: Definition, gives_times: bool, a: Times, /, *args: Value, **kwargs: Value) -> Value:
    if "out" in kwargs or "initial" in kwargs:
        a._refuse("`out` or `initial`")
    result = definition(a._ticks - 1, *args, **kwargs)
    first, *others = result if isinstance(result, tuple) else [result]
    first = Times(first + 1, a._dtype) if gives_times else first
    return (first, *others) if others else first


for _name in ("copy", "reshape", "ravel", "take", "repeat", "transpose", "squeeze", "flip", "roll", "tile", "delete"):
    Times.defines(getattr(np, _name))(partial(_moved, registry.FUNCTIONS[getattr(np, _name)]))
for _name in ("copy", "reshape", "ravel", "flatten", "take", "repeat", "transpose", "squeeze"):
    Times.defines(method=_name)(partial(_moved, registry.METHODS[_name]))
for _name, _gives_times in {"sort": True, "unique": True, "max": True, "argsort": False, "argmax": False}.items():
    _definition = partial(_on_order, registry.FUNCTIONS[getattr(np, _name)], _gives_times)
    Times.defines(getattr(np, _name), method="" if _name in ("sort", "unique") else _name)(_definition)


@Times.defines(np.min, method="min")
def least(a: Times, axis: Integer | None = None, *, keepdims: Flag = False) -> Times:
    return Times(xp.min(a._ticks, axis, keepdims=keepdims), a._dtype)


@Times.defines(np.argmin, method="argmin")
def argmin(a: Times, axis: Integer | None = None) -> Array:
    return xp.argmin(a._ticks, axis)


@Times.defines(np.searchsorted, method="searchsorted")
def searchsorted(a: Value, v: Value, side: str = "left") -> Array:
    (ticks, wanted), _ = _alike([a, v])
    return xp.searchsorted(ticks - 1, wanted - 1, side)


def join(function: object, arrays: Iterable[Value], axis: Integer = 0) -> Times:
    ticks, dtype = _alike([asarray(item) if isinstance(item, list | tuple) else item for item in arrays])
    return Times(registry.FUNCTIONS[function](ticks, axis), dtype)


for _function in (np.concatenate, np.stack):
    Times.defines(_function)(partial(join, _function))


@Times.defines(np.append)
def append(arr: Value, values: Value) -> Times:
    ticks, dtype = _alike([asarray(arr), asarray(values)])
    return Times(xp.append(*ticks), dtype)


@Times.defines(np.where)
def where(condition: Value, x: Value, y: Value) -> Times:
    ticks, dtype = _alike([x, y])
    return Times(xp.where(condition, *ticks), dtype)


@Times.defines(np.clip, method="clip")
def clip(a: Value, low: Value, high: Value) -> Value:
    return _compute(np.minimum, _compute(np.maximum, a, low), high)


@Times.defines(np.diff)
def diff(a: Times, *, axis: Integer = -1, prepend: Value = None) -> Value:
    whole = a if prepend is None else join(np.concatenate, [_moved(xp.atleast_1d, _array_of_times(prepend)), a], axis)
    before = (slice(None),) * np.lib.array_utils.normalize_axis_index(operator.index(axis), len(whole._sizes))
    return _compute(np.subtract, whole[*before, 1:], whole[*before, :-1])


def _summed(function: object, a: Times, axis: Integer | None = None) -> Times:
    np.add.resolve_dtypes((a._dtype, a._dtype, None))  # dates cannot be added
    total, gaps = (registry.FUNCTIONS[function](part, axis) for part in (a._ticks, _is_nat(a._ticks)))
    return Times(_unless(gaps > 0, NAT, total), a._dtype)


for _function in (np.sum, np.cumsum):
    Times.defines(_function, method=_function.__name__)(partial(_summed, _function))


@Times.defines(np.mean, method="mean")
def mean(a: Times, axis: Integer | None = None) -> Value:
    return _compute(np.divide, _summed(np.sum, a, axis), xp.size(a._ticks, axis))
