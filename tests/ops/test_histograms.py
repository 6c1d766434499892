"""Histograms, and the other scatters and gathers of single elements."""

import numpy as np
import pytest
from compare import check, check_errors, sample
from structure import code, normal

import polyjit


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_values_on_and_beside_the_edges(dtype):
    def count(x, bins):
        finite = x[abs(x) < 1e9]
        return np.histogram(x, bins, (-0.7, 29.1)), np.histogram(finite, bins), np.histogram(x, [-1, 0, 0, 2.5, 7])

    def near_edges(bins):
        edges = np.linspace(-0.7, 29.1, bins + 1).astype(dtype)
        if dtype is np.int64:
            return np.arange(-3, 40), bins
        return np.r_[edges, np.nextafter(edges, 99), np.nextafter(edges, -99), np.nan, np.inf, 7].astype(dtype), bins

    jitted = check(count, *map(near_edges, (1, 3, 49, 1000)), (np.full(5, 2, dtype), 4), (np.zeros(0, dtype), 2))
    assert not jitted.inspect(*near_edges(3)).library_calls


def test_a_rounding_to_float32_that_is_widened_again_stays():
    check(lambda x: np.where(x > 0, (x * 3).astype(np.float32).astype(float), 0), (normal(100),))


def test_weights_density_and_two_axes():
    def count(x, w):
        plane = (
            np.histogram2d(x[0], x[1], (3, [-9, 0, 1, 8]), weights=w[0]),
            np.histogram2d(x[0], x[2], 4, density=True),
        )
        return np.histogram(x.T, 7, weights=w.T), np.histogram(x, 5, density=True), np.histogram_bin_edges(x, 3), plane

    check(count, (sample((3, 500)), sample((3, 500), np.float32, seed=1)), rtol=1e-14)


def test_errors():
    functions = [
        lambda x: np.histogram(x, 0),
        lambda x: np.histogram(x / 0),
        lambda x: np.histogram(x, 3, (x[0], -99)),
        lambda x: np.histogram(x, x),
        lambda x: np.histogram(x * 1e-16 + 1, 999),
    ]
    check_errors(functions, sample(9))


def test_histograms_are_threaded_and_exact():
    def count(image, weights, totals):
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                totals[image[i, j]] += 1
        return np.bincount(image.ravel(), weights), np.histogram(weights, 33)[0]

    args = sample((301, 300), np.uint8, high=200), sample(301 * 300), np.zeros(256, np.int64)
    program = check(count, args, (args[0][:2], args[1][:600], args[2]), (*args[:2], args[2][:99])).inspect(*args)
    assert code(program).count("int64_t copies = ") == 3


def test_checks_are_fused_only_where_each_index_is_checked_before_its_use():
    def gather(x, k):
        return np.sqrt(np.sqrt(abs(x[k] * x[k - 1]))) / 3  # which is enough work for vectors

    def backwards(x, k):
        return x[k][::-1].copy()

    good = sample(5000, np.int32, low=-40, high=40)
    bad = np.r_[good[:-1], 2**30].astype(np.int32)
    for function, is_fused in ((gather, True), (backwards, False)):
        program = check(function, (normal(50), good), (normal(50), bad), (normal(0), good)).inspect(normal(50), good)
        assert ("checked a strip at a time" in program.c) == is_fused


def test_a_failing_scatter_writes_nothing():
    def scatter(x, k):
        x[k] = k

    x = np.zeros(10, np.int64)
    with pytest.raises(IndexError):
        polyjit.jit(scatter, strict=True)(x, np.r_[np.ones(5000, int), 10])
    assert not x.any()


@pytest.mark.parametrize("order", ["big", "little"])
def test_packed_bits(order):
    def pack(x):
        rows = np.packbits(x > 0, -1, order)
        return rows, np.packbits(x[:, ::2], None, order), np.unpackbits(rows, 1, bitorder=order)[:, 3:] * 2

    check(pack, *((sample(shape, np.int8),) for shape in [(5, 203), (70, 64), (3, 7), (2, 0), (1, 9000)]))
