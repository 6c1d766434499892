"""Programs as scientists write them. Each compiles once for all sizes, and gives NumPy's answer."""

import math

import numpy as np
import pytest
from compare import check

PROGRAMS = []
SIZES = (9, 12, 7)


def program(arguments, *, affine=False):
    """An `affine` program has all its indices proved in bounds on entry."""

    def register(function):
        PROGRAMS.append(pytest.param(function, arguments, affine, id=function.__name__))
        return function

    return register


def positive(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


def dominant(n):
    a = positive(n, n)
    return a @ a.T + n * np.eye(n)


def letters(n, seed):
    return np.random.default_rng(seed).integers(97, 101, n).astype(np.uint8)


def csr(n):
    keep = positive(n, n) > 1.2
    return np.r_[0, keep.sum(axis=1).cumsum()].astype(np.int32), keep.nonzero()[1], positive(n, n)[keep], positive(n)


@program(lambda n: (dominant(n),), affine=True)
def lu(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, a.shape[0]):
            a[i, j] -= a[i, :i] @ a[:i, j]


@program(lambda n: (dominant(n),), affine=True)
def lu_by_outer_products(a):
    a = a.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@program(lambda n: (dominant(n)[::-1], positive(n)))
def gauss_with_pivoting(a, b):
    n = len(b)
    for k in range(n - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
            b[k], b[p] = b[p], b[k]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i, k + 1 :] -= factor * a[k, k + 1 :]
            b[i] -= factor * b[k]
    x = np.zeros(n)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - np.dot(a[i, i + 1 :], x[i + 1 :])) / a[i, i]
    return x


@program(lambda n: (dominant(n),), affine=True)
def cholesky(a):
    n = a.shape[0]
    low = np.zeros_like(a)
    for i in range(n):
        for j in range(i + 1):
            s = 0.0
            for k in range(j):
                s += low[i, k] * low[j, k]
            if i == j:
                low[i, j] = np.sqrt(a[i, i] - s)
            else:
                low[i, j] = (a[i, j] - s) / low[j, j]
    return low


@program(lambda n: (1.5, 1.2, positive(n, n), positive(n, n + 2)), affine=True)
def syrk(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


@program(lambda n: (positive(n + 3, n) + 4 * np.eye(n + 3, n),), affine=True)
def gram_schmidt(a):
    q, r = np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.dot(a[:, k], a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = np.dot(q[:, k], a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


@program(lambda n: (0.5 ** np.arange(1.0, n + 1) * positive(n),), affine=True)
def durbin(r):
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@program(lambda n: (n - 4, positive(n, n + 1)), affine=True)
def seidel(steps, a):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@program(
    lambda n: (positive(n, n + 1), positive(n, n + 1, seed=1), positive(n, n + 1, seed=2), positive(n)), affine=True
)
def fdtd(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@program(lambda n: (positive(n, n + 2), positive(n // 3 + 3, n // 3 + 3)), affine=True)
def convolution(image, kernel):
    k = kernel.shape[0]
    out = np.empty((image.shape[0] - k + 1, image.shape[1] - k + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + k, j : j + k] * kernel)
    return out


@program(lambda n: (positive(n, n) ** 4,), affine=True)
def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))


@program(lambda n: (letters(n, 0), letters(n + 3, 1)), affine=True)
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            elif a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1]
            else:
                table[i, j] = 1 + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return table[-1, -1]


@program(lambda n: (letters(n, 0), letters(n + 3, 1)), affine=True)
def common_subsequence_in_two_rows(a, b):
    previous, current = np.zeros(len(b) + 1, np.int32), np.zeros(len(b) + 1, np.int32)
    for x in a:
        for j, y in enumerate(b, 1):
            current[j] = previous[j - 1] + 1 if x == y else max(previous[j], current[j - 1])
        previous, current = current, previous
    return previous[-1]


@program(lambda n: (letters(n, 0) % 4,), affine=True)
def nussinov(bases):
    n = len(bases)
    table = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            if j - 1 >= 0:
                table[i, j] = max(table[i, j], table[i, j - 1])
            if j - 1 >= 0 and i + 1 < n:
                paired = 1 if i < j - 1 and bases[i] + bases[j] == 3 else 0
                table[i, j] = max(table[i, j], table[i + 1, j], table[i + 1, j - 1] + paired)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


@program(lambda n: (letters(n, 0).astype(int) - 95, positive(n), 2 * n))
def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values, strict=True):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


@program(csr)
def csr_product(starts, columns, values, x):
    y, z = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
        for k in range(starts[i], starts[i + 1]):
            z[i] += values[k] * x[columns[k]]
    return y, z


@program(lambda n: (np.linspace(-2, 1, n), np.linspace(-1, 1, n + 1), 3 * n), affine=True)
def mandelbrot(xs, ys, limit):
    counts = np.zeros((len(ys), len(xs)), np.int32)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            re = im = 0.0
            for count in range(limit):  # noqa: B007
                if re * re + im * im > 4:
                    break
                re, im = re * re - im * im + x, 2 * re * im + y
            counts[row, column] = count
    return counts


@program(lambda n: (dominant(n), positive(n), 1e-6))
def conjugate_gradients(a, b, tolerance):
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    old = r @ r
    for iteration in range(10 * len(b)):
        ap = a @ p
        alpha = old / (p @ ap)
        x += alpha * p
        r = r - alpha * ap
        new = r @ r
        if math.sqrt(new) < tolerance:
            return x, iteration
        p = r + new / old * p
        old = new
    raise RuntimeError("no convergence")


@program(lambda n: (positive(n, n), 1e-3), affine=True)
def jacobi_until_converged(u, tolerance):
    change, count = np.inf, 0
    while change > tolerance and count < 500:
        new = u.copy()
        new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        change = np.abs(new - u).max()
        u = new
        count += 1
    return u, count


@program(lambda n: (dominant(n), positive(n)), affine=True)
def power_iteration(a, v):
    for _ in range(100):
        w = a @ v
        w /= np.sqrt((w * w).sum())
        if np.abs(w - v).max() < 1e-6:
            break
        v = w
    return v


@program(lambda n: (n, positive(n + 5), positive(n + 5, seed=1)), affine=True)
def diffusion_in_two_buffers(steps, u, v):
    for _ in range(steps):
        v[1:-1] = (u[:-2] + u[1:-1] + u[2:]) / 3
        u, v = v, u
    return u


@program(lambda n: (positive(n + 5), n + n // 9), affine=True)
def wave_in_three_buffers(start, steps):
    old, now, new = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + 0.1 * (now[2:] - 2 * now[1:-1] + now[:-2])
        new[0] = new[-1] = 1
        old, now, new = now, new, old
    return now


def lorenz(state, sigma=10.0, rho=28.0):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])


@program(lambda n: (lorenz, positive(3), 0.01, n), affine=True)
def runge_kutta(f, y, dt, steps):
    path = np.empty((steps + 1, len(y)))
    path[0] = y
    for i in range(steps):
        k1 = f(y)
        k2 = f(y + dt / 2 * k1)
        k3 = f(y + dt / 2 * k2)
        k4 = f(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i + 1] = y
    return path


def pressure(p, source, sweeps):
    for _ in range(sweeps):
        old = p.copy()
        p[1:-1, 1:-1] = 0.25 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - source[1:-1, 1:-1])
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0
    return p


@program(lambda n: (positive(n, n), positive(n, n, seed=1), np.zeros((n, n)), n - 4, 0.01), affine=True)
def cavity(u, v, p, sweeps, dt):
    source, change, steps = np.zeros_like(u), 1, 0
    while change > 1e-3 and steps < 12:
        un, vn = u.copy(), v.copy()
        source[1:-1, 1:-1] = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / 2
        p = pressure(p, source, sweeps)
        u[1:-1, 1:-1] -= dt * (un[1:-1, 1:-1] * (un[1:-1, 1:-1] - un[1:-1, :-2]) + p[1:-1, 2:] - p[1:-1, :-2])
        v[1:-1, 1:-1] -= dt * (vn[1:-1, 1:-1] * (vn[1:-1, 1:-1] - vn[:-2, 1:-1]) + p[2:, 1:-1] - p[:-2, 1:-1])
        u[0, :], u[-1, :] = 0, 1
        change = np.abs(u - un).sum() / np.abs(u).sum()
        steps += 1
    return steps


@program(lambda n: (positive(n), 4 + positive(n), positive(n, seed=1), 9 * positive(n, seed=2)), affine=True)
def thomas(a, b, c, d):
    for i in range(1, len(d)):
        m = a[i] / b[i - 1]
        b[i] -= m * c[i - 1]
        d[i] -= m * d[i - 1]
    d[-1] /= b[-1]
    for i in reversed(range(len(d) - 1)):
        d[i] = (d[i] - c[i] * d[i + 1]) / b[i]
    return d


@program(lambda n: (positive(n, 5),), affine=True)
def condensed_distances(points):
    n, k = len(points), 0
    out = np.zeros((n * n, 2))
    for i in range(n):
        j = 0
        while j < n:
            out[k, 0] = ((points[i] - points[j]) ** 2).sum()
            j += 1
            k += 1
    return out


@program(lambda n: (positive(n),))
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


@program(lambda n: (np.sort(positive(n)), positive(n, seed=1)))
def binary_search(table, keys):
    def find(key):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        return low

    found = np.empty(len(keys), int)
    for k, key in enumerate(keys):
        found[k] = find(key)
    return found


@program(lambda n: (10 * n,))
def sieve(n):
    prime = np.ones(n, bool)
    prime[:2] = False
    for i in range(2, int(math.sqrt(n)) + 1):
        if prime[i]:
            for j in range(i * i, n, i):
                prime[j] = False
    return prime.sum()


@program(lambda n: (np.log(positive(n, 6)), np.log(positive(6, 6))))
def viterbi(emission, transition):
    steps, states = emission.shape
    back, score = np.zeros((steps, states), int), emission[0]
    for t in range(1, steps):
        options = score[:, None] + transition
        back[t] = options.argmax(axis=0)
        score = options.max(axis=0) + emission[t]
    path = np.empty(steps, int)
    path[-1] = score.argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


@pytest.mark.parametrize(("function", "arguments", "affine"), PROGRAMS)
def test_one_variant_serves_every_size(function, arguments, affine):
    jitted = check(function, *map(arguments, SIZES), opt=1, rtol=1e-7)
    assert jitted.cache_info().variants == 1
    if affine:
        graph = str(jitted.inspect(*arguments(SIZES[0])).graph)
        assert "IndexError" not in graph and "ValueError" not in graph
