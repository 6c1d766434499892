"""Contractions and stencil pipelines."""

import re

import numpy as np
import pytest
from compare import check, sample
from structure import code, inspect, normal, positive

from bench.other_workloads import causal_attention, min_plus
from bench.workloads import attention, box3, harris, matmul, mlp, nearest_centroid

TILE = "register tiles"
SIZES = [(1, 70, 50), (2, 9, 1100), (3, 5, 5), (7, 0, 9), (0, 5, 5), (13, 17, 131), (50, 1030, 19), (1070, 9, 140)]
SIZES += [(9, 150, 700), (8, 300, 21)]


@pytest.mark.parametrize(("dtype", "orders"), [("f4", "CC"), ("f8", "FC"), ("f4", "CF"), ("f8", "FF"), ("i4", "CC")])
def test_products_of_any_size_and_layout(dtype, orders):
    def operand(shape, order, seed):
        return np.asarray(sample(shape, dtype, seed), order=order)

    sizes = SIZES if orders == "CC" else SIZES[5:]
    calls = [(operand((n, k), orders[0], 0), operand((k, m), orders[1], 1)) for n, k, m in sizes]
    jitted = check(matmul, *calls)
    assert TILE in code(jitted.inspect(*calls[-1]))
    assert jitted.cache_info().variants == 1


@pytest.mark.parametrize(("dtype", "orders"), [("f4", "CC"), ("f8", "FC"), ("f4", "CF")])
def test_a_row_or_two_need_no_second_version(dtype, orders):
    def operands(n, k, m):  # cut from larger ones, so that the layout shows whatever the sizes
        shapes = zip([(n, k), (k, m)], orders, strict=True)
        return tuple(np.asarray(sample((a + 2, b + 2), dtype), order=order)[:a, :b] for (a, b), order in shapes)

    sizes = [(9, 20, 30), (2, 3000, 701), (2, 300, 2500), (2, 0, 9), (2, 7, 5), (1, 1100, 500), (1, 130, 1500)]
    sizes += [(1, 1030, 4096), (2, 70, 4097), (3, 40, 9001)]
    calls = [operands(*each) for each in sizes]
    c = check(matmul, *calls).inspect(*calls[0]).c
    assert "A few rows, times a matrix" in c
    assert c.count("One part of matmul") == 1


@pytest.mark.parametrize(("dtype", "order"), [("c8", "C"), ("c16", "F")])
def test_both_parts_of_a_complex_product_are_one_contraction(dtype, order):
    calls = [(np.asarray(sample((n, k), dtype), order=order), sample((k, m), dtype, 1)) for n, k, m in SIZES[5:]]
    assert code(check(matmul, *calls).inspect(*calls[0])).count(TILE) == 1


def gram(a, c):
    c += a.T @ a


def kernel_matrix(a, c):
    return np.exp((a.T + 1) @ (a + 1) / 1000 - c)


@pytest.mark.parametrize(("function", "dtype", "order"), [(gram, "f8", "C"), (kernel_matrix, "f4", "F")])
def test_a_symmetric_product_is_summed_once_and_finished_twice(function, dtype, order):
    def arguments(k, n):
        return np.asarray(sample((k, n), dtype, 0, 0, 1), order=order), sample((n, n), dtype, 1, 0, 1)

    calls = [arguments(k, n) for k, n in [(5, 40), (96, 3), (300, 131), (100, 1100), (0, 9)]]
    assert "symmetric" in code(check(function, *calls, rtol=1e-5).inspect(*calls[0]))


def test_a_product_of_different_factors_is_not_taken_for_symmetric():
    def weighted(a, w):
        return (a.T * w) @ a

    args = (sample((130, 20)), sample(130, seed=1))
    assert "symmetric" not in code(check(weighted, args).inspect(*args))


def dots(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def outer_products(a, b, c):
    for k in range(a.shape[1]):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def einsum(a, b, c):
    c[:] = np.einsum("ik,kj->ij", a, b)


def broadcast(a, b, c):
    c += (a[:, :, None] * b).sum(axis=1)


@pytest.mark.parametrize("function", [dots, outer_products, einsum, broadcast])
def test_every_spelling_reaches_the_tile(function):
    args = (sample((29, 300)), sample((300, 150), seed=1), sample((29, 150), seed=2))
    assert TILE in code(check(function, args).inspect(*args))


def test_a_batch_that_meets_one_matrix_is_more_rows():
    args = (sample((5, 7, 33)), sample((33, 21), seed=1))
    assert TILE in code(check(lambda x, w: np.abs(x) @ (w + 1), args).inspect(*args))


def convolve(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


def test_a_convolution_with_a_small_filter_is_tiled():
    calls = [(sample((2, c, 9, 21)), sample((13, c, 3, 3), seed=1)) for c in (5, 40)]
    assert TILE in code(check(convolve, *calls).inspect(*calls[0]))


def test_a_few_columns_against_a_large_matrix_are_not_tiled():
    calls = [(sample((n, k)), sample((k, m), seed=1)) for n, k, m in [(70, 300, 1), (301, 99, 1), (6000, 3, 3)]]
    jitted = check(matmul, *calls)
    assert jitted.cache_info().variants == 2
    assert not any(TILE in code(jitted.inspect(*call)) for call in calls)


def test_distances_and_min_plus_tile_too():
    points, centres = sample((500, 13)), sample((37, 13), seed=1)
    program = check(nearest_centroid, (points, centres)).inspect(points, centres)
    assert TILE in code(program)
    assert len(program.kernels) == 1
    assert TILE in code(check(min_plus, (points, centres.T.copy())).inspect(points, centres.T.copy()))


def test_bias_and_activation_are_the_epilogue():
    args = [sample(shape, np.float32, k, -1, 1) for k, shape in enumerate([(31, 20), (20, 45), (45,), (45, 9), (9,)])]
    assert len(check(mlp, tuple(args)).inspect(*args).kernels) == 2


@pytest.mark.parametrize("function", [attention, causal_attention])
def test_attention_never_holds_all_its_scores(function):
    def heads(count, n):
        return tuple(positive(count, n, 24, seed=seed) for seed in range(3))

    jitted = check(function, heads(3, 301), heads(1, 150), heads(2, 2), heads(2, 7), rtol=1e-12)
    short, long = (jitted.inspect(*heads(1, n)) for n in (4000, 8000))
    assert len(long.kernels) == 1
    assert long.scratch_bytes < 4.5 * short.scratch_bytes
    assert long.scratch_bytes < 8000 * 8000 * 8 / 4


def test_stencils_in_series_keep_a_few_rows():
    def pipeline(a):
        b = np.sqrt(box3(a))
        return box3(np.sqrt(box3(b))) + b[2:-2, 2:-2]

    calls = [(positive(*shape),) for shape in [(7, 9), (8, 30), (900, 500)]]
    program = check(pipeline, *calls).inspect(*calls[-1])
    assert "ring buffers" in code(program)
    assert program.scratch_bytes < calls[-1][0].nbytes / 10


def test_harris_is_one_pass():
    image = normal(300, 200, dtype=np.float32)
    program = check(harris, (image,)).inspect(image)
    assert len(program.kernels) == 1
    assert program.scratch_bytes < image.nbytes / 10


def test_a_pipeline_that_overwrites_its_source_is_not_cut_into_bands():
    def in_place(a):
        a[2:-2, 2:-2] = box3(np.sqrt(box3(a)))

    check(in_place, (positive(900, 400),))
    assert "ring buffers" not in code(inspect(in_place, positive(900, 400)))


def test_a_matrix_meets_a_vector_several_rows_at_a_time():
    def products(a, x, y):
        y += a @ x
        return a @ (x + 1)

    calls = [(sample((n, m)), sample(m, seed=1), sample(n, seed=2)) for n, m in [(1, 9), (6, 700), (1003, 301), (5, 0)]]
    check(products, *calls)
    args = calls[1][:2]
    assert "side by side" in code(check(matmul, args).inspect(*args))


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), ("f8", "F")])
def test_a_few_rows_read_a_wide_matrix_where_it_lies(dtype, order):
    def layer(x, w, bias):
        return np.maximum(x @ w + bias, 0)

    def operands(n, k, m):
        return np.asarray(sample((n, k), dtype), order=order), sample((k, m), dtype, 1), sample(m, dtype, 2)

    sizes = [(5, 300, 1031), (3, 7, 65), (8, 517, 2049), (13, 8, 5000), (24, 257, 400), (25, 9, 400), (6, 30, 70)]
    calls = [operands(*each) for each in sizes]
    jitted = check(layer, *calls)
    assert "factors[" in jitted.inspect(*calls[0]).c and jitted.cache_info().variants == 1
    x, w, bias = calls[0]
    w[7, -1], x[:, 7] = np.inf, 1
    assert np.array_equal(np.isfinite(jitted(x, w, bias)), np.isfinite(layer(x, w, bias)))


@pytest.mark.parametrize("depth", [300, 9000])
def test_a_transposed_matrix_times_a_few_columns_is_turned_around(depth):
    def gradient(x, residual):
        return x.T @ residual / 4

    calls = [
        (sample((depth + m, n), "f4"), sample((depth + m, m), "f4", 1)) for n, m in [(400, 10), (333, 5), (401, 20)]
    ]
    jitted = check(gradient, *calls)
    assert "thin_float32_rows(&residual[" in code(jitted.inspect(*calls[0])) and jitted.cache_info().variants == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("columns", [3, 4])
def test_a_matrix_that_meets_a_few_columns_is_read_along_its_rows(dtype, columns):
    b = sample((301, columns), dtype, 1)
    for a in sample((130, 301), dtype), sample((301, 130), dtype).T:
        text = code(check(matmul, (a, b)).inspect(a, b))
        assert not re.search(r"load_strided_\w+\(&a\[", text)
    assert "terms for each visit" in text


def test_a_complex_matrix_meets_a_real_one_in_real_products():
    def both(z, x):
        return z @ x, x.T @ z.T

    args = z, x = sample((13, 40), "c16"), sample((40, 21), seed=1)
    jitted = check(both, args, (z[:, :0], x[:0]))
    assert "tile2" not in jitted.inspect(*args).c
    z[3, 5] = complex(np.nan, 1)
    assert np.isnan(jitted(z, x)[0][3].imag).all()


def test_a_vector_that_several_products_share_is_loaded_once():
    args = sample((9, 50)), sample(50, seed=1)
    assert "pj_in_register_f64" in code(check(matmul, args).inspect(*args))


def test_the_last_columns_get_narrow_tiles_and_plain_rows_are_not_packed():
    calls = [(sample((13, 300), "f4"), sample((300, m), "f4", 1)) for m in (5, 8, 9, 17, 32, 33, 70, 96, 97, 530)]
    text = code(check(matmul, *calls).inspect(*calls[0]))
    assert "narrow tiles" in text
    assert "left operand" not in text


def test_rows_of_a_batch_coalesce_around_a_private_sum():
    def project(x, w):
        return (x + 1).reshape(len(x), -1, 8) @ w

    args = sample((5, 56), np.float32), sample((8, 19), np.float32)
    assert "register tiles" in code(check(project, args, rtol=1e-5).inspect(*args))


def test_a_tall_product_is_a_variant_whose_sum_is_cut_into_slices():
    calls = [(sample((k, n), "f4", 0, 0, 1), sample((n, n), "f4")) for k, n in [(8192, 29), (70_001, 30), (9000, 40)]]
    jitted = check(gram, *calls, (sample((100, 5), "f4"), sample((5, 5), "f4")))
    assert "slice_length" in code(jitted.inspect(*calls[0])) and jitted.cache_info().variants == 2
