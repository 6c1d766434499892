"""Which loops of a time step get threads."""

import re

import numpy as np
from compare import check
from structure import code, normal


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
