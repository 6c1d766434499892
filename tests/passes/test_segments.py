"""An inner loop whose bounds come from data has one version in which no index wraps or fails, and one for the rest."""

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
    assert "omp simd" in c
