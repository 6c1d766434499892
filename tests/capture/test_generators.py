"""Loops over generators stay loops."""

import itertools

import numpy as np
import pytest
from compare import check, sample
from observed import check_effects
from structure import loops

import polyjit

X, LONG = sample(48), sample(5000)
SCALE = 3


def rolled(function, *calls):
    """One variant, and short code, for any length."""
    jitted = check(function, *calls or [(X,), (LONG,)], opt=1)
    assert jitted.cache_info().variants == 1 and 0 < loops(jitted.inspect(*(calls or [(X,)])[0])) < 20


def spans(n, width):
    for lo in range(0, n - width + 1, width):
        yield lo, lo + width


def peaks(x):
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            yield i


def test_windows_in_a_loop_a_comprehension_and_a_sum():
    def f(x):
        total = 0.0
        for lo, hi in spans(len(x), 1):
            total += x[lo:hi].max()
        return total, np.array([x[lo:hi].mean() for lo, hi in spans(len(x), 1)]), sum(x[i] for i in peaks(x))

    rolled(f)


def test_a_pipeline_whose_items_data_decides():
    def scaled(values):
        for value in values:
            yield value * SCALE

    def f(x):
        SCALE = 5  # it must not hide the generator's global
        heights = (x[i] + SCALE for i in peaks(x) if i % 3)
        return list(scaled(scaled(heights))), any(i > 100 for i in peaks(x)), max(peaks(x))

    rolled(f)
    rolled(lambda x: np.fromiter((v * 2 for v in x if v > 0), np.int32))


def test_jumps_of_the_consumer_and_of_the_generator():
    def pairs(x, last):
        yield -1, x[0]
        for i in range(len(x)):
            if x[i] == last:
                return
            for j in range(i):
                yield j, x[i]
                print("after", j)
            yield from ((k, x[k]) for k in range(2))
        print("exhausted")

    def f(x, last, wanted):
        count = 0
        for j, value in pairs(x, last):
            if value < 0:
                continue
            count += j
            if count == wanted:
                break
            if count > 300:
                return -1, j
        else:
            count = -count
        return count, j

    calls = [(X[:9], 99.0, -7), (X[:9], float(X[4]), -7), (X[:9], 99.0, 1), (X, 99.0, -7)]
    assert check_effects(f, *calls, opt=1).cache_info().variants == 1


def test_enumerate_zip_islice_and_count():
    def halvings(x):
        while True:
            x[0] += 1
            yield x[0]

    def f(x):
        total = 0.0
        for k, i in enumerate(peaks(x), 1):
            total += k * i
        for a, b in zip(x, halvings(x), strict=False):
            total += a - b
        for b, a in zip(halvings(x), x, strict=False):
            total += a - b
        for k in itertools.count(2, 3):
            if k > x[0]:
                break
        return total, k, sum(itertools.islice(halvings(x), len(x)))

    rolled(f)


def test_a_generator_that_is_used_again_runs_by_itself():
    def f(x):
        items, total = spans(12, 3), 0
        for lo, _ in items:
            if lo:
                break
        for lo, hi in items:
            total = total + x[lo:hi]
        return total

    check(f, (X,))

    def resumed(x):
        items = peaks(x)
        for _ in items:
            break
        return next(items)

    with pytest.raises(polyjit.CompileError):
        polyjit.jit(resumed, strict=True)(X)
