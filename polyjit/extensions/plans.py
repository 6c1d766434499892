"""`jit(f, schedule=plan)`: the object that a plan gives its directives to."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Self

from polyjit.errors import ScheduleError
from polyjit.ir.directives import LOOP_NAME, Directive, Verb

MAX_WIDTH = 1 << 30
MAX_SKEW = 1 << 10
MAX_UNROLL = 64


class Schedule:
    """Records directives for the loops of a function, which are named as `explain()` names them.

    No directive can change a result. One that would is refused with a `ScheduleError` when the function is compiled.
    Each method returns the schedule, so calls can be chained.
    """

    def __init__(self) -> None:
        self._directives: list[Directive] = []

    def tile(self, /, **widths: int) -> Self:
        """Run nested loops a tile at a time, as in `tile(i=32, j=64)`. The loops over tiles are `i_strip` and so on."""
        numbers = [_number("tile", f"the width of `{name}`", width, 1, MAX_WIDTH) for name, width in widths.items()]
        return self._add("tile", list(widths), numbers)

    def reorder(self, /, *loops: str) -> Self:
        """Nest these loops in this order, the outermost first. Any between them keep their places."""
        return self._add("reorder", loops, least=2)

    def skew(self, loop: str, by: str, factor: int = 1) -> Self:
        """Add `factor` times the index of the outer loop `by` to that of `loop`, so that they can be tiled."""
        return self._add("skew", [loop, by], [_number("skew", "the factor", factor, -MAX_SKEW, MAX_SKEW)])

    def fuse(self, /, *loops: str) -> Self:
        """Run neighbouring loops over one range as one, which keeps the name of the first."""
        return self._add("fuse", loops, least=2)

    def distribute(self, loop: str) -> Self:
        """Give each inner loop and each line of this loop's body a copy of the loop."""
        return self._add("distribute", [loop])

    def parallel(self, loop: str) -> Self:
        """Share the iterations among threads, or the tiles if the loop is tiled."""
        return self._add("parallel", [loop])

    def vectorise(self, loop: str) -> Self:
        """Put the iterations in the lanes of vectors. A loop that holds others moves inside them, a strip at a time."""
        return self._add("vectorise", [loop])

    def unroll(self, loop: str, factor: int) -> Self:
        """Run `factor` iterations at a time, and fuse their copies of the loops inside (unroll-and-jam)."""
        return self._add("unroll", [loop], [_number("unroll", "the factor", factor, 1, MAX_UNROLL)])

    def __repr__(self) -> str:
        return ".".join(["Schedule()", *map(str, self._directives)])

    def _add(self, verb: Verb, loops: Sequence[str], numbers: Sequence[int] = (), least: int = 1) -> Self:
        for name in loops:
            if not isinstance(name, str) or not LOOP_NAME.fullmatch(name):
                raise ScheduleError(f'`{verb}` takes names of loops, such as "i" or "i@12", and not {name!r:.60}')
        if len(set(loops)) < max(least, len(loops)):
            wanted = "a loop" if len(loops) < least == 1 else "two or more different loops"
            raise ScheduleError(f"`{verb}` takes {wanted}, and was given {list(loops)}")
        self._directives.append(Directive(verb, tuple(loops), tuple(numbers)))
        return self


Plan = Callable[[Schedule], object]


def _number(verb: str, what: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= operator.index(value) <= high:
        raise ScheduleError(f"in `{verb}`, {what} must be an integer from {low} to {high}, and not {value!r:.60}")
    return operator.index(value)


def recorded(plan: Plan | None) -> tuple[Directive, ...]:
    """Runs a plan, once. What it asks for is all that is kept of it."""
    schedule = Schedule()
    if plan is not None:
        if not callable(plan):
            raise TypeError(f"schedule= takes a function of a `Schedule`, not a value of type `{type(plan).__name__}`")
        plan(schedule)
    return tuple(schedule._directives)
