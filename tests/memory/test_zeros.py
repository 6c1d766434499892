"""A large `np.zeros` takes memory only where it is written."""

import sys

import numpy as np
import pytest
import threadpoolctl
from compare import assert_same

import polyjit


def table(x, where, n):
    t = np.zeros(n)
    t[where] = x
    return t


def scratch(x, where, n):
    t = np.zeros((n // 1000, 1000))
    t[where, 5] = x
    return t[where[::-1], 5:7]


def resident_bytes():
    with open("/proc/self/status") as status:
        return 1024 * int(next(line.split()[1] for line in status if "VmRSS" in line))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to drop pages")
@pytest.mark.parametrize("function", [table, scratch])
def test_large_zeros_stay_untouched(function):
    jitted = polyjit.jit(function, strict=True)
    jitted(np.ones(4), np.arange(4), 10**4)
    before = resident_bytes()
    results = [jitted(np.ones(4), np.arange(4), 5 * 10**7) for _ in range(2)]
    assert resident_bytes() - before < 10**8 and results[1][:9].sum() == 4
    polyjit.release_scratch()


def test_memory_that_was_used_before_is_zero_again():
    def f(where, count, n):
        t = np.zeros(n, np.int32)
        for k in range(count):
            t[k] = 1
        t[where] += 1
        return t.sum()

    jitted, n = polyjit.jit(f, strict=True), 10**7 + 3
    ends = np.array([0, 1, 777_777, n - 1])
    for where, count in [(ends, 0), (ends[2:3] + 1, 0), (ends, n), (ends, 5), (ends[:0], 0)]:
        assert_same(jitted(where, count, n), f(where, min(count, 5), n) + max(count - 5, 0))
    polyjit.release_scratch()


@pytest.mark.parametrize("threads", [1, 2])
def test_memory_that_is_still_resident_is_zero_again(threads):
    def f(count, n):
        t = np.zeros(n, np.int32)
        for k in range(count):
            t[k] += k
        return t

    jitted = polyjit.jit(f, strict=True)
    assert "pj_zero_pages" in jitted.inspect(3, 9).c
    with threadpoolctl.threadpool_limits(threads, "openmp"):
        for n in (300_001, 2_000_001):
            jitted(n, n), jitted(n, n)
            assert_same(jitted(5, n), f(5, n))
