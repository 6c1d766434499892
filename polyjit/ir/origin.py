"""What ties the IR to the user's program."""

from dataclasses import dataclass


@dataclass(eq=False)
class Origin:
    """Where a value was computed. The name arrives later, when the value is first assigned to a variable."""

    file: str
    line: int
    name: str | None = None


@dataclass(frozen=True)
class Failure:
    """An exception that compiled code can raise. Each `{}` in the message takes an integer."""

    error: type[BaseException]
    message: str
