"""A region at run time: takes its inputs from the driver's cells, runs the compiled code, and puts back the results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

from polyjit.capture import Captured, Refusal
from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir.interface import Define, Guard, Source
from polyjit.regions import benefit
from polyjit.regions.context import Args, Context, Variant
from polyjit.regions.driver import PASSED, Cells
from polyjit.regions.extraction import Extract, Unassigned
from polyjit.regions.parts import Part, clock
from polyjit.runtime import call as calling
from polyjit.runtime import guards
from polyjit.runtime.guards import MISS

MAX_VARIANTS = 12
MAX_FOR_ONE_CAUSE = 3  # such as the length of a list that Python keeps adding to
MAX_REFUSALS = 8  # after which no new kind of call is captured
TOO_LITTLE = "it has too little work to pay for a call of compiled code"
_NO_KEYWORDS: dict[str, Any] = {}


class Unprofitable(Unsupported):
    """A region or a function has too little work to pay for its call."""


def require_gain(captured: Captured, args: Args, kwargs: dict[str, Any]) -> None:
    """For a call of a function that compiles whole."""
    if estimate := benefit.estimate_whole(captured):
        saved, cost = guards.evaluate([estimate.saved, estimate.cost], captured.interface.steps, args, kwargs)
        if cost - saved > benefit.WHOLE_MAY_LOSE:
            raise Unprofitable(TOO_LITTLE)


class Unstable(Unsupported):
    """A region needs one variant after another."""

    def __init__(self, requirement: str) -> None:
        super().__init__(f"it would be compiled again and again, since its latest variant requires that {requirement}")
        self.requirement = requirement


class Region:
    def __init__(
        self,
        extract: Extract,
        names: Sequence[str],
        namespace: dict[str, Any],
        context: Context,
        part: Part,
        least: int,
    ) -> None:
        """`names` are those of the driver's cells, and `least` is what a call must gain."""
        place = {name: position for position, name in enumerate(names)}
        self.part = part
        self.saved = self.cost = 0  # by the first call that was compiled
        self._extract, self._namespace, self._least = extract, namespace, least
        self._inputs = [place[name] for name in extract.inputs]
        self._unbound = [place[name] for name in extract.unbound]
        self._shared = [place[name] for name in extract.closure.co_freevars] if extract.closure else []
        self._exits: list[tuple[int, int, list[int]]] = [
            (way.next, way.passed, [place[name] for name in way.variables]) for way in extract.exits
        ]
        self._passed = place[PASSED]
        self._variants = context.compile(FunctionType(extract.code, namespace), self._screen)
        self._compiled: tuple[Variant, ...] = ()
        self._calls: tuple[Callable[..., Any], ...] = ()  # for each of those
        self._steps: tuple[Guard | Define, ...] = ()  # of the latest variant
        self._causes: Counter[object] = Counter()
        self._refusals = 0
        self._last_refusal: Unsupported | None = None

    def arguments(self, cells: Cells, leading: Args) -> Args | None:
        """None if other variables are bound than when the region was extracted."""
        try:
            args = (*leading, *[cells[position].cell_contents for position in self._inputs])
        except ValueError:
            return None
        if self._unbound and any(is_bound(cells, position) for position in self._unbound):
            return None
        if code := self._extract.closure:
            closure = tuple([cells[position] for position in self._shared])
            return FunctionType(code, self._namespace, None, None, closure), *args
        return args

    def run(self, cells: Cells, args: Args) -> int | None:
        """Where the driver goes on, or None if nothing was done. `MISS` means that no variant admits the call."""
        account, part = clock.account, self.part
        account.switch(part)
        part.calls += 1
        if part.calls == calling.HOT_CALLS:
            self._calls = tuple(
                variant.fast_call(call) for variant, call in zip(self._compiled, self._calls, strict=False)
            )
        for call in self._calls:
            try:
                values = call(*args)
            except NeedsPython:
                part.calls -= 1
                return None
            if values is not MISS:
                break
        else:
            part.calls -= 1
            return MISS  # type: ignore[no-any-return]
        account.credit += self.saved - self.cost
        next, passed, variables = self._exits[int(values[0])]
        if passed:
            cells[self._passed].cell_contents = list(values[passed:0:-1])
        for position, value in zip(variables, values[passed + 1 :], strict=False):
            if value is not Unassigned.VALUE:
                cells[position].cell_contents = value
        return next

    def refusal(self, args: Args) -> Unsupported | None:
        """Why a call like this one was not compiled before."""
        return self._last_refusal if self._refusals >= MAX_REFUSALS else self._variants.refusal(args, _NO_KEYWORDS)

    def compile(self, args: Args) -> None:
        """Add a variant for this call, or raise."""
        if self._calls:
            failing = guards.checker(self._steps)(args, _NO_KEYWORDS)
            cause = failing.subject if isinstance(failing, Guard) and isinstance(failing.subject, Source) else object()
            self._causes[cause] += 1
            if len(self._calls) >= MAX_VARIANTS or self._causes[cause] >= MAX_FOR_ONE_CAUSE:
                raise Unstable(self._variants.unmet(args, _NO_KEYWORDS))
        try:
            variant = self._variants.get(args, _NO_KEYWORDS)
        except Unsupported as error:
            self._refusals, self._last_refusal = self._refusals + 1, Unsupported(error.reason)
            raise
        run = variant.call

        def call(*args: object) -> object:
            return run(args, _NO_KEYWORDS)

        self._compiled += (variant,)
        self._calls += (variant.fast_call(call) if self.part.calls >= calling.HOT_CALLS else call,)
        self.part.variant, self.part.sizes = variant, guards.sizes_of(self._steps, args, _NO_KEYWORDS)

    def _screen(self, captured: Captured, args: Args) -> Captured | Refusal:
        steps, estimate = (
            captured.interface.steps,
            benefit.estimate(captured, is_repeated=self._least == benefit.WHERE_REPEATED),
        )
        saved, cost = guards.evaluate([estimate.saved, estimate.cost], steps, args, _NO_KEYWORDS)
        pays = saved - cost >= self._least
        steps += (estimate.guard(self._least, pays=pays),)
        if not pays:
            return Refusal(Unprofitable(TOO_LITTLE), steps)
        if not self._calls:
            self.saved, self.cost = saved, cost
        self._steps = steps
        return replace(captured, interface=replace(captured.interface, steps=steps))


def is_bound(cells: Cells, position: int) -> bool:
    try:
        cells[position].cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
