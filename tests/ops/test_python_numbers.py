"""Python's numbers keep Python's rules, also when they come from data."""

import math

import numpy as np
import pytest
from compare import check


def pairs(dtype, *values):
    return ((np.array(pair, dtype),) for pair in values)


def of_items(function):
    return lambda x: function(x[0].item(), x[1].item())


def test_ints():
    functions = [
        lambda a, b: (a + b, a * b - 3, -a, abs(a), ~a, a & b, a ^ b, a < b, max(a, b), a**2),
        lambda a, b: (a // b, a % b, a / b, divmod(a, b)),
        lambda a, b: (a << b, a >> b),
    ]
    for function in map(of_items, functions):
        check(function, *pairs(int, (7, 2), (-7, 2), (7, -2), (7, 0)), opt=1)


def test_floats():
    functions = [
        lambda a, b: (a / b, a // b, a % b),
        lambda a, b: (int(a), round(a), math.floor(a), math.ceil(a)),
        lambda a, b: (a**2, b**-1),
        lambda a, b: (math.sqrt(a), math.log(b), math.hypot(a, b, a), math.isnan(a)),
        lambda a, b: (math.pow(b, -a), math.exp(a)),
    ]
    for function in map(of_items, functions):
        check(
            function, *pairs(float, (2.5, 0.75), (2.5, 0), (-1.5, 2), (math.inf, 2), (math.nan, 2)), opt=1, rtol=1e-15
        )


def test_powers_of_a_loop_index():
    def series(n):
        total = 0
        for k in range(n):
            total += (-1) ** k * 2**k
        return total

    assert check(series, (40,), (62,), (0,)).cache_info().variants == 1


@pytest.mark.parametrize("function", [lambda a, b: a + 1, lambda a, b: a * b, lambda a, b: -3 * a, lambda a, b: a << b])
def test_an_int_from_data_never_wraps(function):
    check(of_items(function), *pairs(int, (2**60, 2), (2**63 - 1, 2)), opt=1)


def test_functions_of_arguments_need_no_variant_for_each_value():
    def f(x, a, k):
        n = len(x)
        reals = math.gamma(a), math.lgamma(a), round(a, 2), math.isclose(a, 99), float(a).is_integer()
        counts = math.factorial(k), math.comb(n, k), math.perm(n, 2), math.gcd(n, k), math.lcm(n, k), math.isqrt(n)
        return [x * number for number in (*reals, *counts, 1 << (n - 1).bit_length(), n.bit_count())]

    x = np.arange(40.0)
    assert check(f, (x, 2.675, 3), (x[:9], 0.125, 6), (x[:21], 7.3, 0), opt=1).cache_info().variants == 1
    check(f, (x, 1.5, 25), (x, 0.0, 2), (x, 1.5, -1), (x, 200.0, 2), (x, np.float32(1.5), np.int8(4)), opt=1)


@pytest.mark.parametrize("digits", [0, 2, 7, 22])
def test_round_to_digits_is_pythons(digits):
    rng = np.random.default_rng(0)
    ties = (rng.integers(-(10**6), 10**6, 2000) + 0.5) / 10.0**digits
    spread = rng.normal(size=2000) * 2.0 ** rng.integers(-10, 60, 2000) / 10.0**digits
    edges = [2.675, 0.5 / 10.0**digits, -0.5 / 10.0**digits, -0.0, 5e-324, 1.7e308, -math.inf, math.nan]
    check(lambda x: np.array([round(float(v), digits) for v in x]), (np.concatenate([ties, spread, edges]),))


def test_isclose_on_data():
    def f(x, tolerance):
        a, b = x
        return math.isclose(a, b), math.isclose(a, b, abs_tol=tolerance), math.isclose(a, 1, rel_tol=b)

    values = [(1, 1 + 1e-10), (1, 1.1), (0, 1e-30), (math.inf, math.inf), (1, math.inf), (math.nan, 1), (1, -1)]
    check(f, *((x, tolerance) for (x,) in pairs(float, *values) for tolerance in (0.2, -1.0)), opt=1)


def test_min_of_a_numpy_float_and_an_integer_keeps_the_integer_exact():
    def f(x, counts):
        least = x[0]
        for k in range(len(counts)):
            least = min(least, counts[k])
        counts[0] = least
        return max(x[0], counts[1])

    counts = np.array([5, -(2**55) - 1, 7])
    check(f, (np.array([0.5]), counts), (np.array([-1e18]), counts), opt=1)
