"""The globals of a function under `@njit`, as Numba sees them.

Numba copies a function's globals and closure variables into the code that it compiles, arrays included, and never
reads them again. So capture interprets a copy of the function that has copies of them.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {"numpy", "scipy", "numba", *sys.stdlib_module_names} - {"math"}
# Outside their domains Numba's `math` functions give NaN or an infinity, as NumPy's do. Python's raise.
_MATH: dict[object, np.ufunc] = {math.pow: np.float_power} | {
    getattr(math, name): getattr(np, name)
    for name in (
        *("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p"),
        *("sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "acosh", "atanh"),
    )
}

_first_seen: weakref.WeakKeyDictionary[Any, FunctionType] = weakref.WeakKeyDictionary()


def as_compiled(dispatcher: Any) -> FunctionType | None:
    """None if a variable may have changed since Numba compiled the function, or since it would have.

    Which value then counts depends on the signature, and only Numba knows that.
    """
    function = dispatcher.py_func
    names = set(_names(function.__code__))
    variables = {name: _frozen(value, names) for name, value in _variables(function, names).items()}
    about = {name: value for name, value in function.__globals__.items() if name.startswith("__")}
    cells = tuple(CellType(variables[name]) for name in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, about | variables, None, function.__defaults__, cells)
    first = _first_seen.setdefault(dispatcher, copy)
    is_unchanged = _same(_variables(first, names), variables) and all(
        _is_current(overload, _variables(function, names)) for overload in dispatcher.overloads.values()
    )
    return first if is_unchanged else None


def _names(code: CodeType) -> Iterator[str]:
    """Of globals and of attributes alike."""
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _variables(function: FunctionType, names: set[str]) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found = {name: value for name, value in function.__globals__.items() if name in names}
    return found | {name: cell.cell_contents for name, cell in cells}


def _is_users_module(value: object) -> bool:
    return isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES


def _frozen(value: Any, names: set[str]) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if type(value) is tuple:
        return tuple(_frozen(item, names) for item in value)
    if _is_users_module(value):
        module, inner = ModuleType(value.__name__), names - {value.__name__.rpartition(".")[2]}
        vars(module).update({name: _frozen(item, inner) for name, item in vars(value).items() if name in names})
        return module
    return _MATH.get(value, value) if type(value) is type(math.sqrt) else value


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, ModuleType):
        return _same(vars(a), vars(b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    return isinstance(a, int | float | complex | np.generic) and repr(a) == repr(b)


def _is_current(overload: Any, variables: dict[str, Any]) -> bool:
    """Numba's typed form of a function has its variables, though not the old contents of an array or a module."""
    blocks = getattr(overload.type_annotation, "blocks", {})  # one from Numba's disk cache has none
    values = (statement.value for block in blocks.values() for statement in block.body if hasattr(statement, "value"))
    kept = {value.name: value.value for value in values if type(value).__name__ in ("Global", "FreeVar")}
    return all(
        not _may_change_inside(value) and (_same(kept[name], value) if name in kept else not _is_data(value))
        for name, value in variables.items()
    )


def _may_change_inside(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(_may_change_inside, value))
    return isinstance(value, np.ndarray) or (value is not math and _is_users_module(value))


def _is_data(value: object) -> bool:
    return isinstance(value, int | float | complex | str | tuple | np.generic)
