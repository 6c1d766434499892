"""Which arrays NumPy leaves in the other byte order, so that `.dtype` and the results agree with it.

Every value is computed in the machine's order, and `Storage.swapped` only says how NumPy would keep it. Arithmetic
gives native results. The functions below, which move elements or make an array, may hand a byte order on. Their rules
are irregular (`round` keeps it for some dtypes and digits only), so NumPy is asked, on tiny arrays.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyjit.ir.dtypes import DType
from polyjit.ops.core import orders, primitives, registry, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.operands import Flag
from polyjit.ops.core.scalars import PyScalar

_NAMES = """
    array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite astype copy flatten ravel reshape
    empty zeros ones full ndarray empty_like zeros_like ones_like full_like arange linspace logspace geomspace
    eye identity tri indices fromiter fromfunction meshgrid diag diagflat imag byteswap
    take take_along_axis compress extract choose delete insert repeat tile resize roll pad fftshift ifftshift
    block concatenate stack hstack vstack sort partition unique unique_all unique_counts unique_inverse unique_values
    setdiff1d quantile nanquantile percentile nanpercentile round around nan_to_num piecewise ediff1d gradient
    einsum matrix_power cumsum cumprod nancumsum nancumprod trace cov corrcoef
"""
HANDS_ON = frozenset(_NAMES.split())
_LARGEST = 32  # of an integer argument in a trial, where it may be a length


def declared(array: Array) -> DType:
    """`array.dtype`, as NumPy has it."""
    return array.dtype.newbyteorder() if array.swapped else array.dtype


def attribute(array: Array, name: str) -> object:
    """`array.name`, for the user's code."""
    if name == "dtype":
        return declared(array)
    found = array.__getattr__(name)
    if name == "imag" and array.dtype.kind != "c" and not array.scalar:
        found.storage.swapped = array.swapped
    if name not in registry.METHODS or name in ("view", "tolist") or not (array.swapped or name in HANDS_ON):
        return found
    return partial(call, getattr(np.ndarray, name), registry.METHODS[name], name, array)


@registry.defines(method="byteswap")
def byteswap(array: Array, inplace: Flag = False) -> Array:
    result = primitives.apply("byteswap", array) if array.dtype.itemsize > 1 else primitives.copy(array)
    if not inplace:
        return primitives.as_scalar(result) if array.scalar else orders.as_c_or_fortran(primitives.copy(result), array)
    array[...] = result
    return array


def call(function: object, definition: registry.Definition, name: str, /, *args: object, **kwargs: object) -> object:
    """Runs our definition of one of NumPy's functions, and gives its new arrays the byte order that NumPy would."""
    operands = _arrays([*args, *kwargs.values()])
    hands_on = getattr(function, "__name__", "") in HANDS_ON
    if not any(array.swapped for array in operands) and not any(map(_is_swapped_dtype, (*args, *kwargs.values()))):
        return registry.invoke(name, definition, *args, **kwargs)
    native: Callable[[object], object] = _native if hands_on else lambda value: value  # the others refuse such a dtype
    result = registry.invoke(name, definition, *map(native, args), **{k: native(v) for k, v in kwargs.items()})
    results = _arrays(result)
    verdicts = [False] * len(results)
    if hands_on:
        dtype = inspect.signature(definition).bind(*args, **kwargs).arguments.get("dtype")
        usual = _is_swapped_dtype(dtype) if dtype is not None else bool(operands and operands[0].swapped)
        verdicts = _trial(function, args, kwargs, len(results)) or [
            usual and (dtype is not None or array.dtype == operands[0].dtype) for array in results
        ]
        is_same = isinstance(result, Array) and any(result.storage is array.storage for array in operands)
        if is_same and dtype is not None and result.swapped != usual and result.dtype.itemsize > 1:
            results = [result := primitives.copy(result)]  # a conversion that our native values did not need
    for array, swapped in zip(results, verdicts, strict=True):
        if not array.storage.external and all(array.storage is not operand.storage for operand in operands):
            array.storage.swapped = swapped and array.dtype.itemsize > 1
    return result


def _arrays(value: object) -> list[Array]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays(item)]
    return [value] if isinstance(value, Array) and not value.scalar else []


def _is_swapped_dtype(value: object) -> bool:
    if isinstance(value, str) and value[:1] in ("<", ">"):
        value = np.dtype(value) if value[1:].isalnum() else None
    return isinstance(value, np.dtype) and not value.isnative


def _native(value: Any) -> object:
    return np.dtype(value).newbyteorder("=") if _is_swapped_dtype(value) else value


def _trial(function: Any, args: tuple[object, ...], kwargs: dict[str, object], count: int) -> list[bool] | None:
    """Whether each of NumPy's results is swapped, or None if it does not take the stand-ins for these arguments."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = function(*map(_sample, args), **{name: _sample(value) for name, value in kwargs.items()})
    except Exception:
        return None
    parts = result if isinstance(result, tuple | list) else [result]
    verdicts = [not part.dtype.isnative for part in parts if isinstance(part, np.ndarray)]
    return verdicts if len(verdicts) == count else None


def _sample(value: object) -> object:
    if isinstance(value, Array):
        return np.ones((4 if value.ndim < 6 else 1,) * value.ndim, declared(value))[() if value.scalar else ...]
    if isinstance(value, list | tuple):
        return [*map(_sample, value)] if isinstance(value, list) else (*map(_sample, value),)
    if isinstance(value, PyScalar):
        value = entry.value if (entry := scalars.known(value)) else value.kind(1)
    if type(value) is int:
        return max(-_LARGEST, min(value, _LARGEST))
    if not (value is None or isinstance(value, bool | float | complex | str | type | np.dtype | np.generic)):
        raise TypeError("NumPy must not call or iterate one of our stand-ins")
    return value
