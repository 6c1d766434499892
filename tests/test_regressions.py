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


def test_a_loop_whose_body_only_declares_a_variable():
    def shift(a, b):
        old = a.copy()
        old[1:-1, 1:-1] = a[:-2, 2:]
        b[1:-1, 1:-1] = old[2:, :-2]

    check(shift, (numbers(1, 5), numbers(1, 5)))


def test_choices_between_interleaved_elements():
    """GCC 12 vectorises conditional loads with a stride of three wrongly."""

    def select(a, b, p):
        return np.where(a > 1, a, b), np.concatenate([a[p:], b[:p]]), np.where(a[:96] > 1, a[:96], b[:96])

    for dtype in (np.float32, np.int64):
        a = numbers(100, 3, dtype=dtype)
        check(select, (a, a[::-1] + 20, 37))
