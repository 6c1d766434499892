"""The conventions of `grad`, `vjp`, `stop_gradient` and `custom_vjp`, inside and outside `jit`."""

import collections
import inspect

import numpy as np
import pytest
from compare import assert_same
from differences import normal

import polyjit

Pair = collections.namedtuple("Pair", "a b")


def jit(function):
    return polyjit.jit(function, strict=True, opt=1)


def test_containers_argnums_and_aux():
    def f(params, count, scale, offset=0.0):
        total = (params["w"] * params["pair"].a).sum() * scale + params["pair"].b[0] * count + offset
        return total, {"count": count}

    w = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    params = {"w": w, "pair": Pair(np.float32(2), [0.5, None]), "unused": np.ones(2)}
    want = {"w": np.full_like(w, 6), "pair": Pair(np.float32(45), [np.float64(4), None]), "unused": np.zeros(2)}
    both = polyjit.value_and_grad(f, argnums=(0, -1), has_aux=True)
    inside = jit(lambda *args: polyjit.value_and_grad(f, (0, 2), has_aux=True)(*args, offset=1.0))
    for got in (both(params, 4, 3.0, offset=1.0), inside(params, 4, 3.0)):
        assert_same(got, ((np.float32(93), {"count": 4}), (want, np.float64(30))))
    assert_same(jit(polyjit.grad(f, has_aux=True))(params, 4, 3.0), (want, {"count": 4}))


def test_one_array_as_two_arguments_and_in_a_closure():
    def f(x):
        return polyjit.grad(lambda a, b: (a * b * b * x).sum(), (0, 1))(x, x)

    assert_same(jit(f)(np.array([2.0])), (np.array([8.0]), np.array([16.0])))


def test_nested_gradients_do_not_confuse_their_variables():
    assert polyjit.grad(lambda x: x * polyjit.grad(lambda y: x + y)(x))(3.0) == 1
    assert polyjit.grad(polyjit.grad(polyjit.grad(np.sin)))(0.0) == -1


def test_differentiated_arguments_are_copies_and_others_are_not():
    def f(x, seen):
        x *= x
        seen += x
        return seen.sum()

    x, seen = np.array([1.0, 3]), np.zeros(2)
    np.testing.assert_array_equal([polyjit.grad(f)(x, seen), x, seen], [[2, 6], [1, 3], [1, 9]])


def test_a_new_closure_each_time_is_not_stale():
    assert [polyjit.grad(lambda x, k=k: x * k[0])(1.0) for k in (np.ones(1), np.zeros(1))] == [1, 0]


def test_one_wrapper_serves_any_number_of_functions(monkeypatch):
    monkeypatch.setattr("polyjit.variants.MAX_VARIANTS", 2)
    monkeypatch.setattr("polyjit.extensions.eager.MAX_VARIANTS", 2)
    assert [polyjit.grad(lambda x, f=f: f(x))(0.0) for f in (np.sin, np.cos, np.exp)] == [1, 0, 1]


def test_a_pullback_keeps_the_values_that_it_was_made_with():
    def f(x, g):
        out, pullback = polyjit.vjp(lambda x: {"square": x * x, "exp": np.exp(x), "sign": x > 0}, x)
        x[:] = out["exp"][:] = -1
        return pullback({"square": g, "exp": g, "sign": None})[0], pullback({"square": g, "exp": None, "sign": None})[0]

    for run in (f, jit(f)):
        np.testing.assert_allclose(run(np.array([0.0, 1]), np.array([2.0, 1])), [[2, 2 + np.e], [0, 2]])


def test_outside_jit_a_pullback_is_of_the_values_at_vjp():
    pullbacks = []
    for k in (1.0, 2.0, 3.0):
        pullbacks.append(polyjit.vjp(lambda x: np.sin(k * x), 0.0)[1])  # noqa: B023
    assert [pullback(1.0)[0] for pullback in pullbacks] == [1, 2, 3]


def test_a_pullback_repeats_no_update_and_serves_any_size():
    def run(x, scale, g, steps):
        def f(x):
            for _ in range(steps):
                scale[...] += 1
                x = x * scale
            return x[x > 0].T

        pullback = polyjit.vjp(f, x)[1]
        scale *= 10
        return pullback(g)[0], pullback(2 * g)[0]

    compiled = jit(run)
    for shape, steps in (((2, 3), 12), ((5, 2), 13)):
        x, slope = np.asfortranarray(normal(*shape)), np.arange(2.0, steps + 2).prod()
        for function in (run, compiled):
            scale = np.ones(shape[1])
            got = function(x, scale, np.ones((x > 0).sum()), steps)
            np.testing.assert_array_equal(got, [slope * (x > 0), 2 * slope * (x > 0)])
            np.testing.assert_array_equal(scale, 10 * (steps + 1))
    assert compiled.cache_info().variants == 1


def test_stop_gradient():
    def f(x):
        held, count = polyjit.stop_gradient((x, 2))
        return (x * held * count + np.nextafter(held, 0)).sum()

    x = np.array([1.0, 3])
    assert_same(polyjit.value_and_grad(f)(x), (f(x), 2 * x))


@polyjit.custom_vjp
def clipped(x, limit):
    return x * 1


clipped.defvjp(lambda x, limit: (clipped(x, limit), limit), lambda limit, g: (np.clip(g, -limit, limit), None))


def test_custom_vjp_in_straight_code_and_in_a_loop():
    def f(x, limit, steps):
        y = clipped(x, limit)
        for i in range(steps):
            y = 10 * clipped(y, limit * (i + 2))
        return (y * np.array([1, 1e-4]) + clipped(x.T, 0.25)).sum()

    x = np.ones(2)
    assert jit(f)(x, 0.5, 3) == f(x, 0.5, 3)
    dx, dlimit = jit(polyjit.grad(f, (0, 1)))(x, 0.5, 3)
    np.testing.assert_allclose([*dx, dlimit], [0.75, 0.35, 0])


def test_custom_vjp_defined_inside_jit_with_fixed_arguments_and_second_order():
    def f(x):
        def rounded(name, x):
            return np.floor(x)

        rounded = polyjit.custom_vjp(rounded, nondiff_argnums=(0,))
        rounded.defvjp(lambda name, x: (rounded(name, x), x), lambda name, x, g: (g * x * x * len(name),))
        slope = polyjit.grad(lambda x: rounded("ab", x))
        return rounded("", x), slope(x), polyjit.grad(slope)(x)

    assert jit(f)(np.float64(2.5)) == (2, 12.5, 10)


def test_custom_vjp_may_not_hide_a_differentiated_value():
    def f(x):
        scaled = polyjit.custom_vjp(lambda y: y * x)
        scaled.defvjp(lambda y: (y * x, None), lambda _, g: (g,))
        return scaled(2.0)

    with pytest.raises(polyjit.CompileError, match="pass it as an argument"):
        polyjit.grad(f)(1.0)


def test_what_has_no_derivative_is_an_error_with_its_line():
    def f(x):
        y = np.nextafter(x, 1)
        return y.sum()

    line = inspect.getsourcelines(f)[1] + 1
    for run in (polyjit.grad(f), polyjit.jit(polyjit.grad(f))):
        with pytest.raises(polyjit.CompileError, match=f"interface.py:{line}: `nextafter` has no derivative"):
            run(normal(3))


def test_code_that_cannot_be_compiled_is_an_error_with_its_line():
    def f(x):
        return x * len(np.random.bytes(1))

    line = inspect.getsourcelines(f)[1] + 1
    with pytest.raises(polyjit.CompileError, match=rf"interface.py:{line}: .*RandomState\.bytes"):
        polyjit.grad(f)(1.0)


def wrong_shape(x):
    first = polyjit.custom_vjp(lambda x: x[0])
    first.defvjp(lambda x: (x[0], None), lambda _, g: (g,))
    return first(x)


@pytest.mark.parametrize(
    ("function", "args", "error", "message"),
    [
        (polyjit.grad(lambda x: x.sum()), (np.arange(3),), TypeError, "must be floats.*int64"),
        (polyjit.grad(lambda x: x * 2.0), (3,), TypeError, "must be floats.*int"),
        (polyjit.grad(lambda x: x), (np.ones(3),), TypeError, r"returns float64 of shape \(3,\)"),
        (polyjit.grad(lambda x: x.argmax()), (np.ones(3),), TypeError, "returns int64"),
        (polyjit.grad(lambda x: x, has_aux=True), (1.0,), TypeError, "must return a pair"),
        (polyjit.grad(lambda x: x, 1), (1.0,), TypeError, "1 positional"),
        (polyjit.grad(lambda x: x, (0, -1)), (1.0,), ValueError, "twice"),
        (polyjit.grad(lambda x: x @ x[1:]), (np.ones(3),), ValueError, "differ in"),
        (polyjit.grad(polyjit.custom_vjp(np.sin)), (1.0,), TypeError, "defvjp"),
        (polyjit.grad(wrong_shape), (np.ones(3),), ValueError, r"`bwd` must have the shape \(3,\)"),
    ],
)
def test_misuse(function, args, error, message):
    for run in (function, polyjit.jit(function)):
        with pytest.raises(error, match=message):
            run(*args)


def test_float16():
    def f(x, index):
        return clipped(x * x, 1.5)[index].sum()

    x = np.array([1, 2, 3], np.float16)
    assert_same(jit(polyjit.grad(f))(x, np.array([0, 2, 2])), np.array([2, 0, 9], np.float16))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.view(np.int64).view(float).sum(), "`bitcast` has no derivative"),
        (lambda x: np.linalg.eigh(x)[0].sum(), "`linalg.eigh` has no derivative"),
    ],
)
def test_no_detour_gives_a_silent_zero(function, message):
    with pytest.raises(polyjit.CompileError, match=message):
        polyjit.grad(function)(np.eye(2))


def test_a_write_by_a_custom_gradient_is_not_dropped():
    seen = np.zeros(3)

    def backward(_, g):
        seen[:] = g
        return (g,)

    watched = polyjit.custom_vjp(lambda x: x)
    watched.defvjp(lambda x: (x, None), backward)
    with pytest.raises(polyjit.CompileError, match="`bwd` writes"):
        polyjit.grad(lambda x: watched(x).sum())(np.ones(3))
