"""What the plans under one decorator share: how to compile, which code is the user's, and the warnings."""

from __future__ import annotations

import itertools
import os
import site
import sysconfig
import threading
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Protocol

from polyjit.capture import Captured, Refusal
from polyjit.errors import FallbackWarning, Unsupported, WouldRaise, bare, statements_of
from polyjit.runtime.call import Call

Args = tuple[Any, ...]
Screen = Callable[[Captured, Args], Captured | Refusal]  # has the last word on a call that was captured

MAX_BISECTIONS = 6  # of regions that failed after capture. Each try takes as long as a compile.
_POLYJIT = os.path.dirname(os.path.dirname(__file__))
_INSTALLED = (*map(sysconfig.get_path, ("stdlib", "platstdlib")), *site.getsitepackages(), site.getusersitepackages())


class Variant(Protocol):
    @property
    def call(self) -> Call: ...
    def fast_call(self, otherwise: Callable[..., object]) -> Callable[..., object]: ...


class Variants(Protocol):
    """The compiled forms of a region. The decorator's modules provide them."""

    def get(self, args: Args, kwargs: dict[str, Any]) -> Variant: ...
    def refusal(self, args: Args, kwargs: dict[str, Any]) -> Unsupported | None: ...
    def unmet(self, args: Args, kwargs: dict[str, Any]) -> str: ...


class _Pending(threading.local):
    def __init__(self) -> None:
        self.refusals: list[Unsupported] = []
        self.expected: list[tuple[Unsupported, Callable[[], None]]] = []


@dataclass(eq=False)
class Context:
    name: str  # of the decorated function
    extent: tuple[str, tuple[int, ...]]  # its file and lines
    package: str | None  # the directory of its top-level package, which is the user's even if it is installed
    compile: Callable[[FunctionType, Screen], Variants]
    our_fault: Callable[[WouldRaise], Unsupported]
    bisections: int = 0
    _pending: _Pending = field(default_factory=_Pending)
    _warned: set[Hashable] = field(default_factory=set)

    @property
    def home(self) -> tuple[str, int]:
        return self.extent[0], self.extent[1][0]

    def is_users(self, file: str) -> bool:
        if file == self.home[0] or (self.package and file.startswith(self.package + os.sep)):
            return True
        return not file.startswith(("<frozen", *(path + os.sep for path in (_POLYJIT, *_INSTALLED))))

    def where(self, error: Unsupported) -> tuple[str, int]:
        """The innermost line of the user's that led to a refusal."""
        places = [error.where, *((position.file, position.line) for position in statements_of(error))]
        return next((place for place in places if place and self.is_users(place[0])), self.home)

    def library_of(self, error: BaseException) -> str | None:
        """The package that the user called, if an error arose inside one."""
        files = [position.file for position in statements_of(error)]
        inside = list(itertools.takewhile(lambda file: not self.is_users(file), files))
        return _package_of(inside[-1]) if inside and not inside[-1].startswith(_POLYJIT + os.sep) else None

    def reason(self, error: Unsupported) -> str:
        library = self.library_of(error)
        return f"it calls into `{library}`, whose code cannot be compiled" if library else error.reason

    def message(self, error: Unsupported) -> str:
        file, line = self.where(error)
        return f"{file}:{line}: cannot compile `{self.name}`: {self.reason(error)}"

    def report(self, error: Unsupported, *, at_once: bool) -> None:
        """Inside a `try` or a `with` of the user's, which could catch the warning, it waits until the call ends."""
        if at_once:
            self.warn(error)
        else:
            self._pending.refusals.append(bare(error))

    def expect(self, fault: Unsupported, where: tuple[str, int] | None, pardon: Callable[[], None]) -> None:
        """Capture has found that a statement raises. If it does, it may compile another time. If not, we were wrong."""
        fault = bare(fault)
        fault.where = where
        self._pending.expected.append((fault, pardon))

    def settle(self, has_returned: bool) -> None:
        """At the end of a call."""
        pending = self._pending
        while pending.expected:
            fault, pardon = pending.expected.pop(0)
            if has_returned:
                pending.refusals.append(fault)
            else:
                pardon()
        while pending.refusals:
            self.warn(pending.refusals.pop(0))

    def warn(self, error: Unsupported) -> None:
        """Once for each line. A refusal that no statement caused, such as a missing compiler, is told once in all."""
        where = self.where(error)
        keys = {where} if statements_of(error) else {error.reason.partition(" Please report")[0], where}
        if self._warned.isdisjoint(keys):
            self._warned |= keys
            text = f"{self.message(error)}. It runs as plain Python; `.regions()` shows what is compiled around it."
            warnings.warn_explicit(text, FallbackWarning, *where)


def _package_of(file: str) -> str:
    root = max((path for path in _INSTALLED if file.startswith(path + os.sep)), key=len, default="")
    return (
        file.removeprefix(root + os.sep).removeprefix("<frozen ").split(os.sep)[0].removesuffix(".py").removesuffix(">")
    )
