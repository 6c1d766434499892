"""The base of jitted functions and methods, as capture knows them."""

from typing import Any


class Wrapper:
    """A callable that means the same as the function it wraps, so that capture looks straight through it.

    The attributes that its class lacks are those of that function.
    """

    __wrapped__: Any
