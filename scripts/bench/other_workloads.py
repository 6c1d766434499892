"""Workloads of other kinds, at sizes that no vector or tile divides."""

import numpy as np

from bench.workloads import integers, normal, softmax


def grayscale(image):
    return (0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]).astype(np.uint8)


def unit_vectors(v):
    return v / np.sqrt((v * v).sum(axis=1, keepdims=True))


def symmetrise(a):
    return 0.5 * (a + a.T)


def black_scholes_terms(spot, strike, years):
    spread = 0.3 * np.sqrt(years)
    d1 = (np.log(spot / strike) + 0.095 * years) / spread
    return spot / (1 + np.exp(-1.702 * d1)) - strike * np.exp(-0.05 * years) / (1 + np.exp(-1.702 * (d1 - spread)))


def batch_norm(x, gain):
    mean = x.mean(axis=(0, 2, 3), keepdims=True)
    return (x - mean) / np.sqrt(x.var(axis=(0, 2, 3), keepdims=True) + 1e-5) * gain[:, None, None]


def max_pool(x):
    batch, height, width = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2).max(axis=(2, 4))


def life(cells):
    rows = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
    around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - cells
    return ((around == 3) | ((around == 2) & (cells == 1))).astype(np.uint8)


def logistic_gradient(x, y, w):
    return x.T @ (1 / (1 + np.exp(-(x @ w))) - y) / len(y)


def min_plus(a, b):
    return (a[:, :, None] + b[None, :, :]).min(axis=1)


def causal_attention(q, k, v):
    position = np.arange(q.shape[1])
    scores = np.where(position[:, None] >= position, q @ np.swapaxes(k, 1, 2) * 0.15, -np.inf)
    return softmax(scores) @ v


def separable_blur(image, taps):
    height, width = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    rows = sum(taps[k] * image[:, k : k + width] for k in range(len(taps)))
    return sum(taps[k] * rows[k : k + height] for k in range(len(taps)))


def plane_means(x):
    return x.mean(axis=(2, 3))


def short_row_sums(x):
    return x.sum(axis=1)


def bilinear_sampling(image, y, x):
    top, left = y.astype(np.int64), x.astype(np.int64)
    down, across = y - np.floor(y), x - np.floor(x)
    upper = image[top, left] * (1 - across) + image[top, left + 1] * across
    lower = image[top + 1, left] * (1 - across) + image[top + 1, left + 1] * across
    return upper * (1 - down) + lower * down


WORKLOADS = {
    "grayscale": (grayscale, lambda: (integers(256, 1079, 1921, 3).astype(np.uint8),)),
    "unit_vectors": (unit_vectors, lambda: (normal(1_000_003, 3),)),
    "symmetrise": (symmetrise, lambda: (normal(1999, 1999),)),
    "black_scholes_terms": (
        black_scholes_terms,
        lambda: tuple(1 + abs(normal(1_000_003, dtype=float, seed=s)) for s in range(3)),
    ),
    "batch_norm": (batch_norm, lambda: (normal(31, 67, 29, 29), normal(67))),
    "max_pool": (max_pool, lambda: (normal(67, 222, 218),)),
    "life": (life, lambda: (integers(2, 2001, 1999).astype(np.uint8),)),
    "logistic_gradient": (logistic_gradient, lambda: (normal(20_011, 301), normal(20_011), normal(301) / 17)),
    "min_plus": (min_plus, lambda: (normal(301, 299), normal(299, 303))),
    "causal_attention": (causal_attention, lambda: tuple(normal(7, 777, 48, seed=s) for s in range(3))),
    "separable_blur": (separable_blur, lambda: (normal(1999, 2003), normal(9))),
    "plane_means": (plane_means, lambda: (normal(63, 1001, 7, 7),)),
    "short_row_sums": (short_row_sums, lambda: (normal(100_003, 30),)),
    "bilinear_sampling": (
        bilinear_sampling,
        lambda: (normal(501, 503), *(abs(normal(1_000_003, seed=s)) * 300 % 499 for s in range(2))),
    ),
}
