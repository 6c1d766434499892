"""Faults that random programs found, each cut down to its cause."""

import numpy as np
import pytest

import polyjit
from tests.compare import check, sample
from tests.random_programs.miniature import unoptimised_c
from tests.watched import PAGE, watched, written_pages


def numbers(*shape, dtype=np.float64):
    """Small integers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(-5, 8, shape).astype(dtype)


def test_a_threaded_loop_with_checks_runs():
    def gather(out, x, at):
        for i in range(len(out)):
            out[i] = x[at[i] + i % 2]

    n = 300_000
    good, bad = np.arange(n) % 6, np.arange(n) // (n - 1) * 7
    check(gather, (np.zeros(n), numbers(7), good), (np.zeros(n), numbers(7), bad))


def test_a_loop_whose_body_only_declares_a_variable():
    def shift(a, b):
        old = a.copy()
        old[1:-1, 1:-1] = a[:-2, 2:]
        b[1:-1, 1:-1] = old[2:, :-2]

    check(shift, (numbers(1, 5), numbers(1, 5)))


def test_choices_between_interleaved_elements():
    """GCC 12 vectorises conditional loads with a stride of three wrongly."""

    def select(a, b, p):
        return np.where(a > 1, a, b), np.concatenate([a[p:], b[:p]]), np.where(a[:96] > 1, a[:96], b[:96])

    for dtype in (np.float32, np.int64):
        a = numbers(100, 3, dtype=dtype)
        check(select, (a, a[::-1] + 20, 37))


def test_two_negative_trip_counts_do_not_make_rows_of_a_contraction():
    def interior(c, a, b, n, m):
        for i in range(n - 2):
            for j in range(m - 2):
                for column in range(b.shape[1]):
                    for k in range(len(b)):
                        c[i, j, column] += a[i, j, k] * b[k, column]

    check(interior, *((numbers(9, 9, 20), numbers(9, 9, 7), numbers(7, 20), n, n) for n in (9, 0, -7)))


def test_a_gather_sees_a_store_of_the_same_iteration():
    def store_then_gather(a, b, x):
        total = 0.0
        for i in range(len(x)):
            a[i, 0] = x[i]
            total += a[i, i % 3]
        for i in range(len(x)):
            b[i, 1] = x[i]
            x[i] = np.exp(b[i, i % 3] * 0) + b[i, i % 3]
        return total

    check(store_then_gather, (numbers(40, 5), numbers(40, 5), numbers(40) + 20))


def test_a_loop_of_at_most_one_trip_that_writes_a_fixed_element():
    def first_only(a, b, x, n):
        for j in range(min(n, 1)):
            a[0] = x[j]
        for j in range(min(n, 1)):
            b[1] += x[j]
            x[j] = b[1] * 2

    check(first_only, *((numbers(9), numbers(9), numbers(9) + 20, n) for n in (5, 0)))


def test_a_range_at_the_ends_of_the_integers_ends():
    def count(start, stop, total):
        for _ in range(start, stop):
            total[0] += 1

    def count_from_data(ends, total):
        count(ends[0], ends[1], total)

    from_data, given = check(count_from_data, (np.array([3, 12]), np.zeros(2))), polyjit.jit(count, strict=True)
    for ends in (5, 1 - 2**63), (2**63 - 10, 2**63 - 1):
        from_data(np.array(ends), total := np.zeros(2))
        assert total[0] == len(range(*ends))
        with pytest.raises(polyjit.CompileError, match="too near the limit"):
            given(*ends, np.zeros(2))


def test_a_python_complex_takes_a_float64_scalar_as_a_float():
    def rotate(z, x):
        return z + 1j * x[0], 2j - x[1], x[1] * 2j, 1j * x[:1].astype(np.float32)[0], 1j / x[2]

    check(rotate, *((np.ones(3, np.complex64), np.array([1.0, 2.0, last])) for last in (4.0, 0.0)))


def test_vectors_run_along_a_reshape_of_short_rows():
    def gram(x):
        rows = x.reshape(x.shape[::-1])
        return rows @ rows.T

    check(gram, (numbers(127, 2),), (numbers(5000, 2),))


def test_zero_minus_zero_is_not_negative():
    """GCC folds `0.0 - (double)i` to a negation."""

    def reciprocals(x, counts):
        sums = 0 - abs(x[0]), 0.0 - counts[0], -np.float64(counts[0]) + 0.0, 0 - np.eye(len(x)), 0.0 - counts
        return [1 / total for total in sums]

    for opt in (1, 2):
        with np.errstate(divide="ignore"):
            check(reciprocals, (np.zeros(9), np.zeros(9, int)), opt=opt)


def test_argwhere_of_a_scalar():
    check(lambda x: np.argwhere(x.max() > 0), (np.ones(3),), (np.zeros(3),))


@pytest.mark.parametrize("opt", [1, 2])
def test_a_negative_float_wraps_as_an_unsigned_integer(opt):
    """AVX-512 has conversions that saturate. NumPy's answer depends on the machine too, so this does not ask it."""
    dtypes = np.uint8, np.uint16, np.uint32, np.uint64
    convert = polyjit.jit(lambda *xs: [x.astype(dtype) for x in xs for dtype in dtypes], strict=True, opt=opt)
    x = np.tile([-3.0, -200.7, 300.0, -70000.0], 9)
    for got, dtype in zip(convert(x, x.astype(np.float32)), dtypes * 2, strict=True):
        np.testing.assert_array_equal(got, x.astype(np.int64).astype(dtype), strict=True)
    high = np.tile([2.0**63, 1.5 * 2.0**63, 2.0**64 - 2048, 2.0**63 - 1024], 9)
    assert convert(high, high.astype(np.float32))[3].tolist() == [int(value) for value in high]


def test_an_index_that_is_used_twice_is_checked_once():
    x, i = numbers(9), np.array([1, -2, 8])
    assert check(lambda x, i: x[i] + x[::-1][i], (x, i)).inspect(x, i).c.count("pj_fail(") == 1


def test_piecewise_calls_no_function_without_elements():
    x = numbers(9)
    check(lambda x: np.piecewise(x, [x < 0], [lambda v: v - v.max(), lambda v: v * 2]), (x,), (abs(x),), (x[:0],))
    with pytest.raises(polyjit.CompileError, match="fails if it has any elements"):
        polyjit.jit(lambda x: np.piecewise(x, [x < 0], [np.negative, 1]), strict=True)(x > 0)


def test_statistics_that_skip_nan_take_an_axis_of_a_0d_array():
    check(lambda x: (np.nanmean(x, -1), np.nanvar(x, 0), np.nanstd(x, -1)), (np.array(2.0),), (np.array(2),))


def test_both_sides_of_a_branch_in_a_loop_raise_their_own_error():
    def either(x, y):
        k = 0
        while x[k] < 9:
            if x[k] > 0:
                y[k] = 1
            else:
                y[k] = 2
            k += 1

    with pytest.raises(ValueError, match="read-only"):
        polyjit.jit(either, strict=True)(np.array([1, 9]), np.broadcast_to(0, 2))


def test_index_arrays_with_sizes_from_data_that_do_not_broadcast():
    check(lambda x, i: x[np.bincount(i) % 2, i], (numbers(5, 5), np.array([0, 4])), (numbers(5, 5), np.array([1, 0])))


def test_filling_a_scalar_changes_nothing():
    def filled(x):
        first = x[0]
        first.fill(9)
        return first

    check(filled, (numbers(3),))


def test_a_byte_swapped_array_is_copied_to_a_native_dtype():
    def shifted(x):
        a, b = x.astype(np.float64, copy=False), np.asarray(x, np.float64)
        a += 1
        b += 2
        return a, b

    x = numbers(3, 5)
    check(shifted, (x.astype(x.dtype.newbyteorder()),), (x,))


@pytest.mark.parametrize("n", [20, 40_000])
def test_a_loop_that_adds_negative_zeros_keeps_their_sign(n):
    def totals(a, b, columns, product):
        total = a[0, 0]
        for i in range(len(a)):
            total += a[i, 1]
        for i in range(len(a)):
            for j in range(len(columns)):
                columns[j] += a[i, j]
        for i in range(len(a)):
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    product[i, j] += a[i, k] * b[k, j]
        return total, a.sum(), a.sum(0), a @ b

    check(totals, (np.full((n, 3), -0.0), np.ones((3, 3)), np.full(3, -0.0), np.full((n, 3), -0.0)))


def test_a_mask_over_a_slice_that_is_always_empty():
    def selected(z):
        column = z[min(len(z), 4) : 2, None]
        return column[column[:, 0] > 2]

    def selected_again(z):
        rest = z[len(z) :]
        kept = rest[rest != -3]
        return kept[kept > -3]

    check(selected, (numbers(5),))
    check(selected_again, (numbers(5),))


def test_the_range_of_a_counter_does_not_size_a_temporary():
    def f(x):
        count, total = 0, 0.0
        for value in x:
            if value > 0:
                count += 1
            marks = np.zeros(max(count, len(x)))
            marks[count // 2] = value
            total += marks.sum()
        return total

    check(f, (numbers(9),))


def test_sizes_that_nest_deeply():
    def halved(x):
        for _ in (None,) * 110:
            x = x[::2]
        return x + 1

    check(halved, (numbers(9),), opt=1)


def test_the_reciprocal_of_an_integer_does_not_depend_on_the_compiler():
    arrays = [np.arange(-20, 20).astype(dtype) for dtype in (np.int8, np.int32, np.uint32, np.int64, np.uint64)]
    results = polyjit.jit(lambda arrays: [np.reciprocal(array) for array in arrays], strict=True)(arrays)
    with np.errstate(all="ignore"):  # one by one, because on Arm NumPy's arrays and scalars differ for a zero
        assert [result.tolist() for result in results] == [list(map(np.reciprocal, array)) for array in arrays]


def test_an_argument_that_a_loop_left_in_place_is_written_afterwards():
    def f(x, c, k):
        y = x
        for _ in range(k):
            y = y if c.max() > 6 else c * 2
        x[0] = 99
        return y[0]

    check(f, (numbers(5), np.full(5, 7.0), 3), (numbers(5), np.ones(5), 3), (numbers(5), np.ones(5), 0))


def test_an_update_whose_mask_a_plan_proves_false_writes_nothing(empty_cache):
    def f(w, m):
        total = np.int64(1)
        for i in range(2, m - 1):
            total += w[i - 2]
            if w[i] < 0 and not i > 1:
                w[i] -= total
            elif w[i] > w[i] and w[i] * w[i - 1] <= w[0]:
                w[i] = w[i] + i

    jitted = polyjit.jit(f, strict=True, schedule=lambda s: (s.tile(i=1), s.unroll("i", 4)))
    w = watched(numbers(67, dtype=np.int64), (PAGE,))
    with unoptimised_c():  # an optimiser may drop an addition of zero
        jitted(w, 67)
    assert not written_pages(w)


def test_the_distance_of_a_dependence_between_tiles():
    def f(q, r):
        n = len(q)
        for k in range(n):
            for i in range(k + 1, n):
                for j in range(k + 1, n):
                    q[i, j] -= q[i, k] * r[k, j]

    def plan(s):
        s.reorder("j", "i"), s.tile(j=4, i=3), s.reorder("j", "k", "i")

    with pytest.raises(polyjit.ScheduleError, match="distance"):
        polyjit.jit(f, strict=True, schedule=plan)(numbers(20, 20), numbers(20, 20))


def test_an_item_called_value_is_replaced_in_a_branch():
    """Its slot took the name of the interpreter's own variable for the value of a branch."""

    def f(x):
        state = {"value": 0.0}
        for v in x:
            if v > 0:
                state["value"] = state["value"] * 0.5 + v
        return state

    check(f, (np.arange(40.0) - 9,), opt=0)


def test_arguments_that_overlap_are_not_copied_by_their_nominal_shape():
    def row_sums(x, a):
        x[0, 0] = a[0]
        return (x * a.conj()).sum(axis=1)

    def histogram(h, tail, k, w):
        tail[0] = 1
        for i in range(len(k)):
            h[k[i]] += w[i]

    def pairs(f, tail, x):
        tail[0] = 1
        for i in range(len(x)):
            for j in range(i):
                f[i] += x[i] - x[j]
                f[j] -= x[i] - x[j]

    z, f = sample(56 * 7, "c16"), sample(700)
    check(row_sums, (z.reshape(7, 56).T, z[20:6:-2]))
    check(histogram, (z[:9], z[5:], sample(300_000, int, low=0, high=8), sample(300_000, "c16")))
    check(pairs, (f[:600], f[500:], sample(600, seed=1)))


def test_statistics_of_a_scalar_take_an_axis_where_they_have_a_mask():
    def spread(x):
        s = x.sum()
        return s.mean(axis=-1, where=s == s), s.var(axis=0, where=s == s)

    check(spread, (sample(5),))


def test_a_certain_error_in_a_loop_waits_for_the_checks_before_it():
    def scaled(x, v):
        n, m = x.shape
        i = -1
        while v[i] == v[i]:
            i += 1
            for j in range(1, n - i):
                v[j] = x[-1, j % m]
            v[i] = x[i, 0]

    check(scaled, (np.ones((4, 0)), np.ones(4)))


def test_integers_around_the_width_of_a_mantissa_round_once_to_float32():
    ties = [2**bits + 2 ** (bits - 24) + nudge for bits in (30, 50, 51, 52, 53, 60) for nudge in (-1, 0, 0, 1)]
    values = np.array([0, -1, 2**51 - 1, -(2**51), *ties, *(-tie for tie in ties)])
    converted = polyjit.jit(lambda a: a.astype(np.float32), strict=True)(values)
    assert converted.tobytes() == values.astype(np.float32).tobytes()


@pytest.mark.parametrize("is_result", [False, True])
def test_what_comes_before_an_array_that_is_too_large_is_done(capsys, is_result):
    def table(index, n):
        print("begun")
        counts = np.zeros((n, n))
        counts[index, index] = 1
        return counts if is_result else counts[index].sum()

    with pytest.raises(MemoryError):
        polyjit.jit(table, strict=True)(np.arange(3), 2**27)
    assert capsys.readouterr().out == "begun\n"


def test_the_c_compiler_keeps_a_kernel_that_reads_its_array_backwards():
    def mirror_column(z):
        z[::2, 1:-1] = z[::-2, 2:]

    check(mirror_column, (sample((88, 3)),))


def test_a_small_int_replaces_one_that_may_be_signed_or_unsigned():
    def chosen(a, b):
        t = int(a[0])
        if t != 3:
            t = t * 6364136223846793005 ^ 63
        if b[1] < 7:  # noqa: SIM108
            t = 255
        else:
            t = min(32, int(b[1]))
        if b[0] > 0:
            t = 64
        return t

    check(chosen, *((np.array([first]), np.array([0, second], np.uint64)) for first in (1, 3) for second in (2, 9)))


def test_the_conjugate_of_a_complex_product_keeps_the_sign_of_zero():
    def conjugated(x, a):
        x *= a
        for i in range(len(x)):
            x[i] = x[i].conj()
        return np.signbit(x.imag), np.signbit((x * a).real * -1.0)

    check(conjugated, (np.full((23, 16), 3 + 3j), np.full(16, -2 + 2j)))


def test_sums_that_a_repeated_kernel_reads_keep_their_layout():
    def totals(y):
        sums = np.einsum("ab->b", y)
        return sums, np.r_[sums, True, np.logical_and.accumulate(sums)]

    check(totals, (sample((5, 1), np.complex64),))


def test_a_scalar_is_padded_only_by_valid_widths():
    check(lambda x, width: np.pad(x.all(), width, "edge"), (sample(3), 2), (sample(3), -1), opt=1)


def test_no_differences_need_no_axis():
    check(lambda x: (np.diff(x.sum(), 0, axis=0), np.diff(x, 0, axis=3), np.diff([1, 2], 0)), (sample(3),), opt=1)


@pytest.mark.parametrize("opt", [1, 2])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_shared_values_in_a_choice_are_printed_once(opt, dtype):
    def slopes(z, step):
        return np.gradient(np.round(z / 3, 0), step, axis=0, edge_order=2)

    def roots_or_not(x, step):
        y = abs(x) + 1
        for _ in (0,) * 12:
            y = y - (y * y - abs(x)) / (2 * y)
        return np.concatenate([y, x])[np.arange(len(x)) * 5 % 17] * step

    for function in (slopes, roots_or_not):
        args = sample((12, 37), dtype), 0.5
        assert len(polyjit.jit(function, opt=opt, strict=True).inspect(*args).c) < 100_000
        check(function, args, opt=opt)


def test_a_scalar_type_converts_an_array_of_the_other_byte_order():
    def f(x):
        y = np.float64(x)
        y += 1
        return y

    check(f, (sample(3).astype(np.dtype(float).newbyteorder()),), (sample(3),), opt=1)


def test_place_needs_values_only_where_the_mask_is_true():
    x = sample(5)
    check(lambda x, v: np.place(x, x > 0, v), (-abs(x), x[:0]), (abs(x), x[:0]), (x, x[:2]), opt=1)
    check(lambda x, v: np.place(x, x > 0, v[v > 0]), (-abs(x), -abs(x)), (abs(x), -abs(x)), (x, x), opt=1)


def test_a_stored_mask_that_is_false_throughout_writes_nothing():
    def f(x):
        missing = x != x
        x[missing] *= x[missing]
        return missing

    x = watched(numbers(67, dtype=np.int64), (PAGE,))
    with unoptimised_c():
        assert not polyjit.jit(f, strict=True)(x).any()
    assert not written_pages(x)


def test_a_numpy_bool_cannot_be_rounded():
    def sometimes(x):
        t = x[0] > 0 if x[1] > 0 else x[0]
        return round(t)

    for function in (lambda x: round(x[0] > 0), lambda x: round(x[0] > 0, 1), sometimes):
        check(function, (np.array([1.5, 1.0]),), (np.array([1.5, -1.0]),), opt=1)
