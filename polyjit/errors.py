"""The ways in which compiling can stop."""

from __future__ import annotations


class CompileError(Exception):
    """A function could not be compiled, and plain Python will not do: under `strict=True`, or to inspect it."""


class FallbackWarning(UserWarning):
    """A function could not be compiled, so it runs as plain Python."""


class Unsupported(Exception):
    """Valid code that we cannot compile. Callers see a `FallbackWarning` or a `CompileError`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.where: tuple[str, int] | None = None  # the user's file and line, filled in on the way out
