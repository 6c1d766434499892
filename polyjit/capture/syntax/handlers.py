"""Python's `try`.

An exception that is raised while compiling is handled then. Compiled code has no handlers, so a `try` is refused if
one of its own errors would have reached a handler, or a `finally` whose work could be seen afterwards. The
exception is a `finally` that only has effects on values from before the `try`, as `np.seterr(**old)` does.
"""

from __future__ import annotations

import ast
import operator
from functools import partial
from typing import Any

from polyjit.capture.flow import branches, performing, reachable
from polyjit.capture.flow.deferred import Unusable
from polyjit.capture.flow.effects import Effects
from polyjit.capture.flow.heap import heap
from polyjit.capture.flow.slots import unchanged
from polyjit.capture.state import HALTED, RUNNING, Raised
from polyjit.capture.syntax import analysis
from polyjit.capture.syntax.blocks import BlockRunner
from polyjit.capture.values.foreign import NoAttribute
from polyjit.errors import Unsupported
from polyjit.ops.core.effects import on_failure
from polyjit.ops.core.tracer import tracer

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
    planned = _plan_finally(interpreter, node) if node in interpreter.frame.state.choices.careful else None
    effects = Effects()
    interpreter.cleanups.append(len(tracer().scopes))
    try:
        _run_handled(interpreter, node)
    except _CERTAIN:
        where = tracer().where
        _run_finally(interpreter, node, effects, planned)
        tracer().where = where
        raise
    finally:
        interpreter.cleanups.pop()
    return _run_finally(interpreter, node, effects, planned)


def _plan_finally(interpreter: BlockRunner, node: ast.Try) -> list[Any]:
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


def _run_finally(interpreter: BlockRunner, node: ast.Try, before: Effects, planned: list[Any] | None) -> None:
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
            interpreter.frame.state.choices.retreat([node])
        if planned != log:
            raise Unsupported(_SKIPPED)
    variables.update(jump)


def _in_callers_objects() -> list[Any]:
    """All that the program has stored there so far."""
    return list(reachable.objects(heap().variables, heap().tails))


def _run_handled(interpreter: BlockRunner, node: ast.Try) -> None:
    state, effects = interpreter.frame.state, Effects()
    guesses, raised = set(state.guesses), None
    state.open_tries += 1
    try:
        interpreter.run(node.body)
    except _CATCHABLE as error:
        raised = error
    finally:
        state.open_tries -= 1

    where = tracer().where
    caught = [_caught_by(interpreter, handler, effects) for handler in node.handlers]
    tracer().where = where
    if raised is None:
        halted = interpreter.frame.variables[HALTED]
        return (
            branches.unless(interpreter.frame, halted, partial(interpreter.run, node.orelse)) if node.orelse else None
        )
    state.choices.retreat(state.guesses - guesses)  # the error may be that of a shortcut
    kind = branches.certain(raised)
    handler = next((h for h, classes in zip(node.handlers, caught, strict=True) if issubclass(kind, classes)), None)
    if handler is None:
        raise raised
    if not isinstance(raised, _CERTAIN):
        raise Unsupported(f"a handler would catch {raised!r}, which the plain function may not raise")
    return _handle(interpreter, handler, raised if isinstance(raised, Raised) else Raised(kind, str(raised)))


def _caught_by(interpreter: BlockRunner, handler: ast.ExceptHandler, body: Effects) -> Any:
    """The classes that a handler catches. None of them may come from the compiled code."""
    classes = BaseException if handler.type is None else interpreter.evaluate(handler.type)
    tracer().where = (interpreter.frame.file, handler.lineno)
    for kind in classes if isinstance(classes, tuple) else [classes]:
        if issubclass(kind, _NEVER_RAISED):
            raise Unsupported(
                f"`{kind.__name__}` is caught, and compiled code does not raise it where NumPy would; "
                "put the `try` around the call instead"
            )
    for error in body.errors() + [KeyboardInterrupt] * body.can_be_interrupted():
        if error is None:
            raise Unsupported(
                "this handler is around a step that is left to NumPy, whose errors it would not catch; "
                "put the `try` around the call instead"
            )
        if issubclass(error, classes):
            raise Unsupported(
                f"this handler would catch the `{error.__name__}` that compiled code may raise; "
                "test for the condition with `if`, or put the `try` around the call"
            )
    return classes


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
