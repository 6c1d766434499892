"""Text, `print`, `logging`, warnings, clocks and progress bars happen in order, when the program gets there."""

import dataclasses
import io
import logging
import pathlib
import re
import sys
import time
import warnings

import numpy as np
import pytest
import tqdm
from observed import LOG, check_effects, observe

import polyjit

X = np.arange(20.0)
ODD = type("Odd", (), {"__repr__": lambda self: str(vars(self))})()


@dataclasses.dataclass
class Settings:
    rate: float
    weights: np.ndarray


class Particle:
    def __init__(self, place):
        self.place = place

    def __str__(self):
        return f"at {self.place[0]:.2f}"


def test_values_are_formatted_as_python_does():
    def f(x, n, name, settings, particle, path):
        y = x.reshape(4, 5).T * 1.5
        top, count = y.max(), int(y[1, 1])
        print(y, x[::-3], top, float(top), count, n, top > 3, bool(top > 3), None, sep=" | ", end="!\n")
        print([top, count], (n, x[:2]), {"a": top}, x.shape, x.dtype, np.asarray(top), y.astype(np.float16)[0] * 1j)
        print(f"{name!r:>8} {top:{count}.{n}f} {count=} {y[0]!s} {{}} {'high' if top > 9 else 'low'} {{0}}")
        print("%s has %5.1f and %d%%" % (name, top, count), "{} {k:e}".format(n, k=top))  # noqa: UP031, UP032
        print(str(top) + repr(top), format(top, "g").rjust(9), ", ".join(f"{v:.1f}" for v in x[:3]), "#" * count)
        print("yes" if top > 100 else count, np.array2string(y[0], precision=1), type(top).__name__)
        before = f"{x[:3]} {settings} {particle}"
        x += 1
        settings.weights[0] = particle.place[0] = top
        print(before, x[:3], settings, particle, Settings(top, y[0]), path)
        sys.stdout.write(before.upper() + "\n")
        sys.stdout.flush()
        print(file=sys.stdout, flush=True)
        return before, {"top": f"{top:.3f}", f"key{len(x)}": [f"{n}"]}

    objects = Settings(0.5, X[:2].copy()), Particle(X[3:5].copy()), pathlib.Path("a/b")
    jitted = check_effects(f, (X, 2, "é{}", *objects), (X * 7, 3, "é{}", *objects))
    assert jitted.cache_info().variants == 1


def test_text_goes_through_loops_branches_and_helpers():
    def report(message):
        print("report:", message)

    def f(x, n):
        best, status = "none yet", f"of {n}"
        for i in range(n):
            x = np.floor(x / 2) + i
            if x.sum() % 3 == 0:
                best = f"{x.sum()} at {i}"
            status = f"step {i}"
            if i % 4 == 0:
                report(status + ", " + best)
        return best, status

    assert check_effects(f, (X, 11), (X, 30), (X + 1, 9)).cache_info().variants == 1


def test_text_without_data_still_serves_as_a_key_or_a_name():
    def f(x, layers, bits, settings):
        for i in range(len(layers)):
            x = x * layers[f"w{i}"]
        found = f"w{len(layers)}" in layers, f"{bits}" == "32", f"a{bits}".split("3"), len(f"{bits}")
        return x.astype(f"float{bits}") + getattr(settings, f"{'r' * (bits // bits)}ate"), found

    layers = {f"w{i}": X + i for i in range(10)}
    check_effects(f, (X, layers, 32, Settings(0.5, X)), (X, layers, 64, Settings(0.5, X)))


def test_a_format_that_fails_does_so_in_place():
    def f(x):
        print("before")
        LOG.debug("%d" % x[0])  # noqa: UP031
        print("after")

    check_effects(f, (X,), (X + np.nan,))


def test_output_stops_at_an_error_from_data():
    def f(x, where):
        for i in range(len(where)):
            print("reading", where[i])
            x[i] = x[where[i]]
        print("done")

    check_effects(f, (X, np.arange(12)), (X, np.array([1, 2, 99, 3])))


def logs(x, n):
    def helper(value):
        LOG.warning("value %s", value)
        LOG.error("from the caller", stacklevel=2)
        warnings.warn(f"large: {value}", RuntimeWarning, stacklevel=2)

    for i in range(n):
        LOG.info("step %d of %d: %s", i, n, x[:2])
        x = x + 1
        if LOG.isEnabledFor(logging.DEBUG):
            logging.getLogger("observed").log(logging.DEBUG, f"sum {x.sum()}")
        if x[0] > 9:
            helper(x[0])
    warnings.warn("here", stacklevel=1)
    warnings.warn(DeprecationWarning("in the caller", x[0]), stacklevel=2)
    LOG.info("in the caller", stacklevel=2)


@pytest.mark.parametrize("level", [logging.DEBUG, logging.ERROR])
def test_records_and_warnings_name_the_users_lines(level):
    check_effects(logs, (X, 11), level=level, opt=1)


def test_a_warning_belongs_to_the_users_module_and_is_given_once():
    def f(x):
        for i in range(len(x)):
            if x[i] > 3:
                warnings.warn("large", stacklevel=1)

    jitted = polyjit.jit(f, strict=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        jitted(X)
        assert len(caught) == 1
        warnings.filterwarnings("error", module=re.escape(__name__))
        with pytest.raises(UserWarning, match="large"):
            jitted(X)


def test_a_level_that_is_off_leaves_no_code():
    def f(x, y):
        for i in range(len(x)):
            y[i] = x[i] * 2
            LOG.debug(f"{i}: {np.exp(x).sum()}")

    jitted = check_effects(f, (X, X.copy()))
    program = jitted.inspect(X, X.copy())
    assert not program.library_calls and "exp" not in program.c and "omp parallel" in program.c
    assert observe(jitted, (X * 0, X.copy()), logging.DEBUG)[2].count("DEBUG") == len(X)


def test_clocks_are_read_when_the_program_gets_there():
    @polyjit.jit(strict=True)
    def f(seconds):
        start, ticks, turns = time.perf_counter(), time.time_ns(), 0
        while time.perf_counter() - start < seconds:
            time.sleep(seconds / 4)
            turns += 1
        return start, time.perf_counter(), ticks, turns, time.strftime("%Y é")

    f(0.001)
    before = time.perf_counter()
    start, stop, ticks, turns, year = f(0.02)
    assert before <= start <= stop - 0.02 and stop <= time.perf_counter() and 1 <= turns <= 4
    assert type(ticks) is int and 0 < time.time_ns() - ticks < 10**11 and year == time.strftime("%Y é")


def test_a_gradient_prints_once():
    def loss(x):
        for i in range(12):
            x = np.sin(x)
            print(i, f"{x.sum():.3f}")
        return x.sum()

    assert observe(polyjit.grad(loss), (X,))[2] == observe(loss, (X,))[2]


def test_progress_bars_end_on_the_right_count():
    def f(x, n, file):
        options = {"file": file, "bar_format": "{desc} {n}/{total}{postfix}"}
        total = 0.0
        for i in tqdm.trange(n, desc="range", **options):
            total += i
        for i, value in enumerate(bar := tqdm.tqdm(x, "array", **options)):
            bar.set_postfix(value=value, refresh=False)
            if i == 12:
                break
        total += sum(value for value in tqdm.tqdm(x, desc="sum", **options))
        for weight in tqdm.tqdm((1, 2.5), desc="tuple", **options):
            total *= weight
        with tqdm.tqdm(total=n, desc="with", **options) as bar:
            for i in range(n):
                bar.update(i % 2)
        for _ in tqdm.trange(n, disable=True):
            total += 1
        return total

    jitted, seen = polyjit.jit(f, strict=True), []
    for function in (f, jitted):
        total = function(X, 50_000, file := io.StringIO())
        seen.append((total, [line.rpartition("\r")[2].strip() for line in file.getvalue().split("\n")]))
    assert seen[0] == seen[1] and seen[0][1][:2] == ["range 50000/50000", "array 12/20, value=12"]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: {f"{x[0]}": 1}, "can be printed, raised, stored and returned"),
        (lambda x: print([ODD]), "attributes"),
        (lambda x: print(x, file=Particle(x)), "not a text file"),
    ],
)
def test_other_uses_of_text_are_refused_with_a_remedy(function, reason):
    with pytest.raises(polyjit.CompileError, match=reason):
        polyjit.jit(function, strict=True)(X)


def test_an_int_in_other_bases():
    def f(x):
        print(bin(int(x[5])), oct(int(x[9])), hex(-int(x[19])))

    check_effects(f, (X,))


def test_an_objects_own_text_serves_in_logs_and_templates():
    class Tagged(Particle):
        def __repr__(self):
            return f"<{self.place[1]}>"

    def f(x, particle, count):
        particle.place[:] = x[3:5]
        LOG.info("%5.1f%% %s, %12r", x[2], particle, particle)
        LOG.info(particle)
        line = "%s"
        line %= particle
        count *= "-"
        print(line, count, "{0!r} {k:>5.1f} {0}".format(particle, k=x[1]), str(x[1]).translate({46: 44}))  # noqa: UP032
        particle.place[:] = 0

    check_effects(f, (X, Tagged(np.zeros(2)), 3), opt=0)


def test_a_stand_in_that_plain_python_rejects_is_no_bug_of_ours():
    with pytest.raises(polyjit.CompileError, match="not compiled is given a value") as caught:
        polyjit.jit(lambda x: "a1".partition(f"{x[1]:.0f}"), strict=True)(X)
    assert "bug" not in str(caught.value)
