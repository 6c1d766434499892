"""Recursion that data steers: one function in the graph, and a loop over a stack in the C."""

import functools
import sys

import numpy as np
import pytest
from compare import assert_same, check, sample
from object_state import Box, same

import polyjit

X = sample(40)
LEFT, RIGHT = np.array([1, 3, -1, 5, -1, -1]), np.array([2, 4, -1, -1, -1, -1])


def recursive(function, *calls, variants=1, opt=2, rtol=None):
    jitted = check(function, *calls, opt=opt, rtol=rtol)
    assert " = invoke " in jitted.inspect(*calls[0]).graph
    assert jitted.cache_info().variants == variants
    return jitted


def height(left, right, node):
    if node < 0:
        return 0
    return 1 + max(height(left, right, left[node]), height(left, right, right[node]))


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def area(f, a, b, tolerance=2.0**-12):
    middle = (a + b) / 2
    coarse = (b - a) * (f(a) + f(b)) / 2
    fine = coarse / 2 + (b - a) * f(middle) / 2
    if abs(fine - coarse) < tolerance:
        return fine, 1
    (left, m), (right, n) = area(f, a, middle), area(f, middle, b)
    return left + right, m + n


@pytest.mark.parametrize("opt", [0, 1, 2])
def test_numbers_go_in_and_out(opt):
    recursive(height, (LEFT, RIGHT, 0), (LEFT, RIGHT, -1), (LEFT + 9, RIGHT, 0), opt=opt)


def test_it_is_shown_and_exported(tmp_path):
    program = polyjit.jit(height, strict=True).inspect(LEFT, RIGHT, 0)
    program.export(tmp_path)
    assert "RecursionError" in (tmp_path / "height.h").read_text() and "invoke" in program._repr_html_()


def test_an_int_argument_needs_no_variant_for_each_value():
    recursive(fibonacci, (20,), (1,), (23,))


def test_tuples_come_out_and_functions_stay_constant():
    recursive(lambda x: area(lambda t: np.sqrt(t * x[0] ** 2), 0.0, 4.0), (X,), (X + 1,))


def test_the_limit_on_depth_is_pythons_and_the_c_stack_is_none():
    def length(following, node):
        return 0 if node < 0 else 1 + length(following, following[node])

    chain = np.append(np.arange(1, 2_000_000), -1)
    jitted, limit = recursive(length, (chain, len(chain) - 500), (chain, 0)), sys.getrecursionlimit()
    with pytest.raises(RecursionError):
        jitted(chain, len(chain) - limit - 1)
    sys.setrecursionlimit(3_000_000)
    try:
        assert jitted(chain, 0) == len(chain)
    finally:
        sys.setrecursionlimit(limit)
    assert jitted.cache_info().variants == 1


def test_calls_inside_loops_write_to_shared_arrays():
    def queens(n):
        columns, first = np.zeros(n, int), np.zeros(n, int)
        found = 0

        def place(row):
            nonlocal found
            if row == n:
                if not found:
                    first[:] = columns
                found += 1
                return found >= 30
            for column in range(n):
                gaps = np.abs(columns[:row] - column)
                if np.all((gaps != 0) & (gaps != row - np.arange(row))):
                    columns[row] = column
                    if place(row + 1):
                        return True
            return False

        return place(0), found, first

    recursive(queens, (6,), (8,))


def test_a_loop_over_children_needs_no_base_case():
    def weight(starts, children, x, node):
        total = x[node]
        for child in children[starts[node] : starts[node + 1]]:
            total = total + 2 * weight(starts, children, x, child)
        return total

    recursive(weight, (np.array([0, 2, 4, 4, 4, 5, 5]), np.arange(1, 6), X, 0))


def test_slices_are_sorted_in_place():
    def quicksort(a):
        if len(a) > 1:
            split = 0
            for k in range(len(a) - 1):
                if a[k] < a[-1]:
                    a[k], a[split] = a[split], a[k]
                    split += 1
            a[split], a[-1] = a[-1], a[split]
            quicksort(a[:split])
            quicksort(a[split + 1 :])
        return a

    recursive(quicksort, (X,), (sample(300),), (X[:0],))


def test_arrays_of_any_length_go_in_and_out():
    def arrange(x):
        if len(x) <= 1:
            return x
        pivot = x[len(x) // 2]
        return np.concatenate([arrange(x[x < pivot]), x[x == pivot], arrange(x[x > pivot])])

    def transform(x):
        if len(x) == 1:
            return x + 0j
        even, odd = transform(x[::2]), transform(x[1::2])
        odd *= np.exp(-2j * np.pi * np.arange(len(odd)) / len(x))
        return np.concatenate([even + odd, even - odd])

    recursive(arrange, (X,), (sample(200),))
    x = np.random.default_rng(0).random(512)
    recursive(transform, (x,), (x[:256],), rtol=1e-9, opt=1)


def test_mutual_recursion():
    def expression(tokens, at):
        value, at = factor(tokens, at)
        while tokens[at] == -3:
            other, at = factor(tokens, at + 1)
            value += other
        return value, at

    def factor(tokens, at):
        if tokens[at] == -4:
            value, at = factor(tokens, at + 1)
            return -value, at
        if tokens[at] == -1:
            value, at = expression(tokens, at + 1)
            return 2 * value, at + 1
        return tokens[at], at + 1

    recursive(expression, (np.array([5, -3, -4, -1, 7, -3, -4, -4, -1, 1, -2, -2, -3, 4, -9]), 0))


def test_a_method_changes_its_object_and_draws_in_order():
    class Tree(Box):
        def grow(self, rng, size):
            self.calls += 1
            if size < 1:
                self.deepest = self.x[self.calls]
                return None
            share = rng.random()
            self.grow(rng, size * share - 1)
            self.grow(rng, size * (1 - share) - 1)
            return share

    cases = ((Tree(calls=0, x=X), np.random.default_rng(1), np.float64(size)) for size in (12, 99))
    same(lambda tree, rng, size: tree.grow(rng, size + tree.x[0]), *cases, calls=1)


def test_a_short_recursion_on_constants_is_still_inlined():
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    program = check(lambda x: power(x, 12), (X,)).inspect(X)
    assert "invoke" not in program.graph and len(program.kernels) == 1


def test_a_write_that_a_copy_would_hide_is_refused():
    def spoil(x):
        if x[0] < 5:
            y = x + 1
            spoil(y)
            x[1] += y[1]

    def under_gradient(x):
        return x.sum() if x[0] > 5 else under_gradient(x + 1)

    with pytest.raises(polyjit.CompileError, match="share its memory"):
        polyjit.jit(spoil, strict=True)(np.zeros(3))
    with pytest.raises(polyjit.CompileError):
        polyjit.jit(polyjit.grad(under_gradient), strict=True)(np.zeros(3))
    assert_same(polyjit.jit(under_gradient, strict=True)(np.zeros(3)), np.float64(18))


def test_a_call_may_change_the_containers_that_it_shares():
    def common(a, b):
        known = {}

        def length(i, j):
            if i == len(a) or j == len(b):
                return 0
            if (i, j) not in known:
                known[i, j] = 1 + length(i + 1, j + 1) if a[i] == b[j] else max(length(i + 1, j), length(i, j + 1))
            return known[i, j]

        return length(0, 0)

    def visits(left, right):
        order, counts = [], []

        def visit(node):
            if node >= 0:
                order.append(node)
                for side in range(len(left) - 4):
                    counts.append(len(order))
                    visit(right[node] if side else left[node])

        visit(0)
        return order, counts

    recursive(common, (X[:15] // 4, X[15:] // 4), opt=1)
    recursive(visits, (LEFT, RIGHT), opt=1)


def test_lists_go_in_and_out():
    def arrange(items):
        if not items:
            return []
        return [*arrange([v for v in items if v < items[0]]), items[0], *arrange([v for v in items if v > items[0]])]

    recursive(lambda x: arrange(x.tolist()), (X,), opt=0)


def test_an_argument_that_is_kept_and_then_written_is_refused():
    def f(x):
        kept = []

        def descend(a):
            kept.append(a)
            if a[0] < 3:
                b = a + 1
                descend(b)
                b[1] = 7

        descend(x + 0)
        return np.array(kept)

    with pytest.raises(polyjit.CompileError):
        polyjit.jit(f, strict=True)(np.zeros(2))


def test_the_frames_of_the_callers_count_towards_the_limit():
    def count(left):
        return 0 if left == 0 else 1 + count(left - 1)

    def deepest(function):
        for depth in range(sys.getrecursionlimit(), 0, -1):
            try:
                return function(np.array([depth]))
            except RecursionError:
                pass

    def f(depths):
        return count(depths[0])

    jitted = polyjit.jit(f, strict=True, opt=0)
    assert abs(deepest(jitted) - deepest(f)) <= 1  # some versions of Python count a comparison as a frame


CACHES = {
    "cache": lambda f: functools.cache(f),
    "unbounded": lambda f: functools.lru_cache(maxsize=None)(f),
    "bare": lambda f: functools.lru_cache(f),
    "evicting": lambda f: functools.lru_cache(5)(f),
}


@pytest.mark.parametrize("name", CACHES)
def test_a_local_cache_is_a_dict(name):
    memoise = CACHES[name]

    def knapsack(weights, values):
        misses = 0

        @memoise
        def best(i, room):
            nonlocal misses
            misses += 1
            if i == len(weights):
                return 0.0
            without = best(i + 1, room)
            return max(without, values[i] + best(i + 1, room - weights[i])) if weights[i] <= room else without

        return best(0, 20), misses

    cases = ((sample(n, int, low=1, high=6), X[:n]) for n in (12, 14))
    same(knapsack, *cases, calls=1, variants=1, opt=0)


def test_a_cache_tells_a_lone_int_from_a_numpy_one():
    def f(k):
        @functools.cache
        def twice(n):
            return 2 * n

        return [twice(n) + twice(int(n)) * 0.5 if n % 2 else twice(int(n)) for n in k], twice(k[0])

    same(f, (sample(40, int, low=0, high=5),), calls=1, opt=0)


def test_the_methods_of_a_local_cache_are_refused():
    def f(k):
        twice = functools.cache(lambda n: 2 * n)
        return twice(k[0]), twice.cache_info().misses

    with pytest.raises(polyjit.CompileError, match="cache_info"):
        polyjit.jit(f, strict=True)(LEFT)
