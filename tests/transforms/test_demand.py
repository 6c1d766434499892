"""Only what is read of a value is computed."""

import numpy as np
import pytest
from compare import check, sample

TILE = "register tiles"


def last_token(x, w):
    e = np.exp(np.tanh(x @ w))
    return (e / e.sum(axis=1, keepdims=True))[-1] + 1


def in_a_loop(a, b):
    total = 0.0
    for k in range(len(a)):
        total += np.trace((a + k) @ b)
    return total


def on_one_path(a, b):
    product = a @ b
    return product[2, 1] if len(a) > 2 and b.shape[1] > 1 else 0.0


@pytest.mark.parametrize(
    "function",
    [
        last_token,
        in_a_loop,
        on_one_path,
        lambda a, b: np.trace(a @ b),
        lambda a, b: 1 - np.diag(a @ b),
        lambda a, b: (a @ b)[:, 0] * 2,
        lambda a, b: np.einsum("iij->j", (a @ a.T)[:, :, None] * b[0]),
    ],
)
def test_a_row_or_a_diagonal_of_a_product_needs_no_tile(function):
    shapes = [(9, 7, 11), (12, 5, 6), (1, 3, 1), (0, 4, 5), (5, 0, 5), (5, 4, 0)]
    calls = [(sample((n, k), "f8", 0, 0, 1), sample((k, m), "f8", 1, 0, 1)) for n, k, m in shapes]
    assert TILE not in check(function, *calls, rtol=1e-12).inspect(*calls[0]).c


@pytest.mark.parametrize(
    "use",
    [
        lambda p, i: p[0] + p[-1],
        lambda p, i: p[0].sum() + p[:, 0].sum(),
        lambda p, i: np.trace(p) + p[0, 1],
        lambda p, i: np.trace(p, 1),
        lambda p, i: p[i[0]] * 2,
        lambda p, i: np.concatenate([p[:0], p])[i],
    ],
)
def test_any_other_reader_gets_all_of_it(use):
    a, b = sample((9, 7), "f8", 0, 0, 1), sample((7, 11), "f8", 1, 0, 1)
    calls = [(a, b, np.array([k, 2])) for k in (3, -9, 10**9)]
    assert TILE in check(lambda a, b, i: use(a @ b, i), *calls, rtol=1e-12).inspect(*calls[0]).c
