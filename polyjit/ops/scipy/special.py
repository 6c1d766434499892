"""Functions of `scipy.special`. They are known by name, so SciPy is never imported here."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ops.core import layout
from polyjit.ops.core.array import Array
from polyjit.ops.core.conversion import as_array, as_operand, inexact, promoted
from polyjit.ops.core.operands import Flag, Integer, Operand
from polyjit.ops.core.primitives import apply, cast
from polyjit.ops.core.registry import Definition, xp
from polyjit.ops.core.tracer import facts
from polyjit.ops.numpy.delegation import ArrayOrTuple, delegate
from polyjit.ops.numpy.elementwise import where
from polyjit.ops.numpy.reductions import finish, reduced_axes
from polyjit.ops.numpy.ufuncs import Kernel


def _logit(p: Array) -> Array:
    centred = 2 * (p - 0.5)  # the quotient loses digits near one half
    return where((p < 0.3) | (p > 0.65), xp.log(p / (1 - p)), xp.log1p(centred) - xp.log1p(-centred))


def _erfc(x: Array) -> Array:
    """SciPy's is zero from where `exp(x * x)` overflows, a little before the subnormals end."""
    return where(x > math.sqrt(math.log(sys.float_info.max)), 0, apply("erfc", x))


def _times(x: Array, y: Array, logarithm: Array) -> Array:
    """Zero where `x` is. It stays a product there, so that the gradient by `x` is still the logarithm."""
    product = x * where((x == 0) & (y == y) & ~xp.isfinite(logarithm), 0, logarithm)
    return where(x == 0, product + 0, product)  # adding absorbs -0.0


def _relative_entropy(x: Array, y: Array) -> Array:
    ratio = x / y
    extreme = ~((ratio > np.finfo(x.dtype).tiny) & (ratio < np.inf))
    logarithm = where(extreme, xp.log(x) - xp.log(y), xp.log(ratio))
    logarithm = where((ratio > 0.5) & (ratio < 2), xp.log1p((x - y) / y), logarithm)
    outside = where((x != x) | (y != y), x + y, np.inf)
    return where((x > 0) & (y > 0), x * logarithm, where((x == 0) & (y >= 0), 0, outside))


# Of ufuncs, which SciPy's own objects give the types for.
KERNELS: dict[str, Kernel] = {
    "erf": partial(apply, "erf"),
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(x * -math.sqrt(0.5)) / 2,
    "expit": lambda x: 1 / (1 + xp.exp(-x)),
    "log_expit": lambda x: where(x < 0, x, -0.0) - xp.log1p(xp.exp(-abs(x))),
    "logit": _logit,
    "xlogy": lambda x, y: _times(x, y, xp.log(y)),
    "xlog1py": lambda x, y: _times(x, y, xp.log1p(y)),
    "entr": lambda x: where(x == 0, 0, where(x < 0, -np.inf, -x * xp.log(x))),
    "rel_entr": _relative_entropy,
}


def softmax(function: object, /, x: Operand, axis: Integer | None = None) -> Array:
    array = as_array(x)
    weights = xp.exp(array - xp.max(array, axis, keepdims=True))
    return weights / xp.sum(weights, axis, keepdims=True)


def _shift(largest: Array) -> Array:
    return where(xp.isfinite(largest), largest, 0)


def log_softmax(function: object, /, x: Operand, axis: Integer | None = None) -> Array:
    array = as_array(x)
    shifted = array - _shift(xp.max(array, axis, keepdims=True))
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis, keepdims=True))


def logsumexp(
    function: Callable[..., object],
    /,
    a: Operand,
    axis: Integer | None = None,
    b: Operand | None = None,
    keepdims: Flag = False,
) -> Array:
    operands = [as_operand(value) for value in (a, b) if value is not None]
    array = xp.atleast_1d(inexact(as_array(a, promoted(*operands))))
    if array.dtype.kind == "c":
        raise Unsupported("`logsumexp` of complex numbers is not supported")
    if axis is None and array.ndim > 1 and any(facts().known(n) and facts().equal(n, 0) for n in array.sizes):
        function(np.empty((0, 0)))  # some versions of SciPy raise IndexError
    if b is not None:
        array = where(as_array(b) == 0, -np.inf, array)
    axes = reduced_axes(axis, array)
    largest = xp.max(array, axes, initial=-np.inf)
    shifted = array - finish(_shift(largest), axes, True, None)
    if b is not None:
        result = xp.log(xp.sum(as_array(b, array.dtype) * xp.exp(shifted), axes)) + _shift(largest)
    else:
        # The largest term is left out of the sum, so that the others count however small they are.
        ties = cast(xp.sum(shifted == 0, axes) - 1, array.dtype)
        rest = xp.sum(where(shifted == 0, 0, xp.exp(shifted)), axes)
        result = where(xp.isfinite(largest), xp.log1p(rest + ties) + largest, largest)
    return finish(result, axes, keepdims, None)


def softplus(function: object, /, x: Operand) -> Array:
    return xp.logaddexp(0, x)


def _left_to_scipy(operands: Callable[..., Sequence[Operand | None]]) -> Definition:
    """For Python around a ufunc. `operands` has its signature, and gives the arguments that are broadcast."""

    @wraps(operands)
    def definition(function: Callable[..., object], /, *args: object, **kwargs: object) -> ArrayOrTuple:
        given = (as_array(value).sizes for value in operands(function, *args, **kwargs) if value is not None)
        return delegate(function, [layout.broadcast_shapes(*given)], *args, **kwargs)

    return definition


_OPERANDS: dict[str, Callable[..., Sequence[Operand | None]]] = {
    "zeta": lambda f, /, x, q=None: (x, q),
    "polygamma": lambda f, /, n, x: (n, x),
    "lambertw": lambda f, /, z, k=0: (z, k),
    "sinc": lambda f, /, x: (x,),
    "factorial": lambda f, /, n: (n,),
    **dict.fromkeys(("comb", "perm"), lambda f, /, N, k: (N, k)),
    **dict.fromkeys(("jvp", "yvp", "ivp", "kvp"), lambda f, /, v, z, n=1: (v, z)),
    **{f"spherical_{kind}n": lambda f, /, n, z, derivative=False: (n, z) for kind in "jyik"},
}
FORMULAS: dict[str, Definition] = {f.__name__: f for f in (softmax, log_softmax, logsumexp, softplus)}
ROUTINES = {name: _left_to_scipy(operands) for name, operands in _OPERANDS.items()}
FUNCTIONS = FORMULAS | ROUTINES
