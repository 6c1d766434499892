"""Holds derivatives to finite differences of the plain NumPy function."""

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


def like(model, seed):
    """Random numbers of the same shape and kind."""
    real, imag = (normal(*np.shape(model), seed=seed + k) for k in (100, 200))
    return real + 1j * imag if np.iscomplexobj(model) else real


def check_both_modes(function, *calls, opt=1, tolerance=1e-6, reverse=True):
    """Compare `jvp` with a difference along a random direction, and `vjp` with `jvp`, for a tuple of results."""
    positions = [k for k, arg in enumerate(calls[0]) if np.asarray(arg).dtype.kind in "fc"]

    def of_chosen(args):
        return lambda *chosen: function(
            *[chosen[positions.index(k)] if k in positions else a for k, a in enumerate(args)]
        )

    def derivatives(args, direction, weights):
        primals = [args[k] for k in positions]
        pulled = polyjit.vjp(of_chosen(args), *primals)[1](weights) if reverse else None
        return *polyjit.jvp(of_chosen(args), primals, direction), pulled

    jitted = polyjit.jit(derivatives, strict=True, opt=opt)
    for args in calls:
        direction = [like(args[k], k) for k in positions]

        def at(step, args=args, direction=direction):
            return of_chosen(copy.deepcopy(args))(
                *(args[k] + step * d for k, d in zip(positions, direction, strict=True))
            )

        weights = tuple(like(value, 7) for value in at(0))
        values, tangents, pulled = jitted(copy.deepcopy(args), direction, weights)
        for k, (value, tangent, want, after, before) in enumerate(
            zip(values, tangents, at(0), at(1e-6), at(-1e-6), strict=True)
        ):
            slope = (after - before) / 2e-6
            scale = max(1, np.abs(want).max(initial=0), np.abs(slope).max(initial=0))
            np.testing.assert_allclose(value, want, rtol=1e-10, atol=1e-12)
            np.testing.assert_allclose(
                tangent, slope, rtol=0, atol=tolerance * scale, strict=True, err_msg=f"result {k}"
            )
        if reverse:
            assert [g.dtype for g in pulled] == [np.asarray(d).dtype for d in direction]
            np.testing.assert_allclose(pairing(pulled, direction), pairing(weights, tangents), rtol=1e-9, atol=1e-10)
    return jitted


def pairing(cotangents, tangents):
    """Without a conjugate, as in JAX."""
    return sum((g * t).real.sum() for g, t in zip(cotangents, tangents, strict=True))
