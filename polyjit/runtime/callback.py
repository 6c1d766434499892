"""The way back from C into Python: for the steps that are left to NumPy, and to let signal handlers run."""

from __future__ import annotations

import ast
import ctypes
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from polyjit.ir import abi
from polyjit.ir.origin import Origin
from polyjit.runtime.executable import LibraryCall

POLL = abi.constant("PJ_POLL")

# For each arena's address, the library calls of the program that is using it, what they keep, and its locks.
running: dict[int, tuple[Sequence[LibraryCall], dict[Any, Any], Any]] = {}
_this_thread = threading.local()
_entries: list[int] = []

_C_API = (
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyObject_CallFunction",
    "PyObject_SetAttrString",
    "PyErr_Fetch",
    "PyErr_NormalizeException",
    "PyException_SetTraceback",
    "Py_DecRef",
    "PyList_New",
    "PyList_SetItem",
)


def connect(resident: ctypes.CDLL) -> None:
    """Let a build of resident.c call `_serve`."""
    for name in _C_API:
        ctypes.c_void_p.in_dll(resident, f"pj_{name}").value = _address_of(ctypes.pythonapi[name])
    resident.pj_connect(ctypes.py_object(_serve), ctypes.py_object(_this_thread), ctypes.c_void_p(abi.numpy_table()))
    _entries.append(_address_of(resident.pj_call_python))


def _address_of(function: ctypes._NamedFuncPointer) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def address() -> int:
    """What an arena's `python` points to. Finding the toolchain has connected it."""
    return _entries[0]


def _serve(arena: int, number: int, arrays: list[Any]) -> None:
    """The arrays are the operands, and last the result."""
    if number == POLL:
        return
    calls, kept, locks = running[arena]
    call, callers_error = calls[number], sys.exception()
    routine = call.routine
    result = arrays[-1] if routine.fills else arrays.pop()
    if routine.by_value:
        arrays[:] = [array if array.ndim else array.item() for array in arrays]
    if locks:
        locks.release()
    try:
        value = routine.function(kept, *arrays)
        if call.output is not None and _can_stand_for(value, result):
            kept[call.output] = value
        elif value is not None:
            result[...] = value
    except BaseException as error:
        del arrays[:], result
        _forget_variables(error, callers_error)
        raise_at(call.origin, error)
    finally:
        if locks:
            locks.acquire()


def _can_stand_for(value: Any, result: np.ndarray) -> bool:
    """Whether it is a new array of the same kind."""
    is_new = type(value) is np.ndarray and value.base is None and value.flags.owndata and value.flags.carray
    return is_new and value.dtype is result.dtype and value.shape == result.shape


def _forget_variables(error: BaseException | None, until: BaseException | None) -> None:
    """A traceback outlives the arena's memory, so its frames must not hold views of that."""
    while error is not None and error is not until:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def raise_saved() -> NoReturn:
    """Raise what `_serve` last raised on this thread."""
    raise vars(_this_thread).pop("error")


def raise_at(origin: Origin, error: BaseException) -> None:
    """Raise from a frame that claims the user's line, so that the traceback shows it."""
    place: dict[str, Any] = {"lineno": origin.line, "end_lineno": origin.line, "col_offset": -1, "end_col_offset": -1}
    statement = ast.Raise(ast.Name("error", ast.Load(), **place), **place)
    code = compile(ast.Module([statement], []), origin.file, "exec").replace(co_name="<compiled>")
    exec(code, {"error": error})
