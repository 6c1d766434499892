"""The functions of `math` that C has to compute for itself when their operands come from data."""

import math

import numpy as np
import pytest
from compare import check, check_errors

import polyjit


def test_the_gamma_functions_are_pythons():
    def both(x):
        out = np.empty((len(x), 3))
        for i in range(len(x)):
            out[i] = math.gamma(min(x[i], 171.5)), math.lgamma(x[i]), math.remainder(min(x[i], 1e9), 0.75)
        return out

    rng = np.random.default_rng(0)
    near_zeros = np.concatenate([1 + rng.normal(0, 1e-6, 99), 2 + rng.normal(0, 1e-3, 99)])
    x = np.concatenate([rng.uniform(-210, 180, 9000), rng.normal(0, 3, 9000), near_zeros, np.arange(1, 30)])
    check(both, (np.append(x, [1e-30, -1e-30, 1e300, np.inf, np.nan]),), rtol=4e-16)


def test_integer_functions():
    def table(pairs):
        out = np.empty((len(pairs), 6), np.int64)
        for i in range(len(pairs)):
            n, k = pairs[i]
            small = int(n) % 21
            counts = math.factorial(small), math.perm(small, k), math.comb(n % 67, k)
            out[i] = (*counts, math.gcd(-n, k, 12), math.lcm(small, -k), math.isqrt(n))
        return out

    large = [2**63 - 1, (2**31 + 1) ** 2 - 1, 94906267**2]
    check(table, (np.array([(n, k) for n in [*range(0, 70, 3), *large] for k in (0, 1, 4, 33, 80)]),), opt=1)


def test_the_parts_of_a_float():
    def parts(x):
        return [(math.frexp(v), math.modf(v), math.ldexp(v, int(x[0])), math.nextafter(v, 0)) for v in x.tolist()]

    check(lambda x: parts(x[:4]), (np.array([3.5, -0.0, np.inf, 5e-324]),), opt=0)


def test_a_count_past_64_bits_is_pythons():
    assert polyjit.jit(lambda k: math.factorial(k[0]) + math.comb(100, k[0]), opt=0)(np.array([30])) == (
        math.factorial(30) + math.comb(100, 30)
    )


@pytest.mark.filterwarnings("error")
def test_errors():
    functions = [
        lambda x: math.gamma(x[0]),
        lambda x: math.gamma(x[1]),
        lambda x: math.lgamma(x[0]),
        lambda x: math.isqrt(int(x[0])),
        lambda x: math.ldexp(x[1], 2000),
        lambda x: math.gcd(x[0], 2),
    ]
    check_errors(functions, np.array([-2.0, 200]))
