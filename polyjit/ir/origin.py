"""What ties the IR to the user's program."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from polyjit.ir import abi
from polyjit.ir.interface import Term

MAX_VALUES = abi.constant("PJ_MAX_VALUES")  # integers that a failing check can report

Kept = dict[Any, Any]  # what routines keep for each other, for one call of the jitted function
STORES = "stores"  # the key there of what assigns to the caller's objects, if the program is about to fail


@dataclass(eq=False)
class Origin:
    """Where a value was computed. The name arrives later, when the value is first assigned to a variable."""

    file: str
    line: int
    name: str | None = None

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.line


@dataclass(frozen=True, eq=False)
class Objects:
    """Values of the caller's that a routine needs. They are evaluated on entry, and are then `kept[objects]`."""

    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Native:
    """A C function of one of our headers. Arrays are passed as pointers to C-ordered elements.

    An effect is called as `function(*constants, *operands, result)` and cannot fail. An operand without axes is passed
    by value. Extents, and addresses that differ between processes, are operands like any other.

    A pure one is called as `function(*constants, numbers, arrays)`, as `pj_routines.h` describes. The numbers are the
    `index` of its node.
    """

    header: str
    function: str
    constants: tuple[str, ...] = ()  # C expressions
    is_pure: bool = False
    calls_library: bool = False  # by an address in this process, so the C cannot be exported


def _in_c(kept: Kept, *arrays: object) -> NoReturn:
    raise AssertionError("a native routine was called from Python")


@dataclass(frozen=True, eq=False)
class Routine:
    """A step that is left to Python, or to a `native` function. `function(kept, *arrays)` gives an array or None."""

    name: str
    function: Callable[..., Any] = _in_c
    objects: Objects | None = None
    is_effect: bool = False  # it must run just once, in the program's order; see `ops/core/effects.py`
    is_private: bool = False  # a rerun may repeat it: it reads a clock, or draws from a generator of the program's
    only_reports: bool = False  # it keeps values for the exception of the check that follows it
    raises: tuple[type[BaseException], ...] | None = None  # None if it may raise anything
    by_value: bool = False  # operands without axes arrive as Python numbers, which is quicker
    only_reads: bool = False  # it neither writes nor keeps its operands, so they need not be copies
    fills: bool = False  # it gets its result as one more array, and writes that itself
    overwrites: bool = False  # its result starts as a copy of its last operand, which it gets only in that form
    native: Native | None = None

    @property
    def needs_library(self) -> bool:
        """Whether it is another library's, in Python or in C."""
        return self.native is None or self.native.calls_library

    @property
    def is_pure(self) -> bool:
        """Whether it only computes its result, and may run on any thread."""
        return bool(self.native and self.native.is_pure)


@dataclass(frozen=True)
class Failure:
    """An exception that compiled code can raise. Each `{}` in the message takes an integer.

    One that the user raises has a `routine`. That gets the check's integers as its one array once the program has
    stopped, and raises the real exception. The message then only describes it.
    """

    error: type[BaseException]
    message: str
    routine: Routine | None = None
