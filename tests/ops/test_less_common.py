"""The less common functions and arguments."""

import math

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample
from numpy.lib.stride_tricks import as_strided

import polyjit


def test_outputs_that_a_result_broadcasts_to():
    functions = [
        lambda x, v: (np.matmul(v, v, out=x), np.matmul(v, x.T @ x, out=np.empty((2, 3, 5)))),
        lambda x, v: (np.vecdot(v, v, out=x[0]), np.matmul(x[None], v, out=np.empty(3))),
        lambda x, v: (np.clip(v > 0, False, True, out=x), np.matmul(v.astype("i1") * 9, v.astype("i1"), dtype="i4")),
    ]
    check_all(functions, (sample((3, 5)), sample(5)), opt=1, writes=True)


def _put(x):
    np.put(x, [-1, 99], [3, 4], mode="wrap")
    np.copyto(y := np.zeros(x.shape, "i2"), x, "unsafe", x > 0)
    np.copyto(x[0], 0.1)
    return y


def test_arguments():
    functions = [
        lambda x: (np.ediff1d(x, 9, [1, 2]), np.concatenate([x, x], dtype=int, casting="unsafe"), np.tri(3, -len(x))),
        lambda x: (np.pad(x, 2, "reflect", reflect_type="odd"), np.pad(x, (3, 1), "symmetric", reflect_type="odd")),
        lambda x: (np.ravel_multi_index(x[:2].astype(int), (3, 4), "clip"), np.eye(3, 4, 1, order="F")),
        lambda x: (np.meshgrid(x[0], x[1, :2], copy=False)[0] + 1, np.geomspace(1, 100, 3, dtype="f4")),
        lambda x: (np.insert(x, [4, -4, 1], [7, 8, 9], 1), np.insert(x, [1], [[7], [8], [9]], 1), np.insert(x, [], 1)),
        lambda x: (np.fromiter((v * 3 for v in x[0]), int, 4), np.asarray_chkfinite(x)),
        _put,
    ]
    check_all(functions, (sample((3, 5)),), opt=1, writes=True)


def test_repeated_values_whose_number_comes_from_data():
    def repeat(x):
        chosen = x[x > 0]
        np.putmask(chosen, chosen > 2, chosen + 1)
        np.fill_diagonal(square := np.zeros((3, 3)), 7)
        return chosen, np.resize(chosen, (3, len(x))), square

    check(repeat, (sample(9),), (-np.ones(4),), opt=1)


def test_convolutions_whose_length_comes_from_data():
    def slide(x, taps):
        chosen = x[x > 0]
        modes = ("full", "same", "valid")
        return [f(chosen, taps, mode) for f in (np.convolve, np.correlate) for mode in modes], np.convolve(taps, chosen)

    x = np.arange(1.0, 10)
    jitted = check(slide, *((x - drop, sample(m)) for drop in (0, 5, 6, 7, 8, 9) for m in (4, 5)))
    assert jitted.cache_info().variants == 1


def test_other_lengths_and_steps_from_data():
    def several(x, k):
        equal = np.array_equal(x[x > 0], x[:3]), np.array_equal(x, x[1:]), np.array_equal(k[0], 2)
        return equal, np.arange(k[1], k[2], k[0]), np.insert(x, np.flatnonzero(x < 0), 0)

    rows = [
        ([1, 2, 3, -1], [2, 1, 8]),
        ([1, 2, 3, 4], [-3, 9, 0]),
        ([1, -2, -3, 4], [2, 9, 0]),
        ([1, 2, 3, 4], [0, 1, 2]),
    ]
    check(several, *(tuple(map(np.array, row)) for row in rows), opt=1)


def test_a_rank_that_data_decides_is_refused_with_the_name_of_the_function():
    with pytest.raises(polyjit.CompileError, match=r"in `np\.squeeze`, a constant is needed"):
        polyjit.jit(lambda x: np.squeeze(x[x > 0]), strict=True)(sample(5))


def test_arguments_of_routines():
    functions = [
        lambda x: (
            np.histogram2d(x[0], x[1], np.arange(-4.0, 5))[0],
            np.histogram_bin_edges(x, 4),
            np.unique_inverse(x),
        ),
        lambda x: (np.intersect1d(x[0], x[1], True), np.linalg.cond(x), np.polyfit(x[0], x[1], 1, w=x[2])),
    ]
    check_all(functions, (sample((3, 5)),), opt=1, rtol=1e-12)


def test_gradient_has_the_bits_of_numpy():
    functions = [
        lambda f, x: (np.gradient(f, 0.3, edge_order=2), np.gradient(f * 0, 3, axis=0, edge_order=2)),
        lambda f, x: (np.gradient(f, x, axis=1, edge_order=2), np.gradient(f.astype("f4"), x, axis=1)),
    ]
    f = np.random.default_rng(0).normal(size=(20, 5))
    check_all(functions, (f, np.arange(5) * 3.0), (f, f[0].copy()), opt=1)


def test_polynomials_and_windows():
    functions = [
        lambda p, n: (np.polyder(p), np.polyder(p, 2), np.polyint(p, 2), np.polyadd(p, [1, 2]), np.polysub(3, p)),
        lambda p, n: (np.bartlett(n), np.kaiser(n, 6.5), np.i0(p), math.dist(p[:1], (n,))),
    ]
    check_all(functions, (sample(5, "f4"), 8), (sample(1, "f4"), 1), opt=1, rtol=1e-14)


def test_relative_entropy_and_softplus():
    special = pytest.importorskip("scipy.special")
    x = np.array([0, -1, 1e-300, 0.3, 0.30001, 1, 50, 1e300, np.inf, np.nan])
    check(lambda x: (special.rel_entr(x[:, None], x), special.softplus(x)), (x,), opt=1, rtol=1e-15)


def test_xlogy_at_zero():
    special = pytest.importorskip("scipy.special")
    y = np.array([0, -1, 0.5, 1, np.inf, np.nan])
    check(lambda x, y: special.xlogy(x[:, None], y), (np.array([0.0, -0.0]), y), opt=1)
    slopes = polyjit.jit(polyjit.grad(lambda x, y: special.xlogy(x, y).sum()), strict=True, opt=1)
    assert slopes(np.zeros(2), y[2:4]) == pytest.approx(np.log(y[2:4]))


def test_packed_bits():
    functions = [
        lambda x: (np.packbits(x), np.packbits(x > 99, 0), np.packbits(x % 3, -1, "little")),
        lambda x: (np.unpackbits(x), np.unpackbits(x, 0, bitorder="little"), np.unpackbits(x[0, 0])),
    ]
    check_all(functions, *((sample(shape, "u1", high=255),) for shape in [(9, 21), (8, 5)]))


def test_trim_zeros_gives_a_view():
    def trim(x):
        np.trim_zeros(x)[...] += 1
        return np.trim_zeros(x, "f") + 0, np.trim_zeros(x, "b") + 0

    check(trim, *((np.array(row, float),) for row in ([0, 0, -1, 0, np.nan, 0], [0, 0], [1, 2], [])), opt=1)


def _frames(x, hop):
    rows, step = x.strides
    frames = as_strided(x, (len(x), (x.shape[1] - 3) // hop + 1, 3), (rows, hop * step, step), writeable=False)
    return frames, frames.sum(-1), as_strided(x, shape=(2, 3), strides=(0, rows + step))


def test_as_strided_in_any_layout():
    x = sample((4, 18))
    check(_frames, (x, 2), (x[::-1, ::2], 2), (np.asfortranarray(x), 3), opt=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: as_strided(x, (4,), (8,)),
        lambda x: as_strided(x, (7,), x.strides[1:]),
        lambda x: as_strided(x.T, x.shape, x.strides),
        lambda x: x.strides,
        lambda x: x.strides[0] == 40,
        lambda x: x * x.strides[0],
        lambda x: x.strides[0] // x.itemsize,
    ],
)
def test_strides_have_no_value_in_bytes(function):
    with pytest.raises(polyjit.CompileError, match=r"(?i)stride"):
        polyjit.jit(function, strict=True)(sample((3, 5)))


def test_a_factorisation_is_the_only_library_call():
    def around_routines(a):
        norms = [np.linalg.norm(a, order) for order in (2, -2, "nuc")]
        return norms, np.linalg.matrix_power(a, -3), np.pad(a, 1, "median")

    a = sample((3, 3))
    calls = check(around_routines, (a,), opt=1, rtol=1e-12).inspect(a).library_calls
    assert set(calls) == {"linalg.svd", "linalg.inv"}


def test_errors():
    functions = [
        lambda x: np.matmul(x, x.T, out=np.empty((2, 3, 1))),
        lambda x: np.matmul(x, x.T, dtype=int),
        lambda x: np.insert(x, [1, 6], 0, 1),
        lambda x: np.asarray_chkfinite(x / 0),
        lambda x: np.ediff1d(x > 0),
        lambda x: np.packbits(x),
        lambda x: np.eye(-len(x)),
    ]
    check_errors(functions, sample((3, 5)))
