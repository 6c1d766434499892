"""Textbook loop nests, as people write them for Numba."""

import numpy as np


def cholesky(matrix):
    a = np.tril(matrix)
    for i in range(len(a)):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        for k in range(i):
            a[i, i] -= a[i, k] * a[i, k]
        a[i, i] = np.sqrt(a[i, i])
    return a


def lu_by_rows(matrix):
    a = matrix.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= np.sum(a[i, :j] * a[:j, j])
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= np.sum(a[i, :i] * a[:i, j])
    return a


def lu_by_steps(matrix):
    a = matrix.copy()
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]
    return a


def lower_gram(a):
    n, m = a.shape
    c = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            for k in range(m):
                c[i, j] += a[i, k] * a[j, k]
    return c


def solve_many(lower, b):
    x = b.copy()
    for j in range(x.shape[1]):
        for i in range(x.shape[0]):
            s = x[i, j]
            for k in range(i):
                s -= lower[i, k] * x[k, j]
            x[i, j] = s / lower[i, i]
    return x


def subtract_product(c, a, b):
    out = c.copy()
    for j in range(b.shape[1]):
        for k in range(b.shape[0]):
            for i in range(a.shape[0]):
                out[i, j] -= a[i, k] * b[k, j]
    return out


def both_products(a, p, r):
    return a @ p, r @ a


def column_first_recurrence(x):
    y = x.copy()
    for j in range(1, y.shape[1]):
        for i in range(1, y.shape[0]):
            y[i, j] += 0.4 * y[i - 1, j] + 0.5 * y[i, j - 1]
    return y


def interval_costs(weight):
    n = len(weight)
    cost = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            best = np.int32(2**30)
            for k in range(i, j):
                best = min(best, cost[i, k] + cost[k + 1, j])
            cost[i, j] = best + weight[i, j]
    return cost


def pair_forces(position):
    force = np.zeros_like(position)
    for i in range(len(position)):
        for j in range(i + 1, len(position)):
            dx = position[i, 0] - position[j, 0]
            dy = position[i, 1] - position[j, 1]
            pull = 1.0 / (dx * dx + dy * dy + 0.01)
            force[i, 0] += pull * dx
            force[i, 1] += pull * dy
            force[j, 0] -= pull * dx
            force[j, 1] -= pull * dy
    return force


def escape_counts(re, im, limit):
    counts = np.zeros((len(im), len(re)), np.int64)
    for i in range(len(im)):
        for j in range(len(re)):
            x = y = 0.0
            n = 0
            while n < limit and x * x + y * y <= 4.0:
                x, y = x * x - y * y + re[j], 2 * x * y + im[i]
                n += 1
            counts[i, j] = n
    return counts


def relax_with_residual(start, sweeps):
    u = start.copy()
    change = 0.0
    for _ in range(sweeps):
        change = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                change = max(change, abs(new - u[i, j]))
                u[i, j] = new
    return u, change


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def dominant(n):
    a = normal(n, n)
    return a + a.T + 4 * n * np.eye(n)


WORKLOADS = {
    "cholesky": (cholesky, lambda: (dominant(1501),)),
    "lu_by_rows": (lu_by_rows, lambda: (dominant(1001),)),
    "lu_by_steps": (lu_by_steps, lambda: (dominant(1501),)),
    "lower_gram": (lower_gram, lambda: (normal(1201, 1001),)),
    "solve_many": (solve_many, lambda: (dominant(1001), normal(1001, 901))),
    "subtract_product": (subtract_product, lambda: (normal(701, 703), normal(701, 705), normal(705, 703))),
    "both_products": (both_products, lambda: (normal(6001, 5003), normal(5003), normal(6001))),
    "column_first_recurrence": (column_first_recurrence, lambda: (normal(3001, 3003),)),
    "interval_costs": (interval_costs, lambda: ((abs(normal(1201, 1201)) * 9).astype(np.int32),)),
    "pair_forces": (pair_forces, lambda: (normal(6001, 2),)),
    "escape_counts": (escape_counts, lambda: (np.linspace(-2, 0.6, 901), np.linspace(-1.2, 1.2, 701), 200)),
    "relax_with_residual": (relax_with_residual, lambda: (normal(1501, 1503), 20)),
}
