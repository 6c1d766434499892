"""A branch that is the same in every iteration leaves its loop."""

from compare import check, sample


def test_each_side_gets_vectors():
    def alternate(x, y, steps):
        for t in range(steps):
            for i in range(len(x)):
                if t % 2:
                    y[i] += 2 * x[i]
                else:
                    x[i] -= y[i]

    args = sample(37), sample(37, seed=1), 5
    text = check(alternate, args).inspect(*args).explain()
    assert "the same way in every iteration" in text
    assert "vectorised in" in text and "it branches" not in text


def test_a_side_that_is_not_taken_touches_nothing():
    def spread(x, y, period):
        for t in range(len(y)):
            for i in range(len(x)):
                if t % period == 1:
                    x[i] += y[t - 1]

    check(spread, *((sample(n), sample(7, seed=1), period) for n in (0, 19) for period in (1, 3)))
