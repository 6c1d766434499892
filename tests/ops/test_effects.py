"""The mechanism of ordered effects, through an effect that the tests define."""

import numpy as np

import polyjit
from polyjit.ir.dtypes import FLOAT64
from polyjit.ops.core import effects
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.registry import defines

seen = []


def note(value):
    """Records a value, and gives how many there are now."""
    seen.append(float(value))
    return np.float64(len(seen))


@defines(note)
def _note(value):
    return effects.effect("note", lambda kept, array: note(array), [as_array(value)], dtype=FLOAT64)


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
