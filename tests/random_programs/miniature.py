"""Settings that make a trial cheaper, or let it reach more of the compiler."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

from polyjit.runtime import compiler, probe, store, toolchain

THRESHOLDS = {
    "polyjit.ir.cost.PART_WORK": 64,
    "polyjit.ir.cost.CACHE_BYTES": 2048,
    "polyjit.transforms.double_buffer.MIN_ELEMENTS": 1,
    "polyjit.passes.cpu.wavefront.LARGE": 0,
    "polyjit.passes.cpu.wavefront.FEWEST_STEPS": 2,
    "polyjit.passes.cpu.wavefront.MOST_STEPS": 5,
    "polyjit.passes.cpu.wavefront.WAVES_PER_THREAD": 2,
    "polyjit.passes.cpu.gemm.tiles.BLOCK_ROWS": 24,
    "polyjit.passes.cpu.gemm.tiles.BLOCK_BYTES": 128,
    "polyjit.passes.cpu.gemm.tiles.CHUNK": 16,
    "polyjit.passes.cpu.gemm.tiles.FLAT_ROWS": 8,
    "polyjit.passes.cpu.gemm.tiles.MIRROR_DEPTH": 4,
    "polyjit.passes.cpu.gemm.blocking.STRIP_ROWS": 12,
    "polyjit.passes.cpu.simd.vectorise.TERMS_PER_LANE": 2,
    "polyjit.passes.cpu.threads.sharing.VECTOR_GRAIN": 16,
    "polyjit.passes.cpu.threads.sharing.ROWS_PER_ACCUMULATOR": 4,
    "polyjit.passes.cpu.threads.sharing.SMALL_NEST": 512,
    "polyjit.passes.cpu.threads.sharing.LONG_ROW": 24,
    "polyjit.passes.cpu.threads.scatters.OWNER_BATCH": 8,
    "polyjit.passes.cpu.simd.searches.SEARCH_BLOCK": 8,
    "polyjit.passes.cpu.stages.ELEMENTS": 64,
    "polyjit.passes.cpu.sweeps.BLOCK_BYTES": 512,
    "polyjit.passes.cpu.sweeps.BLOCK_ELEMENTS": 8,
    "polyjit.passes.cpu.sweeps.STREAM_ELEMENTS": 16,
    "polyjit.passes.cpu.strips.FIXED_WIDTH": 16,
    "polyjit.passes.cpu.order.NARROW_STRIP": 16,
    "polyjit.capture.values.arrays.SHORT_ROWS": 17,
    "polyjit.capture.values.arrays.LONG_AXIS": 40,
    "polyjit.capture.values.arrays.LONG_ROWS": 7,
    "polyjit.passes.cpu.order.STRIP": 32,
    "polyjit.passes.cpu.order.BLOCK": (16, 8),
}
UNOPTIMISED = ("-O0", "-Dalways_inline=unused", "-fno-asynchronous-unwind-tables", "-pipe")
UNLINKED = ("-nostdlib", "-fno-use-linker-plugin", "-lgcc")


@contextlib.contextmanager
def lowered_thresholds() -> Iterator[None]:
    """So that sizes that Python loops can afford reach the compiler's threads, strips and blocks."""
    with contextlib.ExitStack() as stack:
        # The cache does not know about thresholds, and would answer with code from the other setting.
        cache = store.directory() / f"miniature-{store.make_key(THRESHOLDS)[:8]}"
        stack.enter_context(mock.patch.dict(os.environ, POLYJIT_CACHE_DIR=str(cache)))
        for name, value in THRESHOLDS.items():
            stack.enter_context(mock.patch(name, value))
        yield


@contextlib.contextmanager
def unoptimised_c() -> Iterator[None]:
    """The same C, built in a fifth of the time."""
    build, is_unlinked = compiler.build, _libraries_are_global()

    def build_unoptimised(command, flags, *sources):
        if is_unlinked and not any(word.startswith("-fsanitize") for word in command):
            flags = [*(flag for flag in flags if not flag.startswith("-l")), *UNLINKED]
        return build(command, [*flags, *UNOPTIMISED], *sources)

    in_one_piece = mock.patch("polyjit.runtime.executable.UNIT_CHARACTERS", 10**9)
    with mock.patch.object(compiler, "build", build_unoptimised), in_one_piece:
        yield


@functools.cache
def _libraries_are_global() -> bool:
    """Most of a link goes into reading the system's libraries. Once they are global, a program need not name them."""
    if "-fno-tree-sink" not in toolchain.find().flags:  # Clang has another OpenMP runtime
        return False
    try:
        for name in ("libm.so.6", "libmvec.so.1", "libgomp.so.1"):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def wide_vectors() -> Iterator[None]:
    """A compiler that is first found in here has AVX-512's registers. It splits vectors that the CPU cannot hold."""
    read = probe._read_macros
    with mock.patch.object(probe, "_read_macros", lambda *args: replace(read(*args), vector_bytes=64, registers=32)):
        yield
