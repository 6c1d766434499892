"""A large program is built in pieces, and no function twice."""

import os
import re

import numpy as np
import pytest
from compare import assert_same

import polyjit
from polyjit import codegen
from polyjit.runtime import compiler, executable, store

X = np.arange(42.0).reshape(6, 7)


@pytest.fixture
def built(empty_cache, monkeypatch):
    """For each batch of compilers, how many functions besides the driver went to the C compiler."""
    counts, real = [], compiler.start_objects

    def start_objects(command, flags, sources):
        counts.append(len(re.findall(r"^__attribute__[^;]*?\) \{$", "\n".join(sources), re.MULTILINE)))
        return real(command, flags, sources)

    monkeypatch.setattr(compiler, "start_objects", start_objects)
    monkeypatch.setattr(executable, "UNIT_CHARACTERS", 1)
    return counts


def check(function, *args):
    jitted = polyjit.jit(function, strict=True, opt=1)
    assert_same(jitted(*args), function(*args))
    return jitted


def test_pieces_share_tables_and_checks(built):
    def several(x, y, index):
        return x[index] * np.array([1.0, 2.0, 3.0]), y.max(axis=0), (y + 1).T.copy()

    jitted = check(several, X[:5, :3].copy(), X, np.array([4, 0]))
    with pytest.raises(IndexError):
        jitted(X[:5, :3].copy(), X, np.array([5, 0]))
    assert len(built) == 1


def test_an_edited_function_builds_only_the_kernel_that_changed(built):
    check(lambda x, y: (x * 2, y + 1), X, X[0])
    check(lambda first, second: (first * 2, second + 3), X, X[0])
    check(lambda a, b: (a * 5, b + 3), X, X[0])
    assert built == [2, 1, 1]


def test_a_kernel_is_not_reused_with_another_table(built):
    check(lambda x, y: (x * np.array([1.0, 2, 3, 4, 5, 6, 7]), y + 1), X, X[0].copy())
    check(lambda x, y: (x * np.array([7.0, 2, 3, 4, 5, 6, 1]), y + 1), X, X[0].copy())


def test_like_parts_of_one_kernel_are_one_function(built, monkeypatch):
    def steps(x, y, count):
        for _ in range(count):
            x *= y[-1]
            y *= x[-1]
        return x, y

    start, texts = compiler.start_objects, []
    monkeypatch.setattr(compiler, "start_objects", lambda *args: texts.extend(args[-1]) or start(*args))
    jitted = polyjit.jit(steps, strict=True)
    assert_same(jitted(X[0].copy(), X[0, 1:].copy(), 2), steps(X[0].copy(), X[0, 1:].copy(), 2))
    assert "#define steps_k0_part2 steps_k0_part" in "".join(texts)


def test_a_lost_object_file_is_built_again(built):
    check(lambda x, y: (x * 2, y + 1), X, X[0])
    for path, status in store.entries().items():
        if status.st_size > 200:
            os.truncate(path, 0)
    check(lambda x, y: (x * 2, y + 3), X, X[0])
    assert built == [2, 2]


def test_a_kernel_that_calls_shared_functions_is_reused(built):
    for function in (lambda x, y: (x @ x.T, y + 1), lambda x, y: (x @ x.T, y * 2)):
        assert_same(polyjit.jit(function, strict=True)(X, X[0]), function(X, X[0]))
    subroutines, kernels, edited = built
    assert subroutines > 3 and kernels > 1 and edited == 1


def test_subroutines_are_built_during_the_passes_and_serve_any_program(built, monkeypatch):
    render, before_printing = codegen.render, []
    monkeypatch.setattr(codegen, "render", lambda *args: before_printing.append(len(built)) or render(*args))
    for function in (lambda x: x @ x.T, lambda x: x @ x.T * np.array([1.0, 2, 3, 4, 5, 6])):
        assert_same(polyjit.jit(function, strict=True)(X), function(X))
    assert before_printing == [1, 2] and len(built) == 3
