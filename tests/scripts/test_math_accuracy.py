"""The script that measures math functions. tests/codegen/test_headers.py holds all of them to their bounds."""

import math_accuracy
import numpy as np
import pytest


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


@pytest.mark.parametrize(("name", "first"), [("exp", 0.25), ("sin", 1e20), ("exp", 1e3)])
def test_the_screen_of_consecutive_floats_lets_no_error_by(monkeypatch, name, first):
    start = int(np.float32(first).view(np.uint32)) // math_accuracy.CHUNK * math_accuracy.CHUNK
    ufunc, wrong_at = getattr(np, name), np.uint32(start + math_accuracy.CHUNK + 1000).view(np.float32)

    def nearly_right(operands):
        result = ufunc(operands[0].astype(np.float64)).astype(np.float32)
        return [(result.view(np.int32) - (operands[0] == wrong_at) * np.int32(2)).view(np.float32)]

    monkeypatch.setattr(math_accuracy.Build, "compile", lambda *_: nearly_right)
    worst = math_accuracy.measure_chunks(name, [start, start + math_accuracy.CHUNK])
    assert worst and all(error >= 1.5 and operands == (wrong_at,) for error, operands in worst.values())


@pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="no wider type for the reference")
def test_erfc_is_accurate_where_the_c_library_is_not():
    x = np.array([1.2268102258665068])
    assert math_accuracy.measure(["erfc"], np.float64, [(x, x)])["erfc"]["scalar"][0] < 1
