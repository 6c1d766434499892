"""Everyday idioms of NumPy programs, and calls that Python makes before the program."""

import functools

import numpy as np
import pytest
import scipy.signal
import scipy.sparse
import scipy.special
from compare import check, check_all, sample

import polyjit

X = sample((4, 6))


def test_subok_flags_and_lists_beside_scalars():
    def flags(x):
        return [(a.flags.c_contiguous, a.flags["F"], a.flags.forc) for a in (x, x.T, x[:, ::2], x + 1, x[:, [0, 1]])]

    check_all(
        [
            lambda x: np.array(x, subok=True) + np.zeros_like(x, subok=False) + np.full_like(x, 2, None, "K", False),
            lambda x: (np.broadcast_to(x[0], x.shape, subok=True), x.astype(int, subok=False), np.copy(x, subok=True)),
            flags,
            lambda x: (x.flags.writeable, (x + 1).flags["WRITEABLE"], np.broadcast_to(x, x.shape).flags.writeable),
            lambda x: ([x[0, 0] * 2, x[0, 1]] - np.max(x), x[0, 0] / (1, 2), [1, 2] + x[0, 0], x.max() > [1, 20]),
            lambda x: (any(np.array([len(x) - 5, 1]) < 0), all(x[0, :3] > -5)),
        ],
        (X,),
        (np.asfortranarray(X),),
        (np.broadcast_to(X[0], (7, 6)),),
    )


def test_library_calls_on_constants_and_sizes_are_made_on_entry():
    def f(x, order):
        points, weights = np.polynomial.legendre.leggauss(order)
        for _ in range(len(x)):
            window = scipy.signal.get_window(("kaiser", 4.0), Nx=x.shape[1])
            window *= 2  # each call in Python gives a new array
            x = x + window
        return x, points, weights, scipy.special.jn_zeros(0, 2), scipy.special.comb(order, 2, exact=True)

    jitted = check(f, (X, 3), (X, 3), (sample((11, 9)), 5))
    assert jitted.cache_info().variants == 1 and not jitted.inspect(X, 3).library_calls


@functools.lru_cache
def taper(n, power=1.0):
    return np.hanning(n) ** power


def test_a_memoised_helper_gives_its_own_arrays():
    def f(x):
        return x * taper(x.shape[1], power=2.0), taper(len(x))

    jitted = check(f, (X,), (sample((5, 9)),))
    assert jitted.cache_info().variants == 1 and jitted(X)[1] is taper(4)


@functools.cache
def noisy(n):
    print("building")
    return n


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: taper(int(x[0, 0])), "take `lru_cache` off"),
        (lambda x: (print("first"), noisy(3)), "may have an effect"),
        (lambda x: np.loadtxt("never.txt"), "`np.loadtxt` is not supported"),
        (lambda x: np.set_printoptions(precision=1), "`np.set_printoptions` is not supported"),
        (lambda x: np.save("never.npy", 1), "`np.save` is not supported"),
    ],
)
def test_a_call_that_may_have_an_effect_is_not_made_early(function, reason, capsys):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(X)
    assert not capsys.readouterr().out


def test_the_best_of_many_candidates_needs_no_first_value():
    def number(x):
        lowest, label = np.inf, None
        for weight in (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10, 20.0, 50.0):
            cost = np.abs(x - weight).max()
            if cost < 100:  # noqa: SIM102
                if cost < lowest:
                    chosen, lowest, label = weight, cost, "small" if weight < 1 else "large"
        return chosen, label

    def array(x):
        best, lowest = np.array([x]), np.inf
        for gain in np.arange(x[0], x[0] + 1, 0.25):
            path = np.vstack((x, x * gain, x * gain * gain))
            if path.sum() < lowest:
                best, lowest = path, path.sum()
        return best, lowest

    check(number, (X,), (X + 9,), (X + 1000,))
    check(array, (X[0],), (X[1],), (np.array([1, np.inf]),))


def test_an_iteration_may_return_the_input_itself():
    def f(data, steps):
        shift, i = np.zeros_like(data), 0
        while i < steps:
            estimate = data + shift if i > 0 else data
            shift = shift - 0.5 * estimate
            if np.abs(estimate).max() < 1e-2:
                break
            i += 1
        return estimate

    check(f, (X, 100), (X * 0, 100), (X, 1), (X, 0))


def test_shape_and_writeable_are_assigned_of_an_array_with_one_holder():
    def f(x):
        y, z = x * 2, x[1:]
        row = y[0]
        y.shape = x.size
        z.shape = (-1, 2)
        y[0] = 7
        row.flags.writeable = False
        return y, z, row

    def shared(x):
        y = z = x * 2
        y.shape = -1
        return z

    def callers(x):
        x.shape = -1

    check(f, (X,))
    for function in (shared, callers):
        with pytest.raises(polyjit.CompileError, match="others hold that array"):
            polyjit.jit(function, strict=True)(X.copy())


def test_checks_of_arguments_are_answered_as_numpy_does():
    def f(x, out):
        np.testing.assert_array_less(x, 100)
        axis = np.lib.array_utils.normalize_axis_index(-1, x.ndim)
        kinds = np.ma.isMaskedArray(x), scipy.sparse.issparse(x), np.isfortran(x), x.flags.aligned
        shares = np.may_share_memory(x, out), np.shares_memory(x[::2], out[1::2]), np.may_share_memory(x + 1, x)
        return axis, kinds, shares, np.require(x, float, ["C", "W", "A"]), np.require(out, requirements="F")

    check(f, (X, X.copy()), (X, X), (X.T, np.broadcast_to(X[0], (5, 6))), (X + 200, X))
