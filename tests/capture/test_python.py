"""Static Python just works: calls, containers, comprehensions, classes, generators and `match`."""

import collections
import copy
import dataclasses
import enum
import functools
import math
import operator
import types
from typing import NamedTuple

import numpy as np
import pytest
from compare import assert_same, check, sample

import polyjit

X, Y = sample((5, 6)), sample((5, 6), seed=1)
MODES = {"fast", "slow"}
Pair = collections.namedtuple("Pair", "low high")


class Mode(enum.Enum):
    UP = 1
    DOWN = -1


def scaled(x, /, gain=2.0, *more, offset=0, **rest):
    return x * gain + offset + sum(more) + rest.get("extra", 0)


@polyjit.jit
def jitted_helper(x):
    return x + 1


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) * 2

    return wrapper


def test_calls_of_every_form():
    halve = functools.partial(scaled, gain=0.5)

    def f(x, y):
        def power(base, n):
            return 1 if n == 0 else base * power(base, n - 1)

        count = 0

        def counted(value):
            nonlocal count
            count += 1
            return value * count

        options = {"offset": 3, "extra": y}
        return [
            scaled(x),
            scaled(x, 3, y, 1.5, **options),
            halve(x),
            functools.partial(scaled, y)(offset=x),
            jitted_helper(x),
            logged_scaled(x, offset=y),
            power(x, 3),
            [counted(x), counted(y)],
            [(lambda v, k=k: v * k)(x) for k in range(2)],
            functools.reduce(operator.add, map(np.abs, (x, y))),
            copy.deepcopy(x),
        ]

    logged_scaled = logged(scaled)
    assert check(f, (X, Y), (X[:3], Y[:3]), opt=1).cache_info().variants == 1


def test_keyword_arguments_and_defaults():
    f = polyjit.jit(scaled, strict=True)
    for kwargs in ({}, {"gain": 3.0}, {"gain": 4.0}, {"offset": 2, "extra": Y}):
        assert_same(f(X, **kwargs), scaled(X, **kwargs))
    assert f.cache_info().variants == 3
    with pytest.raises(TypeError, match="missing 1 required"):
        f()


def test_nested_containers_go_in_and_come_out():
    def f(tree, pair, name):
        (first, *middle, last), table = tree["items"], tree["table"]
        totals = {f"{name}_{key}": value.sum() for key, value in sorted(table.items())}
        return {"ends": (first + last, [middle]), **totals}, Pair(pair.high, pair.low * 2), None, name, tree["items"]

    tree = {"items": [X, 3, 2.5, Y], "table": {"b": X[0], "a": Y[:, 1]}}
    check(f, (tree, Pair(X, Y), "sum"), (tree, Pair(Y, X), "total"), opt=1)


def test_options_are_decided_when_compiling():
    def f(x, mode, direction, bias=None, axes=(0,)):
        if mode not in MODES:
            raise ValueError(mode)
        y = x.sum(axis=axes) if mode == "fast" and isinstance(x, np.ndarray) else x.max(axis=axes[0])
        if bias is not None and direction is Mode.UP:
            y += bias
        return y * direction.value, (n := len(axes)) + n, x.dtype == np.float64, hasattr(x, "shape")

    calls = [(X, "fast", Mode.UP, 1.5), (X, "fast", Mode.UP, 2.5), (X, "slow", Mode.DOWN), (X, "other", Mode.UP)]
    assert check(f, *calls, opt=1).cache_info().variants == 2


def test_lambdas_on_one_line_are_told_apart():
    double, square = (lambda x: x * 2), (lambda x: x * x)
    check(lambda x: (double(x), square(x), (lambda y: lambda z: y - z)(x)(1)), (X,), opt=1)


class Layer:
    scale = 0.5

    def __init__(self, w):
        self._w = w

    @property
    def w(self):
        return self._w * self.scale

    @staticmethod
    def activation(x):
        return np.maximum(x, 0)

    @classmethod
    def like(cls, x):
        return cls(np.ones_like(x))

    def __call__(self, x):
        return self.activation(x * self.w)


class Shifted(Layer):
    def __init__(self, w, shift=1.0):
        super().__init__(w)
        self.shift = shift

    def __call__(self, x):
        return super().__call__(x) + self.shift

    @polyjit.jit(strict=True)
    def learn(self, x):
        self._w -= self(x) / 4
        return self.like(x)(x)


def test_objects_methods_and_inheritance():
    def f(layers, x):
        for layer in layers:
            x = layer(x)
        return x, Shifted(x, 2.0), isinstance(layers[1], Layer), type(layers[0]).like(x).w

    check(f, ([Layer(X), Shifted(Y)], X), opt=1)
    ours, theirs = Shifted(Y.copy()), Shifted(Y.copy())
    for _ in range(2):
        assert_same(ours.learn(X), Shifted.learn.__wrapped__(theirs, X))
    assert_same(ours._w, theirs._w)
    assert ours.learn.cache_info().variants == 1


@dataclasses.dataclass(frozen=True)
class Particles:
    position: np.ndarray
    velocity: np.ndarray
    time: float = 0.0

    def moved(self, dt):
        return dataclasses.replace(self, position=self.position + dt * self.velocity, time=self.time + dt)


@dataclasses.dataclass
class Summary:
    mean: float
    extras: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.extras.append(self.mean * 2)


class Box(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    @property
    def width(self):
        return self.high - self.low


def test_dataclasses_are_made_and_carried():
    def f(state, box, steps):
        for _ in range(steps):
            state = state.moved(0.5)
        low, _ = box
        return state, Summary((box.width + low + box[1]).max())

    jitted = check(f, *[(Particles(X, Y), Box(X, Y), steps) for steps in (3, 12)], opt=1)
    assert jitted.cache_info().variants == 1


def test_generators_run_lazily():
    def rows(x):
        for k in range(3):
            if k == 1:
                continue
            yield x[k] * 2
        yield from (x[3].copy(),)

    def f(x):
        seen = []
        for row in rows(x):
            x += 1  # the generator sees this
            seen.append(row)
        return seen

    check(f, (X,), opt=1)


def test_import_and_match():
    def f(x, spec):
        import math

        import numpy.linalg
        from numpy import abs as magnitude

        match spec:
            case "abs" | "magnitude":
                return magnitude(x)
            case ("scale", float() as gain) if gain > 0:
                return x * math.floor(gain)
            case {"norm": axis}:
                return numpy.linalg.norm(x, axis=axis)
        match int(x[0, 0]):
            case 0 | 1:
                return x + 1
            case other:
                return x * other

    specs = ["magnitude", ("scale", 2.5), {"norm": 1}, ("scale", -1.0)]
    check(f, *[(X, spec) for spec in specs], (X * 0, specs[-1]), opt=1, rtol=1e-14)


def test_comprehensions_over_symbolic_lengths_stay_loops():
    def f(x, y):
        n = len(x)
        return (
            sum(x[i] * y[i] for i in range(n) if i % 2 == 0),
            sum(x[i, 0] * y[j, 1] for i in range(n) for j in range(i)),
            max(a[0] - b[1] for a, b in zip(x, y, strict=True)),
            min(x[0]),
            sum(x),
            any(v > 8 for v in x[1]),
            all([x[0, 0] > 0, y[0, 0] > 0]),
            np.array([[x[i] @ y[j] for j in range(n)] for i in range(n)]),
            np.stack([row * k for k, row in enumerate(x)]),
        )

    assert check(f, (X, Y), (sample((11, 7)), sample((11, 7), seed=2)), opt=1).cache_info().variants == 1


def test_a_small_table_is_indexed_by_data():
    def f(moves):
        steps, position, turns = [-1, 0, 2, 5], 0, 0
        for move in moves:
            position += steps[move]
            if move in (0, 3):
                turns += 1
        return position, turns

    check(f, (sample(20, int, low=-4, high=3),), (np.array([1, 4]),), opt=1)


def test_a_list_of_numbers_may_grow():
    def f(tokens, table, weights):
        recent = tokens[-4:] + [0]  # noqa: RUF005
        state = np.zeros(table.shape[1])
        for token in tokens:
            state = state * 0.5 + table[token]
        return table[tokens] + table[range(len(tokens))], table[recent], state, tokens[-1], np.array(weights).sum()

    table = sample((40, 6))
    calls = [(list(range(3, 3 + n)), table, [0.5] * n) for n in (2, 3, 4, 5, 30)]
    assert check(f, *calls, ([1, 40], table, [1.0]), opt=1).cache_info().variants <= 2
    check(f, ([1, 2], table, [1.0, 2]), opt=1)


def test_a_list_of_numbers_may_also_be_a_shape():
    def f(x, shape, axes, widths):
        return x.reshape(shape).transpose(axes), np.pad(x, widths), shape.index(3), [*shape, 1], axes == [1, 0]

    check(f, (X, [3, 10], [1, 0], [[1, 0], [0, 2]]), (X, [10, 3], [0, 1], [[1, 1], [0, 0]]), opt=1)


def test_strings_are_data_where_they_are_measured():
    def f(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), int)
        for i in range(1, len(a) + 1):
            for j, letter in enumerate(b, 1):
                table[i, j] = max(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1] + (a[i - 1] == letter))
        return table, a[0] == b[-1]

    assert check(f, ("kitten", "sitting"), ("données", "années ☃ de"), opt=1).cache_info().variants <= 2
    check(f, (b"kitten", b"sitting"), opt=1)
    check(lambda x, name: x * len(name) if name.startswith("a") else x, (X, "ab"), (X, "abc"), (X, "b"), opt=1)


def test_model_style_code_does_not_recompile():
    def attend(x, cache, position, *, qkv, out):
        q, k, v = np.split(x @ qkv["w"] + qkv["b"], 3, axis=-1)
        cache[0][position], cache[1][position] = k, v
        heads = zip(*(np.split(part, 2, axis=-1) for part in (q, *(c[: position + 1] for c in cache))), strict=True)
        return np.hstack([(keys @ query) @ values for query, keys, values in heads]) @ out

    def f(token, position, caches, embedding, blocks):
        x = embedding[token]
        for i in range(len(blocks)):
            x = x + attend(x, caches[i], position, **blocks[i]) / 64
        return x

    def block(seed):
        return {"qkv": {"w": sample((6, 18), seed=seed), "b": sample(18)}, "out": sample((6, 6), seed=seed)}

    caches, blocks = [(sample((9, 6)), sample((9, 6))) for _ in range(2)], [block(0), block(1)]
    calls = [(position % 5, position, caches, X, blocks) for position in range(9)]
    assert check(f, *calls, opt=1, rtol=1e-12).cache_info().variants == 1


def relu(x):
    return np.maximum(x, 0)


def test_a_function_is_itself_by_whatever_path_it_comes():
    def f(x, activation):
        gains = {relu: 2, scaled: 3}
        return x * gains.get(activation, 1), activation == relu, activation is relu, activation in (np.tanh, relu)

    check(f, (X, relu), (X, scaled), (X, np.tanh), opt=0)


def test_an_index_is_looked_for_in_a_range():
    def f(x, stop):
        for i in range(len(x)):
            x[i, 0] = (i in range(1, stop, 2)) + 2 * (i in range(stop, 0, -3))

    assert check(f, (X, 3), (X, 10**9), opt=1).cache_info().variants == 1


def test_tokens_that_numpy_chose_may_join_a_list():
    def f(tokens, table):
        copies = [[0] + tokens, list(tokens), tokens.copy()[-3:], np.asarray(tokens, np.int32), [tokens]]  # noqa: RUF005
        return table[tokens], [table[np.array(copy)] for copy in copies]

    calls = [([1, 2, *np.arange(count)], sample((40, 6))) for count in (0, 1, 2, 9)]
    assert check(f, *calls, opt=1).cache_info().variants == 1


@dataclasses.dataclass
class Linear:
    w: np.ndarray
    b: float = 1.0


def test_the_fields_of_an_object_are_passed_by_name():
    def linear(x, w, b):
        return x * w + b

    def f(x, layer, box, options):
        made = types.SimpleNamespace(w=x, b=2)
        every = [vars(layer), layer.__dict__, dataclasses.asdict(layer), vars(made), options]
        names = [field.name for field in dataclasses.fields(layer)]
        return [linear(x, **fields) for fields in every], names, made, Box(x, box.width).width, box._replace(low=x)

    calls = [(X, Linear(Y, b), Box(X, Y), collections.defaultdict(list, w=X, b=b)) for b in (1.0, 2.0)]
    assert check(f, *calls, opt=1).cache_info().variants == 1
    check(lambda x, seen: seen["new"], (X, collections.defaultdict(list)), opt=0)


def test_a_negative_float_to_a_fractional_power_after_an_update():
    def f(x, out):
        total = 0.0
        for i in range(len(x)):
            out[i] += 1
            total += float(x[i]) ** 0.3
        return total, math.exp(float(x[0]) ** 1.5)

    cases = (np.ones(40), np.append(np.ones(39), -2), -np.ones(40))
    check(f, *((x, np.zeros(40)) for x in cases), opt=0, rtol=1e-14)


def test_a_power_of_a_sum_of_squares_stays_real():
    def f(x, out, softening):
        total = 0.0
        for v in x:
            total += float(v) * float(v)
        out += (total + softening) ** -1.5
        return (total + softening) ** 0.25

    jitted = check(f, (np.ones(40), np.zeros(40), 0.5), opt=0, rtol=1e-14)
    assert "complex" not in jitted.inspect(np.ones(40), np.zeros(40), 0.5).graph
