"""Ctrl-C stops a compiled loop, and the function works afterwards."""

import signal

import numpy as np
import pytest

import polyjit


@polyjit.jit(strict=True)
def endless_while(x):
    value = x[0]
    while value > 0:
        value = value * x[1]
    return value


@polyjit.jit(strict=True)
def long_for(x):
    value = x[0]
    for _ in range(int(x[0]) * 10**14):
        value = value * x[1] + 1
    return value


@polyjit.jit(strict=True)
def endless_in_the_last_part(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        value = x[i]
        while value > 0:
            value = value * x[i]
        out[i] = value
    return out


@pytest.fixture
def alarm():
    """Calls a handler in 50 ms. With `default_int_handler`, that is what Ctrl-C does."""

    def start(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    previous = signal.getsignal(signal.SIGALRM)
    yield start
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(
    ("function", "x"),
    [(endless_while, np.ones(2)), (long_for, np.ones(2)), (endless_in_the_last_part, np.eye(1, 10**6, 10**6 - 1)[0])],
)
def test_ctrl_c(alarm, function, x):
    assert not function(x * 0).any()
    alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        function(x)
    assert not function(x * 0).any()
    assert function.cache_info().variants == 1


def pairs(p, steps):
    e = 0.0
    for _ in range(steps):
        for i in range(len(p)):
            for j in range(len(p)):
                e = np.sin(e + p[i] * p[j])
    return e


def product(a, c):
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += a[i, k] * a[k, j]


def test_ctrl_c_stops_a_nest_within_one_iteration_of_its_outermost_loop(alarm):
    """That iteration would take days."""
    jitted = polyjit.jit(pairs, strict=True)
    assert jitted(np.zeros(50), 20) == 0
    alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        jitted(np.ones(3 * 10**6), 20)


def window_sums(x, starts, stops):
    totals = np.zeros(len(starts))
    for i in range(len(starts)):
        for j in range(starts[i], stops[i]):
            totals[i] = totals[i] * 0.5 + x[j]
    return totals


def test_one_row_in_many_polls_for_the_others(alarm):
    """Those that poll are empty here, and the others would take minutes."""
    jitted, x, starts = polyjit.jit(window_sums, strict=True), np.zeros(50_000), np.zeros(4 * 10**6, np.int32)
    assert not jitted(x, starts, starts.copy()).any()
    assert "& 63) == 0" in jitted.inspect(x, starts, starts.copy()).c
    alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        jitted(x, starts, np.arange(len(starts), dtype=np.int32) % 2 * len(x))


def test_the_tiles_of_a_product_in_loops_poll_and_those_of_one_array_operation_do_not():
    a = np.ones((99, 99))
    assert "pj_poll" in polyjit.jit(product, strict=True).inspect(a, a.copy()).c
    assert "pj_poll" not in polyjit.jit(lambda a: a @ a, strict=True).inspect(a).c


def test_handler_may_call_the_running_function_and_raise_its_own_error(alarm):
    def handler(*_):
        raise TimeoutError(endless_while(np.array([1.0, -3.0])))

    endless_while(np.zeros(2))
    alarm(handler)
    with pytest.raises(TimeoutError, match="-3"):
        endless_while(np.ones(2))
