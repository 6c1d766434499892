"""Handlers for the errors that compiled code finds in its data. A check that one would catch becomes a branch.

    try:                                       x, failed = solve(a, b)
        out[i] = solve(a, b)         =>        if not failed: out[i] = x; rest
        rest                                   else: handler
    except LinAlgError: handler

A check is emitted deep inside some operation, from where there is no way to capture "the rest". So the statement is
abandoned there, and captured again in the branch where the check has passed. That is right if it has changed nothing so
far. Its calls are not made again: a log hands back their results.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from polyjit.capture.flow.effects import Effects
from polyjit.capture.flow.heap import heap
from polyjit.capture.flow.slots import all_objects
from polyjit.capture.state import Frame, Raised
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.capture.values.sequences import progress
from polyjit.errors import NeedsPython, Unsupported
from polyjit.ir.dtypes import BOOL, INT64
from polyjit.ir.graph import Node
from polyjit.ir.origin import Failure, Kept, Routine
from polyjit.ops.core import primitives
from polyjit.ops.core.array import from_node
from polyjit.ops.core.registry import xp
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer

Classes = type[BaseException] | tuple[type[BaseException], ...]
Handlers = dict[ast.ExceptHandler, Classes]  # each with the class or classes that it catches
Emit = Callable[[Routine], Node]

_TRAPPED = "trapped"  # the key in `Kept` of the exception of a library call, and the number of its handler
_TOO_LATE = (
    "a handler would catch an error from the middle of this statement, which has changed something by then; "
    "split it into two, or put the `try` around the call"
)


class Caught(BaseException):
    """Abandons a statement at a check that `handler` would catch."""

    def __init__(self, passes: PyBool, handler: ast.ExceptHandler, error: Raised) -> None:
        self.passes, self.handler, self.error = passes, handler, error


@dataclass
class Log:
    """What the abandoned captures of one statement have done."""

    checks: list[Hashable] = field(default_factory=list)  # those that have become branches
    calls: list[Node] = field(default_factory=list)


def _may_raise(routine: Routine, classes: Classes) -> bool:
    return routine.raises is None or any(issubclass(error, classes) for error in routine.raises)


class Catcher:
    """Sees the checks and calls of one capture of a statement, apart from those in its loops, branches and `try`s."""

    def __init__(self, frame: Frame, handlers: Handlers, log: Log) -> None:
        self._frame, self._handlers, self._log = frame, handlers, log
        self._level = self._current_level()
        self._checks = self._calls = 0
        self._is_busy = False
        self.routines: list[Routine] = []  # whose exceptions are provided for

    def _current_level(self) -> tuple[int, int]:
        return len(tracer().scopes), self._frame.state.open_tries

    @contextmanager
    def watching(self) -> Iterator[None]:
        trace, scope, effects = tracer(), tracer().scopes[-1], Effects()
        outer, memo, has_changed = trace.catcher, dict(scope.memo), _snapshot(self._frame)
        trace.catcher = self
        try:
            yield
        except Caught:
            is_written = any(storage is not trace.world.storage for storage in effects.written())
            is_unlogged = any(routine.is_effect and routine not in self.routines for routine in effects.routines())
            if is_written or is_unlogged or has_changed():
                raise Unsupported(_TOO_LATE) from None
            scope.memo = memo  # so that the next capture takes the same steps
            raise
        finally:
            trace.catcher = outer

    def catches(self, error: type[BaseException]) -> bool:
        return any(issubclass(error, classes) for classes in self._handlers.values())

    def skips_check(self, args: tuple[Node, ...], failure: Failure) -> bool:
        """Whether it is known to pass here. It raises `Caught` if a branch has yet to test that."""
        if self._is_busy or self._current_level() != self._level or issubclass(failure.error, NeedsPython):
            return False
        handler = next((h for h, classes in self._handlers.items() if issubclass(failure.error, classes)), None)
        if handler is not None and self._is_new((failure.error.__name__, failure.message)):
            self._stop(args, failure, handler)
        return handler is not None

    def _is_new(self, description: Hashable) -> bool:
        self._checks += 1
        if is_new := self._checks > len(self._log.checks):
            self._log.checks.append(description)
        elif self._log.checks[self._checks - 1] != description:
            raise Unsupported(_TOO_LATE)
        return is_new

    def _stop(self, args: tuple[Node, ...], failure: Failure, handler: ast.ExceptHandler) -> None:
        condition, where = from_node(args[0]), tracer().where

        def raise_again(unless: Node) -> None:
            holds = primitives.apply("bitwise_or", from_node(args[0]), from_node(unless)).read()
            here, tracer().where = tracer().where, where
            tracer().emit("check", (holds, *args[1:]), BOOL, holds.shape, failure=failure)
            tracer().where = here

        raise Caught(PyBool(xp.all(condition)), handler, Raised(failure.error, failure.message, check=raise_again))

    def around_call(self, routine: Routine, emit: Emit) -> Node:
        if self._is_busy or self._current_level() != self._level:
            return emit(routine)
        catchers = [handler for handler, classes in self._handlers.items() if _may_raise(routine, classes)]
        if not catchers:
            return self._once(routine, emit)
        classes = [self._handlers[handler] for handler in catchers]
        node = self._once(replace(routine, function=partial(_trapping, classes, routine.function)), emit)
        which = from_node(self._once(Routine("caught", _which, raises=()), _without_operands))
        for number, handler in enumerate(catchers):
            if self._is_new((routine.name, number)):
                caught = self._handlers[handler]
                error = caught[0] if isinstance(caught, tuple) else caught
                rethrow = Routine("raise", _rethrow, raises=(), only_reports=True)
                self._stop(((which != number).read(),), Failure(error, routine.name, rethrow), handler)
        return node

    def _once(self, routine: Routine, emit: Emit) -> Node:
        self._calls += 1
        if self._calls <= len(self._log.calls):
            made = self._log.calls[self._calls - 1]
            if made.routine is None or made.routine.name != routine.name:
                raise Unsupported(_TOO_LATE)
            return tracer().emit("map", (made,), made.dtype, made.shape, function="copy")
        self._is_busy = True
        try:
            self._log.calls.append(node := emit(routine))
        finally:
            self._is_busy = False
        self.routines += filter(None, [node.routine])
        return node


def _without_operands(routine: Routine) -> Node:
    return tracer().emit("call", (), INT64, (), routine=routine)


def _trapping(classes: Sequence[Classes], function: Callable[..., object], kept: Kept, *arrays: object) -> object:
    outer = sys.exception()
    try:
        return function(kept, *arrays)
    except BaseException as error:
        if (number := next((k for k, each in enumerate(classes) if isinstance(error, each)), None)) is None:
            raise
        kept[_TRAPPED] = number, error
        cause: BaseException | None = error
        while cause is not None and cause is not outer:  # their frames hold views of the arena
            cause = cause.with_traceback(None).__context__
        return None


def _which(kept: Kept) -> int:
    number, kept[_rethrow] = kept.pop(_TRAPPED, (-1, kept.get(_rethrow)))
    return int(number)


def _rethrow(kept: Kept, _: object) -> None:
    raise kept[_rethrow]


def _snapshot(frame: Frame) -> Callable[[], bool]:
    """A test for whether a variable, a container or an iterator has changed since now."""
    reached, places = [frame.variables, *all_objects(frame)], heap().variables
    known = set(places)

    def contents() -> list[Value]:
        containers = (
            part for part in reached if isinstance(part, list | dict | set) and not isinstance(part, Borrowed)
        )
        held = [[places[key] for key in known] if part is places else _items(part) for part in containers]
        return [item for items in held for item in (*items, None)]

    def has_changed() -> bool:
        now = contents()
        is_same = len(now) == len(before) and all(a is b for a, b in zip(now, before, strict=True))
        is_stored = any(value is not heap().initial(key) for key, value in places.items() if key not in known)
        return not is_same or is_stored or list(map(progress, reached)) != marks

    before, marks = contents(), list(map(progress, reached))
    return has_changed


def _items(container: list[Value] | dict[Value, Value] | set[Value]) -> list[Value]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)
