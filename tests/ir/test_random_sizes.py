"""The algebra of symbolic sizes against plain integers. Every bounds check that is left out rests on it."""

import operator
from random import Random

import pytest

from polyjit.ir import sizes
from polyjit.ir.sizes import Symbol, size

n, m, p = Symbol("n", 0), Symbol("m", 1), Symbol("p")
i = Symbol("i", 0, size(n) - 1)
j = Symbol("j", size(i) - 2, size(m) + i)
k = Symbol("k", 0, size(m) - 1)

OPERATIONS = [
    *[(operator.add, operator.add), (operator.sub, operator.sub)] * 2,
    *((operation, operation) for operation in (operator.mul, operator.floordiv, operator.mod)),
    (sizes.minimum, min),
    (sizes.maximum, max),
]


def random_point(rng):
    point = {n: rng.randint(1, 7), m: rng.randint(1, 7), p: rng.randint(-6, 6)}
    for symbol in (i, j, k):
        low, high = symbol.lower.evaluate(point), symbol.upper.evaluate(point)
        point[symbol] = rng.choice([low, high, rng.randint(low, high)])
    return point


def random_size(rng, points, depth):
    """A size, and what plain arithmetic gives for it at each point."""
    if depth == 0 or rng.random() < 0.15:
        leaf = rng.choice([n, m, m, p, i, i, j, k, -3, -1, 1, 2, 4])
        return size(leaf), [point.get(leaf, leaf) for point in points]
    symbolic, plain = rng.choice(OPERATIONS)
    (a, lefts), (b, rights) = random_size(rng, points, depth - 1), random_size(rng, points, rng.randrange(depth))
    if plain in (operator.floordiv, operator.mod) and 0 in rights:
        return a, lefts
    return symbolic(a, b), list(map(plain, lefts, rights))


@pytest.mark.parametrize("seed", range(2))
def test_values_proofs_and_bounds_hold_at_every_point(seed):
    rng = Random(seed)
    points = [random_point(rng) for _ in range(40)]
    proofs = bounds = 0
    for _ in range(500):
        value, expected = random_size(rng, points, 3)
        assert [value.evaluate(point) for point in points] == expected, value

        # The strongest false claims, and the weakest true one.
        assert not sizes.nonnegative(value - min(expected) - 1), value
        assert not sizes.nonnegative(max(expected) - 1 - value), value
        proofs += sizes.nonnegative(value - min(expected))

        for largest, beyond in ((True, operator.gt), (False, operator.lt)):
            if (bound := sizes.bound_over(value, {i, j, k}.__contains__, largest=largest)) is not None:
                bounds += 1
                assert bound.symbols <= {n, m, p}
                assert not any(map(beyond, expected, map(bound.evaluate, points))), (value, bound)
    assert proofs > 50
    assert bounds > 500
