"""Binary search, and interpolation."""

import numpy as np
import pytest
from compare import assert_same, check, check_all, sample

import polyjit

VALUES = np.append(sample(40), [np.nan, np.inf, -np.inf])


def test_tables_of_every_length():
    functions = [
        lambda t, x: (np.searchsorted(t, x), t.searchsorted(x, "right"), np.searchsorted(t, 2)),
        lambda t, x: (np.digitize(x, t[::-1]), np.searchsorted([1, 2, 4], x), np.searchsorted([3], x)),
        lambda t, x: (np.interp(x, t, t * t), np.interp(x, t, -t, 7, np.nan), np.interp(1.5, t, t * 1j)),
    ]
    check_all(functions, *((np.sort(sample(n, int)), VALUES) for n in (8, 7, 33, 16, 2, 1)), opt=1)
    check(lambda t, x: np.searchsorted(t, x), (np.sort(VALUES), VALUES), (VALUES[:0], VALUES))


@pytest.mark.parametrize("opt", [0, 2])
def test_dtypes_layouts_and_updates(opt):
    def search(t, z, x):
        found = np.searchsorted(t.astype("f2"), x.T.astype("f2")), z.searchsorted(x + 1j), np.searchsorted(t > 0, x > 0)
        whole = t.astype(int)
        chained = np.searchsorted(whole, np.searchsorted(whole, x.astype(int) // 3) % 7 - 3, "right")
        for row in x:
            row[:] = np.searchsorted(row.cumsum() * 0 + np.arange(len(row)), row)
        return found, chained, np.searchsorted([], x)

    check(search, (np.sort(sample(21)), np.sort(sample(50, complex, high=2)), sample((5, 7))), opt=opt)


def test_a_search_fuses_with_its_neighbours():
    args = sample(100_000), np.arange(-512.0, 512), sample(1024)
    program = check(lambda x, t, y: np.interp(x * 2, t, y) * 3 + 1, args).inspect(*args)
    assert len(program.kernels) == 1 and program.scratch_bytes < args[0].nbytes // 2
    assert polyjit.jit(lambda x, t, y: t.searchsorted(x), opt=0).inspect(*args).scratch_bytes <= 4 * args[0].nbytes


def test_keys_in_any_order():
    def search(t, x):
        return t.searchsorted(x), t[::2].searchsorted(x * 2, "right"), t.astype(np.int16).searchsorted(x)

    table, rising = np.sort(sample(3001, high=500, low=-500)), np.linspace(-600, 600, 5003)
    jittered, with_nans = rising + sample(5003), np.where(sample(5003) > 8, np.nan, rising)
    keys = rising, rising[::-1].copy(), jittered, with_nans, sample(5003, high=600), np.zeros(5003), rising[:17]
    jitted = check(search, *((table, x) for x in keys))
    assert jitted.inspect(table, rising).c.count("_batch(") == 3


def test_an_unsorted_table_gives_some_position_in_it():
    found = polyjit.jit(np.searchsorted, strict=True)(sample(100), np.linspace(-9, 9, 1000))
    assert found.min() >= 0 and found.max() <= 100


def test_a_table_that_a_loop_updates_is_searched_as_it_then_is():
    def insert(t, x):
        for i in range(len(x)):
            t[min(np.searchsorted(t, x[i]), len(t) - 1)] = x[i]

    check(insert, (np.arange(-9.0, 9), sample(40)))


def test_periodic_interpolation():
    knots = np.array([-170, 350.5, 45, 400])
    calls = [(VALUES * 99, knots, period) for period in (360.0, -360.0, 0.0)]
    jitted = check(lambda x, t, period: np.interp(x, t, t * t, left=3, period=period), *calls, opt=1)
    assert list(jitted.inspect(*calls[0]).library_calls) == ["argsort"]


def test_gradient_of_interpolation():
    slopes = polyjit.jit(polyjit.grad(lambda x, t: np.interp(x, t, t * t).sum()), strict=True, opt=1)
    assert slopes(np.array([0.5, 2.5, 9]), np.arange(4.0)).tolist() == [1, 5, 0]


def test_complex_numbers_with_nan_parts_are_found_where_sort_puts_them():
    parts = [-np.inf, 0, 1, np.inf, np.nan]
    z = np.array([complex(real, imag) for real in parts for imag in parts])
    check(lambda table, z: (table.searchsorted(z), table.searchsorted(z, "right")), (np.sort(z), z), opt=1)


def test_membership_by_comparisons_by_a_table_and_by_search():
    def f(k, ints, x, floats):
        return np.isin(k, ints), np.isin(k.T, [3, -200]), np.isin(x, floats, invert=True), np.isin(k, ints[ints > 4])

    k, limits = sample((9, 7), np.int8, low=-128, high=127), np.iinfo(np.int64)
    close, far = np.arange(-40, 50, 3), np.append(np.arange(30), [limits.min, limits.max])
    floats = np.concatenate([[np.nan, -0.0, np.inf], sample(30, seed=1)])
    calls = [(k, close, VALUES, floats), (k, far, VALUES, floats), (k, -abs(close), VALUES, floats)]
    jitted = check(f, *calls, (k, close[:6], VALUES, floats[:3]), opt=0)
    assert "arena->python(" not in jitted.inspect(*calls[0]).c


def test_a_search_may_overwrite_its_keys():
    def f(table, x, y):
        for i in range(len(x)):
            x[i] = np.searchsorted(table, x[i])
            y[i] = x[i] + np.searchsorted(table, x[i])

    def ranks(x):
        x[...] = np.searchsorted(np.sort(x), x)

    for function, step in [(f, 1), (f, 3), (ranks, 1), (ranks, 3)]:
        outcomes = []
        for each in (function, polyjit.jit(function, strict=True, opt=1)):
            arrays = [np.sort(sample(50)) * 20, sample(300, seed=1)[::step], np.zeros(300)]
            each(*(arrays if function is f else arrays[1:2]))
            outcomes.append(arrays)
        assert_same(outcomes[1], outcomes[0])
