"""Arrays and scalars of the dtypes that the graph lacks, laid over plain arrays.

A `datetime64` array is its ticks as int64 (`times`), and a structured array is an array for each field (`records`).
NumPy's functions that only move elements apply to those plain arrays. Each kind has its own definitions of the rest.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn

import numpy as np

from polyjit.capture.values.foreign import Refused
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import AnyLength
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import DType
from polyjit.ir.sizes import Shape, Size
from polyjit.ops.core import registry
from polyjit.ops.core.array import MAX_UNROLLED, Array
from polyjit.ops.core.conversion import OwnOperators
from polyjit.ops.core.registry import Definition
from polyjit.ops.core.scalars import PyInt, python_int
from polyjit.ops.core.tracer import TooLong, facts

_SHAPES: dict[str, Callable[[tuple[int | PyInt, ...]], Value]] = {"shape": tuple, "ndim": len, "size": math.prod}


class Overlay(AnyLength, OwnOperators):
    KINDS: ClassVar[dict[str, type[Overlay]]] = {}  # the subclass for each `dtype.kind`
    DEFINITIONS: ClassVar[dict[object, Definition]]  # of NumPy's functions
    METHODS: ClassVar[dict[str, Definition]]

    _dtype: DType

    @property
    def _sizes(self) -> Shape:
        raise NotImplementedError

    def __getitem__(self, key: object) -> Array | Overlay | Refused:
        raise NotImplementedError

    def __setitem__(self, key: object, value: Value) -> None:
        raise NotImplementedError

    def _refuse(self, what: str) -> NoReturn:
        raise Unsupported(
            f"{what} is not supported for the dtype {self._dtype}; compute on its plain numbers or fields"
        )

    def _give_up(self, *args: Value, **kwargs: Value) -> NoReturn:
        self._refuse("this operation")

    _as_array = _numbers = _give_up

    @property
    def _length(self) -> Size:
        if not self._sizes:
            raise TypeError("len() of unsized object")
        return self._sizes[0]

    def _walk(self) -> Callable[[Size], Value] | None:
        return (lambda position: self[python_int(position)]) if self._sizes else None

    def __len__(self) -> int:
        return facts().specialise(self._length)

    def __iter__(self) -> Iterator[Value]:
        if (count := len(self)) > MAX_UNROLLED:
            raise TooLong(f"this would unroll over {count} elements; the limit is {MAX_UNROLLED}")
        return (self[position] for position in range(count))

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _SHAPES:
            return _SHAPES[name](tuple(map(python_int, self._sizes)))
        if name in ("dtype", "itemsize"):
            return self._dtype if name == "dtype" else self._dtype.itemsize
        if name not in self.METHODS:
            self._refuse(f"`{name}`")
        return partial(registry.invoke, name, self.METHODS[name], self)

    @classmethod
    def defines(cls, *functions: object, method: str = "") -> Callable[[Definition], Definition]:
        def register(definition: Definition) -> Definition:
            cls.DEFINITIONS.update(dict.fromkeys(functions, definition))
            cls.METHODS.update({method: definition} if method else {})
            return definition

        return register


def _flat(values: Sequence[Value]) -> Iterator[Value]:
    for value in values:
        yield from _flat(value) if isinstance(value, list | tuple) and len(value) <= MAX_UNROLLED else [value]


def kind_of_dtype(dtype: Any) -> type[Overlay] | None:
    """For anything that `np.dtype` takes."""
    if not issubclass(type(dtype), np.dtype | str | list | dict):
        return None
    try:
        real = np.dtype(dtype)
    except (TypeError, ValueError):
        return None
    return Overlay.KINDS.get(real.kind) if real.kind != "V" or real.names else None


def definition_of(function: object, args: tuple[Value, ...], kwargs: dict[str, Value]) -> Definition | None:
    """Of one of NumPy's functions, for a call that takes or makes an overlay. None for any other call."""
    name = getattr(function, "__name__", "")
    position = _DTYPE_AT.get(name)
    dtype: Any = kwargs.get("dtype", args[position] if position is not None and position < len(args) else None)
    first = next((value for value in _flat((*args, *kwargs.values())) if isinstance(value, Overlay)), None)
    if (kind := kind_of_dtype(dtype) or (None if first is None else type(first))) is None:
        return None
    if name in _SHAPES and first is args[0]:
        return operator.attrgetter(name)
    if function not in kind.DEFINITIONS:
        raise Unsupported(
            f"`np.{name}` is not supported for the dtype {np.dtype(dtype) if first is None else first._dtype}; "
            "compute on its plain numbers or fields"
        )
    return kind.DEFINITIONS[function]


_DTYPE_AT = {"zeros": 1, "ones": 1, "empty": 1, "array": 1, "asarray": 1, "full": 2}


def apply(function: object, /, *args: Value, **kwargs: Value) -> Array | Overlay:
    """One of NumPy's functions, on plain arrays or on overlays."""
    definition: Callable[..., Array | Overlay] = definition_of(function, args, kwargs) or registry.FUNCTIONS[function]
    return definition(*args, **kwargs)


def with_overlays(name: str, array: Value, method: Definition, /, *args: Value, **kwargs: Value) -> Value:
    """`astype` or `view` of a plain array, which may give an overlay."""
    dtype: Any = args[0] if args else kwargs.get("dtype")
    if (kind := kind_of_dtype(dtype)) is None:
        return method(*args, **kwargs)
    if name not in kind.METHODS:
        raise Unsupported(f"`{name}` is not supported for the dtype {np.dtype(dtype)}")
    return registry.invoke(name, kind.METHODS[name], array, *args, **kwargs)
