"""The record of which primitive was applied to which loops, and why. Reports read it, and no pass does.

It is kept on the loops themselves, so a version that a pass builds and then discards leaves no trace.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from polyjit.ir import tree
from polyjit.ir.directives import line_of
from polyjit.ir.remarks import remarked
from polyjit.ir.tree import For, Statement, Step

_serials = itertools.count()


def record(result: For, primitive: str, subjects: Sequence[For], reason: str, detail: str = "") -> For:
    """`result`, which a primitive made of the loops `subjects`, with their history and this step."""
    step = Step(next(_serials), primitive, _names(subjects), detail, reason)
    history = {earlier for loop in (result, *subjects) for earlier in loop.remarks.steps}
    return remarked(result, steps=(*sorted(history), step))


def _names(loops: Sequence[For]) -> tuple[str, ...]:
    """Those that share an index are told apart by their lines."""
    counts = Counter(loop.var.name for loop in loops)
    names = (
        f"{loop.var.name}@{line}" if counts[loop.var.name] > 1 and (line := line_of(loop)) else loop.var.name
        for loop in loops
    )
    return tuple(dict.fromkeys(names))


def steps(block: Iterable[Statement]) -> list[Step]:
    """All that was done to the loops of a block, in order."""
    return sorted({step for loop in tree.loops(block) for step in loop.remarks.steps})
