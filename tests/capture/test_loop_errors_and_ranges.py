"""Errors on paths that data decides, the limits of integers, and ranges and iterators of every kind."""

import itertools

import numpy as np
import pytest
from compare import check, sample, variants

import polyjit

X = sample(11)
LENGTHS = [(X,), (X[:6],), (X[::-1].copy(),)]


def test_errors_are_raised_only_on_the_path_that_is_taken():
    def f(x, k):
        assert x[0] < 50, "too large"
        if x[1] > 50:
            y = x * 2
            raise KeyError(y)
        if x[2] > 50:
            return x[1000]
        for i in range(k):
            if x[i] < -50:
                raise ArithmeticError("too small")
        return x[0]

    def spiked(at, value):
        return np.where(np.arange(len(X)) == at, value, X)

    check(f, (X, 5), *[(spiked(at, 99), 5) for at in range(3)], (spiked(4, -99), 5), (X, 12), opt=1)


def test_an_error_that_one_argument_causes_on_one_path_is_not_kept_for_others():
    def f(x, step):
        if x[0] > 0:
            return x * (1 / step)
        return x

    check(f, (-X, 0.0), (X, 0.0), (X, 2.0), opt=1)


def test_an_integer_beyond_64_bits_can_start_a_search():
    def f(x):
        best = 10**30
        for i in range(len(x)):
            if x[i] < -5:
                best = i
        return best

    assert variants(f, (X,), (X + 100,)) == 1


def test_an_error_in_a_loop_that_does_not_run_is_none():
    def f(x, steps):
        for _ in range(steps):
            x += x[1000]
        return x

    check(f, (X, 0), (X, 20), opt=1)


def test_python_integers_do_not_wrap():
    def f(n):
        product = 1
        for i in range(1, n):
            product *= i
        return product

    check(f, (10,), (21,), (30,), opt=1)


def test_ranges_of_every_kind():
    def f(x, step):
        out = np.zeros((4, len(x)))
        for i in range(len(x) - 1, 0, -3):
            out[0, i] = x[-i]
        for i in range(-2, len(x) + 3, 2):
            out[1, i : i + 3] += x[: i - 4].sum()
        for i in range(2, 8, step[0]):
            out[2, i] = i
        for i in range(8, 2, step[0]):
            out[2, i] = -i
        for k, (a, b) in enumerate(zip(reversed(x), x[2:], strict=False)):
            out[3, k] = a - b
        return out

    check(f, *[(x, np.array([step])) for x in (X, X[:10]) for step in (2, -3, 0)], opt=1)


def test_an_iterator_advances_once_for_each_iteration():
    def f(x, steps):
        pairs, weights = zip([x, -x], [1, 2], strict=True), iter(range(100))
        for array, gain in pairs:
            if array[0] > 0:
                x = x * gain
        for _ in range(steps):
            x = x + next(weights)
        return x

    def rest(x):
        items = enumerate(x)
        for _, value in items:
            if value < 0:
                break
        return list(items)

    check(f, (X, 12), (-X, 12), opt=1)
    with pytest.raises(polyjit.CompileError, match="iterator"):
        polyjit.jit(rest, strict=True)(X)


def test_an_iterator_is_not_advanced_past_a_break_on_data():
    def halving(u):
        for k in range(5):
            u *= 0.5
            yield k

    def writes(u, wrap=itertools.chain):
        for _ in wrap(halving(u)):
            if u.max() < 3:
                break

    def is_used_afterwards(u):
        limits = iter([1, 2, 3])
        for limit in limits:
            if u.max() > limit:
                break
        return list(limits)

    check(lambda u: writes(u, iter), (X,))
    for function in (writes, is_used_afterwards):
        with pytest.raises(polyjit.CompileError, match=r"code that writes|iterator"):
            polyjit.jit(function, strict=True)(X.copy())
