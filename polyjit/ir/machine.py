"""Everything that the optimiser's choices depend on, besides the program. It is part of the cache key."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from polyjit.ir.target import Target


@dataclass(frozen=True)
class Machine(Target):
    """The instruction set, the caches, and the thresholds of the passes. Work and cost are counted in additions.

    No value here decides whether a transformation is legal, so any of them may be lowered to let small programs reach
    a pass.
    """

    l1_bytes: int = 32 << 10
    l2_bytes: int = 1 << 20
    line_bytes: int = 64

    # Kinds of last axis that get a variant of their own
    tiny_axis: int = 4  # up to this length it is made a constant, and unrolled...
    tiny_rows: int = 64  # ...if there are at least this many rows to gain on
    short_row: int = 20  # up to this many elements...
    short_row_bytes: int = 96  # ...and bytes, starting and folding a row's vectors takes longer than the row
    many_short_rows: int = 1 << 13
    long_axis: int = 1 << 17
    few_long_rows: int = 63
    double_buffer_elements: int = 1024  # an array of constant size is worth a second buffer from here on

    # Compile time
    layer_statements: int = 24  # a repeated stretch of this many is compiled once, and not fused with its neighbours
    rolled_stores: int = 256  # a run of this many stores to single elements becomes a loop over tables
    rolled_in_loop: int = 2048  # the same inside a loop, where reading the tables would show in the time
    many_products: int = 4  # from this many on, products of matrices share code that takes their strides
    statement_copies: int = 64  # the most that index-set splitting makes of one statement

    # Fusion
    fused_accesses: int = 32  # the most to one written array that neighbouring loops may bring together
    row_nests: int = 6  # the most that are fused so that a matrix is needed a row at a time...
    row_contractions: int = 2  # ...and the most contractions among them
    ring_stages: int = 12  # stencils in series that share a sliding window...
    ring_reach: int = 16  # ...of up to this many rows

    # Threads
    part_work: int = 1 << 17  # pays for waking a thread
    small_nest: int = 1 << 21  # a block that can never have more work is left to one thread
    few_rows: int = 64  # fewer may not go round the threads
    long_row: int = 1 << 15  # a single loop that is known to be this long is worth threads of its own
    uneven_parts: int = 8  # for each thread, dealt in turn, where iterations differ in cost
    reduction_parts: int = 64  # at most
    rows_per_accumulator: int = 64  # keeps a reduction's arrays of partial results far smaller than its input
    vector_grain: int = 64  # parts of a vector loop start at a multiple of this, so its remainder is the same for all
    owner_batch: int = 128  # indices of a scatter that a thread sorts through at a time

    # Vectors
    branch_cost: int = 48  # up to this much on both sides together, running both beats a branch
    terms_per_lane: int = 64  # added one after the other before a block ends; pairwise summation's error is about this
    chains: int = 4  # the most vectors of accumulators, which hide the latency of an addition
    heavy_cost: int = 32  # beside this much, with up to four loads and stores, counting lanes is free
    search_block: int = 128  # elements that a search tests before it may stop
    search_vectors: int = 8  # the most that such a block fills
    saturation_blocks: int = 8  # between tests of an extreme of bytes, which has to fold its vectors before it can stop
    extreme_block: int = 8192  # elements of a long array that `argmax` reads a second time
    lookup_batch: int = 1024  # results of a selection or a search that wait in L1 for the rest of their loop
    gather_cost: int = 5  # what vectors must save for each element that is loaded lane by lane
    transpose_cost: int = 24  # beside more, loading lane by lane costs little
    short_transpose: int = 32  # a loop that is never longer gets small squares, which leave less over

    # Loops around a `while`, and loops over pairs
    masked_vectors: int = 3  # side by side. More hide the latency of a step, but wait longer for the slowest lane.
    fewest_masked: int = 8  # iterations
    fewest_partners: int = 24
    pair_parts: int = 16  # at most; each has its own copy of the sums

    # Scatters
    histogram_copies: int = 4  # in each part, if it is small; a power of two
    terms_per_bin: int = 16  # keeps the private histograms far smaller than the data
    scatter_cost: int = 8  # operands that take this much are computed ahead, in vectors

    # Unroll-and-jam
    jam_rows: int = 4  # side by side
    jam_terms: int = 8  # the most for each visit to a row of accumulators
    jam_cost: int = 20  # beyond this, the visits to the accumulators are not what takes the time
    recurrence_cost: int = 40  # a longer body hides the wait for the step before it

    # Strips and blocks
    short_loop: int = 16  # iterations; one that never has more is not cut at a pivot, or moved for its stride
    untouched_zeros: int = 1 << 22  # bytes; below this, filling an array takes less than a few page faults
    strip: int = 1024  # elements: long enough to stream, and short enough for a few rows of accumulators in L1
    strip_stretch: int = 4  # times that, where there is one row of accumulators and streaming is all that counts
    narrow_strip: int = 128  # where whole rows must stay in L1; temporaries this wide also waste little
    strip_step: int = 16  # the width of a strip is a multiple of this
    fewest_windows: int = 16  # with fewer, vectors along each sliding window are fuller
    transpose_block: tuple[int, int] = (128, 256)  # along the outer and the inner loop
    stage_rows: int = 16  # the most that go through their loops together
    sweep_block: int = 512  # elements that all steps finish before the next, where a sweep is a single loop
    stream_block: int = 4096  # the same, if each step moves on to other memory
    streams: int = 4  # rows of an operand that are packed side by side, which keeps more of memory busy
    nest_rows_ahead: int = 8  # how far ahead the rows of a nest's tile are asked for
    prefetch_rows: int = 2  # how far ahead gathered rows are asked for
    prefetch_keys: int = 16  # and the slots of a hash table

    # Time tiles
    fewest_steps: int = 4  # of a tile
    most_steps: int = 64
    waves_per_thread: int = 8  # so that little of a sweep goes to filling and draining the pipeline
    spill: int = 8  # how far a tile may overflow a core's cache into the shared one, to save a trip to memory
    large_step: int = 6  # times `resident_bytes`: a parallel step that fills less is better shared out as it is

    # Matrix products
    plain_rows: int = 2  # with no more rows there is nothing to reuse
    block_rows: int = 528  # that share one packing; a multiple of every micro-kernel's height
    block_row_bytes: int = 2048
    chunk: int = 256  # terms that are summed in registers
    flat_rows: int = 24  # a wide result with no more rows spends its time in packing, which short chunks keep in L1
    flat_columns: int = 16  # for each of those few rows: a plain matrix that wide is read where it lies
    mirror_depth: int = 96  # from here on, a sum costs more than a store down a column
    strip_rows: int = 132  # where other work shares the loop over rows; a multiple of every micro-kernel's height
    zero_block: int = 64  # terms that are tested together for a mask's zeros
    tall_depth: int = 1 << 13  # threads share a sum of this many terms...
    tall_result: int = 1 << 14  # ...for a result of up to this many elements
    blocks_per_thread: int = 16  # so that a quicker core can take more of them

    # The user's static-control nests
    nest_tile: int = 96  # rows and columns; a multiple of every micro-kernel's height and width
    nest_box: tuple[int, int] = (12, 16)  # the most rows and columns whose last terms are left to plain loops
    nest_least: int = 24  # with fewer rows, columns or terms, the loops run as they were
    nest_work: int = 1 << 17  # a nest that can never have more work gets no tiles

    @property
    def resident_bytes(self) -> int:
        """What stays in a core's own cache beside the data that streams through. A very large L2 is shared."""
        return min(max(self.l2_bytes // 4, min(self.l2_bytes // 2, 256 << 10)), 512 << 10)

    def on(self, target: Target) -> Machine:
        """With the instruction set that the C compiler was found to have."""
        return replace(self, **vars(target))


_chosen: ContextVar[Machine | None] = ContextVar("machine", default=None)


def current_machine() -> Machine:
    """This host, unless `compiling_for` says otherwise. It has the plainest instruction set until `on` is used."""
    return _chosen.get() or _host()


@contextlib.contextmanager
def compiling_for(machine: Machine) -> Iterator[None]:
    """What is compiled in here takes its caches and thresholds from `machine`."""
    token = _chosen.set(machine)
    try:
        yield
    finally:
        _chosen.reset(token)


@functools.cache
def _host() -> Machine:
    plain = Machine(vector_bytes=16, registers=16, fma=False, openmp=False)
    found = cache_sizes(Path("/sys/devices/system/cpu/cpu0/cache"))
    return replace(plain, l1_bytes=found.get(1, plain.l1_bytes), l2_bytes=found.get(2, plain.l2_bytes))


def cache_sizes(directory: Path) -> dict[int, int]:
    """The bytes of each level of cache for data, as far as Linux describes them there."""
    found = {}
    for cache in directory.glob("index*"):
        with contextlib.suppress(OSError, ValueError):
            kind, level, size = ((cache / name).read_text().strip() for name in ("type", "level", "size"))
            if kind != "Instruction" and (kilobytes := int(size.removesuffix("K"))):
                found[int(level)] = kilobytes << 10
    return found
