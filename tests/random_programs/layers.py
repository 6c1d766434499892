"""A loop that capture unrolls, around products: the layers and heads of a model, which share their code."""

from random import Random

from tests.random_programs.program import Parameter, Program

PRODUCTS = ["h = h @ w", "h = h + (h % 7) @ w.T", "h = (h @ w + y) % 11", "h = y @ (h.T @ y) - h @ w"]
STEPS = [
    "h = h - h.max(axis=0)",
    "h = h * h.sum(axis=1, keepdims=True) + u",
    "h = np.maximum(h, y)[::-1]",
    "h = h + h[rows]",
    "h[1:] += h[:-1]",
    "h = np.cumsum(h, axis=1) + shift",
    "y += h",
    "y[:, at % m] = h.min(axis=1)",
    "u[:] = u + h[0]",
    "total = total + h.sum()",
    "kept.append(h.sum(axis=0))",
    "kept.append(h)",
    "h = h + at",
    "h = h + sum((h[:, k : k + m - 2] @ y[:, 2 - k : m - k].T).max(axis=1) for k in (0, 1, 2))[:, None]",
    "old, h = h, h + old",
    "if h[0, 0] > 0:\n    h = h + 1",
]


def generate(rng: Random) -> Program:
    """With integers, whose sums are the same in any order."""
    dtype = rng.choice(["int32", "int64"])
    shapes = {"x": "nm", "y": "nm", "q": "mm", "r": "mm", "s": "mm", "a": "m", "b": "m"}
    parameters = [Parameter(name, dtype, axes) for name, axes in shapes.items()]
    count = rng.randint(4, 7)
    layers = ", ".join(f"({rng.choice('qrs')}, {rng.choice('ab')})" for _ in range(count))
    steps = [*rng.sample(PRODUCTS, rng.randint(1, 2)), *rng.sample(STEPS, rng.randint(1, 4))]
    rng.shuffle(steps)
    lines = [
        "m, h, old, shift, total, kept = x.shape[1], x + 1, x, x.sum(axis=0), np.int64(0), []",
        f"for at, (w, u) in enumerate([{layers}]):",
        *(f"    {line}" for step in steps for line in step.splitlines()),
    ]
    results = ("h", "total", *["*kept"] * (rng.random() < 0.7))
    return Program((*parameters, Parameter("rows", "int64", "n", indexes="n")), tuple(lines), results)
