"""The methods of Python's `random.Random` that give numbers or positions."""

from __future__ import annotations

import random
from functools import partial

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import FLOAT64, INT64, DType
from polyjit.ir.sizes import Size
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import Integer, Operand, Real
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.scalars import PyNumber
from polyjit.ops.core.tracer import facts
from polyjit.ops.random import sampling
from polyjit.ops.random.distributions import each, standard
from polyjit.ops.random.session import Session
from polyjit.ops.random.stream import Stream, in_python


def _own(name: str, dtype: DType, /, stream: Stream, *args: Operand, **kwargs: Operand) -> PyNumber:
    if any(isinstance(arg, Array) and (arg.ndim or arg.dtype.kind != "i") for arg in (*args, *kwargs.values())):
        raise Unsupported(f"the type that `{name}` gives follows its arguments; convert them with `float`")
    return scalars.from_array(stream.call(name, dtype, (), *args, **kwargs))


def _single(stream: Stream, name: str, function: str) -> Array:
    return stream.native(name, function, [stream.inline_kind], stream.bits_address, sizes.ONE, dtype=FLOAT64, shape=())


def _random(stream: Stream) -> PyNumber:
    if not stream.has_native_bits:
        return _own("random", FLOAT64, stream)
    return scalars.from_array(_single(stream, "random", "pj_draw_doubles"))


def _uniform(stream: Stream, a: Real, b: Real) -> Real:
    return a + (b - a) * _random(stream)


def _expovariate(stream: Stream, *args: Real, **kwargs: Real) -> Real:
    rates = [*args, *kwargs.values()]
    if len(rates) != 1 or set(kwargs) - {"lambd"}:  # whether there is a default depends on Python's version
        return _own("expovariate", FLOAT64, stream, *args, **kwargs)
    if not stream.has_native_bits:
        return _own("expovariate", FLOAT64, stream, 1.0) / rates[0]
    return scalars.from_array(_single(stream, "expovariate", "pj_draw_inverted")) / rates[0]


def _normal(name: str, /, stream: Stream, mu: Real = 0.0, sigma: Real = 1.0) -> Real:
    if name == "gauss":
        found = each(stream, name, FLOAT64, (), function="pj_python_gauss")
    else:
        found = each(stream, name, FLOAT64, (), _ratio_scale(), function="pj_python_normal")
    # Adding -0.0 changes no number.
    return mu + (_own(name, FLOAT64, stream, -0.0, 1.0) if found is None else scalars.from_array(found)) * sigma


def _ratio_scale() -> Array:
    return as_array(vars(random)["NV_MAGICCONST"])


def _lognormvariate(stream: Stream, mu: Operand, sigma: Operand) -> PyNumber:
    operands = [as_array(value) for value in (mu, sigma)]
    if any(array.ndim or array.dtype not in (FLOAT64, INT64) for array in operands):
        raise Unsupported("`lognormvariate` takes Python numbers here; convert them with `float`")
    mean, deviation = (primitives.cast(array, FLOAT64) for array in operands)
    found = each(stream, "lognormvariate", FLOAT64, (), mean, deviation, _ratio_scale(), function="pj_python_lognormal")
    if found is None:
        return scalars.from_array(stream.call("lognormvariate", FLOAT64, (), mu, sigma))
    has_infinity = (abs(mean) == float("inf")) | (abs(deviation) == float("inf"))
    scalars.require((found != float("inf")) | has_infinity, OverflowError, "math range error")
    return scalars.from_array(found)


def _whole(value: Operand) -> Size:
    array = None if type(value) is int else as_array(value)
    if array is not None and (array.ndim or array.dtype.kind not in "biu"):
        raise Unsupported("a bound of a random integer is not an integer; convert it with `int`")
    return as_size(value)


def _randrange(stream: Stream, start: Operand, stop: Operand | None = None, step: Integer = 1) -> PyNumber:
    stride = facts().specialise(_whole(step))
    if stride == 0 or (stop is None and stride != 1):
        raise (ValueError if stride == 0 else TypeError)("the step of `randrange` is zero, or given without a stop")
    first, end = (sizes.ZERO, _whole(start)) if stop is None else (_whole(start), _whole(stop))
    most = facts().normal((end - first - (1 if stride > 0 else -1)) // stride)
    layout.require_at_least(most, 0, ValueError, "empty range for randrange()")
    if scalars.beyond_int64(scalars.PyInt(most)):
        raise Unsupported("a random integer may not fit 64 bits")
    if stream.has_native_bits:
        drawn = sampling.up_to(stream, "randrange", primitives.positions((), most), ())
    else:
        drawn = stream.call("randint", INT64, (), 0, scalars.python_int(most))
    return scalars.python_int(first + stride * layout.bind(drawn.read(), "k", 0, most if facts().known(most) else None))


def _randint(stream: Stream, a: Operand, b: Operand) -> PyNumber:
    return _randrange(stream, scalars.python_int(_whole(a)), scalars.python_int(_whole(b) + 1))


def _getrandbits(stream: Stream, k: Operand, /) -> PyNumber:
    if (count := facts().specialise(_whole(k))) > 63:
        raise Unsupported("a random integer may not fit 64 bits")
    if count < 0 or not stream.has_native_bits:
        return _own("getrandbits", INT64, stream, count)
    operands = stream.bits_address, sizes.size(count)
    drawn = stream.native("getrandbits", "pj_draw_bits", [stream.inline_kind], *operands, dtype=INT64, shape=())
    return scalars.python_int(layout.bind(drawn.read(), "k", 0, 2**count - 1))


def order(stream: Stream, length: Size) -> Array:
    """Where `shuffle` takes each item from."""

    def run(session: Session, source: random.Random, count: int) -> list[int]:
        source.shuffle(positions := list(range(count)))
        return positions

    if stream.has_native_bits:
        return sampling.order(stream, length)
    return in_python(stream.label("shuffle"), run, INT64, (length,), stream, scalars.python_int(length))


def sample(stream: Stream, population: Size, k: Operand) -> Array:
    """The positions that `sample` takes."""

    def run(session: Session, source: random.Random, population: int, count: int) -> list[int]:
        return source.sample(range(population), count)

    count = _whole(k)
    for least, most in ((sizes.ZERO, count), (count, population)):
        layout.require_at_least(most, least, ValueError, "Sample larger than population or is negative")
    if stream.has_native_bits:
        operands, room = (stream.bits_address, population, count), 13 * count + 21
        drawn = stream.native("sample", "pj_draw_sample", [stream.inline_kind], *operands, dtype=INT64, shape=(room,))
        return layout.view(drawn, [sizes.AXES[0].size], (count,))
    return in_python(
        stream.label("sample"), run, INT64, (count,), stream, *map(scalars.python_int, (population, count))
    )


def choices(stream: Stream, population: Size, running: Array | None, k: Operand) -> Array:
    """The positions that `choices` takes, given the running sums of its weights if it has any."""

    def run(session: Session, source: random.Random, count: int) -> list[float]:
        return [source.random() for _ in range(count)]

    count = layout.larger(_whole(k), sizes.ZERO)
    if running is not None:
        layout.require_equal(running.sizes[0], population, "The number of weights does not match the population")
        total = primitives.cast(running[-1], FLOAT64)
        scalars.require(
            (total > 0) & (total < float("inf")), ValueError, "Total of weights must be finite and positive"
        )
    if stream.has_native_bits:
        uniform = standard(stream, "random", (count,))
    else:
        uniform = in_python(stream.label("choices"), run, FLOAT64, (count,), stream, scalars.python_int(count))
    if running is None:
        return primitives.cast(uniform * scalars.python_int(population), INT64)
    return xp.searchsorted(running[:-1], uniform * total, "right")


METHODS: dict[str, Definition] = {
    "random": _random,
    "uniform": _uniform,
    "expovariate": _expovariate,
    "gauss": partial(_normal, "gauss"),
    "normalvariate": partial(_normal, "normalvariate"),
    "lognormvariate": _lognormvariate,
    "randrange": _randrange,
    "randint": _randint,
    "getrandbits": _getrandbits,
    "binomialvariate": partial(_own, "binomialvariate", INT64),
    **{
        name: partial(_own, name, FLOAT64)
        for name in ("triangular", "betavariate", "gammavariate", "vonmisesvariate", "paretovariate", "weibullvariate")
    },
}
