"""The ways in which compiling can stop."""

from __future__ import annotations

from typing import NamedTuple


class CompileError(Exception):
    """A function could not be compiled, and plain Python will not do: under `strict=True`, or to inspect it."""


class ScheduleError(CompileError):
    """A directive of a plan names no loop, or could change a result. It is raised with or without `strict`."""


class FallbackWarning(UserWarning):
    """A line could not be compiled, so it runs as plain Python."""


class NeedsPython(OverflowError):
    """Compiled code has met a value for which only Python has the answer, such as an int that outgrows 64 bits.

    It promises that the call has changed nothing that a second run would notice or repeat: no array that it reads, no
    object, no generator, and no output. So whoever made the call runs it again as Python, with or without `strict`, and
    the user never sees this. After a change, the same check raises a plain `OverflowError` instead
    (`passes/reruns.py`).
    """


class NoMemoryToBegin(NeedsPython, MemoryError):
    """The arrays that a call allocates at its start are too large. Python may do part of the work before it finds that.

    The user sees this only from a derivative, which Python cannot run.
    """

    def __str__(self) -> str:
        return "unable to allocate the arrays of a compiled function"


class SafeToRerun(NeedsPython):
    """The same, from a check that capture knows to come before any change. So no pass has to track that."""


class Unsupported(Exception):
    """Valid code that we cannot compile. Callers see a `FallbackWarning` or a `CompileError`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.where: tuple[str, int] | None = None  # the user's file and line, filled in on the way out


class LateRefusal(Unsupported):
    """A call was captured, and a later stage refused it or failed. No one statement is known to be the cause."""


class Unavailable(Unsupported):
    """No statement could be compiled at present: there is no C compiler or no disk space, or NumPy is set to raise."""


class WouldRaise(Exception):
    """Capture met an error, the cause of this one, that the plain function should raise as well."""


class Position(NamedTuple):
    """Where a statement starts."""

    file: str
    line: int
    column: int


def bare(error: Unsupported) -> Unsupported:
    """A copy without the traceback and the cause, which would keep a call's arrays alive."""
    copy = Unsupported.__new__(type(error), error.reason)
    vars(copy).update(vars(error), _statements=list(statements_of(error)))
    return copy


def note_statement(error: BaseException, position: Position) -> None:
    """Record that an error is passing through a statement that capture interprets."""
    vars(error).setdefault("_statements", []).append(position)


def statements_of(error: BaseException | None) -> tuple[Position, ...]:
    """The statements that were being interpreted when an error or its cause was raised, from the innermost."""
    if error is None:
        return ()
    return tuple(dict.fromkeys([*statements_of(error.__cause__), *vars(error).get("_statements", ())]))
