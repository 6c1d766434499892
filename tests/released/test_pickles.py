"""Pickles that earlier releases made load and run."""

import base64
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from compare import assert_same

import polyjit

X = np.linspace(-2, 800, 20)


@pytest.mark.parametrize("how", ["by name", "by value"])
@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.json")), ids=lambda path: path.stem)
def test_a_released_pickle_runs(path, how):
    record = json.loads(path.read_text())
    if how == "by value" and tuple(record["python"]) != sys.version_info[:2]:
        pytest.skip("it holds the bytecode of another Python")
    loaded = pickle.loads(base64.b64decode(record[how]))

    small = X / 100
    elu, slope = np.where(X > 0, X, np.expm1(-abs(X))), 1 / (1 + np.exp(-small)) + np.exp(np.minimum(small, 0)) + 3
    assert_same(loaded["decorated"](X), X[X > 0].sum(), rtol=1e-12)
    assert_same(loaded["with a rule"](X), (np.logaddexp(0, X) + elu + 2 * X).sum(), rtol=1e-12)  # else infinite
    assert_same(loaded["method"](X), X * 3)
    assert_same(loaded["gradient"](small), slope, rtol=1e-12)
    assert_same(loaded["jitted gradient"](small)[1], (slope,), rtol=1e-12)

    def together(x):
        skewed = polyjit.grad(lambda y: loaded["custom gradient"](y).sum())
        return loaded["custom operation"](x), skewed(x), np.log(1 + np.exp(x))

    jitted = polyjit.jit(together, strict=True, opt=0, rules=[loaded["rule"]])
    assert_same(jitted(X), (elu, np.full(20, 3.0), np.logaddexp(0, X)), rtol=1e-12)
