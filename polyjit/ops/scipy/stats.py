"""The densities and distribution functions of `scipy.stats`.

SciPy writes each distribution as a few formulas for valid arguments, such as `_pdf`. Its public methods shift and scale
around those, and pick out the valid elements. Here the formulas are traced as they are, so they follow the installed
SciPy, and the public part is a selection. A formula that cannot be traced is left to SciPy, as a library call.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from polyjit.errors import Unsupported
from polyjit.ir.dtypes import FLOAT64
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import Scope, tracer
from polyjit.ops.numpy.delegation import delegate_one
from polyjit.ops.numpy.elementwise import where

Lookup = Callable[[object], Definition | None]

# What each method gives below the support and above it. None is that end of the support itself.
_OUTSIDE: dict[str, tuple[float, float] | None] = {
    "pdf": (0, 0), "logpdf": (-np.inf, -np.inf), "pmf": (0, 0), "logpmf": (-np.inf, -np.inf),
    "cdf": (0, 1), "logcdf": (-np.inf, 0), "sf": (1, 0), "logsf": (0, -np.inf), "ppf": None, "isf": None,
}  # fmt: skip
METHODS = tuple(_OUTSIDE)
_TRACED_IF_DISCRETE = ("pmf", "logpmf", "cdf", "sf")


class _Traced(NDArrayOperatorsMixin):
    """An array that SciPy's Python can compute with, by NumPy's own protocols."""

    def __init__(self, array: Array, lookup: Lookup) -> None:
        self.array, self.dtype, self._lookup = array, array.dtype, lookup

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **kwargs: Any) -> object:
        (target,) = kwargs.pop("out", [None])
        result = self.__array_function__(ufunc if method == "__call__" else None, (), args, kwargs)
        if target is None or result is NotImplemented:
            return result
        target.array = primitives.cast(result.array, target.dtype)
        return target

    def __array_function__(
        self, function: object, types: object, args: Iterable[object], kwargs: Mapping[str, object]
    ) -> Any:
        if (definition := self._lookup(function)) is None or kwargs:
            return NotImplemented
        result = definition(*map(_untraced, args))
        return _Traced(result, self._lookup) if isinstance(result, Array) else NotImplemented

    def __array__(self, *args: object, **kwargs: object) -> Array:
        raise Unsupported("the formula needs a real array")

    __bool__ = __array__


def _untraced(value: Any) -> Array:
    return value.array if isinstance(value, _Traced) else value


def _student_logpdf(x: np.ndarray, df: np.ndarray) -> np.ndarray:
    special = sys.modules["scipy.special"]
    finite = np.log(special.poch(0.5 * df, 0.5)) - 0.5 * (np.log(df) + np.log(np.pi))
    normal: np.ndarray = -(x**2) / 2 - np.log(2 * np.pi) / 2
    student: np.ndarray = finite - (df + 1) / 2 * np.log1p(x * x / df)
    return np.where(df == np.inf, normal, student)


def _lognormal_logpdf(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    return np.where(x != 0, -(np.log(x) ** 2) / (2 * s**2) - np.log(s * x * np.sqrt(2 * np.pi)), -np.inf)


def _cauchy_logpdf(x: np.ndarray) -> np.ndarray:
    size = abs(x)
    tail = np.where(size < 1, np.log1p(size**2), 2 * np.log(size) + np.log1p((1 / size) ** 2))
    density: np.ndarray = -np.log(np.pi) - tail
    return density


# Common densities whose formulas in SciPy pick elements themselves.
_LOG_DENSITIES: dict[str, Callable[..., np.ndarray]] = {
    "t": _student_logpdf, "lognorm": _lognormal_logpdf, "cauchy": _cauchy_logpdf,
}  # fmt: skip


def evaluate(lookup: Lookup, distribution: Any, method: str, *values: object) -> Array:
    """A method of one of SciPy's own distributions. The values are the point, `loc`, `scale` and the shapes."""
    operands = [xp.asarray(value) for value in values]
    if any(operand.dtype.kind == "c" for operand in operands):
        raise Unsupported("a distribution of `scipy.stats` is given complex numbers")
    trace = partial(_traced, lookup, distribution, method, *operands)
    try:
        with tracer().inside(Scope()):
            trace()
    except Exception:  # whatever SciPy's Python makes of an array that it does not know
        shape = layout.broadcast_shapes(*(operand.sizes for operand in operands))
        x, loc, scale, *shapes = operands
        extra = [loc] if _is_discrete(distribution) else [loc, scale]
        return delegate_one(_Method(distribution, method), shape, x, *shapes, *extra)
    result = trace()
    return result if result.ndim else primitives.as_scalar(result)


class _Method:
    def __init__(self, distribution: Any, name: str) -> None:
        self.__module__, self.__name__ = f"scipy.stats.{distribution.name}", name
        self._bound = getattr(distribution, name)

    def __call__(self, *args: object) -> object:
        return self._bound(*args)


def _is_discrete(distribution: object) -> bool:
    return hasattr(distribution, "pmf")


def _overrides(distribution: object, name: str) -> bool:
    """Whether it has a method of its own, in place of the one that all distributions share."""
    return not next(kind for kind in type(distribution).__mro__ if name in vars(kind)).__name__.startswith("rv_")


def _traced(
    lookup: Lookup, distribution: Any, method: str, x: Array, loc: Array, scale: Array, *shapes: Array
) -> Array:
    def formula(function: Callable[..., object], *operands: Array) -> Any:
        result = function(*(_Traced(operand, lookup) for operand in (*operands, *shapes)))
        return tuple(map(_untraced, result)) if isinstance(result, tuple) else as_array(_untraced(result))

    is_discrete = _is_discrete(distribution)
    if _overrides(distribution, method) or (is_discrete and method not in _TRACED_IF_DISCRETE):
        raise Unsupported("this method has rules of its own")
    function = getattr(distribution, f"_{method}")
    if method.endswith("pdf") and (own := _LOG_DENSITIES.get(distribution.name)):
        function = own if method == "logpdf" else lambda *values: np.exp(own(*values))
    low, high = formula(distribution._get_support)
    tests = [formula(distribution._argcheck)] if _overrides(distribution, "_argcheck") else [a > 0 for a in shapes]
    is_valid = reduce(xp.logical_and, tests, scale > 0)

    if (outside := _OUTSIDE[method]) is None:
        is_inside = is_valid & (x > 0) & (x < 1)
        value = formula(function, where(is_inside, x, np.nan)) * scale + loc
        first, last = (low, high) if method == "ppf" else (high, low)
        ends = where(x == 0, first * scale + loc, where(x == 1, last * scale + loc, np.nan))
        return primitives.cast(where(is_inside, value, where(is_valid, ends, np.nan)), FLOAT64)

    x = x - loc if is_discrete else primitives.cast((x - loc) / scale, FLOAT64)
    if method.endswith("pmf"):
        is_inside = (x >= low) & (x <= high) & formula(distribution._nonzero, x)
    elif is_discrete:
        is_inside = (x >= low) & (x < high) & xp.isfinite(x)
    else:
        is_inside = formula(
            distribution._support_mask if method.endswith("pdf") else distribution._open_support_mask, x
        )
    # SciPy never shows a formula the other elements. NaN is what its functions pass over most safely.
    value = formula(function, where(is_valid & is_inside, x, np.nan))
    if is_discrete:
        value = value if method == "logpmf" else xp.clip(value, 0, 1)
    elif method.endswith("pdf"):
        value = value / scale if method == "pdf" else value - xp.log(scale)
    value = where(is_inside, primitives.cast(value, FLOAT64), where(x >= high, *map(float, outside[::-1])))
    return where(is_valid & (x == x), value, np.nan)
