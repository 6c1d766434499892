"""Means, variances and their kin, and the forms of the reductions that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, FLOAT64, INT64
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, inexact, promoted, widened
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand, Whole
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import FUNCTIONS, defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.reductions import Axes, finish, reduced_axes
from polyjit.ops.numpy.ufuncs import as_mask, deliver


def _count(array: Array, axes: Axes, mask: Operand = True) -> Array:
    if mask is True:
        return python_int(sizes.product(array.sizes[axis] for axis in axes))
    return xp.sum(layout.broadcast(as_mask(mask), array.sizes), axes)


def _share(total: Array, count: Integer) -> Array:
    """A quotient in the type of the total."""
    if total.dtype.kind == "c":
        return primitives.join(*(_share(part, count) for part in primitives.parts(total)))
    wide = inexact(widened(total))
    return cast(wide / as_array(count, wide.dtype), total.dtype)


def squared_size(array: Array) -> Array:
    if array.dtype.kind != "c":
        return array * array
    real, imag = primitives.parts(array)
    return real * real + imag * imag


@defines(np.mean, method="mean")
def mean(
    a: Operand,
    axis: Integers | None = None,
    dtype: DTypeOption = None,
    out: Array | None = None,
    keepdims: Flag = False,
    *,
    where: Operand = True,
) -> Array:
    array = as_array(a)
    axes = as_axes(_counted_axis(array, axis, where), array.ndim)
    natural = array.dtype if array.dtype.kind in "fc" else FLOAT64
    natural = natural if out is None else np.promote_types(natural, out.dtype)
    total = xp.sum(array, axes, np.promote_types(natural, "f4") if dtype is None else dtype, where=where)
    result = _share(total, _count(array, axes, where))
    return finish(cast(result, natural) if dtype is None else result, axes, keepdims, out)


def _variance(
    skip_nan: bool,
    root: bool,
    /,
    a: Operand,
    axis: Integers | None = None,
    dtype: DTypeOption = None,
    out: Array | None = None,
    ddof: Operand = 0,
    keepdims: Flag = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: Operand | None = None,
) -> Array:
    """Two passes, as NumPy makes: the mean of squares less the square of the mean cancels badly."""
    array = as_array(a)
    axes = as_axes(_counted_axis(array, _nan_axis(array, axis) if skip_nan else axis, where), array.ndim)
    skip_nan = skip_nan and array.dtype.kind in "fc"
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously")
        ddof = correction
    mask = _not_nan(array, where) if skip_nan else where
    if mean is None:
        mean = xp.mean(array, axes, dtype, keepdims=len(axes) < array.ndim, where=mask)
    deviation = cast(array - mean, array.dtype) if skip_nan else array - mean
    squares = squared_size(deviation)
    if dtype is None and out is not None:
        dtype = np.promote_types(squares.dtype, out.dtype)
    total = xp.sum(squares, axes, dtype, where=mask)
    freedom = _count(array, axes, mask) - ddof
    if type(ddof) is not int or ddof > 0:
        freedom = xp.maximum(freedom, 0)
    result = _share(total, freedom)
    if skip_nan:
        result = xp.where(as_array(freedom) > 0, result, np.nan)[()]
    return finish(cast(xp.sqrt(result), result.dtype) if root else result, axes, keepdims, out)


for _root, _name in ((False, "var"), (True, "std")):
    defines(getattr(np, _name), method=_name)(partial(_variance, False, _root))
    defines(getattr(np, f"nan{_name}"))(partial(_variance, True, _root))


def _counted_axis(array: Array, axis: Integers | None, mask: Operand) -> Integers | None:
    """NumPy counts a mask with `sum`, which lets a 0-d array have one axis."""
    return axis if mask is True else reduced_axes(axis, array)


def _nan_axis(array: Array, axis: Integers | None) -> Integers | None:
    """On floats these functions count with `sum`, which lets a 0-d array have one axis."""
    is_lenient = not array.ndim and array.dtype.kind in "fc" and not isinstance(axis, tuple)
    return None if is_lenient and axis in (0, -1) else axis


def _not_nan(array: Array, mask: Operand) -> Operand:
    if array.dtype.kind not in "fc":
        return mask
    return array == array if mask is True else (array == array) & as_mask(mask)


@defines(np.nanmean)
def nanmean(
    a: Operand,
    axis: Integers | None = None,
    dtype: DTypeOption = None,
    out: Array | None = None,
    keepdims: Flag = False,
    *,
    where: Operand = True,
) -> Array:
    array = as_array(a)
    return mean(array, _nan_axis(array, axis), dtype, out, keepdims, where=_not_nan(array, where))


def _without_nan(a: Operand, value: float) -> Array:
    array = as_array(a)
    return where(xp.isnan(array), value, array) if array.dtype.kind in "fc" else array


def _replacing_nan(definition: Callable[..., Array], value: float) -> Callable[..., Array]:
    @wraps(definition, assigned=())  # for its signature
    def replaced(a: Operand, *args: object, **options: object) -> Array:
        return definition(_without_nan(a, value), *args, **options)

    return replaced


for _name, _neutral in (("sum", 0), ("prod", 1), ("cumsum", 0), ("cumprod", 1)):
    defines(getattr(np, f"nan{_name}"))(_replacing_nan(FUNCTIONS[getattr(np, _name)], _neutral))


def _nan_position(
    largest: bool, /, a: Operand, axis: Integers | None = None, out: Array | None = None, *, keepdims: Flag = False
) -> Array:
    scalars.require(~xp.all(xp.isnan(as_array(a)), axis), ValueError, "All-NaN slice encountered")
    find = xp.argmax if largest else xp.argmin
    return find(_without_nan(a, -np.inf if largest else np.inf), axis, out, keepdims=keepdims)


defines(np.nanargmax)(partial(_nan_position, True))
defines(np.nanargmin)(partial(_nan_position, False))


@defines(np.ptp)
def ptp(a: Operand, axis: Integers | None = None, out: Array | None = None, keepdims: Flag = False) -> Array:
    return deliver(xp.max(a, axis, keepdims=keepdims) - xp.min(a, axis, keepdims=keepdims), out)


@defines(np.count_nonzero)
def count_nonzero(a: Operand, axis: Integers | None = None, *, keepdims: Flag = False) -> Array:
    return xp.sum(as_array(a, BOOL), axis, INT64, keepdims=keepdims)


@defines(np.average)
def average(
    a: Operand,
    axis: Integers | None = None,
    weights: Operand | None = None,
    returned: Flag = False,
    *,
    keepdims: Flag = False,
) -> Array | tuple[Array, Array]:
    array = as_array(a)
    axes = reduced_axes(axis, array)
    if weights is None:
        result = mean(array, axes, keepdims=keepdims)
        scale = as_array(_count(array, axes), result.dtype)
    else:
        weights = _aligned(as_array(weights), array, None if axis is None else axes)
        dtype = promoted(inexact(array), weights)
        scale = xp.sum(weights, axes, dtype, keepdims=keepdims)
        scalars.require(scale != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = xp.sum(xp.multiply(array, weights, dtype=dtype), axes, keepdims=keepdims) / scale
    if not returned:
        return result
    return result, primitives.copy(layout.broadcast(scale, result.sizes)) if result.ndim else scale


def _aligned(weights: Array, array: Array, axes: Axes | None) -> Array:
    """Weights for the whole array, or for the reduced axes in the order that they were given."""
    whole = weights.ndim == array.ndim and (axes is None or len(axes) < array.ndim or weights.shape == array.shape)
    covered = tuple(range(array.ndim)) if whole or axes is None else axes
    for have, axis in zip(weights.sizes, covered, strict=True):
        layout.require_equal(have, array.sizes[axis], "the shape of the weights does not fit the array")
    in_order = layout.permute(weights, sorted(range(weights.ndim), key=covered.__getitem__))
    return layout.insert_axes(in_order, [axis for axis in range(array.ndim) if axis not in covered])


@defines(np.cov)
def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: Flag = True,
    bias: Flag = False,
    ddof: Whole | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: DTypeOption = None,
) -> Array:
    given = [as_array(part) for part in (m, y) if part is not None]
    if max(part.ndim for part in given) > 2 or (ddof is not None and as_array(ddof).dtype.kind not in "biu"):
        raise ValueError("the data has more than 2 dimensions, or ddof is no integer")
    dtype = np.result_type(promoted(*given), FLOAT64) if dtype is None else dtype
    rows = [xp.atleast_2d(xp.asarray(part, dtype)) for part in given]
    if not rowvar:  # NumPy leaves a `y` of one row as it is
        rows = [rows[0].T if given[0].ndim != 1 else rows[0], *(r.T if r.shape[0] != 1 else r for r in rows[1:])]
    if rows[0].shape[0] == 0:
        return xp.zeros((0, 0))
    data = xp.concatenate(rows) if y is not None else rows[0]
    ddof = int(not bias) if ddof is None else ddof
    frequency, reliability = (_observation_weights(w, data) for w in (fweights, aweights))
    if frequency is not None:
        scalars.require(frequency == xp.round(frequency), TypeError, "fweights must be integer")
    weights = frequency if reliability is None else reliability if frequency is None else frequency * reliability
    centre, total = average(data, 1, weights, returned=True)
    if weights is None:
        freedom = data.shape[1] - ddof
    else:
        freedom = total[0].real - ddof * (1 if reliability is None else xp.sum(weights * reliability) / total[0].real)
    data = cast(data - centre[:, None], data.dtype)
    products = xp.dot(data, (data if weights is None else data * weights).T.conj())
    return xp.squeeze(cast(products * xp.divide(1, xp.maximum(freedom, 0)), products.dtype))


def _observation_weights(given: Operand | None, data: Array) -> Array | None:
    if given is None:
        return None
    weights = as_array(given, FLOAT64)
    (length,) = weights.sizes
    layout.require_equal(length, data.sizes[1], "incompatible numbers of samples and weights", RuntimeError)
    scalars.require(~(weights < 0), ValueError, "weights cannot be negative")
    return weights


@defines(np.corrcoef)
def corrcoef(x: Operand, y: Operand | None = None, rowvar: Flag = True, *, dtype: DTypeOption = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    spread = xp.sqrt(xp.diagonal(covariance).real)
    result = covariance / spread[:, None] / spread[None, :]
    if result.dtype.kind == "c":
        return primitives.join(*(xp.clip(part, -1, 1) for part in primitives.parts(result)))
    return xp.clip(result, -1, 1)
