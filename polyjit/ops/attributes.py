"""What can be asked about an array without reading its elements, and its conversion to Python numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import sizes
from polyjit.ops import layout, scalars
from polyjit.ops.array import Array, Symbolic
from polyjit.ops.conversion import as_array, as_axis
from polyjit.ops.registry import defines
from polyjit.ops.scalars import PyScalar, python_int


@defines(np.shape, attribute="shape")
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(python_int, as_array(a).sizes))


@defines(np.ndim)
def ndim(a: Any) -> int:
    return as_array(a).ndim


@defines(np.size, attribute="size")
def size(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    return python_int(sizes.product(array.sizes) if axis is None else array.sizes[as_axis(axis, array.ndim)])


@defines(attribute="itemsize")
def itemsize(array: Array) -> int:
    return array.dtype.itemsize


@defines(attribute="nbytes")
def nbytes(array: Array) -> Any:
    return size(array) * itemsize(array)


@defines(np.real, attribute="real")
def real(val: Any) -> Any:
    return val if scalars.kind_of(val) in (int, float) else as_array(val)


@defines(np.isscalar)
def isscalar(element: Any) -> bool:
    if isinstance(element, Symbolic):
        return isinstance(element, PyScalar) or (isinstance(element, Array) and element.scalar is not None)
    return bool(np.isscalar(element))


@defines(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(
        *(v.dtype if isinstance(v, Array) else v.kind() if isinstance(v, PyScalar) else v for v in arrays_and_dtypes)
    )


@defines(method="item")
def item(array: Array, *position: Any) -> Any:
    if position:
        raise Unsupported("`item` with a position is not supported; index the array first")
    for extent in array.sizes:
        layout.require_equal(extent, sizes.ONE, "can only convert an array of size 1 to a Python scalar")
    return scalars.from_array(array[(0,) * array.ndim] if array.ndim else array)
