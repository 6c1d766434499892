"""Loops that are not affine inside, or that carry a dependence, and still get vectors or tiles."""

import math

import numpy as np
import pytest
from compare import check
from structure import code, inspect, normal, positive

from bench import nest_workloads as textbook
from bench import respelled_workloads as respelled
from tests.random_programs.miniature import lowered_thresholds, unoptimised_c

MASKED, PAIRS, WAVEFRONT = "in masked lanes", "own sums for the second partner", "a wavefront of tiles in time"


@pytest.fixture(autouse=True)
def small_thresholds():
    with lowered_thresholds(), unoptimised_c():
        yield


def checked(function, *calls, rtol=None):
    return code(check(function, *calls, rtol=rtol).inspect(*calls[0]))


def test_escape_times_run_in_masked_lanes():
    calls = [(np.linspace(-2, 0.6, n), np.linspace(-1.2, 1.2, 9), limit) for n, limit in [(37, 30), (13, 1), (24, 5)]]
    assert MASKED in checked(textbook.escape_counts, *calls)


def test_lanes_shift_in_place_of_dividing():
    assert "pj_floor_divide" not in checked(respelled.collatz, (np.arange(1, 60),))


def first_crossings(x, out):
    for i in range(len(x)):
        v = float(x[i])
        for n in range(80):
            v = math.sqrt(v) - 1 / v
            if v < 0.5:
                out[i] = n
                break


def test_a_lane_that_fails_raises_what_python_raises():
    good, out = 2 + 100 * positive(31) ** 9, np.full(31, -1)
    negative, zero = good.copy(), good.copy()
    negative[[17, 19]], zero[[17, 19]] = (-1, 0), (0, -1)
    assert MASKED in checked(first_crossings, (good, out), (negative, out), (zero, out))


def test_a_search_through_memory_stays_scalar():
    def first_positive(a, out):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                if a[i, j] > 0:
                    out[i] = j
                    break

    assert MASKED not in checked(first_positive, (normal(30, 25), np.zeros(30, int)))


def test_pairs_get_vectors_and_threads():
    text = checked(textbook.pair_forces, (normal(70, 2),), (normal(65, 2),), rtol=1e-9)
    assert PAIRS in text
    assert "omp parallel" in text
    assert "strided" not in text


def test_pairs_that_fail_a_check_raise():
    x, y = normal(40), normal(40, seed=1)
    twice = np.append(x, x[3]), np.append(y, y[3])
    assert PAIRS in checked(respelled.springs, (x, y, 2.0), (*twice, 2.0), rtol=1e-9)


def test_a_pivot_row_is_set_apart():
    text = checked(respelled.shortest_paths, (normal(19, 19),))
    assert "omp parallel" in text
    assert "pj_load_f64" in text


def test_a_recurrence_down_columns_follows_the_rows():
    x = normal(21, 30)
    assert "reorder j, i" in check(textbook.column_first_recurrence, (x,)).inspect(x).explain()


def test_a_residual_does_not_keep_sweeps_from_being_tiled():
    u, holed = normal(40, 9), normal(40, 9)
    holed[20, 4] = np.nan
    assert WAVEFRONT in checked(textbook.relax_with_residual, (u, 11), (holed, 6), (0 * u, 6), (u, 1))
    assert WAVEFRONT in checked(respelled.jacobi_with_history, (u, 11), rtol=1e-12)


def test_the_schedule_tells_of_loops_that_isl_did_not_schedule():
    schedule = inspect(textbook.relax_with_residual, normal(40, 9), 11).schedule
    assert "ISL's scheduler did not order" in schedule and "over the permutable band (" in schedule


def test_a_sum_over_each_row_is_not_repeated_for_each_block_of_columns():
    a, x = positive(9, 50), positive(50)
    assert "every step on one block" not in checked(respelled.normal_products, (a, x), rtol=1e-12)
