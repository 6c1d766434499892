"""The way back from C into Python: for the steps that are left to NumPy, and to let signal handlers run."""

from __future__ import annotations

import ast
import math
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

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
    call, callers_error = calls[number], sys.exception()
    arrays = list(_arrays_at(pointers, extents, call))
    try:
        arrays[-1][...] = call.routine.function(kept, *arrays[:-1])
    except BaseException as error:
        arrays.clear()
        _forget_variables(error, callers_error)
        raise_at(call.origin, error)
    return 0


def _arrays_at(pointers: Any, extents: Any, call: LibraryCall) -> Iterator[np.ndarray[Any, Any]]:
    for k, (dtype, rank) in enumerate(call.arrays):
        shape: Any = ffi.unpack(extents, rank)
        memory: Any = ffi.buffer(pointers[k], math.prod(shape) * dtype.itemsize)
        extents += rank
        yield np.ndarray(shape, dtype, memory)


def _forget_variables(error: BaseException | None, until: BaseException | None) -> None:
    """A traceback outlives the arena's memory, so its frames must not hold views of that."""
    while error is not None and error is not until:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _save(kind: Any, error: BaseException, frames: Any) -> None:
    _this_thread.error = error.with_traceback(frames)


def raise_saved() -> NoReturn:
    # Nothing is saved if a second Ctrl-C came while the first was being handled.
    raise vars(_this_thread).pop("error", KeyboardInterrupt)


def raise_at(origin: Origin, error: BaseException) -> None:
    """Raise from a frame that claims the user's line, so that the traceback shows it."""
    place: dict[str, Any] = {"lineno": origin.line, "end_lineno": origin.line, "col_offset": -1, "end_col_offset": -1}
    statement = ast.Raise(ast.Name("error", ast.Load(), **place), **place)
    code = compile(ast.Module([statement], []), origin.file, "exec").replace(co_name="<compiled>")
    exec(code, {"error": error})
