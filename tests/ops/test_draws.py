"""Each distribution and each way to sample, bit for bit."""

import heapq
import random

import numpy as np
import pytest
from generators import calls_python, check
from numpy.random import MT19937, PCG64, SFC64, Generator, Philox, RandomState, default_rng

import polyjit
from polyjit.ops.random import layouts


def test_the_layouts_and_algorithms_are_known():
    """A failure means that draws have become slow, and not wrong: see what the new NumPy or Python has changed."""
    assert layouts.is_generator_known() and layouts.is_python_known()
    assert (layouts.inline_kind(PCG64), layouts.inline_kind(MT19937)) == ("PJ_PCG64", "PJ_MT19937")
    assert layouts.paired_offset() or layouts.is_fused()
    for name in ("standard_normal", "standard_exponential"):
        for is_wide in (True, False):
            assert np.count_nonzero(layouts.ziggurat(name, is_wide)["layers"]["limit"]) == 255


def everyday(rng, n, scale):
    single = rng.random(), rng.normal(), rng.integers(7), rng.exponential(2), rng.uniform(-1, 1), rng.integers(9)
    arrays = (
        rng.random(n),
        rng.normal(1, scale, (n, len(scale))),
        rng.integers(-5, 3 * 2**30, n),
        rng.exponential(scale),
    )
    narrow = rng.random(3, np.float32), rng.standard_normal(n, np.float32), rng.standard_exponential(n, np.float32)
    return single, arrays, narrow, rng.standard_exponential(n), rng.permutation(n), rng.random(())


@pytest.mark.parametrize("bits", [PCG64, MT19937, SFC64, Philox])
def test_a_generator_on_each_bit_generator(bits):
    calls = [(Generator(bits(n)), n, np.array([0.1, 3, 0])) for n in (0, 1, 20_001)]
    jitted = check(everyday, *calls, opt=2 if bits is PCG64 else 1)
    assert jitted.cache_info().variants == 1 and not calls_python(jitted, *calls[0])


@pytest.mark.parametrize("bits", [MT19937, PCG64])
def test_a_random_state(bits):
    def f(rng, n):
        single = rng.rand(), rng.randn(), rng.randint(7), rng.exponential(2), rng.uniform(1, -1), rng.randint(1)
        arrays = rng.randn(n), rng.rand(n, 2), rng.normal(1, 3, n), rng.randint(-5, 2**40, n), rng.randint(5, size=n)
        return single, arrays, rng.standard_exponential(n), rng.permutation(n), rng.randn(), rng.random_sample((2, 2))

    calls = [(RandomState(bits(n)), n) for n in (0, 1, 8, 9, 10, 20_001)]
    assert calls_python(check(f, *calls), *calls[0]) == layouts.is_fused()


@pytest.mark.parametrize("make", [default_rng, RandomState])
def test_the_other_distributions(make):
    def f(rng, a, p, counts, n):
        size = (n, len(a))
        return (
            (rng.beta(a, a[::-1], size), rng.beta(1e-3, 1e-3, n), rng.chisquare(a, size), rng.f(a, 2), rng.power(a)),
            (rng.binomial(counts, p[:, None], (n, len(p), len(counts))), rng.binomial(9, 0.5), rng.poisson(a * 9)),
            (rng.gamma(a, 2, size), rng.standard_gamma(0), rng.standard_t(a, size), rng.lognormal(1, a, size)),
            (rng.geometric(0.2), rng.gumbel(), rng.laplace(scale=a), rng.logistic(a), rng.logseries(0.5, 2)),
            (rng.noncentral_chisquare(a, 1), rng.noncentral_f(2, a, 1), rng.pareto(a), rng.rayleigh(), rng.zipf(2)),
            (rng.standard_cauchy(), rng.vonmises(0, a), rng.wald(1, a), rng.weibull(a), rng.triangular(0, p, 1)),
            (rng.negative_binomial(3, 0.5), rng.hypergeometric(5, 6, [1, 4]), rng.multinomial(n, [0.5, 0.5], 3)),
            (rng.dirichlet(a), rng.multivariate_normal(a[:2], np.eye(2), size=(2, n))),
        )

    a, p = np.array([0.1, 0.9, 1, 2, 2.5, 40]), np.array([0, 0.01, 0.3, 0.5, 0.8, 1])
    check(f, (make(0), a, p, np.array([0, 1, 20, 70, 1000, 10**6]), 3000))


@pytest.mark.parametrize("make", [default_rng, RandomState])
def test_bad_parameters_raise_before_anything_is_drawn(make):
    def f(rng, which, v):
        x, k = v[0], which[0]
        rng.random()
        if k == 0:
            return rng.normal(0, x)
        if k == 1:
            return float(rng.beta(v, 1)[0])
        if k == 2:
            return rng.uniform(0, x)
        if k == 3:
            return float(rng.binomial(3, x))
        if k == 4:
            return float(rng.poisson(x))
        if k == 5:
            return float(rng.geometric(x))
        if k == 6:
            return float(rng.logseries(x))
        if k == 7:
            return rng.triangular(0, x, 1)
        if k == 8:
            return float(rng.exponential(v)[0])
        return float(rng.choice(2, p=np.array([x, 0.5])))

    values = (-1, -0.0, 0, 0.5, 1, 2, 1e19, np.inf, np.nan)
    check(f, *((make(0), np.array([k]), np.array([x], float)) for k in range(10) for x in values))


@pytest.mark.parametrize("make", [default_rng, RandomState])
def test_integers_of_every_dtype_and_range(make):
    def f(rng, low, high, n):
        draw = rng.integers if isinstance(rng, Generator) else rng.randint
        typed = [draw(low, high, n, dtype) for dtype in (np.int64, np.int32, np.int16, np.int8)]
        wide = draw(2**32, size=n), draw(2**63), draw(-(2**63), 2**63, n), draw(2**64, size=2, dtype=np.uint64)
        single = draw(5, dtype=int), draw(5, dtype=np.uint8), draw(2, dtype=bool), draw(2, size=n, dtype=bool)
        return typed, wide, single, draw([0, 1, -9], np.array([[2], [2**40]])), draw(np.arange(1, 4), dtype=np.int8)

    bounds = [(-128, 128, 99), (3, 4, 5), (-3, 100, 99), (3, 3, 5), (3, 3, 0), (0, 129, 5), (0, 5, -1)]
    check(f, *((make(0), *call) for call in bounds))


@pytest.mark.parametrize("make", [default_rng, RandomState])
def test_choice_and_shuffle(make):
    def f(rng, x, n, k):
        weights = np.arange(len(x)) / np.arange(len(x)).sum()
        single = rng.choice(n), rng.choice([-1, 1]), rng.choice(len(x), p=weights), rng.choice(x[:, 0], replace=False)
        rng.shuffle(x)
        rng.shuffle(x[::2, 1])
        arrays = rng.choice(x[:, 0], (2, k)), rng.choice(x[:, 1], k, p=weights), rng.choice(len(x), 2, False, weights)
        return single, arrays, rng.permutation(x), rng.permutation([3, 4, 5]), rng.choice(n, (k, 1), replace=False)

    x = np.arange(30.0).reshape(10, 3)
    sizes = [(9, 9), (9, 0), (20_000, 400), (20_000, 401), (20_000, 20_000), (3, 4), (0, 0)]
    check(f, *((make(0), x, n, k) for n, k in sizes))


def test_the_options_of_a_generator():
    def f(rng, x, out):
        rng.shuffle(x, axis=1)
        rng.standard_normal(out=out)
        floats = rng.standard_normal(3, np.float32), rng.standard_gamma(2, dtype=np.float32), rng.random(dtype="f4")
        samples = rng.choice(x, 2, axis=1), rng.choice(x), rng.choice(20_000, 1001, False, shuffle=False)
        others = rng.integers(1, 6, 9, endpoint=True), rng.standard_exponential(2, method="inv")
        return floats, samples, others, rng.permuted(x, axis=1), rng.permutation(x, 1)

    check(f, (default_rng(0), np.arange(12).reshape(3, 4), np.zeros((2, 5))))


def test_pythons_numbers():
    def f(source, n, high):
        out = np.zeros((n, 11))
        for row in out:
            row[:3] = source.random(), source.uniform(2, high), source.expovariate(3)
            row[3:6] = source.gauss(1, 2), source.normalvariate(), source.lognormvariate(0, 2)
            row[6:9] = source.randrange(high), source.randint(-3, 4), source.randrange(high, 0, -3)
            row[9:] = source.getrandbits(7), source.getrandbits(40)
        return out, source.random(), source.randrange(1), source.gauss()

    calls = [(random.Random(n), n, high) for n, high in ((2, 1), (3001, 64), (3, 10**12), (3, 0))]
    jitted = check(f, *calls)
    assert jitted.cache_info().variants <= 2 and not calls_python(jitted, *calls[0])


def test_pythons_sequences_and_rarer_distributions():
    def f(source, x, items):
        source.shuffle(x)
        source.shuffle(mine := [1, 2, 3, 4])
        picked = source.choice(x), source.choice(items), source.choice((-1, 1)), source.choice(range(3, len(x), 2))
        lists = source.sample(items, 2), source.sample(range(99), 3), source.choices(x, k=3)
        weighted = source.choices(items, [1, 0, 2.5], k=9), source.choices([5, 6], cum_weights=[1, 3])
        return mine, picked, lists, weighted, source.gauss(), source.betavariate(1, 2), source.triangular()

    check(f, *((random.Random(k), np.arange(9.0 + k), [0.5, 1.5, 2.5]) for k in range(3)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng: rng.bytes(3), "`Generator.bytes` is not supported"),
        (lambda rng: random.getrandbits(64), "may not fit 64 bits"),
        (lambda rng: random.randrange(2**70), "may not fit 64 bits"),
        (lambda rng: random.shuffle(np.eye(3)), "np.random.shuffle"),
        (lambda rng: rng.random(out=np.zeros((2, 3)).T), "C-contiguous"),
    ],
)
def test_what_is_refused_draws_nothing(function, message):
    rng = default_rng(0)
    with pytest.raises(polyjit.CompileError, match=message):
        polyjit.jit(function, strict=True)(rng)
    assert rng.random() == default_rng(0).random()


def test_each_key_of_an_extreme_is_computed_once_and_in_turn():
    def f(rng, x):
        def noisy(v):
            return v + rng.random()

        few = max(x[0], 2, 1.5, key=noisy), min([x[1]], key=noisy), min((rng.random() for _ in range(3)), key=noisy)
        pair = max([(0, x[0]), (1, x[1]), (2, x[2])], key=lambda pair: (noisy(pair[1]), pair[0]))
        many = min((rng.random() for _ in x), key=noisy), max((v for v in x if v > 9), key=noisy, default=-1)
        return few, pair, many, max(x, key=noisy)

    check(f, (default_rng(1), np.linspace(0, 1, 40)), (default_rng(2), np.linspace(9, 10, 50)))


def test_a_generator_expression_draws_when_its_items_are_taken():
    def f(rng, x):
        total = sum((rng.random() / 3 for _ in x), rng.random())
        return int(total * 1e6), heapq.nsmallest(2, (rng.random() for _ in range(3)), key=lambda v: v + rng.random())

    check(f, (default_rng(1), np.zeros(40)))


def test_a_vectorized_function_draws_in_the_order_of_memory():
    def f(rng, x):
        return np.vectorize(lambda v: v + rng.random())(x.T)

    check(f, (default_rng(1), np.arange(12.0).reshape(3, 4)))


def test_permuted_in_place():
    check(lambda rng, x: rng.permuted(x, axis=1, out=x) is x, (default_rng(1), np.arange(12.0).reshape(3, 4)))


def test_draws_from_a_generator_that_is_made_inside_do_not_prevent_a_rerun():
    def product(seed, n):
        rng, result = default_rng(seed), 1
        for _ in range(n):
            result *= int(rng.integers(5, 50))
        return result

    jitted = polyjit.jit(product, strict=True, opt=0)
    assert jitted(1, 40) == product(1, 40) > 2**64
    with pytest.raises(OverflowError, match="cannot be run again"):
        jitted(default_rng(1), 40)


def test_a_sample_has_pythons_items_on_both_sides_of_each_threshold():
    def f(source, n, k):
        return source.sample(range(n), k), source.random()

    pairs = [(0, 0), (9, 0), (5, 5), (21, 5), (22, 5), (85, 6), (86, 6), (86, 21), (277, 22), (278, 22), (2**40, 70)]
    jitted = polyjit.jit(f, strict=True, opt=1)
    for n, k in pairs:
        assert jitted(random.Random(n), n, k) == f(random.Random(n), n, k)
    assert "pj_draw_sample(" in jitted.inspect(random.Random(), 99, 40).c
    with pytest.raises(ValueError):
        jitted(random.Random(), 3, 4)
