"""A seeded sample of random programs at every `opt`, against NumPy. `scripts/fuzz.py` runs as many as you like."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.random_programs import calls, families, stateful
from tests.random_programs.check import Trial
from tests.random_programs.inputs import WATCHED, Call
from tests.random_programs.latitude import Unspecified
from tests.random_programs.miniature import unoptimised_c
from tests.random_programs.oracle import expect
from tests.random_programs.outcome import observe
from tests.random_programs.program import Parameter, Program
from tests.random_programs.shrink import shrink

PROGRAMS_PER_FAMILY = 1

# Not `st.integers`, which also draws constants from our source, and so changes with every edit.
SEEDS = st.binary(min_size=3, max_size=3).map(int.from_bytes)


def compare(family, seed):
    """Below `opt=2` nothing depends on sizes or thresholds, so one call does, at one of the levels."""
    program = families.generate(family, seed)
    chosen = calls.choose(program, seed)
    optimised = Trial(program, [2], miniature=seed % 2 == 0)
    for trial, its_calls in ((optimised, chosen), (Trial(program, [len(program.source) % 2]), chosen[:1])):
        for call in its_calls:
            for fault in trial.faults(call):
                assert fault.is_known_limit, str(fault)
    return optimised


def test_random_programs_match_numpy_and_isl_schedules_them():
    trials = []

    @settings(
        max_examples=PROGRAMS_PER_FAMILY,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(SEEDS)
    def one_of_each_family(seed):
        for family in families.FAMILIES:
            with unoptimised_c() if len(trials) % 4 else contextlib.nullcontext():  # the C compiler takes the time
                trials.append(compare(family, seed))

    one_of_each_family()
    compared = [trial for trial in trials if trial.judged]
    assert len(compared) >= 0.8 * PROGRAMS_PER_FAMILY * len(families.FAMILIES)
    in_source_order = [trial.program.source for trial in compared if not trial.scheduled_by_isl()]
    assert len(in_source_order) <= 0.05 * len(compared), "\n".join(in_source_order)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("family", stateful.FAMILIES)
def test_random_programs_leave_objects_as_python_does(family, seed):
    with unoptimised_c():
        stateful.compare(family, seed)


# The oracle itself, with a second program standing in for a compiler.

CALL = Call({"n": 40, "m": 50, "k": 3})


def program_of(*lines):
    return Program((Parameter("x", "float32", "nm"),), lines, ("t1",))


def difference(line, impostor):
    program = program_of(line)
    return expect(program, CALL).difference(observe(program_of(impostor).load(), program, CALL))


@pytest.mark.parametrize(
    ("line", "impostor"),
    [
        ("t1 = x / 3", "t1 = x * np.float32(1 / 3)"),
        ("t1 = x * 0", "t1 = np.zeros_like(x)"),
        ("t1 = x.sum(axis=1)", "t1 = x[:, :-1].sum(axis=1)"),
        ("t1 = np.exp(x)", "t1 = np.exp(x) * np.float32(1.0001)"),
        ("t1 = x + 1", "t1 = (x + 1).astype(float)"),
        ("t1 = min(255.0, x[0, 0] + 300)", "t1 = np.float32(255)"),
        ("t1 = 0.0\n    for _ in x: t1 += 0.1", "t1 = 0.1 * len(x)"),
        ("t1 = int(x[0, 0] * 0 + 3) ** 50", "t1 = 3**50 + 1"),
        ("t1 = x[1:]", "t1 = x[1:].copy()"),
        ("t1 = x + 1", "t1 = x + 1; x[3, 4] += 1"),
        ("t1 = x[100]", "t1 = x[-1]"),
        ("t1 = np.int64(3)", "t1 = np.longlong(3)"),
        ("t1 = x + 1", "t1 = (x + 1).astype(x.dtype.newbyteorder())"),
        ("t1 = np.where(x > 0, x, -np.nan)", "t1 = np.where(x > 0, x, np.nan)"),
        ("t1 = (x + 0.1j) * (x + 1j)", "t1 = (x + 0.1j) * (x + 1j); t1.real = np.nextafter(t1.real, 99)"),
        ("t1 = np.bincount((x[0] > 0) * 1, weights=x[1] / 3)", "t1 = np.bincount((x[0] > 0) * 1, weights=x[1] / 3.1)"),
        ("t1 = (x * 1e-22).std()", "t1 = np.float32(1e-19)"),
        ("t1 = x[0].copy(); t1[1:] += t1[:-1]", "t1 = np.cumsum(x[0])"),
    ],
)
def test_the_oracle_notices(line, impostor):
    assert difference(line, impostor)


@pytest.mark.parametrize(
    ("line", "impostor"),
    [
        ("t1 = (x / 3).sum(axis=0)", "t1 = (x / 3)[::-1].sum(axis=0, dtype=float).astype(x.dtype)"),
        ("t1 = np.exp(x) + 1", "t1 = np.nextafter(np.exp(x), np.inf) + 1"),
        (
            "t1 = x[0] * 0; np.add.at(t1, (x > 0) * 1, x / 3)",
            "t1 = x[0] * 0; np.add.at(t1, (x[::-1] > 0) * 1, x[::-1] / 3)",
        ),
    ],
)
def test_the_oracle_allows_what_the_contract_allows(line, impostor):
    assert not np.array_equal(
        *(observe(program_of(text).load(), program_of(text), CALL).values["t1"] for text in (line, impostor))
    )
    assert difference(line, impostor) is None


@pytest.mark.parametrize("layout", WATCHED)
def test_the_oracle_notices_a_write_of_the_value_that_was_there(layout):
    call = Call({"n": 6, "m": 7, "k": 3}, layouts={"x": layout})
    program, impostor = (program_of(line, "t1 = 0") for line in ("x[1] += 1", "x[1] += 1; x[2, 3] += 0"))
    assert expect(program, call).difference(observe(impostor.load(), program, call)).startswith("write")
    assert expect(impostor, call).difference(observe(program.load(), program, call)) is None


def test_the_oracle_declines_a_call_that_rounding_decides():
    with pytest.raises(Unspecified):
        expect(program_of("t1 = np.exp(x * 0) > 1"), CALL)


def test_shrinking_keeps_only_what_fails(monkeypatch):
    def miscompile(function, **options):
        return lambda x: function(x) if "sqrt" not in function.__code__.co_names else ()

    monkeypatch.setattr("polyjit.jit", miscompile)
    program = replace(program_of("t0 = x + 1", "t1 = np.sqrt(x * 2) - 3", "x[0] = t0[1]"), results=("t0", "t1"))
    *_, smallest = shrink(next(Trial(program, [2]).faults(CALL)))
    assert smallest.program.lines == ("t1 = np.sqrt(x)",)
    with pytest.raises(AssertionError, match="form"):
        exec(str(smallest), {})
