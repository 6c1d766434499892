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


def one_hot(labels, n):
    t = np.zeros((len(labels), n))
    t[np.arange(len(labels)), labels % n] = 1
    return t


def two_columns(labels, n):
    t = np.zeros((len(labels), n))
    for i in range(len(labels)):
        t[i, 2] = labels[i]
        t[i, 0] += 0.5 * t[i, 2] + t[i, 1]
    return t


def shifted_eye(labels, n):
    return np.eye(len(labels), n, labels.shape[0] - n - 3, dtype=np.float32)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("function", [one_hot, two_columns, shifted_eye, lambda v, n: np.diag(v[:n])])
def test_rows_with_a_few_elements_need_no_filling(function, threads):
    jitted, labels = polyjit.jit(function, strict=True), np.arange(2400) * 7 - 50
    assert "pj_zero_pages" in jitted.inspect(labels, 9).c
    with threadpoolctl.threadpool_limits(threads, "openmp"):
        for rows, n in [(2400, 5), (2400, 2400), (700, 699), (1500, 600)]:
            assert_same(jitted(labels[:rows], n), function(labels[:rows], n))


def test_a_row_that_is_used_before_its_turn_is_filled_in_its_turn():
    def f(n):
        t = np.empty((n, n))
        for i in range(n):
            t[i, :] = 0
            t[(i + 1) % n, 0] = 1
        return t

    with threadpoolctl.threadpool_limits(1, "openmp"):
        assert_same(polyjit.jit(f, strict=True)(800), f(800))
