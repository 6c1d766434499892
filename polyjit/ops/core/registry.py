"""Which definition stands for each NumPy function, array method and array attribute."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ops.core.array import Array
from polyjit.ops.core.dispatch import ATTRIBUTES, FUNCTIONS, METHODS, OPERATORS, Definition, invoke

__all__ = ["ATTRIBUTES", "FUNCTIONS", "METHODS", "Definition", "defines", "invoke", "only", "xp"]

D = TypeVar("D", bound=Definition)


class _Namespace:
    """NumPy's functions as we define them, so that one definition can use another as NumPy code would."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        return self.of(getattr(np, name))

    def of(self, function: object) -> Callable[..., Array]:
        """For a function in a variable: `xp.of(ufunc)(a, b)`."""
        return lambda *args, **kwargs: FUNCTIONS[function](*args, **kwargs)


xp = _Namespace()


def defines(*functions: object, method: str = "", attribute: str = "", operators: str = "") -> Callable[[D], D]:
    def register(definition: D) -> D:
        FUNCTIONS.update(dict.fromkeys(functions, definition))
        if method:
            METHODS[method] = definition
        if attribute:
            ATTRIBUTES[attribute] = definition
        if operators:
            OPERATORS[operators] = definition
        return definition

    return register


def only(name: str, value: object, *supported: object) -> None:
    """Refuse every value of an argument but these."""
    if not any(type(value) is type(option) and value == option for option in supported):
        shown = repr(value) if isinstance(value, str | bool) else "..."
        raise Unsupported(f"the argument `{name}={shown}` is not supported here")
