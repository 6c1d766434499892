"""What the user sees when we cannot compile through no fault of theirs, and the switches for looking into it."""

import errno

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit import capture, pipeline
from polyjit.runtime import compiler, executable, toolchain

X = np.arange(6.0).reshape(2, 3)


def bump(x):
    x += 1
    return x.sum()


def crash(*args, **kwargs):
    raise KeyError("a slip")


@pytest.mark.parametrize(("module", "name"), [(capture, "capture"), (pipeline, "compile_graph")])
def test_our_bug_is_reported_as_ours(empty_cache, monkeypatch, module, name):
    monkeypatch.setattr(module, name, crash)
    report = r"test_faults.py:\d+: .*bug in polyjit .*KeyError at test_faults.py:\d+: 'a slip'.*float64\[2, 3\]"
    jitted, x = polyjit.jit(bump), X.copy()
    with pytest.warns(polyjit.FallbackWarning, match=report) as caught:
        assert [jitted(x), jitted(x)] == [21, 27]
    assert len(caught) == 1
    assert jitted.cache_info() == (0, 0, 2)
    with pytest.raises(polyjit.CompileError, match=report) as raised:
        polyjit.jit(bump, strict=True)(x)
    assert isinstance(raised.value.__cause__, KeyError)


def test_invalid_c_is_our_bug_too(empty_cache, monkeypatch):
    monkeypatch.setattr(executable.Code, "c", property(lambda code: "not C"))
    with pytest.warns(polyjit.FallbackWarning, match=r"(?s)bug in polyjit.*C compiler failed.*error"):
        assert polyjit.jit(bump, opt=0)(X.copy()) == 21


def test_full_temporary_directory_is_not_our_bug_and_passes(empty_cache, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    toolchain.find()
    jitted = polyjit.jit(bump, opt=0)
    with monkeypatch.context() as patch, pytest.warns(polyjit.FallbackWarning, match="system could not.*No space"):
        patch.setattr(compiler, "scratch_directory", full)
        assert jitted(X.copy()) == 21
    assert jitted(X.copy()) == 21
    assert jitted.cache_info().variants == 1


def test_without_a_compiler_the_function_still_runs(monkeypatch):
    monkeypatch.setenv("POLYJIT_CC", "no-such-compiler")
    with pytest.warns(polyjit.FallbackWarning, match="apt install gcc"):
        assert polyjit.jit(bump)(X.copy()) == 21


def test_plain_functions_exception_is_not_chained_to_ours():
    with pytest.raises(ValueError, match="broadcast") as raised:
        polyjit.jit(lambda x: x + x.T, strict=True)(X)
    assert raised.value.__context__ is None


def test_disable_turns_every_decorator_off(empty_cache, monkeypatch):
    monkeypatch.setenv("POLYJIT_DISABLE", "1")
    for function in (lambda x: x + 1, repr):
        jitted = polyjit.jit(function, strict=True)
        assert_same(jitted(X), function(X))
        assert jitted.cache_info() == (0, 0, 0)
    assert not empty_cache.exists()


def test_debug_logs_each_compile_and_its_cause(monkeypatch, caplog):
    def total(x, axis):
        return x.sum(axis)

    jitted = polyjit.jit(total, strict=True, opt=0)
    toolchain.find()
    caplog.clear()
    monkeypatch.setenv("POLYJIT_DEBUG", "1")
    for args in [(X, 0), (X + 1, 0), (X, 1), (X.T, 1), (X.astype(int), 1)]:
        jitted(*args)
    assert [
        message.partition(" s: ")[2].removeprefix("the latest variant requires ") for message in caplog.messages
    ] == [
        "this is its first call",
        "that axis == 0",
        "that x has its axes in C order, and a unit stride along axis 1",
        "that x is a 2-D float64 array",
    ]
    monkeypatch.delenv("POLYJIT_DEBUG")
    jitted(X, None)
    assert len(caplog.messages) == 4


def test_guard_on_a_default_is_quiet_and_holds(recwarn):
    jitted = polyjit.jit(lambda x, scale=100_000: x * scale, strict=True, opt=0)
    assert_same([jitted(X), jitted(X)], [X * 100_000] * 2)
    assert jitted.cache_info().variants == 1
    assert not recwarn.list
