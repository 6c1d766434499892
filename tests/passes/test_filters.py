"""Filters that loop over their taps, and arrays of points that are read many times."""

import numpy as np
import pytest
from compare import check
from structure import code, inspect, normal

from bench.other_workloads import separable_blur


def blur_channels(image, weights):
    height, width = image.shape[0] - weights.shape[0] + 1, image.shape[1] - weights.shape[1] + 1
    out = np.zeros((height, width, 3))
    for i in range(weights.shape[0]):
        for j, weight in enumerate(weights[i]):
            out += weight * image[i : i + height, j : j + width]
    return out


def test_a_separable_filter_takes_one_pass_for_each_axis_and_keeps_the_bits():
    calls = [(normal(20, 37, dtype="f4"), normal(taps, dtype="f4")) for taps in (9, 3, 6, 18)]
    jitted = check(separable_blur, *calls, rtol=0)
    program = jitted.inspect(*calls[0])
    assert len(program.kernels) == 2 and code(program).count("in their order") == 2
    assert jitted.cache_info().variants == 1


def test_taps_on_two_axes_over_channels():
    calls = [(normal(30, 23, 3), normal(*shape)) for shape in ((5, 5), (2, 9))]
    program = check(blur_channels, *calls, rtol=0).inspect(*calls[0])
    assert len(program.kernels) == 1 and "in their order" in code(program)


def test_taps_that_read_the_result_stay_outside():
    def f(x, taps):
        for k in range(len(taps)):
            x[:-6] += taps[k] * x[k : k - 6]

    assert "in their order" not in code(check(f, args := (normal(20, 9), normal(5)), rtol=0).inspect(*args))


def test_points_that_are_read_many_times_are_split_into_planes():
    def gram(a, b):
        return np.einsum("pic,qic->pqi", a, b)

    calls = [(normal(p, n, 3), normal(7, n, 3, seed=1)) for p, n in ((9, 19), (10, 40))]
    text = code(check(gram, *calls, rtol=1e-10).inspect(*calls[0]))
    assert "a_planes" in text and "b_planes" in text


@pytest.mark.parametrize("function", [lambda p, q: (p * p).sum(axis=1), lambda p, q: (q[:, None] * p[:50]).sum(axis=2)])
def test_points_that_are_read_once_or_in_part_stay_where_they_are(function):
    assert "planes" not in code(inspect(function, normal(100, 3), normal(70, 3)))
