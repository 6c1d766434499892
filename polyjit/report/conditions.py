"""What a variant asks of a call, in the user's terms."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polyjit.ir import sizes
from polyjit.ir.interface import Apply, ArrayArgument, Constant, Define, Guard, Interface, Output, Source, Term
from polyjit.ir.sizes import Size, Symbol
from polyjit.runtime import guards

RELATIONS = {"zero": "==", "nonzero": "!=", "nonnegative": ">="}
_SHORT_VALUES = (type(None), bool, int, float, str, np.dtype, enum.Enum)


class Wording:
    def __init__(self, interface: Interface, outputs: Sequence[str] = ()) -> None:
        self._definitions = {step.symbol: step.value for step in interface.steps if isinstance(step, Define)}
        self._outputs = outputs

    def symbol(self, symbol: Symbol) -> str:
        return self.term(self._definitions[symbol]) if symbol in self._definitions else symbol.name

    def term(self, term: Term) -> str:
        match term:
            case Size():
                return sizes.python_text(term, self.symbol)
            case Output(position):
                return self._outputs[position]
            case Apply(operator.getitem, (owner, key)):
                return f"{self.term(owner)}[{self.term(key)}]"
            case Apply(function, args):
                name = getattr(function, "__name__", "").strip("_")
                return f"{'' if name == 'pack' else name}({', '.join(map(self.term, args))})"  # `pack` makes a tuple
            case Constant(value, "") if isinstance(value, (*_SHORT_VALUES, tuple, slice)):
                return f"{value!r:.60}"
        return term.label or "..."

    def guard(self, guard: Guard) -> str:
        if guard.test in RELATIONS and isinstance(guard.subject, Size):
            return guard.expected or self.relation(guard.subject, guard.test, self.symbol)
        subject, expected = self.term(guard.subject), guard.expected
        match guard.test:
            case "array":
                return f"{subject} is a {expected[2]}-D {expected[1]} array"
            case "has":
                return str(expected.text)
            case "type":
                return f"{subject} is of type {expected.__name__}"
            case "length":
                return f"the length of {subject} is {expected}"
            case "keys":
                return f"the keys of {subject} are {list(expected)}"
            case "lacks":
                return f"{expected} is not among {subject}"
        return f"{subject} is {expected!r:.60}" if isinstance(expected, _SHORT_VALUES) else f"{subject} is unchanged"

    def relation(
        self, difference: Size, test: str, name: Callable[[Symbol], str], splits: int = guards.MAX_SPLITS
    ) -> str:
        if test == "nonnegative" and splits and (cases := guards.cases(difference)):
            needs_both, sides = cases
            texts = (self.relation(side, test, name, splits - 1) for side in sides)
            word, other = (" and ", " or ") if needs_both else (" or ", " and ")
            return word.join(f"({text})" if other in text else text for text in texts)
        left, relation = Size({m: factor for m, factor in difference.terms if m and factor > 0}), RELATIONS[test]
        if left == 0:
            left, relation = Size({m: -factor for m, factor in difference.terms if m}), relation.replace(">", "<")
            difference = -difference
        return f"{sizes.python_text(left, name)} {relation} {sizes.python_text(left - difference, name)}"

    def layout(self, array: ArrayArgument) -> str:
        name = self.term(array.source)
        stride = f"{'a' if array.is_dense else 'no'} unit stride"
        if len(array.order) == 1:
            return f"{name} has {stride}"
        axes = tuple(sorted(array.order))
        order = {axes: "C order", axes[::-1]: "Fortran order"}.get(array.order, f"the order {array.order}")
        return f"{name} has its axes in {order}, and {stride} along axis {array.order[-1]}"


def is_far_limit(guard: Guard) -> bool:
    """Whether all that a guard asks is that a Python int fits one of the types of C."""
    if guard.test != "nonnegative" or not isinstance(guard.subject, Size):
        return False
    found = guards.cases(guard.subject)
    return all(dict(side.terms).get((), 0) >= 2**53 - 2**32 for side in (found[1] if found else [guard.subject]))


def on_values(interface: Interface) -> list[str]:
    """The conditions on options, such as a flag or a string."""
    wording = Wording(interface)
    tests = (step for step in interface.steps if isinstance(step, Guard) and step.test in ("is", "equals"))
    return [wording.guard(guard) for guard in tests if isinstance(guard.expected, _SHORT_VALUES)]


def specialised_on(interface: Interface) -> Iterator[str]:
    """The conditions that a reader would want to know. Those on functions and modules are summed up in one."""
    wording = Wording(interface)
    tests = [step for step in interface.steps if isinstance(step, Guard) and step.test not in ("is", "equals", "lacks")]
    bounds = {guard.subject for guard in tests if guard.test == "nonnegative"}
    for guard in tests:
        if not (_is_plumbing(guard.subject) or is_far_limit(guard) or _is_implied(guard, bounds)):
            yield wording.guard(guard)
    yield from on_values(interface)
    yield from (wording.layout(array) for array in interface.arrays if array.order)
    if written := [wording.term(array.source) for array in interface.arrays if array.written]:
        yield f"what it writes to ({', '.join(written)}) is writeable, and overlaps other arguments as it does now"
    yield "the functions and modules that it uses are not redefined"


def _is_implied(guard: Guard, bounds: set[Term]) -> bool:
    """As `n >= 1` is beside `n >= 2`."""
    subject = guard.subject
    return guard.test == "nonnegative" and isinstance(subject, Size) and any(subject - k in bounds for k in range(1, 9))


def _is_plumbing(subject: Term) -> bool:
    """The tuple of arguments, a function's `__defaults__` and the like."""
    return isinstance(subject, Source) and (subject.parent is None or str(subject.key).startswith("__"))


def unmet(interface: Interface, args: tuple[object, ...], kwargs: dict[str, object]) -> str:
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


def _is_laid_out(real: np.ndarray, array: ArrayArgument) -> bool:
    steps = [abs(real.strides[axis]) for axis in array.order if real.shape[axis] > 1 and real.strides[axis]]
    dense = real.strides[array.order[-1]] == real.itemsize or real.shape[array.order[-1]] == 1
    return steps == sorted(steps, reverse=True) and dense == array.is_dense
