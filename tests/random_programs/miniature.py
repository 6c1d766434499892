"""Settings that make a trial cheaper, or let it reach more of the compiler."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

from polyjit import dispatch
from polyjit.ir.machine import compiling_for, current_machine
from polyjit.regions import benefit
from polyjit.runtime import call, compiler, probe, toolchain

SMALL = replace(
    current_machine(),
    l1_bytes=1024,
    l2_bytes=4096,
    many_short_rows=17,
    long_axis=40,
    few_long_rows=7,
    double_buffer_elements=1,
    layer_statements=1,
    rolled_stores=2,
    rolled_in_loop=2,
    part_work=64,
    small_nest=512,
    long_row=24,
    rows_per_accumulator=4,
    vector_grain=16,
    owner_batch=8,
    terms_per_lane=2,
    search_block=8,
    extreme_block=12,
    lookup_batch=40,
    short_loop=2,
    strip=32,
    narrow_strip=16,
    transpose_block=(16, 8),
    sweep_block=8,
    stream_block=16,
    fewest_steps=2,
    most_steps=5,
    waves_per_thread=2,
    large_step=0,
    block_rows=24,
    block_row_bytes=128,
    chunk=16,
    flat_rows=8,
    flat_columns=1,
    mirror_depth=4,
    strip_rows=12,
    zero_block=3,
    tall_depth=17,
    nest_tile=7,
    nest_box=(3, 2),
    nest_least=3,
    nest_work=0,
    fewest_partners=4,
    fewest_masked=3,
    terms_per_bin=2,
    untouched_zeros=256,
)
UNOPTIMISED = ("-O0", "-Dalways_inline=unused", "-fno-asynchronous-unwind-tables", "-pipe")
UNLINKED = ("-nostdlib", "-fno-use-linker-plugin", "-lgcc")


def lowered_thresholds() -> contextlib.AbstractContextManager[None]:
    """So that sizes that Python loops can afford reach the compiler's threads, strips and blocks."""
    return compiling_for(SMALL)


def every_region_pays() -> contextlib.AbstractContextManager[object]:
    """Or arrays as small as these would leave a program with an opaque call wholly to Python."""
    return mock.patch.multiple(benefit, WHERE_REPEATED=-(10**13), WHERE_RUN_ONCE=-(10**13), WHOLE_MAY_LOSE=10**13)


@contextlib.contextmanager
def always_hot() -> Iterator[None]:
    """So that each call of a variant but the first takes the fast path."""
    with mock.patch.object(call, "HOT_CALLS", 1), mock.patch.object(dispatch, "SHORT_SECONDS", float("inf")):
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
