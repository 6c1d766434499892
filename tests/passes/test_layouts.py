"""Layouts that do not suit vectors or threads as they are: transposes, short rows, and few long ones."""

import re

import numpy as np
from compare import assert_same, check, sample
from numpy.lib.stride_tricks import sliding_window_view
from structure import code, positive
from threadpoolctl import threadpool_limits

import polyjit
from tests.random_programs.miniature import lowered_thresholds, unoptimised_c


def check_on_threads(function, *calls, rtol=None):
    """One variant gives NumPy's results, with the same bits on any number of threads. Returns its C."""
    with threadpool_limits(5, "openmp"):
        jitted = check(function, *calls, rtol=rtol)
    for call in calls:
        results = []
        for threads in (1, 2, 5):
            with threadpool_limits(threads, "openmp"):
                results.append(jitted(*(arg.copy() if isinstance(arg, np.ndarray) else arg for arg in call)))
        assert_same(results[1:], results[:1] * 2)
    assert jitted.cache_info().variants == 1
    return code(jitted.inspect(*calls[0]))


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def test_transposes_happen_in_registers():
    def transposes(a, b, small, flags, wide):
        return a + b.T * 2, small.T.copy(), np.where(flags.T, wide[:, ::-1].T, 0).copy()

    def arguments(n, m):
        dtypes = np.float32, np.uint8, bool, np.int64
        return sample((n, m), np.float32), *(sample((m, n), dtype, seed, low=0) for seed, dtype in enumerate(dtypes))

    calls = [arguments(*shape) for shape in [(37, 43), (8, 16), (5, 7), (131, 301), (0, 9), (300, 7)]]
    text = code(check(transposes, *calls).inspect(*calls[0]))
    assert all(f"pj_column_{element}" in text for element in ("f32", "u8", "i64"))


def test_short_rows_go_side_by_side():
    def rows(weights, x):
        x -= x.min(axis=1, keepdims=True)
        return softmax(x), (x * weights).argmax(axis=1)

    shapes = [(8192, 5), (8203, 7), (9001, 20)]
    calls = [(positive(m, dtype=np.float32), positive(n, m, dtype=np.float32)) for n, m in shapes]
    text = check_on_threads(rows, *calls, rtol=1e-5)
    assert "strips of short rows" in text
    assert "pj_column_f32" in text
    assert "strided" not in text


def test_short_rows_of_a_constant_length_need_no_variant():
    def blocks(x):
        rows = x.reshape(-1, 6)
        return rows.sum(axis=1), rows.cumsum(axis=1)

    text = check_on_threads(blocks, *((sample(6 * n, np.int16),) for n in (1001, 2, 131)))
    assert "strips of short rows" in text


def test_a_few_long_rows_are_shared_out_along_their_length():
    calls = [(positive(n, m, dtype=np.float32),) for n, m in [(1, 300_007), (3, 131_072), (5, 140_001), (0, 131_072)]]
    text = check_on_threads(softmax, *calls, rtol=1e-5)
    assert text.count("#pragma omp parallel") == 4


def test_windows_go_side_by_side():
    def windows(x, taps):
        return np.correlate(x, taps), sliding_window_view(x, 7).max(axis=1)

    calls = [(sample(n), sample(m, seed=1)) for n, m in [(40_001, 13), (50, 3), (40, 38), (17, 2)]]
    assert check_on_threads(windows, *calls).count("strips of") == 2


def test_columns_under_a_total_are_read_by_rows():
    def spread(x):
        centred = x - x.max(axis=0)
        return centred.sum()

    calls = [(positive(n, m),) for n, m in [(301, 1003), (7, 9), (2, 256)]]
    assert "strided" not in check_on_threads(spread, *calls, rtol=1e-12)


def test_a_search_ends_at_the_first_match():
    def search(x, rows):
        return x.argmax(), rows.argmin(axis=1)

    def arguments(n, at, value):
        x = sample(n, np.float32)
        x[at] = value
        return x, -x[: n // 5 * 5].reshape(5, -1)

    calls = [arguments(*case) for case in [(200_003, [70_000, 190_000], 99), (1500, -1, 99), (645, [128, 9], np.nan)]]
    assert check_on_threads(search, *calls).count("ends at the first match") == 3  # a block, in it, and rows


def test_steps_that_keep_to_their_rows_run_block_by_block():
    def steps(x, kernel, position, count):
        height, width = x.shape[0] - kernel.shape[0] + 1, x.shape[1] - kernel.shape[1] + 1
        out = np.zeros((height, width))
        for i in range(kernel.shape[0]):
            for j in range(kernel.shape[1]):
                out += kernel[i, j] * x[i : i + height, j : j + width]
        for step in range(count):
            position[1:] = position[1:] * 0.9 + step
        for _ in range(count):
            position[1:] = position[:-1] + 1  # takes from a neighbour
        return out, position

    shapes = [((301, 203), (3, 5), 70_001, 9), ((7, 9), (2, 2), 513, 0), ((9, 3000), (4, 7), 5, 3)]
    calls = [(positive(*x), positive(*kernel), positive(n), count) for x, kernel, n, count in shapes]
    assert check_on_threads(steps, *calls).count("every step on one block") == 1  # the filter goes row by row


def test_narrow_integers_fill_the_vectors():
    def narrow(a, b, words, image):
        halves = (image[::2, 1::2].astype(np.uint16) + image[1::2, ::2]) // 3
        picked = np.where(a > b, a - b, b >> 1), np.where(words < 0, a, words % 7).astype(np.int8)
        return halves, picked, b.max(initial=0), np.count_nonzero(a != 3), words.sum()

    def arguments(n, low):
        a, b = (sample(n, np.uint8, seed, low, 255) for seed in range(2))
        return (
            a,
            b,
            sample(n, np.int16, 0, -32768, -32768 if low else 32767),
            sample((6, n // 4 * 2), np.uint8, 0, 0, 255),
        )

    text = check_on_threads(narrow, arguments(70_001, 0), arguments(70_001, 255), arguments(45, 0), arguments(13, 0))
    assert "i64x" not in text


def test_interleaved_bytes_become_floats():
    def channels(image, words):
        return 0.299 * image[..., 0] + image[..., 2], words[1::2] * np.float32(2)

    calls = [(sample((n, m, 3), np.uint8, 0, 0, 255), sample(m, np.int16)) for n, m in [(9, 37), (5, 16), (70, 5)]]
    assert "pj_load_strided_u8" in check_on_threads(channels, *calls)


def test_channels_that_are_treated_alike_have_unit_stride():
    def alike(image, points):
        shifted = image[:, 1:] - image[:, :-1]
        points[1:] *= 2
        return np.where(shifted > 100, shifted, image[:, 1:] // 3), np.abs(points).max()

    def mixed(image, points):
        points -= points[0]
        return image[..., ::-1] + image, points * np.arange(2), points[:, 0].sum() + 2 * points[:, 1].sum()

    calls = [(sample((n, m, 3), np.uint8, 0, 0, 255), sample((n * m, 2))) for n, m in [(9, 37), (70, 2), (16, 12)]]
    assert "strided" not in check_on_threads(alike, *calls)
    check(mixed, *calls)


def test_indices_are_checked_in_vectors():
    def take(x, index):
        return x[index].sum()

    def arguments(n, at, value):
        index = sample(n, np.int16)
        index[at] = value
        return sample(10), index

    calls = [arguments(*case) for case in [(99_999, 5, -10), (99_999, -1, 10), (7, 0, -11), (0, slice(0), 0)]]
    assert "pj_any_" in check(take, *calls).inspect(*calls[0]).c


def test_rows_go_through_their_loops_a_few_at_a_time():
    def log_softmax(x):
        shifted = x - x.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)) - 1

    calls = [(positive(*shape, dtype=np.float32),) for shape in [(4001, 30), (37, 700), (5, 2500), (0, 9), (17, 23)]]
    text = check_on_threads(log_softmax, *calls, rtol=1e-5)
    assert "in stages" in text
    assert "pj_log_f32x" in text
    assert "pj_prefetch(&x[" in text


def test_a_gradient_step_reads_its_matrix_once_and_is_jammed():
    def gradient(x, w):
        r = np.tanh(x @ w / len(w))
        return (r * r).sum(), x.T @ r

    calls = [(positive(n, m), positive(m)) for n, m in [(2001, 101), (7, 33), (16, 700), (0, 30)]]
    text = check_on_threads(gradient, *calls, rtol=1e-12)
    assert all(note in text for note in ("in stages", "rows side by side", "terms for each visit"))


def test_sums_along_rows_do_not_follow_sums_down_columns():
    text = check_on_threads(lambda a: (a.sum(axis=0), a.sum(axis=1)), (positive(701, 1301),), rtol=1e-12)
    assert "reduction_parts(" not in text.split("strips of columns")[0]
    assert "pj_fold_add" not in text.split("strips of columns")[1].split("\n}\n")[0]


def test_a_row_of_a_few_vectors_is_reduced_without_chains():
    calls = [(sample((70, m), np.float32),) for m in (21, 31, 32, 63, 64, 127, 128, 300)]
    assert re.search(r"if \(m < \d+\)", check_on_threads(lambda x: x.sum(axis=1), *calls))


def test_a_mirrored_image_asks_for_its_next_row():
    calls = [(sample((5, n, 3), np.uint8, low=0, high=255),) for n in (700, 256, 30)]
    assert "pj_prefetch(" in check_on_threads(lambda image: image[:, ::-1].copy(), *calls)


def test_a_complex_matrix_times_a_vector_is_read_as_it_lies():
    calls = [(sample((n, m), np.complex64), sample(m, np.complex64)) for n, m in [(50, 301), (3, 7), (9, 0), (1, 40)]]
    jitted = check(lambda a, x: (a @ x).real ** 2 + (x @ a.T).imag, *calls)
    text = code(jitted.inspect(*calls[0]))
    assert "rows side by side" in text and "strided" not in text


def test_a_vector_times_a_matrix_takes_rows_that_are_far_apart():
    calls = [(sample(n), sample((n, m))) for n, m in [(203, 2500), (203, 9001), (7, 30), (900, 301), (0, 30)]]
    text = check_on_threads(lambda x, a: x @ a, *calls)
    assert re.search(r"terms for each visit.*\n *for \(.*\+\+\)", text)


def test_a_vector_times_a_complex_matrix_reads_it_with_unit_stride():
    def f(v, m):
        return v @ m, m.conj().T @ v

    def arguments(n, m):
        return sample(n) + 1j * sample(n)[::-1], sample((n, m)) + 1j * sample((n, m))[::-1]

    calls = arguments(37, 41), arguments(300, 1100), arguments(25, 23)
    check_on_threads(lambda v, m: v @ m, *calls, rtol=1e-12)
    assert "interleave" in check(lambda v, m: v @ m, calls[0], rtol=1e-12).inspect(*calls[0]).explain()
    check(f, *calls, rtol=1e-12)


def test_complex_arithmetic_keeps_its_parts_side_by_side():
    def f(z, w):
        before = w.conj() - 1.5
        z *= w
        return before

    for dtype in (np.complex64, np.complex128):
        calls = [(sample(n, dtype), sample(n, dtype, seed=1)) for n in (37, 1002)]
        assert "pj_in_pairs" in code(check(f, *calls).inspect(*calls[0]))


def test_a_plain_gather_checks_each_index_as_it_goes():
    x, k = sample(50), sample(3000, int, low=-50, high=49)
    jitted = check(lambda x, k: 2 * x[k], (x, k), (x, np.append(k, 50)), (x, np.append(-51, k)))
    assert "pj_rarely" in code(jitted.inspect(x, k))


def test_threads_cut_a_transpose_between_its_squares(empty_cache):
    """Where two NaNs meet, the first operand gives the sign, and the C compiler may swap them in the scalar edges."""

    def mixed(a, b):
        return (a[1:, :-1, 1:-1] - a[1:, 1:, :-2] + b[1:, :-1, :-2]) * 0.3

    a, b = (np.where(sample((23, 2, 21), seed=seed) > 0, np.nan, -np.nan) for seed in (1, 2))
    jitted, results = polyjit.jit(mixed, strict=True), set()
    with lowered_thresholds(), unoptimised_c():
        for threads in (1, 2, 3, 5):
            with threadpool_limits(threads, "openmp"):
                results.add(jitted(np.asfortranarray(a), b).tobytes())
        assert "transposed in registers" in jitted.inspect(np.asfortranarray(a), b).c
    assert len(results) == 1


def test_a_complex_dot_product_keeps_the_pairs_in_its_vectors():
    def dots(z, w):
        return z @ w, np.vdot(z, w)

    for dtype in (np.complex64, np.complex128):
        calls = [(sample(n, dtype), sample(n, dtype, seed=1)) for n in (37, 1, 0, 5003)]
        text = code(check(dots, *calls).inspect(*calls[0]))
        assert "pj_in_pairs" in text and "strided" not in text


def test_a_shift_in_place_gets_vectors_unless_it_is_a_recurrence():
    def shifts(a, flags):
        a[:-1] = a[1:] - a[:-1]
        a[2:] = a[:-2]
        flags[:-1] = flags[1:]

    def recurrence(a, flags):
        for i in range(len(a) - 1):
            a[i + 1] = a[i]

    calls = [(sample(n, "f4"), sample(n, "u1")) for n in (101, 3, 1, 64)]
    kernels = check(shifts, *calls).inspect(*calls[0]).kernels
    assert len(kernels) == 3 and all("pj_store" in kernel.c for kernel in kernels)
    assert "pj_store" not in code(check(recurrence, *calls).inspect(*calls[0]))


def test_integers_are_divided_and_shifted_by_an_argument_in_full_vectors():
    def split(x, n):
        return x // n, x % n, x >> n, x << n

    for dtype in ("i8", "u4", "i2", "u1"):
        calls = [(sample(301, dtype, low=-100, high=100), np.dtype(dtype).type(n)) for n in (7, 1, 0, 64)]
        assert code(check(split, *calls).inspect(*calls[0])).count("_by_") >= 4


def test_points_that_a_loop_carries_are_split_into_planes():
    def power(a, x):
        for _ in range(len(a) // 100):
            x = a @ x % 7
        return x

    args = sample((200, 200), "f4") // 1, sample((200, 3), "f4") // 1
    assert "x_planes" in check(power, args).inspect(*args).c


def test_a_reduction_of_a_few_long_rows_is_elementwise():
    def shares(planes):
        return planes / planes.max(axis=0), planes.sum(axis=0)

    calls = [(sample((rows, 200, 170 + rows), "f4", low=1),) for rows in (3, 2, 5, 9)]
    jitted = check(shares, *calls, (sample((3, 300, 150), "f4", low=1),))
    assert jitted.cache_info().variants == 3
    assert ["accumulators" in code(jitted.inspect(*call)) for call in calls] == [False, False, True, True]
