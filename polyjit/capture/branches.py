"""Branches on data: both sides are captured, and the variables that differ afterwards meet in cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polyjit.capture import cells, reachable
from polyjit.capture.cells import Cell
from polyjit.capture.state import Deferred, Frame, resolve
from polyjit.errors import Unsupported
from polyjit.ir.dtypes import BOOL
from polyjit.ops import layout
from polyjit.ops.array import Array
from polyjit.ops.primitives import constant
from polyjit.ops.scalars import PyBool, negate
from polyjit.ops.tracer import Scope, Storage, tracer

# The frame's hidden variables.
HALTED = "<halted>"  # skip the statements that follow
LEAVING = "<leaving>"  # and end the innermost loop
RETURNED = "<returned>"  # and the function
RESULT = "<result>"
_VALUE = "<value>"

NOTHING: Any = object()  # the value on a path that has no use for one


class Raised(Exception):
    """A `raise` inside a compiled loop or branch."""

    def __init__(self, error: type[BaseException], message: str) -> None:
        self.error, self.message = error, message


class Unusable(Deferred):
    """A variable that we could not keep. That is no problem unless it is read."""

    def __init__(self, reason: str) -> None:
        self.reason, self.where = reason, tracer().where

    def get(self) -> Any:
        raise Unsupported(self.reason)


def literal(message: str) -> str:
    """A failure's message that has no place for integers."""
    return message.replace("{", "{{").replace("}", "}}")


@dataclass(eq=False)
class _Side:
    scope: Scope
    variables: dict[str, Any]
    raises: bool

    def value(self, name: str) -> Any:
        gone = self.raises or (self.variables.get(RETURNED) is True and not name.startswith("<"))
        return NOTHING if gone else self.variables.get(name, _UNBOUND)


_UNBOUND = object()


def choose(frame: Frame, condition: bool | PyBool, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Run one of two functions, which may assign the frame's variables, and give its value."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    where, before = tracer().where, dict(frame.variables)
    with reachable.unchanged(frame):
        sides = [
            _capture(frame, before, condition, then),
            _capture(frame, before, negate(condition), otherwise),
        ]
    tracer().where = where
    names = dict.fromkeys(name for side in sides for name in side.variables)
    merger = _Merger(condition, sides)
    getters = {name: merger.merge(name) for name in names}
    tracer().emit_branch(condition.value.read(), sides[0].scope, sides[1].scope)
    if all(side.raises for side in sides):
        raise Raised(AssertionError, "unreachable")
    frame.variables.clear()
    frame.variables.update({name: get() for name, get in getters.items()})
    return resolve(frame.variables.pop(_VALUE))


def unless(frame: Frame, flag: str, body: Callable[[], None]) -> None:
    """Run `body` on the paths where no jump has set this flag."""

    def proceed() -> None:
        frame.variables.update({HALTED: False, LEAVING: False, RETURNED: False})
        body()

    def skip() -> None:
        frame.variables.update({flag: True} if frame.loop_depth else {HALTED: True, RETURNED: True})

    choose(frame, frame.variables[flag], skip, proceed)


def _capture(frame: Frame, before: dict[str, Any], condition: bool | PyBool, body: Callable[[], Any]) -> _Side:
    frame.variables.clear()
    frame.variables.update(before)
    assumed = () if isinstance(condition, bool) or condition.nonnegative is None else (condition.nonnegative,)
    depth = frame.loop_depth
    with tracer().inside(Scope(), assumed) as scope:
        try:
            frame.variables[_VALUE] = body()
        except (Raised, IndexError, ValueError, ArithmeticError) as error:
            # An error that is certain on this side is one only if the side is taken.
            emit_raise(error)
            frame.loop_depth = depth
            return _Side(scope, {}, raises=True)
    return _Side(scope, dict(frame.variables), raises=False)


def emit_raise(error: Exception) -> None:
    kind, message = (error.error, error.message) if isinstance(error, Raised) else (type(error), str(error))
    layout.check(constant(False, BOOL).read(), kind, literal(message))


class _Merger:
    def __init__(self, condition: PyBool, sides: list[_Side]) -> None:
        self._condition, self._sides = condition, sides
        self._cells: dict[tuple[int, ...], tuple[list[Any], Cell]] = {}
        self._copied: dict[Storage, Storage] = {}

    def merge(self, name: str) -> Callable[[], Any]:
        """Store the variable on each side. The result gets its value after the branch."""
        values = [side.value(name) for side in self._sides]
        live = [(side, value) for side, value in zip(self._sides, values, strict=True) if value is not NOTHING]
        if not live or values[0] is values[1]:
            return lambda: values[0] if values[0] is not _UNBOUND else Unusable(f"`{name}` has no value here")
        if all(isinstance(value, bool) for value in values):
            return lambda: self._condition if values[0] else negate(self._condition)
        if len(live) == 1 and _predates(*live[0]):
            return lambda: live[0][1]
        shown = name if name.isidentifier() else "the result"
        if any(value is _UNBOUND for value in values):
            return lambda: Unusable(f"`{shown}` is assigned on only one side of a branch on data")
        if unusable := [value for value in values if isinstance(value, Unusable)]:
            return lambda: unusable[0]
        key = tuple(map(id, values))
        if key not in self._cells:
            try:
                self._cells[key] = (
                    values,
                    self._store(name if name.isidentifier() else name.strip("<>"), live),
                )
            except Unsupported as error:
                return lambda reason=error.reason: Unusable(f"`{shown}`: {reason}")  # type: ignore[misc]
        return self._cells[key][1].get

    def _store(self, name: str, live: list[tuple[_Side, Any]]) -> Cell:
        values = []
        for side, value in live:
            with tracer().inside(side.scope):
                values.append(resolve(value))
        kind = cells.common(cells.type_of(values[0]), cells.type_of(values[-1]))
        if kind is None or not cells.fits_outside(kind, [side.scope for side, _ in live]):
            raise Unsupported("its type or shape depends on which side of a branch on data is taken")
        cell = Cell(kind, name)
        for (side, _), value in zip(live, values, strict=True):
            with tracer().inside(side.scope):
                for copy, original in cell.copies(value):
                    if not tracer().owns(original):
                        cells.entangle(copy, original)
                    elif self._copied.setdefault(original, copy) is not copy:
                        cells.entangle(copy, self._copied[original])
                cell.set(value)
        return cell


def _predates(side: _Side, value: Any) -> bool:
    """Whether a value can be used after the branch as it is."""
    if isinstance(value, Array) and not value.scalar:
        made_inside = value.storage in side.scope.versions and value.storage not in side.scope.params
        return not made_inside and cells.sizes_fit_outside([*value.index, *value.sizes], [side.scope])
    return isinstance(value, bool | int | float | str | Deferred) or value is None
