"""Python's `try`.

An exception that is raised while compiling is handled then. An error from data becomes a branch to its handler
(`catching`). A `try` is refused if any other error of the compiled code would have reached a handler, or a `finally`
whose work could be seen afterwards. The exception is a `finally` that only has effects on values from before the `try`,
as `np.seterr(**old)` does.
"""

from __future__ import annotations

import ast
import operator
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from polyjit.capture.flow import branches, performing, reachable
from polyjit.capture.flow.conditions import Truth
from polyjit.capture.flow.deferred import Unusable
from polyjit.capture.flow.effects import Effects
from polyjit.capture.flow.heap import heap
from polyjit.capture.flow.slots import unchanged
from polyjit.capture.state import HALTED, RUNNING, Raised
from polyjit.capture.syntax import analysis, raising
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.syntax.catching import Catcher, Caught, Classes, Handlers, Log
from polyjit.capture.values.foreign import NoAttribute
from polyjit.capture.values.protocol import Value
from polyjit.errors import NeedsPython, SafeToRerun, Unsupported
from polyjit.ops.core.effects import on_failure
from polyjit.ops.core.tracer import tracer

T = TypeVar("T")

MAX_BRANCHES = 24  # in one `try`, as each may copy a handler or the rest of the body
_CATCHES = "<catches>"

_CERTAIN: tuple[type[Exception], ...] = (*branches.ERRORS_OF_A_PATH, NoAttribute)
_CATCHABLE = _CERTAIN + branches.ERRORS_OF_TYPE
# The plain function raises these under some settings or circumstances, and a handler that names one expects that.
_NEVER_RAISED = (FloatingPointError, Warning, MemoryError, RecursionError)
_SKIPPED = (
    "`finally` comes after compiled code that may fail, and changes arrays or objects, may raise or uses what that "
    "code computes; put the `try` around the call instead"
)


def run_try(interpreter: BlockRunner, node: ast.Try) -> None:
    if not node.finalbody:
        return _run_handled(interpreter, node)
    planned = _plan_finally(interpreter, node) if node in interpreter.frame.state.choices.conservative else None
    effects = Effects()
    interpreter.cleanups.append(len(tracer().scopes))
    try:
        _run_handled(interpreter, node)
    except _CERTAIN as error:
        where = tracer().where
        raising.require_current(error)
        _run_finally(interpreter, node, effects, planned)
        tracer().where = where
        raise
    finally:
        interpreter.cleanups.pop()
    return _run_finally(interpreter, node, effects, planned)


def _plan_finally(interpreter: BlockRunner, node: ast.Try) -> list[performing.Logged]:
    """Capture `finally` at the start too, with effects that wait for a failure. Gives the log of those."""
    frame, before = interpreter.frame, dict(interpreter.frame.variables)
    read = {name for statement in node.finalbody for name in analysis.read_names(statement)}
    if not read.isdisjoint(analysis.assigned_names([*node.body, *node.handlers, *node.orelse])):
        tracer().where = (frame.file, node.finalbody[0].lineno)
        raise Unsupported(_SKIPPED)
    with unchanged(frame), performing.recording(only_on_failure=node) as log:
        interpreter.run(node.finalbody)
    frame.reset(before)
    return log


def _run_finally(
    interpreter: BlockRunner, node: ast.Try, before: Effects, planned: list[performing.Logged] | None
) -> None:
    variables, may_be_skipped = interpreter.frame.variables, before.errors() or before.can_be_interrupted()
    if planned is not None:
        performing.perform("finally", lambda kept: on_failure(kept, node).clear(), raises=())
    jump, effects = {name: variables[name] for name in RUNNING}, Effects()
    variables.update(RUNNING)
    stored = _in_callers_objects()
    with performing.recording() as log:
        interpreter.run(node.finalbody)
    tracer().where = (interpreter.frame.file, node.finalbody[0].lineno)
    if variables[HALTED] is not False:
        raise Unsupported("`finally` ends with `return`, `break` or `continue`; move that after the `try`")
    is_seen = effects.errors() or effects.routines() or any(storage.external for storage in effects.written())
    if may_be_skipped and not (
        len(now := _in_callers_objects()) == len(stored) and all(map(operator.is_, now, stored))
    ):
        raise Unsupported(_SKIPPED)
    if planned is not None or (may_be_skipped and is_seen):
        if effects.are_only_calls() and len(effects.routines()) == len(log):
            interpreter.frame.state.choices.backtrack([node])
        if planned != log:
            raise Unsupported(_SKIPPED)
    variables.update(jump)


def _in_callers_objects() -> list[Value]:
    """All that the program has stored there so far."""
    return list(reachable.objects(heap().variables, heap().tails))


def _run_handled(interpreter: BlockRunner, node: ast.Try) -> None:
    handled = _Handled(interpreter, node)
    if (node, _CATCHES) in interpreter.frame.state.choices.conservative:
        return handled.run_catching(node.body)
    return handled.run(partial(interpreter.run, node.body), [], None)


class _Handled:
    """The body of a `try`, with its handlers and its `else`."""

    def __init__(self, interpreter: BlockRunner, node: ast.Try) -> None:
        self._interpreter, self._node, self._frame = interpreter, node, interpreter.frame
        self._branches = 0

    def run_catching(self, block: list[ast.stmt]) -> None:
        """One statement at a time, as each may have to be captured again. The rest follows on the paths that go on."""
        if not block:
            return self._interpreter.run(self._node.orelse)
        statement, *rest = block
        tracer().where = (self._frame.file, statement.lineno)
        read: ast.AST
        if isinstance(statement, ast.If):
            step, read = partial(self._interpreter.condition, statement.test), statement.test
            then = partial(self._branch, statement.body + rest, statement.orelse + rest)
            attempt = partial(self.run, step, [], Log(), then)
        else:
            attempt, read = partial(self.run, partial(self._interpreter.run, [statement]), rest, Log()), statement
        branches.decide(self._frame, analysis.read_names(read), attempt)
        return None

    def _branch(self, then: list[ast.stmt], otherwise: list[ast.stmt], condition: Truth) -> None:
        self._count(not isinstance(condition, bool))
        branches.choose(self._frame, condition, partial(self.run_catching, then), partial(self.run_catching, otherwise))

    def _count(self, more: int) -> None:
        self._branches += more
        if self._branches > MAX_BRANCHES:
            raise Unsupported(
                f"a handler would catch more than {MAX_BRANCHES} kinds of error from data; "
                "keep in the `try` only what may fail, and catch only its class"
            )

    def run(
        self, step: Callable[[], T], rest: list[ast.stmt], log: Log | None, then: Callable[[T], None] | None = None
    ) -> None:
        """With a `log`, a check that a handler would catch becomes a branch. `then` takes the value of the step."""
        state, effects, where = self._frame.state, Effects(), tracer().where
        handlers = None if log is None else self._handlers()
        speculated, values, raised, caught = set(state.speculated), [], None, None
        state.open_tries += 1
        catcher = None if log is None or handlers is None else Catcher(self._frame, handlers, log)
        try:
            with catcher.watching() if catcher else nullcontext():
                values.append(step())
        except Caught as stop:
            caught = stop
        except _CATCHABLE as error:
            raised = error
        finally:
            state.open_tries -= 1

        handlers = handlers or self._handlers()
        for handler, classes in handlers.items():
            self._require_no_escape(handler, classes, effects, catcher)
        if caught:
            self._count(1)
            tracer().where = where
            handle = partial(_handle, self._interpreter, caught.handler, caught.error)
            branches.choose(self._frame, caught.passes, partial(self.run, step, rest, log, then), handle)
        elif raised is not None:
            state.choices.backtrack(state.speculated - speculated)  # a speculation may have caused the error
            self._handle_certain(raised, handlers)
        elif then:
            then(*values)
        elif rest or self._node.orelse:
            branches.unless(self._frame, self._frame.flag(HALTED), partial(self.run_catching, rest))

    def _handle_certain(self, raised: Exception, handlers: Handlers) -> None:
        kind = branches.certain(raised)
        handler = next((handler for handler, classes in handlers.items() if issubclass(kind, classes)), None)
        if handler is None:
            raise raised
        if not isinstance(raised, _CERTAIN):
            raise Unsupported(f"a handler would catch {raised!r}, which the plain function may not raise")
        _handle(self._interpreter, handler, raised if isinstance(raised, Raised) else Raised(kind, str(raised)))

    def _handlers(self) -> Handlers:
        where, found = tracer().where, {}
        for handler in self._node.handlers:
            classes: Any = BaseException if handler.type is None else self._interpreter.evaluate(handler.type)
            found[handler] = classes  # `issubclass` checks them
            tracer().where = (self._frame.file, handler.lineno)
            for kind in classes if isinstance(classes, tuple) else [classes]:
                if issubclass(kind, _NEVER_RAISED):
                    raise Unsupported(
                        f"`{kind.__name__}` is caught, and compiled code does not raise it where NumPy would; "
                        "put the `try` around the call instead"
                    )
        tracer().where = where
        return found

    def _require_no_escape(
        self, handler: ast.ExceptHandler, classes: Classes, body: Effects, catcher: Catcher | None
    ) -> None:
        """Compiled code must raise nothing that this handler would catch. The first remedy is to make branches."""
        errors = Counter(body.errors() + [KeyboardInterrupt] * body.can_be_interrupted())
        for routine in catcher.routines if catcher else ():
            errors -= Counter([None] if routine.raises is None else routine.raises)
        del errors[NeedsPython], errors[SafeToRerun]  # the plain function raises nothing there
        for error in errors:
            if error is None or issubclass(error, classes):
                self._frame.state.choices.backtrack([(self._node, _CATCHES)])
                tracer().where = (self._frame.file, handler.lineno)
                what = "an error of a library call" if error is None else f"the `{error.__name__}`"
                raise Unsupported(
                    f"this handler would catch {what} from inside a loop, a branch or another `try`; "
                    "move the `try` in there, or put it around the call"
                )


def _handle(interpreter: BlockRunner, handler: ast.ExceptHandler, error: Raised) -> None:
    if handler.name:
        unknown = Unusable(
            f"`{handler.name}` is an exception that NumPy or Python raises, and is used as a value; "
            "write a message of your own"
        )
        interpreter.store(handler.name, error.value or unknown)
    interpreter.handling.append(error)
    try:
        interpreter.run(handler.body)
    finally:
        interpreter.handling.pop()
    if handler.name:
        interpreter.frame.variables.pop(handler.name, None)
