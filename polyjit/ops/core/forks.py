"""Operations whose form depends on a condition from data, as the dtype of `x * gain` does on the class of `gain`.

Such an operation asks `decide`, which raises the first time. The interpreter then captures the operation again in each
side of a branch on that condition, and there `decide` has the answer.
"""

from __future__ import annotations

from collections.abc import Hashable

from polyjit.errors import Unsupported
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer


class Undecided(Unsupported):
    def __init__(self, condition: PyBool, question: Hashable) -> None:
        super().__init__("the type, shape or identity of a value depends on data; assign it to a variable first")
        self.condition, self.question, self.scope = condition, question, tracer().scopes[-1]

    def assume(self, holds: bool) -> None:
        """For the rest of the current scope, which must run only where the condition went this way."""
        tracer().remember(("decided", self.question), holds)


def is_decided(question: Hashable) -> bool:
    return tracer().recall(("decided", question)) is not None


def decide(condition: bool | PyBool, question: Hashable = None) -> bool:
    """A condition that reads memory is a new node in each branch, so it needs a `question` to be known by."""
    if isinstance(condition, bool):
        return condition
    question = question or condition.value.read()
    holds: bool | None = tracer().recall(("decided", question))
    if holds is None:
        raise Undecided(condition, question)
    return holds
