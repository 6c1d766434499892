"""A polyhedral JIT for NumPy: put `@polyjit.jit` on the function you already have."""

from polyjit.errors import CompileError, FallbackWarning
from polyjit.jitted import jit
from polyjit.runtime.arena import release_scratch, scratch_bytes
from polyjit.version import VERSION

__version__ = VERSION
__all__ = ["CompileError", "FallbackWarning", "jit", "release_scratch", "scratch_bytes"]
