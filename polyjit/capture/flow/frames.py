"""The user's call stack, rebuilt around a call from compiled code.

`logging` and `warnings` look at the frames above them for a file, a line, a function and a module, and so does a
traceback. Each function that the interpreter is in gets a real frame here that has those and does nothing else.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType

from polyjit.capture.state import current
from polyjit.ops.core.tracer import is_ours, tracer

_CALLS = "def frame(function, /, *args, **kwargs): return function(*args, **kwargs)"
_RAISES = "def frame(error): raise error"


class Stack:
    """The user's frames at the current point of the capture."""

    def __init__(self) -> None:
        frames = current().frames
        lines = [*(frame.called_at for frame in frames[1:]), tracer().where[1]]
        places = [(f.file, line, f.function, f.namespace) for f, line in zip(frames, lines, strict=False)]
        self._places = [place for place in places if not is_ours(place[0])] or [(*tracer().where, "<compiled>", {})]
        self._callers: list[Callable[..., object]] = []

    def __len__(self) -> int:
        return len(self._places)

    def call(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        if not self._callers:  # made on first use, as most messages are never given
            self._callers = [_frame(_CALLS, *place) for place in self._places]
        return self._callers[0](*self._callers[1:], function, *args, **kwargs)

    def throw(self, error: BaseException) -> None:
        first, *others = (*(_frame(_CALLS, *place) for place in self._places[:-1]), _frame(_RAISES, *self._places[-1]))
        first(*others, error)


def _frame(text: str, file: str, line: int, name: str, namespace: dict[str, object]) -> Callable[..., object]:
    return FunctionType(_code(text, line).replace(co_filename=file, co_name=name, co_qualname=name), namespace)


@cache
def _code(text: str, line: int) -> CodeType:
    tree = ast.parse(text)
    for node in ast.walk(tree):  # without columns, so that a traceback underlines nothing
        vars(node).update(lineno=line, end_lineno=line, col_offset=-1, end_col_offset=-1)
    return next(code for code in compile(tree, "", "exec").co_consts if isinstance(code, CodeType))
