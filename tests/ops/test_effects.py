"""The mechanism of ordered effects, through an effect that the tests define."""

import numpy as np
import pytest

import polyjit
from polyjit.ir.dtypes import FLOAT64
from polyjit.ops.core import effects
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import FUNCTIONS

seen = []


def note(value):
    """Records a value, and gives how many there are now."""
    seen.append(float(value))
    return np.float64(len(seen))


def _note(value):
    return effects.effect("note", lambda kept, array: note(array), [as_array(value)], dtype=FLOAT64)


@pytest.fixture(autouse=True)
def _with_note(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, note, _note)


def recorded(function, *args):
    seen.clear()
    try:
        return function(*args), list(seen)
    except IndexError:
        return IndexError, list(seen)


def test_effects_happen_once_and_in_order_up_to_an_error():
    def f(x, where):
        note(1.0)
        note(1.0)
        for i in range(len(x)):
            note(x[i])
        for i in range(len(where)):
            if x[where[i]] > 2:
                x[0] += note(-i)
        return x[0]

    jitted = polyjit.jit(f, strict=True)
    seen.clear()
    jitted.inspect(np.arange(20.0), np.arange(12))
    assert not seen
    for where in (np.arange(12), np.array([5, 1, 7, 99, 8])):
        assert recorded(jitted, np.arange(20.0), where) == recorded(f, np.arange(20.0), where)


def test_a_gradient_sees_the_results_of_the_one_forward_run():
    def loss(x):
        while x < 1000:
            if x > 3:  # noqa: SIM108
                x = x * x * note(polyjit.stop_gradient(x))
            else:
                x = x * (1 + note(0.5))
        return x

    value, forward = recorded(loss, np.float64(1.0))
    gradient, both = recorded(polyjit.grad(loss), np.float64(1.0))
    assert both == forward and gradient == pytest.approx(4 * value)


def test_an_effect_in_a_custom_gradient_happens_on_the_way_back():
    twice = polyjit.custom_vjp(lambda x: 2 * x)
    twice.defvjp(lambda x: (2 * x + 0 * note(x), x), lambda x, g: (2 * g + 0 * note(-x),))

    def loss(x, n):
        for _ in range(n):
            x = twice(x)
        return x

    assert recorded(polyjit.grad(loss), np.float64(1.0), 3) == (8, [1, 2, 4, -4, -2, -1])


def test_a_pullback_outside_jit_repeats_no_effect():
    def f(x):
        for _ in range(20):
            x = x + x * (note(0.5) == 3)
        return x * note(polyjit.stop_gradient(x))

    (value, pullback), forward = recorded(polyjit.vjp, f, np.float64(1.0))
    assert (value, forward) == (42, [0.5] * 20 + [2])
    with_respect_to_x = recorded(pullback, 1.0)
    assert with_respect_to_x == ((42,), [])
