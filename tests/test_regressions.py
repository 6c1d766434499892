"""Faults that random programs found, each cut down to its cause."""

import numpy as np

from tests.compare import check


def numbers(*shape, dtype=np.float64):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-5, 8, shape).astype(dtype)


def test_a_threaded_loop_with_checks_runs():
    def gather(out, x, at):
        for i in range(len(out)):
            out[i] = x[at[i] + i % 2]

    n = 300_000
    good, bad = np.arange(n) % 6, np.arange(n) // (n - 1) * 7
    check(gather, (np.zeros(n), numbers(7), good), (np.zeros(n), numbers(7), bad))
