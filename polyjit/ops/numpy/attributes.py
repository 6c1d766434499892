"""What can be asked about an array without reading its elements, and its conversion to Python numbers."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir import dtypes, sizes
from polyjit.ir.dtypes import DType
from polyjit.ir.interface import Constant
from polyjit.ops.core import installed, layout, mixed, orders, primitives, scalars
from polyjit.ops.core.array import Array, Step, Symbolic
from polyjit.ops.core.conversion import as_array, as_axes, as_axis, as_shape
from polyjit.ops.core.mixed import Mixed
from polyjit.ops.core.operands import Integer, Integers, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.scalars import PyFloat, PyInt, PyNumber, PyScalar, python_int


@defines(np.shape, attribute="shape")
def shape(a: Operand) -> tuple[int | PyInt, ...]:
    return tuple(map(python_int, as_array(a).sizes))


@defines(np.ndim)
def ndim(a: Operand) -> int:
    return as_array(a).ndim


@defines(np.size, attribute="size")
def size(a: Operand, axis: Integer | None = None) -> int | PyInt:
    array = as_array(a)
    if axis is not None and not installed.size_takes_several_axes():
        axis = as_axis(axis, array.ndim)
    return python_int(sizes.product(array.sizes[k] for k in as_axes(axis, array.ndim)))


@defines(attribute="itemsize")
def itemsize(array: Array) -> int:
    return array.dtype.itemsize


@defines(attribute="nbytes")
def nbytes(array: Array) -> PyNumber:
    return size(array) * itemsize(array)


def _part(value: object, name: str) -> object:
    """The real or the imaginary part of a complex value. That of an array is a view."""
    if not isinstance(value, Array | PyScalar | list | tuple):
        return getattr(value, name)
    array = as_array(value)
    part = dtypes.part_of(array.dtype)
    if array.scalar:
        result = primitives.apply(name, array, dtype=part)
        if isinstance(value, PyScalar):
            return PyFloat(result, scalars.evaluate_on_entry(operator.attrgetter(name), value))
        return result
    steps, strides = (*array.steps, Step(getattr, (Constant(name),))), tuple(2 * step for step in array.strides)
    return replace(array, lenses=(*array.lenses, (name, part)), steps=steps, strides=strides)


@defines(np.real, attribute="real")
def real(val: Operand) -> object:
    if isinstance(val, Mixed):
        return mixed.each(real, val)
    if iscomplexobj(val):
        return _part(val, "real")
    return +val if scalars.is_number(val) else as_array(val)


@defines(np.imag, attribute="imag")
def imag(val: Operand) -> object:
    if isinstance(val, Mixed):
        return mixed.each(imag, val)
    if iscomplexobj(val):
        return _part(val, "imag")
    if kind := scalars.kind_of(val):
        return kind().imag
    array = as_array(val)
    zero = primitives.constant(0, array.dtype)
    if array.scalar:
        return zero
    zeros = orders.as_c_or_fortran(xp.zeros_like(array), array)
    return replace(zeros, steps=(*zeros.steps, Step(_read_only, ())), writeable=False)


def _read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


@defines(np.iscomplexobj)
def iscomplexobj(x: Operand) -> bool:
    kind = scalars.kind_of(x)
    return kind is complex if kind else as_array(x).dtype.kind == "c"


@defines(np.isrealobj)
def isrealobj(x: Operand) -> bool:
    return not iscomplexobj(x)


@defines(method="conj")
@defines(method="conjugate")
def conjugate(array: Array) -> Array:
    """Unlike the ufunc, the method gives a real array back as it is."""
    return xp.conjugate(array) if iscomplexobj(array) else array


@defines(np.broadcast_shapes)
def broadcast_shapes(*shapes: Integers) -> tuple[int | PyInt, ...]:
    return tuple(map(python_int, layout.broadcast_shapes(*map(as_shape, shapes))))


@defines(np.iterable)
def iterable(y: Operand) -> bool:
    if isinstance(y, Array | PyScalar):
        return as_array(y).ndim > 0
    if isinstance(y, Symbolic):
        raise Unsupported("`np.iterable` of this object is not supported")
    return bool(np.iterable(y))


@defines(np.isscalar)
def isscalar(element: Operand) -> bool:
    if isinstance(element, Symbolic):
        return isinstance(element, PyScalar) or (isinstance(element, Array) and element.scalar is not None)
    return bool(np.isscalar(element))


@defines(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(
        *(v.dtype if isinstance(v, Array) else v.kind() if isinstance(v, PyScalar) else v for v in arrays_and_dtypes)
    )


@defines(method="item")
def item(array: Array, *position: Integers) -> int | PyScalar:
    if position:
        key = position[0] if len(position) == 1 else position
        element = array[key] if isinstance(key, tuple) else xp.reshape(array, -1)[key]
        if element.ndim:
            raise ValueError("incorrect number of indices for array")
        return scalars.from_array(element)
    for extent in array.sizes:
        layout.require_equal(extent, sizes.ONE, "can only convert an array of size 1 to a Python scalar")
    return scalars.from_array(array[(0,) * array.ndim] if array.ndim else array)


@defines(method="tolist")
def tolist(array: Array) -> Operand:
    return [tolist(row) for row in array] if array.ndim else item(array)
