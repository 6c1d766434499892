"""Time all threads against one: on an idle machine, beside busy processes, and taking turns with NumPy's BLAS."""

import argparse
import contextlib
import functools
import os
import subprocess
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

import polyjit
from bench.loop_workloads import cavity_flow
from bench.workloads import softmax

TURNS = 8


def diffuse(u, steps):
    """A stencil whose edges are set after each sweep."""
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0], u[-1] = u[1], u[-2]
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]


WORKLOADS = {
    **{f"diffuse_{n}": (diffuse, np.ones((n, n)), steps) for n, steps in ((130, 100), (220, 50), (400, 10))},
    "cavity_flow_220": (cavity_flow, 220, 2, 1e-9),
    **{f"softmax_{n}": (softmax, np.ones((n, n), np.float32)) for n in (200, 400, 1024)},
    "matmul_256": (np.matmul, *np.ones((2, 256, 256), np.float32)),
}


def mean_seconds(call, between, duration):
    """The mean, since the losses are in a few long waits."""
    spent, calls, end = 0.0, 0, time.perf_counter() + duration
    while time.perf_counter() < end:
        between()
        start = time.perf_counter()
        call()
        spent, calls = spent + time.perf_counter() - start, calls + 1
    return spent / calls


def compare(call, between, duration):
    """The time on one thread, and the time on all of them over that."""
    one = every = 0.0
    for _ in range(TURNS):
        with threadpool_limits(1, "openmp"):
            one += mean_seconds(call, between, duration / 4)
        every += mean_seconds(call, between, duration)
    return f"{one / TURNS * 1e3:7.3f} ms {every / one:5.2f}x"


@contextlib.contextmanager
def busy_processes(count):
    code = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    children = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(count)]
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()


def main():
    matrix = np.ones((300, 300), np.float32)
    settings = {  # how many busy processes there are, and what runs between the calls
        "idle": (0, lambda: None),
        "busy": (1, lambda: None),
        "full": (os.cpu_count(), lambda: None),
        "blas": (0, lambda: matrix @ matrix),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--settings", nargs="+", choices=settings, default=list(settings))
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    options = parser.parse_args()
    print(f"{'':16}", *(f"{name:>17}" for name in options.settings))
    for name in options.workloads:
        function, *args = WORKLOADS[name]
        call = functools.partial(polyjit.jit(function, strict=True), *args)
        call()
        cells = []
        for count, between in map(settings.get, options.settings):
            with busy_processes(count):
                cells.append(compare(call, between, options.seconds))
        print(f"{name:16}", *cells)


if __name__ == "__main__":
    main()
