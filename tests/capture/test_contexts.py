"""The ways to silence warnings, `np.errstate` in the caller, and `with`."""

import contextlib
import warnings

import numpy as np
import pytest
from observed import check_effects

import polyjit

X = np.arange(20.0)
HUGE = np.eye(3) * 1e200


@contextlib.contextmanager
def quiet(mode="ignore"):
    with np.errstate(all=mode):
        yield mode


@contextlib.contextmanager
def quiet_by_hand():
    old = np.seterr(all="ignore")
    try:
        yield
    finally:
        np.seterr(**old)


@np.errstate(over="ignore", invalid="ignore")
def decorated(a):
    return np.linalg.det(a)


@quiet()
def decorated_by_hand(a):
    return np.linalg.det(a)


def test_every_way_to_silence_covers_library_calls():
    def f(a):
        @np.errstate(all="ignore")
        def inner():
            return np.linalg.det(a)

        results = [inner(), decorated(a), decorated_by_hand(a)]
        with np.errstate(all="ignore"), contextlib.nullcontext(2) as two:
            results.append(np.linalg.det(a * two))
        with quiet() as mode:
            results += [np.linalg.det(a), mode]
        with quiet_by_hand():
            results.append(np.linalg.det(a))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "overflow")
            results.append(np.linalg.det(a))
        with warnings.catch_warnings(action="ignore"):
            return results, np.linalg.det(a), np.geterr()

    with warnings.catch_warnings(action="error"):
        assert polyjit.jit(f, strict=True)(HUGE) == f(HUGE)


def test_silencing_compiled_code_costs_nothing():
    def f(x):
        for i in range(len(x)):
            with quiet(), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)
                if x[i] > 5:
                    continue
                x[i] = 1 / x[i]
        return x

    assert not check_effects(f, (X,)).inspect(X).library_calls


def test_settings_are_left_as_python_leaves_them_after_an_error():
    def f(x, where):
        old = np.seterr(divide="warn", over="warn")
        y = x[where[0]]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                warnings.warn("hidden", stacklevel=1)
                y += x[where[1]]
            warnings.warn("shown", stacklevel=1)
        finally:
            np.seterr(**old)
            print("restored", len(x))
        np.seterr(under="warn")
        return y + x[where[2]], old

    check_effects(f, *((X, np.array(where)) for where in ([1, 2, 3], [99, 2, 3], [1, 99, 3], [1, 2, 99])))


def test_the_function_runs_as_python_where_the_caller_wants_errors():
    jitted, gradient = polyjit.jit(lambda x: 1 / x), polyjit.grad(lambda x: (x * x).sum())
    assert jitted(X)[0] == np.inf
    with np.errstate(divide="raise"), pytest.warns(polyjit.FallbackWarning, match="floating-point"):
        with pytest.raises(FloatingPointError):
            jitted(X)
        assert gradient(X)[3] == 6
    with np.errstate(divide="ignore"):
        assert jitted(X)[0] == np.inf
    assert jitted.cache_info().variants == 1


def raises_on_errors(x):
    with np.errstate(divide="raise"):
        return 1 / x


def sets_errors_to_raise(x):
    np.seterr(all="raise")


def makes_warnings_errors(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return 1 / x


def records_warnings(x):
    with warnings.catch_warnings(record=True) as caught:
        return 1 / x, caught


def reports_what_the_try_computed(x):
    total = 0.0
    try:
        for i in range(len(x)):
            total += x[int(x[i])]
    finally:
        print(total)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (raises_on_errors, "np.isfinite"),
        (sets_errors_to_raise, "np.isfinite"),
        (makes_warnings_errors, "name another category"),
        (records_warnings, "records warnings"),
        (reports_what_the_try_computed, "around the call"),
    ],
)
def test_settings_that_compiled_code_cannot_keep_are_refused(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(X)
