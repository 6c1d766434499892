"""Stand-ins for random generators, their methods, and the calls that make them. `ops/random` has the draws.

The methods that take Python's own sequences are Python that is interpreted like the user's, on positions from there.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyjit.capture.flow import text
from polyjit.capture.flow.deferred import resolve
from polyjit.capture.values.admitter import admission, interpreted
from polyjit.capture.values.foreign import NoAttribute, Object, Outsider
from polyjit.capture.values.protocol import Borrowed, Form, Parts, Value, as_function
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import INT64
from polyjit.ir.interface import Constant, Source
from polyjit.ir.sizes import Size
from polyjit.ops.core import registry
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_size
from polyjit.ops.core.operands import Integer
from polyjit.ops.core.registry import Definition
from polyjit.ops.core.tracer import tracer
from polyjit.ops.random import distributions, sampling, stdlib
from polyjit.ops.random.session import SESSION, Session
from polyjit.ops.random.stream import Stream, in_python, made, spawn


class _Session(Borrowed):
    _source = Source("result", SESSION)  # as a source, it is also at hand when the program fails


_SESSION = _Session()


class Generator(Object):
    """A `Generator`, a `RandomState`, a `random.Random`, a bit generator or a `SeedSequence`.

    Its state stays in the real object, so this holds only the handle, which loops and branches carry as a number.
    """

    _stream: Stream

    def __init__(self, stream: Stream, label: str = "") -> None:
        vars(self).update(_stream=stream, _type=stream.kind, _label=label or stream.kind.__name__)

    def __getattr__(self, name: str) -> Value:
        if not hasattr(self._type, name) and name != "gauss_next":
            raise NoAttribute(f"a `{self._type.__name__}` has no attribute `{name}`")
        if (definition := _methods(self._stream).get(name)) is None:
            raise Unsupported(f"`{self._stream.label(name)}` is not supported; use it outside the function")
        return partial(_call, self._stream.label(name), definition, self)

    def __setattr__(self, name: str, value: object) -> None:
        raise Unsupported(f"`{self._stream.label(name)}` is assigned; do that outside the function")

    def _take_apart(self) -> Parts:
        kind, bits = self._stream.kind, self._stream.bits
        form = Form(
            kind, (Session, bits), lambda items: Generator(Stream(kind, bits, as_array(items[bits]))), Session.result
        )
        return form, [_SESSION, self._stream.handle]


class _CallersGenerator(Outsider, Generator):
    def __init__(self, value: object, source: Source | Constant) -> None:
        super().__init__(Stream.borrowed(value, source), source.label)
        vars(self).update(_value=value, _source=source)


def _call(name: str, definition: Definition, /, *args: Value, **kwargs: Value) -> Value:
    def inward(value: Value) -> Value:
        return value._stream if isinstance(value, Generator) else text.fixed(value)

    result = registry.invoke(name, definition, *map(inward, args), **{key: inward(v) for key, v in kwargs.items()})
    return Generator(result) if isinstance(result, Stream) else result


def _is_generator(kind: type) -> bool:
    """A subclass may override anything, except that a bit generator is used only through its table of functions."""
    if kind is random.Random or "numpy.random" not in sys.modules:
        return kind is random.Random
    exact = (np.random.Generator, np.random.RandomState, np.random.SeedSequence)
    return kind in exact or (issubclass(kind, np.random.BitGenerator) and kind is not np.random.BitGenerator)


def stand_in(value: Any, source: Source | Constant) -> Value:
    """For a generator, one of its methods, or a function of `np.random` or `random`. None for any other value."""
    kind = type(value)
    if _is_generator(kind):
        tracer().guard("type", source, kind)
        return _CallersGenerator(value, source)
    if kind.__name__ in ("method", "builtin_function_or_method") and _is_generator(type(owner := value.__self__)):
        name = value.__name__
        if getattr(random if type(owner) is random.Random else np.random, name, None) is value:
            tracer().guard("is", source, value)
            return getattr(admission().admit(owner, admission().root(owner, "the global generator")), name)
        tracer().guard("type", source, kind)
        tracer().guard("equals", source.attribute("__name__"), name)
        return getattr(admission().admit(owner, source.attribute("__self__", source.label)), name)
    if "numpy.random" in sys.modules:
        for name, definition in _FUNCTIONS.items():
            if value is getattr(np.random, name, _SESSION):
                tracer().guard("is", source, value)
                return partial(definition, value)
    return None


def construct(kind: type, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value | None:
    """`kind(*args, **kwargs)`, if that is a class of generators which NumPy or Python defines."""
    if not _is_generator(kind) or not kind.__module__.startswith(("numpy.random", "random")):
        return None
    return _call(kind.__name__, partial(_new, kind, kind), *args, **kwargs)


def _new(make: Callable[..., object], kind: type, /, *args: Value, **kwargs: Value) -> Stream:
    given = next((value for value in (*args, *kwargs.values()) if isinstance(value, Stream)), None)
    default = {"Generator": "PCG64", "RandomState": "MT19937"}.get(kind.__name__)
    bits = kind if not default else (given and given.bits) or getattr(np.random, default)
    has_bits = kind is not random.Random and issubclass(bits, np.random.BitGenerator)
    return made(make.__name__, make, kind, bits if has_bits else None, *args, **kwargs)


def _default_rng(function: Callable[..., object], /, seed: Value = None) -> Value:
    if isinstance(seed, Generator) and seed._type is np.random.Generator:
        return seed
    return _call("default_rng", partial(_new, function, np.random.Generator), seed)


def _seed_numpy(function: Callable[..., object], /, seed: Value = None) -> None:
    _call("np.random.seed", partial(in_python, "np.random.seed", lambda session, seed: function(seed), INT64, ()), seed)


def _random_sample(function: Callable[..., object], /, *args: Value, **kwargs: Value) -> Value:
    method = np.random.random_sample
    return as_function(admission().admit(method, admission().root(method, "random_sample")))(*args, **kwargs)


_FUNCTIONS: dict[str, Definition] = {
    "default_rng": _default_rng,
    "seed": _seed_numpy,
    "ranf": _random_sample,
    "sample": _random_sample,
}


def _seed(stream: Stream, *args: Value, **kwargs: Value) -> None:
    stream.call("seed", INT64, (), *args, **kwargs)


def _spawn(stream: Stream, n_children: Integer) -> list[Generator]:
    return list(map(Generator, spawn(stream, n_children)))


def _length(items: Value) -> Size:
    return as_size(resolve(interpreted(_count)(items)))


def _count(items: Sequence[Value]) -> int:
    return len(items)


def _shuffle_numpy(stream: Stream, x: Value, axis: Integer = 0) -> None:
    if isinstance(x, Array):
        sampling.shuffle(stream, x, axis)
    else:
        registry.only("axis", axis, 0)
        interpreted(_rearrange)(x, sampling.order(stream, _length(x)))


def _shuffle_python(stream: Stream, x: Value) -> None:
    if isinstance(x, Array) and x.ndim != 1:
        raise Unsupported("`random.shuffle` would copy some rows of an array over others; use `np.random.shuffle`")
    order = stdlib.order(stream, _length(x))
    if isinstance(x, Array):
        x[...] = x[order]
    else:
        interpreted(_rearrange)(x, order)


def _rearrange(items: list[Value], order: np.ndarray) -> None:
    items[:] = [items[int(order[k])] for k in range(len(items))]


def _item(items: Sequence[Value], position: int) -> Value:
    return items.start + position * items.step if isinstance(items, range) else items[position]


def _choice(source: random.Random, seq: Sequence[Value]) -> Value:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return _item(seq, source.randrange(len(seq)))


def _items(items: Sequence[Value], positions: np.ndarray) -> list[Value]:
    return [_item(items, int(positions[k])) for k in range(len(positions))]


def _sample(stream: Stream, population: Value, k: Integer) -> Value:
    if isinstance(population, Array | dict | set | frozenset):
        raise TypeError("Population must be a sequence")
    return interpreted(_items)(population, stdlib.sample(stream, _length(population), k))


def _choices(
    stream: Stream, population: Value, weights: Value = None, *, cum_weights: Value = None, k: Integer = 1
) -> Value:
    if weights is not None and cum_weights is not None:
        raise TypeError("Cannot specify both weights and cumulative weights")
    running = cum_weights if weights is None else registry.xp.cumsum(weights)
    positions = stdlib.choices(stream, _length(population), None if running is None else as_array(running), k)
    return interpreted(_items)(population, positions)


_OF_GENERATOR = distributions.OF_GENERATOR | sampling.OF_GENERATOR
_OF_GENERATOR |= {"shuffle": _shuffle_numpy, "spawn": _spawn}
_OF_LEGACY = distributions.OF_LEGACY | sampling.OF_LEGACY
_OF_LEGACY |= {"shuffle": lambda stream, x: _shuffle_numpy(stream, x), "seed": _seed}
_OF_PYTHON: dict[str, Definition] = {
    **stdlib.METHODS,
    "seed": _seed,
    "shuffle": _shuffle_python,
    "choice": lambda stream, seq: interpreted(_choice)(Generator(stream), seq),
    "sample": _sample,
    "choices": _choices,
}


def _methods(stream: Stream) -> dict[str, Definition]:
    if stream.is_python or stream.is_legacy:
        return _OF_PYTHON if stream.is_python else _OF_LEGACY
    return _OF_GENERATOR if stream.kind is np.random.Generator else {"spawn": _spawn}
