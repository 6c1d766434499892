"""Calls of SciPy's LAPACK and BLAS from C, through the public tables `cython_lapack` and `cython_blas`."""

from __future__ import annotations

import importlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from polyjit.ir import abi
from polyjit.ir.dtypes import INT32, DType
from polyjit.ir.origin import Native
from polyjit.ir.sizes import Shape, Size, SizeLike, size
from polyjit.ops.core import layout, primitives
from polyjit.ops.core.array import Array
from polyjit.ops.routines import native
from polyjit.ops.routines.native import Result

_HEADER = "pj_fortran.h"
_FORTRAN = Native(_HEADER, "pj_fortran", is_pure=True, calls_library=True)
PREFIXES: dict[str, DType] = {"s": np.dtype("f4"), "d": np.dtype("f8"), "c": np.dtype("c8"), "z": np.dtype("c16")}


@dataclass(frozen=True)
class Updated:
    """An argument that the routine overwrites. It gets a copy, which is a result."""

    array: Array


@dataclass(frozen=True)
class Integers:
    """An argument that the routine fills with ints, such as pivots. They are a result."""

    shape: Shape


@dataclass(frozen=True)
class Scratch:
    """So many ints for the routine's own use. It must also have a `Work` array."""

    length: Size


@dataclass(frozen=True)
class Work:
    """An array that is as long as the routine asks for. The next argument, its length, is -1 for that question."""

    is_real: bool


INFO = Integers(())
# A string is an option's letter. A matrix is passed by columns, with no gaps.
Argument = str | SizeLike | Array | Updated | Integers | Scratch | Work


@cache
def _address(name: str) -> int:
    """Whoever asks for one has imported `scipy.linalg`."""
    tables = (importlib.import_module(f"scipy.linalg.cython_{part}").__pyx_capi__ for part in ("lapack", "blas"))
    return abi.opened(next(table[name] for table in tables if name in table))[1]


def knows_scipys_choices() -> bool:
    """SciPy does not promise which routines serve `solve`, `eigh` and the like. We have tested these versions."""
    return bool(importlib.import_module("scipy").__version__.startswith(("1.17.", "1.18.")))


def address(name: str) -> Size:
    return native.address(name, _address(name))


def call(name: str, label: str, *arguments: Argument, work: SizeLike, is_function: bool = False) -> list[Array]:
    """Its results in the order of the arguments, or the real number that a function returns.

    Matrices come back in Fortran's order. `name` starts with the letter for the dtype, and `label` is for reports.
    """
    real = Result((), PREFIXES[name[0]]).real_dtype
    operands: list[Array] = []
    results = [Result((), real)] * is_function
    numbers: list[SizeLike] = []
    for argument in arguments:
        value: SizeLike = len(operands)
        start = native.offsets(results)[-1]
        match argument:
            case Array():
                kind = "READ"
                operands.append(argument.T)
            case Updated(array):
                kind = "UPDATED"
                operands.append(array.T)
                results.append(Result(array.sizes[::-1], array.dtype))
            case Integers(shape):
                kind = "INTEGERS"
                results.append(Result(shape, real))
            case Scratch(ints):
                kind, value = "SCRATCH", ints
            case Work(is_real):
                kind, value = "WORK", int(is_real)
            case _:
                kind, value = "NUMBER", ord(argument) if isinstance(argument, str) else size(argument)
                layout.require_at_least(size(2**31 - 1), value, OverflowError, "an array is too large for LAPACK")
        length = native.offsets(results)[-1] - start
        numbers += [abi.constant(f"PJ_FORTRAN_{kind}", _HEADER), value, start * real.itemsize, length * real.itemsize]
    head: list[SizeLike] = [
        address(name),
        len(operands),
        real.itemsize,
        int(is_function),
        len(arguments),
    ]
    found = native.call(label, _FORTRAN, operands, results, work=work, numbers=[*head, *numbers])
    if is_function:
        return found
    pairs = zip(found, (argument for argument in arguments if isinstance(argument, Updated | Integers)), strict=True)
    return [_as_integers(array) if isinstance(output, Integers) else array.T for array, output in pairs]


def _as_integers(array: Array) -> Array:
    wide: DType = np.dtype(f"i{array.dtype.itemsize}")
    return primitives.cast(primitives.apply("bitcast", array, dtype=wide), INT32)
