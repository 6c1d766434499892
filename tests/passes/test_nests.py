"""The user's static-control nests: scheduled by ISL, tiled, and summed by the micro-kernel."""

import math

import numpy as np
import pytest
from compare import check
from structure import code, inspect

import polyjit
from bench import nest_workloads as textbook
from bench import respelled_workloads as respelled
from bench.nest_workloads import dominant, normal
from polyjit.polyhedral import nest_schedule
from tests.random_programs.miniature import lowered_thresholds, unoptimised_c

TILED = "with register tiles"


def positive(*shape):
    return 0.5 + abs(normal(*shape))


def steady(n):
    """No factor of it, or solution with it, has an element that cancels to nearly nothing."""
    return n * n * np.eye(n) - positive(n, n)


@pytest.fixture(autouse=True)
def small_tiles():
    with lowered_thresholds(), unoptimised_c():
        yield


NESTS = [
    (textbook.cholesky, lambda n: (steady(n),)),
    (textbook.lu_by_rows, lambda n: (steady(n),)),
    (textbook.lu_by_steps, lambda n: (steady(n) * (1 + 0.5j),)),
    (textbook.lower_gram, lambda n: (positive(n, 19),)),
    (textbook.solve_many, lambda n: (steady(n), positive(n, 11))),
    (textbook.interval_costs, lambda n: ((9 * positive(n, n)).astype(np.int32),)),
    (respelled.cholesky_crout, lambda n: (steady(n).astype(np.float32),)),
    (respelled.lu_by_outer_products, lambda n: (steady(n),)),
    (respelled.back_substitute, lambda n: (steady(n), positive(n, 11))),
    (respelled.rank_2k_update, lambda n: (1.5, 0.5, positive(n, n), positive(n, 9), 1 + positive(n, 9))),
    (respelled.matrix_chain, lambda n: ((9 * positive(n + 1)).astype(np.int64),)),
    (respelled.nussinov, lambda n: (np.arange(n) * 7 % 11 % 4,)),
]


@pytest.mark.parametrize(("function", "arguments"), NESTS, ids=[function.__name__ for function, _ in NESTS])
def test_textbook_nests_get_register_tiles_and_match_python(function, arguments):
    calls = [arguments(n) for n in (23, 14, 8)]
    program = check(function, *calls, rtol=1e-5).inspect(*calls[0])
    assert TILED in code(program)
    assert program.scheduled_by == "isl"
    assert "permutable: 1" in program.schedule


def test_orthogonalisation_is_tiled_without_a_product():
    a = np.eye(19, 12) + positive(19, 12) / 50
    program = check(respelled.gram_schmidt, (a,), rtol=1e-7).inspect(a)
    assert "a wavefront of tiles" in code(program)


def search_tree(p, w, e):
    n = len(p)
    for length in range(1, n + 1):
        for i in range(n - length + 1):
            j = i + length
            w[i, j] = w[i, j - 1] + p[j - 1]
            e[i, j] = np.inf
            for root in range(i, j):
                cost = e[i, root] + e[root + 1, j] + w[i, j]
                if cost < e[i, j]:
                    e[i, j] = cost


def test_an_offset_that_all_candidates_share_is_added_to_the_best():
    args = positive(22), np.zeros((23, 23)), np.zeros((23, 23))
    assert TILED in code(check(search_tree, args).inspect(*args))


def eliminate(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            factor = a[i, k] // 3
            a[i, k:] -= factor * a[k, k:]


def test_a_total_that_is_used_before_its_last_term_is_still_tiled():
    a = (9 * normal(20, 25)).astype(np.int64)
    assert TILED in code(check(eliminate, (a,), (a[:, :20].copy(),)).inspect(a))


def cheapest_splits(cost):
    n = len(cost)
    for span in range(2, n):
        for i in range(n - span):
            for k in range(i + 1, i + span):
                cost[i, i + span] = min(cost[i, i + span], cost[i, k] * cost[k, i + span])


def test_pythons_min_passes_over_nans_and_keeps_the_first_zero():
    rng = np.random.default_rng(0)
    zeros, gaps = (rng.choice(values, (25, 25)) for values in ([0.0, -0.0, 1.0], [np.nan, 1.0, 1.5, 2.0, np.inf]))
    assert TILED in code(check(cheapest_splits, (zeros,), (gaps,)).inspect(zeros))


def shortest_paths(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j])


def test_a_nest_without_a_permutable_band_keeps_its_order():
    d = (9 * normal(17, 17)).astype(np.int64)
    assert TILED not in code(check(shortest_paths, (d,)).inspect(d))


def test_a_matrix_that_is_not_definite_raises_from_inside_a_tile():
    a = steady(23)
    a[17, 17] = -1
    with pytest.raises(ValueError, match=r"math domain error|expected a nonnegative"):
        polyjit.jit(respelled.cholesky_crout, strict=True)(a)
    assert math.isfinite(polyjit.jit(respelled.cholesky_crout, strict=True)(steady(23)).sum())


def test_past_the_budget_a_nest_keeps_source_order_and_says_so(monkeypatch):
    def lower_products(a, c):
        for i in range(len(a)):
            for j in range(i):
                for k in range(j):
                    c[i, j] += a[i, k] * a[j, k]

    monkeypatch.setattr(nest_schedule, "MAX_OPERATIONS", 500)
    args = dominant(9).astype(np.int64), np.zeros((9, 9), np.int64)
    program = check(lower_products, args).inspect(*args)
    assert program.scheduled_by == "source order"
    assert "ISL ran out of its budget" in program.explain()
    assert TILED not in code(program)


def test_a_stack_of_matrices_gets_tiles_inside_its_threads():
    def grams(a, c):
        for b in range(len(a)):
            for i in range(a.shape[1]):
                for j in range(i + 1):
                    c[b, i, j] = a[b, i] @ a[b, j]

    args = positive(5, 15, 9), np.zeros((5, 15, 15))
    check(grams, args, rtol=1e-12)
    assert TILED in code(inspect(grams, *args))
