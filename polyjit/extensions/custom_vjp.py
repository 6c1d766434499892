"""Functions whose gradient the user supplies."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from polyjit.capture import Intrinsic
from polyjit.capture.syntax import library
from polyjit.extensions.adjoints import with_gradient
from polyjit.extensions.gradients import positions_of
from polyjit.ops.core.differentiation import is_differentiating
from polyjit.ops.core.registry import defines
from polyjit.transforms.markers import REVERSE_ONLY

Function = Callable[..., Any]


class CustomVjp(Intrinsic):
    def __init__(self, function: Function, nondiff_argnums: Sequence[int]) -> None:
        self.function, self.nondiff_argnums = function, tuple(nondiff_argnums)
        self.fwd: Function | None = None
        self.bwd: Function | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """`fwd(*args)` gives `(result, residuals)`; `bwd(residuals, cotangent)` gives a cotangent for each argument.

        Arguments in `nondiff_argnums` get none, and are passed to `bwd` first.
        """
        self.fwd, self.bwd = fwd, bwd

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.function(*args, **kwargs)

    def stand_in(self, part: Callable[[str], Any]) -> Function:
        captured = _Captured(part("function"), part("nondiff_argnums"))
        captured.defvjp(part("fwd"), part("bwd"))
        return captured


def custom_vjp(function: Function, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """A function that is differentiated by the pair that is given to its `defvjp`."""
    if not callable(function):
        raise TypeError(f"custom_vjp takes a function, not a value of type `{type(function).__name__}`")
    result = CustomVjp(function, nondiff_argnums)
    functools.update_wrapper(result, function, updated=())
    return result


class _Captured(CustomVjp):
    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if not is_differentiating():
            return library.call(self.function, *args, **kwargs)
        if self.fwd is None or self.bwd is None:
            raise TypeError("a `custom_vjp` function is differentiated before its `defvjp` has been called")
        if kwargs:
            raise TypeError("a `custom_vjp` function that is differentiated takes its arguments by position")
        fixed = sorted(positions_of(self.nondiff_argnums, len(args), "nondiff_argnums"))
        varying = [k for k in range(len(args)) if k not in fixed]

        def forward(*chosen: object) -> object:
            given = dict(zip(varying, chosen, strict=True))
            return library.call(self.fwd, *(given.get(k, arg) for k, arg in enumerate(args)))

        backward = partial(library.call, self.bwd, *(args[k] for k in fixed))
        return with_gradient(forward, backward, tuple(args[k] for k in varying), REVERSE_ONLY)


@defines(custom_vjp)
def _custom_vjp(function: Function, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    return _Captured(function, nondiff_argnums)
