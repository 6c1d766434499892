"""Records for the nodes of the IR, of which a compile makes millions."""

from __future__ import annotations

import dataclasses
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that compares by identity. Only the type checker holds it frozen, which is four times as quick.

    It has no `repr`, which would take exponential time where parts are shared. The IR has printers of its own.
    """
    return dataclasses.dataclass(eq=False, repr=False)(cls)
