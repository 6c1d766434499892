"""Runs a function that has no plain form, such as a gradient, when it is called outside `jit`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from polyjit.building import Options
from polyjit.errors import CompileError, Unsupported, WouldRaise
from polyjit.extensions import containers
from polyjit.ops.core import error_modes
from polyjit.runtime.guards import MISS
from polyjit.variants import MAX_VARIANTS, Variants

T = TypeVar("T")


def run(driver: Callable[..., object], function: Callable[..., object], *args: object) -> Any:
    """`driver(function, *args)`, compiled. There is nothing to fall back on."""
    # By the code inside, so that `grad(f)(x)` in a loop compiles once, even if `f` is a new closure each time.
    inner = inspect.unwrap(function)
    while isinstance(inner, functools.partial):
        inner = inspect.unwrap(inner.func)
    code: Any = inner.__code__ if hasattr(inner, "__code__") else type(inner)
    return run_cached(_variants(driver, code), driver, getattr(function, "__name__", "the function"), function, *args)


def run_cached(held: list[Variants], driver: Callable[..., object], name: str, *args: object) -> Any:
    """`driver(*args)`, by the variants in `held`. Errors call the function that is differentiated by this name."""
    if not error_modes.are_quiet():  # the caller's modes are for NumPy, which has no such function
        with np.errstate(all="ignore"):
            return run_cached(held, driver, name, *args)
    while True:
        if not held or len(held[0].compiled) >= MAX_VARIANTS:  # one wrapper may be used around any number of functions
            held[:] = [Variants(driver, Options(strict=True, opt=2))]
        try:
            result = held[0].get(args, {}).call(args, {})
        except Unsupported as error:
            where = "{}:{}: ".format(*error.where) if error.where else ""
            raise CompileError(f"{where}cannot differentiate `{name}`: {error.reason}") from error.__cause__
        except WouldRaise as error:
            raise error.__cause__ or error from None
        if result is not MISS:  # it misses only if another thread has just changed what the function reads
            return result


@functools.lru_cache(maxsize=256)
def _variants(driver: Callable[..., object], code: Hashable) -> list[Variants]:
    """A list that holds the variants for this code, so that `run` can replace them when they are full."""
    return []


def copied(value: T) -> T:
    """With a copy of every array of real or complex floats."""

    def copy(leaf: object) -> object:
        return leaf.copy(order="K") if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fc" else leaf

    result: T = containers.mapped(copy, value)
    return result
