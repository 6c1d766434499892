"""Finds the definition that stands for a library's callable."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from polyjit.ops import products, reductions, registry, scatter, ufuncs
from polyjit.ops.registry import Definition

UFUNC_METHODS: dict[str, Definition] = {
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "outer": products.ufunc_outer,
    "at": scatter.at,
}


def definition_of(function: Any) -> Definition | None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and owner in ufuncs.KERNELS and function.__name__ in UFUNC_METHODS:
        return partial(UFUNC_METHODS[function.__name__], owner)
    return registry.FUNCTIONS.get(function)
