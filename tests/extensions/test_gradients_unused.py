"""What a result leaves out adds nothing to its gradient, even where the slope there is not finite."""

import numpy as np
import pytest
from differences import normal

import polyjit


def gradients(functions, *args, opt=1):
    return polyjit.jit(lambda *args: [polyjit.grad(f)(*args) for f in functions], strict=True, opt=opt)(*args)


def assigned(x):
    y = np.sqrt(x)
    y[~(x > 0)] = 0
    return y.sum()


def updated(x):
    x[x > 0] **= 0.5
    x[x <= 0] = 0
    return np.nansum(x)


def in_a_loop(x):
    roots, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += roots[i]
    return total


@pytest.mark.parametrize("opt", [0, 2])
def test_every_way_to_leave_out_a_root(opt):
    functions = (
        lambda x: np.sqrt(x[x > 0]).sum(),
        lambda x: np.sqrt(x)[x > 0].cumsum()[-1],
        lambda x: np.sqrt(x).sum(where=x > 0),
        lambda x: np.sqrt(x, out=np.zeros_like(x), where=x > 0).sum(),
        lambda x: np.divide(x, np.sqrt(x), out=np.zeros_like(x), where=x > 0).sum(),
        lambda x: np.where(x > 0, np.exp(np.log(x) / 2), 0).sum(),
        lambda x: np.select([x > 0], [np.sqrt(x)]).sum(),
        lambda x: np.piecewise(x, [x > 0], [np.sqrt, 0]).sum(),
        lambda x: np.nansum(x / np.sqrt(x)),
        lambda x: np.nanmean(x / np.sqrt(x)) * 2,
        lambda x: np.nansum(np.stack([x / np.sqrt(x)] * 2).max(axis=0)),
        lambda x: np.nansum(np.stack([x**0.75, x**-0.25]).prod(axis=0)),
        lambda x: np.sqrt(x)[::4].sum(),
        lambda x: np.sqrt(x)[np.array([0, 4])].sum(),
        assigned,
        updated,
        in_a_loop,
    )
    for k, got in enumerate(gradients(functions, np.array([4.0, -1, 0, np.nan, 16]), opt=opt)):
        np.testing.assert_allclose(got, [0.25, 0, 0, 0, 0.125], rtol=1e-14, err_msg=f"function {k}")


def test_missing_data_adds_nothing_to_shared_parameters():
    x, w = normal(6, 3), normal(3, 2)
    x[1, 0], x[4] = np.nan, np.inf * np.array([1, -1, 1])
    ok = np.isfinite(x).all(axis=1)
    reductions = (np.nansum, np.nanmean, np.nanstd, np.nanmax, np.nanprod)
    functions = [lambda w, x, ok, f=f: f(np.sin(x @ w) * w[0, 0]) for f in reductions]
    functions += [
        lambda w, x, ok: np.nansum(np.sin(x @ w[:, 0])),
        lambda w, x, ok: np.sin(np.tanh(x @ w) @ w.T)[ok].cumsum().sum(),
        lambda w, x, ok: np.sin(x @ w).sum(where=ok[:, None]),
    ]
    both = polyjit.jit(lambda *args: [polyjit.grad(f)(*args) for f in functions], strict=True, opt=1)
    np.testing.assert_allclose(both(w, x, ok), both(w, x[ok], ok[ok]), rtol=1e-12, equal_nan=False)


def test_a_slope_that_is_used_stays_what_it_is():
    functions = (lambda x: np.sqrt(x)[x < 1].sum(), lambda x: (np.sqrt(x) ** 2).sum())
    got = gradients(functions, np.array([0.0, -1, 4]))
    np.testing.assert_array_equal(got, [[np.inf, np.nan, 0], [np.nan, np.nan, 1]])


def test_a_second_derivative_sees_through_a_cotangent_of_zero():
    def loss(x):
        return np.where(x > 0, (np.sqrt(x) - 2) ** 2, 0).sum()

    (got,) = gradients([lambda x: polyjit.grad(loss)(x).sum()], np.array([4.0, -1]))
    np.testing.assert_allclose(got, [0.125, 0])


def test_a_dense_network_has_no_tests_for_nan():
    def loss(w, x):
        h = np.tanh(x @ w) @ w
        return np.maximum(np.where(h > 0, h, 0.1 * h) @ w, 0).sum()

    assert "not_equal" not in polyjit.jit(polyjit.grad(loss), opt=0).inspect(normal(3, 3), normal(5, 3)).graph


def test_ties_share_equally_whatever_the_dtypes():
    def scattered(ufunc, dtype):
        def f(x):
            bins = x[:1].astype(dtype)
            ufunc.at(bins, np.zeros(3, int), x[1:])
            return bins.sum()

        return f

    functions = [scattered(u, dtype) for u in (np.maximum, np.minimum) for dtype in (float, "f4")]
    functions += [lambda x, u=u: u.accumulate(x)[-1] for u in (np.maximum, np.minimum)]
    functions += [lambda x: np.maximum.accumulate(x.astype("f2"))[-1], lambda x: np.nanmax(x)]
    np.testing.assert_array_equal(gradients(functions, np.ones(4)), np.full((len(functions), 4), 0.25))
