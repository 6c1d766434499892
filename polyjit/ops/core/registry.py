"""Which definition stands for each NumPy function, array method and array attribute."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from polyjit.errors import Unsupported
from polyjit.ops.core.facts import NotConstant

if TYPE_CHECKING:
    from polyjit.ops.core.array import Array

Definition = Callable[..., Any]
D = TypeVar("D", bound=Definition)

FUNCTIONS: dict[Any, Definition] = {}
METHODS: dict[str, Definition] = {}
ATTRIBUTES: dict[str, Definition] = {}


class _Namespace:
    """NumPy's functions as we define them, so that one definition can use another as NumPy code would."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        function = getattr(np, name)
        return lambda *args, **kwargs: FUNCTIONS[function](*args, **kwargs)


xp = _Namespace()


def defines(*functions: Any, method: str = "", attribute: str = "") -> Callable[[D], D]:
    def register(definition: D) -> D:
        FUNCTIONS.update(dict.fromkeys(functions, definition))
        if method:
            METHODS[method] = definition
        if attribute:
            ATTRIBUTES[attribute] = definition
        return definition

    return register


_signature = cache(inspect.signature)


def invoke(name: str, definition: Definition, /, *args: Any, **kwargs: Any) -> Any:
    """Call a definition. An argument that it lacks is one that we do not implement, so it is refused."""
    try:
        _signature(definition).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this form of `{name}` is not supported: {error}") from None
    try:
        return definition(*args, **kwargs)
    except NotConstant as error:
        raise Unsupported(f"in `{name}`, {error}") from None


def only(name: str, value: Any, *supported: Any) -> None:
    """Refuse every value of an argument but these."""
    if not any(type(value) is type(option) and value == option for option in supported):
        shown = repr(value) if isinstance(value, str | bool) else "..."
        raise Unsupported(f"the argument `{name}={shown}` is not supported here")
