"""Finds the definition that stands for a library's callable."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from polyjit.ops.core import differentiation, registry
from polyjit.ops.core.registry import Definition
from polyjit.ops.numpy import products, reductions, scatter, ufuncs
from polyjit.ops.scipy import fft, linalg, special

UFUNC_METHODS: dict[str, Definition] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "reduceat": reductions.reduceat,
    "outer": products.ufunc_outer,
    "at": scatter.at,
}
# By module and name. Each takes SciPy's own function first.
SCIPY = {"scipy.special": special.FUNCTIONS, "scipy.linalg": linalg.FUNCTIONS, "scipy.fft": fft.FUNCTIONS}


def definition_of(function: object) -> Definition | None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc) and owner in ufuncs.KERNELS and name in UFUNC_METHODS:
        return partial(UFUNC_METHODS[name], owner)
    usual = _from_scipy(function, name) or registry.FUNCTIONS.get(function) or _of_any_ufunc(function)
    return usual and differentiation.definition(function, usual)


def is_left_to_scipy(function: object) -> bool:
    """Whether its definition only calls SciPy's own code."""
    name = getattr(function, "__name__", "")
    return name not in special.FORMULAS and _from_scipy(function, name) is not None


def _from_scipy(function: Any, name: str) -> Definition | None:
    """Whoever holds a function of SciPy's has imported it."""
    for module, definitions in SCIPY.items():
        if name in definitions and getattr(sys.modules.get(module), name, None) is function:
            return partial(definitions[name], function)
    if name in special.KERNELS and function == getattr(sys.modules.get("scipy.special"), name, None):
        ufuncs.KERNELS[function] = special.KERNELS[name]
    return None


def _of_any_ufunc(function: object) -> Definition | None:
    return partial(ufuncs.call, function) if isinstance(function, np.ufunc) and not function.signature else None
