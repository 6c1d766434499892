"""The memory that all compiled functions share for their temporaries.

A call takes an arena from the pool and puts it back. One thread therefore always gets the same one, and calls that
overlap, from other threads or from a signal handler, each get their own.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
from typing import Any, NoReturn
from weakref import WeakSet

import numpy as np

from polyjit.ir import abi
from polyjit.ir.dtypes import DType
from polyjit.runtime import callback, loader
from polyjit.runtime.executable import ffi

_free = loader.libc.free
_free.argtypes, _free.restype = [ctypes.c_void_p], None
_State = abi.struct("pj_arena")


_BYTES = ffi.typeof("char *")
_HANDED_OVER = 1 << 16  # bytes; a smaller result is copied quicker than its block is replaced


class _Owner:
    """The base of an array whose memory came from an arena."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: DType) -> None:
        self._address = address
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": shape, "typestr": dtype.str}

    def __del__(self, free: ctypes._NamedFuncPointer = _free) -> None:
        free(self._address)

    def __reduce__(self) -> NoReturn:
        raise TypeError("the base of a result cannot be copied; copy the array")


class Arena:
    __slots__ = ("__weakref__", "address", "array", "state")

    def __init__(self) -> None:
        self.array = np.zeros(ctypes.sizeof(_State), np.uint8)  # as which it travels with a call's other arrays
        self.state = _State.from_buffer(self.array.data)
        self.state.python = callback.address()
        self.address = ctypes.addressof(self.state)
        _arenas.add(self)

    def take(self, number: int, shape: tuple[int, ...], dtype: DType) -> np.ndarray[Any, Any]:
        """The result that a call has left in a block. A large one that fills most of it keeps that memory."""
        block, size = self.state.blocks[number], math.prod(shape) * dtype.itemsize
        if size < max(_HANDED_OVER, block.bytes * 3 // 4):
            memory: Any = ffi.buffer(ffi.cast(_BYTES, block.memory), size)
            return np.ndarray(shape, dtype, memory).copy()
        address, block.memory = block.memory, None
        self.state.bytes, block.bytes = self.state.bytes - block.bytes, 0
        return np.asarray(_Owner(address, shape, dtype))

    def release(self, free: ctypes._NamedFuncPointer = _free) -> None:
        state = self.state
        for block in (state.scratch, *state.blocks[: state.count]):
            free(block.memory)
        free(state.blocks)
        state.scratch.memory = state.blocks = None
        state.bytes = state.scratch.bytes = state.count = 0

    __del__ = release


_arenas: WeakSet[Arena] = WeakSet()
pool: list[Arena] = []


def scratch_bytes() -> int:
    """How many bytes the shared arenas hold now."""
    return sum(arena.state.bytes for arena in list(_arenas))


def release_scratch() -> None:
    """Give back the memory of every arena that no call is using. Later calls take what they need again."""
    # Dropping them is not enough: the traceback of a call that failed may still refer to one.
    with contextlib.suppress(IndexError):
        while True:
            pool.pop().release()
