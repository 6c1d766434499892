"""A generator during capture, and the two ways to draw from it: in C, or by a call of its own method.

Both act on the generator's real state, in the program's order, so they may alternate. A gradient runs loops a second
time, and only a call of Python is taped for that, so differentiated code always takes the second way.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import INT64, DType
from polyjit.ir.graph import Node, walk
from polyjit.ir.interface import Apply, Constant, Term
from polyjit.ir.origin import Kept, Native
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import effects, layout, primitives, scalars
from polyjit.ops.core.array import Array, Symbolic
from polyjit.ops.core.conversion import as_array, as_shape
from polyjit.ops.core.operands import Integer, Integers
from polyjit.ops.core.scalars import PyInt, PyScalar
from polyjit.ops.core.tracer import facts, tracer
from polyjit.ops.numpy import delegation
from polyjit.ops.random import layouts
from polyjit.ops.random.session import SESSION, Session

Drawn = int | PyScalar | Array  # a single draw is a Python number
Argument = Callable[[Session, Sequence[np.ndarray]], object]  # makes a real argument from an effect's operands


@dataclass(frozen=True, eq=False)
class Stream:
    """Also what generators are made from: a bit generator, or a `SeedSequence`."""

    kind: type
    bits: type | None  # the class of its bit generator
    _handle: Array | Size

    @staticmethod
    def borrowed(value: Any, source: Term) -> Stream:
        """One of the caller's, whose class is guarded."""
        bits = None
        term: Term = Constant(None)
        if find := _BITS_OF.get(type(value).__name__):
            bits, term = find(value), Apply(find, (source,))
            tracer().guard("type", term, type(bits))
        elif type(value) is not random.Random and isinstance(value, np.random.BitGenerator):
            bits, term = value, source
        handle = facts().define("generator", id(value), Apply(Session.borrow, (SESSION, source, term)))
        return Stream(type(value), None if bits is None else type(bits), handle)

    @property
    def handle(self) -> Array:
        return self._handle if isinstance(self._handle, Array) else primitives.positions((), self._handle)

    @property
    def is_python(self) -> bool:
        return self.kind is random.Random

    @property
    def is_legacy(self) -> bool:
        return not self.is_python and self.kind is np.random.RandomState

    @property
    def has_native_bits(self) -> bool:
        """Whether C may draw from it here."""
        if tracer().world.taped:
            return False
        if self.is_python:
            return layouts.is_python_known()
        return layouts.bitgen_offset(self.kind) is not None and (self.is_legacy or layouts.is_generator_known())

    @property
    def has_native_pairs(self) -> bool:
        """Whether C may also use `pj_random_legacy.h` on it."""
        return self.has_native_bits and (self.is_python or (self.is_legacy and layouts.paired_offset() is not None))

    @property
    def inline_kind(self) -> str:
        return "PJ_PYTHON_MT" if self.is_python else layouts.inline_kind(self.bits)

    @property
    def bits_address(self) -> Array:
        return self.handle if self.is_python else self.handle + layouts.bitgen_offset(self.kind)

    @property
    def paired_address(self) -> Array:
        return self.handle if self.is_python else self.handle + layouts.paired_offset()

    def label(self, method: str) -> str:
        return f"{self.kind.__name__}.{method}"

    def native(
        self, method: str, function: str, constants: Sequence[str], *operands: Array | Size, dtype: DType, shape: Shape
    ) -> Array:
        """A draw by a function of the C headers."""
        header = "pj_random_legacy.h" if self.is_python or self.is_legacy else "pj_random.h"
        arrays = [operand if isinstance(operand, Array) else primitives.positions((), operand) for operand in operands]
        return effects.native(self.label(method), Native(header, function, tuple(constants)), arrays, dtype, shape)

    def call(self, method: str, dtype: DType, shape: Shape, /, *args: object, **kwargs: object) -> Array:
        """A draw by its own method, which must give this dtype and shape."""

        def draw(session: Session, source: object, /, *args: object, **kwargs: object) -> object:
            return getattr(source, method)(*args, **kwargs)

        return in_python(self.label(method), draw, dtype, shape, self, *args, **kwargs)


_BITS_OF: dict[str, Callable[[Any], np.random.BitGenerator]] = {
    "Generator": lambda generator: generator.bit_generator,
    "RandomState": lambda legacy: legacy._bit_generator,
}


def in_python(
    name: str, function: Callable[..., object], dtype: DType, shape: Shape, /, *args: object, **kwargs: object
) -> Array:
    """The effect `function(session, *args, **kwargs)`, on the real values of numbers, arrays, streams and lists."""
    operands: list[Array] = []
    streams: list[int] = []

    def argument(value: object) -> Argument:
        position = len(operands)
        if isinstance(value, Stream):
            operands.append(value.handle)
            streams.append(position)
            return lambda session, arrays: session.generator(int(arrays[position]))
        if isinstance(value, list | tuple):
            kind, items = list if isinstance(value, list) else tuple, list(map(argument, value))
            return lambda session, arrays: kind([item(session, arrays) for item in items])
        if isinstance(value, int | float | str | bytes | range | type | np.generic | np.dtype | None):
            return lambda session, arrays: value
        if not isinstance(value, Symbolic):
            raise Unsupported(f"`{name}` is given a `{type(value).__name__}`; pass numbers, arrays or lists of them")
        array = as_array(value)
        operands.append(delegation.plain(array))
        make = delegation.imported(position, array.dtype, scalars.kind_of(value) is not None, array.scalar is not None)
        if array.ndim and not isinstance(value, Array):
            return lambda session, arrays: make(arrays).tolist()
        return lambda session, arrays: make(arrays).copy() if array.ndim else make(arrays)  # a seed may be kept

    positional, named = list(map(argument, args)), {key: argument(value) for key, value in kwargs.items()}

    def run(kept: Kept, session: Session, *arrays: np.ndarray) -> object:
        real = [make(session, arrays) for make in positional]
        try:
            return function(session, *real, **{key: make(session, arrays) for key, make in named.items()})
        finally:
            for position in streams:
                session.changed(int(arrays[position]))

    # `np.random.seed` neither takes a generator nor makes one.
    is_private = bool(streams) or (isinstance(function, partial) and function.func is _adopt)
    tracer().has_effects = True
    return effects.effect(name, run, operands, objects=[SESSION], dtype=dtype, shape=shape, is_private=is_private)


def expose_draws(nodes: Sequence[Node]) -> None:
    """For a program that borrows a generator. Handles are data, so any of its draws may be from that one."""
    for node in walk(nodes):
        if node.routine and node.routine.is_private:
            node.routine = replace(node.routine, is_private=False)  # type: ignore[misc]  # not yet shared


def made(
    name: str, make: Callable[..., object], kind: type, bits: type | None, /, *args: object, **kwargs: object
) -> Stream:
    """The object that `make` gives when the program gets here. A seed is therefore data."""
    return Stream(kind, bits, in_python(name, partial(_adopt, make), INT64, (), *args, **kwargs))


def _adopt(make: Callable[..., object], session: Session, /, *args: object, **kwargs: object) -> int:
    return session.adopt(make(*args, **kwargs))


def spawn(stream: Stream, n_children: Integer) -> list[Stream]:
    def run(
        session: Session, parent: np.random.Generator | np.random.BitGenerator | np.random.SeedSequence, count: int
    ) -> list[int]:
        return list(map(session.adopt, parent.spawn(count)))

    count = int(scalars.fixed(scalars.as_python(n_children)))
    handles = in_python(stream.label("spawn"), run, INT64, as_shape(count), stream, count)
    return [Stream(stream.kind, stream.bits, handle) for handle in handles]


def address(name: str, value: int) -> Size:
    """An address that is fixed in this process. It is an input, so that the program's key and its C do not have it."""
    if (known := tracer().recall(("address", value))) is None:
        tracer().remember(("address", value), known := facts().define(name, value, Constant(value)))
    assert isinstance(known, Size)
    return known


def shape_of(size: Integers | None, *parameters: Array) -> Shape:
    """Of a draw with this argument `size`. The parameters are broadcast to it."""
    shape = layout.broadcast_shapes(*(array.sizes for array in parameters)) if size is None else as_shape(size)
    for array in parameters:
        layout.broadcast(array, shape)
    return shape


def as_size_argument(shape: Shape) -> tuple[int | PyInt, ...]:
    return tuple(map(scalars.python_int, shape))


def spread(parameter: Array, shape: Shape) -> Array:
    """For C, which takes a pointer: one value, or one for each result."""
    return layout.broadcast(parameter, shape if parameter.ndim else (sizes.ONE,))


def finished(values: Array, size: Integers | None) -> Drawn:
    """A single draw is a Python number, unless `size=()` asked for an array."""
    if values.ndim:
        return primitives.in_c_order(values)
    return scalars.from_array(values) if size is None else primitives.copy(values)
