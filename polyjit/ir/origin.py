"""What ties the IR to the user's program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Origin:
    """Where a value was computed. The name arrives later, when the value is first assigned to a variable."""

    file: str
    line: int
    name: str | None = None

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.line


@dataclass(frozen=True)
class Failure:
    """An exception that compiled code can raise. Each `{}` in the message takes an integer."""

    error: type[BaseException]
    message: str


@dataclass(frozen=True, eq=False)
class Routine:
    """A step that is left to NumPy. `function(kept, *arrays)` gives one array; `kept` is a dict that lasts the call."""

    name: str
    function: Callable[..., Any]
