"""Functional forms of the workloads that assign to arrays, which JAX forbids."""

import jax
import jax.numpy as jnp


def adam_step(weight, grad, m, v):
    m = 0.9 * m + 0.1 * grad
    v = 0.999 * v + 0.001 * grad * grad
    return weight - 1e-3 * m / (jnp.sqrt(v) + 1e-8), m, v


def embedding_gradient(table_grad, tokens, grad):
    return (table_grad.at[tokens].add(grad * 0.5),)


def heat(steps, u, w):
    def sweep(a, b):
        return b.at[1:-1, 1:-1].set(0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]))

    def step(_, grids):
        u, w = grids
        w = sweep(u, w)
        return sweep(w, u), w

    return jax.lax.fori_loop(0, steps, step, (u, w))


def forward_substitution(lower, b):
    def step(i, x):
        return x.at[i].set((b[i] - lower[i] @ x) / lower[i, i])

    return jax.lax.fori_loop(0, b.shape[0], step, jnp.zeros_like(b))


# Workload -> its form, and the positions of the arguments that the results replace.
FORMS = {
    "adam_step": (adam_step, (0, 2, 3)),
    "embedding_gradient": (embedding_gradient, (0,)),
    "heat": (heat, (1, 2)),
    "forward_substitution": (forward_substitution, ()),
}
