"""The value that stands for an ndarray or a NumPy scalar during capture."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.graph import Node
from polyjit.ir.interface import Term
from polyjit.ir.sizes import Shape
from polyjit.ops import registry
from polyjit.ops.tracer import Storage, TooLong, facts, tracer


class Symbolic:
    """A value that exists only when the compiled code runs."""

    __array_ufunc__ = None  # makes a real NumPy scalar on the left defer to our reflected operators

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported("an array is passed to code that is not compiled")


@dataclass(frozen=True)
class Step:
    """A view operation, as NumPy can repeat it on the real array."""

    function: Callable[..., Any]
    args: tuple[Term, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Array(Symbolic):
    storage: Storage
    index: Shape  # maps a position in this array to one in the storage
    sizes: Shape
    strides: Shape  # in elements, as NumPy would have them
    base: Term | None = None  # the caller's array, if `steps` start from one and not from the storage
    steps: tuple[Step, ...] = ()
    writeable: bool = True
    scalar: Node | None = None  # the value of a NumPy scalar, which nothing can change
    entry_value: Any = None  # of a scalar that the caller passed

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its storage, in the same order."""
        return self.index == sizes.identity_map(self.ndim) and all(map(facts().same, self.sizes, self.storage.shape))

    def read(self) -> Node:
        """The present contents."""
        if self.scalar:
            return self.scalar
        version = tracer().version(self.storage)
        if self.is_whole:
            return version
        return tracer().emit("view", (version,), self.dtype, self.sizes, index=self.index)

    def __getattr__(self, name: str) -> Any:
        if name in registry.ATTRIBUTES:
            return registry.ATTRIBUTES[name](self)
        if name in registry.METHODS:
            return partial(registry.invoke, name, registry.METHODS[name], self)
        if hasattr(np.ndarray, name) and not name.startswith("__"):
            raise Unsupported(f"`ndarray.{name}` is not supported")
        raise AttributeError(name)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __len__(self) -> int:
        if not self.sizes:
            raise TypeError("len() of unsized object")
        length = facts().specialise(self.sizes[0])
        if length > MAX_UNROLLED:
            raise TooLong(f"this would unroll over {length} elements; the limit is {MAX_UNROLLED}")
        return length

    def __getitem__(self, key: Any) -> Any:
        return registry.METHODS["__getitem__"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        registry.METHODS["__setitem__"](self, key, value)

    def __bool__(self) -> bool:
        return bool(registry.FUNCTIONS[bool](self))

    def __index__(self) -> int:
        return int(registry.FUNCTIONS[range](self).stop)

    def __int__(self) -> int:
        return int(registry.FUNCTIONS[int](self))

    def __float__(self) -> float:
        return float(registry.FUNCTIONS[float](self))

    def __repr__(self) -> NoReturn:
        raise Unsupported("an array is turned into text")

    def __hash__(self) -> NoReturn:
        raise Unsupported("an array or a NumPy scalar is used as a key")


MAX_UNROLLED = 1024


def from_node(node: Node, *, scalar: bool = True) -> Array:
    """A new C-ordered array. Without axes it is a NumPy scalar, unless `scalar` is false."""
    index, strides = sizes.identity_map(len(node.shape)), sizes.contiguous_strides(node.shape)
    value = node if scalar and not node.shape else None
    return Array(tracer().storage(node), index, node.shape, strides, scalar=value)


def _define_operators() -> None:
    def operator(ufunc: Any) -> Callable[..., Any]:
        return lambda *operands: registry.METHODS["operator"](ufunc, *operands)

    def reflected(ufunc: Any) -> Callable[..., Any]:
        return lambda self, other: operator(ufunc)(other, self)

    def in_place(ufunc: Any) -> Callable[..., Any]:
        return lambda self, other: (
            operator(ufunc)(self, other) if self.scalar else registry.FUNCTIONS[ufunc](self, other, out=self)
        )

    arithmetic = {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
        "mod": np.remainder, "pow": np.power, "matmul": np.matmul, "and": np.bitwise_and, "or": np.bitwise_or,
        "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift,
    }  # fmt: skip
    others = {
        "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
        "ge": np.greater_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
    }  # fmt: skip
    for name, ufunc in (arithmetic | others).items():
        setattr(Array, f"__{name}__", operator(ufunc))
    for name, ufunc in arithmetic.items():
        setattr(Array, f"__r{name}__", reflected(ufunc))
        setattr(Array, f"__i{name}__", in_place(ufunc))


_define_operators()
