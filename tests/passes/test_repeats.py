"""Kernels that differ only in their arrays, sizes and offsets share their code."""

import numpy as np
import pytest
from compare import check, sample

import polyjit


def spread(part):
    e = np.exp(part - part.max(axis=1, keepdims=True))
    return (e / e.sum(axis=1, keepdims=True)).max(axis=0).sum()


@pytest.mark.parametrize(
    "parts",
    [lambda x: np.split(x, 4, axis=1), lambda x: [x[: 9 + k][-9:, 8 * k : 8 * k + 8] for k in range(4)]],
    ids=["symbolic", "constant"],
)
def test_slices_of_one_array(parts):
    def heads(x):
        return [spread(part) for part in parts(x)]

    x = sample((13, 32))
    program = check(heads, (x,), rtol=1e-12).inspect(x)
    assert len(program.kernels) < 8 and "repeats of them" in program.explain()


def test_shifts_within_an_array_stay_exact():
    def running(x, start, lag):
        for i in range(10):
            x[start + i + lag] += x[start + i]

    def several(x):
        running(x, 0, 1), running(x, 12, 1), running(x, 3, 10), running(x, 20, 10)

    x = sample(50)
    assert len(check(several, (x,), opt=1).inspect(x).kernels) == 2


def test_a_repeated_check_fails_in_any_of_its_uses():
    def gathered(x, indices):
        return [x[at].sum() for at in indices]

    x, good, bad = np.arange(5), np.array([0, 4]), np.array([1, 5])
    jitted = polyjit.jit(gathered, strict=True, opt=1)
    assert jitted(x, (good, good.copy(), good.copy())) == [4, 4, 4]
    with pytest.raises(IndexError, match="5"):
        jitted(x, (good, good.copy(), bad))
    assert "_check1" not in jitted.inspect(x, (good, good.copy(), bad)).c


def test_products_from_different_lines_share_their_code():
    def chain(x, a, b, c):
        y = x @ a
        z = y[:, 2:] @ b[1:]
        u = z @ c[:, 3:]
        return y, z, u, c @ c, u @ u.T

    def args(n, m, p):
        return sample((n, m)), sample((m, p + 2), seed=1), sample((p + 1, 2 * m), seed=2), sample((2 * m, 2 * m))

    jitted = check(chain, args(13, 9, 300), args(1, 9, 30), rtol=1e-12)
    program = jitted.inspect(*args(13, 9, 300))
    assert len(program.kernels) == 3 and "2 repeats" in program.explain() and program._repr_html_()


def test_the_order_of_the_factors_makes_no_other_product():
    def f(a, b):
        return a.T @ b, np.einsum("kj,ki->ij", b[:, 1:], a), b.T @ a[:, 2:], np.einsum("kj,ki->ij", a, b[:, 3:])

    args = sample((13, 30)), sample((13, 40), seed=1)
    assert len(check(f, args, rtol=1e-12).inspect(*args).kernels) <= 2


def test_the_gradient_of_a_large_model_has_code_for_a_few_rows_only_once_it_meets_them():
    def f(x, w):
        for _ in "12345678":
            x = x @ w
        return x.sum()

    w = np.eye(30)[::-1].copy()
    calls = [(sample((rows, 30)), w) for rows in (40, 25, 2, 24)]
    jitted = check(polyjit.grad(f), *calls)
    assert jitted.cache_info().variants == 2
    assert ["is_thin" in jitted.inspect(*call).c for call in (calls[0], calls[2])] == [False, True]
