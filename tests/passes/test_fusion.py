"""What ISL's schedule makes of array code: kernels, loops and variants."""

import functools

import numpy as np
import pytest
from compare import check, sample
from structure import code, inspect, loops, normal, positive

import polyjit
from bench import other_workloads, workloads
from bench.worker import agrees
from bench.workloads import layernorm, softmax, softmax_columns
from polyjit.lowering import lower
from polyjit.polyhedral import proposals

X = positive(9, 21, dtype=np.float32)
ARRAY_WORKLOADS = workloads.WORKLOADS | other_workloads.WORKLOADS


@pytest.mark.parametrize("name", ARRAY_WORKLOADS)
def test_isl_schedules_every_workload_and_the_answer_is_numpys(name):
    function, make_args = ARRAY_WORKLOADS[name]
    jitted, args, plain_args = polyjit.jit(function, strict=True), make_args(), make_args()
    assert jitted.inspect(*args).scheduled_by == "isl"
    assert agrees([jitted(*args), args], [function(*plain_args), plain_args])


def test_softmax_is_one_kernel_of_four_loops():
    program = inspect(softmax, X, opt=1)
    assert (len(program.kernels), loops(program), program.scratch_bytes) == (1, 4, 0)


def test_source_order_splits_softmax(monkeypatch, empty_cache):
    monkeypatch.setattr(lower, "lower", functools.partial(lower.lower, use_isl=False))
    program = check(softmax, (X,), opt=1, rtol=1e-6).inspect(X)
    assert program.scheduled_by == "source order"
    assert len(program.kernels) >= 4


def test_one_variant_serves_every_size_and_a_row_stride():
    calls = [(positive(*shape),) for shape in [(40, 50), (7, 1000), (64, 64), (1, 9)]]
    assert check(softmax, *calls, (positive(30, 80)[::2, :33],), rtol=1e-12).cache_info().variants == 1


def test_reductions_in_series_share_a_kernel():
    def standardise(x):
        return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)

    for program in inspect(layernorm, X, X[0], X[1], opt=1), inspect(standardise, X, opt=1):
        assert (len(program.kernels), loops(program), program.scratch_bytes) == (1, 4, 0)
        assert "sqrt" not in code(program).rpartition("for (")[2]  # hoisted out of the last loop


@pytest.mark.parametrize("axis", [1, None])
def test_independent_reductions_share_a_loop(axis):
    def moments(x):
        return x.sum(axis=axis), (x * x).sum(axis=axis), x.max(axis=axis)

    assert loops(check(moments, (X,), opt=1, rtol=1e-6).inspect(X)) == 2


def test_a_common_subexpression_is_computed_once():
    assert code(inspect(lambda x: np.exp(x) / (1 + np.exp(x)), X, opt=1)).count("pj_exp") == 1


def test_without_fusion_each_operation_is_a_nest():
    assert len(inspect(lambda x: np.exp(x) * 2 + x, X, opt=0).kernels) == 3


def test_small_powers_need_no_pow():
    assert "pow" not in code(inspect(lambda x: x**2 + x**3 + x**-1 + x**0.5, X))


def test_a_reduction_down_columns_runs_along_rows():
    calls = [(positive(*shape, dtype=np.float32),) for shape in [(3, 5), (301, 1100), (5000, 37)]]
    program = check(softmax_columns, *calls, rtol=1e-4).inspect(*calls[1])
    assert "strided" not in code(program)
    assert "pj_exp_f32" in code(program)
    assert program.scratch_bytes < calls[1][0].nbytes / 4


def test_every_remainder_of_a_vector_loop():
    def work(x):
        return x * 3 + 1, x.sum(), x.max(), np.where(x > 0, x, 0).sum(), (x < 1).all()

    check(work, *((sample(n, np.float32, seed=n),) for n in range(1, 70)))


def test_a_full_reduction_is_threaded():
    x = sample(1_000_003)
    assert "omp parallel" in code(check(lambda x: (x.sum(), x.min()), (x,)).inspect(x))


@pytest.mark.parametrize(
    "join",
    [
        lambda x, y: np.concatenate([x, y], axis=1) * 2,
        lambda x, y: np.roll(x, 3, axis=1) + y,
        lambda x, y: np.pad(x, 2) + 1,
    ],
)
def test_pieces_leave_no_branch(join):
    program = check(join, (X, X + 1), opt=1).inspect(X, X)
    assert len(program.kernels) == 1
    assert "?" not in code(program)
    assert "if (" not in code(program)


def test_a_gather_and_an_update_fuse_with_their_neighbours():
    tokens, table = np.array([[3, -1, 0]]), positive(7, 21, dtype=np.float32)
    assert len(inspect(workloads.embed_and_norm, tokens, table, X).kernels) == 1
    assert len(inspect(workloads.adam_step, *(X + k for k in range(4))).kernels) == 1


def test_a_scatter_of_rows_keeps_the_order_of_each_rows_updates():
    def scatter(total, last, index, rows):
        np.add.at(total, index, rows)
        last[index] = rows

    index, rows = np.random.default_rng(0).integers(-50, 50, 3001), normal(3001, 131)
    args = (normal(50, 131), normal(50, 131), index, rows)
    assert "pj_owner" in code(check(scatter, args).inspect(*args))


def test_a_transpose_goes_in_blocks():
    calls = [(normal(n, n),) for n in (5, 129, 700)]
    assert "in blocks" in code(check(other_workloads.symmetrise, *calls).inspect(*calls[0]))


def test_a_stencil_down_columns_keeps_only_a_few_rows():
    """Only its last axis is parallel across both statements, so ISL puts that outermost."""

    def smooth_roots(x):
        roots = np.sqrt(x)
        return roots[..., :-2, :] + roots[..., 1:-1, :] + roots[..., 2:, :]

    for x in positive(600, 50), positive(2, 600, 50):
        assert check(smooth_roots, (x,)).inspect(x).scratch_bytes < x.nbytes / 20


def test_blocks_of_one_form_are_analysed_once(monkeypatch, empty_cache):
    def layers(x, y, z):
        for shift in (1, 1, 1, 0):  # the last is alike but for its dependences
            for array in (x, y, z):
                roots = np.sqrt(array)
                array[1:] = np.sort(roots[1:] + roots[1 - shift : len(roots) - shift])

    proposed, propose = [], proposals.propose
    monkeypatch.setattr(proposals, "propose", lambda dependences: proposed.append(1) or propose(dependences))
    check(layers, (positive(9), positive(11), positive(14)), opt=1)
    assert 2 <= len(proposed) <= 6


def test_stencils_in_series_do_not_keep_isl_busy():
    def stages(a):
        b = np.sqrt(a[2:-2, 2:, 2:-1] + a[2:-2, :-2, 2:-1] + a[4:, 1:-1, 2:-1])
        c = np.sqrt(b[3:-1, 2:, 3:] + b[:-4, :-2, :-3] + b[2:-2, 2:, 2:-1] + b[2:-2, :-2, 2:-1])
        d = c[2:-2, 1:-1, :-3] + c[2:-2, 2:, 2:-1] + c[4:, 1:-1, 2:-1] + c[2:-2, :-2, 2:-1] + c[:-4, 2:, 3:]
        return d - b[2:-6, 2:-2, 5:-1]

    x = positive(20, 15, 17)
    assert check(stages, (x,), opt=1).inspect(x).scheduled_by == "isl"


def test_a_long_run_of_loops_over_one_array_is_fused_in_groups():
    def columns(x, y):
        for k in (*range(40),):
            for i in range(len(x)):
                y[i, k] = x[i] * k

    args = sample(9), np.zeros((9, 40))
    program = check(columns, args).inspect(*args)
    assert len(program.kernels) == 2
    assert "too many places" in program.explain()


def test_short_loops_are_fused_only_if_their_ranges_do_not_meet():
    def side_by_side(x, y):
        for i in range(12):
            y[i] = x[i]
        for i in range(12):
            y[i + 12] = -x[i]

    def overlapping(x, y):
        for i in range(12):
            y[i] = x[i]
        for i in range(12):
            y[i + 11] = -x[i]

    args = sample(12), np.zeros(24)
    assert [len(check(f, args).inspect(*args).kernels) for f in (side_by_side, overlapping)] == [1, 2]
