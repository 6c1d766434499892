"""One engine on one workload: `python -m bench.worker ENGINE NAME [--unchecked]`.

It compiles, checks the result and replies with a line of JSON. Then, for each line of input, it times
calls for that many seconds and replies with the time of one.
"""

import json
import os
import statistics
import sys
import time
import timeit

import numpy as np

from bench.engines import ENGINES
from bench.suites import SUITES, WORKLOADS
from bench.training import NUMPY_FORMS

TOLERANCE = 1e-4  # norm-wise, since engines sum in different orders


def agrees(got, want):
    if isinstance(want, tuple | list):
        return isinstance(got, tuple | list) and len(got) == len(want) and all(map(agrees, got, want))
    if isinstance(want, dict):
        return got.keys() == want.keys() and all(agrees(got[key], want[key]) for key in want)
    if got is None or want is None:
        return got is want
    if isinstance(want, os.PathLike):
        return True
    if isinstance(want, np.random.Generator):
        return got.bit_generator.state == want.bit_generator.state
    if type(want).__module__.startswith("scipy.sparse"):
        return agrees([got.data, got.indices], [want.data, want.indices])
    if type(want).__module__.startswith("bench."):
        return agrees(vars(got), vars(want))
    dtype = complex if np.iscomplexobj(want) else float
    got, want = np.asarray(got, dtype), np.asarray(want, dtype)
    # Not np.linalg.norm, which would wake the BLAS threads.
    return got.shape == want.shape and np.square(abs(got - want)).sum() <= TOLERANCE**2 * np.square(abs(want)).sum()


def expected(name):
    """NumPy's result, and the arguments as it leaves them."""
    function, make_args = WORKLOADS[name]
    args = make_args()
    # Python takes minutes over the large loops, so Numba stands in. The tests compare small sizes with Python.
    is_slow = name.endswith("_large") or any(name in SUITES[suite].workloads for suite in ("nests", "respelled"))
    result = ENGINES["njit"](name, args)() if is_slow else function(*args)
    time.sleep(0.3)  # let the BLAS threads of that run go to sleep
    return [result, args]


def prepare(engine, name, is_checked):
    """Return the call, and the facts of its first run."""
    args, want = list(WORKLOADS[name][1]()), expected(name) if is_checked else None
    call = ENGINES[engine](name, args)
    start = time.perf_counter()
    got = call()
    facts = {"first_call": time.perf_counter() - start}
    if not is_checked:
        return call, facts
    is_comparable = engine != "numpy" or name not in NUMPY_FORMS
    if is_comparable and not agrees([got, args], want):
        return call, {"failure": "wrong", "detail": "the result differs from NumPy's"}
    if engine == "polyjit":
        programs = [region.program for region in call.func.regions() if region.program]
        facts["kernels"] = sum(len(program.kernels) for program in programs)
        facts["scratch_bytes"] = max((program.scratch_bytes for program in programs), default=0)
    return call, facts


def time_call(call, duration):
    """The median time of a call, over about `duration` seconds."""
    timer, times, batch = timeit.Timer(call), [], 1
    end = time.perf_counter() + duration
    while not times or time.perf_counter() < end:
        elapsed = timer.timeit(batch)
        times.append(elapsed / batch)
        if elapsed < 1e-4:  # too short for the clock
            batch *= 2
    return statistics.median(times)


def main(engine, name, *options):
    # Whatever the engines print must stay out of the replies.
    with open(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        try:
            call, facts = prepare(engine, name, "--unchecked" not in options)
        except Exception as error:
            summary = str(error).strip().partition("\n")[0]
            print(json.dumps({"failure": "n/a", "detail": f"{type(error).__name__}: {summary}"}), file=replies)
            return
        print(json.dumps(facts), file=replies)
        for line in sys.stdin:
            print(json.dumps({"seconds": time_call(call, float(line))}), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
