"""Keeping the OpenMP runtime loaded, and usable after a fork."""

import ctypes
import os

from polyjit.runtime.compiler import Toolchain

# Builds of probe.c. Calling through them reaches the very runtime that the kernels are bound to, even
# where another package has loaded its own.
_handles: dict[Toolchain, ctypes.CDLL] = {}


def keep(toolchain: Toolchain, probe: ctypes.CDLL) -> None:
    """Hold the runtime for good: unloading it with the last kernel would crash its idle threads."""
    _handles[toolchain] = probe


def threads(toolchain: Toolchain) -> int:
    """How many threads a parallel loop would get now."""
    return int(_handles[toolchain].pj_threads()) if toolchain.target.openmp else 1


def _stop_threads() -> None:
    # A child has none of the pool's threads, and libgomp would wait for them for ever. Both sides
    # start a new pool at their next parallel loop.
    for probe in list(_handles.values()):
        probe.pj_stop_threads()


os.register_at_fork(before=_stop_threads)
