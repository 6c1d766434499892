"""Matrix products, as a broadcast product and a sum. The optimiser recognises them by their accesses."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.dtypes import BOOL, DType
from polyjit.ir.machine import current_machine
from polyjit.ir.sizes import Shape
from polyjit.ops.core import control, installed, layout, orders, primitives, registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_dtype, promoted, require_cast, widened
from polyjit.ops.core.operands import DTypeOption, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import ufuncs
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.reshape import reshape
from polyjit.ops.numpy.views import moveaxis

_MISMATCH = "the operands of a product differ in the size of the summed axis"

# The few columns of a right operand are made a constant, if the left one is large and has many rows.
FEW_COLUMNS = 4
LARGE_MATRIX = 1 << 14  # elements
MANY_ROWS = 8


def contract(a: Array, b: Array, shape: Shape, summed: int, dtype: DType) -> Array:
    """The C-ordered sum, over the last `summed` axes of `shape`, of a product of operands that broadcast to it."""
    is_real = [side.dtype.kind != "c" for side in (a, b)]
    a, b = (widened(primitives.cast(side, as_dtype(dtype))) for side in (a, b))
    tracer().products += [shape] * (len(shape) > 2 and tracer().world.taped > 0)
    if tracer().tiny_axes and summed == 1 and len(shape) == 3 and all(map(facts().known, shape)):
        if dtype.kind == "f":
            _bound_short_side(layout.broadcast(a, shape), shape)
        shape = _with_tall_sum(shape)
    times, plus = ("bitwise_and", "bitwise_or") if dtype == BOOL else ("multiply", "add")

    def terms(left: Array, right: Array) -> Array:
        return primitives.apply_in_order(times, layout.broadcast(left, shape), layout.broadcast(right, shape))

    total = partial(primitives.reduce, plus, axes=range(len(shape) - summed, len(shape)))
    if dtype.kind != "c":
        return primitives.cast(total(terms(a, b)), dtype)
    for matrix, vector in ((a, b), (b, a)):
        if summed == 1 and vector.ndim == 1 and len(shape) > 1:
            if _has_long_runs_of_pairs(matrix, shape, -1):
                return _rows_times_vector(layout.broadcast(matrix, shape), layout.broadcast(vector, shape[-1:]))
            if matrix.ndim > 1 and _has_long_runs_of_pairs(matrix, shape, -2):
                rows = moveaxis(layout.broadcast(matrix, shape), -1, -2)
                return _vector_times_rows(layout.broadcast(vector, shape[-1:]), rows)
    (x, y), (u, v) = primitives.parts(a), primitives.parts(b)
    is_dot = (
        len(shape) == 1 and not any(is_real) and a.strides == b.strides == (sizes.ONE,)
    )  # which keeps the pairs in its vectors
    if not (is_dot or (_is_reused(a, shape) and _is_reused(b, shape))):  # four sums are four chains of FMAs
        return primitives.join(total(terms(x, u)) - total(terms(y, v)), total(terms(x, v)) + total(terms(y, u)))
    if any(is_real) and summed:
        # The terms with that side's imaginary part are zero or NaN, and the same all along its own axes.
        if is_real[0]:
            x, y, u = u, v, x

        def zeros(part: Array) -> Array:
            own = layout.broadcast(part * 0, (*part.sizes[:-summed], *shape[-summed:]))
            return layout.broadcast(primitives.reduce("add", own, range(own.ndim - summed, own.ndim)), shape[:-summed])

        add = partial(primitives.apply_in_order, "add")
        return primitives.join(add(total(terms(x, u)), zeros(y)), add(total(terms(y, u)), zeros(x)))
    # Two sums fit one register tile.
    real = primitives.apply_in_order("subtract", terms(x, u), terms(y, v))
    imag = primitives.apply_in_order("add", terms(x, v), terms(y, u))
    return primitives.join(total(real), total(imag))


def _has_long_runs_of_pairs(matrix: Array, shape: Shape, axis: int) -> bool:
    """The parts of a complex number alternate only in the caller's arrays."""
    is_own = matrix.storage.external and not matrix.lenses and not _is_reused(matrix, shape)
    return is_own and matrix.strides[axis] == 1 and not sizes.nonnegative(current_machine().short_row - shape[axis])


def _rows_times_vector(rows: Array, vector: Array) -> Array:
    """Each part of the result is a real product with a row as it lies in memory, so no pair has to be taken apart."""
    pairs, (u, v) = xp.stack(primitives.parts(rows), -1), primitives.parts(vector)
    factors = xp.empty((2, *pairs.shape[-2:]), u.dtype)
    # The branch keeps this out of the product's loops, where the factors would become four arrays again.
    with control.when(control.is_positive(rows.sizes[-1])):
        factors[0, :, 0], factors[0, :, 1], factors[1, :, 0], factors[1, :, 1] = u, -v, v, u
    terms = (primitives.apply_in_order("multiply", pairs, layout.broadcast(factors[k], pairs.sizes)) for k in range(2))
    return primitives.join(*(primitives.reduce("add", each, (pairs.ndim - 2, pairs.ndim - 1)) for each in terms))


def _vector_times_rows(vector: Array, rows: Array) -> Array:
    """Each part of the vector is summed with the rows as they lie in memory. Only those sums are taken apart."""
    pairs = xp.stack(primitives.parts(rows), -1)
    sums = xp.zeros((2, *pairs.shape[:-3], *pairs.shape[-2:]), pairs.dtype)
    with control.when(control.is_positive(rows.sizes[-2])):  # which keeps the rest out of these loops
        for k, part in enumerate(primitives.parts(vector)):
            terms = primitives.apply_in_order("multiply", pairs, layout.broadcast(part[:, None, None], pairs.sizes))
            sums[k] = primitives.reduce("add", terms, (pairs.ndim - 3,))
    return primitives.join(sums[0, ..., 0] - sums[1, ..., 1], sums[0, ..., 1] + sums[1, ..., 0])


def _bound_short_side(left: Array, shape: Shape) -> None:
    """`x.T @ y` for a few columns of `y` is a variant, which the optimiser turns around to read `x` where it lies.

    So is a very long sum for a few rows.
    """
    (rows, columns, depth), machine = map(facts().normal, shape), current_machine()
    is_transposed = left.strides[0] == 1
    few, many = (columns, rows) if is_transposed else (rows, columns)
    least, least_depth = machine.tiny_axis + 1, machine.flat_rows if is_transposed else machine.tall_depth
    margins = few - least, machine.flat_rows - few, many - machine.flat_columns * few, depth - least_depth
    if few.symbol and few.symbol.upper is None and facts().at_least(reduce(sizes.minimum, margins), 0):
        facts().narrow(few.symbol, least, machine.flat_rows)


def _with_tall_sum(shape: Shape) -> Shape:
    """A small matrix of very long sums is a variant, in which their length has a bound for the optimiser to read."""
    (rows, columns, depth), machine = shape, current_machine()
    margins = depth - machine.tall_depth, machine.tall_result - rows * columns, sizes.minimum(rows, columns) - 3
    if not facts().at_least(reduce(sizes.minimum, margins), 0):
        return shape
    return rows, columns, facts().bounded("terms", depth, machine.tall_depth, None)


def rule_out_few_rows() -> None:
    """Once all is captured. The gradient of a large model is a variant, with no code for a few rows of a long axis.

    The model alone is not, as it would be compiled again between a prompt and the next token.
    """
    machine, known = current_machine(), facts()
    if tracer().tiny_axes and len(tracer().products) >= 2 * machine.many_products:
        extents = (known.normal(extent) for shape in tracer().products for extent in shape)
        for symbol in sizes.in_order(sizes.symbols_of(filter(known.known, extents))):
            is_open = symbol.upper is None and not sizes.nonnegative(symbol.size - machine.flat_rows - 1)
            if is_open and known.value(symbol) > machine.flat_rows:
                known.narrow(symbol, machine.flat_rows + 1)


def _is_reused(operand: Array, shape: Shape) -> bool:
    return not facts().same(sizes.product(operand.sizes), sizes.product(shape))


@defines(np.matmul)
def matmul(x1: Operand, x2: Operand, /, out: Array | None = None, *, dtype: DTypeOption = None) -> Array:
    a, b = operands = as_array(x1), as_array(x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul: an operand does not have enough dimensions")
    dtype = promoted(a, b) if dtype is None else as_dtype(dtype)
    for side in (a, b):
        require_cast(side.dtype, dtype, "same_kind")
    core = (a.ndim > 1) + (b.ndim > 1)
    if b.ndim > 1:
        _fix_few_columns(a, b)
        b = moveaxis(b, -2, -1)
    layout.require_equal(a.sizes[-1], b.sizes[-1], _MISMATCH)
    if core == 2:
        a, b = layout.insert_axes(a, [a.ndim - 1]), layout.insert_axes(b, [b.ndim - 2])
    shape = (*layout.broadcast_shapes(a.sizes[:-1], b.sizes[:-1]), a.sizes[-1])
    result = contract(a, b, shape, 1, dtype)
    if result.ndim > core:
        result = orders.as_from(result, np.matmul, *operands)
    return ufuncs.deliver_stack(result, out, core)


defines(np.linalg.matmul)(lambda x1, x2, /: matmul(x1, x2))


def _fix_few_columns(a: Array, b: Array) -> None:
    """A column vector, or the 3 x 3 matrix that turns many points, would leave most of a register tile empty."""
    if not tracer().tiny_axes or a.ndim < 2 or not b.storage.external or b.sizes[-1] not in b.storage.shape:
        return
    (rows, depth), columns, pitch = a.sizes[-2:], b.sizes[-1], b.strides[-2]
    margins = [FEW_COLUMNS - columns, columns - 1, rows - MANY_ROWS, rows * depth - LARGE_MATRIX]
    if not all(map(facts().known, [*margins, pitch])) or not facts().at_least(reduce(sizes.minimum, margins), 0):
        return
    if facts().specialise(columns) == facts().value(pitch):
        facts().specialise(pitch)


@defines(np.dot, method="dot")
def dot(a: Operand, b: Operand, out: Array | None = None) -> Array:
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return ufuncs.deliver(inner(left, right), out)
    if right.ndim > 1:
        _fix_few_columns(left, right)
        right = moveaxis(right, -2, -1)
    return ufuncs.deliver(inner(left, right), out)


@defines(np.inner)
def inner(a: Operand, b: Operand, /) -> Array:
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return orders.as_from(_scaled(*sorted((left, right), key=lambda side: side.ndim)), np.dot, left, right)
    layout.require_equal(left.sizes[-1], right.sizes[-1], _MISMATCH)
    spread = layout.insert_axes(left, range(left.ndim - 1, left.ndim + right.ndim - 2))
    return contract(spread, right, (*left.sizes[:-1], *right.sizes), 1, promoted(left, right))


def _scaled(factor: Array, array: Array) -> Array:
    """For a vector or a matrix of several elements, BLAS adds the product to zeros, and skips a factor of zero."""
    product = xp.multiply(factor, array)
    if array.ndim not in (1, 2) or product.dtype.char not in "fdFD" or not installed.dot_skips_zero(product.dtype):
        return product
    is_lone = primitives.positions((), sizes.product(array.sizes)) == 1
    # Finite elements stay in the product, so that its gradient by the factor is right at zero.
    return where(is_lone, product, factor * where((factor == 0) & ~xp.isfinite(array), 0, array) + 0)


@defines(np.vdot)
def vdot(a: Operand, b: Operand, /) -> Array:
    return inner(reshape(a, -1).conj(), reshape(b, -1))


@defines(np.outer)
def outer(a: Operand, b: Operand, out: Array | None = None) -> Array:
    return xp.multiply(reshape(a, (-1, 1)), reshape(b, (1, -1)), out=out)


def ufunc_outer(ufunc: np.ufunc, a: Operand, b: Operand, /, **options: object) -> object:
    left, right = as_array(a), as_array(b)
    left = layout.insert_axes(left, range(left.ndim, left.ndim + right.ndim))
    return registry.invoke(f"np.{ufunc.__name__}.outer", registry.FUNCTIONS[ufunc], left, right, **options)
