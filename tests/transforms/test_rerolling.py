"""Long runs of stores to single elements become loops over tables, and change no bit."""

from dataclasses import replace
from random import Random

import pytest
from compare import assert_same, sample

import polyjit
from polyjit.ir.machine import compiling_for, current_machine
from tests.random_programs.program import Parameter, Program

PARAMETERS = (Parameter("x", "float64"), Parameter("y", "float64"), Parameter("z", "float64"))
FORMS = [
    "x[{0}, {1}] += y[{2}] * y[{3}]",
    "x[{0}, {1}] -= {4} * y[{2}] * rate",
    "x[{0}, {1}] = x[{2}, {3}] * {4}",
    "x[{0}, {1}] = x[{0}, {1}] / 2 + y[-1 - {2}]",
    "x[0, 0] += {4}",
    "z[{0}] = y[{1}] - {4}",
]
OBSTACLES = ["y[{0}] = x[{1}, {2}]", "rate = x[{0}, {1}] + z[{2}]", "x[-1, {0}] += 1", "x[{0}] *= 0.5"]


def run(lines):
    function = Program(PARAMETERS, ("rate = np.sqrt(abs(y[0]) + z[0] * x[0, 0] * 0)", *lines)).load()
    ours, plain = ([sample((7, 7)), sample(7, seed=1), sample(7, seed=2)] for _ in range(2))
    jitted = polyjit.jit(function, strict=True)
    jitted(*ours), function(*plain)
    assert_same(ours, plain)
    return jitted.inspect(*ours)


def filled(rng, form):
    return form.format(*rng.choices(range(6), k=4), rng.choice([0.1, -0.0, 0.7, 1 / 3]))


def test_the_code_does_not_grow_with_the_stores():
    rng = Random(0)
    program = run([filled(rng, FORMS[0]) for _ in range(300)])
    assert program.passes[0].tree.count("\n") < 20


@pytest.mark.parametrize("seed", range(6))
def test_stores_that_depend_on_each_other_keep_their_order(seed):
    rng = Random(seed)
    forms = rng.sample(FORMS, 3)
    lines = [filled(rng, rng.choice(OBSTACLES if rng.random() < 0.06 else forms)) for _ in range(60)]
    if seed % 2:
        lines = ["for i in range(len(y) - 5):", *(f"    {line}".replace("* y[", "* y[i + ") for line in lines)]
    with compiling_for(replace(current_machine(), rolled_stores=2, rolled_in_loop=2)):
        assert "table" in run(lines).graph


def test_a_value_that_was_read_before_a_write_is_not_read_again():
    with compiling_for(replace(current_machine(), rolled_stores=2, rolled_in_loop=2)):
        program = run(["old = y[1]", "y[:] *= 2", *(f"z[{k}] = old * {k}.5" for k in range(6))])
    assert "table" in program.graph and program.scratch_bytes == 0
