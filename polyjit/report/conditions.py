"""What a variant asks of a call, in the user's terms."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.interface import Apply, ArrayArgument, Constant, Define, Guard, Interface, Source, Term
from polyjit.ir.sizes import Size
from polyjit.runtime import guards

_RELATIONS = {"zero": "==", "nonzero": "!=", "nonnegative": ">="}
_SHORT_VALUES = (type(None), bool, int, float, str, np.dtype, enum.Enum)


class Wording:
    def __init__(self, interface: Interface) -> None:
        self._definitions = {step.symbol: step.value for step in interface.steps if isinstance(step, Define)}

    def term(self, term: Term) -> str:
        match term:
            case Size():
                return sizes.python_text(term, lambda s: self.term(self._definitions.get(s, Constant(s, s.name))))
            case Apply(function, args):
                return f"{getattr(function, '__name__', 'f').strip('_')}({', '.join(map(self.term, args))})"
            case Constant(value, "") if isinstance(value, _SHORT_VALUES):
                return repr(value)
            case Source() | Constant():
                return term.label or "..."
        return "..."

    def guard(self, guard: Guard) -> str:
        if guard.test in _RELATIONS and isinstance(guard.subject, Size):
            return self._relation(guard.subject, _RELATIONS[guard.test])
        subject, expected = self.term(guard.subject), guard.expected
        match guard.test:
            case "array":
                return f"{subject} is a {expected[2]}-D {expected[1]} array"
            case "type":
                return f"{subject} is of type {expected.__name__}"
            case "length":
                return f"the length of {subject} is {expected}"
            case "keys":
                return f"the keys of {subject} are {list(expected)}"
            case "lacks":
                return f"{expected} is not among {subject}"
        return f"{subject} is {expected!r:.60}" if isinstance(expected, _SHORT_VALUES) else f"{subject} is unchanged"

    def _relation(self, difference: Size, relation: str) -> str:
        left = Size({monomial: factor for monomial, factor in difference.terms if factor > 0})
        right = left - difference
        if left.constant is not None:
            left, right, relation = right, left, relation.replace(">", "<")
        return f"{self.term(left)} {relation} {self.term(right)}"

    def layout(self, array: ArrayArgument) -> str:
        name = self.term(array.source)
        if not array.order:
            return f"{name} is aligned"
        order = f" lies in memory with its axes in the order {array.order} and" * (len(array.order) > 1)
        return f"{name}{order} has {'a' if array.strides[-1] == 1 else 'no'} unit stride along axis {array.order[-1]}"


def specialised_on(interface: Interface) -> Iterator[str]:
    """The conditions that a reader would want to know. Those on functions and modules are summed up in one."""
    wording = Wording(interface)
    for guard in (step for step in interface.steps if isinstance(step, Guard)):
        about_call = isinstance(guard.subject, Source) and guard.subject.step in ("args", "kwargs")
        about_code = guard.test in ("is", "equals") and not isinstance(guard.expected, _SHORT_VALUES)
        if not (about_call or about_code or guard.test == "lacks"):
            yield wording.guard(guard)
    yield from (wording.layout(array) for array in interface.arrays if array.order)
    if written := [wording.term(array.source) for array in interface.arrays if array.written]:
        yield f"what it writes to ({', '.join(written)}) is writeable, and overlaps other arguments as it does now"
    yield "the functions and modules that it uses are not redefined"


def unmet(interface: Interface, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """The first condition that this call does not meet."""
    wording = Wording(interface)
    failing = guards.checker(interface.steps)(args, kwargs)
    if isinstance(failing, Guard):
        return wording.guard(failing)
    if failing is guards.MISS:
        return "everything that it reads still exists"
    arrays = guards.evaluate([array.source for array in interface.arrays], interface.steps, args, kwargs)
    for array, real in zip(interface.arrays, arrays, strict=True):
        if array.order and real.size and not _is_laid_out(real, array):
            return wording.layout(array)
    return "the arrays are aligned, and those that it writes to are writeable and overlap no other"


def _is_laid_out(real: np.ndarray[Any, Any], array: ArrayArgument) -> bool:
    steps = [abs(real.strides[axis]) for axis in array.order if real.shape[axis] > 1 and real.strides[axis]]
    dense = real.strides[array.order[-1]] == real.itemsize or real.shape[array.order[-1]] == 1
    return steps == sorted(steps, reverse=True) and dense == (array.strides[-1] == 1)
