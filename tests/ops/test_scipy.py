"""The parts of SciPy that hot code calls."""

import re
import sys

import numpy as np
import pytest
from compare import assert_same, check, check_all, check_errors, sample

import polyjit
from polyjit.ops.routines import systems

pytest.importorskip("scipy")
from scipy import fft, linalg, sparse, special, stats
from scipy.linalg import blas, lapack


def definite(n, dtype=float):
    a = sample((n, n), dtype)
    return a @ a.conj().T + 100 * np.eye(n, dtype=dtype)


def is_without_python(jitted, *args):
    return "arena->python(" not in jitted.inspect(*args).c


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_thin_layers_over_lapack(dtype):
    def solves(a, b):
        bands = a[:3].real + np.array([[0], [900], [0]], "f4")
        return (
            linalg.solve_triangular(a, b, lower=True),
            linalg.solve_triangular(a.T, b[:, 0], "C", unit_diagonal=True),
            linalg.cholesky(a),
            linalg.cho_factor(a, lower=True),
            linalg.cho_solve(linalg.cho_factor(a), b),
            linalg.lu_factor(b),
            linalg.lu_solve(linalg.lu_factor(a[::-1]), b, trans=1),
            linalg.solve_banded((1, 1), bands, b),
            linalg.solve_banded((0, 2), bands, b[:, 0]),
        )

    def banded(a, b):
        bands = np.stack([a[0].real / 100, np.diag(a).real, a[1].real / 100])
        return (
            linalg.solveh_banded(bands[::-1][[0, 2, 1]], b),
            linalg.solveh_banded(bands[:2] + a[:2] / 999, b),
            linalg.cho_solve_banded((linalg.cholesky_banded(bands[1:], lower=True), True), b),
        )

    args = definite(5, dtype), sample((5, 2), dtype)
    check(solves, args, opt=0)
    assert is_without_python(check(banded, args, opt=0), *args)


def test_lapack_and_blas_wrappers():
    gesv = lapack.get_lapack_funcs("gesv", dtype="f4")
    functions = [
        lambda a, b: (gesv(a, b), lapack.dposv(a, b[:, 0], 1), lapack.dpotrf(-a), lapack.zgetrf(b.T)),
        lambda a, b: (lapack.dgtsv(a[0, 1:], a[1], a[2, 1:], b), lapack.get_lapack_funcs(("trtrs",), (a, b))[0](a, b)),
        lambda a, b: (blas.dgemm(2, a, b), blas.dgemm(1.5, b, a, 2, b.T, trans_a=1), blas.dgemv(1, b, a[0], trans=1)),
        lambda a, b: (blas.dsyrk(1, b), blas.dtrsm(2, a, b.T, side=1), blas.dtrsv(a, b[:, 0], lower=1)),
        lambda a, b: (blas.ddot(a[0], a[1]), blas.snrm2(a[0]), blas.dasum(b[:, 0])),
        lambda a, b: (lapack.dpotri(a, lower=1), lapack.dtrtri(a, unitdiag=1), lapack.dgbsv(1, 0, a[:3], b)),
    ]
    check_all(functions, (definite(5), sample((5, 2))), opt=0)


def test_an_operand_is_overwritten_just_where_scipy_does_that():
    functions = [
        lambda a, b: linalg.solve_triangular(a, b[0], overwrite_b=True),
        lambda a, b: linalg.solve_triangular(a, b[:, 0], overwrite_b=True),
        lambda a, b: (blas.daxpy(a[0], b[1], a=2), blas.dscal(3, a[:, 1]), blas.sscal(3, a[2])),
    ]
    check_all(functions, (definite(4), definite(4)), opt=0, writes=True)


def test_a_cholesky_factor_overwrites_as_scipy_does():
    def f(a, b):
        converted = linalg.cho_factor(a.astype(int))
        return converted, linalg.cholesky(a.T, overwrite_a=True), linalg.cho_factor(b, lower=True, overwrite_a=True)

    check(f, (definite(4), definite(4, complex)), opt=0)


def test_a_cholesky_factor_and_its_flag_are_an_argument():
    calls = [(linalg.cho_factor(definite(4), lower), sample(4)) for lower in (False, True)]
    check(lambda factor, b: linalg.cho_solve(factor, b), *calls, opt=0)


def structured(n, dtype):
    """A matrix of each structure that SciPy tells apart."""
    a, d = sample((n, n), dtype) + 9 * np.eye(n, dtype=dtype), definite(n, dtype)
    diagonal = [-np.diag(np.diag(a))] * (a.dtype.kind == "f")  # complex division may round otherwise
    return [a, *diagonal, -np.triu(a), np.tril(a), np.triu(np.tril(d, 1), -1), d, -d, a + a.T]


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_solve_and_inv_pick_the_factorisation_that_scipy_does(dtype):
    def f(a, b):
        return linalg.solve(a, b), linalg.solve(a, b[:, 0], lower=True, assume_a="sym"), linalg.inv(a)

    jitted = polyjit.jit(f, strict=True, opt=0)
    for a in [*structured(3, dtype), *structured(7, dtype)]:
        b = sample((len(a), 2), dtype)
        assert [x.tobytes() for x in jitted(a, b)] == [x.tobytes() for x in f(a, b)]


def test_a_loop_of_solves_goes_to_python_only_for_a_warning():
    def f(stack, b):
        out = np.zeros_like(b)
        for i in range(len(stack)):
            try:
                out[i] = linalg.solve(stack[i], b[i])
            except linalg.LinAlgError:
                out[i] = -1
        return out

    stack, b = np.stack([*structured(4, float), np.ones((4, 4))]), sample((9, 4))
    jitted, entered = check(f, (stack, b), opt=0), []
    sys.setprofile(lambda frame, *_: entered.append(frame.f_code.co_name))
    try:
        jitted(stack, b)
    finally:
        sys.setprofile(None)
    assert ("solve" in entered) != systems.can_solve(None)
    stack[0, 0] *= 1e-18
    with pytest.warns(linalg.LinAlgWarning, match="(?i)ill-conditioned"):
        np.testing.assert_array_equal(jitted(stack, b), f(stack, b))


def test_a_handler_for_everything_surrounds_a_solve():
    def f(a, b):
        try:
            return linalg.solve(a, b)
        except Exception:
            return b * 0

    check(f, (np.ones((2, 2)), np.ones(2)), (definite(2), np.ones(2)), opt=0)


@pytest.mark.parametrize(("dtype", "shapes"), [("f4", [(9, 40)]), ("f8", [(5, 3), (150, 70)])])
def test_decompositions_have_scipys_bits(dtype, shapes):
    def f(a, s):
        factors = linalg.svd(a), linalg.svd(a, full_matrices=False), linalg.qr(a), linalg.qr(a, mode="economic")
        return factors, linalg.eigh(s), linalg.eigvalsh(s, lower=False), linalg.svdvals(a), linalg.det(s.astype(float))

    calls = [(sample((m, n), dtype), sample((n, n), dtype)) for m, n in shapes]
    singular, infinite = (calls[0][0] * 0, calls[0][1] * 0 - 1), (calls[0][0] + np.inf, calls[0][1])
    jitted = check(f, *calls, singular, infinite, opt=0)
    assert is_without_python(jitted, *calls[0]) == systems.can_solve(None)


def test_a_matrix_that_scipy_may_misread_is_refused():
    unaligned = np.zeros(33, "u1")[1:].view(float).reshape(2, 2)
    for a in (unaligned, np.eye(2, dtype=">f8")):
        with pytest.raises(polyjit.CompileError, match="unaligned or big-endian"):
            polyjit.jit(lambda a: linalg.inv(a), strict=True, opt=0)(a)


def test_norms_have_scipys_types():
    functions = [
        lambda a: (linalg.norm(a[0]), linalg.norm(a[1] * 1j), linalg.norm(a), linalg.norm(a[0], 1)),
        lambda a: (linalg.norm(a, 1), linalg.norm(a.T, np.inf), linalg.norm(a[:, ::2], 1), linalg.norm(a, axis=0)),
    ]
    check_all(functions, (sample((3, 4), "f4"),), opt=0)


def test_errors_and_warnings_of_lapack():
    functions = [
        lambda a: linalg.solve_triangular(a - a, a),
        lambda a: linalg.cholesky(-a),
        lambda a: linalg.solve(a, a, assume_a="pos") + linalg.inv(a - a),
        lambda a: linalg.solve(a, a * np.nan),
        lambda a: linalg.cho_factor(a * np.inf)[0],
        lambda a: linalg.cho_solve((a, True), a[1:]),
        lambda a: linalg.solve_banded((1, 1), a - a, a),
    ]
    check_errors(functions, definite(3))
    with pytest.warns(linalg.LinAlgWarning, match="Singular"):
        polyjit.jit(lambda a: linalg.lu_factor(a), strict=True, opt=0)(np.ones((2, 2)))
    with pytest.raises(ValueError, match="pivot is out of range"):
        polyjit.jit(lambda a, k: linalg.lu_solve((a, k), a), strict=True, opt=0)(np.eye(2), np.array([0, 9]))


def test_functions_that_are_left_to_scipy():
    functions = [
        lambda a, b: (linalg.det(a), linalg.pinv(b), linalg.lu(b)),
        lambda a, b: (linalg.expm(a[None] / 100), linalg.eigh(a, a + 1), linalg.eigvalsh(a), linalg.eigvals(a)),
        lambda a, b: (linalg.svd(b, False), linalg.svdvals(b), linalg.qr(b, pivoting=True), linalg.qr(b, mode="r")),
        lambda a, b: (linalg.solve_sylvester(a, a[:2, :2], b), linalg.solve_continuous_lyapunov(a, a)),
        lambda a, b: [solve(a, b, a, a[:2, :2]) for solve in (linalg.solve_continuous_are, linalg.solve_discrete_are)],
    ]
    check_all(functions, (definite(4) / 99, sample((4, 2))), opt=0)


def test_fourier_and_cosine_transforms():
    functions = [
        lambda x: (fft.fft(x), fft.ifft(x * 1j, axis=0), fft.rfft(x), fft.irfft(x, 5, norm="ortho"), fft.hfft(x)),
        lambda x: (fft.rfft2(x), fft.ihfftn(x, (3,)), fft.dct(x, 3, 4), fft.idstn(x, workers=2), fft.fftshift(x)),
    ]
    check_all(functions, (sample((4, 7)),), (sample((2, 3), "f4"),), opt=0)


def test_the_tails_of_erfc_and_ndtr_reach_zero_where_scipys_do():
    x = np.array([26.6, 26.641747557046326, 26.64174755704633, 27.1, 30, np.inf, -27, np.nan])
    tails = polyjit.jit(lambda x: (special.erfc(x) == 0, special.ndtr(-1.4142 * x) == 0), strict=True)
    assert_same(tails(x), tails.__wrapped__(x))


def test_special_functions_that_are_no_ufuncs():
    functions = [
        lambda x, n: (special.zeta(x), special.polygamma(1, x[0]), special.lambertw(x), special.factorial(x[:, None])),
        lambda x, n: (special.comb(x, n), special.spherical_jn(n, x, True), special.jvp(x, 2, n), special.sinc(x)),
        lambda x, n: np.zeros(special.comb(n + 2, 2, exact=True)),
    ]
    check_all(functions, (np.array([1.5, 4]), 2), opt=0)


POINTS = np.array([-np.inf, -2, 0, 0.25, 1, 2, 3.5, 30, np.inf, np.nan])
PARAMETERS = {"norm": (), "t": (3,), "lognorm": (2,), "cauchy": (), "gamma": (2.5,)}


@pytest.mark.parametrize("name", PARAMETERS)
def test_common_distributions_compile(name):
    d = getattr(stats, name)

    def everything(x, scale, *shapes):
        methods = d.pdf, d.logpdf, d.cdf, d.sf, d.ppf
        return [method(x, *shapes, loc=0.25, scale=scale) for method in methods[: 2 if name == "cauchy" else 5]]

    args = POINTS, np.array([[2.0], [-1]]), *PARAMETERS[name]
    assert is_without_python(check(everything, args, opt=0, rtol=1e-13), *args)


def test_discrete_frozen_and_rare_distributions():
    frozen, density = stats.beta(2, b=3), stats.norm(1, 2).logpdf
    functions = [
        lambda x: (stats.poisson.pmf(k=x, mu=2.5), stats.binom.logpmf(x, 3, 0.25), stats.binom(3, 0.5).cdf(x)),
        lambda x: (frozen.cdf(x), frozen.isf(x), density(x[3]), stats.chi2(x).logpdf(2), stats.norm.logcdf(x)),
        lambda x: (stats.poisson.ppf(x, 4), stats.triang.pdf(x, 0.5), stats.poisson.sf(x, x)),
    ]
    check_all(functions, (POINTS,), opt=0, rtol=1e-13)


def test_the_parameters_of_a_frozen_distribution_are_data():
    jitted = polyjit.jit(lambda d, x: d.cdf(x), strict=True, opt=0)
    for d in stats.norm(1.0, scale=2.0), stats.norm(3.0, scale=0.5):
        np.testing.assert_allclose(jitted(d, POINTS), d.cdf(POINTS), rtol=1e-13)
    assert jitted.cache_info().variants == 1


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_times_dense(kind):
    def products(a, x):
        return a @ x, (2 * a).dot(x[:, 0] * 1j), a.T @ (a @ x[:, 1]), x.T @ -a.T, a.shape

    matrices = (kind(sample(shape, "f4") * (sample(shape, seed=1) > 5)) for shape in [(30, 20), (3, 1), (4, 0)])
    jitted = check(products, *((a, sample((a.shape[1], 3), int)) for a in matrices), opt=1)
    assert jitted.cache_info().variants <= 3


def test_a_dense_matrix_times_a_sparse_one_reads_plain_rows_without_threads():
    args = sample((8, 30)), sparse.csr_array(sample((30, 20)) * (sample((30, 20), seed=1) > 5))
    program = check(lambda x, a: x @ a, args).inspect(*args)
    scatter = program.kernels[-1].c
    assert "pj_poll" in scatter and "strided" not in scatter and "omp parallel" not in scatter


def test_the_columns_of_a_sparse_matrix_prefetch_a_large_result():
    def columns(height):
        return sparse.csc_array(
            (sample(90), sample(90, int, low=0, high=height - 1), np.arange(0, 91, 3)), (height, 30)
        )

    calls = [(columns(height), sample(30)) for height in (2_000_000, 50)]
    assert "pj_prefetch(&out[" in check(lambda a, x: a @ x, *calls).inspect(*calls[0]).c


def test_a_sparse_product_fuses_and_is_threaded():
    def residual(a, x, b):
        r = b - a @ x
        return (r * r).sum()

    args = (
        sparse.diags_array([1.0, -2, 1], offsets=[-1, 0, 1], shape=(999, 999), format="csr"),
        sample(999),
        sample(999),
    )
    program = check(residual, args).inspect(*args)
    assert len(program.kernels) == 1 and "omp parallel" in program.c
    assert re.search(r"pj_poll\(.*last.*\)", program.c), "a row counts as long as it is, and not as all the values"


def test_the_indices_of_a_broken_sparse_matrix_reach_nothing_outside():
    a = sparse.csr_array(np.eye(3))
    a.indices[:], a.indptr[1:] = [-5, 10**9, 1], [10**9, -7, 3]
    assert np.isfinite(polyjit.jit(lambda a, x: a @ x, strict=True, opt=1)(a, np.ones(3))).all()


@pytest.mark.parametrize("use", [lambda a: a + a, lambda a: a @ a, lambda a: a.toarray(), lambda a: a.T])
def test_other_uses_of_a_sparse_matrix_are_refused(use):
    with pytest.raises(polyjit.CompileError, match="sparse matrix is supported in products"):
        polyjit.jit(use, strict=True)(sparse.csr_array(np.eye(3)))


def test_complex_arrays_reach_a_library_and_come_back_without_copies():
    z = (np.arange(60.0) + 1j).reshape(3, 4, 5)
    assert not check(lambda z: fft.fftn(z), (z,)).inspect(z).kernels
