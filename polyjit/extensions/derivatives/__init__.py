"""The rules for the library functions whose derivatives do not follow from the graph's primitives."""

from __future__ import annotations

import sys

import numpy as np

from polyjit.extensions.adjoints import Function
from polyjit.extensions.derivatives import fourier, holomorphic, linalg, special
from polyjit.ir.dtypes import DType

_FUNCTIONS = linalg.RULES | fourier.RULES | special.FUNCTION_RULES  # by module and name: SciPy is never imported here


def rule_of_function(function: object) -> Function | None:
    return _found(_FUNCTIONS, function)


def rule_of_kernel(ufunc: np.ufunc, dtype: DType) -> Function | None:
    return _found(holomorphic.RULES if dtype.kind == "c" else special.RULES, ufunc)


def _found(table: dict[str, dict[str, Function]], function: object) -> Function | None:
    name = getattr(function, "__name__", "")
    for module, rules in table.items():
        if name in rules and getattr(sys.modules.get(module), name, None) is function:
            return rules[name]
    return None
