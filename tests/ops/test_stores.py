"""Assignment and updates in place."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample


def put(x, key, value):
    x[key] = value


def add_to(x, key, value):
    x[key] += value


def test_assignment_through_slices():
    functions = [
        lambda x: put(x, 1, 7),
        lambda x: put(x, (-1, 2), 2.9),
        lambda x: put(x, (slice(None), slice(None, None, -2)), [[1], [2], [3], [4]]),
        lambda x: put(x.T, ..., x[:, 0] * 1.5),
        lambda x: put(x, 0, x[None, None, 1]),
        lambda x: put(x, slice(9, None), 1),
        lambda x: x[1:].fill(3),
        lambda x: np.copyto(x, x[0], where=x > 0),
    ]
    check_all(functions, (sample((4, 6), int),), (sample((8, 18), "f4")[::2, ::-3],), writes=True, opt=1)


@pytest.mark.parametrize("opt", [0, 2])
def test_the_right_side_is_read_first(opt):
    functions = [
        lambda x: put(x, slice(1, None), x[:-1]),
        lambda x: put(x[:, :-1], ..., x[:, 1:]),
        lambda x: put(x, ..., x[::-1, ::-1]),
        lambda x: add_to(x, ..., x.T),
        lambda x: add_to(x, ..., x[2]),
        lambda x: add_to(x, ..., x[:, 1:2] * x[3, 3]),
        lambda x: add_to(x[1:-1], ..., x[2:] + x[:-2]),
        lambda x: put(x, ..., np.roll(x, 1, 1)),
        lambda x: put(x, ..., x / x.max(0)),
    ]
    check_all(functions, (sample((5, 5), low=1),), (sample((37, 37), low=1),), writes=True, opt=opt)


def test_a_value_is_not_changed_by_a_later_store():
    def f(x):
        doubled, first, row, copied = x * 2, x[0, 0], x[0], x[0].copy()
        x[0] = -1
        doubled[1] += x[0]
        return doubled, first, row, copied

    check(f, (sample((3, 20)),))


def test_an_update_casts_as_numpy_does():
    def f(x, y):
        x += y
        x *= 3
        return x

    pairs = [("f4", "f8"), ("i1", "i8"), ("i8", "f8"), ("u1", "i1"), ("?", "?")]
    check(f, *((sample(20, left) * np.ones((), left), sample(20, right, 1, high=99)) for left, right in pairs))


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_a_numpy_integer_must_fit_a_signed_target(dtype):
    def f(y, x):
        y[[0]] = x.max()
        y[1:] = x
        y[1] = x.sum()
        return np.array([x[0] * 9, 1], y.dtype)

    check(f, *((np.zeros(3, dtype), np.array(x)) for x in ([1, 2], [-1, 128], [1, 127], [-200, 9], [20, 1])), opt=1)


def test_updating_a_scalar_rebinds_the_name():
    def f(x, z):
        s = t = x[0]
        s += 1
        alias = z
        z += s
        return s, t, alias

    check(f, (sample(3), np.array(1.0)))


def test_arguments_that_overlap():
    def f(a, b):
        a += b
        b[0] = 100
        return a.sum()

    x = np.arange(36.0).reshape(6, 6)
    calls = [(x, x + 1), (x, x), (x, x.T), (x[1:], x[:-1]), (x[:, ::2], x[:, 1::2]), (x[:3], x[3:]), (x, x[2:3])]
    check(f, *calls, opt=1)


def test_errors():
    functions = [
        lambda x, k: put(x, 0, x),
        lambda x, k: put(x, (0, 0), x[0]),
        lambda x, k: put(x, 3, 0),
        lambda x, k: put(k, 0, 300),
        lambda x, k: put(k, 0, np.nan),
        lambda x, k: put(x[0, 0], (), 1),
        lambda x, k: put(np.broadcast_to(x, x.shape), 0, 1),
        lambda x, k: add_to(x.diagonal(), 0, 1),
        lambda x, k: add_to(x, 0, x),
        lambda x, k: add_to(k, ..., 0.5),
        lambda x, k: np.copyto(k, x),
    ]
    check_errors(functions, sample((3, 5)), sample((3, 5), np.uint8))
