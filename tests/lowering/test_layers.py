"""The layers of a model are lowered and compiled once."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from compare import check, sample

from polyjit.ir.machine import compiling_for, current_machine


@pytest.fixture(autouse=True)
def short_layers():
    with compiling_for(replace(current_machine(), layer_statements=2)):
        yield


def runs(program):
    return [int(count) for count in re.findall(r"is compiled once, and runs (\d+) times", program.explain())]


def weights(*widths):
    return [sample((a, b), seed=a) / 8 for a, b in pairwise(widths)]


def test_layers_of_different_widths_with_a_value_that_crosses_them_all():
    def network(ws, x):
        total, bias = 0.0, x.mean()
        for w in ws:
            h = np.tanh(x @ w + bias)
            e = np.exp(h - h.max(axis=0))
            x = e / e.sum(axis=0) - e[::-1]
            total += x.max()
        return x, total

    args = weights(7, 300, 9, 40, 5, 600, 11), sample((13, 7))
    program = check(network, args, (weights(6, 5, 7, 8, 9, 10, 500), sample((1, 6))), rtol=1e-9).inspect(*args)
    assert runs(program)[0] >= 3
    assert program.scratch_bytes > 13 * 600 * 8
    assert "layer" in program._repr_html_()
    assert max(kernel.calls for kernel in program.profile().kernels) >= 4


def test_layers_that_store_check_and_return():
    def network(ws, x, caches, rows):
        kept = []
        for w, cache in zip(ws, caches, strict=True):
            x = x @ w
            cache[1:] += x[rows]
            kept.append(x.sum(axis=0))
            x = x - cache.min(axis=0)
        return kept

    def args(*rows):
        return weights(*[8] * 6), sample((5, 8)), [sample((3, 8), seed=k) for k in range(5)], np.array(rows)

    assert runs(check(network, args(4, 0), args(1, 5), opt=1, rtol=1e-9).inspect(*args(4, 0)))


def test_layers_that_differ_in_a_constant_a_dtype_or_a_layout_are_kept_apart():
    def network(ws, x):
        for k, w in enumerate(ws):
            x = x @ w * (2 if k == 3 else 0.5)
            x = x - x.mean(axis=0)[::-1]
        return x

    ws = weights(*[6] * 10)
    ws[5], ws[6] = ws[5].astype(np.float32), ws[6].T
    args = ws, sample((4, 6))
    assert runs(check(network, args, opt=1, rtol=1e-9).inspect(*args))
