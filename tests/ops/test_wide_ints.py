"""Python ints that pass 64 bits: exact in compiled code where they are reduced, and else Python's own."""

import numpy as np
import pytest
from compare import check

import polyjit
from polyjit.errors import NeedsPython

MASK = 2**64 - 1
BYTES = np.arange(200, dtype=np.uint8)[::-3]


def check_without_rerun(function, *calls):
    """Also that no call had to be run again as Python."""
    jitted = check(function, *calls, opt=1)
    for args in calls:
        jitted._dispatcher.variants.get(args, {}).call(args, {})
    return jitted


def needs_python(jitted, *args):
    try:
        jitted._dispatcher.variants.get(args, {}).call(args, {})
    except NeedsPython:
        return True
    return False


def test_hashes():
    def f(data, modulus):
        short, long, rolling = 0x811C9DC5, 0xCBF29CE484222325, 0
        for byte in data:
            short = ((short ^ int(byte)) * 0x9E3779B1) & 0xFFFFFFFF
            long = ((long ^ int(byte)) * 0x100000001B3) & MASK
            rolling = (rolling * 1_000_000_007_000 + int(byte)) % modulus
        return short, long, rolling

    check_without_rerun(f, (BYTES, 2**61 - 1), (BYTES[:0], 97), (BYTES, -(2**61 - 1)))


def test_generators_take_any_seed_without_a_variant_for_each():
    def congruential(seed, n):
        out = np.empty(n)
        for i in range(n):
            seed = (seed * 6364136223846793005 + 1442695040888963407) % 2**64
            out[i] = (seed >> 11) / 2**53
        return out, seed

    def xorshift(x, n):
        out = np.empty(n, np.uint64)
        for i in range(n):
            x ^= (x << 13) & MASK
            x ^= x >> 7
            x ^= (x << 17) & MASK
            out[i] = x
        return out, x

    calls = [(seed, 50) for seed in (*range(1, 20), *range(2**63 + 1, 2**63 + 20))]
    for function in (congruential, xorshift):
        assert check_without_rerun(function, *calls).cache_info().variants <= 4


def test_modular_powers():
    def f(x, m):
        base, exponent, result = int(x[0]), int(x[1]), 1
        while exponent:
            if exponent & 1:
                result = result * base % m
            base = base * base % m
            exponent >>= 1
        return result, pow(int(x[0]), int(x[1]), m)

    check_without_rerun(f, (np.array([-3, 10**18]), 2**61 - 1), (np.array([2**62, 0]), 1))


def test_a_formula_of_arguments_passes_64_bits_inside_abs_or_a_quotient():
    def f(x, p, q):
        d, size, share = int(x[0]), abs(p * 2**61), p * 2**62 // q
        return pow(d, size, 2**32), size > d, (size >> d) & 255, (share ^ d) % 97, max(p * 2**61, 3) / d

    check(f, *((np.array([3]), p, q) for p, q in [(0, 1), (5, 2), (-7, 3), (1, 4)]), opt=1)


def test_an_int_is_compared_and_divided_exactly():
    def f(counts, reals):
        a, b, y = int(counts[0]), int(counts[1]), float(reals[0])
        return a == y, a > y, y >= a, a < 2.0**63, a / b

    pairs = [(2**53 + 1, 2.0**53), (-(2**53) - 1, -(2.0**53)), (2**63 - 1, 2.0**63), (2**60, 2.0**60), (-1, np.nan)]
    check_without_rerun(f, *((np.array([a, 3]), np.array([y])) for a, y in pairs))


def test_what_outgrows_compiled_code_is_run_as_python():
    def binomial(n, k):
        top = bottom = 1
        for i in range(k):
            top *= n - i
            bottom *= i + 1
        return top // bottom

    jitted = check(binomial, (20, 10), (50, 20), opt=1)
    assert needs_python(jitted, 50, 20) and not needs_python(jitted, 20, 10)
    check(lambda x: float(x[0]) ** 0.5, (np.array([4.0]),), (np.array([-4.0]),), opt=1)
    check(lambda x: int(x[0]), *((np.array([value]),) for value in (1e30, np.inf, np.nan)), opt=1)


def test_a_store_to_an_object_is_made_once_by_a_call_that_is_run_again():
    class Counter:
        calls = 0

    def f(counter, x):
        counter.calls += 1
        return int(x[0]) ** int(x[1])

    counter = Counter()
    assert polyjit.jit(f, strict=True, opt=1)(counter, np.array([10, 30])) == 10**30
    assert counter.calls == 1


@pytest.mark.parametrize("change", ["write", "print"])
def test_a_call_is_run_again_only_if_it_has_changed_nothing(change, capsys):
    def f(x, seen):
        product = 1
        for v in x:
            product *= int(v)
            if v < 0 and change == "print":
                print("negative")
            if v < 0 and change == "write":
                seen[0] += 1
        return product

    jitted, seen = polyjit.jit(f, strict=True), np.zeros(1)
    assert jitted(np.full(30, 10), seen) == 10**30
    assert jitted(np.array([10] * 30 + [-1]), seen) == -(10**30)
    with pytest.raises(OverflowError, match=r"cannot be run again as Python.*test_wide_ints\.py"):
        jitted(np.array([-1] + [10] * 30), seen)
    assert seen[0] + capsys.readouterr().out.count("negative") == 2


def test_the_range_of_an_unrolled_recurrence_is_found_once_for_each_step():
    def f(x):
        t = int(x[0])
        for k in tuple(range(1, 60)):
            t = (t + k) % 5
        return t

    check(f, (np.array([3]),), opt=0)


def test_a_negative_argument_meets_an_unsigned_word_in_a_branch_that_it_never_takes():
    def f(b, p):
        t = p * 2**61
        for i in range(len(b)):
            if t == int(b[i]):
                continue
            t = (t * t) % (2**64 - 59)
        return t

    b = np.array([0, 2**61, 5], np.uint64)
    check(f, (b, -1), (b, 0), (b[1:], 1))


def test_a_negative_constant_stays_negative_in_a_branch_that_cannot_be_taken():
    def f(b, steps):
        t = -1
        for _ in range(steps):
            if int(b[0]) != -(2**63) - 9:
                t = ((t ^ int(b[1])) * 0x9E3779B97F4A7C15) & MASK
            elif t >> 63:
                continue
        return t

    check(f, (np.array([3, 2**63], np.uint64), 3), (np.array([3, 5], np.uint64), 0))
