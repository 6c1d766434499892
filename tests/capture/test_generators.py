"""Loops over generators stay loops."""

import functools
import itertools
import operator

import numpy as np
import pytest
from compare import check, sample
from observed import check_effects
from structure import loops

import polyjit
from tests.object_state import same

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


WHOLE = sample(48, int, low=0, high=9)
ITERATORS = {
    "combinations": lambda x, k: [(i, j) for i, j in itertools.combinations(range(len(x)), 2) if k[i] + k[j] == 3],
    "triples": lambda x, k: sum(a * b - c for a, b, c in itertools.combinations_with_replacement(k, 3)),
    "permutations": lambda x, k: max(a[0] - b[1] for a, b in itertools.permutations(x.repeat(2).reshape(-1, 2), 2)),
    "product": lambda x, k: [a - b for a, b in itertools.product((v for v in k if v > 6), repeat=2)],
    "chain": lambda x, k: list(itertools.chain(k, [None], x)),
    "flatten": lambda x, k: list(itertools.chain.from_iterable([[v, v + 1] for v in k])),
    "pairwise": lambda x, k: [b - a for a, b in itertools.pairwise([v for v in x if v > 1])],
    "accumulate": lambda x, k: (list(itertools.accumulate(k)), list(itertools.accumulate(x, max))),
    "while": lambda x, k: [list(f(lambda v: v != k[9], k)) for f in (itertools.takewhile, itertools.dropwhile)],
    "compress": lambda x, k: list(itertools.compress(map(operator.sub, x, k), k > 4)),
    "starmap": lambda x, k: list(map(operator.mul, x, k)),
    "reduce": lambda x, k: [functools.reduce(lambda a, b: 3 * a % 7 + b, k, *start) for start in ((), (5,))],
    "empty reduce": lambda x, k: functools.reduce(operator.add, [v for v in k if v > 99]),
}


@pytest.mark.parametrize("name", ITERATORS)
def test_iterators_over_many_items_are_loops(name):
    jitted = same(ITERATORS[name], (X, WHOLE), (LONG[:70], np.resize(WHOLE, 70)), calls=1, variants=1, opt=0)
    assert len(jitted.inspect(X, WHOLE).c) < 30_000


@pytest.mark.parametrize("limit", [3, 99])
def test_next_of_a_generator_expression_is_a_search(limit):
    def f(x, limit):
        at = next((i for i, v in enumerate(x) if v > limit), None)
        return at, next(a - b for a in x for b in x[:9] if a + b > limit)

    same(f, (X, limit), (LONG[:70], limit), calls=1, variants=1, opt=0)


def searches_inside(x, limit):
    def found():
        for i in range(len(x)):
            yield next(v for v in x[i:] if v > limit)

    return list(found())


def searches_in_an_expression(x, limit):
    return sum(next(v for v in x[i:] if v > limit) for i in range(len(x)))


def searches_outside(x, limit):
    total = 0.0
    for i in (i for i in range(len(x)) if x[i] > 0):
        total += next(v for v in x[i:] if v > limit)
    return total


def stops_by_raising(x, limit):
    def found():
        for v in x:
            if v < limit:
                raise StopIteration
            yield v

    return sum(found())


@pytest.mark.parametrize("f", [searches_inside, searches_in_an_expression, searches_outside, stops_by_raising])
def test_stop_iteration_that_leaves_a_generator_is_a_runtime_error(f):
    same(f, (X, -99), (X, 99), calls=1, opt=0)
