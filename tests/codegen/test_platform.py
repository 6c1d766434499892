"""A short sample of everything that differs between CPUs and compilers, for platforms where a compile is slow."""

import platform
import shlex

import numpy as np
import pytest
from compare import check

from bench.other_workloads import min_plus
from polyjit.runtime import toolchain

RANDOM = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1.5, 2.5, 88.0]


def test_integers():
    def arithmetic(a, b):
        return a * b, a // b, a % b, a << b, a >> b, -a, np.minimum(a, b), (a > b).sum(), a.argmax()

    for dtype in (np.int8, np.int64):
        values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, -1, 0, 1, 7, 70], dtype)
        check(arithmetic, (np.repeat(values, 7), np.tile(values, 7)))


def test_floats_bit_for_bit():
    def arithmetic(a, b):
        return a * b + a, a / b, np.sqrt(a), np.where(a < b, a, b), np.floor(a), np.rint(a), a.astype(np.float64)

    values = np.array([*SPECIAL, *RANDOM.standard_normal(8)], np.float32)
    check(arithmetic, (np.repeat(values, 17), np.tile(values, 17)))


def test_vector_math():
    def functions(x):
        return np.exp(x), np.log(x), np.tanh(x), np.sin(x), x.max()

    for dtype in (np.float32, np.float64):
        check(functions, (np.array([*SPECIAL, *RANDOM.uniform(-20, 20, 90)], dtype),), rtol=8 * np.finfo(dtype).eps)


def test_threads_reductions_and_a_register_tile():
    def classify(x, w):
        scores = x @ w
        e = np.exp(scores - scores.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True), x.mean(axis=0)

    shapes = [(3, 5, 7), (301, 67, 131)]
    calls = [(RANDOM.random((n, k), np.float32), RANDOM.random((k, m), np.float32)) for n, k, m in shapes]
    check(classify, *calls, rtol=1e-4)


def test_stores_indexing_and_errors():
    def update(table, index, rows):
        np.add.at(table, index, rows)
        table[1:] = table[:-1]
        return table[index]

    table, rows = RANDOM.random((6, 11)), RANDOM.random((3, 11))
    check(update, (table, np.array([5, -1, 2]), rows), (table, np.array([0, 6, 2]), rows))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs SSE2")
def test_a_chain_of_float64_minima_builds_for_sse2(monkeypatch):
    monkeypatch.setenv("POLYJIT_CC", shlex.join([*toolchain.find().command, "-march=x86-64"]))
    check(min_plus, (np.arange(26.0).reshape(2, 13), np.ones((13, 37))))
