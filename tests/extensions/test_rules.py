"""Rewrite rules, `Program.find`, and the matcher under both."""

import inspect
import pickle

import numpy as np
import pytest
from differences import normal

import polyjit
from polyjit.ir.dtypes import FLOAT64
from polyjit.ir.graph import Node
from polyjit.ir.origin import Origin
from polyjit.transforms.match import Pattern, matches


def rewritten(function, *rules):
    return polyjit.jit(function, strict=True, opt=1, rules=rules)


def program_of(function, *args):
    return rewritten(function).inspect(*args)


def names(match):
    return {wildcard: binding.name for wildcard, binding in match.bindings.items()}


@polyjit.rule(lambda x: np.log(1 + np.exp(x)))
def softplus(x):
    return np.logaddexp(0, x)


def test_the_matcher_backtracks_across_operands():
    def node(function, *args):
        return Node("map", args, FLOAT64, (), Origin("", 0), function=function)

    a, b, c = node("a"), node("b"), node("c")
    x, y, z = Pattern(), Pattern(), Pattern()
    pattern = Pattern("map", "subtract", (Pattern("map", "add", (x, y)), Pattern("map", "multiply", (z, x))))
    (found,) = matches(pattern, node("subtract", node("add", a, b), node("multiply", b, c)))
    assert (found[x], found[y], found[z]) == (b, a, c)
    assert not list(matches(pattern, node("subtract", node("multiply", b, c), node("add", a, b))))


def test_a_rule_applies_at_any_rank_dtype_and_layout_and_inside_loops():
    def f(x, y, steps):
        for _ in range(steps):
            y = np.log(np.exp(y) + 1) - 1
        return np.log(1 + np.exp(x)), np.log(np.exp(2 * x.T[1:]) + 1), np.log(1 + np.exp(x[0, 0])), y

    x, y = np.array([[800, -2], [1, 900]], np.float32), np.array([1000.0, 0, -3])
    soft = softplus.__wrapped__
    want = soft(x), soft(2 * x.T[1:]), soft(x[0, 0]), soft(soft(y) - 1) - 1
    for got, expected in zip(rewritten(f, softplus)(x, y, 2), want, strict=True):
        assert (type(got), got.dtype) == (type(expected), expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_find_gives_bindings_and_lines():
    def f(a, b):
        shifted = a + 1
        squashed = np.tanh(shifted)
        return squashed * shifted, a * np.tanh(b), b[1:] * np.tanh(b[1:]), b[1:] * np.tanh(b[:-1])

    first = inspect.getsourcelines(f)[1]
    found = program_of(f, normal(2, 5), normal(5)).find(lambda x: x * np.tanh(x))
    assert [(names(match), match.bindings["x"].shape) for match in found] == [
        ({"x": "shifted"}, (2, 5)),
        ({"x": "b"}, (4,)),
    ]
    assert found[0].lines == ((__file__, first + 2), (__file__, first + 3))
    assert (found[0].file, found[0].line) == (__file__, first + 3)


def test_repeats_constants_axes_slices_and_conditions():
    def f(a, b, c):
        return (b + a) * (c + b), a * 2, b * 3, a - a.max(axis=1, keepdims=True), b - b.max(axis=0), c[1:] - c[:-1]

    find = program_of(f, normal(4, 4), normal(4, 4, seed=1), normal(4)).find
    assert [match.bindings["x"].name for match in find(lambda x, y, z: (x + y) * (x + z))] == ["b"]
    assert find(lambda x, y: (x + y) * (x + y)) == []
    assert list(map(names, find(lambda x: 3 * x))) == [{"x": "b"}]
    assert list(map(names, find(lambda x: x - np.max(x, -1, keepdims=True)))) == [{"x": "a"}]
    assert list(map(names, find(lambda x: np.diff(x)))) == [{"x": "c"}]
    assert find(lambda x: x[:-1] - x[1:]) == []
    (match,) = find(lambda x, k: x * k, when=lambda x, k: k.ndim == 0 and k < 2.5)
    assert (match.bindings["x"].name, match.bindings["k"].value) == ("a", 2)


def test_products_and_gathers():
    def f(table, tokens, w, bias):
        x = table[tokens]
        return bias + x @ w

    find = program_of(f, normal(9, 5), np.array([[1, 2, 3]] * 2), normal(5, 7), normal(7)).find
    (match,) = find(lambda a, b, c: a @ b + c)
    assert [binding.shape for binding in match.bindings.values()] == [(2, 3, 5), (5, 7), (7,)]
    assert list(map(names, find(lambda a, index: a[index]))) == [{"a": "table", "index": "tokens"}]


def rotary(x):
    half = x.shape[-1] // 2
    frequencies = 10000.0 ** (-np.arange(half) / half)
    angles = np.arange(x.shape[-2])[:, None] * frequencies
    cos, sin = np.cos(angles), np.sin(angles)
    x1, x2 = x[..., :half], x[..., half:]
    return np.concatenate([x1 * cos - x2 * sin, x1 * sin + x2 * cos], axis=-1)


def test_a_rotary_embedding():
    def model(q, k):
        def rotate(h, base):
            d = h.shape[-1] // 2
            theta = base ** (-np.arange(d) / d) * np.arange(h.shape[-2])[:, None]
            low, high = h[..., :d], h[..., d:]
            return np.concatenate(
                [np.cos(theta) * low - np.sin(theta) * high, high * np.cos(theta) + low * np.sin(theta)], -1
            )

        heads = q.reshape(q.shape[0], 2, -1).transpose(1, 0, 2)
        return rotate(heads, 10000.0), rotate(k, 10000.0), rotate(k + 1, 500.0)

    q, k = normal(5, 12), normal(3, 8)
    found = program_of(model, q, k).find(rotary)
    assert [match.bindings["x"].shape for match in found] == [(2, 5, 6), (3, 8)]

    heads, second, untouched = rewritten(model, polyjit.rule(rotary)(lambda x: -x))(q, k)
    np.testing.assert_array_equal(heads, -q.reshape(5, 2, 6).transpose(1, 0, 2))
    np.testing.assert_array_equal(second, -k)
    np.testing.assert_allclose(untouched, model(q, k)[2])


def test_several_outputs():
    @polyjit.rule(lambda x: (np.sin(x), np.cos(x)))
    def exchanged(x):
        return x + 1, x + 2

    def f(a, b):
        early = np.cos(a) * 10
        return early, np.sin(a), np.sin(b)

    a, b = normal(3), normal(3, seed=1)
    np.testing.assert_allclose(rewritten(f, exchanged)(a, b), [(a + 2) * 10, a + 1, np.sin(b)])


def test_a_replacement_sees_an_array_as_it_was_when_it_was_read():
    @polyjit.rule(lambda x: np.sqrt(np.abs(x)))
    def tripled(x):
        return x * 3

    def f(x):
        magnitude = np.abs(x)
        x += 100
        return np.sqrt(magnitude)

    x = np.array([1.0, -2])
    np.testing.assert_array_equal([rewritten(f, tripled)(x), x], [[3, -6], [101, 98]])


def test_rules_feed_each_other_and_stay_fresh():
    settings = {"scale": 2.0}
    first = polyjit.rule(lambda x: np.sin(x))(lambda x: np.cos(x))
    second = polyjit.rule(lambda x: np.cos(x))(lambda x: x * settings["scale"])
    jitted = rewritten(lambda x: np.sin(np.sin(x)), second, first)
    assert jitted(np.ones(1)) == 4
    settings["scale"] = 3.0
    assert jitted(np.ones(1)) == 9
    assert jitted.inspect(np.ones(1)).find(lambda x: np.cos(x)) == []


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (lambda x: x.sum(axis=0), r"gives float64\(3,\) in place of float64\(2, 3\)"),
        (lambda x: x[:, 1:], r"gives float64\(2, 2\) in place of float64\(2, 3\)"),
        (lambda x: x.astype(np.float32), r"gives float32\(2, 3\) in place of float64"),
        (lambda x: (x, x), "gives 2 results in place of 1"),
        (lambda x: np.exp(x), "never settle"),
        (lambda x: np.exp(np.exp(x)), "never settle"),
    ],
)
def test_a_bad_rule_is_an_error_even_without_strict(replacement, message):
    with pytest.raises(polyjit.CompileError, match=rf"test_rules.py:\d+: .*{message}"):
        polyjit.jit(lambda x: np.exp(x), rules=[polyjit.rule(lambda x: np.exp(x))(replacement)])(normal(2, 3))


def test_bad_patterns():
    find = program_of(lambda x: np.exp(x), normal(3)).find
    for pattern, message in [
        (lambda x: x, "must compute"),
        (lambda x, y: np.exp(x), "parameter `y`"),
        (lambda x: np.exp(x)[1:], "not in a slice"),
    ]:
        with pytest.raises(polyjit.CompileError, match=message):
            find(pattern)
    with pytest.raises(polyjit.CompileError, match="cannot be decided"):
        find(lambda x: np.exp(x), when=lambda x: x.max() > 0)
    with pytest.raises(TypeError, match="wildcards"):
        polyjit.rule(lambda: 1)
    with pytest.raises(TypeError, match=r"polyjit\.rule"):
        polyjit.jit(np.exp, rules=[np.exp])


def test_a_rule_pickles_by_name():
    assert pickle.loads(pickle.dumps(softplus)) is softplus
