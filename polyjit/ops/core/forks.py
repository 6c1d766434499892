"""Operations whose form depends on a condition from data, as the dtype of `x * gain` does on the class of `gain`.

Such an operation asks `decide`, which raises the first time. The interpreter then captures the operation again in each
side of a branch on that condition, and there `decide` has the answer.
"""

from __future__ import annotations

from polyjit.errors import Unsupported
from polyjit.ops.core.scalars import PyBool
from polyjit.ops.core.tracer import tracer


class Undecided(Unsupported):
    def __init__(self, condition: PyBool) -> None:
        super().__init__("the type, shape or identity of a value depends on data; assign it to a variable first")
        self.condition = condition


def decide(condition: bool | PyBool) -> bool:
    if isinstance(condition, bool):
        return condition
    holds: bool | None = tracer().recall(("decided", condition.value.read()))
    if holds is None:
        raise Undecided(condition)
    return holds


def assume(condition: PyBool, holds: bool) -> None:
    """For the rest of the current scope, which must run only where the condition went this way."""
    tracer().remember(("decided", condition.value.read()), holds)
