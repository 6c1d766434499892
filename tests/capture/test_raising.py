"""An exception that the user raises has its real arguments."""

import errno
import sys
import traceback

import numpy as np
import pytest
from observed import check_effects

import polyjit

X = np.arange(20.0)


class DivergedError(Exception):
    def __init__(self, step, *, size):
        super().__init__(f"step {step}")
        self.size = size


def problem(value):
    return KeyError(f"{value:.2f}", value)


def raises_in_many_ways(x, which, name):
    y, k = x * 2, which[0]
    if k == 0:
        raise ValueError(f"{name} has {len(x)} items, up to {y.max():.1f}", y[1:4], x[::7], {"k": k})
    if k == 1:
        raise DivergedError(int(k), size=y[3])
    if k == 2:
        raise OSError(errno.ENOENT, "no such frame", name)
    if k == 3:
        raise SystemExit(0)
    if k == 4:
        sys.exit(int(y[1]))
    if k == 5:
        raise RuntimeError("outer %d" % k) from ValueError(y[2])  # noqa: UP031
    if k == 6:
        raise problem(y[5]) from None
    if k == 7:
        raise ZeroDivisionError
    if k == 8:
        raise TypeError(y.astype(np.float16)[3], y[2] + 1j, y[0] > 1, np.uint64(2**63) + y.astype(np.uint64)[1])
    if k == 9:
        raise ValueError("left to Python", y[:3].tobytes(), sorted(hex(int(v)) for v in y[:2]))
    assert k != 10, f"bad {k!r}"
    assert k != 11
    if k == 12:
        try:
            raise LookupError(f"inner {y[1]}")
        except LookupError as error:
            raise ArithmeticError(f"after {error}") from error
    return y


def test_arguments_classes_and_causes_are_the_real_ones():
    namespace = dict(globals())  # without pytest's rewriting of `assert`
    exec(compile(open(__file__).read(), __file__, "exec"), namespace)  # noqa: SIM115
    jitted = check_effects(namespace["raises_in_many_ways"], *((X, np.array([k]), "x") for k in range(14)))
    assert jitted.cache_info().variants == 1


def test_a_loop_that_may_raise_with_numbers_keeps_its_threads():
    def f(x, y):
        for i in range(len(x)):
            if x[i] > 1000:
                raise ValueError(f"x[{i}] is {x[i]:.1f}, beside {y[i]}, of {len(x)}", i, x[:2])
            y[i] = np.sqrt(x[i])

    x = np.arange(300_000.0)
    program = check_effects(f, (X, X.copy()), (x, x.copy())).inspect(x, x.copy())
    assert not program.library_calls and "omp parallel" in program.c


def test_a_message_reads_only_what_its_condition_makes_valid():
    def f(x, where):
        for i in range(len(where)):
            if where[i] >= 0:
                raise ValueError(x[where[i]], x[i])

    check_effects(f, (X[:3], np.full(50, -(10**12))), (X[:3], np.array([-5, 2])))


def test_what_comes_before_a_certain_exception_happens():
    def always(x):
        for i in range(len(x)):
            print("at", i)
            raise ValueError(x[i] + 1)

    def exits(x):
        while x[0] < 5:
            x = x + 1
        sys.exit(0)

    def either(x):
        print("start")
        for i in range(len(x)):
            if x[i] > 1:
                raise ValueError(i)
            else:
                raise KeyError(x[i])

    for function in (always, exits, either):
        check_effects(function, (X,), (X + 3,))


def test_exit_without_any_work_has_its_status():
    with pytest.raises(SystemExit) as caught:
        polyjit.jit(lambda x: sys.exit(0), strict=True)(X)
    assert caught.value.code == 0


def test_the_traceback_has_the_users_functions_and_the_callers_own_array():
    def inner(x):
        if x[1] > 0:
            raise ValueError(x)

    def outer(x):
        inner(x)

    with pytest.raises(ValueError) as caught:
        polyjit.jit(outer, strict=True)(X)
    assert caught.value.args[0] is X
    frames = [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert frames[-2:] == [("outer", "inner(x)"), ("inner", "raise ValueError(x)")]


def test_an_exception_with_arrays_can_be_exported(tmp_path):
    def f(x):
        if (y := x * 2).max() > 5:
            raise ValueError(f"too large: {y}", x.min())
        return y

    polyjit.jit(f).inspect(X).export(tmp_path)
    assert "ValueError" in (tmp_path / "f.h").read_text()


def kept_for_later(x):
    seen = [1]
    error = ValueError("seen", seen)
    seen.append(2)
    if x[0] == 0:
        raise error


def passed_on_by_a_handler(x):
    y = x * 2
    if x[0] == 0:
        try:
            raise ValueError(y)
        except ValueError:
            y += 1
            raise


@pytest.mark.parametrize("function", [kept_for_later, passed_on_by_a_handler, lambda x: ValueError(x)])
def test_an_exception_whose_arguments_could_change_afterwards_is_refused(function):
    with pytest.raises(polyjit.CompileError, match="make it in the `raise`"):
        polyjit.jit(function, strict=True)(X)
