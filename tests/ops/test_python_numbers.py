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
    jitted = check(of_items(function), *pairs(int, (2**60, 2)), opt=1)
    with pytest.raises(OverflowError, match="outgrew 64 bits"):
        jitted(np.array([2**63 - 1, 2]))
