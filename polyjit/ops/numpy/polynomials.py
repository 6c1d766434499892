"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.sizes import AXES, size
from polyjit.ops.core import control, layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_shape, promoted
from polyjit.ops.core.operands import Flag, Integer, Operand, Whole
from polyjit.ops.core.primitives import cast
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.elementwise import where

MAX_UNROLLED_TERMS = 16  # up to here a length is worth a variant, since Horner's rule then fuses


@defines(np.polyval)
def polyval(p: Operand, x: Operand) -> Array:
    terms, points = as_array(p), as_array(x)
    count, result = terms.sizes[0], xp.zeros_like(points)
    if facts().known(count) and facts().at_least(MAX_UNROLLED_TERMS, count):
        for term in terms:
            result = result * points + term
        return result
    result = xp.zeros(xp.broadcast_shapes(points.shape, terms.shape[1:]), promoted(points, terms))
    with control.loop(count) as k:
        result[...] = result * points + control.row(terms, k)
    return result if result.ndim else result[()]


@defines(np.vander)
def vander(x: Operand, N: Integer | None = None, increasing: Flag = False) -> Array:
    points = as_array(x)
    (rows,), (columns,) = points.sizes, points.sizes if N is None else as_shape(N)
    first = primitives.positions((rows, columns), size(AXES[1])) == 0
    powers = xp.cumprod(where(first, 1, cast(points, np.promote_types(points.dtype, int))[:, None]), 1)
    return powers if increasing else xp.copy(powers[:, ::-1])


@defines(np.polyder)
def polyder(p: Operand, m: Whole = 1) -> Array:
    terms = _coefficients(p)
    for _ in range(_order(m)):
        terms = terms[:-1] * xp.arange(terms.shape[0] - 1, 0, -1)
    return terms


@defines(np.polyint)
def polyint(p: Operand, m: Whole = 1) -> Array:
    terms = _coefficients(p)
    for _ in range(_order(m)):
        terms = xp.concatenate([terms / xp.arange(terms.shape[0], 0, -1), [0.0]])
    return terms


def _coefficients(p: Operand) -> Array:
    terms = xp.asarray(p)
    if terms.ndim > 1:
        raise Unsupported("the coefficients of a polynomial have several axes; pass a vector")
    return terms


def _order(m: Whole) -> int:
    if m < 0:
        raise ValueError("the order must not be negative")
    return operator.index(m)


def _term_by_term(ufunc: np.ufunc, /, a1: Operand, a2: Operand) -> Array:
    sides = _coefficients(xp.atleast_1d(a1)), _coefficients(xp.atleast_1d(a2))
    length = python_int(layout.larger(sides[0].sizes[0], sides[1].sizes[0]))
    return xp.of(ufunc)(*(xp.concatenate([xp.zeros(length - side.shape[0], side.dtype), side]) for side in sides))


defines(np.polyadd)(partial(_term_by_term, np.add))
defines(np.polysub)(partial(_term_by_term, np.subtract))
