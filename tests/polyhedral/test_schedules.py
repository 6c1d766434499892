"""What becomes of the user's own loops."""

from dataclasses import replace

import numpy as np
import pytest
from compare import check, sample
from structure import code, inspect, loops, normal

import polyjit
from bench import loop_workloads
from bench.loop_workloads import edit_distance, fdtd, gauss_seidel, heat_3d, relax_pressure
from bench.worker import agrees
from bench.workloads import heat
from polyjit.ir.machine import compiling_for, current_machine

TILED = "a wavefront of tiles"


@pytest.fixture
def small_cache():
    """So that grids which Python can loop over are cut into many tiles, on every thread."""
    with compiling_for(replace(current_machine(), l2_bytes=1024, part_work=16)):
        yield


@pytest.mark.parametrize("name", [name for name in loop_workloads.WORKLOADS if name.endswith("_small")])
def test_the_loop_workloads(name):
    function, make_args = loop_workloads.WORKLOADS[name]
    jitted, args, plain_args = polyjit.jit(function, strict=True), make_args(), make_args()
    assert agrees([jitted(*args), args], [function(*plain_args), plain_args])


def grids(count, *shapes):
    return [[normal(*shape, seed=seed) for seed in range(count)] for shape in shapes]


def swapping(steps, u, v):
    for _ in range(steps):
        v[1:-1] = 0.5 * (u[:-2] + u[2:])
        u, v = v, u


SHAPES = [(61, 23), (40, 9), (5, 300)]
TIME_TILED = {
    heat: [(steps, *pair) for steps in (1, 9, 37) for pair in grids(2, *SHAPES)],
    swapping: [(steps, *pair) for steps in (16, 41) for pair in grids(2, (900,), (333,))],
    fdtd: [(normal(11), *fields) for fields in grids(3, *SHAPES)],
    gauss_seidel: [(sweeps, *pair) for sweeps in (1, 7) for pair in grids(2, *SHAPES)],
    relax_pressure: [(p, source[1:-1, 1:-1], 0.1, 13) for p, source in grids(2, *SHAPES)],
    edit_distance: [(sample(n, np.int8, low=0, high=3), sample(150, np.int8, 1, 0, 3)) for n in (3, 70, 135)],
}


@pytest.mark.parametrize("function", TIME_TILED)
def test_tiles_in_time_change_no_bit(function, small_cache):
    jitted = check(function, *TIME_TILED[function])
    assert TILED in code(jitted.inspect(*TIME_TILED[function][0]))
    assert jitted.cache_info().variants == 1


def test_large_planes_are_tiled_along_the_next_axis_too(small_cache):
    calls = [(steps, *pair) for steps in (4, 9) for pair in grids(2, (9, 150, 7), (30, 70, 5))]
    assert "strip_front" in code(check(heat_3d, *calls).inspect(*calls[0]))


def test_a_dependence_across_the_whole_grid_forbids_tiles(small_cache):
    def periodic(steps, u, v):
        for _ in range(steps):
            v[1:-1] = u[:-2] + u[2:]
            v[0] = v[-2]
            v[:, 0] = v[:, -2]
            u[:] = 0.5 * v

    args = (12, normal(50, 20), normal(50, 20))
    assert TILED not in code(check(periodic, args).inspect(*args))


def test_rows_go_side_by_side_only_if_no_dependence_points_back():
    def forwards(a):
        for i in range(1, len(a)):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = a[i - 1, j] - a[i, j - 1] / 2

    def backwards(a):
        for i in range(1, len(a)):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = a[i - 1, j + 1] - a[i, j - 1] / 2

    calls = [(normal(n, 13),) for n in range(2, 12)]
    assert "side by side" in code(check(forwards, *calls).inspect(*calls[0]))
    assert "side by side" not in code(check(backwards, *calls).inspect(*calls[0]))


def test_loops_are_interchanged_for_unit_stride():
    def by_columns(a, b):
        total = 0.0
        for j in range(a.shape[1]):
            for i in range(a.shape[0]):
                total += a[i, j]
        for j in range(b.shape[1]):
            for i in range(1, b.shape[0]):
                b[i, j] = b[i - 1, j] + 1
        return total

    args = (sample((37, 41)), sample((41, 37)))
    text = code(check(by_columns, args).inspect(*args))
    assert "pj_fold_add" in text
    assert "strided" not in text


def test_neighbouring_loops_fuse_unless_one_reads_ahead():
    def aligned(x, y):
        for i in range(len(x) - 1):
            x[i] *= 2
        for i in range(len(x) - 1):
            y[i] = x[i] + 1

    def ahead(x, y):
        for i in range(len(x) - 1):
            x[i] *= 2
        for i in range(len(x) - 1):
            y[i] = x[i + 1] + 1

    args = (normal(50), normal(50))
    assert [loops(check(function, args, opt=1).inspect(*args)) for function in (aligned, ahead)] == [1, 2]


def test_a_branch_on_indices_restricts_the_range():
    def banded(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if j > 0 and j < i:
                    a[i, j] += a[i, j - 1]
                elif i == j:
                    a[i, j] = 1

    calls = [(normal(*shape),) for shape in [(9, 9), (5, 12), (12, 5), (1, 1)]]
    check(banded, *calls)

    def lower(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                if j <= i:
                    a[i, j] = 0

    assert "if (j" not in code(check(lower, *calls, opt=1).inspect(*calls[0]))
    assert "if (i" not in code(inspect(lower, *calls[0], opt=1))


def test_a_branch_on_data_vectorises():
    def rectify(x, y):
        total = -0.0
        for i in range(len(x)):
            if x[i] > 0:
                y[i] = 2 * x[i]
                total += x[i]
        return total

    args = (sample(101), sample(101, seed=1))
    assert "pj_where_f64" in code(check(rectify, args).inspect(*args))


def test_a_temporary_is_private_to_each_thread():
    def rows(x, out):
        for i in range(len(x)):
            row = np.cumsum(x[i])
            out[i] = row[::-1] - row

    args = (sample((700, 500)), np.zeros((700, 500)))
    assert "of each thread" in check(rows, args).inspect(*args).c


def test_of_two_errors_on_two_threads_the_earlier_is_raised():
    def divide(x, index, out):
        for i in range(len(out)):
            out[i] = 1 / float(x[index[i]])

    x, out = np.array([1.0, 0.0]), np.zeros(400_000)
    calls = [np.zeros(len(out), int) for _ in range(2)]
    calls[0][[199_000, 200_100]], calls[1][[199_000, 200_100]] = (1, 5), (5, 1)
    check(divide, *((x, index, out) for index in calls))


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint8])
def test_a_loop_that_subtracts_is_a_reduction(dtype):
    def residual(out, a, x):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                out[i] -= a[i, j] * x[j]

    args = sample(9, dtype), sample((9, 70), dtype), sample(70, dtype)
    assert "a reduction" in check(residual, args, rtol=1e-12).inspect(*args).explain()
