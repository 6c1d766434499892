"""Workloads that are Python loops, each at a size that fits the cache and at one that does not.

Their peer is `numba.njit` on the same source. Repeated calls leave the data in range.
"""

import functools

import numpy as np

from bench.workloads import integers, normal


def lu(matrix):
    a = matrix.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def rank_k_update(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


def gauss_seidel(sweeps, u, f):
    n, m = u.shape
    for _ in range(sweeps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - f[i, j])


def diffuse(u, w):
    inner = u[1:-1, 1:-1, 1:-1]
    around = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    w[1:-1, 1:-1, 1:-1] = inner + 0.125 * (around + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6.0 * inner)


def heat_3d(steps, u, w):
    for _ in range(steps):
        diffuse(u, w)
        diffuse(w, u)


def fdtd(source, ex, ey, hz):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def convolution(image, weights):
    height, width = weights.shape
    out = np.empty((image.shape[0] - height + 1, image.shape[1] - width + 1), image.dtype)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + height, j : j + width] * weights)
    return out


def floyd_warshall(edges, hubs):
    """The shortest paths that pass only through the first `hubs` nodes."""
    path = edges.copy()
    for k in range(hubs):
        path[:] = np.minimum(path, path[:, k : k + 1] + path[k : k + 1, :])
    return path


def edit_distance(a, b):
    table = np.empty((len(a) + 1, len(b) + 1), np.int32)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1]
            else:
                table[i, j] = 1 + min(table[i - 1, j - 1], table[i - 1, j], table[i, j - 1])
    return table[-1, -1]


def csr_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1, x.dtype)
    for i in range(len(y)):
        row = slice(starts[i], starts[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return y


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def pressure_source(u, v, dt, h):
    ux, uy, vx, vy = ddx(u, h), ddy(u, h), ddx(v, h), ddy(v, h)
    return (ux + vy) / dt - ux**2 - 2 * uy * vx - vy**2


def relax_pressure(p, source, h, sweeps):
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = 0.25 * (neighbours(old) - h * h * source)
        p[:, -1] = p[:, -2]
        p[:, 0] = p[:, 1]
        p[0, :] = p[1, :]
        p[-1, :] = 0.0


def transported(f, u, v, dt, h, viscosity):
    centre = f[1:-1, 1:-1]
    upwind = u[1:-1, 1:-1] * (centre - f[1:-1, :-2]) + v[1:-1, 1:-1] * (centre - f[:-2, 1:-1])
    return centre - dt / h * upwind + viscosity * dt / h**2 * (neighbours(f) - 4 * centre)


def set_walls(f, lid):
    f[0, :] = 0.0
    f[:, 0] = 0.0
    f[:, -1] = 0.0
    f[-1, :] = lid


def cavity_flow(n, most_steps, tolerance):
    """Incompressible flow in a box with a moving lid, until the velocity stops changing."""
    h, viscosity = 2.0 / (n - 1), 0.1
    dt = 0.1 * h * h / viscosity
    u, v, p = np.zeros((n, n)), np.zeros((n, n)), np.zeros((n, n))
    set_walls(u, 1.0)
    steps, change = 0, np.inf
    while steps < most_steps and change > tolerance:
        old_u, old_v = u.copy(), v.copy()
        relax_pressure(p, pressure_source(u, v, dt, h), h, 20)
        u[1:-1, 1:-1] = transported(old_u, old_u, old_v, dt, h, viscosity) - dt * ddx(p, h)
        v[1:-1, 1:-1] = transported(old_v, old_u, old_v, dt, h, viscosity) - dt * ddy(p, h)
        set_walls(u, 1.0)
        set_walls(v, 0.0)
        change = np.abs(u - old_u).sum() / np.abs(u).sum()
        steps += 1
    return u, v, p, steps


def crc(data):
    """CRC-32, a bit at a time."""
    value = 0xFFFFFFFF
    for byte in data:
        value ^= int(byte)
        for _ in range(8):
            value = (value >> 1) ^ (0xEDB88320 if value & 1 else 0)
    return value ^ 0xFFFFFFFF


def fields(count, *shape):
    return [normal(*shape, dtype=float, seed=seed) for seed in range(count)]


def sparse(n):
    starts = np.concatenate([[0], np.cumsum(1 + integers(31, n))])
    return starts, integers(n, starts[-1]), normal(starts[-1], dtype=float), normal(n, dtype=float)


# The function, what makes its arguments from a size, and the two sizes.
SIZED = [
    (lu, lambda n: (normal(n, n, dtype=float) + n * np.eye(n),), 200, 2100),
    (rank_k_update, lambda n: (1.5, 0.5, *fields(1, n, n), *fields(1, n, 60)), 150, 2400),
    (gauss_seidel, lambda n: (10, *fields(2, n, n)), 150, 2400),
    (heat_3d, lambda n: (8, *fields(2, n, n, n)), 30, 170),
    (fdtd, lambda n: (*fields(1, 20), *fields(3, n, n)), 120, 2000),
    (convolution, lambda n: (normal(n, n), normal(5, 5)), 200, 3000),
    (floyd_warshall, lambda n: (abs(normal(n, n, dtype=float)), 200 if n < 1000 else 40), 200, 2400),
    (edit_distance, lambda n: (integers(4, n).astype(np.uint8), integers(5, n + 1).astype(np.uint8)), 300, 4000),
    (csr_product, sparse, 1500, 400_000),
    (crc, lambda n: (integers(256, n).astype(np.uint8),), 10_000, 5_000_000),
    (cavity_flow, lambda n: (n, 20 if n < 100 else 2, 1e-4), 64, 1200),
]

WORKLOADS = {
    f"{function.__name__}_{label}": (function, functools.partial(make_args, n))
    for function, make_args, *sizes in SIZED
    for label, n in zip(("small", "large"), sizes, strict=True)
}
