"""Nothing grows without bound: variants, program size, memory, file handles or the stack."""

import contextlib
import gc
import os
import sys
import warnings
import weakref

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit import variants
from polyjit.ir import sizes
from polyjit.ir.interface import Constant, Define, Guard
from polyjit.runtime import guards

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_variants_are_bounded_and_the_warning_names_the_guard(monkeypatch):
    monkeypatch.setattr(variants, "MAX_VARIANTS", 2)
    jitted, x = polyjit.jit(lambda x, step: x[::step] + 1, opt=0), np.arange(30)
    with pytest.warns(polyjit.FallbackWarning, match=r"2 variants already.*requires that step == 3") as caught:
        for step in (2, 3, 4, 5, 6, 2):
            assert_same(jitted(x, step), x[::step] + 1)
    assert len(caught) == 1
    assert (jitted.cache_info().variants, jitted.cache_info().fallbacks) == (2, 3)


def deep(x, levels=(0,) * 400):
    return deep(x + 1, levels[1:]) if levels else x


def unrolled(x):
    for _ in (None,) * 1000:
        for _ in (None,) * 1000:
            x = x + 1
    return x


@pytest.mark.parametrize("function", [deep, unrolled])
def test_program_past_a_limit_is_refused_in_plain_words(function, monkeypatch):
    monkeypatch.setattr(
        sys.modules["polyjit.ops.core.tracer"], "MAX_NODES", 5000
    )  # the real limit takes seconds to reach
    with pytest.raises(polyjit.CompileError, match=r"test_limits.py:\d+: .*(deep|more than|limit)") as caught:
        polyjit.jit(function, strict=True).inspect(np.ones(3))
    assert "bug" not in str(caught.value)


def test_a_function_of_too_many_lines_is_refused_before_it_is_read():
    exec("def f(x):\n" + "    x = x + 1\n" * 10_001 + "    return x", namespace := {})
    with pytest.warns(polyjit.FallbackWarning, match="more than 10000 lines"):
        assert polyjit.jit(namespace["f"])(np.ones(1)) == 10_002


def test_long_chain_does_not_exhaust_pythons_stack():
    def chain(x):
        for _ in (None,) * 400:
            x = (x ^ 5) * 3 + 1
        return x

    x = np.arange(10)
    assert_same(polyjit.jit(chain, strict=True, opt=1)(x), chain(x))


def gather(x, index):
    y = x[index]
    y[1:] = y[:-1]
    return y[::-1] * 2


def held():
    gc.collect()
    with open("/proc/self/maps") as maps:
        return sys.getallocatedblocks(), len(os.listdir("/proc/self/fd")), maps.read().count("program.so")


@linux_only
def test_a_hundred_thousand_calls_leak_nothing():
    jitted, x, index = polyjit.jit(gather, strict=True, opt=1), np.ones(500), np.arange(300)
    jitted(x, index)
    before, scratch, references = held(), polyjit.scratch_bytes(), sys.getrefcount(x)
    for _ in range(100_000):
        jitted(x, index)
    for _ in range(2_000):
        with pytest.raises(IndexError):
            jitted(x[:9], index)
    after = held()
    assert after[0] - before[0] < 1000
    assert after[1] <= before[1]
    assert polyjit.scratch_bytes() <= scratch
    assert sys.getrefcount(x) == references


@linux_only
def test_a_thousand_functions_leak_nothing():
    def make_and_drop(count):
        for k in range(count):
            assert polyjit.jit(lambda x, k=0: x + k, strict=True, opt=0)(np.zeros(1), k)[0] == k

    make_and_drop(20)
    before = held()
    make_and_drop(1000)
    blocks, files, libraries = np.subtract(held(), before)
    assert files <= 0 and libraries <= 0
    assert blocks < 2000


def refused(x):
    return x + len(repr(x))


@pytest.mark.parametrize("function", [lambda x: x + 1, refused, lambda x: x + x[:2]])
def test_arguments_are_not_kept_alive(function):
    jitted = polyjit.jit(function, opt=0)
    for _ in range(2):
        x = np.ones(3)
        alive = weakref.ref(x)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            jitted(x)
        del x
        gc.collect()
        assert alive() is None


def test_a_row_of_twenty_million_fits_a_small_stack(sandbox):
    sandbox.environment["OMP_STACKSIZE"] = "256K"
    code = """
        import threading

        @polyjit.jit(strict=True)
        def spread(x):
            e = np.exp(x - x.max(axis=1, keepdims=True))
            return np.abs(e - e.mean(axis=1, keepdims=True)).max(axis=1) + e.min(axis=1)

        x = np.broadcast_to(np.ones(20_000_000, np.float32), (2, 20_000_000))
        spread.inspect(x)
        threading.stack_size(256 * 1024)
        threading.Thread(target=lambda: print(spread(x).tolist())).start()
    """
    assert sandbox.script(code) == "[1.0, 1.0]"


def test_an_unrolled_recurrence_on_python_ints_is_refused_at_once():
    def recurrence(x, a, b):
        for _ in [None] * 60:
            a, b = b, (a + b) % 7
        return x * b

    with pytest.raises(polyjit.CompileError, match="formula for a Python int"):
        polyjit.jit(recurrence, strict=True)(np.ones(3), 1, 2)


@pytest.mark.parametrize("value", [0, 6, 7, 100])
def test_the_text_of_a_guard_does_not_double_with_each_minimum(value):
    """A region weighs its work on entry, and that sum may have a minimum for each of its arrays."""
    n, lengths = sizes.Symbol("n", 0), range(1, 15)
    work = sum((sizes.minimum(n.size, length) for length in lengths), sizes.size(0))
    guard = Guard("nonnegative", work - 77)
    steps = Define(n, Constant(value)), guard
    assert len(guards.Script(steps).fails(guard)) < 10_000
    holds = sum(min(value, length) for length in lengths) >= 77
    assert guards.checker(steps)((), {}) is (None if holds else guard)
