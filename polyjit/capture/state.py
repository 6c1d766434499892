"""What the parts of the interpreter share: the call stack, and what earlier attempts have learnt."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from polyjit.errors import Unsupported
from polyjit.ir.interface import Term

MAX_CALL_DEPTH = 48


class Restart(BaseException):
    """Capture has learnt something that changes what it already did. It has no effects, so it starts again."""


@dataclass
class Choices:
    unrolled: dict[ast.AST, Unsupported] = field(default_factory=dict)  # loops that could not stay rolled, and why
    kept: set[tuple[ast.AST, str]] = field(default_factory=set)  # variables that are read after their loop
    overlaps: list[Overlap] = field(default_factory=list)


@dataclass(frozen=True)
class Overlap:
    """Arrays that share memory, by their place in the order in which capture meets them."""

    members: tuple[int, ...]
    identical: bool


@dataclass
class State:
    choices: Choices
    frames: list[Frame] = field(default_factory=list)
    ran_natively: bool = False


class Deferred:
    """A variable whose value is worked out each time that it is read."""

    def get(self) -> Any:
        raise NotImplementedError


@dataclass(eq=False)
class Frame:
    """The variables of one call, or of one comprehension."""

    state: State
    file: str
    local_names: frozenset[str]
    parent: Frame | None  # the enclosing function's, if we interpreted that too
    outside: Callable[[str], Any]  # looks up a global or a closure's cell
    variables: dict[str, Any] = field(default_factory=dict)
    loop_depth: int = 0

    def owner(self, name: str) -> Frame | None:
        frame: Frame | None = self
        while frame is not None and name not in frame.local_names:
            frame = frame.parent
        return frame

    def load(self, name: str) -> Any:
        owner = self.owner(name)
        if owner is None:
            return self.outside(name)
        if name not in owner.variables:
            raise UnboundLocalError(name)
        return resolve(owner.variables[name])

    def child(self, local_names: frozenset[str]) -> Frame:
        return Frame(self.state, self.file, local_names, self, self.outside)


def resolve(value: Any) -> Any:
    return value.get() if isinstance(value, Deferred) else value


class Borrowed:
    """A stand-in for an object of the caller's, which each call finds at `_source`."""

    _source: Term
    _type: type
