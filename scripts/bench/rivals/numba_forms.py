"""Explicit Numba loops, parallel where that is legal."""

import numba
import numpy as np

parallel = numba.njit(parallel=True, fastmath=True)


@parallel
def nearest_centroid(points, centroids):
    out = np.empty(len(points), np.int64)
    for i in numba.prange(len(points)):
        best = 1e300  # fastmath assumes that nothing is infinite
        for j in range(len(centroids)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centroids[j, k]) ** 2
            if distance < best:
                best, out[i] = distance, j
    return out


@parallel
def nbody_acceleration(p, mass):
    out = np.empty_like(p)
    for i in numba.prange(len(p)):
        ax = ay = az = 0.0
        for j in range(len(p)):
            x, y, z = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
            square = x * x + y * y + z * z + 0.01
            weight = mass[j] / (square * np.sqrt(square))
            ax, ay, az = ax + x * weight, ay + y * weight, az + z * weight
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return out


@numba.njit(fastmath=True)
def embedding_gradient(table_grad, tokens, grad):
    for i in range(len(tokens)):
        row = table_grad[tokens[i]]
        for j in range(grad.shape[1]):
            row[j] += grad[i, j] * np.float32(0.5)


@parallel
def sweep(a, b):
    for i in numba.prange(1, a.shape[0] - 1):
        for j in range(a.shape[1] - 2):
            b[i, j + 1] = 0.25 * (a[i - 1, j + 1] + a[i + 1, j + 1] + a[i, j] + a[i, j + 2])


def heat(steps, u, w):
    for _ in range(steps):
        sweep(u, w)
        sweep(w, u)
