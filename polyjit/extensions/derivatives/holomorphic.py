"""The derivatives of the elementary functions of a complex number.

Their formulas in `ops/numpy/complex_math.py` rescale, clip and single out zeros. That keeps the values right, and would
make the slopes wrong: on the real axis, for one.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from polyjit.extensions.adjoints import Function, by_slopes
from polyjit.ops.core.array import Array
from polyjit.ops.core.registry import xp

Slope = Callable[[Array, Array], Array | complex]  # from the operand and the result

_SLOPES: dict[str, Slope] = {
    "exp": lambda z, w: w,
    "exp2": lambda z, w: w * math.log(2),
    "log": lambda z, w: 1 / z,
    "log2": lambda z, w: math.log2(math.e) / z,
    "log10": lambda z, w: math.log10(math.e) / z,
    "sqrt": lambda z, w: 0.5 / w,
    "sin": lambda z, w: xp.cos(z),
    "cos": lambda z, w: -xp.sin(z),
    "tan": lambda z, w: 1 + w * w,
    "sinh": lambda z, w: xp.cosh(z),
    "cosh": lambda z, w: xp.sinh(z),
    "tanh": lambda z, w: (1 - w) * (1 + w),
    # In terms of the result, which has chosen the side of the branch cut.
    "arcsin": lambda z, w: 1 / xp.cos(w),
    "arccos": lambda z, w: -1 / xp.sin(w),
    "arcsinh": lambda z, w: 1 / xp.cosh(w),
    "arccosh": lambda z, w: 1 / xp.sinh(w),
    "arctan": lambda z, w: 1 / (1 + z * z),
    "arctanh": lambda z, w: 1 / ((1 - z) * (1 + z)),
}


def _rule(slope: Slope, function: Function, z: Array) -> Array:
    return by_slopes(function, lambda z, w: (slope(z, w),), z)


RULES: dict[str, dict[str, Function]] = {"numpy": {name: partial(_rule, slope) for name, slope in _SLOPES.items()}}
