"""Places in the caller's objects: an attribute, an item, a global or a closure's cell."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from polyjit.capture.values.protocol import Value
from polyjit.ir.interface import Constant, Source


class _Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT: _Absent = _Absent.ABSENT  # the value of a place that does not exist yet, or has been deleted


@dataclass(frozen=True, eq=False)
class Place:
    """Two places are equal if they are in the same real object, by whichever path it was reached."""

    owner: Any
    path: Source | Constant  # where each call finds the owner
    key: Hashable
    # `owner.key`, `owner[key]`, `vars(owner)[key]`, the cell of the variable `key`, or all the items of a list
    access: Literal["attribute", "item", "vars", "cell", "contents"]

    @property
    def identity(self) -> Hashable:
        return id(self.owner), self.key, self.access in ("attribute", "vars")

    @property
    def source(self) -> Source:
        """Where each call finds the value."""
        if self.access == "cell":
            return self.path.attribute("cell_contents", str(self.key))
        if self.access == "attribute":
            return self.path.attribute(str(self.key))
        return (self.path.attribute("__dict__", self.path.label) if self.access == "vars" else self.path).item(self.key)

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self.identity == other.identity


class Places(Protocol):
    """What the program has stored in the caller's objects so far. `flow.heap.Heap` implements it."""

    def is_stored(self, place: Place) -> bool:
        """Whether the program may have stored there. If not, the place is as the caller left it."""

    def load(self, place: Place) -> Value:
        """Its value now, or `ABSENT`."""

    def store(self, place: Place, value: Value) -> None:
        """Storing `ABSENT` deletes."""

    def changes_nothing(self, place: Place, value: Value) -> bool:
        """Whether the place holds this already, as the caller left it."""

    def note_use(self, owner: object, path: Source | Constant) -> None:
        """All the items of this container may be read."""

    def stored_keys(self, owner: object, path: Source | Constant) -> list[Hashable]:
        """Those that the program may have added to a dict or an object, in that order."""


def holds(owner: object, name: str) -> bool:
    """`hasattr`, short of asking `__getattr__`."""
    look_up: Callable[..., object] = type(owner).__getattribute__
    try:
        look_up(owner, name)
    except (AttributeError, ValueError):  # the second is that of an empty cell
        return False
    return True
