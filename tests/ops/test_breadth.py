"""The functions that are defined in terms of others. None of them may be left to NumPy."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample
from numpy.lib.stride_tricks import sliding_window_view

import polyjit

linalg = np.linalg


def compiled(functions, *calls, rtol=None, opt=1, writes=False):
    jitted = check_all(functions, *calls, rtol=rtol, opt=opt, writes=writes)
    assert not jitted.inspect(functions, [calls[0]] * len(functions)).library_calls
    return jitted


def put(x, key, value):
    x[key] = value


def test_einsum():
    functions = [
        lambda a, b, v: (np.einsum("ij,jk", a, b), np.einsum("ij,jk->ki", a, b), np.einsum("j,j", v, v)),
        lambda a, b, v: (np.einsum("ij", a), np.einsum("ji", a), np.einsum("ii->i", b[:3, :3]), np.einsum("ii", b[:6])),
        lambda a, b, v: (np.einsum("...j,j->...", a, v), np.einsum("i...,...->i...", a, v), np.einsum("ij->", a)),
        lambda a, b, v: (np.einsum("ij,jk,k,l->il", a, b, b[0], v), np.einsum(a, [0, 1], v, [1], [1, 0])),
        lambda a, b, v: (np.einsum("ij,ij->j", a[:1], a), np.einsum(",ij", 2, a), np.einsum("Bj,aj", a, b.T)),
        lambda a, b, v: (np.einsum("ij,kl->i", a > 0, b > 8), np.einsum("ij->i", a.astype("i1") * 20)),
    ]
    compiled(functions, (sample((3, 7)), sample((7, 6), "f4"), sample(7, int)))


def test_einsum_finds_the_cheap_order():
    a, v = sample((300, 300)), sample(300)
    program = check(lambda a, v: np.einsum("ij,jk,kl,l", a, a, a, v, optimize=True), (a, v)).inspect(a, v)
    assert program.scratch_bytes < a.nbytes / 10


def test_products_and_norms():
    functions = [
        lambda a, t: (np.tensordot(t, a), np.tensordot(a, t, (0, 1)), np.tensordot(a, a), np.tensordot(a[0], a[1], 0)),
        lambda a, t: (np.kron(a, a[:2, :2]), np.kron(a[0], t), np.trace(a, 1), t.trace(0, 1, 2), np.vecdot(t, a)),
        lambda a, t: (np.cross(a.T, t[0].T), np.cross(a, a[::-1], axis=0), linalg.matrix_power(a[:, :3], 5)),
        lambda a, t: (linalg.multi_dot([a[0], a.T, a]), linalg.matrix_power(a[:, :3], 0), linalg.norm(t)),
        lambda a, t: [linalg.norm(a, order, 1) for order in (None, 0, 1, 3, np.inf, -np.inf)],
        lambda a, t: [linalg.norm(t, order, (2, 0), True) for order in ("fro", 1, -1, np.inf)],
    ]
    compiled(functions, (sample((3, 5)), sample((2, 3, 5), int)), rtol=1e-14)


def test_convolutions():
    functions = [
        lambda a, v: [np.convolve(a, v, mode) for mode in ("full", "same", "valid")],
        lambda a, v: [np.correlate(a, v, mode) for mode in ("full", "same")],
    ]
    spike = np.array([1, np.inf, 2, 3])
    compiled(functions, (sample(30), sample(5)), (sample(9), spike), (spike, sample(7)), (spike, spike[:1]), opt=2)


def test_statistics():
    functions = [
        lambda x, w: (np.average(x), np.average(x, 1, w), np.average(x, 0, abs(x) + 1, True), np.ptp(x, 0)),
        lambda x, w: (np.count_nonzero(x), np.count_nonzero(x > 0, 1), x.mean(1, where=w > 2), x.var(where=x > 0)),
        lambda x, w: (np.cov(x), np.cov(x[0], w, bias=True), np.cov(x.T, rowvar=False, fweights=w, aweights=w)),
        lambda x, w: (np.corrcoef(x), np.cov(w), np.cumulative_sum(x, axis=1, include_initial=True)),
    ]
    compiled(functions, (sample((3, 11)), sample(11, int, low=1)), rtol=1e-12)


def test_reductions_that_skip_nan():
    functions = [
        lambda x: (np.nansum(x), np.nanprod(x, 1), np.nanmean(x, 1), np.nanmax(x, 1), np.nanmin(x), np.nancumsum(x, 1)),
        lambda x: (np.nanvar(x, 1), np.nanstd(x, 0, ddof=2, keepdims=True), np.nanargmax(x), np.nanargmin(x, 0)),
    ]
    x = sample((4, 9), "f4")
    x[1], x[2, ::2] = np.nan, np.nan
    compiled(functions, (x,), rtol=1e-6)
    check(lambda x: np.nanargmax(x, 1), (x[2:],), (x,), opt=1)


def test_any_ufunc_reduces_and_accumulates():
    functions = [
        lambda x, at: (np.subtract.reduce(x), np.logaddexp.reduce(x, None), np.gcd.reduce(at), np.fmin.reduce(x, 1)),
        lambda x, at: (np.hypot.reduce(x, 1, where=x > 0), np.divide.reduce(at + 1, initial=3)),
        lambda x, at: (np.subtract.accumulate(x, 1), np.fmax.accumulate(x), np.logical_xor.accumulate(at)),
        lambda x, at: (np.add.reduceat(x, at, 1), np.maximum.reduceat(x, [0, 2]), np.add.outer(at, at, dtype="f4")),
        lambda x, at: at.sum(out=np.zeros((), "i2")) + x.max(0, out=np.zeros(9, "f4")),
    ]
    compiled(functions, (sample((3, 9)), np.array([0, 6, 6, 2, 8], "i1")), rtol=1e-14)


def test_differences_and_polynomials():
    functions = [
        lambda x, t: (np.diff(x, 2), np.diff(x > 0, axis=0), np.diff(t, prepend=0, append=t[:2]), np.ediff1d(x)),
        lambda x, t: (np.gradient(x), np.gradient(x, 0.5, axis=1, edge_order=2), np.gradient(x[0], t)),
        lambda x, t: (np.gradient(x, t, axis=-1, edge_order=2), np.trapezoid(x, t), np.trapezoid(x, dx=2, axis=0)),
        lambda x, t: (np.polyval([1, -2, 0.5], x), np.polyval(t, 2), np.polyval(x.ravel(), t), np.vander(t, 3)),
        lambda x, t: np.unwrap(x),
    ]
    compiled(functions, (sample((4, 6), "f4"), np.array([0, 1, 3, 4, 8, 9])), rtol=1e-6)


def test_tests_and_choices():
    functions = [
        lambda x, k: (np.select([x < -1, x > 1], [k, x], 7), np.choose(k, [x, 1, -x]), k.choose([1, 2], mode="wrap")),
        lambda x, k: (np.isclose(x, k), np.isclose(x, x + 1e-6, equal_nan=True), np.isclose(k, 1, atol=1)),
        lambda x, k: (np.allclose(k, k), np.allclose(x, x), np.array_equal(x, x, True), np.array_equal(k, k[1:])),
        lambda x, k: (np.nan_to_num(x), np.nan_to_num(x, nan=-1, posinf=9), np.nan_to_num(x[0]), np.isposinf(x)),
        lambda x, k: (np.piecewise(x, [x < 0, x > 1], [lambda v: -v, 5, np.square]), np.round(k * 77, -1), np.fix(x)),
        lambda x, k: (divmod(x, 2), np.modf(x), np.frexp(x), np.ldexp(x, k), x[:2].tolist(), x.item(1)),
    ]
    compiled(functions, (np.array([0, 1, -2.5, 2.5, np.nan, np.inf, -np.inf], "f4"), np.array([0, 1, 2, 1, 0, 2, 2])))


def test_operands_whose_length_comes_from_data():
    def fill_gaps(x):
        at, known = np.arange(len(x)), ~np.isnan(x)
        return np.polyval(x[known], 0.5), np.interp(at, at[known], x[known])

    rows = [[1, np.nan, 4, np.nan], [np.nan, 2, np.nan], [np.nan]]
    assert check(fill_gaps, *((np.array(row),) for row in rows), opt=1).cache_info().variants == 1


def test_ranges_and_grids():
    functions = [
        lambda n, v: (np.linspace(0, 1, n), np.linspace(v[0], 3, n, False), np.linspace(v, 9, n, dtype=int, axis=1)),
        lambda n, v: (np.linspace(-1, 1.5, n, retstep=True), np.logspace(0, 2, n), np.geomspace(-1, -9, n)),
        lambda n, v: (
            np.meshgrid(v, np.arange(n)),
            np.meshgrid(v, v, v, indexing="ij", sparse=True),
            np.indices((n, 2)),
        ),
        lambda n, v: (np.mgrid[:n, 1:8:3], np.mgrid[0:1:5j, -1:n:0.5], np.ogrid[:n, :2], np.mgrid[0 : 2 : n * 1j]),
        lambda n, v: np.mgrid[0.0:n],
        lambda n, v: (np.r_[0, v, 1:n], np.c_[v, v], v[np.s_[::2]], np.ndarray((n, 2), "i1").shape, np.hamming(n)),
        lambda n, v: (np.fromfunction(lambda i, j: i - j, (n, 3)), np.fft.fftfreq(n + 1, 0.5), np.triu_indices(n, 1)),
        lambda n, v: (np.unravel_index(np.arange(n), (n, 2)), np.ravel_multi_index((np.arange(n), 1), (n, 2))),
    ]
    compiled(functions, (5, sample(3, "f4")), (1, sample(2, "f4")), rtol=1e-14)


def test_rearranging():
    functions = [
        lambda x, k: (np.tile(x, 2), np.tile(k, (2, 1, 3)), np.repeat(x, 2), x.repeat(3, 0), np.repeat(x, k, 1)),
        lambda x, k: (np.resize(k, (2, 5)), np.rollaxis(x, 1), np.unstack(x)),
        lambda x, k: (np.diag(k), np.diag(k, -2), np.diag(x, 1), np.rot90(x), np.rot90(x, -1), np.fft.fftshift(x)),
        lambda x, k: (np.delete(x, 1, 1), np.delete(x, k), np.insert(x, 1, 9, 0), np.insert(k, -1, [7, 8])),
        lambda x, k: (np.dstack([x, x]), np.block([[x, x], [k, k]]), np.hsplit(x, [1]), np.atleast_3d(k)),
        lambda x, k: (np.argwhere(x > 0), np.compress(k, x, 1), np.extract(x > 0, x), x[np.ix_([2, 0], k)]),
        lambda x, k: (x.ravel("F"), x.reshape(4, 3, order="F"), np.asfortranarray(x), x.flat[5], x.T.flat[::2]),
        lambda x, k: (
            sliding_window_view(x, (2, 3)),
            sliding_window_view(x, 2, 1).max(-1),
            np.broadcast_arrays(x, k)[1] + 0,
        ),
        lambda x, k: [np.pad(x, (1, 2), mode) for mode in ("maximum", "mean", "linear_ramp")],
    ]
    compiled(functions, (sample((3, 4), int), np.array([2, 0, 3, 1])))


def test_a_few_taps_on_a_long_signal_need_no_temporary():
    def f(a, v):
        return np.convolve(a, v, "same") * 2

    signal = sample(9000, np.float32)
    jitted = check(f, (signal, sample(6)), (np.append(signal, signal[:9] + np.inf), sample(6)))
    assert jitted.cache_info().variants == 1 and jitted.inspect(signal, sample(6)).scratch_bytes < 1000


def test_filling():
    functions = [
        lambda x: np.fill_diagonal(x, 0),
        lambda x: np.fill_diagonal(x.T, [1, 2]),
        lambda x: put(x.T.flat, slice(None, None, 5), 7),
        lambda x: np.put(x, [0, -1, 5], [8, 9]),
        lambda x: np.put(x.T, [0, -1, 5], x[0] * 2),
        lambda x: np.put(x[: 1 + int(x[0, 0] > 0), :3], [0, 2], x[2]),
        lambda x: np.put(x[1], [3, -4, 3], x[1]),
        lambda x: np.putmask(x, x > 0, x[0]),
        lambda x: np.place(x, x < 0, [1, 2, 3]),
        lambda x: np.nan_to_num(x, copy=False),
    ]
    compiled(functions, (np.append(sample(11), np.nan).reshape(3, 4),), writes=True)


def test_scipy_special():
    special = pytest.importorskip("scipy.special")
    functions = [
        lambda x: (special.erf(x), special.erfc(x), special.expit(x), special.log_expit(x), special.ndtr(x)),
        lambda x: (special.logit(x / 9), special.xlogy(x, x), special.entr(x), special.erf(x > 0)),
        lambda x: (special.softmax(x, 1), special.log_softmax(x), special.logsumexp(x), special.logsumexp(x * 99, 1)),
        lambda x: special.logsumexp(x, 0, abs(x[::-1, :1]) + 1, keepdims=True),
    ]
    edges = np.array([[0, -np.inf, -40], [-np.inf, -np.inf, -np.inf], [np.inf, 1, 2], [np.nan, 1, 2]])
    compiled(functions, (sample((3, 9)),), rtol=1e-13)
    compiled(functions[:3], (edges,), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("order", lambda x: np.add(x, x, order="F")),
        ("order", lambda x: x.ravel("K")),
        ("device", lambda x: np.zeros_like(x, device="cpu")),
        ("reflect_type", lambda x: np.pad(x, 4, "reflect", reflect_type="odd")),
        ("where", lambda x: np.sqrt(x, where=x > 0)),
    ],
)
def test_an_argument_that_is_not_implemented_is_refused_by_name(name, function):
    with pytest.raises(polyjit.CompileError, match=name):
        polyjit.jit(function, strict=True)(np.arange(4.0))


def test_errors():
    functions = [
        lambda x: np.einsum("ij,ij", x, x.T),
        lambda x: np.einsum("ii", x),
        lambda x: np.einsum("ij->k", x),
        lambda x: np.einsum("i", x),
        lambda x: np.tensordot(x, x, 1),
        lambda x: np.cross(x, x),
        lambda x: np.average(x, weights=x[0]),
        lambda x: np.average(x, weights=x * 0),
        lambda x: np.convolve(x[0], x[0, :0]),
        lambda x: np.gradient(x[:1]),
        lambda x: np.linspace(0, 1, -len(x)),
        lambda x: np.repeat(x[0], [1, -1, 1, 1, 1]),
        lambda x: np.subtract.reduce(x, None),
        lambda x: np.add.reduceat(x, [3]),
        lambda x: np.choose(x.astype(int), [1, 2]),
        lambda x: sliding_window_view(x, 9, 0),
        lambda x: linalg.norm(x, 3),
    ]
    check_errors(functions, sample((3, 5)))


def test_only_a_dense_grid_refuses_a_negative_length():
    for function in (lambda n: np.mgrid[:2, 1:n], lambda n: np.ogrid[:2, 1:n]):
        check(function, (0,), opt=0)
