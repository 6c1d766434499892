"""The calls of a hot function, which take a path in C."""

import gc
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import polyjit
from polyjit.runtime import call, callback, compiler, fast_path
from tests.compare import assert_same
from tests.in_parts import check_parts, opaque
from tests.object_state import Box
from tests.random_programs.miniature import always_hot, unoptimised_c

X = np.arange(12.0).reshape(3, 4)
SCALE = 2.0


@pytest.fixture(autouse=True)
def hot():
    with always_hot(), unoptimised_c():
        yield


def fast_calls(jitted):
    return sum(whole.fast.calls for whole in jitted._dispatcher._wholes if whole.fast)


def compare(function, *cases, **options):
    """Each case twice, so that the second call finds its variant. Gives how many calls the fast path took."""
    jitted = polyjit.jit(function, strict=True, opt=1)
    for args in cases:
        for _ in range(2):
            assert_same(jitted(*args, **options), function(*args, **options))
    return fast_calls(jitted)


def test_each_call_gets_the_variant_for_its_types_shapes_and_layouts():
    cases = [(X, X[0]), (X[:2], X[1]), (X.astype("f4"), X[0]), (X.T, X[:, 0]), (X, X[:1, 0]), (X[0], 2), (X[1:], X[2])]
    assert compare(lambda x, y: x[1:] * y, *cases) >= len(cases)


def test_numbers_of_every_kind_arrive():
    def f(x, a, b, c, d, e, *, shift):
        return x * a + b + shift, x > c if x[0, 1] > e else x < c, np.uint64(1) + d, a * b, x.shape, [x.sum(), None]

    numbers = -3, np.float32(0.1), np.int8(-2), np.uint64(2**63 + 5), np.True_
    assert compare(f, (X, *numbers), (X, 7, *numbers[1:4], np.False_), shift=0.5) >= 2


def test_sizes_round_down_and_results_outgrow_64_bits():
    def f(x, n):
        return x[: n // 3, : n % 5].copy(), n * n * n * len(x)

    assert compare(f, (X, 7), (X, -7), (X, 2**40 + 2), (X, -(2**62))) >= 3


def test_results_whose_size_data_decides():
    assert compare(lambda x: (x[x > 4], len(x[x > 2])), (X,), (X + 3,), (X * 0,)) == 5


def test_globals_attributes_and_error_modes_are_still_guarded(monkeypatch):
    def f(box):
        return box.x / box.table["by"] * SCALE if box.mode == "scaled" else box.x + 1

    jitted, box = polyjit.jit(f, opt=1), Box(x=X, mode="scaled", table={"by": 2.0})
    changes = [
        lambda: monkeypatch.setitem(globals(), "SCALE", 3),
        lambda: box.table.update(by=4.0),
        lambda: setattr(box, "mode", "plain"),
        lambda: vars(box).update(mode="scaled", x=X[0]),
    ]
    for change in changes:
        change()
        for _ in range(2):
            assert_same(jitted(box), f(box))
    box.table["by"], before = 0.0, fast_calls(jitted)
    with np.errstate(all="ignore"):
        assert_same(jitted(box), f(box))
    assert fast_calls(jitted) == before + 1
    with np.errstate(all="raise"), pytest.raises(FloatingPointError), pytest.warns(polyjit.FallbackWarning):
        jitted(box)
    del box.table
    with pytest.raises(AttributeError):
        jitted(box)


def test_errors_and_reruns():
    def f(x, k):
        return x[k[0]], int(k[1]) ** 3

    jitted, fine = polyjit.jit(f, strict=True, opt=1), np.array([1, 2])
    jitted(X, fine)
    with pytest.raises(IndexError, match=r"test_fast_path\.py"):
        jitted(X, np.array([9, 2]))
    for k in (np.array([0, 2**40]), fine):
        assert_same(jitted(X, k), f(X, k))
    assert fast_calls(jitted) == 1


def test_a_generator_is_locked_and_released():
    def f(rng):
        return rng.normal(size=3)

    jitted, ours, theirs = polyjit.jit(f, strict=True, opt=1), np.random.default_rng(1), np.random.default_rng(1)
    for _ in range(3):
        assert_same(jitted(ours), f(theirs))
    other = threading.Thread(target=ours.random, daemon=True)
    other.start(), other.join(10)
    assert not other.is_alive() and fast_calls(jitted) == 2


def test_nothing_leaks():
    jitted = polyjit.jit(lambda x, k: (x[k[0]] + 1, x), strict=True, opt=1)
    good, bad = np.array([1]), np.array([7])

    def counts():
        for _ in range(50):
            result = weakref.ref(jitted(X, good)[0])
            with pytest.raises(IndexError):
                jitted(X, bad)
        gc.collect()
        return result(), [sys.getrefcount(each) for each in (X, good, bad, X.dtype)]

    assert counts() == counts()
    assert fast_calls(jitted) == 99


def test_a_function_turns_hot_after_many_short_calls_and_all_are_counted(monkeypatch):
    monkeypatch.setattr(call, "HOT_CALLS", 100)
    jitted = polyjit.jit(lambda x: x + 1, strict=True, opt=1)
    for _ in range(500):
        jitted(X)
    (region,) = jitted.regions()
    assert (region.calls, fast_calls(jitted)) == (500, 400) and region.seconds > 0
    assert isinstance(jitted.__call__, types.BuiltinFunctionType)
    variant = weakref.ref(jitted._dispatcher._wholes[0].variant)
    del jitted, region
    gc.collect()
    assert variant() is None


def test_a_program_goes_on_if_the_interpreter_cannot_be_built(monkeypatch, empty_cache):
    jitted = polyjit.jit(lambda x: x + 2, strict=True, opt=1)
    jitted.inspect(X)

    def full_disk(*args):
        raise OSError("No space left on device")

    monkeypatch.setattr(fast_path, "_interpreter", fast_path._interpreter.__wrapped__)
    with monkeypatch.context() as patch:  # undone any later, it would put back the builder of `hot` for good
        patch.setattr(compiler, "build", full_disk)
        for _ in range(2):
            assert_same(jitted(X), X + 2)
    assert fast_calls(jitted) == 0


def test_a_region_in_a_loop_of_pythons_takes_it_too(monkeypatch):
    def f(x):
        for _ in range(30):
            x = np.sqrt(x * x + 1) / (np.abs(x).max() + np.cos(x) ** 2) - x.mean()
            opaque(len, x)
        return x

    programs, assemble = [], fast_path.assemble
    monkeypatch.setattr(fast_path, "assemble", lambda *args: programs.append(assemble(*args)) or programs[-1])
    check_parts(f, (X,), rtol=1e-9)
    assert sum(program.calls for program in programs) >= 29


@pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")
def test_an_idle_function_is_called_from_c_until_its_arguments_grow():
    def f(x, scale=2):
        y = np.tanh(x) * scale + x
        if opaque(len, x) == 5:
            raise KeyError(scale)
        return y

    jitted = polyjit.jit(f)
    for _ in range(100):
        assert_same(jitted(X[0], scale=3), f(X[0], scale=3))
    (refused,) = jitted._dispatcher.fallback.known
    assert refused.fast.calls > 50
    assert jitted.cache_info().fallbacks == 100
    assert not any(part.program for part in jitted.regions())
    assert max(part.calls for part in jitted.regions()) > 80
    with pytest.raises(KeyError):
        jitted(np.ones(5), scale=3)
    assert_same(jitted(np.ones(10**5), scale=3), f(np.ones(10**5), scale=3), 1e-14)
    assert any(part.program for part in jitted.regions())


def test_a_variant_that_calls_back_into_python(capsys):
    def f(x, k, label):
        print(label.upper(), x[k[0]])
        return np.argpartition(x, 5), np.lexsort((x, x))[:3]

    x, jitted = np.cos(np.arange(300.0)), polyjit.jit(f, strict=True, opt=1)
    for k in (1, 2, 3):
        got, printed = jitted(x, np.array([k]), "a"), capsys.readouterr().out
        assert_same((got, printed), (f(x, np.array([k]), "a"), capsys.readouterr().out))
    with pytest.raises(IndexError):
        jitted(x, np.array([300]), "a")
    assert fast_calls(jitted) == 2 and not callback.running
