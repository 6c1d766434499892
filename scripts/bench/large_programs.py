"""Programs whose first call is long. Each entry of `PROGRAMS` gives a function and its arguments."""

import linecache

import numpy as np

import polyjit
from bench.workloads import softmax


def normal(*shape):
    return (0.1 * np.random.default_rng(shape).standard_normal(shape)).astype(np.float32)


def norm(x, gain):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def head(q, k, v):
    scores = q @ k.T / 8 - 1e9 * np.triu(np.ones((len(q), len(q)), q.dtype), 1)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def model(layers, x, heads):
    for p in layers:
        parts = [np.split(norm(x, p["g1"]) @ p[name], heads, axis=1) for name in "qkv"]
        x = x + np.hstack([head(*qkv) for qkv in zip(*parts, strict=True)]) @ p["o"]
        x = x + np.tanh(norm(x, p["g2"]) @ p["up"]) @ p["down"]
    return x


def layers(count, d):
    shapes = dict.fromkeys("qkvo", (d, d)) | {"g1": (d,), "g2": (d,), "up": (d, 4 * d), "down": (4 * d, d)}
    return [{name: normal(*shape) for name, shape in shapes.items()} for _ in range(count)]


def riccati(a, b, q, r):
    x = q
    for _ in range(50):
        gain = np.linalg.solve(r + b.T @ x @ b, b.T @ x @ a)
        new = a.T @ x @ a - a.T @ x @ b @ gain + q
        if np.abs(new - x).max() < 1e-6:
            break
        x = new
    return x, a - b @ gain


def generated_jacobian(stores):
    """As a computer algebra system writes one."""
    terms = (f"    j[{k * 7 % 60}, {k * 13 % 59}] += y[{k % 53}] * y[{k * 3 % 47}]\n" for k in range(stores))
    lines, file = ["def jacobian(y):\n", "    j = np.zeros((60, 60))\n", *terms, "    return j\n"], "<jacobian>"
    linecache.cache[file] = (0, None, lines, file)
    namespace = {"np": np}
    exec(compile("".join(lines), file, "exec"), namespace)
    return namespace["jacobian"]


def joined(parts):
    return np.concatenate([p * 2 for p in parts])


def loss(layers, x, heads):
    return (model(layers, x, heads) ** 2).mean()


PROGRAMS = {
    "softmax": lambda: (softmax, normal(500, 700)),
    "transformer": lambda: (model, layers(12, 192), normal(64, 192), 12),
    "gradient": lambda: (polyjit.grad(loss), layers(2, 64), normal(64, 64), 2),
    "matrix_equation": lambda: (riccati, normal(30, 30), normal(30, 7), np.eye(30, dtype="f"), np.eye(7, dtype="f")),
    "generated_jacobian": lambda: (generated_jacobian(2000), normal(60)),
    "many_parts": lambda: (joined, [normal(9 + k) for k in range(100)]),
}
