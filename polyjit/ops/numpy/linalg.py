"""The linear algebra that is products and sums. Factorisations are in `routines`."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from polyjit.ir.sizes import size
from polyjit.ops.core import installed, layout, orders, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_axes, inexact, promoted
from polyjit.ops.core.operands import DTypeOption, Flag, Integer, Integers, Operand, Real
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.numpy import factorisations, products
from polyjit.ops.numpy.reductions import finish
from polyjit.ops.numpy.statistics import squared_size
from polyjit.ops.numpy.ufuncs import deliver, deliver_stack


@defines(np.tensordot, np.linalg.tensordot)
def tensordot(a: Operand, b: Operand, axes: Integer | list[Integers] | tuple[Integers, Integers] = 2) -> Array:
    left, right = as_array(a), as_array(b)
    if not isinstance(axes, list | tuple):
        count = operator.index(axes)
        axes = (range(-count, 0), range(count))
    summed = [as_axes(part, side.ndim) for part, side in zip(axes, (left, right), strict=True)]
    for j, k in zip(*summed, strict=True):
        layout.require_equal(left.sizes[j], right.sizes[k], "shape-mismatch for sum")
    last = range(-len(summed[0]), 0)
    left, right = xp.moveaxis(left, summed[0], last), xp.moveaxis(right, summed[1], last)
    rows = left.ndim - len(last)
    spread = layout.insert_axes(left, range(rows, rows + right.ndim - len(last)))
    shape = (*left.sizes[:rows], *right.sizes)
    return xp.asarray(products.contract(spread, right, shape, len(last), promoted(left, right)))


@defines(np.vecdot)
def vecdot(x1: Operand, x2: Operand, /, out: Array | None = None, *, axis: Integer = -1) -> Array:
    a, b = (xp.moveaxis(side, axis, -1) for side in (x1, x2))
    layout.require_equal(a.sizes[-1], b.sizes[-1], "the vectors differ in length")
    result = products.contract(a.conj(), b, layout.broadcast_shapes(a.sizes, b.sizes), 1, promoted(a, b))
    return deliver_stack(orders.as_from(result, np.vecdot, a, b), out, 0)


@defines(np.linalg.vecdot)
def _vecdot(x1: Operand, x2: Operand, /, *, axis: Integer = -1) -> Array:
    return vecdot(x1, x2, axis=axis)


def matvec(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
    matrices, vectors = as_array(x1), as_array(x2)
    if matrices.ndim < 2 or vectors.ndim < 1:
        raise ValueError("an operand does not have enough dimensions")
    return deliver_stack((matrices @ vectors[..., None])[..., 0], out, 1)


def vecmat(x1: Operand, x2: Operand, /, out: Array | None = None) -> Array:
    return matvec(xp.matrix_transpose(x2), as_array(x1).conj(), out)


if hasattr(np, "matvec"):  # since NumPy 2.2
    defines(np.matvec)(matvec)
    defines(np.vecmat)(vecmat)


@defines(np.linalg.outer)
def _outer_of_vectors(x1: Operand, x2: Operand, /) -> Array:
    if as_array(x1).ndim != 1 or as_array(x2).ndim != 1:
        raise ValueError("input arrays must be one-dimensional")
    return xp.outer(x1, x2)


@defines(np.linalg.multi_dot)
def multi_dot(arrays: Iterable[Operand], *, out: Array | None = None) -> Array:
    chain = [as_array(array) for array in arrays]
    if len(chain) < 3:
        first, second = chain
        return xp.dot(first, second, out)
    labels = [[k, k + 1] for k in range(len(chain))]
    ends = [label for label, array in ((0, chain[0]), (len(chain), chain[-1])) if array.ndim != 1]
    for k, array in enumerate(chain):
        if array.ndim == 1 and k in (0, len(chain) - 1):
            labels[k] = [max(k, 1)]
        if k:
            layout.require_equal(chain[k - 1].sizes[-1], array.sizes[0], "the shapes are not aligned")
    result = xp.einsum(*(part for pair in zip(chain, labels, strict=True) for part in pair), ends)
    return deliver(orders.as_c(result), out)


@defines(np.linalg.matrix_power)
def matrix_power(a: Operand, n: Integer) -> Array:
    matrix, count = as_array(a), operator.index(n)
    layout.require_equal(matrix.sizes[-2], matrix.sizes[-1], "the matrix must be square", np.linalg.LinAlgError)
    if count < 0:
        return matrix_power(as_array(factorisations.inv(matrix)), -count)
    if count < 2:
        return matrix if count else xp.full_like(matrix, xp.eye(matrix.shape[-1], dtype=matrix.dtype))
    half = matrix_power(matrix, count // 2)
    return half @ half @ matrix if count % 2 else half @ half


@defines(np.kron)
def kron(a: Operand, b: Operand) -> Array:
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return left * right
    rank = max(left.ndim, right.ndim)
    left, right = (layout.insert_axes(side, range(rank - side.ndim)) for side in (left, right))
    blocks = layout.insert_axes(left, range(1, 2 * rank, 2)) * layout.insert_axes(right, range(0, 2 * rank, 2))
    return xp.reshape(blocks, tuple(map(operator.mul, left.shape, right.shape)))


@defines(np.cross)
def cross(
    a: Operand, b: Operand, axisa: Integer = -1, axisb: Integer = -1, axisc: Integer = -1, axis: Integer | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    u: list[Array] = list(xp.moveaxis(a, axisa, 0))
    v: list[Array] = list(xp.moveaxis(b, axisb, 0))
    if not {len(u), len(v)} <= ({2, 3} if installed.cross_takes_plane_vectors() else {3}):
        raise ValueError("incompatible dimensions for cross product")

    def component(j: int, k: int) -> Array:
        """A vector in the plane has no third element, so a term with it is left out."""
        if j >= len(u) or k >= len(v):
            return -(u[k] * v[j])
        return u[j] * v[k] if k >= len(u) or j >= len(v) else u[j] * v[k] - u[k] * v[j]

    if len(u) == len(v) == 2:
        return xp.asarray(component(0, 1))
    product = xp.stack([component(1, 2), component(2, 0), component(0, 1)], -1)
    return xp.moveaxis(primitives.in_c_order(product), -1, axisc)


@defines(np.linalg.cross)
def _cross_in_space(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Array:
    for side in (x1, x2):
        layout.require_equal(as_array(side).sizes[axis], size(3), "both inputs must be 3-dimensional vectors")
    return cross(x1, x2, axis=axis)


@defines(np.trace, method="trace")
def trace(
    a: Operand,
    offset: Integer = 0,
    axis1: Integer = 0,
    axis2: Integer = 1,
    dtype: DTypeOption = None,
    out: Array | None = None,
) -> Array:
    return xp.sum(xp.diagonal(a, offset, axis1, axis2), -1, dtype, out)


defines(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))
defines(np.linalg.diagonal)(lambda x, /, *, offset=0: xp.diagonal(x, offset, -2, -1))


@defines(np.linalg.norm)
def norm(x: Operand, ord: Any = None, axis: Integers | None = None, keepdims: Flag = False) -> Array:
    array, ord = inexact(as_array(x)), scalars.fixed(ord)
    axes = as_axes(axis, array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return finish(_vector_norm(array, axes, 2 if ord is None else ord), axes, keepdims, None)
    matrices = xp.moveaxis(array, axes, (-2, -1))
    result = _vector_norm(array, axes, 2) if ord in (None, "fro", "f") else _matrix_norm(matrices, ord)
    return finish(result, axes, keepdims, None)


def _matrix_norm(matrices: Array, ord: Any) -> Array:
    """A sum or an extreme of the singular values, or an extreme of the sums of the columns or the rows."""
    if ord == "nuc":
        return xp.sum(factorisations.svdvals(matrices), -1)
    if ord in (2, -2):
        candidates = factorisations.svdvals(matrices)
    elif ord in (1, -1, np.inf, -np.inf):
        candidates = xp.sum(abs(matrices), -2 if abs(ord) == 1 else -1)
    else:
        raise ValueError("invalid norm order for matrices")
    return xp.max(candidates, -1, initial=0) if ord > 0 else xp.min(candidates, -1)


def _vector_norm(array: Array, axes: tuple[int, ...], ord: float) -> Array:
    if ord == 2:
        return xp.sqrt(xp.sum(squared_size(array), axes))
    lengths = abs(array)
    if abs(ord) == np.inf:
        return xp.max(lengths, axes, initial=0) if ord > 0 else xp.min(lengths, axes)
    if ord == 0:
        return xp.sum(primitives.cast(array != 0, lengths.dtype), axes)
    return xp.sum(lengths**ord, axes) ** (1 / ord)


@defines(np.linalg.vector_norm)
def vector_norm(x: Operand, /, *, axis: Integer | None = None, keepdims: Flag = False, ord: Real = 2) -> Array:
    array = inexact(as_array(x))
    axes = as_axes(axis, array.ndim)
    return finish(_vector_norm(array, axes, scalars.fixed(ord)), axes, keepdims, None)


defines(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
