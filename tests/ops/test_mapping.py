"""`np.apply_along_axis` and `np.vectorize`."""

import math

import numpy as np
import pytest
from compare import check, check_all, sample

import polyjit


def _spread(row, scale=1):
    row -= row.min()
    return np.outer(row, [1, scale])


def test_apply_along_axis():
    functions = [
        lambda x: (np.apply_along_axis(np.sum, 0, x), np.apply_along_axis(lambda v: v[::-1] > 0, -1, x[0])),
        lambda x: (np.apply_along_axis(_spread, 1, x, scale=3), np.apply_along_axis(np.argmax, 0, x[0, 0])),
        lambda x: np.apply_along_axis(lambda v: np.bincount(abs(v).astype(int)).argmax(), 1, x[1]),
    ]
    check_all(functions, (sample((3, 5, 6)),), opt=1, writes=True)


def test_apply_along_axis_stays_a_loop():
    calls = [(sample(shape),) for shape in [(50, 7), (2000, 9), (0, 7)]]
    jitted = check(lambda x: np.apply_along_axis(lambda v: v / abs(v).max(), 1, x), *calls)
    assert jitted.cache_info().variants == 1


@np.vectorize
def _tax(income, rate=0.5):
    if income < 0:
        return 0.0
    return income * rate if income < 2 else 1 / (income - 20)


def test_vectorize():
    functions = [
        lambda x: (_tax(x), _tax(x.T, rate=x[:, 0]), _tax(x[0, 0]), np.vectorize(math.floor)(x)),
        lambda x: np.vectorize(lambda v: 0 if v < 0 else v / 3, otypes=["f4"])(x.astype("f4")),
        lambda x: np.vectorize(divmod)(x.astype("i1"), 2.5),
    ]
    check_all(functions, (sample((3, 5)),), opt=1)


def test_vectorize_keeps_the_errors_of_python():
    jitted = check(lambda x: _tax(x), (sample(50),), (np.arange(3000.0),), (np.zeros(0),))
    assert jitted.cache_info().variants == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.vectorize(lambda v: 0 if v < 0 else v)(x),
        lambda x: np.vectorize(lambda v: max(0, v))(x),
        lambda x: _tax(x.astype("f4")),
        lambda x: np.apply_along_axis(lambda v: 0 if v[0] < 0 else v.sum(), 0, x),
    ],
)
def test_a_dtype_that_the_first_element_decides_is_refused(function):
    with pytest.raises(polyjit.CompileError, match="depend") as refusal:
        polyjit.jit(function, strict=True)(sample((3, 5)))
    assert "test_mapping.py" in str(refusal.value)


def test_a_function_with_effects_is_called_as_often_as_in_numpy():
    def count(x):
        seen = []
        np.vectorize(lambda v: seen.append(v) or 1.0)(x)
        np.apply_along_axis(lambda v: seen.append(v[0]) or 1.0, 0, x)
        return len(seen)

    check(count, (sample((5, 6)),), opt=1)
