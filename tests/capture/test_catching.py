"""Handlers for errors that depend on data."""

import math

import numpy as np
import pytest
from compare import check, sample

import polyjit

linalg = np.linalg


def solve_or_skip(m, b):
    out, skipped = np.zeros_like(b), 0
    for i in range(len(m)):
        try:
            x = linalg.solve(m[i], b[i])
            x += 1
        except linalg.LinAlgError:
            skipped += 1
            continue
        out[i] = x
    return out, skipped


def test_a_singular_matrix_is_caught_in_a_threaded_loop():
    m, b = sample((3000, 2, 2), low=-1, high=1), sample((3000, 2))
    assert solve_or_skip(m, b)[1]
    c = check(solve_or_skip, (m, b)).inspect(m, b).c
    assert c.count("pj_ufunc(") == 1 and "omp parallel" in c


def each_class_has_its_handler(x, k):
    out = np.zeros(len(k))
    for i in range(len(k)):
        try:
            out[i] = 5
            if x[k[i]] < -2:
                raise KeyError(i)
            out[i] += math.sqrt(x[k[i]]) + 1 / float(x[k[i] - 1])
        except IndexError:
            out[i] += 100
        except (ValueError, LookupError):
            out[i] = -1
        except ArithmeticError:
            break
        else:
            out[i] *= 2
    return out


def gathers(x, k):
    try:
        return x[k].sum()
    except IndexError:
        return np.float64(-1)


def _checked(value):
    if value > 3:
        raise ValueError("too large", value)
    return value


def raises_again(x, k):
    try:
        total = _checked(x[k[0]]) + _checked(x[k[1]])
    except ValueError:
        if x[1] == 0:
            raise
        total = x[0]
    return total


def draws_once(x, k):
    rng = np.random.default_rng(0)
    try:
        picked = rng.normal() + x[k[2]] + rng.normal()
    except Exception:
        picked = rng.normal()
    return picked, rng.normal()


def catches_from_python(x, k):
    try:
        fit = linalg.pinv(np.sqrt(x[:4].reshape(2, 2)))
    except linalg.LinAlgError:
        if k[0] == 4:
            raise
        fit = np.zeros((2, 2))
    return fit


@pytest.mark.parametrize(
    "function", [each_class_has_its_handler, gathers, raises_again, draws_once, catches_from_python]
)
def test_an_error_from_data_reaches_its_handler(function):
    x = np.array([4.0, 0, 1, -1, -3, 9])
    orders = [0, 3, 9, 4, 1, 2, 0], [4, 2, 1, 0], [2, 3, -7]
    check(function, *((values, np.array(k)) for values in (x, abs(x) + 1) for k in orders), opt=1)


def writes_first(x, k):
    try:
        x[0] = x[k[0]] = 1
    except IndexError:
        return 1


def appends_first(x, k):
    seen = []
    try:
        return seen.append(1), x[k[0]]
    except IndexError:
        return len(seen)


def fails_in_a_loop(x, k):
    try:
        for i in range(len(k)):
            x[k[i]] += 1
    except IndexError:
        return 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [(writes_first, "changed something"), (appends_first, "changed something"), (fails_in_a_loop, "inside a loop")],
)
def test_what_cannot_become_a_branch_is_refused(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(np.ones(3), np.arange(30))


def test_a_pop_from_an_empty_list_is_caught():
    def f(x):
        waiting, total = [v for v in x if v > 30], 0.0
        for _ in x:
            try:
                total += waiting.pop()
            except IndexError:
                total -= 1
        return total

    check(f, (np.arange(40.0),), opt=0)
