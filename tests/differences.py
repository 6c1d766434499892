"""Holds gradients to finite differences of the plain NumPy function."""

import copy

import numpy as np

import polyjit


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def float_positions(args):
    return tuple(k for k, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f")


def numerical(function, args, position, step=1e-6):
    """Central differences by each element of one argument."""
    point = np.array(args[position], float)

    def at(index, offset):
        moved = point.copy()
        moved[index] += offset
        given = copy.deepcopy(list(args))
        given[position] = moved if isinstance(args[position], np.ndarray) else float(moved)
        return function(*given)

    slopes = [(at(index, step) - at(index, -step)) / (2 * step) for index in np.ndindex(point.shape)]
    return np.reshape(slopes, point.shape)


def check_gradient(function, *calls, opt=1, tolerance=1e-6):
    """Compare the value, and the gradient by every float argument, on one jitted function; and return that."""
    positions = float_positions(calls[0])
    jitted = polyjit.jit(polyjit.value_and_grad(function, positions), strict=True, opt=opt)
    for args in calls:
        value, gradients = jitted(*copy.deepcopy(args))
        np.testing.assert_allclose(value, function(*copy.deepcopy(args)), rtol=1e-10, atol=1e-12)
        for position, got in zip(positions, gradients, strict=True):
            want = numerical(function, args, position)
            scale = max(1, abs(value), np.abs(want).max(initial=0))
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=f"argument {position}")
    return jitted
