"""`einsum`, as a series of products of two operands."""

from __future__ import annotations

import itertools
import math
import operator
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from types import EllipsisType
from typing import Any

import numpy as np

from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Constant
from polyjit.ir.sizes import AXES, ONE, ZERO, Size, size
from polyjit.ops.core import control, layout, orders, primitives
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array, as_dtype, promoted, require_cast
from polyjit.ops.core.operands import Casting, DTypeOption, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy import products, ufuncs

# A label is a letter's place in this, which is the order of an implicit output. Those under `...` count from -1.
LETTERS = string.ascii_uppercase + string.ascii_lowercase
MAX_EXHAUSTIVE = 5  # with more operands than this left, the cheapest product is taken without looking further

Labels = tuple[int, ...]
Written = list[int | EllipsisType]  # labels, and perhaps an Ellipsis


@dataclass(frozen=True, eq=False)
class _Factor:
    array: Array
    labels: Labels

    def over(self, labels: Labels) -> Array:
        """A view with these axes. Those that it lacks have length one, and a repeated label becomes a diagonal."""
        extents = dict(zip(self.labels, self.array.sizes, strict=True))
        position = [size(AXES[labels.index(label)]) if label in labels else ZERO for label in self.labels]
        number = {label: k for k, label in enumerate(dict.fromkeys(self.labels))}
        step = Step(
            np.einsum, tuple(Constant([number[k] for k in part if k in number]) for part in (self.labels, labels))
        )
        return layout.view(self.array, position, tuple(extents.get(label, ONE) for label in labels), step)


@defines(np.einsum)
def einsum(
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeOption = None,
    casting: Casting = "safe",
    optimize: bool | str = False,
) -> Array:
    """Whatever `optimize` says, the order is the one that is cheapest for the sizes of the first call."""
    factors, output = _parse(operands)
    arrays = [factor.array for factor in factors]
    wanted = promoted(*arrays) if dtype is None else as_dtype(dtype)
    for array in arrays:
        require_cast(array.dtype, wanted, casting)
    extents = _extents(factors)
    if len(factors) == 1 and set(output) == set(extents) and out is None:
        return factors[0].over(output) if output else primitives.as_scalar(arrays[0])
    total, is_factored = _cheapest(factors, output, extents, wanted)
    if is_factored and len(factors) > 2 and not optimize and wanted.kind in "fc":
        # `a * (b + c)` may be infinite where `a * b + a * c` is NaN. NumPy factors only a product of two operands.
        with control.when(~xp.all(xp.isfinite(total))):
            total[...] = _term_by_term(factors, output, extents, wanted)

    def on_samples(*samples: Operand) -> np.ndarray:
        given = list(operands)
        given[slice(1, None) if isinstance(given[0], str) else slice(0, 2 * len(samples), 2)] = samples
        return np.asarray(np.einsum(*given, optimize=optimize))

    result = orders.as_from(total, on_samples, *arrays)
    return ufuncs.deliver(result if output else primitives.as_scalar(result), out)


def _cheapest(factors: list[_Factor], output: Labels, extents: dict[int, Size], dtype: DType) -> tuple[Array, bool]:
    """The result, and whether some sum was taken before the last product."""
    factors = [_summed(factors, k, output, extents, dtype) for k in range(len(factors))]
    typical = {label: facts().typical(extent) for label, extent in extents.items()}
    is_factored = False
    for pair in _best_order([factor.labels for factor in factors], output, typical)[1]:
        is_factored = {label for factor in factors for label in factor.labels} < set(extents)
        a, b = (factors[k] for k in pair)
        factors = [factor for k, factor in enumerate(factors) if k not in pair]
        kept = _kept(a.labels, b.labels, [factor.labels for factor in factors], output)
        factors.append(_product(a, b, kept, extents))
    return primitives.copy(factors[0].over(output)), is_factored


def _term_by_term(factors: list[_Factor], output: Labels, extents: dict[int, Size], dtype: DType) -> Array:
    labels = (*output, *(label for label in extents if label not in output))
    shape = tuple(extents[label] for label in labels)
    *first, last = (layout.broadcast(primitives.cast(factor.over(labels), dtype), shape) for factor in factors)
    return products.contract(reduce(operator.mul, first), last, shape, len(labels) - len(output), dtype)


def _parse(operands: Sequence[Any]) -> tuple[list[_Factor], Labels]:
    result: Written | None
    if isinstance(operands[0], str):
        left, arrow, right = operands[0].replace(" ", "").partition("->")
        arrays, written, result = operands[1:], [*map(_letters, left.split(","))], _letters(right) if arrow else None
    else:
        lists = [[k if k is ... else range(len(LETTERS)).index(k) for k in part] for part in operands[1::2]]
        arrays, written = operands[: 2 * len(lists) : 2], lists
        result = [k if k is ... else int(k) for k in operands[-1]] if len(operands) % 2 else None
    factors = []
    for operand, part in zip(arrays, written, strict=True):
        array = as_array(operand)
        factors.append(_Factor(array, _expanded(part, array.ndim - len(part) + 1)))
        if len(factors[-1].labels) != array.ndim:
            raise ValueError("the subscripts do not match the dimensions of an operand")
    used = [label for factor in factors for label in factor.labels]
    if result is None:
        result = [..., *sorted(label for label in used if label >= 0 and used.count(label) == 1)]
    hidden = len({label for label in used if label < 0})
    output = _expanded(result, hidden)
    if len(set(output)) < len(output) or not set(output) <= set(used) or (hidden and ... not in result):
        raise ValueError("the output's subscripts repeat, do not appear in an input, or lack `...`")
    return factors, output


def _letters(text: str) -> Written:
    return [... if letter == "…" else LETTERS.index(letter) for letter in text.replace("...", "…")]


def _expanded(written: Written, hidden: int) -> Labels:
    if written.count(...) > 1:
        raise ValueError("`...` appears twice in the subscripts of one array")
    return tuple(label for item in written for label in (range(-hidden, 0) if item is ... else [item]))


def _extents(factors: list[_Factor]) -> dict[int, Size]:
    """The length for each label. Between operands a length of one broadcasts, but not within one."""
    extents: dict[int, Size] = {}
    for factor in factors:
        for label, extent in zip(factor.labels, factor.array.sizes, strict=True):
            first = factor.array.sizes[factor.labels.index(label)]
            layout.require_equal(extent, first, "the dimensions of a diagonal do not match")
            (extents[label],) = layout.broadcast_shapes((extents.get(label, ONE),), (extent,))
    return extents


def _summed(factors: list[_Factor], k: int, output: Labels, extents: dict[int, Size], dtype: DType) -> _Factor:
    """One operand, already summed over the labels that nothing else has."""
    needed = set(output).union(*(other.labels for j, other in enumerate(factors) if j != k))
    labels = tuple(dict.fromkeys(factors[k].labels))
    array = layout.broadcast(factors[k].over(labels), tuple(extents[label] for label in labels))
    private = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    array = xp.sum(array, private, dtype) if private else primitives.cast(array, dtype)
    return _Factor(array, tuple(label for label in labels if label in needed))


def _product(a: _Factor, b: _Factor, kept: Labels, extents: dict[int, Size]) -> _Factor:
    summed = tuple(label for label in a.labels if label not in kept)
    shape, dtype = tuple(extents[label] for label in kept + summed), a.array.dtype
    result = products.contract(a.over(kept + summed), b.over(kept + summed), shape, len(summed), dtype)
    # Even a sum of one term starts from 0.0, which absorbs -0.0.
    return _Factor(result + 0 if not summed and dtype.kind in "fc" else result, kept)


def _kept(a: Labels, b: Labels, others: list[Labels], output: Labels) -> Labels:
    """The axes of a product: those that the operands share, and then the rows and the columns."""
    if not others:
        return output
    needed = set(output).union(*others)
    return tuple(label for label in dict.fromkeys([*(k for k in a if k in b), *a, *b]) if label in needed)


def _best_order(terms: list[Labels], output: Labels, extents: dict[int, int]) -> tuple[int, list[tuple[int, int]]]:
    """The fewest multiplications, and the pairs that get there. Each product goes to the end of the list."""
    if len(terms) == 1:
        return 0, []
    pairs = itertools.combinations(range(len(terms)), 2)
    costs = {(j, k): math.prod(extents[label] for label in {*terms[j], *terms[k]}) for j, k in pairs}
    plans = []
    for j, k in costs if len(terms) <= MAX_EXHAUSTIVE else [min(costs, key=costs.__getitem__)]:
        others = [term for position, term in enumerate(terms) if position not in (j, k)]
        cost, rest = _best_order([*others, _kept(terms[j], terms[k], others, output)], output, extents)
        plans.append((costs[j, k] + cost, [(j, k), *rest]))
    return min(plans)
