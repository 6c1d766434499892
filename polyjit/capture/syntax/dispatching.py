"""`functools.singledispatch`. The class of the first argument picks a function when compiling."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

from polyjit.capture.flow.deferred import Callee
from polyjit.capture.syntax import inspection, library
from polyjit.capture.values.admitter import admission
from polyjit.capture.values.protocol import Value
from polyjit.ir.interface import Apply, Constant, Source

_SAMPLE: Any = functools.singledispatch(print)


def is_dispatcher(value: object) -> bool:
    return isinstance(value, types.FunctionType) and value.__code__ is _SAMPLE.__code__


class Dispatcher(Callee):
    """Each call of the variant asks `dispatch` again, so a function that is registered later is seen."""

    def __init__(self, dispatch: Callable[[type], object], path: Source | Constant, position: int = 0) -> None:
        """`position` is that of the argument which decides: 1 for a method."""
        self._dispatch, self._path, self._position = dispatch, path, position

    def _call_lazily(self, /, *args: Value, **kwargs: Value) -> Value:
        if len(args) <= self._position:
            raise TypeError(f"`{self._path.label}` requires at least 1 positional argument")
        kind = inspection.type_of(args[self._position])
        path = Source("result", Apply(operator.call, (self._path, Constant(kind))), label=self._path.label)
        chosen = admission().admit(self._dispatch(kind), path)
        return library.call_lazily(chosen, *args, **kwargs)
