"""Products on both sides of a matrix, slow functions in a recurrence, and rows that are one vector long."""

import math

import numpy as np
import pytest
from compare import check
from structure import inspect, normal, positive

from polyjit.runtime import toolchain


def test_products_on_both_sides_take_several_rows_at_a_time():
    args = positive(39, 21), positive(21), positive(39)
    text = check(lambda a, p, r: (a @ p, r @ a), args, rtol=1e-13).inspect(*args).explain()
    assert "4 terms for each visit to the accumulators" in text


def test_a_loop_with_products_on_both_sides_is_a_reduction():
    def normal_products(a, x, y):
        for i in range(a.shape[0]):
            t = 0.0
            for j in range(a.shape[1]):
                t += a[i, j] * x[j]
            for j in range(a.shape[1]):
                y[j] += a[i, j] * t

    calls = [(positive(n, m), positive(m), positive(m)) for n, m in ((39, 21), (700, 500))]
    text = check(normal_products, *calls, rtol=1e-13).inspect(*calls[0]).explain()
    assert "- regroup i" in text and "a few rows at a time" in text and "rows side by side" in text


def test_steps_that_are_no_product_with_a_matrix_keep_their_order():
    def drift(a, x, y, speed):
        total = 0.0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total += a[i, j] * x[j]
                y[j] += speed[j] * 0.1
        return total

    assert "regroup" not in inspect(drift, normal(39, 21), normal(21), normal(21), normal(21)).explain()


def test_a_slow_function_leaves_a_recurrence():
    def smooth(x, y):
        level = 0.0
        for i in range(len(x)):
            level = 0.9 * level + math.exp(-x[i]) + np.tanh(level)
            y[i] = level

    calls = [(positive(n), np.zeros(n)) for n in (301, 5)]
    overflowing = -1000 * positive(301), np.zeros(301)
    program = check(smooth, *calls, overflowing, rtol=1e-13).inspect(*calls[0])
    (step,) = (step for step in program.passes if step.name == "slow functions")
    ahead, rest = step.tree.split("# parallel")[1].split("# sequential")
    assert "exp(" in ahead and "exp(" not in rest and "tanh(" in rest


def test_a_slow_function_under_a_condition_reads_nothing_ahead():
    def partly(x, y, at):
        for i in range(1, len(y)):
            y[i] = y[i - 1] + (np.exp(x[at[i]]) if at[i] < len(x) else 1.0)

    args = positive(7), np.zeros(301), np.arange(301) % 2 << 40
    assert "precompute" not in check(partly, args, rtol=1e-13).inspect(*args).explain()


def test_the_columns_of_a_tiny_product_fill_a_vector():
    dtype = {16: np.float32, 32: np.float64}.get(toolchain.find().target.vector_bytes)
    if dtype is None:
        pytest.skip("no vector has four lanes")
    args = positive(70, 4, 4, dtype=dtype), positive(70, 4, 4, dtype=dtype, seed=1)
    assert "- reroll" in check(lambda a, b: a @ b, args, rtol=1e-6).inspect(*args).explain()
