"""Which loops of a time step get threads."""

import re

import numpy as np
from compare import check
from structure import code, normal

import polyjit


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0], u[-1] = u[1], u[-2]
        u[:, 0], u[:, -1] = u[:, -2], u[:, 1]


def test_the_sweeps_get_threads_together_and_a_small_grid_gets_none():
    text = code(check(diffuse, (normal(130, 130), 3), (normal(400, 400), 3)).inspect(np.ones((9, 9)), 3))
    stencil, copy = re.findall(r"pj_parts\((.*?),\s+pj_imin", text)
    assert stencil == copy and text.count("omp parallel") == 2
    parts = [eval(stencil, {"pj_div": int.__floordiv__, "m": n, "n": n}) for n in (130, 400)]
    assert parts[0] < 2 <= parts[1]


def test_a_sweep_is_not_judged_by_a_size_that_a_later_one_defines():
    def sweeps(a, b, steps):
        n, m = a.shape
        for _ in range(steps):
            for row in range(1, n - 1):
                for j in range(2, m - 2):
                    b[row, j] = a[row - 1, j] / 2 + 1
            for i in range(1, n - 1):
                for j in range(2, m - 2):
                    a[i, j] = (b[i, j - 2] + b[i - 1, j] + b[i + 1, j + 2] + a[i, j]) * 0.25

    got, want = (np.arange(288.0).reshape(2, 12, 12) for _ in range(2))
    polyjit.jit(sweeps, strict=True, schedule=lambda s: s.unroll("i", 2))(*got, 3)
    sweeps(*want, 3)
    assert np.array_equal(got, want)
