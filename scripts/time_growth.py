"""How the time and the memory of programs over containers grow at ten times the size, plain and jitted.

    python scripts/time_growth.py [NAME ...]

Each measurement has a process of its own. Memory is how far the first call raises the peak of the resident set, so
this needs Linux and glibc. Time is that of the quickest call after it.
"""

import ctypes
import gc
import re
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

import polyjit
from bench import algorithm_workloads as algorithms
from bench.algorithm_workloads import integers, uniform

REPEATS = {"python": 2, "polyjit": 9}


def distinct_cells(xs, ys):
    seen = set()
    for x, y in zip(xs, ys, strict=True):
        seen.add((int(x), int(y)))
    return len(seen)


# For each, the function, the smaller size, and the arguments at a size.
CASES = {
    "shortest_distances": (
        algorithms.shortest_distances,
        20_000,
        lambda n: (np.arange(n + 1) * 8, integers(n, 8 * n), uniform(8 * n, seed=1)),
    ),
    "label_regions": (algorithms.label_regions, 200, lambda n: (uniform(n, 403) < 0.7,)),
    "close_pairs": (algorithms.close_pairs, 10_000, lambda n: (uniform(n, 2), 1.1 / n**0.5)),
    "adaptive_orbit": (algorithms.adaptive_orbit, 10, lambda n: (np.array([1.0, 0, 0, 0.8]), float(n))),
    "group_totals": (algorithms.group_totals, 100_000, lambda n: (integers(n, n) * 7919, uniform(n, seed=1))),
    "shared_low_bits": (algorithms.group_totals, 100_000, lambda n: (integers(n, n) << 32, uniform(n, seed=1))),
    "pairs_with_shared_low_bits": (
        distinct_cells,
        100_000,
        lambda n: (integers(3000, n) << 20, integers(3000, n, seed=1) << 40),
    ),
    "knapsack": (algorithms.knapsack, 100, lambda n: (1 + integers(50, n), integers(99, n, seed=1), 2000)),
}


def peak_bytes():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def measure(name, engine, factor):
    """Prints the seconds and the bytes of one call."""
    function, size, make_args = CASES[name]
    args = make_args(size * int(factor))
    if engine == "polyjit":
        function = polyjit.jit(function, strict=True)
        function.inspect(*args)  # which compiles, and runs nothing
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that have been freed, and seem to need none
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_bytes()
    function(*args)
    grown = peak_bytes() - before
    calls = timeit.repeat(lambda: function(*args), "gc.enable()", number=1, repeat=REPEATS[engine], globals=globals())
    print(min(calls), grown)


def measured(name, engine, factor):
    command = [sys.executable, __file__, "--measure", name, engine, str(factor)]
    return map(float, subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())


def main(*names):
    print("| Program | Engine | ms | at 10x | MiB | at 10x |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for name in names or CASES:
        for engine in ("python", "polyjit"):
            (time1, bytes1), (time10, bytes10) = (measured(name, engine, factor) for factor in (1, 10))
            cells = f"{time1 * 1e3:.1f} | {time10 * 1e3:.1f} | {bytes1 / 2**20:.1f} | {bytes10 / 2**20:.1f}"
            print(f"| {name} | {engine} | {cells} |", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(*sys.argv[1:])
