"""The C that people read. After a change that is meant to show, run these with UPDATE_SNAPSHOTS=1."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from structure import code, inspect

from bench import workloads
from polyjit.runtime import toolchain

SNAPSHOTS = Path(__file__).with_name("snapshots")


def ones(*shapes):
    return [np.ones(shape, np.float32) for shape in shapes]


PROGRAMS = {
    "softmax": ones((5, 7)),
    "layernorm": ones((5, 7), 7, 7),
    "embed_and_norm": [np.zeros((2, 5), int), *ones((9, 7), (6, 7))],
    "mlp": ones((5, 7), (7, 9), 9, (9, 6), 6),
    "heat": [3, *ones((7, 9), (7, 9))],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_fused_scalar_form(name):
    program = inspect(getattr(workloads, name), *PROGRAMS[name], opt=1)
    text = re.sub(r"\.py:\d+(-\d+|, \d+)*", ".py", program.c.partition("#include")[0] + code(program))
    text = re.sub(r" *pj_fence.*\n", "", text)  # there under the sanitizers only
    if os.environ.get("UPDATE_SNAPSHOTS"):
        (SNAPSHOTS / f"{name}.c").write_text(text)
    assert text == (SNAPSHOTS / f"{name}.c").read_text()


def assert_no_warning(program, directory):
    """From the compiler in use, and from the front ends of GCC and Clang where they are installed."""
    (directory / "program.c").write_text(program.c)
    found = toolchain.find()
    flags = [flag for flag in found.flags if not flag.startswith(("-l", "-shared"))]
    portable = [flag for flag in flags if flag.startswith(("-std", "-D", "-I"))]
    commands = [[*found.command, "-c", *flags]]
    for name in filter(shutil.which, ("gcc", "clang")):
        commands.append([name, "-fsyntax-only", "-fopenmp", "-Wno-psabi", *portable])
    for command in commands:
        arguments = [*command, "program.c", "-Wall", "-Wextra", "-Werror"]
        result = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_optimised_form_draws_no_warning(name, tmp_path):
    assert_no_warning(inspect(getattr(workloads, name), *PROGRAMS[name]), tmp_path)


def test_conditions_draw_no_warning(tmp_path):
    def conditions(x):
        return (x % 7 == 0) & ~(x // 2 > 4), (abs(x) > 3) | (x >> 1 == 2)

    assert_no_warning(inspect(conditions, np.arange(9), opt=1), tmp_path)
