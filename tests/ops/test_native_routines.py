"""The loops of NumPy and SciPy that compiled code calls itself."""

import numpy as np
import pytest
from compare import check, check_all, check_errors, sample

import polyjit
from polyjit.ops.routines import loops

linalg, fft = np.linalg, np.fft


def stack(count, n, dtype=float):
    a = sample((count, n, n), dtype)
    return a @ a.conj().mT + np.eye(n, dtype=dtype)


def is_threaded_without_python(program):
    return "arena->python(" not in program.c and "omp parallel" in program.c


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_factorisations_have_numpys_bits(dtype):
    functions = [
        lambda a: (linalg.solve(a, a[:1, :, :2].sum(0)), linalg.solve(a, a.sum((0, 1)).real), linalg.slogdet(a)),
        lambda a: (linalg.cholesky(a, upper=True), linalg.eigh(a, "U"), linalg.svd(a[:, 1:], False), linalg.det(a)),
    ]
    calls = [(stack(count, n, dtype),) for count, n in [(40, 25), (0, 3), (2, 0)]]
    assert "arena->python(" not in check_all(functions, *calls, opt=0).inspect(functions, [calls[0]] * 2).c


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_what_numpy_builds_on_its_factorisations(dtype):
    def f(a, b):
        stacked = np.stack([a, a[::-1] * 0])
        factors = linalg.qr(stacked), linalg.qr(a, "r"), linalg.qr(a, "complete")
        return factors, linalg.lstsq(a, b), linalg.cond(stacked), linalg.matrix_rank(stacked), linalg.matrix_rank(a, 9)

    tall, right = sample((5, 3), dtype), sample((5, 2))
    jitted = check(f, (tall, right), (tall[:, [0, 1, 1]].copy(), right), (tall.T.copy(), right[:3]), opt=0)
    assert "arena->python(" not in jitted.inspect(tall, right).c


def test_transforms_have_numpys_bits():
    functions = [
        lambda x, n: (fft.rfft(x.real, n, norm="ortho"), fft.hfft(x, n), fft.ihfft(x.real, axis=0, norm="forward")),
        lambda x, n: (fft.fft2(x), fft.irfftn(x.T, norm="ortho"), fft.ifft(x[0], n), fft.fft(x.real.astype("f2"))),
    ]
    check_all(functions, (sample((300, 70), "c8"), 9), (sample((3, 7), "c8"), 4), opt=1)


def test_a_rounding_between_two_widenings_is_kept():
    check(lambda z: z.astype("c8").astype("c16") * 3, (sample(5, complex) / 7,), opt=1)


def test_eigenvalues_are_real_or_complex_as_the_data_decides():
    def radii(matrices):
        out = np.empty(len(matrices))
        for i in range(len(matrices)):
            out[i] = np.abs(linalg.eigvals(matrices[i])).max()
        return out

    rotation, infinite = np.array([[0.0, -1], [1, 0]]), np.full((2, 2), np.inf)
    check(lambda a: linalg.eig(a), (rotation,), (stack(1, 3)[0],), (infinite,), (rotation.astype("f4"),), opt=0)
    assert check(radii, (sample((40, 3, 3)),), opt=1, rtol=1e-15).inspect(stack(40, 3)).c.count("pj_ufunc(") == 1


def test_any_ufunc_of_scipy_special():
    special = pytest.importorskip("scipy.special")
    functions = [
        lambda x, k: (special.jv(k, x), special.airy(x.T), special.erf(x * 1j), special.eval_legendre(k, x[0, 0])),
        lambda x, k: (
            special.betainc(0.5, k, x / 10),
            special.gammaln(x, out=x.copy()),
            np.arccos(x + 0j),
        ),
    ]
    check_all(functions, (sample((90, 70), "f4"), 3), (sample((2, 0), "f4"), 3), opt=1, rtol=1e-6)


def test_errors_that_scipy_is_asked_for_are_its_own():
    special = pytest.importorskip("scipy.special")
    jitted = polyjit.jit(lambda x: special.psi(x), opt=0)
    assert np.isinf(jitted(np.zeros(1))).all()
    with special.errstate(singular="raise"), pytest.warns(polyjit.FallbackWarning):  # noqa: SIM117
        with pytest.raises(special.SpecialFunctionError):
            jitted(np.zeros(1))


def solve_each(m, b):
    out, total = np.empty_like(b), 0.0
    for i in range(len(m)):
        out[i] = linalg.solve(m[i], b[i])
        total += np.round(linalg.eigvalsh(m[i])[-1])
    return out, total


def test_a_loop_of_small_solves_is_threaded():
    m, b = stack(60, 30), sample((60, 30))
    singular = m.copy()
    singular[50] = 0
    program = check(solve_each, (m, b), (singular, b)).inspect(m, b)
    assert is_threaded_without_python(program) and "a reduction; on threads" in program.explain()


def test_a_loop_that_feeds_a_routine_its_own_result_is_not_threaded():
    def inverses(a, out):
        state = a * 2
        for i in range(len(out)):
            out[i] = linalg.inv(state)
            state[1, 1] += 1
        return linalg.inv(state)

    args = stack(1, 20)[0], np.zeros((300, 20, 20))
    assert "for (int64_t i = 0;" in check(inverses, args).inspect(*args).c


def test_whole_operands_and_results_are_not_copied():
    z = sample((3, 64), complex)
    assert not check(lambda z: fft.ifft(fft.fft(z)), (z,)).inspect(z).kernels


def test_a_result_that_is_not_used_is_not_computed():
    assert not check(lambda z: (fft.fft(z), z + 1)[1], (sample(8),), opt=0).inspect(sample(8)).library_calls


def test_python_calls_them_if_numpy_hides_its_loops(monkeypatch):
    special = pytest.importorskip("scipy.special")
    monkeypatch.setattr(loops, "_loop", lambda ufunc, types: None)
    a = stack(2, 3)
    program = check(lambda a: (linalg.slogdet(a), fft.rfft2(a), special.sici(a)), (a,), opt=0).inspect(a)
    assert "pj_ufunc" not in program.c


def test_errors():
    functions = [lambda x: linalg.det(x[0]), lambda x: linalg.eig(x), lambda x: fft.fft(x, norm="none")]
    check_errors([*functions, lambda x: fft.fftn(x, (2, 2), (0,)), lambda x: linalg.eigh(x.T @ x, "X")], sample((3, 5)))


def test_a_program_that_calls_numpy_from_c_is_not_exported(tmp_path):
    with pytest.raises(Exception, match=r"library calls.*linalg\.inv"):
        polyjit.jit(lambda a: linalg.inv(a), opt=0).inspect(np.eye(2)).export(tmp_path)
