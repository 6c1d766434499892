"""What a compound statement needs of the interpreter, which has to run the blocks inside it."""

from __future__ import annotations

import ast
from collections.abc import Callable

from polyjit.capture.state import Frame, Raised
from polyjit.capture.syntax.expressions import Evaluator
from polyjit.capture.values.protocol import Value


class BlockRunner(Evaluator):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        self.handling: list[Raised] = []  # what a bare `raise` raises again
        self.cleanups: list[int] = []  # for each `finally` that is yet to run, how many scopes are around it
        self.at_yield: Callable[[Value], None] | None = None  # in a context manager, runs the block of the `with`

    def run(self, block: list[ast.stmt]) -> None:
        raise NotImplementedError
