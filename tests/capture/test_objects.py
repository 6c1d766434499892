"""Programs that change the caller's objects: attributes, items, appends, globals and closures."""

import collections
import copy
import dataclasses
import functools
import types
from unittest import mock

import numpy as np
import pytest
from compare import assert_same, sample
from structure import loops

import polyjit
from polyjit.capture.flow import branches
from tests.object_state import Box, same

X = sample(6)


def test_attributes_are_assigned_with_pythons_identity():
    def f(s, x, dt):
        old = s.x
        s.t += dt
        s.steps = s.steps + 1
        s.x = s.x + 1
        s.v += old
        s.longer = np.concatenate([s.x, x])
        s.given, s.row, s.twice = x, s.longer[2:], [s.x, {"v": s.v, "t": s.t}]
        s.inner.peak, s.inner.name = s.x.max(), "moved"
        s.longer[3] = -1
        del s.spare
        s.spare_was_deleted = not hasattr(s, "spare")
        return s.x, old

    same(f, (Box(t=0.0, steps=0, x=X, v=X * 2, inner=Box(), spare=1), X + 5, 0.25), calls=1)


def test_a_method_that_is_called_many_times_is_one_variant():
    class Walker:
        def __init__(self):
            self.x, self.t, self.history, self.log, self.last = X, 0.0, [], {"calls": 0}, None

        def step(self, dt):
            self.x = self.x * 0.5 + dt
            self.t += dt
            self.history.append(self.x.sum())
            self.log["calls"] += 1
            self.log["peak"] = self.last = self.best = self.x.max()
            return len(self.history), self.history[-1]

    same(Walker.step, (Walker(), 0.25), calls=50, variants=1, rtol=1e-12)


def test_a_call_does_not_look_at_the_items_of_a_history():
    def f(history, x):
        history.append(x.sum())
        return len(history)

    jitted, history = polyjit.jit(f, strict=True, opt=0), [object()] * 100_000
    assert [jitted(history, X), jitted([], X), jitted([1.5], X)] == [100_001, 1, 2]
    assert history[-1] == X.sum() and jitted.cache_info().variants == 1


def test_one_object_under_two_names():
    def f(a, b, items, others):
        a.t += 1.5
        items["k"] = a.t
        return b.t, others.get("k")

    one, shared = Box(t=1.0), {"k": 0.0}
    same(f, (Box(t=1.0), Box(t=2.0), {}, {"k": 1.0}), (one, one, shared, shared), (one, Box(t=2.0), shared, shared))


def test_loops_and_branches_carry_attributes():
    def f(s, x, n):
        for i in range(n):
            s.x = s.x * 0.5 + x[i % 6]
            if s.x[0] > 0:
                s.hits += 1
                s.best, s.when = s.x.copy(), i
            else:
                s.misses.append(i)
            s.t += 0.1
        while s.t < 3:
            s.t *= 1.5
            s.t += 1

    cases = [(Box(x=X, hits=0, t=0.0, misses=[]), x, n) for x, n in [(X, 20), (-abs(X) - 20, 30), (X, 0), (-X, 1)]]
    jitted = same(f, *cases)
    assert loops(jitted.inspect(*cases[0])) < 16


def test_new_attributes_and_keys_keep_their_order():
    def f(s, out, x):
        for value in x:
            if value > 0:
                s.a = out["a"] = value
            else:
                s.b = out["b"] = value
        s.c = 1

    same(f, *((Box(), {}, np.array(x)) for x in ([1.0, -1], [-1.0, 1], [2.0, 3], [-2.0, -3])), variants=1)


def test_a_key_that_only_a_failing_branch_has_made_comes_in_its_turn():
    def f(out, x):
        for value in x:
            if value > 5:
                out["a"] = value
                raise ValueError(value)
        out["b"] = x[0]
        if x[1] > 0:
            out["a"] = x[1]

    same(f, *(({}, np.array(x)) for x in ([1.0, 1], [1.0, -1], [1.0, 9])))


def test_a_loop_that_returns_leaves_its_stores():
    def f(s, limit):
        for _ in range(limit):
            s.x = s.x / 2
            s.steps += 1
            if abs(s.x).max() < 1:
                return s.x
        s.failed = True
        return s.x

    same(f, (Box(x=X, steps=0), 50), (Box(x=X * 1e9, steps=0), 12))


def test_stores_before_an_exception_stay():
    def f(s, index, limit):
        s.calls += 1
        s.trace = np.zeros(len(index))
        for k in range(len(index)):
            s.t += 0.5
            s.log.append(k)
            s.trace[k] = s.x[index[k]]
            s.x = s.x + 1
            if s.t > limit:
                raise ValueError(f"too late at {s.t}")
            s.inverse = np.linalg.inv(np.diag(s.x[:2]))

    def case(index, limit, x=X + 0.1):
        return Box(calls=0, t=0.0, x=x, log=[]), np.array(index * 4), limit

    same(
        f,
        case([1, 2, 3], 99),
        case([9, 1, 1], 99),
        case([1, 2, 9], 99),
        case([1, 2, 3], 1.2),
        case([0] * 3, 99, X * 0 - 3),
    )


def test_lists_of_arrays_and_dicts_of_parameters():
    def f(weights, params, state, steps):
        for _ in range(steps):
            for k in reversed(range(len(weights))):
                weights[k] = weights[k] - 0.5 * weights[k - 1].sum()
            for name in params:
                state[name] = 0.5 * state.get(name, 0.0) + params[name]
                params[name] = params[name] - state[name]
        return weights, [w * 1 for w in weights], dict(params)

    same(f, ([X, X[:3] * 1], {"w": X * 1, "b": X[:2] * 1}, {}, 12), rtol=1e-12)


def test_lists_and_dicts_are_rearranged():
    def f(window, other, table, counts, groups, x):
        window.append(x * 2)
        window.pop(0)
        other.insert(1, x.sum())
        other.reverse()
        del other[0]
        table.update(a=x, c=table.pop("b", None))
        table.setdefault("d", []).append(1)
        counts["seen"] += 1
        groups["even"].append(x[0])
        return sum(window), other[:], list(table), len(groups)

    groups = collections.defaultdict(list)
    same(f, ([X * 1, X * 3], [1, "a"], {"b": 2, "a": 0}, collections.Counter(), groups, X))


@pytest.mark.skip
def test_a_history_is_read_back():
    def f(history, x):
        for value in x:
            history.append(value)
            if len(history) > 1 and history[-1] == history[-2]:
                break
        return history[0], np.mean(history[-3:]), np.array(history), max(history), history

    same(f, ([], np.array([1.0, 2, 3, 3, 4])), ([np.float64(1)], np.array([1.0, 2])), calls=3)


TOTAL, SCALE = 0.0, np.ones(3)


def test_globals_closures_classes_and_functions_are_assigned():
    def make():
        count, scale = 0, np.ones(3)

        class Sensor:
            readings, gain = 0, 1.0

        def f(x, sensor):
            nonlocal count, scale
            global TOTAL, SCALE, MADE
            for value in x:
                if value > 0:
                    count += 1
                    TOTAL += value
                    Sensor.readings += 1
            scale, SCALE, MADE = scale * 2, SCALE + count, sensor.readings
            sensor.gain *= 1.0
            f.calls += 1
            return read()

        def read():
            return count, scale, TOTAL, SCALE, Sensor().readings

        f.calls = 0
        return f, read, Sensor()

    outcomes = []
    for wrap in (lambda f: f, polyjit.jit(strict=True, opt=1)):
        globals().update(TOTAL=np.float64(0), SCALE=np.ones(3))
        f, read, sensor = make()
        g = wrap(f)
        outcomes.append([g(X, sensor), g(X, sensor), read(), f.calls, vars(sensor), globals().pop("MADE")])
    assert_same(*outcomes)


def test_slots_properties_and_hooks():
    @dataclasses.dataclass(slots=True)
    class State:
        x: np.ndarray
        t: float = 0.0

        def __eq__(self, other):
            return self.t == other.t and np.array_equal(self.x, other.x)

    class Body:
        def __init__(self):
            self.state, self._mass, self.settings = State(X), 1.0, types.SimpleNamespace(sets=0)

        @property
        def mass(self):
            return self._mass

        @mass.setter
        def mass(self, value):
            if value <= 0:
                raise ValueError("mass")
            self._mass = value

        def __setattr__(self, name, value):
            if name == "_mass" and hasattr(self, "settings"):
                self.settings.sets += 1
            super().__setattr__(name, value)

    def f(body, x):
        for value in x:
            body.state.t += 1
            body.state.x = body.state.x / 2
            body.mass += float(value)
        setattr(body, "sum", x.sum())  # noqa: B010
        vars(body)["more"] = vars(body)["sum"]
        return body.state.t, body.state.x, body.more

    same(f, (Body(), abs(X)), (Body(), np.array([1.0, -5, 1])))


def test_a_conditional_count_stays_a_reduction():
    def f(s, x):
        for value in x:
            if value > 0:
                s.count += 1
                s.total += value

    args = Box(count=0, total=np.float64(0)), sample(100)
    assert "pj_v" in same(f, args, opt=2).inspect(*args).c


class Tracker:
    def __init__(self):
        self.x, self.p, self.h = np.zeros(4), np.eye(4), np.eye(2, 4)

    def update(self, z):
        s = self.h @ self.p @ self.h.T + 0.5 * np.eye(2)
        gain = np.linalg.solve(s, self.h @ self.p).T
        self.x = self.x + gain @ (z - self.h @ self.x)
        self.p = (np.eye(4) - gain @ self.h) @ self.p + 0.01 * np.eye(4)
        return self.x

    def track(self, readings):
        return np.array([self.update(z) for z in readings])


def test_a_comprehension_whose_items_change_an_object_stays_a_loop():
    same(Tracker.track, (Tracker(), sample((40, 2))), (Tracker(), sample((50, 2))), variants=1, rtol=1e-9)


class Network:
    def __init__(self):
        self.weights = [sample((3, 4)) / 9, sample((4, 2)) / 9]

    def forward(self, x):
        self.activations = [x]
        for w in self.weights:
            self.activations.append(np.tanh(self.activations[-1] @ w))
        return self.activations[-1]

    def fit(self, x, y, order, epochs):
        for _ in range(epochs):
            for start in range(0, len(x), 8):
                batch = order[start : start + 8]
                error = self.forward(x[batch]) - y[batch]
                for k in reversed(range(len(self.weights))):
                    error = error * (1 - self.activations[k + 1] ** 2)
                    update, error = self.activations[k].T @ error, error @ self.weights[k].T
                    self.weights[k] = self.weights[k] - 0.01 * update
            self.loss = np.mean((self.forward(x) - y) ** 2)
        return self.weights[0]


@pytest.mark.skip
def test_a_network_keeps_the_activations_of_a_short_last_batch():
    def case(n, epochs, last=0):
        return Network(), sample((n, 3)), sample((n, 2)) / 9, np.append(np.arange(1, n), last), epochs

    same(Network.fit, case(30, 3), case(43, 12), case(30, 3, last=99), variants=1, rtol=1e-9)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda s: setattr(s, "f", lambda: 1), "stored in an object of the caller's"),
        (lambda s: s.seen.add(1), "is a set of the caller's"),
        (lambda s: setattr(Box, "extra", 1), "only data that the class itself defines"),
    ],
)
def test_a_refused_store_changes_nothing(function, reason):
    box = Box(seen={frozenset()})
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(box)
    assert vars(box) == {"seen": {frozenset()}} and not hasattr(Box, "extra")


def test_a_list_of_arrays_of_changing_length_is_built_anew_in_a_loop():
    def f(net, x, index):
        for _ in range(20):
            for start in range(0, len(x), 4):
                net.cache = [x[index[start : start + 4]]]
                net.cache.append(net.cache[0] * net.gain)
                net.gain = (net.gain + net.cache[1].sum()) % 3
        return net.cache[0]

    jitted = same(f, (Box(gain=0.5), X, np.arange(6)), (Box(gain=0.5), X, np.arange(6) + 1), calls=1, variants=1)
    assert loops(jitted.inspect(Box(gain=0.5), X, np.arange(6))) < 40


class Shape(Box):
    @functools.cached_property
    def area(self):
        self.times += 1
        return self.sides.prod()


def test_a_cached_property_is_computed_once():
    def f(shape, n):
        total, own = 0.0, Shape(sides=shape.sides + 1, times=0)
        for _ in range(n):
            total += shape.area
            shape.sides += 1
        return total, own.area + own.area, own.times

    same(f, *((Shape(sides=X[:2].copy(), times=0), n) for n in (20, 0)))


def test_copies_of_objects_and_containers():
    def f(model):
        shallow, deep = copy.copy(model), copy.deepcopy(model)
        shallow.rate, deep.layers[0]["w"][0] = 2.0, 7
        deep.layers.append(None)
        return shallow, deep

    weights = X.copy()
    same(f, (Box(rate=0.5, layers=[{"w": weights}], tied=(weights, "name")),))


def test_a_store_in_finally_is_not_skipped():
    def f(state, x, index):
        state.busy = True
        try:
            return x[index[0]]
        finally:
            state.busy = False

    with pytest.raises(polyjit.CompileError, match="changes arrays or objects"):
        polyjit.jit(f, strict=True)(Box(), X, np.array([99]))


def test_an_error_at_the_start_of_an_iteration_keeps_the_earlier_appends():
    def f(s, queue, x):
        for i in range(len(x)):
            if x[i] == 3:
                raise KeyError(i)
            if x[i] > 0:
                s.log.append(x[i])
                s.stack.insert(0, queue.pop())

    same(f, (Box(log=[], stack=list(range(40))), list(range(50)), np.arange(40.0)), calls=1)


def stores_and_raises(s, x):
    if x[0] > 0:
        s.t = x[1]
        raise KeyError(1)
    s.t += 1


def stores_and_divides(s, x):
    if x[0] > 0:
        s.t, s.new = x[1], x * 2
        s.t += 1 // 0


def stores_and_fails_on_both_sides(s, x):
    for i in range(len(x)):
        if x[i] > 1:
            s.t = x[i]
            if x[0] > 0:
                s.new = i
                raise KeyError(1)
            s.t += [][0]


@pytest.mark.parametrize("f", [stores_and_raises, stores_and_divides, stores_and_fails_on_both_sides])
def test_stores_stay_on_a_side_that_surely_raises(f):
    same(f, *((Box(t=0.5), np.arange(40.0) + first) for first in (0, 1)), calls=1)


def test_an_attribute_of_none_raises_pythons_own_class():
    def f(x):
        chosen = x if x[0] > 1 else None
        return chosen.sum()

    same(f, (np.zeros(3),), (np.full(3, 2.0),), calls=1)


def hands_on_an_older_list(s, x):
    a, b = [5.0], [x[0]]
    for v in x:
        if v > 38.5:
            a = b
    return a, b


def keeps_the_best_dict(s, x):
    best = trial = {"at": 0, "value": -1.0}
    for i in range(len(x)):
        trial = {"at": i, "value": x[i] % 40}
        if trial["value"] > best["value"]:
            best = trial
    return best, trial


def stores_and_returns_a_list(s, x):
    pair = [x[:2] * 1, x[:2] * 2]
    for v in x:
        pair = [pair[0] + v, pair[1] - v]
    s.pair = pair
    return pair


def returns_early_or_late(s, x):
    m, v = [x[:2] * 0], [x[:2] * 0]
    for item in x:
        m, v = [m[0] + item], [v[0] - item]
        if item > 39.5:
            return m, v
    return m, v


@pytest.mark.parametrize(
    "f", [hands_on_an_older_list, keeps_the_best_dict, stores_and_returns_a_list, returns_early_or_late]
)
def test_a_container_that_leaves_a_loop_keeps_its_identity(f):
    same(f, *((Box(), np.arange(40.0) + first) for first in (-5, 0, 1)), calls=1, opt=0)


def may_replace_it(items, k):
    for v in k:
        if v > 99:
            items = [v, 1]
    return items


def may_never_loop(items, k):
    while items[0] > k[0]:
        items = [items[0] - 1, items[1]]
    return items


def passes_it_along(items, k):
    state = {"total": 0, "items": items}
    for v in k:
        state = {"total": state["total"] + v, "items": state["items"]}
    return state


def picks_it(items, k):
    return items if k[0] < 99 else [k[1], 2]


def recurses_with_it(items, k):
    def walk(i, current):
        return current if i >= len(k) else walk(i + 1 + int(k[i]), current if k[i] < 99 else [k[i], 0])

    return walk(0, items)


@pytest.mark.parametrize("f", [may_replace_it, may_never_loop, passes_it_along, picks_it, recurses_with_it])
def test_the_callers_list_comes_back_as_itself(f):
    same(f, *(([3, 4.5], np.arange(40) + first) for first in (0, 5, 100)), calls=1, opt=0)


def test_nested_branches_that_store_to_an_object_are_not_captured_exponentially_often():
    def program(s, x):
        if x[0] > 0:
            s.a += 1
            if x[1] > 0:
                s.b += 1
                if x[2] > 0:
                    s.c += 1
                    if x[3] > 0:
                        s.d += 1
                        if x[4] > 0:
                            s.e += 1

    calls = [(types.SimpleNamespace(**dict.fromkeys("abcde", 0)), x) for x in (np.ones(5), np.arange(3.0, -2, -1))]
    with mock.patch.object(branches, "fork", wraps=branches.fork) as fork:
        same(program, *calls)
    assert fork.call_count < 32
