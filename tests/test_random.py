"""Counter-based random numbers: known answers, the same bits under `jit`, and their statistics."""

import math

import numpy as np
import pytest
from compare import check
from threadpoolctl import threadpool_limits

import polyjit
from polyjit import random

KEY = random.key(2024)


def distance(samples, cdf):
    """Kolmogorov's statistic, scaled so that 2 is passed about once in 1500 tries."""
    levels = cdf(np.sort(samples.ravel().astype(float)))
    return np.abs(levels - (np.arange(levels.size) + 0.5) / levels.size).max() * math.sqrt(levels.size)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def correlation(a, b):
    """In standard deviations."""
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) * math.sqrt(a.size)


def test_known_answers():
    for run in (random.threefry2x32, polyjit.jit(random.threefry2x32, strict=True, opt=1)):
        assert run(np.zeros(2, np.uint32), 0, 0) == (0x6B200159, 0x99BA4EFE)
        assert run(np.array([0x13198A2E, 0x03707344], np.uint32), 0x243F6A88, 0x85A308D3) == (0xC4923A9C, 0x483DF7A0)


def test_keys_are_the_same_under_jit_and_all_differ():
    def f(seed, step, count):
        key = random.key(seed)
        return key, random.split(key, count), random.fold_in(key, step)

    assert check(f, (7, 0, 3), (-1, 2**40, 5), opt=1).cache_info().variants == 1
    np.testing.assert_array_equal(random.key(2**64 - 2), [2**32 - 1, 2**32 - 2])
    keys = [KEY, *random.split(KEY, 50), *(random.fold_in(KEY, step) for step in range(50))]
    assert len({tuple(key) for key in keys}) == 101


@pytest.mark.parametrize(
    "draw",
    [
        lambda key, shape: (random.uniform(key, shape), random.bits(key, shape), random.bits(key, shape, np.uint64)),
        lambda key, shape: (random.normal(key, shape, np.float32), random.uniform(key, shape, np.float32)),
        lambda key, shape: random.normal(key, shape),
        lambda key, shape: random.randint(key, shape, -3, 2**31, np.int32),
    ],
)
def test_the_same_bits_with_and_without_jit_from_one_variant(draw):
    calls = [(KEY, (5, 37)), (random.key(1), (300, 500))]
    jitted = check(draw, *calls)
    with threadpool_limits(1):
        alone = jitted(*calls[1])
    np.testing.assert_equal(alone, draw(*calls[1]))
    assert jitted.cache_info().variants == 1


def test_dropout_is_one_kernel_with_no_mask_in_memory():
    def dropout(key, x, keep):
        return np.where(random.bernoulli(key, keep, x.shape), x / keep, 0)

    x = np.ones((600, 500), np.float32)
    jitted = check(dropout, (KEY, x, 0.8), (random.key(5), x[:7, :9].copy(), 0.5))
    program = jitted.inspect(KEY, x, 0.8)
    assert (len(program.kernels), jitted.cache_info().variants) == (1, 1)
    assert program.scratch_bytes < 4096
    assert abs((jitted(KEY, x, 0.8) > 0).mean() - 0.8) < 4 * math.sqrt(0.16 / x.size)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("draw", "cdf"), [(random.uniform, lambda x: x), (random.normal, normal_cdf)])
def test_statistics_across_sizes_rows_and_keys(draw, cdf, dtype):
    for key, shape in zip(random.split(KEY, 3), [(2, 20_000), (200, 256), (5000, 3)], strict=True):
        x, other = draw(key, shape, dtype), draw(random.fold_in(key, 1), shape, dtype)
        assert (x.shape, x.dtype) == (shape, dtype)
        assert distance(x, cdf) < 2
        pairs = [(x[1:], x[:-1]), (x[:, 1:], x[:, :-1]), (x, other)]
        assert max(correlation(a, b) for a, b in pairs) < 4


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 4e-7), (np.float64, 1e-15)])
def test_the_series_behind_normal_are_accurate(dtype, tolerance):
    levels, angles = np.geomspace(2.0**-54, 1, 5000).astype(dtype), np.linspace(-1.57, 1.57, 5000).astype(dtype)
    np.testing.assert_allclose(random._log(levels), np.log(levels.astype(float)), rtol=tolerance)
    np.testing.assert_allclose(random._sine(angles), np.sin(angles.astype(float)), rtol=tolerance)


def test_randint_is_even_over_any_range():
    counts = np.bincount(random.randint(KEY, 60_000, -2, 4, np.int8) + 2)
    assert len(counts) == 6
    assert np.abs(counts - 10_000).max() < 400
    # Scaling 64 bits to this range would give one residue twice the weight of the others.
    wide = random.randint(KEY, 60_000, 0, 3 * 2**62, np.uint64)
    assert np.abs(np.bincount((wide % 3).astype(int)) - 20_000).max() < 500
    np.testing.assert_array_equal(random.randint(KEY, (2,), np.array([3, 5]), np.array([4, 6])), [3, 5])


def test_scalars_and_empty_shapes():
    assert type(random.uniform(KEY)) is type(random.normal(KEY)) is np.float64
    assert random.uniform(KEY, (0, 3)).shape == (0, 3)
    np.testing.assert_array_equal(random.bernoulli(KEY, np.array([0.0, 1.0])), [False, True])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.uniform(42, 3), TypeError, "a key is a uint32 array"),
        (lambda: random.uniform(random.split(KEY), 3), ValueError, "one row"),
        (lambda: random.uniform(KEY, (-2, -2)), ValueError, "negative"),
        (lambda: random.uniform(KEY, 2.5), TypeError, "integer"),
        (lambda: random.normal(KEY, 3, int), TypeError, "float32 or float64"),
        (lambda: random.key(1.5), TypeError, "one integer"),
        (lambda: random.key(2**64), TypeError, "64 bits"),
        (lambda: random.randint(KEY, 3, 5, 5), ValueError, "minval < maxval"),
        (lambda: random.randint(KEY, 3, 0, 300, np.uint8), ValueError, "do not fit"),
        (lambda: random.bernoulli(KEY, np.ones((2, 3)), (3,)), ValueError, None),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
