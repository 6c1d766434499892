"""How the time and the memory of programs over containers grow at ten times the size, plain and jitted.

    python scripts/time_growth.py [NAME ...]

The two sizes take turns, and the quickest call counts. Memory is how far the first call of a new process raises the
peak of its resident set, so this needs Linux and glibc.
"""

import ctypes
import gc
import re
import statistics
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import polyjit
from bench import algorithm_workloads as algorithms
from bench.algorithm_workloads import integers, uniform

TURNS = {"python": 3, "polyjit": 15}
STEPS = (0.7, 1)  # of a size, over which memory is averaged, since tables double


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


def prepared(name, engine, factor):
    function, size, make_args = CASES[name]
    args = make_args(int(size * factor))
    if engine == "polyjit":
        function = polyjit.jit(function, strict=True)
        function.inspect(*args)  # which compiles, and runs nothing
    return partial(function, *args)


def print_bytes(name, engine, factor):
    call = prepared(name, engine, float(factor))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse pages that have been freed, and seem to need none
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_bytes()
    call()
    print(peak_bytes() - before)


def mebibytes(name, engine, factor):
    commands = ([sys.executable, __file__, "--bytes", name, engine, str(factor * step)] for step in STEPS)
    return statistics.mean(int(subprocess.check_output(command)) for command in commands) / 2**20


def milliseconds(name, engine):
    calls = [prepared(name, engine, factor) for factor in (1, 10)]
    turns = [
        [min(timeit.repeat(call, gc.enable, number=1, repeat=3 if call is calls[0] else 1)) for call in calls]
        for _ in range(TURNS[engine])
    ]
    return [1e3 * min(times) for times in zip(*turns, strict=True)]


def main(*names):
    print("| Workload | Python ms | polyjit ms | Python MiB | polyjit MiB |\n| --- | ---: | ---: | ---: | ---: |")
    for name in names or CASES:
        pairs = [milliseconds(name, engine) for engine in TURNS]
        pairs += [[mebibytes(name, engine, factor) for factor in (1, 10)] for engine in TURNS]
        cells = " | ".join(f"{small:,.1f} → {large:,.1f} ({large / small:.0f}x)" for small, large in pairs)
        print(f"| `{name}` | {cells} |", flush=True)


if __name__ == "__main__":
    print_bytes(*sys.argv[2:]) if sys.argv[1:2] == ["--bytes"] else main(*sys.argv[1:])
