"""Histograms: a bin for each value, and a scatter. One more bin takes the values that are outside.

Rules such as "auto", and the rare types, are left to NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType
from polyjit.ir.sizes import OPERANDS, Size, size
from polyjit.ops.core import layout, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_operand, as_size, is_integer, promoted
from polyjit.ops.core.operands import Flag, Operand, Scalar
from polyjit.ops.core.primitives import cast, constant
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import masks
from polyjit.ops.numpy.delegation import FROM_DATA, Shapes, delegate, delegate_one, trial
from polyjit.ops.numpy.elementwise import where

Limits = Sequence[Scalar] | None  # the argument `range`

_MOST_BINS = 1 << 24  # up to here a float32 counts them exactly


def _is_plain(*arrays: Array) -> bool:
    return all(array.dtype.kind in "iuf" and array.dtype != FLOAT16 for array in arrays)


def _is_range(limits: object) -> bool:
    if not isinstance(limits, tuple | list):
        return limits is None
    return len(limits) == 2 and all(_is_plain(as_array(x)) and not as_array(x).ndim for x in limits)


def _is_count(bins: Operand | None) -> bool:
    return is_integer(bins) and facts().known(as_size(bins)) and facts().at_least(_MOST_BINS, as_size(bins))


def _is_edges(bins: object) -> bool:
    if isinstance(bins, str) or is_integer(bins) or not _is_plain(edges := as_array(bins)) or edges.ndim != 1:
        return False
    return facts().known(edges.sizes[0]) and facts().at_least(edges.sizes[0], 2)


def _outer_edges(values: Array, limits: Limits) -> tuple[Array, Array]:
    """In the type in which `linspace` computes."""
    if limits is None:
        count = scalars.python_int(sizes.product(values.sizes))
        ends = (
            primitives.reduce("minimum", values, range(values.ndim)),
            primitives.reduce("maximum", values, range(values.ndim)),
        )
        limits = [where(count == 0, constant(k, values.dtype), end) for k, end in enumerate(ends)]
    dtype = promoted(*map(as_operand, limits))
    first, last = (as_array(limit, dtype if dtype.kind == "f" else FLOAT64) for limit in limits)
    scalars.require(~(first > last), ValueError, "max must be larger than min in range parameter")
    scalars.require(xp.isfinite(first) & xp.isfinite(last), ValueError, "the range of a histogram is not finite")
    return where(first == last, first - 0.5, first), where(first == last, last + 0.5, last)


def _given_edges(bins: Operand) -> Array:
    edges = xp.asarray(bins)
    scalars.require(~(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically")
    return edges


class _EvenBins:
    def __init__(self, values: Array, bins: Operand, limits: Limits, dtype: DType) -> None:
        self._count = as_size(bins)
        layout.require_at_least(self._count, 1, ValueError, "`bins` must be positive")
        self._first, self._last = _outer_edges(values, limits)
        self._limits, self._wide = limits, np.result_type(dtype, self._first.dtype)
        self.edges = xp.linspace(self._first, self._last, scalars.python_int(self._count + 1), dtype=dtype)
        scalars.require(~(self.edges[:-1] >= self.edges[1:]), ValueError, "too many bins for the range of the data")

    def _rounded(self, value: Array) -> Array:
        """To the precision of the edges, but in the one type in which all is computed."""
        return cast(cast(value, self.edges.dtype), self._wide)

    def _edge(self, number: Array) -> Array:
        """By the arithmetic of `linspace`, which has vectors where a gather of its result has none."""
        step = (self._last - self._first) / scalars.python_int(self._count)
        return self._rounded(cast(number, step.dtype) * step + self._first)

    def of(self, values: Array) -> Array:
        """A quotient finds the bin to within one, and its edges decide."""
        x, first, last = map(self._rounded, (values, self._first, self._last))
        count = as_array(scalars.python_int(self._count), self._wide)
        estimate = xp.floor((x - first) / (last - first) * count)
        number = where(
            x < self._edge(estimate), estimate - 1, where(x >= self._edge(estimate + 1), estimate + 1, estimate)
        )
        number = where(number > 0, where(number < count, number, count - 1), 0)
        inside = (x >= first) & (x <= last)
        if self._limits and values.dtype.kind in "iu" and values.dtype.itemsize == 8:  # which a float may round
            low, high = self._limits
            inside &= (low == high) | ((values >= low) & (values <= high))
        return cast(where(inside, number, count), INT32)


def _bin_among(edges: Array, values: Array) -> Array:
    count = edges.shape[0] - 1
    found = xp.searchsorted(edges, values, "right") - 1
    return where(found < 0, count, where((found == count) & (values == edges[-1]), count - 1, found))


def _tally(bins: Sequence[Array], counts: Sequence[Size], weights: Array | None) -> Array:
    update = constant(1, INT64) if weights is None else cast(weights, FLOAT64)
    totals = primitives.copy(layout.broadcast(constant(0, update.dtype), tuple(count + 1 for count in counts)))
    places = [cast(number, INT64) for number in bins]
    primitives.scatter(
        totals, tuple(map(size, OPERANDS[: len(bins)])), layout.broadcast(update, bins[0].sizes), places, "add"
    )
    return primitives.copy(layout.view(totals, sizes.identity_map(len(bins)), tuple(counts)))


def _optional(value: Operand | None) -> Array | None:
    return None if value is None else as_array(value)


def _edges(bins: Operand, found: Array) -> Array:
    """NumPy hands back the very array of edges that it was given."""
    return bins if isinstance(bins, Array) and bins.ndim == 1 else found


def _edge_type(values: Array, limits: Limits) -> DType:
    dtype = promoted(values, *map(as_operand, limits or ()))
    return dtype if dtype.kind == "f" else FLOAT64


@defines(np.histogram)
def histogram(
    a: Operand,
    bins: Operand = 10,
    range: Limits | None = None,
    density: Flag | None = None,
    weights: Operand | None = None,
) -> tuple[Array, Array]:
    values, weights = as_array(a), _optional(weights)
    is_plain = _is_plain(values) and values.ndim > 0 and (weights is None or weights.dtype in (FLOAT32, FLOAT64))
    # With weights and edges NumPy takes differences of a running sum, so one infinite weight spoils the later bins.
    is_even = is_plain and _is_count(bins) and _is_range(range)
    if not is_even and not (is_plain and weights is None and _is_edges(bins)):
        return _histogram_in_python(values, bins, range, density, weights)
    if weights is not None:
        if weights.ndim != values.ndim:
            raise ValueError("weights should have the same shape as a")
        for pair in zip(weights.sizes, values.sizes, strict=True):
            layout.require_equal(*pair, "weights should have the same shape as a")
    else:
        values = masks.in_one_run(layout.permute(values, layout.memory_order(values)))
    if is_even:
        even = _EvenBins(values, bins, range, _edge_type(values, range))
        edges, found = even.edges, even.of(values)
    else:
        found = _bin_among(edges := _given_edges(bins), values)
    counts = _tally([found], [edges.sizes[0] - 1], weights)
    counts = counts if weights is None else cast(counts, weights.dtype)
    return counts / cast(xp.diff(edges), FLOAT64) / xp.sum(counts) if density else counts, edges


def _histogram_in_python(
    values: Array, bins: Operand, limits: Limits, density: Flag | None, weights: Array | None
) -> tuple[Array, Array]:
    shapes: Shapes = [(FROM_DATA,), (FROM_DATA,)]
    if not isinstance(bins, str):
        edges = as_array(bins).sizes[0] if as_array(bins).ndim else as_size(bins) + 1
        layout.require_at_least(edges, 1, ValueError, "`bins` must be positive")
        shapes = [(edges - 1,), (edges,)]
    counts, found = delegate(np.histogram, shapes, values, bins, limits, bool(density), weights)
    return counts, _edges(bins, found)


@defines(np.histogram_bin_edges)
def histogram_bin_edges(a: Operand, bins: Operand = 10, range: Limits | None = None) -> Array:
    values = as_array(a)
    if _is_plain(values) and values.ndim and _is_count(bins) and _is_range(range):
        return _EvenBins(values, bins, range, _edge_type(values, range)).edges
    return _edges(bins, delegate_one(np.histogram_bin_edges, (FROM_DATA,), values, bins, range))


@defines(np.histogram2d)
def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Any = None,
    density: Flag | None = None,
    weights: Operand | None = None,
) -> tuple[Array, ...]:
    if isinstance(bins, Array) and bins.ndim:
        # Spelled out, because the trial's array has two elements, which NumPy takes for two counts.
        bins = list(bins) if bins.ndim > 1 or bins.shape[0] <= 2 else [bins, bins]
    is_pair = isinstance(bins, list | tuple) and len(bins) == 2
    vectors = [as_array(x), as_array(y), *([] if weights is None else [as_array(weights)])]
    each, limits = list(bins) if is_pair else [bins, bins], [None, None] if range is None else range
    is_plain = _is_plain(*vectors) and all(vector.ndim == 1 for vector in vectors)
    has_limits = isinstance(limits, list | tuple) and len(limits) == 2 and all(map(_is_range, limits))
    if not (is_plain and has_limits and all(_is_count(b) or _is_edges(b) for b in each)):
        shapes = [(FROM_DATA, FROM_DATA), (FROM_DATA,), (FROM_DATA,)]
        counts, *edges = delegate(np.histogram2d, shapes, *vectors[:2], bins, range, bool(density), _optional(weights))
        return counts, *(map(_edges, bins, edges) if is_pair else edges)
    for vector in vectors[1:]:
        layout.require_equal(vector.sizes[0], vectors[0].sizes[0], "x, y and the weights must have the same length")
    points = [cast(vector, promoted(*vectors[:2])) for vector in vectors[:2]]
    edges = [_axis_edges(*axis) for axis in zip(points, each, limits, strict=True)]
    found = [_bin_among(*axis) for axis in zip(edges, points, strict=True)]
    counts = cast(_tally(found, [axis.sizes[0] - 1 for axis in edges], _optional(weights)), FLOAT64)
    if density:
        counts = counts / xp.diff(edges[0])[:, None] / xp.diff(edges[1]) / xp.sum(counts)
    return orders.as_in_trial(counts, trial(np.histogram2d, [0], [0], 2, density=bool(density))[0]), *edges


def _axis_edges(values: Array, bins: Operand, limits: Limits) -> Array:
    if not is_integer(bins):
        return _given_edges(bins)
    layout.require_at_least(as_size(bins), 1, ValueError, "`bins` must be positive")
    return xp.linspace(*_outer_edges(values, limits), scalars.python_int(as_size(bins) + 1))
