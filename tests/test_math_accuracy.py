"""The script that measures math functions. tests/test_headers.py holds all of them to their bounds."""

import math_accuracy
import numpy as np


def test_errors_are_counted_in_units_of_the_last_place():
    exact = np.array([1, 1.5, 0, np.nan, np.inf, 2**-149, 1])
    actual = np.array([1 + 3 * 2**-23, 1.5, -0.0, np.nan, np.inf, 0, np.nan], np.float32)
    with np.errstate(invalid="ignore"):
        assert math_accuracy.ulp_errors(actual, exact).tolist() == [3, 0, np.inf, 0, 0, 1, np.inf]


def test_sine_is_accurate_at_every_width_even_for_huge_arguments():
    inputs = list(math_accuracy.sample(np.float32, 3000))
    assert sum(np.count_nonzero(abs(x) > 1e20) for x, _ in inputs) > 500
    worst = math_accuracy.measure(["sin"], np.float32, inputs)["sin"]
    assert {"scalar", "16 B", "half of 16 B"} <= worst.keys()
    assert all(0.4 < error <= math_accuracy.PROMISED for error, _ in worst.values()), worst
