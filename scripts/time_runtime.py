"""Time what surrounds the kernels: a call, a first call and a large compile."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit

import numpy as np

import polyjit
from bench.large_programs import PROGRAMS
from bench.workloads import softmax


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def in_new_process(code, **environment):
    """What `code` prints, with this module as `here`."""
    command = [sys.executable, "-c", f"import time_runtime as here; {code}"]
    paths = os.pathsep.join(filter(None, [os.path.dirname(os.path.abspath(__file__)), os.getenv("PYTHONPATH")]))
    return subprocess.check_output(command, env=os.environ | environment | {"PYTHONPATH": paths}, text=True).strip()


def call():
    x = np.ones((3, 3), np.float32)
    for name, function in [("NumPy", softmax), ("polyjit", polyjit.jit(softmax, strict=True))]:
        function(x)
        best = min(timeit.repeat(lambda function=function: function(x), number=5000, repeat=9)) / 5000
        print(f"3x3 softmax, {name}: {best * 1e6:.2f} us")


def first_call():
    code = "print(here.seconds(here.polyjit.jit(here.softmax, strict=True), here.np.ones((3, 3), 'f4')))"
    runs = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            runs.append([float(in_new_process(code, POLYJIT_CACHE_DIR=cache)) for _ in range(2)])
    for state, times in zip(("empty", "warm"), zip(*runs, strict=True), strict=True):
        print(f"first call of softmax, {state} cache: {statistics.median(times) * 1e3:.0f} ms")


def layers(operations):
    """Five operations a layer. The constants differ, so that no two layers can share their code."""
    lines = ["def layers(x):"]
    for k in range(operations // 5):
        lines.append(f"    x = np.tanh(x * {1 + k / 1000} - x.max(axis={k // 3 % 2}, keepdims=True)) + {k}")
    namespace = {"np": np}
    exec("\n".join([*lines, "    return x"]), namespace)
    return namespace["layers"]


def compile_time():
    for operations in (20, 200, 2000):
        code = f"print(here.seconds(here.polyjit.jit(here.layers({operations}), strict=True), here.np.ones((9, 9))))"
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (float(in_new_process(code, POLYJIT_CACHE_DIR=cache)) for _ in range(2))
        print(f"{operations} operations: {cold:.2f} s ({cold / operations * 1e3:.1f} ms each), warm {warm:.2f} s")


def first_call_of(name):
    function, *args = PROGRAMS[name]()
    return seconds(polyjit.jit(function, strict=True), *args)


def large_programs():
    for name in PROGRAMS:
        code = f"print(here.first_call_of({name!r}))"
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (float(in_new_process(code, POLYJIT_CACHE_DIR=cache)) for _ in range(2))
        print(f"{name}: {cold:.2f} s, warm {warm:.2f} s")


MEASURES = {"call": call, "first-call": first_call, "compile": compile_time, "programs": large_programs}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    for measure in parser.parse_args().only:
        MEASURES[measure]()
