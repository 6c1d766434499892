"""Loading the OpenMP runtime, and keeping it usable after a fork."""

import ctypes
import os

from polyjit.runtime import processors
from polyjit.runtime.compiler import Toolchain

# Builds of resident.c. Calling through them reaches the very runtime that the kernels are bound to, even
# where another package has loaded its own.
_handles: dict[Toolchain, ctypes.CDLL] = {}

# By default an idle thread spins for 5 ms (GCC) or 200 ms (Clang), on a core that NumPy's BLAS wants next.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "2000", "KMP_BLOCKTIME": "1"}


def open_library(path: str) -> ctypes.CDLL:
    """Load a library that may bring in an OpenMP runtime, which reads the environment once, as it starts."""
    defaults = {} if "OMP_WAIT_POLICY" in os.environ else dict(_SHORT_SPIN)
    if (usable := processors.usable()) < processors.visible():
        defaults["OMP_NUM_THREADS"] = str(usable)
    unset = {name: value for name, value in defaults.items() if name not in os.environ}
    for name, value in unset.items():
        os.putenv(name, value)
    try:
        library = ctypes.CDLL(path)
        if hasattr(library, "omp_get_max_threads"):
            count = library.omp_get_max_threads()  # Clang's starts on its first call
            if "OMP_NUM_THREADS" in unset and count == processors.visible():  # another package started it
                library.omp_set_num_threads(usable)
        return library
    finally:
        for name in unset:
            os.unsetenv(name)


def keep(toolchain: Toolchain, resident: ctypes.CDLL) -> None:
    """Hold the runtime for good: unloading it with the last kernel would crash its idle threads."""
    _handles[toolchain] = resident
    resident.pj_stop_threads_at_fork()


def threads(toolchain: Toolchain) -> int:
    """How many threads a parallel loop would get now."""
    return int(_handles[toolchain].pj_threads()) if toolchain.target.openmp else 1
