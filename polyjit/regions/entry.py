"""The calls of a jitted function that do not compile whole."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

from polyjit.errors import Unavailable, Unsupported, WouldRaise
from polyjit.regions.callees import Callee
from polyjit.regions.context import Args, Context
from polyjit.regions.parts import Part
from polyjit.regions.plan import Plan, plan_for
from polyjit.regions.region import Unprofitable

_SIZED = frozenset([list, tuple, dict, set, str])


class Entry:
    """For the calls whose arguments are of one kind."""

    def __init__(self, function: Any, context: Context) -> None:
        self.function, self._context = function, context
        self._callee = Callee(lambda inner: plan_for(inner, context, None))
        self._plan: Plan | None = None  # if the function is a plain one
        self._bulk = 0  # of the largest arguments that the driver has seen
        self._looks_rarely = False  # for regions, where that takes as long as the copying that did not pay
        self._whole = Part(*context.extent)  # for a function that has no driver
        self.idle_bulk = -1  # a call with no more may go straight to the function, as nothing in it was compiled

    @property
    def idle(self) -> Part:
        """The record of the calls that run as they were written."""
        return self._plan.idle if self._plan else self._whole

    def start(self, error: Unsupported | WouldRaise) -> None:
        """Take note of why the function does not compile whole."""
        self.idle_bulk, self._looks_rarely = -1, isinstance(error, Unprofitable)
        self._whole.reason = str(error) or "it raises an exception"
        if isinstance(error, Unavailable):
            self._callee = Callee(lambda inner: None)
        elif type(self.function) is FunctionType and self._plan is None:
            self._plan = plan_for(self.function, self._context, None)
        if self._plan:
            self._plan.blame(error, self._plan.outline.body)

    def run(self, args: Args, kwargs: dict[str, Any]) -> Any:
        function, plan = self.function, self._plan
        if plan is None:
            stand_in = function if type(function) is FunctionType else self._callee(function)
            if stand_in is function:
                self._whole.calls += 1
                self.idle_bulk = sys.maxsize
                return _timed(self._whole, function, args, kwargs)
            return self._drive(stand_in, args, kwargs)
        if plan.has_compiled:
            return self._drive(plan.watched(function), args, kwargs)
        # What did not pay for small arguments may for large ones.
        bulk = 0
        for value in (*args, *kwargs.values()) if kwargs else args:
            if (kind := type(value)) is np.ndarray:
                bulk += value.size
            elif kind is int:
                bulk += value
            elif kind in _SIZED:
                bulk += len(value)
        if plan.is_due(rarely=self._looks_rarely) or bulk > 2 * self._bulk:
            self._bulk = max(bulk, self._bulk)
            return self._drive(plan.watched(function), args, kwargs)
        stand_in = plan.unwatched(function)
        self.idle_bulk = min(2 * self._bulk, sys.maxsize) if stand_in is function else -1
        return _timed(plan.idle, stand_in, args, kwargs)

    def _drive(self, driver: Callable[..., Any], args: Args, kwargs: dict[str, Any]) -> Any:
        has_returned, self.idle_bulk = False, -1  # until a later call finds that it is still idle
        try:
            result = driver(*args, **kwargs)
            has_returned = True
            return result
        finally:
            self._context.settle(has_returned)

    def parts(self) -> Iterator[Part]:
        if self._whole.calls:
            yield self._whole
        for plan in [self._plan, *(plan for _, plan in self._callee.plans.values())]:
            if isinstance(plan, Plan):
                yield from plan.parts()


def _timed(part: Part, function: Callable[..., Any], args: Args, kwargs: dict[str, Any]) -> Any:
    started = perf_counter()
    try:
        return function(*args, **kwargs)
    finally:
        part.seconds += perf_counter() - started
