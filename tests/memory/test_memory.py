"""The planner and the arena."""

import tracemalloc

import numpy as np
import pytest
from compare import check
from structure import inspect, normal

import polyjit

X = normal(300, 300)


def chain(depth):
    def steps(x):
        for _ in [None] * depth:
            x = np.sqrt(abs(x + x.T))  # each step needs all of the one before
        return x

    return steps


@pytest.mark.parametrize("depth", [4, 20])
def test_a_chain_of_any_depth_holds_two_temporaries(depth):
    program = check(chain(depth), (X,), opt=1).inspect(X)
    assert len(program.kernels) < 6  # a repeated step is compiled once
    assert X.nbytes <= program.scratch_bytes <= 2 * X.nbytes + 128


def test_a_chain_of_products_holds_at_most_three():
    def layers(x, w):
        for _ in [None] * 5:
            x = np.tanh(x @ w)
        return x

    x = normal(6000, 500)
    assert inspect(layers, x, normal(500, 500)).scratch_bytes <= 3 * x.nbytes


def test_functions_share_one_arena():
    functions = [polyjit.jit(chain(depth), strict=True, opt=1) for depth in range(2, 8)]
    polyjit.release_scratch()
    assert polyjit.scratch_bytes() == 0
    results = [function(X) for function in functions]
    assert 0 < polyjit.scratch_bytes() <= max(function.inspect(X).scratch_bytes for function in functions)
    for depth, result in enumerate(results, 2):  # none of them lies in the arena
        np.testing.assert_array_equal(result, chain(depth)(X))


def test_a_steady_call_allocates_only_its_result():
    function = polyjit.jit(chain(4), strict=True, opt=1)
    function(X)
    held = polyjit.scratch_bytes()
    tracemalloc.start()
    function(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes + 4096
    assert polyjit.scratch_bytes() == held


def test_one_huge_call_does_not_pin_its_memory():
    function = polyjit.jit(chain(4), strict=True, opt=1)
    function(np.ones((1500, 1500)))
    huge = polyjit.scratch_bytes()
    for _ in range(100):
        function(X[:20, :20])
    assert polyjit.scratch_bytes() < huge / 100


def test_a_reused_slot_is_cleared_again():
    def twice(x, index):
        first = np.zeros(len(x))
        np.add.at(first, index, x)
        middle = first[index]
        second = np.zeros(len(x))
        np.add.at(second, index[::-1], middle)
        return second[index]

    check(twice, *((np.arange(n, dtype=float), np.arange(n) * 7 % 5) for n in (400, 900, 400)))


def test_a_temporary_that_cannot_be_had_is_a_memory_error():
    def total(index, n):
        table = np.zeros((n, n))
        table[index, index] = 1
        return table[index].sum()

    function, index = polyjit.jit(total, strict=True), np.arange(3)
    with pytest.raises(MemoryError) as caught:
        function(index, 2**27)
    with pytest.raises(MemoryError, match="unable to allocate"):
        polyjit.grad(lambda x, index, n: x * total(index, n))(2.0, index, 2**27)
    assert function(index, 50) == 3
    polyjit.release_scratch()
    assert caught.traceback, "which refers to the arena, and must not keep its memory"
    assert polyjit.scratch_bytes() == 0


def test_a_temporary_in_a_loop_is_one_slot():
    def smooth(u, steps):
        for _ in range(steps):
            u[1:-1] = u[:-2] + u[2:]

    u = np.ones(1000)
    assert check(smooth, (u, 30), opt=1).inspect(u, 30).scratch_bytes <= u.nbytes


def test_the_header_lists_each_array():
    header = inspect(chain(4), X, opt=1).c.partition("*/")[0]
    for words in ("float64 (n, n)", "input", "output", "temporary, slot 0"):
        assert words in header


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_a_size_from_data_is_not_planned_at_the_limit_of_its_dtype(dtype):
    def commonest_pair(a, b):
        classes = int(a.max()) + 1
        counts = np.zeros((classes, classes))
        np.add.at(counts, (a, b), 1)
        return counts.max()

    labels = np.arange(9, dtype=dtype) % 3
    polyjit.release_scratch()
    check(commonest_pair, (labels, labels[::-1].copy()))
    assert polyjit.scratch_bytes() < 4096


def test_a_constant_size_does_not_wrap():
    def corner(at):
        counts = np.zeros((2**31, 2**31))
        np.add.at(counts, (at, at), 1)
        return counts[0, 0]

    with pytest.raises(ValueError, match="too big"):
        polyjit.jit(corner, strict=True, opt=1)(np.arange(3))


def test_a_count_from_data_sizes_arrays_by_its_value_and_not_by_its_limit():
    def by_label(labels, v):
        w = np.exp(-((v[:, None] - np.unique(labels)) ** 2))
        w = w / w.sum(axis=0)
        return w.T @ w

    def among_outliers(labels, v):
        p = v[v > 3]
        d = np.exp(-((p[:, None] - p) ** 2))
        return d @ d @ p

    n = 20_000
    for function in (by_label, among_outliers):
        args = np.arange(n) % 5, normal(n)
        assert check(function, args, rtol=1e-10).inspect(*args).scratch_bytes < 400 * n


def test_a_temporary_that_is_never_reached_takes_no_memory():
    def f(x, limit):
        if x[0, 0] > 100:
            return np.cumsum(np.ones(limit))[::-1][3]
        for n in range(limit):
            sums = np.cumsum(np.arange(n + 1.0))
            if sums[::-1].sum() + sums[n // 2] > x[0, 0] + 50:
                raise ValueError(n)

    check(f, (X, 10**14), opt=1)
