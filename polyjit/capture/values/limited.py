"""Stand-ins that serve the common uses of a value, and give way to the plain value for any other."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NoReturn

from polyjit.capture.state import current
from polyjit.capture.values.foreign import IN_PLACE, PROTOCOL
from polyjit.capture.values.protocol import StandIn, Value
from polyjit.errors import Unsupported
from polyjit.ops.core.array import Symbolic


class Limited(StandIn, Symbolic):
    """A stand-in that supports only some operations, such as `len` and indexing on a list of any length.

    Any other, such as `sorted(items)`, starts capture again with the plain Python value at `_site`.
    """

    _site: Hashable

    def _give_up(self, *args: Value, **kwargs: Value) -> NoReturn:
        current().choices.backtrack([self._site])
        raise Unsupported("this use of a list or a string is not supported")

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_"):
            raise AttributeError(name)
        self._give_up()

    __hash__ = _give_up


for _name in (*PROTOCOL, *IN_PLACE, "__eq__", "__ne__"):
    if _name != "__call__":
        setattr(Limited, _name, lambda self, *args, **kwargs: self._give_up())
