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


def test_handler_may_call_the_running_function_and_raise_its_own_error(alarm):
    def handler(*_):
        raise TimeoutError(endless_while(np.array([1.0, -3.0])))

    endless_while(np.zeros(2))
    alarm(handler)
    with pytest.raises(TimeoutError, match="-3"):
        endless_while(np.ones(2))
