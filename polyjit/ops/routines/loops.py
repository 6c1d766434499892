"""The compiled loop of any ufunc or generalised ufunc, called from C."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from polyjit.ir import abi, sizes
from polyjit.ir.dtypes import FLOAT16, FLOAT64, DType
from polyjit.ir.origin import Failure, Native
from polyjit.ir.sizes import ZERO, Size, SizeLike
from polyjit.ops.core import layout, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.registry import xp
from polyjit.ops.numpy.delegation import plain
from polyjit.ops.routines import native
from polyjit.ops.routines.native import Result

_HEADER = "pj_routines.h"
_UFUNC = Native(_HEADER, "pj_ufunc", is_pure=True, calls_library=True)
_CAPSULE = b"numpy_1.24_ufunc_call_info"


@cache
def _loop(ufunc: Any, types: tuple[DType, ...]) -> tuple[object, int] | None:
    """The capsule that keeps a loop alive, and its address. NumPy does not promise these two methods."""
    try:
        resolved, capsule = ufunc._resolve_dtypes_and_context(types, signature=types)
        ufunc._get_strided_loop(capsule)
    except (AttributeError, TypeError):
        return None
    name, address = abi.opened(capsule)
    if resolved != types or name != _CAPSULE or abi.struct("pj_ufunc_loop", _HEADER).from_address(address).needs_python:
        return None
    return capsule, address


def address(ufunc: np.ufunc | None, types: Sequence[DType], shared: Sequence[DType] = ()) -> Size | None:
    """Of the loop for these operands and results, if C can call it.

    The results share one array. `shared` has their dtypes there, if the caller makes room for narrower ones.
    """
    if ufunc is None or FLOAT16 in types or len(types) > abi.constant("PJ_MOST_ARGUMENTS", _HEADER):
        return None
    can_share_array = len({Result((), dtype).real_dtype for dtype in shared or types[ufunc.nin :]}) == 1
    loop = _loop(ufunc, tuple(types)) if can_share_array else None
    return native.address(f"{ufunc.__name__}_loop", loop[1]) if loop else None


def call(
    name: str,
    ufunc: np.ufunc,
    loop: Size,
    operands: Sequence[Array],
    results: Sequence[Result],
    *,
    work: SizeLike,
    failure: Failure | None = None,
    overwrites: bool = False,
) -> list[Array]:
    """Runs a loop on operands that have its types, and whose core axes agree with each other and with the results.

    `work` is the cost of one item in additions. The loops of `numpy.linalg` report a `failure` by the floating-point
    flag for an invalid operation. A loop that `overwrites` its one operand gets a copy, which is the first result.
    """
    cores = [re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", ufunc.signature or "()" * ufunc.nargs)]
    arguments = [*(Result(operand.sizes, operand.dtype) for operand in operands), *results]
    ranks = [len(argument.shape) - len(core) for argument, core in zip(arguments, cores, strict=True)]
    shapes = [argument.shape[rank:] for argument, rank in zip(arguments, ranks, strict=True)]
    extents = {label: n for pair in zip(cores, shapes, strict=True) for label, n in zip(*pair, strict=True)}
    batch = results[0].shape[: ranks[-1]]
    # An operand without a stack serves every item. Any other is broadcast in full.
    operands = [
        layout.broadcast(operand, batch + shape) if rank else operand
        for operand, rank, shape in zip(operands, ranks, shapes, strict=False)
    ]

    flags = [Result((), FLOAT64)] if failure else []
    if overwrites:
        results = arguments
        rest = native.offsets([*results, *flags])[-1] - native.offsets(results)[1]
        operands = [xp.concatenate([xp.ravel(plain(operands[0])), xp.zeros(scalars.python_int(rest))])]
    *starts, end = (offset * results[0].real_dtype.itemsize for offset in native.offsets(results))
    numbers: list[SizeLike] = [loop, ufunc.nargs - len(results), ufunc.nargs, len(extents), end if failure else -1]
    numbers += [*extents.values(), *starts]
    for argument, rank, shape in zip(arguments, ranks, shapes, strict=True):
        numbers.append(sizes.product(shape) * argument.dtype.itemsize if rank else ZERO)
    for argument, shape in zip(arguments, shapes, strict=True):
        numbers += [step * argument.dtype.itemsize for step in sizes.contiguous_strides(shape)]
    found = native.call(
        name,
        _UFUNC,
        operands,
        [*results, *flags],
        work=work,
        count=sizes.product(batch),
        numbers=numbers,
        overwrites=overwrites,
    )
    if failure:
        layout.check((found.pop() == 0).read(), failure.error, failure.message)
    return found
