"""The derivatives of the real functions of `scipy.special` that SciPy's own loops compute."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial

from polyjit.capture.syntax import library
from polyjit.extensions.adjoints import Function, by_slopes
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.operands import Operand
from polyjit.ops.core.registry import xp

_MODULE = "scipy.special._ufuncs"  # it also has the ufunc behind `zeta` and `polygamma`
_ROOT_PI = math.sqrt(math.pi)


class _Namespace:
    """SciPy's ufuncs as we define them."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        function = library.wrap(getattr(sys.modules[_MODULE], name))
        return lambda *args: as_array(function(*args))


sp = _Namespace()


def _inverse_mills_ratio(x: Array, log_ndtr: Array) -> Array:
    """In the left tail the density and the probability both underflow."""
    left = math.sqrt(2) / _ROOT_PI / sp.erfcx(xp.where(x < 0, x, 0) * -math.sqrt(0.5))
    return xp.where(x < 0, left, xp.exp(-x * x / 2 - log_ndtr) / (math.sqrt(2) * _ROOT_PI))


def _gamma_density(a: Array, x: Array) -> Array:
    return xp.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return xp.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


# The slope by the last operand, from all of them and the result. The operands before it are parameters, and have none.
_BY_THE_LAST: dict[str, Function] = {
    "gamma": lambda x, y: y * sp.psi(x),
    "gammaln": lambda x, y: sp.psi(x),
    "loggamma": lambda x, y: sp.psi(x),
    "psi": lambda x, y: sp._zeta(2, x),
    "_zeta": lambda s, x, y: -s * sp._zeta(s + 1, x),
    "gammainc": lambda a, x, y: _gamma_density(a, x),
    "gammaincc": lambda a, x, y: -_gamma_density(a, x),
    "betainc": lambda a, b, x, y: _beta_density(a, b, x),
    "erfinv": lambda x, y: xp.exp(y * y) * (_ROOT_PI / 2),
    "erfcinv": lambda x, y: xp.exp(y * y) * (-_ROOT_PI / 2),
    "ndtri": lambda x, y: xp.exp(y * y / 2) * (math.sqrt(2) * _ROOT_PI),
    "log_ndtr": _inverse_mills_ratio,
    "erfcx": lambda x, y: 2 * x * y - 2 / _ROOT_PI,
    "erfi": lambda x, y: xp.exp(x * x) * (2 / _ROOT_PI),
    "dawsn": lambda x, y: 1 - 2 * x * y,
    "expi": lambda x, y: xp.exp(x) / x,
    "exp1": lambda x, y: -xp.exp(-x) / x,
    "j0": lambda x, y: -sp.j1(x),
    "y0": lambda x, y: -sp.y1(x),
    "i0": lambda x, y: sp.i1(x),
    "k0": lambda x, y: -sp.k1(x),
    "j1": lambda x, y: (sp.j0(x) - sp.jv(2, x)) / 2,
    "y1": lambda x, y: sp.y0(x) - y / x,
    "i1": lambda x, y: (sp.i0(x) + sp.iv(2, x)) / 2,
    "k1": lambda x, y: -sp.k0(x) - y / x,
    "jv": lambda v, x, y: (sp.jv(v - 1, x) - sp.jv(v + 1, x)) / 2,
    "yv": lambda v, x, y: (sp.yv(v - 1, x) - sp.yv(v + 1, x)) / 2,
    "iv": lambda v, x, y: (sp.iv(v - 1, x) + sp.iv(v + 1, x)) / 2,
    "kv": lambda v, x, y: -(sp.kv(v - 1, x) + sp.kv(v + 1, x)) / 2,
    "i0e": lambda x, y: sp.i1e(x) - xp.sign(x) * y,
    "i1e": lambda x, y: (sp.i0e(x) + sp.ive(2, x)) / 2 - xp.sign(x) * y,
    "ive": lambda v, x, y: (sp.ive(v - 1, x) + sp.ive(v + 1, x)) / 2 - xp.sign(x) * y,
    "kve": lambda v, x, y: y - (sp.kve(v - 1, x) + sp.kve(v + 1, x)) / 2,
    "hyp1f1": lambda a, b, x, y: a / b * sp.hyp1f1(a + 1, b + 1, x),
    "hyp2f1": lambda a, b, c, x, y: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x),
    "ellipk": lambda m, y: sp.hyp2f1(1.5, 1.5, 2, m) * (math.pi / 8),
    "ellipe": lambda m, y: sp.hyp2f1(0.5, 1.5, 2, m) * (-math.pi / 8),
}

# The slope by each operand.
_BY_BOTH: dict[str, Function] = {
    "beta": lambda a, b, y: (y * (sp.psi(a) - sp.psi(a + b)), y * (sp.psi(b) - sp.psi(a + b))),
    "betaln": lambda a, b, y: (sp.psi(a) - sp.psi(a + b), sp.psi(b) - sp.psi(a + b)),
}


def _by_the_last(slope: Function, function: Function, *operands: Array) -> Array:
    *parameters, variable = operands
    variable = layout.broadcast(variable, layout.broadcast_shapes(*(operand.sizes for operand in operands)))
    return by_slopes(partial(function, *parameters), lambda x, y: (slope(*parameters, x, y),), variable)


def _by_both(slopes: Function, function: Function, *operands: Array) -> Array:
    return by_slopes(function, slopes, *operands)


_RULES: dict[str, Function] = {name: partial(_by_the_last, slope) for name, slope in _BY_THE_LAST.items()}
_RULES |= {name: partial(_by_both, slopes) for name, slopes in _BY_BOTH.items()}
RULES = {_MODULE: _RULES}


def _polygamma(function: Function, /, n: Operand, x: Operand) -> Array:
    return _by_the_last(lambda n, x, y: function(n + 1, x), function, as_array(n), as_array(x))


FUNCTION_RULES: dict[str, dict[str, Function]] = {
    "scipy.special": {"polygamma": _polygamma}
}  # those that are no ufuncs
