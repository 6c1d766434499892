"""`try` compiles, unless compiled code may raise what it handles."""

import numpy as np
import pytest
from compare import check, sample

import polyjit

X = sample(11)


def test_errors_of_static_python_are_handled():
    def parse(options):
        if "bad" in options:
            raise ValueError("bad")
        return options["gain"]

    def f(x, options):
        try:
            try:
                x[0] = 5
                gain = parse(options)
            except ValueError:
                x[1] = 6
                raise
            finally:
                x[2] = 7
        except (KeyError, ValueError):
            gain = 1.0
        else:
            gain += 1
        try:
            count = len(gain)
        except TypeError:
            count = 7
        try:
            count += x.count
        except AttributeError:
            count += next(iter([1]))
        try:
            return (next(iter([1])), next(iter([])))
        except StopIteration:
            return x * gain + count

    calls = [(X, options) for options in ({"gain": 2.0}, {"gain": 3.0}, {}, {"bad": None})]
    assert check(f, *calls, opt=1).cache_info().variants == 3


def test_finally_runs_on_every_path_of_a_loop():
    def f(x):
        count = 0
        for i in range(len(x)):
            try:
                if x[i] > 6:
                    continue
                if x[i] < -8:
                    break
                x[i] += count
            finally:
                count += 1
        try:
            return x * count
        finally:
            x[0] = count

    assert check(f, (X,), (X[:7],), (-X,), opt=1).cache_info().variants == 1


def test_a_loop_does_its_work_before_the_error_that_ends_it():
    def f(x, steps):
        try:
            for _ in range(steps):
                x += 1
                x[100] = 0
        except IndexError:
            x *= 2

    check(f, (X, 20), opt=0)


def test_a_handled_write_to_a_read_only_array_is_not_kept_for_others():
    def f(x):
        try:
            x[0] = 1
        except ValueError:
            return x + 1
        return x * 2

    check(f, (np.broadcast_to(X, X.shape),), (X,), opt=0)


def catches_a_floating_point_error(x, k):
    try:
        return 1 / x
    except FloatingPointError:
        return x


def catches_an_interrupt(x, k):
    try:
        for i in range(len(x)):
            x += x[i]
    except KeyboardInterrupt:
        pass


def cleans_up_after_an_error_from_data(x, k):
    try:
        return x[k]
    finally:
        x[0] = 0


def returns_through_finally(x, k):
    try:
        if x[0] > 0:
            return 1
    finally:
        x[0] = 0


def hides_a_refusal(x, k):
    try:
        input(x)
    except Exception:
        return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (catches_a_floating_point_error, "`FloatingPointError` is caught"),
        (catches_an_interrupt, "KeyboardInterrupt"),
        (cleans_up_after_an_error_from_data, "`finally` comes after"),
        (returns_through_finally, "passes through `finally`"),
        (hides_a_refusal, "`input`"),
    ],
)
def test_a_handler_that_compiled_code_would_skip_is_refused(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(X.copy(), np.array([3]))
