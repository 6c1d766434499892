"""Nothing that a function reads goes stale, and nothing that it does is frozen or dropped."""

import importlib.util
import math
import os
import re
import types
import warnings

import numpy as np
import pytest
from compare import assert_same, check, sample

import polyjit

X = sample((5, 6))


def run_text(text, **names):
    """A namespace whose functions have no source."""
    namespace = {"np": np, "math": math, **names}
    exec(text, namespace)
    return namespace


def import_file(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


PROGRAM = """
import numpy as np
GAIN, TABLE, OPTIONS = 2.0, np.arange(6.0), {"axis": 0, "taps": [1, 2]}
def helper(x, power=2):
    return x**power
def f(x):
    return (helper(x) * GAIN + TABLE).sum(axis=OPTIONS["axis"]) + abs(x).max() + np.array(OPTIONS["taps"]).sum()
"""


@pytest.mark.parametrize("has_source", [True, False])
def test_globals_are_never_stale(tmp_path, has_source):
    names = vars(import_file(tmp_path / "program.py", PROGRAM)) if has_source else run_text(PROGRAM)
    f = polyjit.jit(names["f"], strict=True, opt=1)

    def variants_after(change):
        exec(change, names)
        assert_same(f(X), names["f"](X))
        return f.cache_info().variants

    for change in ("", "GAIN = 3.5", "TABLE[2] = -4", "TABLE = TABLE * 2", "OPTIONS['taps'].append(7)"):
        assert variants_after(change) == 1
    assert variants_after("OPTIONS['axis'] = 1") == 2
    assert variants_after("helper.__defaults__ = (1,)") <= 3
    variants_after("abs = np.negative")
    variants_after("helper.__code__ = (lambda x, power: x - power).__code__")
    assert f.inspect(X).captured_by == "proxies"


def test_closures_and_attributes_are_never_stale():
    class Settings:
        rate = 1.0

        def apply(self, x):
            return x * self.rate

    settings, other, gain = Settings(), types.SimpleNamespace(), 2.0

    def plain(x):
        return settings.apply(x) * gain + getattr(other, "bias", 0)

    f = polyjit.jit(plain, strict=True, opt=1)
    assert_same(f(X), plain(X))
    gain, Settings.rate = 3.0, 0.5
    assert_same(f(X), plain(X))
    settings.rate = 4.0
    assert_same(f(X), plain(X))
    assert f.cache_info().variants == 1
    other.bias = X
    assert_same(f(X), plain(X))
    Settings.apply = lambda self, x: x - self.rate
    assert_same(f(X), plain(X))


def test_a_closure_that_is_made_for_each_call_is_one_variant():
    def make(a, b):
        return lambda x, b=b: x * a + b

    calls = [(make(k + 0.5, k / 4), X) for k in range(4)]
    assert check(lambda g, x: g(x), *calls, opt=1).cache_info().variants == 1


def test_a_captured_array_is_written_in_place_even_if_it_is_an_argument_too():
    total = np.zeros(6)

    @polyjit.jit(strict=True, opt=1)
    def f(x):
        total[1:] += x[:-1]
        return total[2:], x.sum()

    view, _ = f(np.arange(6.0))
    assert_same(total, np.array([0.0, 0, 1, 2, 3, 4]))
    assert view.base is total
    assert f(total)[1] == 16
    assert_same(total, np.array([0.0, 0, 1, 3, 5, 7]))


def test_an_edited_file_is_not_believed(tmp_path):
    module = import_file(tmp_path / "edited.py", "def f(x):\n    return x * 2\n")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x * 30\n")
    f = polyjit.jit(module.f, strict=True, opt=1)
    assert_same(f(X), X * 2)
    assert f.inspect(X).captured_by == "proxies"
    again = polyjit.jit(import_file(tmp_path / "edited.py", "def f(x):\n    return x * 400\n").f, strict=True, opt=1)
    assert_same(again(X), X * 400)
    assert again.inspect(X).captured_by == "source"


def test_a_function_without_source_is_run_on_stand_ins():
    names = run_text(
        "def f(x, axis=-1):\n"
        "    e = np.exp(x - x.max(axis=axis, keepdims=True))\n"
        "    x[0] = math.sqrt(len(x))\n"
        "    return [e / e.sum(axis=axis, keepdims=True) for _ in range(2)], np.zeros(x.shape, np.float32)\n"
    )
    assert check(names["f"], (X,), (sample((7, 9)),), opt=1, rtol=1e-14).cache_info().variants == 1


CALLS = 0
LOG = []
RNG = np.random.default_rng(0)


def counts(x):
    global CALLS
    x += 1
    CALLS += 1
    os.getpid()


def appends(x):
    x += 1
    LOG.append(1)
    os.getpid()


def updates(x, options={}):  # noqa: B006
    x += 1
    dict.update(options, seen=True)


def assigns(x, box=types.SimpleNamespace(count=0)):  # noqa: B008
    x += 1
    box.count += 1
    os.getpid()


def draws(x):
    x += 1
    return RNG.bytes(8)


def asks_on_one_path(x):
    x += 1
    for _ in range(len(x)):
        if x.max() > 1000: input("large")  # fmt: skip  # noqa: E701


IMPURE = [counts, appends, assigns, draws]


@pytest.mark.parametrize("function", [*IMPURE, updates, asks_on_one_path])
def test_an_impure_function_falls_back_once_before_any_effect(function, capsys):
    line = max(line for *_, line in function.__code__.co_lines() if line)
    x, f = np.zeros(3), polyjit.jit(function)
    with pytest.raises(polyjit.CompileError, match=re.escape(f"{__file__}:{line}: ")):
        polyjit.jit(function, strict=True)(x)
    assert not x.any() and not capsys.readouterr().out
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [f(x), f(x)]
    assert [(w.category, w.filename, w.lineno) for w in caught] == [(polyjit.FallbackWarning, __file__, line)]
    assert (x == 2).all() and f.cache_info() == (0, 0, 2)
    assert results[0] is None or results[0] != results[1]


@pytest.mark.parametrize(
    "body",
    [
        "input(1)",
        "np.random.bytes(1)",
        "global LOG; LOG = []",
        "open('never', 'w')",
        "import os",
    ],
)
def test_impure_code_without_source_is_refused(body, capsys):
    names = run_text(f"def f(x):\n    {body}\n    return x", LOG=(log := []))
    with pytest.raises(polyjit.CompileError):
        polyjit.jit(names["f"], strict=True)(X.copy())
    assert not log and names["LOG"] is log and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x + x.T, ValueError),
        (lambda x: x[7], IndexError),
        (lambda x: x.sum(axis=2), np.exceptions.AxisError),
        (lambda x: x.nothing, AttributeError),
        (lambda x: x * missing, NameError),  # noqa: F821
        (lambda x: {}["key"], KeyError),
        (lambda x: x / (1 // (len(x) - 5)), ZeroDivisionError),
        (lambda x: 1 if x else 0, ValueError),
    ],
)
def test_an_error_that_is_known_on_entry_is_numpys_own(function, error):
    with pytest.raises(error) as plain:
        function(X)
    with pytest.raises(error) as ours:
        polyjit.jit(function, strict=True)(X)
    assert str(ours.value) == str(plain.value)
    assert function.__code__ in [entry.frame.code.raw for entry in ours.traceback]


def endless(x):
    return endless(x[None] + 1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (endless, "recursive|nest"),
        (lambda x: tuple(x + k for k in range(1_000_000)), "1000000 items"),
        (lambda x: tuple(np.zeros(100_000)), "100000 elements"),
    ],
)
def test_a_program_past_a_limit_is_refused(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(X)


def test_a_refusal_gives_the_public_name_of_a_function():
    linalg = pytest.importorskip("scipy.linalg")
    with pytest.raises(polyjit.CompileError, match=r"`scipy\.linalg\.logm`"):
        polyjit.jit(lambda x: linalg.logm(x), strict=True)(np.eye(2))
