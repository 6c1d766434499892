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
from polyjit.ops.core import dispatch
from polyjit.ops.core.facts import NotConstant
from polyjit.ops.core.tracer import Storage, TooLong, facts, tracer


class Symbolic:
    """A value that exists only when the compiled code runs."""

    __array_ufunc__ = None  # makes a real NumPy scalar on the left defer to our reflected operators

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Unsupported("an array is passed to code that is not compiled; call that code outside the function")


@dataclass(frozen=True)
class Step:
    """A view operation, as NumPy can repeat it on the real array."""

    function: Callable[..., object]
    args: tuple[Term, ...]


def _operator(ufunc: np.ufunc) -> Callable[..., Array]:
    return lambda *operands: dispatch.METHODS["operator"](ufunc, *operands)


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[..., Array], Callable[..., Array], Callable[..., Array]]:
    """An operator, its reflected form, and its form in place."""
    plain = _operator(ufunc)

    def in_place(self: Array, other: object) -> Array:
        return plain(self, other) if self.scalar else dispatch.FUNCTIONS[ufunc](self, other, out=self)

    return plain, lambda self, other: plain(other, self), in_place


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
    entry_value: np.generic | None = None  # of a scalar that the caller passed
    # The functions that turn an element of the storage into one of this view, as for `.imag`, and their result types.
    lenses: tuple[tuple[str, DType], ...] = ()

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    def __eq__(self, other: object) -> Array:  # type: ignore[override]
        return _operator(np.equal)(self, other)

    def __ne__(self, other: object) -> Array:  # type: ignore[override]
        return _operator(np.not_equal)(self, other)

    @property
    def dtype(self) -> DType:
        return self.lenses[-1][1] if self.lenses else self.storage.dtype

    @property
    def swapped(self) -> bool:
        """Whether NumPy's dtype for it has the other byte order. Ours never has."""
        return self.storage.swapped != bool(sum(function == "byteswap" for function, _ in self.lenses) % 2)

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its storage, in the same order."""
        in_order = self.index == sizes.identity_map(self.ndim) and not self.lenses
        return in_order and all(map(facts().same, self.sizes, self.storage.shape))

    def read(self) -> Node:
        """The present contents."""
        if self.scalar:
            return self.scalar
        version = tracer().version(self.storage)
        if self.is_whole:
            return version
        return self.through_lenses(tracer().emit("view", (version,), version.dtype, self.sizes, index=self.index))

    def through_lenses(self, node: Node) -> Node:
        for function, dtype in self.lenses:
            node = tracer().emit("map", (node,), dtype, node.shape, function=function)
        return node

    def __getattr__(self, name: str) -> Any:
        if name in dispatch.ATTRIBUTES:
            return dispatch.ATTRIBUTES[name](self)
        if name in dispatch.METHODS:
            return partial(dispatch.invoke, name, dispatch.METHODS[name], self)
        if hasattr(np.ndarray, name) and not name.startswith("__"):
            raise Unsupported(f"`ndarray.{name}` is not supported")
        if self.scalar and hasattr(self.dtype.type, name) and not name.startswith("_"):
            raise Unsupported(f"`np.{self.dtype.type.__name__}.{name}` is not supported")
        raise AttributeError(name)

    def __contains__(self, value: object) -> bool:
        return bool(dispatch.FUNCTIONS[np.any](self == value))

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __len__(self) -> int:
        if not self.sizes:
            raise TypeError("len() of unsized object")
        length = facts().specialise(self.sizes[0])
        if length > MAX_UNROLLED:
            raise TooLong(f"this would unroll over {length} elements; the limit is {MAX_UNROLLED}")
        return length

    def __getitem__(self, key: object) -> Array:
        result: Array = dispatch.METHODS["__getitem__"](self, key)
        return result

    def __setitem__(self, key: object, value: object) -> None:
        dispatch.METHODS["__setitem__"](self, key, value)

    def __bool__(self) -> bool:
        return bool(dispatch.FUNCTIONS[bool](self))

    def __index__(self) -> int:
        return int(dispatch.FUNCTIONS[range](self).stop)

    def __int__(self) -> int:
        return int(dispatch.FUNCTIONS[int](self))

    def __float__(self) -> float:
        return float(dispatch.FUNCTIONS[float](self))

    def __repr__(self) -> NoReturn:
        raise Unsupported(
            "an array is turned into text; "
            "define the function in a file or a notebook, or format it with `print` or `format`"
        )

    def __hash__(self) -> NoReturn:
        raise NotConstant("an array or a NumPy scalar is used as a key; use `int(...)` or `float(...)` of it")


MAX_UNROLLED = 1024


def from_node(node: Node, *, scalar: bool = True) -> Array:
    """A new C-ordered array. Without axes it is a NumPy scalar, unless `scalar` is false."""
    index, strides = sizes.identity_map(len(node.shape)), sizes.contiguous_strides(node.shape)
    value = node if scalar and not node.shape else None
    return Array(tracer().storage(node), index, node.shape, strides, scalar=value)
