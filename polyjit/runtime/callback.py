"""The way back from C into Python: for the steps that are left to NumPy, and to let signal handlers run."""

from __future__ import annotations

import ast
import itertools
import math
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from polyjit.ir.dtypes import DType
from polyjit.ir.origin import Origin
from polyjit.runtime.executable import LibraryCall, ffi

POLL = -1  # as in pj_interrupt.h

# For each arena's address, the library calls of the program that is using it, and what they keep between them.
running: dict[int, tuple[Sequence[LibraryCall], dict[Any, Any]]] = {}
_this_thread = threading.local()
_alive: list[Any] = []


@cache
def address() -> int:
    """What an arena's `python` points to."""
    # `onerror` and not `try`, because a signal handler raises as the function is entered.
    function: Any = ffi.callback("int(*)(intptr_t, int, char **, int64_t *)", _serve, error=1, onerror=_save)
    _alive.append(function)
    return int(ffi.cast("intptr_t", function))


def _serve(arena: int, number: int, pointers: Any, extents: Any) -> int:
    if number == POLL:
        return 0
    calls, kept = running[arena]
    call, next_extent = calls[number], map(extents.__getitem__, itertools.count())
    *operands, result = (
        _array_at(pointers[k], dtype, tuple(itertools.islice(next_extent, rank)))
        for k, (dtype, rank) in enumerate(call.arrays)
    )
    # Copies, because a routine or a traceback may hold on to an operand, and the arena moves on.
    operands = [operand.copy() for operand in operands]
    try:
        result[...] = call.routine.function(kept, *operands)
    except BaseException as error:
        del result
        raise_at(call.origin, error)
    return 0


def _array_at(pointer: Any, dtype: DType, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
    memory: Any = ffi.buffer(pointer, math.prod(shape) * dtype.itemsize)
    return np.ndarray(shape, dtype, memory)


def _save(kind: Any, error: BaseException, traceback: Any) -> None:
    _this_thread.error = error.with_traceback(traceback)


def raise_saved() -> NoReturn:
    # Nothing is saved if a second Ctrl-C came while the first was being handled.
    raise vars(_this_thread).pop("error", KeyboardInterrupt)


def raise_at(origin: Origin, error: BaseException) -> None:
    """Raise from a frame that claims the user's line, so that the traceback shows it."""
    place: dict[str, Any] = {"lineno": origin.line, "end_lineno": origin.line, "col_offset": -1, "end_col_offset": -1}
    statement = ast.Raise(ast.Name("error", ast.Load(), **place), **place)
    code = compile(ast.Module([statement], []), origin.file, "exec").replace(co_name="<compiled>")
    exec(code, {"error": error})
