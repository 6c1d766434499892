"""`jit(f, schedule=plan)`: a directive is applied and changes no result, or it is refused with the reason."""

import pickle
import re

import cloudpickle
import numpy as np
import pytest
from compare import assert_same, sample

import polyjit
from polyjit import ScheduleError
from polyjit.building import Options

A, B = sample((37, 45)), sample((45, 29), seed=1)


def line(function, offset):
    return function.__code__.co_firstlineno + offset


def planned(function, plan, *args, opt=2):
    """Checks the result, and gives the loops after the plan, with their depths, and the program."""
    jitted = polyjit.jit(function, schedule=plan, opt=opt, strict=True)
    ours, plain = ([np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args] for _ in range(2))
    assert_same((jitted(*ours), ours), (function(*plain), plain), rtol=1e-12)
    program = jitted.inspect(*ours)
    (tree,) = (step.tree for step in program.passes if step.name == "the plan")
    loops = re.findall(r"^( *)for (\w+) in", tree, re.MULTILINE)
    return " ".join("." * (len(indent) // 2 - 1) + name for indent, name in loops), program


def refusal(function, plan, *args):
    with pytest.raises(ScheduleError) as caught:
        polyjit.jit(function, schedule=plan)(*map(np.copy, args))
    return str(caught.value)


def product(a, b):
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def seidel(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1] / 2 + a[i, j]


def two_loops(x, y, z):
    for i in range(len(x)):
        y[i] = x[i] + 1
    for i in range(len(x)):
        z[i] = z[i - 1] + y[i]


def test_a_product_from_naive_to_tuned():
    def plan(s):
        s.reorder("i", "k", "j")
        s.tile(i=8, j=16, k=4)
        s.parallel("i")
        s.vectorise("j")
        s.unroll("k", 2)

    loops, program = planned(product, plan, A, B)
    assert "i_strip .k_strip ..j_strip ...i ....k .....j ....k .....j" in loops
    assert "#pragma omp parallel" in program.c or "no OpenMP" in program.explain()
    assert "register tiles" not in program.explain()


def test_a_loop_between_tiled_ones_keeps_its_place():
    loops, _ = planned(product, lambda s: s.tile(k=7, i=5), A, B, opt=1)
    assert "i_strip .k_strip ..i ...j ....k" in loops


def test_skewing_makes_a_nest_tileable():
    message = refusal(seidel, lambda s: s.tile(i=4, j=4), A)
    at = line(seidel, 3)
    assert f"`a` is updated on line {at} and then read on line {at}, at a distance of (1, -1) in (i, j)" in message
    assert "tile(i=4, j=4)" in message
    loops, _ = planned(seidel, lambda s: s.skew("j", by="i", factor=1).tile(i=4, j=5), A)
    assert loops == "i_strip .j_strip ..i ...j"
    assert planned(seidel, lambda s: s.skew("j", by="i").reorder("j", "i"), A, opt=0)[0] == "j .i"


def test_fuse_and_distribute():
    first, second = (f"i@{line(two_loops, offset)}" for offset in (1, 3))
    x = sample((3, 20))
    assert planned(two_loops, lambda s: s.fuse(first, second), *x, opt=1)[0] == "i"
    loops, _ = planned(two_loops, lambda s: s.fuse(first, second).distribute("i").parallel(f"{first}.1"), *x)
    assert loops == "i i"
    assert f"`{first}` or `{second}`" in refusal(two_loops, lambda s: s.parallel("i"), *x)


def test_a_fusion_that_would_read_too_early_is_refused():
    def shifted(x, y):
        for i in range(len(x) - 1):
            x[i] = i
        for j in range(len(x) - 1):
            y[j] = x[j + 1]

    message = refusal(shifted, lambda s: s.fuse("i", "j"), A[0], A[1])
    assert f"`x` is written on line {line(shifted, 2)} and then read on line {line(shifted, 4)}" in message


@pytest.mark.parametrize(
    "plan",
    [
        lambda s: s.reorder("j", "i"),
        lambda s: s.parallel("i"),
        lambda s: s.vectorise("i"),
        lambda s: s.unroll("i", 2),
        lambda s: s.parallel("i").skew("j", by="i").reorder("j", "i").skew("i", by="j").parallel("j"),
    ],
)
def test_a_dependence_is_named(plan):
    assert re.search(r"`a` is updated on line \d+ and then read on line \d+, at a distance", refusal(seidel, plan, A))


def test_array_code():
    def f(x, y):
        return x.T * 2 + y

    assert planned(f, lambda s: s.tile(i=8, j=8).parallel("i"), A, A.T.copy())[0] == "i_strip .j_strip ..i ...j"
    assert planned(lambda a, b: a @ b, lambda s: s.reorder("k", "j").vectorise("j"), A, B)[0].count("..j") == 1
    # With many rows of three, the inner loop would be unrolled before the plan saw it.
    assert planned(lambda x: x + 1, lambda s: s.reorder("j", "i"), sample((100, 3)))[0] == "j .i"


def test_an_outer_loop_in_vectors():
    def running(a):
        for i in range(a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] += a[i, j - 1]

    assert planned(running, lambda s: s.vectorise("i"), A)[0] == "i_strip .j ..i"


def test_an_unknown_name_lists_the_loops():
    assert "there is no loop `q`. Its loops are i, j and k" in refusal(product, lambda s: s.parallel("q"), A, B)
    assert "It has no loops" in refusal(lambda x: x[0, 0], lambda s: s.parallel("i"), A)
    assert issubclass(ScheduleError, polyjit.CompileError)


@pytest.mark.parametrize(
    "plan",
    [
        lambda s: s.tile(i=0),
        lambda s: s.tile(i=2.0),
        lambda s: s.tile(),
        lambda s: s.reorder("i"),
        lambda s: s.reorder("i", "i"),
        lambda s: s.unroll("i", 10**6),
        lambda s: s.parallel(0),
        lambda s: s.vectorise("i@"),
    ],
)
def test_a_malformed_directive_is_refused_at_once(plan):
    with pytest.raises(ScheduleError):
        polyjit.jit(product, schedule=plan)


def test_the_plan_is_in_the_cache_key_and_in_a_pickle(empty_cache):
    def f(x):
        return x + 1

    plans = [lambda s: s.tile(i=4), lambda s: s.tile(i=8), lambda s: s.tile(i=4)]
    jitted = [polyjit.jit(opt=1, schedule=plan)(f) for plan in plans]
    jitted[2] = pickle.loads(cloudpickle.dumps(jitted[2]))
    first, other, same = (function.inspect(A[0]).c for function in jitted)
    assert first == same != other
    assert [function.cache_info().disk_hits for function in jitted] == [0, 0, 1]


def test_options_that_were_pickled_without_a_plan_load():
    old = Options(False, 2)
    del vars(old)["directives"]
    assert pickle.loads(pickle.dumps(old)).directives == ()
