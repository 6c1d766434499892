"""Python's lists in loops that stay loops: those that grow, and those that a loop's index or data picks from."""

import numpy as np
import pytest
from compare import check, sample, variants

import polyjit

X = sample(11)
COUNTS = [(X, 10), (X, 11), (X[:7], 300)]


def test_a_history_of_any_length():
    def f(x, steps):
        peaks, states, triangular = [], [x], [0]
        for t in range(steps):
            x = x * 0.5 + 1
            peaks.append(x.max())
            states.append(x)
            triangular.append(triangular[-1] + t)
        return peaks, len(peaks), np.array(peaks), np.array(states), np.stack(states, axis=1), triangular

    assert variants(f, *COUNTS, (X, 0)) == 1


def test_a_history_that_data_decides():
    def f(x, steps):
        residuals, snapshots = [], []
        for t in range(steps):
            x *= 0.5
            if t % 3 == 1:
                snapshots.append(x.copy())
            residuals.append(abs(x).max())
            if residuals[-1] < 1e-3:
                break
        return np.array(residuals), snapshots, np.array(snapshots)

    x = X.astype(np.float32)
    assert variants(f, (x, 5), (x, 100), (x, 1), (x, 0)) == 1


def test_a_nest_collects_what_it_finds():
    def f(x):
        found = []
        for i in range(len(x)):
            for j in range(i):
                if x[i] + x[j] > 0:
                    found.append(i * j)
        return found, sum(found)

    assert variants(f, (X,), (X[:5],), (-abs(X),)) == 1


def test_a_gradient_flows_through_a_history():
    def loss(x, steps):
        values = []
        for _ in range(steps):
            x = x * 0.5
            values.append(x.sum())
        return np.array(values).sum()

    f = polyjit.jit(polyjit.grad(loss), strict=True, opt=1)
    for steps in (10, 20):
        assert (f(X, steps) == 1 - 0.5**steps).all()
    assert f.cache_info().variants == 1


def written_later(x, steps):
    states = []
    for _ in range(steps):
        x += 1
        x = x * 0.5
        states.append(x)
    return np.array(states)


def appended_again(x, steps):
    states = []
    for _ in range(steps):
        x += 1
        states.append(x)
    return np.array(states)


def returned_twice(x, steps):
    states = []
    for _ in range(steps):
        x = x * 0.5
        states.append(x)
    return x, states


def written_through_the_list(x, steps):
    states = []
    for _ in range(steps):
        x = x * 0.5
        states.append(x)
    states[-1][0] = 7
    return x


def walked_while_it_grows(x, steps):
    queue = [steps]
    for item in queue:
        if item > 0:
            queue.append(item - 1)
    return x * len(queue)


@pytest.mark.parametrize(
    "function", [written_later, appended_again, returned_twice, written_through_the_list, walked_while_it_grows]
)
def test_a_list_that_copies_cannot_stand_for_unrolls(function):
    check(function, (X, 3), opt=0)


def test_a_list_that_must_unroll_has_a_limit():
    with pytest.raises(polyjit.CompileError, match="an array is written while it is an item"):
        polyjit.jit(appended_again, strict=True)(X.copy(), 100_000)


def test_buffers_take_turns_by_the_parity_of_the_step():
    def f(x, steps):
        buffers = [x.copy(), np.zeros_like(x)]
        for t in range(steps):
            buffers[(t + 1) % 2][1:] = buffers[t % 2][:-1] * 0.5 + (-1) ** t
        return buffers[steps % 2]

    jitted = check(f, *COUNTS, opt=1)
    assert jitted.cache_info().variants == 1
    assert jitted.inspect(X, 10).scratch_bytes <= 128  # one buffer; the other is the result


def test_buffers_take_turns_by_a_flag():
    def f(x, steps):
        buffers, current = [x.copy(), np.zeros_like(x)], 0
        for t in range(steps):
            buffers[1 - current][1:] += buffers[current][:-1] * 0.5 + t
            current = 1 - current
        return buffers[current]

    assert variants(f, *COUNTS) == 1


def test_three_levels_are_replaced_in_turn():
    def f(x, steps):
        levels = [x, x * 2, x * 3]
        for t in range(1, steps):
            levels[(t + 1) % 3] = levels[t % 3] * 0.5 - levels[(t - 1) % 3] / 4
        return levels[steps % 3] * 1

    assert variants(f, *COUNTS) == 1


def test_data_picks_an_array():
    def f(x, k):
        return (x, -x, x * 2)[k[0]] + 1

    assert variants(f, *[(X, np.array([k])) for k in (0, 2, -2, 3, -4)]) == 1


TABLE = sample((40, 6))
TOKENS = [(list(range(1, n)), TABLE) for n in (3, 4, 13)]


def test_comprehensions_over_tokens():
    def f(tokens, table):
        rows = [table[token] for token in tokens]
        return (
            np.vstack(rows) + np.stack(rows, axis=0) + table[list(range(len(tokens)))],
            np.hstack(rows),
            np.concatenate([table[token].reshape(2, 3) for token in tokens], axis=-1),
            np.max(rows, axis=0),
            table[[token % 5 for token in tokens]],
            np.array([token + 1 for token in tokens], dtype=np.int32),
            [token for token in tokens if table[token, 0] > 0],
            1 in tokens,
            table[0].argmax() in tokens,
        )

    assert variants(f, *TOKENS) == 1


def test_tokens_are_generated_in_compiled_code():
    def f(prompt, table, count):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(table[tokens[-4:]].sum(axis=0).argmax()))
        return tokens, [*prompt, tokens[-1]], table[[*prompt, 0]]

    assert variants(f, *[(list(range(n)), TABLE, count) for n in (5, 6, 12) for count in (1, 12)]) == 1


@pytest.mark.parametrize(("python", "numpy"), [(float, np.float64), (int, np.int64)])
def test_the_items_of_a_mixed_list_keep_their_classes(python, numpy):
    def f(items, where):
        for item in items:
            last = item
        kept = [item for item in where if item > 0]
        kept.extend(items)
        return last, items[where[0]], kept[-2], kept[-1]

    lists = [[numpy(1)] * 20 + [python(2)], [python(3)] * 30 + [numpy(4)]]
    assert variants(f, *[(items, np.array([k, 1])) for items in lists for k in (0, 20)]) == 1


def test_a_gradient_stops_at_a_list_that_grew():
    def loss(x):
        squares = []
        for value in x:
            squares.append(value * value)
        return np.array(polyjit.stop_gradient(squares)).sum() + x.sum()

    assert (polyjit.jit(polyjit.grad(loss), strict=True, opt=0)(X[:3]) == 1).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [i for i in range(1, len(x) - 1) if x[i - 1] < x[i] > x[i + 1]],
        lambda x: np.array([v * 2 for v in x if v > 0]),
        lambda x: [v for v in (x[0], x[1], x[2]) if v > 0],
        lambda x: (sum(x[k] for k in range(4) if x[k] > 0), max([x[k] for k in (0, 1, 2) if x[k] > 0])),
    ],
)
def test_data_filters_a_short_comprehension(function):
    assert variants(function, (X,), (abs(X[:7]),), (-abs(X),), (sample(90),)) == 1


def appended_for_each_selected(x, groups):
    found = []
    for i, j in zip(*np.nonzero(x > 0), strict=True):
        found.append(x[i, j] + groups[i])
    return found


@pytest.mark.parametrize(
    "function",
    [
        lambda x, groups: np.array([x[groups == k].sum() for k in np.unique(groups)]),
        lambda x, groups: np.array([x[groups == k].sum(axis=0) for k in np.unique(groups)]),
        lambda x, groups: [k * n for k, n in zip(*np.unique(groups, return_counts=True), strict=True)],
        lambda x, groups: [k + 1 for k in np.setdiff1d(groups, [1])],
        lambda x, groups: np.array([x[i].max() for i in np.where(groups > 2)[0]]),
        lambda x, groups: [x[groups == k].sum() for k in range(groups.max() + 1)],
        lambda x, groups: np.vstack([x[:, 0] * (groups == k) for k in range(groups.max() + 1)]),
        lambda x, groups: [k for k in np.unique(groups) if k % 2],
        lambda x, groups: (np.where(groups > 2)[0].tolist(), list(x[x > 0]), (x[x > 0] > 1).tolist()),
        appended_for_each_selected,
    ],
)
def test_an_item_for_each_of_a_number_that_data_decides(function):
    calls = [(sample((n, 6), seed=n), sample(n, int, low=0, high=high)) for n, high in [(9, 4), (40, 90), (7, 0)]]
    assert variants(function, *calls) == 1
    check(function, (np.zeros((0, 6)), np.zeros(0, int)), calls[0])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
def test_a_long_vector_as_a_list(dtype):
    def f(x):
        numbers, scalars = x.tolist(), list(x)
        x[0] = 1
        return numbers, scalars, numbers[0], np.array(numbers), np.array(scalars)

    assert variants(f, (sample(40, dtype),), (sample(5000, dtype),)) == 1


def test_a_list_of_a_vector_serves_every_use():
    def f(x):
        numbers, mixed = x.tolist(), list(x)
        numbers.reverse()
        mixed.append(None)
        return numbers, mixed, x.astype(np.uint64).tolist(), (x * 1j).tolist()

    check(f, (sample(40, int, low=0),), opt=1)


def test_a_list_of_a_vector_keeps_the_types_of_its_items():
    def f(x):
        return np.array(list(x) + [0]), x.tolist() + [0], list(x)[1:] + [0.5], x.tolist() + [x[0]]  # noqa: RUF005

    check(f, (sample(40, "f4"),), opt=1)


@pytest.mark.parametrize(("first", "dtype"), [(0.0, "float32"), (0, "float32"), (0, "int32"), (0.0, "complex64")])
def test_a_python_number_widens_an_array_of_the_list(first, dtype):
    def f(x):
        history = [0.0] if isinstance(first, float) else [0]
        for value in x:
            history.append(value)
        return np.array(history), np.stack(history), np.diff(history), np.array(history[:-1]), np.array(history[1:])

    assert variants(f, (sample(40, dtype),), (sample(300, dtype),)) == 1
