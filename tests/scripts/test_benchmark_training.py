"""The benchmark's training step, at a small size."""

import numpy as np

import polyjit
from bench import training


def test_the_gradient_of_the_transformer():
    params, _, _, tokens, targets = training.training_args(2, 3, 8, 5, layers=1, dtype=np.float64)
    gradients = polyjit.jit(polyjit.grad(training.loss), strict=True, opt=1)(params, tokens, targets)
    rng = np.random.default_rng(0)
    for weight, gradient in zip(training.leaves(params), training.leaves(gradients), strict=True):
        step = 1e-6 * rng.standard_normal(weight.shape)
        weight += step
        above = training.loss(params, tokens, targets)
        weight -= 2 * step
        below = training.loss(params, tokens, targets)
        weight += step
        np.testing.assert_allclose((gradient * step).sum(), (above - below) / 2, rtol=1e-5)
