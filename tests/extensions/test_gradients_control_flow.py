"""Gradients through loops and branches that stay in the compiled code."""

import numpy as np
import pytest
from differences import check_gradient, normal

import polyjit


def check(function, *calls, opt=1):
    """One variant serves every call, so the loops were not unrolled."""
    jitted = check_gradient(function, *calls, opt=opt)
    assert jitted.cache_info().variants == 1
    return jitted


@pytest.mark.parametrize("opt", [0, 2])
def test_a_recurrent_network(opt):
    def f(xs, w, h):
        loss = 0.0
        for t in range(xs.shape[0]):
            h = np.tanh(h @ w + xs[t])
            loss += (h * h).max()
        return loss + h.sum()

    check(f, (normal(4, 2, 3), normal(3, 3), normal(2, 3)), (normal(6, 2, 3), normal(3, 3), normal(2, 3)), opt=opt)


def test_a_triangular_loop_in_place():
    def f(lower, b):
        x = np.zeros_like(b)
        for i in range(b.shape[0]):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / (3 + lower[i, i])
        return np.sin(x).sum()

    check(f, (normal(4, 4), normal(4)), (normal(6, 6), normal(6)))


def test_nested_loops_record_only_what_they_read():
    def f(a):
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] = np.sin(a[i - 1, j] * a[i, j - 1]) + a[i, j]
        return a[-1, -1]

    jitted = check(f, (normal(3, 4),), (normal(5, 3),))
    big = normal(300, 300)
    assert jitted.inspect(big).scratch_bytes < 8 * big.nbytes


def test_an_elimination():
    def f(a):
        n = a.shape[0]
        for k in range(n):
            for i in range(k + 1, n):
                a[i, k] /= a[k, k]
                a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
        return (a * a).sum()

    check(f, (normal(3, 3) + 4 * np.eye(3),), (normal(4, 4) + 4 * np.eye(4),))


def test_a_linear_loop_records_nothing():
    def f(u, steps):
        for _ in range(steps):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
        return (u * u).sum()

    jitted = check(f, (normal(7), 3), (normal(9), 12))
    assert jitted.inspect(normal(1000), 10).scratch_bytes == jitted.inspect(normal(1000), 1000).scratch_bytes


def test_branches_and_indices_from_data():
    def f(x, index):
        total, y = 0.0, x.copy()
        for i in range(len(index)):
            k = index[i]
            if y[k] > 0:
                y[k] = y[k] * x[i] - 0.3
            elif y[i] < -1:
                continue
            else:
                total += np.exp(y[k])
        return total * y.sum() if x[0] > 0 else np.cos(y).sum() + total

    check(f, *[(normal(6, seed=seed), np.array([1, 4, 1, -1, 0, 1])) for seed in range(4)])


def test_loops_that_stop_on_data():
    def f(x):
        total = 0.0
        for i in range(len(x)):
            root = x[i] * x[i] + 1
            while root > 1.1:
                root = np.sqrt(root)
            total += root * x[i]
            if total > 1:
                break
        return total

    check(f, (np.array([0.1, -2.0, 3.0, 1.0, 5.0]),), (np.array([-1.0, -4.0, 0.2]),))


def test_a_value_that_only_steers_a_loop_does_not_spoil_the_gradient():
    def f(a):
        x, change = a.copy(), np.float64(1)
        while change > 0:
            new = np.minimum(x * 1.5, 4 * a)
            change, x = np.sqrt(((new - x) ** 2).sum()), new
        return x.sum()

    check(f, (np.array([1.0, 2.0]),))


def test_a_gradient_inside_a_loop_and_the_gradient_of_that():
    def descend(x, target, steps):
        for _ in range(steps):
            x = x - 0.1 * polyjit.grad(lambda x: np.cosh(x - target).sum())(x)
        return (x**2).sum()

    def by_hand(x, target, steps):
        for _ in range(steps):
            x = x - 0.1 * np.sinh(x - target)
        return (x**2).sum()

    args = normal(3), normal(3, seed=1), 5
    got, want = (polyjit.jit(polyjit.value_and_grad(f, 1), strict=True, opt=1)(*args) for f in (descend, by_hand))
    np.testing.assert_allclose(np.hstack(got), np.hstack(want), rtol=1e-12)


def test_the_second_derivative_of_a_loop():
    def power(x, n):
        result = 1.0
        for _ in range(n):
            result *= x
        return result

    second = polyjit.jit(polyjit.grad(polyjit.grad(power)), strict=True, opt=1)
    assert [second(2.0, n) for n in (5, 10, 1, 0)] == [20 * 2**3, 90 * 2**8, 0, 0]
