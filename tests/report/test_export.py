"""`program.export` gives C that builds without Python and agrees with NumPy."""

import ctypes
import math
import re
import subprocess

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit.runtime import toolchain

RANDOM = np.random.default_rng(0)

MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "classify.h"

static void *read_array(int64_t bytes) {
  void *memory = malloc(bytes);
  return fread(memory, 1, bytes, stdin) == (size_t)bytes ? memory : NULL;
}

int main(void) {
  int64_t *sizes = read_array(4 * 8), rows = sizes[0], width = sizes[1], count = sizes[2], classes = sizes[3];
  float *table = read_array(rows * width * 4);
  int64_t *tokens = read_array(count * 8);
  float *w = read_array(width * classes * 4), *out = malloc(count * classes * 4);
  int64_t bytes = classify_scratch_bytes(rows, width, count, classes);
  char *scratch = malloc(bytes + 2);
  scratch[bytes + 1] = 77;
#define RUN(classes, memory, bytes) \
  classify(table, tokens, w, 0.5, out, rows, width, count, classes, width, classes, memory, bytes)
  if (RUN(-1, scratch, bytes) != CLASSIFY_BAD_SIZES || RUN(classes, scratch, bytes - 1) != CLASSIFY_NO_MEMORY)
    return 100;
  int status = RUN(classes, NULL, 0);
  if (status != RUN(classes, scratch + 1, bytes) || scratch[bytes + 1] != 77)
    return 101;
  fwrite(out, 4, count * classes, stdout);
  return status;
}
"""


def classify(table, tokens, w, scale):
    scores = table[tokens] @ w * scale
    e = np.exp(scores - scores.max(axis=0))
    return e / e.sum(axis=1, keepdims=True)


def arguments(rows, width, count, classes):
    table, w = RANDOM.random((rows, width), np.float32), RANDOM.random((width, classes), np.float32)
    return table, RANDOM.integers(-rows, rows, count), w, 0.5


def build(directory, *arguments):
    command = [*toolchain.find().command, "-Wall", "-Wextra", "-Werror", *arguments]
    command += [] if "-fsyntax-only" in arguments else ["-lm"]
    subprocess.run(command, cwd=directory, check=True)


def test_c_main_agrees_with_numpy(tmp_path):
    directory = tmp_path / "new" / "directory"
    paths = polyjit.jit(classify, strict=True).inspect(*arguments(9, 8, 7, 6)).export(str(directory))
    assert [path.name for path in paths[:2]] == ["classify.c", "classify.h"]
    assert set(paths) == set(directory.iterdir())
    assert not any("pj_array" in path.read_text() for path in paths)
    (directory / "main.c").write_text(MAIN)
    build(directory, "-O1", *["-fopenmp"] * toolchain.find().target.openmp, "main.c", "classify.c", "-o", "main")

    def run(sizes, table, tokens, w, _):
        data = b"".join(array.tobytes() for array in (np.array(sizes), table, tokens, w))
        return subprocess.run(directory / "main", input=data, capture_output=True)

    for sizes in [(100, 3, 5, 2), (50, 67, 301, 131)]:  # the first has a tiny axis, which is a variant in Python
        args = arguments(*sizes)
        done = run(sizes, *args)
        assert done.returncode == 0
        assert_same(np.frombuffer(done.stdout, np.float32).reshape(sizes[2:]), classify(*args), rtol=1e-4)
    args[1][-1] = sizes[0]
    status = run(sizes, *args).returncode
    assert re.search(rf"= {status}, /\* IndexError at test_export.py:\d+", (directory / "classify.h").read_text())


def test_updates_loops_and_awkward_names(tmp_path):
    def relax(scratch, new, steps, unused):
        for _ in range(steps):
            scratch[1:] = scratch[:-1] * new
        return scratch.sum()

    relax.__name__ = "relax */ \n"
    x = np.arange(1.0, 10.0)
    polyjit.jit(relax, strict=True, opt=1).inspect(x, 2.0, 3, x.copy()).export(tmp_path)
    build(tmp_path, "-std=c11", "-shared", "-fPIC", "relax.c", "-o", "relax.so")
    header = (tmp_path / "relax.h").read_text()
    assert "input, updated" in header
    prototype = re.search(r"int relax\((.*?)\);", header, re.DOTALL)[1].split(",")
    assert [part.split()[-1].strip("*") for part in prototype[4:-2]] == ["n", "steps", "n2"]

    want, out = x.copy(), np.zeros(())
    sizes = map(ctypes.c_int64, (len(x), 4, len(x)))
    function = ctypes.CDLL(tmp_path / "relax.so").relax
    assert function(x.ctypes, ctypes.c_double(3), None, out.ctypes, *sizes, None, ctypes.c_int64()) == 0
    assert_same((out[()], x), (relax(want, 3.0, 4, None), want))


def test_the_entry_does_not_take_a_name_from_the_c_library(tmp_path):
    def select(x):
        return x + 1

    paths = polyjit.jit(select, strict=True, opt=0).inspect(np.ones(5)).export(tmp_path)
    assert [path.name for path in paths[:2]] == ["select_.c", "select_.h"]
    build(tmp_path, "-fsyntax-only", "-include", "sys/select.h", "select_.c")


def shift(a, b):
    a += b


@pytest.mark.parametrize(
    ("function", "args", "reason"),
    [
        (lambda x: np.linalg.inv(x) + 1, [np.eye(3)], r"library calls.*inv at .*test_export.py:\d+"),
        (lambda labels: np.zeros(labels.max() + 1), [np.arange(3)], "size of a result comes from the data"),
        (lambda x, a: x * a if math.isclose(a, 1) else x + a, [np.ones(3), 1.0], "C cannot test"),
        (shift, [(both := np.ones(5))[1:], both[:-1]], "overlap"),
    ],
)
def test_refusals_give_the_reason_and_write_nothing(tmp_path, function, args, reason):
    program = polyjit.jit(function, strict=True, opt=0).inspect(*args)
    with pytest.raises(polyjit.CompileError, match=reason):
        program.export(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def exported(directory, function, *args):
    """The C function. It takes arrays, ints and floats, and no scratch."""
    polyjit.jit(function, strict=True, opt=1).inspect(*args).export(directory)
    name = function.__name__
    build(directory, "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so")
    kinds = {int: ctypes.c_int64, float: ctypes.c_double, np.ndarray: lambda array: array.ctypes}
    entry = ctypes.CDLL(directory / f"{name}.so")[name]
    return lambda *given: entry(*(kinds[type(arg)](arg) for arg in given), None, ctypes.c_int64())


def test_the_stride_that_a_reshape_assumed_is_checked(tmp_path):
    def clear(x):
        x.reshape(-1)[::3] = 0

    function, x = exported(tmp_path, clear, np.ones((20, 30))), np.ones((3, 6))
    assert function(x, 3, 3, 6) == -1 and x.all()
    assert function(x, 3, 6, 6) == 0 and x.sum() == 12


def test_conditions_on_floats_are_checked(tmp_path):
    def damp(x, rate, limit):
        if rate * 2 > limit:
            x *= math.sqrt(rate) / limit

    function, x = exported(tmp_path, damp, np.ones(9), 4.0, 1.0), np.ones(9)
    assert [function(x, rate, limit, 9) for rate, limit in [(1.0, 5.0), (-1.0, -5.0), (1.0, 0.0)]] == [-1] * 3
    assert function(x, 9.0, 2.0, 9) == 0 and (x == 1.5).all()


def test_overlap_is_checked_element_by_element(tmp_path):
    function, whole = exported(tmp_path, shift, np.ones((7, 9)), np.ones((7, 9))), np.ones((7, 10))
    assert function(whole, whole[:, 4:], 7, 5, 10, 10) == -1
    assert function(whole, np.ones((7, 5)), 7, 5, 4, 5) == -1  # its rows overlap each other
    assert function(whole, whole[:, 5:], 7, 5, 10, 10) == 0 and whole.sum() == 105
