"""Calls that depend on no array data, which Python makes before the program runs.

`np.polynomial.legendre.leggauss(n)` has no compiled form, and needs none: its results are inputs like any other.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from polyjit.capture.flow import text
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.containers import take_apart
from polyjit.capture.values.protocol import Value
from polyjit.capture.values.series import Series
from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Constant, Source
from polyjit.ops.core import layout, primitives, scalars
from polyjit.ops.core.array import Array
from polyjit.ops.core.scalars import Known, PyScalar
from polyjit.ops.core.tracer import tracer

# The functions of these modules compute their results from their arguments, apart from those that are named below.
_PURE_MODULES = (
    "numpy.polynomial", "numpy.fft", "numpy.linalg", "numpy.lib.scimath", "numpy.lib.array_utils",
    "scipy.constants", "scipy.fft",
    "scipy.integrate", "scipy.interpolate", "scipy.linalg", "scipy.ndimage", "scipy.signal", "scipy.special",
)  # fmt: skip
_IMPURE_PREFIXES = ("set", "get_", "geterr", "getbuf", "load", "save", "from", "genfrom", "show", "info", "register")
_IMPURE_PARAMETERS = frozenset(["rng", "seed", "random_state", "disp", "verbose"])
# A memoised helper that mentions one of these may have an effect, which must not overtake another.
_SIGNS_OF_EFFECTS = frozenset(["print", "open", "write", "random", "rng", "warn", "logging", "logger", "info", "time"])
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype)

MEMOISED: type = type(lru_cache(print))


def is_pure(function: object) -> bool:
    module, name = str(getattr(function, "__module__", "")), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc):
        return True
    if isinstance(getattr(function, "__self__", np), types.ModuleType | None) and not isinstance(function, type):
        is_listed = module == "numpy" or any(f"{module}.".startswith(f"{known}.") for known in _PURE_MODULES)
        is_setting = name.startswith(_IMPURE_PREFIXES) and name != "get_window"
        return is_listed and not is_setting and _IMPURE_PARAMETERS.isdisjoint(_parameters(function))
    return False


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        return []


def call_pure(function: Callable[..., object], args: tuple[Value, ...], kwargs: dict[str, Value]) -> Value | None:
    """None if an argument depends on data. The latest result is kept for the next call, and the program gets a copy."""
    latest: dict[str, object] = {}

    def remembered(*args: object, **kwargs: object) -> object:
        with np.printoptions(floatmode="unique"):
            key = repr((args, kwargs))  # tells 1 from 1.0, and -0.0 from 0.0
        if (result := latest.get(key)) is None:
            result = function(*args, **kwargs)
            latest.clear()
            latest[key] = result
        return result

    found = _on_entry(remembered, Constant(remembered), function.__name__, args, kwargs)
    return found and _copied(found[0], function.__name__)


def _copied(value: Value, name: str) -> Value:
    if isinstance(value, Array | PyScalar | int | str):
        return primitives.replica(value) if isinstance(value, Array) and not value.scalar else value
    if not isinstance(value, tuple) or (parts := take_apart(value)) is None:
        raise Unsupported(f"`{name}` gives something other than arrays and numbers; call it outside, and pass that in")
    return parts[0].build(_copied(item, name) for item in parts[1])


def memoised(function: Callable[..., object], source: Source | Constant) -> Value:
    """The stand-in for a function under `functools.lru_cache`. What it returns belongs to the cache."""
    tracer().guard("is", source, function)
    return partial(_call_memoised, function, source)


def _call_memoised(
    function: Callable[..., object], source: Source | Constant, /, *args: Value, **kwargs: Value
) -> Value:
    code = getattr(inspect.unwrap(function), "__code__", None)
    is_first = len(tracer().scopes) == 1 and tracer().world.storage is None
    if not is_first and (code is None or not _SIGNS_OF_EFFECTS.isdisjoint(code.co_names + code.co_freevars)):
        raise Unsupported(f"the memoised `{source.label}` may have an effect; call it at the start of the function")
    if (found := _on_entry(function, source, source.label, args, kwargs)) is None:
        raise Unsupported(
            f"the memoised `{source.label}` is called on data or on a loop index; take `lru_cache` off to compile it"
        )
    return found[0]


def _on_entry(
    function: Callable[..., object],
    path: Source | Constant,
    name: str,
    args: tuple[Value, ...],
    kwargs: dict[str, Value],
) -> tuple[Value] | None:
    entry = known((*args, *kwargs.values()))
    if entry is None:
        return None
    call = partial(_call, tuple(kwargs))
    try:
        result = call(function, entry.value)
    except Exception as error:
        raise Unsupported(f"`{name}` raises {error!r}") from None
    return (admission().admit(result, Source("result", Apply(call, (path, entry.term)), label=name)),)


def _call(names: tuple[str, ...], function: Callable[..., object], values: tuple[object, ...]) -> object:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def known(value: Value) -> Known | None:
    """The real value in this call, and how to get it in any, if it depends on no array data."""
    value = text.fixed(value) if isinstance(value, text.Text) and not value._leaves else value
    if isinstance(value, PyScalar | Array):
        return scalars.known(value)
    if isinstance(value, tuple | list) and (parts := take_apart(value)) and parts[0].kind in (tuple, list):
        items = [item for item in map(known, parts[1]) if item]
        if len(items) < len(value):
            return None
        kind, packed = parts[0].kind, layout.tuple_term(item.term for item in items)
        return Known(kind(item.value for item in items), Apply(kind, (packed,)))
    if isinstance(value, slice):
        ends = known((value.start, value.stop, value.step))
        return ends and Known(slice(*ends.value), Apply(_slice, (ends.term,)))
    if isinstance(value, Series):
        return value._entry
    is_number_type = isinstance(value, type) and issubclass(value, np.generic | np.ndarray | int | float | complex)
    return Known(value, Constant(value)) if isinstance(value, _PLAIN) or is_number_type else None


def _slice(ends: tuple[object, ...]) -> slice:
    return slice(*ends)
