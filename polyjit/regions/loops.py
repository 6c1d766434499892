"""A loop whose header runs in Python. It gives the driver `(next, item)` for each turn.

- An ordinary turn starts `FROM_THE_TOP`, and stops at the sites of the body.
- Those stops cost time. Where no region makes up for it, ever longer stretches of turns run `UNWATCHED`.
- If Python is needed only under a condition, the loop itself is compiled, and leaves by a *side exit* when the
  condition holds. That turn starts at the statement, and afterwards the compiled loop is entered again.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, repeat
from types import CellType
from typing import Any

from polyjit.regions import benefit
from polyjit.regions.driver import Cells
from polyjit.regions.outline import FROM_THE_TOP, RAISE, UNWATCHED
from polyjit.regions.parts import Part, clock
from polyjit.regions.region import TOO_LITTLE, Region
from polyjit.regions.sequences import Resumable, resumable
from polyjit.regions.sites import Launcher, Task

ALLOWANCE = 500 * benefit.MICROSECOND  # to spend on watching a loop, before a region in it has paid
GROWTH = 4  # of each unwatched stretch over the one before

Turn = tuple[int, Any]
_WHILE = Resumable()


def never_watched(cells: Cells, items: Any = _WHILE) -> Iterator[Turn] | Callable[[], int]:
    """In place of a `Loop`, for one inside a region that Python runs after all."""
    return repeat(UNWATCHED).__next__ if items is _WHILE else zip(repeat(UNWATCHED), items)


class Loop:
    def __init__(self, number: int, passed: int, header: Part, unwatched: Part) -> None:
        """`passed` is the place of that variable among the driver's cells."""
        self.header, self.unwatched = header, unwatched
        self.task_for: Callable[[Resumable], Task] | None = None  # the loop with side exits
        self.launchers: dict[Hashable, tuple[Resumable, Launcher]] = {}
        self.calls_helpers = False  # that may have side exits, which shows once Python has run a turn
        self._done, self._passed = number + 1, passed
        self._allowance, self._has_paid = ALLOWANCE, False
        self._saved_by_turn: dict[Region, int] = {}

    @property
    def has_side_exits(self) -> bool:
        return any(launcher.regions for _, launcher in self.launchers.values())

    def __call__(self, cells: Cells, items: Any = _WHILE) -> Iterator[Turn] | Callable[[], int]:
        """For a `while` loop, a function that gives `next` alone."""
        sequence = items if items is _WHILE else resumable(items)
        if sequence and (self.task_for or self.launchers or self.calls_helpers):
            turns = chain.from_iterable(self._with_side_exits(cells, sequence))
            return map(operator.itemgetter(0), turns).__next__ if items is _WHILE else turns
        starts = chain.from_iterable(self._starts())
        return starts.__next__ if items is _WHILE else zip(starts, items, strict=False)

    def _starts(self) -> Iterator[Iterable[int]]:
        pace = _Pace(self._allowance)
        while True:
            before = clock.account.credit
            clock.account.switch(self.header)
            yield (FROM_THE_TOP,)
            # The allowance is not renewed until some turn has paid, so a loop that runs often is soon left alone.
            self._has_paid |= (gain := clock.account.credit - before) > 0
            self._allowance = ALLOWANCE if self._has_paid else max(self._allowance + gain, 0)
            if length := pace.stretch():
                yield self._stretch(length)

    def _stretch(self, length: int) -> Iterator[int]:
        clock.account.switch(self.unwatched)
        self.unwatched.calls += 1
        return repeat(UNWATCHED, length)

    def _with_side_exits(self, cells: Cells, sequence: Resumable) -> Iterator[Iterable[Turn]]:
        launcher, passed = self._launcher(sequence), cells[self._passed]
        position, pace = int(self.calls_helpers), _Pace(ALLOWANCE)
        yield zip([FROM_THE_TOP] * position, sequence.onward(0), strict=False)
        while position < (length := sequence.length):
            try:
                next = launcher.run(cells, (position, *(() if sequence is _WHILE else (length, *sequence.parameters))))
                begun = _take_position(passed) + 1 if next and next > self._done else position
            except StopIteration as error:  # from here, it would only end the loop
                passed.cell_contents, next = [error], RAISE
            if next is None:
                is_small = launcher.task and launcher.task.in_python.reason == TOO_LITTLE
                starts = self._stretch(length - position) if is_small else chain.from_iterable(self._starts())
                yield zip(starts, sequence.onward(position), strict=False)
                return
            if next < 0 or next == self._done:
                yield [(next, None)] * (next < 0 or sequence is _WHILE)
                return
            self._settle(
                launcher.latest, begun - position, benefit.ASSUMED_EXTENT if sequence is _WHILE else length - position
            )
            yield [(next, None)]
            position = begun
            if stretch := pace.stretch():
                yield zip(self._stretch(stretch), sequence.onward(position), strict=False)
                position += stretch

    def _settle(self, region: Region | None, turns: int, expected: int) -> None:
        """A region is credited with what it saves if it runs to the end. Correct that, after a side exit."""
        assert region
        by_turn = self._saved_by_turn.setdefault(region, region.saved // expected)
        clock.account.credit += turns * by_turn - region.saved

    def _launcher(self, sequence: Resumable) -> Launcher:
        if sequence.form not in self.launchers:
            self.launchers[sequence.form] = sequence.without_data(), Launcher()
            self.assign_tasks()
        return self.launchers[sequence.form][1]

    def assign_tasks(self) -> None:
        for sequence, launcher in list(self.launchers.values()):
            launcher.task = self.task_for(sequence) if self.task_for else None


def _take_position(passed: CellType) -> int:
    """After a side exit. If that lay inside a helper, this finishes the call, and leaves its value for the driver."""
    *in_helper, position = passed.cell_contents
    if in_helper:
        state, function, finish = in_helper
        passed.cell_contents = [finish(function, state)]
    return int(position)


class _Pace:
    def __init__(self, allowance: int) -> None:
        self._floor, self._length = clock.account.credit - allowance, 1

    def stretch(self) -> int:
        """How many turns to leave unwatched now."""
        if (credit := clock.account.credit) >= self._floor:
            return 0
        self._floor, self._length = credit, self._length * GROWTH
        return self._length
