"""Elementwise operations that are written in C."""

import inspect

import numpy as np
import pytest
from compare import check
from differences import check_gradient, normal

import polyjit


@polyjit.custom_op("x > 0 ? x : alpha * expm1(x)", derivative=lambda x, alpha: elu_slopes(x, alpha))
def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


def elu_slopes(x, alpha):
    return np.where(x > 0, 1, elu(x, alpha) + alpha), np.where(x > 0, 0, np.expm1(x))


def test_outside_jit_it_is_the_reference():
    np.testing.assert_array_equal(elu(np.array([-np.inf, 2]), 3), [-3, 2])
    assert elu.__name__ == "elu"


def test_it_fuses_with_its_neighbours():
    def f(x, alpha):
        return np.exp(elu(x * 2, alpha)).sum(axis=1)

    calls = [(normal(n, m).astype(np.float32), alpha) for n, m, alpha in [(70, 37, 0.5), (90, 5, 2.0)]]
    jitted = check(f, *calls, rtol=1e-5)
    program = jitted.inspect(*calls[0])
    assert (len(program.kernels), jitted.cache_info().variants) == (1, 1)
    assert "alpha * expm1(x)" in program.c


def test_types_follow_the_reference():
    half = polyjit.custom_op("x / 2", lambda x: x / 2)
    quotient = polyjit.custom_op("x / y  // traps on a zero in an idle lane", np.floor_divide)
    is_odd = polyjit.custom_op("n & 1", lambda n: n % 2 == 1)
    either = polyjit.custom_op("x || y", np.logical_or)

    def f(a, b):
        return half(a), quotient(a, b), is_odd(a), either(a > 20, is_odd(b)), half(a[0]), quotient(a[:, None], b)

    check(f, (np.arange(37, dtype=np.int32), np.arange(1, 38, dtype=np.int32)[::-1].copy()))


def test_it_is_never_stale():
    ops = [polyjit.custom_op("x + 1", lambda x: x + 1), polyjit.custom_op("x + 2", lambda x: x + 2)]
    jitted = polyjit.jit(lambda op, x: op(x), strict=True, opt=1)
    assert [jitted(op, np.float64(1)) for op in ops] == [2, 3]


def test_first_and_second_derivatives():
    def f(x, alpha):
        return (elu(x, alpha) ** 2).sum()

    slope = polyjit.jit(polyjit.grad(f), strict=True, opt=1)
    check_gradient(lambda x, alpha: f(x, alpha) + slope(x, alpha).sum(), (normal(3, 4), normal(4)), opt=1)


def test_without_a_derivative_a_gradient_is_an_error():
    cube = polyjit.custom_op("x * x * x", lambda x: x**3)
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(polyjit.CompileError, match=rf"test_custom_op.py:{line}: .*x \* x \* x.* has no derivative"):
        polyjit.grad(lambda x: cube(x).sum())(normal(3))


@pytest.mark.parametrize(("expression", "complaint"), [("x + offset", "offset"), ("no_such(x)", "no_such")])
def test_an_error_in_the_c_points_at_the_snippet(expression, complaint):
    line = inspect.currentframe().f_lineno + 1
    broken = polyjit.custom_op(expression, np.negative)
    with pytest.raises(polyjit.CompileError, match=f"test_custom_op.py:{line}: the C of `negative`") as raised:
        polyjit.jit(lambda x: broken(x))(normal(3))
    assert any(text.startswith("expression:1:") and complaint in text for text in str(raised.value).splitlines())


@pytest.mark.parametrize("expression", ["", "x); } int f(int x) { return (x", "x) + (x", "x\n#define y"])
def test_only_one_expression_is_taken(expression):
    with pytest.raises(ValueError, match="single expression"):
        polyjit.custom_op(expression, np.negative)
