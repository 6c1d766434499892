"""The distributions of `Generator` and `RandomState`.

Those that only shift and scale a standard one do so in the graph, where it fuses with what follows and has a gradient.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT32, FLOAT64, INT64, DType
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_dtype, as_shape, require_cast
from polyjit.ops.core.operands import DTypeOption, Integer, Integers, Operand
from polyjit.ops.core.registry import Definition
from polyjit.ops.core.tracer import facts
from polyjit.ops.random import layouts
from polyjit.ops.random.stream import Drawn, Stream, address, as_size_argument, finished, shape_of, spread


@dataclass(frozen=True)
class Constraint:
    """`holds` takes a real NumPy scalar or a captured array. NumPy lets NaN through most of them."""

    holds: Callable[[Any], Array | np.bool_] | None
    violation: str = ""


LARGEST_RATE = float(2**63 - 1) - 10 * float(2**63 - 1) ** 0.5

ANY = Constraint(None)
POSITIVE = Constraint(lambda x: ~(x <= 0), "<= 0")
NOT_NEGATIVE = Constraint(lambda x: (x > 0) | (x != x) | (1 / x > 0), "< 0")  # which -0.0 is too
COUNT = Constraint(lambda x: x >= 0, "< 0")
CHANCE = Constraint(lambda x: (x >= 0) & (x <= 1), "is NaN or outside [0, 1]")
SOME_CHANCE = Constraint(lambda x: (x > 0) & (x <= 1), "is NaN or outside (0, 1]")
NOT_CERTAIN = Constraint(lambda x: (x >= 0) & (x < 1), "is NaN or outside [0, 1)")
ABOVE_ONE = Constraint(lambda x: x > 1, "is NaN or <= 1")
RATE = Constraint(lambda x: (x >= 0) & (x <= LARGEST_RATE), "is NaN, negative or too large")


def parameter(name: str, value: Operand, constraint: Constraint = ANY) -> Array:
    dtype, given = INT64 if constraint is COUNT else FLOAT64, as_array(value)
    if given.ndim or given.dtype.kind == "c":
        require_cast(given.dtype, dtype, "safe")
    array = primitives.cast(given, dtype)
    constant = primitives.constant_value(given)
    if constraint.holds and (constant is None or not constraint.holds(dtype.type(constant))):
        scalars.require(as_array(constraint.holds(array)), ValueError, f"{name} {constraint.violation}")
    return array


def each(stream: Stream, name: str, dtype: DType, shape: Shape, *parameters: Array, function: str = "") -> Array | None:
    """One call of a C function for each result: ours, or else the one that NumPy exports. None if there is none."""
    arrays = str(sum(bool(array.ndim) << k for k, array in enumerate(parameters)))
    operands: list[Array | Size] = [sizes.product(shape), *(spread(array, shape) for array in parameters)]
    draw = partial(stream.native, name, f"pj_draw_each_{dtype}_{len(parameters)}", dtype=dtype, shape=shape)
    if function:
        return (
            draw([arrays, f"(intptr_t){function}"], stream.paired_address, *operands)
            if stream.has_native_pairs
            else None
        )
    if stream.has_native_bits and (found := layouts.exported(name)):
        return draw([arrays], address(name, found), stream.bits_address, *operands)
    return None


@dataclass(frozen=True)
class Distribution:
    """One whose results are drawn one by one, from parameters that broadcast."""

    name: str
    parameters: dict[str, Constraint]
    defaults: tuple[float, ...] = ()  # of the last parameters
    dtype: DType = FLOAT64

    def draw(self, stream: Stream, shape: Shape, *arrays: Array) -> Array:
        found = None
        if stream.is_legacy and self.name in _WRITTEN_FOR_LEGACY:
            found = each(stream, self.name, self.dtype, shape, *arrays, function=f"pj_legacy_{self.name}")
        elif not stream.is_legacy or self.name in _SHARED_WITH_LEGACY:
            found = each(stream, self.name, self.dtype, shape, *arrays)
        if found is None:
            return stream.call(self.name, self.dtype, shape, *arrays, as_size_argument(shape))
        return found

    def definition(self) -> Definition:
        defaults = [*[inspect.Parameter.empty] * (len(self.parameters) + 1 - len(self.defaults)), *self.defaults, None]
        named = zip(["stream", *self.parameters, "size"], defaults, strict=True)
        signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=value) for name, value in named]
        )

        def method(*args: Operand, **kwargs: Operand) -> Drawn:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            stream, *values, size = bound.args
            arrays = [
                parameter(name, v, self.parameters[name]) for name, v in zip(self.parameters, values, strict=True)
            ]
            return finished(self.draw(stream, shape_of(size, *arrays), *arrays), size)

        method.__signature__ = signature  # type: ignore[attr-defined]
        return method


_SHARED_WITH_LEGACY = ("gumbel", "laplace", "logistic", "poisson", "triangular")
_WRITTEN_FOR_LEGACY = ("beta", "binomial", "chisquare", "lognormal", "standard_gamma", "standard_t")
_SHIFTED = {"loc": ANY, "scale": NOT_NEGATIVE}
_STANDARD_GAMMA = Distribution("standard_gamma", {"shape": NOT_NEGATIVE})
_TRIANGULAR = Distribution("triangular", {"left": ANY, "mode": ANY, "right": ANY})
_TABLE = (
    _STANDARD_GAMMA,
    Distribution("beta", {"a": POSITIVE, "b": POSITIVE}),
    Distribution("binomial", {"n": COUNT, "p": CHANCE}, dtype=INT64),
    Distribution("chisquare", {"df": POSITIVE}),
    Distribution("f", {"dfnum": POSITIVE, "dfden": POSITIVE}),
    Distribution("geometric", {"p": SOME_CHANCE}, dtype=INT64),
    Distribution("gumbel", _SHIFTED, (0.0, 1.0)),
    Distribution("laplace", _SHIFTED, (0.0, 1.0)),
    Distribution("logistic", _SHIFTED, (0.0, 1.0)),
    Distribution("lognormal", {"mean": ANY, "sigma": NOT_NEGATIVE}, (0.0, 1.0)),
    Distribution("logseries", {"p": NOT_CERTAIN}, dtype=INT64),
    Distribution("noncentral_chisquare", {"df": POSITIVE, "nonc": NOT_NEGATIVE}),
    Distribution("noncentral_f", {"dfnum": POSITIVE, "dfden": POSITIVE, "nonc": NOT_NEGATIVE}),
    Distribution("pareto", {"a": POSITIVE}),
    Distribution("poisson", {"lam": RATE}, (1.0,), INT64),
    Distribution("power", {"a": POSITIVE}),
    Distribution("rayleigh", {"scale": NOT_NEGATIVE}, (1.0,)),
    Distribution("standard_cauchy", {}),
    Distribution("standard_t", {"df": POSITIVE}),
    Distribution("vonmises", {"mu": ANY, "kappa": NOT_NEGATIVE}),
    Distribution("wald", {"mean": POSITIVE, "scale": POSITIVE}),
    Distribution("weibull", {"a": NOT_NEGATIVE}),
    Distribution("zipf", {"a": ABOVE_ONE}, dtype=INT64),
)


def standard(stream: Stream, name: str, shape: Shape, dtype: DType = FLOAT64) -> Array:
    """`name` is "random", "standard_normal" or "standard_exponential"."""
    count, found = sizes.product(shape), None
    draw = partial(stream.native, name, dtype=dtype, shape=shape)
    if not stream.has_native_bits:
        pass
    elif name == "random":
        function = "pj_draw_doubles" if dtype == FLOAT64 else "pj_draw_floats"
        found = draw(function, [stream.inline_kind], stream.bits_address, count)
    elif stream.is_legacy:
        if name == "standard_exponential":
            found = draw("pj_draw_inverted", [stream.inline_kind], stream.bits_address, count)
        elif stream.has_native_pairs:
            found = draw("pj_draw_polar", [stream.inline_kind], stream.paired_address, count)
    elif (table := layouts.ziggurat(name, dtype == FLOAT64)) is not None:
        constants = [stream.inline_kind, "PJ_" + name.removeprefix("standard_").upper(), str(int(dtype == FLOAT64))]
        found = draw("pj_draw_ziggurat", constants, stream.bits_address, count, address("layers", table.ctypes.data))
    if found is None:
        return stream.call(name, dtype, shape, as_size_argument(shape), *[dtype][: dtype != FLOAT64])
    return found


def _standard(
    name: str, /, stream: Stream, size: Integers | None = None, dtype: DTypeOption = FLOAT64, out: Array | None = None
) -> Drawn:
    kind = _float_dtype(name, dtype)
    return _delivered(partial(standard, stream, name, dtype=kind), kind, size, out)


def _standard_legacy(name: str, /, stream: Stream, size: Integers | None = None) -> Drawn:
    return _standard(name, stream, size)


def _by_extents(name: str, /, stream: Stream, *extents: Integer) -> Drawn:
    return _standard(name, stream, extents or None)


def _float_dtype(name: str, dtype: DTypeOption) -> DType:
    if as_dtype(dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"Unsupported dtype {np.dtype(dtype)!r} for {name}")
    return as_dtype(dtype)


def _delivered(draw: Callable[[Shape], Array], dtype: DType, size: Integers | None, out: Array | None) -> Drawn:
    if out is None:
        return finished(draw(shape_of(size)), size)
    pairs = zip(out.strides, sizes.contiguous_strides(out.sizes), strict=True) if isinstance(out, Array) else ()
    is_plain = isinstance(out, Array) and out.writeable and out.dtype == dtype and out.ndim and size is None
    if not is_plain or not all(facts().known(a - b) and facts().equal(a, b) for a, b in pairs):
        raise Unsupported("`out` must be a C-contiguous array of the dtype that is drawn, and be given without `size`")
    primitives.assign(out, draw(out.sizes))
    return out


def _standard_exponential(
    stream: Stream,
    size: Integers | None = None,
    dtype: DTypeOption = FLOAT64,
    method: str = "zig",
    out: Array | None = None,
) -> Drawn:
    if method == "zig":
        return _standard("standard_exponential", stream, size, dtype, out)
    kind = _float_dtype("standard_exponential", dtype)

    def draw(shape: Shape) -> Array:
        return stream.call("standard_exponential", kind, shape, as_size_argument(shape), kind, method)

    return _delivered(draw, kind, size, out)


def _standard_gamma(
    stream: Stream, shape: Operand, size: Integers | None = None, dtype: DTypeOption = FLOAT64
) -> Drawn:
    if _float_dtype("standard_gamma", dtype) == FLOAT64:
        form = parameter("shape", shape, NOT_NEGATIVE)
        return finished(_STANDARD_GAMMA.draw(stream, shape_of(size, form), form), size)
    return finished(stream.call("standard_gamma", FLOAT32, shape_of(size, as_array(shape)), shape, size, FLOAT32), size)


def _affine(start: Array, scale: Array, values: Array) -> Array:
    return primitives.apply("fma", scale, values, start) if layouts.is_fused() else start + scale * values


def _normal(stream: Stream, loc: Operand = 0.0, scale: Operand = 1.0, size: Integers | None = None) -> Drawn:
    mean, deviation = parameter("loc", loc), parameter("scale", scale, NOT_NEGATIVE)
    return finished(
        _affine(mean, deviation, standard(stream, "standard_normal", shape_of(size, mean, deviation))), size
    )


def _uniform(stream: Stream, low: Operand = 0.0, high: Operand = 1.0, size: Integers | None = None) -> Drawn:
    start = parameter("low", low)
    width = parameter("high", high) - start
    scalars.require(abs(width) < np.inf, OverflowError, "high - low range exceeds valid bounds")
    width = parameter("high - low", width, ANY if stream.is_legacy else NOT_NEGATIVE)
    return finished(_affine(start, width, standard(stream, "random", shape_of(size, width))), size)


def _exponential(stream: Stream, scale: Operand = 1.0, size: Integers | None = None) -> Drawn:
    mean = parameter("scale", scale, NOT_NEGATIVE)
    return finished(mean * standard(stream, "standard_exponential", shape_of(size, mean)), size)


def _gamma(stream: Stream, shape: Operand, scale: Operand = 1.0, size: Integers | None = None) -> Drawn:
    form, factor = parameter("shape", shape, NOT_NEGATIVE), parameter("scale", scale, NOT_NEGATIVE)
    return finished(factor * _STANDARD_GAMMA.draw(stream, shape_of(size, form, factor), form), size)


def _triangular(stream: Stream, left: Operand, mode: Operand, right: Operand, size: Integers | None = None) -> Drawn:
    a, b, c = parameter("left", left), parameter("mode", mode), parameter("right", right)
    scalars.require(~((a > b) | (b > c) | (a == c)), ValueError, "left > mode, mode > right or left == right")
    return finished(_TRIANGULAR.draw(stream, shape_of(size, a, b, c), a, b, c), size)


# The rest are always left to NumPy, which also checks their parameters.


def _negative_binomial(stream: Stream, n: Operand, p: Operand, size: Integers | None = None) -> Drawn:
    return _counts(stream, "negative_binomial", size, n, p)


def _hypergeometric(
    stream: Stream, ngood: Operand, nbad: Operand, nsample: Operand, size: Integers | None = None
) -> Drawn:
    return _counts(stream, "hypergeometric", size, ngood, nbad, nsample)


def _counts(stream: Stream, name: str, size: Integers | None, *values: Operand) -> Drawn:
    return finished(stream.call(name, INT64, shape_of(size, *map(as_array, values)), *values, size), size)


def _vectors(size: Integers | None, model: Operand, *others: Array) -> Shape:
    """The shape of a draw whose results are vectors, as long as the last axis of `model`."""
    array = as_array(model)
    if not array.ndim:
        raise Unsupported("the parameters of a multivariate distribution must be a sequence or an array")
    leading = layout.broadcast_shapes(array.sizes[:-1], *(other.sizes for other in others))
    return (*(leading if size is None else as_shape(size)), array.sizes[-1])


def _multinomial(stream: Stream, n: Operand, pvals: Operand, size: Integers | None = None) -> Array:
    return stream.call("multinomial", INT64, _vectors(size, pvals, as_array(n)), n, pvals, size)


def _dirichlet(stream: Stream, alpha: Operand, size: Integers | None = None) -> Array:
    return stream.call("dirichlet", FLOAT64, _vectors(size, alpha), alpha, size)


def _multivariate_normal(
    stream: Stream, mean: Operand, cov: Operand, size: Integers | None = None, *args: object, **options: object
) -> Array:
    return stream.call("multivariate_normal", FLOAT64, _vectors(size, mean), mean, cov, size, *args, **options)


def _multivariate_hypergeometric(
    stream: Stream, colors: Operand, nsample: Operand, size: Integers | None = None, **options: object
) -> Array:
    return stream.call("multivariate_hypergeometric", INT64, _vectors(size, colors), colors, nsample, size, **options)


_COMMON: dict[str, Definition] = {distribution.name: distribution.definition() for distribution in _TABLE} | {
    "normal": _normal,
    "uniform": _uniform,
    "exponential": _exponential,
    "gamma": _gamma,
    "triangular": _triangular,
    "negative_binomial": _negative_binomial,
    "hypergeometric": _hypergeometric,
    "multinomial": _multinomial,
    "dirichlet": _dirichlet,
    "multivariate_normal": _multivariate_normal,
}
OF_GENERATOR: dict[str, Definition] = _COMMON | {
    "random": partial(_standard, "random"),
    "standard_normal": partial(_standard, "standard_normal"),
    "standard_exponential": _standard_exponential,
    "standard_gamma": _standard_gamma,
    "multivariate_hypergeometric": _multivariate_hypergeometric,
}
OF_LEGACY: dict[str, Definition] = _COMMON | {
    "random": partial(_standard_legacy, "random"),
    "random_sample": partial(_standard_legacy, "random"),
    "standard_normal": partial(_standard_legacy, "standard_normal"),
    "standard_exponential": partial(_standard_legacy, "standard_exponential"),
    "rand": partial(_by_extents, "random"),
    "randn": partial(_by_extents, "standard_normal"),
}
