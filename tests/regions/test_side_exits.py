"""A statement on a rare path leaves a hot loop compiled."""

import numpy as np
import pytest
from compare import sample
from in_parts import check_parts, compiled, opaque, region_of

X = sample(5000)
X[[7, 2000, 4999]] = 100


def over_a_range(x):
    level, alarms = 0.0, 0
    for i in range(1, len(x), 2):
        level = 0.5 * level + x[i]
        if level > 50:
            opaque(print, i, level)
            alarms += 1
            level = 0
        level -= 0.25
    else:
        alarms *= 2
    return level, alarms, i


def over_pairs(x):
    level = 0.0
    for i, (a, b) in enumerate(zip(x, x[::-1], strict=False), 1):
        level = 0.5 * level + a
        if a < 50:
            continue
        level = opaque(float, i + b)
        if i > 1000:
            break
    return level, i


def over_pairs_by_name(x):
    level = 0.0
    for i, (a, b) in enumerate(zip(x, x[::-1]), 1):  # noqa: B905
        level = 0.5 * level + a
        if a < 50:
            x[i % 5] += 1
        elif b < 50:
            return opaque(str, i), level
        else:
            opaque(x.fill, 1) if i > 9000 else None
    return level


def until_done(x):
    level, i = 0.0, 0
    while i < len(x):
        level = 0.5 * level + x[i]
        i += 1
        if level > 50:
            i += opaque(int, "3")
        if i == 4000:
            break
    else:
        return level
    return i


@pytest.mark.parametrize("function", [over_a_range, over_pairs, over_pairs_by_name, until_done])
def test_the_loop_is_entered_again_after_each_exit(function):
    jitted = check_parts(function, (X,), (np.ones(3000),), (X[:3000],), (X[:0],))
    loop = region_of(jitted, "level = 0.5")
    assert loop.program and loop.calls < 12 and loop.lines[0][1] == function.__code__.co_firstlineno + 2


def test_the_inner_loop_of_a_nest():
    def f(a):
        total = 0.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total = 0.5 * total + a[i, j]
                if a[i, j] > 50:
                    opaque(print, i, j)
        return total

    jitted = check_parts(f, (X.reshape(5, 1000),))
    assert "for j in range(a.shape[1]):" in compiled(jitted)


def test_a_path_that_is_not_rare_after_all_stays_in_python():
    def f(x):
        level = 0.0
        for value in x:
            level = 0.5 * level + value
            if value > -99:
                level = opaque(abs, level)
        return level

    jitted = check_parts(f, (X,))
    assert max(region.calls for region in jitted.regions() if region.program) < 500


def test_an_error_in_the_compiled_loop_reaches_a_handler():
    def f(x, n):
        total = 0.0
        try:
            for i in range(n):
                total = 0.5 * total + x[i]
                if x[i] > 50:
                    opaque(print, i)
                if total < -1e9:
                    raise StopIteration(i)
        except (IndexError, StopIteration) as error:
            return total, i, type(error)

    check_parts(f, (X, 6000), (np.append(X, -1e10), 5001))


class Gauge:
    def __init__(self):
        self.level, self.alarms = 0.0, []

    def report(self, value):
        return opaque(len, self.alarms) + value


class Tank(Gauge):
    def check(self, excess, *, limit=50):
        if excess <= limit:
            return 0
        opaque(self.alarms.append, excess)
        self.level = 0.0
        return super().report(excess)

    def fill(self, amount):
        self.level = 0.5 * self.level + amount
        half = amount / 2
        spilt = 2 * self.check(self.level)
        if amount == -9:
            opaque(print, half)
        return spilt + half


def test_the_rare_path_may_be_in_a_helper():
    def f(tank, x):
        total = 0.0
        for amount in x:
            total += tank.fill(amount)
            total -= 0.25
        return total

    jitted = check_parts(f, (Tank(), X), (Tank(), X[7:]), (Tank(), X[:0]))
    assert "total += tank.fill(amount)" in compiled(jitted)
    assert max(region.calls for region in jitted.regions()) < 400
