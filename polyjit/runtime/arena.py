"""The memory that all compiled functions share for their temporaries.

A call takes an arena from the pool and puts it back. One thread therefore always gets the same one, and calls that
overlap, from other threads or from a signal handler, each get their own.
"""

from __future__ import annotations

import contextlib
import ctypes
from weakref import WeakSet

import numpy as np

from polyjit.ir import abi
from polyjit.runtime import callback, loader

_free = loader.libc.free
_free.argtypes, _free.restype = [ctypes.c_void_p], None
_State = abi.struct("pj_arena")


class Arena:
    __slots__ = ("__weakref__", "address", "array", "state")

    def __init__(self) -> None:
        self.array = np.zeros(ctypes.sizeof(_State), np.uint8)  # as which it travels with a call's other arrays
        self.state = _State.from_buffer(self.array.data)
        self.state.python = callback.address()
        self.address = ctypes.addressof(self.state)
        _arenas.add(self)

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
