"""NumPy's modes for floating-point errors. Compiled code detects no such error, so it serves only the quiet ones."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

# Holds a new object whenever the modes change. Reading it takes a fiftieth of the time that `np.geterr` does.
from numpy._core.umath import _extobj_contextvar

from polyjit.ir.interface import Apply, Guard, Property

QUIET = ("ignore", "warn")
_SETTINGS = Apply(_extobj_contextvar.get, ())


@lru_cache(maxsize=16)
def _are_quiet(settings: object) -> bool:
    return all(mode in QUIET for mode in np.geterr().values())


def are_quiet() -> bool:
    return _are_quiet(_extobj_contextvar.get())


def guard() -> Guard:
    """A guard on whether the caller's `np.errstate` asks for floating-point errors to be reported."""
    quiet = are_quiet()
    text = f"`np.errstate` {'does not ask' if quiet else 'asks'} for floating-point errors to be raised or logged"
    return Guard("has", _SETTINGS, Property(lambda now: _are_quiet(now) == quiet, _extobj_contextvar.get(), text))


def refusal(state: str) -> str:
    return (
        f"NumPy's handling of floating-point errors is {state}, and compiled code does not detect them; "
        'use "ignore" or "warn", and test the result with `np.isfinite`'
    )


def set_by(state: np.errstate) -> dict[str, object]:
    """The modes that it sets, which are those that come out the same whatever they were before."""
    inside = state(np.geterr)
    first, second = (np.errstate(all=mode)(inside)() for mode in QUIET)  # type: ignore[arg-type]
    return dict(first.items() & second.items())
