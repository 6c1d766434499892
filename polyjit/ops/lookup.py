"""Finds the definition that stands for a library's callable."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from polyjit.ops.core import differentiation, registry
from polyjit.ops.core.registry import Definition
from polyjit.ops.numpy import products, reductions, scatter, ufuncs
from polyjit.ops.scipy import special

UFUNC_METHODS: dict[str, Definition] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "reduceat": reductions.reduceat,
    "outer": products.ufunc_outer,
    "at": scatter.at,
}


def definition_of(function: Any) -> Definition | None:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(owner, np.ufunc) and owner in ufuncs.KERNELS and name in UFUNC_METHODS:
        return partial(UFUNC_METHODS[name], owner)
    usual = _from_scipy(function, name) or registry.FUNCTIONS.get(function)
    return usual and differentiation.definition(function, usual)


def _from_scipy(function: Any, name: str) -> Definition | None:
    """Whoever holds a function of SciPy's has imported it."""
    module = sys.modules.get("scipy.special")
    if name not in (*special.KERNELS, *special.FUNCTIONS, *special.ROUTINES) or getattr(module, name, None) != function:
        return None
    if name in special.FUNCTIONS:
        return special.FUNCTIONS[name]
    if name in special.ROUTINES:
        return partial(special.call_routine, function)
    ufuncs.KERNELS[function] = special.KERNELS[name]
    return partial(ufuncs.call, function)
