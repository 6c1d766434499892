"""Work that is no dense loop nest: selection, searching, sorting, small linear algebra, FFTs and complex numbers."""

import numpy as np


def normal(*shape, dtype=float, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def cnormal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 100)


def ints(high, *shape, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, high, *shape]).integers(0, high, shape).astype(dtype)


def rare(*shape):
    return ints(1000, *shape, dtype=np.int16) == 0


def sparse_flatnonzero(mask):
    return np.flatnonzero(mask)


def run_masked(x, mask):
    return x[mask]


def label_members(labels, x, n):
    out = np.empty(n)
    for k in range(n):
        at = np.flatnonzero(labels == k)
        out[k] = x[at[-1]] - x[at[0]]
    return out


def next_event(flags, starts):
    out = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        out[i] = starts[i] + flags[starts[i] :].argmax()
    return out


def byte_argmax(x):
    return x.argmax(axis=1), x.argmin()


def resample_sorted(t, knots, values):
    return np.interp(t, knots, values)


def sort_segments(x, starts):
    x = x.copy()
    for i in range(len(starts) - 1):
        x[starts[i] : starts[i + 1]].sort()
    return x


def top_k_in_loop(scores):
    out = np.empty((len(scores), 5), np.int64)
    for i in range(len(scores)):
        out[i] = scores[i].argsort()[:5]
    return out


def rolling_median(x, width):
    out = np.empty(len(x) - width)
    for i in range(len(out)):
        out[i] = np.median(x[i : i + width])
    return out


def solve_in_loop(m, b):
    out = np.empty_like(b)
    for i in range(len(m)):
        out[i] = np.linalg.solve(m[i], b[i])
    return out


def log_likelihood_in_loop(counts, rates):
    from scipy.special import gammaln  # here, so that the other workloads need no SciPy

    total = 0.0
    for i in range(len(counts)):
        total += counts[i] * np.log(rates[i]) - rates[i] - gammaln(counts[i] + 1)
    return total


def split_step(psi, kinetic, potential, steps):
    for _ in range(steps):
        psi = np.fft.ifft(np.fft.fft(psi * potential) * kinetic)
    return psi


def complex_stack_product(a, b):
    return a @ b


def pixelwise_gram(a, b):
    return np.einsum("pijc,qijc->pqij", a, b, optimize=True)


def gather_scatter(x, source, target):
    out = np.zeros_like(x)
    out[target] = x[source]
    return out


def shrinking_survivors(c, rounds):
    ids, w, left_at = np.arange(len(c)), np.zeros_like(c), np.zeros(len(c), np.int64)
    for r in range(rounds):
        w *= 0.5
        w += c
        gone = abs(w) > 4
        left_at[ids[gone]] = r
        w, c, ids = w[~gone], c[~gone], ids[~gone]
    return left_at


def radial_profile(values, radius):
    return np.histogram(radius, 500, weights=values)[0] / np.histogram(radius, 500)[0]


def mirror(image):
    return image[:, ::-1].copy()


def small_grid_with_edges(start, source, sweeps):
    u = start.copy()
    for _ in range(sweeps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + source[1:-1, 1:-1]) / 4.5
        u[0], u[-1] = u[1], u[-2]
        u[:, 0], u[:, -1] = u[:, 1], u[:, -2]
    return u


def few_rows_times_matrix(x, w):
    return np.maximum(x @ w, 0)


def scipy_solve_in_loop(m, b):
    from scipy.linalg import solve

    out = np.empty_like(b)
    for i in range(len(m)):
        out[i] = solve(m[i], b[i])
    return out


def scipy_eigh_in_loop(m):
    from scipy.linalg import eigh

    out = np.empty(m.shape[:2])
    for i in range(len(m)):
        out[i] = np.abs(eigh(m[i])[1][:, 0])
    return out


def masked_product(q, k, v):
    return np.tril(q @ k.T) @ v


def csc_product(matrix, x):
    return matrix @ x


def short_columns(n):
    from scipy.sparse import csc_array

    return csc_array((normal(5 * n), ints(n, 5 * n), np.arange(0, 5 * n + 1, 5)), (n, n)), normal(n)


WORKLOADS = {
    "scipy_solve_in_loop": (scipy_solve_in_loop, lambda: (normal(501, 4, 4) + 5 * np.eye(4), normal(501, 4))),
    "scipy_eigh_in_loop": (scipy_eigh_in_loop, lambda: (normal(501, 3, 3, dtype=float),)),
    "masked_product": (masked_product, lambda: tuple(normal(1001, 64, seed=seed) for seed in range(3))),
    "csc_product": (csc_product, lambda: short_columns(200_003)),
    "sparse_flatnonzero": (sparse_flatnonzero, lambda: (rare(50000003),)),
    "run_masked": (run_masked, lambda: (normal(10000003, dtype=np.float32), np.arange(10000003) % 100000 < 90000)),
    "label_members": (label_members, lambda: (ints(250, 500003, dtype=np.uint8), normal(500003), 250)),
    "next_event": (next_event, lambda: (rare(1000003), ints(500000, 15000))),
    "byte_argmax": (byte_argmax, lambda: (ints(256, 8001, 10001, dtype=np.uint8),)),
    "resample_sorted": (
        resample_sorted,
        lambda: (np.linspace(0, 1, 3000001), np.linspace(0, 1, 100003), normal(100003)),
    ),
    "sort_segments": (sort_segments, lambda: (normal(500000), np.arange(0, 500001, 25))),
    "top_k_in_loop": (top_k_in_loop, lambda: (normal(10000, 40),)),
    "rolling_median": (rolling_median, lambda: (normal(5000).round(), 51)),
    "solve_in_loop": (solve_in_loop, lambda: (normal(5001, 3, 3) + 5 * np.eye(3), normal(5001, 3))),
    "log_likelihood_in_loop": (log_likelihood_in_loop, lambda: (ints(9, 30000, dtype=float), 1 + abs(normal(30000)))),
    "split_step": (
        split_step,
        lambda: (cnormal(256), np.exp(1j * normal(256)), np.exp(1j * normal(256, seed=1)), 2000),
    ),
    "complex_stack_product": (complex_stack_product, lambda: (cnormal(1001, 33, 33), cnormal(1001, 33, 33, seed=1))),
    "pixelwise_gram": (
        pixelwise_gram,
        lambda: (normal(181, 19, 19, 3, dtype=np.float32), normal(203, 19, 19, 3, dtype=np.float32)),
    ),
    "gather_scatter": (
        gather_scatter,
        lambda: (normal(2000003), ints(2000003, 1000003), ints(2000003, 1000003, seed=1)),
    ),
    "shrinking_survivors": (shrinking_survivors, lambda: (np.linspace(0, 8, 300_000).astype(np.complex64), 100)),
    "radial_profile": (radial_profile, lambda: (normal(2_000_003), np.linspace(0, 999, 2_000_003) % 1)),
    "mirror": (mirror, lambda: (ints(256, 2001, 3001, 3, dtype=np.uint8),)),
    "small_grid_with_edges": (
        small_grid_with_edges,
        lambda: (normal(130, 130, dtype=np.float32), normal(130, 130, dtype=np.float32), 400),
    ),
    "few_rows_times_matrix": (
        few_rows_times_matrix,
        lambda: (normal(8, 2001, dtype=np.float32), normal(2001, 20_003, dtype=np.float32)),
    ),
}
