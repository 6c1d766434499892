"""The speed workloads: plain NumPy functions, each with a builder for its arguments.

`WORKLOADS[name]` is `(function, make_args)`; `make_args()` returns fresh, seeded arguments.
"""

import numpy as np

F32 = np.float32


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def softmax_columns(x):
    e = np.exp(x - x.max(axis=0, keepdims=True))
    return e / e.sum(axis=0, keepdims=True)


def layernorm(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    return gain * (x - mean) / np.sqrt(variance + 1e-5) + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def column_moments(x):
    return x.mean(axis=0), x.std(axis=0), x.min(axis=0), x.max(axis=0)


def cross_entropy(logits, labels):
    top = logits.max(axis=1, keepdims=True)
    log_total = np.log(np.exp(logits - top).sum(axis=1)) + top[:, 0]
    return (log_total - logits[np.arange(logits.shape[0]), labels]).mean()


def embed_and_norm(tokens, table, positions):
    x = table[tokens] + positions[: tokens.shape[1]]
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-6)


def rope(x, cos, sin):
    even, odd = x[..., 0::2], x[..., 1::2]
    pairs = np.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1)
    return pairs.reshape(x.shape)


def attention(q, k, v):
    return softmax(q @ np.swapaxes(k, -1, -2) * 0.125) @ v


def mlp(x, w1, b1, w2, b2):
    return np.maximum(x @ w1 + b1, 0) @ w2 + b2


def matmul(a, b):
    return a @ b


def nearest_centroid(points, centroids):
    return ((points[:, None, :] - centroids[None, :, :]) ** 2).sum(axis=-1).argmin(axis=1)


def nbody_acceleration(position, mass):
    delta = position[None, :, :] - position[:, None, :]
    inverse_cube = ((delta * delta).sum(axis=-1) + 0.01) ** -1.5
    return (delta * (inverse_cube * mass)[:, :, None]).sum(axis=1)


def haversine(lat1, lon1, lat2, lon2):
    a = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * 6371.0 * np.arcsin(np.sqrt(a))


def box3(a):
    rows = a[:-2] + a[1:-1] + a[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


def harris(image):
    dx = image[1:-1, 2:] - image[1:-1, :-2]
    dy = image[2:, 1:-1] - image[:-2, 1:-1]
    xx, yy, xy = box3(dx * dx), box3(dy * dy), box3(dx * dy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


def adam_step(weight, grad, m, v):
    m[:] = 0.9 * m + 0.1 * grad
    v[:] = 0.999 * v + 0.001 * grad * grad
    weight -= 1e-3 * m / (np.sqrt(v) + 1e-8)


def embedding_gradient(table_grad, tokens, grad):
    np.add.at(table_grad, tokens, grad * 0.5)


def heat(steps, u, w):
    for _ in range(steps):
        w[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = 0.25 * (w[:-2, 1:-1] + w[2:, 1:-1] + w[1:-1, :-2] + w[1:-1, 2:])


def forward_substitution(lower, b):
    x = np.zeros_like(b)
    for i in range(b.shape[0]):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def normal(*shape, dtype=F32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(high, *shape):
    return np.random.default_rng(high).integers(0, high, shape)


WORKLOADS = {
    "softmax": (softmax, lambda: (normal(4096, 1024),)),
    "softmax_columns": (softmax_columns, lambda: (normal(1024, 4096),)),
    "softmax_tiny": (softmax, lambda: (normal(3, 3),)),
    "layernorm": (layernorm, lambda: (normal(4096, 768), normal(768), normal(768, seed=1))),
    "gelu": (gelu, lambda: (normal(1024, 3072),)),
    "column_moments": (column_moments, lambda: (normal(50_000, 128, dtype=float),)),
    "cross_entropy": (cross_entropy, lambda: (normal(512, 32_000), integers(32_000, 512))),
    "embed_and_norm": (
        embed_and_norm,
        lambda: (integers(32_000, 8, 512), normal(32_000, 768), normal(1024, 768)),
    ),
    "rope": (rope, lambda: (normal(32, 1024, 128), normal(1024, 64), normal(1024, 64, seed=1))),
    "attention": (attention, lambda: tuple(normal(12, 1024, 64, seed=s) for s in range(3))),
    "mlp": (
        mlp,
        lambda: (normal(512, 768), normal(768, 3072) / 28, normal(3072), normal(3072, 768) / 55, normal(768)),
    ),
    "matmul": (matmul, lambda: (normal(1024, 1024), normal(1024, 1024, seed=1))),
    "nearest_centroid": (
        nearest_centroid,
        lambda: (normal(20_000, 32, dtype=float), normal(64, 32, dtype=float)),
    ),
    "nbody_acceleration": (
        nbody_acceleration,
        lambda: (normal(2000, 3, dtype=float), abs(normal(2000, dtype=float))),
    ),
    "haversine": (haversine, lambda: tuple(normal(2_000_000, dtype=float, seed=s) / 4 for s in range(4))),
    "harris": (harris, lambda: (normal(2048, 2048),)),
    "adam_step": (
        adam_step,
        lambda: (*(normal(4_000_000, seed=s) for s in range(3)), normal(4_000_000, seed=3) ** 2),
    ),
    "embedding_gradient": (
        embedding_gradient,
        lambda: (np.zeros((8000, 256), F32), integers(8000, 16_384), normal(16_384, 256)),
    ),
    "heat": (heat, lambda: (20, normal(2048, 2048, dtype=float), normal(2048, 2048, dtype=float, seed=1))),
    "forward_substitution": (
        forward_substitution,
        lambda: (np.tril(normal(1000, 1000, dtype=float)) + 100 * np.eye(1000), normal(1000, dtype=float)),
    ),
}
