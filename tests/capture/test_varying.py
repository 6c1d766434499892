"""Arrays whose length is decided inside a loop or branch, and that are carried on or used afterwards."""

import numpy as np
import pytest
from compare import check, sample, variants

import polyjit

VECTORS = [(sample(n, seed=n),) for n in (40, 9, 133)]


def one_variant(function, *calls, **options):
    for opt in (0, 2):
        assert check(function, *calls, opt=opt, **options).cache_info().variants == 1


def test_outliers_are_clipped_until_none_is_left():
    def clipped(x):
        for _ in range(100):
            keep = np.abs(x - np.median(x)) < 0.45 * np.ptp(x) + 2
            if keep.all():
                break
            x = x[keep]
        return x, x.sum()

    one_variant(clipped, *VECTORS, (np.ones(7),))


def test_a_loop_returns_the_array_that_it_shrinks():
    def smallest(x):
        while True:
            if len(x) <= 3:
                return x * 2
            x = x[1:][x[1:] != x.max()]

    one_variant(smallest, *VECTORS)


def test_arrays_that_one_mask_filters_share_a_length():
    def escape_times(c, limit):
        times, z, where = np.zeros(len(c), int), c * 0, np.arange(len(c))
        for step in range(limit):
            z = z * z + c
            gone = np.abs(z) > 2
            times[where[gone]] = step
            z, c, where = z[~gone], c[~gone], where[~gone]
        return times, z

    calls = [(x / 8, limit) for (x,), limit in zip(VECTORS, (5, 30, 12), strict=True)]
    one_variant(escape_times, *calls)
    assert "broadcast" not in polyjit.jit(escape_times).inspect(*calls[0]).c


def test_arrays_that_start_equally_long_may_part():
    def f(x):
        a, b, total = x + 0, x * 2, 0.0
        while len(a) > 2 and len(b) > 1:
            total += a.sum() - b[0]
            if a[0] > 0:
                a, b = a[a < a.max()], b[1:]
            else:
                a, b = b[b > b.min()], a[a != a[0]]
        return a, b, total

    one_variant(f, *VECTORS)


def test_a_frontier_grows_and_shrinks():
    def distances(edges, start):
        found = np.where(np.arange(len(edges)) == start, 0, -1)
        frontier, depth = np.array([start]), 0
        while frontier.size:
            depth += 1
            frontier = np.flatnonzero(edges[frontier].any(0) & (found < 0))
            found[frontier] = depth
        return found

    one_variant(distances, *((sample((n, n), seed=n) > 7, n // 2) for n in (12, 30, 21)))


def test_rows_and_columns_are_dropped_in_turn():
    def core(table):
        while True:
            before = table.size
            table = table[(table > 0).sum(1) >= 3]
            table = table[:, (table > 0).sum(0) >= 4]
            if table.size == before:
                return table + 0

    one_variant(core, *((sample(shape, seed=k),) for k, shape in enumerate([(9, 8), (12, 7), (6, 11)])))


def test_a_selection_is_used_after_its_branches_and_loop():
    def f(x):
        if x[0] > -5:
            if x[1] > -5:
                x = x[x > 0]
            x = x[x < 8] + 1
        for k in range(len(x) + 1):
            last = x[x > k / 4]
        return x * 1, last

    one_variant(f, *VECTORS, (np.array([-9.0, 1, 2]),), (np.array([1.0, -9, 2]),))


def test_an_inner_loop_shrinks_what_the_outer_one_carries():
    def f(x):
        x, sizes = x.copy(), np.zeros(3, int)
        for k in range(len(x) // 9):
            while len(x) and x.max() > 8 - k:
                x = x[x < x.max()]
            x -= 0.25
            sizes[k % 3] += len(x)
        return x, sizes

    one_variant(f, *VECTORS)


def test_the_callers_array_is_written_until_it_is_replaced():
    def f(x):
        for k in range(len(x)):
            x += 1
            if k == 2:
                x = x[x > 0]
        return x.sum()

    with pytest.raises(polyjit.CompileError, match="share its memory"):
        polyjit.jit(f, strict=True)(sample(2000))


def test_a_length_with_no_bound():
    def doubled(x):
        while x.sum() < 1000:
            x = np.append(x, x[x > 0])
        return x, x[1:]

    def peaks(x):
        found, columns = np.empty(0), np.empty((2, 0))
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] > x[i + 1]:
                found, columns = np.append(found, x[i]), np.hstack([columns, x[i - 1 : i + 1, None]])
        return found, columns

    def from_a_branch(x):
        if x[0] < 8:
            if x[1] < 8:
                x = np.arange(int(abs(x[2]) * 4)) * 0.5
            x = x + 1
        return x * 1

    for function in (doubled, peaks, from_a_branch):
        assert variants(function, *VECTORS) == 1


def test_growth_along_two_axes_is_refused():
    def f(x):
        while x.sum() < 1000:
            x = np.pad(x, 1, constant_values=1)
        return x

    with pytest.raises(polyjit.CompileError, match="grows along more than one axis"):
        polyjit.jit(f, strict=True)(sample((9, 9)))


def test_a_known_change_of_length_stays_a_loop_where_it_cannot_unroll():
    def until_positive(x):
        while len(x) and x[0] < 5:
            x = x[1:] + x[:-1]
        return x * 1

    def differences(x, count):
        for _ in range(count):
            x = (x[1:] - x[:-1]) % 7
        return x

    one_variant(until_positive, *VECTORS)
    one_variant(differences, (sample(90), 50), (sample(70), 3), (sample(40), 60))


def test_the_first_value_fits_even_if_the_loop_does_not_run():
    def f(lengths):
        z, y = np.ones(lengths[0]), np.arange(lengths[1]) * 2.0
        for k in range(len(y), len(z)):
            y = z[z * k > 5]
        return y.sum(), z.sum()

    one_variant(f, (np.array([60, 40]),), (np.array([3, 50]),), (np.array([3, 500_000]),))


def test_deletions_have_a_bound():
    def trimmed(x):
        while len(x) > 2 and x.max() > 3:
            x = np.delete(x, x.argmax())
            x = np.setdiff1d(x, x[:1]) if x[0] > 7 else x
        return x + 0

    one_variant(trimmed, *VECTORS)


def test_a_copy_that_stands_for_a_strided_view_is_not_taken_for_contiguous():
    def looped(x):
        x = x + 0
        while len(x) > 4:
            x = x[x > 0][::2]
        x.ravel()[:] = 7
        return x

    def branched(x):
        y = np.repeat(x, 2)[::2] if x[0] < 1 else x + 1
        y.ravel()[:] = 7
        return y

    for function in (looped, branched):
        with pytest.raises(polyjit.CompileError, match="share its memory"):
            polyjit.jit(function, strict=True)(np.arange(8.0))
