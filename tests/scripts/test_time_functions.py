"""The script that times each function measures what it says."""

import numpy as np
import time_functions


def test_a_form_becomes_a_function_of_its_operands():
    plain, names = time_functions.plain_function("ndarray.take", "x, i")
    x, i = time_functions.arguments(names, 50)
    assert names == ["x", "i"] and np.array_equal(plain(x, i), x[i])


def test_every_own_form_is_for_a_supported_function():
    supported = {name.rpartition(".")[2] for name, *_ in time_functions.supported()}
    assert sorted(set(time_functions.FORM_OF) - supported) == []


def test_only_a_loss_beyond_the_cost_of_a_call_counts():
    assert time_functions.loses(100e-6, 200e-6)
    assert not time_functions.loses(0.1e-6, 1e-6) and not time_functions.loses(95e-6, 100e-6)


def test_a_row_has_three_sizes(monkeypatch):
    monkeypatch.setattr(time_functions, "SIZES", (4, 9, 16))
    text, _ = time_functions.row("numpy.add")
    assert text.startswith("numpy.add(x, y)") and len(text.removesuffix("LOSES").split()) == 8
