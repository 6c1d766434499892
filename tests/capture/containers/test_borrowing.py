"""The caller's containers, where data steers them."""

import heapq
from collections import deque

import numpy as np
import pytest
from compare import sample

import polyjit
from tests.in_parts import opaque
from tests.object_state import same


def numbers(n, seed=0):
    return sample(n, int, seed=seed, low=0, high=39).tolist()


def test_a_list_of_pairs_is_walked():
    def f(e):
        out = np.zeros(9)
        for u, w in e:
            out[u] += w
        return out

    same(f, *(([(v % 9, v / 4) for v in numbers(n)],) for n in (40, 700)), variants=1)


def test_a_list_is_rearranged_in_place():
    def f(a):
        for i in range(1, len(a)):
            j = i
            while j and a[j - 1] > a[j] and (i - j < 9):
                a[j - 1], a[j] = (a[j], a[j - 1])
                j -= 1
        return a

    same(f, *((numbers(n),) for n in (40, 700)), variants=1)


def test_a_dict_of_dicts_is_searched():
    def f(g):
        dist, h = ({}, [(0, 0)])
        while h:
            d, u = heapq.heappop(h)
            if u in dist:
                continue
            dist[u] = d
            for v, w in g.get(u, {}).items():
                heapq.heappush(h, (d + w, v))
        return dist

    same(f, *(({i: {j: j / 4 for j in numbers(3, i)} for i in range(n)},) for n in (40, 700)), variants=1)


def test_a_dict_gains_and_loses_keys():
    def f(d, k):
        for v in k:
            d[int(v)] = d.get(v, 0) + 1
            if v + 1 in d:
                del d[v + 1]

    same(f, *((dict.fromkeys(range(0, 3 * n, 3), 1.0), np.array(numbers(50))) for n in (40, 700)), calls=1, variants=1)


def test_a_set_and_a_deque_change():
    def f(s, q, k):
        c = 0
        for v in k:
            c += v in s
            s.add(int(v))
            q.append(int(v))
        return (c, q)

    same(
        f, *((set(range(0, 2 * n, 2)), deque(numbers(n), n + 2), np.array(numbers(50))) for n in (40, 700)), variants=1
    )


def test_items_of_several_kinds():
    def f(a):
        return ([v for v in a if v is not None], a[::-1])

    same(f, *(([[None, 1, 2.5, "a", (1, 2)][i % 5] for i in range(n)],) for n in (40, 700)), variants=1)


def test_inner_lists_keep_their_identities_up_to_an_exception():
    def f(grid, k):
        for v in k:
            grid[v].append(len(grid[0]))
            grid[0], grid[1] = grid[1], grid[0]
        return grid[0]

    row = [1]
    grid = [row, [], row, [2, 3]] * 10
    same(f, (grid, np.array(numbers(9))), (grid, np.array([2, 5, 99, 1])), variants=1)


def test_a_change_that_another_path_would_miss_is_refused():
    def f(grid, row, k):
        for v in k:
            grid[v].append(1)
        return len(row)

    grid, jitted = [[v] for v in numbers(40)], polyjit.jit(f, strict=True, opt=0)
    assert jitted(grid, [0], np.arange(9)) == 1
    with pytest.raises(polyjit.CompileError, match="passed twice, or inside another"):
        jitted(grid, grid[0], np.arange(9))
    assert len(grid[0]) == 2


def test_a_repeated_region_does_not_copy_a_container():
    def f(x):
        seen = {}
        for row in x:
            opaque(int)
            for value in np.sort(row * 2 + 1):
                seen[value] = seen.get(value, 0) + 1
        return seen

    jitted, x = polyjit.jit(f, opt=0), sample((30, 400))
    with pytest.warns(polyjit.FallbackWarning):
        assert jitted(x) == f(x)
    assert not any("seen_keys" in part.program.c for part in jitted.regions() if part.program)
