"""Gathers, scatters and masks."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample

import polyjit

X = np.arange(4.0 * 5 * 6).reshape(4, 5, 6)
ROWS, COLUMNS = np.array([3, -1, 0, 3, -4]), np.array([[1], [-2]], np.int8)
ALL = slice(None)

KEYS = [
    lambda i, j: i,
    lambda i, j: (ALL, j),
    lambda i, j: (..., i),
    lambda i, j: (i, j),
    lambda i, j: (i, ALL, j),
    lambda i, j: (ALL, i, j),
    lambda i, j: (1, ALL, i),
    lambda i, j: (ALL, 1, i),
    lambda i, j: (slice(None, None, -2), i, None, j),
    lambda i, j: (None, i, None, slice(1, 3)),
    lambda i, j: (ALL, i, ..., j),
    lambda i, j: ([0, 2], [[1], [-1]], range(2)),
    lambda i, j: (i[i], (i * 7 + 1) % 5, np.arange(5)),
    lambda i, j: (np.array(2), i[0]),
    lambda i, j: (i[:4] > 0, ALL, 2),
    lambda i, j: (ALL, i != 0, j),
    lambda i, j: [],
]


def put(x, key, value):
    x[key] = value


def add_to(x, key, value):
    x[key] += value


def _gather(key):
    return lambda x, i, j: x[key(i, j)]


def _scatter(key):
    def scatter(x, i, j):
        shape = x[key(i, j)].shape
        x[key(i, j)] = -np.arange(np.size(x[key(i, j)])).reshape(shape)

    return scatter


def _add_at(key):
    return lambda x, i, j: np.add.at(x, key(i, j), 1000)


def test_gathers():
    check_all([_gather(key) for key in KEYS], (X, ROWS, COLUMNS))


def test_scatters_in_which_the_last_duplicate_wins():
    check_all([_scatter(key) for key in KEYS], (X, ROWS, COLUMNS), writes=True, opt=1)


def test_add_at_counts_every_duplicate():
    check_all([_add_at(key) for key in KEYS[::2]], (X, ROWS, COLUMNS), writes=True)


def test_updates_through_indices():
    functions = [
        lambda x, i: add_to(x, i, x[:5]),
        lambda x, i: put(x, i, x[i[::-1]]),
        lambda x, i: put(i, i, i[::-1]),
        lambda x, i: np.maximum.at(x, i, i[:, None] * 3),
        lambda x, i: np.subtract.at(x, (i, i), 0.5),
        lambda x, i: np.multiply.at(i, [0, 0, 1], 3),
        lambda x, i: np.negative.at(x, i),
        lambda x, i: np.fmin.at(x[0], i, -x[1, :5]),
        lambda x, i: np.add.at(x, i, x[:5]),
        lambda x, i: np.put_along_axis(x, i[None, :], -1, 1),
    ]
    check_all(functions, (sample((6, 7)), ROWS), writes=True)


def test_take_and_bincount():
    functions = [
        lambda x, i: (np.take(x, i), x.take(i, 1), np.take(x, 2, -1), np.take(x, 7), np.take(x, [[0, 1]], 0)),
        lambda x, i: (np.take(x.max(), [0], 0), np.take(x.max(), 0, -1)),
        lambda x, i: (np.take(x, i * 9, 0, mode="wrap"), np.take(x, i * 9, mode="clip")),
        lambda x, i: (np.take_along_axis(x, x.argmax(1)[:, None], 1), np.take_along_axis(x, i, None)),
        lambda x, i: (np.bincount(abs(i)), np.bincount(abs(i), x[0, :5], 9), np.bincount(i[:0]), np.bincount(i > 0)),
        lambda x, i: (np.bincount(i[:0], x[0, :0], 3), np.take(x[:0, :0], i, 1), np.take(x[:0], i + 99, 1)),
    ]
    check_all(functions, (sample((6, 7)), ROWS))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8"])
def test_an_index_out_of_range_raises_before_anything_is_written(dtype):
    jitted = polyjit.jit(put, strict=True)
    block = np.zeros(30)
    with pytest.raises(IndexError, match=r"index 10 is out of bounds for axis 0 with size 10"):
        jitted(block[10:20], np.array([1, 2, 10, 3], dtype), 1.0)
    assert not block.any()


def test_indices_are_checked_even_if_the_result_is_unused_or_empty():
    def f(x, i):
        x[i]
        return 0

    calls = [(X, np.array([k])) for k in (3, 4, -4, -5, 2**62)]
    check(f, *calls, (X[:0], ROWS[:0]), (X[:0], ROWS[2:3]), (X[:, :0], ROWS + 9))


def test_masks():
    functions = [
        lambda x, m: (x[m], x[m[:, 0]], x[:, m[0]], x[m] * x[m], x[~m][::-1]),
        lambda x, m: (x[m].sum(), x[m].mean(), (x[m] ** 2).sum(), x[m].size, x[m].var(), x[m].any()),
        lambda x, m: (np.nonzero(m), np.where(x), np.flatnonzero(m)),
        lambda x, m: x[m].max(),
    ]
    x = sample((5, 9))
    check_all(functions, (x, x > 0), (x, x > 99), (x[:2], x[:2] < 99), rtol=1e-13, opt=1)


def test_assignment_through_masks():
    functions = [
        lambda x, m: put(x, m, 0),
        lambda x, m: put(x, x < 0, x.max()),
        lambda x, m: add_to(x, m, 2),
        lambda x, m: add_to(x, m, np.abs(x[m]) * 3),
        lambda x, m: put(x, m, np.arange(m.sum())),
        lambda x, m: put(x, m, x[m][::-1]),
        lambda x, m: put(x, m[:, 0], x[0]),
        lambda x, m: put(x, (ALL, m[0]), 5),
        lambda x, m: put(m, m, False),
    ]
    x = sample((5, 9))
    check_all(functions, (x, x > 0), (x, x > 99), writes=True)


def test_a_masked_update_or_sum_finds_no_positions():
    def f(x):
        x[x < 0] *= 0.5
        return x[x > 1].mean()

    x = sample(100_000)
    assert check(f, (x,)).inspect(x).scratch_bytes < x.size


def test_the_length_of_a_masked_value_is_checked():
    x = np.arange(5.0)
    check(lambda x, v: put(x, x > 1, v), (x, x[:3] * 2), (x, x[:2] * 2), (x, x[:1] * 2))


def test_errors():
    functions = [
        lambda x, i: x[i * 0.5],
        lambda x, i: x[i, i[:2]],
        lambda x, i: x[i > 0],
        lambda x, i: x[i, i, i, i],
        lambda x, i: x[[0, 4]],
        lambda x, i: put(x, i, x),
        lambda x, i: np.take(x, i * 100),
        lambda x, i: np.take_along_axis(x, i, 0),
        lambda x, i: np.bincount(i),
        lambda x, i: np.bincount(x[0, 0]),
    ]
    check_errors(functions, X, ROWS)
