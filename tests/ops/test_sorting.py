"""Sorts, partitions, medians and quantiles."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample
from structure import code, normal

import polyjit

LENGTHS = (1, 2, 7, 12, 17, 33, 64, 127, 128, 700)


def with_ties(shape, dtype=np.float64):
    """Floats also get both zeros, and NaNs in some rows."""
    x = sample(shape, dtype, low=-3, high=3)
    if x.dtype.kind == "f":
        x[sample(shape, seed=1) > 6] = -0.0
        x[::4][sample(shape, seed=2)[::4] > 6] = np.nan
    return x


def calls_python(program):
    return "arena->python(" in program.c


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint16])
def test_rows_have_numpys_order_of_ties_and_nans(dtype):
    def sort(x):
        return np.sort(x), x.argsort(), np.sort(x, kind="stable"), np.argsort(x, stable=True), np.median(x, axis=1)

    distinct = [(normal(9, n) * 50 + 50).astype(dtype) for n in LENGTHS]
    jitted = check(sort, *((x,) for x in [*distinct, *(with_ties((9, n), dtype) for n in LENGTHS)]))
    assert not calls_python(jitted.inspect(distinct[0]))


def test_other_types_and_axes():
    functions = [
        lambda x: (np.sort(x.astype(np.float16), 0), np.argsort(x > 0, 1, "heapsort"), np.sort(x + 1j * x[::-1], None)),
        lambda x: (np.argsort(x.T * 1j), np.sort(x[:0]), np.argsort(x[0, 0, 0]), np.median(x, (2, 0), keepdims=True)),
    ]
    check_all(functions, (with_ties((5, 6, 20)),), opt=1)


def test_sorts_and_medians_in_a_loop_get_threads():
    def summarise(x, starts):
        best, middle = np.empty((len(x), 3), np.int64), np.empty(len(x))
        for i in range(len(x)):
            best[i], middle[i] = x[i].argsort()[:3], np.percentile(x[i], 40)
        flat = x.ravel().copy()
        for i in range(len(starts) - 1):
            flat[starts[i] : starts[i + 1]].sort()
        return best, middle, flat

    args = normal(3000, 40), np.array([0, 0, 5, 30, 31, 5000])
    program = check(summarise, args).inspect(*args)
    assert "omp parallel" in code(program) and not calls_python(program)


def test_the_callers_array_is_sorted_and_partitioned_without_a_copy():
    def f(x, y, k):
        before = x * 2
        x.sort()
        y.partition(k)
        return before, x[0], y[:2] + 1

    args = with_ties(700), with_ties(900), 5
    jitted = check(f, args, (*args[:2], 900), (args[0][::2], args[1].astype("f2"), 0))
    assert jitted.inspect(*args).scratch_bytes < 100


def test_a_partition_is_numpys_own():
    def partition(x, k):
        y = x.copy()
        y.partition(k, axis=0)
        return y, np.argpartition(x, k), np.partition(x[x > -2], k)

    rows = [sample((40, 30)), with_ties((40, 30)), sample((3, 3)), sample((5, 300))]
    check(partition, *((x, k) for x in rows for k in (2, -1, 35)), opt=1)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_quantiles(dtype):
    def quantiles(x, q):
        methods = "linear", "lower", "nearest", "midpoint", "hazen"
        found = [np.quantile(x, q, 1, method=method) for method in methods]
        found += [np.percentile(x, 33.3), np.nanpercentile(x, 90, 0, keepdims=True), np.nanmedian(x, 1)]
        return [value + 0 for value in found]  # which of two zeros NumPy picks depends on how it partitions

    shares = np.array([0, 0.01, 0.25, 0.5, 0.77, 1])
    rows = [with_ties((5, n), dtype) for n in (6, 40, 700)] + [(normal(5, 3001) * 999).astype(dtype)]
    check(quantiles, *((x, shares) for x in rows), (rows[-1], np.linspace(0, 1, 1500)), opt=1)


def test_a_median_of_sorted_equal_or_no_elements():
    n = 200_001
    vectors = (
        np.arange(n) * 1.0,
        np.ones(n),
        np.minimum(np.arange(n), np.arange(n)[::-1]) * 1.0,
        np.array([np.inf, 1e308]),
    )
    check(lambda x: (np.median(x), np.median(x[x < 0]), np.nanmedian(x[1:])), *((x,) for x in vectors))


def test_errors():
    functions = [
        lambda x: np.sort(x, kind="bubble"),
        lambda x: np.quantile(x, 1.5),
        lambda x: np.percentile(x, x[0] * 100),
        lambda x: np.quantile(x[x > 99], 0.5),
        lambda x: np.quantile(x, 0.5, method="best"),
    ]
    check_errors(functions, sample((3, 4)))


def test_an_unused_sort_does_not_run():
    assert not polyjit.jit(lambda x: (np.sort(x), x + 1)[1], strict=True).inspect(sample(9)).library_calls


def test_several_nan_quantiles_of_a_selection_are_refused():
    """Where nothing is selected, NumPy gives one NaN and no array."""
    with pytest.raises(polyjit.CompileError, match="empty array"):
        polyjit.jit(lambda x: np.nanquantile(x[x > 9], [0.1, 0.5]), strict=True)(np.ones(5))


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_several_nan_quantiles_of_nothing_have_no_axis_of_their_own():
    def f(x):
        whole, by_row = np.nanquantile(x, [0.25, 0.5]), np.nanpercentile(x, [25, 50], axis=1)
        return whole + 0, whole.ndim, by_row + 0, by_row.shape

    check(f, (np.zeros((3, 0)),), (np.zeros((0, 2), int),), (np.ones((3, 2)),), opt=0)


@pytest.mark.parametrize("dtype", ["i1", "u1", "?"])
def test_the_distinct_bytes_are_counted_and_not_sorted(dtype):
    def distinct(x):
        return np.unique(x), np.unique(x.T[::2], return_counts=True)

    every = np.arange(768).astype(dtype).reshape(3, -1)
    jitted = check(distinct, (every,), (sample((40, 9), dtype),), (every[:0],))
    assert "sort" not in jitted.inspect(every).library_calls
