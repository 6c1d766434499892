"""What is recorded while a driver runs: the calls and the seconds of each part, and what watching has cost."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter

from polyjit.ir.sizes import Symbol
from polyjit.regions.benefit import WATCHING


@dataclass(eq=False, slots=True)
class Part:
    """Some lines of one function that run together, in Python or as compiled code."""

    file: str
    lines: tuple[int, ...]
    reason: str | None = None  # why they run in Python
    variant: object = None  # or else the latest compiled form, and the sizes that it was first called with
    sizes: Mapping[Symbol, int] = field(default_factory=dict)
    calls: int = 0
    seconds: float = 0.0


COMPILING = Part("", ())  # takes the time that belongs to no line


class _Account:
    __slots__ = ("credit", "part", "since")

    def __init__(self) -> None:
        self.part, self.since = COMPILING, 0.0
        # The time that regions have saved this thread, less the cost of watching for them. It is a sum of estimates
        # in the units of `benefit` and no measurement, so what it decides is the same in every run.
        self.credit = 0

    def switch(self, part: Part) -> Part:
        """Charge the time from now on to this part, and give the one that was being charged."""
        old, now = self.part, perf_counter()
        old.seconds += now - self.since
        self.part, self.since = part, now
        self.credit -= WATCHING
        return old


class Clock(threading.local):
    def __init__(self) -> None:
        self.account = _Account()

    def enter(self, is_generator: bool) -> Part | None:
        """The part to go back to when a driver ends. A generator ends long after its caller has moved on."""
        return None if is_generator else self.account.part

    def leave(self, outer: Part | None) -> None:
        if outer:
            self.account.switch(outer)


clock = Clock()
