"""The cache on disk stands in for ISL and the C compiler, and never gives stale code."""

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit import pipeline
from polyjit.runtime import fingerprint

MODEL = """
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    @polyjit.jit(strict=True)
    def model(table, tokens, w, scale, skip):
        scores = softmax(table[tokens] @ w * scale)
        return scores[skip:], np.zeros(tokens.max() + 1), skip * 2

    random = np.random.default_rng(0)
    n = int(sys.argv[1])
    table, tokens, w = random.random((n, 5)), random.integers(0, n, 9), random.random((5, n))
    for got, want in zip(model(table, tokens, w, 0.5, n // 4), model.__wrapped__(table, tokens, w, 0.5, n // 4)):
        np.testing.assert_allclose(got, want, strict=True)
    try:
        model(table, tokens + n, w, 0.5, 1)
    except IndexError as error:
        assert "script.py:9" in str(error), error
        print("IndexError")
    print(model.cache_info().disk_hits, sorted({"islpy", "pycparser"} & set(sys.modules)))
"""


def test_warm_process_runs_neither_isl_nor_the_compiler(sandbox):
    sandbox.compiler("touch ran")
    assert sandbox.script(MODEL, arguments=["7"]).splitlines() == ["IndexError", "0 ['islpy']"]
    (sandbox.path / "ran").unlink()
    same_again = """
        (variant,) = model._dispatcher.variants.compiled
        print(variant.compiled.code.c == model.inspect(table, tokens, w, 0.5, 1).c)
    """
    assert sandbox.script(MODEL, same_again, arguments=["12"]).splitlines() == ["IndexError", "1 []", "True"]
    assert not (sandbox.path / "ran").exists()


def defined(expression):
    """Functions that differ in nothing but this expression: not in name, file or line."""
    namespace = {"np": np}
    exec(f"def helper(x, y):\n    return {expression}\ndef f(x, y):\n    return helper(x, y)", namespace)
    return namespace["f"]


def test_programs_that_nearly_agree_have_their_own_entries(empty_cache):
    x, y = np.arange(6.0).reshape(2, 3), np.arange(6.0)[::-1].reshape(2, 3).copy()
    expressions = ["x - y", "y - x", "x * 0.0", "x * -0.0", "-x[1:]", "-x[:-1]", "x.sum(0)", "x.sum(1)"]
    for hits in (0, 1):
        for function in map(defined, expressions):
            jitted = polyjit.jit(function, strict=True, opt=0)
            assert_same(jitted(x, y), function(x, y))
            assert jitted.cache_info().disk_hits == hits


def test_fingerprint_tells_apart_what_compares_equal():
    values = [0, False, 0.0, -0.0, np.nan, -np.nan, "0", (0,), ((), 0), ((0,),), np.float32(0), np.zeros(1)]
    assert len({fingerprint.Fingerprint(value).key for value in values}) == len(values)
    with pytest.raises(TypeError, match="no fingerprint"):
        fingerprint.Fingerprint({1, 2})


def increment(x):
    return x + 1


def test_key_covers_our_own_source(empty_cache, monkeypatch):
    runs = []
    real = pipeline.compile_graph
    monkeypatch.setattr(pipeline, "compile_graph", lambda *args: runs.append(1) or real(*args))
    for digest, total in [("one", 1), ("one", 1), ("other", 2)]:
        monkeypatch.setattr(fingerprint, "of_polyjit", digest.__str__)
        polyjit.jit(increment, strict=True, opt=0)(np.ones(3))
        assert len(runs) == total


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], lambda data: data[::-1]])
def test_every_entry_damaged(empty_cache, damage):
    polyjit.jit(increment, strict=True, opt=0)(np.ones(3))
    for entry in empty_cache.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    again = polyjit.jit(increment, strict=True, opt=0)
    assert_same(again(np.ones(3)), np.full(3, 2.0))
    assert again.cache_info().disk_hits == 0
