"""What argument checks ask about an array's memory: its flags, and whether it overlaps another."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import cast

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ir.interface import Apply, Term
from polyjit.ops.core import orders
from polyjit.ops.core.array import Array, Step
from polyjit.ops.core.conversion import as_array
from polyjit.ops.core.operands import DTypeOption, Operand
from polyjit.ops.core.registry import defines, xp
from polyjit.ops.core.tracer import Aliased, MayAlias, facts, tracer

_OF_LAYOUT = ("c_contiguous", "f_contiguous", "contiguous", "fortran", "forc", "fnc")
_SHORT_KEYS = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "A": "aligned"}


@defines(attribute="flags")
class Flags:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: str) -> bool:
        return self.__getattr__(_SHORT_KEYS.get(key) or (key.lower() if key.isupper() else "?"))

    def __getattr__(self, name: str) -> bool:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in (*_OF_LAYOUT, "writeable", "aligned"):
            raise Unsupported(f"the flag `{name}` is not supported; `aligned`, `writeable` and those of order are")
        _require_one(self._array)
        if name == "aligned":
            return self._array.base is None or _guarded(partial(_flag, name="aligned"), self._array)
        return _is_writeable(self._array) if name == "writeable" else _layout(self._array, name)


def _require_one(array: Array) -> None:
    """A copy may stand for one of several arrays, for which the answers may differ."""
    if array.storage.aliases:
        raise Aliased(frozenset().union(*array.storage.aliases.values()))


def _guarded(question: Callable[..., object], *arrays: Array) -> bool:
    """NumPy's answer about arrays of the caller's, or views of them."""
    terms = [
        reduce(lambda term, step: Apply(step.function, (term, *step.args)), a.steps, cast(Term, a.base)) for a in arrays
    ]
    term = Apply(bool, (Apply(question, tuple(terms)),))
    answer = bool(facts().evaluate(term))
    tracer().guard("is", term, answer)
    return answer


def _is_writeable(array: Array) -> bool:
    if array.base is None or array.scalar:
        return array.writeable and not array.scalar
    return _guarded(partial(_flag, name="writeable"), array)


def _flag(array: np.ndarray, name: str) -> bool:
    return bool(getattr(array.flags, name))


def _layout(array: Array, name: str) -> bool:
    if tracer().has_own_order and array.ndim > 1 and not array.storage.external:
        raise Aliased(frozenset([MayAlias.ORDER]))
    guard = orders.guard_on_layout(array, partial(_flag_of_layout, name))
    if guard is None:
        raise Unsupported(f"data decides the flag `{name}`; call `np.ascontiguousarray` without asking")
    facts().steps.append(guard)
    return bool(guard.expected)


def _flag_of_layout(name: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return _flag(orders.skeleton(shape, strides), name)


@defines(np.isfortran)
def isfortran(a: Array) -> bool:
    return Flags(a).fnc


@defines(np.require)
def require(a: Operand, dtype: DTypeOption = None, requirements: Iterable[str] | None = None) -> Array:
    wanted = {word.upper()[0] for word in requirements or ()}
    if not wanted <= set("CFAWE") or wanted >= set("CF"):
        raise Unsupported("`np.require` is supported for an order, `A`, `W` and `E`; use `np.array` for a copy")
    order = next(iter(wanted & set("CF")), None)
    array = xp.asarray(a, dtype, order)
    is_met = all(Flags(array)[word] for word in sorted(wanted & set("AW")))
    return array if is_met else xp.copy(array, order or ("F" if isfortran(array) else "C"))


def _share_memory(function: Callable[..., object], a: Operand, b: Operand, /) -> bool:
    arrays = as_array(a), as_array(b)
    if any(array.scalar for array in arrays):
        return False
    for array in arrays:
        _require_one(array)
        tracer().settle_sharing(array.storage, list(array.storage.sharing))
    if all(array.base is not None for array in arrays):
        return _guarded(function, *arrays)
    if arrays[0].storage is arrays[1].storage:
        raise Unsupported(f"`np.{function.__name__}` is asked of two views of a new array; copy one without asking")
    return False


for _function in (np.may_share_memory, np.shares_memory):
    defines(_function)(partial(_share_memory, _function))


def read_only(array: Array) -> Array:
    """A view of it that cannot be written."""
    return replace(array, writeable=False, steps=(*array.steps, Step(_read_only, ())))


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
