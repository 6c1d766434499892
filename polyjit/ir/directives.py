"""The directives of a user's plan, and the names by which they and `explain` refer to loops.

A name is the loop's index, as in `j`. Where several loops have that index, `j@7` is the one on line 7, and `j@7.2` the
second on that line. A user's loop is on the line of its `for`, and any other on that of its first statement.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from polyjit.ir import tree
from polyjit.ir.tree import Assign, Check, For, Statement

Verb = Literal["tile", "reorder", "skew", "fuse", "distribute", "parallel", "vectorise", "unroll"]
LOOP_NAME = re.compile(r"(\w+)(?:@([0-9]{1,9})(?:\.([1-9][0-9]{0,8}))?)?")


class Directive(NamedTuple):
    """Plain data, since it is pickled with a function and is part of the cache key."""

    verb: Verb
    loops: tuple[str, ...]
    numbers: tuple[int, ...] = ()  # the widths of a tile, or a factor

    def __str__(self) -> str:
        args = [f'"{name}"' for name in self.loops]
        if self.verb == "tile":
            args = [f"{name}={width}" for name, width in zip(self.loops, self.numbers, strict=True)]
        elif self.verb == "skew":
            args[1:] = [f"by={args[1]}", f"factor={self.numbers[0]}"]
        else:
            args += map(str, self.numbers)
        return f"{self.verb}({', '.join(args)})"


def loops_named(name: str, loops: Iterable[For]) -> list[For]:
    """All that it may mean. Between those, `rank` decides."""
    parts = LOOP_NAME.fullmatch(name)
    assert parts
    index, line, ordinal = parts.groups()
    found = [loop for loop in loops if loop.var.name == index]
    if line is None:
        return found
    on_line = [loop for loop in found if line_of(loop) == int(line)]
    if ordinal:
        return on_line[int(ordinal) - 1 : int(ordinal)]
    return on_line or [loop for loop in found if int(line) in _lines(loop.body)]


def rank(loop: For) -> int:
    """A name means a user's loop before one of array code, and that before one that only fills or checks."""
    if loop.origin:
        return 0
    return 1 if any(assign.value.op != "const" for assign in tree.assignments(loop.body)) else 2


def line_of(loop: For) -> int:
    return loop.origin.line if loop.origin else next(iter(_lines(loop.body)), 0)


def _lines(block: Iterable[Statement]) -> list[int]:
    return [s.origin.line for s in tree.walk(block) if isinstance(s, Assign | Check) and s.origin]


def labels(loops: Sequence[For]) -> dict[For, str]:
    """The shortest name of each loop that means no other."""
    names: dict[For, str] = {}
    for key in (lambda loop: loop.var.name, lambda loop: f"{loop.var.name}@{line_of(loop)}"):
        groups: dict[str, list[For]] = {}
        for loop in loops:
            groups.setdefault(key(loop), []).append(loop)
        for name, group in groups.items():
            ranks = list(map(rank, group))
            if ranks.count(min(ranks)) == 1:
                names.setdefault(group[ranks.index(min(ranks))], name)
    for name, group in groups.items():
        for ordinal, loop in enumerate(group, 1):
            names.setdefault(loop, f"{name}.{ordinal}")
    return {loop: names[loop] for loop in loops}
