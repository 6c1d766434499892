"""The places at which a driver stops to see whether compiled code can take over."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from polyjit.errors import Unsupported, WouldRaise
from polyjit.regions import benefit
from polyjit.regions.context import Args
from polyjit.regions.driver import Cells
from polyjit.regions.parts import COMPILING, Part, clock
from polyjit.regions.region import Region
from polyjit.runtime.guards import MISS


@dataclass(eq=False)
class Task:
    """Some statements to compile. There is a region for each set of variables that may be unbound on entry."""

    make: Callable[[Cells], Region]
    on_compiled: Callable[[], None]
    on_refused: Callable[[Unsupported | WouldRaise], None]  # may give the launcher another task
    in_python: Part  # for when they are not compiled
    regions: list[Region] = field(default_factory=list)


class Launcher:
    """The regions that start at one place.

    A region stays when a later refusal puts a shorter one in its place, so the calls that it admits keep their bits.
    """

    def __init__(self) -> None:
        self.task: Task | None = None
        self.regions: tuple[Region, ...] = ()  # those that have compiled
        self.latest: Region | None = None  # to run

    def run(self, cells: Cells, leading: Args = ()) -> int | None:
        """Run a region, compiled if need be. Gives where the driver goes on, or None if Python must do the work."""
        while True:
            for region in self.regions:
                if (args := region.arguments(cells, leading)) is not None:
                    self.latest = region
                    if (next := region.run(cells, args)) is not MISS:
                        return next
            if (task := self.task) is None:
                return None
            try:
                if not self._compile(task, cells, leading) and self.task is task:
                    return None
            except RecursionError:
                return None  # the user's own calls have left no room for ours

    def _compile(self, task: Task, cells: Cells, leading: Args) -> bool:
        for region in task.regions:
            if (args := region.arguments(cells, leading)) is not None:
                break
        else:
            clock.account.switch(COMPILING)
            task.regions.append(region := task.make(cells))
            if (args := region.arguments(cells, leading)) is None:
                return False
        if known := region.refusal(args):
            task.in_python.reason = known.reason
            clock.account.credit -= benefit.CALL  # its guards took about as long
            return False
        clock.account.switch(COMPILING)
        try:
            region.compile(args)
        except (Unsupported, WouldRaise) as error:
            task.in_python.reason = str(error)
            task.on_refused(error)
            return False
        if region not in self.regions:
            self.regions += (region,)
        task.on_compiled()
        return True


class Site(Launcher):
    """Before a statement."""

    def __init__(self, number: int, statements: dict[int, Part]) -> None:
        """`statements` has the parts for those that stay in Python, by number."""
        super().__init__()
        self._number, self._statements = number, statements

    def __call__(self, cells: Cells) -> int:
        next = self.run(cells) if self.task or self.regions else None
        if next is None:
            next = self._number
            part = self._statements.get(next) or (self.task and self.task.in_python)
        elif next > 0 and next % 2:  # the region has computed the operands of a statement
            part = self._statements.get(next - 1)
        else:
            return next
        if part:
            clock.account.switch(part)
            part.calls += 1
        return next
