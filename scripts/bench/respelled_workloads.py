"""More loop nests of the same kinds as `nest_workloads`, in other loop orders, spellings and dtypes."""

import math

import numpy as np

from bench.nest_workloads import dominant, normal


def cholesky_crout(a):
    n = len(a)
    lower = np.zeros_like(a)
    for i in range(n):
        for j in range(i + 1):
            s = 0.0
            for k in range(j):
                s += lower[i, k] * lower[j, k]
            if i == j:
                lower[i, j] = math.sqrt(a[i, i] - s)
            else:
                lower[i, j] = (a[i, j] - s) / lower[j, j]
    return lower


def cholesky_by_columns(a):
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - lower[j, :j] @ lower[j, :j])
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


def lu_by_outer_products(matrix):
    a = matrix.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def eliminate(matrix, rhs):
    a, b = matrix.copy(), rhs.copy()
    n = len(a)
    for k in range(n - 1):
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            b[i] -= factor * b[k]
    return a, b


def ldl(a):
    n = len(a)
    lower, d = np.eye(n), np.zeros(n)
    for j in range(n):
        d[j] = a[j, j] - np.sum(lower[j, :j] ** 2 * d[:j])
        for i in range(j + 1, n):
            lower[i, j] = (a[i, j] - np.sum(lower[i, :j] * lower[j, :j] * d[:j])) / d[j]
    return lower, d


def back_substitute(upper, b):
    x = np.empty_like(b)
    for i in range(len(b) - 1, -1, -1):
        x[i] = (b[i] - upper[i, i + 1 :] @ x[i + 1 :]) / upper[i, i]
    return x


def solve_by_rows(lower, b):
    x = b.copy()
    for k in range(len(x)):
        x[k] /= lower[k, k]
        for i in range(k + 1, len(x)):
            x[i] -= lower[i, k] * x[k]
    return x


def invert_lower(lower):
    n = len(lower)
    x = np.zeros_like(lower)
    for j in range(n):
        x[j, j] = 1 / lower[j, j]
        for i in range(j + 1, n):
            s = 0.0
            for k in range(j, i):
                s -= lower[i, k] * x[k, j]
            x[i, j] = s / lower[i, i]
    return x


def triangular_product(alpha, a, start):
    b = start.copy()
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            for k in range(i + 1, b.shape[0]):
                b[i, j] += a[k, i] * b[k, j]
            b[i, j] = alpha * b[i, j]
    return b


def rank_2k_update(alpha, beta, start, a, b):
    c = start.copy()
    for i in range(len(c)):
        for j in range(i + 1):
            c[i, j] *= beta
        for k in range(a.shape[1]):
            for j in range(i + 1):
                c[i, j] += a[j, k] * alpha * b[i, k] + b[j, k] * alpha * a[i, k]
    return c


def symmetric_product(alpha, beta, start, a, b):
    c = start.copy()
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            temp = 0.0
            for k in range(i):
                c[k, j] += alpha * b[i, j] * a[i, k]
                temp += b[k, j] * a[i, k]
            c[i, j] = beta * c[i, j] + alpha * b[i, j] * a[i, i] + alpha * temp
    return c


def pair_distances(x):
    n = len(x)
    d = np.zeros((n, n), x.dtype)
    for i in range(n):
        for j in range(i + 1, n):
            s = 0.0
            for k in range(x.shape[1]):
                step = x[i, k] - x[j, k]
                s += step * step
            d[i, j] = d[j, i] = np.sqrt(s)
    return d


def gram_schmidt(matrix):
    a = matrix.copy()
    m, n = a.shape
    q, r = np.zeros((m, n)), np.zeros((n, n))
    for k in range(n):
        norm = 0.0
        for i in range(m):
            norm += a[i, k] * a[i, k]
        r[k, k] = np.sqrt(norm)
        for i in range(m):
            q[i, k] = a[i, k] / r[k, k]
        for j in range(k + 1, n):
            for i in range(m):
                r[k, j] += q[i, k] * a[i, j]
            for i in range(m):
                a[i, j] -= q[i, k] * r[k, j]
    return q, r


def gram_schmidt_by_columns(a):
    q = np.zeros_like(a)
    for j in range(a.shape[1]):
        v = a[:, j].copy()
        for k in range(j):
            v -= (q[:, k] @ v) * q[:, k]
        q[:, j] = v / np.sqrt(v @ v)
    return q


def matrix_chain(p):
    n = len(p) - 1
    cost = np.zeros((n, n), np.int64)
    for length in range(2, n + 1):
        for i in range(n - length + 1):
            j = i + length - 1
            cost[i, j] = 2**62
            for k in range(i, j):
                q = cost[i, k] + cost[k + 1, j] + p[i] * p[k + 1] * p[j + 1]
                if q < cost[i, j]:
                    cost[i, j] = q
    return cost


def merge_costs(w):
    n = len(w)
    cost = np.zeros((n, n))
    for span in range(1, n):
        for i in range(n - span):
            j = i + span
            best = np.inf
            for k in range(i, j):
                best = min(best, cost[i, k] + cost[k + 1, j])
            cost[i, j] = best + w[i, j]
    return cost


def merge_costs_in_slices(w):
    n = len(w)
    cost = np.zeros_like(w)
    for j in range(1, n):
        for i in range(j - 1, -1, -1):
            cost[i, j] = np.min(cost[i, i:j] + cost[i + 1 : j + 1, j]) + w[i, j]
    return cost


def nussinov(seq):
    n = len(seq)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            table[i, j] = max(table[i, j], table[i, j - 1])
            if i + 1 < n:
                table[i, j] = max(table[i, j], table[i + 1, j])
                if i < j - 1:
                    table[i, j] = max(table[i, j], table[i + 1, j - 1] + (1 if seq[i] + seq[j] == 3 else 0))
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


def newton_roots(c):
    out = np.empty_like(c)
    for i in range(len(c)):
        x = c[i]
        for _ in range(100):
            step = (x * x * x - c[i]) / (3 * x * x)
            x -= step
            if abs(step) < 1e-12:
                break
        out[i] = x
    return out


def julia(re, im, c, limit):
    out = np.zeros((len(im), len(re)), np.int32)
    for i in range(len(im)):
        for j in range(len(re)):
            z = complex(re[j], im[i])
            for n in range(limit):
                if z.real * z.real + z.imag * z.imag > 4:
                    out[i, j] = n
                    break
                z = z * z + c
    return out


def collatz(start):
    out = np.zeros_like(start)
    for i in range(len(start)):
        n = start[i]
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            out[i] += 1
    return out


def gravity(pos, mass):
    acc = np.zeros_like(pos)
    energy = 0.0
    for i in range(len(pos)):
        for j in range(i):
            d = pos[j] - pos[i]
            r = np.sqrt(np.sum(d * d) + 0.01)
            acc[i] += mass[j] * d / r**3
            acc[j] -= mass[i] * d / r**3
            energy -= mass[i] * mass[j] / r
    return acc, energy


def jacobi_with_history(start, steps):
    u, v = start.copy(), start.copy()
    history = np.zeros(steps)
    for t in range(steps):
        error = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                error += (v[i, j] - u[i, j]) ** 2
        u[1:-1, 1:-1] = v[1:-1, 1:-1]
        history[t] = np.sqrt(error)
    return u, history


def springs(x, y, cutoff):
    n = len(x)
    fx, fy = np.zeros(n, x.dtype), np.zeros(n, x.dtype)
    for i in range(n - 1):
        for j in range(i + 1, n):
            dx, dy = x[i] - x[j], y[i] - y[j]
            r = math.sqrt(dx * dx + dy * dy)
            if r < cutoff:
                f = (cutoff - r) / r
                fx[i] += f * dx
                fy[i] += f * dy
                fx[j] -= f * dx
                fy[j] -= f * dy
    return fx, fy


def normal_products(a, x):
    y = np.zeros(a.shape[1])
    for i in range(a.shape[0]):
        t = 0.0
        for j in range(a.shape[1]):
            t += a[i, j] * x[j]
        for j in range(a.shape[1]):
            y[j] += a[i, j] * t
    return y


def shortest_paths(w):
    d = w.copy()
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


WORKLOADS = {
    "cholesky_crout": (cholesky_crout, lambda: (dominant(1201),)),
    "cholesky_by_columns": (cholesky_by_columns, lambda: (dominant(1501).astype(np.float32),)),
    "lu_by_outer_products": (lu_by_outer_products, lambda: (dominant(1024),)),
    "eliminate": (eliminate, lambda: (dominant(1001), normal(1001))),
    "ldl": (ldl, lambda: (dominant(1001),)),
    "back_substitute": (back_substitute, lambda: (dominant(1001), normal(1001, 803))),
    "solve_by_rows": (solve_by_rows, lambda: (dominant(1001), normal(1001, 803))),
    "invert_lower": (invert_lower, lambda: (dominant(1201),)),
    "triangular_product": (triangular_product, lambda: (1.5, normal(901, 901), normal(901, 803))),
    "rank_2k_update": (
        rank_2k_update,
        lambda: (1.5, 1.2, normal(801, 801), normal(801, 703), normal(801, 703, seed=1)),
    ),
    "symmetric_product": (
        symmetric_product,
        lambda: (1.5, 1.2, normal(701, 803), normal(701, 701), normal(701, 803, seed=1)),
    ),
    "pair_distances": (pair_distances, lambda: (normal(2001, 200),)),
    "gram_schmidt": (gram_schmidt, lambda: (normal(801, 603),)),
    "gram_schmidt_by_columns": (gram_schmidt_by_columns, lambda: (normal(801, 603),)),
    "matrix_chain": (matrix_chain, lambda: ((abs(normal(901)) * 30).astype(np.int64) + 1,)),
    "merge_costs": (merge_costs, lambda: (abs(normal(901, 901)),)),
    "merge_costs_in_slices": (merge_costs_in_slices, lambda: (abs(normal(901, 901)).astype(np.float32),)),
    "nussinov": (nussinov, lambda: (np.arange(1001) * 7 % 11 % 4,)),
    "newton_roots": (newton_roots, lambda: (abs(normal(1000003)) * 100 + 1,)),
    "julia": (julia, lambda: (np.linspace(-1.5, 1.5, 901), np.linspace(-1, 1, 701), -0.8 + 0.156j, 200)),
    "collatz": (collatz, lambda: (np.arange(1, 300001),)),
    "gravity": (gravity, lambda: (normal(3001, 3), abs(normal(3001)))),
    "jacobi_with_history": (jacobi_with_history, lambda: (normal(3001, 3003), 20)),
    "springs": (springs, lambda: (normal(6001), normal(6001, seed=1), 0.5)),
    "normal_products": (normal_products, lambda: (normal(6001, 5003), normal(5003))),
    "shortest_paths": (shortest_paths, lambda: (abs(normal(701, 701)),)),
}
