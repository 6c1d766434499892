"""`np.polynomial`."""

import numpy as np
from compare import check, check_all, sample
from numpy.polynomial import Chebyshev, chebyshev, hermite_e, laguerre, legendre, polynomial


def test_evaluation_calculus_and_fitting():
    series = Chebyshev([1.0, 2, 3], domain=[0, 4])
    functions = [
        lambda x, c: (polynomial.polyval(x, c), legendre.legval(x[0], c), hermite_e.hermeval(x, [1, 2]), series(x)),
        lambda x, c: (polynomial.polyval2d(x, x, c[:, None] * c), chebyshev.chebvander(x, 4), laguerre.lagder(c, 2)),
        lambda x, c: (legendre.legint(c), chebyshev.chebfit(x, x * x, 2), polynomial.polymul(c, x[:2] * [1, 0])),
    ]
    check_all(functions, (np.linspace(-1, 1, 7), sample(5)), opt=0)


def test_evaluation_needs_neither_python_nor_a_variant_for_each_degree():
    x = np.linspace(-1, 1, 7)
    jitted = check(lambda x, c: chebyshev.chebval(x, c), (x, sample(40)), (x, sample(45)), opt=1)
    assert jitted.cache_info().variants == 1 and not jitted.inspect(x, sample(40)).library_calls
