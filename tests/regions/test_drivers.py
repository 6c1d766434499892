"""Python in between the regions may do anything, and the result is still Python's."""

import contextlib
import functools
import io
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
from compare import assert_same, sample
from in_parts import check_parts, compiled, opaque, region_of

import polyjit

pytestmark = pytest.mark.filterwarnings("ignore::polyjit.FallbackWarning")
X = sample(100_000)
SCALE = 2.0


def test_code_before_after_and_in_the_same_loop_is_compiled():
    def f(x, steps):
        y = x * 2 + 1
        for step in range(steps):
            y = np.minimum(y * 2, 40) - x
            opaque(print, step, y[0])
            y[1:] += x[:-1]
        return y * y - x, step

    jitted = check_parts(f, (X, 3), (X, 5), (X, 0))
    assert {"y = x * 2 + 1", "y = np.minimum(y * 2, 40) - x", "y[1:] += x[:-1]"} <= compiled(jitted)
    assert region_of(jitted, "opaque").program is None
    assert [region_of(jitted, start).calls for start in ("y = x", "opaque", "y[1:]")] == [3, 8, 8]


def test_jumps_leave_a_region_as_they_leave_python():
    def f(x, stop):
        for k in range(6):
            opaque(print, k)
            x = x + 1
            if x[0] % 3 == 0:
                continue
            if x[0] > stop:
                break
            if x[0] > 4 - stop:
                return x - k
            x = x + 0.25 * (x > 99)
        else:
            return x * 2, "ran out"
        return x * 3, k

    x = np.zeros(100_000)
    assert "x = x + 1" in compiled(check_parts(f, (x, 1), (x, 3), (x - 9, 2), (x, -5)))


def test_python_may_change_types_shapes_globals_and_aliases(monkeypatch):
    def f(x):
        globals()["SCALE"] = 2.0
        a = x * SCALE + 1
        for k in range(4):
            b = a[1:]
            a = a * SCALE + a
            opaque(globals().update, {"SCALE": k + 3.0})
            a, b = opaque(lambda a, b, k: [(a.astype("f4"), b), (a[:-2], b), (a, a[1:]), (a[None], b)][k], a, b, k)
            b += 1
            b *= 0.5
        return a, b

    monkeypatch.setitem(globals(), "SCALE", 2.0)
    assert {"a = a * SCALE + a", "b += 1"} <= compiled(check_parts(f, (X,), (X,)))


def test_views_and_aliases_come_out_of_a_region_as_such():
    def f(x):
        a = x * 2 + 1
        same, part, rows, own = a, a[::2], [a, x], x
        opaque(part.fill, 7)
        return a + 1, same is a, rows[0] is a, own is x, rows[1] is x

    assert "a = x * 2 + 1" in compiled(check_parts(f, (X,)))


def test_a_variable_that_may_be_unbound():
    def f(x, n):
        opaque(print, "start")
        total = 0.0
        for i in range(n):
            if i > 0:
                total += x[i] - previous  # noqa: F821
            previous = x[i]
        opaque(print, total)
        return previous

    check_parts(f, (X, 5000), (X, 0), (X, 3000))


def test_a_variable_that_data_decides_to_assign():
    def f(x, limit):
        best = None
        opaque(print, "start")
        y = x * x + 1
        if y.max() > limit:
            best, fresh = y - 1, 2
        opaque(print, best is None)
        return best, fresh

    assert "y = x * x + 1" in compiled(check_parts(f, (X, 3.0), (X, 1e9), (X, 4.0)))


def test_closures_see_and_change_the_variables():
    def f(x):
        count = 0

        def note():
            nonlocal count, y
            count += 1
            y = y[1:]

        for _ in range(3):
            y = x * 2 + count
            count += 10
            opaque(note)
            x = y * 0.5 - 1
        return x, count

    assert {"y = x * 2 + count", "x = y * 0.5 - 1"} <= compiled(check_parts(f, (X,)))


def test_handlers_and_cleanups_see_what_a_region_assigned_before_it_failed():
    def f(x, where):
        stage, log = 0, opaque(io.StringIO)
        with contextlib.closing(log):
            try:
                opaque(log.write, "start")
                y = x * 2 + 1
                stage = 1
                y = y[where] + x[: len(where)]
                stage = 2
            except IndexError:
                y = y * 3 - x
            finally:
                opaque(print, stage)
        return y, stage, log.closed

    assert "y = x * 2 + 1" in compiled(check_parts(f, (X, np.array([1, 2])), (X, np.array([1, 10**7]))))


def test_a_generator_is_compiled_between_its_yields():
    def states(x):
        while True:
            x = x * 0.5 + 1
            scale = yield x
            x = x * (scale or 1) - 1

    jitted, plain = polyjit.jit(states), states(X)
    ours = jitted(X)
    for sent in (None, 2, None, 3):
        assert_same(ours.send(sent), plain.send(sent))
    assert "x = x * 0.5 + 1" in compiled(jitted)


class Base:
    def damp(self, x):
        return x * 0.5 + 1


class Model(Base):
    def __init__(self):
        self.__history = []

    def damp(self, x):
        y = super().damp(x) - x
        opaque(self.__history.append, y[0])
        return super().damp(y) * len(self.__history)

    def __call__(self, x):
        return self.damp(x)


def test_the_users_helpers_are_split_too():
    def f(model, x):
        return [functools.partial(model)(x * k) for k in range(3)]

    jitted = check_parts(f, (Model(), X))
    assert {"y = super().damp(x) - x", "return super().damp(y) * len(self.__history)"} <= compiled(jitted)
    assert region_of(jitted, "opaque").calls == 3


def test_a_constructor_is_split_too():
    class Table:
        def __init__(self, x):
            self.values = x * x + 1
            opaque(print, self.values[0])

    assert "self.values = x * x + 1" in compiled(check_parts(lambda x: Table(x).values, (X,)))


def test_the_arithmetic_in_an_opaque_call_is_compiled():
    def f(x):
        opaque(print, np.sum(x * x + 1), (x > 0).sum())

    assert [bool(region.program) for region in check_parts(f, (X,)).regions()] == [True, False]


def test_a_library_that_reads_the_frame_finds_the_variables():
    def f(frame, x):
        limit = (x * x + 1).max() / 20  # noqa: F841
        return frame.query("a > @limit").a.to_numpy()

    jitted, frame = polyjit.jit(f), pd.DataFrame({"a": np.arange(9.0)})
    assert_same(jitted(frame, X), f(frame, X))
    assert compiled(jitted)

    def listing(x):
        y = x * 2 + 1
        return sorted(locals())

    check_parts(listing, (X,))


def test_a_function_that_scipy_calls_is_compiled():
    def rate(t, y):
        return np.roll(y, 1) - 2 * y + np.roll(y, -1) - y * y

    def f(y):
        return scipy.integrate.solve_ivp(rate, (0, 1), y).y[:, -1]

    assert compiled(check_parts(f, (np.linspace(1, 2, 500),), rtol=1e-12)) == {
        "return np.roll(y, 1) - 2 * y + np.roll(y, -1) - y * y"
    }


def test_a_traceback_has_the_users_lines():
    def helper(y):
        z = y * 2 + 1
        return opaque(int, f"not {z[0]}")

    def f(x):
        y = x * x - 1
        return helper(y)

    with pytest.raises(ValueError) as raised:
        polyjit.jit(f)(X)
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(raised.tb) if frame.filename == __file__]
    assert frames[1:] == [("f", "return helper(y)"), ("helper", 'return opaque(int, f"not {z[0]}")')]
    assert raised.value.__context__ is None


def test_a_statement_that_once_raised_compiles_later():
    def f(x, y):
        opaque(print, "start")
        return x * 2 + y

    assert "return x * 2 + y" in compiled(check_parts(f, (X, X[1:]), (X, X)))


def test_a_value_that_cannot_leave_a_region_is_made_in_python():
    def f(x):
        y = x * 2 + 1
        pairs = zip(y[:3], "abc", strict=True)
        z = y * y - x
        return opaque(list, pairs), z

    assert {"y = x * 2 + 1", "z = y * y - x"} <= compiled(check_parts(f, (X,)))


def test_a_list_that_python_keeps_growing_does_not_compile_again_and_again():
    def f(x):
        states = [x]
        for _ in range(20):
            y = states[-1] * 0.5 + 1
            z = y * y - y
            opaque(states.append, np.minimum(z, 4))
        return states[-1]

    jitted = check_parts(f, (X,))
    assert region_of(jitted, "z = y").calls >= 17


def test_threads_share_one_driver():
    def f(x, lock):
        for _ in range(20):
            x = x * 0.5 + 1
            with lock:
                x = x - x[0]
        return x

    jitted, lock, results = polyjit.jit(f, opt=1), threading.Lock(), {}
    threads = [threading.Thread(target=lambda k=k: results.update({k: jitted(X * k, lock)})) for k in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert_same([results[k] for k in range(4)], [f(X * k, lock) for k in range(4)])


class Reader:
    def __init__(self):
        self.count, self.scale = 0, 1.0

    def take(self, x):
        self.count += 1
        return x * 2

    @property
    def rescaled(self):
        self.scale *= 2
        return self.scale


def test_operands_do_not_overtake_what_they_may_change_or_depend_on():
    def f(x):
        reader, calls = opaque(Reader), 0

        def counted(row):
            nonlocal calls
            calls += 1
            return row * 2

        a = opaque(slice, reader.count, reader.take(x) + 1)
        b = opaque(slice, calls, np.apply_along_axis(counted, 0, x) + 1)
        c = opaque(slice, reader.rescaled, x * reader.scale + 1)
        d = opaque(slice, reader.scale, x * x + 1)
        return [(part.start, part.stop) for part in (a, b, c, d)]

    assert "d = opaque(slice, reader.scale, x * x + 1)" in compiled(check_parts(f, (X,)))


def test_an_iterator_that_python_holds_is_advanced_by_python():
    def f(x):
        steps = opaque(iter, [1.0, 2.0])
        y = x * next(steps)
        return y * y + 1

    assert "return y * y + 1" in compiled(check_parts(f, (X,)))


def test_a_handler_deletes_the_variable_that_it_names():
    def f(x, where):
        e = x * 2
        opaque(print, "before")
        try:
            y = x * x + x[where[0]]
        except IndexError as e:  # noqa: F841
            y = x * x + 1
        opaque(print, "after")
        return y, e

    check_parts(f, (X, np.array([0])), (X, np.array([10**9])))
