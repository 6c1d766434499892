"""What the installed NumPy does, where that depends on its version, its BLAS or the CPU. Each is found by trial."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np

from polyjit.ir.dtypes import DType, part_of


def _raises(error: type[Exception], trial: Callable[[], object]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            trial()
    except error:
        return True
    return False


@cache
def where_wraps_python_ints() -> bool:
    """Before NumPy 2.5, a choice that does not fit the dtype wraps around."""
    return not _raises(OverflowError, lambda: np.where(True, np.int8(0), 1000))


@cache
def cross_takes_plane_vectors() -> bool:
    """Before NumPy 2.5."""
    return not _raises(ValueError, lambda: np.cross([1, 0], [0, 1]))


@cache
def size_takes_several_axes() -> bool:
    """From NumPy 2.4."""
    return not _raises(TypeError, lambda: operator.call(np.size, [1], (0,)))  # type: ignore[arg-type, unused-ignore]


@cache
def converts_arrays_of_one_element() -> bool:
    """Before NumPy 2.4, `float` and the like take an array of any rank that has one element."""
    return not _raises(TypeError, lambda: float(np.ones(1)))


@cache
def eigenvalues_may_be_real() -> bool:
    """Whether `eig` drops imaginary parts that are all zero."""
    return np.linalg.eigvals(np.eye(2)).dtype.kind == "f"


@cache
def quantiles_are_weak() -> bool:
    """From NumPy 2.4, a Python number keeps its precision as a quantile of float32 data, and leaves the dtype alone."""
    data = np.array([0, 1, 2**30], np.float32)
    found = np.quantile(data, 0.5 + 2**-30), np.percentile(data, 50)
    return bool(found[0] > 1) and all(value.dtype == np.float32 for value in found)


@cache
def dot_skips_zero(dtype: DType) -> bool:
    """Whether `dot` hands a scalar factor to a BLAS routine that, for zero, never reads the array."""
    with np.errstate(all="ignore"):
        return bool(np.dot(np.full(2, np.inf, dtype), dtype.type(0))[0] == 0)


@cache
def fuses_complex_product(dtype: DType, of_scalars: bool) -> bool:
    """Whether `(x + iy) * (u + iv)` adds `x * u` and `x * v` without rounding them, by fused multiply-adds."""
    x = 1 + np.finfo(part_of(dtype)).eps  # its square is not exact
    z = np.full(16, complex(x, x), dtype)
    return bool((z[0] * z[0] if of_scalars else (z * z)[0]).real != 0)
