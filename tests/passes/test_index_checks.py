"""The checks of indices leave the innermost loops, and errors still come in Python's order."""

import re

import numpy as np
from compare import check
from structure import code, normal


def sparse_product(starts, columns, values, x):
    y = np.zeros(len(starts) - 1)
    for i in range(len(y)):
        for j in range(starts[i], starts[i + 1]):
            y[i] += values[j] * x[columns[j]]
    return y


def segment_differences(starts, values, out):
    for i in range(len(starts) - 1):
        for j in range(starts[i], starts[i + 1]):
            out[j] = values[j] - values[j - 1]


STARTS = [[1, 3, 3, 20, 40], [0, 9, 2, 30, 31], [-7, -2, 5, 6, 40], [-41, 0, 1, 2, 3], [1, 2, 3, 38, 41]]


def test_a_row_of_a_sparse_matrix_is_tested_once():
    calls = [(np.array(starts), np.arange(40) % 7, normal(40), normal(7)) for starts in STARTS]
    c = code(check(sparse_product, *calls).inspect(*calls[0]))
    assert c.count("for (int64_t j ") == 2
    assert "values[j] * x[" in c
    assert re.search(r"pj_parts\(\(.* \+ .*\) /", c), "the entries count towards the work, and not only the rows"


def test_a_segment_gets_vectors_where_its_indices_do_not_wrap():
    calls = [(np.array(starts), normal(40), np.zeros(40)) for starts in STARTS]
    c = code(check(segment_differences, *calls).inspect(*calls[0]))
    assert "pj_store_f64" in c


def overlap_add(places, kernel, out):
    for i in range(len(places)):
        for j in range(len(kernel)):
            out[places[i] + j] += kernel[j]


def test_an_offset_from_data_is_tested_once():
    calls = [(np.array([3, first]), normal(9), np.zeros(20)) for first in (0, -4, 11, 12, -21, 2**63 - 20, -(2**63))]
    assert re.search(r"out\[(offset . j|j . offset)\]", code(check(overlap_add, *calls).inspect(*calls[0])))


def pairs_of_rows(first, second, x):
    for i in range(len(first)):
        for j in range(x.shape[1]):
            x[first[i], j] += 1
            x[second[i], j] += x[first[i], j]


def test_a_check_passes_no_store_and_does_not_run_for_an_empty_loop():
    rows = [([0, 1], [2, 1]), ([0, 1], [2, 3]), ([0, 3], [-1, 4])]
    check(pairs_of_rows, *((np.array(a), np.array(b), normal(3, m)) for a, b in rows for m in (5, 0)))


def ring(u):
    n, m = u.shape
    out = np.empty_like(u)
    for i in range(n):
        for j in range(m):
            out[i, j] = u[i - 1, j] + u[i, (j + 1) % m] - u[i, j - 1]
    return out


def test_the_inside_of_a_ring_has_vectors():
    calls = [(normal(3, m),) for m in (21, 1, 2, 0)]
    assert "pj_load_f64" in code(check(ring, *calls).inspect(*calls[0]))
