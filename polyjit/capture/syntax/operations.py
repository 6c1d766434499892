"""Captures one operation in each side of a branch, where its form depends on data (`ops.core.forks`).

In `f(x) * gain`, the dtype of the product may depend on the class of `gain`. The operands have been evaluated by the
time that shows, so they are kept, and only the multiplication is repeated.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, MethodType

from polyjit.capture.flow import branches, reachable
from polyjit.capture.flow.deferred import IS_NONE
from polyjit.capture.state import Frame, Raised
from polyjit.capture.values.foreign import NoAttribute
from polyjit.capture.values.protocol import Borrowed, Value
from polyjit.errors import Unsupported
from polyjit.ops.core.forks import Undecided
from polyjit.ops.core.tracer import tracer

MAX_FORKS = 5  # one inside another, each of which may double the code

# These evaluate each operand once, and do nothing else before the last.
_REPEATABLE = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Attribute, ast.Subscript, ast.Slice, ast.List),
    *(ast.FormattedValue, ast.Assign, ast.AugAssign, ast.Delete),
)


class Operation:
    """A node of the syntax tree that is being interpreted."""

    def __init__(self, node: ast.AST, depth: int = 0) -> None:
        self._forks = depth  # how many branches it is in already
        self.known: dict[ast.AST, Value] = {}  # the operands that an earlier try has evaluated
        self._node, self._depth, self._changes = node, len(tracer().scopes), tracer().changes
        self._operands: dict[ast.AST, Value] = {}

    def note(self, operand: ast.AST, value: Value) -> None:
        if isinstance(self._node, _REPEATABLE) and len(tracer().scopes) == self._depth:
            self._operands[operand], self._changes = value, tracer().changes

    def subjects(self) -> list[Value]:
        """The values that it indexes, searches or calls a method of."""
        if isinstance(self._node, ast.Call):
            function = self._operands.get(self._node.func)
            return [function.__self__] if isinstance(function, BuiltinMethodType | MethodType) else []
        indexed = (part.value for part in ast.walk(self._node) if isinstance(part, ast.Subscript))
        nodes = self._operands if isinstance(self._node, ast.Compare) else indexed
        return [self._operands[node] for node in nodes if node in self._operands]

    def fork(self, frame: Frame, error: Undecided, repeat: Callable[[Operation], Value]) -> Value:
        if self._forks == MAX_FORKS or error.scope is not tracer().scopes[-1] or not self._can_repeat():
            raise Unsupported(error.reason) from None
        frame.state.forks += 1

        def side(holds: bool) -> Value:
            error.assume(holds)
            again = Operation(self._node, self._forks + 1)
            again.known = self.known | self._operands
            try:
                return repeat(again)
            except NoAttribute as missing:
                raise Raised(AttributeError, str(missing)) from None
            except TypeError:
                if not tracer().scopes[-1].memo.get(IS_NONE):
                    raise
                raise Raised(TypeError, "a value is None here") from None

        return branches.choose(frame, error.condition, lambda: side(True), lambda: side(False))

    def _can_repeat(self) -> bool:
        """Whether it has done nothing yet but evaluate operands."""
        if not isinstance(self._node, _REPEATABLE) or tracer().changes != self._changes:
            return False
        operands = list(self._operands.values())
        frames = [part for part in reachable.objects(*operands) if isinstance(part, Frame)]  # only a call reaches those
        reached = reachable.objects(*operands, opaque=frames)
        return not any(isinstance(part, Iterator) and not isinstance(part, Borrowed) for part in reached)
