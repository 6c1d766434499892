"""`reshape`, which shares memory with its operand exactly when NumPy's does."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.sizes import AXES, ZERO, Shape, Size, product, size
from polyjit.ops.core import layout, orders, primitives, registry
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array, as_sizes
from polyjit.ops.core.layout import tuple_term
from polyjit.ops.core.operands import Integer, Integers, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import python_int
from polyjit.ops.core.tracer import MayAlias, facts

Group = tuple[list[int], list[int]]  # axes of the old shape and of the new one that span the same elements


@defines(np.reshape)
def reshape(a: Operand, /, shape: Integers, order: str = "C") -> Array:
    registry.only("order", order, "C", "F")
    array = as_array(a)
    if order == "F":
        return xp.transpose(reshape(array.T, [python_int(extent) for extent in reversed(as_sizes(shape))]))
    new = _complete(as_sizes(shape), array.sizes)
    if array.scalar and not new:
        return array
    joined = [old for old, _ in _groups(array.sizes, new) if len(old) > 1]
    is_view = all(not array.storage.hides_gaps and _joins(array, axes) for axes in joined)
    source = array if is_view else _itself_or_copy(array, _shares_memory, new)
    return _view(orders.may_alias(source, array) if joined else source, new)


def _itself_or_copy(array: Array, test: Callable[..., bool], *more: Shape) -> Array:
    """Do as `test(shape, strides, *more)` says in this call, and guard that only if it ever shows."""
    guard = orders.guard_on_layout(array, test, *more)
    result = array if guard and guard.expected else primitives.copy(array, range(array.ndim))
    if guard:
        array.storage.may_share(result.storage, guard)
    else:
        result.storage.stand_for(array.storage, MayAlias.COPY)
    return result


def _shares_memory(shape: tuple[int, ...], strides: tuple[int, ...], new: tuple[int, ...]) -> bool:
    try:
        orders.skeleton(shape, strides).reshape(new, copy=False)
    except ValueError:
        return False
    return True


def _complete(shape: Shape, old: Shape) -> Shape:
    """The shape with its negative entry worked out."""
    known = facts()
    for extent in shape:
        if not known.known(extent):
            layout.require_at_least(extent, 0, ValueError, "a size that is computed from data is negative")
    missing = [axis for axis, extent in enumerate(shape) if known.known(extent) and not known.at_least(extent, 0)]
    if len(missing) > 1:
        raise ValueError("can only specify one unknown dimension")
    if not missing:
        _after_equal_runs(old, shape)
        total, rest = product(old), product(shape)  # of an empty array, the runs that are left need not agree
    else:
        before, after = shape[: missing[0]], shape[missing[0] + 1 :]
        message = "cannot reshape an empty array with an unknown dimension"
        layout.require_at_least(known.normal(product(before + after)), 1, ValueError, message)
        spare, ahead = _after_equal_runs(old, before)
        spare, behind = _after_equal_runs(spare[::-1], after[::-1])
        total, rest = known.normal(product(spare)), known.normal(product(ahead + behind))
        shape, rest = (*before, total // rest, *after), total // rest * rest
    layout.require_equal(*_without_common_factors(total, rest), "cannot reshape array into this shape")
    return tuple(map(known.normal, shape))


def _after_equal_runs(old: Shape, new: Shape) -> tuple[Shape, Shape]:
    """What is left of two shapes without the leading runs of axes that have equal products in this call.

    A guard for each run says more than one for the totals: that `h` is `2 * q`, so that no index is divided.
    """
    known = facts()
    for i, j in itertools.product(range(1, len(old) + 1), range(1, len(new) + 1)):
        a, b = product(old[:i]), product(new[:j])
        alike = known.known(a) and known.known(b) and known.value(a) == known.value(b) > 1
        if known.same(a, b) or (alike and known.equal(*_without_common_factors(a, b))):
            return _after_equal_runs(old[i:], new[j:])
    return old, new


def _without_common_factors(a: Size, b: Size) -> tuple[Size, Size]:
    """An equation that is easier to solve: n * d == n * h * q says that d is h * q, as long as n is not zero."""
    a, b = facts().normal(a), facts().normal(b)
    for factor in map(size, a.atoms):
        if a != b and a % factor == 0 and b % factor == 0 and facts().known(factor) and facts().at_least(factor, 1):
            a, b = a // factor, b // factor
    return a, b


def _groups(old: Shape, new: Shape) -> list[Group]:
    """Cut both shapes wherever the products so far are evidently equal. Axes of length one belong nowhere."""
    left, right = ([axis for axis, n in enumerate(shape) if not facts().same(n, 1)] for shape in (old, new))
    groups = []
    while left or right:
        cuts = ((i, j) for i in range(1, len(left) + 1) for j in range(1, len(right) + 1))
        i, j = next(
            (
                (i, j)
                for i, j in cuts
                if facts().same(product(old[a] for a in left[:i]), product(new[a] for a in right[:j]))
            ),
            (len(left), len(right)),
        )
        groups.append((left[:i], right[:j]))
        left, right = left[i:], right[j:]
    return groups


def _joins(array: Array, axes: list[int]) -> bool:
    """Whether these axes run through memory as one, in every call."""
    pairs = itertools.pairwise(axes)
    return all(facts().same(array.strides[outer], array.strides[inner] * array.sizes[inner]) for outer, inner in pairs)


def _view(array: Array, shape: Shape) -> Array:
    position, strides = [ZERO] * array.ndim, [ZERO] * len(shape)
    for old, new in _groups(array.sizes, shape):
        steps = sizes.contiguous_strides(tuple(shape[axis] for axis in new))
        rest = sum((size(AXES[axis]) * step for axis, step in zip(new, steps, strict=True)), ZERO)
        for axis in reversed(old):
            extent = facts().normal(array.sizes[axis])
            position[axis], rest = (rest, ZERO) if axis == old[0] else (rest % extent, rest // extent)
        moving = [a for a in old if not (facts().known(array.sizes[a]) and facts().value(array.sizes[a]) == 1)] or old
        for axis, step in zip(new, steps, strict=True):
            strides[axis] = step * (array.strides[moving[-1]] if old else 1)
    return layout.remap(array, position, shape, tuple(strides), Step(np.reshape, (tuple_term(shape),)))


@defines(method="reshape")
def _reshape_method(array: Array, *shape: Integer, order: str = "C") -> Array:
    if not shape:
        raise Unsupported("`reshape` needs a shape")
    return reshape(array, shape[0] if len(shape) == 1 else shape, order)


@defines(np.ravel, method="ravel")
def ravel(a: Operand, order: str = "C") -> Array:
    registry.only("order", order, "C", "F")
    return reshape(contiguous(as_array(a) if order == "C" else xp.transpose(a)), -1)


@defines(method="flatten")
def flatten(array: Array, order: str = "C") -> Array:
    return ravel(xp.copy(array, order), order)


def contiguous(array: Array) -> Array:
    """The array itself if it is C-contiguous, else a copy that is."""
    is_plain = all(map(facts().same, array.strides, sizes.contiguous_strides(array.sizes)))
    result = array if is_plain and not array.storage.hides_gaps else _itself_or_copy(array, _is_contiguous)
    return orders.may_alias(result, array) if array.ndim > 1 else result


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return bool(orders.skeleton(shape, strides).flags.c_contiguous)
