"""Times each kernel, in a build of the program that reads the clock around its calls."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polyjit.building import Variant
from polyjit.codegen import Code
from polyjit.ir.interface import Constant, Term
from polyjit.ir.sizes import Symbol
from polyjit.report.steps import Step
from polyjit.report.work import work
from polyjit.runtime import call, guards
from polyjit.runtime.executable import Library
from polyjit.text import words

SECONDS = 0.2  # to spend on repeats, after one call to warm up
MAX_REPEATS = 200

_CLOCK = """\
#include <time.h>
static double pj_totals[%d][2];
static double pj_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}
static void pj_stop(double **total) { (*total)[0] += pj_now(), (*total)[1]++; }
#define PJ_TIMED(k, call) \\
  ({ __attribute__((cleanup(pj_stop))) double *pj_total = pj_totals[k]; pj_total[0] -= pj_now(); call; })
double pj_take(int k, int which) { double total = pj_totals[k][which]; pj_totals[k][which] = 0; return total; }
"""


@dataclass(frozen=True)
class KernelTime:
    name: str
    lines: str
    calls: int  # in one call of the function
    seconds: float  # of all those
    gigabytes_per_second: float | None  # None where the work depends on the data
    gigaflops_per_second: float | None


@dataclass(frozen=True, repr=False)
class Profile:
    """Medians over several calls."""

    kernels: tuple[KernelTime, ...]
    seconds: float  # of the whole call

    def __repr__(self) -> str:
        def row(name: str, seconds: float, *rest: object) -> list[str]:
            return [name, words.duration(seconds), f"{seconds / self.seconds:.0%}", *map(str, rest)]

        def rate(value: float | None) -> str:
            return "-" if value is None else f"{value:.1f}"

        rows = [["kernel", "time", "share", "calls", "GB/s", "GFLOP/s", "source"]]
        for k in self.kernels:
            rows.append(
                row(k.name, k.seconds, k.calls, rate(k.gigabytes_per_second), rate(k.gigaflops_per_second), k.lines)
            )
        rest = max(self.seconds - sum(kernel.seconds for kernel in self.kernels), 0)
        rows.append(row("the rest", rest, "", "", "", "guards, allocation, checks and library calls"))
        rows.append(row("total", self.seconds, "", "", "", ""))
        return "\n".join(words.table(rows, right=range(1, 6)))


def profile(
    variant: Variant,
    steps: Sequence[Step],
    sizes: Mapping[Symbol, int],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> Profile:
    code, interface = variant.executable.code, variant.interface
    copies, memories = _copies(variant, args, kwargs)
    entry = replace(code.entry, inputs=tuple(copies.get(array, array) for array in code.entry.inputs))
    timed = replace(variant.executable, code=replace(code, driver=_with_clocks(code), entry=entry))
    library = Library(timed.code, variant.toolchain)
    run = call.bind(timed, library, replace(interface, result=Constant(None)), variant.graph.outputs).call
    take = library.function("pj_take", "double", ["int", "int"])

    def measure() -> list[float]:
        for memory, contents in memories:
            memory[...] = contents
        started = time.perf_counter()
        if run(args, kwargs) is guards.MISS:
            raise ValueError("the arguments, or something that the function reads, have changed since `inspect`")
        whole = time.perf_counter() - started
        return [whole, *(take(k, which) for k in range(len(code.kernels)) for which in (0, 1))]

    measure()
    deadline, samples = time.perf_counter() + SECONDS, [measure()]
    while len(samples) < MAX_REPEATS and time.perf_counter() < deadline:
        samples.append(measure())
    whole, *totals = map(statistics.median, zip(*samples, strict=True))
    kernels = (
        _kernel_time([step for step in steps if step.name == kernel.name], sizes, seconds, int(calls))
        for kernel, seconds, calls in zip(code.kernels, totals[::2], totals[1::2], strict=True)
    )
    return Profile(tuple(kernels), whole)


def _with_clocks(code: Code) -> str:
    timed = {kernel.name: f"PJ_TIMED_{k}" for k, kernel in enumerate(code.kernels)}
    macros = [f"#define {timed[name]}(...) PJ_TIMED({k}, {name}(__VA_ARGS__))" for k, name in enumerate(timed)]
    driver = re.sub(r"\w+(?=\()", lambda call: timed.get(call[0], call[0]), code.driver)
    return "\n".join([_CLOCK % (len(macros) + 1), *macros, driver])


def _copies(
    variant: Variant, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[dict[Term, Term], list[tuple[np.ndarray, np.ndarray]]]:
    """Stand-ins for the arrays that are written, laid out and overlapping as they are, and what to refill them from."""
    arrays = variant.interface.arrays
    copies: dict[Term, Term] = {}
    memories = []
    for position in {array.input for array in arrays if array.written}:
        sources = [array.source for array in arrays if array.input == position]
        reals = guards.evaluate(sources, variant.interface.steps, args, kwargs)
        ends = [end for real in reals for end in (byte_bounds(real) if real.size else [real.ctypes.data])]
        low = min(ends) // 64 * 64
        memory = np.zeros(max(ends) - low, np.uint8)
        for source, real in zip(sources, reals, strict=True):
            if real.size:
                copy = np.ndarray(real.shape, real.dtype, memory, real.ctypes.data - low, real.strides)
                copy[...] = real
                copies[source] = Constant(copy)
        memories.append((memory, memory.copy()))
    return copies, memories


def _kernel_time(uses: list[Step], sizes: Mapping[Symbol, int], seconds: float, calls: int) -> KernelTime:
    amounts = [amount for step in uses if (amount := work(step, sizes))]
    rates: list[float | None] = [None, None]
    if len(amounts) == len(uses) and calls and seconds > 0:
        rates = [statistics.mean(each) * calls / seconds / 1e9 for each in zip(*amounts, strict=True)]
    return KernelTime(uses[0].name, words.places(line for step in uses for line in step.lines), calls, seconds, *rates)
