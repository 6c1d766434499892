"""Products on either side of a mask."""

import re

import numpy as np
from compare import check, sample
from structure import code

from bench.workloads import softmax


def attend(q, k, v, offset):
    visible = np.arange(len(k)) <= np.arange(len(q))[:, None] + offset
    return softmax(np.where(visible, q @ k.T / 64, -np.inf)) @ v


def operands(n, m):
    return sample((n, 9)), sample((m, 9), seed=1), sample((m, 5), seed=2, low=1)


def test_a_triangular_mask_shortens_both_products_and_hides_no_nan():
    calls = [(*operands(n, m), offset) for n, m, offset in [(300, 300, 0), (20, 200, 70), (150, 90, -5), (9, 9, 99)]]
    q, k, v = operands(300, 300)
    k[250], v[200, 1], v[-1, 3] = np.nan, np.inf, np.nan  # masked for most rows, where NumPy multiplies them by zero
    text = code(check(attend, *calls, (q, k, v, 0), rtol=1e-12).inspect(*calls[0]))
    assert "unmasked" in text and "live_terms" in text


def test_scores_that_are_also_read_without_the_mask_are_all_computed():
    def f(q, k, v):
        scores = q @ k.T / 64
        return np.exp(np.tril(scores) - scores.max(axis=1, keepdims=True)) @ v

    args = operands(150, 150)
    assert "unmasked" not in code(check(f, args, rtol=1e-12).inspect(*args))


def test_a_lower_triangle_shortens_its_products():
    def f(q, k, v):
        return np.tril(q @ k.T, 3) @ v, np.tril(k @ q.T)

    q, k, v = operands(150, 200)
    k[170], v[190, 1] = np.nan, np.inf
    text = code(check(f, operands(150, 200), operands(300, 20), (q, k, v)).inspect(q, k, v))
    assert "live_terms" in text and len(re.findall(r"int64_t unmasked\d* =", text)) == 2
