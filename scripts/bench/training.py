"""A training step of a small transformer, and a draw of random numbers.

`WORKLOADS[name]` is `(function, make_args)`, as in `bench.workloads`. Both call polyjit, so the peers run
forms of their own.
"""

import numpy as np

import polyjit

F32 = np.float32


def layernorm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * gain + bias


def attention(x, layer, heads):
    batch, length, width = x.shape
    q, k, v = [(x @ layer[name]).reshape(batch, length, heads, -1).swapaxes(1, 2) for name in ("wq", "wk", "wv")]
    scores = q @ k.swapaxes(2, 3) * (width // heads) ** -0.5
    scores = np.where(np.arange(length)[:, None] >= np.arange(length), scores, -1e9)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    mixed = weights / weights.sum(axis=-1, keepdims=True) @ v
    return mixed.swapaxes(1, 2).reshape(batch, length, width) @ layer["wo"]


def loss(params, tokens, targets, heads=4):
    x = params["embedding"][tokens] + params["positions"][: tokens.shape[1]]
    for layer in params["layers"]:
        x = x + attention(layernorm(x, layer["gain1"], layer["bias1"]), layer, heads)
        hidden = layernorm(x, layer["gain2"], layer["bias2"]) @ layer["w1"] + layer["b1"]
        x = x + np.maximum(hidden, 0) @ layer["w2"]
    logits = layernorm(x, params["gain"], params["bias"]) @ params["unembedding"]
    shifted = logits - logits.max(axis=-1, keepdims=True)
    chosen = np.take_along_axis(shifted, targets[..., None], axis=-1)[..., 0]
    return (np.log(np.exp(shifted).sum(axis=-1)) - chosen).mean()


def leaves(tree):
    """Dicts go by sorted keys, as in JAX."""
    if isinstance(tree, dict):
        return leaves([tree[key] for key in sorted(tree)])
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, list) else [tree]


def adam(params, gradients, means, squares):
    for weight, gradient, mean, square in zip(*map(leaves, (params, gradients, means, squares)), strict=True):
        mean[...] = 0.9 * mean + 0.1 * gradient
        square[...] = 0.999 * square + 0.001 * gradient * gradient
        weight -= 1e-3 * mean / (np.sqrt(square) + 1e-8)


def training_step(params, means, squares, tokens, targets):
    value, gradients = polyjit.value_and_grad(loss)(params, tokens, targets)
    adam(params, gradients, means, squares)
    return value


def training_args(batch=16, length=128, width=128, vocabulary=2048, layers=2, dtype=F32):
    rng = np.random.default_rng(0)

    def model(make):
        def layer():
            square = {name: make(width, width) for name in ("wq", "wk", "wv", "wo")}
            vectors = {name: make(width) for name in ("gain1", "bias1", "gain2", "bias2")}
            hidden = {"w1": make(width, 4 * width), "b1": make(4 * width), "w2": make(4 * width, width)}
            return square | vectors | hidden

        return {
            "embedding": make(vocabulary, width),
            "positions": make(length, width),
            "layers": [layer() for _ in range(layers)],
            "gain": make(width),
            "bias": make(width),
            "unembedding": make(width, vocabulary),
        }

    def weights(*shape):
        return (rng.standard_normal(shape) / np.sqrt(width if len(shape) > 1 else 1)).astype(dtype)

    def zeros(*shape):
        return np.zeros(shape, dtype)

    def small(*shape):  # as after some steps: from zero, Adam would turn rounding noise into whole steps
        return np.full(shape, 1e-4, dtype)

    tokens = rng.integers(0, vocabulary, (batch, length + 1))
    return model(weights), model(zeros), model(small), tokens[:, :-1].copy(), tokens[:, 1:].copy()


def uniform(key, count):
    return polyjit.random.uniform(key, count)


WORKLOADS = {
    "training_step": (training_step, training_args),
    "uniform": (uniform, lambda: (polyjit.random.key(0), 4_000_000)),
}

_GENERATOR = np.random.default_rng(0)
# Its numbers are other ones, so they cannot be compared. NumPy has no form of the training step.
NUMPY_FORMS = {"uniform": lambda key, count: _GENERATOR.random(count)}


def jax_training_step(params, means, squares, tokens, targets):
    """The loss and the new state, for `jax.jit(..., donate_argnums=(0, 1, 2))` with this module's `np` rebound."""
    import jax

    value, gradients = jax.value_and_grad(loss)(params, tokens, targets)
    means = jax.tree.map(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda square, g: 0.999 * square + 0.001 * g * g, squares, gradients)
    params = jax.tree.map(lambda w, mean, square: w - 1e-3 * mean / (np.sqrt(square) + 1e-8), params, means, squares)
    return value, (params, means, squares)
