"""Derivatives through complex numbers and library calls, in both modes."""

import numpy as np
import pytest
from differences import check_both_modes, normal

import polyjit
from polyjit.extensions import derivatives


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 50)


def test_elementary_functions_on_the_axes_and_diagonals_too():
    functions = np.exp, np.exp2, np.log, np.log2, np.log10, np.sqrt
    functions += np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh
    functions += np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh

    def f(z):
        return *[function(z) for function in functions], np.arccosh(z + 2)

    check_both_modes(f, (np.array([0.5, 0.5j, 0.5 + 0.5j, -1.5 + 0.7j, 2 - 3j]),), opt=0, reverse=False)


def test_complex_arithmetic_and_data_movement():
    def f(z, x, c):
        w = np.zeros(z.shape, complex)
        w.real, w[1:].imag = x, z[:-1].real
        for i in range(1, len(z)):
            w[i] += c * w[i - 1] / z[i].conj()
        return w @ z.T, np.cumsum(w[::-1], axis=0), abs(z[x > 0]), np.angle(w).sum(), z[:, 0].prod(), x.astype(complex)

    check_both_modes(f, (complex_normal(3, 2), normal(3, 2, seed=1), 0.3 - 1j))


def test_the_gradient_by_a_complex_argument_is_as_in_jax():
    assert polyjit.grad(lambda z: z.real**2 + z.imag**2)(3 + 4j) == 6 - 8j
    assert polyjit.grad(lambda z: abs(z * polyjit.stop_gradient(z)))(2 + 0j) == 2


def test_what_a_mask_leaves_out_of_a_complex_function_adds_nothing():
    gradient = polyjit.grad(lambda x: np.where(x != 0, np.log(x + 0j), 0).real.sum())
    assert list(gradient(np.array([0.0, 2.0]))) == [0, 0.5]


def test_transforms_along_one_axis():
    def f(x, z, n):
        plain = np.fft.fft(x), np.fft.ifft(z, axis=0, norm="ortho"), np.fft.rfft(x), np.fft.irfft(z)
        return *plain, np.fft.fft(z, n), np.fft.rfft(x, n, 0, "forward"), np.fft.irfft(z, n - 1)

    check_both_modes(f, (normal(4, 7), complex_normal(3, 5), 6), opt=0)


def test_transforms_along_several_axes():
    def f(x, z):
        return np.fft.fft2(z, (2, 5)), np.fft.rfftn(x, axes=(2, 0), norm="ortho"), np.fft.irfft2(z, (4, 5))

    check_both_modes(f, (normal(4, 2, 3), complex_normal(3, 4)), opt=0)


def test_a_second_derivative_through_a_transform():
    x = normal(4).astype(np.float32)
    hessian = polyjit.hessian(lambda x: (abs(np.fft.fft(x)) ** 2).sum())(x)
    np.testing.assert_allclose(hessian, 8 * np.eye(4, dtype=np.float32), atol=1e-4, strict=True)


def test_complex_linear_algebra():
    def f(a, b):
        factor = np.linalg.cholesky(a + 9 * np.eye(3))
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a), factor

    check_both_modes(f, (complex_normal(3, 3), complex_normal(3)), opt=0)


def test_every_special_function():
    special = pytest.importorskip("scipy.special")
    ufuncs = [getattr(special._ufuncs, name) for name in derivatives.special.RULES["scipy.special._ufuncs"]]
    calls = [(ufunc, (1.5, 2.5, 3.5)[: ufunc.nin - 1]) for ufunc in ufuncs]

    def f(x):
        return (
            *[ufunc(*parameters, x) for ufunc, parameters in calls],
            special.betaln(x, 2 * x),
            special.log_ndtr(-99 * x),
        )

    check_both_modes(f, (np.array([0.2, 0.7]),), opt=0, reverse=False)


def test_the_hessian_of_a_likelihood_with_masked_poles():
    special = pytest.importorskip("scipy.special")
    a = np.array([0.5, 0, 7.5], np.float32)
    hessian = polyjit.hessian(lambda a: np.where(a > 0, special.gammaln(a), 0).sum())(a)
    np.testing.assert_allclose(hessian, np.diag(np.where(a > 0, special.polygamma(1, a), 0)), rtol=1e-5)


def test_the_order_of_a_bessel_function_has_no_derivative():
    special = pytest.importorskip("scipy.special")
    with pytest.raises(polyjit.CompileError, match=r"test_derivatives.py:\d+: .* none by a parameter"):
        polyjit.grad(lambda v: special.jv(v, 2.0))(1.0)


def test_scipy_functions_that_are_no_ufuncs():
    fft, special = pytest.importorskip("scipy.fft"), pytest.importorskip("scipy.special")
    check_both_modes(lambda x: (fft.rfft(x, 5, workers=1), special.polygamma(1, x)), (1 + abs(normal(4)),), opt=0)
