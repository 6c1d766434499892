"""Loops and branches that run in C keep Python's meaning: types, identities, jumps and errors."""

import itertools

import numpy as np
import pytest
from compare import check, sample, variants

import polyjit

X = sample(11)
LENGTHS = [(X,), (X[:6],), (X[::-1].copy(),)]


def test_a_sum_takes_numpys_type_unless_there_is_nothing_to_add():
    def f(x):
        whole, real, count = 0, 0.0, 0
        for value in x:
            whole += value
            real += value
            if value > 0:
                count += 1
        return whole, real, count

    for dtype in (np.float32, np.int64):
        x = X.astype(dtype)
        assert variants(f, (x,), (x[:4],), (x[:0],)) == 1


def test_the_first_iteration_computes_with_the_first_type():
    def f(x, y):
        wraps, weak, row, previous = 3, 0.1, 0, None
        for i in range(len(x)):
            y[i] = wraps * 100 + weak * 3
            if previous is not None:
                y[i] += previous
            wraps, weak, row, previous = wraps + x[i], weak + np.float32(x[i]), row + y, x[i]
        return wraps, weak, row, previous

    x = sample(11, np.uint8)
    assert variants(f, (x, X), (x[:1], X), (x[:4], X)) == 1


def test_a_variable_keeps_each_of_its_types():
    def f(x, limit):
        best, lowest, where = None, float("inf"), np.inf
        for i in range(len(x)):
            if x[i] > limit and (best is None or x[i] < best):
                best, where = x[i], i
            lowest = min(lowest, x[i])
        return best, lowest, where

    x = sample(11, int)
    assert variants(f, (x, 0), (x, 100), (x[:3], -100)) == 1


def test_no_iteration_returns_the_argument_itself():
    def f(u, steps):
        for _ in range(steps):
            u = u * 0.5 + 1
        return u

    def g(x):
        while x.max() > 4:
            x = x / 2
        return x

    assert variants(f, (X, 0), (X, 3), (X, -1), (X[:5], 4)) == 1
    assert variants(g, (X,), (X / 100,)) == 1


def test_a_rebound_argument_is_written_only_in_the_first_iteration():
    def f(u, steps):
        for _ in range(steps):
            u[0] = 7
            u = u * 0.5
        return u

    assert variants(f, (X, 3), (X, 1), (X, 2)) == 1
    check(f, (X, 0), opt=1)


def test_nested_loops_both_write_and_rebind_an_array():
    def f(x, steps):
        u = x.copy()
        for t in range(steps):
            while np.abs(u).max() > 1:
                u[0] = 0
                u = u * 0.5
            u = u + t
        return u

    assert variants(f, (X, 3), (X[:5], 500)) == 1


def test_two_names_for_one_array_stay_one():
    def f(x, steps):
        a = x * 2
        b = a
        for _ in range(steps):
            a += 1
            a = a * 0.5
        return a, b

    check(f, (X, 2), (X, 0), (X, 1), opt=1)


def test_older_values_are_handed_down():
    def f(old, now, steps):
        for _ in range(steps):
            old, now = now, 2 * now - old / 2
        return old, now

    check(f, *[(X, X + 1, steps) for steps in (3, 1, 2, 0)], opt=1)


def test_swapped_buffers_can_be_written_and_returned_afterwards():
    def f(u, v, steps):
        for _ in range(steps):
            v[1:] = u[:-1] + 1
            u, v = v, u
        u[0] = -1
        return u[::2], v

    assert variants(f, *[(X, X * 2, steps) for steps in (3, 4, 0, 1)]) == 1


def test_buffers_swap_in_a_loop_that_ends_on_data():
    def f(u, v, limit):
        while True:
            v[:] = u * 0.5
            if np.abs(v).max() < limit:
                break
            u, v = v, u
        return u, v.sum()

    assert variants(f, *[(X, X * 2, limit) for limit in (0.1, 0.2, 100.0)]) == 1


def test_buffers_swap_in_an_inner_loop():
    def f(x, steps, sweeps):
        p, q = x.copy(), np.zeros_like(x)
        for t in range(steps):
            for _ in range(sweeps):
                q[1:] = p[:-1] * 0.5
                p, q = q, p
            p[0] = t
        return p

    check(f, (X, 3, 3), (X, 2, 4), (X, 3, 2), (X, 2, 1), opt=1)


def test_a_branch_chooses_which_array_is_written():
    def f(a, b):
        target = a if a.sum() > b.sum() else b
        target[0] = 100
        if a[1] > 0:
            b = b * 2
        b += 1
        return target, b

    assert variants(f, (X, X + 1), (X + 1, X), (-X, X), (X + 20, X), (X - 20, X)) == 1


def test_an_array_that_a_branch_may_replace():
    def f(g, limit):
        norm = np.abs(g).max()
        if norm > limit:
            g = g / norm
        return g * 2, g

    assert variants(f, (X, 1.0), (X, 100.0)) == 1


def test_early_returns_of_different_kinds():
    def f(x, key):
        for i in range(len(x)):
            for j in range(i):
                if x[i] + x[j] == key:
                    return {"at": (i, j), "both": x[[i, j]]}
            if x[i] > 50:
                return x
        if key < 0:
            return None
        return x[:3] * 2

    assert variants(f, (X, X[2] + X[5]), (X, X[0] + 1000), (X, X[0] - 1000), (X * 100, X[0] - 1000)) <= 2


def test_a_carried_array_is_returned_from_inside_the_loop():
    def f(u, limit):
        for _ in range(50):
            new = u * 0.5
            if np.abs(new).max() < limit:
                return u
            u = new
        return -u

    assert variants(f, (X, 0.1), (X, 100.0), (X, 0.0)) == 1


def test_break_continue_and_else():
    def f(x, limit):
        total, out = 0.0, np.zeros_like(x)
        for i in range(len(x)):
            if i % 3 == 1:
                continue
            if x[i] > 0:
                if x[i] > limit:
                    break
                total += x[i]
            k = 0
            while k < i:
                k += 2
                if x[k - 2] > limit - 2:
                    break
            else:
                out[i] = k
        else:
            out[0] = -1
        return total, i, out

    x = np.abs(X)
    assert variants(f, (x, 100.0), (x, 7.0), (x[:7], 8.0)) == 1


def test_a_short_loop_unrolls_with_its_jumps():
    def f(x, limit):
        for scale in (1, 2, 3):
            x = x * scale
            if x.max() > limit:
                break
            if x.min() < -limit:
                return x[0]
        return x.sum()

    assert variants(f, *[(x, limit) for x in (X, -X) for limit in (1.0, 9.0, 17.0, 100.0)]) == 1


def test_a_variable_that_may_have_no_value():
    def f(x):
        for value in x:
            if value > 5:
                large = value
        return large

    assert variants(f, (X,), (X - 100,), (X + 100,)) == 1


def test_a_value_from_the_iteration_before():
    def f(x):
        out = np.zeros_like(x)
        for i in range(len(x)):
            if i > 0:
                out[i] = x[i] - previous  # noqa: F821
            previous = x[i]  # noqa: F841
        return out

    assert variants(f, *LENGTHS) == 1


def test_tuples_and_dicts_are_carried():
    def f(params, x, steps):
        state = (0.0, x)
        for _ in range(steps):
            params = {name: value - 0.5 * state[1] for name, value in params.items()}
            state = (state[0] + params["w"].sum(), state[1] * 0.5)
        return params, state

    assert variants(f, ({"w": X, "b": -X}, X * 2, 3), ({"w": X, "b": -X}, X * 2, 10)) == 1


def test_items_and_outer_variables_are_replaced_in_place():
    def f(x, steps):
        state, scales, calls = {"x": x, "v": np.zeros_like(x)}, [1.0, 0], 0
        alias = state

        def push():
            nonlocal calls
            calls += 1
            alias["v"] = alias["v"] - state["x"] / 4

        for _ in range(steps):
            push()
            state["x"] = state["x"] + state["v"] * scales[0]
            if state["x"][0] < 0:
                scales[0] /= 2
                scales[1] += 1
        return alias, scales, calls

    assert variants(f, (X, 3), (X, 300), (X[:5], 12), rtol=1e-12) == 1


def test_a_loop_returns_a_view_or_an_array_of_any_length():
    def f(x, limit):
        for i in range(len(x)):
            if x[i] < -limit:
                return x[:i]
            if x[i] > limit:
                return x[i:] * 2
        return x

    assert variants(f, (X, 8.0), (-X, 8.0), (X[:9], 100.0), (X[1:], 4.0), (X, 1.0)) == 1


def test_a_loop_over_a_grid_is_a_nest():
    def f(a):
        total = 0.0
        for i, j in np.ndindex(a.shape):
            if i == j:
                continue
            total += a[i, j] * i
        for i, j in itertools.product(range(1, len(a)), range(a.shape[1])):
            a[i, j] += a[i - 1, j]
        for _ in range(len(a)):
            for index in np.ndindex(a.shape):
                a[index] += 1
        for (i, _), value in np.ndenumerate(a):
            total += value * i
        return total, list(np.ndindex(1, 2))

    assert variants(f, (sample((5, 6)),), (sample((30, 17)),)) == 1


def test_a_carried_array_keeps_its_identity():
    def f(a, b, steps):
        current, total = a, 0.0
        for _ in range(steps):
            total += current[0]
            current = b if current is a else a
        return total

    check(f, (X, X + 1, 5), (X, X, 5), opt=0)


def test_a_closure_sees_the_variables_of_the_path_that_returned_it():
    def make(x):
        gain = 1

        def get():
            return gain

        if x[0] > 0:
            return get
        gain = 2
        return get

    assert variants(lambda x: x * make(x)(), (X,), (-X,)) == 1


def test_a_list_that_is_handed_on_changes_under_another_name():
    def in_a_branch(x):
        old = [1.0]
        chosen = old if x[0] > 0 else [x[1] * 1]
        old[0] = 5.0
        return x * chosen[0]

    def in_a_loop(x):
        state = alias = [0.0]
        for value in x:
            alias[0] += 1.0
            x += state[0]
            if value > 100:
                state = [0.0]

    for function in (in_a_branch, in_a_loop):
        check(function, (X,), (-X,), (X + 99,), opt=1)


def test_a_write_that_a_read_only_array_refuses_is_done_to_others():
    def f(x):
        if x[0] > 0:
            x[1] = 0

    check(f, (np.broadcast_to(-X, X.shape),), (X,), opt=0)


def test_an_empty_grid_assigns_no_variable():
    def f(x, n, m):
        i = -1
        for i, j in np.ndindex(n, m):
            x[i] = j
        return i

    check(f, (X, 3, 0), (X, 3, 2), opt=0)


def test_a_count_is_a_plain_sum_and_indices_are_compared_as_sizes():
    def f(x):
        count = 0
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                if i > 0 and 0 < j < x.shape[1] - 1 and x[i - 1, j + 1] > x[i, j - 1]:
                    count += 1
        return count

    graph = str(check(f, (sample((7, 9)),), opt=1).inspect(sample((7, 9))).graph)
    assert "check" not in graph and graph.count("bind") == 1  # the result


def test_the_largest_integer_as_a_limit_never_wraps():
    def from_one(u, v, limit):
        for i in range(1, limit + 1):
            u += v
            if i > 2:
                break

    def by_twos(u, v, limit):
        for i in range(0, limit, 2):
            u += v
            if i > 2:
                break

    def swapping(u, v, limit):
        for i in range(limit):
            v[1:] = u[:-1]
            u, v = v, u
            if i > 2:
                break

    for function in (from_one, by_twos, swapping):
        jitted = check(function, (X.copy(), -X, 2**62), opt=0)
        with pytest.raises(polyjit.CompileError, match="64-bit"):
            jitted(X.copy(), -X, 2**63 - 1)


def test_a_variable_without_a_value_raises_just_where_it_is_read():
    def f(x):
        if x[0] > 0:
            y = 1.0
        elif x[1] > 0:
            y = None
        if x[2] > 0:
            return "early"
        if x[3] > 0:
            _unused = y
            return 0
        return y

    check(f, *((np.array(x),) for x in itertools.product([0, 1], repeat=4)), opt=0)
