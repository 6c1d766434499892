"""The tables through which stand-ins find their operators and methods. `registry` fills them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ops.core.facts import NotConstant

Definition = Callable[..., Any]  # each has a signature of its own, and the user's program picks which to call

FUNCTIONS: dict[object, Definition] = {}
OPERATORS: dict[str, Definition] = {}  # of symbolic numbers, as in `OPERATORS["python"]("add", a, b)`
METHODS: dict[str, Definition] = {}
ATTRIBUTES: dict[str, Definition] = {}


_signature = cache(inspect.signature)


def invoke(name: str, definition: Definition, /, *args: object, **kwargs: object) -> Any:
    """Call a definition. An argument that it lacks is one that we do not implement, so it is refused."""
    try:
        _signature(definition).bind(*args, **kwargs)
    except TypeError as error:
        raise Unsupported(f"this form of `{name}` is not supported: {error}") from None
    try:
        return definition(*args, **kwargs)
    except NotConstant as error:
        raise Unsupported(f"in `{name}`, {error}") from None
