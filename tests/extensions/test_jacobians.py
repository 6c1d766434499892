"""`jvp`, `jacobian` and `hessian`."""

import pickle

import numpy as np
import pytest
from differences import check_both_modes, normal

import polyjit


def jit(function):
    return polyjit.jit(function, strict=True, opt=1)


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-12, strict=True)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def residuals(p, t, y):
    return p[0] * np.exp(-p[1] * t) + p[2] - y


def test_tangents_of_each_primitive():
    def f(a, b, s, index):
        spread = np.zeros(len(a))
        np.maximum.at(spread, index, b[:, 0])
        np.multiply.at(spread, index, b[:, 1])
        products = np.tanh(a @ b.T), a.prod(axis=0), np.cumprod(b, axis=1)
        extremes = a.max(axis=1), np.minimum.accumulate(b), spread
        return *products, *extremes, np.pad(a[index] + s, 1), a[a > 0] * s, np.ones(2), np.where(b > 0, s, 2.0)

    check_both_modes(f, (normal(3, 4), normal(3, 4, seed=1), 0.7, np.array([2, 0, 2])), reverse=False)


def test_a_loop_carries_tangents_and_records_nothing():
    def f(u, dt):
        while u.max() > 0.5:
            for i in range(1, len(u)):
                if u[i] > u[i - 1]:
                    u[i] -= dt * u[i] * np.cos(u[i - 1])
            u *= 1 - dt
        return (u,)

    u = np.array([0.9, 1.3, 0.2, 1.1])
    jitted = check_both_modes(f, (u, 0.11), (u[:3] * 2, 0.3), reverse=False)
    assert "tape" not in jitted.inspect((u, 0.11), [u, 1.0], ()).graph


def test_containers_aux_and_results_that_are_no_floats():
    def f(p, scale):
        return {"y": p["w"] * scale, "n": np.argmax(p["w"]), "same": p["w"]}, "aux"

    w, dw = np.array([1, 2], np.float32), np.array([1, 0], np.int8)
    out, tangent, aux = polyjit.jvp(f, ({"w": w}, 3.0), ({"w": dw}, None), has_aux=True)
    assert (out["n"], tangent["n"], aux) == (1, None, "aux")
    close(tangent["y"], np.array([3, 0], np.float32))
    close(tangent["same"], dw.astype(np.float32))


def test_a_tangent_is_an_array_of_its_own():
    def f(x, dx):
        tangent = polyjit.jvp(lambda v: v, (x,), (dx,))[1]
        tangent[0] = 5
        return tangent

    dx = np.ones(2)
    assert list(jit(f)(np.zeros(2), dx)) == [5, 1] and list(dx) == [1, 1]


def test_the_mode_follows_the_sizes_and_both_give_one_matrix():
    jitted = jit(polyjit.jacobian(lambda x, a: np.sin(a @ x)))
    for m, n in (7, 3), (9, 4), (3, 7), (4, 9):
        a, x = normal(m, n), normal(n)
        close(jitted(x, a), np.cos(a @ x)[:, None] * a)
    assert jitted.cache_info().variants == 2


@pytest.mark.parametrize("rows", [2, 20])
def test_blocks_have_the_structure_of_the_result_and_then_of_the_arguments(rows):
    def f(p, weights, s):
        return [(weights[:, None, None] * p["m"]).T.sum(axis=0) * s, p["m"].sum() * s], s

    m, weights = np.asfortranarray(normal(3, 4)), normal(rows)
    (first, second), aux = polyjit.jacobian(f, (0, 2), has_aux=True)({"m": m}, weights, 2.0)
    close(first[0]["m"], 2 * np.einsum("ik,r,l->irkl", np.eye(3), weights, np.ones(4)))
    close(first[1], np.outer(m.sum(axis=1), weights))
    close(second[0]["m"], np.full((3, 4), 2.0))
    assert type(second[1]) is np.float64 and second[1] == pytest.approx(m.sum()) and aux == 2


def test_a_jacobian_has_the_dtype_of_the_argument():
    x = np.array([1, 2], np.float32)
    close(polyjit.jacobian(lambda x, w: x * w)(x, np.ones(2)), np.eye(2, dtype=np.float32))
    close(polyjit.jacobian(lambda x: x * 2j)(x), np.eye(2, dtype=np.complex64) * 2j)


def test_sizes_from_data_and_empty_arrays():
    jitted = jit(polyjit.jacobian(lambda x: x[x > 0] ** 2))
    close(jitted(np.array([1.0, -2, 3])), np.array([[2.0, 0, 0], [0, 0, 6]]))
    assert jitted(-np.ones(3)).shape == (0, 3) and jitted(np.ones(0)).shape == (0, 0)


def test_hessians_through_a_loop_and_a_solve():
    def f(x, a):
        y = x
        for _ in range(len(a)):
            y = np.sin(y)
        return y @ np.linalg.solve(a + np.diag(x), y)

    x, a = normal(3), normal(3, 3) + 5 * np.eye(3)
    gradient = jit(polyjit.grad(f))
    want = np.array([(gradient(x + step, a) - gradient(x - step, a)) / 2e-6 for step in 1e-6 * np.eye(3)])
    np.testing.assert_allclose(jit(polyjit.hessian(f))(x, a), want, atol=1e-8)


def test_modes_compose_in_any_order():
    def f(x, v):
        forward_over_reverse = polyjit.jvp(polyjit.grad(rosenbrock), (x,), (v,))[1]
        reverse_over_forward = polyjit.grad(lambda x: polyjit.jvp(rosenbrock, (x,), (v,))[1])(x)
        of_a_jacobian = polyjit.grad(lambda x: (polyjit.jacobian(lambda u: u**3)(x) @ v).sum())(x)
        return forward_over_reverse, reverse_over_forward, polyjit.hessian(rosenbrock)(x) @ v, of_a_jacobian

    optimize = pytest.importorskip("scipy.optimize")
    x, v = normal(5), normal(5, seed=1)
    *products, of_a_jacobian = jit(f)(x, v)
    for product in products:
        close(product, optimize.rosen_hess_prod(x, v))
    close(of_a_jacobian, 6 * x * v)


def test_scipy_takes_them():
    optimize, integrate = pytest.importorskip("scipy.optimize"), pytest.importorskip("scipy.integrate")
    t, truth = np.linspace(0, 3, 40), np.array([2.0, 1.3, 0.5])
    jac = polyjit.jacobian(residuals)
    for method in "lm", "trf":
        fit = optimize.least_squares(residuals, np.ones(3), jac, method=method, args=(t, residuals(truth, t, 0)))
        np.testing.assert_allclose(fit.x, truth, rtol=1e-6)

    derivatives = {"jac": polyjit.grad(rosenbrock), "hess": polyjit.hessian(rosenbrock)}
    np.testing.assert_allclose(
        optimize.minimize(rosenbrock, np.zeros(4), method="trust-exact", **derivatives).x, 1, 1e-4
    )

    def decay(t, y):
        return [-1000 * y[0], y[0] - y[1]]

    solution = integrate.solve_ivp(decay, (0, 1), [1.0, 1.0], "BDF", jac=polyjit.jacobian(decay, 1), rtol=1e-7)
    assert solution.njev and solution.y[1, -1] == pytest.approx(np.exp(-1) * (1 + 1 / 999), 1e-4)


def test_they_pickle():
    x = normal(4)
    for derivative in polyjit.hessian(rosenbrock), polyjit.grad(rosenbrock), jit(polyjit.jacobian(rosenbrock)):
        close(pickle.loads(pickle.dumps(derivative))(x), derivative(x))


def test_effects_happen_once(capsys):
    def f(x):
        for i in range(len(x)):
            print(i)
            x = x * x
        return x

    close(polyjit.jacobian(f)(np.ones(2)), 4 * np.eye(2))
    assert capsys.readouterr().out == "0\n1\n"


def test_a_custom_vjp_has_a_jacobian_and_no_forward_derivative():
    clipped = polyjit.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -0.5, 0.5),))
    close(polyjit.jacobian(lambda x: clipped(x) * 3)(np.ones(2)), 0.5 * np.eye(2))
    with pytest.raises(polyjit.CompileError, match=r"test_jacobians.py:\d+: .*no forward derivative"):
        polyjit.jvp(lambda x: clipped(x) * 3, (np.ones(2),), (np.ones(2),))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: polyjit.jvp(np.sin, x, x), TypeError, "as tuples or lists"),
        (lambda x: polyjit.jvp(np.sin, (x,), (x, x)), TypeError, "length 1"),
        (lambda x: polyjit.jvp(np.sin, (x,), (x[:2],)), ValueError, r"a tangent must have the shape \(3,\)"),
        (lambda x: polyjit.jvp(np.sin, (x,), (x * 1j,)), TypeError, "make the argument complex"),
        (lambda x: polyjit.jvp(np.spacing, (x,), (x,)), polyjit.CompileError, "has no derivative"),
        (lambda x: polyjit.jacobian(np.sin)(x.astype(int)), TypeError, "got int64"),
        (lambda x: polyjit.jacobian(np.argmax)(x), TypeError, "the results .* got int64"),
        (lambda x: polyjit.jacobian(np.sin)(x * 1j), TypeError, "real arguments or real results"),
        (lambda x: polyjit.hessian(x), TypeError, "of a function"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones(3))
