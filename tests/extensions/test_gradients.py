"""Gradients of straight-line code, against finite differences."""

import numpy as np
import pytest
from differences import check_gradient, normal

import polyjit


def weigh(*arrays):
    """One float that depends differently on every element."""
    return sum((a * ((np.arange(a.size) + k) / 8).reshape(a.shape)).sum() for k, a in enumerate(arrays))


def graph_of(jitted, *args):
    return jitted.inspect(*args).graph


def test_functions_of_one_operand():
    def f(x):
        anywhere = (np.exp, np.exp2, np.expm1, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arctan, np.arcsinh)
        in_unit = (np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.arcsin, np.arccos, np.arctanh)
        others = (np.negative, np.square, np.reciprocal, np.deg2rad, np.floor, np.rint, np.sign)
        results = [function(x) for function in anywhere + in_unit + others]
        return sum([(k + 1) * y for k, y in enumerate([*results, np.arccosh(1 + x), abs(x - 0.4)])]).sum()

    check_gradient(f, (np.linspace(0.1, 0.9, 20),))


def test_functions_of_two_operands():
    def f(a, b):
        functions = (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.fmax, np.hypot)
        functions += (np.arctan2, np.remainder, np.fmod, np.floor_divide, np.copysign, np.logaddexp, np.logaddexp2)
        results = [function(a, b) for function in functions]
        results += [abs(a) ** b, a**3, abs(a) ** -1.5, 2**a, np.where(a > b, a, -b), np.clip(a, -0.5, abs(b))]
        return sum([(k + 1) * y for k, y in enumerate(results)]).sum()

    check_gradient(f, (normal(19), normal(19, seed=1)))


def test_special_points():
    def f(x):
        return (
            polyjit.grad(lambda x: np.logaddexp(0, x))(x),
            polyjit.grad(polyjit.grad(lambda x: np.logaddexp(x, 0)))(x),
            polyjit.grad(lambda x: np.maximum(x, 0))(x),
            polyjit.grad(lambda x: x**1.5)(x),
            polyjit.grad(lambda x: x**2.5 + x**0)(x),
            polyjit.grad(lambda x: np.power(x * 0, x + 2))(x),
            polyjit.grad(lambda x: np.hypot(x, x))(x),
        )

    assert polyjit.jit(f, strict=True)(np.float64(0)) == (0.5, 0.25, 0.5, 0, 0, 0, 0)


def test_broadcasting_and_scalars():
    def f(matrix, row, column, scale):
        return np.sin(matrix / (2 + column**2) * row + scale * column - row / scale).sum()

    check_gradient(f, (normal(3, 5), normal(5), normal(3, 1), 0.7), (normal(6, 2), normal(2), normal(6, 1), -1.5))


@pytest.mark.parametrize("opt", [0, 1])
def test_views_give_views_and_padding(opt):
    def f(x):
        n = x.shape[0]
        return weigh(x.T, x[1:, :-2], x[::-1, 1::2], x[2], x[:, ::-3], x[-1, 0], x.reshape(-1)[3:], x.reshape(n, 2, -1))

    jitted = check_gradient(f, (normal(4, 6),), (normal(5, 8),), opt=opt)
    assert "store" not in graph_of(jitted, normal(4, 6))


def test_slices_of_reshapes_give_views_and_padding():
    def f(x):
        heads = x.reshape(x.shape[0], 3, 2, -1)
        first, second = np.split(heads[:, 1], 2, axis=-1)
        return weigh(heads[:, 0].transpose(1, 0, 2), first * second, x.reshape(-1, 4))

    jitted = check_gradient(f, (normal(2, 24),), (normal(3, 12),))
    assert "store" not in graph_of(jitted, normal(2, 24))


@pytest.mark.parametrize("opt", [0, 1])
def test_joining_and_padding(opt):
    def f(a, b):
        joined = np.concatenate([a, b, a[::-1] * a], axis=0)
        return weigh(joined, np.stack([a, -a], axis=-1), np.roll(a, 1, 1), np.pad(a, 1, "reflect"), np.tril(a))

    check_gradient(f, (normal(3, 4), normal(2, 4)), (normal(2, 5), normal(0, 5)), opt=opt)


def test_views_that_need_a_scatter():
    def f(a, b):
        return weigh(np.concatenate([np.diagonal(b), np.diagonal(a, 1), a[0]]), np.pad(a[0], 7, "wrap"))

    check_gradient(f, (normal(4, 4), normal(3, 3)), (normal(3, 5), normal(0, 0)))


def test_reductions_and_running_totals():
    def f(x):
        reduced = (x.sum(1), x.mean((0, 2)), x.var(-1), x.std(), x.max(0), x.min((1, 2)), x.prod((0, 2)))
        return weigh(*reduced, x.cumsum(1), x.cumprod(2), np.maximum.accumulate(x, 0), np.linalg.norm(x, axis=0))

    with_zeros = normal(2, 3, 4)
    with_zeros[0, 1, 2] = with_zeros[1, 2, 0] = with_zeros[1, 2, 3] = 0
    check_gradient(f, (normal(3, 2, 3),), (with_zeros,))


def test_ties_share_the_gradient():
    x = np.array([[1.0, 3, 3, 3], [2, 0, 2, 1]])
    got = polyjit.grad(lambda x: 6 * x.max(axis=1).sum())(x)
    np.testing.assert_array_equal(got, [[0, 2, 2, 2], [3, 0, 3, 0]])


def test_products():
    def f(x, w, v):
        return weigh(np.tanh(x @ w), x @ w.T, w @ v, v @ w, np.outer(v, v), x @ x.mT, np.dot(v, v))

    check_gradient(f, (normal(2, 3, 4), normal(4, 4), normal(4)))


def test_gradients_of_products_are_products():
    def f(x, wq, wk):
        return np.tanh((x @ wq) * (x @ wk)).sum()

    x, wq, wk = normal(200, 96), normal(96, 80) / 10, normal(96, 80, seed=1) / 10
    jitted = polyjit.jit(polyjit.grad(f, (0, 1)), strict=True)
    slope = 1 - np.tanh((x @ wq) * (x @ wk)) ** 2
    dq, dk = slope * (x @ wk), slope * (x @ wq)
    for got, want in zip(jitted(x, wq, wk), (dq @ wq.T + dk @ wk.T, x.T @ dq), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-11)
    assert jitted.inspect(x, wq, wk).scratch_bytes < 200 * 96 * 80  # an eighth of one broadcast product


def test_softmax_and_its_gradient_are_one_kernel():
    def pull(x, g):
        def softmax(x):
            e = np.exp(x - x.max(axis=-1, keepdims=True))
            return e / e.sum(axis=-1, keepdims=True)

        return polyjit.vjp(softmax, x)[1](g)[0]

    x, g = normal(300, 50), normal(300, 50, seed=1)
    y = np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)
    jitted = polyjit.jit(pull, strict=True)
    np.testing.assert_allclose(jitted(x, g), y * (g - (g * y).sum(axis=-1, keepdims=True)), atol=1e-14)
    assert len(jitted.inspect(x, g).kernels) == 1


def test_gathers_honour_duplicates():
    def f(table, rows, columns):
        picked = (table[rows], table[rows, columns], table[1:, columns], table[np.arange(3), columns[:3]])
        return weigh(*picked, table[table > 0.2], np.take_along_axis(table, columns[:3, None], 1)) + table[rows[0], 1]

    check_gradient(f, (normal(3, 5), np.array([2, 0, 2, -1]), np.array([4, 1, 4, 4])))


def test_assignment_passes_gradient_to_the_old_array_and_the_value():
    def f(x, v):
        y = np.sin(x)
        before = y * y
        y[1:, ::2] = v[0] * x[:-1, ::2]
        y[0] += v
        y[:, 1] *= y[:, 2]
        y[y > 0.5] = v[1]
        np.multiply(y, x, out=y)
        x[2] = y[1] * x[2]
        z = np.empty_like(x)
        z[:1], z[1:] = x[-1:], y[1:]
        return weigh(before, y, x, z)

    check_gradient(f, (normal(3, 4), normal(4)))


def test_only_the_last_of_duplicate_assignments_counts():
    def f(x, v, index):
        x[index] = v
        x[index[:2], 1] = v[0, 0]
        return weigh(x * x)

    check_gradient(f, (normal(4, 2), normal(5, 2), np.array([1, 3, 1, -1, 1])))


def test_unbuffered_updates():
    def f(x, v, index):
        a, b, c = x.copy(), x.copy(), x.copy()
        np.add.at(a, index, v)
        np.subtract.at(a, index[::-1], v * v)
        np.multiply.at(b, index, v)
        np.maximum.at(c, index, v)
        return weigh(a * a, b, c, np.bincount(index, v[:, 0]))

    check_gradient(f, (normal(4, 2), normal(5, 2), np.array([1, 3, 1, 0, 1])))


def test_steps_that_are_left_to_numpy():
    def f(a, b):
        solved = np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)
        return weigh(*solved, np.linalg.det(a) / 100, np.linalg.slogdet(a).logabsdet, np.sort(a, axis=1))

    check_gradient(f, (normal(2, 3, 3) + 6 * np.eye(3), normal(3)))
    curvature = polyjit.grad(polyjit.grad(lambda s: np.linalg.slogdet(s * np.eye(3))[1]))
    assert curvature(2.0) == pytest.approx(-3 / 4)


def test_second_derivatives():
    def f(x, w, index):
        y = np.tanh(x @ w)[index]
        y[1:] *= y[:-1]
        return np.log(np.exp(y).sum(axis=0)).prod() + (x[::2] ** 3).sum()

    first = polyjit.jit(polyjit.grad(f), strict=True)
    check_gradient(lambda x, w, index: weigh(first(x, w, index)), (normal(3, 2), normal(2, 3), np.array([0, 2, 0])))


def test_ties_share_equally_in_running_and_scattered_extremes():
    x = np.array([[1.0, 3, 3, 2, 3, 4, 4], [5, 5, 0, 5, 6, 1, 6]])
    weights, at = np.arange(1.0, 15).reshape(2, 7), np.array([0, 1, 1, 2, 1, 3, 3])

    def running(x):
        return (np.maximum.accumulate(x, axis=1) * weights).sum() + np.minimum.accumulate(x).sum()

    def running_by_reductions(x):
        return sum((x[:, : k + 1].max(axis=1) * weights[:, k]).sum() for k in range(7)) + (x[0] + x.min(axis=0)).sum()

    def scattered(x):
        bins = x[1, 2:] - 2
        np.maximum.at(bins, at, x[0])
        return (bins * weights[0, :5]).sum()

    def scattered_by_reductions(x):
        candidates = np.where(at == np.arange(5)[:, None], x[0], -np.inf)
        return (np.hstack([x[1, 2:, None] - 2, candidates]).max(axis=1) * weights[0, :5]).sum()

    functions = (running, running_by_reductions, scattered, scattered_by_reductions)
    gradients = polyjit.jit(lambda x: [polyjit.grad(f)(x) for f in functions], strict=True, opt=1)(x)
    np.testing.assert_allclose(gradients[0], gradients[1], rtol=1e-14)
    np.testing.assert_allclose(gradients[2], gradients[3], rtol=1e-14)
    assert list(gradients[2][0, [1, 2, 4]]) == [0.5] * 3
