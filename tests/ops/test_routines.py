"""The steps that are left to NumPy, between compiled kernels."""

import itertools

import numpy as np
import pytest
from compare import assert_same, check, check_all, check_errors, sample

import polyjit
from tests.generators import calls_python

linalg, fft = np.linalg, np.fft


def test_sorting_and_order_statistics():
    functions = [
        lambda x, q: (np.sort(x * 2), np.sort(x, None), x.argsort(0, "stable"), np.lexsort((x[0], x[1]))),
        lambda x, q: (np.partition(x, 3)[:, 3], np.argpartition(x, [1, 4], 1), np.median(x), np.median(x, 0)),
        lambda x, q: (np.percentile(x, q), np.quantile(x, [0.1, q / 100], 1, keepdims=True), np.nanmedian(x, (1,))),
        lambda x, q: (np.histogram(x), np.histogram(x, x.shape[1], (-q, q), weights=x), np.histogram(x, "auto")),
        lambda x, q: (np.histogram(x, [0, 3, q], density=True), np.histogram2d(x[0], x[1], (2, 3))),
    ]
    jitted = check_all(functions, (sample((3, 9), "f4"), 25.0), (sample((5, 20), "f4"), 90.5), opt=1)
    assert jitted.cache_info().variants == 1


def test_results_whose_size_depends_on_data():
    functions = [
        lambda k: (np.unique(k) * 2, np.unique(k, True, True, True), np.unique(k % 2, axis=0, return_inverse=True)),
        lambda k: (np.isin(k, [1, 2]), np.union1d(k[0], k[1]), np.setdiff1d(k, k[0]), len(np.unique(k))),
        lambda k: np.unique_counts(k),
    ]
    check_all(functions, (sample((6, 2), int),), (sample((9, 5), int, 1),), (sample((2, 0), int),), opt=1)


def test_such_a_routine_inside_a_try():
    def f(x):
        try:
            return np.unique(x).sum() + np.unique(x[::2])[-1]
        except ValueError:
            return x[0]

    check(f, (sample(30),), opt=0)


def test_linear_algebra():
    functions = [
        lambda a, b: (linalg.solve(a, b), linalg.solve(a[None], b[:, 0]), linalg.inv(a), linalg.cholesky(a)),
        lambda a, b: (linalg.det(a), linalg.slogdet(a), linalg.eigh(a), linalg.eigh(a).eigenvalues, linalg.eigvalsh(a)),
        lambda a, b: (linalg.svd(b), linalg.svd(b.T, False), linalg.qr(b), linalg.qr(b, "r"), linalg.pinv(b)),
        lambda a, b: (linalg.lstsq(b, a[0]), np.polyfit(a[0], b, 1), linalg.norm(b, 2), linalg.norm(b, "nuc")),
        lambda a, b: (linalg.matrix_rank(b), linalg.matrix_power(a, -1)),
    ]
    b = sample((5, 3))
    check_all(functions, (b @ b.T + np.eye(5), b), opt=1, rtol=1e-14)


def test_fourier_transforms():
    functions = [
        lambda x: (
            fft.fft(x),
            fft.ifft(x * 1j, 4, 0),
            fft.rfft(x),
            fft.irfft(x),
            fft.irfft(x, x.shape[1], norm="ortho"),
        ),
        lambda x: (fft.fft2(x).real, fft.rfftn(x), fft.irfft2(x, x.shape), fft.ifftn(x, (3,), (0,))),
    ]
    check_all(functions, (sample((4, 7), "f4"),), (sample((2, 10), "f4"),), opt=1)


def test_special_functions_that_are_left_to_scipy():
    special = pytest.importorskip("scipy.special")
    x = sample((3, 5), "f4", low=1)
    jitted = check(lambda x: special.gammaln(x + 1) - special.betaln(x[0], x) * special.digamma(2.5), (x,), opt=1)
    assert "scipy.special.gammaln" in jitted.inspect(x).library_calls


def _iterate(a, x, steps):
    for _ in range(steps):
        x = linalg.solve(a, np.maximum(x, -1))
        x.sort()
    return x


def test_a_routine_in_a_loop_is_named_and_is_no_fallback():
    args = (np.diag([1.0, 2, 4]), sample(3), 5)
    jitted = check(_iterate, args, (*args[:2], 0))
    assert set(jitted.inspect(*args).library_calls) == {"linalg.solve", "sort"}
    again = polyjit.jit(_iterate, strict=True)
    assert_same(again(*args), _iterate(*args))
    assert again.cache_info() == (1, 1, 0)


def test_a_routine_raises_even_if_its_result_is_unused():
    def invert(a):
        linalg.inv(a + 1)
        return a.sum()

    check(invert, (np.eye(3),), (np.zeros((3, 3)),), (np.eye(4),))


def test_an_argument_that_is_not_passed_on_is_refused():
    with pytest.raises(polyjit.CompileError, match="overwrite_input"):
        polyjit.jit(lambda x: np.median(x, overwrite_input=True), strict=True)(np.ones(3))


def test_errors():
    functions = [
        lambda x: linalg.inv(x),
        lambda x: linalg.solve(x[:, :3], x[0]),
        lambda x: linalg.cholesky(-x[:, :3] @ x[:, :3].T),
        lambda x: np.percentile(x, 101),
        lambda x: np.sort(x, 2),
        lambda x: fft.fft(x, 0),
        lambda x: np.histogram(x, 0),
    ]
    check_errors(functions, sample((3, 5)))


def test_the_traceback_of_a_routine_holds_no_view_of_the_arena():
    invert = polyjit.jit(lambda a: np.linalg.pinv(a * 2), strict=True)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        invert(np.full((3, 3), np.nan))
    below = itertools.dropwhile(lambda entry: entry.name != "_serve", caught.traceback)
    variables = [value for entry in below for value in entry.frame.f_locals.values()]
    items = [item for value in variables for item in (value if isinstance(value, list | tuple) else [value])]
    assert variables
    assert not any(isinstance(item, np.ndarray) for item in items)


def test_a_complex_operand_is_computed_in_vectors():
    x = np.linspace(0, 1, 99)
    program = check(lambda x: np.fft.fft(np.exp(x) * 1j).imag.sum(), (x,), rtol=1e-10).inspect(x)
    assert "pj_exp_f64x" in program.c


def test_unique_sorts_without_python():
    def f(x, k):
        return np.unique(k), np.unique(x, True, True, True), np.unique_counts(x), np.unique_inverse(k > 2)

    x = np.array([[0.0, np.nan, 2], [-0.0, 2, np.nan]])
    calls = (x, sample(9, int)), (np.empty((0, 3)), sample(0, int)), (sample((30, 20)), sample(700, int))
    assert not calls_python(check(f, *calls, opt=0), *calls[0])
